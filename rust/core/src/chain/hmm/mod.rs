//! Hidden Markov models. The recursions see only transitions and likelihoods, so every kind of
//! emission shares them.
//!
//! A sequence is first run in plain numbers. If a state that matters might have been lost to
//! underflow, it is run again in logarithms.

pub mod emission;
mod logarithmic;
mod scaled;
mod viterbi;

use std::ops::Range;
use std::sync::OnceLock;

use self::emission::Likelihoods;
use self::scaled::{LEAST_LIKELIHOOD, LEAST_TRANSITION};
use super::row::{padded, with_row};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::exact::trace::drawn;
use crate::rng::stream;

#[derive(Clone, Copy)]
pub enum Observations<'a> {
    /// Columns of the model's emission table. A gap is -1.
    Symbols(&'a [i32]),
    /// A row for each step, with a number for each state.
    LogLikelihoods(&'a [f64]),
}

/// What is wanted of the states of neighbouring steps.
pub enum Pairs<'a> {
    None,
    /// Their joints are added to one matrix.
    Summed(&'a mut [f64]),
    /// A matrix for each step; the last is left as it is.
    Each(&'a mut [f64]),
}

/// Rows are padded to the width of a [`Row`](super::row::Row).
struct Tables {
    initial: Vec<f64>,
    transition: Vec<f64>,
    transposed: Vec<f64>,
    /// A row for a gap, then one for each symbol.
    symbols: Vec<f64>,
}

pub struct Hmm {
    pub states: usize,
    plain: Tables,
    logarithms: OnceLock<Tables>,
    /// Every state leads to every state, so none that is lost could have mattered later.
    mixing: bool,
    /// No probability is so small that plain numbers could lose it unnoticed.
    moderate: bool,
}

impl Hmm {
    /// `emission` has a row for each state. It is empty if there are no symbols.
    pub fn new(initial: &[f64], transition: &[f64], emission: &[f64]) -> Self {
        let (states, symbols) = (initial.len(), emission.len() / initial.len());
        let table = |rows: usize, cell: &dyn Fn(usize, usize) -> f64| {
            let mut cells = vec![0.0; rows * padded(states)];
            for (index, row) in cells.chunks_exact_mut(padded(states)).enumerate() {
                (0..states).for_each(|state| row[state] = cell(index, state));
            }
            cells
        };
        let above = |cells: &[f64], least| cells.iter().all(|&cell| cell == 0.0 || cell >= least);
        let mixing = transition.iter().all(|&cell| cell >= LEAST_TRANSITION);
        let plain = Tables {
            initial: table(1, &|_, state| initial[state]),
            transition: table(states, &|from, to| transition[from * states + to]),
            transposed: table(states, &|to, from| transition[from * states + to]),
            symbols: table(symbols + 1, &|row, state| {
                if row == 0 { 1.0 } else { emission[state * symbols + row - 1] }
            }),
        };
        let moderate = mixing
            || above(transition, LEAST_TRANSITION)
                && above(initial, LEAST_TRANSITION)
                && above(emission, LEAST_LIKELIHOOD);
        Self { states, plain, logarithms: OnceLock::new(), mixing, moderate }
    }

    fn logarithms(&self) -> &Tables {
        let ln = |cells: &[f64]| cells.iter().map(|cell| cell.ln()).collect();
        self.logarithms.get_or_init(|| Tables {
            initial: ln(&self.plain.initial),
            transition: ln(&self.plain.transition),
            transposed: ln(&self.plain.transposed),
            symbols: ln(&self.plain.symbols),
        })
    }

    pub fn steps(&self, observations: Observations) -> usize {
        match observations {
            Observations::Symbols(codes) => codes.len(),
            Observations::LogLikelihoods(cells) => cells.len() / self.states,
        }
    }

    pub fn part<'a>(&self, whole: Observations<'a>, steps: Range<usize>) -> Observations<'a> {
        match whole {
            Observations::Symbols(codes) => Observations::Symbols(&codes[steps]),
            Observations::LogLikelihoods(cells) => Observations::LogLikelihoods(
                &cells[steps.start * self.states..steps.end * self.states],
            ),
        }
    }

    /// The work of one step in one direction.
    pub fn step_work(&self) -> usize {
        4 + self.states * padded(self.states) / 16
    }

    /// Writes each step's belief unless `out` is empty, and returns the log-likelihood.
    pub fn filter(&self, seen: Observations, out: &mut [f64], control: &Control) -> Result<f64> {
        match self.scaled_forward(seen.into(), out, control) {
            Err(Error::OutOfRange) => {}
            outcome => return outcome,
        }
        let (log_likelihood, _) = self.log_forward(seen, None, out, control)?;
        out.iter_mut().for_each(|cell| *cell = cell.exp());
        Ok(log_likelihood)
    }

    /// Writes each step's posterior, and returns the log-likelihood.
    pub fn smooth(
        &self,
        seen: Observations,
        out: &mut [f64],
        mut pairs: Pairs,
        control: &Control,
    ) -> Result<f64> {
        let scaled = self.with_ready_rows(seen, control, |given| {
            let log_likelihood = self.scaled_forward(given, out, control)?;
            with_row!(self.states, R => self.backward::<R>(given, out, &mut pairs, control))?;
            Ok(log_likelihood)
        });
        if scaled != Err(Error::OutOfRange) {
            return scaled;
        }
        let (log_likelihood, _) = self.log_forward(seen, None, out, control)?;
        if log_likelihood > f64::NEG_INFINITY {
            self.log_backward(seen, out, &mut pairs, control)?;
        }
        Ok(log_likelihood)
    }

    /// Fills `paths` with draws from the posterior, and returns the log-likelihood.
    pub fn draw_paths(
        &self,
        seen: Observations,
        seed: u64,
        paths: &mut [i32],
        control: &Control,
    ) -> Result<f64> {
        let (states, steps, width) = (self.states, self.steps(seen), padded(self.states));
        let mut beliefs = crate::memory::filled(0.0, (steps * states) as f64, control)?;
        let (log_likelihood, plain) = match self.scaled_forward(seen.into(), &mut beliefs, control)
        {
            Err(Error::OutOfRange) => {
                (self.log_forward(seen, None, &mut beliefs, control)?.0, false)
            }
            outcome => (outcome?, true),
        };
        if log_likelihood == f64::NEG_INFINITY || steps == 0 {
            return Ok(log_likelihood);
        }
        let into = if plain { &self.plain.transposed } else { &self.logarithms().transposed };
        let tasks = paths.chunks_exact_mut(steps).enumerate();
        control.for_each(
            tasks,
            || vec![0.0; states],
            |terms, (number, path), control| {
                let (mut rng, mut next) = (stream(seed, number as u64), None);
                for (slot, belief) in path.iter_mut().zip(beliefs.chunks_exact(states)).rev() {
                    terms.copy_from_slice(belief);
                    if let Some(next) = next {
                        let pairs = terms.iter_mut().zip(&into[next * width..]);
                        pairs.for_each(|(a, b)| *a = if plain { *a * b } else { *a + b });
                    }
                    if !plain {
                        let top = logarithmic::largest(terms);
                        terms.iter_mut().for_each(|term| *term = (*term - top).exp());
                    }
                    *slot = *next.insert(drawn(terms, &mut rng)) as i32;
                    control.advance(8 * states)?;
                }
                Ok(())
            },
        )?;
        Ok(log_likelihood)
    }

    fn scaled_forward(
        &self,
        given: Likelihoods,
        out: &mut [f64],
        control: &Control,
    ) -> Result<f64> {
        if !self.moderate {
            return Err(Error::OutOfRange);
        }
        with_row!(self.states, R => self.forward::<R>(given, out, control))
    }
}
