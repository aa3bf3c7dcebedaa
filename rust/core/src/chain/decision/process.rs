//! A finite Markov decision process whose transitions are known.

use super::learners::{Environment, Outcome};
use crate::chain::walk::SparseRows;
use crate::control::Control;
use crate::error::Result;
use crate::rng::{Rng, stream};

pub struct Process {
    pub actions: usize,
    /// A row for each state and action, and a last one for the first state.
    rows: SparseRows,
    /// The reward of each entry of the rows.
    rewards: Vec<f64>,
    expected_rewards: Vec<f64>,
    /// States that are never left, and earn nothing.
    terminal: Vec<bool>,
}

impl Process {
    pub fn new(actions: usize, rows: SparseRows, rewards: Vec<f64>) -> Self {
        let expected =
            |row| rows.entries(row).map(|entry| rows.weights[entry] * rewards[entry]).sum();
        let states = (rows.row_count() - 1) / actions;
        let is_terminal = |state: usize| {
            let entries =
                (state * actions..(state + 1) * actions).flat_map(|row| rows.entries(row));
            { entries }.all(|entry| rows.columns[entry] as usize == state && rewards[entry] == 0.0)
        };
        let expected_rewards = (0..states * actions).map(expected).collect();
        let terminal = (0..states).map(is_terminal).collect();
        Self { actions, rows, rewards, expected_rewards, terminal }
    }

    pub fn states(&self) -> usize {
        self.terminal.len()
    }

    /// Writes the worth of each action in each state, given the next states' `values`.
    pub fn back_up(&self, values: &[f64], discount: f64, worths: &mut [f64]) {
        for (row, (worth, reward)) in worths.iter_mut().zip(&self.expected_rewards).enumerate() {
            let entries = self.rows.entries(row);
            let terms = self.rows.columns[entries.clone()].iter().zip(&self.rows.weights[entries]);
            let later: f64 = terms.map(|(&next, weight)| weight * values[next as usize]).sum();
            *worth = reward + discount * later;
        }
    }

    /// Iterates until the actions' worths are within `tolerance` of the optimum, relative to the
    /// share `evenness` of the largest value, by MacQueen's (1966) bounds. Returns the sweeps.
    pub fn value_iteration(
        &self,
        discount: f64,
        (tolerance, evenness): (f64, f64),
        worths: &mut [f64],
        control: &Control,
    ) -> Result<usize> {
        let mut distance = f64::MAX;
        let (mut values, reach) = (vec![0.0; self.states()], discount / (1.0 - discount));
        for sweep in 1.. {
            self.back_up(&values, discount, worths);
            let (mut low, mut high, mut scale) = (f64::MAX, f64::MIN, 0.0f64);
            for (value, worths) in values.iter_mut().zip(worths.chunks_exact(self.actions)) {
                let best = worths.iter().copied().fold(f64::MIN, f64::max);
                let change = best - std::mem::replace(value, best);
                (low, high, scale) = (low.min(change), high.max(change), scale.max(best.abs()));
            }
            let allowed = scale * evenness * tolerance.max(16.0 * f64::EPSILON * reach);
            // Rounding in a huge value can keep the bounds apart, yet each sweep still contracts.
            distance = (distance * discount).min(high.max(-low) * reach);
            if distance <= allowed.max(f64::MIN_POSITIVE) {
                self.back_up(&values, discount, worths);
                return Ok(sweep);
            } else if (high - low) * reach <= allowed {
                for (value, &terminal) in values.iter_mut().zip(&self.terminal) {
                    *value += if terminal { 0.0 } else { reach * (low + high) / 2.0 };
                }
                self.back_up(&values, discount, worths);
                return Ok(sweep);
            }
            control.advance(self.rewards.len() + worths.len())?;
        }
        unreachable!("the sweeps do not run out")
    }

    /// Backward induction over the steps of `worths`: optimal, or under a `policy` that has a
    /// distribution over the actions for each step and state.
    pub fn induction(
        &self,
        discount: f64,
        policy: Option<&[f64]>,
        worths: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let (mut values, cells) = (vec![0.0; self.states()], self.expected_rewards.len());
        for (step, worths) in worths.chunks_exact_mut(cells).enumerate().rev() {
            self.back_up(&values, discount, worths);
            for (state, worths) in worths.chunks_exact(self.actions).enumerate() {
                values[state] = match policy {
                    None => worths.iter().copied().fold(f64::MIN, f64::max),
                    Some(policy) => {
                        let shares = &policy[step * cells + state * self.actions..];
                        worths.iter().zip(shares).map(|(worth, share)| worth * share).sum()
                    }
                };
            }
            control.advance(self.rewards.len() + cells)?;
        }
        Ok(())
    }

    pub fn simulator(&self, seed: u64) -> impl Environment + '_ {
        Simulator { process: self, state: 0, rng: stream(seed, 1) }
    }
}

struct Simulator<'a> {
    process: &'a Process,
    state: usize,
    rng: Rng,
}

impl Environment for Simulator<'_> {
    fn reset(&mut self) -> Result<usize> {
        let rows = &self.process.rows;
        self.state = rows.columns[rows.draw(rows.row_count() - 1, &mut self.rng)] as usize;
        Ok(self.state)
    }

    #[inline]
    fn step(&mut self, action: usize) -> Result<Outcome> {
        let Process { actions, rows, rewards, terminal, .. } = self.process;
        let entry = rows.draw(self.state * actions + action, &mut self.rng);
        self.state = rows.columns[entry] as usize;
        let (state, reward) = (self.state, rewards[entry]);
        Ok(Outcome { state, reward, terminated: terminal[state], truncated: false })
    }
}
