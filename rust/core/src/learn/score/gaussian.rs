//! Scores of a continuous child. Without discrete parents they need only the covariances.

use std::cell::RefCell;
use std::f64::consts::{PI, TAU};

use libm::lgamma;
use smallvec::SmallVec;

use super::{Addition, Criterion, Removals, Score};
use crate::control::Control;
use crate::error::Result;
use crate::learn::count::moments::{Covariance, Groups, LANES, LEAST_PIVOT, LEAST_RESIDUAL};
use crate::learn::data::{Data, Line};
use crate::learn::pdag::with;
use crate::learn::tasks::map;
use crate::simd::vectorized;

thread_local! {
    static FACTOR: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
}

/// One matrix for each set of rows that some continuous child is scored on.
pub struct Covariances {
    matrices: Vec<Covariance>,
    of_child: Vec<usize>,
    log_variances: Vec<f64>,
}

impl Covariances {
    pub fn new(data: &Data, criterion: Criterion, control: &Control) -> Result<Self> {
        let ridge = |column: u32, weight: f64| match criterion {
            Criterion::Bge(rows) => rows / (rows + 1.0) / weight / data.numbers(column).2.powi(2),
            _ => 0.0,
        };
        let count = data.nodes().len();
        let (mut of_child, mut log_variances) = (vec![0; count], vec![0.0; count]);
        let (mut matrices, mut examples) = (Vec::new(), Vec::new());
        for child in data.nodes().filter(|&column| data.is_continuous(column)) {
            log_variances[child as usize] = 2.0 * data.numbers(child).2.ln();
            let known = examples.iter().position(|&other| !data.tells_apart(child, other));
            of_child[child as usize] = known.unwrap_or(examples.len());
            if known.is_none() {
                control.require(8.0 * (count * count) as f64 * examples.len() as f64)?;
                matrices.push(Covariance::new(data, &data.usable(&[child], &[]), ridge, control)?);
                examples.push(child);
            }
        }
        Ok(Self { matrices, of_child, log_variances })
    }
}

/// For a given number of parents, the fit is `constant - slope ln(residual variance)`, less
/// `volume` times ln of the determinant of the parents' covariances in their own units.
#[derive(Clone, Copy)]
struct Formula {
    constant: f64,
    slope: f64,
    volume: f64,
}

impl Formula {
    #[inline]
    fn fit(self, residual: f64, log_determinant: f64) -> f64 {
        self.constant
            - self.slope * residual.max(LEAST_RESIDUAL).ln()
            - self.volume * log_determinant
    }
}

/// A family, and the families one parent away.
pub struct Surroundings {
    pub score: f64,
    pub additions: Vec<Addition>,
    pub removals: Removals,
}

