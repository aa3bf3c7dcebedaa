//! A table's columns, with a set of rows for each discrete state.

use std::borrow::Cow;

use super::ledger::Ledger;
use super::tasks::each;
use crate::control::Control;
use crate::error::Result;
use crate::simd::with_popcounts;

/// A column with more states than this is counted row by row.
pub(super) const MOST_INDEXED_STATES: usize = 33;

/// One cache line: 512 rows of a set, or eight counts.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Line(pub [u64; 8]);

// SAFETY: a line is eight integers with no padding, and any bits are valid.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Line {}

impl Line {
    #[inline(always)]
    pub fn flat(lines: &[Line]) -> &[u64] {
        bytemuck::cast_slice(lines)
    }

    #[inline(always)]
    pub fn flat_mut(lines: &mut [Line]) -> &mut [u64] {
        bytemuck::cast_slice_mut(lines)
    }
}

/// Positions in a column's states. A gap is negative.
#[derive(Clone, Copy)]
pub enum Codes<'a> {
    Bytes(&'a [i8]),
    Shorts(&'a [i16]),
    Words(&'a [i32]),
}

/// Evaluates an expression with the codes as a slice of their own type.
macro_rules! with_codes {
    ($source:expr, $codes:ident => $body:expr) => {
        match $source {
            $crate::learn::data::Codes::Bytes($codes) => $body,
            $crate::learn::data::Codes::Shorts($codes) => $body,
            $crate::learn::data::Codes::Words($codes) => $body,
        }
    };
}
pub(super) use with_codes;

#[derive(Clone, Copy)]
pub enum Values<'a> {
    Discrete(Codes<'a>, usize),
    /// A gap is NaN.
    Continuous(&'a [f64]),
}

#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub values: Values<'a>,
    /// The rows in which the variable was set from outside.
    pub intervened: Option<&'a [bool]>,
}

/// A table as it is handed over. Every column has `rows` cells.
pub struct Source<'a> {
    pub rows: usize,
    pub columns: Vec<Column<'a>>,
    pub weights: Option<&'a [f64]>,
}

#[derive(Default)]
struct Index {
    /// The rows of each state, end to end.
    states: Vec<Line>,
    /// The rows with no gap, unless that is all.
    present: Option<Vec<Line>>,
    /// The rows with no intervention, unless that is all.
    passive: Option<Vec<Line>>,
    /// One of a continuous column's values, and its standard deviation, or 1 if it has none.
    origin: f64,
    spread: f64,
}

pub struct Data<'a> {
    pub(super) rows: usize,
    columns: &'a [Column<'a>],
    /// `None` where the rows weigh the same, so that sets of rows can be counted.
    pub(super) weights: Option<&'a [f64]>,
    /// What one count weighs.
    pub(super) unit: f64,
    pub(super) total_weight: f64,
    indices: Vec<Index>,
    pub(super) all: Vec<Line>,
    /// Where it is set, discrete scores come from it, and not from these rows.
    pub ledger: Option<&'a Ledger>,
}

impl<'a> Data<'a> {
    pub fn new(source: &'a Source<'a>, control: &Control) -> Result<Self> {
        let (rows, columns) = (source.rows, &source.columns[..]);
        let weights = source.weights.filter(|weights| weights.iter().any(|&w| w != weights[0]));
        let unit = source.weights.filter(|_| weights.is_none()).map_or(1.0, |equal| equal[0]);
        let total_weight = weights.map_or(unit * rows as f64, |weights| weights.iter().sum());
        let mut all = vec![Line::default(); rows.div_ceil(512)];
        for (start, word) in (0..rows).step_by(64).zip(Line::flat_mut(&mut all)) {
            *word = u64::MAX >> 64usize.saturating_sub(rows - start);
        }
        let (indices, ledger) = (vec![], None);
        let mut data = Self { rows, columns, weights, unit, total_weight, indices, all, ledger };
        let sets: usize = data.nodes().map(|c| data.states(c).min(MOST_INDEXED_STATES)).sum();
        // Searches keep the sets a second time, interleaved.
        control.require(sets as f64 * rows as f64 / 4.0)?;
        let mut indices: Vec<_> = columns.iter().map(|_| Index::default()).collect();
        let work = rows * (sets / 16 + columns.len());
        each(control, work, indices.iter_mut().zip(columns), |(index, column), control| {
            *index = data.index(column);
            control.advance(rows)
        })?;
        data.indices = indices;
        Ok(data)
    }

