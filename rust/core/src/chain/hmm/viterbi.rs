//! The likeliest path (Viterbi, 1967), vectorised across states. Ties go to the earlier state.

use std::hint::select_unpredictable;

use super::emission::blocks;
use super::logarithmic::largest;
use super::{Hmm, Observations};
use crate::chain::row::{Row, padded, with_row};
use crate::control::Control;
use crate::error::Result;
use crate::memory::with_workspace;
use crate::simd::{Level, Simd, WithSimd};

/// For a few states: the best score of arriving in each, and where it came from.
#[inline(always)]
fn arrive<R: Row>(scores: &R, matrix: &[f64], best: &mut R, origins: &mut [u16]) {
    let scores = scores.as_ref();
    for to in 0..R::WIDTH {
        let (mut top, mut origin) = (scores[0] + matrix[to], 0);
        for from in 1..R::WIDTH {
            let candidate = scores[from] + matrix[from * R::WIDTH + to];
            origin = select_unpredictable(candidate > top, from as u32, origin);
            top = if candidate > top { candidate } else { top };
        }
        (best.as_mut()[to], origins[to]) = (top, origin as u16);
    }
}

/// The same for many states, in whole vectors.
struct Arrivals<'a> {
    scores: &'a [f64],
    matrix: &'a [f64],
    best: &'a mut [f64],
    origins: &'a mut [u16],
}

impl Arrivals<'_> {
    /// `N` vectors of states, from vector `first` on.
    #[inline(always)]
    fn tile<S: Simd, const N: usize>(&mut self, simd: S, first: usize) {
        let (matrix, best) = (S::as_simd_f64s(self.matrix).0, S::as_mut_simd_f64s(self.best).0);
        let mut origin = simd.splat_u64s(0);
        let (mut tops, mut origins) = ([simd.splat_f64s(f64::NEG_INFINITY); N], [origin; N]);
        for (from, &score) in self.scores.iter().enumerate() {
            let (score, row) = (simd.splat_f64s(score), &matrix[from * best.len() + first..][..N]);
            for index in 0..N {
                let candidate = simd.add_f64s(score, row[index]);
                let better = simd.greater_than_f64s(candidate, tops[index]);
                origins[index] = simd.select_u64s(better, origin, origins[index]);
                tops[index] = simd.max_f64s(tops[index], candidate);
            }
            origin = simd.add_u64s(origin, simd.splat_u64s(1));
        }
        best[first..][..N].copy_from_slice(&tops);
        let found: &[u64] = bytemuck::cast_slice(&origins);
        let slots = &mut self.origins[first * S::F64_LANES..][..found.len()];
        for index in 0..found.len() {
            slots[index] = found[index] as u16;
        }
    }
}

impl WithSimd for Arrivals<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        // A row is one, two, or a multiple of four vectors.
        match self.best.len() / S::F64_LANES {
            1 => self.tile::<S, 1>(simd, 0),
            2 => self.tile::<S, 2>(simd, 0),
            vectors => {
                for tile in 0..vectors / 4 {
                    self.tile::<S, 4>(simd, 4 * tile);
                }
            }
        }
    }
}

impl Hmm {
    /// Writes the likeliest states, each as the bits of an integer, and returns ln of their joint
    /// with the observations.
    pub fn viterbi(&self, seen: Observations, path: &mut [f64], control: &Control) -> Result<f64> {
        let cells = (path.len() * padded(self.states)).div_ceil(4) as f64;
        with_workspace(cells, control, |workspace| {
            let origins = bytemuck::cast_slice_mut(workspace);
            with_row!(self.states, R => self.trace::<R>(seen, origins, path, control))
        })
    }

    #[inline(always)]
    fn trace<R: Row>(
        &self,
        seen: Observations,
        origins: &mut [u16],
        path: &mut [f64],
        control: &Control,
    ) -> Result<f64> {
        let (states, width) = (R::count(self.states), R::width(self.states));
        let matrix = &self.logarithms().transition[..states * width];
        let (mut scores, mut next, mut buffer) = (R::zeros(states), R::zeros(states), Vec::new());
        next.merge(&self.logarithms().initial, |_, initial| initial);
        let (mut log_weight, mut start) = (0.0, 0);
        let level = Level::current();
        for steps in blocks(path.len()) {
            let block = self.block::<R>(seen.into(), steps, true, &mut buffer);
            for &code in block.codes {
                let origins = &mut origins[start..][..width];
                start += width;
                scores.take(&mut next);
                scores.merge(&block.table[(code + 1) as usize * width..], |a, b| a + b);
                if (1..=4).contains(&R::WIDTH) {
                    arrive(&scores, matrix, &mut next, origins);
                } else {
                    let (scores, best) = (&scores.as_ref()[..states], next.as_mut());
                    level.run(Arrivals { scores, matrix, best, origins });
                }
            }
            // Scores near zero keep the most digits.
            let top = largest(scores.as_ref());
            if top == f64::MIN {
                return Ok(f64::NEG_INFINITY);
            }
            next.as_mut().iter_mut().for_each(|score| *score -= top);
            log_weight += top + block.log_scale;
            control.advance(block.codes.len() * self.step_work())?;
        }
        let top = largest(scores.as_ref());
        let mut state = scores.as_ref().iter().position(|&score| score == top).unwrap_or(0);
        for step in (0..path.len()).rev() {
            path[step] = f64::from_bits(state as u64);
            state = origins[step.saturating_sub(1) * width + state] as usize;
        }
        Ok(log_weight)
    }
}
