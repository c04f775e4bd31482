//! What the C library's spawn needs beyond Rust's.

use super::builder::Builder;
use super::error::SpawnError;
use super::join::JoinHandle;
use crate::context::modes::Modes;
use crate::worker::Worker;

impl Builder {
    /// Like [`spawn`](Self::spawn), for a ULT that starts with the caller's floating-point modes and may change them.
    #[doc(hidden)]
    pub fn spawn_with_own_modes(self, f: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, SpawnError> {
        crate::ext::keep_modes();
        self.spawn(|| {
            take_up_modes();
            f();
        })
    }
}

/// For a ULT that has just started. If its worker kept no modes until now, the switch has not put the ULT's in force.
fn take_up_modes() {
    if let Some(worker) = Worker::current() {
        let in_force = Modes::default();
        in_force.save();
        worker.belongings.keep_modes();
        worker.running().modes.restore_after(&in_force);
    }
}
