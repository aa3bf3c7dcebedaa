//! The moments of linear-Gaussian nodes where there are no gaps, a column at a time.

use super::gaussian::{Family, Rows};
use crate::control::Control;
use crate::error::Result;
use crate::memory;
use crate::numeric::dot;
use crate::simd::{Level, Simd, WithSimd};

const BLOCK: usize = 512;
/// Up to this many cases, a vectorised pass for each beats one pass that scatters.
const FEW_CASES: usize = 6;
const PARALLEL_WORK: usize = 100_000;

/// As [`Expectation::moments`](super::gaussian::Expectation), whatever the regressions are.
pub fn of_whole_rows(families: &[Family], rows: &Rows, control: &Control) -> Result<Vec<f64>> {
    let cells: usize = families.iter().map(Family::moments).sum();
    let mut moments = memory::filled(0.0, cells as f64, control)?;
    let mut rest = &mut moments[..];
    let mut tasks: Vec<_> = (families.iter())
        .map(|family| (family, rest.split_off_mut(..family.moments()).expect("the sizes add up")))
        .collect();
    let work = rows.count() * families.len();
    let together = if work < PARALLEL_WORK { families.len() } else { 1 };
    control.for_each(tasks.chunks_mut(together), Vec::new, |lines, tasks, control| {
        tasks.iter_mut().try_for_each(|(family, moments)| {
            Level::current().run(Sum { family, rows, lines, moments, control })
        })
    })?;
    Ok(moments)
}

struct Sum<'a, 'b> {
    family: &'a Family<'a>,
    rows: &'a Rows<'a>,
    /// A block's ones, and then its standardised members.
    lines: &'a mut Vec<[f64; BLOCK]>,
    moments: &'a mut [f64],
    control: &'a Control<'b>,
}

impl WithSimd for Sum<'_, '_> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Result<()> {
        let Self { family, rows, lines, moments, control } = self;
        let (width, mut weighted) = (family.width(), [0.0; BLOCK]);
        lines.resize(width, [1.0; BLOCK]);
        for start in (0..rows.count()).step_by(BLOCK) {
            let block = start..rows.count().min(start + BLOCK);
            for (line, &member) in lines[1..].iter_mut().zip(&family.members) {
                let (values, centre, scale) = rows.columns[member];
                for (cell, value) in line.iter_mut().zip(&values[block.clone()]) {
                    *cell = (value - centre) * scale.recip();
                }
            }
            let weights = rows.weights.map_or(&[1.0; BLOCK][..block.len()], |w| &w[block.clone()]);
            let cases = family.cases.map_or(&[0; BLOCK][..], |cases| &cases[block.clone()]);
            // The end of the last block is left over from earlier rows.
            weighted[block.len()..].fill(0.0);
            for (first, line) in lines.iter().enumerate() {
                if moments.len() > FEW_CASES * width * width {
                    for (row, (&case, weight)) in cases.iter().zip(weights).enumerate() {
                        let Ok(case) = usize::try_from(case) else { continue };
                        let sums = &mut moments[(case * width + first) * width..][..=first];
                        for (sum, other) in sums.iter_mut().zip(&*lines) {
                            *sum += weight * line[row] * other[row];
                        }
                    }
                    continue;
                }
                for (wanted, square) in (0..).zip(moments.chunks_mut(width * width)) {
                    let terms = line.iter().zip(weights).zip(cases);
                    for (cell, ((value, weight), &case)) in weighted.iter_mut().zip(terms) {
                        *cell = value * weight * f64::from(case == wanted);
                    }
                    for (sum, other) in square[first * width..][..=first].iter_mut().zip(&*lines) {
                        *sum += dot(&weighted, other);
                    }
                }
            }
            control.advance(BLOCK * width * width)?;
        }
        Ok(())
    }
}
