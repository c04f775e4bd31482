//! What the point-to-point calls and the waits give, and how a call fails.

use std::time::Duration;

use roving_mpi::rsmpi::ffi;
use roving_mpi::{Any, Error, ErrorKind, SystemOperation, wait_all, wait_any, wait_some};

use crate::job::on_ranks;
use crate::support::assert_error;

fn class(error: &Error) -> u32 {
    let ErrorKind::Mpi { class, .. } = error.kind() else { panic!("not one of MPI's errors: {error}") };
    class as u32
}

#[test]
fn messages_arrive_with_their_envelopes() {
    on_ranks(2, |mpi| {
        let world = mpi.world();
        let (me, peer) = (world.rank(), 1 - world.rank());
        let large: Vec<u32> = (0..300_000).collect();
        assert!(world.try_probe(Any, 99).unwrap().is_none());
        if me == 0 {
            world.send(&[1.5, 2.5], 1, 7).unwrap();
            world.ssend(&large, 1, 8).unwrap();
            world.send(&[0_u8; 0], 1, 9).unwrap();
        } else {
            let probed = world.probe(Any, Any).unwrap();
            assert_eq!((probed.source(), probed.tag(), probed.count::<f64>()), (0, 7, Some(2)));
            assert_eq!(world.try_probe(0, 7).unwrap().unwrap().tag(), 7);
            let mut roomy = [0.0; 3];
            let status = world.recv(&mut roomy, Any, 7).unwrap();
            assert_eq!((roomy, status.source(), status.count::<f64>()), ([1.5, 2.5, 0.0], 0, Some(2)));
            let (received, status) = world.recv_vec::<u32>(0, Any).unwrap();
            assert!(received == large && status.tag() == 8);
            assert!(world.recv_vec::<u8>(0, 9).unwrap().0.is_empty());
        }
        // Too large to be buffered, so each half needs the other rank's.
        let mut swapped = vec![-1; 300_000];
        let status = world.sendrecv(&vec![me; 300_000], peer, 10 + me, &mut swapped, Any, Any).unwrap();
        assert_eq!((status.source(), status.tag()), (peer, 10 + peer));
        assert!(swapped.iter().all(|&rank| rank == peer));
    });
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    on_ranks(1, |mpi| {
        let world = mpi.world();
        std::thread::scope(|scope| {
            let sender = scope.spawn(|| world.ssend(&5, 0, 0).unwrap());
            world.probe(0, 0).unwrap();
            std::thread::sleep(Duration::from_millis(20));
            assert!(!sender.is_finished());
            world.recv(&mut 0, 0, 0).unwrap();
        });
    });
}

#[test]
fn requests_can_be_waited_for_singly_or_in_groups() {
    on_ranks(1, |mpi| {
        let world = mpi.world();
        let mut requests: Vec<_> = (0..4).map(|tag| world.irecv(0, 0, tag).unwrap()).collect();
        assert!(!requests[0].test().unwrap());
        assert!(!requests[0].wait_for(Duration::from_millis(10)).unwrap());
        world.send(&102, 0, 2).unwrap();
        assert_eq!(wait_any(&mut requests).unwrap(), Some(2));
        assert_eq!(world.isend(100, 0, 0).unwrap().wait().unwrap().0, 100);
        assert!(requests[0].wait_for(Duration::MAX).unwrap());
        assert_eq!(wait_some(&mut requests).unwrap(), [0, 2]);
        world.send(&103, 0, 3).unwrap();
        world.send(&101, 0, 1).unwrap();
        let all: Vec<_> = wait_all(requests).unwrap().iter().map(|(value, status)| (*value, status.tag())).collect();
        assert_eq!(all, [(100, 0), (101, 1), (102, 2), (103, 3)]);
        assert_eq!(wait_any::<i32>(&mut []).unwrap(), None);

        drop(world.irecv(0, 0, 5).unwrap());
        drop(world.isend(105, 0, 5).unwrap());
        assert_eq!(world.irecv(0, 0, 5).unwrap().wait().unwrap().0, 105);
    });
}

#[test]
fn a_failed_call_names_its_cause_and_leaves_the_communicator_usable() {
    on_ranks(2, |mpi| {
        let (world, sum) = (mpi.world(), SystemOperation::sum());
        let peer = 1 - world.rank();
        let error = world.send(&0, 9, 4).unwrap_err();
        assert_eq!(class(&error), ffi::MPI_ERR_RANK);
        let message = error.to_string().to_lowercase();
        assert!(message.contains("mpi_send peer 9, tag 4, on mpi_comm_world") && message.contains("invalid rank"));
        assert_eq!(class(&world.isend(0, peer, -7).unwrap_err()), ffi::MPI_ERR_TAG);
        assert_eq!(class(&world.probe(9, 0).unwrap_err()), ffi::MPI_ERR_RANK);
        // Neither half is made if the other is refused: a stray message would spoil the last exchange below.
        assert_eq!(class(&world.sendrecv(&1, peer, 0, &mut 0, 9, 0).unwrap_err()), ffi::MPI_ERR_RANK);
        assert_eq!(class(&world.sendrecv(&1, 9, 0, &mut 0, peer, 0).unwrap_err()), ffi::MPI_ERR_RANK);

        for comm in [world.clone(), world.duplicate().unwrap()] {
            let error = comm.sendrecv(&[1, 2, 3], peer, 1, &mut [0; 2], peer, 1).unwrap_err();
            assert_eq!(class(&error), ffi::MPI_ERR_TRUNCATE);
        }
        assert_eq!(
            class(&world.all_reduce(&1.0, &mut 0.0, SystemOperation::bitwise_or()).unwrap_err()),
            ffi::MPI_ERR_OP
        );
        for (error, cause) in [
            (world.all_reduce(&[1, 2], &mut [0], sum), "the data has 2 elements"),
            (world.all_reduce(&1_u64, &mut 0_u8, sum), "different datatypes"),
            (world.broadcast(&mut 0, 2), "the root is 2"),
        ] {
            assert_error(error.unwrap_err(), ErrorKind::InvalidArgument, cause);
        }

        let mut answer = 0;
        world.sendrecv(&42, peer, 0, &mut answer, peer, 0).unwrap();
        assert_eq!(answer, 42);
    });
}

#[test]
fn an_error_in_the_middle_of_a_wait_for_all_is_given_once_all_are_done() {
    on_ranks(2, |mpi| {
        let world = mpi.world();
        if world.rank() == 1 {
            return (0..3).for_each(|tag| world.send(&vec![0; 1 + tag as usize % 2], 0, tag).unwrap());
        }
        let error = wait_all((0..3).map(|tag| world.irecv(0, 1, tag).unwrap())).unwrap_err();
        assert!(class(&error) == ffi::MPI_ERR_TRUNCATE && error.to_string().contains("tag 1"), "{error}");
        assert!(world.try_probe(Any, Any).unwrap().is_none());
    });
}
