"""Matching with replacement, corrected for bias (Abadie and Imbens, 2006 and 2011)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bayesuvius import _core
from bayesuvius._runtime import interruptibly, tracked
from bayesuvius.arrays import Floats
from bayesuvius.effects.potential.study import TARGETS, Estimate, Study
from bayesuvius.errors import DataError, NotIdentifiable
from bayesuvius.models.regression import Projection

# Distances that differ by less are a tie, and all the tied rows are matches.
_TIE = 1e-10
_MOST_PAIRS = 1 << 21


class Rule(NamedTuple):
    """The nearest `neighbours` or, if there is a `radius`, all the rows within it."""

    neighbours: int
    radius: float | None
    bias_correction: bool
    progress: bool


class _Cloud:
    """The rows of one arm. Equal ones are one point, so that discrete confounders cost little."""

    def __init__(self, coordinates: Floats, arm: Floats) -> None:
        self.rows = np.flatnonzero(arm)
        own = coordinates[:, self.rows]
        # With one coordinate this sorts the points; with more it is a fingerprint.
        keys = sum(line * np.sqrt(1 + np.pi * index) for index, line in enumerate(own))
        order = interruptibly(partial(np.argsort, keys), len(self.rows))
        ordered = own[:, order]
        fresh = np.r_[True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)]
        self.rows, self.places = self.rows[order], fresh.cumsum() - 1
        self.points = np.ascontiguousarray(ordered[:, fresh].T)
        self.counts = np.bincount(self.places).astype(np.float64)

    @cached_property
    def tree(self) -> Any:
        from scipy.spatial import KDTree

        build = partial(KDTree, self.points, 16, balanced_tree=False, compact_nodes=False)
        return interruptibly(build, self.points.size)

    def sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.places, values[self.rows]))

    def blocks(self, *, progress: bool, among: Any = None) -> Iterator[Any]:
        """Points that lie together, few enough at a time for Ctrl-C to be seen."""
        size = 1 << max(6, min(15, 18 - self.points.shape[1]))
        # One block needs no tree to say what lies together.
        order = np.arange(len(self.points)) if len(self.points) <= size else self.tree.indices
        order = order if among is None else order[among[order]]
        for start in tracked(range(0, len(order), size), "Matching", progress=progress):
            yield order[start : start + size]

    def variances(self, values: Floats, needed: Any, *, progress: bool) -> Floats:
        """The variance of `values` at each point, from its other rows or from the nearest point."""
        means = self.sums(values) / self.counts
        squares = np.bincount(self.places, np.square(values[self.rows] - means[self.places]))
        variances = squares / (self.counts - 1).clip(1)
        for block in self.blocks(progress=progress, among=needed & (self.counts == 1)):
            two = self.tree.query(self.points[block], k=2, workers=_core.threads())[1]
            other = np.where(two[:, 0] == block, two[:, 1], two[:, 0])
            variances[block] = np.square(means[block] - means[other]) / (1 + 1 / self.counts[other])
        return np.asarray(variances)


class _Matches(NamedTuple):
    """For each point that seeks matches, how many rows it has and their mean; and for each row of
    a point in the pool, the sum of the weights with which it is used, and of their squares."""

    found: Floats
    means: Floats
    uses: Floats
    squared_uses: Floats


def _nearest(seekers: _Cloud, pool: _Cloud, rule: Rule) -> Iterator[tuple[Any, Any]]:
    for block in seekers.blocks(progress=rule.progress):
        count = rule.neighbours + 1
        while len(block):
            count = min(count, len(pool.points))
            distances, places = pool.tree.query(
                seekers.points[block], k=count, workers=_core.threads()
            )
            distances, places = distances.reshape(-1, count), places.reshape(-1, count)
            last = (pool.counts[places].cumsum(axis=1) >= rule.neighbours).argmax(axis=1)
            within = distances <= distances[np.arange(len(block)), last, None] + _TIE
            # Where the furthest point fetched is a match, more may be tied with it.
            unsure = within[:, -1] & (count < len(pool.points))
            lines, columns = np.nonzero(within & ~unsure[:, None])
            yield block[lines], places[lines, columns]
            block, count = block[unsure], 4 * count


def _within(
    seekers: _Cloud, pool: _Cloud, radius: float, *, progress: bool
) -> Iterator[tuple[Any, Any]]:
    from scipy.spatial import KDTree

    for block in seekers.blocks(progress=progress):
        some = seekers.points[block[::32]]
        most = pool.tree.query_ball_point(some, radius, return_length=True).max()
        for part in np.array_split(block, min(len(block), 1 + most * len(block) // _MOST_PAIRS)):
            tree = KDTree(seekers.points[part])
            pairs = tree.sparse_distance_matrix(pool.tree, radius, output_type="ndarray")
            yield part[pairs["i"]], pairs["j"]


def _match(seekers: _Cloud, pool: _Cloud, sums: Floats, rule: Rule) -> _Matches:
    if rule.radius is None:
        pairs = _nearest(seekers, pool, rule)
    elif pool.points.shape[1] == 1:
        return _match_on_a_line(seekers, pool, sums, rule.radius + _TIE)
    else:
        pairs = _within(seekers, pool, rule.radius + _TIE, progress=rule.progress)
    (found, totals), (uses, squares) = np.zeros((2, len(seekers.points))), np.zeros((2, len(sums)))
    for seeker, place in pairs:
        np.add.at(found, seeker, pool.counts[place])
        np.add.at(totals, seeker, sums[place])
        np.add.at(uses, place, weights := seekers.counts[seeker] / found[seeker])
        np.add.at(squares, place, weights / found[seeker])
    return _Matches(found, totals / found.clip(1), uses, squares)


def _match_on_a_line(seekers: _Cloud, pool: _Cloud, sums: Floats, radius: float) -> _Matches:
    """The matches are a range of the sorted pool, so running sums stand in for the pairs."""
    line, size = pool.points[:, 0], len(sums) + 1
    low = line.searchsorted(seekers.points[:, 0] - radius)
    high = line.searchsorted(seekers.points[:, 0] + radius, side="right")
    running = [np.r_[0, values.cumsum()] for values in (pool.counts, sums)]
    found, totals = (own[high] - own[low] for own in running)
    uses, squares = (
        (np.bincount(low, weights, size) - np.bincount(high, weights, size)).cumsum()[:-1]
        for weights in (seekers.counts / found.clip(1) ** power for power in (1, 2))
    )
    return _Matches(found, totals / found.clip(1), uses, squares)


def mahalanobis_coordinates(study: Study) -> Floats:
    """The confounders, transformed so that their covariance over all the rows is the identity."""
    inverse = Projection(study.design).inverse_gram[1:, 1:] * (study.sample.rows - 1)
    return np.asarray(np.linalg.cholesky(inverse).T @ study.design.matrix[1:])


def match(study: Study, estimand: str, coordinates: Floats, rule: Rule) -> tuple[Estimate, Any]:
    """The estimate, and which rows of the target found no match within the radius."""
    clouds, rows = [_Cloud(coordinates, arm) for arm in study.arms], study.sample.rows
    effects, matched, uses = np.zeros(rows), np.zeros(rows), np.zeros(rows)
    pools, variance = [], 0.0
    for arm in TARGETS[estimand]:
        seekers, pool, residuals = clouds[arm], clouds[1 - arm], study.outcome
        if len(pool.rows) < rule.neighbours:
            raise DataError(
                f"an arm has {len(pool.rows):,} rows, too few for {rule.neighbours} neighbours"
            )
        if projection := study.regression(1 - arm) if rule.bias_correction else None:
            residuals = projection.fit(study.outcome).residuals
        matches = _match(seekers, pool, pool.sums(residuals), rule)
        effects[seekers.rows] = (2 * arm - 1) * (
            residuals[seekers.rows] - matches.means[seekers.places]
        )
        matched[seekers.rows] = matches.found[seekers.places] > 0
        uses[pool.rows] = matches.uses[pool.places]
        pools.append((pool, matches, residuals))
        if projection:
            gap = study.design.matrix @ (matched * study.arms[arm] - uses * study.arms[1 - arm])
            scores = projection.scores(residuals, study.errors)
            variance += study.errors.stderr(projection.loadings(gap), scores) ** 2
    if (count := matched.sum()) < 2:
        raise NotIdentifiable(
            f"positivity fails: {count:.0f} rows have a match within a radius of {rule.radius}"
        )
    value = effects @ matched / count
    variance += np.square(effects - value) @ matched * count / (count - 1)
    # That sum counts a row's noise once for each pair that it is in, but its weights add up first.
    for pool, matches, residuals in pools:
        reuse = pool.counts * (np.square(matches.uses) - matches.squared_uses)
        reuse += 2 * matches.uses * pool.sums(matched)
        variance += reuse @ pool.variances(residuals, reuse > 1e-9, progress=rule.progress)
    loadings = (2 * study.arms[1] - 1) * (matched + uses) / count
    return Estimate(value, loadings, None, variance / count**2), study.target(estimand) > matched
