//! Gibbs and Metropolis chains, one in each lane.

use super::blocks::{Block, Blocker, Blocking, Tangle, tables_of};
use super::buckets::Compiler;
use super::columns::Columns;
use super::lanes::{Uniforms, outer_loop};
use super::posterior::{Layout, Posterior};
use super::program::{Lanes, Program, locate};

use super::zeros::Zeros;
use crate::control::Control;
use crate::error::Result;
use crate::lists::{Lists, NONE};

pub const CHAIN_LANES: usize = 16;
/// Up to this many cells, a comparison for each is faster than counting lane by lane.
const MASKED_CELLS: usize = 12;
/// Blocks are put in order of colour within runs of this many, which stay in the cache.
const COLOURED_RUN: usize = 512;

pub struct Chains {
    /// The number of variables in each block.
    pub block_sizes: Vec<usize>,
    /// From `initial`, draws a possible assignment with no regard to its weight. Chains that start
    /// far apart and come to agree are evidence that they mix.
    start: Program,
    initial: Vec<u32>,
    sweep: Program,
}

pub struct Schedule<'a> {
    pub chains: usize,
    pub burn_in: usize,
    /// Sweeps for each draw.
    pub thin: usize,
    /// The draws in each batch of a chain. Batches are counted apart.
    pub batches: &'a [usize],
    pub seed: u64,
}

impl Chains {
    /// With `metropolis`, a block of one variable gets a proposal, not a draw.
    pub fn new(
        posterior: &Posterior,
        blocking: Blocking,
        metropolis: bool,
        control: &Control,
    ) -> Result<std::result::Result<Self, Tangle>> {
        let Posterior { variables, tables, sizes, .. } = posterior;
        let scopes: Lists = tables.iter().map(|table| table.scope.iter().copied()).collect();
        let holders = scopes.transposed(sizes.len());
        let zeros = Zeros::new(posterior, &holders, control)?;
        let blocks = match Blocker::new(posterior, &holders, control).divide(&zeros, blocking)? {
            Ok(blocks) => blocks,
            Err(tangle) => return Ok(Err(tangle)),
        };
        let mut sweep = Compiler::new(sizes, variables.len(), control);
        for Block { variables, .. } in by_colour(&blocks, &scopes, &holders) {
            let own =
                tables_of(variables, &holders).into_iter().map(|t| tables[t as usize].clone());
            match variables[..] {
                [variable] if metropolis => sweep.propose(variable, own.collect())?,
                _ => sweep.block(variables, own, f64::INFINITY)?,
            }
        }
        // A whole block forgets its state at the first sweep, so it needs no start.
        let started = blocks.iter().filter(|block| !block.whole).flat_map(|block| &block.variables);
        let order: Vec<u32> =
            started.copied().filter(|&v| zeros.safe[v as usize].is_none()).collect();
        let flatten = |log: f64| if log.is_finite() { 0.0 } else { log };
        let ties = zeros.ties.iter().flatten().map(|tie| tie.map(flatten));
        let mut start = Compiler::new(sizes, order.len(), control);
        start.block(&order, ties, f64::INFINITY)?;
        let initial = posterior.initial.iter().zip(&zeros.safe);
        Ok(Ok(Self {
            block_sizes: blocks.iter().map(|block| block.variables.len()).collect(),
            start: start.program,
            initial: initial.map(|(&state, safe)| safe.unwrap_or(state)).collect(),
            sweep: sweep.program,
        }))
    }

