//! Parameter learning.

#[pyo3::pymodule(submodule)]
pub mod fit {
    use bayesuvius_core::control::Control;
    use bayesuvius_core::error::Result;
    use bayesuvius_core::fit::counts::{Codes, Columns};
    use bayesuvius_core::fit::{columns, distinct, gaussian, moments};
    use bayesuvius_core::memory;
    use numpy::{Element, IntoPyArray, PyArray1, PyReadonlyArray1, PyReadwriteArray1};
    use pyo3::prelude::*;

    use crate::runtime::run;

    type Floats<'py> = PyReadonlyArray1<'py, f64>;
    type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;
    type Family<'py> = (Vec<usize>, Floats<'py>, Option<PyReadonlyArray1<'py, i32>>);
    /// The families, and each column with its centre and scale.
    type Gaussians<'py> = (Vec<Family<'py>>, Vec<(Floats<'py>, f64, f64)>);

    #[derive(FromPyObject)]
    enum Column<'py> {
        Narrow(PyReadonlyArray1<'py, i8>),
        Wide(PyReadonlyArray1<'py, i32>),
    }

    fn optional<'a, T: Element>(
        array: &'a Option<PyReadonlyArray1<T>>,
    ) -> PyResult<Option<&'a [T]>> {
        Ok(array.as_ref().map(|array| array.as_slice()).transpose()?)
    }

    fn borrowed<'a>(columns: &'a [(Column, usize)]) -> PyResult<Vec<(Codes<'a>, usize)>> {
        let borrow = |(column, size): &'a (Column, usize)| match column {
            Column::Narrow(codes) => Ok((Codes::Narrow(codes.as_slice()?), *size)),
            Column::Wide(codes) => Ok((Codes::Wide(codes.as_slice()?), *size)),
        };
        columns.iter().map(borrow).collect()
    }

    #[pyfunction]
    fn few_values<'py>(
        values: Floats<'py>,
        most: usize,
    ) -> PyResult<Option<(Vec<f64>, Vector<'py, i8>)>> {
        let (py, values) = (values.py(), values.as_slice()?);
        let found = run(py, None, |control| {
            let mut codes = memory::filled(0, values.len() as f64, control)?;
            Ok(distinct::few_values(values, most, &mut codes).map(|found| (found, codes)))
        })?;
        Ok(found.map(|(found, codes)| (found, codes.into_pyarray(py))))
    }

    /// Both are flat arrays of one unsigned type, whose bits may stand for anything.
    #[pyfunction]
    fn transpose(matrix: &Bound<PyAny>, width: usize, out: &Bound<PyAny>) -> PyResult<()> {
        fn of<T: Element + Copy>(
            matrix: &Bound<PyAny>,
            width: usize,
            out: &Bound<PyAny>,
        ) -> PyResult<()> {
            let (cells, mut lines): (PyReadonlyArray1<T>, PyReadwriteArray1<T>) =
                (matrix.extract()?, out.extract()?);
            let (cells, lines) = (cells.as_slice()?, lines.as_slice_mut()?);
            run(out.py(), None, |control| columns::transpose(cells, width, lines, control))
        }
        match matrix.getattr("itemsize")?.extract()? {
            1 => of::<u8>(matrix, width, out),
            2 => of::<u16>(matrix, width, out),
            4 => of::<u32>(matrix, width, out),
            _ => of::<u64>(matrix, width, out),
        }
    }

    /// Three numbers for each column and its centre, end to end.
    #[pyfunction]
    fn column_sums<'py>(
        py: Python<'py>,
        given: Vec<(Floats, f64)>,
        weights: Option<Floats>,
    ) -> PyResult<Vector<'py>> {
        let given = given.iter().map(|(values, centre)| Ok((values.as_slice()?, *centre)));
        let (given, weights) = (given.collect::<PyResult<Vec<_>>>()?, optional(&weights)?);
        let found = run(py, None, |control| columns::sums(&given, weights, control))?;
        Ok(found.into_flattened().into_pyarray(py))
    }

    #[pyfunction]
    fn count<'py>(
        py: Python<'py>,
        rows: usize,
        columns: Vec<(Column, usize)>,
        weights: Option<Floats>,
        scopes: Vec<Vec<usize>>,
    ) -> PyResult<Vector<'py>> {
        let columns = Columns { rows, columns: &borrowed(&columns)?, weights: optional(&weights)? };
        Ok(run(py, None, |control| columns.count(&scopes, control))?.into_pyarray(py))
    }

    #[pyfunction]
    fn information_given_last<'py>(
        py: Python<'py>,
        rows: usize,
        columns: Vec<(Column, usize)>,
        weights: Option<Floats>,
    ) -> PyResult<Vector<'py>> {
        let columns = Columns { rows, columns: &borrowed(&columns)?, weights: optional(&weights)? };
        let label = Some("comparing columns");
        Ok(run(py, label, |control| columns.information_given_last(control))?.into_pyarray(py))
    }

    fn with_gaussians<T: Send>(
        py: Python,
        (families, columns): Gaussians,
        weights: Option<Floats>,
        noise: Option<Floats>,
        job: fn(&[gaussian::Family], &gaussian::Rows, &Control) -> Result<T>,
    ) -> PyResult<T> {
        let families = families.iter().map(|(members, regressions, cases)| {
            let (regressions, cases) = (regressions.as_slice()?, optional(cases)?);
            Ok(gaussian::Family { members: members.clone(), regressions, cases })
        });
        let families = families.collect::<PyResult<Vec<_>>>()?;
        let columns = columns.iter().map(|(values, at, by)| Ok((values.as_slice()?, *at, *by)));
        let columns = columns.collect::<PyResult<Vec<_>>>()?;
        let (weights, noise) = (optional(&weights)?, optional(&noise)?);
        let rows = gaussian::Rows { columns: &columns, weights, noise };
        run(py, None, |control| job(&families, &rows, control))
    }

    /// The moments, each row's log density, and each gap's mean or draw.
    #[pyfunction]
    fn expect_gaussians<'py>(
        py: Python<'py>,
        gaussians: Gaussians,
        weights: Option<Floats>,
        noise: Option<Floats>,
    ) -> PyResult<(Vector<'py>, Vector<'py>, Vector<'py>)> {
        let found = with_gaussians(py, gaussians, weights, noise, gaussian::expect)?;
        let vector = |numbers: Vec<f64>| numbers.into_pyarray(py);
        Ok((vector(found.moments), vector(found.log_densities), vector(found.fillings)))
    }

    #[pyfunction]
    fn sum_moments<'py>(
        py: Python<'py>,
        gaussians: Gaussians,
        weights: Option<Floats>,
    ) -> PyResult<Vector<'py>> {
        Ok(with_gaussians(py, gaussians, weights, None, moments::of_whole_rows)?.into_pyarray(py))
    }
}
