//! Runs a program's loom model on a real scheduler.

use std::mem::ManuallyDrop;

use roving_pthread::shim;
use roving_ult::{Config, Guard, Scheduler, Switch};

/// With one worker no two ULTs would run at once, and each further worker takes one of loom's five threads.
const WORKERS: usize = 2;

/// Like `loom::model`, but `body` is the primary ULT of a runtime with two workers. It needs `--cfg loom` and the
/// feature `loom`.
///
/// Each execution has a runtime of its own, and ends when every ULT has. `docs/loom.md` has examples.
///
/// # Panics
///
/// If in some execution the threads deadlock, loom finds a data race, or a ULT or thread panics.
pub fn model(body: impl Fn() + Send + Sync + 'static) {
    shim::check(move || {
        let (guard, switch) = (Guard::Mprotect, Switch::Corosensei);
        let config = Config { workers: WORKERS, stack_size: 256 << 10, guard, canaries: Default::default(), switch };
        // After a panic, waiting for the other ULTs could hide that failure behind another.
        let scheduler = ManuallyDrop::new(Scheduler::start(config).expect("the model's runtime starts"));
        scheduler.spawner().publish();
        body();
        drop(ManuallyDrop::into_inner(scheduler));
    });
}
