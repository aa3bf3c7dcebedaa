//! The loops over rows that regressions need. Their small dense algebra is left to LAPACK.

mod groups;
mod neighbours;
mod products;
mod simplex;
pub mod strata;

pub use groups::{Groups, absorb, group_sums};
pub use neighbours::neighbour_residuals;
pub use products::{squared_lengths, weighted_gram};
pub use simplex::nearest_mixes;

/// A table of numbers, stored one column after another.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub cells: &'a [f64],
    pub count: usize,
    pub rows: usize,
}

impl<'a> Columns<'a> {
    #[inline(always)]
    pub fn column(&self, index: usize) -> &'a [f64] {
        &self.cells[index * self.rows..][..self.rows]
    }
}
