//! One pass over the rows of a Gaussian mixture: the E step, and the sums that the M step needs.

use crate::control::Control;
use crate::error::Result;
use crate::memory::filled;
use crate::numeric::{LANES, add_scaled, dot, exp, fold};
use crate::simd::{Level, Simd, WithSimd};

const TILE: usize = 256;
/// As many rows as stay in registers.
const STRIP: usize = 32;
const MOST_TASKS: usize = 16;
const LEAST_TASK_WORK: usize = 100_000;
/// A component this many nats below the best adds nothing to a sum of 64-bit floats.
const NEGLIGIBLE: f64 = -45.0;

type Line = [f64; TILE];

/// A row's score under a component is its offset, less half of |whitener (row - mean)|².
pub struct Components<'a> {
    pub offsets: &'a [f64],
    pub means: &'a [f64],
    /// For each, a lower triangular matrix in full, or only its diagonal.
    pub whiteners: &'a [f64],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// The log-likelihood; then for each component its count, the sum of its rows' differences
    /// from its mean, and the sums of their products, laid out as its whitener.
    Sums,
    /// The same with each row given wholly to its best component, and no products: k-means.
    Nearest,
    /// Each row's score under each component.
    Scores,
}

impl Components<'_> {
    fn width(&self) -> usize {
        self.means.len() / self.offsets.len()
    }

    fn products(&self) -> usize {
        self.whiteners.len() / self.offsets.len()
    }
}

/// `columns` has a line for each of the components' dimensions, and there is at least one.
pub fn pass(
    columns: &[f64],
    components: &Components,
    wanted: Wanted,
    control: &Control,
) -> Result<Vec<f64>> {
    let (count, width) = (components.offsets.len(), components.width());
    let (rows, row_work) = (columns.len() / width, count * (8 + components.products() / 4));
    let share =
        rows.div_ceil(MOST_TASKS).max(LEAST_TASK_WORK / row_work).max(1).next_multiple_of(TILE);
    let (size, cells) = if wanted == Wanted::Scores {
        (share * count, rows * count)
    } else {
        let size = 1 + count * (1 + width + components.products());
        (size, size * rows.div_ceil(share).max(1))
    };
    let mut found = filled(0.0, cells as f64, control)?;
    control.for_each(
        found.chunks_mut(size).enumerate(),
        || vec![[0.0; TILE]; count + width + 1],
        |room, (task, out), control| {
            for start in (task * share..rows.min((task + 1) * share)).step_by(TILE) {
                let skipped = if wanted == Wanted::Scores { start % share * count } else { 0 };
                let out = &mut out[skipped..];
                Level::current().run(Tile { columns, start, components, wanted, room, out });
                control.advance(TILE * row_work)?;
            }
            Ok(())
        },
    )?;
    if wanted != Wanted::Scores {
        let (total, rest) = found.split_at_mut(size);
        rest.chunks(size).for_each(|part| add_scaled(total, 1.0, part));
        found.truncate(size);
    }
    Ok(found)
}

struct Tile<'a> {
    columns: &'a [f64],
    start: usize,
    components: &'a Components<'a>,
    wanted: Wanted,
    room: &'a mut [Line],
    out: &'a mut [f64],
}

impl WithSimd for Tile<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Tile { columns, start, components, wanted, room, out } = self;
        let (count, width, products) =
            (components.offsets.len(), components.width(), components.products());
        let used = TILE.min(columns.len() / width - start);
        let (scores, rest) = room.split_at_mut(count);
        let (weighted, centred) = rest.split_first_mut().expect("there is a spare line");
        let (means, is_diagonal) = (components.means.chunks(width), products == width);
        let lines = columns.chunks(columns.len() / width).map(|own| &own[start..start + used]);
        if is_diagonal {
            score_diagonal(scores, components, lines.clone());
        } else {
            for (index, (line, mean)) in scores.iter_mut().zip(means.clone()).enumerate() {
                centre(lines.clone(), mean, centred);
                let whitener = &components.whiteners[index * products..][..products];
                let line = &mut line[..used.next_multiple_of(STRIP)];
                score(line, components.offsets[index], whitener, centred);
            }
        }
        if wanted == Wanted::Scores {
            for (row, cells) in out.chunks_mut(count).take(used).enumerate() {
                cells.iter_mut().zip(&*scores).for_each(|(cell, line)| *cell = line[row]);
            }
            return;
        }
        out[0] += share_out(scores, used, wanted == Wanted::Nearest);
        let size = 1 + width + products;
        for (shares, sums) in scores.iter().zip(out[1..].chunks_mut(size)) {
            sums[0] += dot(&shares[..used], &[1.0; TILE][..used]);
        }
        if is_diagonal || wanted == Wanted::Nearest {
            // Each line is read once, while it is in the cache, by all the components.
            for (i, line) in lines.enumerate() {
                for ((shares, mean), sums) in
                    scores.iter().zip(means.clone()).zip(out[1..].chunks_mut(size))
                {
                    let [first, second] = moments(&shares[..used], line, mean[i]);
                    sums[1 + i] += first;
                    if wanted != Wanted::Nearest {
                        sums[1 + width + i] += second;
                    }
                }
            }
            return;
        }
        for ((shares, mean), sums) in scores.iter().zip(means).zip(out[1..].chunks_mut(size)) {
            let shares = &shares[..used];
            centre(lines.clone(), mean, centred);
            let (firsts, seconds) = sums[1..].split_at_mut(width);
            for (i, line) in centred.iter().enumerate() {
                firsts[i] += dot(shares, &line[..used]);
                for ((cell, share), value) in weighted.iter_mut().zip(shares).zip(line) {
                    *cell = share * value;
                }
                for (sum, other) in seconds[i * width..].iter_mut().zip(&centred[..=i]) {
                    *sum += dot(&weighted[..used], &other[..used]);
                }
            }
        }
    }
}

