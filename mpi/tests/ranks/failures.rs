//! One rank's failure ends the job with its cause, and nothing else does.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use roving::sync::Event;
use roving::{Builder, JoinHandle, Runtime};
use roving_mpi::rsmpi::traits::{Communicator, CommunicatorCollectives, Source};
use roving_mpi::{Any, Comm, ErrorKind, Mpi, Result, Team, Window, abort, run, wait_any};

use crate::job::Job;
use crate::support::{assert_error, spawn_and_run};

/// Rank 1 calls `fail` under `run`, and then each rank waits for the other for ever.
fn ends_saying(job: Job, words: &[&str], fail: impl FnOnce(&Comm) -> Result<()>) {
    job.fails_with(&[&["rank 1]"], words].concat(), || {
        run(|mpi| {
            let world = mpi.world();
            if world.rank() == 1 {
                fail(&world)?;
            }
            wait_for_ever(&world)
        })
    });
}

fn wait_for_ever(world: &Comm) -> Result<()> {
    world.recv(&mut 0, Any, 99).map(drop)
}

#[test]
fn an_error_or_a_panic_of_the_body_ends_the_job() {
    ends_saying(Job::new(2), &["ULT \"main\": MPI_Send", "MPI_Send peer 9"], |world| world.send(&0, 9, 0));
    ends_saying(Job::new(2), &["ULT \"main\" panicked at", "failures.rs", "planted"], |_| panic!("planted"));
}

#[test]
fn a_panic_that_nobody_can_join_ends_the_job_at_once() {
    let tile = || Builder::new().name("tile");
    let words = ["\"tile\" panicked", "planted"];
    for backend in ["ult", "pthread"] {
        ends_saying(Job::new(2).env("ROVING_THREADS", backend), &words, |_| {
            drop(tile().spawn(|| panic!("planted")));
            Ok(())
        });
    }
    ends_saying(Job::new(2), &words, |_| {
        let handle = tile().spawn(|| panic!("planted")).unwrap();
        while !handle.is_finished() {
            roving::yield_now();
        }
        Ok(())
    });
    ends_saying(Job::new(2), &words, |_| {
        drop(roving::spawn_service("tile", || panic!("planted")));
        Ok(())
    });
    ends_saying(Job::new(2), &words, |world| {
        roving::scope(|scope| {
            scope.spawn(|| wait_for_ever(world));
            tile().spawn_scoped(scope, || panic!("planted")).map(drop).unwrap();
        });
        Ok(())
    });
}

#[test]
fn a_panic_that_a_scope_would_hold_up_ends_the_job() {
    ends_saying(Job::new(2), &["ULT \"main\" panicked", "planted"], |world| {
        roving::scope(|scope| {
            scope.spawn(|| wait_for_ever(world));
            panic!("planted")
        })
    });
}

#[test]
fn a_panic_that_is_joined_is_the_programs_own_affair() {
    Job::new(2).run_bare(|| {
        run(|mpi| {
            assert!(roving::spawn(|| panic!("planted")).join().is_err());
            roving::scope(|scope| assert!(scope.spawn(|| panic!("planted")).join().is_err()));
            mpi.world().barrier()
        })
    });
}

#[test]
fn any_thread_can_abort_at_any_level() {
    for level in ["funneled", "serialized", "multiple"] {
        ends_saying(Job::new(2).env("ROVING_THREAD_LEVEL", level), &["\"checker\": 100% {wrong}"], |_| {
            // Zero would make the job look as though it had succeeded.
            roving::spawn_service("checker", || abort(0, "100% {wrong}")).map(drop).unwrap();
            Ok(())
        });
    }
}

#[test]
fn a_start_that_fails_says_why() {
    Job::new(2).env("ROVING_WORKERS", "many").fails_with(&["ROVING_WORKERS"], || run(|mpi| mpi.world().barrier()));
}

#[test]
fn detached_receives_of_every_kind_get_an_error_at_the_end() {
    const KINDS: [fn(&Comm, i32) -> Result<()>; 7] = [
        |world, tag| world.recv(&mut 0, Any, tag).map(drop),
        |world, tag| world.recv(&mut vec![0_u8; 100_000], 0, tag).map(drop),
        |world, tag| world.recv_vec::<u8>(0, tag).map(drop),
        |world, tag| world.probe(0, tag).map(drop),
        |world, tag| world.irecv(0, 0, tag)?.wait().map(drop),
        |world, tag| roving::block_on(world.irecv(0, 0, tag)?.into_future()).map(drop),
        |world, tag| {
            let mut requests = [world.irecv(0, 0, tag)?];
            wait_any(&mut requests)?;
            requests.into_iter().try_for_each(|request| request.wait().map(drop))
        },
    ];
    for (level, workers, each) in [("multiple", 1, 1), ("multiple", 2, 30), ("funneled", 1, 30)] {
        Job::new(2).env("ROVING_THREAD_LEVEL", level).env("ROVING_WORKERS", workers).run_bare(|| {
            let ended = Arc::new(AtomicUsize::new(0));
            run(|mpi| {
                for (tag, wait) in KINDS.repeat(each).into_iter().enumerate() {
                    let (world, ended) = (mpi.world(), ended.clone());
                    spawn_and_run(move || {
                        assert_error(wait(&world, tag as i32).unwrap_err(), ErrorKind::Lifecycle, "finalised");
                        ended.fetch_add(1, Relaxed);
                    });
                }
                let world = mpi.world();
                spawn_and_run(move || wait_for_ever(&world).unwrap());
                mpi.world().barrier()
            });
            assert_eq!(ended.load(Relaxed), KINDS.len() * each);
        });
    }
}