    fn index(&self, column: &Column) -> Index {
        let lines = self.all.len();
        let partial = |rows: Vec<Line>| (rows != self.all).then_some(rows);
        let passive = column.intervened.and_then(|set| partial(rows_where(set, |set| !set)));
        match column.values {
            Values::Discrete(codes, count) => {
                let indexed = self.weights.is_none() && count <= MOST_INDEXED_STATES;
                let mut states = Vec::with_capacity(if indexed { count * lines } else { 0 });
                for state in (0..count as i8).filter(|_| indexed) {
                    states.extend(with_codes!(codes, c => rows_where(c, |c| c == state as _)));
                }
                let present = partial(with_codes!(codes, c => rows_where(c, |code| code >= 0)));
                Index { states, present, passive, ..Index::default() }
            }
            Values::Continuous(values) => {
                let known = || values.iter().filter(|value| !value.is_nan());
                let origin = known().next().copied().unwrap_or(0.0);
                // Squares are taken in units of the range, where they cannot overflow.
                let range = known().fold(0.0, |most: f64, value| most.max((value - origin).abs()));
                let (mut count, mut sum, mut squares) = (0.0, 0.0, 0.0);
                for scaled in known().map(|value| (value - origin) / range) {
                    (count, sum, squares) = (count + 1.0, sum + scaled, squares + scaled * scaled);
                }
                let spread = range * (squares / count - (sum / count) * (sum / count)).sqrt();
                let spread = if spread > 0.0 { spread } else { 1.0 };
                let present = partial(rows_where(values, |value| !value.is_nan()));
                Index { states: vec![], present, passive, origin, spread }
            }
        }
    }

    pub fn nodes(&self) -> std::ops::Range<u32> {
        0..self.columns.len() as u32
    }

    /// Zero for a continuous column.
    #[inline]
    pub fn states(&self, column: u32) -> usize {
        match self.columns[column as usize].values {
            Values::Discrete(_, states) => states,
            Values::Continuous(_) => 0,
        }
    }

    #[inline]
    pub fn is_continuous(&self, column: u32) -> bool {
        self.states(column) == 0
    }

    /// The number of joint states of those columns that are discrete.
    pub(super) fn cells(&self, columns: &[u32]) -> f64 {
        columns.iter().map(|&column| self.states(column).max(1) as f64).product()
    }

    pub(super) fn codes(&self, column: u32) -> Codes<'a> {
        match self.columns[column as usize].values {
            Values::Discrete(codes, _) => codes,
            Values::Continuous(_) => unreachable!("only discrete columns are counted"),
        }
    }

    /// A continuous column, with an origin and a unit that keep its moments well conditioned.
    pub(super) fn numbers(&self, column: u32) -> (&'a [f64], f64, f64) {
        let Index { origin, spread, .. } = self.indices[column as usize];
        match self.columns[column as usize].values {
            Values::Continuous(values) => (values, origin, spread),
            Values::Discrete(..) => unreachable!("only continuous columns have moments"),
        }
    }

    pub(super) fn is_indexed(&self, column: u32) -> bool {
        !self.indices[column as usize].states.is_empty()
    }

    #[inline(always)]
    pub(super) fn rows_of(&self, column: u32, state: usize) -> &[Line] {
        &self.indices[column as usize].states[state * self.all.len()..][..self.all.len()]
    }

    pub(super) fn passive(&self, column: u32) -> Option<&[Line]> {
        self.indices[column as usize].passive.as_deref()
    }

    /// The rows where the `modelled` columns took their own course, and no column has a gap.
    pub(super) fn usable(&self, modelled: &[u32], given: &[u32]) -> Cow<'_, [Line]> {
        let present = |&column: &u32| self.indices[column as usize].present.as_deref();
        let passive = modelled.iter().filter_map(|&column| self.passive(column));
        let mut rows = Cow::Borrowed(&self.all[..]);
        for set in passive.chain(modelled.iter().chain(given).filter_map(present)) {
            let pairs = Line::flat_mut(rows.to_mut()).iter_mut().zip(Line::flat(set));
            pairs.for_each(|(word, other)| *word &= other);
        }
        rows
    }

    /// Whether some row sets one of two variables and not the other, which reveals an arrow.
    pub fn tells_apart(&self, a: u32, b: u32) -> bool {
        self.passive(a) != self.passive(b)
    }
}

fn rows_where<T: Copy>(cells: &[T], wanted: impl Fn(T) -> bool) -> Vec<Line> {
    let mut rows = vec![Line::default(); cells.len().div_ceil(512)];
    with_popcounts(
        #[inline(always)]
        || {
            for (line, cells) in rows.iter_mut().zip(cells.chunks(512)) {
                let mut flags = [0u8; 512];
                for (flag, &cell) in flags.iter_mut().zip(cells) {
                    *flag = wanted(cell).into();
                }
                // One product moves the low bits of eight bytes into the top byte.
                let mut packed = [0u8; 64];
                for (byte, eight) in packed.iter_mut().zip(flags.as_chunks().0) {
                    *byte = (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56)
                        as u8;
                }
                for (word, bytes) in line.0.iter_mut().zip(packed.as_chunks().0) {
                    *word = u64::from_le_bytes(*bytes);
                }
            }
        },
    );
    rows
}
