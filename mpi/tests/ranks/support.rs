//! What the tests share, beside their jobs.

use std::ops::Range;
use std::sync::mpsc;
use std::task::{Context, Waker};

use roving::{JoinHandle, Runtime};
use roving_mpi::{Comm, Error, ErrorKind, Mpi, Rank, Tag};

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

/// The tags of [`block_crowd`]'s members. They are so many that Roving matches the receives that follow them itself.
pub const CROWD: Range<Tag> = 1000..1040;

/// Spawns a ULT on the caller's worker, and lets it run up to its first wait.
pub fn spawn_and_run<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let (started, start) = mpsc::channel();
    let ult = roving::spawn_local(move || {
        started.send(()).unwrap();
        body()
    });
    while start.try_recv().is_err() {
        roving::yield_now();
    }
    ult
}

/// Blocks a ULT in a receive for each tag of [`CROWD`], and gives what joins them. Each expects its tag as its message.
pub fn block_crowd(comm: &Comm, source: Rank) -> impl FnOnce() + use<> {
    let members = Vec::from_iter(CROWD.map(|tag| {
        let (comm, mut word) = (comm.clone(), 0);
        spawn_and_run(move || assert_eq!((comm.recv(&mut word, source, tag).unwrap().tag(), word), (tag, tag)))
    }));
    move || {
        for member in members {
            member.join().unwrap();
        }
    }
}

/// Sends each member of a crowd its message synchronously, the last member first.
pub fn feed_crowd(comm: &Comm, destination: Rank) {
    for tag in CROWD.rev() {
        comm.ssend(&tag, destination, tag).unwrap();
    }
}

/// Starts a future, and drops it while it waits.
pub fn abandon(future: impl IntoFuture) {
    assert!(std::pin::pin!(future.into_future()).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[track_caller]
pub fn assert_error(error: Error, kind: ErrorKind, cause: &str) {
    assert!(error.kind() == kind && error.to_string().contains(cause), "expected {kind:?} for {cause:?}: {error}");
}
