//! Exact inference, by one of two routes.
//!
//! The *compiled* route keeps one zero-compressed junction tree and reuses it for any evidence.
//! The *planned* route first shrinks the problem with the evidence, then plans what is left.
//! The choice follows predicted cost alone, so a query gives the same bits whatever came before.

mod batch;
mod cache;
mod compile;
mod compiled;
mod describe;
pub(crate) mod domains;
mod execute;
mod explain;
mod gradient;
pub(crate) mod machine;
mod posterior;
pub(crate) mod reduce;
pub(crate) mod trace;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub use batch::{Question, Rows};
pub use describe::Description;
pub use explain::Explanation;
pub use posterior::Posterior;

use self::cache::PlanCache;
use self::compiled::CompiledTree;
use self::domains::{Domains, Supports};
use self::reduce::Reduced;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::lists::Lists;
use crate::memory;
use crate::model::{Evidence, Finding, Model};
use crate::plan::{LARGEST_CLIQUE, Plan, Search, cell_count};

/// The work of shrinking and planning a problem, for each variable of the model: with a backward
/// pass, and without.
const PLANNING_WORK: [f64; 2] = [600.0, 150.0];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask<'a> {
    /// ln of the sum of the product, given the evidence: ln P(evidence) in a Bayesian network.
    LogTotal,
    /// Each variable's distribution, end to end.
    Marginals(&'a [u32]),
    /// One distribution, with the first variable slowest.
    Joint(&'a [u32]),
    /// Several such distributions, end to end, from one backward pass.
    Joints(&'a Lists),
}

impl<'a> Ask<'a> {
    fn targets(self) -> &'a [u32] {
        match self {
            Ask::LogTotal => &[],
            Ask::Joints(groups) => groups.items(),
            Ask::Marginals(targets) | Ask::Joint(targets) => targets,
        }
    }
}

/// Tests and benchmarks can force a route. `Compiled` gives way where there is no compiled tree.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Route {
    #[default]
    Cheapest,
    Compiled,
    Planned,
    LogSpace,
}

pub struct Engine {
    pub model: Model,
    supports: Supports,
    /// The states that are possible before any evidence; `None` if the product is zero everywhere.
    prior: Option<Domains>,
    compiled: OnceLock<Option<CompiledTree>>,
    /// When each variable goes in a good order for the whole model.
    positions: OnceLock<Option<Vec<u32>>>,
    plans: PlanCache,
}

/// Computes outside the cell's lock: the work can fail, and a `fork` must not find the lock held.
fn once<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => compute().map(|value| cell.get_or_init(|| value)),
    }
}

impl Engine {
    pub fn new(model: Model) -> Self {
        let supports = Supports::new(&model);
        let mut domains = Domains::full(&model);
        let consistent =
            domains.propagate(&model, &supports, 0..model.scopes.len() as u32, |_| true).is_ok();
        let (compiled, positions, plans) = Default::default();
        Self { model, supports, prior: consistent.then_some(domains), compiled, positions, plans }
    }

    /// The numbers asked for, or [`Error::Impossible`]. Targets must be distinct.
    pub fn answer(
        &self,
        ask: Ask,
        evidence: &Evidence,
        route: Route,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let ask = match ask {
            Ask::Joint(targets) if targets.len() == 1 => Ask::Marginals(targets),
            ask => ask,
        };
        let cells = match ask {
            Ask::LogTotal => 1.0,
            Ask::Marginals(targets) => {
                targets.iter().map(|&target| self.model.size(target) as f64).sum()
            }
            Ask::Joint(targets) => cell_count(targets, &self.model.sizes),
            Ask::Joints(groups) => {
                groups.iter().map(|group| cell_count(group, &self.model.sizes)).sum()
            }
        };
        // The schedule has a copy of its own.
        control.require(16.0 * cells)?;
        let mut answer = memory::filled(0.0, cells, control)?;
        self.fill(ask, evidence, route, &mut answer, control)?;
        Ok(answer)
    }

