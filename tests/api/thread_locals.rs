//! What belongs to an OS thread, seen from the ULTs that share it. `make test-lto` runs these with fat LTO.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, thread};

use roving::sync::{Event, Mutex};
use roving::{Builder, Runtime};

use crate::support::*;

fn os_thread() -> libc::pid_t {
    // SAFETY: no precondition.
    unsafe { libc::gettid() }
}

#[test]
fn a_safe_ult_keeps_its_os_thread_through_every_kind_of_wait() {
    in_runtime(&[SWITCHES, &["ROVING_THREADS=pthread"]].concat(), || {
        thread_local!(static SHARED: Rc<()> = Rc::new(()));
        let contended = Mutex::new(());
        let stay = || {
            let (kept, home) = (SHARED.with(Rc::clone), os_thread());
            // An OS thread's yield can give away a whole time slice.
            for round in 0..if roving::is_ult() { 100_000 } else { 100 } {
                match round % 5000 {
                    0 => roving::sleep(MILLISECOND / 100),
                    1 => roving::blocking(|| ()),
                    2 => drop((contended.lock(), roving::yield_now())),
                    _ => roving::yield_now(),
                }
                assert!(os_thread() == home && SHARED.with(|shared| Rc::ptr_eq(shared, &kept)));
            }
        };
        roving::scope(|scope| drop([scope.spawn(stay), scope.spawn(stay)]));
    });
}

#[test]
fn a_migrating_ult_always_knows_who_and_where_it_is() {
    in_runtime(SWITCHES, || {
        roving::ult_local!(static NUMBER: Cell<usize> = Cell::new(usize::MAX));
        let threads = [0, 1, 2].map(|worker| roving::spawn_on(worker, os_thread).join().unwrap());
        let roam = move |number: usize| {
            NUMBER.with(|own| own.set(number));
            let mut moves = 0;
            while moves < 20 {
                let before = os_thread();
                // Holding this worker up for a moment leaves the ULTs behind it to the others.
                roving::spawn_local(|| thread::sleep(MILLISECOND / 10));
                roving::yield_now();
                moves += usize::from(os_thread() != before);
                assert_eq!(threads[roving::current_worker().unwrap()], os_thread());
                assert_eq!(roving::is_thread_main(), os_thread() == threads[0]);
                assert_eq!((NUMBER.with(Cell::get), roving::current_name()), (number, Some(number.to_string())));
            }
        };
        // SAFETY: the ULTs keep nothing of an OS thread's across a yield.
        let spawn =
            |number: usize| unsafe { Builder::new().name(number.to_string()).spawn_migrating(move || roam(number)) };
        [0, 1].map(spawn).into_iter().for_each(|handle| handle.unwrap().join().unwrap());
    });
}

#[test]
fn a_scope_waits_for_a_forgotten_handle_even_when_it_panics() {
    in_runtime(BACKENDS, || {
        let mut borrowed = 0;
        let message = panic_of(|| {
            roving::scope(|scope| {
                mem::forget(scope.spawn(|| {
                    roving::sleep(20 * MILLISECOND);
                    borrowed = 1;
                }));
                panic!("early");
            })
        });
        assert_eq!((borrowed, &*message), (1, "early"));
    });
}

#[test]
fn a_ult_that_blocks_while_unwinding_keeps_its_panic_apart_from_its_neighbours() {
    in_runtime(&[BACKENDS, SWITCHES].concat(), || {
        static UNWINDING: Event = Event::new();
        static RESUME: Event = Event::new();
        static CLEANED_UP: AtomicBool = AtomicBool::new(false);
        let first = roving::spawn_on(0, || {
            let _cleanup = OnDrop(|| {
                UNWINDING.set();
                RESUME.wait();
                CLEANED_UP.store(true, Relaxed);
            });
            panic!("first");
        });
        UNWINDING.wait();
        assert_eq!(message_of(roving::spawn_on(0, || panic!("second")).join().unwrap_err()), "second");
        RESUME.set();
        assert_eq!(message_of(first.join().unwrap_err()), "first");
        assert!(CLEANED_UP.load(Relaxed) && !thread::panicking());
    });
}

#[test]
fn a_ult_local_whose_destructor_panics_aborts_and_leaves_no_joiner_hanging() {
    let scenario = || {
        roving::ult_local!(static FAULTY: OnDrop<fn()> = OnDrop(|| panic!("a faulty destructor")));
        let _runtime = Runtime::new().unwrap();
        let _ = roving::spawn(|| FAULTY.with(|_| ())).join();
    };
    observed(BACKENDS, scenario, |ended| ended.assert_aborted(&["a faulty destructor"]));
}
