//! `block_on`, and one wait over several things.

use std::future::{pending, poll_fn, ready};
use std::io::{self, Write};
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Instant;

use roving::io::Interest;
use roving::sync::{Condvar, Event, Mutex, channel};
use roving::{ErrorKind, Runtime, block_on, first};

use crate::support::*;

#[test]
fn block_on_lets_the_ult_that_it_waits_for_run() {
    in_runtime(BACKENDS, || assert_eq!(block_on(async { roving::spawn(|| 42).await.unwrap() }), 42));
}

#[test]
fn futures_that_never_really_wait_starve_nobody() {
    in_runtime(ONE_WORKER, || {
        let neighbour = roving::spawn(|| ());
        while !neighbour.is_finished() {
            block_on(ready(()));
        }
        let neighbour = roving::spawn(|| ());
        block_on(poll_fn(|context| {
            context.waker().wake_by_ref();
            if neighbour.is_finished() { Poll::Ready(()) } else { Poll::Pending }
        }));
    });
}

#[test]
fn blocking_inside_a_poll_is_refused_with_the_cure() {
    in_runtime(BACKENDS, || {
        let (mutex, condvar, (_sender, receiver)) = (Mutex::new(()), Condvar::new(), channel::unbounded::<()>());
        let calls: [&dyn Fn(); 5] = [
            &|| _ = receiver.recv(),
            &|| condvar.wait(&mut mutex.lock()),
            &|| roving::sleep(NEVER),
            &|| roving::blocking(|| ()),
            &|| block_on(pending()),
        ];
        for call in calls {
            assert_mentions(panic_of(|| block_on(async { call() })), &["inside an async poll", ".await"]);
        }
        assert!(!mutex.is_locked());
        assert_eq!(block_on(async { Runtime::new() }).unwrap_err().kind(), ErrorKind::InsidePoll);
        roving::spawn(|| ()).join().unwrap();
    });
}

#[test]
fn a_mutex_that_a_poll_would_never_get_is_refused_in_the_end() {
    in_runtime(ONE_WORKER, || {
        static MUTEX: Mutex<()> = Mutex::new(());
        static RELEASE: Event = Event::new();
        roving::spawn(|| drop((MUTEX.lock(), RELEASE.wait())));
        eventually(|| MUTEX.is_locked());
        assert_mentions(panic_of(|| block_on(async { MUTEX.lock() })), &["inside an async poll", "mutex"]);
        RELEASE.set();
        drop(MUTEX.lock());
    });
}

#[test]
fn each_kind_of_thing_can_be_first_and_the_losers_lose_nothing() {
    in_runtime(BACKENDS, || {
        let ((sender, receiver), (reader, writer)) = (channel::unbounded(), io::pipe().unwrap());
        let event = Event::new();
        let race = |timeout, cause: &(dyn Fn() + Sync)| {
            roving::scope(|scope| {
                scope.spawn(|| (roving::sleep(MILLISECOND), cause()));
                first()
                    .or(receiver.recv_async(), Result::unwrap)
                    .or(event.wait_async(), |()| "future")
                    .or(roving::io::ready(&reader, Interest::READ), |_| "descriptor")
                    .wait_for(timeout)
            })
        };
        let start = Instant::now();
        assert_eq!(race(5 * MILLISECOND, &|| ()), None);
        assert!(start.elapsed() >= 5 * MILLISECOND);
        assert_eq!(race(NEVER, &|| sender.send("channel").unwrap()), Some("channel"));
        assert_eq!(race(NEVER, &|| (&writer).write_all(b"x").unwrap()), Some("descriptor"));
        event.set();
        assert_eq!(race(NEVER, &|| ()), Some("future"));
    });
}

#[test]
fn no_message_is_lost_when_channels_and_a_deadline_race() {
    in_runtime(BACKENDS, || {
        let [(left, from_left), (right, from_right)] = [0, 2].map(channel::bounded);
        roving::scope(|scope| {
            for sender in [&left, &right] {
                scope.spawn(|| (0..1000).for_each(|number| sender.send(number).unwrap()));
            }
            let mut expected = [0, 0];
            while expected != [1000, 1000] {
                let either =
                    first().or(from_left.recv_async(), |sent| (0, sent)).or(from_right.recv_async(), |sent| (1, sent));
                if let Some((side, sent)) = either.wait_for(MILLISECOND / 200) {
                    assert_eq!(sent, Ok(expected[side]));
                    expected[side] += 1;
                }
            }
        });
    });
}

#[test]
fn losers_are_dropped_on_return_unless_they_were_lent() {
    isolated(DEFAULTS, || {
        let dropped = AtomicBool::new(false);
        let witness = OnDrop(|| dropped.store(true, Relaxed));
        let (sender, receiver) = channel::unbounded();
        let mut kept = pin!(receiver.recv_async());
        let race = first().or(async move { (pending::<()>().await, witness) }, |_| 1).or(kept.as_mut(), |_| 2);
        assert_eq!(race.or(ready(()), |()| 3).wait_until(Instant::now()), Some(3));
        assert!(dropped.load(Relaxed));
        sender.send("later").unwrap();
        assert_eq!(block_on(kept), Ok("later"));
    });
}
