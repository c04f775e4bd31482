//! What must go on while a call holds its worker, or could.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use roving_mpi::Comm;
use roving_mpi::rsmpi::traits::{Communicator, Destination, Source};

use crate::counts::SPLITS;
use crate::job::Job;
use crate::support::{block_crowd, feed_crowd, on_runtime};

const LEVELS: [&str; 3] = ["multiple", "serialized", "funneled"];
const GO: i32 = 0;
const REQUEST: i32 = 1;

/// Rank 0 calls `hold` beside a pending request, first alone and then with a crowd. It must send `GO`. Rank 1 calls
/// `release` only once each of those receives has matched a synchronous send.
fn receives_advance_during(hold: impl Fn(&Comm), release: impl Fn(&Comm)) {
    for level in LEVELS {
        on_runtime(Job::new(2).env("ROVING_THREAD_LEVEL", level), |world| {
            for has_crowd in [false, true] {
                if world.rank() == 0 {
                    let crowd = has_crowd.then(|| block_crowd(world, 1));
                    let request = world.irecv(0, 1, REQUEST).unwrap();
                    hold(world);
                    assert_eq!(request.wait().unwrap().0, 5);
                    if let Some(join) = crowd {
                        join();
                    }
                } else {
                    world.recv(&mut 0, 0, GO).unwrap();
                    world.ssend(&5, 0, REQUEST).unwrap();
                    if has_crowd {
                        feed_crowd(world, 0);
                    }
                    release(world);
                }
            }
        });
    }
}

fn answer(world: &Comm) {
    world.send(&0, 0, GO).unwrap();
}

fn split(world: &Comm) {
    assert_eq!(world.split(Some(0), 0).unwrap().unwrap().size(), 2);
}

#[test]
fn receives_advance_during_one_of_rsmpis_calls() {
    let hold = |world: &Comm| {
        let asked = world.with_rsmpi(|world| {
            world.process_at_rank(1).send_with_tag(&0, GO);
            world.process_at_rank(1).receive_with_tag::<i32>(GO);
        });
        asked.unwrap();
    };
    receives_advance_during(hold, answer);
}

#[test]
fn receives_advance_while_a_ult_that_may_not_suspend_waits() {
    let hold = |world: &Comm| {
        let _ban = roving::no_suspend();
        world.send(&0, 1, GO).unwrap();
        world.recv(&mut 0, 1, GO).unwrap();
    };
    receives_advance_during(hold, answer);
}

/// It is offloaded at `multiple`, and made in place below.
#[test]
fn receives_advance_during_a_call_with_no_twin() {
    let hold = |world: &Comm| {
        let go = world.isend(0, 1, GO).unwrap();
        split(world);
        go.wait().unwrap();
    };
    receives_advance_during(hold, split);
}

/// Rank 1 joins the split only once a ULT has run that is sent to the worker after the split has begun.
#[test]
fn late_work_runs_beside_a_lone_ults_call_with_no_twin() {
    on_runtime(Job::new(2).env("ROVING_WORKERS", 2), |world| {
        for is_from_a_worker in [false, true] {
            if world.rank() == 1 {
                world.recv(&mut 0, 0, GO).unwrap();
                split(world);
                continue;
            }
            let (comm, earlier) = (world.clone(), SPLITS.load(Relaxed));
            let send_work_late = move || {
                while SPLITS.load(Relaxed) == earlier {
                    thread::yield_now();
                }
                roving::spawn_on(0, move || comm.send(&0, 1, GO).unwrap()).join().unwrap();
            };
            if is_from_a_worker {
                let sender = roving::spawn_on(1, send_work_late);
                split(world);
                sender.join().unwrap();
            } else {
                let sender = thread::spawn(send_work_late);
                split(world);
                roving::blocking(|| sender.join().unwrap());
            }
        }
    });
}

/// How often a thread has gone to sleep, if it sleeps now. The path is its folder in `/proc`.
fn sleeps_of(thread: &std::path::Path) -> Option<String> {
    let status = fs::read_to_string(thread.join("status")).unwrap();
    let sleeps = status.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap();
    status.contains("State:\tS").then(|| sleeps.to_owned())
}

#[test]
fn at_serialized_threads_that_wait_behind_a_blocking_call_sleep() {
    const THREADS: usize = 3;

    Job::new(1).env("ROVING_THREAD_LEVEL", "serialized").run(|mpi| {
        let (world, (announce, announced)) = (&mpi.world(), mpsc::channel());
        let queue_up = |tag| {
            announce.send(fs::canonicalize("/proc/thread-self").unwrap()).unwrap();
            assert_eq!(world.sendrecv(&0, 0, tag, &mut 0, 0, tag).unwrap().tag(), tag);
        };
        thread::scope(|threads| {
            // It returns once all have slept through the same 50 ms, which one that spins or naps does not.
            let held = world.with_rsmpi(|_| {
                for tag in 0..THREADS as i32 {
                    threads.spawn(move || queue_up(tag));
                }
                let queued = Vec::from_iter(announced.iter().take(THREADS));
                let look = || queued.iter().map(|thread| sleeps_of(thread)).collect::<Option<Vec<_>>>();
                loop {
                    let before = look();
                    thread::sleep(Duration::from_millis(50));
                    if before.is_some() && before == look() {
                        break;
                    }
                }
            });
            held.unwrap();
        });
    });
}
