//! The registered descriptors, and the life of the service thread that watches them.
//!
//! The epoll instances last while any descriptor is registered or the thread runs. The thread starts when somebody
//! first has to wait, and a runtime's shutdown stops it. Descriptors may outlive that: the next wait starts it again.
//!
//! Descriptors are listed in stripes, by number, so that workers which register different ones share no lock. A
//! stripe's lock comes before [`REACTOR`]'s.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use mio::event::Event;
use roving_pthread::{CachePadded, lock};
use roving_sync::wait::host;

use super::poller::{Poller, own_shard};
use super::readiness::Readiness;
use crate::{ServiceHandle, fork, spawn_service};

/// A descriptor moves to a worker's shard at this many waits in a row from workers that its own does not serve.
const WAITS_TO_MOVE: u8 = 3;

static REACTOR: Mutex<Reactor> = Mutex::new(Reactor { poller: Weak::new(), thread: None, is_stopping: false });
/// Whether a thread is running and has not been told to stop. Changed under `REACTOR`'s lock.
static RUNNING: AtomicBool = AtomicBool::new(false);
static STRIPES: [CachePadded<Mutex<Stripe>>; 256] =
    [const { CachePadded::new(Mutex::new(Stripe { poller: None, sources: BTreeMap::new() })) }; _];

struct Reactor {
    /// The stripes and the thread own it.
    poller: Weak<Poller>,
    thread: Option<ServiceHandle<()>>,
    /// Set while [`stop`] joins the thread, which it has taken. No other may start meanwhile.
    is_stopping: bool,
}

struct Stripe {
    /// Held while there are sources, and then until the thread stops.
    poller: Option<Arc<Poller>>,
    /// Each with the number of its registrations.
    sources: BTreeMap<RawFd, (Arc<Source>, usize)>,
}

/// A descriptor's two directions, and the waits that either one ends.
pub(super) struct Source {
    pub read: Readiness,
    pub write: Readiness,
    pub either: Readiness,
    /// The shard that watches it. Changed under its stripe's lock.
    shard: AtomicUsize,
    /// How many waits in a row came from workers with other shards.
    strays: AtomicU8,
}

impl Source {
    fn new(shard: usize) -> Self {
        let [read, write, either] = [(); 3].map(|()| Readiness::new());
        Self { read, write, either, shard: shard.into(), strays: 0.into() }
    }

    pub fn signal(&self, event: &Event) {
        let irregular = event.is_error() || event.is_read_closed() || event.is_priority();
        if irregular || event.is_readable() {
            self.read.signal(irregular);
        }
        if event.is_error() || event.is_write_closed() || event.is_writable() {
            self.write.signal(false);
        }
        self.either.signal(false);
    }
}

/// Keeps a descriptor in the reactor. It must be dropped before the descriptor is closed.
pub(super) struct Registration {
    pub fd: RawFd,
    pub source: Arc<Source>,
    /// Set if it is for many waits, and so worth an attendant.
    poller: Option<Arc<Poller>>,
}

impl Registration {
    /// For one wait. A descriptor may be registered any number of times at once.
    pub fn brief(fd: RawFd) -> io::Result<Self> {
        Self::new(fd, false)
    }

    /// For as long as the descriptor lives.
    pub fn lasting(fd: RawFd) -> io::Result<Self> {
        Self::new(fd, true)
    }

    fn new(fd: RawFd, is_lasting: bool) -> io::Result<Self> {
        roving_pthread::shim::refuse_in_model("wait for I/O: put a channel in the place of the socket or pipe");
        fork::check()?;
        let mut stripe = Stripe::of(fd);
        stripe.register(fd, is_lasting).inspect_err(|_| stripe.release_if_unused())
    }

    /// For a caller that is about to wait. If it is a ULT, its worker takes to polling for the descriptor.
    pub fn attend(&self) {
        let Some(poller) = self.poller.as_ref().filter(|_| host::can_suspend()) else { return };
        let (own, strays) = (own_shard(), &self.source.strays);
        if self.source.shard.load(Relaxed) != own {
            let has_settled = strays.fetch_add(1, Relaxed) >= WAITS_TO_MOVE - 1;
            // Without a descriptor to spare for a shard, it stays where it is.
            if !has_settled || self.move_to(poller, own).is_err() {
                return;
            }
        }
        strays.store(0, Relaxed);
        poller.summon_attendant(own);
    }

