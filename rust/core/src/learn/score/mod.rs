//! Decomposable scores: a graph's score is the sum of its families'. Higher is better.

mod cache;
mod discrete;
mod gaussian;

pub use cache::{Family, Scorer};

use super::data::Data;
use crate::control::Control;
use crate::error::Result;
use crate::exact::Engine;

#[derive(Clone, Copy)]
pub enum Criterion<'a> {
    LogLikelihood,
    Aic,
    Bic,
    /// Bayesian Dirichlet, with this pseudo-count in every cell. K2 has 1.
    Bd(f64),
    /// This many imaginary rows, spread evenly.
    Bdeu(f64),
    /// This many imaginary rows, spread as in a network, where the columns are these variables.
    Bde(f64, &'a Engine, &'a [u32]),
    /// Normal-Wishart, with this many imaginary rows behind the mean.
    Bge(f64),
}

/// A candidate parent, and what adding it gains.
pub type Addition = (u32, f64);
/// What dropping each parent gains.
pub type Removals = smallvec::SmallVec<[f64; 14]>;

pub struct Score<'a> {
    data: &'a Data<'a>,
    criterion: Criterion<'a>,
    /// The price of a parameter.
    penalty: f64,
    has_discrete: bool,
    counting: discrete::Counting,
    covariances: gaussian::Covariances,
}

impl<'a> Score<'a> {
    /// The data must have no gaps.
    pub fn new(data: &'a Data<'a>, criterion: Criterion<'a>, control: &Control) -> Result<Self> {
        let penalty = match criterion {
            Criterion::Aic => 1.0,
            Criterion::Bic => 0.5 * data.total_weight.ln().max(0.0),
            _ => 0.0,
        };
        let covariances = gaussian::Covariances::new(data, criterion, control)?;
        let has_discrete = data.nodes().any(|column| data.states(column) > 1);
        let counting = discrete::Counting::new(data);
        Ok(Self { data, criterion, penalty, has_discrete, counting, covariances })
    }

    /// Only the rows in which the child took its own course count (Cooper and Yoo, 1999).
    pub fn family(&self, child: u32, parents: &[u32], control: &Control) -> Result<f64> {
        let fit = if self.data.is_continuous(child) {
            self.gaussian_fit(child, parents, control)?
        } else {
            self.discrete_fit(child, parents, control)?
        };
        Ok(fit - self.cost(child, parents))
    }

    pub fn parameters(&self, child: u32, parents: &[u32]) -> f64 {
        let each = match self.data.states(child) {
            0 => 2 + parents.iter().filter(|&&parent| self.data.is_continuous(parent)).count(),
            states => states - 1,
        };
        each as f64 * self.data.cells(parents)
    }

    fn cost(&self, child: u32, parents: &[u32]) -> f64 {
        if self.penalty > 0.0 { self.penalty * self.parameters(child, parents) } else { 0.0 }
    }

    /// A bound on the score, before its cost, of every family whose parents are among `pool`:
    /// no marginal likelihood is above the greatest likelihood.
    fn greatest_fit(&self, child: u32, pool: &[u32], control: &Control) -> Result<f64> {
        if !self.data.is_continuous(child) {
            self.discrete_likelihood(child, pool, control)
        } else if self.data.cells(pool) == 1.0 && !matches!(self.criterion, Criterion::Bge(_)) {
            self.gaussian_fit(child, pool, control)
        } else {
            Ok(f64::INFINITY)
        }
    }
}
