//! The latest panics, for an abort to repeat. A test harness holds their text back, and the abort would lose it.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};
use std::{panic, thread};

use roving_pthread::lock;

/// One fault often makes a chain of panics: its own, its scope's, and its joiner's.
const KEPT: usize = 4;

static LATEST: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
static HAS_PRIMARY_PANICKED: AtomicBool = AtomicBool::new(false);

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
            let mut latest = lock(&LATEST);
            if latest.len() == KEPT {
                latest.pop_front();
            }
            latest.push_back(panic.to_string());
        }));
    });
}

/// Each with its place and its message, oldest first.
pub fn latest() -> Vec<String> {
    lock(&LATEST).clone().into()
}

/// Whether the primary ULT has ever panicked while they were kept.
pub fn has_primary_panicked() -> bool {
    HAS_PRIMARY_PANICKED.load(Relaxed)
}
