//! Evidence as codes. On most networks, looking it up in Python's dicts would take a fifth of a
//! query for one marginal, mostly in cache misses.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use rustc_hash::FxHashMap;

/// A Python object by its hash, with its number. Of two that share a hash, one is not found.
type Numbered<Key> = FxHashMap<Key, (Py<PyAny>, u32)>;

/// The code of each state of each variable: all states are numbered end to end.
#[pyclass(frozen, module = "bayesuvius._core")]
#[derive(Default)]
pub struct Codes {
    names: Numbered<isize>,
    states: Numbered<(u32, isize)>,
}

fn number(entry: Option<&(Py<PyAny>, u32)>, key: &Bound<PyAny>) -> Option<u32> {
    let (known, number) = entry?;
    (key.is(known) || key.eq(known).ok()?).then_some(*number)
}

#[pymethods]
impl Codes {
    #[new]
    fn new(variables: Vec<(Bound<PyAny>, Vec<Bound<PyAny>>)>) -> PyResult<Self> {
        let (mut codes, mut code) = (Self::default(), 0);
        let mut texts = FxHashMap::default();
        for (variable, (name, states)) in (0..).zip(variables) {
            codes.names.insert(name.hash()?, (name.unbind(), variable));
            for mut state in states {
                let hash = state.hash()?;
                if state.is_exact_instance_of::<PyString>() {
                    // One object for equal labels is likelier to be in the cache.
                    let first: &Bound<PyAny> = texts.entry(hash).or_insert_with(|| state.clone());
                    state = if first.eq(&state)? { first.clone() } else { state };
                }
                codes.states.insert((variable, hash), (state.unbind(), code));
                code += 1;
            }
        }
        Ok(codes)
    }

    /// `None`, unless the evidence is a plain dict whose names and states are all found.
    fn of<'py>(&self, evidence: &Bound<'py, PyAny>) -> Option<Bound<'py, PyList>> {
        let items = evidence.cast_exact::<PyDict>().ok()?;
        let mut codes = Vec::with_capacity(items.len());
        for (name, state) in items {
            let variable = number(self.names.get(&name.hash().ok()?), &name)?;
            codes.push(number(self.states.get(&(variable, state.hash().ok()?)), &state)?);
        }
        PyList::new(evidence.py(), codes).ok()
    }
}
