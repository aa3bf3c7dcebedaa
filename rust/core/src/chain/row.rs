//! Short vectors, padded to a width that the compiler knows, so that they live in SIMD registers.
//!
//! No multiplication is fused with an addition, so every instruction set gives the same bits.

/// Longer vectors are worked through in tiles of this many cells.
pub const TILE: usize = 32;

/// Sets each of the first `count` cells to `combine(cell, other's cell)`.
#[inline(always)]
pub fn merge(cells: &mut [f64], other: &[f64], count: usize, combine: impl Fn(f64, f64) -> f64) {
    let (cells, other) = (&mut cells[..count], &other[..count]);
    for index in 0..count {
        cells[index] = combine(cells[index], other[index]);
    }
}

pub trait Row: AsRef<[f64]> + AsMut<[f64]> + Clone {
    /// Zero where it is known only at run time.
    const WIDTH: usize;

    fn filled(value: f64, width: usize) -> Self;

    /// Takes over the cells of `other`, which is left with arbitrary ones.
    fn take(&mut self, other: &mut Self);

    /// The width of a row for this many numbers, as a constant if it can be one.
    #[inline(always)]
    fn width(count: usize) -> usize {
        if Self::WIDTH == 0 { count.next_multiple_of(TILE) } else { Self::WIDTH }
    }

    /// The same number, as a constant for the narrow rows that have no padding.
    #[inline(always)]
    fn count(count: usize) -> usize {
        if (1..=4).contains(&Self::WIDTH) { Self::WIDTH } else { count }
    }

    #[inline(always)]
    fn zeros(count: usize) -> Self {
        Self::filled(0.0, Self::width(count))
    }

    /// Sets each cell to `combine(cell, other's cell)`. A row of no fixed width may be the longer.
    #[inline(always)]
    fn merge(&mut self, other: &[f64], combine: impl Fn(f64, f64) -> f64) {
        let cells = self.as_mut();
        let count = if Self::WIDTH == 0 { cells.len().min(other.len()) } else { Self::WIDTH };
        merge(cells, other, count, combine);
    }

    #[inline(always)]
    fn add_scaled(&mut self, scale: f64, other: &[f64]) {
        self.merge(other, |cell, other| cell + scale * other);
    }

    #[inline(always)]
    fn scale(&mut self, factor: f64) {
        for cell in self.as_mut() {
            *cell *= factor;
        }
    }

    #[inline(always)]
    fn sum(&self) -> f64 {
        let (fours, rest) = self.as_ref().as_chunks::<4>();
        let Some((&first, others)) = fours.split_first() else { return rest.iter().sum() };
        let mut sums = first;
        for four in others {
            sums.merge(four, |sum, cell| sum + cell);
        }
        (sums[0] + sums[2]) + (sums[1] + sums[3])
    }
}

impl<const WIDTH: usize> Row for [f64; WIDTH] {
    const WIDTH: usize = WIDTH;

    #[inline(always)]
    fn filled(value: f64, _: usize) -> Self {
        [value; WIDTH]
    }

    #[inline(always)]
    fn take(&mut self, other: &mut Self) {
        *self = *other;
    }
}

impl Row for Vec<f64> {
    const WIDTH: usize = 0;

    #[inline(always)]
    fn filled(value: f64, width: usize) -> Self {
        vec![value; width]
    }

    #[inline(always)]
    fn take(&mut self, other: &mut Self) {
        std::mem::swap(self, other);
    }
}

/// The width of the row that [`with_row`] picks for this many numbers.
pub fn padded(count: usize) -> usize {
    match count {
        2..=4 => count,
        ..=16 => count.next_multiple_of(8),
        _ => count.next_multiple_of(TILE),
    }
}

/// Evaluates `$body` with the CPU's widest instructions, and `$row` a type for `$count` numbers.
/// Only what is inlined into the body is compiled for them.
macro_rules! with_row {
    ($count:expr, $row:ident => $body:expr) => {
        $crate::chain::row::with_row!($count, [2, 3, 4, 8, 16], $row => $body)
    };
    ($count:expr, [$($width:literal),*], $row:ident => $body:expr) => {{

        match $crate::chain::row::padded($count) {
            $($width => {
                type $row = [f64; $width];
                $crate::simd::vectorized(#[inline(always)] || $body)
            })*
            _ => {
                type $row = Vec<f64>;
                $crate::simd::vectorized(#[inline(always)] || $body)
            }
        }
    }};
}
pub(super) use with_row;
