//! Tables of log weights, which no amount of evidence can take out of range.

use std::sync::Arc;

use smallvec::SmallVec;

use super::lanes::accumulate;
use crate::control::Control;
use crate::error::Result;
use crate::memory;
use crate::numeric::exp;
use crate::plan::cell_count;
use crate::simd::Level;

/// The cells of a product that are held at one time.
pub const PIECE: f64 = 2048.0;

pub type Scope = SmallVec<[u32; 4]>;

#[derive(Clone)]
pub enum Cells {
    Fixed(Arc<Vec<f64>>),
    /// Computed anew for each lane in each sweep. This is where they start in the lanes' messages.
    Message(usize),
}

#[derive(Clone)]
pub struct Table {
    /// Slowest first.
    pub scope: Scope,
    pub cells: Cells,
}

/// Each variable with its stride, fastest first.
pub fn axes(scope: &[u32], sizes: &[u32]) -> impl Iterator<Item = (u32, u32)> {
    scope.iter().rev().scan(1, |next, &variable| {
        Some((variable, std::mem::replace(next, *next * sizes[variable as usize])))
    })
}

/// The variables of some tables, but for one, in ascending order.
pub fn context_of<'a>(tables: impl IntoIterator<Item = &'a Table>, variable: u32) -> Scope {
    let all = tables.into_iter().flat_map(|table| &table.scope);
    let mut context: Scope = all.copied().filter(|&other| other != variable).collect();
    context.sort_unstable();
    context.dedup();
    context
}

impl Table {
    pub fn new(scope: Scope, logs: Vec<f64>) -> Self {
        Self { scope, cells: Cells::Fixed(Arc::new(logs)) }
    }

    /// Empty for a message.
    pub fn logs(&self) -> &[f64] {
        match &self.cells {
            Cells::Fixed(logs) => logs,
            Cells::Message(_) => &[],
        }
    }

    pub fn has_zeros(&self) -> bool {
        self.logs().contains(&f64::NEG_INFINITY)
    }

    /// Zero for a variable that the table lacks.
    pub fn stride(&self, variable: u32, sizes: &[u32]) -> u32 {
        axes(&self.scope, sizes).find(|axis| axis.0 == variable).map_or(0, |axis| axis.1)
    }

    /// Where each assignment of some variables, the last fastest, lies in this table.
    pub fn offsets(&self, variables: &[u32], sizes: &[u32]) -> SmallVec<[u32; 16]> {
        let mut offsets = SmallVec::from_elem(0, cell_count(variables, sizes) as usize);
        for (variable, known) in axes(variables, sizes) {
            let (stride, known) = (self.stride(variable, sizes), known as usize);
            let (first, rest) = offsets.split_at_mut(known);
            for (state, part) in (1..sizes[variable as usize]).zip(rest.chunks_exact_mut(known)) {
                part.iter_mut().zip(&*first).for_each(|(to, from)| *to = from + state * stride);
            }
        }
        offsets
    }

    /// With a function applied to every log.
    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self::new(self.scope.clone(), self.logs().iter().map(|&log| function(log)).collect())
    }

    pub fn largest(&self) -> f64 {
        self.logs().iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    /// With one variable held at a state.
    pub fn sliced(&self, variable: u32, state: u32, sizes: &[u32]) -> Self {
        let scope: Scope = self.scope.iter().copied().filter(|&other| other != variable).collect();
        let logs = &self.logs()[(state * self.stride(variable, sizes)) as usize..];
        let kept = self.offsets(&scope, sizes).iter().map(|&cell| logs[cell as usize]).collect();
        Self::new(scope, kept)
    }
}

/// The product of fixed tables over a variable and its context. It is never held whole.
pub struct Product<'a> {
    pub tables: &'a [Table],
    pub variable: u32,
    pub context: &'a [u32],
    pub sizes: &'a [u32],
}

impl Product<'_> {
    /// Gives `visit` each piece in turn: a row of logs for each state, with a column for each of
    /// the next assignments of the context.
    pub fn pieces(&self, control: &Control, mut visit: impl FnMut(&mut [f64])) -> Result<()> {
        let Self { tables, variable, context, sizes } = *self;
        let size = sizes[variable as usize] as usize;
        let fits = |&split: &usize| cell_count(&context[split..], sizes) * size as f64 <= PIECE;
        let split = (0..context.len()).find(fits).unwrap_or(context.len().saturating_sub(1));
        let (outer, inner) = context.split_at(split);
        let inner: Scope = [variable].iter().chain(inner).copied().collect();
        let offsets = |table: &Table| (table.offsets(outer, sizes), table.offsets(&inner, sizes));
        let offsets: Vec<_> = tables.iter().map(offsets).collect();
        let mut piece = vec![0.0; cell_count(&inner, sizes) as usize];
        for index in 0..cell_count(outer, sizes) as usize {
            piece.fill(0.0);
            for (table, (starts, cells)) in tables.iter().zip(&offsets) {
                let logs = &table.logs()[starts[index] as usize..];
                piece.iter_mut().zip(cells).for_each(|(sum, &cell)| *sum += logs[cell as usize]);
            }
            visit(&mut piece);
            control.advance(piece.len() * (2 + tables.len()) + 100)?;
        }
        Ok(())
    }

    /// Sums the variable out. `visit` sees each piece as running sums over the states.
    pub fn summed(&self, control: &Control, mut visit: impl FnMut(&[f64])) -> Result<Table> {
        let mut logs = memory::filled(0.0, cell_count(self.context, self.sizes), control)?;
        let (size, level) = (self.sizes[self.variable as usize] as usize, Level::current());
        let mut done = 0;
        self.pieces(control, |piece| {
            let totals = &mut logs[done..done + piece.len() / size];
            done += totals.len();
            level.vectorized(
                #[inline(always)]
                || accumulate(piece, totals),
            );
            visit(piece);
        })?;
        Ok(Table::new(self.context.into(), logs))
    }

    /// The product as a table, if it is no larger than a piece.
    pub fn whole(&self, control: &Control) -> Result<Table> {
        let mut logs = Vec::new();
        self.pieces(control, |piece| logs = piece.to_vec())?;
        Ok(Table::new([self.variable].iter().chain(self.context).copied().collect(), logs))
    }

    /// Sums the context out, and leaves a log weight for each state.
    pub fn marginal(&self, control: &Control) -> Result<Vec<f64>> {
        let mut sums = vec![(f64::MIN, 0.0); self.sizes[self.variable as usize] as usize];
        self.pieces(control, |piece| {
            for (row, (top, sum)) in piece.chunks_exact(piece.len() / sums.len()).zip(&mut sums) {
                let new = row.iter().copied().fold(*top, f64::max);
                let added: f64 = row.iter().map(|log| exp(log - new)).sum();
                (*top, *sum) = (new, *sum * (*top - new).exp() + added);
            }
        })?;
        Ok(sums.iter().map(|(top, sum)| top + sum.ln()).collect())
    }
}
