//! A sparse triangular system, built one equation at a time by Givens rotations (George and
//! Heath, 1980). Row `k` says `diagonal · x[k] + cells · x[pattern] = right + noise`, where the
//! noise is standard normal, or zero in an exact row.

use crate::control::Control;
use crate::error::Result;
use crate::lists::Lists;

/// A coefficient below this has a square that underflows, and no effect.
const NEGLIGIBLE: f64 = 1e-150;
/// When exact equations cancel to this share of their terms, the rest is rounding.
const CANCELLED: f64 = 1e-10;

/// An equation on its way in.
#[derive(Clone, Copy)]
pub struct Equation {
    pub right: f64,
    /// The size of the terms that `right` was made of, if it is exact.
    pub magnitude: f64,
    pub exact: bool,
}

const EMPTY: Equation = Equation { right: 0.0, magnitude: 0.0, exact: false };

impl Equation {
    /// Whether an exact equation without variables holds.
    pub fn holds(self) -> bool {
        self.right.abs() <= CANCELLED * self.magnitude
    }
}

pub struct Triangle<'a> {
    pattern: &'a Lists,
    /// Zero in a row that is empty, as an observed variable's stays.
    pub diagonal: Vec<f64>,
    pub equations: Vec<Equation>,
    cells: Vec<f64>,
    /// The coefficients of the equation on its way in; otherwise zeros.
    pub incoming: Vec<f64>,
    /// After [`invert`](Self::invert).
    pub variances: Vec<f64>,
    /// Laid out as the pattern.
    covariances: Vec<f64>,
    sums: Vec<f64>,
}

/// Visits a row's cells with the matching entries of `dense`. The last rows, which hold most of
/// the work, have no gaps, and are vectorised.
#[inline(always)]
fn each(columns: &[u32], dense: &mut [f64], mut visit: impl FnMut(usize, &mut f64)) {
    match run(columns) {
        Some(first) => {
            let dense = &mut dense[first..][..columns.len()];
            (0..columns.len()).for_each(|index| visit(index, &mut dense[index]));
        }
        None => (0..columns.len()).for_each(|i| visit(i, &mut dense[columns[i] as usize])),
    }
}

/// The first column, if there are many and they are consecutive.
#[inline(always)]
fn run(columns: &[u32]) -> Option<usize> {
    let long = columns.len() >= 8;
    (long && (columns[columns.len() - 1] - columns[0]) as usize == columns.len() - 1)
        .then(|| columns[0] as usize)
}

#[inline(always)]
fn dot(columns: &[u32], cells: &[f64], dense: &[f64]) -> f64 {
    let Some(first) = run(columns) else {
        return (0..columns.len()).fold(0.0, |sum, i| sum + cells[i] * dense[columns[i] as usize]);
    };
    let (cells, rest) = cells.as_chunks::<8>();
    let (dense, dense_rest) = dense[first..][..columns.len()].as_chunks::<8>();
    let mut sums = [0.0; 8];
    for index in 0..cells.len() {
        (0..8).for_each(|lane| sums[lane] += cells[index][lane] * dense[index][lane]);
    }
    (0..rest.len()).fold(sums.iter().sum(), |sum, index| sum + rest[index] * dense_rest[index])
}

impl<'a> Triangle<'a> {
    pub fn new(pattern: &'a Lists) -> Self {
        let zeros = || vec![0.0; pattern.len()];
        Self {
            pattern,
            diagonal: zeros(),
            equations: vec![EMPTY; pattern.len()],
            cells: vec![0.0; pattern.items().len()],
            incoming: zeros(),
            variances: zeros(),
            covariances: vec![0.0; pattern.items().len()],
            sums: zeros(),
        }
    }

