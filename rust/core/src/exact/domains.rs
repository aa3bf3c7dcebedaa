//! The states that are still possible, narrowed by the zeros in the tables (arc consistency).

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::lists::Lists;
use crate::model::Model;

/// For each table with zeros and each state of its variables, the set of non-zero cells that have
/// that state, as bits (Compact-Table: Demeulenaere and others, 2016).
pub struct Supports {
    masks: Lists<u64>,
    /// Words in each set; zero for a table that is not used to narrow.
    words: Vec<usize>,
    pub has_zeros: Vec<bool>,
}

impl Supports {
    pub fn new(model: &Model) -> Self {
        let mut supports =
            Self { masks: Lists::default(), words: Vec::new(), has_zeros: Vec::new() };
        for (scope, cells) in model.scopes.iter().zip(model.cells.iter()) {
            let nonzero = cells.iter().filter(|&&cell| cell != 0.0).count();
            let states: usize = scope.iter().map(|&variable| model.size(variable)).sum();
            // The sets may take up to four times the table's own memory.
            let useful =
                nonzero < cells.len() && !scope.is_empty() && states * nonzero <= 256 * cells.len();
            let words = if useful { nonzero.div_ceil(64).max(1) } else { 0 };
            let mut masks = vec![0u64; states * words];
            if useful {
                mark_nonzero_cells(model, scope, cells, words, &mut masks);
            }
            supports.masks.push(masks);
            supports.words.push(words);
            supports.has_zeros.push(nonzero < cells.len());
        }
        supports
    }
}

fn mark_nonzero_cells(
    model: &Model,
    scope: &[u32],
    cells: &[f64],
    words: usize,
    masks: &mut [u64],
) {
    let sizes: SmallVec<[usize; 8]> = scope.iter().map(|&variable| model.size(variable)).collect();
    let (slow, width) = (&sizes[..sizes.len() - 1], sizes[sizes.len() - 1]);
    let mut states: SmallVec<[usize; 8]> = smallvec::smallvec![0; sizes.len()];
    let mut bit = 0;
    for row in cells.chunks_exact(width) {
        for (state, _) in row.iter().enumerate().filter(|&(_, &cell)| cell != 0.0) {
            states[slow.len()] = state;
            let mut first = 0;
            for (&state, &size) in states.iter().zip(&sizes) {
                masks[(first + state) * words + bit / 64] |= 1 << (bit % 64);
                first += size;
            }
            bit += 1;
        }
        for (state, &size) in states.iter_mut().zip(slow).rev() {
            *state = if *state + 1 < size { *state + 1 } else { 0 };
            if *state > 0 {
                break;
            }
        }
    }
}

#[derive(Clone)]
pub struct Domains {
    /// Laid out as [`Model::states`]; each variable's possible states come first, in order.
    states: Vec<u32>,
    counts: Vec<u32>,
}

impl Domains {
    pub fn full(model: &Model) -> Self {
        Self {
            states: model.sizes.iter().flat_map(|&size| 0..size).collect(),
            counts: model.sizes.clone(),
        }
    }

    pub fn counts(&self) -> &[u32] {
        &self.counts
    }

    /// Whether more than one state is possible.
    #[inline]
    pub fn is_open(&self, variable: u32) -> bool {
        self.counts[variable as usize] > 1
    }

    #[inline]
    pub fn of(&self, model: &Model, variable: u32) -> &[u32] {
        let start = model.states(variable).start;
        &self.states[start..start + self.counts[variable as usize] as usize]
    }

    /// Each table's open variables.
    pub fn open_scopes(&self, model: &Model) -> Lists {
        model
            .scopes
            .iter()
            .map(|scope| scope.iter().copied().filter(|&v| self.is_open(v)))
            .collect()
    }

    /// Keeps the states that pass, and says whether any did not.
    #[inline(always)]
    pub fn retain(
        &mut self,
        model: &Model,
        variable: u32,
        passes: impl Fn(usize) -> bool,
    ) -> Result<bool> {
        let (start, count) =
            (model.states(variable).start, self.counts[variable as usize] as usize);
        let (states, mut kept) = (&mut self.states[start..start + count], 0);
        for index in 0..count {
            states[kept] = states[index];
            kept += usize::from(passes(states[index] as usize));
        }
        self.counts[variable as usize] = kept as u32;
        if kept == 0 { Err(Error::Impossible) } else { Ok(kept < count) }
    }

