//! Arithmetic on many samples at once, in plain loops that the compiler vectorises. Every
//! instruction set gives the same bits.
//!
//! Loops over lanes go by index: an iterator's adaptors are not sure to be inlined into code for
//! another instruction set.

use rand::Rng as _;

use crate::numeric::{exp, ln};
use crate::rng::stream;

/// Independent samples are drawn this many at a time.
pub const LANES: usize = 64;
/// Uniform draws are whole numbers below this, so that a threshold can mean "never".
pub const CERTAIN: f64 = (1u32 << 31) as f64;

/// Marks a loop whose body is a loop over lanes. The compiler would unroll that, and vectorise this
/// one in its place, which is several times slower.
#[inline(always)]
pub fn outer_loop() {
    std::hint::black_box(());
}

/// A generator for each lane (xoshiro128++: Blackman and Vigna, 2021).
#[repr(align(64))]
pub struct Uniforms<const N: usize>([[u32; N]; 4]);

impl<const N: usize> Uniforms<N> {
    pub fn new(seed: u64, block: u64) -> Self {
        let mut source = stream(seed, block);
        Self(std::array::from_fn(|_| std::array::from_fn(|_| source.next_u32())))
    }

    #[inline(always)]
    pub fn whole(&mut self) -> [u32; N] {
        let ([a, b, c, d], mut drawn) = (&mut self.0, [0; N]);
        for lane in 0..N {
            drawn[lane] = a[lane].wrapping_add(d[lane]).rotate_left(7).wrapping_add(a[lane]) >> 1;
            let shifted = b[lane] << 9;
            c[lane] ^= a[lane];
            d[lane] ^= b[lane];
            b[lane] ^= c[lane];
            a[lane] ^= d[lane];
            c[lane] ^= shifted;
            d[lane] = d[lane].rotate_left(11);
        }
        drawn
    }

    /// Strictly between zero and one.
    #[inline(always)]
    pub fn fractions(&mut self) -> [f64; N] {
        let (whole, mut drawn) = (self.whole(), [0.0; N]);
        for lane in 0..N {
            drawn[lane] = (f64::from(whole[lane] as i32) + 0.5) / CERTAIN;
        }
        drawn
    }
}

/// Reads with a clamp in place of a bounds check, which would keep a loop from vectorising.
#[derive(Clone, Copy)]
pub struct Lookup<'a, T> {
    cells: &'a [T],
    last: u32,
}

impl<'a, T: Copy> Lookup<'a, T> {
    #[inline(always)]
    pub fn new(cells: &'a [T]) -> Self {
        assert!(!cells.is_empty());
        Self { cells, last: (cells.len() - 1).min(i32::MAX as usize) as u32 }
    }

    #[inline(always)]
    pub fn at(self, index: u32) -> T {
        // SAFETY: `last` is inside the slice.
        unsafe { *self.cells.get_unchecked(index.min(self.last) as usize) }
    }
}

/// Takes a row of log weights for each state, and leaves running sums of the weights, each column
/// scaled by its largest. `log_totals` gets ln of each column's unscaled sum.
#[inline(always)]
pub fn accumulate(rows: &mut [f64], log_totals: &mut [f64]) {
    let width = log_totals.len();
    // Finite, so that a column of zeros gives no NaN.
    log_totals.fill(f64::MIN);
    for start in 0..rows.len() / width {
        let row = &rows[start * width..][..width];
        for column in 0..width {
            let top = log_totals[column];
            log_totals[column] = if row[column] > top { row[column] } else { top };
        }
    }
    let (mut before, mut rest) = rows.split_at_mut(width);
    for column in 0..width {
        before[column] = exp(before[column] - log_totals[column]);
    }
    while let Some((row, after)) = rest.split_at_mut_checked(width) {
        for column in 0..width {
            row[column] = before[column] + exp(row[column] - log_totals[column]);
        }
        (before, rest) = (row, after);
    }
    for column in 0..width {
        log_totals[column] += ln(before[column]);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn each_lane_is_the_published_generator() {
        let mut uniforms = Uniforms::<4>::new(1, 2);
        let words = uniforms.0.map(|lanes| lanes[3].to_le_bytes());
        let seed = words.as_flattened().try_into().unwrap();
        let mut reference = rand_xoshiro::Xoshiro128PlusPlus::from_seed(seed);
        (0..100).for_each(|_| assert_eq!(uniforms.whole()[3], reference.next_u32() >> 1));
    }
}
