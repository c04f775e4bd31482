//! The service thread that turns epoll's events into wake-ups.
//!
//! The epoll instance lasts while any descriptor is registered or the thread runs. The thread starts when somebody
//! first has to wait, and a runtime's shutdown stops it. Descriptors may outlive that: the next wait starts it again.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Events, Interest, Token};

use super::readiness::Readiness;
use crate::fork::{self, Uninheritable};
use crate::latch::lock;
use crate::{ServiceHandle, spawn_service};

/// Every other token is a descriptor's number. A late event for an earlier owner of that number is merely spurious.
const STOP: Token = Token(usize::MAX);
const EVERYTHING: Interest = Interest::READABLE.add(Interest::WRITABLE).add(Interest::PRIORITY);
const EVENTS_PER_TURN: usize = 1024;

static REACTOR: Mutex<Option<Reactor>> = Mutex::new(None);
/// Whether a thread is running and has not been told to stop. Changed under `REACTOR`'s lock.
static RUNNING: AtomicBool = AtomicBool::new(false);

struct Reactor {
    /// Locked by the thread for as long as it runs.
    poll: Arc<Mutex<mio::Poll>>,
    registry: mio::Registry,
    stop: mio::Waker,
    /// Each with the number of its registrations.
    sources: BTreeMap<RawFd, (Arc<Source>, usize)>,
    thread: Option<ServiceHandle<()>>,
    _alive: Uninheritable,
}

/// A descriptor's two directions, and the waits that either one ends.
pub(super) struct Source {
    pub read: Readiness,
    pub write: Readiness,
    pub either: Readiness,
}

impl Source {
    fn signal(&self, event: &Event) {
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
}

impl Registration {
    /// A descriptor may be registered any number of times at once.
    pub fn new(fd: RawFd) -> io::Result<Self> {
        fork::check()?;
        let mut reactor = lock(&REACTOR);
        let reactor = match &mut *reactor {
            Some(reactor) => reactor,
            None => reactor.insert(Reactor::open().map_err(|error| explain("cannot start the reactor", error))?),
        };
        // The kernel is asked even if the number is known: C code may have closed and reused it under another waiter.
        match reactor.registry.register(&mut SourceFd(&fd), Token(fd as usize), EVERYTHING) {
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => {
                let cure = "a file on disk cannot be polled: use roving::fs or roving::blocking";
                return Err(io::Error::new(ErrorKind::InvalidInput, cure));
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(explain(&format!("cannot watch descriptor {fd}"), error));
            }
            _ => {}
        }
        let fresh = || Source { read: Readiness::new(), write: Readiness::new(), either: Readiness::new() };
        let (source, registrations) = reactor.sources.entry(fd).or_insert_with(|| (Arc::new(fresh()), 0));
        *registrations += 1;
        Ok(Self { fd, source: source.clone() })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // A forked child shares the epoll instance, and would take the descriptor away from its parent.
        if fork::check().is_err() {
            return;
        }
        let mut guard = lock(&REACTOR);
        let reactor = guard.as_mut().expect("the reactor outlasts its registrations");
        let (_, registrations) = reactor.sources.get_mut(&self.fd).expect("a source outlasts its registrations");
        *registrations -= 1;
        if *registrations == 0 {
            reactor.sources.remove(&self.fd);
            // This fails only if the descriptor was closed too early, and then the kernel has done it.
            let _ = reactor.registry.deregister(&mut SourceFd(&self.fd));
        }
        guard.take_if(|reactor| reactor.is_unused());
    }
}

impl Reactor {
    fn open() -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        Ok(Self {
            registry: poll.registry().try_clone()?,
            stop: mio::Waker::new(poll.registry(), STOP)?,
            poll: Arc::new(Mutex::new(poll)),
            sources: BTreeMap::new(),
            thread: None,
            _alive: Uninheritable::new(),
        })
    }

    fn is_unused(&self) -> bool {
        self.sources.is_empty() && Arc::strong_count(&self.poll) == 1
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
    let reactor = reactor.as_mut().expect("a waiter holds a registration");
    if reactor.thread.is_none() {
        let poll = reactor.poll.clone();
        reactor.thread = Some(spawn_service("roving-reactor", move || run(&mut lock(&poll)))?);
        RUNNING.store(true, Relaxed);
    }
    Ok(())
}

/// Ends the thread. Any foreign thread or task that is still waiting starts a new one.
pub(crate) fn stop() {
    let mut guard = lock(&REACTOR);
    let thread = guard.as_mut().and_then(|reactor| {
        let thread = reactor.thread.take()?;
        RUNNING.store(false, Relaxed);
        reactor.stop.wake().expect("an eventfd takes a write");
        Some(thread)
    });
    drop(guard);
    thread.into_iter().for_each(|thread| _ = thread.join());

    let mut guard = lock(&REACTOR);
    guard.take_if(|reactor| reactor.is_unused());
    let sources: Vec<_> = guard.iter().flat_map(|reactor| reactor.sources.values()).cloned().collect();
    drop(guard);
    for (source, _) in sources {
        [&source.read, &source.write, &source.either].into_iter().for_each(|readiness| readiness.signal(false));
    }
}

fn run(poll: &mut mio::Poll) {
    let mut events = Events::with_capacity(EVENTS_PER_TURN);
    let mut sources = Vec::with_capacity(EVENTS_PER_TURN);
    while !events.iter().any(|event| event.token() == STOP) {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() != ErrorKind::Interrupted => {
                // Carrying on without a reactor would leave every waiter hanging.
                eprintln!("roving: the reactor cannot poll: {error}. Did the program close its descriptor?");
                std::process::abort();
            }
            _ => {}
        }
        if let Some(reactor) = &*lock(&REACTOR) {
            let source_of = |event: &Event| Some(reactor.sources.get(&event.token().0.try_into().ok()?)?.0.clone());
            sources.extend(events.iter().map(source_of));
        }
        for (source, event) in sources.drain(..).zip(&events) {
            // One task's broken waker must not take everybody's reactor with it.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| source.map(|source| source.signal(event))));
        }
    }
}

fn explain(what: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}
