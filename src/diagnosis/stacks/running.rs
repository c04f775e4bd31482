//! Copies a ULT's stack at a moment when its worker stands still.
//!
//! For a thread that sleeps in a system call, `/proc` gives the registers, and the call is not disturbed. Any other is
//! sent `SIGURG`, whose handler makes the copy.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use roving_pthread::{Errno, lock};
use roving_ult::current_worker;
use roving_ult::inspect::{self, Frames, Occupants, Registers, WorkerView};

use crate::diagnosis::signal::Handler;

/// The first pause for which a thread is given to answer, and how many there are, each twice as long: 0.8 s in all.
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const PAUSES: u32 = 14;

/// A copy of a stack, from its innermost frame up.
struct Sample {
    ult: usize,
    worker: usize,
    is_answered: bool,
    frames: Option<Frames>,
    bytes: Vec<u8>,
}

impl Sample {
    /// The worker must stand still at `registers`. This does not allocate.
    fn fill(&mut self, occupants: Occupants, registers: Registers) {
        self.frames = occupants.read(self.ult, registers, |frames| {
            self.bytes.truncate(frames.top.map_or(usize::MAX, |top| top - frames.registers.sp));
            let length = inspect::peek(frames.registers.sp, &mut self.bytes);
            self.bytes.truncate(length);
            frames
        });
        self.is_answered = true;
    }
}

/// The handler only ever tries this lock.
static WANTED: Mutex<Option<Sample>> = Mutex::new(None);

#[derive(Default)]
pub(super) struct Sampler {
    /// The workers that have not answered a signal, and are not waited for again.
    deaf: HashSet<usize>,
}

impl Sampler {
    /// Copies at most `depth` bytes. `None` if this was a bad moment, or the worker does not answer.
    pub fn sample(&mut self, ult: usize, worker: usize, depth: usize) -> Option<(Frames, Vec<u8>)> {
        let mut sample = Sample { ult, worker, is_answered: false, frames: None, bytes: vec![0; depth] };
        let worker = inspect::workers().into_iter().find(|view| view.number == worker)?;
        let before = cpu_time(&worker);
        if let Some((_, registers)) = asleep(&worker) {
            sample.fill(Occupants::of_worker(worker.number)?, registers);
            // It may have woken, and even have gone back to sleep in the same place.
            if cpu_time(&worker) != before {
                return None;
            }
        } else {
            sample = self.interrupt(&worker, sample)?;
        }
        Some((sample.frames?, sample.bytes))
    }

    fn interrupt(&mut self, worker: &WorkerView, sample: Sample) -> Option<Sample> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

        if self.deaf.contains(&worker.number) {
            return None;
        }
        let _turn = lock(&ONE_AT_A_TIME);
        let _handler = Handler::install_if_free(libc::SIGURG, take_sample)?;
        *lock(&WANTED) = Some(sample);
        for pause in 0..PAUSES {
            // SAFETY: the signal has our handler, and after that is ignored.
            unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), worker.thread, libc::SIGURG) };
            roving_pthread::sleep_until(Instant::now() + FIRST_PAUSE * (1 << pause));
            if lock(&WANTED).as_ref().is_some_and(|sample| sample.is_answered) || asleep(worker).is_some() {
                return lock(&WANTED).take();
            }
        }
        self.deaf.insert(worker.number);
        lock(&WANTED).take()
    }
}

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

/// How long the worker's thread has run, in seconds and nanoseconds.
fn cpu_time(worker: &WorkerView) -> (i64, i64) {
    // Linux's number for the clock of a thread, which `pthread_getcpuclockid` would give for a `pthread_t`.
    let clock = !worker.thread << 3 | 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: fills in `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec, time.tv_nsec)
}

extern "C" fn take_sample(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    Errno::kept_during(|| {
        if let Ok(mut wanted) = WANTED.try_lock()
            && let Some(sample) = &mut *wanted
            && !sample.is_answered
            && current_worker() == Some(sample.worker)
            && let Some(occupants) = Occupants::here()
        {
            // SAFETY: the kernel passes the interrupted context to an `SA_SIGINFO` handler.
            sample.fill(occupants, interrupted(unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext }));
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
