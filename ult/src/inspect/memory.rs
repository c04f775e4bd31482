//! Reading memory that its owner may be changing, or may have freed.

use std::ptr;

use roving_sync::RawMutex;
use roving_sync::wait::{Reason, WaitClass, host};

/// Copies this process's memory from `address`, as far as it is readable, and returns how many bytes that was.
///
/// The kernel does the reading, so no address can make it fault. A signal handler may call it.
pub fn peek(address: usize, into: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: ptr::without_provenance_mut(address), ..local };
    // SAFETY: the calls write only to `into`, and the descriptor is ours to close.
    let copied = unsafe {
        // Not through libc's wrapper, in which a sanitizer would object to the memory that is read.
        match libc::syscall(libc::SYS_process_vm_readv, libc::getpid(), &local, 1_usize, &remote, 1_usize, 0_usize) {
            // Emulators and some sandboxes lack that call.
            -1 if *libc::__errno_location() != libc::EFAULT => {
                let memory = libc::open(c"/proc/self/mem".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
                let copied = libc::pread(memory, local.iov_base, local.iov_len, address as libc::off_t);
                libc::close(memory);
                copied
            }
            copied => copied as isize,
        }
    };
    copied.try_into().unwrap_or(0)
}

pub(super) fn peek_bytes<const N: usize>(address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (peek(address, &mut bytes) == N).then_some(bytes)
}

pub(super) fn peek_words<const N: usize>(address: usize) -> Option<[usize; N]> {
    let mut words = [[0; size_of::<usize>()]; N];
    (peek(address, words.as_flattened_mut()) == size_of_val(&words)).then(|| words.map(usize::from_ne_bytes))
}

/// The [`id`](crate::task::Ult::id) of the ULT that holds the lock which is waited for, where that is known.
pub fn lock_holder(reason: &Reason) -> Option<usize> {
    let [_, holder, state] = reason.details;
    let is_held = match reason.kind.class {
        WaitClass::Mutex => peek_words(state).is_some_and(|[state]| RawMutex::is_locked_state(state)),
        class => class == WaitClass::RwLock,
    };
    is_held.then(|| peek_words(holder))?.and_then(|[word]| host::ult_of_identity(word))
}
