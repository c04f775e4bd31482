//! A spin lock that costs its one regular user no atomic read-modify-write.
//!
//! It starts as a plain spin lock. A thread that takes it many times in a row earns the *bias*: from then on it only
//! raises a flag and checks that the bias still stands. Any other thread takes the spin lock, withdraws the bias, has
//! the kernel run a memory barrier on every CPU of the process, and waits for the flag to fall. That is Dekker's
//! protocol with the whole cost on the rare side. Each barrier doubles the run that earns the bias back, so a lock
//! that is really shared stays a spin lock.
//!
//! A thread that is busy with the lock soon finds its bias gone, and *knocks* as it waits for the spin lock. That shows
//! that it is outside, so a withdrawer listens for a moment first. This is what keeps a steal from a busy worker cheap.
//!
//! The bias only ever goes to one thread. A second would share the flag with the first, which may still be about to
//! raise and lower it on the strength of a stale look.

use std::sync::OnceLock;

use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use roving_pthread::shim::atomic::{AtomicBool, AtomicUsize, fence};
use roving_pthread::shim::{Cell, MODEL, UnsafeCell};
use roving_pthread::{Backoff, likely};

/// No thread has this name, not even one that goes by zero for want of another.
const NOBODY: usize = usize::MAX;
/// The favourite of a lock that must never be biased. No thread has this name either.
const NOBODY_EVER: usize = NOBODY - 1;
const SHORTEST_RUN: u32 = if MODEL { 1 } else { 128 };
const LONGEST_RUN: u32 = if MODEL { 1 } else { 1 << 15 };
/// How many pauses a withdrawer listens for. A few cache misses fit in them, and a barrier takes longer.
const LISTENS: u32 = if MODEL { 1 } else { 64 };

/// A `T` under a lock that is nearly free for the thread that uses it most.
#[derive(Debug)]
pub struct BiasedLock<T> {
    /// Who has the bias. Written under `locked`.
    biased_to: AtomicUsize,
    /// Whether the thread with the bias is inside.
    entered: AtomicBool,
    locked: AtomicBool,
    /// The only thread that may have the bias, once one has had it. Written under `locked`.
    favourite: AtomicUsize,
    /// Whether that thread is waiting for `locked`. It clears this once it has it.
    knocking: AtomicBool,
    /// Reached under `locked`.
    history: History,
    value: UnsafeCell<T>,
}

#[derive(Debug)]
struct History {
    /// The last thread to lock, and how many times in a row it has asked for the bias.
    last: Cell<usize>,
    run: Cell<u32>,
    run_needed: Cell<u32>,
}

// SAFETY: the value is reached only inside the lock, and the history only under `locked`.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

/// A lock that has been entered.
#[derive(Clone, Copy, Debug)]
pub struct Held(std::ptr::NonNull<AtomicBool>);

impl Held {
    /// Leaves the lock, which may be freed during this call.
    ///
    /// # Safety
    ///
    /// It must not have been left already.
    #[inline(always)]
    pub unsafe fn release(self) {
        // Release: pairs with the acquires in `try_lock` and `withdraw_bias`.
        // SAFETY: a lock that is held is alive.
        unsafe { self.0.as_ref() }.store(false, Release);
    }
}

impl<T> BiasedLock<T> {
    /// A lock with no bias. The first of a process registers with the kernel, which can take some milliseconds.
    pub fn new(value: T) -> Self {
        let favourite = if can_fence_all_threads() { NOBODY } else { NOBODY_EVER };
        Self {
            biased_to: AtomicUsize::new(NOBODY),
            entered: AtomicBool::new(false),
            locked: AtomicBool::new(false),
            favourite: AtomicUsize::new(favourite),
            knocking: AtomicBool::new(false),
            history: History { last: Cell::new(NOBODY), run: Cell::new(0), run_needed: Cell::new(SHORTEST_RUN) },
            value: UnsafeCell::new(value),
        }
    }

