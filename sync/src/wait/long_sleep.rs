//! Tells a bounded pool that one of its threads sleeps in a wait, so that it can run something else meanwhile.

use std::cell::Cell;
use std::time::{Duration, Instant};

use roving_pthread::{OnDrop, Parker, Spinner, shim};

use super::host::Host;

/// A contended lock is usually had sooner, and is not worth another thread.
const LONG: Duration = Duration::from_millis(1);

/// Calls its argument, which sleeps.
type Wrapper = fn(&dyn Fn());

shim::thread_local! {
    static WRAPPER: Cell<Option<Wrapper>> = Cell::new(None);
}

/// Runs `call` on an OS thread. A wait in it that sleeps for long finishes its sleep inside `wrapper`.
pub fn wrapping_long_sleeps<R>(wrapper: Wrapper, call: impl FnOnce() -> R) -> R {
    let earlier = WRAPPER.with(|own| own.replace(Some(wrapper)));
    let _restore = OnDrop(|| WRAPPER.with(|own| own.set(earlier)));
    call()
}

/// Sleeps until the parker is woken or the deadline passes.
pub(super) fn sleep(parker: &Parker, spinner: &Spinner, deadline: Option<Instant>) {
    let is_over_within = |time: Duration| {
        let limit = shim::now() + time;
        let until = deadline.map_or(limit, |deadline| deadline.min(limit));
        parker.spin_then_park(spinner, Some(until)) || shim::has_passed(deadline)
    };
    while Host::with(|host| host.is_some_and(Host::is_ult_tied)) {
        if is_over_within(Duration::from_secs(1)) {
            return;
        }
    }
    let Ok(Some(wrapper)) = WRAPPER.try_with(Cell::get) else {
        parker.spin_then_park(spinner, deadline);
        return;
    };
    if !is_over_within(LONG) {
        wrapper(&|| _ = parker.park(deadline));
    }
}
