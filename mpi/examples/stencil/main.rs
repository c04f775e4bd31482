//! Heat in a 3-D box, on a grid of ranks, with a checkpoint.
//!
//! `stencil [STEPS [FILE]]` goes on from the checkpoint in FILE if there is one, takes STEPS more, checks the result
//! bit for bit against a serial run, and saves it in FILE. Each run may have a different number of ranks.
#![forbid(unsafe_code)]

mod block;
mod cells;
mod checkpoint;

use std::error::Error;
use std::path::Path;

use block::Block;
use roving_mpi::{Comm, SystemOperation};

const USAGE: &str = "usage: stencil [STEPS [FILE]]";

fn main() {
    roving_mpi::run(|mpi| -> Result<(), Box<dyn Error>> {
        let mut arguments = std::env::args().skip(1);
        let steps = arguments.next().map_or(Ok(20), |text| text.parse()).map_err(|_| USAGE)?;
        let path = arguments.next().unwrap_or_else(|| "stencil.checkpoint".to_owned());
        if arguments.next().is_some() {
            return Err(USAGE.into());
        }
        let world = mpi.world();
        let total = simulate(&world, steps, Path::new(&path))?;
        if world.rank() == 0 {
            println!("Took {steps} steps, {total} in all, which match the serial run. The checkpoint is {path}.");
        }
        Ok(())
    });
}

/// Takes `steps` more steps, and gives how many there have been in all.
pub fn simulate(world: &Comm, steps: u64, path: &Path) -> Result<u64, Box<dyn Error>> {
    let mut block = Block::new(world)?;
    let total = checkpoint::load(&mut block, path)?.checked_add(steps).ok_or("there are too many steps")?;
    for _ in 0..steps {
        block.step()?;
    }

    let mut wrong = block.cells.differences(&cells::solve_serially(total));
    world.all_reduce_in_place(&mut wrong, SystemOperation::sum())?;
    if wrong > 0 {
        return Err(format!("{wrong} cells differ from the serial run").into());
    }
    checkpoint::save(&block, total, path)?;
    Ok(total)
}
