//! MPI beside sockets, channels and tokio.

#[path = "../../examples/tokio_server.rs"]
#[expect(dead_code, reason = "its `main` is not run")]
mod tokio_server;

use std::io::{self, Write};
use std::time::Duration;

use roving::io::Interest;
use roving::sync::channel;

use crate::job::Job;
use crate::support::on_runtime_first;

#[test]
fn the_tokio_server_answers_every_client() {
    on_runtime_first(Job::new(2), |mpi| {
        let total = tokio_server::run(&mpi.world()).unwrap();
        assert_eq!(total, (mpi.world().rank() == 0).then_some(200 * 201 * 401 / 6));
    });
}

#[test]
fn a_receive_that_lost_a_race_takes_no_later_message() {
    on_runtime_first(Job::new(2), |mpi| {
        let world = mpi.world();
        if world.rank() == 1 {
            world.barrier().unwrap();
            return world.send(&7, 0, 0).unwrap();
        }
        let ((sender, receiver), (reader, mut writer)) = (channel::unbounded(), io::pipe().unwrap());
        let race = |timeout| {
            roving::first()
                .or(world.irecv(vec![0], 1, 0).unwrap(), |received| received.unwrap().0[0])
                .or(receiver.recv_async(), Result::unwrap)
                .or(roving::io::ready(&reader, Interest::READ), |_| 2)
                .wait_for(timeout)
        };
        assert_eq!(race(Duration::from_millis(5)), None);
        roving::spawn({
            let sender = sender.clone();
            move || sender.send(1)
        });
        assert_eq!(race(Duration::MAX), Some(1));
        roving::scope(|scope| {
            scope.spawn(|| writer.write_all(b"x").unwrap());
            assert_eq!(race(Duration::MAX), Some(2));
        });
        io::Read::read_exact(&mut &reader, &mut [0]).unwrap();
        roving::scope(|scope| {
            scope.spawn(|| world.barrier().unwrap());
            assert_eq!(race(Duration::MAX), Some(7));
        });
    });
}

#[test]
fn a_receive_that_is_lent_to_each_race_loses_no_message() {
    on_runtime_first(Job::new(2), |mpi| {
        let world = mpi.world();
        for number in 0..200 {
            if world.rank() == 1 {
                world.ssend(&number, 0, 0).unwrap();
                continue;
            }
            let mut receive = world.irecv(vec![-1], 1, 0).unwrap().into_future();
            let race =
                || roving::first().or(&mut receive, |received| received.unwrap().0).wait_for(Duration::from_micros(5));
            assert_eq!(std::iter::repeat_with(race).flatten().next(), Some(vec![number]));
        }
    });
}
