//! Regressions and trees.

mod regression;
mod strata;
mod tree;

use bayesuvius_core::regression::Columns;
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyo3::pymodule(submodule)]
pub mod effects {
    #[pymodule_export]
    use super::regression::{
        absorb, group_sums, nearest_mixes, neighbour_residuals, squared_lengths, weighted_gram,
    };
    #[pymodule_export]
    use super::strata::{cell_influence, cell_squares, cell_sums};
    #[pymodule_export]
    use super::tree::{Forest, grow_classifier, grow_uplift};
}

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Matrix<'py> = PyReadonlyArray2<'py, f64>;

/// An array with a line for each column.
fn columns_of<'a>(matrix: &'a Matrix) -> PyResult<Columns<'a>> {
    // `as_slice` alone would accept Fortran order, and so transpose it.
    if !matrix.is_c_contiguous() {
        return Err(PyValueError::new_err("the core takes arrays in C order"));
    }
    Ok(Columns { cells: matrix.as_slice()?, count: matrix.shape()[0], rows: matrix.shape()[1] })
}

fn optional<'a>(vector: &'a Option<Vector>) -> PyResult<Option<&'a [f64]>> {
    Ok(vector.as_ref().map(|given| given.as_slice()).transpose()?)
}
