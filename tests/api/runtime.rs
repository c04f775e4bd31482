//! The runtime's life: starting, being the only one, and shutting down.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::io::{Read, Write};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Wake, Waker};
use std::{env, io, mem, thread};

use roving::io::Polled;
use roving::sync::{Condvar, Event, Mutex, Progress, WaitSync};
use roving::{Builder, ErrorKind, Runtime, SpawnError};

use crate::support::process::{open_descriptors, threads};
use crate::support::*;

#[test]
fn the_same_program_runs_on_every_component() {
    in_runtime(&[BACKENDS, GUARDS, SWITCHES].concat(), || {
        let (turn, changed) = (Mutex::new(0), Condvar::new());
        roving::scope(|scope| {
            for mine in (0..50).rev() {
                let (turn, changed) = (&turn, &changed);
                scope.spawn(move || {
                    let mut turn = turn.lock();
                    changed.wait_while(&mut turn, |turn| *turn != mine);
                    *turn += 1;
                    changed.notify_all();
                });
            }
        });
        assert_eq!(turn.into_inner(), 50);
        assert_eq!(message_of(roving::spawn(|| panic!("diverged")).join().unwrap_err()), "diverged");
        assert!(!roving::blocking(|| roving::spawn(roving::is_primary).join().unwrap()));
        assert!(roving::is_primary());
    });
}

#[test]
fn on_pthread_spawn_local_is_an_error_and_spawn_on_ignores_the_worker() {
    in_runtime(&["ROVING_THREADS=pthread", "ROVING_THREADS=^ult", "ROVING_THREADS=ult=0"], || {
        assert!(matches!(Builder::new().spawn_local(|| ()), Err(SpawnError::NotOnWorker)));
        assert_eq!(roving::spawn_on(99, roving::current_worker).join().unwrap(), None);
    });
}

#[test]
fn the_default_is_a_worker_for_each_cpu_in_the_affinity_mask() {
    isolated(DEFAULTS, || {
        // SAFETY: an empty set is all zero, and the calls get its true size.
        unsafe {
            let mut one = mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
        }
        assert_eq!(Runtime::new().unwrap().settings().workers.value, 1);
    });
}

#[test]
fn a_second_start_is_refused_with_the_cure_and_harms_nothing() {
    in_runtime(BACKENDS, || {
        let start = || Runtime::new().unwrap_err();
        for error in [start(), roving::spawn(start).join().unwrap(), thread::spawn(start).join().unwrap()] {
            assert_eq!(error.kind(), ErrorKind::AlreadyRunning);
            assert_mentions(error, &["already has", "drop it first"]);
        }
    });
}

#[test]
fn a_second_copy_of_the_library_starts_only_while_the_first_is_idle() {
    let scenario = || {
        let path = env::current_exe().unwrap().with_file_name("../examples/libsecond_copy.so");
        assert!(path.exists(), "build it with `cargo build --example second_copy`");
        let path = CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: the library is ours, and defines the function with this type.
        let start_other = unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null());
            mem::transmute::<*mut c_void, extern "C" fn() -> bool>(libc::dlsym(library, c"start_and_stop".as_ptr()))
        };
        assert!(start_other());
        let runtime = Runtime::new().unwrap();
        assert!(!start_other());
        drop(runtime);
        assert!(start_other());
    };
    observed(BACKENDS, scenario, |ended| {
        ended.assert_completed();
        assert_mentions(&ended.output, &["another copy of Roving", "roving-abt", "libabt.so.1"]);
    });
}

#[test]
fn it_restarts_on_any_thread_and_leaves_no_thread_or_descriptor_behind() {
    isolated(DEFAULTS, || {
        let before = (threads().len(), open_descriptors());
        let cycle = |backend| {
            assert!(Runtime::builder().set("ROVING_GUARD", "none").start().is_err());
            let runtime = Runtime::builder().workers(3).set("ROVING_THREADS", backend).start().unwrap();
            assert!(roving::is_thread_main() && Runtime::is_running());
            roving::spawn(use_every_service);
            drop(runtime);
            assert!(matches!(Builder::new().spawn(|| ()), Err(SpawnError::NoRuntime)) && !Runtime::is_running());
        };
        for backend in ["ult", "pthread", "ult"] {
            cycle(backend);
            thread::scope(|scope| scope.spawn(|| cycle(backend)).join().unwrap());
            assert!(!roving::is_thread_main());
            // The kernel lists a joined thread for a moment longer.
            eventually(|| (threads().len(), open_descriptors()) == before);
        }
    });
}

#[test]
fn shutdown_waits_for_an_offloaded_call_and_a_late_wake_does_nothing() {
    isolated(BACKENDS, || {
        static STEPS: AtomicUsize = AtomicUsize::new(0);
        let runtime = Runtime::new().unwrap();
        let own_waker = || roving::block_on(std::future::poll_fn(|context| context.waker().clone().into()));
        let wakers = [own_waker(), roving::spawn(own_waker).join().unwrap()];
        let step = || {
            thread::sleep(30 * MILLISECOND);
            STEPS.fetch_add(1, Relaxed);
        };
        drop(roving::blocking_async(move || {
            step();
            roving::spawn(move || {
                roving::blocking(step);
                drop(roving::blocking_async(step));
            });
        }));
        drop(runtime);
        assert_eq!(STEPS.load(Relaxed), 3);

        wakers.iter().for_each(Waker::wake_by_ref);
        let _next = Runtime::new().unwrap();
        thread::spawn(|| wakers.map(Waker::wake)).join().unwrap();
        roving::spawn(roving::yield_now).join().unwrap();
    });
}

