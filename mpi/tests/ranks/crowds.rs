//! Receives that Roving may not have posted, in a crowd or as requests, behave as posted ones do.

use std::sync::atomic::Ordering::Relaxed;

use roving::{Runtime, Settings};
use roving_mpi::rsmpi::{environment, ffi};
use roving_mpi::{Any, Comm, Mpi, Rank, Tag, wait_all};

use crate::counts::{CANCELLED, POSTED};
use crate::job::Job;
use crate::support::{CROWD, block_crowd, feed_crowd, on_runtime, spawn_and_run};

/// Runs `body` on one rank, alone and then behind a crowd, with receives matched by Roving and then by MPI.
fn alone_and_in_a_crowd(body: impl Fn(&Comm)) {
    for post in ["no", "yes"] {
        on_runtime(Job::new(1).env("ROVING_POST_RECEIVES", post), |world| {
            body(world);
            let join = block_crowd(world, 0);
            body(world);
            feed_crowd(world, 0);
            join();
        });
    }
}

#[test]
fn few_of_a_crowds_receives_are_posted_unless_the_setting_asks_for_all() {
    for (post, expected) in [("no", 0..CROWD.len() / 2), ("yes", CROWD.len()..usize::MAX)] {
        on_runtime(Job::new(1).env("ROVING_POST_RECEIVES", post), |world| {
            let join = block_crowd(world, 0);
            let posted = POSTED.load(Relaxed);
            feed_crowd(world, 0);
            join();
            assert!(expected.contains(&posted), "{posted}");
        });
    }
}

#[test]
fn receives_that_follow_a_dropped_one_get_the_messages_in_order() {
    alone_and_in_a_crowd(|world| {
        let mut receives = Vec::from_iter((0..4).map(|_| world.irecv(0, 0, 7).unwrap()));
        for number in 1..=3 {
            world.ssend(&number, 0, 7).unwrap();
        }
        drop(receives.remove(0));
        assert_eq!(Vec::from_iter(wait_all(receives).unwrap().into_iter().map(|(number, _)| number)), [1, 2, 3]);
    });
}

#[test]
#[allow(unsafe_code)]
fn a_receive_from_nobody_says_so_and_leaves_no_message_when_dropped() {
    // SAFETY: both are C constants.
    let (nobody, any_tag) = unsafe { (ffi::RSMPI_PROC_NULL, ffi::RSMPI_ANY_TAG) };
    alone_and_in_a_crowd(|world| {
        let statuses = [
            world.recv(&mut 0, nobody, 7).unwrap(),
            world.irecv(0, nobody, 7).unwrap().wait().unwrap().1,
            world.recv_vec::<i32>(nobody, 7).unwrap().1,
            world.probe(nobody, 7).unwrap(),
        ];
        for status in statuses {
            assert_eq!((status.source(), status.tag(), status.count::<i32>()), (nobody, any_tag, Some(0)));
        }
        drop(world.irecv(0, nobody, 7).unwrap());
        assert!(world.try_probe(Any, Any).unwrap().is_none());
    });
}

#[test]
fn an_invalid_receive_fails_at_once() {
    const INVALID: [(Rank, Tag); 3] = [(1, 0), (-77, 0), (0, -77)];

    alone_and_in_a_crowd(|world| {
        for (source, tag) in INVALID {
            let cause = if tag < 0 { "tag" } else { "rank" };
            for error in [world.recv(&mut 0, source, tag).unwrap_err(), world.irecv(0, source, tag).unwrap_err()] {
                assert!(error.to_string().to_lowercase().contains(&format!("invalid {cause}")), "{error}");
            }
        }
    });
}

#[test]
fn each_of_many_truncations_reaches_its_own_caller() {
    let is_truncated = |tag| tag % 3 != 0;
    for post in ["no", "yes"] {
        on_runtime(Job::new(2).env("ROVING_POST_RECEIVES", post), |world| {
            let peer = 1 - world.rank();
            let receivers = Vec::from_iter(CROWD.map(|tag| {
                // Open MPI may write a whole message into a buffer that is too short.
                let (world, mut words) = (world.clone(), [0; 2]);
                spawn_and_run(move || world.recv(&mut words[..1], peer, tag).map(|status| (status.tag(), words[0])))
            }));
            world.barrier().unwrap();
            let send = |tag| world.isend(vec![tag; 1 + usize::from(is_truncated(tag))], peer, tag).unwrap();
            wait_all(Vec::from_iter(CROWD.map(send))).unwrap();
            for (tag, receiver) in CROWD.zip(receivers) {
                match receiver.join().unwrap() {
                    Ok(received) => assert!(!is_truncated(tag) && received == (tag, tag), "{tag}: {received:?}"),
                    Err(error) => {
                        let text = error.to_string();
                        let is_its_own = text.contains(&format!("tag {tag},")) && text.contains("truncated");
                        assert!(is_truncated(tag) && is_its_own, "{tag}: {text}");
                    }
                }
            }
        });
    }
}

