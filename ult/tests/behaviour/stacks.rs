//! Stacks as workers cache and reuse them.

use std::hint::black_box;

use roving_ult::{Builder, yield_now};

use crate::on_workers;

/// Fills about `kib` of the stack with `mark`, lets others run, and returns whether all of it is still there.
fn keeps_its_marks(kib: usize, mark: u8) -> bool {
    let mut frame = [mark; 4096];
    black_box(&mut frame);
    let below = kib <= 8 || keeps_its_marks(kib - 8, mark);
    if kib <= 8 {
        yield_now();
    }
    below && black_box(&frame)[..] == [mark; 4096]
}

#[test]
fn ults_of_more_sizes_than_a_worker_caches_each_get_their_own() {
    const KIB: [usize; 6] = [64, 96, 256, 128, 512, 160];

    on_workers(2, |_| {
        for sizes in [&KIB[..2], &KIB[..], &KIB[2..], &KIB[..1]] {
            let spawn = |number: usize| {
                let kib = sizes[number % sizes.len()];
                Builder::new().stack_size(kib << 10).spawn(move || keeps_its_marks(kib / 2, number as u8)).unwrap()
            };
            for _ in 0..3 {
                assert!(Vec::from_iter((0..300).map(spawn)).into_iter().rev().all(|ult| ult.join().unwrap()));
            }
        }
    });
}
