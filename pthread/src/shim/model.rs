//! The shim on loom, with a futex and a clock that loom can see into.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, PoisonError};
use std::time::{Duration, Instant};

pub use loom::cell::{Cell, UnsafeCell};
pub use loom::sync::{Mutex, MutexGuard};
pub use loom::{lazy_static, thread, thread_local};

#[path = "model_atomic.rs"]
pub mod atomic;

/// Makes a function `const`, except under loom, whose types cannot be built at compile time.
#[doc(hidden)]
#[macro_export]
macro_rules! const_fn {
    ($($function:tt)*) => { $($function)* };
}

/// Declares a `static`, which under loom is made anew for each execution.
#[doc(hidden)]
#[macro_export]
macro_rules! global {
    ($(#[$attribute:meta])* static $name:ident: $type:ty = $value:expr;) => {
        $crate::shim::lazy_static! { $(#[$attribute])* static ref $name: $type = $value; }
    };
}

/// [`lock`](crate::lock), for a mutex that loom sees.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A clock that stands still until a model moves it.
struct Clock {
    expired: atomic::AtomicBool,
    /// Behind `std`'s mutex, which loom does not see, so that the list orders nothing in the model.
    timed_sleepers: std::sync::Mutex<Vec<Arc<Gate>>>,
}

lazy_static! {
    static ref CLOCK: Clock = Clock { expired: atomic::AtomicBool::new(false), timed_sleepers: Default::default() };
}

/// The model's time. Call it once before spawning threads, since loom orders a first use before all later ones.
pub fn now() -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    // A read-modify-write sees the latest value, as a real clock would.
    if CLOCK.expired.fetch_or(false, Relaxed) { *START + Duration::from_secs(86_400) } else { *START }
}

/// Moves the clock on by a day, past every deadline in use. Race it against the model from a thread of its own.
pub fn expire_deadlines() {
    CLOCK.expired.swap(true, Relaxed);
    let sleepers = std::mem::take(&mut *CLOCK.timed_sleepers.lock().unwrap());
    sleepers.iter().for_each(|gate| gate.open());
}

/// Stands for the kernel's futex bucket. loom's own `park` cannot be mixed with its mutex.
#[derive(Debug, Default)]
struct Gate {
    lock: Mutex<()>,
    sleepers: loom::sync::Condvar,
}

impl Gate {
    fn open(&self) {
        drop(self.lock.lock().unwrap());
        self.sleepers.notify_all();
    }
}

/// A word that a thread can sleep on.
#[derive(Debug)]
pub(crate) struct Futex {
    pub word: atomic::AtomicU32,
    gate: Arc<Gate>,
}

impl Futex {
    pub fn new(value: u32) -> Self {
        Self { word: atomic::AtomicU32::new(value), gate: Arc::default() }
    }

    pub fn wait(&self, expected: u32, deadline: Option<Instant>) {
        if deadline.is_some() {
            let clock = &*CLOCK;
            clock.timed_sleepers.lock().unwrap().push(self.gate.clone());
        }
        let guard = self.gate.lock.lock().unwrap();
        if self.word.load(Relaxed) == expected && !super::has_passed(deadline) {
            drop(self.gate.sleepers.wait(guard).unwrap());
        }
    }

    pub fn wake(&self) {
        self.gate.open();
    }
}
