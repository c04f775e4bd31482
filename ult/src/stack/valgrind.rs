//! Tells valgrind where the stacks are. Untold, it takes a switch between two that lie close together for one huge frame.
//!
//! corosensei can register a stack too, but on aarch64 its instructions are not the ones that valgrind looks for.
#![allow(unsafe_code)]

use std::arch::asm;
use std::collections::BTreeMap;
use std::sync::Mutex;

use roving_pthread::lock;

use super::bounds::Stack;

/// The client requests of `valgrind.h` and `memcheck.h`.
const RUNNING_ON_VALGRIND: usize = 0x1001;
const STACK_REGISTER: usize = 0x1501;
const STACK_DEREGISTER: usize = 0x1502;
const MAKE_MEM_UNDEFINED: usize = 0x4d43_0001;

/// The stacks that the program has lent to ULTs, by their bottoms. It stays empty without valgrind.
static LENT: Mutex<BTreeMap<usize, Registration>> = Mutex::new(BTreeMap::new());

/// Makes a client request. Without valgrind the answer is zero.
fn request(code: usize, first: usize, second: usize) -> usize {
    let (words, mut answer) = ([code, first, second, 0, 0, 0], 0);
    // SAFETY: the rotations add up to none, so a processor does nothing. valgrind knows them, and reads the words.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            inout("rdx") answer, in("rax") &words, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            inout("x3") answer, in("x4") &words, options(nostack));
    }
    answer
}

/// A stack that valgrind knows of, until this is dropped.
pub(super) struct Registration(usize);

impl Registration {
    /// `None` without valgrind.
    pub fn of(stack: Stack) -> Option<Self> {
        is_present().then(|| Self(request(STACK_REGISTER, stack.bottom, stack.bottom + stack.size - 1)))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        request(STACK_DEREGISTER, self.0, 0);
    }
}

fn is_present() -> bool {
    request(RUNNING_ON_VALGRIND, 0, 0) != 0
}

/// A ULT is about to start on a stack of the program's.
#[inline(never)]
pub(crate) fn borrow(stack: Stack) -> Stack {
    if let Some(registration) = Registration::of(stack) {
        lock(&LENT).insert(stack.bottom, registration);
    }
    stack
}

/// That ULT has left it for good. valgrind would go on forbidding the part below its last stack pointer.
#[cold]
pub(crate) fn give_back(stack: Stack) {
    if is_present() && lock(&LENT).remove(&stack.bottom).is_some() {
        request(MAKE_MEM_UNDEFINED, stack.bottom, stack.size);
    }
}
