//! The Cargo features that pass through to rsmpi. `make test-mpi` runs these in a build of their own.
#![cfg(all(feature = "derive", feature = "user-operations"))]

use roving_mpi::rsmpi::collective::UserOperation;
use roving_mpi::rsmpi::traits::Equivalence;

use crate::job::Job;
use crate::support::on_runtime;

#[derive(Clone, Debug, Default, PartialEq, Equivalence)]
#[mpi(crate = "::roving_mpi::rsmpi")]
struct Particle {
    kind: u8,
    position: [f64; 3],
}

#[test]
fn a_derived_type_is_sent_and_received() {
    for level in ["multiple", "serialized", "funneled"] {
        on_runtime(Job::new(2).env("ROVING_THREAD_LEVEL", level), |world| {
            let particles = |rank: i32| vec![Particle { kind: rank as u8, position: [0.5, 1.5, rank.into()] }; 3];
            let peer = 1 - world.rank();
            world.with_rsmpi(|_| Particle::equivalent_datatype()).unwrap();
            let sending = world.isend(particles(world.rank()), peer, 0).unwrap();
            assert_eq!(world.recv_vec::<Particle>(peer, 0).unwrap().0, particles(peer));
            sending.wait().unwrap();
        });
    }
}

#[test]
fn a_user_operation_reduces_in_the_order_of_the_ranks() {
    on_runtime(Job::new(3), |world| {
        let append_digits = UserOperation::associative(|earlier, later| {
            for (earlier, later) in earlier.downcast::<i32>().unwrap().iter().zip(later.downcast::<i32>().unwrap()) {
                *later += earlier * 10_i32.pow(later.ilog10() + 1);
            }
        });
        let mut digits = 0;
        world.all_reduce(&(world.rank() + 1), &mut digits, &append_digits).unwrap();
        assert_eq!(digits, 123);
    });
}
