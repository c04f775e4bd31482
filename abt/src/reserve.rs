//! Running out of memory.
//!
//! Rust aborts when an allocation fails. So with the feature `reserve`, which the installed libraries have, one that
//! `malloc` refuses comes from a reserve instead. The call that made it ends normally. From then on, a call that would
//! make an object returns `ABT_ERR_MEM` until `malloc` recovers, which leaves the reserve to waiting, freeing and finalising.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::{heap_has_room, likely};

use crate::ffi::{Error, Status};

static IS_SHORT: AtomicBool = AtomicBool::new(false);

/// Comes first in a call that makes an object.
#[inline(always)]
pub fn check() -> Status {
    if likely(!IS_SHORT.load(Relaxed)) { Ok(()) } else { probe() }
}

/// Like [`check`], for a call that needs more than the reserve can give, such as a thread.
#[cold]
pub fn probe() -> Status {
    let has_room = heap_has_room();
    IS_SHORT.store(!has_room, Relaxed);
    Error::MEM.unless(has_room)
}

#[cfg(feature = "reserve")]
mod allocator {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::ptr::{self, NonNull};
    use std::sync::Mutex;
    use std::sync::atomic::Ordering::Relaxed;

    use linked_list_allocator::Heap;
    use roving_pthread::lock;

    use super::IS_SHORT;

    const SIZE: usize = 1 << 20;
    /// The most that one allocation gets. Larger ones are for the program's data, and their callers can fail.
    const LARGEST: usize = SIZE / 16;

    /// It takes address space from the start, and memory only once it is used.
    static mut MEMORY: [u8; SIZE] = [0; SIZE];
    static RESERVE: Mutex<Heap> = Mutex::new(Heap::empty());

    struct WithReserve;

    #[global_allocator]
    static ALLOCATOR: WithReserve = WithReserve;

    #[inline(always)]
    fn is_reserved(block: *mut u8) -> bool {
        block.addr().wrapping_sub((&raw const MEMORY).addr()) < SIZE
    }

    #[cold]
    fn take_reserved(layout: Layout) -> *mut u8 {
        if layout.size() > LARGEST {
            return ptr::null_mut();
        }
        IS_SHORT.store(true, Relaxed);
        let mut reserve = lock(&RESERVE);
        if reserve.size() == 0 {
            // SAFETY: this happens once, and nothing else uses the memory.
            unsafe { reserve.init((&raw mut MEMORY).cast(), SIZE) };
        }
        reserve.allocate_first_fit(layout).map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    // SAFETY: each block goes back to the allocator that it came from, which its address tells.
    unsafe impl GlobalAlloc for WithReserve {
        #[inline]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: the caller's promise.
            NonNull::new(unsafe { System.alloc(layout) }).map_or_else(|| take_reserved(layout), NonNull::as_ptr)
        }

        #[inline]
        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            // SAFETY: the caller's promise.
            unsafe {
                if is_reserved(block) {
                    lock(&RESERVE).deallocate(NonNull::new_unchecked(block), layout);
                } else {
                    System.dealloc(block, layout);
                }
            }
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            // SAFETY: the caller's promise, which makes the new layout valid. A failure leaves the block as it was.
            unsafe {
                if !is_reserved(block)
                    && let Some(resized) = NonNull::new(System.realloc(block, layout, size))
                {
                    return resized.as_ptr();
                }
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            }
        }
    }
}
