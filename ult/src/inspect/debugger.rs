//! The gdb extension, and the table from which it learns where everything is.
//!
//! Each has an ELF section of its own. Unlike a symbol, a section survives `strip`, needs no export, and is found in
//! every copy of the runtime that a process has.

use std::mem::{offset_of, transmute};
use std::ptr;

use roving_sync::WaitLabel;
use roving_sync::wait::{WaitClass, WaitKind, WaitQueue, host};

use crate::chain::Chain;
use crate::context::Registers;
use crate::slabs::MAX_SLOTS;
use crate::stack::bounds::Stack;
use crate::task::{Label, Name, StackKind, Ult, allocator, state, wait};
use crate::worker::roster::{self, Entry};

/// Rises when a row goes or changes its meaning. `roving_gdb.py` has the same number.
const VERSION: usize = 1;

/// A name that is padded with zeros, and a number or an address.
#[repr(C)]
struct Row([u8; 24], *const ());

// SAFETY: the program never follows the pointer.
unsafe impl Sync for Row {}

const fn number(name: &str, value: usize) -> Row {
    let mut row = Row([0; _], ptr::without_provenance(value));
    row.0.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
    row
}

const fn address<T>(name: &str, value: &'static T) -> Row {
    Row(number(name, 0).0, ptr::from_ref(value).cast())
}

/// Which of the two words of a pointer to text is the length.
// SAFETY: both words are plain numbers, since a null pointer has no provenance.
const LENGTH_WORD: usize =
    unsafe { transmute::<*const [u8], [usize; 2]>(ptr::slice_from_raw_parts(ptr::null(), 1)) }[1];

/// The kinds of wait that a program has labelled all have this one's `describe`.
static LABEL: WaitLabel = WaitLabel::new("");

/// A name with a dot in it is an offset.
#[used]
#[unsafe(link_section = "roving_layout")]
static LAYOUT: [Row; 42] = [
    number("version", VERSION),
    address("slabs", &allocator::SLABS),
    number("slab.first_ult", Chain::<usize>::VALUE_OFFSET),
    number("slab_slots", MAX_SLOTS),
    number("ult_size", size_of::<Ult>()),
    number("ult.context", offset_of!(Ult, context)),
    number("ult.state", offset_of!(Ult, state)),
    number("ult.wait_kind", offset_of!(Ult, wait) + offset_of!(wait::Record, kind)),
    number("ult.wait_details", offset_of!(Ult, wait) + offset_of!(wait::Record, details)),
    number("ult.is_blocked", offset_of!(Ult, is_blocked)),
    number("ult.is_inside_wait", offset_of!(Ult, is_inside_wait)),
    number("ult.stack_kind", offset_of!(Ult, stack_kind)),
    number("ult.stack_bottom", offset_of!(Ult, stack) + offset_of!(Stack, bottom)),
    number("ult.stack_size", offset_of!(Ult, stack) + offset_of!(Stack, size)),
    number("ult.worker", offset_of!(Ult, worker_number)),
    number("ult.name", offset_of!(Ult, joiners) + WaitQueue::<Name>::STATE_OFFSET),
    number("name.text", offset_of!(Label, text)),
    number("length_word", LENGTH_WORD),
    number("done", state::DONE as usize),
    number("no_worker", Ult::NO_WORKER as usize),
    number("stackless", StackKind::Stackless as usize),
    number("os_stack", StackKind::OsStack as usize),
    number("registers_on_stack", Registers::ON_STACK),
    address("workers", &roster::ENTRIES),
    number("entry.worker", Chain::<Entry>::VALUE_OFFSET + offset_of!(Entry, worker)),
    number("entry.number", Chain::<Entry>::VALUE_OFFSET + offset_of!(Entry, number)),
    number("entry.thread", Chain::<Entry>::VALUE_OFFSET + offset_of!(Entry, thread)),
    number("entry.os_stack", Chain::<Entry>::VALUE_OFFSET + offset_of!(Entry, os_stack)),
    number("worker.running", roster::RUNNING_OFFSET),
    number("worker.runner", roster::RUNNER_OFFSET),
    number("worker.scheduler", roster::SCHEDULER_OFFSET),
    number("kind.name", offset_of!(WaitKind, name)),
    number("kind.class", offset_of!(WaitKind, class)),
    number("kind.describe", offset_of!(WaitKind, describe)),
    address("labelled_kind", &LABEL),
    number("holder_mask", host::IDENTITY_MASK),
    number("mutex", WaitClass::Mutex as usize),
    number("rwlock", WaitClass::RwLock as usize),
    number("join", WaitClass::Join as usize),
    number("send", WaitClass::Send as usize),
    number("receive", WaitClass::Receive as usize),
    number("collective", WaitClass::Collective as usize),
];

// The extension reads each of these as one byte.
const _: () = assert!(size_of::<WaitClass>() == 1 && size_of::<StackKind>() == 1);

/// The byte 4 announces Python, and the first line names it. It gets its own globals, which gdb's scripts otherwise share.
const SCRIPT_TEXT: &str =
    concat!("\x04roving_gdb.py\nexec(r'''", include_str!("roving_gdb.py"), "''', {'__name__': 'roving_gdb'})\n\0");

#[used]
#[unsafe(link_section = ".debug_gdb_scripts")]
static SCRIPT: [u8; SCRIPT_TEXT.len()] = *SCRIPT_TEXT.as_bytes().first_chunk().unwrap();

/// Makes a linker take both sections out of a static library.
pub fn link_debugger_support() {
    std::hint::black_box((&LAYOUT, &SCRIPT));
}
