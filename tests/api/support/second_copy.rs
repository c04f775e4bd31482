//! A shared library with its own copy of Roving, which the tests load beside theirs.
#![allow(unsafe_code)]

/// Starts and stops this copy's runtime, and returns whether it could.
#[unsafe(no_mangle)]
pub extern "C" fn start_and_stop() -> bool {
    roving::Runtime::new().inspect_err(|error| eprintln!("{error}")).is_ok()
}
