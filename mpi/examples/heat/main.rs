//! A 2-D heat solver, cut into 1,024 tiles with a ULT each. `make demo` runs it.
//!
//! The same code runs again with an OS thread for each tile. Both results are checked, bit
//! for bit, against a serial run.

mod plate;
#[path = "."]
mod on_ults {
    use roving::scope;

    use super::plate;
    pub mod solver;
}
#[path = "."]
#[expect(clippy::duplicate_mod, reason = "the same code, with the other `scope`")]
mod on_threads {
    use std::thread::scope;

    use super::plate;
    #[expect(dead_code, reason = "the tiles are made once")]
    pub mod solver;
}

use std::error::Error;
use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use plate::{CELLS, Grid, Place, TILES};
use roving::sync::{Condvar, Mutex};
use roving_mpi::{Comm, Mpi, SystemOperation};

/// Steps on ULTs, unless the command line gives a number. OS threads get a tenth of them.
const STEPS: usize = 200;

fn main() {
    roving_mpi::run(compare);
}

fn compare(mpi: &Mpi) -> Result<(), Box<dyn Error>> {
    let steps = match std::env::args().nth(1) {
        Some(text) => text.parse().ok().filter(|&steps| steps > 0).ok_or("the one argument is a number of steps")?,
        None => STEPS,
    };
    let world = mpi.world();
    if world.rank() == 0 {
        println!("Heat on {0} x {0} cells, in {1} tiles, on {2} ranks", TILES * CELLS, TILES * TILES, world.size());
    }
    let on_ults = measure(&world, "ULTs", steps, |tiles, steps, meter| {
        on_ults::solver::solve(&world, tiles, steps, || meter.count())
    })?;
    let on_threads = measure(&world, "threads", steps.div_ceil(10), |tiles, steps, meter| {
        on_threads::solver::solve(&world, tiles, steps, || meter.count())
    })?;
    if world.rank() == 0 {
        println!("A step on OS threads took {:.1} times as long as on ULTs.", on_threads / on_ults);
    }
    Ok(())
}

/// Solves and checks, and returns the seconds per step.
fn measure(
    world: &Comm,
    name: &str,
    steps: usize,
    solve: impl FnOnce(&mut [(Place, Grid)], usize, &Meter),
) -> Result<f64, Box<dyn Error>> {
    let mut tiles = on_ults::solver::tiles(world);
    let meter = Arc::new(Meter { done: Mutex::new(0), total: tiles.len() * steps, advanced: Condvar::new() });
    let display = (world.rank() == 0).then(|| {
        let (meter, label) = (meter.clone(), format!("{name:>8}:"));
        roving::spawn_service("display", move || meter.show(&label))
    });

    world.barrier()?;
    let start = Instant::now();
    solve(&mut tiles, steps, &meter);
    world.barrier()?;
    let seconds = start.elapsed().as_secs_f64();
    if let Some(display) = display {
        display?.join().expect("the display panicked");
    }

    let serial = Grid::solve_serially(steps);
    let mut wrong = tiles.iter().filter(|(place, tile)| !serial.holds(tile, *place)).count() as u64;
    world.all_reduce_in_place(&mut wrong, SystemOperation::sum())?;
    if wrong > 0 {
        return Err(format!("{wrong} tiles differ from the serial run").into());
    }
    let each = seconds / steps as f64;
    if world.rank() == 0 {
        println!("  {steps} steps in {seconds:.2} s, {:.1} ms each; matches the serial run", each * 1e3);
    }
    Ok(each)
}

/// Steps done by this rank's tiles. ULTs count them, and a service thread shows them, through one mutex and condvar.
struct Meter {
    done: Mutex<usize>,
    total: usize,
    advanced: Condvar,
}

impl Meter {
    const MARKS: usize = 20;

    fn marks(&self, done: usize) -> usize {
        done * Self::MARKS / self.total
    }

    fn count(&self) {
        let mut done = self.done.lock();
        *done += 1;
        if self.marks(*done) > self.marks(*done - 1) {
            self.advanced.notify_one();
        }
    }

    fn show(&self, label: &str) {
        print!("{label} ");
        for mark in 1..=Self::MARKS {
            self.advanced.wait_while(&mut self.done.lock(), |done| self.marks(*done) < mark);
            print!("#");
            let _ = std::io::stdout().flush();
        }
    }
}
