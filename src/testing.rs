//! One runtime for all the tests of a program, which `cargo test` runs side by side.
#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::c_void;
use std::sync::{OnceLock, mpsc};
use std::{panic, ptr, thread};

use crate::{Builder, Runtime};

/// Runs a test's body as a ULT, in a runtime that all tests share, and returns its result.
///
/// The first call starts that runtime, with the environment's settings, and it lasts as long as the process. The body's
/// panic becomes the test's. What ULTs print is not held back by the test harness, which cannot tell whose it is.
///
/// ```standalone_crate
/// // In a `#[test]`:
/// roving::testing::run(|| assert_eq!(roving::spawn(|| 6 * 7).join().unwrap(), 42));
/// ```
#[track_caller]
pub fn run<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    static STARTED: OnceLock<Result<(), String>> = OnceLock::new();

    if let Err(cause) = STARTED.get_or_init(start) {
        panic!("cannot start the runtime that tests share: {cause}");
    }
    let name = thread::current().name().unwrap_or("test").to_owned();
    let result = crate::scope(|scope| match Builder::new().name(name).spawn_scoped_on(scope, 0, body) {
        Ok(ult) => ult.join(),
        Err(error) => panic!("{error}"),
    });
    result.unwrap_or_else(|panic| {
        // This thread's output is what the harness shows under the test's name.
        eprintln!("the test's ULT panicked: {}", message_of(&*panic));
        panic::resume_unwind(panic)
    })
}

/// The text of a panic's payload.
#[doc(hidden)]
pub fn message_of(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    text.unwrap_or("(its payload is not text)")
}

/// A thread made by `std` would give all the workers' output to the test that came first, and lose it if that passed.
fn start() -> Result<(), String> {
    type Report = mpsc::Sender<Result<(), String>>;

    extern "C" fn serve(report: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box that `start` has given up.
        let (report, runtime) = (unsafe { Box::from_raw(report.cast::<Report>()) }, Runtime::new());
        let _ = report.send(runtime.as_ref().map(drop).map_err(ToString::to_string));
        if runtime.is_ok() {
            crate::sleep(std::time::Duration::MAX);
        }
        ptr::null_mut()
    }

    let (report, outcome): (Report, _) = mpsc::channel();
    // SAFETY: the call writes only the thread's id, and `serve` takes the box.
    match unsafe { libc::pthread_create(&mut 0, ptr::null(), serve, Box::into_raw(Box::new(report)).cast()) } {
        0 => outcome.recv().expect("the thread reports, or else aborts"),
        code => Err(std::io::Error::from_raw_os_error(code).to_string()),
    }
}
