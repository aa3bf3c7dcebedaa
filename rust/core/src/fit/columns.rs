//! Passes over whole numeric columns. Memory sets their pace, so they take every thread.

use crate::control::Control;
use crate::error::Result;
use crate::numeric::{LANES, sum_over};
use crate::simd::vectorized;

/// A block of this many cells stays in the nearest cache.
const BLOCK: usize = 256 * LANES;
/// Fewer cells than this are not worth waking a thread for.
const CELLS_PER_TASK: usize = 1 << 18;

/// Writes the columns of a matrix that is `width` wide, end to end.
pub fn transpose<T: Copy + Send + Sync>(
    matrix: &[T],
    width: usize,
    out: &mut [T],
    control: &Control,
) -> Result<()> {
    if matrix.is_empty() {
        return Ok(());
    }
    let (rows, height) = (matrix.len() / width, (CELLS_PER_TASK / width).max(256));
    let mut lines: Vec<_> = out.chunks_mut(rows).map(|line| line.chunks_mut(height)).collect();
    let tasks = matrix
        .chunks(height * width)
        .map(|part| (part, lines.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>()));
    control.for_each(
        tasks,
        || (),
        |_, (part, mut lines), control| {
            let height = (BLOCK / width).max(16);
            for (index, block) in part.chunks(height * width).enumerate() {
                for (column, line) in lines.iter_mut().enumerate() {
                    let cells = line[index * height..].iter_mut().zip(block.chunks_exact(width));
                    cells.for_each(|(cell, row)| *cell = row[column]);
                }
                control.advance(block.len())?;
            }
            Ok(())
        },
    )
}

/// For each column and its centre: how many values it has, and the sums of their distances and of
/// the squares of those. Gaps and rows of no weight are left out.
pub fn sums(
    columns: &[(&[f64], f64)],
    weights: Option<&[f64]>,
    control: &Control,
) -> Result<Vec<[f64; 3]>> {
    let mut found = vec![[0.0; 3]; columns.len()];
    let together = CELLS_PER_TASK / columns.first().map_or(1, |(values, _)| values.len() + 1) + 1;
    let tasks = columns.chunks(together).zip(found.chunks_mut(together));
    control.for_each(
        tasks,
        || (),
        |_, (columns, found), control| {
            for (&(values, centre), sums) in columns.iter().zip(found) {
                for (index, block) in values.chunks(BLOCK).enumerate() {
                    let weights = weights.map_or(&[1.0; BLOCK][..], |all| &all[index * BLOCK..]);
                    vectorized(
                        #[inline(always)]
                        || {
                            let counted = |value: f64, weight: f64, term: f64| {
                                if !value.is_nan() & (weight > 0.0) { term } else { 0.0 }
                            };
                            sums[0] += sum_over(block, weights, |x, w| counted(x, w, 1.0));
                            sums[1] += sum_over(block, weights, |x, w| counted(x, w, x - centre));
                            sums[2] += sum_over(block, weights, |x, w| {
                                counted(x, w, (x - centre).powi(2))
                            });
                        },
                    );
                    control.advance(block.len())?;
                }
            }
            Ok(())
        },
    )?;
    Ok(found)
}
