//! The workloads that reduce or compute. Each waiter has a communicator of its own.

use std::hint::black_box;
use std::mem;
use std::ops::Range;

use roving::sync::Mutex;
use roving_mpi::{SystemOperation, Tag};

use crate::sample::{Sample, payload};

fn sum(sample: &Sample, waiter: usize, mine: u64) -> u64 {
    let mut sum = 0;
    sample.comm(waiter).all_reduce(&mine, &mut sum, SystemOperation::sum()).unwrap();
    sum
}

pub fn all_reduce(sample: &Sample) -> f64 {
    sample.micros_per_waiter_and_round(|waiter, rounds| {
        for round in rounds {
            let value = payload(waiter, round);
            assert_eq!(sum(sample, waiter, value + sample.rank as u64), 2 * value + 1);
        }
    })
}

const ROW: usize = 128;

/// The blocks form a ring in which the ranks alternate, so every halo crosses. A cell becomes the sum of itself and its
/// four neighbours, modulo 2^64. Cells start as 2, 0, 2, 0, so after n steps they are 5^n + 1 and 5^n - 1 in turn,
/// which every reduction can be checked against.
struct Block {
    /// A row of halo, the cells, and another row of halo.
    now: Vec<u64>,
    next: Vec<u64>,
    /// The mean of the cells.
    mean: u64,
}

impl Block {
    fn new(cells: usize) -> Self {
        let now = Vec::from_iter([2, 0].into_iter().cycle().take(cells + 2 * ROW));
        Self { next: now.clone(), now, mean: 1 }
    }

    fn cells(&self) -> Range<usize> {
        ROW..self.now.len() - ROW
    }

    fn swap_halos(&mut self, sample: &Sample, index: usize) {
        let (ring, count) = (2 * sample.options.waiters, self.cells().len());
        let (above, rest) = self.now.split_at_mut(ROW);
        let (cells, below) = rest.split_at_mut(count);
        for (edge, shift, halo, side) in [(&cells[..ROW], ring - 1, below, 1), (&cells[count - ROW..], 1, above, 0)] {
            let neighbour = (2 * index + sample.rank as usize + shift) % ring / 2;
            let [their_tag, our_tag] = [neighbour, index].map(|block| (2 * block + side) as Tag);
            sample.world.sendrecv(edge, sample.peer, their_tag, halo, sample.source, our_tag).unwrap();
        }
    }

    /// Gives the sum of the new cells.
    fn step(&mut self) -> u64 {
        let count = self.cells().len();
        // Slices of one length leave no bounds checks in the loop.
        let from = |start: usize| &self.now[start..][..count];
        let (up, left, own, right, down) = (from(0), from(ROW - 1), from(ROW), from(ROW + 1), from(2 * ROW));
        let (next, mut sum) = (&mut self.next[ROW..][..count], 0_u64);
        for cell in 0..count {
            let across = left[cell].wrapping_add(own[cell]).wrapping_add(right[cell]);
            next[cell] = across.wrapping_add(up[cell]).wrapping_add(down[cell]);
            sum = sum.wrapping_add(next[cell]);
        }
        mem::swap(&mut self.now, &mut self.next);
        self.mean = self.mean.wrapping_mul(5);
        sum
    }
}

/// A block for each waiter, with a halo exchange, a stencil and an allreduce in each step.
pub fn stencil(sample: &Sample) -> f64 {
    let cells = sample.options.cells;
    let blocks = Vec::from_iter((0..sample.options.waiters).map(|_| Mutex::new(Block::new(cells))));
    let figure = sample.micros_per_waiter_and_round(|index, steps| {
        let mut block = blocks[index].lock();
        for _ in steps {
            block.swap_halos(sample, index);
            assert_eq!(sum(sample, index, block.step()), block.mean.wrapping_mul(2 * cells as u64));
        }
    });
    for block in blocks.into_iter().map(Mutex::into_inner) {
        let pair = [block.mean.wrapping_add(1), block.mean.wrapping_sub(1)];
        assert!(block.now[block.cells()].chunks(2).all(|cells| cells == pair));
    }
    figure
}

/// Slices of work, with a yield after each.
pub fn compute(sample: &Sample) -> f64 {
    let work = sample.options.work;
    sample.micros_per_waiter_and_round(|_, slices| {
        let (mut product, expected) = (1_u64, 5_u64.wrapping_pow(work as u32).wrapping_pow(slices.len() as u32));
        for _ in slices {
            for _ in 0..work {
                product = black_box(product).wrapping_mul(5);
            }
            roving::yield_now();
        }
        assert_eq!(product, expected);
    })
}
