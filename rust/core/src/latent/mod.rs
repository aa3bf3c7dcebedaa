//! Mixtures, factorisations, and the descent of neural networks.

pub mod descent;
pub mod mixture;
pub mod nmf;
