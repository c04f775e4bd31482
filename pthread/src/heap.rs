//! Whether `malloc` can still be relied on.
//!
//! Starting a thread, and the first use of a thread-local that has a destructor, allocate in ways that abort on failure
//! and that no global allocator sees. So their callers ask first.
#![allow(unsafe_code)]

/// What the heap must have to spare.
const ROOM: usize = 64 << 10;

/// Whether the heap has room at this moment.
#[cold]
pub fn heap_has_room() -> bool {
    // SAFETY: the block is only freed. Without `black_box`, the compiler would remove both calls.
    crate::Errno::kept_during(|| unsafe {
        let block = std::hint::black_box(libc::malloc(ROOM));
        libc::free(block);
        !block.is_null()
    })
}
