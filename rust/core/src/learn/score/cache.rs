//! The score as searches see it: remembered, bound by the constraints, and with a price on edges.
//!
//! All that is kept is a function of the family alone, so what the cache holds, and which thread
//! put it there, cannot change a result.

use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use super::gaussian::Surroundings;
use super::{Addition, Removals, Score};
use crate::control::Control;
use crate::error::Result;
use crate::learn::constraints::Constraints;
use crate::learn::pdag::{Nodes, Pdag, has, without};
use crate::learn::tasks::{HEAVY, map};

const MOST_CACHED_BYTES: usize = 512 << 20;
/// No search proposes a table larger than this.
const MOST_CELLS: f64 = (1 << 22) as f64;

/// A child's parents, and what one more or one fewer would gain.
pub struct Family {
    pub child: u32,
    pub parents: Nodes,
    pub score: f64,
    /// The allowed ones that are worth considering, by parent.
    pub additions: Vec<Addition>,
    pub greatest_addition: f64,
    /// In the order of `parents`; minus infinity for a required one.
    pub removals: Removals,
}

impl Family {
    #[inline]
    pub fn addition(&self, parent: u32) -> Option<f64> {
        let place = self.additions.binary_search_by_key(&parent, |&(parent, _)| parent);
        place.ok().map(|place| self.additions[place].1)
    }

    pub fn removal(&self, parent: u32) -> Option<f64> {
        self.parents.binary_search(&parent).ok().map(|place| self.removals[place])
    }
}

#[derive(Default)]
struct Shelf {
    scores: FxHashMap<Nodes, f64>,
    families: FxHashMap<Nodes, Arc<Family>>,
    bytes: usize,
}

pub struct Scorer<'a> {
    score: &'a Score<'a>,
    pub constraints: &'a Constraints,
    /// The price of an edge.
    sparsity: f64,
    /// Gains closer than this are equal but for rounding.
    pub tolerance: f64,
    /// An addition is worth considering if it gains more than this.
    pub least_gain: f64,
    shelves: Vec<Mutex<Shelf>>,
    shelf_bytes: usize,
}

impl<'a> Scorer<'a> {
    pub fn new(
        score: &'a Score<'a>,
        constraints: &'a Constraints,
        sparsity: f64,
        control: &Control,
    ) -> Result<Self> {
        score.blocks(control)?;
        let tolerance = 1e-11 * score.data.total_weight.max(100.0);
        let shelves: Vec<_> = constraints.nodes().map(|_| Mutex::default()).collect();
        let shelf_bytes = MOST_CACHED_BYTES.min(control.memory_limit / 4) / shelves.len();
        let least_gain = tolerance;
        Ok(Self { score, constraints, sparsity, tolerance, least_gain, shelves, shelf_bytes })
    }

