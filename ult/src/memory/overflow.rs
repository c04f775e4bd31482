//! Turns a fault in a ULT's guard into a report that names it. Other faults go to the handler that was there before.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, ptr};

use roving_pthread::lock;
use roving_pthread::shim::MODEL;

use super::guard::{GUARD_SIZE, Guard, Mapping};
use crate::sched::worker::Worker;
use crate::unit::Ult;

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
        let address = (*info).si_addr().addr();
        // During a switch the current ULT has changed already, while the one that is leaving still uses its stack.
        // A stackless unit uses its runner's.
        for ult in Worker::current()
            .into_iter()
            .flat_map(|worker| worker.on_cpu().into_iter().flatten().chain([worker.runner()]))
        {
            let bottom = ult.stack().bottom;
            if ult.has_pooled_stack() && (bottom.saturating_sub(GUARD_SIZE)..bottom).contains(&address) {
                report(ult);
            }
        }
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

/// Neither allocates nor waits for a lock, since the ULT may have been inside either.
fn report(ult: &Ult) -> ! {
    let mut text = io::Cursor::new([0; 512]);
    let size = ult.stack().size;
    let _ = ult.try_with_name(|name| match name {
        Some(name) => write!(text, "\nroving: stack overflow in ULT \"{name:.64}\""),
        None => write!(text, "\nroving: stack overflow in an unnamed ULT"),
    });
    let setting = if ult.counted.get() || ult.guest().is_null() {
        "ROVING_STACK_SIZE"
    } else {
        "ABT_THREAD_STACKSIZE, which overrides ROVING_STACK_SIZE (for a scheduler and its tasklets, ABT_SCHED_STACKSIZE)"
    };
    let _ = writeln!(
        text,
        ", whose stack is {size} bytes ({} KiB). Raise {setting}, or the stack size given for this ULT.",
        size >> 10
    );
    // SAFETY: writes the filled part of the buffer.
    unsafe { libc::write(libc::STDERR_FILENO, text.get_ref().as_ptr().cast(), text.position() as usize) };
    std::process::abort()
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

    /// Makes this the calling thread's signal stack until it is dropped, which that thread must do.
    pub fn install(&mut self) {
        // loom's threads all share one OS thread.
        if MODEL {
            return;
        }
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
