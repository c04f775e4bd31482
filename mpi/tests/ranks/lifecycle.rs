//! Initialising and finalising MPI, and the faults that end a job.

use std::time::Duration;

use roving::Runtime;
use roving::sync::Event;
use roving_mpi::rsmpi;
use roving_mpi::rsmpi::datatype::{Equivalence, MutView, UserDatatype, View};
use roving_mpi::rsmpi::traits::{Communicator, CommunicatorCollectives};
use roving_mpi::{Comm, ErrorKind, Mpi, ThreadLevel};

use crate::job::Job;
use crate::support::assert_error;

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
        assert_error(comm.barrier().unwrap_err(), ErrorKind::Lifecycle, "finalised");
        assert_eq!(Mpi::init().unwrap_err().kind(), ErrorKind::Lifecycle);
    });
}

#[test]
fn finalising_waits_for_a_call_that_is_under_way() {
    Job::new(2).run_bare(|| {
        static WAITING: Event = Event::new();

        let (_runtime, mpi) = (Runtime::new().unwrap(), Mpi::init().unwrap());
        let world = mpi.world();
        if world.rank() == 0 {
            roving::sleep(Duration::from_millis(50));
            return world.send(&5, 1, 0).unwrap();
        }
        let receiver = roving::spawn_local(move || {
            WAITING.set();
            world.irecv(0, 0, 0).unwrap().wait().unwrap().0
        });
        WAITING.wait();
        drop(mpi);
        assert_eq!(receiver.join().unwrap(), 5);
    });
}

#[test]
fn a_killed_peer_ends_the_job() {
    Job::new(2).fails_with(&["killing"], || {
        let (_runtime, mpi) = (Runtime::new().unwrap(), Mpi::init().unwrap());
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
}

#[test]
fn mpi_is_asked_for_the_level_of_the_runtime() {
    Job::new(1).run_bare(|| {
        let _runtime = Runtime::builder().thread_level(ThreadLevel::Funneled).start().unwrap();
        assert_eq!(Mpi::init().unwrap().thread_level(), ThreadLevel::Funneled);
    });
}

#[test]
fn the_overflow_report_survives_the_handlers_that_mpi_installs() {
    fn recurse(depth: u64) -> u64 {
        if std::hint::black_box(depth) == u64::MAX { 0 } else { std::hint::black_box([recurse(depth + 1); 64])[0] }
    }
    Job::new(1).fails_with(&["stack overflow", "bottomless"], || {
        let (_runtime, _mpi) = (Runtime::new().unwrap(), Mpi::init().unwrap());
        roving::Builder::new().name("bottomless").spawn(|| recurse(0)).unwrap().join().unwrap();
    });
}