    fn shelf(&self, child: u32, more_bytes: usize) -> MutexGuard<'_, Shelf> {
        let mut shelf = self.shelves[child as usize].lock().expect("no holder panics");
        shelf.bytes += more_bytes;
        if shelf.bytes > self.shelf_bytes {
            *shelf = Shelf::default();
        }
        shelf
    }

    /// Whether the edges that data and knowledge leave undirected do not include this one.
    pub fn knows_direction(&self, parent: u32, child: u32) -> bool {
        !self.constraints.allows(child, parent) || self.score.data.tells_apart(parent, child)
    }

    /// Which nodes may join these parents.
    pub fn candidates<'b>(&'b self, child: u32, parents: &'b [u32]) -> impl Fn(u32) -> bool + 'b {
        let data = self.score.data;
        let room = MOST_CELLS / (data.cells(parents) * data.cells(&[child]));
        let open = parents.len() < self.constraints.max_parents;
        move |node| {
            open && self.constraints.allows(node, child)
                && data.states(node) as f64 <= room
                && !has(parents, node)
        }
    }

    pub fn uncached(&self, child: u32, parents: &[u32], control: &Control) -> Result<f64> {
        Ok(self.score.family(child, parents, control)? - self.sparsity * parents.len() as f64)
    }

    pub fn score(&self, child: u32, parents: &[u32], control: &Control) -> Result<f64> {
        if let Some(&score) = self.shelf(child, 0).scores.get(parents) {
            return Ok(score);
        }
        let score = self.uncached(child, parents, control)?;
        self.shelf(child, 128).scores.insert(Nodes::from_slice(parents), score);
        Ok(score)
    }

    pub fn total(&self, dag: &Pdag, control: &Control) -> Result<f64> {
        dag.nodes().map(|child| self.score(child, dag.parents(child), control)).sum()
    }

    /// What these parents cost. More parents never cost less.
    pub fn cost(&self, child: u32, parents: &[u32]) -> f64 {
        self.score.cost(child, parents) + self.sparsity * parents.len() as f64
    }

    /// No parents from `pool` score more than this, less their cost.
    pub fn greatest_fit(&self, child: u32, pool: &[u32], control: &Control) -> Result<f64> {
        self.score.greatest_fit(child, pool, control)
    }

    /// Once time is up, new families come with no additions, and so every search winds down.
    pub fn family(&self, child: u32, parents: &[u32], control: &Control) -> Result<Arc<Family>> {
        let known = self.shelf(child, 0).families.get(parents).cloned();
        if let Some(family) = known {
            return control.advance(50).map(|()| family);
        }
        let Surroundings { score, mut additions, mut removals } =
            self.surroundings(child, parents, control)?;
        additions.iter_mut().for_each(|(_, gain)| *gain -= self.sparsity);
        for (gain, &parent) in removals.iter_mut().zip(parents) {
            let required = self.constraints.requires(parent, child);
            *gain = if required { f64::NEG_INFINITY } else { *gain + self.sparsity };
        }
        let family = Arc::new(Family {
            child,
            parents: Nodes::from_slice(parents),
            score: score - self.sparsity * parents.len() as f64,
            greatest_addition: additions.iter().fold(f64::NEG_INFINITY, |most, a| most.max(a.1)),
            additions,
            removals,
        });
        let bytes = 400 + 16 * (family.additions.capacity() + parents.len());
        self.shelf(child, bytes).families.insert(Nodes::from_slice(parents), family.clone());
        Ok(family)
    }

    /// Those of a whole DAG.
    pub fn families(&self, dag: &Pdag, control: &Control) -> Result<Vec<Arc<Family>>> {
        let work = if dag.nodes().len() < 16 { 0 } else { HEAVY };
        map(control, work, dag.nodes(), |child, control| {
            self.family(child, dag.parents(child), control)
        })
    }

    /// Before the price of edges.
    fn surroundings(&self, child: u32, parents: &[u32], control: &Control) -> Result<Surroundings> {
        let (score, data) = (self.score, self.score.data);
        let (candidate, open) = (self.candidates(child, parents), !self.constraints.expired());
        let (wanted, least) = (|node| open && candidate(node), self.least_gain + self.sparsity);
        let continuous = data.is_continuous(child);
        if continuous && parents.iter().all(|&parent| data.is_continuous(parent)) {
            let mut found = score.gaussian_surroundings(child, parents, wanted, least, control)?;
            if score.has_discrete {
                let (family, discrete) =
                    ((child, parents, found.score), |n| !data.is_continuous(n) && wanted(n));
                found.additions.extend(score.mixed_additions(family, discrete, least, control)?);
                found.additions.sort_unstable_by_key(|&(parent, _)| parent);
            }
            return Ok(found);
        }
        let plain = |parents: &[u32]| -> Result<f64> {
            Ok(self.score(child, parents, control)? + self.sparsity * parents.len() as f64)
        };
        let base = plain(parents)?;
        let additions = if continuous {
            score.mixed_additions((child, parents, base), wanted, least, control)?
        } else {
            score.discrete_additions((child, parents, base), wanted, least, control)?
        };
        let removals = parents.iter().map(|&parent| Ok(plain(&without(parents, parent))? - base));
        Ok(Surroundings { score: base, additions, removals: removals.collect::<Result<_>>()? })
    }
}
