//! Arithmetic in plain loops that vectorise once inlined. The order of the operations is fixed,
//! so every instruction set gives the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// How many sums run side by side.
pub const LANES: usize = 16;

#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    sum_over(left, right, |a, b| a * b)
}

/// As far as the shorter slice goes.
#[inline(always)]
pub fn sum_over(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let count = left.len().min(right.len());
    let ((lefts, left_rest), (rights, right_rest)) =
        (left[..count].as_chunks::<LANES>(), right[..count].as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in lefts.iter().zip(rights) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let whole = if lefts.is_empty() { 0.0 } else { fold(lanes) };
    whole + left_rest.iter().zip(right_rest).map(|(&a, &b)| term(a, b)).sum::<f64>()
}

/// The sum of a loop's lanes. Their opaque copy is what makes the compiler vectorise that loop: it
/// would otherwise keep each lane apart, to suit these additions.
#[inline(always)]
pub fn fold(lanes: [f64; LANES]) -> f64 {
    let lanes = std::hint::black_box(lanes);
    let four: [f64; 4] =
        std::array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]));
    (four[0] + four[2]) + (four[1] + four[3])
}

#[inline(always)]
pub fn add_scaled(sums: &mut [f64], scale: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += scale * value;
    }
}

/// For `x` of at most 700, to a relative error of 1e-11. Below -700 it is zero.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    exp_series::<5>(x)
}

/// The same, to the last digit or two.
#[inline(always)]
pub fn precise_exp(x: f64) -> f64 {
    exp_series::<7>(x)
}

/// With this many pairs of Taylor's terms.
#[inline(always)]
fn exp_series<const PAIRS: usize>(x: f64) -> f64 {
    // Adding this rounds to an integer, and leaves it in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    // ln 2 in two parts, the first so short that its multiples are exact (Cody and Waite, 1980).
    const PARTS: [f64; 2] = [0.693_359_375, -2.121_944_400_546_905_8e-4];
    const TAYLOR: [f64; 14] = {
        let (mut terms, mut power) = ([1.0; 14], 1);
        while power < 14 {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let shifted = x * LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let rest = (x - twos * PARTS[0]) - twos * PARTS[1];
    let (square, mut even, mut odd) = (rest * rest, TAYLOR[2 * PAIRS - 2], TAYLOR[2 * PAIRS - 1]);
    for pair in 2..PAIRS + 1 {
        even = even * square + TAYLOR[2 * (PAIRS - pair)];
        odd = odd * square + TAYLOR[2 * (PAIRS - pair) + 1];
    }
    let series = even + odd * rest;
    let value = f64::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 52));
    if x > -700.0 { value } else { 0.0 }
}

/// For zero and normal positive numbers, to an absolute error of 1e-12.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64 >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub((exponent as u64) << 52));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = 2.0 / 13.0;
    for odd in [11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * (ratio * ratio) + 2.0 / odd;
    }
    let log = f64::from(exponent as i32) * LN_2 + series * ratio;
    if x > 0.0 { log } else { f64::NEG_INFINITY }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for x in (-69_900..69_900).map(|step| f64::from(step) * 0.010_003) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-11, "{x}");
            assert!((precise_exp(x) / x.exp() - 1.0).abs() < 1e-15, "{x}");
            assert!((ln(x.exp()) - x).abs() < 1e-12, "{x}");
        }
        assert_eq!((exp(0.0), exp(f64::NEG_INFINITY)), (1.0, 0.0));
        assert_eq!((ln(1.0), ln(0.0)), (0.0, f64::NEG_INFINITY));
    }

    #[test]
    fn dot_covers_whole_vectors_and_the_rest() {
        let values: Vec<f64> = (1..=50).map(f64::from).collect();
        for count in [0, 5, 15, 16, 37, 50] {
            let squares = count * (count + 1) * (2 * count + 1) / 6;
            assert_eq!(dot(&values, &values[..count]), squares as f64);
        }
    }
}
