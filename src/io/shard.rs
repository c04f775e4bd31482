//! One epoll instance, and the descriptors in it. Each worker that does I/O has its own, so they share no lock.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Token};
use roving_pthread::lock;

use super::reactor::Source;

const EVERYTHING: Interest = Interest::READABLE.add(Interest::WRITABLE).add(Interest::PRIORITY);
const EVENTS_PER_TURN: usize = 256;

pub(super) struct Shard {
    registry: mio::Registry,
    /// Locked for one turn, and never while sleeping.
    epoll: Mutex<(mio::Poll, Events)>,
    /// The key is also the token, so a late event for an earlier owner of a number is merely spurious.
    sources: Mutex<BTreeMap<RawFd, Arc<Source>>>,
}

impl Shard {
    pub fn new() -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        Ok(Self {
            registry: poll.registry().try_clone()?,
            epoll: Mutex::new((poll, Events::with_capacity(EVENTS_PER_TURN))),
            sources: Mutex::default(),
        })
    }

    /// The kernel reports a descriptor that is ready already, so no event is lost by coming here from another shard.
    pub fn add(&self, fd: RawFd, source: &Arc<Source>) -> io::Result<()> {
        let mut sources = lock(&self.sources);
        match self.registry.register(&mut SourceFd(&fd), Token(fd as usize), EVERYTHING) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => _ = sources.insert(fd, source.clone()),
        }
        Ok(())
    }

    pub fn remove(&self, fd: RawFd) {
        // This fails only if the descriptor was closed too early, and then the kernel has done it.
        let _ = self.registry.deregister(&mut SourceFd(&fd));
        lock(&self.sources).remove(&fd);
    }

    /// Wakes whoever waits for the events that are there now.
    pub fn turn(&self) {
        self.deliver(&mut lock(&self.epoll));
    }

    /// Like [`turn`](Self::turn), unless another thread is taking one. Returns whether there were events.
    pub fn try_turn(&self) -> bool {
        self.epoll.try_lock().is_ok_and(|mut epoll| self.deliver(&mut epoll))
    }

    fn deliver(&self, (poll, events): &mut (mio::Poll, Events)) -> bool {
        match poll.poll(events, Some(Duration::ZERO)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => give_up(&error),
            _ if events.is_empty() => return false,
            _ => {}
        }
        for event in &*events {
            let source = lock(&self.sources).get(&(event.token().0 as RawFd)).cloned();
            // One task's broken waker must not take everybody's reactor with it.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| source.map(|source| source.signal(event))));
        }
        true
    }
}

/// It is readable while the shard has events.
impl AsRawFd for Shard {
    fn as_raw_fd(&self) -> RawFd {
        self.registry.as_raw_fd()
    }
}

/// Carrying on without a reactor would leave every waiter hanging.
pub(super) fn give_up(error: &io::Error) -> ! {
    eprintln!("roving: the reactor has failed: {error}. Did the program close one of its descriptors?");
    std::process::abort();
}
