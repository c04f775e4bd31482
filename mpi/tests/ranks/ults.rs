//! Many blocked callers: ULTs, OS threads and tasks, alone and together.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use roving_mpi::SystemOperation;

use crate::job::Job;
use crate::support::{exchange, on_runtime};

#[test]
fn on_one_worker_a_receive_lets_a_later_ult_send_its_match() {
    on_runtime(Job::new(1), |world| {
        let mut word = 0;
        roving::scope(|scope| {
            scope.spawn(|| world.recv(&mut word, 0, 0).unwrap());
            scope.spawn(|| world.probe(0, 1).unwrap());
            scope.spawn(|| while world.try_probe(0, 1).unwrap().is_none() {});
            roving::yield_now();
            world.ssend(&7, 0, 0).unwrap();
            drop(world.isend(0, 0, 1).unwrap());
        });
        assert_eq!((word, world.recv(&mut 0, 0, 1).unwrap().tag()), (7, 1));
    });
}

#[test]
fn a_thousand_callers_meet_in_opposite_orders() {
    for (workers, backend) in [(1, "ult"), (3, "ult"), (1, "pthread")] {
        on_runtime(Job::new(2).env("ROVING_WORKERS", workers).env("ROVING_THREADS", backend), |world| {
            roving::scope(|scope| {
                for index in 0..1000 {
                    let tag = if world.rank() == 0 { index } else { 999 - index };
                    scope.spawn(move || (0..2).for_each(|_| exchange(world, tag)));
                }
            });
        });
    }
}

#[test]
fn collectives_on_different_communicators_may_start_in_opposite_orders() {
    on_runtime(Job::new(2), |world| {
        let mut comms = Vec::from_iter((0..8).map(|index| (index, world.duplicate().unwrap())));
        if world.rank() == 1 {
            comms.reverse();
        }
        roving::scope(|scope| {
            for (index, comm) in comms {
                scope.spawn(move || {
                    let mut sum = index;
                    comm.barrier().unwrap();
                    comm.all_reduce_in_place(&mut sum, SystemOperation::sum()).unwrap();
                    assert_eq!(sum, 2 * index);
                });
            }
        });
    });
}

#[test]
fn the_duty_to_poll_passes_on_as_each_of_1024_waiters_finishes() {
    // The first waiter polls, and the newest is its successor. So in these orders the poller finishes first, and then
    // either never again or every time.
    for later in [Vec::from_iter(1..1024), Vec::from_iter((1..1024).rev())] {
        on_runtime(Job::new(2), |world| {
            if world.rank() == 0 {
                return [0].into_iter().chain(later).for_each(|tag| exchange(world, tag));
            }
            roving::scope(|scope| {
                for tag in 0..1024 {
                    scope.spawn(move || exchange(world, tag));
                }
            });
        });
    }
}

#[test]
fn no_blocked_request_starves_behind_an_active_pair() {
    const BLOCKED: i32 = 500;

    on_runtime(Job::new(2), |world| {
        let served = &AtomicUsize::new(0);
        roving::scope(|scope| {
            if world.rank() == 0 {
                // One at a time and out of order, so that only the sweep can find them.
                scope.spawn(|| (0..BLOCKED).for_each(|index| exchange(world, 1 + index * 211 % BLOCKED)));
            }
            for tag in (1..=BLOCKED).filter(|_| world.rank() == 1) {
                scope.spawn(move || (exchange(world, tag), served.fetch_add(1, Relaxed)));
            }
            // The pair stops only once all the others have been served.
            let mut counts = [0; 2];
            while counts.iter().sum::<usize>() < BLOCKED as usize {
                let peer = 1 - world.rank();
                counts[0] = served.load(Relaxed);
                let [ours, theirs] = &mut counts;
                world.sendrecv(ours, peer, 0, theirs, peer, 0).unwrap();
            }
        });
    });
}

