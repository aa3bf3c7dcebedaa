//! The loops of mixtures, factorisations and neural networks.

#[pyo3::pymodule(submodule)]
pub mod latent {
    use bayesuvius_core::latent::descent::{self, Step, Weights};
    use bayesuvius_core::latent::mixture::{self, Components, Wanted};
    use bayesuvius_core::latent::nmf::{self, Divergence, Sparse};
    use numpy::{PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadwriteArray1, PyUntypedArrayMethods};
    use pyo3::prelude::*;

    use crate::arrays::{Array, build, cells};
    use crate::runtime::run;

    /// The components are the fields of `Components` in order.
    #[pyfunction]
    fn mixture_pass<'py>(
        py: Python<'py>,
        columns: Array,
        components: (Array, Array, Array),
        wanted: &str,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (offsets, means, whiteners) =
            (cells(&components.0)?, cells(&components.1)?, cells(&components.2)?);
        let (columns, components) = (cells(&columns)?, Components { offsets, means, whiteners });
        let wanted = match wanted {
            "scores" => Wanted::Scores,
            "nearest" => Wanted::Nearest,
            _ => Wanted::Sums,
        };
        let found = run(py, None, |control| mixture::pass(columns, &components, wanted, control))?;
        Ok(PyArray1::from_vec(py, found))
    }

    /// `sums` has those of the gradients, and then of their squares. The gradient comes in pieces,
    /// and the step is the fields of `Step` in order.
    #[pyfunction]
    fn descend_gradient(
        mut weights: PyReadwriteArray1<f64>,
        mut sums: PyReadwriteArray1<f64>,
        gradient: Vec<PyReadonlyArray1<f64>>,
        step: (f64, f64, f64, Option<(f64, f64)>),
    ) -> PyResult<()> {
        let (values, (rate, momentum, kept, adam)) = (weights.as_slice_mut()?, step);
        let (sums, squares) = sums.as_slice_mut()?.split_at_mut(values.len());
        gradient.iter().try_fold(0, |start, piece| {
            let (values, gradient) = (&mut values[start..], piece.as_slice()?);
            let (sums, squares) = (&mut sums[start..], &mut squares[start..]);
            let step = Step { rate, momentum, kept, adam };
            descent::descend(Weights { values, sums, squares, gradient }, &step);
            PyResult::Ok(start + gradient.len())
        })?;
        Ok(())
    }

    #[pyfunction]
    fn descend_squares<'py>(
        py: Python<'py>,
        factor: Array,
        gram: Array,
        cross: Array,
        sweeps: usize,
    ) -> PyResult<Array<'py>> {
        let (gram, cross) = (cells(&gram)?, cells(&cross)?);
        build(py, factor.shape(), |out| {
            out.copy_from_slice(cells(&factor)?);
            run(py, None, |control| nmf::descend_squares(out, gram, cross, sweeps, control))
        })
    }

    /// The data is the fields of `Sparse` in order.
    #[pyfunction]
    fn descend_divergence<'py>(
        py: Python<'py>,
        factor: Array,
        held: Array,
        data: (Bound<PyArrayDyn<u64>>, Bound<PyArrayDyn<u32>>, Array),
        newton: bool,
        measured: bool,
    ) -> PyResult<(Array<'py>, f64)> {
        let data =
            Sparse { starts: cells(&data.0)?, columns: cells(&data.1)?, values: cells(&data.2)? };
        let (held, rank, how) = (cells(&held)?, factor.shape()[1], Divergence { newton, measured });
        let mut sum = 0.0;
        let improved = build(py, factor.shape(), |out| {
            out.copy_from_slice(cells(&factor)?);
            sum = run(py, None, |control| {
                nmf::descend_divergence(out, held, rank, &data, how, control)
            })?;
            Ok(())
        })?;
        Ok((improved, sum))
    }
}
