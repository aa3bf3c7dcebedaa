//! Loops over the rows of a design matrix.

use bayesuvius_core::regression::{self, Groups};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::{Matrix, Vector, columns_of, optional};
use crate::arrays::{Array, build, copy};
use crate::runtime::run;

pub type Grouping<'py> = (PyReadonlyArray1<'py, isize>, usize);

pub fn groups_of<'a>((codes, count): &'a Grouping) -> PyResult<Groups<'a>> {
    Ok(Groups { codes: codes.as_slice()?, count: *count })
}

#[pyfunction]
pub fn weighted_gram<'py>(
    py: Python<'py>,
    matrix: Matrix,
    weights: Option<Vector>,
) -> PyResult<Array<'py>> {
    let (columns, weights) = (columns_of(&matrix)?, optional(&weights)?);
    let gram = run(py, None, |control| regression::weighted_gram(columns, weights, control))?;
    copy(py, &[columns.count; 2], &gram)
}

#[pyfunction]
pub fn squared_lengths<'py>(
    py: Python<'py>,
    matrix: Matrix,
    lower: Matrix,
) -> PyResult<Array<'py>> {
    let (columns, lower) = (columns_of(&matrix)?, columns_of(&lower)?.cells);
    build(py, &[columns.rows], |out| {
        run(py, None, |control| regression::squared_lengths(columns, lower, out, control))
    })
}

#[pyfunction]
pub fn group_sums<'py>(
    py: Python<'py>,
    matrix: Matrix,
    weights: Option<Vector>,
    grouping: Grouping,
) -> PyResult<Array<'py>> {
    let (columns, weights) = (columns_of(&matrix)?, optional(&weights)?);
    let groups = groups_of(&grouping)?;
    build(py, &[columns.count, groups.count], |out| {
        out.fill(0.0);
        run(py, None, |control| regression::group_sums(columns, weights, groups, out, control))
    })
}

/// The residuals, the effects, and whether they converged.
#[pyfunction]
pub fn absorb<'py>(
    py: Python<'py>,
    matrix: Matrix,
    weights: Option<Vector>,
    groupings: Vec<Grouping>,
) -> PyResult<(Array<'py>, Array<'py>, bool)> {
    let (columns, weights) = (columns_of(&matrix)?, optional(&weights)?);
    let groupings = groupings.iter().map(groups_of).collect::<PyResult<Vec<_>>>()?;
    let levels = groupings.iter().map(|groups| groups.count).sum();
    let (mut effects, mut converged) = (vec![0.0; columns.count * levels], true);
    let residuals = build(py, &[columns.count, columns.rows], |out| {
        if !out.is_empty() {
            converged = run(py, None, |control| {
                regression::absorb(columns, weights, &groupings, out, &mut effects, control)
            })?;
        }
        Ok(())
    })?;
    Ok((residuals, copy(py, &[columns.count, levels], &effects)?, converged))
}

#[pyfunction]
pub fn neighbour_residuals<'py>(
    py: Python<'py>,
    positions: Vector,
    values: Vector,
    wanted: usize,
) -> PyResult<Array<'py>> {
    let (positions, values) = (positions.as_slice()?, values.as_slice()?);
    build(py, &[values.len()], |out| {
        run(py, None, |_| {
            regression::neighbour_residuals(positions, values, wanted, out);
            Ok(())
        })
    })
}

#[pyfunction]
pub fn nearest_mixes<'py>(
    py: Python<'py>,
    points: Matrix,
    targets: Vec<usize>,
    barred: usize,
    progress: bool,
) -> PyResult<Array<'py>> {
    let points = columns_of(&points)?;
    build(py, &[targets.len(), points.count], |out| {
        out.fill(0.0);
        run(py, progress.then_some("Fitting placebos"), |control| {
            regression::nearest_mixes(points, &targets, barred, out, control)
        })
    })
}
