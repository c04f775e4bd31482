//! The physics: a square plate with cold edges, whole or cut into tiles.

/// Tiles along each side of the plate.
pub const TILES: usize = 32;
/// Cells along each side of a tile.
pub const CELLS: usize = 96;

/// One side of a tile.
#[derive(Clone, Copy)]
pub enum Side {
    North,
    South,
    West,
    East,
}

impl Side {
    pub const ALL: [Self; 4] = [Self::North, Self::South, Self::West, Self::East];

    pub fn opposite(self) -> Self {
        [Self::South, Self::North, Self::East, Self::West][self as usize]
    }
}

/// Where a tile lies.
#[derive(Clone, Copy)]
pub struct Place {
    row: usize,
    column: usize,
}

impl Place {
    /// The places of one rank's tiles.
    pub fn all_of(rank: i32, ranks: i32) -> impl Iterator<Item = Self> {
        let all = (0..TILES * TILES).map(|index| Self { row: index / TILES, column: index % TILES });
        all.filter(move |place| place.owner(ranks) == rank)
    }

    /// Tiles are dealt out along the diagonals, so that every halo has to cross between ranks.
    pub fn owner(self, ranks: i32) -> i32 {
        (self.row + self.column) as i32 % ranks
    }

    /// The tag of the halo that this tile receives on `side`.
    pub fn tag(self, side: Side) -> i32 {
        (4 * (self.row * TILES + self.column) + side as usize) as i32
    }

    /// The sides that have a neighbour, in an order in which two neighbours reach their shared side together.
    pub fn neighbours(self) -> impl Iterator<Item = (Side, Self)> {
        let across = if self.column.is_multiple_of(2) { Side::East } else { Side::West };
        let down = if self.row.is_multiple_of(2) { Side::South } else { Side::North };
        [across, across.opposite(), down, down.opposite()].into_iter().filter_map(move |side| {
            let (rows, columns) = [(-1, 0), (1, 0), (0, -1), (0, 1)][side as usize];
            let (row, column) = (self.row.checked_add_signed(rows)?, self.column.checked_add_signed(columns)?);
            (row < TILES && column < TILES).then_some((side, Self { row, column }))
        })
    }
}

/// A square of cells, inside a border of one cell that holds its neighbours' temperatures.
pub struct Grid {
    /// The length of a row, with its border.
    width: usize,
    now: Vec<f64>,
    next: Vec<f64>,
}

impl Grid {
    /// One tile, at the start.
    pub fn tile(place: Place) -> Self {
        Self::new(CELLS, place.row * CELLS, place.column * CELLS)
    }

    /// The whole plate, solved by one thread with no messages.
    pub fn solve_serially(steps: usize) -> Self {
        let mut plate = Self::new(TILES * CELLS, 0, 0);
        (0..steps).for_each(|_| plate.step());
        plate
    }

    fn new(cells: usize, top: usize, left: usize) -> Self {
        let width = cells + 2;
        let mut now = vec![0.0; width * width];
        for (row, column) in (0..cells).flat_map(|row| (0..cells).map(move |column| (row, column))) {
            // Uneven everywhere, so that any halo that goes astray changes the result.
            now[(row + 1) * width + column + 1] = (((top + row) * 37 + (left + column) * 101) % 997) as f64;
        }
        Self { width, next: now.clone(), now }
    }

    /// Advances by one step of time.
    pub fn step(&mut self) {
        let width = self.width;
        for row in 1..width - 1 {
            let [above, here, below] = [row - 1, row, row + 1].map(|row| &self.now[row * width..][..width]);
            let next = &mut self.next[row * width..][..width];
            for x in 1..width - 1 {
                next[x] = 0.2 * (here[x] + here[x - 1] + here[x + 1] + above[x] + below[x]);
            }
        }
        std::mem::swap(&mut self.now, &mut self.next);
    }

    /// A tile's outermost cells on `side`.
    pub fn edge(&self, side: Side) -> [f64; CELLS] {
        let (start, stride) = self.line(side, 1);
        std::array::from_fn(|index| self.now[start + index * stride])
    }

    /// Fills a tile's border on `side`.
    pub fn set_halo(&mut self, side: Side, halo: &[f64; CELLS]) {
        let (start, stride) = self.line(side, 0);
        halo.iter().enumerate().for_each(|(index, &cell)| self.now[start + index * stride] = cell);
    }

    /// The first index and the stride of the line that lies so deep inside `side`.
    fn line(&self, side: Side, depth: usize) -> (usize, usize) {
        let (width, far) = (self.width, self.width - 1 - depth);
        [(depth * width + 1, 1), (far * width + 1, 1), (width + depth, width), (width + far, width)][side as usize]
    }

    /// Whether this plate holds exactly `tile` at `place`.
    pub fn holds(&self, tile: &Self, place: Place) -> bool {
        (1..=CELLS).all(|row| {
            let start = (place.row * CELLS + row) * self.width + place.column * CELLS + 1;
            self.now[start..][..CELLS] == tile.now[row * tile.width + 1..][..CELLS]
        })
    }
}
