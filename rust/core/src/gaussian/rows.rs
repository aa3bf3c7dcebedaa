//! One question about many cases, each with its own values, gaps and choices of parameters.

use std::f64::consts::TAU;
use std::hint::select_unpredictable;

use super::cases::{Cases, Columns, LONGEST_RUN};
use super::ordering::{Ordering, order};
use super::triangle::{Equation, Triangle};
use super::{Line, Network};
use crate::control::Control;
use crate::error::Result;
use crate::lists::{Lists, NONE};
use crate::log_product::LogProduct;
use crate::memory;
use crate::simd::{Level, Simd, WithSimd};

/// Cases go to a thread in runs of about this many equations.
const EQUATIONS_PER_TASK: usize = 1 << 14;

pub struct Question<'a> {
    /// The equations that count. Any other parent of theirs must be observed in every case.
    pub nodes: &'a [u32],
    pub targets: &'a [u32],
    /// Whether to find the targets' variances.
    pub variances: bool,
    /// Without this the density is left out where no case can be impossible, and with it all the
    /// equations that are not tied to a target.
    pub density: bool,
    /// Whether to find the targets' whole covariance matrix.
    pub joint: bool,
    /// Standard normal numbers, for each case and target. They turn the means into a draw; every
    /// hidden variable must then be a target.
    pub noise: Option<&'a [f64]>,
}

/// For each case: ln of the density of its values; how many of them the others determine, and so
/// add nothing to it; the targets' means; their variances; and their covariances.
pub fn answer(
    network: &Network,
    question: &Question,
    cases: &Cases,
    control: &Control,
) -> Result<Vec<f64>> {
    let targets = question.targets.len();
    let each = 1 + usize::from(question.variances) + usize::from(question.joint) * targets;
    let width = 2 + each * targets;
    let mut out = memory::filled(0.0, width as f64 * cases.rows.len() as f64, control)?;
    let system = System::new(network, question, cases, control)?;
    let length = (EQUATIONS_PER_TASK / (system.equations.len() + 1)).clamp(1, LONGEST_RUN);
    let (level, hidden) = (Level::current(), system.pattern.len());
    control.for_each(
        out.chunks_mut(length * width).enumerate(),
        || Solver {
            system: &system,
            triangle: Triangle::new(&system.pattern),
            known: system.complete.iter().map(|&all| if all { 0.0 } else { f64::NAN }).collect(),
            states: vec![0; system.positions.len()],
            solution: vec![0.0; hidden],
            selected: (0..system.equations.len() as u32).collect(),
            is_selected: vec![false; system.equations.len()],
            reached: vec![0; system.positions.len()],
            round: 0,
            row: NONE,
            density: None,
        },
        |solver, (task, out), control| {
            level.run(Task { solver, question, cases, first: task * length, width, out, control })
        },
    )?;
    Ok(out)
}

/// What all the cases share. A variable has a position if it is hidden in any of them.
struct System<'a> {
    network: &'a Network,
    positions: Vec<u32>,
    pattern: Lists,
    /// Each node after the first position in its equation, in that order, so that what is left of
    /// an equation soon finds an empty row.
    equations: Vec<(u32, u32)>,
    /// The nodes that need no elimination.
    closed: Vec<u32>,
    complete: Vec<bool>,
    columns: Columns<'a>,
    /// The observed variables that the equations or the targets have.
    inputs: Vec<u32>,
    /// The equations that each variable is in, if only those tied to a target are to be used.
    holders: Option<Lists>,
}

