//! Belief propagation: up the trees that hang from the graph, round its loops until the beliefs
//! settle, and down again. Without loops that is two passes, and exact.

use std::collections::BinaryHeap;

use super::Limits;
use super::conditioned::Conditioned;
use super::constraints::Constraints;
use super::decode::decode;
use super::kernel::Algebra;
use super::peeling::Peeling;
use super::propagation::Propagation;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::factor::{LogSumProduct, MaxSum, SumProduct};
use crate::model::{Evidence, Model};

/// Automatic damping starts once this many iterations have not cut the residual by a tenth.
const WINDOW: usize = 16;
const AUTOMATIC_DAMPING: f64 = 0.5;
/// Dead ends after which the evidence is given the benefit of the doubt.
const PATIENCE: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    /// The tables in order, forwards and backwards by turns, but for those whose input is settled.
    Sweep,
    /// Always the table whose input has changed most (Sutton and McCallum, 2007).
    Residual,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub limits: Limits,
    /// `None` damps only once progress stalls.
    pub damping: Option<f64>,
    pub schedule: Schedule,
}

#[derive(Default)]
pub struct Beliefs {
    /// The targets' beliefs, end to end.
    pub values: Vec<f64>,
    /// Passes round the loops: none where there are no loops.
    pub iterations: usize,
    pub residual: f64,
    /// The damping in force at the end.
    pub damping: f64,
    pub log_partition: f64,
    /// From max-product: each variable's state, if an assignment with any weight was found.
    pub assignment: Option<Vec<u32>>,
}

pub fn sum_product(
    model: &Model,
    evidence: &Evidence,
    targets: &[u32],
    options: Options,
    control: &Control,
) -> Result<Beliefs> {
    let problem = Conditioned::new(model, evidence, targets, control)?;
    let (model, barren) = (&problem.model, problem.first_barren);
    let peeling = Peeling::new(model, 0..barren);
    let linear = run(&mut Propagation::<SumProduct>::new(model), &peeling, options, control);
    let mut beliefs = match linear {
        Err(Error::OutOfRange) => {
            run(&mut Propagation::<LogSumProduct>::new(model), &peeling, options, control)?
        }
        outcome => outcome?,
    };
    // Messages cannot see a contradiction that takes a whole loop to show.
    let constraints = Constraints::new(model, peeling.core.iter().copied());
    if !constraints.is_empty() {
        let order = peeling.core.iter().flat_map(|&table| &model.scopes[table as usize]);
        let likeliest = |_: &Constraints, variable, scores: &mut [f64]| {
            scores.copy_from_slice(&beliefs.values[model.states(variable)]);
        };
        constraints.search(order.copied().collect(), PATIENCE, likeliest, control)?;
    }
    beliefs.values = problem.expand(&beliefs.values, targets);
    beliefs.log_partition += problem.log_constant;
    Ok(beliefs)
}

/// The beliefs are max-marginals, and `log_partition` estimates ln of the largest weight.
pub fn max_product(
    model: &Model,
    evidence: &Evidence,
    targets: &[u32],
    options: Options,
    control: &Control,
) -> Result<Beliefs> {
    let problem = Conditioned::whole(model, evidence, control)?;
    let mut beliefs = maximize(&problem.model, options, control)?;
    for (state, states) in beliefs.assignment.iter_mut().flatten().zip(problem.states.iter()) {
        *state = states[*state as usize];
    }
    beliefs.values = problem.expand(&beliefs.values, targets);
    beliefs.log_partition += problem.log_constant;
    Ok(beliefs)
}

/// Max-product on a model that is already [`Conditioned`].
pub(super) fn maximize(model: &Model, options: Options, control: &Control) -> Result<Beliefs> {
    let peeling = Peeling::new(model, 0..model.scopes.len() as u32);
    let mut propagation = Propagation::<MaxSum>::new(model);
    let beliefs = run(&mut propagation, &peeling, options, control)?;
    Ok(Beliefs { assignment: decode(&mut propagation, control)?, ..beliefs })
}

/// The tables after those in `peeling` are barren: they only pass beliefs on to their children.
fn run<A: Algebra>(
    propagation: &mut Propagation<A>,
    peeling: &Peeling,
    options: Options,
    control: &Control,
) -> Result<Beliefs> {
    let (scopes, Peeling { fringe, core }) = (&propagation.model.scopes, peeling);
    for &table in fringe {
        propagation.update(table, 0.0, control)?;
    }
    let mut beliefs = Beliefs::default();
    if !core.is_empty() {
        let core = &interleaved(core);
        let mut seen = vec![f64::INFINITY; scopes.len()];
        core.iter().for_each(|&table| seen[table as usize] = 0.0);
        let (damping, tolerance) = (options.damping.unwrap_or(0.0), options.limits.tolerance);
        beliefs = Loops { propagation, core, seen, damping, tolerance }.settle(options, control)?;
    }
    let downwards = fringe.iter().rev().copied().filter(|&table| scopes[table as usize].len() > 1);
    for table in downwards.chain((fringe.len() + core.len()) as u32..scopes.len() as u32) {
        propagation.update(table, 0.0, control)?;
    }
    let log_partition = propagation.log_partition(control)?;
    Ok(Beliefs { values: propagation.probabilities(), log_partition, ..beliefs })
}

