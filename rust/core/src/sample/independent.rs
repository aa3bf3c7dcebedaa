//! Independent samples: exact, weighted, or kept by rejection.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::buckets::{Compiler, Order};
use super::columns::Columns;
use super::lanes::{LANES, Uniforms};
use super::posterior::Posterior;
use super::program::{Lanes, Program};
use super::sums::Sums;
use crate::control::Control;
use crate::error::Result;
use crate::exact::Engine;
use crate::lists::Lists;
use crate::model::Evidence;
use crate::numeric::exp;
use crate::rng::stream;

/// Rejection gives up once it is this many samples behind the least rate of acceptance.
const PATIENCE: f64 = 20.0;
/// Exact draws are tabled from this many samples, and up to this many cells.
const TABLED_FROM: usize = 256;
const TABLED_CELLS: f64 = (1 << 22) as f64;

pub struct Request<'a> {
    pub samples: usize,
    pub seed: u64,
    /// The joints to estimate.
    pub groups: &'a Lists,
    /// Where to keep the samples and their log weights. Either may be empty.
    pub columns: Columns<'a>,
    pub log_weights: &'a mut [f64],
}

/// Draws the ancestors of the evidence, and weights them.
pub struct Proposal {
    program: Program,
    log_constant: f64,
}

impl Proposal {
    /// Parents first, weighted by the likelihood of the evidence. No weight exceeds one.
    pub fn weighting(posterior: &Posterior, control: &Control) -> Result<Self> {
        Self::compile(posterior, control, |compiler, order| {
            compiler.weighting(&order, posterior.tables.iter().cloned())
        })
    }

    /// From an elimination whose tables stay within `bound` cells: children first, or in an order
    /// that is `searched` for. It is exact if they are within the bound on average.
    pub fn bounded(
        posterior: &Posterior,
        bound: f64,
        searched: bool,
        control: &Control,
    ) -> Result<Self> {
        let Posterior { variables, tables, sizes, .. } = posterior;
        let budget = bound * variables.len() as f64;
        let search = || Order::search(variables, tables.iter(), sizes, 1e12, budget / 8.0, control);
        let found = searched.then(search).transpose()?.filter(|order| order.variables.is_some());
        let cells = found.as_ref().map_or(f64::INFINITY, |order| order.cells);
        control.require(4.0 * cells.min(budget))?;
        let bound = if cells <= budget.min(f64::from(i32::MAX)) { f64::INFINITY } else { bound };
        let found = found.and_then(|order| order.variables);
        Self::compile(posterior, control, |compiler, order| {
            compiler.block(&found.unwrap_or(order), tables.iter().cloned(), bound)
        })
    }

    fn compile(
        posterior: &Posterior,
        control: &Control,
        body: impl FnOnce(&mut Compiler, Vec<u32>) -> Result<()>,
    ) -> Result<Self> {
        let mut compiler = Compiler::new(&posterior.sizes, posterior.variables.len(), control);
        body(&mut compiler, posterior.variables.iter().rev().copied().collect())?;
        let log_constant = posterior.log_constant + compiler.log_constant;
        Ok(Self { program: compiler.program, log_constant })
    }

    /// Weighted samples. The posterior must be the one that made this proposal.
    pub fn weigh(
        &self,
        posterior: &Posterior,
        request: Request,
        control: &Control,
    ) -> Result<Sums> {
        let fill = |lanes: &mut Lanes<LANES>, count: usize, control: &Control| {
            lanes.run(&self.program, control).map(|()| count as u64)
        };
        let work = Some(self.program.work);
        let mut sums = collect(posterior, &self.program, work, request, control, |_, _| Ok(fill))?;
        sums.log_scale += self.log_constant;
        Ok(sums)
    }

    /// Keeps each sample with its weight as the probability; `None` if fewer than a share of
    /// `least_acceptance` are kept.
    pub fn reject(
        &self,
        posterior: &Posterior,
        request: Request,
        least_acceptance: f64,
        control: &Control,
    ) -> Result<Option<Sums>> {
        let (program, seed, gave_up) = (&self.program, request.seed, &AtomicBool::new(false));
        let start = |block: u64, control: &Control| {
            let uniforms = Uniforms::new(seed, block);
            let mut drawn = Lanes::new(&posterior.initial, &[program], uniforms, control)?;
            let (mut waiting, mut batches, mut kept, mut counted) = (0u64, 0, 0.0, 0);
            Ok(move |lanes: &mut Lanes<LANES>, count: usize, control: &Control| {
                for lane in 0..count {
                    while waiting == 0 {
                        let expected = (batches * LANES as u64) as f64 * least_acceptance;
                        if expected > kept + PATIENCE || gave_up.load(Relaxed) {
                            gave_up.store(true, Relaxed);
                            return Ok(0);
                        }
                        (waiting, batches) = (accepted(&mut drawn, program, control)?, batches + 1);
                    }
                    let from = waiting.trailing_zeros() as usize;
                    (waiting, kept) = (waiting & (waiting - 1), kept + 1.0);
                    for variable in posterior.variables.iter().map(|&variable| variable as usize) {
                        lanes.states[variable].0[lane] = drawn.states[variable].0[from];
                    }
                }
                // The candidates from the first that waits onwards have not been tried.
                let tried = (batches - 1) * LANES as u64 + u64::from(waiting.trailing_zeros());
                Ok(tried - std::mem::replace(&mut counted, tried))
            })
        };
        let mut sums = collect(posterior, &Program::default(), None, request, control, start)?;
        sums.log_scale += self.log_constant;
        Ok((!gave_up.load(Relaxed)).then_some(sums))
    }
}