/// The weighted sums of the values' differences from `mean`, and of their squares.
#[inline(always)]
fn moments(shares: &[f64], values: &[f64], mean: f64) -> [f64; 2] {
    let (mut firsts, mut seconds) = ([0.0; LANES], [0.0; LANES]);
    let ((shares, last_shares), (values, last_values)) =
        (shares.as_chunks::<LANES>(), values.as_chunks::<LANES>());
    for (shares, values) in shares.iter().zip(values) {
        for lane in 0..LANES {
            let term = shares[lane] * (values[lane] - mean);
            firsts[lane] += term;
            seconds[lane] += term * (values[lane] - mean);
        }
    }
    let rest = last_shares.iter().zip(last_values).map(|(share, value)| (share, value - mean));
    rest.fold([fold(firsts), fold(seconds)], |[first, second], (share, offset)| {
        [first + share * offset, second + share * offset * offset]
    })
}

#[inline(always)]
fn centre<'a>(lines: impl Iterator<Item = &'a [f64]>, mean: &[f64], centred: &mut [Line]) {
    for ((cells, line), mean) in centred.iter_mut().zip(lines).zip(mean) {
        for (cell, value) in cells.iter_mut().zip(line) {
            *cell = value - mean;
        }
    }
}

#[inline(always)]
fn score_diagonal<'a>(
    scores: &mut [Line],
    components: &Components,
    lines: impl Iterator<Item = &'a [f64]>,
) {
    scores.iter_mut().zip(components.offsets).for_each(|(line, &offset)| line.fill(offset));
    let width = components.width();
    for (i, line) in lines.enumerate() {
        for (scores, at) in scores.iter_mut().zip((i..).step_by(width)) {
            let (mean, weight) = (components.means[at], components.whiteners[at]);
            for (score, value) in scores.iter_mut().zip(line) {
                let white = weight * (value - mean);
                *score -= 0.5 * white * white;
            }
        }
    }
}

#[inline(always)]
fn score(scores: &mut [f64], offset: f64, whitener: &[f64], centred: &[Line]) {
    let width = centred.len();
    for (strip, scores) in scores.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
        let mut total = [offset; STRIP];
        for i in 0..width {
            let mut white = [0.0; STRIP];
            for (weight, line) in whitener[i * width..][..=i].iter().zip(centred) {
                let values = &line.as_chunks::<STRIP>().0[strip];
                for lane in 0..STRIP {
                    white[lane] += weight * values[lane];
                }
            }
            for lane in 0..STRIP {
                total[lane] -= 0.5 * white[lane] * white[lane];
            }
        }
        *scores = total;
    }
}

/// Turns scores into each row's shares, and returns the rows' log-likelihood.
#[inline(always)]
fn share_out(scores: &mut [Line], used: usize, hard: bool) -> f64 {
    let (mut peaks, mut totals) = ([f64::NEG_INFINITY; TILE], [0.0; TILE]);
    for line in &*scores {
        for (peak, &score) in peaks.iter_mut().zip(line) {
            *peak = if score > *peak { score } else { *peak };
        }
    }
    for line in &mut *scores {
        let cells = line[..used].iter_mut().zip(&peaks).zip(&mut totals);
        if hard {
            for ((cell, peak), total) in cells {
                *cell = if *cell == *peak { 1.0 - *total } else { 0.0 };
                *total += *cell;
            }
        } else {
            for ((cell, peak), total) in cells {
                let depth = *cell - peak;
                *cell = if depth > NEGLIGIBLE { exp(depth) } else { 0.0 };
                *total += *cell;
            }
        }
    }
    // Each total lies between 1 and the number of components, so 16 of them have a finite product.
    let logarithms: f64 =
        totals[..used].chunks(16).map(|run| libm::log(run.iter().product())).sum();
    for total in &mut totals {
        *total = 1.0 / *total;
    }
    for line in scores {
        line[..used].iter_mut().zip(&totals).for_each(|(cell, scale)| *cell *= scale);
    }
    logarithms + dot(&peaks[..used], &[1.0; TILE][..used])
}
