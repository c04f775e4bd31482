//! The waker of a task that awaits a ULT is foreign code, and runs in the middle of a switch.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use roving_ult::{JoinHandle, Scheduler, sleep, spawn_local, ult_local};

use crate::{on_each_switch, on_workers};

struct Calls<F>(F);

impl<F: Fn()> Wake for Calls<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

/// Spawns a ULT, which ends while the caller sleeps, and so calls `wake` from the worker's scheduler.
fn end_with_waker(wake: impl Fn() + Send + Sync + 'static) -> JoinHandle<u32> {
    let (mut handle, waker) = (spawn_local(|| 7), Waker::from(Arc::new(Calls(wake))));
    assert!(Pin::new(&mut handle).poll(&mut Context::from_waker(&waker)).is_pending());
    sleep(std::time::Duration::from_millis(20));
    handle
}

#[test]
fn a_panic_in_a_waker_unwinds_no_bystander() {
    on_workers(1, |_| assert_eq!(end_with_waker(|| resume_unwind(Box::new(()))).join().unwrap(), 7));
}

#[test]
fn the_ult_locals_that_a_waker_makes_end_with_the_worker() {
    ult_local!(static KEPT: Cell<Option<Arc<()>>> = Cell::new(None));
    on_each_switch(1, |config| {
        let token = Arc::new(());
        let scheduler = Scheduler::start(config).unwrap();
        let theirs = token.clone();
        // A live handle keeps the slab of descriptors, which later ULTs would reuse on any thread.
        let _handle = end_with_waker(move || KEPT.set(Some(theirs.clone())));
        drop(scheduler);
        assert_eq!(Arc::strong_count(&token), 1);
    });
}
