//! Catches faults, so that one in a guard can be reported. Others go to the handler that was there before.
//!
//! Handlers form a chain, in which each remembers the one that it displaced. Ours goes back in front whenever a library
//! has displaced it, and so stands in the chain several times. Each of its places has an entry point of its own, which
//! tells where the fault goes next.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::{io, mem, ptr};

use roving_pthread::lock;
use roving_pthread::shim::MODEL;

use super::guard::{GUARD_SIZE, Guard, Mapping};

/// How many different handlers ours can displace. It then stays behind any other.
const PLACES: usize = 16;

/// Sees each fault's address first, and returns unless it is in a guard.
static REPORT: OnceLock<fn(usize)> = OnceLock::new();
/// How many [`SignalStack`]s exist, and the action that each entry point has displaced.
static USERS: Mutex<(usize, Vec<libc::sigaction>)> = Mutex::new((0, Vec::new()));
/// Those actions' handlers and flags, for use during a fault.
static DISPLACED: [(AtomicUsize, AtomicI32); PLACES] = [const { (AtomicUsize::new(0), AtomicI32::new(0)) }; _];

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

macro_rules! entries {
    ($($place:literal)*) => { [$(on_fault::<$place>),*] };
}
static ENTRIES: [Handler; PLACES] = entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// Puts the overflow report back in front, after a library has installed its own handler for `SIGSEGV`, as `MPI_Init`
/// does. That handler still gets every other fault. With no runtime running this does nothing.
pub fn rearm_overflow_report() {
    let (users, displaced) = &mut *lock(&USERS);
    let current = replace_action(None);
    if *users == 0 || place_of(&current).is_some() {
        return;
    }
    let place =
        displaced.iter().position(|known| known.sa_sigaction == current.sa_sigaction).unwrap_or(displaced.len());
    let Some(&entry) = ENTRIES.get(place) else { return };
    match displaced.get_mut(place) {
        Some(known) => *known = current,
        None => displaced.push(current),
    }
    DISPLACED[place].0.store(current.sa_sigaction, Relaxed);
    DISPLACED[place].1.store(current.sa_flags, Relaxed);
    let sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
    replace_action(Some(&libc::sigaction { sa_sigaction: entry as usize, sa_flags, ..current }));
}

/// Which of our entry points it is, if any.
fn place_of(action: &libc::sigaction) -> Option<usize> {
    ENTRIES.iter().position(|&entry| entry as usize == action.sa_sigaction)
}

fn replace_action(action: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: all zero is a valid `sigaction`, and the action is null, ours, or one that was installed before.
    unsafe {
        let mut earlier = mem::zeroed();
        libc::sigaction(libc::SIGSEGV, action.map_or(ptr::null(), ptr::from_ref), &mut earlier);
        earlier
    }
}

unsafe extern "C" fn on_fault<const PLACE: usize>(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, and so does a handler that passes the fault on.
    unsafe { pass_on(PLACE, signal, info, context) }
}

/// # Safety
///
/// The arguments must be those of a handler.
#[inline(never)]
unsafe fn pass_on(place: usize, signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the caller's promise, and each displaced handler was installed for this signal with those flags.
    unsafe {
        if let Some(report) = REPORT.get() {
            report((*info).si_addr().addr());
        }
        // A handler that has installed itself twice makes a loop. `si_errno`, which a fault leaves zero, gets a bit for
        // each place that has been passed.
        let next = (0..=place).rev().find(|place| (*info).si_errno & 1 << place == 0);
        let (handler, flags) = next.map_or((libc::SIG_DFL, 0), |next| {
            (*info).si_errno |= 1 << next;
            (DISPLACED[next].0.load(Relaxed), DISPLACED[next].1.load(Relaxed))
        });
        let is_fatal = handler == libc::SIG_DFL || handler == libc::SIG_IGN;
        if is_fatal || flags & libc::SA_RESETHAND != 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
        if is_fatal {
            libc::raise(signal);
        } else if flags & libc::SA_SIGINFO != 0 {
            mem::transmute::<usize, Handler>(handler)(signal, info, context);
        } else {
            mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
        }
    }
}

/// An alternate signal stack, on which a worker can report that its ULT's stack is full.
pub(crate) struct SignalStack {
    mapping: Mapping,
    earlier: Option<libc::stack_t>,
}

// SAFETY: `earlier` is only handed back to the kernel, by the thread that called `install`.
unsafe impl Send for SignalStack {}

impl SignalStack {
    /// Room for the handlers that we pass faults to, some of which print backtraces.
    const SIZE: usize = 256 << 10;

    pub fn new() -> io::Result<Self> {
        let mapping = Mapping::new(GUARD_SIZE + Self::SIZE)?;
        // SAFETY: the start of a new mapping.
        unsafe { Guard::Mprotect.install(mapping.base) }?;
        Ok(Self { mapping, earlier: None })
    }

    /// Makes this the calling thread's signal stack until it is dropped, which that thread must do. Every caller gives
    /// the same `report`.
    pub fn install(&mut self, report: fn(usize)) {
        // loom's threads all share one OS thread.
        if MODEL {
            return;
        }
        REPORT.get_or_init(|| report);
        let ss_sp = ptr::with_exposed_provenance_mut(self.mapping.base + GUARD_SIZE);
        let mut stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size: Self::SIZE };
        // SAFETY: the stack stays mapped until `drop` has put the earlier one back.
        unsafe { libc::sigaltstack(&{ stack }, &mut stack) };
        self.earlier = Some(stack);
        lock(&USERS).0 += 1;
        rearm_overflow_report();
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let Some(earlier) = self.earlier else { return };
        // SAFETY: restores what this thread had.
        unsafe { libc::sigaltstack(&earlier, ptr::null_mut()) };
        let mut users = lock(&USERS);
        users.0 -= 1;
        if users.0 == 0
            && let Some(place) = place_of(&replace_action(None))
        {
            replace_action(Some(&users.1[place]));
        }
    }
}
