//! Walks a stack by the unwind tables of the loaded code, with no frame pointers and no trust in what it reads.
#![allow(unsafe_code)]

use std::collections::HashMap;

use roving_ult::inspect::{Frames, Registers, peek};

use super::frame_pointer;
use super::tables::{Rule, Step, look_up};

const BLOCK: usize = 4096;
const MAX_FRAMES: usize = 256;
/// The most that the corosensei switch keeps above a stack's first frame.
const HEAD: usize = 512;

/// A stack's contents.
pub(super) struct Memory {
    start: usize,
    bytes: Vec<u8>,
    /// Whether more can be fetched.
    is_live: bool,
}

impl Memory {
    pub fn live() -> Self {
        Self { start: 0, bytes: Vec::new(), is_live: true }
    }

    pub fn copied(start: usize, bytes: Vec<u8>) -> Self {
        Self { start, bytes, is_live: false }
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        if self.is_live && address.wrapping_sub(self.start) >= self.bytes.len() {
            self.start = address & !(BLOCK - 1);
            self.bytes.resize(BLOCK, 0);
            let length = peek(self.start, &mut self.bytes);
            self.bytes.truncate(length);
        }
        self.bytes.get(address.wrapping_sub(self.start)..)?.first_chunk().copied().map(usize::from_ne_bytes)
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Walk {
    /// The address of the instruction at which each frame stands, innermost first.
    pub addresses: Vec<usize>,
    /// Whether it has reached the stack's first frame.
    pub is_whole: bool,
}

#[derive(Default)]
pub(super) struct Unwinder {
    rules: HashMap<usize, Option<Rule>>,
}

impl Unwinder {
    pub fn walk(&mut self, Frames { registers: mut frame, top }: Frames, memory: &mut Memory) -> Walk {
        let mut addresses = Vec::new();
        let is_whole = loop {
            addresses.push(frame.pc);
            let step = match *self.rules.entry(frame.pc).or_insert_with(|| look_up(frame.pc)) {
                Some(Rule::Step(step)) if addresses.len() < MAX_FRAMES => step,
                Some(Rule::Outermost) => break true,
                Some(Rule::Trampoline) => break top.is_some_and(|top| top.abs_diff(frame.sp) <= HEAD),
                _ => break false,
            };
            if step.top_is_from_fp && frame.fp == 0 {
                // Nothing that follows from a candidate is shown unless it leads to the end.
                let candidates = frame_pointer::candidates(&step, frame.sp, memory);
                let from = |fp| self.walk(Frames { registers: Registers { fp, ..frame }, top }, memory);
                let is_true = |rest: &Walk| rest.is_whole || rest.addresses.len() == MAX_FRAMES;
                let Some(rest) = candidates.into_iter().map(from).find(is_true) else { break false };
                addresses.extend(&rest.addresses[1..]);
                break rest.is_whole;
            }
            frame = match caller(&step, frame, memory) {
                // The `jump` switch starts a stack with a null return address.
                Some(Registers { pc: 0, sp, .. }) => break top == Some(sp),
                // The byte before a return address is part of the call, which may be its function's last instruction.
                Some(caller) => Registers { pc: caller.pc - 1, ..caller },
                None => break false,
            };
        };
        Walk { addresses, is_whole }
    }
}

/// The registers with which the frame would return.
fn caller(step: &Step, frame: Registers, memory: &mut Memory) -> Option<Registers> {
    let top = if step.top_is_from_fp { frame.fp } else { frame.sp }.checked_add_signed(step.top)?;
    let mut restore = |offset: Option<isize>, unsaved| match offset {
        Some(offset) => memory.word(top.checked_add_signed(offset)?),
        None => Some(unsaved),
    };
    let pc = unsigned(restore(step.return_address, frame.lr).filter(|_| top >= frame.sp)?);
    Some(Registers { sp: top, pc, fp: restore(step.fp, frame.fp).unwrap_or(frame.fp), lr: 0 })
}

/// A return address without the signature that pointer authentication may have put in its top bits.
///
/// An address that has none stays as it is, so `RA_SIGN_STATE` need not be asked.
#[cfg(target_arch = "aarch64")]
fn unsigned(mut address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which changes only that register, and does nothing on a processor that cannot sign.
    unsafe { std::arch::asm!("hint #7", inout("lr") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

#[cfg(not(target_arch = "aarch64"))]
fn unsigned(address: usize) -> usize {
    address
}
