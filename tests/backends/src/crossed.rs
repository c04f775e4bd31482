//! Rust ULTs that make plain blocking MPI calls. They finish only if the MPI, through `libabt.so.1`'s interface, yields
//! to this program's runtime.

use abt as _;
use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};

const ULTS: i32 = 200;

/// The earlier half of the ULTs receive first, and the later half send what they wait for.
fn exchange(id: i32) {
    let world = SimpleCommunicator::world();
    let (peer, partner) = (world.process_at_rank(1 - world.rank()), ULTS - 1 - id);
    for receives in [id < partner, id > partner] {
        if receives {
            assert_eq!(peer.receive_with_tag::<i32>(id).0, partner);
        } else {
            peer.synchronous_send_with_tag(&id, partner);
        }
    }
}

fn main() -> Result<(), roving::Error> {
    let _runtime = roving::Runtime::new()?;
    let (_universe, level) = mpi::initialize_with_threading(Threading::Multiple).expect("MPI starts once");
    assert_eq!(level, Threading::Multiple);

    let ults: Vec<_> = (0..ULTS).map(|id| roving::spawn(move || exchange(id))).collect();
    for ult in ults {
        ult.join().expect("each exchange succeeds");
    }
    Ok(())
}