    /// Drops every state that has no non-zero cell left in some table that `applies`, starting
    /// from the `changed` tables.
    pub fn propagate(
        &mut self,
        model: &Model,
        supports: &Supports,
        changed: impl Iterator<Item = u32>,
        applies: impl Fn(u32) -> bool,
    ) -> Result<()> {
        let mut idle: Vec<bool> =
            (0..).zip(&supports.words).map(|(table, &words)| words > 0 && applies(table)).collect();
        let mut queue: VecDeque<u32> =
            changed.filter(|&table| std::mem::take(&mut idle[table as usize])).collect();
        let mut scratch = Vec::new();
        while let Some(table) = queue.pop_front() {
            let narrowed = |variable: u32| {
                let holders = model.holders[variable as usize].iter();
                queue.extend(holders.filter(|&&other| std::mem::take(&mut idle[other as usize])));
            };
            let (scope, masks) = (&model.scopes[table as usize], &supports.masks[table as usize]);
            match supports.words[table as usize] {
                1 => self.revise(model, scope, masks, &mut [0], &mut [0], narrowed)?,
                words => {
                    scratch.resize(2 * words, 0);
                    let (possible, union) = scratch.split_at_mut(words);
                    self.revise(model, scope, masks, possible, union, narrowed)?;
                }
            }
            // With one open variable left, it supports each of that one's states for good.
            idle[table as usize] =
                scope.iter().filter(|&&variable| self.is_open(variable)).count() > 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn revise(
        &mut self,
        model: &Model,
        scope: &[u32],
        masks: &[u64],
        possible: &mut [u64],
        union: &mut [u64],
        mut narrowed: impl FnMut(u32),
    ) -> Result<()> {
        let words = possible.len();
        let mask = |row: usize| &masks[row * words..][..words];
        possible.fill(!0);
        let mut first = 0;
        for &variable in scope {
            let states = self.of(model, variable);
            if states.len() < model.size(variable) {
                union.fill(0);
                for &state in states {
                    union
                        .iter_mut()
                        .zip(mask(first + state as usize))
                        .for_each(|(word, bits)| *word |= bits);
                }
                possible.iter_mut().zip(&*union).for_each(|(word, bits)| *word &= bits);
            }
            first += model.size(variable);
        }
        // Every row has a non-zero cell, so a child with all its states rules out no parent's.
        let child = scope[scope.len() - 1] as usize;
        let spares_parents = model.directed && self.counts[child] == model.sizes[child];
        for &variable in scope.iter().rev().take(if spares_parents { 1 } else { scope.len() }) {
            first -= model.size(variable);
            let supported =
                |state| mask(first + state).iter().zip(&*possible).any(|(a, b)| a & b != 0);
            if self.retain(model, variable, supported)? {
                narrowed(variable);
            }
        }
        Ok(())
    }

    /// Lists where the possible cells of a table lie, given its variables and their strides, in
    /// the order of the smaller table that has only those cells: as each row's start, and the
    /// cells of a row. The variables come fastest first.
    pub fn locate(
        &self,
        model: &Model,
        axes: impl Iterator<Item = (u32, usize)>,
        cells: &mut Cells,
    ) {
        let Cells { rows, row } = cells;
        let mut base = 0;
        for list in [&mut *row, &mut *rows] {
            list.clear();
            list.push(0);
        }
        for (variable, stride) in axes {
            let states = self.of(model, variable);
            let first = states[0] as usize * stride;
            base += first;
            let list = if row.len() < 16 && rows.len() == 1 { &mut *row } else { &mut *rows };
            let known = list.len();
            for &state in &states[1..] {
                let step = state as usize * stride - first;
                list.resize(list.len() + known, 0);
                let end = list.len() - known;
                let (before, added) = list.split_at_mut(end);
                added.iter_mut().zip(&*before).for_each(|(cell, before)| *cell = before + step);
            }
        }
        rows.iter_mut().for_each(|start| *start += base);
    }

    /// Copies the possible cells of a table whose variables come slowest first.
    pub fn gather(
        &self,
        model: &Model,
        scope: &[u32],
        table: &[f64],
        cells: &mut Cells,
        out: &mut [f64],
    ) {
        self.locate(model, strides(model, scope), cells);
        for (out, &start) in out.chunks_exact_mut(cells.row.len()).zip(&cells.rows) {
            out.iter_mut().zip(&cells.row).for_each(|(out, cell)| *out = table[start + cell]);
        }
    }
}

/// A table's variables, given slowest first, with their strides, fastest first.
pub fn strides(model: &Model, scope: &[u32]) -> impl Iterator<Item = (u32, usize)> {
    scope.iter().rev().scan(1, |next, &variable| {
        Some((variable, std::mem::replace(next, *next * model.size(variable))))
    })
}

/// The result of [`Domains::locate`].
#[derive(Default)]
pub struct Cells {
    pub rows: Vec<usize>,
    pub row: Vec<usize>,
}
