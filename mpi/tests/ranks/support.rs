//! What the tests share, beside their jobs.

use std::task::{Context, Waker};

use roving::Runtime;
use roving_mpi::{Comm, Error, ErrorKind, Mpi};

use crate::job::Job;

/// Runs `body` as the primary ULT of each rank, in a runtime that starts after MPI.
pub fn on_runtime(job: Job, body: impl FnOnce(&Comm)) {
    job.run(|mpi| {
        let _runtime = Runtime::new().unwrap();
        body(&mpi.world());
    });
}

/// Like [`on_runtime`], but the runtime starts before MPI and outlasts it.
pub fn on_runtime_first(job: Job, body: impl FnOnce(&Mpi)) {
    job.run_bare(|| {
        let _runtime = Runtime::new().unwrap();
        body(&Mpi::init().unwrap());
    });
}

/// A round trip with the peer's caller that has the same tag. The synchronous send makes both halves block.
pub fn exchange(world: &Comm, tag: i32) {
    let (peer, mut word) = (1 - world.rank(), 0);
    if world.rank() == 0 {
        world.ssend(&tag, peer, tag).unwrap();
    }
    world.recv(&mut word, peer, tag).unwrap();
    if world.rank() == 1 {
        world.ssend(&word, peer, tag).unwrap();
    }
    assert_eq!(word, tag);
}

/// Starts a future, and drops it while it waits.
pub fn abandon(future: impl IntoFuture) {
    assert!(std::pin::pin!(future.into_future()).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[track_caller]
pub fn assert_error(error: Error, kind: ErrorKind, cause: &str) {
    assert!(error.kind() == kind && error.to_string().contains(cause), "expected {kind:?} for {cause:?}: {error}");
}