    #[cold]
    fn move_to(&self, poller: &Poller, shard: usize) -> io::Result<()> {
        let _stripe = Stripe::of(self.fd);
        poller.open(shard)?;
        poller.shard(shard).add(self.fd, &self.source)?;
        let left = self.source.shard.swap(shard, Relaxed);
        if left != shard {
            poller.shard(left).remove(self.fd);
        }
        Ok(())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // A forked child shares the epoll instances, and would take the descriptor away from its parent.
        if fork::check().is_err() {
            return;
        }
        let mut stripe = Stripe::of(self.fd);
        let (_, registrations) = stripe.sources.get_mut(&self.fd).expect("a source outlasts its registrations");
        *registrations -= 1;
        if *registrations == 0 {
            stripe.sources.remove(&self.fd);
            let poller = stripe.poller.as_ref().expect("a stripe with sources holds the poller");
            poller.shard(self.source.shard.load(Relaxed)).remove(self.fd);
            stripe.release_if_unused();
        }
    }
}

impl Reactor {
    fn open(&mut self) -> io::Result<Arc<Poller>> {
        if let Some(poller) = self.poller.upgrade() {
            return Ok(poller);
        }
        let poller = Arc::new(Poller::new().map_err(|error| explain("cannot start the reactor", error))?);
        self.poller = Arc::downgrade(&poller);
        Ok(poller)
    }
}

impl Stripe {
    fn of(fd: RawFd) -> MutexGuard<'static, Self> {
        lock(&STRIPES[fd as usize % STRIPES.len()])
    }

    fn register(&mut self, fd: RawFd, is_lasting: bool) -> io::Result<Registration> {
        let poller = match &mut self.poller {
            Some(poller) => poller,
            none => none.insert(lock(&REACTOR).open()?),
        };
        let known = self.sources.get(&fd).map(|(source, _)| source.clone());
        // A lasting one may never be waited for, and moves if it is. A brief one has only this chance.
        let is_usable = |&own: &usize| if is_lasting { poller.is_open(own) } else { poller.open(own).is_ok() };
        let source = known.unwrap_or_else(|| Arc::new(Source::new(Some(own_shard()).filter(is_usable).unwrap_or(0))));
        // The kernel is asked even if the number is known: C code may have closed and reused it under another waiter.
        poller.shard(source.shard.load(Relaxed)).add(fd, &source).map_err(|error| {
            if error.raw_os_error() == Some(libc::EPERM) {
                let cure = "a file on disk cannot be polled: use roving::fs or roving::blocking";
                return io::Error::new(ErrorKind::InvalidInput, cure);
            }
            explain(&format!("cannot watch descriptor {fd}"), error)
        })?;
        let (source, registrations) = self.sources.entry(fd).or_insert((source, 0));
        *registrations += 1;
        Ok(Registration { fd, source: source.clone(), poller: is_lasting.then(|| poller.clone()) })
    }

    /// [`stop`] clears the flag before it visits the stripes, so one that is kept here is released there.
    fn release_if_unused(&mut self) {
        if self.sources.is_empty() && !RUNNING.load(Relaxed) {
            self.poller = None;
        }
    }
}

/// Called by a waiter once it is queued. If that races with [`stop`], the queue's lock orders them: either `stop` wakes
/// the waiter, which comes here again, or the waiter sees that the thread has gone.
#[inline]
pub(super) fn ensure_running() -> io::Result<()> {
    fork::check()?;
    if RUNNING.load(Relaxed) { Ok(()) } else { start() }
}

#[cold]
fn start() -> io::Result<()> {
    let mut reactor = lock(&REACTOR);
    if reactor.thread.is_none() && !reactor.is_stopping {
        let poller = reactor.poller.upgrade().expect("a waiter holds a registration");
        let stopping = || lock(&REACTOR).is_stopping;
        reactor.thread = Some(spawn_service("roving-reactor", move || poller.serve(stopping))?);
        RUNNING.store(true, Relaxed);
    }
    Ok(())
}

/// Ends the thread. Any foreign thread or task that is still waiting starts a new one.
pub(crate) fn stop() {
    let mut reactor = lock(&REACTOR);
    let Some(thread) = reactor.thread.take() else { return };
    RUNNING.store(false, Relaxed);
    reactor.is_stopping = true;
    reactor.poller.upgrade().inspect(|poller| poller.ring());
    drop(reactor);
    let _ = thread.join();

    lock(&REACTOR).is_stopping = false;
    let mut sources = Vec::new();
    for stripe in &STRIPES {
        let mut stripe = lock(stripe);
        stripe.release_if_unused();
        sources.extend(stripe.sources.values().cloned());
    }
    for (source, _) in sources {
        [&source.read, &source.write, &source.either].into_iter().for_each(|readiness| readiness.signal(false));
    }
}

fn explain(what: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}
