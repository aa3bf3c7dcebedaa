//! The passes over rows that fitting parameters needs.

pub mod columns;
pub mod counts;
pub mod distinct;
pub mod gaussian;
pub mod moments;
