//! Works out the frame pointer of a sleeping thread, which `/proc` does not give, from its function's x86-64 code.
//!
//! A search of the stack alone would not do: a frame's unused bytes hold the frames of calls that have returned. On
//! aarch64 there is no need, since a function that saves its return address saves the frame pointer beside it.

use roving_ult::inspect::peek;

use super::tables::Step;
use super::unwind::Memory;

/// How much code, from where the frame pointer is set, is taken for the prologue.
const PROLOGUE: usize = 64;
/// How many bytes of arguments a call is taken to push, at most.
const ARGUMENTS: usize = 48;
/// How far the top of a frame of unknown size is looked for.
const SEARCH: usize = 256 << 10;

/// Where the frame pointer can be, likeliest first, in the frame that `step` describes and whose stack pointer is `sp`.
pub(super) fn candidates(step: &Step, sp: usize, memory: &mut Memory) -> Vec<usize> {
    let (start, length) = step.code;
    let mut code = vec![0; length];
    if !cfg!(target_arch = "x86_64") || peek(start, &mut code) != length {
        return Vec::new();
    }
    let locals = room_for_locals(&code);
    // The ABI aligns it, which also accounts for a `push` that only makes room.
    let lowest = (sp + locals.unwrap_or(0) + step.lowest.abs_diff(-step.top)).next_multiple_of(16);
    let places = (lowest..=lowest + if locals.is_some() { ARGUMENTS } else { SEARCH }).step_by(16);
    let is_called_there = |fp: &usize| memory.word(fp + 8).and_then(callee) == Some(start);
    match places.clone().filter(is_called_there).collect::<Vec<_>>() {
        only if only.len() == 1 => only,
        _ if locals.is_some() => places.collect(),
        _ => Vec::new(),
    }
}

/// What the prologue subtracts from the stack pointer. `None` if the function also moves that by a varying amount.
fn room_for_locals(code: &[u8]) -> Option<usize> {
    // `mov rbp, rsp`.
    let start = code.windows(3).position(|bytes| bytes == [0x48, 0x89, 0xe5])?;
    let mut room = 0;
    for at in start..code.len() {
        match code[at..] {
            // `mov rsp, rbp`, in an epilogue.
            [0x48, 0x89, 0xec, ..] => {}
            // `sub`, `cmp` or `mov` of `rsp` and a register, for `alloca` or in a loop that probes a large frame.
            [0x48 | 0x4c, 0x29 | 0x39 | 0x89, operands, ..] if operands & 0xc7 == 0xc4 => return None,
            // `and rsp`, for an aligned local.
            [0x48, 0x81 | 0x83, 0xe4, ..] => return None,
            _ if at >= start + PROLOGUE => {}
            // `sub rsp` of one byte or four, and `add rsp, -128`.
            [0x48, 0x83, 0xec, size @ ..0x80, ..] | [0x48, 0x83, 0xc4, size @ 0x80, ..] => room += usize::from(size),
            [0x48, 0x81, 0xec, a, b, c, d, ..] => room += u32::from_le_bytes([a, b, c, d]) as usize,
            _ => {}
        }
    }
    Some(room)
}

/// The function that a direct call just before `return_address` calls.
fn callee(return_address: usize) -> Option<usize> {
    let mut call = [0; 5];
    peek(return_address.checked_sub(call.len())?, &mut call);
    let [0xe8, distance @ ..] = call else { return None };
    return_address.checked_add_signed(i32::from_le_bytes(distance) as isize)
}