#[test]
fn a_foreign_threads_wait_for_a_descriptor_outlives_the_runtime() {
    isolated(ONE_WORKER, || {
        let (reader, mut writer) = io::pipe().unwrap();
        let foreign = thread::spawn(|| Polled::new(reader).unwrap().read_exact(&mut [0; 100]));
        for _ in 0..100 {
            drop(Runtime::new().unwrap());
            writer.write_all(b"x").unwrap();
        }
        foreign.join().unwrap().unwrap();
    });
}

#[test]
fn a_panic_of_the_primary_ends_the_program_although_others_wait_for_it() {
    isolated(BACKENDS, || {
        static GO: Event = Event::new();
        let message = panic_of(|| {
            let _runtime = Runtime::new().unwrap();
            roving::spawn(|| GO.wait());
            drop(roving::blocking_async(|| GO.wait()));
            panic!("bad input");
        });
        assert_eq!(message, "bad input");
    });
}

#[test]
fn a_neighbour_that_is_unwinding_does_not_cut_the_shutdown_short() {
    isolated(ONE_WORKER, || {
        static FINISHED: AtomicBool = AtomicBool::new(false);
        static SHUTTING_DOWN: Event = Event::new();
        let runtime = Runtime::new().unwrap();
        roving::spawn(|| {
            let _cleanup = OnDrop(|| SHUTTING_DOWN.wait());
            panic!("unjoined");
        });
        roving::spawn(|| {
            roving::sleep(1500 * MILLISECOND);
            FINISHED.store(true, Relaxed);
        });
        eventually(thread::panicking);
        SHUTTING_DOWN.set();
        drop(runtime);
        assert!(FINISHED.load(Relaxed));
    });
}

#[test]
fn a_neighbour_that_is_unwinding_leaves_offloaded_calls_their_runtime() {
    isolated(ONE_WORKER, || {
        static SHUTTING_DOWN: Event = Event::new();
        let runtime = Runtime::new().unwrap();
        roving::spawn(|| {
            let _cleanup = OnDrop(|| SHUTTING_DOWN.wait());
            panic!("unjoined");
        });
        let late = roving::blocking_async(|| {
            SHUTTING_DOWN.wait();
            thread::sleep(200 * MILLISECOND);
            roving::spawn(|| 7).join().unwrap()
        });
        eventually(thread::panicking);
        SHUTTING_DOWN.set();
        drop(runtime);
        assert_eq!(roving::block_on(late).unwrap(), 7);
    });
}

#[test]
fn an_offloaded_call_can_have_a_runtime_of_its_own() {
    isolated(BACKENDS, || {
        let whole_life = || Runtime::new().map(|_runtime| roving::spawn(use_every_service).join().unwrap());
        roving::block_on(roving::blocking_async(whole_life)).unwrap().unwrap();
    });
}

#[test]
fn a_runtime_that_is_dropped_in_the_callback_of_a_wait_keeps_running() {
    thread_local!(static RUNTIME: Cell<Option<Runtime>> = const { Cell::new(None) });
    struct ShutsDown;
    impl Wake for ShutsDown {
        fn wake(self: Arc<Self>) {
            drop(RUNTIME.take());
        }
    }
    let in_a_write = || {
        let (_reader, writer) = io::pipe().unwrap();
        let writer = Polled::new(writer).unwrap();
        writer.set_write_timeout(Some(MILLISECOND)).unwrap();
        let outcome = writer.write_with(|_| {
            drop(RUNTIME.take());
            Err::<(), _>(io::ErrorKind::WouldBlock.into())
        });
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::TimedOut);
    };
    // The condvar's wait unlocks the mutex, which wakes a task.
    let in_a_waker = || {
        let (mutex, waker) = (Mutex::new(()), Waker::from(Arc::new(ShutsDown)));
        let (mut guard, mut task) = (mutex.lock(), pin!(mutex.lock_async()));
        assert!(task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        assert!(Condvar::new().wait_for(&mut guard, MILLISECOND).timed_out());
    };
    let in_progress = || {
        let progress = Progress::new(|| {
            drop(RUNTIME.take());
            0
        });
        assert!(WaitSync::new(1).all().polling(&progress).wait_for(MILLISECOND).is_none());
    };
    let scenario = || {
        RUNTIME.set(Some(Runtime::new().unwrap()));
        match &*env::var("CALLBACK").unwrap() {
            "write" => in_a_write(),
            "waker" => in_a_waker(),
            _ => in_progress(),
        }
        assert!(RUNTIME.take().is_none() && roving::is_primary());
        assert_eq!(roving::spawn(|| 7).join().unwrap(), 7);
    };
    observed(&["CALLBACK=write", "CALLBACK=waker", "CALLBACK=progress"], scenario, |ended| {
        ended.assert_completed();
        assert_mentions(&ended.output, &["callbacks of a wait", "keeps running"]);
    });
}

#[test]
fn a_wait_that_a_panic_has_left_does_not_prevent_the_shutdown() {
    isolated(ONE_WORKER, || {
        let runtime = Runtime::new().unwrap();
        assert_eq!(panic_of(|| roving::block_on(async { panic!("in a poll") })), "in a poll");
        drop(runtime);
        assert!(!Runtime::is_running());
    });
}
