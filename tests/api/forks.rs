//! What a forked child gets from its parent's runtime.

use std::io::{self, Read, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving::io::Polled;
use roving::sync::Event;
use roving::{Builder, Runtime};

use crate::support::*;

/// Runs `body` in a forked child, and returns its wait status, which is zero if `body` returned.
fn in_forked_child(body: impl FnOnce()) -> i32 {
    let child = fork();
    if child == 0 {
        let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err();
        // SAFETY: ends the child without running its parent's exit handlers.
        unsafe { libc::_exit(panicked.into()) };
    }
    wait_for(child)
}

/// A child that hangs ends itself.
fn fork() -> libc::pid_t {
    // SAFETY: glibc keeps its allocator usable in the child, and the scenarios' other threads print nothing.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
        }
        child
    }
}

fn wait_for(child: libc::pid_t) -> i32 {
    let mut status = 0;
    // SAFETY: the pointer is to a live `int`.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    status
}

#[test]
fn a_forked_child_is_refused_everything_and_disturbs_nothing() {
    isolated(BACKENDS, || {
        static GO: Event = Event::new();
        let mut runtime = Some(Runtime::new().unwrap());
        let (reader, mut writer) = io::pipe().unwrap();
        let mut reader = Some(Polled::new(reader).unwrap());
        let mut waiting = vec![roving::spawn(|| GO.wait()), roving::spawn(|| GO.wait())];
        let service = || roving::spawn_service("parent's", || GO.wait());
        let mut services = vec![service().unwrap(), service().unwrap()];
        let mut offloaded = roving::blocking_async(|| GO.wait());
        use_every_service();

        let status = in_forked_child(|| {
            let refusals = [
                Runtime::new().unwrap_err().to_string(),
                Builder::new().spawn(|| ()).unwrap_err().to_string(),
                panic_of(|| waiting.pop().unwrap().join()),
                panic_of(|| roving::block_on(waiting.pop().unwrap())),
                service().unwrap_err().to_string(),
                panic_of(|| services.pop().unwrap().join()),
                panic_of(|| roving::block_on(services.pop().unwrap())),
                panic_of(|| roving::block_on(&mut offloaded)),
                roving::block_on(roving::blocking_async(|| ())).unwrap_err().to_string(),
                reader.take().unwrap().read(&mut [0]).unwrap_err().to_string(),
            ];
            assert_eq!(roving::compute(|| 6 * 7), 42);
            if roving::is_ult() {
                assert_mentions(panic_of(|| GO.wait()), &["cannot wait for event", "forked child"]);
            }
            refusals.iter().for_each(|refusal| assert_mentions(refusal, &["forked child", "exec"]));
            runtime = None;
        });
        assert_eq!(status, 0);

        let reading = roving::spawn(|| reader.unwrap().read(&mut [0]).unwrap());
        roving::sleep(10 * MILLISECOND);
        writer.write_all(b"x").unwrap();
        assert_eq!(reading.join().unwrap(), 1);
        GO.set();
    });
}

#[test]
fn a_forked_child_never_runs_its_parents_ults() {
    let scenario = || {
        static RAN: AtomicBool = AtomicBool::new(false);
        let _runtime = Runtime::new().unwrap();
        let forker = roving::spawn(|| {
            roving::spawn(|| RAN.store(true, Relaxed));
            let child = fork();
            if child == 0 {
                roving::yield_now();
                roving::sleep(MILLISECOND);
                eprintln!("ran in the child: {}", RAN.load(Relaxed));
            }
            child
        });
        assert_eq!(libc::WTERMSIG(wait_for(forker.join().unwrap())), libc::SIGABRT);
    };
    observed(ONE_WORKER, scenario, |ended| {
        ended.assert_completed();
        assert_mentions(&ended.output, &["ran in the child: false", "ended in the child"]);
    });
}

#[test]
fn a_forked_child_aborts_at_the_end_of_its_parents_scope() {
    let scenario = || {
        let (_runtime, go) = (Runtime::new().unwrap(), Event::new());
        roving::scope(|scope| {
            scope.spawn(|| go.wait());
            if let child @ 1.. = fork() {
                assert_eq!(libc::WTERMSIG(wait_for(child)), libc::SIGABRT);
                go.set();
            }
        });
    };
    observed(BACKENDS, scenario, |ended| {
        ended.assert_completed();
        assert_mentions(&ended.output, &["the ULTs of scope", "forked child"]);
    });
}

#[test]
fn a_child_forked_between_runtimes_starts_its_own() {
    isolated(BACKENDS, || {
        let cycle = || {
            let _runtime = Runtime::new().unwrap();
            roving::spawn(use_every_service).join().unwrap();
        };
        cycle();
        assert_eq!(in_forked_child(cycle), 0);
    });
}
