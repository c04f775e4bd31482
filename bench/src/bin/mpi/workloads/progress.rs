//! Who should drive MPI's progress: the waiters, or an OS thread.
//!
//! The OS thread is the one that serves async tasks. With `receive=async`, ULTs are blocked on such futures.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::pairs;
use crate::sample::{Sample, payload, spin};

/// Ping-pong. With one rank, each even waiter plays with the next.
pub fn ping_pong(sample: &Sample) -> f64 {
    if sample.world.size() > 1 {
        return pairs::ping_pong(sample);
    }
    assert!(sample.options.waiters.is_multiple_of(2), "one rank needs an even number of waiters");
    sample.micros_per_waiter_and_round(|waiter, rounds| {
        let (mut message, partner) = (sample.message(), waiter ^ 1);
        for round in rounds {
            if waiter < partner {
                sample.send(&mut message, payload(waiter, round), partner);
                assert_eq!(sample.receive(&mut message, waiter), payload(waiter, round) + 1);
            } else {
                let value = sample.receive(&mut message, waiter);
                sample.send(&mut message, value + 1, partner);
            }
        }
    })
}

pub fn beside_computing(sample: &Sample) -> f64 {
    let stop = AtomicBool::new(false);
    let compute_in_slices = |_| {
        while !stop.load(Relaxed) {
            spin(Duration::from_micros(100));
            roving::yield_now();
        }
    };
    sample.with_ults(1, compute_in_slices, || {
        let figure = ping_pong(sample);
        stop.store(true, Relaxed);
        figure
    })
}

pub fn cpu_while_waiting(sample: &Sample) -> f64 {
    let cpu_seconds = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes the one `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
    };
    let (start, used) = (sample.start_clock(), cpu_seconds());
    if sample.rank == 0 {
        assert_eq!(sample.receive(&mut sample.message(), 0), 1);
    } else {
        std::thread::sleep(Duration::from_millis(400));
        sample.send(&mut sample.message(), 1, 0);
    }
    100.0 * (cpu_seconds() - used) / start.elapsed().as_secs_f64()
}

/// One ULT receives a large message while another computes. Gives the wait that is left, against that with no
/// computing. The sender sleeps when it can, so a rank that is not bound has a core to spare.
pub fn overlap(sample: &Sample) -> f64 {
    const WORDS: usize = 4 << 20;

    let world = &sample.world;
    let mut data = vec![world.rank() as u64; WORDS];
    let mut transfer = |computing: Duration| {
        if world.rank() == 1 {
            sample.receive(&mut sample.message(), 0);
            // Until the receiver has begun to compute.
            std::thread::sleep(Duration::from_millis(2));
            world.send(&data, 0, 1).unwrap();
            sample.send(&mut sample.message(), 0, 2);
            return Duration::ZERO;
        }
        let receive = world.irecv(std::mem::take(&mut data), 1, 1).unwrap();
        let left = roving::scope(|scope| {
            let waiter = scope.spawn(|| sample.receive(&mut sample.message(), 2));
            roving::yield_now();
            sample.send(&mut sample.message(), 0, 0);
            spin(computing);
            let start = Instant::now();
            waiter.join().unwrap();
            start.elapsed()
        });
        data = receive.wait().unwrap().0;
        assert_eq!(std::mem::take(&mut data[WORDS - 1]), 1);
        left
    };
    let [_, alone, left] = [2, 2, 60].map(|millis| transfer(Duration::from_millis(millis)));
    100.0 * left.as_secs_f64() / alone.as_secs_f64()
}
