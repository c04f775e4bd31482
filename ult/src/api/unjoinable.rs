//! Tells whoever has asked of a panic that no `join` can return.

use std::any::Any;
use std::sync::OnceLock;

use super::current::is_primary;
use crate::ext::with_current;
use crate::task::Ult;

/// It is given the kind of thread, its name, and the payload of its panic.
type Listener = fn(&str, Option<String>, &(dyn Any + Send));

static LISTENER: OnceLock<Listener> = OnceLock::new();

/// Has `listener` called as soon as a ULT has both panicked and lost its handle. The first call counts.
pub fn on_unjoinable_panic(listener: Listener) {
    LISTENER.get_or_init(|| listener);
}

/// Tells the listener, if there is one.
#[cold]
pub fn report_unjoinable_panic(kind: &str, name: Option<String>, panic: &(dyn Any + Send)) {
    if let Some(listener) = LISTENER.get() {
        listener(kind, name, panic);
    }
}

/// For the result of a ULT whose handle is gone.
#[inline]
pub(super) fn discard<T>(ult: &Ult, result: std::thread::Result<T>) {
    if let Err(panic) = &result {
        report_unjoinable_panic("ULT", ult.name(), &**panic);
    }
}

/// For a panic of the caller that is about to be held up by a wait for other ULTs, which may depend on the caller.
#[cold]
pub(super) fn hold_up(panic: &(dyn Any + Send)) {
    if is_primary() || with_current(|ult| ult.state.is_detached()) == Some(true) {
        report_unjoinable_panic("ULT", crate::current_name(), panic);
    }
}
