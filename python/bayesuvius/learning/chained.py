"""Chained equations: each column's gaps are drawn in turn from its regression on the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats
from bayesuvius.errors import DataError
from bayesuvius.graph import Graph
from bayesuvius.labels import Name
from bayesuvius.learning.conditionals import Design, Indices, Label, Measurement
from bayesuvius.learning.dataset import Dataset
from bayesuvius.learning.parameters.regressions import units_of

_MOST_PRODUCTS, _ROWS_PER_PRODUCT = 40, 10
# Columns that explain this share of each other hold each other's draws in place.
_TIGHT = 0.5
# Tight columns are sought after the first sweeps. Once settled, they are moved only now and then.
_FIRST_SWEEPS, _SETTLING_SWEEPS, _SWEEPS_PER_JOINT = 3, 10, 4


class _Step(NamedTuple):
    """Some gaps of a column, and the regression that fills them."""

    column: int
    gaps: Indices
    model: Label | Measurement


class Chain:
    """A table whose gaps each hold a copy of a cell of their column: that of their *donor* row.

    With a `dag`, a column is regressed only on its Markov blanket.
    """

    def __init__(self, dataset: Dataset, dag: Graph | None, rng: np.random.Generator) -> None:
        self._dataset, self._dag, self._rng = dataset, dag, rng
        self._weights = np.ones(dataset.rows) if dataset.weights is None else dataset.weights
        self._missing = np.array([_gaps_in(dataset, name) for name in dataset.names])
        self._donors = np.tile(np.arange(dataset.rows), (len(dataset.names), 1))
        self._open = np.flatnonzero(self._missing.any(axis=1)).tolist()
        for column in self._open:
            gaps, weights = self._missing[column], self._seen_weights(column)
            if not weights.any():
                raise DataError(f"the column {dataset.names[column]!r} has no value to learn from")
            self._donors[column, gaps] = rng.choice(
                len(gaps), gaps.sum(), p=weights / weights.sum()
            )
        self._lay_out()
        self._steps = [self._step(c, np.flatnonzero(self._missing[c])) for c in self._open]
        self._joint: list[_Step] = []
        self._sweeps = 0
        for _ in range(_FIRST_SWEEPS):
            self.sweep()
        self._joint = self._joint_steps()

    def sweep(self) -> list[Floats]:
        """Draw every gap again. The result is what was expected of them, for `likeliest`."""
        self._sweeps += 1
        if self._sweeps <= _SETTLING_SWEEPS or not self._sweeps % _SWEEPS_PER_JOINT:
            for step in self._joint:
                self._take(step)
        return [self._take(step) for step in self._steps]

    def donors(self) -> dict[Name, Indices]:
        """For each column with gaps, the row whose cell each row now has."""
        return {self._dataset.names[c]: self._donors[c].copy() for c in self._open}

    def likeliest(self, expected: Sequence[Floats]) -> dict[Name, Indices]:
        """The same, for the values nearest to an average of what sweeps expected."""
        donors = self.donors()
        for step, own in zip(self._steps, expected, strict=True):
            donors[self._dataset.names[step.column]][step.gaps] = step.model.holding(own)
        return donors

    def _seen_weights(self, column: int) -> Floats:
        return np.where(self._missing[column], 0, self._weights)

    def _lay_out(self) -> None:
        """The design: a constant, each column's lines and, if they are few, their products."""
        dataset, units = self._dataset, units_of(self._dataset)
        states = {
            name: np.unique(codes[(codes >= 0) & (self._weights > 0)])
            for name, codes in dataset.codes.items()
        }
        width = len(units) + sum(map(len, states.values())) + _MOST_PRODUCTS
        fitted = sum(len(own) for name, own in states.items() if name in dataset.gaps)
        needed = 8 * width * (6 * dataset.rows + (fitted + 4) * width)
        require_memory("the regressions", needed, "leave out the columns with the most labels")
        lines, owners = [np.ones(dataset.rows)], [-1]
        for column, (name, donors) in enumerate(zip(dataset.names, self._donors, strict=True)):
            if name in units:
                own = [(dataset.numbers[name][donors] - units[name][0]) / units[name][1]]
            else:
                flags = dataset.codes[name][donors] == states[name][:, None]
                shares = flags @ self._weights / self._weights.sum()
                own = [
                    (flags[state] - shares[state]) / np.sqrt(shares[state] * (1 - shares[state]))
                    for state in np.argsort(-shares, kind="stable")[1:]
                ]
            # A row of no weight may hold a wild value.
            lines += [line.clip(-1e9, 1e9) for line in own]
            owners += [column] * len(own)
        self._owners = np.array(owners)
        self._labelled = np.array([True, *(dataset.names[c] in states for c in owners[1:])])
        paired = (self._owners[:, None] < self._owners) | np.diag(~self._labelled)
        paired[0] = False
        most = min(_MOST_PRODUCTS, self._weights.sum() / _ROWS_PER_PRODUCT)
        self._pairs = np.argwhere(paired & (paired.sum() <= most))
        lines += [lines[a] * lines[b] for a, b in self._pairs]
        self._design = Design(np.array(lines), self._weights)

    def _step(self, column: int, gaps: Indices, unknown: Sequence[int] = ()) -> _Step:
        names, weights = self._dataset.names, self._seen_weights(column)
        usable = ~np.isin(self._owners, [column, *unknown])
        if self._dag is not None:
            near = {n for c in (column, *unknown) for n in self._dag.markov_blanket(names[c])}
            usable[1:] &= np.array([name in near for name in names])[self._owners[1:]]
        terms = np.flatnonzero(np.append(usable, usable[self._pairs].all(axis=1)))
        if (codes := self._dataset.codes.get(names[column])) is not None:
            return _Step(column, gaps, Label(codes.astype(np.intp), weights, terms))
        values = self._design.lines[np.flatnonzero(self._owners == column)[0]]
        groups = np.flatnonzero(usable & self._labelled)[: None if len(self._pairs) else 1]
        return _Step(column, gaps, Measurement(values, weights, terms, groups))

    def _take(self, step: _Step) -> Floats:
        (column, gaps, model), design = step, self._design
        donors, expected = model.draw(design, gaps, self._rng)
        self._donors[column, gaps] = donors
        own = self._owners == column
        terms = np.flatnonzero(own)
        design.put(terms, gaps, design.lines[terms[:, None], donors])
        products = np.flatnonzero(own[self._pairs].any(axis=1))
        factors = design.lines[self._pairs[products, :, None], gaps]
        design.put(len(own) + products, gaps, factors.prod(axis=1))
        return expected

    def _joint_steps(self) -> list[_Step]:
        """Draws for rows that lack several tight columns, such as a total and one of its parts.

        Given each other, these would never move. So each is drawn without those that follow it.
        """
        patterns: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for group in self._tight_groups():
            missing = self._missing[group]
            for row in np.flatnonzero(missing.sum(axis=0) > 1).tolist():
                patterns[tuple(group[missing[:, row]].tolist())].append(row)
        steps: list[_Step] = []
        for columns, rows in sorted(patterns.items(), key=lambda item: -len(item[1])):
            # The commonest patterns, in about as many steps as a sweep has.
            if len(steps) + len(columns) <= len(self._open) + 10:
                gaps = np.array(rows)
                steps += [self._step(c, gaps, columns[i + 1 :]) for i, c in enumerate(columns)]
        return steps

    def _tight_groups(self) -> list[Indices]:
        """Columns linked by canonical correlations, either plain or given all the others."""
        from scipy.sparse.csgraph import connected_components

        owners = self._owners[1:]
        moments = self._design.moments(np.arange(len(owners)) + 1, np.arange(0))
        moments = moments / self._weights.sum() + 1e-6 * np.eye(len(owners))
        members = 1.0 * (owners == np.arange(len(self._missing))[:, None])
        linked = np.zeros((len(members), len(members)), dtype=bool)
        for matrix in (moments, np.linalg.inv(moments)):
            root = np.linalg.inv(np.linalg.cholesky(matrix * (owners[:, None] == owners)))
            linked |= members @ (root @ matrix @ root.T) ** 2 @ members.T > _TIGHT
        missing = self._missing.astype(np.float32)
        count, groups = connected_components(linked & (missing @ missing.T > 0))
        return [np.flatnonzero(groups == group) for group in range(count)]


def _gaps_in(dataset: Dataset, name: Name) -> NDArray[np.bool_]:
    return dataset.codes[name] < 0 if name in dataset.codes else np.isnan(dataset.numbers[name])
