//! The forward and backward recursions in plain numbers, vectorised across states.
//!
//! A message is rescaled only once it has become small, which keeps the sum and the division out
//! of the chain of dependent operations. The three limits below multiply to more than the least
//! normal float, so a zero is a true zero; a cell below its limit gives `OutOfRange`.

use super::emission::{Likelihoods, blocks};
use super::{Hmm, Pairs};
use crate::chain::row::{Row, TILE, merge};
use crate::control::Control;
use crate::error::{Error, Result};

pub const LEAST_TRANSITION: f64 = 1e-60;
pub const LEAST_LIKELIHOOD: f64 = 1e-125;
const LEAST_CELL: f64 = 1e-120;
const RESCALED_BELOW: f64 = 1e-30;

/// `out = vector × matrix`.
#[inline(always)]
fn product<R: Row>(vector: &R, matrix: &[f64], states: usize, out: &mut R) {
    let (vector, width) = (vector.as_ref(), R::width(states));
    if R::WIDTH == 0 {
        for (tile, out) in out.as_mut().as_chunks_mut::<TILE>().0.iter_mut().enumerate() {
            let mut sums = [0.0; TILE];
            for from in 0..states {
                sums.add_scaled(vector[from], &matrix[from * width + tile * TILE..]);
            }
            *out = sums;
        }
        return;
    }
    // Two sums halve the chain of additions. Starting from -0 costs no addition.
    let mut sums = [R::filled(-0.0, width), R::filled(-0.0, width)];
    for pair in 0..states / 2 {
        sums[0].add_scaled(vector[2 * pair], &matrix[2 * pair * width..]);
        sums[1].add_scaled(vector[2 * pair + 1], &matrix[(2 * pair + 1) * width..]);
    }
    let [mut even, odd] = sums;
    if states % 2 == 1 {
        even.add_scaled(vector[states - 1], &matrix[(states - 1) * width..]);
    }
    even.merge(odd.as_ref(), |even, odd| even + odd);
    *out = even;
}

impl Hmm {
    /// Multiplies a message by a step's likelihoods, and returns its sum.
    #[inline(always)]
    fn weigh<R: Row>(&self, message: &mut R, row: &[f64], log_scale: &mut f64) -> Result<f64> {
        message.merge(row, |cell, likelihood| cell * likelihood);
        let faint = |any, &cell: &f64| any | (cell > 0.0) & (cell < LEAST_CELL);
        if !self.mixing && message.as_ref().iter().fold(false, faint) {
            return Err(Error::OutOfRange);
        }
        let total = message.sum();
        if total >= RESCALED_BELOW {
            return Ok(total);
        }
        if total < LEAST_CELL {
            return Err(Error::OutOfRange);
        }
        // By a power of two, which is exact and needs no logarithm.
        let exponent = total.to_bits() >> 52;
        let factor = f64::from_bits((2045 - exponent) << 52);
        message.scale(factor);
        *log_scale += (exponent as f64 - 1022.0) * std::f64::consts::LN_2;
        Ok(total * factor)
    }

    #[inline(always)]
    pub(super) fn forward<R: Row>(
        &self,
        given: Likelihoods,
        out: &mut [f64],
        control: &Control,
    ) -> Result<f64> {
        let (states, width) = (R::count(self.states), R::width(self.states));
        let (mut message, mut next, mut buffer) = (R::zeros(states), R::zeros(states), Vec::new());
        message.merge(&self.plain.initial, |_, initial| initial);
        let matrix = &self.plain.transition[..states * width];
        let (mut log_likelihood, mut total, mut start) = (0.0, 1.0, 0);
        for steps in blocks(self.steps(given.seen)) {
            let mut block = self.block::<R>(given, steps, false, &mut buffer);
            for &code in block.codes {
                let row = &block.table[(code + 1) as usize * width..];
                total = self.weigh(&mut message, row, &mut block.log_scale)?;
                if !out.is_empty() {
                    let share = 1.0 / total;
                    merge(&mut out[start..], message.as_ref(), states, |_, cell| cell * share);
                    start += states;
                }
                product(&message, matrix, states, &mut next);
                message.take(&mut next);
            }
            log_likelihood += block.log_scale;
            control.advance(block.codes.len() * self.step_work())?;
        }
        Ok(log_likelihood + total.ln())
    }

    /// Turns the beliefs in `out` into posteriors. On failure, no pair has been summed.
    #[inline(always)]
    pub(super) fn backward<R: Row>(
        &self,
        given: Likelihoods,
        out: &mut [f64],
        pairs: &mut Pairs,
        control: &Control,
    ) -> Result<()> {
        let (states, width) = (R::count(self.states), R::width(self.states));
        let (matrix, last) = (&self.plain.transposed[..states * width], self.steps(given.seen));
        // `later` is the next step's message, with its likelihoods.
        let (mut message, mut later) = (R::zeros(states), R::zeros(states));
        message.merge(&self.plain.symbols, |_, gap| gap);
        let (mut joint, mut buffer, mut beliefs) = (R::zeros(states), Vec::new(), Vec::new());
        let summing = matches!(pairs, Pairs::Summed(_));
        let mut sums = vec![R::zeros(states); if summing { states } else { 0 }];
        for steps in blocks(last).rev() {
            let block = self.block::<R>(given, steps.clone(), false, &mut buffer);
            // A belief that is short of a register is read whole from a copy, with what follows it:
            // the message is zero there.
            if states < R::WIDTH {
                beliefs.clear();
                beliefs.extend_from_slice(&out[steps.start * states..steps.end * states]);
                beliefs.resize(beliefs.len() + width, 0.0);
            }
            for index in (0..block.codes.len()).rev() {
                let (step, code) = (steps.start + index, block.codes[index]);
                let belief = &mut out[step * states..][..states];
                joint.merge(message.as_ref(), |_, message| message);
                let whole = if states < R::WIDTH { &beliefs[index * states..] } else { &*belief };
                joint.merge(whole, |message, belief| message * belief);
                let share = 1.0 / joint.sum();
                if summing {
                    for from in 0..states {
                        sums[from].add_scaled(belief[from] * share, later.as_ref());
                    }
                } else if let (Pairs::Each(each), true) = (&mut *pairs, step + 1 < last) {
                    let rows = each[step * states * states..].chunks_exact_mut(states);
                    for (from, (row, belief)) in rows.zip(&*belief).enumerate() {
                        let terms =
                            later.as_ref().iter().zip(&self.plain.transition[from * width..]);
                        for (cell, (later, transition)) in row.iter_mut().zip(terms) {
                            *cell = belief * share * transition * later;
                        }
                    }
                }
                merge(belief, joint.as_ref(), states, |_, cell| cell * share);
                self.weigh(&mut message, &block.table[(code + 1) as usize * width..], &mut 0.0)?;
                later.take(&mut message);
                product(&later, matrix, states, &mut message);
            }
            control.advance(block.codes.len() * self.step_work())?;
        }
        if let Pairs::Summed(counts) = pairs {
            for (from, (counts, sums)) in counts.chunks_exact_mut(states).zip(&sums).enumerate() {
                let terms = sums.as_ref().iter().zip(&self.plain.transition[from * width..]);
                // Beside a transition of zero, a sum may be infinite.
                for (count, (sum, &transition)) in counts.iter_mut().zip(terms) {
                    *count += if transition > 0.0 { sum * transition } else { 0.0 };
                }
            }
        }
        Ok(())
    }
}
