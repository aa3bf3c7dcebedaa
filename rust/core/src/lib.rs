//! The numerical core of bayesuvius: integers and slices, with no names and no Python.
//!
//! Each group of modules uses only the groups above it.

pub mod control;
pub mod error;
pub mod lists;
pub mod log_product;
pub mod memory;
pub mod numeric;
pub mod rng;
pub mod simd;

pub mod factor;
pub mod graph;

pub mod model;
pub mod plan;

pub mod exact;

pub mod approx;
pub mod fit;
pub mod gaussian;
pub mod learn;
pub mod regression;
pub mod sample;
pub mod tree;

pub mod bdd;
pub mod chain;
pub mod coding;
pub mod latent;
