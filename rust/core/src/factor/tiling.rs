//! Decides how a large contraction is cut into blocks.
//!
//! A block has three groups of axes. The *tile* is what the vectors run along; the *depth* is
//! summed in registers; the *rows* are kept axes that the left table lacks, so that each vector
//! loaded from it serves several outputs. The remaining, *outer*, axes go from block to block.

use smallvec::SmallVec;

use super::axis::{Axes, Axis, LEFT, OUT, RIGHT, cell_count};

/// No tile is shorter than the widest vector.
const SHORTEST_TILE: usize = 8;
const LONGEST_TILE: usize = 2048;
/// The most cells that a block buffers, so that they stay in cache.
const BUFFERED_CELLS: usize = 16 << 10;
const MOST_DEPTH: usize = 256;
const MOST_ROWS: usize = 256;

/// How a table's cells lie along the tile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Contiguous,
    /// The table has none of the tile's axes.
    Constant,
    /// Anything else: the cells go through a buffer.
    Scattered,
}

/// Each group lists its fastest axis first.
#[derive(Debug)]
pub struct Tiling {
    /// The axes below have left and right exchanged.
    pub flipped: bool,
    pub access: [Access; 3],
    pub tile: Axes,
    pub depth: Axes,
    pub rows: Axes,
    pub outer_summed: Axes,
    pub outer_kept: Axes,
}

/// The set of tables that have an axis, as bits.
fn membership(axis: &Axis) -> usize {
    (0..3).map(|table| usize::from(axis.is_in(table)) << table).sum()
}

const IN_LEFT: usize = 1 << LEFT;
const IN_RIGHT: usize = 1 << RIGHT;
const IN_OUT: usize = 1 << OUT;

/// A tile under consideration, grown one axis at a time.
#[derive(Clone, Copy)]
struct Candidate {
    /// Bit `i` is set if axis `i` is in the tile.
    members: u64,
    length: usize,
    access: [Access; 3],
    /// The cells outside the tile, by [`membership`].
    outside: [f32; 8],
}

impl Candidate {
    fn grow(&mut self, index: usize, axis: &Axis) {
        for (access, stride) in self.access.iter_mut().zip(axis.strides) {
            let fresh = self.members == 0;
            *access = match *access {
                Access::Constant if stride == 0 => Access::Constant,
                access if stride == self.length && (fresh || access == Access::Contiguous) => {
                    Access::Contiguous
                }
                _ => Access::Scattered,
            };
        }
        self.members |= 1 << index;
        self.length *= axis.size;
        self.outside[membership(axis)] /= axis.size as f32;
    }

    /// How many tiles a table has.
    fn tiles_in(&self, table: usize) -> f32 {
        let (own, a, b) = (1 << table, 1 << ((table + 1) % 3), 1 << ((table + 2) % 3));
        self.outside[own] * self.outside[own | a] * self.outside[own | b] * self.outside[7]
    }

    /// Whether the right table should be the one whose vectors are shared between rows.
    fn flipped(&self) -> bool {
        let rank = |table: usize, rows: f32| match self.access[table] {
            Access::Constant => 0.0,
            Access::Contiguous => rows.min(4.0),
            Access::Scattered => rows,
        };
        rank(RIGHT, self.outside[IN_LEFT | IN_OUT]) > rank(LEFT, self.outside[IN_RIGHT | IN_OUT])
    }

    /// Estimated cycles.
    fn cost(&self, cells: f32) -> f32 {
        let (length, tiles) = (self.length as f32, cells / self.length as f32);
        let (shared, other) = if self.flipped() { (RIGHT, LEFT) } else { (LEFT, RIGHT) };
        let rows = self.outside[IN_OUT | 1 << other];
        let depth = tiles / self.tiles_in(OUT);
        let loads =
            1.0 / rows.min(4.0) + if self.access[other] == Access::Constant { 0.3 } else { 1.0 };
        let vectors = self.length.div_ceil(8) as f32;
        let mut cost =
            tiles * (vectors * (loads + 1.5 / depth) + 1.0 + 40.0 / (depth * rows).min(64.0));
        for table in [shared, other, OUT] {
            cost += self.tiles_in(table)
                * match self.access[table] {
                    Access::Scattered if table == OUT => 1.6 * length + 10.0,
                    Access::Scattered => 1.1 * length + 5.0,
                    Access::Constant if table == OUT => 2.0 * vectors + 25.0,
                    Access::Constant if table == shared => 1.1 * length + 5.0,
                    _ => 0.0,
                };
        }
        // Listing a scattered tile's offsets is paid once.
        cost + length * self.access.iter().filter(|&&a| a == Access::Scattered).count() as f32
    }
}

