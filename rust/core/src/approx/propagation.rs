//! The state of belief propagation, and its one step: a table sends to all its variables.
//!
//! A variable keeps only its belief, the scaled product of the messages that it has received.
//! What it sends to a table is that belief divided by the table's own message, so a step costs
//! the same however many tables the variable is in.

use std::borrow::Cow;
use std::marker::PhantomData;

use super::kernel::{Algebra, Kernel, softmax};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::factor::{MaxSum, Semiring};
use crate::lists::Lists;
use crate::log_product::LogProduct;
use crate::model::Model;

/// Every true message is positive. One below this may have lost terms to underflow.
const SMALLEST: f64 = 1e-100;
/// Around a loop of zeros, logarithms can double at every pass. They stop here, still finite.
const SMALLEST_LOG: f64 = -1e9;
/// A state with a lower log-belief than this has a probability that rounds to zero.
const NEGLIGIBLE_LOG: f64 = -745.0;

/// All that an update reads of a table over two binary variables. In a large grid, following the
/// model's own lists would take longer than the arithmetic.
#[derive(Clone, Copy)]
struct BinaryPair {
    cells: [f64; 4],
    variables: [u32; 2],
    /// Where its variables' beliefs start, and its messages.
    beliefs: [usize; 2],
    messages: usize,
}

pub struct Propagation<'a, A> {
    pub model: &'a Model,
    /// The model's cells, or their logarithms.
    cells: Cow<'a, [f64]>,
    /// For each table, its messages to its variables, end to end.
    messages: Lists<f64>,
    /// Laid out as [`Model::states`].
    beliefs: Vec<f64>,
    /// The sum of all the changes to each variable's belief.
    drift: Vec<f64>,
    /// By table, in plain numbers only.
    pairs: Vec<Option<BinaryPair>>,
    /// The size of each axis, laid out as the model's scopes.
    sizes: Vec<usize>,
    buffer: Vec<f64>,
    kernel: Kernel,
    algebra: PhantomData<A>,
}

impl<'a, A: Algebra> Propagation<'a, A> {
    pub fn new(model: &'a Model) -> Self {
        let encode = |value: f64| if A::LOGARITHMIC { value.ln() } else { value };
        let uniform = |&variable: &u32| {
            let size = model.size(variable);
            std::iter::repeat_n(encode(1.0 / size as f64), size)
        };
        let sizes: Vec<usize> = model.scopes.items().iter().map(|&v| model.size(v)).collect();
        let mut messages = Lists::with_capacity(model.scopes.len(), sizes.iter().sum());
        for table in 0..model.scopes.len() {
            let length = sizes[model.scopes.span(table)].iter().sum();
            messages.push(std::iter::repeat_n(A::ONE, length));
        }
        let mut beliefs = Vec::with_capacity(model.state_count());
        (0..model.variable_count() as u32).for_each(|variable| beliefs.extend(uniform(&variable)));
        let cells = model.cells.items();
        let pair = |table: usize| {
            let variables: [u32; 2] = model.scopes[table].try_into().ok()?;
            let cells = model.cells[table].try_into().ok().filter(|_| !A::LOGARITHMIC)?;
            let (beliefs, messages) =
                (variables.map(|v| model.states(v).start), messages.span(table).start);
            (model.size(variables[0]) == 2).then_some(BinaryPair {
                cells,
                variables,
                beliefs,
                messages,
            })
        };
        Self {
            model,
            pairs: (0..model.scopes.len()).map(pair).collect(),
            cells: match A::LOGARITHMIC {
                true => cells.iter().map(|cell| cell.ln()).collect(),
                false => cells.into(),
            },
            beliefs,
            drift: vec![0.0; model.variable_count()],
            sizes,
            buffer: vec![0.0; 2 * messages.iter().map(<[f64]>::len).max().unwrap_or(0)],
            messages,
            kernel: Kernel::new(),
            algebra: PhantomData,
        }
    }

