//! Half a step of non-negative factorisation: one factor improves while the other is held.
//!
//! Both factors have a row of `rank` numbers for each of their side's lines.

use crate::control::Control;
use crate::error::Result;
use crate::numeric::{add_scaled, dot, ln};
use crate::simd::{Level, Simd, WithSimd};

const STRIP: usize = 32;
const TASK_WORK: usize = 200_000;
/// Keeps cells and their products clear of zero and of subnormal numbers.
const TINY: f64 = 1e-100;

/// Coordinate descent on the squared error, with repeated sweeps (Gillis and Glineur, 2012).
///
/// `gram` is the held factor's, and `cross` is the data times the held factor.
pub fn descend_squares(
    factor: &mut [f64],
    gram: &[f64],
    cross: &[f64],
    sweeps: usize,
    control: &Control,
) -> Result<()> {
    let rank = gram.len().isqrt();
    let work = STRIP * gram.len() * sweeps / 4 + 1;
    let share = STRIP * rank * TASK_WORK.div_ceil(work);
    control.for_each(
        factor.chunks_mut(share).zip(cross.chunks(share)),
        || vec![[0.0; STRIP]; 2 * rank],
        |room, (factor, cross), control| {
            for (rows, cross) in factor.chunks_mut(STRIP * rank).zip(cross.chunks(STRIP * rank)) {
                Level::current().run(Squares { rows, gram, cross, sweeps, room });
                control.advance(work)?;
            }
            Ok(())
        },
    )
}

struct Squares<'a> {
    rows: &'a mut [f64],
    gram: &'a [f64],
    cross: &'a [f64],
    sweeps: usize,
    room: &'a mut [[f64; STRIP]],
}

impl WithSimd for Squares<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let rank = self.room.len() / 2;
        let (cells, targets) = self.room.split_at_mut(rank);
        for (lane, (row, cross)) in self.rows.chunks(rank).zip(self.cross.chunks(rank)).enumerate()
        {
            for part in 0..rank {
                (cells[part][lane], targets[part][lane]) = (row[part], cross[part]);
            }
        }
        for _ in 0..self.sweeps {
            for (part, weights) in self.gram.chunks(rank).enumerate() {
                if weights[part] <= TINY {
                    continue;
                }
                let (mut rest, scale) = (targets[part], 1.0 / weights[part]);
                for (weight, line) in weights.iter().zip(&*cells) {
                    for lane in 0..STRIP {
                        rest[lane] -= weight * line[lane];
                    }
                }
                for (cell, rest) in cells[part].iter_mut().zip(rest) {
                    let moved = *cell + rest * scale;
                    *cell = if moved > 0.0 { moved } else { 0.0 };
                }
            }
        }
        for (lane, row) in self.rows.chunks_mut(rank).enumerate() {
            row.iter_mut().zip(&*cells).for_each(|(cell, line)| *cell = line[lane]);
        }
    }
}

/// The positive cells of a matrix, row by row.
pub struct Sparse<'a> {
    pub starts: &'a [u64],
    pub columns: &'a [u32],
    pub values: &'a [f64],
}

#[derive(Clone, Copy)]
pub struct Divergence {
    /// Coordinate descent, in place of the multiplicative rule.
    pub newton: bool,
    /// Whether to sum x ln(x / estimate) over the cells, before the step.
    pub measured: bool,
}

/// Lowers the Kullback-Leibler divergence, and returns the sum that `how` may ask for.
pub fn descend_divergence(
    factor: &mut [f64],
    held: &[f64],
    rank: usize,
    data: &Sparse,
    how: Divergence,
    control: &Control,
) -> Result<f64> {
    let mut totals = vec![0.0; rank];
    held.chunks(rank).for_each(|line| add_scaled(&mut totals, 1.0, line));
    let rows = factor.len() / rank;
    let share = TASK_WORK.div_ceil(rank * (8 + data.values.len() / rows.max(1)));
    let mut sums = vec![0.0; rows.div_ceil(share)];
    control.for_each(
        factor.chunks_mut(share * rank).zip(&mut sums).enumerate(),
        Vec::new,
        |room, (task, (factor, sum)), control| {
            for (row, ends) in factor.chunks_mut(rank).zip(data.starts[task * share..].windows(2)) {
                let span = ends[0] as usize..ends[1] as usize;
                let (columns, values) = (&data.columns[span.clone()], &data.values[span]);
                if values.is_empty() {
                    row.fill(0.0);
                    continue;
                }
                room.resize(room.len().max((rank + 3) * values.len()), 0.0);
                let totals = &totals;
                *sum +=
                    Level::current().run(Counts { row, held, totals, columns, values, how, room });
                control.advance(rank * values.len())?;
            }
            Ok(())
        },
    )?;
    Ok(sums.iter().sum())
}

struct Counts<'a> {
    row: &'a mut [f64],
    held: &'a [f64],
    totals: &'a [f64],
    columns: &'a [u32],
    values: &'a [f64],
    how: Divergence,
    room: &'a mut [f64],
}

impl WithSimd for Counts<'_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> f64 {
        let Counts { row, held, totals, columns, values, how, room } = self;
        let (rank, count) = (row.len(), values.len());
        let (estimates, room) = room.split_at_mut(count);
        let (ratios, room) = room.split_at_mut(count);
        let (weighted, lines) = room.split_at_mut(count);
        estimates.fill(TINY);
        for (part, line) in lines.chunks_mut(count).take(rank).enumerate() {
            for (cell, &column) in line.iter_mut().zip(columns) {
                *cell = held[column as usize * rank + part];
            }
            add_scaled(estimates, row[part], line);
        }
        for ((ratio, value), estimate) in weighted.iter_mut().zip(values).zip(&*estimates) {
            *ratio = value / estimate;
        }
        let mut sum = 0.0;
        if how.measured {
            for (logarithm, ratio) in ratios.iter_mut().zip(&*weighted) {
                *logarithm = ln(ratio + TINY);
            }
            sum = dot(ratios, values);
        }
        for ((cell, line), total) in row.iter_mut().zip(lines.chunks(count)).zip(totals) {
            if !how.newton {
                *cell = (*cell * dot(weighted, line) / total.max(TINY)).max(TINY);
                continue;
            }
            for index in 0..count {
                ratios[index] = line[index] / estimates[index];
                weighted[index] = ratios[index] * values[index];
            }
            let (slope, bend) = (total - dot(ratios, values), dot(ratios, weighted));
            // The slope is concave and cell × slope is convex, so Newton's step on the first from
            // below, and on the second from above, never passes the minimum.
            let before = *cell;
            if slope < 0.0 {
                *cell -= slope / bend;
            } else if slope > 0.0 {
                *cell = (before * (before * bend / (slope + before * bend))).max(TINY);
            }
            let after = *cell;
            for (estimate, weight) in estimates.iter_mut().zip(line) {
                let others = *estimate - before * weight;
                *estimate = if others > TINY { others } else { TINY } + after * weight;
            }
        }
        sum
    }
}
