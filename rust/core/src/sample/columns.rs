//! Where samples are written.

use super::program::Lanes;

/// A column of whole numbers for each of the first variables, each `width` bytes wide.
#[derive(Default)]
pub struct Columns<'a> {
    columns: Vec<&'a mut [u8]>,
    width: usize,
}

impl<'a> Columns<'a> {
    /// Over `count` columns that lie end to end.
    pub fn new(bytes: &'a mut [u8], count: usize, width: usize) -> Self {
        let length = bytes.len() / count.max(1);
        Self { columns: bytes.chunks_exact_mut(length.max(1)).collect(), width }
    }

    /// Takes off the first rows, or all if there are no more.
    pub(super) fn take(&mut self, rows: usize) -> Self {
        let first = |column: &mut &'a mut [u8]| {
            let length = column.len().min(rows * self.width);
            column.split_off_mut(..length).unwrap_or_default()
        };
        Self { columns: self.columns.iter_mut().map(first).collect(), width: self.width }
    }

    /// Writes the first `count` lanes, from a row on.
    pub(super) fn write<const N: usize>(&mut self, row: usize, lanes: &Lanes<N>, count: usize) {
        lanes.level.vectorized(
            #[inline(always)]
            || {
                for (column, states) in self.columns.iter_mut().zip(&lanes.states) {
                    let bytes = &mut column[row * self.width..][..count * self.width];
                    match self.width {
                        1 => narrow(bytes, &states.0, |state| [state as u8]),
                        2 => narrow(bytes, &states.0, |state| (state as u16).to_ne_bytes()),
                        _ => narrow(bytes, &states.0, u32::to_ne_bytes),
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn narrow<const N: usize, const WIDTH: usize>(
    bytes: &mut [u8],
    states: &[u32; N],
    encode: impl Fn(u32) -> [u8; WIDTH],
) {
    let (cells, mut codes) = (bytes.as_chunks_mut().0, [[0; WIDTH]; N]);
    for lane in 0..N {
        codes[lane] = encode(states[lane]);
    }
    match cells.first_chunk_mut() {
        Some(whole) => *whole = codes,
        None => cells.copy_from_slice(&codes[..cells.len()]),
    }
}
