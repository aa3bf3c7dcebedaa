//! One step of gradient descent, in one pass over the weights.

use crate::simd::{Level, Simd, WithSimd};

/// Smaller sums are dropped: a dead unit's would decay into subnormal numbers, which are slow.
const NEGLIGIBLE: f64 = 1e-200;

pub struct Step {
    pub rate: f64,
    pub momentum: f64,
    /// What the weights are first multiplied by.
    pub kept: f64,
    /// For Adam (Kingma and Ba, 2015): the momentum of the squares, and what is added to their root.
    pub adam: Option<(f64, f64)>,
}

/// Some weights with their decaying sums of gradients and of squares, and the new gradient.
pub struct Weights<'a> {
    pub values: &'a mut [f64],
    pub sums: &'a mut [f64],
    pub squares: &'a mut [f64],
    pub gradient: &'a [f64],
}

pub fn descend(weights: Weights, step: &Step) {
    Level::current().run(Descent(weights, step));
}

struct Descent<'a>(Weights<'a>, &'a Step);

impl WithSimd for Descent<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self(Weights { values, sums, squares, gradient }, step) = self;
        let &Step { rate, momentum, kept, adam } = step;
        let (memory, floor) = adam.unwrap_or_default();
        let flushed = |sum: f64| if sum.abs() < NEGLIGIBLE { 0.0 } else { sum };
        for (((value, sum), square), slope) in
            values.iter_mut().zip(sums).zip(squares).zip(gradient)
        {
            *sum = flushed(*sum * momentum + slope);
            let mut direction = *sum;
            if adam.is_some() {
                *square = flushed(*square * memory + slope * slope);
                direction /= square.sqrt() + floor;
            }
            *value = *value * kept - rate * direction;
        }
    }
}
