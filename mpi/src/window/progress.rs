//! Keeps this process answering its peers' operations, which some MPIs do only inside a call.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, PoisonError, Weak};

use roving::ThreadLevel;

use crate::reason::{WaitClass, WaitKind};
use crate::{engine, gate};

static ATTENDING: WaitKind = WaitKind::plain("peers' operations on windows", WaitClass::Idle);

/// While any clone lives, something polls MPI, and backs off as any waiter does.
pub(super) type Attendance = Arc<()>;

pub(super) fn attend() -> Attendance {
    static CURRENT: Mutex<Weak<()>> = Mutex::new(Weak::new());

    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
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
    let poll = move || match gate::enter(&call) {
        Ok(_pass) if wanted.strong_count() > 0 => {
            // SAFETY: we hold a pass.
            unsafe { engine::drive_progress() };
            None
        }
        _ => Some(()),
    };
    if gate::level() >= ThreadLevel::Serialized {
        drop(engine::submit(call, move |_| poll()));
    } else if roving::current_worker().is_some() {
        // SAFETY: `poll` is `Send`, and takes a pass of its own for each call.
        let attendant = move || unsafe { engine::wait_until(&call, poll) };
        // Without it, operations still move whenever this process calls MPI.
        drop(roving::Builder::new().name("window progress").spawn_local(attendant));
    }
}
