//! A ULT as a [`Waker`](std::task::Waker). The data is the descriptor's address, and owns a reference.

use std::ptr::{self, NonNull};
use std::task::{RawWaker, RawWakerVTable};

use crate::pool::Why;
use crate::task::observe::{self, Event};
use crate::task::state::Woken;
use crate::task::{Runnable, Ult, UltRef};
use crate::worker::{self, life::Worker};

pub(crate) static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake::<true>, wake::<false>, release);

unsafe fn descriptor(data: *const ()) -> NonNull<Ult> {
    // SAFETY: a waker's data is a descriptor's address.
    unsafe { NonNull::new_unchecked(data.cast::<Ult>().cast_mut()) }
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker being cloned keeps the descriptor.
    let ult = unsafe { descriptor(data).as_ref() };
    if Worker::current().is_some_and(|worker| ptr::eq(worker.running(), ult)) {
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
            Woken::Schedule => {
                observe::emit(Event::Woken, ult.as_ref());
                worker::schedule(Runnable::from_raw(ult), Why::Woken);
            }
            Woken::Free => UltRef::free(ult),
        }
    }
}

unsafe fn release(data: *const ()) {
    // SAFETY: the waker owned a reference.
    drop(unsafe { UltRef::from_raw(descriptor(data)) });
}
