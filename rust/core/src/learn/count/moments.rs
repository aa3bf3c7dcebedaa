//! Covariances of continuous columns, each in units of its standard deviation.

use std::f64::consts::TAU;

use smallvec::SmallVec;

use crate::control::Control;
use crate::error::Result;
use crate::learn::data::{Data, Line};
use crate::learn::pdag::Nodes;
use crate::learn::tasks::{each, map};
use crate::lists::{Lists, NONE};
use crate::memory;
use crate::numeric::{dot, sum_over};
use crate::simd::vectorized;

/// A regressor with less variance left than this repeats the others, and is passed over.
pub const LEAST_PIVOT: f64 = 1e-10;
/// A residual variance below this is rounding error.
pub const LEAST_RESIDUAL: f64 = 1e-12;
/// A covariance matrix's rows are padded to a multiple of this.
pub const LANES: usize = 32;

/// A small symmetric matrix, of which the lower triangle is used.
pub struct Square {
    size: usize,
    cells: SmallVec<[f64; 64]>,
}

impl Square {
    #[inline(always)]
    pub fn new(size: usize, mut cell: impl FnMut(usize, usize) -> f64) -> Self {
        let mut cells = SmallVec::from_elem(0.0, size * size);
        for row in 0..size {
            for column in 0..=row {
                cells[row * size + column] = cell(row, column);
            }
        }
        Self { size, cells }
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.cells[row * self.size + column]
    }

    /// Regresses the later variables on the first `count`, and returns ln of their determinant.
    pub fn eliminate(&mut self, count: usize) -> f64 {
        let (size, cells, mut log_determinant) = (self.size, &mut self.cells[..], 0.0);
        for step in 0..count {
            let pivot = cells[step * size + step];
            log_determinant += pivot.max(LEAST_PIVOT).ln();
            for row in (step + 1..size).filter(|_| pivot > LEAST_PIVOT) {
                let slope = cells[row * size + step] / pivot;
                for column in step + 1..=row {
                    cells[row * size + column] -= slope * cells[column * size + step];
                }
            }
        }
        log_determinant
    }

    /// The last variable's variance.
    pub fn residual(&self) -> f64 {
        self.get(self.size - 1, self.size - 1).max(LEAST_RESIDUAL)
    }
}

/// Rows, grouped by the joint state of some discrete columns.
pub struct Groups<'a> {
    data: &'a Data<'a>,
    rows: Lists,
    pub weights: Vec<f64>,
    /// The square root of each row's count, in the order of `rows`.
    roots: Option<Vec<f64>>,
}

/// A column in the order of the groups, less each group's mean, times the root of each count.
pub struct Centred {
    values: Vec<f64>,
    means: Vec<f64>,
    log_spread: f64,
}

/// A regression in each group.
pub struct Fit {
    pub log_likelihood: f64,
    /// Those of the groups that had rows enough.
    pub parameters: f64,
}

impl<'a> Groups<'a> {
    pub fn new(data: &'a Data, given: &[u32], rows: &[Line], control: &Control) -> Result<Self> {
        let strata = data.strata(given, rows, control)?;
        let weight = |row: u32| data.weights.map_or(1.0, |weights| weights[row as usize]);
        let kept = strata.of_row.iter().copied().zip(0..);
        let kept = kept.filter(|&(stratum, row)| stratum != NONE && weight(row) > 0.0);
        let rows = Lists::grouped(strata.count, kept);
        let total = |rows: &[u32]| match data.weights {
            Some(_) => rows.iter().map(|&row| weight(row)).sum(),
            None => data.unit * rows.len() as f64,
        };
        let roots = data.weights.map(|_| rows.items().iter().map(|&r| weight(r).sqrt()).collect());
        control.advance(3 * data.rows)?;
        Ok(Self { data, weights: rows.iter().map(total).collect(), rows, roots })
    }

    pub fn centred(&self, column: u32) -> Centred {
        let (numbers, origin, spread) = self.data.numbers(column);
        let scale = spread.recip();
        let scaled = |&row: &u32| (numbers[row as usize] - origin) * scale;
        let mut values: Vec<f64> = self.rows.items().iter().map(scaled).collect();
        let mut means = vec![0.0; self.weights.len()];
        vectorized(
            #[inline(always)]
            || {
                for (group, mean) in means.iter_mut().enumerate() {
                    let span = self.rows.span(group);
                    let values = &mut values[span.clone()];
                    if let Some(roots) = self.roots.as_ref().map(|roots| &roots[span]) {
                        values.iter_mut().zip(roots).for_each(|(value, root)| *value *= root);
                        *mean = dot(values, roots) / self.weights[group].max(f64::MIN_POSITIVE);
                        values.iter_mut().zip(roots).for_each(|(v, root)| *v -= *mean * root);
                    } else {
                        *mean = sum_over(values, values, |value, _| value) / values.len() as f64;
                        values.iter_mut().for_each(|value| *value -= *mean);
                    }
                }
            },
        );
        Centred { values, means, log_spread: spread.ln() }
    }

    pub fn covariance(&self, group: usize, columns: &[&Centred]) -> Square {
        let (span, scale) = (self.rows.span(group), self.data.unit / self.weights[group]);
        let part = |column: usize| &columns[column].values[span.clone()];
        vectorized(
            #[inline(always)]
            || {
                Square::new(
                    columns.len(),
                    #[inline(always)]
                    |row, column| scale * dot(part(row), part(column)),
                )
            },
        )
    }

