//! The same workloads on MPI's C functions alone, at the same thread level.
#![allow(unsafe_code)]

use std::time::Instant;

use roving_mpi::rsmpi::ffi::{self, MPI_Request};
use roving_mpi::{Comm, Rank, Tag};

use crate::plate::{CELLS, Grid, Place};
use crate::workloads::{Calls, Stopwatch, micros_per_message, payload, round_trip, rounds};

/// `MPI_Send` and `MPI_Recv`.
struct Blocking;

impl Calls for Blocking {
    fn send(&self, word: u64, to: Rank, tag: Tag) {
        // SAFETY: MPI is initialised, and the word outlives the call.
        let code =
            unsafe { ffi::MPI_Send((&raw const word).cast(), 1, ffi::RSMPI_UINT64_T, to, tag, ffi::RSMPI_COMM_WORLD) };
        assert_eq!(code, 0);
    }

    fn recv(&self, from: Rank, tag: Tag) -> u64 {
        let mut word = 0;
        // SAFETY: as above.
        let code = unsafe {
            let place = (&raw mut word).cast();
            ffi::MPI_Recv(place, 1, ffi::RSMPI_UINT64_T, from, tag, ffi::RSMPI_COMM_WORLD, ffi::RSMPI_STATUS_IGNORE)
        };
        assert_eq!(code, 0);
        word
    }
}

pub fn transfer(world: &Comm, data: &mut [u8]) {
    let (at, count) = (data.as_mut_ptr().cast(), data.len() as i32);
    // SAFETY: MPI is initialised, and the data outlives the call.
    let code = unsafe {
        match world.rank() {
            0 => ffi::MPI_Send(at, count, ffi::RSMPI_UINT8_T, 1, 0, ffi::RSMPI_COMM_WORLD),
            _ => ffi::MPI_Recv(at, count, ffi::RSMPI_UINT8_T, 0, 0, ffi::RSMPI_COMM_WORLD, ffi::RSMPI_STATUS_IGNORE),
        }
    };
    assert_eq!(code, 0);
}

/// Buffers of `N` words, each with a request.
struct Slots<const N: usize> {
    words: Vec<[u64; N]>,
    requests: Vec<MPI_Request>,
}

// In each method: MPI is initialised, the vectors never grow, and the callers wait before they reuse or drop a slot.
impl<const N: usize> Slots<N> {
    fn new(count: usize) -> Self {
        // SAFETY: it is a constant.
        Self { words: vec![[0; N]; count], requests: vec![unsafe { ffi::RSMPI_REQUEST_NULL }; count] }
    }

    fn irecv(&mut self, slot: usize, from: Rank, tag: Tag) {
        let (place, request) = (self.words[slot].as_mut_ptr().cast(), &mut self.requests[slot]);
        // SAFETY: see above.
        let code =
            unsafe { ffi::MPI_Irecv(place, N as i32, ffi::RSMPI_UINT64_T, from, tag, ffi::RSMPI_COMM_WORLD, request) };
        assert_eq!(code, 0);
    }

    fn isend(&mut self, slot: usize, words: [u64; N], to: Rank, tag: Tag) {
        self.words[slot] = words;
        let (place, request) = (self.words[slot].as_ptr().cast(), &mut self.requests[slot]);
        // SAFETY: see above.
        let code =
            unsafe { ffi::MPI_Isend(place, N as i32, ffi::RSMPI_UINT64_T, to, tag, ffi::RSMPI_COMM_WORLD, request) };
        assert_eq!(code, 0);
    }

    fn wait(&mut self, slot: usize) -> [u64; N] {
        // SAFETY: see above.
        assert_eq!(unsafe { ffi::MPI_Wait(&mut self.requests[slot], ffi::RSMPI_STATUS_IGNORE) }, 0);
        self.words[slot]
    }

    fn wait_all(&mut self) {
        let (count, requests) = (self.requests.len() as i32, self.requests.as_mut_ptr());
        // SAFETY: see above.
        assert_eq!(unsafe { ffi::MPI_Waitall(count, requests, ffi::RSMPI_STATUSES_IGNORE) }, 0);
    }
}

