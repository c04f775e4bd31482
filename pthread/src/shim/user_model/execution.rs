//! Tells one execution of a model from the next, and holds what lasts for one.
//!
//! loom's `lazy_static!` would do that, but it orders its first user before all later ones, and so hides races.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use super::failure::has_given_up;
use crate::lock;

#[derive(Default)]
pub(super) struct Execution {
    number: usize,
    /// The threads that have used Roving and not run to their end. After a failure it never reaches zero.
    unfinished: AtomicUsize,
    statics: Mutex<BTreeMap<usize, Arc<dyn Any + Send + Sync>>>,
}

std::thread_local! {
    /// All the threads of a model run on one OS thread.
    static LATEST: RefCell<Arc<Execution>> = RefCell::default();
}

loom::thread_local! {
    static MEMBER: Member = Member::join();
}

impl Execution {
    pub fn current() -> Arc<Self> {
        if !has_given_up() {
            // This fails in the destructors of a thread that has joined already.
            let _ = MEMBER.try_with(|_| ());
        }
        LATEST.with_borrow(Arc::clone)
    }

    /// Whether it has ended, and left no lock held and no waiter queued halfway.
    pub fn has_ended_well(&self) -> bool {
        // Acquire: pairs with the release in `Member::drop`.
        self.unfinished.load(Acquire) == 0
    }
}

/// One thread's part in an execution.
struct Member(Arc<Execution>);

impl Member {
    fn join() -> Self {
        let [number, _] = numbers();
        LATEST.with_borrow_mut(|latest| {
            if latest.number != number {
                *latest = Arc::new(Execution { number, ..Default::default() });
            }
            latest.unfinished.fetch_add(1, Relaxed);
            Self(latest.clone())
        })
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // Release: pairs with the acquire in `has_ended_well`.
            self.0.unfinished.fetch_sub(1, Release);
        }
    }
}

/// The numbers of the execution and of the calling thread. A thread's id holds both, and shows them only to a hasher.
fn numbers() -> [usize; 2] {
    struct Words(Vec<usize>);

    impl Hasher for Words {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend(bytes.try_into().map(usize::from_ne_bytes));
        }

        fn finish(&self) -> u64 {
            unreachable!("an id only writes to its hasher")
        }
    }

    let mut words = Words(Vec::new());
    loom::thread::current().id().hash(&mut words);
    words.0.try_into().expect("Roving does not know the thread ids of this version of loom")
}

/// Which of loom's threads the caller is on. The one that runs the model's closure is zero.
pub(crate) fn number_in_model() -> Option<usize> {
    Some(numbers()[1])
}

/// This execution's copy of a `static`, which starts as the default. Using it orders nothing.
pub fn per_execution<T: Default + Send + Sync>(value: &'static T) -> Arc<T> {
    let execution = Execution::current();
    let mut statics = lock(&execution.statics);
    let copy = statics.entry(ptr::from_ref(value).addr()).or_insert_with(|| Arc::<T>::default());
    copy.clone().downcast().expect("two statics have two addresses")
}