/// Draws candidates, and returns a bit for each that is accepted.
fn accepted(lanes: &mut Lanes<LANES>, program: &Program, control: &Control) -> Result<u64> {
    lanes.log_weights = [0.0; LANES];
    lanes.run(program, control)?;
    Ok(lanes.level.vectorized(
        #[inline(always)]
        || {
            let mut bits = 0;
            for (lane, &point) in lanes.uniforms.fractions().iter().enumerate() {
                bits |= u64::from(point < exp(lanes.log_weights[lane])) << lane;
            }
            bits
        },
    ))
}

/// Exact samples. The engine and the evidence must be those that made the posterior.
pub fn draw_exactly(
    engine: &Engine,
    evidence: &Evidence,
    posterior: &Posterior,
    request: Request,
    control: &Control,
) -> Result<()> {
    let (nothing, seed) = (&Program::default(), request.seed);
    if posterior.variables.is_empty() {
        let fill = |_: &mut Lanes<LANES>, count: usize, _: &Control| Ok(count as u64);
        return collect(posterior, nothing, Some(0), request, control, |_, _| Ok(fill)).map(drop);
    }
    // Tabling every conditional takes longer than the engine's pass, but makes each draw far faster.
    let Posterior { variables, tables, sizes, .. } = posterior;
    let budget = (request.samples as f64 * variables.len() as f64).min(TABLED_CELLS);
    if request.samples >= TABLED_FROM {
        let order = Order::search(variables, tables.iter(), sizes, budget, budget / 8.0, control)?;
        if let Some(found) = order.variables.filter(|_| order.cells <= budget) {
            let proposal = Proposal::compile(posterior, control, |compiler, _| {
                compiler.block(&found, tables.iter().cloned(), f64::INFINITY)
            })?;
            return proposal.weigh(posterior, request, control).map(drop);
        }
    }
    let mut request = Some(request);
    engine.with_posterior(&[], evidence, control, |exact| {
        let start = |block: u64, _: &Control| {
            let (mut rng, mut terms) = (stream(seed, block), Vec::new());
            let mut states = vec![0; engine.model.variable_count()];
            Ok(move |lanes: &mut Lanes<LANES>, count: usize, control: &Control| {
                for lane in 0..count {
                    exact.draw(&mut rng, &mut states, &mut terms);
                    for &variable in &posterior.variables {
                        lanes.states[variable as usize].0[lane] = posterior.read(variable, &states);
                    }
                    control.advance(exact.work())?;
                }
                Ok(count as u64)
            })
        };
        let request = request.take().expect("the posterior is lent once");
        collect(posterior, nothing, Some(exact.work()), request, control, start).map(drop)
    })
}

/// Finishes, counts and keeps the samples that each task's `Fill` begins.
///
/// `start` makes one from the number of a random stream. It sets the first so many lanes, which
/// have room to run `program`, and returns how many samples it tried: zero to give up. `work` is
/// its cost for a sample, if that is known.
fn collect<Fill: FnMut(&mut Lanes<LANES>, usize, &Control) -> Result<u64>>(
    posterior: &Posterior,
    program: &Program,
    work: Option<usize>,
    request: Request,
    control: &Control,
    start: impl Fn(u64, &Control) -> Result<Fill> + Sync,
) -> Result<Sums> {
    let Request { samples, seed, groups, mut columns, mut log_weights } = request;
    let (layout, cells, finish) =
        (posterior.layout(groups), posterior.cell_count(groups), &posterior.finish);
    // Each task has its own sums and streams, so their number must not follow the threads.
    let most_tasks = (f64::from(1 << 20) / cells).clamp(1.0, 256.0) as usize;
    let share = samples.div_ceil(most_tasks).max(2048).next_multiple_of(LANES);
    let mut parts: Vec<Sums> = (0..samples.div_ceil(share)).map(|_| Sums::default()).collect();
    let tasks = parts.iter_mut().enumerate().map(|(index, sums)| {
        let weights = log_weights.split_off_mut(..share.min(log_weights.len()));
        (index, sums, columns.take(share), weights.unwrap_or_default())
    });
    control
        .expect(work.map_or(0, |work| work + finish.work + groups.len()) as f64 * samples as f64);
    control.for_each(
        tasks,
        || (),
        |_, (index, sums, mut columns, log_weights), control| {
            let uniforms = Uniforms::new(seed, 2 * index as u64);
            let mut lanes = Lanes::new(&posterior.initial, &[program, finish], uniforms, control)?;
            let mut fill = start(2 * index as u64 + 1, control)?;
            let rows = share.min(samples - index * share);
            *sums = Sums::new(cells, control)?;
            for row in (0..rows).step_by(LANES) {
                let count = LANES.min(rows - row);
                lanes.log_weights = [0.0; LANES];
                lanes.log_weights[count..].fill(f64::NEG_INFINITY);
                match fill(&mut lanes, count, control)? {
                    0 => break,
                    tries => sums.tries += tries,
                }
                lanes.run(finish, control)?;
                columns.write(row, &lanes, count);
                if let Some(kept) = log_weights.get_mut(row..row + count) {
                    kept.copy_from_slice(&lanes.log_weights[..count]);
                }
                sums.count(&lanes, &layout);
                control.advance(LANES * groups.len())?;
            }
            Ok(())
        },
    )?;
    let mut sums = Sums::new(cells, control)?;
    parts.into_iter().for_each(|part| sums.merge(part));
    Ok(sums)
}
