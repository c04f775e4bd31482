//! Who takes events out of epoll.
//!
//! The reactor's service thread always can, but each batch then costs a wake-up of that thread and another of the
//! worker. So a worker whose ULTs keep waiting for I/O gets an *attendant*: a ULT that polls, without blocking, once in
//! each round of that worker's queue, and ends when the traffic does. Meanwhile the service thread *stands by*.
//!
//! Nothing rests on the attendants. A thread that stands by still polls every [`TICK`], and takes over if their workers
//! show no sign of life, as when they are hogged. So a race on the hints below costs time and never a wake-up.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use roving_pthread::Spinner;
use roving_pthread::shim::lock;
use roving_sync::wait::{WaitClass, WaitKind, host};

use super::reactor;

/// In milliseconds.
const TICK: libc::c_int = 2;
const EVENTS_PER_TURN: usize = 256;
/// An attendant ends after this many rounds in which no ULT of its worker began to wait for I/O.
const QUIET_ROUNDS: u32 = 64;
/// It runs the wakers of other libraries, so the program's choice of a small stack is not for it.
const ATTENDANT_STACK_SIZE: usize = 256 << 10;

static ATTENDING: WaitKind = WaitKind::plain("I/O events", WaitClass::Idle);

thread_local! {
    /// How many more rounds this worker's attendant stays, or zero if there is none.
    static ROUNDS_LEFT: Cell<u32> = const { Cell::new(0) };
    static SPINNER: Spinner = Spinner::default();
}

pub(super) struct Poller {
    pub registry: mio::Registry,
    /// Locked for one turn, and never while sleeping.
    epoll: Mutex<(mio::Poll, mio::Events)>,
    /// An eventfd that makes the service thread look up.
    bell: File,
    attendants: AtomicUsize,
    /// Whether an attendant has polled, or been asked for, since the service thread last looked.
    attended: AtomicBool,
    standing_by: AtomicBool,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        // SAFETY: the call has no precondition, and a descriptor that it returns is ours.
        let bell = unsafe {
            match libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) {
                -1 => return Err(io::Error::last_os_error()),
                fd => File::from_raw_fd(fd),
            }
        };
        Ok(Self {
            registry: poll.registry().try_clone()?,
            epoll: Mutex::new((poll, mio::Events::with_capacity(EVENTS_PER_TURN))),
            bell,
            attendants: AtomicUsize::new(0),
            attended: AtomicBool::new(false),
            standing_by: AtomicBool::new(false),
        })
    }

    pub fn ring(&self) {
        (&self.bell).write_all(&1_u64.to_ne_bytes()).unwrap_or_else(|error| give_up(&error));
    }

    /// The service thread's work. It asks `stopping` after each ring.
    pub fn serve(&self, stopping: impl Fn() -> bool) {
        loop {
            let stand_by = self.attended.swap(false, Relaxed) && self.attendants.load(Relaxed) > 0;
            self.standing_by.store(stand_by, Relaxed);
            let [rung, has_events] = self.sleep(stand_by);
            if has_events || stand_by && !rung {
                turn(&mut lock(&self.epoll));
            }
            if rung && (&self.bell).read(&mut [0; 8]).is_ok() && stopping() {
                return;
            }
        }
    }

    /// Sleeps until a ring, and also until a tick if standing by, or else an event. Returns which were seen.
    fn sleep(&self, stand_by: bool) -> [bool; 2] {
        let entry = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut entries = [self.bell.as_raw_fd(), self.registry.as_raw_fd()].map(entry);
        let (count, timeout) = if stand_by { (1, TICK) } else { (2, -1) };
        // SAFETY: the pointer is to at least `count` live entries. On failure they are left as not ready.
        unsafe { libc::poll(entries.as_mut_ptr(), count, timeout) };
        if entries.iter().any(|entry| entry.revents & libc::POLLNVAL != 0) {
            give_up(&io::Error::from_raw_os_error(libc::EBADF));
        }
        entries.map(|entry| entry.revents != 0)
    }

    /// Makes sure that the worker of a ULT that is about to wait has an attendant.
    // Not inlined, so that a migrating ULT cannot keep the address of another thread's count.
    #[inline(never)]
    pub fn summon_attendant(self: &Arc<Self>) {
        if !host::can_suspend() {
            return;
        }
        self.note_attendance();
        if ROUNDS_LEFT.replace(QUIET_ROUNDS) == 0 {
            let poller = self.clone();
            let builder = roving_ult::Builder::new().name("roving-io").stack_size(ATTENDANT_STACK_SIZE);
            if builder.spawn_local(move || poller.attend()).is_err() {
                ROUNDS_LEFT.set(0);
            }
        }
    }

    fn note_attendance(&self) {
        // Read first, so that the workers can share the cache line.
        if !self.attended.load(Relaxed) {
            self.attended.store(true, Relaxed);
        }
    }

    fn attend(&self) {
        let reason = ATTENDING.with([0; 3]);
        let found_work = || (self.try_turn() | host::yield_waiting(&reason)).then_some(());
        self.attendants.fetch_add(1, Relaxed);
        while found_work().or_else(|| SPINNER.with(|spinner| spinner.spin(None, found_work))).is_some()
            && ROUNDS_LEFT.replace(ROUNDS_LEFT.get() - 1) > 1
        {}
        ROUNDS_LEFT.set(0);
        if self.attendants.fetch_sub(1, Relaxed) == 1 && self.standing_by.swap(false, Relaxed) {
            self.ring();
        }
    }

    /// Returns whether there were events.
    fn try_turn(&self) -> bool {
        let _keeps_the_lock_off_other_ults = roving_ult::no_suspend();
        let Ok(mut epoll) = self.epoll.try_lock() else { return false };
        self.note_attendance();
        let had_events = turn(&mut epoll);
        drop(epoll);
        // Otherwise the kernel would go on waking the service thread for events that it never gets to see.
        if had_events && !self.standing_by.swap(true, Relaxed) {
            self.ring();
        }
        had_events
    }
}

/// Delivers the events that are there now, and returns whether there were any.
fn turn((poll, events): &mut (mio::Poll, mio::Events)) -> bool {
    match poll.poll(events, Some(std::time::Duration::ZERO)) {
        Err(error) if error.kind() != ErrorKind::Interrupted => give_up(&error),
        _ if events.is_empty() => return false,
        _ => reactor::deliver(events),
    }
    true
}

/// Carrying on without a reactor would leave every waiter hanging.
fn give_up(error: &io::Error) -> ! {
    eprintln!("roving: the reactor has failed: {error}. Did the program close one of its descriptors?");
    std::process::abort();
}
