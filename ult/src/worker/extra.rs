//! Workers added while the runtime runs. They neither steal nor are stolen from: they run what is pinned to them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::fork;
use roving_pthread::shim::thread;
use roving_sync::{Condvar, Mutex};

use super::life::Parts;
use super::remote::Remote;
use super::shared::Shared;

/// A worker beyond those that the runtime started with. It must be retired before the runtime shuts down.
pub struct ExtraWorker {
    pub(crate) remote: Arc<Remote>,
    pub(crate) thread: thread::JoinHandle<()>,
    ended: Arc<(Mutex<bool>, Condvar)>,
}

/// How many there are, from before their threads start until those have been joined.
static COUNT: AtomicUsize = AtomicUsize::new(0);

impl ExtraWorker {
    pub(crate) fn count() -> usize {
        COUNT.load(Relaxed)
    }

    pub(crate) fn start(shared: &Arc<Shared>) -> io::Result<Self> {
        if fork::is_stranded() {
            return Err(io::Error::other(fork::REFUSAL));
        }
        let (remote, deque) = Remote::new(shared.numbered.fetch_add(1, Relaxed), false);
        let ended = Arc::new((Mutex::new(false), Condvar::new()));
        let signal = ended.clone();
        let parts = Parts::new(shared, &remote, deque)?;
        COUNT.fetch_add(1, Relaxed);
        let on_exit = move || {
            *signal.0.lock() = true;
            signal.1.notify_one();
        };
        let thread = parts.spawn(on_exit).inspect_err(|_| _ = COUNT.fetch_sub(1, Relaxed))?;
        Ok(Self { remote, thread, ended })
    }

    /// Ends the worker once it is idle and its `spawn_local` ULTs have finished. A calling ULT yields meanwhile.
    ///
    /// # Safety
    ///
    /// Every raw unit that is pinned to it must be done.
    pub unsafe fn retire(self) {
        self.remote.stop();
        self.ended.1.wait_while(&mut self.ended.0.lock(), |ended| !*ended);
        // A worker's own code does not panic.
        let _ = self.thread.join();
        COUNT.fetch_sub(1, Relaxed);
    }
}
