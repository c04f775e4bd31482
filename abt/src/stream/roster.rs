//! The list of all streams, and their ranks.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, fence};
use std::sync::{Arc, Mutex};

use roving_pthread::{Backoff, lock};

use super::Stream;
use crate::caller;
use crate::ffi::{Error, Handle, Link, Status};
use crate::runtime;
use crate::thread::{Ready, Thread};

/// In the order of their ranks.
static STREAMS: Mutex<Vec<Arc<Stream>>> = Mutex::new(Vec::new());
/// How many there are. Written under their lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// The ULTs of as many streams as fit, for a signal handler, which can take no lock. Written under that of `STREAMS`.
static WAKEABLE: [Link<Thread>; 64] = [const { Link::none() }; _];
/// How many signal handlers are reading `WAKEABLE`.
static WAKING: AtomicUsize = AtomicUsize::new(0);

pub fn all() -> Vec<Arc<Stream>> {
    lock(&STREAMS).clone()
}

pub(super) fn count() -> usize {
    COUNT.load(Relaxed)
}

fn is_free(streams: &[Arc<Stream>], rank: c_int) -> bool {
    streams.binary_search_by_key(&rank, |stream| stream.rank()).is_err()
}

/// Lists a stream under the rank `wanted`, or any, and gives it the ULT that `make_thread` makes.
pub(super) fn enter(
    stream: &Arc<Stream>,
    wanted: Option<c_int>,
    make_thread: impl FnOnce() -> Result<Ready, Error>,
) -> Result<Ready, Error> {
    // Making the ULT calls the tool, which may ask about streams, so the rank is only checked for now.
    Error::INV_XSTREAM_RANK.unless(wanted.is_none_or(|rank| rank != 0 && is_free(&lock(&STREAMS), rank)))?;
    let unit = make_thread()?;
    stream.thread.set(Some(&unit));
    let mut streams = lock(&STREAMS);
    // Rank 0 is kept for the primary stream, and a resident one goes by its worker's number if it can.
    let lowest = if stream.is_borrowed { stream.worker.number() as c_int } else { 1 };
    let Some(rank) = wanted.map_or(lowest..=c_int::MAX, |rank| rank..=rank).find(|&rank| is_free(&streams, rank))
    else {
        drop(streams);
        unit.discard();
        return Err(Error::INV_XSTREAM_RANK);
    };
    streams.push(stream.clone());
    COUNT.store(streams.len(), Relaxed);
    assign(&mut streams, stream, rank);
    if let Some(slot) = WAKEABLE.iter().find(|slot| slot.get().is_none()) {
        slot.set(Some(&unit));
    }
    Ok(unit)
}

fn assign(streams: &mut [Arc<Stream>], stream: &Stream, rank: c_int) {
    stream.rank.store(rank, Relaxed);
    streams.sort_by_key(|stream| stream.rank());
    if let Ok(globals) = runtime::globals() {
        globals.max_streams.fetch_max(rank.saturating_add(1), Relaxed);
    }
}

pub(super) fn change_rank(stream: &Stream, rank: c_int) -> Status {
    let mut streams = lock(&STREAMS);
    Error::INV_XSTREAM_RANK.unless(rank > 0 && (rank == stream.rank() || is_free(&streams, rank)))?;
    assign(&mut streams, stream, rank);
    Ok(())
}

pub(super) fn leave(stream: Handle<Stream>) -> Option<Arc<Stream>> {
    let mut streams = lock(&STREAMS);
    let place = streams.iter().position(|listed| Handle::of(&**listed) == stream)?;
    let stream = streams.remove(place);
    streams.shrink_to_fit();
    COUNT.store(streams.len(), Relaxed);
    WAKEABLE.iter().filter(|slot| slot.is(stream.thread())).for_each(|slot| slot.set(None));
    // SeqCst: pairs with the fence in `wake_all_from_signal`. That sees the slot empty, or we see it reading.
    fence(SeqCst);
    let mut backoff = Backoff::default();
    // SeqCst: acquires the handler's accesses from its decrement.
    while WAKING.load(SeqCst) != 0 {
        backoff.snooze();
    }
    Some(stream)
}

/// Gets sleeping main schedulers to look at their streams again. A signal handler may call this.
pub fn wake_all_from_signal() {
    WAKING.fetch_add(1, Relaxed);
    // SeqCst: pairs with the fence in `leave`.
    fence(SeqCst);
    // SAFETY: each is pinned, and `leave` keeps it until we are done.
    WAKEABLE.iter().filter_map(Link::get).for_each(|thread| unsafe { thread.ult().wake_from_signal() });
    // SeqCst: releases our accesses to the load in `leave`.
    WAKING.fetch_sub(1, SeqCst);
}

/// Lets every stream run out of work and end, the primary one last. A primary ULT that calls this leaves its pool.
pub fn drain_all() {
    while let Some(stream) = all().into_iter().rfind(|stream| stream.is_running()) {
        if let Some(primary) = caller::known().filter(|caller| stream.is_primary && !caller.is_native()) {
            primary.leave_pool(&stream.worker);
        }
        stream.join();
    }
}

/// Ends and frees every stream.
pub fn stop_all() {
    drain_all();
    all().iter().rev().for_each(|stream| Stream::free(Handle::of(stream)));
}