    fn fill(
        &self,
        ask: Ask,
        evidence: &Evidence,
        route: Route,
        answer: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let intervenes =
            evidence.iter().any(|(_, finding)| matches!(finding, Finding::Intervention(_)));
        let suits = !intervenes
            && matches!(ask, Ask::LogTotal | Ask::Marginals(_))
            && matches!(route, Route::Cheapest | Route::Compiled);
        let tree = if suits { self.compiled_tree(control)? } else { None };
        let mut pass = tree.map(|tree| tree.prepare(ask, evidence));
        let mut run_compiled_below = |work: f64| match pass
            .take_if(|pass| pass.work() <= work || route == Route::Compiled)
        {
            Some(pass) => match pass.run(&self.model, answer, control) {
                Err(Error::OutOfRange) => None,
                outcome => Some(outcome),
            },
            None => None,
        };
        if let Some(outcome) = run_compiled_below(self.planning_work(ask)) {
            return outcome;
        }
        let reduced = Reduced::new(self, ask, evidence)?;
        let plan = self.plan(&reduced, control)?;
        if let Some(outcome) = run_compiled_below(plan.work()) {
            return outcome;
        }
        if route != Route::LogSpace {
            match execute::run::<machine::Linear>(&reduced, &plan, answer, control) {
                Err(Error::OutOfRange) => {}
                outcome => return outcome,
            }
        }
        execute::run::<machine::Logarithmic>(&reduced, &plan, answer, control)
    }

    fn compiled_tree(&self, control: &Control) -> Result<Option<&CompiledTree>> {
        let Some(domains) = self
            .prior
            .as_ref()
            .filter(|_| compile::most_bytes(&self.model) <= control.memory_limit)
        else {
            return Ok(None);
        };
        Ok(once(&self.compiled, || compile::compile(&self.model, domains, control))?.as_ref())
    }

    fn plan(&self, reduced: &Reduced, control: &Control) -> Result<Arc<Plan>> {
        self.plans.get_or_make(&reduced.shape, control.memory_limit, || {
            let hint = || self.whole_model_order(&reduced.shape.variables, control);
            Plan::new(&reduced.shape.problem, &hint, 1.0, control)
        })
    }

    /// The work of a query on the planned route, or infinity if it cannot be answered.
    fn predicted_work(&self, ask: Ask, evidence: &Evidence, control: &Control) -> Result<f64> {
        let plan = Reduced::new(self, ask, evidence).and_then(|r| self.plan(&r, control));
        let running = match plan {
            Ok(plan) => plan.work(),
            Err(Error::Impossible) => 0.0,
            Err(Error::TooLarge { .. }) => f64::INFINITY,
            Err(error) => return Err(error),
        };
        Ok(self.planning_work(ask) + running)
    }

    fn planning_work(&self, ask: Ask) -> f64 {
        let each = PLANNING_WORK[usize::from(ask.targets().len() < 2)];
        2000.0 + each * self.model.variable_count() as f64
    }

    /// Orders some variables, by their indices, as they go in the whole model.
    fn whole_model_order(&self, variables: &[u32], control: &Control) -> Result<Option<Vec<u32>>> {
        Ok(self.whole_model_positions(control)?.map(|positions| {
            let mut order: Vec<u32> = (0..variables.len() as u32).collect();
            order.sort_unstable_by_key(|&local| positions[variables[local as usize] as usize]);
            order
        }))
    }

    /// Searched for harder than one query could afford, since every large query gains by it.
    fn whole_model_positions(&self, control: &Control) -> Result<Option<&[u32]>> {
        let positions = once(&self.positions, || {
            let Some(domains) = &self.prior else { return Ok(None) };
            let scopes = Cow::Owned(domains.open_scopes(&self.model));
            let mut search = Search::start(domains.counts(), scopes, &[], LARGEST_CLIQUE, control)?;
            // However costly its tree, a small graph has few good orders to find.
            let most = (2e3 * (self.model.variable_count() as f64).powi(2)).min(2e8);
            search.improve(
                |size| if size < LARGEST_CLIQUE { (5.0 * size).min(most) } else { 0.0 },
                control,
            )?;
            Ok(search.best().map(|best| best.positions()))
        })?;
        Ok(positions.as_deref())
    }
}

/// Scales non-negative cells, not all zero, to sum to one.
fn normalize(cells: &mut [f64]) {
    let total = if cells.len() < 16 {
        cells.iter().sum()
    } else {
        crate::factor::total::<crate::factor::SumProduct>(cells)
    };
    cells.iter_mut().for_each(|cell| *cell /= total);
}

#[cfg(test)]
mod tests;
