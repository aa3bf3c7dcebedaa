//! A list of conditional draws, and the lanes that it runs on.
//!
//! A forward draw, a Gibbs update and a draw from an eliminated bucket are the same step: look up
//! a row by the states of some variables, and invert its cumulative distribution.

use std::ops::Range;

use super::lanes::{CERTAIN, Lookup, Uniforms, accumulate, outer_loop};
use super::table::{Cells, Table, axes};
use crate::control::Control;
use crate::error::Result;
use crate::memory;
use crate::numeric::exp;
use crate::simd::Level;

/// One Metropolis update in this many proposes nothing. Otherwise a sweep in fixed order that
/// flips every even bet can cycle for ever.
const RESTING: u32 = 8;

/// Up to this many thresholds, it is faster to pass them all by every lane than to look them up.
const SCANNED_CELLS: usize = 32;

/// A table as one step reads it.
pub struct Term {
    cells: Cells,
    /// The variables whose current states select the cells, with their strides.
    context: Box<[(u32, u32)]>,
    /// From there, the cell for each row of the step's work.
    offsets: Box<[u32]>,
}

impl Term {
    /// The step's rows are the assignments of `varied`, the last fastest.
    pub fn new(table: &Table, varied: &[u32], sizes: &[u32]) -> Self {
        Self {
            cells: table.cells.clone(),
            context: axes(&table.scope, sizes).filter(|axis| !varied.contains(&axis.0)).collect(),
            offsets: table.offsets(varied, sizes).into_boxed_slice(),
        }
    }
}

pub enum Step {
    /// Draws from a tabled row, by a binary search of this many `levels`.
    Draw { variable: u32, levels: u8, context: Range<u32>, first: usize, cells: u32 },
    /// Draws from a product of terms. With `weighs`, its total goes into the sample's weight.
    Compute { variable: u32, size: u32, weighs: bool, terms: Box<[Term]> },
    /// A Metropolis update that proposes any other state.
    Propose { variable: u32, size: u32, terms: Box<[Term]> },
    /// Sums the slowest variable, of `size` states, out of a product of terms.
    Eliminate { size: u32, message: u32, terms: Box<[Term]> },
    /// Multiplies the sample's weight by a term, or divides it.
    Weigh { divides: bool, term: Box<Term> },
    /// Turns a position among the possible states into the state.
    Relabel { variable: u32, source: u32, states: Box<[u32]> },
}

#[derive(Default)]
pub struct Program {
    steps: Vec<Step>,
    contexts: Vec<(u32, u32)>,
    thresholds: Vec<u32>,
    /// The rows of messages, and of scratch, that the lanes must have.
    messages: usize,
    scratch: usize,
    /// For one lane, in [`Control`]'s units.
    pub work: usize,
}

fn row_length(size: usize) -> usize {
    size.next_power_of_two() - 1
}

impl Program {
    pub fn push(&mut self, step: Step) {
        self.work += match &step {
            Step::Compute { terms, .. }
            | Step::Propose { terms, .. }
            | Step::Eliminate { terms, .. } => {
                let rows = terms.first().map_or(0, |term| term.offsets.len());
                self.scratch = self.scratch.max(rows);
                rows * (1 + terms.len())
            }
            _ => 1,
        };
        self.steps.push(step);
    }

    /// Sets room aside for a message, and says where it starts.
    pub fn message(&mut self, cells: usize) -> usize {
        self.messages += cells;
        self.messages - cells
    }

    /// A tabled draw, whose rows must be the next that are given to [`rows`](Self::rows).
    pub fn draw(
        &mut self,
        variable: u32,
        context: &[u32],
        sizes: &[u32],
        control: &Control,
    ) -> Result<Step> {
        let length = row_length(sizes[variable as usize] as usize);
        let cells = crate::plan::cell_count(context, sizes) * length as f64;
        let (first, start) = (self.thresholds.len(), self.contexts.len() as u32);
        let bytes = 4.0 * (first as f64 + cells);
        control.require(bytes)?;
        if cells > f64::from(i32::MAX) || self.thresholds.try_reserve(cells as usize).is_err() {
            return Err(control.too_large(bytes));
        }
        self.contexts.extend(axes(context, sizes).map(|(v, stride)| (v, stride * length as u32)));
        let context = start..self.contexts.len() as u32;
        let (levels, cells) = (length.count_ones() as u8, cells as u32);
        Ok(Step::Draw { variable, levels, context, first, cells })
    }