    /// Runs the chains in teams of [`CHAIN_LANES`], and returns the Metropolis moves that were
    /// proposed and accepted after the burn-in.
    ///
    /// `counts` is indexed by team, batch, cell of the groups' joints, and lane. The rows of
    /// `columns` go by team, draw and lane, with no more lanes than there are chains.
    pub fn run(
        &self,
        posterior: &Posterior,
        schedule: &Schedule,
        groups: &Lists,
        mut counts: &mut [[u32; CHAIN_LANES]],
        mut columns: Columns,
        control: &Control,
    ) -> Result<[u64; 2]> {
        let &Schedule { chains, burn_in, thin, batches, seed } = schedule;
        let (layout, cells) = (posterior.layout(groups), posterior.cell_count(groups) as usize);
        let (draws, width) = (batches.iter().sum::<usize>(), chains.min(CHAIN_LANES));
        let mut moves = vec![[0; 2]; chains.div_ceil(CHAIN_LANES)];
        let sweeps = burn_in as f64 + draws as f64 * thin as f64;
        let work = sweeps * (self.sweep.work + 1) as f64
            + draws as f64 * (posterior.finish.work + 1 + groups.len()) as f64;
        control.expect(work * (moves.len() * CHAIN_LANES) as f64);
        let teams = moves.iter_mut().enumerate().map(|(team, moves)| {
            let counts = counts.split_off_mut(..batches.len() * cells).expect("counts has room");
            (team, moves, counts, columns.take(draws * width))
        });
        control.for_each(
            teams,
            || (),
            |_, (team, moves, counts, mut columns), control| {
                let programs = [&self.start, &self.sweep, &posterior.finish];
                let uniforms = Uniforms::new(seed, team as u64);
                let mut lanes = Lanes::new(&self.initial, &programs, uniforms, control)?;
                lanes.run(&self.start, control)?;
                (0..burn_in).try_for_each(|_| lanes.run(&self.sweep, control))?;
                lanes.moves = Default::default();
                let steps = (0..).zip(batches).flat_map(|(b, &n)| std::iter::repeat_n(b, n));
                for (draw, batch) in steps.enumerate() {
                    (0..thin).try_for_each(|_| lanes.run(&self.sweep, control))?;
                    lanes.run(&posterior.finish, control)?;
                    columns.write(draw * width, &lanes, width);
                    lanes.level.vectorized(
                        #[inline(always)]
                        || count(&lanes, &layout, &mut counts[batch * cells..]),
                    );
                    control.advance(CHAIN_LANES * groups.len())?;
                }
                let used = width.min(chains - team * CHAIN_LANES);
                *moves = lanes.moves.map(|lanes| lanes[..used].iter().sum::<u64>());
                Ok(())
            },
        )?;
        Ok([0, 1].map(|kind| moves.iter().map(|team| team[kind]).sum()))
    }
}

#[inline(always)]
fn count(lanes: &Lanes<CHAIN_LANES>, layout: &Layout, counts: &mut [[u32; CHAIN_LANES]]) {
    let mut first = 0;
    for (group, &size) in layout.counts.iter().enumerate() {
        let axes = &layout.axes[group];
        let (found, counts) = (locate(&lanes.states, axes), &mut counts[first..][..size]);
        if size <= MASKED_CELLS {
            for (cell, counts) in counts.iter_mut().enumerate() {
                for lane in 0..CHAIN_LANES {
                    counts[lane] += u32::from(found[lane] == cell as u32);
                }
                outer_loop();
            }
        } else {
            for (lane, &cell) in found.iter().enumerate() {
                counts[cell as usize][lane] += 1;
            }
        }
        first += size;
    }
}

/// Blocks of one colour share no table, so the processor can overlap their updates.
fn by_colour<'a>(blocks: &'a [Block], scopes: &Lists, holders: &Lists) -> Vec<&'a Block> {
    let (mut colours, mut keyed) = (vec![NONE; holders.len()], Vec::with_capacity(blocks.len()));
    for (index, block) in blocks.iter().enumerate() {
        let tables = block.variables.iter().flat_map(|&variable| &holders[variable as usize]);
        let around = tables.flat_map(|&table| &scopes[table as usize]);
        let bit = |&other: &u32| 1u64.checked_shl(colours[other as usize]).unwrap_or(0);
        let colour = around.map(bit).fold(0, |taken, bit| taken | bit).trailing_ones();
        block.variables.iter().for_each(|&variable| colours[variable as usize] = colour);
        keyed.push((index / COLOURED_RUN, colour, block));
    }
    keyed.sort_by_key(|&(run, colour, _)| (run, colour));
    keyed.into_iter().map(|(_, _, block)| block).collect()
}