    /// Regresses the last column on the others. A group with no more rows than parameters would
    /// fit perfectly, so its rows are scored under the column's overall mean and variance.
    pub fn fit(&self, columns: &[&Centred], control: &Control) -> Result<Fit> {
        let (child, needed) = (columns[columns.len() - 1], columns.len() + 1);
        let groups = || (0..self.weights.len()).filter(|&group| self.weights[group] > 0.0);
        let total: f64 = self.weights.iter().sum();
        let mean = groups().map(|g| self.weights[g] * child.means[g]).sum::<f64>() / total;
        let (mut deviance, mut parameters) = (0.0, 0.0);
        let (mut squares, mut small_weight, mut small_squares) = (0.0, 0.0, 0.0);
        for group in groups() {
            let (weight, mut matrix) = (self.weights[group], self.covariance(group, columns));
            let own = weight * (matrix.residual() + (child.means[group] - mean).powi(2));
            squares += own;
            if weight > needed as f64 && self.rows[group].len() > needed {
                matrix.eliminate(columns.len() - 1);
                deviance += weight * (matrix.residual().ln() + 1.0);
                parameters += needed as f64;
            } else {
                (small_weight, small_squares) = (small_weight + weight, small_squares + own);
            }
        }
        if small_weight > 0.0 {
            deviance += small_weight * (squares / total).ln() + small_squares * total / squares;
        }
        control.advance(self.data.rows * needed * needed / 8 + 100 * self.weights.len())?;
        let log_likelihood = -0.5 * (deviance + total * TAU.ln()) - total * child.log_spread;
        Ok(Fit { log_likelihood, parameters })
    }
}

impl Data<'_> {
    /// Regresses a continuous column on its continuous parents, for each state of the others.
    pub fn regress(
        &self,
        child: u32,
        parents: &[u32],
        rows: &[Line],
        control: &Control,
    ) -> Result<Fit> {
        let (mut continuous, discrete) = self.by_kind(parents);
        continuous.push(child);
        let groups = Groups::new(self, &discrete, rows, control)?;
        let columns: Vec<_> = continuous.iter().map(|&column| groups.centred(column)).collect();
        groups.fit(&columns.iter().collect::<Vec<_>>(), control)
    }

    /// The continuous columns, and the discrete ones that have more than one state.
    pub fn by_kind(&self, columns: &[u32]) -> (Nodes, Nodes) {
        let varying = columns.iter().copied().filter(|&column| self.states(column) != 1);
        varying.partition(|&column| self.is_continuous(column))
    }
}

/// The covariances of all continuous columns.
pub struct Covariance {
    pub weight: f64,
    pub columns: Vec<u32>,
    /// Each continuous column's place among them.
    pub places: Vec<u32>,
    pub stride: usize,
    cells: Vec<f64>,
    /// Padded with zeros, like a row.
    pub diagonal: Vec<f64>,
}

impl Covariance {
    /// `ridge(column, weight)` is added to each variance.
    pub fn new(
        data: &Data,
        rows: &[Line],
        ridge: impl Fn(u32, f64) -> f64,
        control: &Control,
    ) -> Result<Self> {
        let columns: Vec<_> = data.nodes().filter(|&column| data.is_continuous(column)).collect();
        let (size, stride) = (columns.len(), columns.len().next_multiple_of(LANES));
        let mut places = vec![NONE; data.nodes().len()];
        (0..).zip(&columns).for_each(|(place, &column)| places[column as usize] = place);
        control.require(8.0 * size as f64 * (data.rows + stride) as f64)?;
        let groups = Groups::new(data, &[], rows, control)?;
        let (weight, length) = (groups.weights.iter().sum::<f64>(), groups.rows.items().len());
        let centred = map(control, 2 * size * length, columns.iter(), |&column, control| {
            control.advance(2 * length).map(|()| groups.centred(column).values)
        })?;
        let mut cells = memory::filled(0.0, (size * stride) as f64, control)?;
        // A band of columns stays in the cache, a piece at a time, while the others pass by.
        const BAND: usize = 8;
        const PIECE: usize = 512;
        let bands = cells.chunks_mut(BAND * stride.max(1)).enumerate().rev();
        each(control, size * size * length / 32, bands, |(band, cells), control| {
            let own = &centred[band * BAND..][..cells.len() / stride];
            for start in (0..length).step_by(PIECE) {
                let piece = start..length.min(start + PIECE);
                vectorized(
                    #[inline(always)]
                    || {
                        for (place, other) in centred[..band * BAND + own.len()].iter().enumerate()
                        {
                            for (row, values) in cells.chunks_mut(stride).zip(own) {
                                row[place] += dot(&values[piece.clone()], &other[piece.clone()]);
                            }
                        }
                    },
                );
                control.advance((band + 1) * BAND * BAND * PIECE / 16)?;
            }
            Ok(())
        })?;
        let mut diagonal = vec![0.0; stride];
        for row in (0..size).filter(|_| weight > 0.0) {
            for column in 0..=row {
                cells[row * stride + column] *= data.unit / weight;
                cells[column * stride + row] = cells[row * stride + column];
            }
            cells[row * stride + row] += ridge(columns[row], weight);
            diagonal[row] = cells[row * stride + row];
        }
        Ok(Self { weight, columns, places, stride, cells, diagonal })
    }

    #[inline(always)]
    pub fn row(&self, column: u32) -> &[f64] {
        &self.cells[self.places[column as usize] as usize * self.stride..][..self.stride]
    }

    pub fn among(&self, columns: &[u32]) -> Square {
        let place = |index: usize| self.places[columns[index] as usize] as usize;
        Square::new(columns.len(), |row, column| self.row(columns[row])[place(column)])
    }
}
