//! Mixtures, factorisations, and the descent of neural networks.

pub mod descent;
pub mod mixture;
pub mod nmf;

/// Summed in a fixed order that vectorises, so that every CPU gives the same bits.
#[inline(always)]
fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((lefts, left_rest), (rights, right_rest)) =
        (left.as_chunks::<16>(), right.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (a, b) in lefts.iter().zip(rights) {
        for lane in 0..16 {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    let rest: f64 = left_rest.iter().zip(right_rest).map(|(a, b)| a * b).sum();
    rest + fold(&lanes)
}

/// Not inlined: the compiler would otherwise narrow the loop before it to suit these additions.
#[inline(never)]
fn fold(lanes: &[f64; 16]) -> f64 {
    let four: [f64; 4] =
        std::array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]));
    (four[0] + four[2]) + (four[1] + four[3])
}

#[inline(always)]
fn add_scaled(sums: &mut [f64], scale: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += scale * value;
    }
}
