//! C = A × B in the style of Global Arrays, checked against a serial product.
//!
//!     make run EXAMPLE=matrix_multiply NP=2 ARGS=512
//!
//! The matrices are spread over the ranks in bands of rows. ULTs draw products of two tiles from a shared counter, get
//! the tiles, multiply them, and accumulate into C. While one waits for remote memory, its worker runs the others.

use std::error::Error;
use std::time::Instant;

use roving_mpi::{Mpi, Rank, Result, Strided, SystemOperation, Team, Window};

/// The side of a tile.
pub const TILE: usize = 32;
const ULTS: usize = 8;

/// Makes a window of so many elements.
pub type NewWindow<T> = fn(&Team, usize) -> Result<Window<T>>;

fn main() {
    roving_mpi::run(demonstrate);
}

fn demonstrate(mpi: &Mpi) -> Result<(), Box<dyn Error>> {
    let order = std::env::args().nth(1).map_or(Some(512), |order| order.parse::<usize>().ok());
    let order = order.filter(|&order| order > 0 && order.is_multiple_of(TILE));
    let order = order.ok_or_else(|| format!("the matrices' order must be a positive multiple of {TILE}"))?;

    let world = Team::world(mpi)?;
    let began = Instant::now();
    let Outcome { products, wrong } = multiply(&world, order, Window::new)?;
    if wrong > 0 {
        return Err(format!("{wrong} elements differ from the serial product").into());
    }
    if world.rank() == 0 {
        println!("{order} x {order} matches the serial product; {:.2?} with the check", began.elapsed());
        println!("products of tiles, by rank: {products:?}");
    }
    Ok(())
}

/// What every rank learns of the whole job.
pub struct Outcome {
    /// How many products of two tiles each rank made.
    pub products: Vec<usize>,
    /// How many elements of C are not those of the serial product.
    pub wrong: usize,
}

/// A square matrix, whose rows of tiles are dealt to the ranks in turn.
struct Matrix {
    window: Window<f64>,
    order: usize,
}

impl Matrix {
    fn new(team: &Team, order: usize, new: NewWindow<f64>, element: fn(usize, usize) -> f64) -> Result<Self> {
        let bands = (order / TILE).div_ceil(team.size() as usize);
        let matrix = Self { window: new(team, bands * TILE * order)?, order };
        for (place, row) in matrix.own_rows().enumerate() {
            let values: Vec<_> = (0..order).map(|column| element(row, column)).collect();
            matrix.window.put(&values, team.rank(), place * order)?;
        }
        Ok(matrix)
    }

    fn own_rows(&self) -> impl Iterator<Item = usize> {
        let team = self.window.team();
        (0..self.order).filter(|row| row / TILE % team.size() as usize == team.rank() as usize)
    }

    /// Who holds a tile, and where.
    fn tile(&self, row: usize, column: usize) -> (Rank, Strided) {
        let ranks = self.window.team().size() as usize;
        let start = (row / ranks * self.order + column) * TILE;
        ((row % ranks) as Rank, Strided { start, block: TILE, stride: self.order })
    }

    fn get(&self, row: usize, column: usize) -> Result<Vec<f64>> {
        let ((rank, blocks), mut tile) = (self.tile(row, column), vec![0.0; TILE * TILE]);
        self.window.get_strided(&mut tile, rank, blocks).map(|()| tile)
    }
}

// Small whole numbers, so that the order of the sums changes nothing.
fn element_of_a(row: usize, column: usize) -> f64 {
    ((3 * row + 5 * column) % 17) as f64 - 8.0
}

fn element_of_b(row: usize, column: usize) -> f64 {
    ((7 * row + column) % 13) as f64 - 6.0
}

/// Multiplies two matrices, whose order is a multiple of [`TILE`], and checks the product.
pub fn multiply(team: &Team, order: usize, new: NewWindow<f64>) -> Result<Outcome> {
    let a = Matrix::new(team, order, new, element_of_a)?;
    let b = Matrix::new(team, order, new, element_of_b)?;
    let c = Matrix::new(team, order, new, |_, _| 0.0)?;
    let counter = Window::<usize>::new(team, 1)?;
    team.sync()?;

    let made = roving::scope(|scope| {
        let ults: Vec<_> = (0..ULTS).map(|_| scope.spawn(|| work(&a, &b, &c, &counter))).collect();
        ults.into_iter().map(|ult| ult.join().expect("a ULT panicked")).sum::<Result<usize>>()
    })?;
    team.sync()?;

    let (mut products, mut wrong) = (vec![0; team.size() as usize], [count_wrong(&c)?]);
    team.all_gather(&[made], &mut products)?;
    team.all_reduce(&mut wrong, SystemOperation::sum())?;
    Ok(Outcome { products, wrong: wrong[0] })
}

/// Makes products of tiles until there are none left, and returns how many.
fn work(a: &Matrix, b: &Matrix, c: &Matrix, counter: &Window<usize>) -> Result<usize> {
    let (context, tiles, mut made) = (counter.team().context()?, c.order / TILE, 0);
    loop {
        let task = counter.on(&context).fetch_and_op(1, 0, 0, SystemOperation::sum())?;
        if task >= tiles.pow(3) {
            return context.quiet().map(|()| made);
        }
        let (i, j, k) = (task % tiles, task / tiles % tiles, task / tiles / tiles);
        let (left, right, mut product) = (a.get(i, k)?, b.get(k, j)?, vec![0.0; TILE * TILE]);
        for (sums, factors) in product.chunks_mut(TILE).zip(left.chunks(TILE)) {
            for (factor, row) in factors.iter().zip(right.chunks(TILE)) {
                sums.iter_mut().zip(row).for_each(|(sum, element)| *sum += factor * element);
            }
        }
        let (rank, blocks) = c.tile(i, j);
        c.window.on(&context).accumulate_strided(&product, rank, blocks, SystemOperation::sum())?;
        made += 1;
    }
}

/// Compares this rank's rows with a product that uses no window.
fn count_wrong(c: &Matrix) -> Result<usize> {
    let (mut found, mut wrong) = (vec![0.0; c.order], 0);
    for (place, row) in c.own_rows().enumerate() {
        c.window.get(&mut found, c.window.team().rank(), place * c.order)?;
        let expected = |column| (0..c.order).map(|k| element_of_a(row, k) * element_of_b(k, column)).sum::<f64>();
        wrong += (0..c.order).filter(|&column| found[column] != expected(column)).count();
    }
    Ok(wrong)
}
