//! Influence diagrams, decision processes and reinforcement learning.

use bayesuvius_core::chain::decision::diagram::{self, Table};
use bayesuvius_core::chain::decision::learners::{Environment, Method, Outcome, Training};
use bayesuvius_core::chain::decision::process;
use bayesuvius_core::error::{Error, Result};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::{Compressed, Input, Output, read, sparse_rows};
use crate::arrays::{self, Array};
use crate::runtime::run;

type Tables<'py> = Vec<(Vec<u32>, Input<'py>)>;
/// An expected utility, its variance, and each decision's scope and worths.
type Solution<'py> = (f64, f64, Vec<(Vec<u32>, Array<'py>)>);

fn tables(given: Tables) -> PyResult<Vec<Table<'static>>> {
    let table = |(scope, cells): (Vec<u32>, Input)| {
        Ok(Table { scope: scope.into(), cells: read(&cells)?.to_vec().into() })
    };
    given.into_iter().map(table).collect()
}

#[pyclass(frozen, module = "bayesuvius._core.temporal")]
pub struct Diagram(diagram::Diagram);

#[pymethods]
impl Diagram {
    #[new]
    fn new(
        sizes: Vec<u32>,
        chances: Tables,
        utilities: Tables,
        decisions: Vec<(u32, Vec<u32>)>,
    ) -> PyResult<Self> {
        let (chances, utilities) = (tables(chances)?, tables(utilities)?);
        Ok(Self(diagram::Diagram { sizes, chances, utilities, decisions }))
    }

    fn solve<'py>(
        &self,
        py: Python<'py>,
        findings: Tables,
        with_variance: bool,
        progress: bool,
    ) -> PyResult<Solution<'py>> {
        let (findings, label) = (tables(findings)?, progress.then_some("influence diagram"));
        let solution = run(py, label, |control| self.0.solve(&findings, with_variance, control))?;
        let worths = solution.worths.into_iter().map(|Table { scope, cells }| {
            let shape: Vec<_> = scope.iter().map(|&v| self.0.sizes[v as usize] as usize).collect();
            Ok((scope.to_vec(), arrays::copy(py, &shape, &cells)?))
        });
        Ok((solution.mean, solution.variance, worths.collect::<PyResult<_>>()?))
    }
}

#[pyclass(frozen, module = "bayesuvius._core.temporal")]
pub struct Process(process::Process);

#[pymethods]
impl Process {
    #[new]
    fn new(actions: usize, rows: Compressed, rewards: Input) -> PyResult<Self> {
        Ok(Self(process::Process::new(actions, sparse_rows(&rows)?, read(&rewards)?.to_vec())))
    }

    fn value_iteration(
        &self,
        discount: f64,
        tolerance: (f64, f64),
        mut worths: Output,
        progress: bool,
    ) -> PyResult<usize> {
        let (py, worths, label) =
            (worths.py(), worths.as_slice_mut()?, progress.then_some("value iteration"));
        run(py, label, |control| self.0.value_iteration(discount, tolerance, worths, control))
    }

    fn induction(&self, discount: f64, policy: Option<Input>, mut worths: Output) -> PyResult<()> {
        let (py, worths, policy) =
            (worths.py(), worths.as_slice_mut()?, policy.as_ref().map(read).transpose()?);
        run(py, None, |control| self.0.induction(discount, policy, worths, control))
    }
}

/// An object whose `reset()` gives a state, and whose `step(action)` gives an [`Outcome`]'s fields.
struct Callbacks {
    object: Py<PyAny>,
    raised: Option<PyErr>,
}

impl Callbacks {
    fn call<T>(&mut self, body: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Result<T> {
        Python::attach(|py| body(self.object.bind(py))).map_err(|error| {
            self.raised = Some(error);
            Error::Interrupted
        })
    }
}

impl Environment for Callbacks {
    fn reset(&mut self) -> Result<usize> {
        self.call(|object| object.call_method0("reset")?.extract())
    }

    fn step(&mut self, action: usize) -> Result<Outcome> {
        let (state, reward, terminated, truncated) = self.call(|object| {
            object.call_method1(pyo3::intern!(object.py(), "step"), (action,))?.extract()
        })?;
        Ok(Outcome { state, reward, terminated, truncated })
    }
}

/// Trains `scores` on a [`Process`] or on [`Callbacks`], and returns the episodes' returns. `task`
/// is the states, the actions, the discount, the steps of an episode, and whether those are a
/// horizon; `schedule` is the steps, the rate, the exploration and the seed.
#[pyfunction]
pub fn train<'py>(
    method: &str,
    environment: &Bound<'py, PyAny>,
    task: (usize, usize, f64, usize, bool),
    schedule: (usize, f64, f64, u64),
    mut scores: Output,
    progress: bool,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, scores, label) =
        (environment.py(), scores.as_slice_mut()?, progress.then_some(method));
    let method = match method {
        "q_learning" => Method::QLearning,
        "reinforce" => Method::Reinforce,
        _ => Method::ActorCritic,
    };
    let ((states, actions, discount, episode_steps, finite), (steps, rate, exploration, seed)) =
        (task, schedule);
    let training = Training {
        method,
        states,
        actions,
        discount,
        episode_steps,
        finite,
        steps,
        rate,
        exploration,
        seed,
    };
    let returns = if let Ok(process) = environment.cast::<Process>() {
        let process = &process.get().0;
        run(py, label, |control| training.run(&mut process.simulator(seed), scores, control))
    } else {
        let mut callbacks = Callbacks { object: environment.clone().unbind(), raised: None };
        let outcome = run(py, label, |control| training.run(&mut callbacks, scores, control));
        callbacks.raised.map_or(outcome, Err)
    };
    Ok(PyArray1::from_vec(py, returns?))
}
