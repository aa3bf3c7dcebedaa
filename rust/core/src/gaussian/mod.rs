//! Linear-Gaussian networks, by sparse elimination in square-root form.
//!
//! Each node is an equation with independent noise. Rotations make the equations triangular in
//! the hidden variables, from which means, covariances, draws and the density all follow. Squares
//! of the equations are never formed, so variances may differ widely, or be zero.

mod cases;
pub mod mixing;
mod ordering;
mod rows;
mod triangle;

pub use cases::Cases;
pub use rows::{Question, answer};

use crate::lists::{Lists, Partition};

/// A node's equation under one combination of its discrete parents' states.
#[derive(Clone, Copy)]
struct Line {
    intercept: f64,
    /// One over the standard deviation, or one if the line is `exact`.
    scale: f64,
    log_scale: f64,
    exact: bool,
}

impl Line {
    /// Of a value less its parents' terms, if the line has noise.
    #[inline(always)]
    fn log_density(&self, residual: f64) -> f64 {
        let standard = (residual - self.intercept) * self.scale;
        self.log_scale - 0.5 * (standard * standard + std::f64::consts::TAU.ln())
    }
}

pub struct Network {
    /// Each variable's continuous parents.
    parents: Lists,
    /// Its discrete parents, each with its stride among the lines.
    given: Lists<(u32, u32)>,
    lines: Lists<Line>,
    /// Those of each line in turn.
    weights: Lists<f64>,
}

impl Network {
    /// A variable's `parameters` are, for each line: the intercept, the variance, the weights.
    pub fn new(parents: Lists, given: Lists<(u32, u32)>, parameters: &[&[f64]]) -> Self {
        let (mut lines, mut weights) = (Lists::default(), Lists::default());
        for (parents, parameters) in parents.iter().zip(parameters) {
            let rows = parameters.chunks_exact(parents.len() + 2);
            weights.push(rows.clone().flat_map(|row| row[2..].iter().copied()));
            lines.push(rows.map(|row| {
                let exact = row[1] == 0.0;
                let scale = if exact { 1.0 } else { 1.0 / row[1].sqrt() };
                Line { intercept: row[0], scale, log_scale: scale.ln(), exact }
            }));
        }
        Self { parents, given, lines, weights }
    }

    /// Which of a node's lines its discrete parents' states choose.
    #[inline(always)]
    fn choice(&self, node: u32, state: impl Fn(u32) -> i32) -> usize {
        let given = self.given[node as usize].iter();
        given.map(|&(parent, stride)| stride as usize * state(parent) as usize).sum()
    }

    /// For each of the `nodes`, a label shared by those whose equations hidden variables link.
    pub fn components(&self, nodes: &[u32], observed: &[u32]) -> Vec<u32> {
        let count = self.parents.len();
        let mut hidden = vec![true; count];
        observed.iter().for_each(|&variable| hidden[variable as usize] = false);
        let mut partition = Partition::new(count);
        for &node in nodes {
            let parents = self.parents[node as usize].iter();
            parents.filter(|&&p| hidden[p as usize]).for_each(|&p| partition.join(node, p));
        }
        nodes.iter().map(|&node| partition.representative(node)).collect()
    }
}
