//! Who takes events out of the shards.
//!
//! The reactor's service thread always can, but each batch then costs a wake-up of that thread and another of the
//! worker. So a worker whose ULTs keep waiting for I/O gets an *attendant*: a ULT that polls that worker's shard, without
//! blocking, once in each round of its queue, and ends when the traffic does. Meanwhile the service thread *stands by*.
//!
//! Nothing rests on the attendants. A thread that stands by still polls every [`TICK`], and takes over if their workers
//! show no sign of life, as when they are hogged. So a race on the hints below costs time and never a wake-up.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use roving_pthread::Spinner;
use roving_sync::wait::{WaitClass, WaitKind, WorkerLocal, host};

use super::shard::{Shard, give_up};
use crate::fork::Uninheritable;

const TICK: Duration = Duration::from_millis(2);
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

/// Aligned, so that its `Arc`'s count is apart from what every wait reads.
#[repr(align(128))]
pub(super) struct Poller {
    /// Each is opened when a worker first needs it.
    posts: WorkerLocal<Post>,
    /// An eventfd that makes the service thread look up.
    bell: File,
    _alive: Uninheritable,
}

/// A shard, and who is polling it.
struct Post {
    shard: Shard,
    attendants: AtomicUsize,
    /// Whether an attendant has polled, or been asked for, since the service thread last looked.
    attended: AtomicBool,
    standing_by: AtomicBool,
}

/// The number of the caller's shard. Threads that are not workers use the first.
pub(super) fn own_shard() -> usize {
    host::worker_number().unwrap_or(0)
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call has no precondition, and a descriptor that it returns is ours.
        let bell = unsafe {
            match libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) {
                -1 => return Err(io::Error::last_os_error()),
                fd => File::from_raw_fd(fd),
            }
        };
        let poller = Self { posts: WorkerLocal::new(), bell, _alive: Uninheritable::new() };
        poller.open(0)?;
        Ok(poller)
    }

    /// Makes sure that a shard is open.
    pub fn open(&self, number: usize) -> io::Result<()> {
        if !self.is_open(number) {
            let (shard, (attendants, attended, standing_by)) = (Shard::new()?, Default::default());
            self.posts.get_or_init(number, || Post { shard, attendants, attended, standing_by });
            self.ring();
        }
        Ok(())
    }

    pub fn is_open(&self, number: usize) -> bool {
        self.posts.get(number).is_some()
    }

    pub fn shard(&self, number: usize) -> &Shard {
        &self.post(number).shard
    }

    fn post(&self, number: usize) -> &Post {
        self.posts.get(number).expect("a shard is opened before it is used")
    }

    pub fn ring(&self) {
        (&self.bell).write_all(&1_u64.to_ne_bytes()).unwrap_or_else(|error| give_up(&error));
    }

    /// The service thread's work. It asks `stopping` after each ring.
    pub fn serve(&self, stopping: impl Fn() -> bool) {
        let mut last_tick = Instant::now();
        loop {
            let (attended, watched): (Vec<_>, Vec<_>) =
                self.posts.iter().partition(|post| post.standing_by.load(Relaxed));
            let (is_rung, ready) = self.sleep(&watched, !attended.is_empty());
            ready.iter().for_each(|post| post.take_turn());
            if last_tick.elapsed() >= TICK {
                last_tick = Instant::now();
                attended.iter().for_each(|post| post.take_turn());
            }
            if is_rung && (&self.bell).read(&mut [0; 8]).is_ok() && stopping() {
                return;
            }
        }
    }

    /// Sleeps until a ring, an event in a watched shard, or perhaps a tick. Returns which of the first two were seen.
    fn sleep<'p>(&self, watched: &[&'p Post], ticks: bool) -> (bool, Vec<&'p Post>) {
        let descriptors = watched.iter().map(|post| post.shard.as_raw_fd()).chain([self.bell.as_raw_fd()]);
        let mut entries = Vec::from_iter(descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }));
        let timeout = if ticks { TICK.as_millis() as _ } else { -1 };
        // SAFETY: the pointer is to that many live entries. On failure they are left as not ready.
        unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, timeout) };
        if entries.iter().any(|entry| entry.revents & libc::POLLNVAL != 0) {
            give_up(&io::Error::from_raw_os_error(libc::EBADF));
        }
        let ready = watched.iter().zip(&entries).filter_map(|(&post, entry)| (entry.revents != 0).then_some(post));
        (entries[watched.len()].revents != 0, ready.collect())
    }

    /// Makes sure that the caller's shard, which must be open, has an attendant on the caller's worker.
    // Not inlined, so that a migrating ULT cannot keep the address of another thread's count.
    #[inline(never)]
    pub fn summon_attendant(self: &Arc<Self>, number: usize) {
        self.post(number).attended.store(true, Relaxed);
        if ROUNDS_LEFT.replace(QUIET_ROUNDS) == 0 {
            let poller = self.clone();
            let builder = roving_ult::Builder::new().name("roving-io").stack_size(ATTENDANT_STACK_SIZE);
            if builder.spawn_local(move || poller.attend(poller.post(number))).is_err() {
                ROUNDS_LEFT.set(0);
            }
        }
    }

    fn attend(&self, post: &Post) {
        let reason = ATTENDING.with([0; 3]);
        let found_work = || (self.try_turn(post) | host::yield_waiting(&reason)).then_some(());
        post.attendants.fetch_add(1, Relaxed);
        while found_work().or_else(|| SPINNER.with(|spinner| spinner.spin(None, found_work))).is_some()
            && ROUNDS_LEFT.replace(ROUNDS_LEFT.get() - 1) > 1
        {}
        ROUNDS_LEFT.set(0);
        if post.attendants.fetch_sub(1, Relaxed) == 1 && post.standing_by.swap(false, Relaxed) {
            self.ring();
        }
    }

    /// Returns whether there were events.
    fn try_turn(&self, post: &Post) -> bool {
        let _keeps_the_lock_off_other_ults = roving_ult::no_suspend();
        post.attended.store(true, Relaxed);
        let had_events = post.shard.try_turn();
        // Otherwise the kernel would go on waking the service thread for events that it never gets to see.
        if had_events && !post.standing_by.swap(true, Relaxed) {
            self.ring();
        }
        had_events
    }
}

impl Post {
    /// For the service thread, which then stands by if an attendant shows signs of life.
    fn take_turn(&self) {
        self.shard.turn();
        self.standing_by.store(self.attended.swap(false, Relaxed) && self.attendants.load(Relaxed) > 0, Relaxed);
    }
}
