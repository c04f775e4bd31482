//! The workloads that only Rust has: fairness, large messages and the heat solver.

use std::time::Instant;

use roving_mpi::Comm;

use super::by_hand;
use crate::sample::{Sample, micros};
use roving_bench::heat::plate::{Grid, Place};
use roving_bench::heat::solver;

/// While a pair plays without pause, how long one of the blocked waiters takes to answer a message.
pub fn fairness<const PERCENTILE: usize>(sample: &Sample) -> f64 {
    let (world, waiters) = (&sample.world, sample.options.waiters);
    let (count, answer_tag) = (sample.options.rounds.unwrap_or(300), 1);
    let active_recv = || {
        let mut word = 0_u64;
        world.recv(&mut word, sample.peer, 0).unwrap();
        word
    };
    if sample.rank == 1 {
        let serve = |waiter| {
            while let word @ 1.. = sample.receive(&mut sample.message(), waiter) {
                world.send(&word, 0, answer_tag).unwrap();
            }
        };
        sample.with_ults(waiters, serve, || {
            while let word @ 1.. = active_recv() {
                world.send(&word, 0, 0).unwrap();
            }
        });
        return 0.0;
    }
    let mut message = sample.message();
    world.send(&1_u64, 1, 0).unwrap();
    assert_eq!(active_recv(), 1);
    let mut times = Vec::from_iter((1..=count as u64).map(|word| {
        let (mut answer, start) = (world.irecv(0_u64, 1, answer_tag).unwrap(), Instant::now());
        sample.send(&mut message, word, (word * 2_654_435_761) as usize % waiters);
        while !answer.test().unwrap() {
            world.send(&word, 1, 0).unwrap();
            assert_eq!(active_recv(), word);
        }
        assert_eq!(answer.wait().unwrap().0, word);
        start.elapsed()
    }));
    world.send(&0_u64, 1, 0).unwrap();
    for waiter in 0..waiters {
        sample.send(&mut message, 0, waiter);
    }
    times.sort();
    micros(times[count * PERCENTILE / 100])
}

pub fn large(sample: &Sample) -> f64 {
    time_large(&sample.world, |world, data| match world.rank() {
        0 => world.send(data, 1, 0).unwrap(),
        _ => _ = world.recv(data, 0, 0).unwrap(),
    })
}

pub fn large_by_hand(world: &Comm) -> f64 {
    time_large(world, by_hand::transfer)
}

pub fn heat(sample: &Sample) -> f64 {
    time_heat(&sample.world, |world, tiles, steps| solver::solve(world, tiles, steps, || ()))
}

pub fn heat_by_hand(world: &Comm) -> f64 {
    time_heat(world, by_hand::solve)
}

/// A message that takes far longer than a poller stays awake, from rank 0 to rank 1.
fn time_large(world: &Comm, transfer: impl Fn(&Comm, &mut [u8])) -> f64 {
    const MESSAGES: u8 = 2;

    let mut data = vec![u8::MAX; 256 << 20];
    world.barrier().unwrap();
    let start = Instant::now();
    for number in 0..MESSAGES {
        data[(256 << 20) - 1] = if world.rank() == 0 { number } else { u8::MAX };
        transfer(world, &mut data);
        assert_eq!(data.last(), Some(&number));
    }
    world.barrier().unwrap();
    start.elapsed().as_secs_f64() * 1e3 / f64::from(MESSAGES)
}

/// The demo's solver, or another for the same tiles.
fn time_heat(world: &Comm, solve: impl Fn(&Comm, &mut [(Place, Grid)], usize)) -> f64 {
    const WARM_UP: usize = 2;
    const STEPS: usize = 30;

    let mut tiles = solver::tiles(world);
    solve(world, &mut tiles, WARM_UP);
    world.barrier().unwrap();
    let start = Instant::now();
    solve(world, &mut tiles, STEPS);
    world.barrier().unwrap();
    let time = start.elapsed();
    let serial = Grid::solve_serially(WARM_UP + STEPS);
    assert!(tiles.iter().all(|(place, tile)| serial.holds(tile, *place)));
    time.as_secs_f64() * 1e3 / STEPS as f64
}
