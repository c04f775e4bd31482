//! Reads the unwind tables of the loaded code.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule};
use gimli::{UnwindContext, UnwindSection, Vendor};

/// DWARF's numbers for the stack pointer, the frame pointer and the return address.
const NUMBERS: [Register; 3] = if cfg!(target_arch = "x86_64") {
    [Register(7), Register(6), Register(16)]
} else {
    [Register(31), Register(29), Register(30)]
};

/// What the tables say of the frame that stands at an address.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Step(Step),
    /// It is the first of an OS thread.
    Outermost,
    /// It was not called: it is the first of a coroutine, or of a signal's handler.
    Trampoline,
}

/// How to get from a frame to its caller's. Offsets are from the frame's top, which is the caller's stack pointer.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub top_is_from_fp: bool,
    pub top: isize,
    /// `None` for a register that has not been saved.
    pub fp: Option<isize>,
    pub return_address: Option<isize>,
    /// That of the lowest saved register.
    pub lowest: isize,
    /// The address and the length of the function's code.
    pub code: (usize, usize),
}

/// `None` if there are no tables for `pc`, or they take more than an offset to follow.
pub(super) fn look_up(pc: usize) -> Option<Rule> {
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
    let index = EhFrameHdr::new(from(index)?, NativeEndian).parse(&bases, size_of::<usize>() as u8).ok()?;
    let tables = index.eh_frame_ptr().direct().ok()?;
    let (bases, mut tables) = (bases.set_eh_frame(tables), EhFrame::new(from(tables as usize)?, NativeEndian));
    if cfg!(target_arch = "aarch64") {
        // Or else the instruction that flips `RA_SIGN_STATE`, in each function that signs its return address, is an error.
        tables.set_vendor(Vendor::AArch64);
    }
    let function = index.table()?.fde_for_address(&tables, &bases, pc as u64, EhFrame::cie_from_offset).ok()?;
    if function.is_signal_trampoline() {
        return Some(Rule::Trampoline);
    }
    let mut context = UnwindContext::new();
    let row = function.unwind_info_for_address(&tables, &bases, &mut context, pc as u64).ok()?;

    let [sp, fp, return_address] = NUMBERS;
    let saved_at = |register| match row.register(register) {
        Some(RegisterRule::Offset(offset)) => Some(offset as isize),
        _ => None,
    };
    match *row.cfa() {
        _ if row.register(return_address) == Some(RegisterRule::Undefined) => Some(Rule::Outermost),
        CfaRule::RegisterAndOffset { register, offset } if register == sp || register == fp => Some(Rule::Step(Step {
            top_is_from_fp: register == fp,
            top: offset as isize,
            fp: saved_at(fp),
            return_address: saved_at(return_address),
            lowest: row.registers().filter_map(|&(register, _)| saved_at(register)).min().unwrap_or(0),
            code: (function.initial_address() as usize, function.len() as usize),
        })),
        _ => None,
    }
}
