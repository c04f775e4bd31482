//! Catches faults, so that one in a guard can be reported. Others go to the handler that was there before.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::{io, mem, ptr};

use roving_pthread::lock;
use roving_pthread::shim::MODEL;

use super::guard::{GUARD_SIZE, Guard, Mapping};

/// Sees each fault's address first, and returns unless it is in a guard.
static REPORT: OnceLock<fn(usize)> = OnceLock::new();
/// The handler that ours displaced, and whether it takes three arguments.
static EARLIER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static EARLIER_TAKES_INFO: AtomicBool = AtomicBool::new(false);
/// How many [`SignalStack`]s exist, and the action to restore after the last.
static USERS: Mutex<(usize, Option<libc::sigaction>)> = Mutex::new((0, None));

/// Marks a `siginfo_t` that we are passing on, in `si_errno`, which a fault leaves zero.
const PASSED_ON: c_int = 0x524f_5649;

/// Puts the overflow report back in front, after a library has installed its own handler for `SIGSEGV`, as `MPI_Init`
/// does. That handler still gets every other fault. With no runtime running this does nothing.
pub fn rearm_overflow_report() {
    let mut users = lock(&USERS);
    if users.0 == 0 {
        return;
    }
    let current = replace_action(None);
    if !is_ours(&current) {
        EARLIER.store(current.sa_sigaction, Relaxed);
        EARLIER_TAKES_INFO.store(current.sa_flags & libc::SA_SIGINFO != 0, Relaxed);
        users.1 = Some(current);
        let sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        replace_action(Some(&libc::sigaction { sa_sigaction: on_fault as *const () as usize, sa_flags, ..current }));
    }
}

fn is_ours(action: &libc::sigaction) -> bool {
    action.sa_sigaction == on_fault as *const () as usize
}

fn replace_action(action: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: all zero is a valid `sigaction`, and the action is null, ours, or one that was installed before.
    unsafe {
        let mut earlier = mem::zeroed();
        libc::sigaction(libc::SIGSEGV, action.map_or(ptr::null(), ptr::from_ref), &mut earlier);
        earlier
    }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, and `EARLIER` was installed for this signal with that signature.
    unsafe {
        REPORT.get().inspect(|report| report((*info).si_addr().addr()));
        // A handler that we displaced may in turn have displaced us, and hand the fault straight back.
        let returned = mem::replace(&mut (*info).si_errno, PASSED_ON) == PASSED_ON;
        match EARLIER.load(Relaxed) {
            handler if returned || handler == libc::SIG_DFL || handler == libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if EARLIER_TAKES_INFO.load(Relaxed) => {
                mem::transmute::<usize, extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(handler)(
                    signal, info, context,
                );
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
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
        if users.0 == 0 && is_ours(&replace_action(None)) {
            replace_action(users.1.take().as_ref());
        }
    }
}
