//! Keeps this process answering its peers' operations, which some MPIs do only inside a call.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, Weak};

use roving::ThreadLevel;
use roving_pthread::lock;
use roving_sync::PollBackoff;

use crate::reason::{WaitClass, WaitKind};
use crate::{engine, gate};

static ATTENDING: WaitKind = WaitKind::plain("peers' operations on windows", WaitClass::Idle);

/// While any clone lives, something polls MPI between naps.
pub(super) type Attendance = Arc<()>;

pub(super) fn attend() -> Attendance {
    static CURRENT: Mutex<Weak<()>> = Mutex::new(Weak::new());

    let mut current = lock(&CURRENT);
    if let Some(attendance) = current.upgrade() {
        return attendance;
    }
    let attendance = Arc::new(());
    *current = Arc::downgrade(&attendance);
    drop(current);
    start_polling(Arc::downgrade(&attendance));
    attendance
}

fn start_polling(wanted: Weak<()>) {
    let call = ATTENDING.with([0; 3]);
    let is_over = move || match gate::enter(&call) {
        Ok(_pass) if wanted.strong_count() > 0 => {
            // SAFETY: we hold a pass.
            unsafe { engine::drive_progress() };
            false
        }
        _ => true,
    };
    if gate::level() >= ThreadLevel::Serialized {
        drop(engine::submit(call, move || is_over().then_some(())));
    } else if roving::current_worker().is_some() {
        // The runtime waits for every ULT, and the window may outlive it.
        let attendant = move || {
            engine::poll_alone(&call, PollBackoff::NAP, &mut || is_over() || roving_ult::ext::is_last_at_shutdown())
        };
        // Without it, operations still move whenever this process calls MPI.
        drop(roving::Builder::new().name("window progress").spawn_local(attendant));
    }
}
