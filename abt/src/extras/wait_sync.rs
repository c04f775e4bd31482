//! `roving_progress` and `roving_wait_sync`.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::MaybeUninit;

use roving_sync::wait::{WaitClass, WaitKind};
use roving_sync::{Failures, Progress, WaitSync};
use roving_ult::ext;

use super::{Argument, Errno, Outcome, timeout};
use crate::ffi::Out;

const _: () = assert!(size_of::<WaitSync>() <= size_of::<[u64; 8]>() && align_of::<WaitSync>() <= align_of::<u64>());

static FAILURES: Failures = Failures::new();
static POLLING: WaitKind = WaitKind::plain("its poll function", WaitClass::Other);

const NONE_ATTACHED: &str = "a roving_wait_sync was completed or detached more often than its count";

#[unsafe(no_mangle)]
extern "C" fn roving_progress_create(
    poll: Option<extern "C" fn(Argument) -> c_int>,
    argument: *mut c_void,
) -> Option<Box<Progress>> {
    let (poll, argument) = (poll?, Argument(argument));
    crate::reserve::check().ok()?;
    // A ULT that waits cannot be cancelled or exit. One that ended in here would keep every other from polling.
    let poll = move || ext::as_waiting(&POLLING.with([0; 3]), || poll(argument));
    Some(Box::new(Progress::new(move || poll().max(0) as usize)))
}

#[unsafe(no_mangle)]
extern "C" fn roving_progress_poll(progress: Option<&Progress>) -> c_int {
    progress.map_or(0, Progress::poll) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn roving_progress_free(_progress: Option<Box<Progress>>) {}

#[unsafe(no_mangle)]
extern "C" fn roving_wait_sync_init(sync: &mut MaybeUninit<WaitSync>, count: c_uint) {
    sync.write(WaitSync::watching(count, &FAILURES));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roving_wait_sync_complete(sync: *const WaitSync, status: c_int) {
    // SAFETY: the caller is an attached completer, for which `destroy` waits.
    assert!(unsafe { WaitSync::complete_raw(sync, status) }, "{NONE_ATTACHED}");
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roving_wait_sync_detach(sync: *const WaitSync) {
    // SAFETY: as in `roving_wait_sync_complete`.
    assert!(unsafe { WaitSync::detach_raw(sync) }, "{NONE_ATTACHED}");
}

#[unsafe(no_mangle)]
extern "C" fn roving_wait_sync_fail_all(status: c_int) {
    FAILURES.raise(status);
}

#[unsafe(no_mangle)]
extern "C" fn roving_wait_sync_wait(sync: &WaitSync, progress: Option<&Progress>) -> c_int {
    sync.all().polling(progress).wait().err().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn roving_wait_sync_wait_any(sync: &WaitSync, progress: Option<&Progress>) -> c_int {
    sync.any().polling(progress).wait().err().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn roving_wait_sync_wait_for(
    sync: &WaitSync,
    progress: Option<&Progress>,
    seconds: f64,
    status: Out<c_int>,
) -> Outcome {
    let waiting = sync.all().polling(progress);
    let ended = match timeout(seconds)? {
        None => Some(waiting.wait()),
        Some(timeout) if timeout.is_zero() => waiting.try_wait(),
        Some(timeout) => waiting.wait_for(timeout),
    };
    status.set_if_given(ended.ok_or(Errno::TIMED_OUT)?.err().unwrap_or(0));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn roving_wait_sync_drain(sync: &WaitSync, progress: Option<&Progress>) {
    // The error, if there is one, is for the other waits to report.
    let _ = sync.released().polling(progress).wait();
}

#[unsafe(no_mangle)]
extern "C" fn roving_wait_sync_destroy(sync: &WaitSync) {
    roving_wait_sync_drain(sync, None);
}
