//! What each call gives, and how it fails.

use std::time::Duration;

use roving_mpi::rsmpi::datatype::{Equivalence, MutView, UserDatatype, View};
use roving_mpi::rsmpi::traits::{Communicator, CommunicatorCollectives};
use roving_mpi::rsmpi::{self, ffi};
use roving_mpi::{Any, Comm, Error, ErrorKind, Mpi, SystemOperation, wait_all, wait_any, wait_some};

use crate::job::{Job, on_ranks};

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
fn collectives_combine_every_rank() {
    on_ranks(3, |mpi| {
        let (world, sum) = (mpi.world().duplicate().unwrap(), SystemOperation::sum());
        let (me, mut result) = (world.rank(), 0);
        world.barrier().unwrap();
        let mut word = if me == 2 { *b"word" } else { [0; 4] };
        world.broadcast(&mut word, 2).unwrap();
        assert_eq!(&word, b"word");
        world.reduce(&(me + 1), &mut result, sum, 1).unwrap();
        assert_eq!(result, if me == 1 { 6 } else { 0 });
        world.all_reduce(&me, &mut result, SystemOperation::max()).unwrap();
        assert_eq!(result, 2);
        world.all_reduce(&[0; 0], &mut [0; 0], sum).unwrap();
        let mut pair = [me, 1];
        world.all_reduce_in_place(&mut pair, sum).unwrap();
        assert_eq!(pair, [3, 3]);
        world.scan(&(me + 1), &mut result, sum).unwrap();
        assert_eq!(result, [1, 3, 6][me as usize]);
        world.exclusive_scan(&(me + 1), &mut result, sum).unwrap();
        assert!(me == 0 || result == [0, 1, 3][me as usize]);
        world.reduce_scatter_block(&[me, 10 * me, 100 * me], &mut result, sum).unwrap();
        assert_eq!(result, [3, 30, 300][me as usize]);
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
            let error = error.unwrap_err();
            assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(cause), "{error}");
        }

        let mut answer = 0;
        world.sendrecv(&42, peer, 0, &mut answer, peer, 0).unwrap();
        assert_eq!(answer, 42);
    });
}

#[test]
#[allow(unsafe_code)]
fn rsmpi_lends_its_initialisation_communicators_and_datatypes() {
    Job::new(2).run_bare(|| {
        let (universe, _) = rsmpi::initialize_with_threading(rsmpi::Threading::Multiple).unwrap();
        let reversed =
            universe.world().split_by_color_with_key(rsmpi::topology::Color::with_value(0), -universe.world().rank());
        assert_eq!(Mpi::init().unwrap_err().kind(), ErrorKind::Lifecycle);
        let mpi = Mpi::from_rsmpi(universe).unwrap();
        let comm = Comm::from_rsmpi(reversed.unwrap()).unwrap();
        assert_eq!(comm.rank(), 1 - mpi.world().rank());

        let every_other = UserDatatype::vector(2, 1, 2, &i32::equivalent_datatype());
        let (data, mut buffer, peer) = ([1, 2, 3], [0; 3], 1 - comm.rank());
        // SAFETY: the datatype spans three integers, as each array does.
        let (data, mut view) = unsafe {
            (
                View::with_count_and_datatype(&data, 1, &every_other),
                MutView::with_count_and_datatype(&mut buffer, 1, &every_other),
            )
        };
        comm.sendrecv(&data, peer, 0, &mut view, peer, 0).unwrap();
        assert_eq!(buffer, [1, 0, 3]);

        let mut ranks = [0; 2];
        comm.with_rsmpi(|comm| comm.all_gather_into(&mpi.world().rank(), &mut ranks)).unwrap();
        assert_eq!(ranks, [1, 0]);
    });
}

#[test]
fn calls_after_finalising_are_refused() {
    Job::new(1).run_bare(|| {
        let mpi = Mpi::init().unwrap();
        let comm = mpi.world().duplicate().unwrap();
        drop(mpi);
        let error = comm.barrier().unwrap_err();
        assert!(error.kind() == ErrorKind::Lifecycle && error.to_string().contains("finalised"), "{error}");
        assert_eq!(Mpi::init().unwrap_err().kind(), ErrorKind::Lifecycle);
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

#[test]
fn a_killed_peer_ends_the_job() {
    let output = Job::new(2).launch(|| {
        let (_runtime, mpi) = (roving::Runtime::new().unwrap(), Mpi::init().unwrap());
        let world = &mpi.world();
        if world.rank() == 1 {
            world.recv(&mut 0, 0, 0).unwrap();
            eprintln!("killing");
            let _ = std::process::Command::new("sh").args(["-c", "kill -KILL $PPID"]).status();
        }
        roving::scope(|scope| {
            (0..100).for_each(|tag| drop(scope.spawn(move || world.recv(&mut 0, 1, tag).unwrap())));
            roving::yield_now();
            world.send(&0, 1, 0).unwrap();
        });
    });
    if let Some(output) = output {
        assert!(!matches!(output.status.code(), Some(0 | 124)));
        assert!(String::from_utf8_lossy(&output.stderr).contains("killing"));
    }
}

#[test]
fn a_panic_on_one_rank_ends_the_job() {
    let output = Job::new(2).launch(|| {
        let mpi = Mpi::init().unwrap();
        assert!(mpi.world().rank() == 0, "a planted fault");
        mpi.world().barrier().unwrap();
    });
    // 124 would be the deadline.
    assert!(output.is_none_or(|output| !matches!(output.status.code(), Some(0 | 124))));
}
