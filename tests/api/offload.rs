//! The offload pool and service threads.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::{Barrier, mpsc};
use std::{io, mem, ptr, thread};

use roving::sync::Event;

use crate::support::process::threads_named;
use crate::support::*;

#[test]
fn a_call_that_blocks_its_thread_may_borrow_and_holds_up_no_ult() {
    in_runtime(BACKENDS, || {
        let (mut reader, mut writer) = io::pipe().unwrap();
        roving::spawn(move || writer.write_all(b"hello").unwrap());
        let mut text = String::new();
        assert_eq!(roving::blocking(|| reader.read_to_string(&mut text)).unwrap(), 5);
        assert_eq!(text, "hello");
    });
}

#[test]
fn the_pool_grows_for_calls_that_wait_for_each_other_and_then_shrinks() {
    in_runtime(&["ROVING_WORKERS=1 ROVING_OFFLOAD_IDLE=20ms"], || {
        let all_inside = Barrier::new(200);
        for _ in 0..2 {
            roving::scope(|scope| (0..200).for_each(|_| drop(scope.spawn(|| roving::blocking(|| all_inside.wait())))));
            eventually(|| threads_named("roving-offload") == 0);
        }
    });
}

#[test]
fn calls_in_a_row_share_one_thread() {
    in_runtime(&["ROVING_WORKERS=1 ROVING_OFFLOAD_IDLE=1h"], || {
        let helper = || roving::blocking(|| thread::current().id());
        let first = helper();
        assert_ne!(first, thread::current().id());
        assert!((0..1000).all(|_| helper() == first));
    });
}

#[test]
fn distant_workers_have_threads_of_their_own_and_shutdown_ends_them_all() {
    isolated(&["ROVING_WORKERS=9 ROVING_OFFLOAD_IDLE=1h"], || {
        let runtime = roving::Runtime::new().unwrap();
        let helper_of =
            |worker| roving::spawn_on(worker, || roving::blocking(|| thread::current().id())).join().unwrap();
        let [first, neighbour, distant] = [0, 1, 8].map(helper_of);
        assert!(first == neighbour && first != distant);
        drop(runtime);
        eventually(|| threads_named("roving-offload") == 0);
    });
}

#[test]
fn no_call_is_lost_to_a_thread_that_is_timing_out() {
    in_runtime(&["ROVING_WORKERS=2 ROVING_OFFLOAD_IDLE=0", "ROVING_WORKERS=2 ROVING_OFFLOAD_IDLE=20us"], || {
        let callers = [(); 4].map(|()| roving::spawn(|| (0..300).map(|index| roving::blocking(|| index)).sum::<u32>()));
        assert_eq!(callers.map(|caller| caller.join().unwrap()), [44850; 4]);
    });
}

#[test]
fn a_panic_comes_back_to_the_caller_and_the_pool_lives_on() {
    in_runtime(BACKENDS, || {
        assert_eq!(panic_of(|| roving::blocking(|| panic!("first"))), "first");
        assert_eq!(panic_of(|| roving::block_on(roving::blocking_async(|| panic!("second")))), "second");
        let (release, released) = mpsc::channel();
        drop(roving::blocking_async(move || released.recv().map(|()| OnDrop(|| panic!("abandoned")))));
        release.send(()).unwrap();
        assert_eq!(roving::blocking(|| 3), 3);
    });
}

fn is_blocked(signal: libc::c_int) -> bool {
    // SAFETY: all zero is a valid set, which the call only fills in.
    unsafe {
        let mut mask = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
        libc::sigismember(&mask, signal) == 1
    }
}

fn block(signal: libc::c_int) {
    // SAFETY: all zero is the empty set, and the pointers are to it.
    unsafe {
        let mut mask = mem::zeroed();
        libc::sigaddset(&mut mask, signal);
        libc::pthread_sigmask(libc::SIG_BLOCK, &mask, ptr::null_mut());
    }
}

fn in_each_pool<T: Send + 'static>(call: fn() -> T) -> [T; 3] {
    [roving::blocking(call), roving::block_on(roving::blocking_async(call)).unwrap(), roving::compute(call)]
}

#[test]
fn a_process_that_a_call_starts_can_be_terminated() {
    in_runtime(BACKENDS, || {
        for mut child in in_each_pool(|| Command::new("sleep").arg("20").spawn().unwrap()) {
            // SAFETY: the process is our child, and has not been waited for.
            unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
            assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
        }
    });
}

#[test]
fn a_call_has_its_callers_signal_mask_and_an_idle_thread_takes_no_signal() {
    in_runtime(&["ROVING_WORKERS=1 ROVING_OFFLOAD_IDLE=1h"], || {
        let look = || [libc::SIGUSR1, libc::SIGUSR2].map(is_blocked);
        assert_eq!(in_each_pool(look), [[false, false]; 3]);
        block(libc::SIGUSR1);
        assert_eq!(in_each_pool(look), [[true, false]; 3]);

        // SAFETY: no precondition.
        for idle in in_each_pool(|| unsafe { libc::gettid() }) {
            // SAFETY: the thread is ours. If it took the signal, that would end the process.
            assert_eq!(unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), idle, libc::SIGUSR2) }, 0);
        }
        roving::sleep(50 * MILLISECOND);
    });
}

#[test]
fn a_service_thread_is_an_os_thread_and_joining_it_yields() {
    in_runtime(BACKENDS, || {
        let (mut reader, mut writer) = io::pipe().unwrap();
        let service = roving::spawn_service("listener", move || {
            reader.read_exact(&mut [0]).unwrap();
            (roving::is_ult(), roving::current_name())
        });
        roving::spawn(move || writer.write_all(b"x").unwrap());
        assert_eq!(service.unwrap().join().unwrap(), (false, Some("listener".into())));

        let failing = roving::spawn_service("failing", || panic!("lost")).unwrap();
        assert_eq!(message_of(roving::block_on(failing).unwrap_err()), "lost");
    });
}

#[test]
fn a_join_still_yields_while_the_services_thread_locals_are_dropped() {
    in_runtime(ONE_WORKER, || {
        static DROPPING: Event = Event::new();
        static ANSWERED: Event = Event::new();
        thread_local!(static LAST_WORDS: OnDrop<fn()> = OnDrop(|| {
            DROPPING.set();
            ANSWERED.wait();
        }));
        let service = roving::spawn_service("service", || LAST_WORDS.with(|_| ())).unwrap();
        DROPPING.wait();
        roving::spawn(|| ANSWERED.set());
        service.join().unwrap();
    });
}