impl Score<'_> {
    fn covariance(&self, child: u32) -> &Covariance {
        &self.covariances.matrices[self.covariances.of_child[child as usize]]
    }

    fn log_variance(&self, column: u32) -> f64 {
        self.covariances.log_variances[column as usize]
    }

    fn gaussian_formula(&self, child: u32, parents: usize) -> Formula {
        let (weight, unit) = (self.covariance(child).weight, self.log_variance(child));
        match self.criterion {
            // Kuipers, Moffa and Heckerman (2014), with the prior mean at the data's, and the
            // Wishart's degrees of freedom two above the number of variables.
            Criterion::Bge(rows) if weight > 0.0 => {
                let (parents, freedom) = (parents as f64, parents as f64 + 3.0);
                let slope = 0.5 * (weight + freedom);
                let constant = 0.5 * ((rows / (weight + rows)).ln() - weight * PI.ln())
                    + (lgamma(slope) - lgamma(0.5 * freedom))
                    + 0.5 * (freedom + parents) * (rows / (rows + 1.0)).ln()
                    - 0.5 * parents * weight.ln()
                    - slope * (weight.ln() + unit);
                Formula { constant, slope, volume: 0.5 }
            }
            _ => {
                let slope = 0.5 * weight;
                Formula { constant: -slope * (TAU.ln() + 1.0 + unit), slope, volume: 0.0 }
            }
        }
    }

    pub(super) fn gaussian_fit(
        &self,
        child: u32,
        parents: &[u32],
        control: &Control,
    ) -> Result<f64> {
        let (mut columns, discrete) = self.data.by_kind(parents);
        if !discrete.is_empty() {
            let rows = self.data.usable(&[child], &[]);
            return Ok(self.data.regress(child, parents, &rows, control)?.log_likelihood);
        }
        let count = columns.len();
        let units: f64 = columns.iter().map(|&parent| self.log_variance(parent)).sum();
        columns.push(child);
        let mut matrix = self.covariance(child).among(&columns);
        let log_determinant = matrix.eliminate(count) + units;
        control.advance(100 + count.pow(3) / 4)?;
        Ok(self.gaussian_formula(child, count).fit(matrix.residual(), log_determinant))
    }

    /// Every change of one continuous parent, in a family that has no others.
    ///
    /// The parents' Cholesky factor is extended over all the columns, which leaves each one's
    /// variance and covariance with the child given the parents. It is also extended over a unit
    /// matrix, which leaves the precisions and slopes that removals need.
    pub(super) fn gaussian_surroundings(
        &self,
        child: u32,
        parents: &[u32],
        wanted: impl Fn(u32) -> bool,
        least: f64,
        control: &Control,
    ) -> Result<Surroundings> {
        let (matrix, count) = (self.covariance(child), parents.len());
        // The unit matrix starts in the padding of the rows.
        let unit = matrix.columns.len();
        let width = (unit + count).next_multiple_of(LANES);
        control.advance(300 + width * (4 + count * count / 32))?;
        FACTOR.with_borrow_mut(|lines| {
            let needed = (count + 2) * width / 8;
            lines.resize(needed.max(lines.len()), Line::default());
            let cells = bytemuck::cast_slice_mut(&mut lines[..needed]);
            let pivots = vectorized(
                #[inline(always)]
                || factorize(matrix, child, parents, cells),
            );
            let (covariances, variances) = cells[count * width..].split_at(width);
            let residual = covariances[matrix.places[child as usize] as usize].max(LEAST_RESIDUAL);
            let [fewer, same, more] = [count.max(1) - 1, count, count + 1]
                .map(|count| self.gaussian_formula(child, count));
            let log_volume = |column: u32, variance: f64| match same.volume {
                0.0 => 0.0,
                _ => variance.max(LEAST_PIVOT).ln() + self.log_variance(column),
            };
            let volume = parents.iter().zip(&pivots).map(|(&p, &v)| log_volume(p, v)).sum::<f64>();
            let fit = same.fit(residual, volume);

            // Most columns explain too little to be worth a logarithm.
            let enough = match same.volume {
                0.0 => residual * -(-(least + self.penalty) / more.slope).exp_m1(),
                _ => -1.0,
            };
            let mut hopeful = SmallVec::<[u32; 256]>::from_elem(0, matrix.columns.len());
            let (mut found, places) = (0, &mut hopeful[..]);
            for (place, (c, &v)) in covariances[..places.len()].iter().zip(variances).enumerate() {
                places[found] = place as u32;
                found += usize::from((c * c > enough * v) & (v > LEAST_PIVOT));
            }
            let mut additions = Vec::with_capacity(found);
            for place in places[..found].iter().map(|&place| place as usize) {
                let (column, variance) = (matrix.columns[place], variances[place]);
                if wanted(column) {
                    let left = residual - covariances[place].powi(2) / variance;
                    let larger = more.fit(left, volume + log_volume(column, variance));
                    if larger - self.penalty - fit > least {
                        additions.push((column, larger - self.penalty - fit));
                    }
                }
            }
            let removal = |(index, &parent): (usize, &u32)| {
                let (slope, precision) = (covariances[unit + index], -variances[unit + index]);
                let variance = if precision > 0.0 { precision.recip() } else { 0.0 };
                let left = residual + slope * slope * variance;
                fewer.fit(left, volume - log_volume(parent, variance)) + self.penalty - fit
            };
            let removals = parents.iter().enumerate().map(removal).collect();
            Ok(Surroundings { score: fit - self.penalty * (count + 2) as f64, additions, removals })
        })
    }

    /// The gains above `least` from those `wanted` parents that need the rows.
    pub(super) fn mixed_additions(
        &self,
        (child, parents, base): (u32, &[u32], f64),
        wanted: impl Fn(u32) -> bool,
        least: f64,
        control: &Control,
    ) -> Result<Vec<Addition>> {
        let data = self.data;
        let candidates: Vec<_> = data.nodes().filter(|&column| wanted(column)).collect();
        if candidates.is_empty() {
            return Ok(vec![]);
        }
        let (continuous, discrete) = data.by_kind(parents);
        let groups = Groups::new(data, &discrete, &data.usable(&[child], &[]), control)?;
        let centred: Vec<_> =
            continuous.iter().chain([&child]).map(|&column| groups.centred(column)).collect();
        let work = 4 * candidates.len() * data.rows;
        let mut additions = map(control, work, candidates.iter(), |&column, control| {
            let larger = with(parents, column);
            let fit = if data.is_continuous(column) && !discrete.is_empty() {
                let own = groups.centred(column);
                let columns: Vec<_> = [&own].into_iter().chain(&centred).collect();
                groups.fit(&columns, control)?.log_likelihood
            } else {
                self.gaussian_fit(child, &larger, control)?
            };
            Ok((column, fit - self.cost(child, &larger) - base))
        })?;
        additions.retain(|&(_, gain)| gain > least);
        Ok(additions)
    }
}