impl<'a> System<'a> {
    fn new(
        network: &'a Network,
        question: &Question,
        cases: &'a Cases,
        control: &Control,
    ) -> Result<Self> {
        let mut complete = vec![false; network.parents.len()];
        let columns = Columns::new(cases, complete.len());
        for &variable in cases.observed {
            let values = columns.values(variable).iter();
            complete[variable as usize] = values.fold(true, |all, value| all & !value.is_nan());
        }
        let (mut positions, mut count) = (vec![NONE; complete.len()], 0);
        for &node in question.nodes.iter().filter(|&&node| !complete[node as usize]) {
            (positions[node as usize], count) = (count, count + 1);
        }
        let family = |node: u32| network.parents[node as usize].iter().copied().chain([node]);
        let hidden = |node| family(node).map(|v| positions[v as usize]).filter(|&p| p != NONE);
        let scopes: Lists = question.nodes.iter().map(|&node| hidden(node)).collect();
        let Ordering { positions: ordered, pattern } = order(count as usize, &scopes, control)?;
        positions.iter_mut().filter(|p| **p != NONE).for_each(|p| *p = ordered[*p as usize]);
        let first = |node| family(node).map(|v| positions[v as usize]).fold(NONE, u32::min);
        let (mut closed, open): (Vec<u32>, Vec<u32>) = question.nodes.iter().partition(|&&node| {
            first(node) == NONE && network.lines[node as usize].iter().all(|line| !line.exact)
        });
        let mut equations: Vec<_> = open.iter().map(|&node| (first(node), node)).collect();
        equations.sort_unstable();
        let mut used = vec![false; complete.len()];
        let variables = open.iter().flat_map(|&node| family(node));
        variables.chain(question.targets.iter().copied()).for_each(|v| used[v as usize] = true);
        let inputs = cases.observed.iter().copied().filter(|&v| used[v as usize]).collect();
        let noisy = |&node: &u32| network.lines[node as usize].iter().all(|line| !line.exact);
        let holders = (!question.density && open.iter().all(noisy)).then(|| {
            closed.clear();
            let families: Lists = equations.iter().map(|&(_, node)| family(node)).collect();
            families.transposed(complete.len())
        });
        Ok(Self {
            holders,
            network,
            positions,
            pattern,
            equations,
            closed,
            complete,
            columns,
            inputs,
        })
    }
}

struct Solver<'a> {
    system: &'a System<'a>,
    triangle: Triangle<'a>,
    /// The present case, by variable.
    known: Vec<f64>,
    states: Vec<i32>,
    solution: Vec<f64>,
    /// The equations to use in the present case, by their place in the system's.
    selected: Vec<u32>,
    is_selected: Vec<bool>,
    /// The round of selection that last reached each variable.
    reached: Vec<usize>,
    round: usize,
    row: u32,
    /// The case's first two numbers, once the triangle is its own.
    density: Option<[f64; 2]>,
}

