//! The checkpoint: the number of steps, and then the whole box in row-major order, whichever ranks wrote it.

use std::error::Error;
use std::fs;
use std::path::Path;

use roving_mpi::{File, Subarray};

use super::block::Block;
use super::cells::{Cells, SHAPE};

const HEADER_BYTES: u64 = size_of::<u64>() as u64;

/// Reads this rank's cells, and gives the number of steps. With no checkpoint that is zero, and the cells stay.
pub fn load(Block { grid, cells, .. }: &mut Block, path: &Path) -> Result<u64, Box<dyn Error>> {
    let mut exists = u8::from(grid.rank() == 0 && path.try_exists()?);
    grid.broadcast(&mut exists, 0)?;
    if exists == 0 {
        return Ok(0);
    }
    let (mut file, mut steps) = (File::open(grid, path)?, [0_u64]);
    let (in_file, in_memory) = layouts(cells)?;
    file.read_at(0, &mut steps)?;
    file.read_block(HEADER_BYTES, &in_file, in_memory.of_mut(&mut cells.values)?)?;
    file.close()?;
    Ok(steps[0])
}

/// Writes under another name first, so that a failure leaves the last checkpoint whole.
pub fn save(Block { grid, cells, .. }: &Block, steps: u64, path: &Path) -> Result<(), Box<dyn Error>> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    let (mut file, (in_file, in_memory)) = (File::create(grid, &draft)?, layouts(cells)?);
    if grid.rank() == 0 {
        file.write_at(0, &[steps])?;
    }
    file.write_block(HEADER_BYTES, &in_file, in_memory.of(&cells.values)?)?;
    file.sync()?;
    file.close()?;
    if grid.rank() == 0 {
        fs::rename(draft, path)?;
    }
    Ok(())
}

/// Where the cells are in the file, and where in memory.
fn layouts(cells: &Cells) -> roving_mpi::Result<(Subarray<f64>, Subarray<f64>)> {
    Ok((Subarray::new(SHAPE, cells.part.clone())?, Subarray::new(cells.shape, cells.interior())?))
}
