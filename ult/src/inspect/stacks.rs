//! Where a ULT's frames begin, and whether they stood still while they were read.
//!
//! A worker names a ULT as running before it has left the earlier one's stack, or saved that one's context. So in the
//! middle of a switch, neither the thread's registers nor a context can be trusted.

use std::mem::offset_of;
use std::ops::Range;

use super::memory::{peek_bytes, peek_words};
use crate::context::Registers;
use crate::stack::bounds::Stack;
use crate::task::{StackKind, Ult};
use crate::worker::Worker;
use crate::worker::roster::Roster;

/// Where the frames of a stack begin and end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frames {
    /// Those of the innermost.
    pub registers: Registers,
    /// The address above the outermost. That of an OS thread's own stack is not known.
    pub top: Option<usize>,
}

/// Which units have a worker at one moment, by their [`id`](Ult::id).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Occupants {
    worker: usize,
    switches: usize,
    running: usize,
    /// The one whose stack is in use. A stackless unit uses its runner's.
    owner: usize,
    /// The one that a switch may not have left yet.
    leaving: usize,
}

impl Occupants {
    /// Those of the caller's own worker. A signal handler may ask.
    pub fn here() -> Option<Self> {
        Worker::current().map(Self::of)
    }

    /// Those of the worker with this number.
    pub fn of_worker(number: usize) -> Option<Self> {
        Roster::get().workers().find(|(worker, _)| worker.remote().number == number).map(|(worker, _)| Self::of(worker))
    }

    fn of(worker: &Worker) -> Self {
        let (switches, running) = (worker.switches.glance(), worker.current.host.current.glance().addr());
        let owner = if is_of_kind(running, StackKind::Stackless) { worker.glance_at_runners().0 } else { running };
        let [leaving] = peek_words(worker.address_of_leaving()).unwrap_or_default();
        Self { worker: worker.remote().number, switches, running, owner, leaving }
    }

    /// Calls `read` for the frames of `ult`, while the worker stands still at `thread`. A signal handler may call it.
    ///
    /// `None` if the worker is in the middle of a switch, or the ULT is not on this worker.
    pub fn read<T>(&self, ult: usize, thread: Registers, read: impl FnOnce(Frames) -> T) -> Option<T> {
        let stack = stack_of(self.owner);
        let has_arrived = match &stack {
            Some(stack) => stack.contains(&thread.sp),
            None => stack_of(self.leaving).is_none_or(|left| !left.contains(&thread.sp)),
        };
        if !has_arrived || is_inside_jump(thread.pc) {
            return None;
        }
        if ult == self.running || ult == self.owner {
            return Some(read(Frames { registers: thread, top: stack.map(|stack| stack.end) }));
        }
        let result = read(saved_frames(ult)?);
        // Another worker may have taken it meanwhile. It cannot have come back.
        let worker = u32::from_ne_bytes(peek_bytes(ult + offset_of!(Ult, worker_number))?);
        (worker as usize == self.worker).then_some(result)
    }
}

/// Calls `read` for the frames of a ULT that seems to be suspended both before and after, and disturbs no worker.
///
/// The flag says whether it is sure not to have run in between. Otherwise it may have come back to the same place.
pub fn read_suspended<T>(ult: &Ult, read: impl FnOnce(Frames) -> T) -> Option<(T, bool)> {
    let look = || {
        let occupants = Occupants::of_worker(ult.worker_number()?).filter(|occupants| occupants.owner != ult.id())?;
        // The clock has moved on since such a wait began, so a later one has another stamp.
        let old_wait = ult.current_wait().filter(|wait| ult.is_blocked() && !wait.age.is_zero());
        Some((occupants, old_wait.map(|wait| wait.stamp), saved_frames(ult.id())?))
    };
    let (occupants, stamp, frames) = look()?;
    let result = read(frames);
    let after = look().filter(|after| after.2 == frames)?;
    let is_sure = after.0 == occupants && occupants.leaving != ult.id() || stamp.is_some() && after.1 == stamp;
    Some((result, is_sure))
}

/// Where a suspended ULT will resume. `None` if it is running or has not started.
pub fn saved_registers(ult: &Ult) -> Option<Registers> {
    read_suspended(ult, |frames| frames.registers).map(|(registers, _)| registers)
}

fn saved_frames(ult: usize) -> Option<Frames> {
    let registers = Registers::of_context(peek_words(ult + offset_of!(Ult, context))?, peek_words)?;
    match stack_of(ult) {
        // A new ULT's context is that of its descriptor's last user.
        Some(stack) if !stack.contains(&registers.sp) => None,
        stack => Some(Frames { registers, top: stack.map(|stack| stack.end) }),
    }
}

/// `None` for a unit with no stack of its own, and for one on an OS thread's.
fn stack_of(ult: usize) -> Option<Range<usize>> {
    let words: [usize; 2] = peek_words(ult + offset_of!(Ult, stack))?;
    let [bottom, size] = [offset_of!(Stack, bottom), offset_of!(Stack, size)].map(|at| words[at / size_of::<usize>()]);
    let stack = Some(Stack { bottom, size }).filter(|_| bottom != 0)?;
    Some(if is_of_kind(ult, StackKind::Borrowed) { stack.whole() } else { stack.staggered() })
}

fn is_of_kind(ult: usize, kind: StackKind) -> bool {
    const { assert!(size_of::<StackKind>() == 1) };
    peek_bytes(ult + offset_of!(Ult, stack_kind)) == Some([kind as u8])
}

/// Whether `pc` is in the end of the `jump` switch, where the stack is the new ULT's but the code is the old one's.
fn is_inside_jump(pc: usize) -> bool {
    /// `mov rbp, [rsi + 16]`, `mov rbx, [rsi + 24]` and `jmp [rsi + 8]`.
    const END: [u8; 11] = [0x48, 0x8b, 0x6e, 0x10, 0x48, 0x8b, 0x5e, 0x18, 0xff, 0x66, 0x08];
    cfg!(target_arch = "x86_64") && [0, 4, 8].iter().any(|&done| peek_bytes(pc.wrapping_sub(done)) == Some(END))
}
