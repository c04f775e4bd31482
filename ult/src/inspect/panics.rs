//! The latest panics, for an abort or a stall report to repeat. A test harness or a join handle may hold them back.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};
use std::time::Instant;
use std::{panic, thread};

use roving_pthread::lock;

/// One fault often makes a chain of panics: its own, its scope's, and its joiner's.
const KEPT: usize = 4;

static LATEST: Mutex<VecDeque<Panic>> = Mutex::new(VecDeque::new());
static HAS_PRIMARY_PANICKED: AtomicBool = AtomicBool::new(false);

/// One panic, which may have been caught.
#[derive(Clone, Debug)]
pub struct Panic {
    /// The ULT or thread, as [`caller`] names it.
    pub who: String,
    /// Its place and its message.
    pub text: String,
    /// When it began.
    pub time: Instant,
}

/// The calling ULT or thread, as reports name it.
pub fn caller() -> String {
    who(if crate::is_ult() { "ULT" } else { "thread" }, crate::current_name())
}

/// A ULT or a thread, as reports name it.
pub fn who(kind: &str, name: Option<String>) -> String {
    name.map_or_else(|| format!("an unnamed {kind}"), |name| format!("{kind} {name:?}"))
}

/// Keeps them from now on. The earlier hook still prints them.
pub fn keep() {
    static HOOK: Once = Once::new();

    // Rust refuses to change the hook meanwhile.
    if thread::panicking() {
        return;
    }
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            earlier(panic);
            HAS_PRIMARY_PANICKED.fetch_or(crate::is_primary(), Relaxed);
            let panic = Panic { who: caller(), text: panic.to_string(), time: Instant::now() };
            let mut latest = lock(&LATEST);
            if latest.len() == KEPT {
                latest.pop_front();
            }
            latest.push_back(panic);
        }));
    });
}

/// Oldest first.
pub fn latest() -> Vec<Panic> {
    lock(&LATEST).clone().into()
}

/// Whether the primary ULT has ever panicked while they were kept.
pub fn has_primary_panicked() -> bool {
    HAS_PRIMARY_PANICKED.load(Relaxed)
}
