//! Probes for the messages that no receive has matched. A probe takes nothing, so the program cannot tell.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mpi::ffi::MPI_Comm;
use roving::diagnosis::Envelope;

use super::communicators::probe_each;
use crate::engine::matching::forbids_wildcards;
use crate::reason::number;
use crate::{engine, raw, reason};

/// How long the watchdog waits for a thread that may call MPI, and for how much of that time that thread probes.
const PATIENCE: Duration = Duration::from_secs(1);
const BUDGET: Duration = Duration::from_millis(250);
/// The most messages that are wanted.
const ENOUGH: usize = 64;
/// A probe that finds nothing drives MPI's progress, and the next may then find what was still in the network.
const TRIES: usize = 8;

/// Has the engine's service thread, or else whoever polls, do the probing.
pub(super) fn probe(stuck: Vec<Envelope>) -> Option<Vec<Envelope>> {
    // SAFETY: the engine calls it where MPI may be called.
    let found = engine::submit(reason!("a stall report"), move || Some(unsafe { probe_all(&stuck) }));
    let end = Instant::now() + PATIENCE;
    while Instant::now() < end {
        if let Some(found) = found.try_take() {
            return found.ok();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    None
}

/// The caller must be allowed to call MPI.
unsafe fn probe_all(stuck: &[Envelope]) -> Vec<Envelope> {
    let (end, mut found) = (Instant::now() + BUDGET, BTreeSet::new());
    let in_use = BTreeSet::from_iter(stuck.iter().map(|wanted| wanted.comm));
    let probe_one = |comm| {
        let has_room = |found: &BTreeSet<_>| found.len() < ENOUGH && Instant::now() < end;
        // SAFETY: the caller's promise. The communicator is valid, and so is each envelope that is kept.
        unsafe {
            if !has_room(&found) || forbids_wildcards(comm) {
                return;
            }
            let Some(first) = (0..TRIES).find_map(|_| iprobe(comm, raw::any_source(), raw::any_tag())) else { return };
            found.insert(first);
            // A wait's record is read while it may change, so its numbers may be anything.
            let ((peers, largest_tag), here) = (limits_of(comm), |wanted: &&Envelope| wanted.comm == number(comm));
            let sources = BTreeSet::from_iter(stuck.iter().filter(here).map(|wanted| wanted.peer));
            let tags = BTreeSet::from_iter(stuck.iter().map(|wanted| wanted.tag));
            let by_source = sources.range(0..peers).map(|&source| (source, raw::any_tag()));
            for (source, tag) in by_source.chain(tags.range(0..=largest_tag).map(|&tag| (raw::any_source(), tag))) {
                if !has_room(&found) {
                    break;
                }
                found.extend(iprobe(comm, source, tag));
            }
        }
    };
    // The turn comes first, since whoever frees a communicator may have it. The thread is kept for the same reason.
    engine::without_service_thread(|| probe_each(|handle| in_use.contains(&handle), probe_one));
    found.into_iter().collect()
}

/// The arguments must be valid, and the caller inside `gate::exclusive`.
unsafe fn iprobe(comm: MPI_Comm, source: i32, tag: i32) -> Option<Envelope> {
    let (mut flag, mut status) = (0, raw::empty_status());
    // SAFETY: the caller's promise.
    let code = unsafe { raw::MPI_Iprobe(source, tag, comm, &mut flag, &mut status) };
    (code == 0 && flag != 0).then(|| Envelope { comm: number(comm), peer: status.MPI_SOURCE, tag: status.MPI_TAG })
}

/// How many sources there are, and the largest tag. The same holds of the caller as for [`iprobe`].
unsafe fn limits_of(comm: MPI_Comm) -> (i32, i32) {
    let (mut is_inter, mut peers, mut bound) = (0, 0, std::ptr::null::<i32>());
    // SAFETY: the caller's promise. The attribute's value is a pointer to an integer that never changes.
    unsafe {
        raw::MPI_Comm_test_inter(comm, &mut is_inter);
        if is_inter == 0 {
            raw::MPI_Comm_size(comm, &mut peers)
        } else {
            raw::MPI_Comm_remote_size(comm, &mut peers)
        };
        raw::MPI_Comm_get_attr(raw::comm_world(), raw::TAG_UB, (&raw mut bound).cast(), &mut 0);
        (peers, bound.as_ref().copied().unwrap_or(0))
    }
}
