//! The examples' own code.

#[path = "../../../examples/five_splits.rs"]
#[expect(dead_code, reason = "its `main` is not run")]
mod five_splits;
#[path = "../../../examples/matrix_multiply.rs"]
#[expect(dead_code, reason = "its `main` is not run")]
mod matrix_multiply;

use roving_mpi::Window;

use super::{draw, on_team};
use crate::job::Job;

#[test]
fn five_splits_need_no_synchronisation() {
    on_team(Job::new(7).env("ROVING_WORKERS", 2), |_, world| {
        let rank = world.rank();
        let expected = [(&[0, 2, 4][..], 6), (&[0, 3, 6], 9), (&[2, 3], 5)];
        let expected = expected.map(|(members, sum)| members.contains(&rank).then_some(sum));
        // Nothing keeps the ranks in one round either.
        for round in 0..40 {
            assert_eq!(five_splits::five_splits(world, |nth| draw((round, rank, nth))), Ok(expected), "round {round}");
        }
    });
}

#[test]
fn the_matrix_product_is_the_serial_one() {
    on_team(Job::new(2).env("ROVING_WORKERS", 2), |_, world| {
        for new in [Window::new, Window::unshared] {
            let outcome = matrix_multiply::multiply(world, 3 * matrix_multiply::TILE, new).unwrap();
            assert_eq!((outcome.wrong, outcome.products.iter().sum()), (0, 27));
        }
    });
}