    /// Takes in the equation in `incoming`, which has nothing before the position `first`.
    /// Returns what is left of it, unless it filled a row.
    #[inline(always)]
    pub fn insert(
        &mut self,
        first: usize,
        mut new: Equation,
        control: &Control,
    ) -> Result<Option<Equation>> {
        let mut row = first;
        loop {
            let columns = &self.pattern[row];
            let cells = &mut self.cells[self.pattern.span(row)][..columns.len()];
            let (diagonal, own) = (&mut self.diagonal[row], &mut self.equations[row]);
            let mut leading = std::mem::take(&mut self.incoming[row]);
            if leading.abs() >= NEGLIGIBLE {
                if *diagonal == 0.0 {
                    each(columns, &mut self.incoming, |i, new| cells[i] = std::mem::take(new));
                    (*diagonal, *own) = (leading, new);
                    return Ok(None);
                }
                if new.exact && (!own.exact || leading.abs() > diagonal.abs()) {
                    each(columns, &mut self.incoming, |i, new| std::mem::swap(&mut cells[i], new));
                    (*diagonal, leading, *own, new) = (leading, *diagonal, new, *own);
                }
                if own.exact {
                    let (factor, floor) = (leading / *diagonal, f64::from(new.exact) * CANCELLED);
                    each(columns, &mut self.incoming, |i, new| {
                        let rest = *new - factor * cells[i];
                        *new = if rest.abs() <= floor * new.abs() { 0.0 } else { rest };
                    });
                    new.right -= factor * own.right;
                    new.magnitude += factor.abs() * own.magnitude;
                } else {
                    let length = (*diagonal * *diagonal + leading * leading).sqrt();
                    let (cos, sin) = (*diagonal / length, leading / length);
                    let rotate = |a: f64, b: f64| (cos * a + sin * b, cos * b - sin * a);
                    each(columns, &mut self.incoming, |i, new| {
                        (cells[i], *new) = rotate(cells[i], *new);
                    });
                    (*diagonal, (own.right, new.right)) = (length, rotate(own.right, new.right));
                }
                control.advance(columns.len() + 10)?;
            }
            match columns.iter().find(|&&column| self.incoming[column as usize] != 0.0) {
                Some(&next) => row = next as usize,
                None => return Ok(Some(new)),
            }
        }
    }

    /// Whether a row has noise.
    #[inline(always)]
    pub fn is_random(&self, row: usize) -> bool {
        self.diagonal[row] != 0.0 && !self.equations[row].exact
    }

    /// Replaces right-hand sides by the solution, with zero for an observed variable.
    #[inline(always)]
    pub fn solve(&self, values: &mut [f64]) {
        for row in (0..self.diagonal.len()).rev() {
            values[row] = match self.diagonal[row] {
                0.0 => 0.0,
                diagonal => {
                    let cells = &self.cells[self.pattern.span(row)];
                    (values[row] - dot(&self.pattern[row], cells, values)) / diagonal
                }
            };
        }
    }

    /// Every variable's covariance with the one at `position`.
    #[inline(always)]
    pub fn covariances_with(&self, position: usize, values: &mut [f64]) {
        values.fill(0.0);
        values[position] = 1.0;
        for row in position..self.diagonal.len() {
            if values[row] != 0.0 && self.diagonal[row] != 0.0 {
                let cells = &self.cells[self.pattern.span(row)];
                let loading = values[row] / self.diagonal[row];
                each(&self.pattern[row], values, |i, value| *value -= loading * cells[i]);
                values[row] = if self.equations[row].exact { 0.0 } else { loading };
            }
        }
        self.solve(values);
    }

    /// Finds the covariances within the pattern, which need no others (Takahashi and others, 1973).
    #[inline(always)]
    pub fn invert(&mut self, control: &Control) -> Result<()> {
        for row in (0..self.diagonal.len()).rev() {
            let (columns, span) = (&self.pattern[row], self.pattern.span(row));
            if self.diagonal[row] == 0.0 {
                self.covariances[span].fill(0.0);
                self.variances[row] = 0.0;
                continue;
            }
            let (scale, cells) = (1.0 / self.diagonal[row], &self.cells[span.clone()]);
            each(columns, &mut self.incoming, |i, weight| *weight = -scale * cells[i]);
            each(columns, &mut self.sums, |_, sum| *sum = 0.0);
            for other in columns.iter().map(|&column| column as usize) {
                if self.diagonal[other] != 0.0 {
                    let (later, weight) = (&self.pattern[other], self.incoming[other]);
                    let known = &self.covariances[self.pattern.span(other)][..later.len()];
                    self.sums[other] +=
                        weight * self.variances[other] + dot(later, known, &self.incoming);
                    each(later, &mut self.sums, |i, sum| *sum += weight * known[i]);
                    control.advance(later.len() + 4)?;
                }
            }
            let own = &mut self.covariances[span];
            each(columns, &mut self.sums, |i, sum| own[i] = *sum);
            let noise = if self.equations[row].exact { 0.0 } else { scale * scale };
            self.variances[row] = noise + dot(columns, own, &self.incoming).max(0.0);
            each(columns, &mut self.incoming, |_, weight| *weight = 0.0);
        }
        Ok(())
    }
}