#[test]
fn a_detached_ult_that_fails_after_the_body_still_fails_the_job() {
    Job::new(1).fails_with(&["rank 0]: planted"], || {
        run(|mpi| {
            let world = mpi.world();
            spawn_and_run(move || assert!(wait_for_ever(&world).is_ok(), "planted"));
            Result::<()>::Ok(())
        })
    });
}

#[test]
fn a_rank_that_is_stuck_finalising_says_so_with_its_last_error() {
    Job::new(2).says(&["rank 1]: this rank has waited", "roving_mpi::run", "MPI_Send peer 9"], || {
        let mpi = Mpi::init().unwrap();
        match mpi.world().rank() {
            0 => roving::sleep(Duration::from_secs(7)),
            _ => assert!(mpi.world().send(&0, 9, 0).is_err()),
        }
    });
}

#[test]
fn a_panic_that_drops_mpi_ends_the_job_and_repeats_what_a_harness_holds_back() {
    Job::new(2).fails_with(&["rank 1]: a planted fault"], || {
        let mpi = Mpi::init().unwrap();
        assert!(mpi.world().rank() == 0, "a planted fault");
        mpi.world().barrier().unwrap();
    });
}

static MAY_END: Event = Event::new();

/// A ULT that has panicked, and waits in a destructor for [`MAY_END`].
fn unwinding_neighbour() -> JoinHandle<()> {
    struct Waits;
    impl Drop for Waits {
        fn drop(&mut self) {
            MAY_END.wait();
        }
    }
    spawn_and_run(|| {
        let _waits = Waits;
        panic!("the neighbour's")
    })
}

#[test]
fn a_panic_ends_the_job_while_a_neighbour_is_unwinding_too() {
    Job::new(2).fails_with(&["rank 1]: planted"], || {
        let (_runtime, mpi) = (Runtime::new().unwrap(), Mpi::init().unwrap());
        let _neighbour = unwinding_neighbour();
        assert!(mpi.world().rank() == 0, "planted");
        mpi.world().barrier().unwrap();
    });
}

#[test]
fn a_neighbour_that_is_unwinding_changes_no_drop() {
    Job::new(2).run_bare(|| {
        let (_runtime, mpi) = (Runtime::new().unwrap(), Mpi::init().unwrap());
        let team = Team::world(&mpi).unwrap();
        let window = Window::<i32>::new(&team, 1).unwrap();
        let neighbour = (team.rank() == 0).then(unwinding_neighbour);
        assert_eq!(std::thread::panicking(), neighbour.is_some());
        drop(window);
        team.barrier().unwrap();
        drop(mpi);
        MAY_END.set();
        assert!(neighbour.is_none_or(|ult| ult.join().is_err()));
    });
}

#[test]
fn an_error_that_rsmpi_would_ignore_ends_the_job() {
    ends_saying(Job::new(2), &["a call through rsmpi on MPI_COMM_WORLD", "tag"], |world| {
        world.with_rsmpi(|world| _ = world.process_at_rank(0).receive_with_tag::<u64>(-7))
    });
    ends_saying(Job::new(2), &["a call through rsmpi"], |_| {
        let alone = Comm::from_rsmpi(roving_mpi::rsmpi::topology::SimpleCommunicator::self_comm())?;
        alone.with_rsmpi(Communicator::duplicate)?.process_at_rank(0).receive_with_tag::<u64>(-7);
        Ok(())
    });
}

#[test]
fn other_errors_still_return_during_and_after_a_loan_to_rsmpi() {
    Job::new(1).run(|mpi| {
        let world = mpi.world();
        let fail = || assert!(world.send(&0, 9, 0).is_err());
        let version = roving_mpi::rsmpi::environment::library_version().unwrap();
        if !version.contains("MPICH") || roving_mpi::rsmpi::ffi::MPI_VERSION < 5 {
            world.with_rsmpi(|_| std::thread::scope(|scope| drop(scope.spawn(fail)))).unwrap();
        }
        world.with_rsmpi(CommunicatorCollectives::barrier).unwrap();
        fail();
    });
}
