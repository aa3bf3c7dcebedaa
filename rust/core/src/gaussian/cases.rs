//! What is known in each case, and the equations that it leaves without unknowns.

use std::ops::Range;

use super::Network;
use crate::lists::NONE;

/// The most cases that [`Columns::add_densities`] takes at once.
pub const LONGEST_RUN: usize = 1024;
/// Fewer rows than this do not fill the vectors.
const FEWEST_PERIODS: usize = 8;

/// A case is a row of values, with a state for each discrete parent. Cases may share a row.
pub struct Cases<'a> {
    /// Each case's row.
    pub rows: &'a [u32],
    pub observed: &'a [u32],
    /// A column of all the rows for each observed variable. NaN is a gap.
    pub values: &'a [&'a [f64]],
    pub discrete: &'a [u32],
    /// A column of all the cases for each discrete variable.
    pub states: &'a [i32],
}

/// The cases' columns, by variable.
pub struct Columns<'a> {
    cases: &'a Cases<'a>,
    places: Vec<u32>,
}

impl<'a> Columns<'a> {
    pub fn new(cases: &'a Cases, variables: usize) -> Self {
        let mut places = vec![NONE; variables];
        for list in [cases.observed, cases.discrete] {
            (0..).zip(list).for_each(|(place, &variable)| places[variable as usize] = place);
        }
        Self { cases, places }
    }

    /// Empty if the variable is not observed.
    #[inline(always)]
    pub fn values(&self, variable: u32) -> &'a [f64] {
        match self.places[variable as usize] {
            NONE => &[],
            place => self.cases.values[place as usize],
        }
    }

    #[inline(always)]
    pub fn states(&self, variable: u32) -> &'a [i32] {
        let count = self.cases.rows.len();
        &self.cases.states[self.places[variable as usize] as usize * count..][..count]
    }

    /// Adds the log-densities of `nodes` that have noise, and whose families have no gaps.
    #[inline(always)]
    pub fn add_densities(
        &self,
        network: &Network,
        nodes: &[u32],
        cases: Range<usize>,
        totals: &mut [f64],
    ) {
        if nodes.is_empty() {
            return;
        } else if let Some(period) = self.period(cases.clone()) {
            return self.add_periodic_densities(network, nodes, cases, period, totals);
        }
        let (rows, count) = (&self.cases.rows[cases.clone()], cases.len());
        let (mut choices, mut residuals) = ([0u32; LONGEST_RUN], [0.0; LONGEST_RUN]);
        let (choices, residuals) = (&mut choices[..count], &mut residuals[..count]);
        let (totals, mut chosen_by) = (&mut totals[..count], &[][..]);
        for node in nodes.iter().map(|&node| node as usize) {
            let (parents, given) = (&network.parents[node], &network.given[node]);
            if std::mem::replace(&mut chosen_by, given) != given {
                choices.fill(0);
                for &(parent, stride) in given {
                    let states = &self.states(parent)[cases.clone()][..count];
                    (0..count).for_each(|i| choices[i] += stride * states[i] as u32);
                }
            }
            let (own, lines) = (self.values(node as u32), &network.lines[node]);
            (0..count).for_each(|i| residuals[i] = own[rows[i] as usize]);
            for (index, &parent) in parents.iter().enumerate() {
                let (values, weights) = (self.values(parent), &network.weights[node][index..]);
                for i in 0..count {
                    let weight = weights[choices[i] as usize * parents.len()];
                    residuals[i] -= weight * values[rows[i] as usize];
                }
            }
            for i in 0..count {
                totals[i] += lines[choices[i] as usize].log_density(residuals[i]);
            }
        }
    }

    /// How many cases each row has, if the rows are consecutive and all go through the same states,
    /// as they do for a classifier.
    #[inline(always)]
    fn period(&self, cases: Range<usize>) -> Option<usize> {
        let rows = &self.cases.rows[cases.clone()];
        // The first row may have begun before these cases.
        let second = rows.partition_point(|&row| row == rows[0]);
        let period = rows[second..].iter().take_while(|&&row| row == rows[second]).count();
        let repeats = |&variable: &u32| {
            let states = &self.states(variable)[cases.clone()];
            states[period..] == states[..states.len() - period]
        };
        let regular = (1..=rows.len() / FEWEST_PERIODS).contains(&period)
            && rows.iter().zip(&rows[period..]).fold(true, |all, (a, &b)| all & (a + 1 == b))
            && self.cases.discrete.iter().all(repeats);
        regular.then_some(period)
    }

    /// The cases at one phase share their lines and have contiguous values, so they vectorise.
    #[inline(always)]
    fn add_periodic_densities(
        &self,
        network: &Network,
        nodes: &[u32],
        cases: Range<usize>,
        period: usize,
        totals: &mut [f64],
    ) {
        let (mut sums, mut residuals) = ([0.0; LONGEST_RUN], [0.0; LONGEST_RUN]);
        for (phase, case) in cases.clone().take(period).enumerate() {
            let (first, count) =
                (self.cases.rows[case] as usize, (cases.end - case).div_ceil(period));
            let (sums, residuals) = (&mut sums[..count], &mut residuals[..count]);
            sums.fill(0.0);
            for &node in nodes {
                let choice = network.choice(node, |parent| self.states(parent)[case]);
                let parents = &network.parents[node as usize];
                let weights = &network.weights[node as usize][choice * parents.len()..];
                residuals.copy_from_slice(&self.values(node)[first..][..count]);
                for (&parent, weight) in parents.iter().zip(weights) {
                    let values = &self.values(parent)[first..][..count];
                    (0..count).for_each(|i| residuals[i] -= weight * values[i]);
                }
                let line = network.lines[node as usize][choice];
                (0..count).for_each(|i| sums[i] += line.log_density(residuals[i]));
            }
            totals[phase..].iter_mut().step_by(period).zip(sums).for_each(|(t, sum)| *t += *sum);
        }
    }
}