fn cheapest_tile(axes: &[Axis]) -> Option<Candidate> {
    let mut empty =
        Candidate { members: 0, length: 1, access: [Access::Constant; 3], outside: [1.0; 8] };
    axes.iter().for_each(|axis| empty.outside[membership(axis)] *= axis.size as f32);
    let cells = cell_count(axes) as f32;
    let mut best: Option<(f32, Candidate)> = None;
    let layouts = [LEFT, RIGHT, OUT].map(|table| {
        let mut own: SmallVec<[u8; 32]> =
            (0..axes.len() as u8).filter(|&index| axes[index as usize].is_in(table)).collect();
        own.sort_unstable_by_key(|&index| axes[index as usize].strides[table]);
        own
    });
    // A tile follows one table's layout, perhaps passing over the axes that an input has.
    for (table, avoided) in [(LEFT, 0), (RIGHT, 0), (OUT, 0), (LEFT, IN_RIGHT), (RIGHT, IN_LEFT)] {
        // Until an axis is passed over, such a tile is one that has been tried.
        let (mut candidate, mut untried) = (empty, avoided == 0);
        for index in layouts[table].iter().map(|&index| index as usize) {
            let axis = &axes[index];
            if membership(axis) & avoided != 0 {
                untried = true;
                continue;
            }
            if candidate.length >= SHORTEST_TILE && candidate.length * axis.size > LONGEST_TILE {
                break;
            }
            candidate.grow(index, axis);
            if untried && candidate.length >= SHORTEST_TILE {
                let cost = candidate.cost(cells);
                if best.is_none_or(|(least, _)| cost < least) {
                    best = Some((cost, candidate));
                }
            }
        }
    }
    best.map(|(_, candidate)| candidate)
}

/// Moves axes from `source` to a new group while `wanted` and its cells stay within `most`.
fn take(source: &mut Axes, most: usize, wanted: impl Fn(&Axis) -> bool) -> Axes {
    let (mut group, mut cells) = (Axes::new(), 1);
    source.retain(|axis| {
        let taken = wanted(axis) && cells * axis.size <= most;
        if taken {
            cells *= axis.size;
            group.push(*axis);
        }
        !taken
    });
    group
}

impl Tiling {
    /// `None` if no table has enough cells to fill a vector. Axes must have two states or more.
    pub fn choose(axes: &[Axis]) -> Option<Tiling> {
        let chosen = cheapest_tile(axes)?;
        let flipped = chosen.flipped();
        let roles = if flipped { [RIGHT, LEFT, OUT] } else { [LEFT, RIGHT, OUT] };
        let mut access = roles.map(|table| chosen.access[table]);
        if access[LEFT] == Access::Constant {
            access[LEFT] = Access::Scattered;
        }
        let tiles = roles.map(|table| chosen.tiles_in(table));
        let largest = |tables: &[usize]| {
            let size = |&table: &usize| {
                tiles[table] * if access[table] == Access::Constant { 0.01 } else { 1.0 }
            };
            tables.iter().copied().max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(OUT)
        };

        let [mut tile, mut outer_summed, mut outer_kept] = [(); 3].map(|()| Axes::new());
        for (index, axis) in axes.iter().enumerate() {
            let group = match chosen.members >> index & 1 {
                1 => &mut tile,
                _ if axis.is_in(OUT) => &mut outer_kept,
                _ => &mut outer_summed,
            };
            group.push(axis.recast(roles));
        }
        let contiguous = (0..3).find(|&table| access[table] == Access::Contiguous);
        let leader = contiguous.unwrap_or_else(|| largest(&[LEFT, RIGHT, OUT]));
        tile.sort_unstable_by_key(|axis| axis.strides[leader]);
        let streamed = largest(&[LEFT, RIGHT]);
        outer_summed.sort_unstable_by_key(|axis| axis.strides[streamed]);
        // A buffered input is filled again only when one of its own axes moves: those go last.
        let streamed = largest(&[LEFT, RIGHT, OUT]);
        let scattered = |table: usize| access[table] == Access::Scattered;
        outer_kept.sort_unstable_by_key(|axis| {
            let refills = [LEFT, RIGHT]
                .map(|table| scattered(table) && table != streamed && axis.is_in(table));
            (refills, axis.strides[streamed], axis.strides[OUT])
        });

        let buffered_tiles = (BUFFERED_CELLS / chosen.length).max(1);
        let packs = scattered(LEFT) || scattered(RIGHT);
        let depth =
            take(&mut outer_summed, if packs { buffered_tiles } else { MOST_DEPTH }, |_| true);
        let most_rows = match access {
            [_, Access::Scattered, _] => buffered_tiles / cell_count(&depth),
            [_, _, Access::Contiguous] => MOST_ROWS,
            _ => buffered_tiles,
        };
        let rows = take(&mut outer_kept, most_rows.max(4), |axis| !axis.is_in(LEFT));
        Some(Tiling { flipped, access, tile, depth, rows, outer_summed, outer_kept })
    }
}
