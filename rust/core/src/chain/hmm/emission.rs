//! Likelihoods of observations, a block of steps at a time.

use std::ops::Range;

use super::scaled::LEAST_LIKELIHOOD;
use super::{Hmm, Observations};
use crate::chain::row::{Row, merge};
use crate::control::Control;
use crate::error::Result;
use crate::numeric::precise_exp;
use crate::simd::vectorized;

const BLOCK: usize = 128;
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

impl Hmm {
    #[inline(always)]
    pub(super) fn block<'a, R: Row>(
        &'a self,
        seen: Observations<'a>,
        steps: Range<usize>,
        logarithmic: bool,
        buffer: &'a mut Vec<f64>,
    ) -> Block<'a> {
        let (states, width) = (R::count(self.states), R::width(self.states));
        let cells = match self.part(seen, steps.clone()) {
            Observations::Symbols(codes) => {
                let tables = if logarithmic { self.logarithms() } else { &self.plain };
                return Block { table: &tables.symbols, codes, log_scale: 0.0 };
            }
            Observations::LogLikelihoods(cells) => cells,
        };
        buffer.clear();
        buffer.resize(steps.len() * width, f64::NEG_INFINITY);
        let mut log_scale = 0.0;
        for step in 0..steps.len() {
            let (row, given) = (&mut buffer[step * width..], &cells[step * states..][..states]);
            let top = super::logarithmic::largest(given);
            merge(row, given, states, |_, given| given - top);
            log_scale += top;
        }
        if !logarithmic {
            // Where a lost state could matter, a floor keeps it from passing for a true zero.
            let floor = if self.mixing { 0.0 } else { LEAST_LIKELIHOOD };
            for cell in buffer.iter_mut() {
                let floor = if *cell > f64::NEG_INFINITY { floor } else { 0.0 };
                let plain = precise_exp(*cell);
                *cell = if plain > floor { plain } else { floor };
            }
        }
        Block { table: buffer, codes: &IN_ORDER[..steps.len()], log_scale }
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
}

/// Adds each step's row of `weights` to its symbol's row of `totals`.
pub fn count_symbols(codes: &[i32], weights: &[f64], totals: &mut [f64]) {
    let states = (weights.len() / codes.len().max(1)).max(1);
    for (&code, row) in codes.iter().zip(weights.chunks_exact(states)).filter(|(c, _)| **c >= 0) {
        let totals = &mut totals[code as usize * states..];
        merge(totals, row, states, |total, weight| total + weight);
    }
}
