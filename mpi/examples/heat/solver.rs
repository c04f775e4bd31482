//! The parallel solver: one ULT for each tile, which swaps halos with plain blocking calls.

use roving_mpi::{Comm, Rank, Result};

use super::plate::{CELLS, Grid, Place, Side};

/// This rank's tiles, at the start.
pub fn tiles(world: &Comm) -> Vec<(Place, Grid)> {
    Place::all_of(world.rank(), world.size()).map(|place| (place, Grid::tile(place))).collect()
}

/// Advances every tile by `steps`, and calls `stepped` after each step of each.
pub fn solve(world: &Comm, tiles: &mut [(Place, Grid)], steps: usize, stepped: impl Fn() + Sync) -> Result<()> {
    solve_with_owners(world, tiles, |place| place.owner(world.size()), steps, stepped)
}

/// The same, for tiles that are dealt out to the ranks in any way.
pub fn solve_with_owners(
    world: &Comm,
    tiles: &mut [(Place, Grid)],
    owner: impl Fn(Place) -> Rank + Sync,
    steps: usize,
    stepped: impl Fn() + Sync,
) -> Result<()> {
    let run = |place: Place, tile: &mut Grid| {
        let mut halos = [[0.0; CELLS]; 4];
        for _ in 0..steps {
            // The tile is touched only round its step, while it is in the cache.
            let edges = Side::ALL.map(|side| tile.edge(side));
            for (side, neighbour) in place.neighbours() {
                let (peer, edge, halo) = (owner(neighbour), &edges[side as usize], &mut halos[side as usize]);
                world.sendrecv(edge, peer, neighbour.tag(side.opposite()), halo, peer, place.tag(side))?;
            }
            for (side, _) in place.neighbours() {
                tile.set_halo(side, &halos[side as usize]);
            }
            tile.step();
            stepped();
        }
        Ok(())
    };
    roving::scope(|scope| {
        let ults: Vec<_> = tiles.iter_mut().map(|(place, tile)| scope.spawn(|| run(*place, tile))).collect();
        ults.into_iter().try_for_each(|ult| ult.join().expect("a tile's ULT panicked"))
    })
}
