//! What a dump says.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving::Runtime;
use roving::diagnosis::{counters, dump};
use roving::sync::{Condvar, Event, Mutex};

use super::{AWKWARD, Stderr, named, section};
use crate::support::*;

static LOCK: Mutex<()> = Mutex::new(());
static FLAG: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
static GO: Event = Event::new();

#[inline(never)]
fn wants_the_lock() {
    drop(LOCK.lock());
}

#[inline(never)]
fn awaits_the_flag() {
    FLAG.1.wait_while(&mut FLAG.0.lock(), |flag| !*flag);
}

#[inline(never)]
fn naps() {
    while !GO.is_set() {
        roving::sleep(1000 * MILLISECOND);
    }
}

#[inline(never)]
fn keeps_yielding() {
    while !GO.is_set() {
        roving::yield_now();
    }
}

#[test]
fn every_ult_is_listed_with_its_name_reason_and_backtrace() {
    in_runtime(&["ROVING_WORKERS=1", "ROVING_WORKERS=2 ROVING_SWITCH=corosensei"], || {
        let guard = LOCK.lock();
        let locker = named("locker", wants_the_lock);
        named("joiner", move || locker.join().unwrap());
        named(AWKWARD, awaits_the_flag);
        named("sleeper", naps);
        named("yielder", keeps_yielding);
        roving::yield_now();
        roving::sleep(300 * MILLISECOND);
        named("late", || ());

        let text = dump();
        let mutex = format!("for mutex {:p}, held by ULT \"main\"", &raw const LOCK);
        assert_mentions(&text, &["roving: dump of 7 ULTs"]);
        assert_mentions(section(&text, "\"locker\""), &["on worker 0: waiting", &mutex, "wants_the_lock", "dumps.rs:"]);
        let frames: Vec<_> = section(&text, "\"locker\"").lines().skip(1).map(str::to_owned).collect();
        assert!(
            matches!(&frames[..], [call, caller] if call.contains("lock") && caller.contains("wants_the_lock")),
            "{text}"
        );
        assert_mentions(section(&text, "\"joiner\""), &["the end of ULT \"locker\", which waits", &mutex]);
        assert_mentions(section(&text, &format!("{AWKWARD:?}")), &["for condvar 0x", "awaits_the_flag"]);
        assert_mentions(section(&text, "\"sleeper\""), &["for sleep", "naps"]);
        assert_mentions(section(&text, "\"yielder\""), &["ready", "keeps_yielding"]);
        assert_mentions(section(&text, "\"late\""), &["not started"]);
        assert_mentions(section(&text, "\"main\""), &["running", "every_ult_is_listed"]);
        assert!(text.lines().all(|line| line.starts_with("roving: ") && !line.contains(char::is_control)));
        let waited: f64 = section(&text, "\"locker\"").split(' ').nth(7).unwrap().parse().unwrap();
        assert!((0.3..120.0).contains(&waited), "{text}");

        drop(guard);
        GO.set();
        *FLAG.0.lock() = true;
        FLAG.1.notify_all();
    });
}

#[test]
fn a_crowd_is_folded_and_the_odd_one_stands_out() {
    in_runtime(&["ROVING_WORKERS=1 OMPI_COMM_WORLD_RANK=3"], || {
        let own: &[Event] = (0..500).map(|_| Event::new()).collect::<Vec<_>>().leak();
        let waits_for = |name: &str, event: &'static Event| drop(named(name, move || event.wait()));
        (0..10_000).for_each(|number| waits_for(&format!("cell {number}"), &GO));
        waits_for("odd", &GO);
        own.iter().for_each(|event| waits_for("private", event));
        while counters().parks < 10_501 {
            roving::yield_now();
        }

        let text = dump();
        assert_mentions(&text, &["10502 ULTs", "10000 like ULT \"cell ", "500 like ULT \"private\"", "499 of them"]);
        assert!(text.find("ULT \"odd\"").unwrap() < text.find("10000 like").unwrap());
        assert!(text.lines().count() < 100 && text.lines().all(|line| line.starts_with("roving[rank 3]: ")), "{text}");
        own.iter().chain([&GO]).for_each(|event| _ = event.set());
    });
}

#[test]
fn the_signal_prints_a_dump_while_the_only_worker_is_stuck() {
    isolated(&["ROVING_WORKERS=1 ROVING_DUMP_SIGNAL=usr1"], || {
        // SAFETY: only sets a disposition.
        let ignore = || unsafe { libc::signal(libc::SIGUSR1, libc::SIG_IGN) };
        ignore();
        let (stderr, runtime) = (Stderr::capture(), Runtime::new().unwrap());
        named("patient", || GO.wait());
        roving::yield_now();
        // SAFETY: the runtime handles it.
        unsafe { libc::raise(libc::SIGUSR1) };
        stderr.await_words(&["dump of 2 ULTs", "\"patient\" on worker 0: waiting", "\"main\" on worker 0: running"]);
        GO.set();
        drop(runtime);
        assert_eq!((ignore(), process::threads_named("roving-watchdog")), (libc::SIG_IGN, 0));
    });
}

#[test]
fn dumps_leave_a_busy_program_unharmed() {
    in_runtime(SWITCHES, || {
        static DONE: AtomicBool = AtomicBool::new(false);
        let dumper = std::thread::spawn(|| {
            (0..30).for_each(|_| assert_mentions(dump(), &["\"main\""]));
            DONE.store(true, Relaxed);
        });
        while !DONE.load(Relaxed) {
            let total = Box::new(Mutex::new(0));
            let add = || {
                let mut total = total.lock();
                roving::yield_now();
                *total += 1;
            };
            roving::scope(|scope| (0..40).for_each(|_| drop(scope.spawn(add))));
            assert_eq!(total.into_inner(), 40);
        }
        dumper.join().unwrap();
    });
}
