//! Arithmetic on some of the cells of many rows, a window at a time. A window has a width that
//! the compiler knows and that fits in registers, however wide the rows are.

use std::ops::Range;

use crate::chain::row::Row;

/// Windows start and end at multiples of this.
pub const GRAIN: usize = 8;
const WIDEST: usize = 4 * GRAIN;

/// Such a row has one window, from its start: choosing others would cost more than it saves.
#[inline(always)]
pub fn is_narrow<R: Row>() -> bool {
    (1..=WIDEST).contains(&R::WIDTH)
}

/// Evaluates `$body` for windows that cover `$cells`, from the last to the first.
macro_rules! for_windows {
    ($row:ty, $cells:expr, $start:ident, $width:ident => $body:expr) => {{
        let cells: Range<usize> = $cells;
        if is_narrow::<$row>() {
            let $start = 0;
            if <$row>::WIDTH > GRAIN && cells.end <= <$row>::WIDTH / 2 {
                for_windows!(<$row>::WIDTH / 2, [8, 16], $width => $body)
            } else {
                for_windows!(<$row>::WIDTH, [4, 8, 16, 32], $width => $body)
            }
        } else {
            let (first, mut end) = (cells.start / GRAIN * GRAIN, cells.end.next_multiple_of(GRAIN));
            while first < end {
                let $start = end.saturating_sub(WIDEST).max(first);
                for_windows!(end - $start, [8, 16, 24, 32], $width => $body);
                end = $start;
            }
        }
    }};
    ($count:expr, [$($each:literal),*], $width:ident => $body:expr) => {
        match $count {
            $($each => {
                const $width: usize = $each;
                $body
            })*
            _ => unreachable!(),
        }
    };
}

/// Writes `Σ scale × row` into at least these cells of `out`.
#[inline(always)]
pub fn weighted_sum<'a, R: Row + 'a>(
    terms: impl Iterator<Item = (f64, &'a R)> + Clone,
    cells: Range<usize>,
    out: &mut R,
) {
    for_windows!(R, cells, start, WIDTH => {
        let mut sums = [0.0; WIDTH];
        for (scale, row) in terms.clone() {
            if matters::<R>(scale) {
                sums.add_scaled(scale, &row.as_ref()[start..]);
            }
        }
        out.as_mut()[start..][..WIDTH].copy_from_slice(&sums);
    })
}

#[inline(always)]
pub fn divide<R: Row>(row: &mut R, cells: Range<usize>, divisor: f64) {
    for_windows!(R, cells, start, WIDTH => {
        for cell in &mut row.as_mut()[start..][..WIDTH] {
            *cell /= divisor;
        }
    })
}

/// Takes from each row its cell at `pivot` times `slopes`, in at least these cells. The pivot
/// changes too if it is among them, so it may only be the first.
#[inline(always)]
pub fn subtract<R: Row>(rows: &mut [impl AsMut<R>], pivot: usize, slopes: &R, cells: Range<usize>) {
    for_windows!(R, cells, start, WIDTH => {
        let mut own = [0.0; WIDTH];
        own.copy_from_slice(&slopes.as_ref()[start..][..WIDTH]);
        for row in rows.iter_mut() {
            let row = row.as_mut().as_mut();
            let scale = -row[pivot];
            if matters::<R>(scale) {
                // Through a copy, which the compiler knows to overlap nothing, and so vectorises.
                let (window, mut copy) = (&mut row[start..][..WIDTH], [0.0; WIDTH]);
                copy.copy_from_slice(window);
                copy.add_scaled(scale, &own);
                window.copy_from_slice(&copy);
            }
        }
    })
}

/// Triangular sources have many zeros, which only a wide row gains by passing over.
#[inline(always)]
fn matters<R: Row>(scale: f64) -> bool {
    is_narrow::<R>() || scale != 0.0
}
