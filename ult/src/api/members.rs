//! Counts the ULTs of a scope, so that its owner can wait for them all.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};

use roving_pthread::shim::atomic::AtomicUsize;
use roving_pthread::shim::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use roving_sync::operation::{Operation, Step};
use roving_sync::wait::{CallerKind, Locked, WaitClass, WaitKind, WaitQueue};

use super::builder::Witness;
use crate::worker::Worker;
use crate::worker::join::Joining;

static ENDING: WaitKind = WaitKind::on_object("the ULTs of scope", WaitClass::JoinAll);

/// What a scope shares with its ULTs. Only the last of them to end takes the lock.
pub(super) struct Members {
    /// The ULTs, and the owner until it begins to wait.
    running: AtomicUsize,
    outcome: WaitQueue<Outcome>,
}

#[derive(Default)]
struct Outcome {
    /// Set by the last ULT, if it ends after the owner has begun to wait.
    have_all_ended: bool,
    /// Panics that no `join` has returned.
    unseen_panics: usize,
}

impl Members {
    #[inline]
    pub fn new() -> Self {
        Self { running: AtomicUsize::new(1), outcome: WaitQueue::new(Outcome::default()) }
    }

    /// Counts a new ULT. Whoever can reach the scope is counted already, or is waited for by one who is.
    #[inline]
    pub fn admit(&self) -> Membership {
        self.running.fetch_add(1, Relaxed);
        Membership(NonNull::from(self))
    }

    /// For the owner, before it waits.
    pub fn is_any_running(&self) -> bool {
        self.running.load(Relaxed) > 1
    }

    pub fn note_panic_seen(&self) {
        self.outcome.lock().unseen_panics -= 1;
    }

    /// Returns the number of unseen panics.
    ///
    /// Being `extern "C"`, it aborts if a wait is refused with a panic, which must not unwind past what the ULTs borrow.
    #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
    pub extern "C" fn wait_for_all(&self) -> usize {
        // SAFETY: the worker is ours, and is looked up anew after each ULT.
        while Worker::suspendable().is_some_and(|worker| unsafe { worker.help_scope(ptr::from_ref(self).addr()) }) {}
        // Acquire: pairs with the decrement in `Membership::drop`.
        if self.running.fetch_sub(1, Acquire) == 1 {
            return self.outcome.lock().unseen_panics;
        }
        let _joining = Joining::begin();
        AllEnded.block(&self.outcome, ENDING.on(self), None).expect("there is no deadline")
    }
}

struct AllEnded;

impl Operation<Outcome> for AllEnded {
    type Output = usize;

    fn attempt(&mut self, outcome: &mut Locked<'_, Outcome>, _: CallerKind) -> Step<usize> {
        if outcome.have_all_ended { Step::Done(outcome.unseen_panics) } else { Step::WaitLast }
    }

    fn notified(&mut self) -> Option<usize> {
        None
    }
}

/// One ULT's count in its scope. It is a pointer because the scope may end before `drop` has returned.
pub(super) struct Membership(NonNull<Members>);

impl Witness for Membership {
    #[inline]
    fn scope(&self) -> usize {
        self.0.addr().get()
    }

    fn saw_panic(&self) {
        // SAFETY: the scope waits for this membership.
        unsafe { self.0.as_ref() }.outcome.lock().unseen_panics += 1;
    }
}

impl Drop for Membership {
    #[inline]
    fn drop(&mut self) {
        let members = self.0.as_ptr();
        // AcqRel: pairs with the others' decrements, and with the acquire in `wait_for_all`.
        // SAFETY: the scope waits for the decrement, and after the last for the flag. Unlocking is our last access.
        unsafe {
            if (*members).running.fetch_sub(1, AcqRel) == 1 {
                let mut outcome = (*members).outcome.lock();
                outcome.have_all_ended = true;
                outcome.claim_one();
            }
        }
    }
}
