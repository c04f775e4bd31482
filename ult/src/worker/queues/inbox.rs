//! Where other threads leave ULTs for one worker.
//!
//! It is a stack of descriptors, or null, or `ASLEEP`. Because the worker announces its sleep in the very word that
//! senders change, a send to a waking worker is one atomic operation, and neither side needs a fence.

use std::ptr::{self, NonNull};

use roving_pthread::shim::atomic::AtomicPtr;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};

use super::fifo::Fifo;
use crate::task::{Runnable, Ult};

const ASLEEP: *mut Ult = ptr::without_provenance_mut(1);

pub(crate) struct Inbox(AtomicPtr<Ult>);

impl Inbox {
    pub fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Adds a ULT. If the worker is asleep, returns what `before_waking` gave, and the caller must wake it.
    ///
    /// `before_waking` runs while the ULT is still the caller's. Afterwards the worker may end at any moment.
    #[inline]
    pub fn push<T>(&self, ult: Runnable, before_waking: impl Fn() -> T) -> Option<T> {
        let ult = ult.into_raw();
        // Guessing saves a load, which would fetch the line once to read it and again to write it.
        let mut top = ptr::null_mut();
        loop {
            let sleeper = (top == ASLEEP).then(&before_waking);
            // SAFETY: the ULT is ours until the exchange succeeds.
            unsafe { ult.as_ref() }.next.set(NonNull::new(top).filter(|_| top != ASLEEP));
            // Release: pairs with the acquire in `drain_into`.
            match self.0.compare_exchange(top, ult.as_ptr(), Release, Relaxed) {
                Ok(_) => return sleeper,
                Err(changed) => top = changed,
            }
        }
    }

    /// For the worker, while awake.
    #[inline]
    pub fn has_mail(&self) -> bool {
        !self.0.load(Relaxed).is_null()
    }

    /// Moves everything to `ready`, in the order of arrival. For the worker, while awake.
    #[inline(never)]
    pub fn drain_into(&self, ready: &Fifo) {
        // Acquire: pairs with the release in `push`.
        let mut newer = NonNull::new(self.0.swap(ptr::null_mut(), Acquire));
        let mut older = None;
        // SAFETY: the swap gave us the `Runnable` of every ULT in the chain.
        unsafe {
            while let Some(ult) = newer {
                newer = ult.as_ref().next.replace(older);
                older = Some(ult);
            }
            while let Some(ult) = older {
                older = ult.as_ref().next.get();
                ready.push(Runnable::from_raw(ult));
            }
        }
    }

    /// Runs `sleep` if the inbox is empty, with senders told to wake the worker meanwhile.
    pub fn sleep_if_empty(&self, sleep: impl FnOnce()) {
        if self.0.compare_exchange(ptr::null_mut(), ASLEEP, Relaxed, Relaxed).is_ok() {
            sleep();
            let _ = self.0.compare_exchange(ASLEEP, ptr::null_mut(), Relaxed, Relaxed);
        }
    }
}
