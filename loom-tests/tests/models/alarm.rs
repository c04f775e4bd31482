//! The timekeeper's alarm.

use std::time::{Duration, Instant};

use roving_loom_tests::{Kind, deadline, model_with, share};
use roving_pthread::Alarm;
use roving_pthread::shim::{self, Mutex, has_passed, lock};

/// Sets two deadlines in turn, of which only the second will come, and waits until the sleeper has seen that.
#[test]
fn a_deadline_is_watched_whenever_it_is_set() {
    model_with(3, || {
        let (near, alarm, timer) = (deadline(), share(Alarm::default()), share(Mutex::new(None::<Instant>)));
        // As the alarm stands when the sleeper has just woken.
        alarm.ring_by(shim::now());
        let sleeper = Kind::Thread.spawn(|| {
            loop {
                alarm.clear();
                let deadline = *lock(timer);
                if has_passed(deadline) {
                    return;
                }
                alarm.sleep(deadline);
            }
        });
        for deadline in [near + Duration::from_secs(7 * 86_400), near] {
            *lock(timer) = Some(deadline);
            alarm.ring_by(deadline);
        }
        shim::expire_deadlines();
        sleeper.join();
    });
}
