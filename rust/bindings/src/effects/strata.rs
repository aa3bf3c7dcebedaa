//! Exact strata. Tables by cell are flat.

use bayesuvius_core::regression::strata::{Fit, Study};
use pyo3::prelude::*;

use super::regression::{Grouping, groups_of};
use super::{Vector, optional};
use crate::arrays::{Array, build};
use crate::runtime::run;

/// The fields of `Study` and of `Fit`, in order.
type Rows<'py> = (Grouping<'py>, Vector<'py>, Vector<'py>, Option<Vector<'py>>);
type Cells<'py> = (Vector<'py>, Vector<'py>, bool);

fn study_of<'a>((strata, treated, outcomes, weights): &'a Rows) -> PyResult<Study<'a>> {
    let (treated, outcomes) = (treated.as_slice()?, outcomes.as_slice()?);
    Ok(Study { strata: groups_of(strata)?, treated, outcomes, weights: optional(weights)? })
}

fn fit_of<'a>((totals, means, leverage): &'a Cells) -> PyResult<Fit<'a>> {
    Ok(Fit { totals: totals.as_slice()?, means: means.as_slice()?, leverage: *leverage })
}

/// By stratum, arm and term.
fn by_cell<'py, const TERMS: usize>(
    py: Python<'py>,
    study: &Study,
    add: impl FnOnce(&mut [[f64; TERMS]]) + Send,
) -> PyResult<Array<'py>> {
    build(py, &[study.strata.count, 2, TERMS], |out| {
        out.fill(0.0);
        run(py, None, |_| {
            add(out.as_chunks_mut().0);
            Ok(())
        })
    })
}

#[pyfunction]
pub fn cell_sums<'py>(py: Python<'py>, rows: Rows) -> PyResult<Array<'py>> {
    let study = study_of(&rows)?;
    by_cell(py, &study, |sums| study.sum(sums))
}

#[pyfunction]
pub fn cell_squares<'py>(py: Python<'py>, rows: Rows, cells: Cells) -> PyResult<Array<'py>> {
    let (study, fit) = (study_of(&rows)?, fit_of(&cells)?);
    by_cell(py, &study, |sums| study.sum_squares(&fit, sums))
}

/// The rows' loadings, and their influence.
#[pyfunction]
pub fn cell_influence<'py>(
    py: Python<'py>,
    rows: Rows,
    cells: Cells,
    slopes: Vector,
    offsets: Vector,
) -> PyResult<Array<'py>> {
    let (study, fit) = (study_of(&rows)?, fit_of(&cells)?);
    let (terms, count) = ([slopes.as_slice()?, offsets.as_slice()?], study.outcomes.len());
    build(py, &[2, count], |out| {
        run(py, None, |_| {
            study.influence(&fit, terms, out.split_at_mut(count).into());
            Ok(())
        })
    })
}
