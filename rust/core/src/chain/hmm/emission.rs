//! Likelihoods of observations, a block of steps at a time.

use std::ops::Range;

use super::scaled::LEAST_LIKELIHOOD;
use super::{Hmm, Observations};
use crate::chain::row::{Row, merge, padded, with_row};
use crate::control::Control;
use crate::error::Result;
use crate::memory::with_workspace;
use crate::numeric::precise_exp;
use crate::simd::vectorized;

const BLOCK: usize = 128;
/// Fewer cells than this are not worth waking a thread for.
const CELLS_PER_TASK: usize = 1 << 16;
const MOST_READY_CELLS: usize = 1 << 23;
/// The codes of a block whose steps each have a row of their own.
const IN_ORDER: [i32; BLOCK] = {
    let (mut codes, mut step) = ([0; BLOCK], 0);
    while step < BLOCK {
        codes[step] = step as i32 - 1;
        step += 1;
    }
    codes
};

#[inline(always)]
pub(super) fn blocks(steps: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..steps.div_ceil(BLOCK)).map(move |block| block * BLOCK..steps.min((block + 1) * BLOCK))
}

/// A step's padded row of likelihoods is row `code + 1` of `table`.
pub(super) struct Block<'a> {
    pub table: &'a [f64],
    pub codes: &'a [i32],
    /// ln of all that the rows were divided by.
    pub log_scale: f64,
}

/// Where blocks come from.
#[derive(Clone, Copy)]
pub(super) struct Likelihoods<'a> {
    pub seen: Observations<'a>,
    /// The rows of all the steps, if they have been made already.
    pub ready: Option<&'a [f64]>,
}

impl<'a> From<Observations<'a>> for Likelihoods<'a> {
    fn from(seen: Observations<'a>) -> Self {
        Self { seen, ready: None }
    }
}

impl Hmm {
    #[inline(always)]
    pub(super) fn block<'a, R: Row>(
        &'a self,
        Likelihoods { seen, ready }: Likelihoods<'a>,
        steps: Range<usize>,
        logarithmic: bool,
        buffer: &'a mut Vec<f64>,
    ) -> Block<'a> {
        let (width, codes) = (R::width(self.states), &IN_ORDER[..steps.len()]);
        match (self.part(seen, steps.clone()), ready) {
            (Observations::Symbols(codes), _) => {
                let tables = if logarithmic { self.logarithms() } else { &self.plain };
                Block { table: &tables.symbols, codes, log_scale: 0.0 }
            }
            (_, Some(rows)) => Block { table: &rows[steps.start * width..], codes, log_scale: 0.0 },
            (Observations::LogLikelihoods(cells), None) => {
                buffer.resize(steps.len() * width, 0.0);
                let log_scale = self.write_rows::<R>(cells, logarithmic, buffer);
                Block { table: buffer, codes, log_scale }
            }
        }
    }

    /// Calls `body`, which goes through the steps twice, and adds to its log-likelihood. Unless
    /// they are very many, the rows are made once for both passes, on all threads.
    pub(super) fn with_ready_rows(
        &self,
        seen: Observations,
        control: &Control,
        body: impl FnOnce(Likelihoods) -> Result<f64>,
    ) -> Result<f64> {
        let width = padded(self.states);
        let count = self.steps(seen) * width;
        let most = MOST_READY_CELLS.min(control.memory_limit / 64);
        let (Observations::LogLikelihoods(cells), true) = (seen, count <= most) else {
            return body(seen.into());
        };
        with_workspace(count as f64, control, |rows| {
            let steps = CELLS_PER_TASK.div_ceil(width);
            let mut log_scales = vec![0.0; count.div_ceil(steps * width)];
            let parts = cells.chunks(steps * self.states).zip(rows.chunks_mut(steps * width));
            control.for_each(
                parts.zip(&mut log_scales),
                || (),
                |_, ((cells, rows), log_scale), _| {
                    let blocks =
                        cells.chunks(BLOCK * self.states).zip(rows.chunks_mut(BLOCK * width));
                    for (cells, rows) in blocks {
                        *log_scale +=
                            with_row!(self.states, R => self.write_rows::<R>(cells, false, rows));
                    }
                    Ok(())
                },
            )?;
            Ok(body(Likelihoods { seen, ready: Some(rows) })? + log_scales.iter().sum::<f64>())
        })
    }

    /// Pads each step's log-likelihoods, and divides them by their largest. Returns ln of all that
    /// they were divided by.
    #[inline(always)]
    fn write_rows<R: Row>(&self, cells: &[f64], logarithmic: bool, rows: &mut [f64]) -> f64 {
        let (states, width) = (R::count(self.states), R::width(self.states));
        if states < width {
            rows.fill(f64::NEG_INFINITY);
        }
        let mut log_scale = 0.0;
        for (row, given) in rows.chunks_exact_mut(width).zip(cells.chunks_exact(states)) {
            let top = super::logarithmic::largest(given);
            merge(row, given, states, |_, given| given - top);
            log_scale += top;
        }
        if !logarithmic {
            // Where a lost state could matter, a floor keeps it from passing for a true zero.
            let floor = if self.mixing { 0.0 } else { LEAST_LIKELIHOOD };
            for cell in rows {
                let floor = if *cell > f64::NEG_INFINITY { floor } else { 0.0 };
                let plain = precise_exp(*cell);
                *cell = if plain > floor { plain } else { floor };
            }
        }
        log_scale
    }
}

