//! Reductions give what Rust's own arithmetic does, on every kind of team, whatever the MPI's would.

use std::any::type_name;

use roving_mpi::{SystemOperation as Operation, Team};

use super::{draw, on_team, split};
use crate::job::Job;

/// Enough for an MPI's vector instructions, with some left over.
const LENGTH: usize = 131;

/// Checks each operation against a fold over the members' values, which `$value` makes of random bits.
macro_rules! check {
    ($team:expr, $type:ty, $value:expr, $($operation:ident => $fold:expr),*) => {$({
        let (team, fold): (&Team, fn($type, $type) -> $type) = ($team, $fold);
        let value = |rank: i32, index: usize| $value(draw((rank, index))) as $type;
        let own = Vec::from_iter((0..LENGTH).map(|index| value(team.rank(), index)));
        let folded = |index| (0..team.size()).map(|rank| value(rank, index)).reduce(fold).unwrap();
        let (expected, mut everywhere, mut at_root) = (Vec::from_iter((0..LENGTH).map(folded)), own.clone(), own);
        team.all_reduce(&mut everywhere, Operation::$operation()).unwrap();
        team.reduce(&mut at_root, Operation::$operation(), 1).unwrap();
        let is_right = everywhere == expected && (team.rank() != 1 || at_root == expected);
        assert!(is_right, "{} of {}", stringify!($operation), type_name::<$type>());
    })*};
}

fn every_reduction(team: &Team) {
    macro_rules! integers {
        ($($type:ty),*) => {$(
            check!(team, $type, |bits: u64| if bits.is_multiple_of(5) { 0 } else { bits },
                sum => <$type>::wrapping_add, product => <$type>::wrapping_mul, min => Ord::min, max => Ord::max,
                bitwise_and => |a, b| a & b, bitwise_or => |a, b| a | b, bitwise_xor => |a, b| a ^ b,
                logical_and => |a, b| (a != 0 && b != 0).into(), logical_or => |a, b| (a | b != 0).into(),
                logical_xor => |a, b| ((a == 0) ^ (b == 0)).into());
        )*};
    }
    macro_rules! floats {
        ($($type:ty),*) => {$(
            check!(team, $type, |bits| bits as i8,
                sum => |a, b| a + b, product => |a, b| a * b, min => <$type>::min, max => <$type>::max);
        )*};
    }
    integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
    floats!(f32, f64);
}

#[test]
fn every_reduction_of_every_element_is_right_on_every_kind_of_team() {
    on_team(Job::new(2), |mpi, world| {
        let (plain, converted) = (split(world, 0, 1, 2).unwrap(), split(world, 1, -1, 2).unwrap());
        converted.to_comm().unwrap();
        for team in [&plain, &converted, world, &Team::shared(mpi).unwrap()] {
            every_reduction(team);
        }
    });
}
