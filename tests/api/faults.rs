//! What the system can refuse or interrupt. Each ends in a clear error, and leaves the runtime usable.

use std::io::{Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;
use std::{io, thread};

use roving::component::Outcome;
use roving::io::Polled;
use roving::sync::Event;
use roving::{Builder, ErrorKind, Runtime, SpawnError};

use crate::support::inject::{allow_threads, pretend_old_kernel};
use crate::support::process::{address_space, set_limit, threads};
use crate::support::*;

#[test]
fn an_exhausted_address_space_fails_a_spawn_until_stacks_come_back() {
    in_runtime(&[GUARDS, &["ROVING_THREADS=pthread"]].concat(), || {
        static GO: Event = Event::new();
        let spawn = || Builder::new().stack_size(256 << 20).spawn(|| GO.wait());
        set_limit(libc::RLIMIT_AS, address_space() + (2 << 30));
        let mut parked = Vec::new();
        let error = loop {
            match spawn() {
                Ok(handle) => parked.push(handle),
                Err(error) => break error,
            }
        };
        assert!(matches!(error, SpawnError::Resources(_)) && !parked.is_empty(), "{error}");
        assert_mentions(error, &["address space", "ulimit -v"]);
        GO.set();
        parked.into_iter().for_each(|handle| handle.join().unwrap());
        eventually(|| spawn().is_ok_and(|handle| handle.join().is_ok()));
    });
}

#[test]
fn a_start_with_no_address_space_fails_and_a_later_one_works() {
    isolated(GUARDS, || {
        set_limit(libc::RLIMIT_AS, address_space() + (512 << 10));
        let refused = Runtime::new();
        set_limit(libc::RLIMIT_AS, u64::MAX);
        assert_mentions(refused.unwrap_err(), &["address space"]);
        let _runtime = Runtime::new().unwrap();
        roving::spawn(|| ()).join().unwrap();
    });
}

#[test]
fn a_start_that_gets_only_some_of_its_threads_fails_and_ends_them() {
    isolated(&["ROVING_WORKERS=5"], || {
        let before = threads().len();
        allow_threads(2);
        let error = Runtime::new().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Resources);
        assert_mentions(error, &["ROVING_WORKERS=5", "temporarily unavailable"]);
        eventually(|| threads().len() == before);

        allow_threads(1);
        let error = Runtime::builder().workers(2).set("ROVING_STALL_TIMEOUT", 30).start().unwrap_err();
        assert_mentions(error, &["cannot start", "watchdog"]);
        eventually(|| threads().len() == before);
        let _runtime = Runtime::builder().workers(1).start().unwrap();
        roving::spawn(|| ()).join().unwrap();
    });
}

#[test]
fn with_no_thread_to_be_had_each_service_says_so_and_recovers() {
    in_runtime(ONE_WORKER, || {
        let (reader, mut writer) = io::pipe().unwrap();
        let mut reader = Polled::new(reader).unwrap();
        allow_threads(0);
        assert_mentions(roving::spawn_service("progress", || ()).unwrap_err(), &["cannot start", "progress"]);
        assert_mentions(roving::try_blocking(|| ()).unwrap_err(), &["cannot start", "offload"]);
        assert_mentions(panic_of(|| roving::blocking(|| ())), &["cannot start", "offload"]);
        assert_mentions(roving::block_on(roving::blocking_async(|| ())).unwrap_err(), &["cannot start", "offload"]);
        assert_mentions(panic_of(|| roving::compute(|| ())), &["cannot start", "compute"]);
        assert_mentions(reader.read(&mut [0]).unwrap_err(), &["cannot start", "reactor"]);
        assert_mentions(roving::diagnosis::dump(), &["no thread could be started"]);

        allow_threads(2);
        roving::spawn(move || roving::blocking(|| writer.write_all(b"x").unwrap()));
        assert_eq!(reader.read(&mut [0]).unwrap(), 1);
        allow_threads(1);
        assert_eq!(roving::compute(|| 1), 1);
    });
}

#[test]
fn with_no_thread_to_be_had_a_spawn_on_pthread_says_so() {
    in_runtime(&["ROVING_THREADS=pthread"], || {
        allow_threads(0);
        assert_mentions(Builder::new().spawn(|| ()).unwrap_err(), &["no thread", "ulimit -u"]);
        allow_threads(1);
        roving::spawn(|| ()).join().unwrap();
    });
}

#[test]
fn a_kernel_without_guard_regions_gets_mprotect_unless_that_is_excluded() {
    isolated(DEFAULTS, || {
        pretend_old_kernel();
        let error = Runtime::builder().set("ROVING_GUARD", "madvise").start().unwrap_err();
        assert_mentions(error, &["ROVING_GUARD", "Linux 6.13", "mprotect is excluded"]);

        let runtime = Runtime::new().unwrap();
        let guard = runtime.components().iter().find(|family| family.setting() == "ROVING_GUARD").unwrap();
        assert_eq!(guard.winner(), "mprotect");
        assert!(matches!(guard.candidates()[0].outcome, Outcome::Unusable(_)));
        roving::spawn(|| ()).join().unwrap();
    });
}

#[test]
fn signals_end_no_wait_early_and_lose_no_wake_up() {
    in_runtime(BACKENDS, || {
        static CAUGHT: AtomicUsize = AtomicUsize::new(0);
        static DONE: AtomicBool = AtomicBool::new(false);
        extern "C" fn count(_: libc::c_int) {
            CAUGHT.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler touches one atomic. With no flags, interrupted calls fail and do not restart.
        unsafe {
            let action = libc::sigaction { sa_sigaction: count as *const () as usize, ..std::mem::zeroed() };
            libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
        }
        let storm = thread::spawn(|| {
            while !DONE.load(Relaxed) {
                for task in std::fs::read_dir("/proc/self/task").unwrap().flatten() {
                    let task: libc::pid_t = task.file_name().to_str().unwrap().parse().unwrap();
                    // SAFETY: it can reach only a thread of this process, all of which handle or block the signal.
                    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), task, libc::SIGUSR1) };
                }
                thread::yield_now();
            }
        });

        let (reader, mut writer) = io::pipe().unwrap();
        let reading = roving::spawn(|| Polled::new(reader).unwrap().read(&mut [0]).unwrap());
        let waiting = roving::spawn(move || {
            while CAUGHT.load(Relaxed) < 1000 {
                let start = Instant::now();
                roving::sleep(5 * MILLISECOND);
                assert!(!Event::new().wait_for(5 * MILLISECOND));
                // Not `thread::sleep`, which each signal lengthens by the timer's slack.
                roving::blocking(|| roving::sleep(5 * MILLISECOND));
                assert!(start.elapsed() >= 15 * MILLISECOND);
            }
            writer.write_all(b"x").unwrap();
        });
        assert_eq!(reading.join().unwrap(), 1);
        waiting.join().unwrap();
        DONE.store(true, Relaxed);
        storm.join().unwrap();
    });
}