#[test]
fn pending_receives_outlive_the_last_handle_of_their_communicator() {
    on_runtime(Job::new(2), |world| {
        let comm = world.duplicate().unwrap();
        if world.rank() == 1 {
            world.barrier().unwrap();
            return feed_crowd(&comm, 0);
        }
        let requests = Vec::from_iter(CROWD.map(|tag| comm.irecv(0, 1, tag).unwrap()));
        drop(comm);
        world.barrier().unwrap();
        assert!(wait_all(requests).unwrap().into_iter().map(|(word, _)| word).eq(CROWD));
    });
}

/// Open MPI can lose a message that one thread matches while another cancels its receive. That is rare, so this also
/// checks that the race is never run.
#[test]
fn receives_that_are_dropped_while_another_thread_polls_lose_no_message() {
    const BATCH: i32 = 32;
    const ROUNDS: i32 = 50;

    Job::new(2).run(|mpi| {
        let world = &mpi.world();
        if world.rank() == 1 {
            for _ in 0..ROUNDS {
                world.recv(&mut 0, 0, 0).unwrap();
                wait_all(Vec::from_iter((0..BATCH).map(|number| world.isend(number, 0, 0).unwrap()))).unwrap();
            }
            return world.send(&0, 0, 1).unwrap();
        }
        std::thread::scope(|threads| {
            threads.spawn(|| world.recv(&mut 0, 1, 1).unwrap());
            for _ in 0..ROUNDS {
                let receives = Vec::from_iter((0..BATCH).map(|_| world.irecv(0, 1, 0).unwrap()));
                world.send(&0, 1, 0).unwrap();
                drop(receives);
                let received = (0..BATCH).map(|_| world.irecv(0, 1, 0).unwrap().wait().unwrap().0);
                assert_eq!(Vec::from_iter(received), Vec::from_iter(0..BATCH));
            }
        });
        if environment::library_version().unwrap().contains("Open MPI") {
            assert_eq!(CANCELLED.load(Relaxed), 0);
        }
    });
}

/// Under the interposer, ranks that differ in this setting would fail to agree, or make collectives that do not match.
#[test]
fn the_word_that_every_rank_is_interposed_changes_nothing_in_rust() {
    Job::new(2).run_bare(|| {
        let rank = ["OMPI_COMM_WORLD_RANK", "PMI_RANK"].iter().find_map(|name| std::env::var(name).ok()).unwrap();
        let settings = Settings::with_overrides([("ROVING_EVERY_RANK", if rank == "0" { "yes" } else { "no" })]);
        let (mpi, _runtime) = (Mpi::init_with(&settings.unwrap()).unwrap(), Runtime::new().unwrap());
        let world = mpi.world();
        world.barrier().unwrap();
        assert_eq!(world.duplicate().unwrap().split(Some(0), 0).unwrap().unwrap().size(), 2);
        assert!(world.try_probe(Any, Any).unwrap().is_none());
    });
}

#[test]
fn a_loop_of_probes_that_succeed_lets_others_run() {
    alone_and_in_a_crowd(|world| {
        let sending = world.isend(1, 0, 7).unwrap();
        let other = roving::spawn(|| ());
        while !other.is_finished() {
            assert!(world.try_probe(0, 7).unwrap().is_some());
        }
        world.recv(&mut 0, 0, 7).unwrap();
        sending.wait().unwrap();
    });
}

#[test]
fn a_buffer_that_is_too_long_for_mpi_fails_in_its_own_caller() {
    alone_and_in_a_crowd(|world| {
        let comm = world.clone();
        // Its pages are never touched.
        let starter = roving::spawn(move || comm.irecv(vec![0_u8; 1 << 31], 0, 7).is_ok());
        assert!(!starter.join().unwrap_or(false));
    });
}