/// Ping-pong with an OS thread for each pair.
pub fn blocking(world: &Comm, pairs: usize) -> f64 {
    let stopwatch = &Stopwatch::new(pairs, if pairs == 1 { rounds(1) } else { 2 });
    let play = move |pair| stopwatch.run(|round| round_trip(&Blocking, world.rank(), pair, round));
    world.barrier().unwrap();
    std::thread::scope(|scope| {
        for pair in 1..pairs {
            scope.spawn(move || play(pair));
        }
        play(0);
    });
    stopwatch.micros_per_message()
}

/// Runs `round` once to warm up and then timed, with its number and whether it is the last.
fn time_rounds(pairs: usize, mut round: impl FnMut(usize, bool)) -> f64 {
    let rounds = rounds(pairs);
    round(0, false);
    let start = Instant::now();
    (1..=rounds).for_each(|number| round(number, number == rounds));
    micros_per_message(start.elapsed(), pairs * rounds)
}

/// Ping-pong on one thread, which answers each message as it arrives.
pub fn pipelined(world: &Comm, pairs: usize) -> f64 {
    let (serves, peer, mut inbox) = (world.rank() == 0, 1 - world.rank(), Slots::<1>::new(pairs));
    (0..pairs).for_each(|pair| inbox.irecv(pair, peer, pair as Tag));
    world.barrier().unwrap();
    if serves {
        (0..pairs).for_each(|pair| Blocking.send(payload(pair, 0), peer, pair as Tag));
    }
    time_rounds(pairs, |round, is_last| {
        for pair in 0..pairs {
            let [word] = inbox.wait(pair);
            assert_eq!(word, payload(pair, round) + u64::from(serves));
            if !is_last {
                inbox.irecv(pair, peer, pair as Tag);
            }
            if !(is_last && serves) {
                Blocking.send(word + 1, peer, pair as Tag);
            }
        }
    })
}

/// Ping-pong on one thread, which waits for all of a round's messages together.
pub fn phased(world: &Comm, pairs: usize) -> f64 {
    let (serves, peer) = (world.rank() == 0, 1 - world.rank());
    let (mut inbox, mut outbox) = (Slots::<1>::new(pairs), Slots::<1>::new(pairs));
    world.barrier().unwrap();
    time_rounds(pairs, |round, _| {
        (0..pairs).for_each(|pair| inbox.irecv(pair, peer, pair as Tag));
        if !serves {
            inbox.wait_all();
        }
        (0..pairs).for_each(|pair| outbox.isend(pair, [payload(pair, round) + u64::from(!serves)], peer, pair as Tag));
        outbox.wait_all();
        inbox.wait_all();
        assert!((0..pairs).all(|pair| inbox.words[pair] == [payload(pair, round) + u64::from(serves)]));
    })
}

/// The heat solver on one thread, with the same messages. A tile is stepped as soon as its halos are in, and sends
/// its new edges while they are in the cache.
pub fn solve(world: &Comm, tiles: &mut [(Place, Grid)], steps: usize) {
    let (mut inbox, mut outbox) = (Slots::<CELLS>::new(4 * tiles.len()), Slots::<CELLS>::new(4 * tiles.len()));
    for step in 0..=steps {
        for (index, (place, tile)) in tiles.iter_mut().enumerate() {
            if step > 0 {
                for (side, _) in place.neighbours() {
                    tile.set_halo(side, &inbox.wait(4 * index + side as usize).map(f64::from_bits));
                }
                tile.step();
            }
            for (side, neighbour) in place.neighbours().filter(|_| step < steps) {
                let (slot, peer) = (4 * index + side as usize, neighbour.owner(world.size()));
                inbox.irecv(slot, peer, place.tag(side));
                outbox.wait(slot);
                outbox.isend(slot, tile.edge(side).map(f64::to_bits), peer, neighbour.tag(side.opposite()));
            }
        }
    }
    outbox.wait_all();
}
