//! One family's cells, counted against every other column at once.
//!
//! The sets of rows are stored a second time, so that a vector holds the same 64 rows of eight
//! columns. A cell is then a list of its non-zero words, each of which is broadcast and counted
//! against the vectors: there is no sum across lanes, and a rare cell costs little.

use std::ops::Range;

use smallvec::SmallVec;

use super::tables::overlap;
use crate::control::Control;
use crate::error::Result;
use crate::learn::data::{Data, Line};
use crate::learn::tasks::map;
use crate::lists::Lists;
use crate::simd::with_popcounts;

/// The vectors whose counts stay in registers together.
const TILE: usize = 4;
/// The words of a tile that stay in the first cache together.
const CHUNK: usize = 128;
/// About how many vectors make a task.
const BLOCK: usize = 16;
const MOST_CELLS: usize = 4096;

/// Up to eight columns with the same number of states. Each state but the last has a vector.
pub struct Panel {
    pub columns: SmallVec<[u32; 8]>,
    pub states: usize,
    pub first_vector: usize,
}

pub struct Block {
    pub panels: Vec<Panel>,
    pub vectors: usize,
    /// Indexed by tile, word, and vector within the tile.
    tiles: Vec<Vec<Line>>,
    totals: Vec<Line>,
}

/// The non-empty cells of a family.
pub struct Cells {
    pub counts: Vec<u64>,
    /// The cells of each state of the parents. A last cell outside them holds the rows left out.
    pub strata: Vec<Range<usize>>,
    /// For each cell and chunk, the non-zero words and their positions.
    words: Lists<(u32, u64)>,
    chunks: usize,
}

impl Cells {
    /// `None` if there are too many.
    pub fn new(data: &Data, child: u32, parents: &[u32], rows: &[Line]) -> Option<Self> {
        let variables: SmallVec<[u32; 16]> = parents.iter().copied().chain([child]).collect();
        let chunks = (8 * rows.len()).div_ceil(CHUNK);
        let expected = (data.cells(&variables) as usize).min(32);
        let words = Lists::with_capacity(expected * chunks, expected * 8 * rows.len());
        let mut cells = Self { counts: vec![], strata: vec![], words, chunks };
        let complete = with_popcounts(
            #[inline(always)]
            || {
                data.each_cell(&variables, rows, |cell| {
                    let next = cells.counts.len();
                    match cells.strata.last_mut() {
                        Some(stratum) if cell.first_changed >= parents.len() => stratum.end += 1,
                        _ => cells.strata.push(next..next + 1),
                    }
                    cells.push(cell.rows, cell.count);
                    next < MOST_CELLS
                })
            },
        );
        if rows != &data.all[..] {
            let mut others = data.all.clone();
            let pairs = Line::flat_mut(&mut others).iter_mut().zip(Line::flat(rows));
            pairs.for_each(|(word, kept)| *word &= !kept);
            cells.push(&others, overlap(&others, &others));
        }
        complete.then_some(cells)
    }

    fn push(&mut self, rows: &[Line], count: u64) {
        self.counts.push(count);
        let mut found = [(0, 0); CHUNK];
        for (start, words) in (0..).step_by(CHUNK).zip(Line::flat(rows).chunks(CHUNK)) {
            let mut length = 0;
            for (position, &word) in (start..).zip(words) {
                found[length % CHUNK] = (position, word);
                length += usize::from(word != 0);
            }
            self.words.push(found[..length].iter().copied());
        }
    }

    /// About the nanoseconds that counting and scoring one vector takes.
    pub fn work(&self) -> usize {
        self.words.items().len() / 3 + 12 * self.counts.len()
    }
}

impl Block {
    /// All the indexed columns that have more than one state.
    pub fn cover(data: &Data, control: &Control) -> Result<Vec<Block>> {
        let mut columns: Vec<_> =
            data.nodes().filter(|&c| data.is_indexed(c) && data.states(c) > 1).collect();
        columns.sort_by_key(|&column| data.states(column));
        let alike = columns.chunk_by(|&a, &b| data.states(a) == data.states(b));
        let mut layouts: Vec<(Vec<Panel>, usize)> = Vec::new();
        for columns in alike.flat_map(|columns| columns.chunks(8)) {
            if layouts.last().is_none_or(|(_, vectors)| *vectors >= BLOCK) {
                layouts.push((vec![], 0));
            }
            let (panels, vectors) = layouts.last_mut().expect("one was just added");
            let states = data.states(columns[0]);
            panels.push(Panel { columns: columns.into(), states, first_vector: *vectors });
            *vectors += states - 1;
        }
        let work = layouts.len() * BLOCK * data.rows / 8;
        map(control, work, layouts.into_iter(), |(panels, vectors), control| {
            control.advance(vectors * data.rows / 8)?;
            Ok(Self::new(data, panels, vectors))
        })
    }

