//! The stack of a ULT that has its worker's CPU.
//!
//! For a thread that sleeps in a system call, `/proc` gives the registers, and the call is not disturbed. Any other is
//! sent `SIGURG`, whose handler copies the top of the stack.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use roving_pthread::lock;
use roving_ult::ext;
use roving_ult::inspect::{self, Registers, WorkerView};

use super::unwind::{Memory, Unwinder};
use crate::diagnosis::signal::{Handler, keeping_errno};

/// How much of a running stack is copied.
const DEPTH: usize = 256 << 10;
/// The pauses, in milliseconds, for which a thread is given to answer.
const PAUSES: [u64; 8] = [1, 2, 4, 8, 16, 32, 64, 128];

struct Sample {
    ult: usize,
    registers: Option<Registers>,
    stack: Vec<u8>,
}

/// The handler only ever tries this lock.
static SAMPLE: Mutex<Sample> = Mutex::new(Sample { ult: 0, registers: None, stack: Vec::new() });

/// The number of the system call in which the worker sleeps.
pub fn system_call_of(worker: &WorkerView) -> Option<u32> {
    asleep(worker)?.0
}

/// A thread that is not running also stops outside any call, as in a page fault.
fn asleep(worker: &WorkerView) -> Option<(Option<u32>, Registers)> {
    let line = std::fs::read_to_string(format!("/proc/self/task/{}/syscall", worker.thread)).ok()?;
    let mut fields = line.split_whitespace();
    let call = fields.next()?.parse().ok();
    let mut last = || usize::from_str_radix(fields.next_back()?.strip_prefix("0x")?, 16).ok();
    let (pc, sp) = (last()?, last()?);
    Some((call, Registers { sp, pc, ..Registers::default() }))
}

/// `None` if the ULT has left its worker, or the worker does not answer.
pub(super) fn addresses(unwinder: &mut Unwinder, ult: usize) -> Option<Vec<usize>> {
    let its_worker = || inspect::workers().into_iter().find(|worker| worker.running == ult);
    let worker = its_worker()?;
    if let Some((_, registers)) = asleep(&worker) {
        let addresses = unwinder.walk(registers, &mut Memory::live());
        return its_worker().map(|_| addresses);
    }
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = lock(&ONE_AT_A_TIME);
    let _handler = Handler::install_if_free(libc::SIGURG, take_sample)?;
    *lock(&SAMPLE) = Sample { ult, registers: None, stack: vec![0; DEPTH] };
    for pause in PAUSES {
        // SAFETY: the signal has our handler, and after that is ignored.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), worker.thread, libc::SIGURG) };
        roving_pthread::sleep_until(Instant::now() + Duration::from_millis(pause));
        if lock(&SAMPLE).registers.is_some() || its_worker().is_none() || asleep(&worker).is_some() {
            break;
        }
    }
    let sample = std::mem::replace(&mut *lock(&SAMPLE), Sample { ult: 0, registers: None, stack: Vec::new() });
    sample.registers.map(|registers| unwinder.walk(registers, &mut Memory::copied(registers.sp, sample.stack)))
}

extern "C" fn take_sample(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    keeping_errno(|| {
        let Ok(mut sample) = SAMPLE.try_lock() else { return };
        if sample.registers.is_none() && ext::with_current(|ult| ult.id()) == Some(sample.ult) {
            // SAFETY: the kernel passes the interrupted context to an `SA_SIGINFO` handler.
            let registers = interrupted(unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext });
            let length = inspect::peek(registers.sp, &mut sample.stack);
            sample.stack.truncate(length);
            sample.registers = Some(registers);
        }
    });
}

#[cfg(target_arch = "x86_64")]
fn interrupted(context: &libc::mcontext_t) -> Registers {
    let [sp, pc, fp] =
        [libc::REG_RSP, libc::REG_RIP, libc::REG_RBP].map(|index| context.gregs[index as usize] as usize);
    Registers { sp, pc, fp, lr: 0 }
}

#[cfg(target_arch = "aarch64")]
fn interrupted(context: &libc::mcontext_t) -> Registers {
    let [sp, pc, fp, lr] = [context.sp, context.pc, context.regs[29], context.regs[30]].map(|value| value as usize);
    Registers { sp, pc, fp, lr }
}
