//! What the counters count.

use roving::diagnosis::counters;
use roving::sync::Event;

use crate::support::*;

#[test]
fn counters_follow_what_the_program_does() {
    in_runtime(&["ROVING_WORKERS=2 ROVING_STACK_SIZE=64k"], || {
        static GO: Event = Event::new();
        let before = counters();
        let waiters: Vec<_> = (0..1000).map(|_| roving::spawn_local(|| GO.wait())).collect();
        eventually(|| counters().parks >= before.parks + 1000);
        GO.set();
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        let after = counters();
        assert!(after.switches >= before.switches + 1000 && after.stack_bytes >= before.stack_bytes + (900 << 16));
        assert_eq!(after.steals, before.steals);

        let stolen = roving::spawn(|| ());
        while !stolen.is_finished() {
            std::thread::yield_now();
        }
        assert_eq!(counters().steals, before.steals + 1);
    });
}
