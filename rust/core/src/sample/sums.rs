//! Counts weighted samples.

use super::lanes::{LANES, outer_loop};
use super::posterior::Layout;
use super::program::{Lanes, locate};
use crate::control::Control;
use crate::error::Result;
use crate::memory;
use crate::numeric::exp;

/// Up to this many cells, a masked sum for each is faster than adding lane by lane.
const MASKED_CELLS: usize = 8;

/// Sums of the samples' weights, and of their squares.
#[derive(Default)]
pub struct Sums {
    pub cells: Vec<[f64; 2]>,
    pub total: [f64; 2],
    /// ln of the weights' unit.
    pub log_scale: f64,
    /// The samples that were drawn, whether kept or not.
    pub tries: u64,
}

impl Sums {
    pub(super) fn new(cells: f64, control: &Control) -> Result<Self> {
        let cells = memory::filled([0.0; 2], cells, control)?;
        Ok(Self { cells, log_scale: f64::MIN, ..Self::default() })
    }

    fn raise_scale(&mut self, log_scale: f64) {
        if log_scale > self.log_scale {
            let factor = (self.log_scale - log_scale).exp();
            for sums in self.cells.iter_mut().chain([&mut self.total]) {
                *sums = [sums[0] * factor, sums[1] * factor * factor];
            }
            self.log_scale = log_scale;
        }
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        self.raise_scale(other.log_scale);
        other.raise_scale(self.log_scale);
        let own = self.cells.iter_mut().chain([&mut self.total]);
        own.zip(other.cells.iter().chain([&other.total])).for_each(|(own, more)| add(own, *more));
        self.tries += other.tries;
    }

    pub(super) fn count(&mut self, lanes: &Lanes<LANES>, layout: &Layout) {
        lanes.level.vectorized(
            #[inline(always)]
            || self.add_lanes(lanes, layout),
        );
    }

    #[inline(always)]
    fn add_lanes(&mut self, lanes: &Lanes<LANES>, Layout { axes, counts }: &Layout) {
        let mut exceeded = false;
        for lane in 0..LANES {
            exceeded |= lanes.log_weights[lane] > self.log_scale;
        }
        if exceeded {
            self.raise_scale(lanes.log_weights.iter().copied().fold(f64::MIN, f64::max));
        }
        let mut weights = lanes.log_weights;
        for lane in 0..LANES {
            weights[lane] = exp(weights[lane] - self.log_scale);
        }
        add(&mut self.total, masked_sums(&weights, &[0; LANES], 0));
        let mut first = 0;
        for (group, &count) in counts.iter().enumerate() {
            let (found, cells) =
                (locate(&lanes.states, &axes[group]), &mut self.cells[first..][..count]);
            if count <= MASKED_CELLS {
                // As wide as the weights, so that one comparison masks one vector of them.
                let mut wide = [0; LANES];
                for lane in 0..LANES {
                    wide[lane] = u64::from(found[lane]);
                }
                let found = std::hint::black_box(&wide);
                for (cell, sums) in cells.iter_mut().enumerate() {
                    add(sums, masked_sums(&weights, found, cell as u64));
                }
            } else {
                for lane in 0..LANES {
                    add(
                        &mut cells[found[lane] as usize],
                        [weights[lane], weights[lane] * weights[lane]],
                    );
                }
            }
            first += count;
        }
    }
}

#[inline(always)]
fn add(sums: &mut [f64; 2], more: [f64; 2]) {
    *sums = [sums[0] + more[0], sums[1] + more[1]];
}

#[inline(always)]
fn masked_sums(weights: &[f64; LANES], found: &[u64; LANES], cell: u64) -> [f64; 2] {
    let (mut sums, mut squares) = ([0.0; 8], [0.0; 8]);
    let (weights, found) = (weights.as_chunks::<8>().0, found.as_chunks::<8>().0);
    for part in 0..LANES / 8 {
        let (weights, found) = (&weights[part], &found[part]);
        for lane in 0..8 {
            let mask = u64::from(found[lane] == cell).wrapping_neg();
            let weight = f64::from_bits(weights[lane].to_bits() & mask);
            sums[lane] += weight;
            squares[lane] += weight * weight;
        }
        outer_loop();
    }
    [total(sums), total(squares)]
}

#[inline(always)]
fn total(parts: [f64; 8]) -> f64 {
    // Hidden from the compiler, which would pair the two totals and so take the lanes one by one.
    let [a, b, c, d, e, f, g, h] = std::hint::black_box(parts);
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}