/// Fills `cells` with a row for each parent, the child's row, and the variances that are left.
/// Returns the pivots.
#[inline(always)]
fn factorize(
    matrix: &Covariance,
    child: u32,
    parents: &[u32],
    cells: &mut [f64],
) -> SmallVec<[f64; 32]> {
    let (count, stride, unit) = (parents.len(), matrix.stride, matrix.columns.len());
    let width = cells.len() / (count + 2);
    let (rows, variances) = cells.split_at_mut((count + 1) * width);
    variances[..stride].copy_from_slice(&matrix.diagonal);
    variances[unit..].fill(0.0);
    let mut pivots = SmallVec::new();
    for (step, &column) in parents.iter().chain([&child]).enumerate() {
        let (done, row) = rows.split_at_mut(step * width);
        let (row, place) = (&mut row[..width], matrix.places[column as usize] as usize);
        row[..stride].copy_from_slice(matrix.row(column));
        row[stride..].fill(0.0);
        let mut scale = 1.0;
        if step < count {
            let pivot = variances[place];
            pivots.push(pivot);
            row[unit + step] = 1.0;
            scale = if pivot > LEAST_PIVOT { pivot.sqrt().recip() } else { 0.0 };
        }
        let pieces = row.as_chunks_mut::<LANES>().0.iter_mut();
        for (piece, (row, variances)) in
            pieces.zip(variances.as_chunks_mut::<LANES>().0).enumerate()
        {
            let mut sums = *row;
            for earlier in 0..step {
                let earlier = &done[earlier * width..][..width];
                let (slope, earlier) = (earlier[place], &earlier.as_chunks::<LANES>().0[piece]);
                for lane in 0..LANES {
                    sums[lane] -= slope * earlier[lane];
                }
            }
            for sum in &mut sums {
                *sum *= scale;
            }
            *row = sums;
            if step < count {
                // Through a copy, which the compiler knows to overlap nothing, and so vectorises.
                let mut left = *variances;
                for lane in 0..LANES {
                    left[lane] -= sums[lane] * sums[lane];
                }
                *variances = left;
            }
        }
    }
    pivots
}
