//! Gaussian variables as weighted sums of independent sources, which no rounding can give a
//! negative variance. Conditioning is weighted Gram-Schmidt (Thornton and Bierman, 1975).

use std::cell::Cell;
use std::ops::Range;

use super::windows::{GRAIN, divide, is_narrow, subtract, weighted_sum};
use crate::chain::row::Row;
use crate::control::Control;
use crate::error::Result;

/// Without noise of its own, a variable left with this share of its variance is taken as known.
const ROUNDING: f64 = 1e-27;
/// A covariance that changes by less than this in a step, for each of its variables, has settled.
const SETTLED: f64 = 2e-15;

/// An independent source of randomness, and its weight in each variable.
/// The weights start on a cache line, so that no vector straddles two.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Source<R> {
    pub weights: R,
    pub variance: f64,
}

impl<R: Row> Source<R> {
    pub fn none(variables: usize) -> Self {
        Self { variance: 0.0, weights: R::zeros(variables) }
    }
}

impl<R> AsMut<R> for Source<R> {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut R {
        &mut self.weights
    }
}

/// Lets Ctrl-C in within a step, which with many variables takes seconds.
#[inline(always)]
pub fn pause<R: Row>(control: &Control) -> Result<()> {
    if R::WIDTH == 0 { control.check() } else { Ok(()) }
}

/// `Σ vector[i] × columns[i]`.
#[inline(always)]
pub fn combine<R: Row>(columns: &[R], vector: &[f64]) -> R {
    let width = columns[0].as_ref().len();
    let mut sum = R::filled(0.0, width);
    weighted_sum(vector.iter().copied().zip(columns), 0..width, &mut sum);
    sum
}

/// The sources behind a covariance matrix (its LDLᵀ form), as the variables from `offset` on.
pub fn decompose<R: Row>(
    matrix: &[f64],
    offset: usize,
    sources: &mut [Source<R>],
    control: &Control,
) -> Result<()> {
    let size = sources.len();
    for index in 0..size {
        let (earlier, [source, ..]) = sources.split_at_mut(index) else { unreachable!() };
        source.weights.as_mut().fill(0.0);
        source.weights.as_mut()[offset..][..size].copy_from_slice(&matrix[index * size..][..size]);
        for Source { variance, weights } in earlier {
            source
                .weights
                .add_scaled(-*variance * weights.as_ref()[offset + index], weights.as_ref());
        }
        let rest = source.weights.as_ref()[offset + index];
        let is_noise = rest <= 1e-15 * size as f64 * matrix[index * size + index];
        source.variance = if is_noise { 0.0 } else { rest };
        let weights = source.weights.as_mut();
        weights[..offset + index].fill(0.0);
        weights.iter_mut().for_each(|weight| *weight = if is_noise { 0.0 } else { *weight / rest });
        pause::<R>(control)?;
    }
    Ok(())
}

/// For each variable, the variance below which what is left of it is only rounding.
#[inline(always)]
pub fn rounding<R: Row>(sources: &[Source<R>], variables: usize) -> R {
    let mut variances = R::zeros(variables);
    for Source { variance, weights } in sources {
        variances
            .merge(weights.as_ref(), |sum, weight| sum + ROUNDING * variance * weight * weight);
    }
    variances
}

/// Takes the first of the `waiting` variables out of the sources, and returns it as a source of its
/// own: its variance, and the others' regressions on it. With a variance up to `floor` it is a
/// constant. Only the waiting variables and the first `kept` are kept up.
#[inline(always)]
pub fn extract<R: Row>(
    sources: &mut [Source<R>],
    kept: usize,
    waiting: Range<usize>,
    floor: f64,
) -> Source<R> {
    let (variable, mut slopes) = (waiting.start, R::zeros(waiting.end));
    // What the windows over the waiting variables leave of the kept ones.
    let before = (!is_narrow::<R>()).then_some(0..kept.min(variable / GRAIN * GRAIN));
    let terms = sources.iter().map(|s| (s.variance * s.weights.as_ref()[variable], &s.weights));
    // The variance is one of the slopes, but a row that is never indexed stays in registers.
    let own = Cell::new(0.0);
    let tally = |&(by, row): &(f64, &R)| {
        if is_narrow::<R>() {
            own.set(own.get() + by * row.as_ref()[variable]);
        }
    };
    weighted_sum(terms.clone().inspect(tally), waiting.clone(), &mut slopes);
    let variance = if is_narrow::<R>() { own.get() } else { slopes.as_ref()[variable] };
    if variance <= floor.max(f64::MIN_POSITIVE) {
        sources.iter_mut().for_each(|source| source.weights.as_mut()[variable] = 0.0);
        slopes.scale(0.0);
        return Source { variance: 0.0, weights: slopes };
    }
    if let Some(before) = before {
        weighted_sum(terms, before.clone(), &mut slopes);
        divide(&mut slopes, before.clone(), variance);
        subtract(sources, variable, &slopes, before);
    }
    // A division makes the variable's own slope exactly one, so nothing of it is left behind.
    divide(&mut slopes, waiting.clone(), variance);
    subtract(sources, variable, &slopes, waiting);
    Source { variance, weights: slopes }
}

/// Replaces the state's sources by those extracted from `joint`, which has the state first.
/// Returns whether they have settled.
#[inline(always)]
pub fn renew<R: Row>(
    state: &mut [Source<R>],
    joint: &mut [Source<R>],
    control: &Control,
) -> Result<bool> {
    let (size, mut settled) = (state.len(), true);
    let tolerance = SETTLED * size as f64;
    for variable in 0..size {
        let (new, old) = (extract(joint, 0, variable..size, 0.0), &state[variable]);
        settled = settled
            && (new.variance - old.variance).abs() <= tolerance * new.variance
            && (variable + 1..size).all(|other| {
                let change = new.weights.as_ref()[other] - old.weights.as_ref()[other];
                change * change * new.variance <= tolerance * tolerance * state[other].variance
            });
        state[variable] = new;
        pause::<R>(control)?;
    }
    Ok(settled)
}

/// Writes the state's covariance, exactly symmetric.
#[inline(always)]
pub fn write_covariance<R: Row>(state: &[Source<R>], out: &mut [f64]) {
    let size = state.len();
    for row in 0..size {
        let mut sums = R::zeros(size);
        let terms =
            state[..=row].iter().map(|s| (s.variance * s.weights.as_ref()[row], &s.weights));
        weighted_sum(terms, row..size, &mut sums);
        for (column, &sum) in sums.as_ref()[..size].iter().enumerate().skip(row) {
            (out[row * size + column], out[column * size + row]) = (sum, sum);
        }
    }
}

/// Writes a row of weights for each source, with its variance in place of its own weight of one.
#[inline(always)]
pub fn pack<R: Row>(state: &[Source<R>], out: &mut [f64]) {
    for (index, (source, row)) in state.iter().zip(out.chunks_exact_mut(state.len())).enumerate() {
        row.copy_from_slice(&source.weights.as_ref()[..state.len()]);
        row[index] = source.variance;
    }
}

#[inline(always)]
pub fn unpack<R: Row>(packed: &[f64], state: &mut [Source<R>]) {
    let size = state.len();
    for (index, (source, row)) in state.iter_mut().zip(packed.chunks_exact(size)).enumerate() {
        source.weights.as_mut()[..size].copy_from_slice(row);
        (source.variance, source.weights.as_mut()[index]) = (row[index], 1.0);
    }
}