    /// Adds a distribution for each column of `sums`, which has running sums over `size` rows. A
    /// state of weight zero gets an empty interval, and so is never drawn.
    pub fn rows(&mut self, sums: &[f64], size: usize) {
        let (width, length) = (sums.len() / size, row_length(size));
        let (partial, totals) = sums.split_at(sums.len() - width);
        let first = self.thresholds.len();
        self.thresholds.resize(first + width * length, u32::MAX);
        for (state, row) in partial.chunks_exact(width).enumerate() {
            let thresholds = self.thresholds[first + state..].iter_mut().step_by(length);
            for ((threshold, sum), total) in thresholds.zip(row).zip(totals) {
                *threshold = (sum / total * CERTAIN + 0.5) as u32;
            }
        }
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct States<const N: usize>(pub [u32; N]);

/// `N` samples, or the current states of `N` chains.
pub struct Lanes<const N: usize> {
    pub uniforms: Uniforms<N>,
    pub log_weights: [f64; N],
    pub states: Vec<States<N>>,
    /// Metropolis moves that were proposed, and accepted.
    pub moves: [[u64; N]; 2],
    pub level: Level,
    messages: Vec<[f64; N]>,
    scratch: Vec<[f64; N]>,
}

/// Where each lane's states lead in a table.
#[inline(always)]
pub fn locate<const N: usize>(states: &[States<N>], context: &[(u32, u32)]) -> [u32; N] {
    let mut cells = [0; N];
    for &(variable, stride) in context {
        let states = states[variable as usize].0;
        for lane in 0..N {
            cells[lane] += states[lane] * stride;
        }
    }
    cells
}

/// How many of its row's thresholds each lane's draw has reached.
#[inline(always)]
fn search<const N: usize>(
    thresholds: &[u32],
    levels: u8,
    rows: &[u32; N],
    drawn: &[u32; N],
) -> [u32; N] {
    let (thresholds, mut states) = (Lookup::new(thresholds), [0; N]);
    for level in (0..levels).rev() {
        let jump = 1 << level;
        for lane in 0..N {
            let passed = drawn[lane] >= thresholds.at(rows[lane] + states[lane] + jump - 1);
            states[lane] += if passed { jump } else { 0 };
        }
    }
    states
}

/// The same, for a few thresholds.
#[inline(always)]
fn scan<const N: usize>(
    thresholds: &[u32],
    levels: u8,
    rows: &[u32; N],
    drawn: &[u32; N],
) -> [u32; N] {
    let (length, mut states) = ((1 << levels) - 1, [0; N]);
    for place in 0..length {
        // Padding is never reached.
        if thresholds[place] == u32::MAX {
            break;
        }
        let (mut found, mut row) = ([thresholds[place]; N], length);
        while let Some(&threshold) = thresholds.get(row + place) {
            for lane in 0..N {
                found[lane] = if rows[lane] == row as u32 { threshold } else { found[lane] };
            }
            row += length;
            outer_loop();
        }
        for lane in 0..N {
            states[lane] += u32::from(drawn[lane] >= found[lane]);
        }
    }
    states
}

impl<const N: usize> Lanes<N> {
    /// With room for any of `programs`.
    pub fn new(
        initial: &[u32],
        programs: &[&Program],
        uniforms: Uniforms<N>,
        control: &Control,
    ) -> Result<Self> {
        let room = |rows: fn(&Program) -> usize| {
            let most = programs.iter().map(|program| rows(program)).max().unwrap_or(0);
            memory::filled([0.0; N], most as f64, control)
        };
        let mut states = memory::filled(States([0; N]), initial.len() as f64, control)?;
        states.iter_mut().zip(initial).for_each(|(lanes, &state)| lanes.0.fill(state));
        Ok(Self {
            uniforms,
            log_weights: [0.0; N],
            states,
            moves: [[0; N]; 2],
            level: Level::current(),
            messages: room(|program| program.messages)?,
            scratch: room(|program| program.scratch)?,
        })
    }

    pub fn run(&mut self, program: &Program, control: &Control) -> Result<()> {
        self.level.vectorized(
            #[inline(always)]
            || {
                for step in &program.steps {
                    self.take(step, program);
                }
            },
        );
        control.advance(N * (program.work + 1))
    }

    #[inline(always)]
    fn take(&mut self, step: &Step, program: &Program) {
        match *step {
            Step::Draw { variable, levels, ref context, first, cells } => {
                let context = &program.contexts[context.start as usize..context.end as usize];
                let (rows, drawn) = (locate(&self.states, context), self.uniforms.whole());
                let thresholds = &program.thresholds[first..][..cells as usize];
                self.states[variable as usize].0 = if thresholds.len() <= SCANNED_CELLS {
                    scan(thresholds, levels, &rows, &drawn)
                } else {
                    search(thresholds, levels, &rows, &drawn)
                };
            }
            Step::Compute { variable, size, weighs, ref terms } => {
                self.multiply(terms, size as usize);
                self.states[variable as usize].0 = self.invert(size as usize, weighs);
            }
            Step::Propose { variable, size, ref terms } => self.propose(variable, size, terms),
            Step::Eliminate { size, message, ref terms } => {
                let rows = terms[0].offsets.len();
                self.multiply(terms, rows);
                let totals = &mut self.messages[message as usize..][..rows / size as usize];
                accumulate(self.scratch[..rows].as_flattened_mut(), totals.as_flattened_mut());
            }
            Step::Weigh { divides, ref term } => {
                let logs = self.read(term, &locate(&self.states, &term.context), 0);
                for lane in 0..N {
                    let negated = divides & (logs[lane] > f64::NEG_INFINITY);
                    self.log_weights[lane] += if negated { -logs[lane] } else { logs[lane] };
                }
            }
            Step::Relabel { variable, source, ref states } => {
                let (labels, mut lanes) = (Lookup::new(states), self.states[source as usize]);
                for lane in 0..N {
                    lanes.0[lane] = labels.at(lanes.0[lane]);
                }
                self.states[variable as usize] = lanes;
            }
        }
    }

    #[inline(always)]
    fn read(&self, term: &Term, starts: &[u32; N], offset: u32) -> [f64; N] {
        let mut logs = [0.0; N];
        match term.cells {
            Cells::Fixed(ref cells) => {
                let cells = Lookup::new(cells);
                for lane in 0..N {
                    logs[lane] = cells.at(starts[lane] + offset);
                }
            }
            Cells::Message(first) => {
                let cells = Lookup::new(self.messages[first..].as_flattened());
                for lane in 0..N {
                    logs[lane] = cells.at((starts[lane] + offset) * N as u32 + lane as u32);
                }
            }
        }
        logs
    }

    /// Leaves the product of the terms in the scratch rows.
    #[inline(always)]
    fn multiply(&mut self, terms: &[Term], rows: usize) {
        self.scratch[..rows].fill([0.0; N]);
        for term in terms {
            let starts = locate(&self.states, &term.context);
            for (row, &offset) in term.offsets.iter().enumerate() {
                let logs = match (&term.cells, term.context.is_empty()) {
                    (Cells::Fixed(cells), true) => [cells[offset as usize]; N],
                    (Cells::Message(first), true) => self.messages[first + offset as usize],
                    _ => self.read(term, &starts, offset),
                };
                let sums = &mut self.scratch[row];
                for lane in 0..N {
                    sums[lane] += logs[lane];
                }
                outer_loop();
            }
        }
    }

    /// Draws from the log weights in the scratch rows.
    #[inline(always)]
    fn invert(&mut self, size: usize, weighs: bool) -> [u32; N] {
        let (mut log_totals, mut states) = ([0.0; N], [0; N]);
        accumulate(self.scratch[..size].as_flattened_mut(), &mut log_totals);
        let (mut points, totals) = (self.uniforms.fractions(), &self.scratch[size - 1]);
        for lane in 0..N {
            points[lane] *= totals[lane];
            self.log_weights[lane] += if weighs { log_totals[lane] } else { 0.0 };
        }
        for sums in &self.scratch[..size - 1] {
            for lane in 0..N {
                states[lane] += u32::from(points[lane] >= sums[lane]);
            }
            outer_loop();
        }
        states
    }

    #[inline(always)]
    fn propose(&mut self, variable: u32, size: u32, terms: &[Term]) {
        let (mut current, choices) = (self.states[variable as usize].0, self.uniforms.whole());
        let (mut proposed, mut log_ratios) = ([0; N], [0.0; N]);
        for lane in 0..N {
            let ahead = 1 + ((u64::from(choices[lane]) * u64::from(size - 1)) >> 31) as u32;
            let state = current[lane] + if choices[lane] % RESTING == 0 { 0 } else { ahead };
            proposed[lane] = if state >= size { state - size } else { state };
        }
        for term in terms {
            let (mut from, stride) = (locate(&self.states, &term.context), term.offsets[1]);
            let mut to = from;
            for lane in 0..N {
                from[lane] += current[lane] * stride;
                to[lane] += proposed[lane] * stride;
            }
            let (before, after) = (self.read(term, &from, 0), self.read(term, &to, 0));
            for lane in 0..N {
                log_ratios[lane] += after[lane] - before[lane];
            }
        }
        let (points, mut ratios) = (self.uniforms.fractions(), [0.0; N]);
        for lane in 0..N {
            ratios[lane] = exp(if log_ratios[lane] < 0.0 { log_ratios[lane] } else { 0.0 });
        }
        let (ratios, [offered, taken]) = (std::hint::black_box(ratios), &mut self.moves);
        for lane in 0..N {
            let next = if points[lane] < ratios[lane] { proposed[lane] } else { current[lane] };
            offered[lane] += u64::from(proposed[lane] != current[lane]);
            taken[lane] += u64::from(next != current[lane]);
            current[lane] = next;
        }
        self.states[variable as usize].0 = current;
    }
}