    /// Sends a table's messages, keeping the share `damping` of the old ones.
    ///
    /// Returns the largest rise in a state's belief, as a share of that belief. Falls need no
    /// watching, as some other state then rises, and a belief may fall towards zero for ever.
    #[inline(always)]
    pub fn update(&mut self, table: u32, damping: f64, control: &Control) -> Result<f64> {
        let table = table as usize;
        if let Some(pair) = self.pairs[table] {
            control.advance(24)?;
            return self.update_binary_pair(pair, damping);
        }
        let work = if A::LOGARITHMIC { 16 } else { 2 };
        control.advance(work * (self.model.cells.span(table).len() + 8))?;
        // With the sizes known, the commonest shapes compile to straight-line code.
        match self.sizes[self.model.scopes.span(table)] {
            [2] => self.update_shaped(table, &[2], &mut [0.0; 4], damping),
            [2, 2] if A::LOGARITHMIC => self.update_shaped(table, &[2, 2], &mut [0.0; 8], damping),
            _ => self.update_any(table, damping),
        }
    }

    /// The sum of all the changes to the beliefs of a table's variables.
    #[inline(always)]
    pub fn drift(&self, table: u32) -> f64 {
        let of = |&variable: &u32| self.drift[variable as usize];
        match &self.pairs[table as usize] {
            Some(BinaryPair { variables: [first, second], .. }) => of(first) + of(second),
            None => self.model.scopes[table as usize].iter().map(of).sum(),
        }
    }

    /// Divisions are most of the cost here, and with two states cross-multiplying avoids half.
    #[inline(always)]
    fn update_binary_pair(&mut self, pair: BinaryPair, damping: f64) -> Result<f64> {
        let BinaryPair { cells, variables, beliefs: starts, messages } = pair;
        let messages = &mut self.messages.items_mut()[messages..][..4];
        let receive = |side: usize| {
            let belief = &self.beliefs[starts[side]..][..2];
            [belief[0] * messages[2 * side + 1], belief[1] * messages[2 * side]]
        };
        let incoming @ [a, b] = [receive(0), receive(1)];
        let outgoing = [
            [cells[0] * b[0] + cells[1] * b[1], cells[2] * b[0] + cells[3] * b[1]],
            [cells[0] * a[0] + cells[2] * a[1], cells[1] * a[0] + cells[3] * a[1]],
        ];
        let (mut largest, mut in_range) = (0.0, true);
        for side in 0..2 {
            let (old, [first, second]) = (&mut messages[2 * side..][..2], outgoing[side]);
            let scale = (1.0 - damping) / (first + second);
            old[0] = first * scale + damping * old[0];
            old[1] = second * scale + damping * old[1];
            let products = [incoming[side][0] * old[0], incoming[side][1] * old[1]];
            let scale = 1.0 / (products[0] + products[1]);
            let now = [products[0] * scale, products[1] * scale];
            let before = &mut self.beliefs[starts[side]..][..2];
            let rises = [(now[0] - before[0]) / now[0], (now[1] - before[1]) / now[1]];
            let change = MaxSum::plus(MaxSum::plus(rises[0], rises[1]), 0.0);
            before.copy_from_slice(&now);
            for value in [first, second, old[0], old[1], now[0], now[1]] {
                in_range &= value >= SMALLEST;
            }
            self.drift[variables[side] as usize] += change;
            largest = MaxSum::plus(largest, change);
        }
        if in_range { Ok(largest) } else { Err(Error::OutOfRange) }
    }

    #[inline(never)]
    fn update_any(&mut self, table: usize, damping: f64) -> Result<f64> {
        let (sizes, mut buffer) =
            (std::mem::take(&mut self.sizes), std::mem::take(&mut self.buffer));
        let change =
            self.update_shaped(table, &sizes[self.model.scopes.span(table)], &mut buffer, damping);
        (self.sizes, self.buffer) = (sizes, buffer);
        change
    }

