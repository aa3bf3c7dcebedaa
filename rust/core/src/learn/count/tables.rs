//! One contingency table: by intersecting sets of rows if it is small, and else row by row.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::control::Control;
use crate::error::Result;
use crate::learn::data::{Data, Line, with_codes};
use crate::lists::NONE;
use crate::memory;
use crate::simd::with_popcounts;

/// A cell costs about a cycle for 512 rows, and a row costs about four.
const MOST_INTERSECTED_CELLS: f64 = 2048.0;

/// The rows, sorted by the joint state of some columns. States that no row has get no number.
pub struct Strata {
    /// `NONE` for a row that is left out.
    pub of_row: Vec<u32>,
    pub count: usize,
}

/// A non-empty cell, met on a walk through a table in row-major order.
pub struct Cell<'a> {
    /// The first variable whose state is not that of the cell before.
    pub first_changed: usize,
    pub last_state: usize,
    pub rows: &'a [Line],
    pub count: u64,
}

impl Data<'_> {
    /// A table over `inner` for each non-empty stratum of `given`, in counts of `self.unit`.
    pub fn table(
        &self,
        given: &[u32],
        inner: &[u32],
        rows: &[Line],
        control: &Control,
    ) -> Result<Vec<f64>> {
        let variables: SmallVec<[u32; 16]> = given.iter().chain(inner).copied().collect();
        let cells = self.cells(&variables);
        if cells > MOST_INTERSECTED_CELLS || !variables.iter().all(|&v| self.is_indexed(v)) {
            return self.tally(&self.strata(given, rows, control)?, inner, control);
        }
        let (&last, split) = variables.split_last().expect("a table has a variable");
        let (states, size) = (self.states(last), self.cells(inner) as usize);
        let mut table = Vec::with_capacity(cells as usize);
        with_popcounts(
            #[inline(always)]
            || {
                self.each_cell(
                    split,
                    rows,
                    #[inline(always)]
                    |cell| {
                        if cell.first_changed < given.len() || table.is_empty() {
                            table.resize(table.len() + size, 0.0);
                        }
                        let row = if inner.len() == 2 { cell.last_state } else { 0 };
                        let (start, mut left) = (table.len() - size + row * states, cell.count);
                        for state in 0..states - 1 {
                            if left > 0 {
                                let count = overlap(cell.rows, self.rows_of(last, state));
                                table[start + state] = count as f64;
                                left -= count;
                            }
                        }
                        table[start + states - 1] = left as f64;
                        true
                    },
                )
            },
        );
        control.advance(200 + table.len() * (8 + rows.len() / 2))?;
        Ok(table)
    }

    /// A family's weights with every cell in its place, so that other rows' can be added to them.
    pub fn full_table(&self, child: u32, parents: &[u32], control: &Control) -> Result<Vec<f64>> {
        let (family, rows) = ([parents, &[child]].concat(), self.usable(&[child], &[]));
        let cells = self.cells(&family);
        let mut table = if cells <= MOST_INTERSECTED_CELLS
            && family.iter().all(|&member| self.is_indexed(member))
        {
            let mut table = vec![0.0; cells as usize];
            self.fill(
                &family,
                &rows,
                &mut table,
                &mut vec![Line::default(); family.len() * rows.len()],
            );
            control.advance(200 + table.len() * rows.len())?;
            table
        } else {
            let mut of_row = self.strata(&[], &rows, control)?.of_row;
            let kept = of_row.clone();
            parents.iter().for_each(|&parent| self.refine(&mut of_row, parent));
            of_row.iter_mut().zip(kept).filter(|(_, k)| *k == NONE).for_each(|(s, _)| *s = NONE);
            self.tally(&Strata { of_row, count: self.cells(parents) as usize }, &[child], control)?
        };
        table.iter_mut().for_each(|cell| *cell *= self.unit);
        Ok(table)
    }

    fn fill(&self, variables: &[u32], rows: &[Line], table: &mut [f64], spare: &mut [Line]) {
        let (&first, rest) = variables.split_first().expect("a table has a variable");
        let (both, spare) = spare.split_at_mut(rows.len());
        for (state, part) in table.chunks_mut(table.len() / self.states(first)).enumerate() {
            let own = self.rows_of(first, state);
            if rest.is_empty() {
                part[0] = with_popcounts(
                    #[inline(always)]
                    || overlap(rows, own),
                ) as f64;
            } else if with_popcounts(
                #[inline(always)]
                || intersect(rows, own, both),
            ) > 0
            {
                self.fill(rest, both, part, spare);
            }
        }
    }

    /// Visits the non-empty cells until `visit` returns false. Returns whether it saw them all.
    #[inline(always)]
    pub fn each_cell(
        &self,
        variables: &[u32],
        rows: &[Line],
        mut visit: impl FnMut(Cell) -> bool,
    ) -> bool {
        let (depth, lines, total) = (variables.len(), rows.len(), overlap(rows, rows));
        if depth == 0 {
            return total == 0
                || visit(Cell { first_changed: 0, last_state: 0, rows, count: total });
        }
        let mut sets = vec![Line::default(); depth * lines];
        // At each level, the next state, and how many rows the states to come have between them.
        let mut levels: SmallVec<[(usize, u64); 16]> = smallvec![(0, total); depth];
        let (levels, mut level, mut first_changed) = (&mut levels[..], 0, 0);
        loop {
            let (state, left) = levels[level];
            if left == 0 {
                if level == 0 {
                    return true;
                }
                level -= 1;
                continue;
            }
            let (above, below) = sets.split_at_mut(level * lines);
            let source = if level == 0 { rows } else { &above[(level - 1) * lines..] };
            let count = intersect(source, self.rows_of(variables[level], state), below);
            levels[level] = (state + 1, left - count);
            first_changed = first_changed.min(level);
            if count > 0 && level + 1 < depth {
                level += 1;
                levels[level] = (0, count);
            } else if count > 0 {
                if !visit(Cell { first_changed, last_state: state, rows: below, count }) {
                    return false;
                }
                first_changed = depth;
            }
        }
    }

    pub fn strata(&self, given: &[u32], rows: &[Line], control: &Control) -> Result<Strata> {
        let mut of_row = vec![0u32; self.rows];
        let (mut size, room) = (1, (4 * self.rows + 1024).min(NONE as usize));
        for &column in given {
            let states = self.states(column);
            if size * states > room {
                size = renumber(&mut of_row, size);
            }
            if size * states <= room {
                self.refine(&mut of_row, column);
                size *= states;
            } else {
                let mut numbers = FxHashMap::default();
                with_codes!(self.codes(column), codes => {
                    for (stratum, &code) in of_row.iter_mut().zip(codes) {
                        let next = numbers.len() as u32;
                        *stratum = *numbers.entry((*stratum, code as i64)).or_insert(next);
                    }
                });
                size = numbers.len();
            }
            control.advance(self.rows / 4)?;
        }
        for (strata, word) in of_row.chunks_mut(64).zip(Line::flat(rows)).filter(|(_, w)| !**w != 0)
        {
            for (bit, stratum) in strata.iter_mut().enumerate() {
                *stratum = if word >> bit & 1 == 1 { *stratum } else { NONE };
            }
        }
        control.advance(self.rows)?;
        Ok(Strata { count: renumber(&mut of_row, size), of_row })
    }

    /// Appends a column's state to each row's number, as its lowest digit. A gap counts as 0.
    pub fn refine(&self, numbers: &mut [u32], column: u32) {
        let states = self.states(column) as u32;
        with_popcounts(
            #[inline(always)]
            || {
                with_codes!(self.codes(column), codes => {
                    for (number, &code) in numbers.iter_mut().zip(codes) {
                        *number = number.wrapping_mul(states).wrapping_add(code.max(0) as u32);
                    }
                })
            },
        )
    }

    /// A table over `inner` for each stratum.
    pub fn tally(&self, strata: &Strata, inner: &[u32], control: &Control) -> Result<Vec<f64>> {
        let size = strata.count as f64 * self.cells(inner);
        if size > NONE as f64 {
            return Err(control.too_large(8.0 * size));
        }
        let mut table = memory::filled(0.0, size, control)?;
        let mut cells = strata.of_row.clone();
        inner.iter().for_each(|&column| self.refine(&mut cells, column));
        let kept = cells.iter().zip(&strata.of_row).enumerate().filter(|(_, (_, s))| **s != NONE);
        match self.weights {
            Some(weights) => kept.for_each(|(row, (&c, _))| table[c as usize] += weights[row]),
            None => kept.for_each(|(_, (&cell, _))| table[cell as usize] += 1.0),
        }
        control.advance(2 * self.rows + 4 * table.len())?;
        Ok(table)
    }
}

/// Numbers the values below `size` in the order in which they appear, and returns how many do.
fn renumber(values: &mut [u32], size: usize) -> usize {
    let (mut numbers, mut count) = (vec![NONE; size], 0);
    for value in values.iter_mut().filter(|value| **value != NONE) {
        let number = &mut numbers[*value as usize];
        if *number == NONE {
            (*number, count) = (count, count + 1);
        }
        *value = *number;
    }
    count as usize
}

#[inline(always)]
pub fn overlap(first: &[Line], second: &[Line]) -> u64 {
    let pairs = Line::flat(first).iter().zip(Line::flat(second));
    pairs.map(|(a, b)| u64::from((a & b).count_ones())).sum()
}

#[inline(always)]
fn intersect(first: &[Line], second: &[Line], both: &mut [Line]) -> u64 {
    let mut count = 0;
    for ((a, b), both) in Line::flat(first).iter().zip(Line::flat(second)).zip(Line::flat_mut(both))
    {
        *both = a & b;
        count += u64::from(both.count_ones());
    }
    count
}
