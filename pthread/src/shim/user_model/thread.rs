//! loom's threads and thread-locals, in forms that can [fail](super::failure) cleanly.

use std::io;
pub use std::thread::Result;

pub use loom::thread::{AccessError, JoinHandle, Thread, current};

use super::execution::Execution;
use super::failure::{has_given_up, or_fail_model, with_exit};

/// Checks `body` under loom, with the limits that suit a scheduler. loom's environment variables come first.
pub fn check(body: impl Fn() + Send + Sync + 'static) {
    const PREEMPTIONS: usize = 2;
    const BRANCHES: usize = 10_000;

    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    builder.max_branches = builder.max_branches.max(BRANCHES);
    let body = std::sync::Arc::new(body);
    builder.check(move || {
        let body = body.clone();
        with_exit(move || body());
    });
}

/// Starts a thread of the model that has `name`.
pub fn spawn_service<T, F>(name: &str, body: F) -> io::Result<JoinHandle<T>>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    Builder::new().name(name.to_owned()).spawn(body)
}

/// As in `std`.
#[derive(Debug, Default)]
pub struct Builder(String);

impl Builder {
    /// As in `std`.
    pub fn new() -> Self {
        Self::default()
    }

    /// As in `std`.
    pub fn name(self, name: String) -> Self {
        Self(name)
    }

    /// Does nothing: all of a model's threads have stacks of one size.
    pub fn stack_size(self, _size: usize) -> Self {
        self
    }

    /// As in `std`, but a panic in `body` fails the model.
    pub fn spawn<T: Send + 'static>(self, body: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
        loom::thread::Builder::new().name(self.0).spawn(|| {
            // The thread's first use of Roving may be in a destructor, and by then loom has forgotten its id.
            Execution::current();
            with_exit(body)
        })
    }
}

/// Lets another thread take a step.
pub fn yield_now() {
    assert!(!has_given_up(), "a destructor cannot wait once its model has failed");
    or_fail_model(loom::thread::yield_now);
}

/// Declares a value of which each thread of the model has its own.
#[doc(hidden)]
#[macro_export]
macro_rules! model_thread_local {
    ($(#[$attribute:meta])* static $name:ident: $type:ty = $value:expr $(;)?) => {
        $(#[$attribute])*
        static $name: $crate::shim::thread::LocalKey<$type> = $crate::shim::thread::LocalKey {
            key: {
        $crate::shim::thread::loom_thread_local!(static KEY: $type = $value);
                &KEY
            },
            initial: || $value,
        };
    };
}

#[doc(hidden)]
pub use loom::thread_local as loom_thread_local;

/// A thread-local that is new at each use once loom has given up.
#[derive(Debug)]
pub struct LocalKey<T: 'static> {
    #[doc(hidden)]
    pub key: &'static loom::thread::LocalKey<T>,
    #[doc(hidden)]
    pub initial: fn() -> T,
}

impl<T> LocalKey<T> {
    /// As in `std`.
    pub fn try_with<R>(&self, f: impl FnOnce(&T) -> R) -> std::result::Result<R, AccessError> {
        if has_given_up() { Ok(f(&(self.initial)())) } else { self.key.try_with(f) }
    }

    /// As in `std`.
    pub fn with<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        self.try_with(f).expect("the thread is not ending")
    }
}
