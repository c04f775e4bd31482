//! Keeps file calls in the order in which ULTs make them.
//!
//! MPICH's file layer holds one lock for the whole of a call, so ranks must begin their collective ones in one order.
//! Service threads would race for that lock, and a twin would wait for it with the whole worker.

use std::sync::{Arc, Mutex};

use roving_mpi::raw;
use roving_mpi::reason::Reason;
use roving_pthread::lock;
use roving_sync::Event;
use roving_sync::wait::host::{Span, can_suspend};

/// The end of the latest call.
static LATEST: Mutex<Option<Arc<Event>>> = Mutex::new(None);

/// The next call begins when this is dropped.
pub struct Turn(Arc<Event>);

impl Turn {
    /// Waits for the earlier calls. A caller that holds its thread does not, since one of them may need that thread.
    pub fn take(call: &Reason) -> Option<Self> {
        if !raw::is_mpich() || !can_suspend() {
            return None;
        }
        let end = Arc::new(Event::new());
        let earlier = lock(&LATEST).replace(end.clone());
        if let Some(earlier) = earlier {
            let _waiting = Span::begin(call);
            earlier.wait();
        }
        Some(Self(end))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.set();
    }
}
