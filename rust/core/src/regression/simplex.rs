//! Least squares on the simplex, by Wolfe's (1976) method for the nearest point of a convex hull.

use super::Columns;
use crate::control::Control;
use crate::error::Result;
use crate::numeric::{add_scaled, dot};
use crate::simd::{Level, Simd, WithSimd};

/// Few points get any weight, so most steps choose among this many from the last look at them all.
const SHORTLIST: usize = 32;
/// For points of about unit length, a lesser gain or pivot is rounding.
const TOLERANCE: f64 = 1e-14;

/// Fills a line of `out`, which starts as zeros, with the mix of points nearest to each target.
///
/// Each column is a point. Neither the target itself nor `barred` gets any weight.
pub fn nearest_mixes(
    points: Columns,
    targets: &[usize],
    barred: usize,
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    control.for_each(
        out.chunks_mut(points.count).zip(targets),
        || (),
        |(), (out, &target), control| {
            Level::current().run(Search { points, target, barred, out, control })
        },
    )
}

struct Search<'a> {
    points: Columns<'a>,
    target: usize,
    barred: usize,
    out: &'a mut [f64],
    control: &'a Control<'a>,
}

/// A point that has weight.
struct Member {
    index: usize,
    weight: f64,
    /// From the target.
    offset: Vec<f64>,
    /// One more than its offset's product with each earlier member's, and with itself.
    products: Vec<f64>,
}

impl WithSimd for Search<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Result<()> {
        let (points, goal) = (self.points, self.points.column(self.target));
        let allowed =
            (0..points.count).filter(|&index| index != self.target && index != self.barred);
        let (mut members, mut factor) = (Vec::<Member>::new(), Vec::new());
        let mut shortlist: Vec<(f64, usize)> = Vec::new();
        // The first look takes the points that lie furthest towards the target.
        let mut miss: Vec<f64> = goal.iter().map(|value| -value).collect();
        let mut distance = f64::INFINITY;
        loop {
            // A point brings the mix nearer if its product with the miss is below this.
            let level = distance + dot(goal, &miss) - TOLERANCE;
            let outside = |index: &usize| members.iter().all(|member| member.index != *index);
            shortlist.retain(|entry| outside(&entry.1));
            for (product, index) in &mut shortlist {
                *product = dot(points.column(*index), &miss);
            }
            if !shortlist.iter().any(|entry| entry.0 < level) {
                shortlist.clear();
                for index in allowed.clone().filter(outside) {
                    shortlist.push((dot(points.column(index), &miss), index));
                }
                if shortlist.len() > SHORTLIST {
                    shortlist.select_nth_unstable_by(SHORTLIST, |a, b| a.0.total_cmp(&b.0));
                    shortlist.truncate(SHORTLIST);
                }
                self.control.advance(points.cells.len() / 4)?;
            }
            let best = shortlist.iter().min_by(|a, b| a.0.total_cmp(&b.0));
            let Some(&(_, index)) = best.filter(|entry| entry.0 < level) else { break };
            let offset: Vec<f64> =
                points.column(index).iter().zip(goal).map(|(p, g)| p - g).collect();
            let mut products = Vec::with_capacity(members.len() + 1);
            for other in members.iter().map(|member| &member.offset).chain([&offset]) {
                products.push(1.0 + dot(other, &offset));
            }
            members.push(Member { index, weight: 0.0, offset, products });
            if !settle(&mut members, &mut factor) {
                break;
            }
            miss.fill(0.0);
            for member in &members {
                add_scaled(&mut miss, member.weight, &member.offset);
            }
            let before = std::mem::replace(&mut distance, dot(&miss, &miss));
            if distance >= before {
                break;
            }
            self.control.advance((members.len() + SHORTLIST) * (points.rows + members.len()))?;
        }
        members.iter().for_each(|member| self.out[member.index] += member.weight);
        Ok(())
    }
}

/// Moves the weights to the best mix of the members, and drops those whose weight reaches zero.
///
/// `factor` holds the first lines of the Cholesky factor of their products. The result is false if
/// a member lies in the span of the others, which leaves nothing to gain.
fn settle(members: &mut Vec<Member>, factor: &mut Vec<Vec<f64>>) -> bool {
    loop {
        for member in &members[factor.len()..] {
            let mut line = solve_lower(factor, &member.products);
            let own = member.products[line.len()];
            let pivot = own - dot(&line, &line);
            if pivot <= TOLERANCE * own {
                return false;
            }
            line.push(pivot.sqrt());
            factor.push(line);
        }
        // The best weights that sum to one, of either sign, solve `products x = 1` up to scale.
        let mut best = solve_lower(factor, &vec![1.0; members.len()]);
        for (place, line) in factor.iter().enumerate().rev() {
            best[place] /= line[place];
            let solved = best[place];
            best[..place].iter_mut().zip(line).for_each(|(rest, entry)| *rest -= entry * solved);
        }
        let total: f64 = best.iter().sum();
        let (mut step, mut leaving) = (1.0, None);
        for (place, (member, best)) in members.iter().zip(&mut best).enumerate() {
            *best /= total;
            if *best < 0.0 && member.weight / (member.weight - *best) <= step {
                (step, leaving) = (member.weight / (member.weight - *best), Some(place));
            }
        }
        for (member, best) in members.iter_mut().zip(&best) {
            member.weight = (member.weight + step * (best - member.weight)).max(0.0);
        }
        let Some(place) = leaving else { return true };
        members.remove(place);
        for member in &mut members[place..] {
            member.products.remove(place);
        }
        factor.truncate(place);
    }
}

fn solve_lower(factor: &[Vec<f64>], values: &[f64]) -> Vec<f64> {
    let mut solved = Vec::with_capacity(factor.len() + 1);
    for (line, value) in factor.iter().zip(values) {
        solved.push((value - dot(line, &solved)) / line[solved.len()]);
    }
    solved
}