    /// Runs `f` inside the lock. With `seek_bias`, the call counts towards earning the bias.
    ///
    /// # Safety
    ///
    /// If any thread seeks the bias under the name `me`, no other may go by that name until that one is done with the
    /// lock. `f` must not suspend, unwind or take this lock.
    #[inline(always)]
    pub unsafe fn with<R>(&self, me: usize, seek_bias: bool, f: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the caller's promise.
        unsafe {
            let (result, held) = self.enter(me, seek_bias, f);
            held.release();
            result
        }
    }

    /// Like [`with`](Self::with), but the lock stays held.
    ///
    /// # Safety
    ///
    /// As for `with`. The calling OS thread must release the lock within moments.
    #[inline(always)]
    pub unsafe fn enter<R>(&self, me: usize, seek_bias: bool, f: impl FnOnce(&mut T) -> R) -> (R, Held) {
        let flag = if self.enter_by_bias(me) { &self.entered } else { self.lock_slow(me, seek_bias) };
        let value = self.value.with_mut(|value| value);
        // SAFETY: we are inside the lock.
        (f(unsafe { &mut *value }), Held(flag.into()))
    }

    #[inline(always)]
    fn enter_by_bias(&self, me: usize) -> bool {
        if !likely(self.biased_to.load(Relaxed) == me) {
            return false;
        }
        self.entered.store(true, Relaxed);
        // SeqCst: pairs with `fence_all_threads`. Either we see the withdrawal, or the withdrawer sees our flag.
        if MODEL {
            fence(SeqCst)
        } else {
            std::sync::atomic::compiler_fence(SeqCst)
        }
        let stands = likely(self.biased_to.load(Relaxed) == me);
        if !stands {
            // Release: a withdrawer that waits out the previous visit may see this store in place of that visit's last.
            self.entered.store(false, Release);
        }
        stands
    }

    #[cold]
    #[inline(never)]
    fn lock_slow(&self, me: usize, seek_bias: bool) -> &AtomicBool {
        if !self.try_lock() {
            self.lock_contended(me);
        }
        if self.biased_to.load(Relaxed) != NOBODY {
            self.withdraw_bias();
        }
        let history = &self.history;
        let run = if history.last.replace(me) == me { history.run.get() } else { 0 }.saturating_add(seek_bias.into());
        history.run.set(run);
        if run >= history.run_needed.get() && [me, NOBODY].contains(&self.favourite.load(Relaxed)) {
            self.favourite.store(me, Relaxed);
            self.biased_to.store(me, Relaxed);
        }
        &self.locked
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        // Acquire: pairs with the release in `Held::release`.
        self.locked.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    #[inline(never)]
    fn lock_contended(&self, me: usize) {
        let knocks = self.favourite.load(Relaxed) == me;
        if knocks {
            // Release: pairs with the acquire in `withdraw_bias`, which then sees our last visit.
            self.knocking.store(true, Release);
        }
        let mut backoff = Backoff::default();
        while self.locked.load(Relaxed) || !self.try_lock() {
            backoff.snooze();
        }
        if knocks {
            self.knocking.store(false, Relaxed);
        }
    }

    #[inline(never)]
    fn withdraw_bias(&self) {
        self.biased_to.store(NOBODY, Relaxed);
        let run_needed = &self.history.run_needed;
        for _ in 0..LISTENS {
            // Acquire: pairs with the release in `lock_contended`.
            if self.knocking.load(Acquire) {
                return run_needed.set(SHORTEST_RUN.max(run_needed.get() / 2));
            }
            std::hint::spin_loop();
        }
        fence_all_threads();
        let mut backoff = Backoff::default();
        // Acquire: pairs with the release in `Held::release`.
        while self.entered.load(Acquire) {
            backoff.snooze();
        }
        run_needed.set(LONGEST_RUN.min(run_needed.get() * 2));
    }
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// A seccomp filter or an old kernel may refuse, and then nobody gets a bias.
fn can_fence_all_threads() -> bool {
    static REGISTERED: OnceLock<bool> = OnceLock::new();
    MODEL || *REGISTERED.get_or_init(|| membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
}

#[cold]
fn fence_all_threads() {
    // SeqCst: pairs with the fence in `enter_by_bias`, which the kernel turns into a real one.
    fence(SeqCst);
    assert!(MODEL || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED), "membarrier failed after registration");
}
