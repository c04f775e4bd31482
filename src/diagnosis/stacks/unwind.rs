//! Walks a stack by the unwind tables of the loaded code, with no frame pointers and no trust in what it reads.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule};
use gimli::{UnwindContext, UnwindSection, Vendor};
use roving_ult::inspect::{Registers, peek};

const WORD: usize = size_of::<usize>();
const BLOCK: usize = 4096;
const MAX_FRAMES: usize = 256;
/// How far above the stack pointer a lost frame pointer is looked for.
const SEARCH: usize = 4096;

/// DWARF's numbers for the stack pointer, the frame pointer and the return address.
const NUMBERS: [Register; 3] = if cfg!(target_arch = "x86_64") {
    [Register(7), Register(6), Register(16)]
} else {
    [Register(31), Register(29), Register(30)]
};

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

    fn word(&mut self, address: usize) -> Option<usize> {
        if self.is_live && address.wrapping_sub(self.start) >= self.bytes.len() {
            self.start = address & !(BLOCK - 1);
            self.bytes.resize(BLOCK, 0);
            let length = peek(self.start, &mut self.bytes);
            self.bytes.truncate(length);
        }
        self.bytes.get(address.wrapping_sub(self.start)..)?.first_chunk().copied().map(usize::from_ne_bytes)
    }
}

/// How to get from a frame to its caller's. Offsets are from the frame's top, which is the caller's stack pointer.
#[derive(Clone, Copy)]
struct Rule {
    top_is_from_fp: bool,
    top: isize,
    /// `None` for a register that has not been saved.
    fp: Option<isize>,
    return_address: Option<isize>,
}

#[derive(Default)]
pub(super) struct Unwinder {
    rules: HashMap<usize, Option<Rule>>,
}

impl Unwinder {
    /// The address of the instruction at which each frame stands, innermost first.
    pub fn walk(&mut self, start: Registers, memory: &mut Memory) -> Vec<usize> {
        let mut addresses = vec![start.pc];
        let mut last = self.climb(start, memory, &mut addresses);
        if last.fp == 0 && self.rule(last.pc).is_some_and(|rule| rule.top_is_from_fp) {
            // `/proc` gives no frame pointer. Of the places where it may point, the true one leads highest.
            let candidates = (last.sp..last.sp + SEARCH).step_by(WORD).rev();
            let merit = |&fp: &usize| {
                let mut callers = Vec::new();
                let height = self.climb(Registers { fp, ..last }, memory, &mut callers).sp;
                // One address of code proves nothing: the switch keeps some above the stack's first frame.
                (callers.get(1).is_some_and(|&pc| self.rule(pc).is_some()), height)
            };
            last.fp = candidates.max_by_key(merit).unwrap_or(0);
            self.climb(last, memory, &mut addresses);
        }
        addresses
    }

    /// Returns the outermost frame that has unwind tables.
    fn climb(&mut self, mut frame: Registers, memory: &mut Memory, addresses: &mut Vec<usize>) -> Registers {
        while let Some(caller) = self.caller(frame, memory).filter(|_| addresses.len() < MAX_FRAMES) {
            addresses.push(caller.pc);
            if self.rule(caller.pc).is_none() {
                break;
            }
            frame = caller;
        }
        frame
    }

    fn caller(&mut self, frame: Registers, memory: &mut Memory) -> Option<Registers> {
        let rule = self.rule(frame.pc)?;
        let top = if rule.top_is_from_fp { frame.fp } else { frame.sp }.checked_add_signed(rule.top)?;
        let mut restore = |offset: Option<isize>, unsaved| match offset {
            Some(offset) => memory.word(top.checked_add_signed(offset)?),
            None => Some(unsaved),
        };
        // The byte before the return address is part of the call, which may be its function's last instruction.
        let pc = unsigned(restore(rule.return_address, frame.lr).filter(|_| top >= frame.sp)?).checked_sub(1)?;
        Some(Registers { sp: top, pc, fp: restore(rule.fp, frame.fp).unwrap_or(frame.fp), lr: 0 })
    }

    fn rule(&mut self, pc: usize) -> Option<Rule> {
        *self.rules.entry(pc).or_insert_with(|| look_up(pc))
    }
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

fn look_up(pc: usize) -> Option<Rule> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, which stays loaded during this call, and `search` is the pair below.
        unsafe {
            let (pc, found) = &mut *search.cast::<(usize, Option<Rule>)>();
            let headers = slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            *found = rule_in((*object).dlpi_addr as usize, headers, *pc);
            found.is_some().into()
        }
    }
    let mut search = (pc, None);
    // SAFETY: `visit` expects this argument.
    unsafe { libc::dl_iterate_phdr(Some(visit), ptr::from_mut(&mut search).cast()) };
    search.1
}

/// # Safety
///
/// The headers must be those of an object that is loaded at `base`, and stays so.
unsafe fn rule_in(base: usize, headers: &[libc::Elf64_Phdr], pc: usize) -> Option<Rule> {
    let start_of = |header: &libc::Elf64_Phdr| base.wrapping_add(header.p_vaddr as usize);
    let room_after = |address: usize| {
        let mut segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        segments.find_map(|header| (header.p_memsz as usize).checked_sub(address.checked_sub(start_of(header))?))
    };
    // SAFETY: the tables lie in a loaded segment that nothing writes to.
    let from =
        |address| Some(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), room_after(address)?) });
    room_after(pc)?;

    let index = start_of(headers.iter().find(|header| header.p_type == libc::PT_GNU_EH_FRAME)?);
    let bases = BaseAddresses::default().set_eh_frame_hdr(index as u64);
    let index = EhFrameHdr::new(from(index)?, NativeEndian).parse(&bases, WORD as u8).ok()?;
    let tables = index.eh_frame_ptr().direct().ok()?;
    let (bases, mut tables) = (bases.set_eh_frame(tables), EhFrame::new(from(tables as usize)?, NativeEndian));
    if cfg!(target_arch = "aarch64") {
        // Or else the instruction that flips `RA_SIGN_STATE`, in each function that signs its return address, is an error.
        tables.set_vendor(Vendor::AArch64);
    }
    let mut context = UnwindContext::new();
    let row = index
        .table()?
        .unwind_info_for_address(&tables, &bases, &mut context, pc as u64, EhFrame::cie_from_offset)
        .ok()?;

    let [sp, fp, return_address] = NUMBERS;
    let saved_at = |register| match row.register(register) {
        Some(RegisterRule::Offset(offset)) => Some(offset as isize),
        _ => None,
    };
    match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } if register == sp || register == fp => Some(Rule {
            top_is_from_fp: register == fp,
            top: offset as isize,
            fp: saved_at(fp),
            return_address: saved_at(return_address),
        }),
        _ => None,
    }
}