    fn new(data: &Data, panels: Vec<Panel>, vectors: usize) -> Self {
        let width = |tile: usize| TILE.min(vectors - tile * TILE);
        let mut tiles: Vec<_> = (0..vectors.div_ceil(TILE))
            .map(|tile| vec![Line::default(); 8 * data.all.len() * width(tile)])
            .collect();
        let mut totals = vec![Line::default(); vectors];
        for panel in &panels {
            for state in 0..panel.states - 1 {
                let vector = panel.first_vector + state;
                let sets: SmallVec<[_; 8]> =
                    panel.columns.iter().map(|&column| data.rows_of(column, state)).collect();
                for (total, rows) in totals[vector].0.iter_mut().zip(&sets) {
                    *total = with_popcounts(
                        #[inline(always)]
                        || overlap(rows, rows),
                    );
                }
                let lines = tiles[vector / TILE][vector % TILE..].iter_mut();
                for (word, line) in lines.step_by(width(vector / TILE)).enumerate() {
                    for (lane, rows) in line.0.iter_mut().zip(&sets) {
                        *lane = Line::flat(rows)[word];
                    }
                }
            }
        }
        Self { panels, vectors, tiles, totals }
    }

    /// The counts by cell and vector. They are right only for the `wanted` panels.
    pub fn count(&self, cells: &Cells, wanted: &[&Panel]) -> Vec<Line> {
        let mut counts = vec![Line::default(); cells.counts.len() * self.vectors];
        let largest = (0..cells.counts.len()).max_by_key(|&cell| cells.counts[cell]).unwrap_or(0);
        with_popcounts(
            #[inline(always)]
            || {
                for (first, tile) in (0..).step_by(TILE).zip(&self.tiles) {
                    let touches = |panel: &&Panel| {
                        panel.first_vector < first + TILE
                            && first < panel.first_vector + panel.states - 1
                    };
                    if wanted.iter().any(touches) {
                        let counts = &mut counts[first..];
                        match self.vectors - first {
                            1 => self.count_tile::<1>(tile, cells, largest, counts),
                            2 => self.count_tile::<2>(tile, cells, largest, counts),
                            3 => self.count_tile::<3>(tile, cells, largest, counts),
                            _ => self.count_tile::<TILE>(tile, cells, largest, counts),
                        }
                    }
                }
                // The largest cell has what the others leave.
                let mut left = self.totals.clone();
                for cell in counts.chunks(self.vectors) {
                    for (left, count) in Line::flat_mut(&mut left).iter_mut().zip(Line::flat(cell))
                    {
                        *left -= count;
                    }
                }
                counts[largest * self.vectors..][..self.vectors].copy_from_slice(&left);
            },
        );
        counts
    }

    #[inline(always)]
    fn count_tile<const WIDTH: usize>(
        &self,
        tile: &[Line],
        cells: &Cells,
        skipped: usize,
        counts: &mut [Line],
    ) {
        let tile = tile.as_chunks::<WIDTH>().0;
        for chunk in 0..cells.chunks {
            for cell in (0..cells.counts.len()).filter(|&cell| cell != skipped) {
                let counts = &mut counts[cell * self.vectors..][..WIDTH];
                let mut sums: [Line; WIDTH] = std::array::from_fn(|vector| counts[vector]);
                for &(position, word) in &cells.words[cell * cells.chunks + chunk] {
                    let lines = &tile[position as usize];
                    for (sum, line) in sums.iter_mut().zip(lines) {
                        for (sum, rows) in sum.0.iter_mut().zip(line.0) {
                            *sum += u64::from((rows & word).count_ones());
                        }
                    }
                }
                counts.copy_from_slice(&sums);
            }
        }
    }
}
