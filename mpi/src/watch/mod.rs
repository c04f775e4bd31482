//! What diagnosis needs to know of MPI: the communicators, the collectives on each, and the unmatched messages.
//!
//! It sends nothing, so it needs nothing of the other ranks. With its settings off, a call pays one or two loads.
#![allow(unsafe_code)]

mod collectives;
mod communicators;
mod unmatched;

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use collectives::{Occupancy, note_collective};
pub(crate) use communicators::name_of;
pub use communicators::{Origin, forget, set_name};
use roving::Settings;
use roving::diagnosis::{self, Envelope, Job, Traffic, Watch};
use roving_pthread::lock;

use crate::raw;

static WATCH: Mutex<Option<Watch>> = Mutex::new(None);
/// Its details. Two sends at once may mix theirs, so it is only a hint.
static LAST_SEND: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; _];

/// Whether every call that can wait has to be seen, whoever makes it.
#[inline]
pub fn is_on() -> bool {
    diagnosis::is_watched() || collectives::is_checked()
}

/// Starts what the settings ask for.
///
/// # Safety
///
/// The world must have just been initialised, on this thread.
pub(crate) unsafe fn start(settings: &Settings) -> Result<(), roving::Error> {
    let (mut rank, mut size, mut parent) = (0, 0, raw::comm_null());
    // SAFETY: the caller's promise.
    unsafe {
        raw::MPI_Comm_rank(raw::comm_world(), &mut rank);
        raw::MPI_Comm_size(raw::comm_world(), &mut size);
        raw::MPI_Comm_get_parent(&mut parent);
    }
    let (rank, ranks, is_spawned) = (rank.unsigned_abs(), size.unsigned_abs(), parent != raw::comm_null());
    communicators::add_predefined(rank, ranks, parent);
    collectives::set_checked(settings.check.value.collectives);
    Job { rank, ranks, is_spawned, traffic, probe: unmatched::probe }.announce();
    *lock(&WATCH) = Some(Watch::for_mpi(settings)?);
    Ok(())
}

/// Runs all that finalises MPI, so that a report can say that the rank is there.
pub fn finalizing<R>(finalise: impl FnOnce() -> R) -> R {
    Job::begin_finalizing();
    let result = finalise();
    Job::end_finalizing();
    drop(lock(&WATCH).take());
    result
}

/// Notes the details of a send that is being started.
#[inline]
pub fn note_send(details: [usize; 3]) {
    if diagnosis::writes_reports() {
        for (slot, detail) in LAST_SEND.iter().zip(details) {
            slot.store(detail, Relaxed);
        }
    }
}

fn traffic() -> Traffic {
    let last_send = Envelope::of(LAST_SEND.each_ref().map(|slot| slot.load(Relaxed)));
    Traffic { communicators: communicators::describe_all(), last_send: Some(last_send) }
}