/// Neighbouring tables wait for each other's results. Taken in turn from far-apart stretches of a
/// long list, their updates overlap in the processor.
fn interleaved(tables: &[u32]) -> Vec<u32> {
    let stretch = tables.len().div_ceil(4).max(256);
    let turns = (0..stretch).flat_map(|first| tables.iter().skip(first).step_by(stretch));
    turns.copied().collect()
}

struct Loops<'a, 'b, A> {
    propagation: &'a mut Propagation<'b, A>,
    core: &'a [u32],
    /// The drift of each table's variables that it has answered; infinite outside the core.
    seen: Vec<f64>,
    damping: f64,
    tolerance: f64,
}

impl<A: Algebra> Loops<'_, '_, A> {
    /// Only an iteration that updates every table can show convergence.
    fn settle(mut self, options: Options, control: &Control) -> Result<Beliefs> {
        let (mut iterations, mut residual) = (0, 0.0);
        let (mut lowest, mut lowest_before) = (f64::INFINITY, f64::INFINITY);
        while iterations < options.limits.iterations {
            iterations += 1;
            let whole = residual <= self.tolerance || iterations == options.limits.iterations;
            residual = match options.schedule {
                Schedule::Residual if !whole => self.by_priority(control)?,
                _ => self.sweep(whole, iterations % 2 == 0, control)?,
            };
            if whole && residual <= self.tolerance {
                break;
            }
            lowest = lowest.min(residual);
            if iterations % WINDOW == 0 {
                if options.damping.is_none() && lowest > 0.9 * lowest_before {
                    self.damping = AUTOMATIC_DAMPING;
                }
                lowest_before = std::mem::replace(&mut lowest, f64::INFINITY);
            }
        }
        Ok(Beliefs { iterations, residual, damping: self.damping, ..Beliefs::default() })
    }

    /// How far a table's variables have moved since it was updated.
    #[inline(always)]
    fn pending(&self, table: u32) -> f64 {
        self.propagation.drift(table) - self.seen[table as usize]
    }

    /// Returns the change that an undamped step would have made.
    #[inline(always)]
    fn update(&mut self, table: u32, control: &Control) -> Result<f64> {
        let mut change = self.propagation.update(table, self.damping, control)?;
        if self.damping > 0.0 {
            change /= 1.0 - self.damping;
        }
        self.seen[table as usize] = self.propagation.drift(table) - self.damping * change;
        Ok(change)
    }

    fn sweep(&mut self, whole: bool, backwards: bool, control: &Control) -> Result<f64> {
        let mut residual = 0.0f64;
        for index in 0..self.core.len() {
            let table = self.core[if backwards { self.core.len() - 1 - index } else { index }];
            if whole || self.pending(table) > self.tolerance {
                residual = residual.max(self.update(table, control)?);
            }
        }
        control.advance(2 * self.core.len()).map(|()| residual)
    }

    /// As many updates as there are tables, or fewer if all settle.
    fn by_priority(&mut self, control: &Control) -> Result<f64> {
        let model = self.propagation.model;
        let (mut heap, mut queued) = (BinaryHeap::new(), vec![0.0; self.seen.len()]);
        // A table is queued again only when its priority doubles, which keeps the heap small.
        // Positive floats are in the order of their bits.
        let offer = |loops: &Self, heap: &mut BinaryHeap<_>, queued: &mut [f64], table: u32| {
            let pending = loops.pending(table);
            if pending > loops.tolerance && pending > 2.0 * queued[table as usize] {
                queued[table as usize] = pending;
                heap.push((pending.to_bits(), table));
            }
        };
        self.core.iter().for_each(|&table| offer(self, &mut heap, &mut queued, table));
        let (mut residual, mut updates) = (0.0f64, 0);
        while let Some((priority, table)) = heap.pop().filter(|_| updates < self.core.len()) {
            if priority == queued[table as usize].to_bits() {
                (queued[table as usize], updates) = (0.0, updates + 1);
                residual = residual.max(self.update(table, control)?);
                for &variable in &model.scopes[table as usize] {
                    let holders = &model.holders[variable as usize];
                    holders.iter().for_each(|&other| offer(self, &mut heap, &mut queued, other));
                    control.advance(20 * holders.len())?;
                }
            }
        }
        Ok(residual)
    }
}
