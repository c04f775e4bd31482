//! The one place through which every change of a ULT's state is announced.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use roving_pthread::{HAS_DIAGNOSIS, likely};

use super::Ult;
use super::current::no_suspend;

/// A change of state. Each is announced before anyone can cause the next, so a ULT's events are in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It was spawned or revived.
    Created,
    /// It starts or resumes.
    Running,
    /// It left its worker, still runnable.
    Yielded,
    /// It left its worker, to wait.
    Parked,
    /// Its wait is over.
    Woken,
    /// It has ended.
    Finished,
}

/// Hears of every [`Event`], on the thread where it happens. It must not unwind, and a wait in it blocks the worker.
pub type Observer = fn(Event, &Ult);

/// Those who may observe, each independently.
#[derive(Clone, Copy, Debug)]
pub enum Audience {
    /// The C library's tool interface.
    Tool,
    /// Traces and the watchdog.
    Diagnosis,
}

static OBSERVERS: [AtomicPtr<()>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];
static OBSERVED: AtomicBool = AtomicBool::new(false);

pub(crate) fn set(audience: Audience, observer: Option<Observer>) {
    static CHANGING: Mutex<()> = Mutex::new(());
    let _changing = CHANGING.lock();
    OBSERVERS[audience as usize].store(observer.map_or(ptr::null_mut(), |observer| observer as *mut ()), Relaxed);
    OBSERVED.store(OBSERVERS.iter().any(|slot| !slot.load(Relaxed).is_null()), Relaxed);
}

#[inline(always)]
pub(crate) fn is_observed() -> bool {
    HAS_DIAGNOSIS && !likely(!OBSERVED.load(Relaxed))
}

impl Ult {
    /// Tells the observers. Whoever suspends a ULT in a way of their own says what becomes of it.
    #[inline(always)]
    pub fn note(&self, event: Event) {
        if is_observed() {
            announce(event, self);
        }
    }

    #[inline(always)]
    pub(crate) fn note_blocked(&self, is_blocked: bool) {
        self.is_blocked.store(is_blocked, Relaxed);
        self.note(if is_blocked { Event::Parked } else { Event::Woken });
    }
}

#[cold]
fn announce(event: Event, ult: &Ult) {
    let _ban = no_suspend();
    for slot in &OBSERVERS {
        // SAFETY: a slot holds null or an `Observer`.
        if let Some(observer) = unsafe { std::mem::transmute::<*mut (), Option<Observer>>(slot.load(Relaxed)) } {
            observer(event, ult);
        }
    }
}
