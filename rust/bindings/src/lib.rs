//! `bayesuvius._core`: conversions between Python and the core, and nothing else.

mod approx;
mod arrays;
mod causal;
mod codes;
mod coding;
mod effects;
mod engine;
mod factor;
mod fit;
mod formats;
mod gaussian;
mod graph;
mod latent;
mod layout;
mod learn;
mod logic;
mod runtime;
mod sample;
mod temporal;
mod xml;

#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python fixes the name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::codes::Codes;
    #[pymodule_export]
    use crate::engine::{Engine, split_factors};
    #[pymodule_export]
    use crate::factor::{contract, first_invalid, rescale_rows};
    #[pymodule_export]
    use crate::formats::{decode, read_bif, read_net, read_uai, read_uai_evidence};
    #[pymodule_export]
    use crate::graph::Graph;
    #[pymodule_export]
    use crate::runtime::{
        memory_limit, set_alone, set_memory_limit, set_simd, set_threads, simd, simd_levels,
        threads,
    };
    #[pymodule_export]
    use crate::xml::{Element, read_xml};
    #[pymodule_export]
    use crate::{
        approx::approx, causal::causal, coding::coding, effects::effects, fit::fit,
        gaussian::gaussian, latent::latent, layout::layout, learn::learn, logic::logic,
        sample::sample, temporal::temporal,
    };

    /// Makes each submodule importable by its dotted name.
    #[pymodule_init]
    fn register(core: &Bound<PyModule>) -> PyResult<()> {
        let modules = core.py().import("sys")?.getattr("modules")?;
        let mut submodules =
            core.dict().iter().filter(|(_, item)| item.is_instance_of::<PyModule>());
        submodules.try_for_each(|(name, module)| {
            modules.set_item(format!("bayesuvius._core.{name}"), module)
        })
    }
}
