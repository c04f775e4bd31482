//! The parallel solver: one ULT for each tile, which swaps halos with plain blocking calls.

use roving_mpi::{Comm, Rank, Result, abort};

use super::plate::{CELLS, Grid, Place, Side};
use super::scope;

/// This rank's tiles, at the start.
pub fn tiles(world: &Comm) -> Vec<(Place, Grid)> {
    Place::all_of(world.rank(), world.size()).map(|place| (place, Grid::tile(place))).collect()
}

/// Advances every tile by `steps`, and calls `stepped` after each step of each.
pub fn solve(world: &Comm, tiles: &mut [(Place, Grid)], steps: usize, stepped: impl Fn() + Sync) {
    solve_with_owners(world, tiles, |place| place.owner(world.size()), steps, stepped)
}

/// The same, for tiles that are dealt out to the ranks in any way.
pub fn solve_with_owners(
    world: &Comm,
    tiles: &mut [(Place, Grid)],
    owner: impl Fn(Place) -> Rank + Sync,
    steps: usize,
    stepped: impl Fn() + Sync,
) {
    let run = |place: Place, tile: &mut Grid| -> Result<()> {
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
    scope(|scope| {
        for (place, tile) in tiles {
            // Its neighbours would wait for it for ever.
            scope.spawn(|| run(*place, tile).unwrap_or_else(|error| abort(1, error)));
        }
    });
}
