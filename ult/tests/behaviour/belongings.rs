//! What belongs to a ULT, and not to its worker.
#![allow(unsafe_code)]

use std::io;
use std::time::Duration;

use roving_sync::Mutex;
use roving_ult::{no_suspend, scope, sleep, spawn, spawn_local, yield_now};

use crate::on_workers;

fn set_errno(code: i32) {
    // SAFETY: the pointer is to the calling thread's own variable.
    unsafe { *libc::__errno_location() = code };
}

#[test]
fn errno_outlasts_every_kind_of_wait() {
    on_workers(2, |_| {
        let lock = &Mutex::new(());
        let waits: [&(dyn Fn() + Sync); 4] =
            [&yield_now, &|| sleep(Duration::from_micros(50)), &|| spawn(|| set_errno(-1)).join().unwrap(), &|| {
                drop((lock.lock(), yield_now()))
            }];
        scope(|scope| {
            for code in 1000..1008 {
                scope.spawn(move || {
                    for wait in waits.iter().cycle().take(400) {
                        set_errno(code);
                        wait();
                        assert_eq!(io::Error::last_os_error().raw_os_error(), Some(code));
                    }
                });
            }
        });
    });
}

#[test]
fn a_guard_that_outlives_its_ult_neither_bans_nor_lifts_a_ban() {
    on_workers(1, |_| {
        let stale = spawn_local(no_suspend).join().unwrap();
        let (first, second) = (spawn_local(|| ()), spawn_local(yield_now));
        yield_now();
        assert!(first.is_finished());

        let ban = no_suspend();
        drop(stale);
        yield_now();
        assert!(!second.is_finished());
        drop(ban);
        yield_now();
        assert!(second.is_finished());
    });
}
