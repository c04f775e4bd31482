//! A ULT as a [`Waker`]. The data is the descriptor's address, and owns a reference.

use std::ptr::{self, NonNull};
use std::task::{RawWaker, RawWakerVTable, Waker};

use crate::task::current::Current;
use crate::task::placement::{Pools, Why};
use crate::task::state::Woken;
use crate::task::{Placement, Runnable, Ult, UltRef};

pub(super) static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake::<true>, wake::<false>, release);

/// Goes by each ULT's placement, whatever that is.
pub(super) struct ByPlacement;

impl Pools for ByPlacement {
    #[inline(always)]
    fn push(ult: Runnable, why: Why) {
        ult.schedule(why);
    }

    #[inline(always)]
    fn parking(ult: &Ult) {
        if let Placement::Pool(pool) = ult.placement.get() {
            (pool.parking)(ult);
        }
    }
}

/// Queues a ULT whose wait is over.
#[inline(always)]
pub(super) fn resume<P: Pools>(ult: Runnable) {
    ult.note_blocked(false);
    P::push(ult, Why::Woken);
}

pub(super) fn of(ult: &Ult) -> Waker {
    // SAFETY: the data is a descriptor with a reference of its own.
    unsafe { Waker::new(UltRef::to(ult).into_raw().as_ptr().cast(), &VTABLE) }
}

unsafe fn descriptor(data: *const ()) -> NonNull<Ult> {
    // SAFETY: a waker's data is a descriptor's address.
    unsafe { NonNull::new_unchecked(data.cast::<Ult>().cast_mut()) }
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker being cloned keeps the descriptor.
    let ult = unsafe { descriptor(data).as_ref() };
    if Current::get().is_some_and(|current| ptr::eq(current.running(), ult)) {
        ult.lent.set(ult.lent.get() + 1);
    } else {
        ult.state.add_ref();
    }
    RawWaker::new(data, &VTABLE)
}

unsafe fn wake<const BY_VALUE: bool>(data: *const ()) {
    // SAFETY: the waker keeps the descriptor up to the transition, and its outcome says what we own afterwards.
    unsafe {
        let ult = descriptor(data);
        match ult.as_ref().state.wake(BY_VALUE) {
            Woken::Nothing => {}
            Woken::Schedule => resume::<ByPlacement>(Runnable::from_raw(ult)),
            Woken::Free => UltRef::free(ult),
        }
    }
}

unsafe fn release(data: *const ()) {
    // SAFETY: the waker owned a reference.
    drop(unsafe { UltRef::from_raw(descriptor(data)) });
}
