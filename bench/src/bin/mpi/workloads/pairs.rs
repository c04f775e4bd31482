//! The workloads in which each waiter talks to the waiter of the same number on the other rank.

use std::time::Instant;

use roving_mpi::Tag;

use crate::sample::{Message, Sample, micros, payload, spin, value_of};

fn round_trip(sample: &Sample, message: &mut Message, waiter: usize, round: usize) {
    let value = payload(waiter, round);
    if sample.rank == 0 {
        sample.send(message, value, waiter);
        assert_eq!(sample.receive(message, waiter), value + 1);
    } else {
        assert_eq!(sample.receive(message, waiter), value);
        sample.send(message, value + 1, waiter);
    }
}

pub fn ping_pong(sample: &Sample) -> f64 {
    let round_trip_time = sample.micros_per_waiter_and_round(|waiter, rounds| {
        let mut message = sample.message();
        for round in rounds {
            round_trip(sample, &mut message, waiter, round);
        }
    });
    round_trip_time / 2.0
}

pub fn sendrecv(sample: &Sample) -> f64 {
    sample.micros_per_waiter_and_round(|waiter, rounds| {
        let (mut sent, mut received, tag) = (sample.message(), sample.message(), waiter as Tag);
        for round in rounds {
            let data = sent.fill(payload(waiter, round) + sample.rank as u64);
            sample.comm(waiter).sendrecv(data, sample.peer, tag, received.words(), sample.source, tag).unwrap();
            assert_eq!(value_of(received.words()), payload(waiter, round) + sample.peer as u64);
        }
    })
}

fn rounds_with_gaps(sample: &Sample) -> usize {
    let options = &sample.options;
    options.rounds.unwrap_or(1 + (micros(options.time) / (micros(options.gap) + 500.0)) as usize)
}

/// Rank 0 spins through each gap, so that only the other rank's delay counts.
fn median_after_gaps(sample: &Sample, call: impl Fn(&mut Message, usize)) -> f64 {
    let mut message = sample.message();
    let mut times = Vec::from_iter((0..rounds_with_gaps(sample)).map(|round| {
        if sample.rank == 0 {
            spin(sample.options.gap);
        }
        let began = Instant::now();
        call(&mut message, round);
        began.elapsed()
    }));
    times.sort();
    micros(times[times.len() / 2])
}

/// A round trip after each gap.
pub fn silence(sample: &Sample) -> f64 {
    sample.world.barrier().unwrap();
    median_after_gaps(sample, |message, round| round_trip(sample, message, 0, round))
}

/// A synchronous send after each gap, to a rank that has started the receives and waits for something else.
pub fn ssend(sample: &Sample) -> f64 {
    let (comm, done_tag) = (sample.comm(0), sample.options.waiters);
    if sample.rank == 0 {
        sample.world.barrier().unwrap();
        let send = |message: &mut Message, round| comm.ssend(message.fill(payload(0, round)), 1, 0).unwrap();
        let figure = median_after_gaps(sample, send);
        sample.send(&mut sample.message(), 1, done_tag);
        return figure;
    }
    let post = |_| comm.irecv(vec![u64::MAX; sample.options.words], sample.source, 0).unwrap();
    let requests = Vec::from_iter((0..rounds_with_gaps(sample)).map(post));
    sample.world.barrier().unwrap();
    assert_eq!(sample.receive(&mut sample.message(), done_tag), 1);
    for (round, request) in requests.into_iter().enumerate() {
        assert_eq!(value_of(&request.wait().unwrap().0), payload(0, round));
    }
    0.0
}
