//! Graphs that a search edits.

use smallvec::SmallVec;

use crate::graph::{Edge, Graph};

/// A set of nodes, in increasing order.
pub type Nodes = SmallVec<[u32; 14]>;

pub fn has(set: &[u32], node: u32) -> bool {
    set.binary_search(&node).is_ok()
}

pub fn insert(set: &mut Nodes, node: u32) {
    if let Err(place) = set.binary_search(&node) {
        set.insert(place, node);
    }
}

pub fn remove(set: &mut Nodes, node: u32) {
    if let Ok(place) = set.binary_search(&node) {
        set.remove(place);
    }
}

pub fn with(set: &[u32], node: u32) -> Nodes {
    let mut larger = Nodes::from_slice(set);
    insert(&mut larger, node);
    larger
}

pub fn without(set: &[u32], node: u32) -> Nodes {
    let mut smaller = Nodes::from_slice(set);
    remove(&mut smaller, node);
    smaller
}

pub fn union(first: &[u32], second: &[u32]) -> Nodes {
    let mut both = Nodes::from_slice(first);
    second.iter().for_each(|&node| insert(&mut both, node));
    both
}

/// A partially directed acyclic graph. With no neighbours it is a DAG.
#[derive(Clone, Debug, PartialEq)]
pub struct Pdag {
    pub parents: Vec<Nodes>,
    pub children: Vec<Nodes>,
    pub neighbours: Vec<Nodes>,
}

impl Pdag {
    pub fn empty(nodes: usize) -> Self {
        let none = || (0..nodes).map(|_| Nodes::new()).collect();
        Self { parents: none(), children: none(), neighbours: none() }
    }

    pub fn new(nodes: usize, directed: &[Edge], undirected: &[Edge]) -> Self {
        let mut graph = Self::empty(nodes);
        directed.iter().for_each(|&(parent, child)| graph.direct(parent, child));
        undirected.iter().for_each(|&(a, b)| graph.join(a, b));
        graph
    }

    pub fn from_parents<'a>(families: impl ExactSizeIterator<Item = &'a [u32]>) -> Self {
        let mut graph = Self::empty(families.len());
        for (child, parents) in (0..).zip(families) {
            parents.iter().for_each(|&parent| graph.direct(parent, child));
        }
        graph
    }

    pub fn nodes(&self) -> std::ops::Range<u32> {
        0..self.parents.len() as u32
    }

    pub fn parents(&self, node: u32) -> &[u32] {
        &self.parents[node as usize]
    }

    pub fn children(&self, node: u32) -> &[u32] {
        &self.children[node as usize]
    }

    pub fn neighbours(&self, node: u32) -> &[u32] {
        &self.neighbours[node as usize]
    }

    pub fn adjacent(&self, a: u32, b: u32) -> bool {
        has(self.parents(a), b) || has(self.children(a), b) || has(self.neighbours(a), b)
    }

    /// Adds an arrow, in place of any undirected edge.
    pub fn direct(&mut self, parent: u32, child: u32) {
        remove(&mut self.neighbours[parent as usize], child);
        remove(&mut self.neighbours[child as usize], parent);
        insert(&mut self.parents[child as usize], parent);
        insert(&mut self.children[parent as usize], child);
    }

    pub fn join(&mut self, a: u32, b: u32) {
        insert(&mut self.neighbours[a as usize], b);
        insert(&mut self.neighbours[b as usize], a);
    }

    /// Removes any edge between two nodes.
    pub fn separate(&mut self, a: u32, b: u32) {
        for lists in [&mut self.parents, &mut self.children, &mut self.neighbours] {
            remove(&mut lists[a as usize], b);
            remove(&mut lists[b as usize], a);
        }
    }

    pub fn arrows(&self) -> impl Iterator<Item = Edge> {
        self.nodes().flat_map(|child| self.parents(child).iter().map(move |&from| (from, child)))
    }

    pub fn undirected(&self) -> impl Iterator<Item = Edge> {
        let ends = self.nodes().flat_map(|a| self.neighbours(a).iter().map(move |&b| (a, b)));
        ends.filter(|(a, b)| a < b)
    }

    pub fn topological_order(&self) -> Vec<u32> {
        let arrows: Vec<_> = self.arrows().collect();
        let order = Graph::new(self.parents.len(), &arrows, &[], &[]).topological_order();
        order.expect("edits keep the graph acyclic")
    }

    /// Whether a path of two or more edges runs along the arrows from `start` to `goal`.
    pub fn leads_round(&self, start: u32, goal: u32) -> bool {
        self.detour(start, goal, false, &[])
    }

    /// The same, where the path may also take undirected edges, and must avoid `blocked`.
    pub fn may_lead_round(&self, start: u32, goal: u32, blocked: &[u32]) -> bool {
        self.detour(start, goal, true, blocked)
    }

    /// The search runs backwards, since a node has far fewer ancestors than descendants at worst.
    fn detour(&self, start: u32, goal: u32, undirected: bool, blocked: &[u32]) -> bool {
        let sideways = |node| if undirected { self.neighbours(node) } else { &[] };
        if self.children(start).is_empty() && sideways(start).is_empty() {
            return false;
        }
        let mut seen = vec![false; self.parents.len()];
        blocked.iter().chain([&goal]).for_each(|&node| seen[node as usize] = true);
        let mut pending = SmallVec::<[u32; 64]>::from_slice(&[goal]);
        while let Some(node) = pending.pop() {
            for &next in self.parents(node).iter().chain(sideways(node)) {
                if next == start {
                    if node != goal {
                        return true;
                    }
                } else if !std::mem::replace(&mut seen[next as usize], true) {
                    pending.push(next);
                }
            }
        }
        false
    }
}
