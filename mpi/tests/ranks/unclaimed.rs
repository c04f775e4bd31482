//! Receives that are dropped after they have matched a message.

use std::task::{Context, Waker};
use std::time::Duration;

use roving::block_on;
use roving_mpi::{Any, Comm, ErrorKind, ThreadLevel, wait_any};

use crate::job::Job;
use crate::support::on_runtime;

/// Sends each value to this rank under its own number as the tag, into receives that are dropped, the last one first.
fn leave_unclaimed(world: &Comm, values: &[i32]) {
    let receives = Vec::from_iter(values.iter().map(|_| world.irecv([0; 4], Any, Any).unwrap()));
    values.iter().for_each(|&value| world.ssend(&value, 0, value).unwrap());
    receives.into_iter().rev().for_each(drop);
}

#[test]
fn every_kind_of_receive_and_probe_finds_them_in_order_at_every_level() {
    for level in [ThreadLevel::Funneled, ThreadLevel::Serialized, ThreadLevel::Multiple] {
        on_runtime(Job::new(1).env("ROVING_THREAD_LEVEL", level), |world| {
            leave_unclaimed(world, &[1, 2, 3, 4, 5, 6]);
            drop(world.isend(7, 0, 7).unwrap());
            assert!(world.try_probe(0, 8).unwrap().is_none());
            assert!(world.duplicate().unwrap().try_probe(Any, Any).unwrap().is_none());
            assert_eq!(world.probe(Any, Any).unwrap().tag(), 1);
            assert_eq!(block_on(world.probe_async(0, 2)).unwrap().count::<i32>(), Some(1));
            drop(world.irecv(0, Any, Any).unwrap());

            let mut roomy = [-1; 2];
            let status = world.recv(&mut roomy, 0, 3).unwrap();
            assert_eq!((roomy, status.source(), status.tag(), status.count::<i32>()), ([3, -1], 0, 3, Some(1)));
            assert_eq!(world.irecv(0, Any, Any).unwrap().wait().unwrap().0, 1);
            assert_eq!(world.recv_vec::<i32>(0, Any).unwrap().0, [2]);
            assert_eq!(block_on(world.recv_vec_async::<i32>(Any, Any)).unwrap().0, [4]);
            assert_eq!(block_on(world.irecv(0, 0, Any).unwrap().into_future()).unwrap().0, 5);
            assert_eq!([(); 2].map(|()| world.recv(&mut 0, Any, Any).unwrap().tag()), [6, 7]);
            assert!(world.try_probe(Any, Any).unwrap().is_none());
        });
    }
}

#[test]
fn a_receive_that_is_already_waiting_gets_one() {
    on_runtime(Job::new(1), |world| {
        let dropped = [1, 2].map(|tag| world.irecv(0, 0, tag).unwrap());
        let started = world.irecv(0, 0, 1).unwrap();
        roving::scope(|scope| {
            scope.spawn(|| assert_eq!(world.recv(&mut 0, Any, 2).unwrap().source(), 0));
            roving::yield_now();
            (1..=2).for_each(|tag| world.ssend(&tag, 0, tag).unwrap());
            drop(dropped);
        });
        assert_eq!(started.wait().unwrap().0, 1);
    });
}

#[test]
fn one_that_was_reported_is_gone_and_one_that_does_not_fit_is_an_error() {
    on_runtime(Job::new(1), |world| {
        let mut requests = [world.irecv(0, 0, 0).unwrap()];
        world.ssend(&1, 0, 0).unwrap();
        assert_eq!(wait_any(&mut requests), Ok(Some(0)));
        drop(requests);
        assert!(world.try_probe(Any, Any).unwrap().is_none());

        leave_unclaimed(world, &[1]);
        assert!(matches!(world.recv(&mut [0; 0], 0, 1).unwrap_err().kind(), ErrorKind::Mpi { .. }));
        assert!(world.try_probe(Any, Any).unwrap().is_none());
    });
}

#[test]
fn a_future_that_is_dropped_between_its_halves_loses_nothing() {
    on_runtime(Job::new(1), |world| {
        drop(world.isend(5, 0, 1).unwrap());
        // Too large to be buffered, so the send cannot end.
        let mut exchange = Box::pin(world.sendrecv_async(vec![0; 1 << 20], 0, 0, 0, 0, 1));
        for _ in 0..3 {
            assert!(exchange.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            roving::sleep(Duration::from_millis(1));
        }
        drop(exchange);
        assert_eq!(world.recv_vec::<i32>(0, 1).unwrap().0, [5]);
        world.recv_vec::<i32>(0, 0).unwrap();
    });
}

#[test]
fn receives_that_keep_losing_races_get_every_message_in_order() {
    const LONGEST: usize = 200_000;

    // Over TCP a long message is still on its way when its receive is dropped.
    for transport in ["shm", "tcp"] {
        on_runtime(Job::new(2).env("TRANSPORT", transport), |world| {
            for number in 0..100 {
                let message = vec![number; if number % 5 == 0 { LONGEST } else { 1 }];
                if world.rank() == 1 {
                    world.ssend(&message, 0, 0).unwrap();
                    continue;
                }
                let race = || {
                    let race = if number % 2 == 0 {
                        let receive = world.irecv(vec![-1; message.len()], Any, Any).unwrap();
                        roving::first().or(receive, Result::unwrap).wait_for(Duration::from_micros(5))
                    } else {
                        roving::first().or(world.recv_vec_async(1, 0), Result::unwrap).wait_for(Duration::ZERO)
                    };
                    race.map(|(received, _)| received)
                };
                assert!(std::iter::repeat_with(race).flatten().next().unwrap() == message, "message {number}");
            }
        });
    }
}

#[test]
fn tags_that_look_alike_are_told_apart_and_a_miss_hides_no_message() {
    on_runtime(Job::new(1), |world| {
        leave_unclaimed(world, &[1, 33, 2, 31]);
        for tag in [33, 2, 1, 31] {
            assert!(world.try_probe(0, tag + 64).unwrap().is_none());
            assert_eq!(world.recv_vec::<i32>(0, tag).unwrap().0, [tag]);
            assert!(world.try_probe(0, tag).unwrap().is_none());
        }
    });
}
