//! Thread levels, and who drives progress.

use std::time::{Duration, Instant};

use roving::{Runtime, Settings};
use roving_mpi::{ErrorKind, Mpi, ThreadLevel};

use crate::job::Job;
use crate::support::{assert_error, exchange, on_runtime};

#[test]
fn funneled_serves_the_main_threads_ults_and_refuses_the_rest() {
    Job::new(2).env("ROVING_THREAD_LEVEL", "MPI_THREAD_FUNNELED").env("ROVING_WORKERS", 2).run(|mpi| {
        let (_runtime, world) = (Runtime::new().unwrap(), &mpi.world());
        assert_eq!(mpi.thread_level(), ThreadLevel::Funneled);
        let refused = || {
            assert!(!Mpi::is_thread_main());
            let error = world.send(&0, 1 - world.rank(), 0).unwrap_err();
            assert_error(error, ErrorKind::ThreadLevel, "`funneled`");
        };
        std::thread::scope(|scope| scope.spawn(refused).join().unwrap());
        roving::scope(|scope| {
            scope.spawn_on(1, refused);
            for tag in 0..100 {
                scope.spawn_on(0, move || (assert!(Mpi::is_thread_main()), exchange(world, tag)));
            }
        });
    });
}

#[test]
fn serialized_serves_every_thread() {
    on_runtime(Job::new(2).env("ROVING_THREAD_LEVEL", "serialized").env("ROVING_WORKERS", 2), |world| {
        std::thread::scope(|threads| {
            threads.spawn(|| (0..50).for_each(|_| exchange(world, 200)));
            roving::scope(|scope| {
                for tag in 0..200 {
                    scope.spawn_on(tag as usize % 2, move || (0..10).for_each(|_| exchange(world, tag)));
                }
            });
        });
    });
}

#[test]
fn serialized_refuses_a_call_inside_another() {
    on_runtime(Job::new(1).env("ROVING_THREAD_LEVEL", "serialized"), |world| {
        let request = world.irecv(0, 0, 0).unwrap();
        let error = world.with_rsmpi(|_| (drop(request), world.barrier()).1).unwrap().unwrap_err();
        assert_error(error, ErrorKind::ThreadLevel, "`with_rsmpi`");
        world.sendrecv(&0, 0, 0, &mut 0, 0, 0).unwrap();
    });
}

#[test]
fn ranks_may_hold_different_levels() {
    Job::new(2).run_bare(|| {
        let rank = ["OMPI_COMM_WORLD_RANK", "PMI_RANK"].iter().find_map(|name| std::env::var(name).ok()).unwrap();
        let level = if rank == "0" { ThreadLevel::Single } else { ThreadLevel::Multiple };
        let settings = Settings::with_overrides([("ROVING_THREAD_LEVEL", level.to_string())]).unwrap();
        let mpi = Mpi::init_with(&settings).unwrap();
        assert_eq!(mpi.thread_level(), level);
        exchange(&mpi.world(), 0);
        mpi.world().barrier().unwrap();
    });
}

#[test]
fn a_bad_level_is_an_error_that_names_the_setting() {
    Job::new(1).env("ROVING_THREAD_LEVEL", "plenty").run_bare(|| {
        assert_error(Mpi::init().unwrap_err(), ErrorKind::BadSetting, "ROVING_THREAD_LEVEL");
    });
}

#[test]
fn the_progress_thread_receives_while_the_program_makes_no_call() {
    // The ranks share a launcher, and so this path.
    let mark = std::env::temp_dir().join(format!("roving-progress-{}", std::os::unix::process::parent_id()));
    Job::new(2).env("ROVING_PROGRESS", "thread").run(|mpi| {
        let world = mpi.world();
        if world.rank() == 0 {
            world.recv(&mut 0, 1, 0).unwrap();
            world.ssend(&5, 1, 0).unwrap();
            return std::fs::write(&mark, "").unwrap();
        }
        let (request, start) = (world.irecv(0, 0, 0).unwrap(), Instant::now());
        world.send(&0, 0, 0).unwrap();
        while std::fs::remove_file(&mark).is_err() {
            assert!(start.elapsed() < Duration::from_secs(60), "the send was never acknowledged");
            std::thread::yield_now();
        }
        assert_eq!(request.wait().unwrap().0, 5);
    });
}