impl Solver<'_> {
    #[inline(always)]
    fn load(&mut self, cases: &Cases, case: usize) {
        let (System { columns, inputs, .. }, row) = (self.system, cases.rows[case]);
        let mut changed = std::mem::replace(&mut self.row, row) != row;
        if changed {
            inputs.iter().for_each(|&v| self.known[v as usize] = columns.values(v)[row as usize]);
        }
        for &variable in cases.discrete {
            let state = columns.states(variable)[case];
            changed |= std::mem::replace(&mut self.states[variable as usize], state) != state;
        }
        self.density = self.density.filter(|_| !changed);
    }

    /// Selects the equations that this case's gaps tie to the targets.
    #[inline(always)]
    fn select(&mut self, holders: &Lists, targets: &[u32]) {
        self.round += 1;
        let Self { system, known, selected, is_selected, reached, round, .. } = self;
        let mut reach = |variable: u32, selected: &mut Vec<u32>| {
            if known[variable as usize].is_nan()
                && std::mem::replace(&mut reached[variable as usize], *round) != *round
            {
                let own = holders[variable as usize].iter();
                selected.extend(
                    own.filter(|&&e| !std::mem::replace(&mut is_selected[e as usize], true)),
                );
            }
        };
        selected.clear();
        targets.iter().for_each(|&target| reach(target, selected));
        let mut next = 0;
        while let Some(&equation) = selected.get(next) {
            let node = system.equations[equation as usize].1;
            reach(node, selected);
            system.network.parents[node as usize]
                .iter()
                .for_each(|&parent| reach(parent, selected));
            next += 1;
        }
        selected.iter().for_each(|&equation| is_selected[equation as usize] = false);
        selected.sort_unstable();
    }

    #[inline(always)]
    fn eliminate(&mut self, control: &Control) -> Result<[f64; 2]> {
        let (System { network, positions, equations, .. }, triangle) =
            (self.system, &mut self.triangle);
        triangle.diagonal.fill(0.0);
        let mut scales = LogProduct::ONE;
        let (mut log_scales, mut squares, mut dimensions, mut determined) = (0.0, 0.0, 0, 0);
        for &equation in &self.selected {
            let node = equations[equation as usize].1;
            let parents = &network.parents[node as usize];
            let choice = network.choice(node, |parent| self.states[parent as usize]);
            let Line { intercept, scale, log_scale, exact } = network.lines[node as usize][choice];
            let weights = &network.weights[node as usize][choice * parents.len()..];
            let (mut right, mut magnitude, mut first) = (intercept, intercept.abs(), NONE);
            let mut include = |variable: u32, coefficient: f64| {
                let (value, position) =
                    (self.known[variable as usize], positions[variable as usize]);
                // Gaps fall at random, so this is written without a branch on them.
                let gap = value.is_nan();
                if let Some(cell) = triangle.incoming.get_mut(position as usize) {
                    *cell = select_unpredictable(gap, scale * coefficient, 0.0);
                }
                first = first.min(select_unpredictable(gap, position, NONE));
                let term = select_unpredictable(gap, 0.0, coefficient * value);
                (right, magnitude) = (right - term, magnitude + term.abs());
            };
            include(node, 1.0);
            (0..parents.len()).for_each(|index| include(parents[index], -weights[index]));
            log_scales += log_scale;
            let equation = Equation { right: scale * right, magnitude, exact };
            let left = match first {
                NONE => Some(equation),
                _ => triangle.insert(first as usize, equation, control)?,
            };
            match left {
                Some(left) if !left.exact => {
                    (squares, dimensions) = (squares + left.right * left.right, dimensions + 1);
                }
                Some(left) if left.holds() => determined += 1,
                Some(_) => squares = f64::INFINITY,
                None => {}
            }
        }
        for diagonal in triangle.diagonal.iter().filter(|&&diagonal| diagonal != 0.0) {
            scales.times(1.0 / diagonal.abs());
        }
        let log_scale = log_scales + scales.ln();
        Ok([log_scale - 0.5 * (squares + f64::from(dimensions) * TAU.ln()), f64::from(determined)])
    }

    #[inline(always)]
    fn answer(
        &mut self,
        question: &Question,
        case: usize,
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let (positions, targets) = (&self.system.positions, question.targets);
        if let (Some(holders), None) = (&self.system.holders, self.density) {
            self.select(holders, targets);
        }
        let density = if let Some(known) = self.density { known } else { self.eliminate(control)? };
        (self.density, out[0], out[1]) = (Some(density), out[0] + density[0], density[1]);
        let (means, rest) = out[2..].split_at_mut(targets.len());
        let (variances, joint) = rest.split_at_mut(usize::from(question.variances) * targets.len());
        let Self { triangle, known, solution, .. } = self;
        let hidden = |v: u32| known[v as usize].is_nan().then(|| positions[v as usize] as usize);
        if !targets.is_empty() {
            (0..solution.len()).for_each(|row| solution[row] = triangle.equations[row].right);
            if let Some(noise) = question.noise {
                for (index, &target) in targets.iter().enumerate() {
                    if let Some(row) = hidden(target).filter(|&row| triangle.is_random(row)) {
                        solution[row] += noise[case * targets.len() + index];
                    }
                }
            }
            triangle.solve(solution);
            for (index, &target) in targets.iter().enumerate() {
                means[index] = match hidden(target) {
                    // Only a variance beyond the range of floats leaves a row empty.
                    Some(row) if triangle.diagonal[row] == 0.0 => f64::NAN,
                    Some(row) => solution[row],
                    None => known[target as usize],
                };
            }
        }
        if !variances.is_empty() {
            triangle.invert(control)?;
            for (variance, &target) in variances.iter_mut().zip(targets) {
                *variance = hidden(target).map_or(0.0, |row| triangle.variances[row]);
            }
        }
        let cells = self.system.pattern.items().len();
        for (row, &target) in joint.chunks_mut(targets.len().max(1)).zip(targets) {
            if let Some(position) = hidden(target) {
                triangle.covariances_with(position, solution);
                let found = targets.iter().map(|&other| hidden(other).map_or(0.0, |p| solution[p]));
                row.iter_mut().zip(found).for_each(|(cell, covariance)| *cell = covariance);
                control.advance(cells + 10 * solution.len())?;
            }
        }
        control.advance(cells + 10 * self.system.equations.len() + 10)
    }
}

struct Task<'a, 'b> {
    solver: &'a mut Solver<'b>,
    question: &'a Question<'a>,
    cases: &'a Cases<'a>,
    first: usize,
    width: usize,
    out: &'a mut [f64],
    control: &'a Control<'a>,
}

impl WithSimd for Task<'_, '_> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Result<()> {
        let (system, mut totals) = (self.solver.system, [0.0; LONGEST_RUN]);
        let cases = self.first..self.first + self.out.len() / self.width;
        system.columns.add_densities(system.network, &system.closed, cases, &mut totals);
        let is_done = self.width == 2 && system.equations.is_empty();
        for (index, out) in self.out.chunks_exact_mut(self.width).enumerate() {
            out[0] = totals[index];
            if is_done {
                continue;
            }
            self.solver.load(self.cases, self.first + index);
            self.solver.answer(self.question, self.first + index, out, self.control)?;
        }
        self.control.advance(system.closed.len() * self.out.len() / self.width)
    }
}