    #[inline(always)]
    fn update_shaped(
        &mut self,
        table: usize,
        sizes: &[usize],
        buffer: &mut [f64],
        damping: f64,
    ) -> Result<f64> {
        let (incoming, outgoing) = buffer.split_at_mut(buffer.len() / 2);
        let scope = &self.model.scopes[table][..sizes.len()];
        self.receive(table, sizes, incoming);
        self.kernel.send::<A>(sizes, &self.cells[self.model.cells.span(table)], incoming, outgoing);
        let (messages, mut start) = (&mut self.messages[table], 0);
        let (mut largest, mut in_range) = (0.0, true);
        for (&size, &variable) in sizes.iter().zip(scope) {
            let (new, old) = (&mut outgoing[start..][..size], &mut messages[start..][..size]);
            let belief = &mut incoming[start..][..size];
            in_range &= A::normalize(new) >= SMALLEST;
            for state in 0..size {
                if damping > 0.0 {
                    new[state] += damping * (old[state] - new[state]);
                }
                old[state] = if A::LOGARITHMIC { new[state].max(SMALLEST_LOG) } else { new[state] };
                belief[state] = A::times(belief[state], old[state]);
            }
            A::normalize(belief);
            let before = &mut self.beliefs[self.model.states(variable).start..][..size];
            let mut change = 0.0;
            for state in 0..size {
                let (now, before) = (belief[state], &mut before[state]);
                in_range &= (now >= SMALLEST) & (new[state] >= SMALLEST);
                let rise = match A::LOGARITHMIC {
                    true if now < NEGLIGIBLE_LOG => 0.0,
                    true => (now - *before).min(1.0),
                    false => (now - *before) / now,
                };
                (change, *before) = (if rise > change { rise } else { change }, now);
            }
            self.drift[variable as usize] += change;
            (largest, start) = (if change > largest { change } else { largest }, start + size);
        }
        if A::LOGARITHMIC || in_range { Ok(largest) } else { Err(Error::OutOfRange) }
    }

    /// What a table's variables send to it.
    #[inline(always)]
    fn receive(&self, table: usize, sizes: &[usize], incoming: &mut [f64]) {
        let (messages, mut start) = (&self.messages[table], 0);
        for (&size, &variable) in sizes.iter().zip(&self.model.scopes[table][..sizes.len()]) {
            let belief = &self.beliefs[self.model.states(variable).start..][..size];
            let (own, out) = (&messages[start..][..size], &mut incoming[start..][..size]);
            (0..size).for_each(|state| out[state] = A::over(belief[state], own[state]));
            start += size;
        }
    }

    /// The messages into a table, as `adjust`ed, and those that it would send. Nothing is stored.
    pub fn peek(&mut self, table: usize, adjust: impl FnOnce(&mut [f64])) -> (&[f64], &[f64]) {
        let (mut buffer, length) = (std::mem::take(&mut self.buffer), self.messages[table].len());
        let (incoming, outgoing) = buffer.split_at_mut(length);
        let sizes = &self.sizes[self.model.scopes.span(table)];
        self.receive(table, sizes, incoming);
        adjust(incoming);
        self.kernel.send::<A>(sizes, &self.cells[self.model.cells.span(table)], incoming, outgoing);
        self.buffer = buffer;
        self.buffer[..2 * length].split_at(length)
    }

    /// The Bethe estimate of ln Z, in its form in messages (Mézard and Montanari, 2009, chapter
    /// 14): a normaliser for each table, and one for each variable, read off at its first state.
    pub fn log_partition(&mut self, control: &Control) -> Result<f64> {
        let (model, mut logarithm, mut product) = (self.model, 0.0, LogProduct::ONE);
        let mut include =
            |factor: f64| if A::LOGARITHMIC { logarithm += factor } else { product.times(factor) };
        for (table, scope) in model.scopes.iter().enumerate() {
            let (incoming, outgoing) = self.peek(table, |_| {});
            let terms = (0..model.size(scope[0])).map(|s| A::times(incoming[s], outgoing[s]));
            include(terms.fold(A::ZERO, A::plus));
            let mut start = 0;
            for &variable in scope {
                include(self.messages[table][start]);
                start += model.size(variable);
            }
            control.advance(4 * model.cells[table].len())?;
        }
        for variable in 0..model.variable_count() as u32 {
            include(A::over(A::ONE, self.beliefs[model.states(variable).start]));
        }
        Some(logarithm + product.ln()).filter(|total| total.is_finite()).ok_or(Error::OutOfRange)
    }

    /// Each variable's belief, summing to one.
    pub fn probabilities(&self) -> Vec<f64> {
        let mut beliefs = self.beliefs.clone();
        if A::LOGARITHMIC {
            for variable in 0..self.model.variable_count() as u32 {
                softmax(&mut beliefs[self.model.states(variable)]);
            }
        }
        beliefs
    }
}
