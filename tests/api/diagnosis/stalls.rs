//! The watchdog names each planted culprit once, and is otherwise silent.

use std::io::{Read, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use roving::io::{Interest, ready};
use roving::sync::{Barrier, Condvar, Event, Mutex, Progress, RwLock, WaitLabel, WaitSync};
use roving::{Builder, Runtime};

use super::{Stderr, named, section};
use crate::support::*;

const TIMEOUT: Duration = Duration::from_millis(200);

/// Runs `program`, while a foreign thread waits for `words`, gives the watchdog time to repeat itself, and then passes
/// what was printed to `check`. The process ends there, since the program may never.
fn watched(workers: usize, program: fn(), words: &'static [&str], check: fn(&str)) {
    let scenario = || {
        let stderr = Stderr::capture();
        let _runtime = Runtime::builder().workers(workers).set("ROVING_STALL_TIMEOUT", "200ms").start().unwrap();
        thread::spawn(move || {
            stderr.await_words(words);
            thread::sleep(4 * TIMEOUT);
            check(&stderr.text());
            drop(stderr);
            std::process::exit(0);
        });
        program();
        roving::sleep(NEVER);
    };
    observed(DEFAULTS, scenario, |ended| ended.assert_succeeded());
}

#[track_caller]
fn assert_once(text: &str, words: &str) {
    assert_eq!(text.matches(words).count(), 1, "{words:?} in:\n{text}");
}

#[test]
fn a_lock_cycle_is_called_a_deadlock() {
    let program = || {
        static LOCKS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
        static BOTH_HOLD: Barrier = Barrier::new(2);
        let cross = |first: usize| move || drop((LOCKS[first].lock(), BOTH_HOLD.wait(), LOCKS[1 - first].lock()));
        Builder::new().name("east").spawn_on(1, cross(0)).unwrap();
        named("west", cross(1)).join().unwrap();
    };
    watched(2, program, &["deadlock", "dump of"], |text| {
        assert_once(text, "stall: deadlock in a cycle of 2 ULTs");
        assert!(!text.contains("no wait has ended"), "{text}");
        for (waiter, holder) in [("east", "west"), ("west", "east")] {
            let edge = text.lines().find(|line| line.contains(&format!("\"{waiter}\" waits for mutex"))).unwrap();
            assert!(edge.ends_with(&format!("held by ULT \"{holder}\"")), "{text}");
        }
    });
}

#[test]
fn a_cycle_through_a_rwlock_and_a_join_is_found_while_others_make_progress() {
    let program = || {
        static TABLE: RwLock<()> = RwLock::new(());
        named("heartbeat", || eventually(|| false));
        let _writing = TABLE.write();
        named("reader", || drop(TABLE.read())).join().unwrap();
    };
    watched(1, program, &["deadlock", "dump of"], |text| {
        assert_once(text, "deadlock");
        assert_mentions(
            text,
            &["\"main\" waits for the end of ULT \"reader\"", "\"reader\" waits for rwlock, to read"],
        );
    });
}

#[inline(never)]
fn spins() {
    static STOP: AtomicBool = AtomicBool::new(false);
    while !STOP.load(Relaxed) {
        std::hint::spin_loop();
    }
}

#[inline(never)]
fn sleeps_in_the_kernel() {
    // SAFETY: it takes no pointer. It returns if a signal interrupts it.
    unsafe { libc::sleep(3600) };
    panic!("the watchdog interrupted a system call");
}

#[test]
fn a_spinner_and_a_ult_in_a_system_call_are_named_while_every_worker_is_stuck() {
    let program = || {
        Builder::new().name("sleeper").spawn_on(1, sleeps_in_the_kernel).unwrap();
        named("spinner", spins).join().unwrap();
    };
    watched(2, program, &["hogged", "blocked", "spins at", "sleeps_in_the_kernel at"], |text| {
        assert_once(text, "stall: ULT \"spinner\" has hogged worker 0");
        assert_once(text, "stall: ULT \"sleeper\" has blocked worker 1");
        assert_mentions(text, &["in system call"]);
    });
}

#[test]
fn the_primary_ult_is_named_once_it_holds_another_up() {
    let program = || {
        named("starved", || ());
        thread::sleep(NEVER);
    };
    watched(1, program, &["stall", "the_primary_ult_is_named"], |text| {
        assert_once(text, "stall: ULT \"main\" has blocked worker 0");
    });
}

#[test]
fn polling_inside_a_wait_counts_as_waiting() {
    let program = || {
        let progress: &Progress = Box::leak(Box::new(Progress::new(|| 0)));
        let poll = move || _ = WaitSync::new(1).all().polling(progress).wait();
        named("follower", poll);
        named("poller", poll).join().unwrap();
    };
    watched(1, program, &["no wait has ended", "\"poller\" on", "\"follower\" on"], |text| {
        assert_once(text, "no wait has ended");
        assert_mentions(text, &["with 2 ULTs waiting"]);
        assert_mentions(section(text, "\"main\""), &["the end of ULT \"poller\", which waits for wait_sync"]);
    });
}

#[test]
fn a_labelled_wait_shows_its_text_on_one_line_and_its_numbers() {
    static RECEIVE: WaitLabel = WaitLabel::new("a peer's \"reply\"");
    static UNRULY: WaitLabel = WaitLabel::new("{0} %s\nroving: \u{1b}[2J");

    let program = || {
        let progress: &Progress = Box::leak(Box::new(Progress::new(|| 0)));
        named("unruly", || _ = WaitSync::new(1).all().labelled(&UNRULY, []).wait());
        named("sleeper", || _ = WaitSync::new(1).any().labelled(&RECEIVE, [5]).wait());
        let poll = move || _ = WaitSync::new(1).all().labelled(&RECEIVE, [3, -1]).polling(progress).wait();
        named("poller", poll).join().unwrap();
    };
    watched(1, program, &["no wait has ended", "\"poller\" on", "\"sleeper\" on", "\"unruly\" on"], |text| {
        assert_mentions(section(text, "\"main\""), &["which waits for a peer's \"reply\" (3, -1)\n"]);
        assert_mentions(text, &["for a peer's \"reply\" (5)\n", "for {0} %s\\nroving: \\u{1b}[2J\n"]);
    });
}

#[test]
fn a_future_that_has_had_its_input_and_is_then_stuck_is_a_stall() {
    let program = || {
        let (reader, mut writer) = std::io::pipe().unwrap();
        named("writer", move || (roving::sleep(TIMEOUT / 4), writer.write_all(b"x").unwrap()).1);
        roving::block_on(async { (ready(&reader, Interest::READ).await.unwrap(), Event::new().wait_async().await) });
    };
    watched(1, program, &["no wait has ended", "dump of"], |text| {
        assert_mentions(section(text, "\"main\""), &["for future"]);
    });
}

#[test]
fn ults_that_only_sleep_or_time_out_hide_no_stall() {
    let program = || {
        let (beat, progress): (_, &Progress) = (5 * MILLISECOND, Box::leak(Box::new(Progress::new(|| 0))));
        let (lock, never) = (Mutex::new(()), Condvar::new());
        named("sleeper", move || {
            loop {
                roving::sleep(beat)
            }
        });
        named("timer", move || {
            loop {
                never.wait_for(&mut lock.lock(), beat);
            }
        });
        named("poller", move || while WaitSync::new(1).all().polling(progress).wait_for(beat).is_none() {});
        named("stuck", || Event::new().wait()).join().unwrap();
    };
    watched(1, program, &["no wait has ended", "\"stuck\" on"], |text| assert_once(text, "no wait has ended"));
}

#[test]
fn a_long_wait_is_no_stall_while_input_keeps_coming() {
    isolated(&["ROVING_WORKERS=1 ROVING_STALL_TIMEOUT=0.5"], || {
        let (stderr, _runtime, done) = (Stderr::capture(), Runtime::new().unwrap(), Event::new());
        let (reader, mut writer) = std::io::pipe().unwrap();
        let write = move || (0..60).for_each(|_| (thread::sleep(20 * MILLISECOND), writer.write_all(b"x").unwrap()).1);
        thread::spawn(write);
        roving::scope(|scope| {
            scope.spawn(|| done.wait());
            assert_eq!(roving::io::Polled::new(reader).unwrap().read_to_end(&mut Vec::new()).unwrap(), 60);
            done.set();
        });
        assert_eq!(stderr.text(), "");
    });
}

#[test]
fn a_panic_that_nobody_has_joined_is_reported_with_the_stall() {
    isolated(&["ROVING_WORKERS=1 ROVING_STALL_TIMEOUT=0.1"], || {
        let (stderr, go) = (Stderr::capture(), Event::new());
        let _plain_hook = std::panic::take_hook();
        let _runtime = Runtime::new().unwrap();
        let _failed = named("producer", || panic!("bad\n\u{1b}[2Jinput"));
        thread::scope(|threads| {
            threads.spawn(|| (stderr.await_words(&["dump of"]), go.set()));
            go.wait();
        });
        assert_mentions(stderr.text(), &["ago, ULT \"producer\" panicked at", ": bad \\u{1b}[2Jinput\n"]);
    });
}

#[test]
fn a_second_stall_is_reported_too() {
    isolated(&["ROVING_WORKERS=1 ROVING_STALL_TIMEOUT=0.1"], || {
        let (stderr, _runtime) = (Stderr::capture(), Runtime::new().unwrap());
        for name in ["first", "second"] {
            let go = Event::new();
            thread::scope(|threads| {
                threads.spawn(|| (stderr.await_words(&[&format!("\"{name}\" on worker 0: waiting")]), go.set()));
                roving::scope(|scope| drop(Builder::new().name(name).spawn_scoped(scope, || go.wait())));
            });
        }
        assert_eq!(stderr.text().matches("no wait has ended").count(), 2);
    });
}

#[test]
fn idling_sleeps_and_io_are_no_stall() {
    isolated(&["ROVING_WORKERS=2 ROVING_STALL_TIMEOUT=0.5"], || {
        let (stderr, runtime) = (Stderr::capture(), Runtime::new().unwrap());
        let long = 1200 * MILLISECOND;
        thread::sleep(long);

        let (reader, mut writer) = std::io::pipe().unwrap();
        let mut reader = roving::io::Polled::new(reader).unwrap();
        let reading = roving::spawn(move || reader.read(&mut [0]).unwrap());
        let (quiet, _open) = std::io::pipe().unwrap();
        let input = || {
            roving::first().or(Event::new().wait_async(), drop).or(ready(&quiet, Interest::READ), drop).wait_for(long)
        };
        roving::scope(|scope| {
            scope.spawn(|| roving::spawn(move || roving::sleep(long)).join());
            scope.spawn(input);
            scope.spawn(|| roving::block_on(roving::blocking_async(move || thread::sleep(long))));
        });
        writer.write_all(b"x").unwrap();
        reading.join().unwrap();

        // Alone on its worker, it yields to nobody.
        named("polite", move || (0..24).for_each(|_| (thread::sleep(long / 24), roving::yield_now()).1));
        drop(runtime);
        assert_eq!(stderr.text(), "");
    });
}