/// Writes each reading's log-density in each state. A state has a mean, the inverse of its
/// covariance's Cholesky factor, and the log-density at its mean.
pub fn gaussian_log_densities(
    readings: &[f64],
    [means, whiteners, peaks]: [&[f64]; 3],
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    let (states, size) = (peaks.len(), means.len() / peaks.len());
    let blocks = |readings: &[f64], out: &mut [f64], control: &Control| {
        let mut columns = vec![[0.0; BLOCK]; size];
        for (readings, out) in readings.chunks(BLOCK * size).zip(out.chunks_mut(BLOCK * states)) {
            for (axis, column) in columns.iter_mut().enumerate() {
                for step in 0..readings.len() / size {
                    column[step] = readings[step * size + axis];
                }
            }
            vectorized(
                #[inline(always)]
                || {
                    for (state, whitener) in whiteners.chunks_exact(size * size).enumerate() {
                        let mut densities = [peaks[state]; BLOCK];
                        for (axis, weights) in whitener.chunks_exact(size).enumerate() {
                            let mut white = [0.0; BLOCK];
                            let terms = columns.iter().zip(&weights[..=axis]);
                            for ((column, weight), mean) in terms.zip(&means[state * size..]) {
                                white.merge(column, |sum, value| sum + weight * (value - mean));
                            }
                            densities.merge(&white, |density, white| density - 0.5 * white * white);
                        }
                        for step in 0..readings.len() / size {
                            out[step * states + state] = densities[step];
                        }
                    }
                },
            );
            control.advance(out.len() * (1 + size * size / 16))?;
        }
        Ok(())
    };
    let steps = CELLS_PER_TASK.div_ceil(states).next_multiple_of(BLOCK);
    let tasks = readings.chunks(steps * size).zip(out.chunks_mut(steps * states));
    control.for_each(tasks, || (), |_, (readings, out), control| blocks(readings, out, control))
}

/// Adds each step's row of `weights` to its symbol's row of `totals`.
pub fn count_symbols(codes: &[i32], weights: &[f64], totals: &mut [f64]) {
    let states = (weights.len() / codes.len().max(1)).max(1);
    for (&code, row) in codes.iter().zip(weights.chunks_exact(states)).filter(|(c, _)| **c >= 0) {
        let totals = &mut totals[code as usize * states..];
        merge(totals, row, states, |total, weight| total + weight);
    }
}
