//! `planted NAME` has the mistake of that name. planted.c has the same ones, and `run` says what is to be found.

use std::time::Duration;

use roving::Builder;
use roving_mpi::{Comm, Result, SystemOperation};

const BEAT: Duration = Duration::from_millis(20);

fn as_ult(name: &str, body: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    roving::scope(|scope| Builder::new().name(name).spawn_scoped(scope, body).unwrap().join().unwrap())
}

fn listen(comm: &Comm, source: i32, tag: i32) -> Result<()> {
    as_ult("listener", || comm.recv(&mut 0, source, tag).map(drop))
}

/// With the ranks in reverse order.
fn reversed(world: &Comm) -> Result<Comm> {
    world.split(Some(0), -world.rank()).map(Option::unwrap)
}

fn plant(mistake: &str, world: &Comm) -> Result<()> {
    let (rank, size, sum) = (world.rank(), world.size(), SystemOperation::sum());
    match (mistake, rank) {
        ("cycle", _) => {
            roving::spawn(|| {
                loop {
                    roving::sleep(BEAT)
                }
            });
            listen(world, (rank + 1) % size, 5)
        }
        ("tag", 0) => reversed(world)?.send(&0, 0, 7),
        ("tag", _) => listen(&reversed(world)?, 1, 8),
        ("source" | "late", 0) => world.send(&0, 1, 8).and_then(|()| world.barrier()),
        ("source" | "late", 1) => listen(world, 2, 8),
        ("destination", 0) => world.send(&0, 2, 8).and_then(|()| world.barrier()),
        ("destination", 1) => listen(world, 0, 8),
        ("source" | "destination", _) => world.barrier(),
        ("communicator", _) => {
            let other = world.duplicate()?;
            other.set_name("halo \"x\"\n");
            if rank == 0 { world.send(&0, 1, 8) } else { listen(&other, 0, 8) }
        }
        ("orders", 1) => world.all_reduce_in_place(&mut 0, sum).and_then(|()| world.broadcast(&mut 0, 0)),
        ("orders", _) => world.broadcast(&mut 0, 0).and_then(|()| world.barrier()),
        ("crossed", _) => {
            let both = [world.duplicate()?, world.duplicate()?];
            both[rank as usize].barrier().and_then(|()| both[1 - rank as usize].barrier())
        }
        ("ended", 2) => Ok(()),
        ("silent" | "late", 2) => loop {
            std::thread::park()
        },
        ("ended" | "silent", _) => world.barrier(),
        ("requests", 0) => world.send(&0, 1, 7),
        ("requests", _) => {
            let mut requests = [world.irecv(0, 0, 8)?, world.irecv(0, 0, 9)?, world.issend(0, 0, 10)?];
            roving_mpi::wait_any(&mut requests).map(drop)
        }
        ("all", 0) => Ok(()),
        ("all", _) => roving_mpi::wait_all([world.irecv(0, 0, 8)?, world.issend(0, 0, 10)?]).map(drop),
        ("overlap", _) => roving::scope(|scope| {
            let names: &[_] = if rank == 0 { &["east", "west"] } else { &[] };
            for name in names {
                Builder::new().name(*name).spawn_scoped(scope, || world.barrier()).unwrap();
            }
            Ok(())
        }),
        ("panic", 0) => {
            let _never_joined = Builder::new().name("sender").spawn(|| panic!("no\ninput")).unwrap();
            listen(world, 1, 9)
        }
        ("panic", _) => listen(world, 0, 8),
        ("failure", 0) => world.send(&0, size, 8),
        ("failure", _) => listen(world, 0, 8),
        ("task", 0) => world.send(&0, 1, 7),
        ("task", _) => roving::block_on(async { world.irecv(0, 0, 8)?.await.map(drop) }),
        ("groups", _) => {
            // The ranks make them in different orders.
            let make = |tag| world.subset(&[0, 1], tag);
            let comms = roving::scope(|scope| {
                [rank, 1 - rank].map(|tag| scope.spawn(move || make(tag))).map(|ult| ult.join().unwrap())
            });
            let first = comms[rank as usize].clone()?;
            first.barrier().and_then(|()| if rank == 0 { first.send(&0, 1, 7) } else { listen(&first, 0, 8) })
        }
        ("none", _) => world.barrier(),
        _ => panic!("there is no mistake called {mistake:?}"),
    }
}

fn main() {
    let mistake = std::env::args().nth(1).expect("usage: planted NAME");
    roving_mpi::run(|mpi| plant(&mistake, &mpi.world()));
}
