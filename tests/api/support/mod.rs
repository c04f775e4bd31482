//! What the tests share.

pub mod inject;
pub mod process;
mod scenario;
mod typing;

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use roving::io::Interest;
pub use scenario::*;
pub use typing::*;

pub const MILLISECOND: Duration = Duration::from_millis(1);
/// Longer than a scenario may last.
pub const NEVER: Duration = Duration::from_secs(3600);

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "expected all of {words:?} in:\n{text}");
}

/// The message with which `call` panics.
#[track_caller]
pub fn panic_of<T>(call: impl FnOnce() -> T) -> String {
    message_of(panic::catch_unwind(AssertUnwindSafe(call)).err().expect("the call should panic"))
}

pub fn message_of(panic: Box<dyn std::any::Any + Send>) -> String {
    panic.downcast::<String>().map_or_else(|other| other.downcast_ref::<&str>().unwrap().to_string(), |text| *text)
}

/// Waits for something that nobody signals. The scenario's deadline bounds it.
pub fn eventually(mut condition: impl FnMut() -> bool) {
    while !condition() {
        roving::sleep(MILLISECOND);
    }
}

/// Starts the offload pools and the reactor's thread.
pub fn use_every_service() {
    roving::block_on(roving::blocking_async(|| ())).unwrap();
    roving::compute(|| ());
    let (reader, _writer) = io::pipe().unwrap();
    let waited = roving::io::wait(&reader, Interest::READ, Some(MILLISECOND));
    assert_eq!(waited.unwrap_err().kind(), io::ErrorKind::TimedOut);
}

pub use roving_pthread::OnDrop;
