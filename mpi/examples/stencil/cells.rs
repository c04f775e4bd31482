//! The arithmetic, on a part of the box. Nothing here knows of MPI.

use std::array;
use std::ops::Range;

/// The whole box. Few numbers of ranks divide it evenly.
pub const SHAPE: [usize; 3] = [23, 19, 17];
/// The first dimension wraps round. Beyond the other walls the temperature is zero.
pub const WRAPS: [bool; 3] = [true, false, false];

/// A part of the box, with a halo one cell deep on every side.
pub struct Cells {
    /// Which cells of the whole box these are.
    pub part: [Range<usize>; 3],
    /// The shape of `values`, which includes the halo.
    pub shape: [usize; 3],
    pub values: Vec<f64>,
    next: Vec<f64>,
}

impl Cells {
    /// The temperatures at the start.
    pub fn new(part: [Range<usize>; 3]) -> Self {
        let shape = part.each_ref().map(|range| range.len() + 2);
        let zeros = vec![0.0; shape.iter().product()];
        let mut cells = Self { part, shape, values: zeros.clone(), next: zeros };
        for place @ [x, y, z] in places(&cells.part) {
            let index = cells.index(place);
            cells.values[index] = ((x * x + 7 * y + 31 * z) % 101) as f64;
        }
        cells
    }

    /// Where the cells other than the halo are, within `shape`.
    pub fn interior(&self) -> [Range<usize>; 3] {
        self.shape.map(|length| 1..length - 1)
    }

    /// Takes a step. The halo must have been filled.
    pub fn relax(&mut self) {
        let strides = [self.shape[1] * self.shape[2], self.shape[2], 1];
        for place in places(&self.part) {
            let index = self.index(place);
            let around: f64 =
                strides.iter().map(|stride| self.values[index - stride] + self.values[index + stride]).sum();
            self.next[index] = 0.4 * self.values[index] + 0.1 * around;
        }
        std::mem::swap(&mut self.values, &mut self.next);
    }

    /// How many of these cells differ from those of the `whole` box.
    pub fn differences(&self, whole: &Self) -> usize {
        places(&self.part).filter(|&place| self.values[self.index(place)] != whole.values[whole.index(place)]).count()
    }

    /// Where a cell of the whole box is in `values`.
    fn index(&self, place: [usize; 3]) -> usize {
        let [x, y, z] = array::from_fn(|axis| place[axis] - self.part[axis].start + 1);
        (x * self.shape[1] + y) * self.shape[2] + z
    }
}

fn places(part: &[Range<usize>; 3]) -> impl Iterator<Item = [usize; 3]> + use<> {
    let ([xs, ys, zs], lengths) = (part.each_ref().map(|range| range.start), part.each_ref().map(Range::len));
    let (plane, row) = (lengths[1] * lengths[2], lengths[2]);
    (0..lengths[0] * plane).map(move |nth| [xs + nth / plane, ys + nth % plane / row, zs + nth % row])
}

/// The whole box after so many steps, in one process.
pub fn solve_serially(steps: u64) -> Cells {
    let mut whole = Cells::new(SHAPE.map(|length| 0..length));
    let (plane, last) = (whole.shape[1] * whole.shape[2], SHAPE[0]);
    for _ in 0..steps {
        whole.values.copy_within(last * plane..(last + 1) * plane, 0);
        whole.values.copy_within(plane..2 * plane, (last + 1) * plane);
        whole.relax();
    }
    whole
}
