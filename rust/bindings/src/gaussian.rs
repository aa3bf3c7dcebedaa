//! Linear-Gaussian networks.

#[pyo3::pymodule(submodule)]
pub mod gaussian {
    use bayesuvius_core::gaussian::{self, Cases, Question, mixing};
    use numpy::{PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadwriteArray1};
    use pyo3::prelude::*;

    use crate::arrays::{Array, build, cells};
    use crate::runtime::run;

    type Numbers = Vec<u32>;

    #[derive(FromPyObject)]
    enum Values<'py> {
        Row(Array<'py>),
        Columns(Vec<PyReadonlyArray1<'py, f64>>),
    }

    impl Values<'_> {
        fn columns(&self) -> PyResult<Vec<&[f64]>> {
            match self {
                Self::Row(row) => Ok(cells(row)?.chunks(1).collect()),
                Self::Columns(all) => all.iter().map(|own| Ok(own.as_slice()?)).collect(),
            }
        }
    }

    /// Overwrites the logarithms with weights, and returns each row's log-total.
    #[pyfunction]
    fn weigh_cases<'py>(
        mut logarithms: PyReadwriteArray1<f64>,
        counts: PyReadonlyArray1<'py, isize>,
    ) -> PyResult<Array<'py>> {
        let (py, cases, counts) = (counts.py(), logarithms.as_slice_mut()?, counts.as_slice()?);
        build(py, &[counts.len()], |out| {
            mixing::weigh(cases, counts, out);
            Ok(())
        })
    }

    /// `lines` are flat, with a value for each case. The result has a line for each of them.
    #[pyfunction]
    fn average_cases<'py>(
        lines: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
        counts: PyReadonlyArray1<'py, isize>,
    ) -> PyResult<Array<'py>> {
        let (py, weights, counts) = (counts.py(), weights.as_slice()?, counts.as_slice()?);
        let lines = lines.as_slice()?.chunks(weights.len());
        build(py, &[lines.len(), counts.len()], |out| {
            for (line, means) in lines.zip(out.chunks_mut(counts.len())) {
                mixing::average(line, weights, counts, means);
            }
            Ok(())
        })
    }

    #[pyclass(frozen, module = "bayesuvius._core.gaussian")]
    struct Network(gaussian::Network);

    #[pymethods]
    impl Network {
        #[new]
        fn new(
            parents: Vec<Vec<u32>>,
            given: Vec<Vec<(u32, u32)>>,
            parameters: Vec<Array>,
        ) -> PyResult<Self> {
            let parameters = parameters.iter().map(cells).collect::<PyResult<Vec<_>>>()?;
            let (parents, given) = (parents.into_iter().collect(), given.into_iter().collect());
            Ok(Self(gaussian::Network::new(parents, given, &parameters)))
        }

        fn components(&self, nodes: Vec<u32>, observed: Vec<u32>) -> Vec<u32> {
            self.0.components(&nodes, &observed)
        }

        /// The question is the fields of `Question` in order.
        /// The cases are their rows, the observed with values, and the discrete with states.
        fn answer<'py>(
            &self,
            py: Python<'py>,
            question: (Numbers, Numbers, bool, bool, bool, Option<Array>),
            cases: (Bound<PyArrayDyn<u32>>, Numbers, Values, Numbers, Bound<PyArrayDyn<i32>>),
            progress: bool,
        ) -> PyResult<Bound<'py, PyArray1<f64>>> {
            let (nodes, targets, variances, density, joint, noise) = &question;
            let (rows, observed, values, discrete, states) = &cases;
            let question = Question {
                nodes,
                targets,
                variances: *variances,
                density: *density,
                joint: *joint,
                noise: noise.as_ref().map(cells).transpose()?,
            };
            let cases = Cases {
                rows: cells(rows)?,
                observed,
                values: &values.columns()?,
                discrete,
                states: cells(states)?,
            };
            let found = run(py, progress.then_some("Gaussian inference"), |control| {
                gaussian::answer(&self.0, &question, &cases, control)
            })?;
            Ok(PyArray1::from_vec(py, found))
        }
    }
}
