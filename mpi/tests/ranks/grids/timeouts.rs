//! A receive that gives up.

use std::time::{Duration, Instant};

use roving_mpi::{Any, null_rank};

use super::at_every_level;

#[test]
fn a_receive_that_times_out_leaves_its_buffer_and_its_message() {
    at_every_level(2, |world| {
        let (peer, timeout, start) = (1 - world.rank(), Duration::from_millis(30), Instant::now());
        let (mut first, mut second) = ([0; 2], [0; 2]);
        assert!(world.recv_timeout(&mut first, Any, Any, timeout).unwrap().is_none());
        assert!(start.elapsed() >= timeout);

        // This ULT runs only if the receive gives up the worker.
        let sender = world.clone();
        world.barrier().unwrap();
        roving::spawn_local(move || sender.send(&5, peer, 4).unwrap());
        let status = world.recv_timeout(&mut second, Any, Any, Duration::MAX).unwrap().unwrap();
        assert_eq!((first, second, status.source(), status.tag()), ([0, 0], [5, 0], peer, 4));

        world.barrier().and(world.send(&6, peer, 4)).and(world.probe(peer, 4)).unwrap();
        assert!(world.recv_timeout(&mut second, peer, 4, Duration::ZERO).unwrap().is_some() && second == [6, 0]);
        let status = world.recv_timeout(&mut first, null_rank(), 0, Duration::ZERO).unwrap().unwrap();
        assert_eq!(status.source(), null_rank());
        assert!(world.recv_timeout(&mut first, 2, 0, timeout).is_err());

        let (long, mut room) = (world.isend(vec![7; 100_000], peer, 5).unwrap(), vec![0; 100_000]);
        let error = world.recv_timeout(&mut room[..50_000], peer, 5, Duration::MAX).unwrap_err();
        assert!(error.to_string().to_lowercase().contains("truncat") && room[50_000..] == [0; 50_000], "{error}");
        long.wait().unwrap();
    });
}

#[test]
fn messages_that_race_with_timeouts_all_come_in_order() {
    at_every_level(2, |world| {
        let message = |nth: u64| vec![nth + 1; if nth.is_multiple_of(10) { 20_000 } else { 1 }];
        let mut buffer = vec![0; 20_000];
        for nth in 0..300 {
            if world.rank() == 0 {
                roving::sleep(Duration::from_micros(nth % 50));
                world.ssend(&message(nth), 1, 0).unwrap();
                continue;
            }
            while world.recv_timeout(&mut buffer, 0, 0, Duration::from_micros(nth % 7 * 10)).unwrap().is_none() {
                assert_eq!(buffer[0], nth);
            }
            assert!(buffer.starts_with(&message(nth)));
        }
    });
}