#[test]
fn calls_that_never_have_to_wait_still_share_the_worker() {
    on_runtime(Job::new(1), |world| {
        let received = AtomicBool::new(false);
        roving::scope(|scope| {
            scope.spawn(|| (world.recv(&mut 0, 0, 0).unwrap(), received.store(true, Relaxed)));
            roving::yield_now();
            drop(world.isend(0, 0, 0).unwrap());
            while !received.load(Relaxed) {
                world.sendrecv(&0, 0, 1, &mut 0, 0, 1).unwrap();
            }
        });
    });
}

#[test]
fn a_sender_in_a_crowd_shares_the_worker_too() {
    const CROWD: i32 = 40;

    on_runtime(Job::new(1).env("ROVING_WORKERS", 1), |world| {
        // SAFETY: it is a C constant.
        #[allow(unsafe_code)]
        let nobody = unsafe { roving_mpi::rsmpi::ffi::RSMPI_PROC_NULL };
        let received = &AtomicBool::new(false);
        roving::scope(|scope| {
            for tag in 0..CROWD {
                scope.spawn(move || (world.recv(&mut 0, 0, tag).unwrap(), received.store(true, Relaxed)));
            }
            // Enough turns for all of them to join the line.
            (0..100).for_each(|_| roving::yield_now());
            (0..CROWD).for_each(|tag| drop(world.isend(0, 0, tag).unwrap()));
            while !received.load(Relaxed) {
                world.send(&0, nobody, 0).unwrap();
            }
        });
    });
}

#[test]
fn a_stuck_worker_holds_up_no_waiter_elsewhere() {
    on_runtime(Job::new(2).env("ROVING_WORKERS", 2), |world| {
        let poller = roving::spawn_local({
            let world = world.clone();
            move || exchange(&world, 0)
        });
        roving::yield_now();
        // Worker 0 now has a poller, which cannot run until the primary ULT lets go of the thread.
        let elsewhere = roving::spawn_on(1, {
            let world = world.clone();
            move || exchange(&world, 1)
        });
        std::thread::scope(|scope| {
            scope.spawn(|| exchange(world, 2));
        });
        while !elsewhere.is_finished() {
            std::thread::yield_now();
        }
        let ban = roving::no_suspend();
        exchange(world, 3);
        drop(ban);
        poller.join().unwrap();
    });
}

#[test]
fn blocked_callers_leave_the_core_nearly_idle() {
    let cpu_nanos = || {
        let schedstat = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        schedstat.split(' ').next().unwrap().parse::<u64>().unwrap()
    };
    on_runtime(Job::new(1).env("ROVING_NAP", "1ms"), |world| {
        roving::scope(|scope| {
            for tag in 0..100 {
                scope.spawn(move || world.recv(&mut 0, 0, tag).unwrap());
            }
            roving::sleep(Duration::from_millis(50));
            let before = cpu_nanos();
            roving::sleep(Duration::from_millis(500));
            let used = Duration::from_nanos(cpu_nanos() - before);
            (0..100).for_each(|tag| world.send(&0, 0, tag).unwrap());
            assert!(used < Duration::from_millis(150), "{used:?}");
        });
    });
}

#[test]
fn a_crowds_small_sends_all_arrive_though_their_peer_is_away_for_long() {
    const SENDERS: i32 = 1500;

    on_runtime(Job::new(2), |world| {
        if world.rank() == 1 {
            // For longer than a send that finds the queue full keeps others back.
            std::thread::sleep(Duration::from_millis(500));
            for _ in 0..SENDERS {
                let mut word = -1;
                let tag = world.recv(&mut word, 0, roving_mpi::Any).unwrap().tag();
                world.send(&(word + 1), 0, tag).unwrap();
            }
            return;
        }
        roving::scope(|scope| {
            for tag in 0..SENDERS {
                scope.spawn(move || {
                    let mut word = tag;
                    world.send(&word, 1, tag).unwrap();
                    world.recv(&mut word, 1, tag).unwrap();
                    assert_eq!(word, tag + 1);
                });
            }
        });
    });
}
