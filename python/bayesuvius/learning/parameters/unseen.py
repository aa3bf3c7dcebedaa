"""Rows that show neither a node nor any of its descendants.

EM fills them in from the node's own numbers, so they add to its counts and yet teach it nothing.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter

import numpy as np

from bayesuvius._core.fit import count
from bayesuvius.arrays import Floats
from bayesuvius.labels import Name
from bayesuvius.learning.dataset import Dataset
from bayesuvius.learning.marks import Flags
from bayesuvius.learning.parameters.estimation import Layout, Statistics
from bayesuvius.learning.parameters.mechanisms import FullTable


def out_of_sight(layout: Layout, absent: Collection[Name]) -> dict[Name, list[Name]]:
    """The nodes that are absent with all their descendants, and their children; leaves first."""
    children: dict[Name, list[Name]] = {name: [] for name in layout.families}
    for name, parents in layout.families.items():
        for parent in parents:
            children[parent].append(name)
    found: dict[Name, list[Name]] = {}
    for name in TopologicalSorter(children).static_order() if absent else ():
        if name in absent and all(child in found for child in children[name]):
            found[name] = children[name]
    return found


def earned(layout: Layout, dataset: Dataset, total: Statistics, found: Statistics) -> Statistics:
    """`total`, scaled down by those of the rows behind `found` that taught a node nothing."""
    if not dataset.gaps or not (children := out_of_sight(layout, dataset.gaps)):
        return total
    cases = {member.name: member.given for member in layout.gaussians.members}
    for mechanism in layout.tables.mechanisms:
        name = mechanism.variable.name
        cases[name] = layout.families[name] if isinstance(mechanism, FullTable) else ()
    tallies = dataset.total(_tallies, children, cases).reshape(-1, 2)
    kept = Statistics(total.counts.copy(), total.moments.copy())
    after, added = (
        layout.tables.split(own.counts) | layout.gaussians.split_moments(own.moments)
        for own in (kept, found)
    )
    for name in children:
        size = math.prod(len(dataset.variables[parent].states) for parent in cases[name])
        own, overall, tallies = tallies[:size], tallies[size], tallies[size + 1 :]
        discrete = name in dataset.variables
        rows, new = _rows(after[name], discrete=discrete), _rows(added[name], discrete=discrete)
        if cases[name]:
            # Rows with gaps in the parents are taken to be idle equally often in every case.
            idle = own[:, 1] + _idle_share(overall - own.sum(axis=0)) * (new - own.sum(axis=1))
        else:
            idle = _idle_share(overall) * new
        lines = after[name].reshape(-1, after[name].shape[-1])
        lines *= (1 - idle / np.maximum(rows, 1e-300)).clip(0, 1)[:, None]
    return kept


def _idle_share(tally: Floats) -> float:
    return float(np.clip(tally[1] / max(tally.sum(), 1e-300), 0, 1))


def _rows(statistics: Floats, *, discrete: bool) -> Floats:
    """How many rows each line of a node's statistics sums up."""
    return np.ravel(statistics.sum(axis=-1) if discrete else statistics[:, 0])


def _tallies(
    dataset: Dataset, children: Mapping[Name, list[Name]], cases: Mapping[Name, tuple[Name, ...]]
) -> Floats:
    """For each node, the rows that show something and nothing: in each case, and then in all."""
    idle: dict[Name, Flags] = {}
    tallies = []
    for name, below in children.items():
        gaps = dataset.codes[name] < 0 if name in dataset.codes else np.isnan(dataset.numbers[name])
        idle[name] = np.logical_and.reduce([gaps, *(idle[child] for child in below)])
        marks = idle[name].astype(np.int8)
        if name in dataset.intervened:
            marks[dataset.intervened[name]] = -1
        columns = [*dataset.sized(cases[name]), (marks, 2)]
        scopes = [list(range(len(columns))), [len(columns) - 1]]
        tallies.append(count(dataset.rows, columns, dataset.weights, scopes))
    return np.concatenate(tallies)
