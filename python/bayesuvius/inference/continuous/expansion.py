"""Rows with gaps, each as a weighted case for every combination of its unknown discrete parents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesuvius._core.gaussian import average_cases, weigh_cases
from bayesuvius.arrays import Floats
from bayesuvius.inference.columns import GAP
from bayesuvius.inference.continuous.parts import Columns, Parts, Solution

# Cases are made this many cells at a time.
_RUN_CELLS = 1 << 21


class Cases(NamedTuple):
    """The cases of some rows, those of each row together."""

    rows: NDArray[np.intp]
    counts: NDArray[np.intp]
    """How many cases each row has."""
    owners: NDArray[np.intp]
    """Each case's place among `rows`."""
    states: Columns
    solution: Solution
    log_likelihood: Floats
    """Of the continuous values, and of the discrete children that those have."""
    log_totals: Floats
    """By row."""
    weights: Floats
    """Each case's probability given its row: NaN if the row is impossible."""

    def average(self, values: Floats) -> Floats:
        """Each line over each row's cases. An impossible case may hold NaN."""
        return average_cases(values.ravel(), self.weights, self.counts)


class Expansion:
    """`states` are int32 columns with `GAP`; `observed` are variables and their columns."""

    def __init__(
        self,
        parts: Parts,
        states: Columns,
        observed: tuple[Sequence[int], list[Floats]],
        height: int,
        targets: Sequence[int],
        *,
        progress: bool,
    ) -> None:
        self._parts, self._states, self._observed = parts, states, observed
        self._values, self._progress = dict(zip(*observed, strict=True)), progress
        relevant = parts.solvable_ancestors([*states, *observed[0], *targets])
        self._nodes = [number for number in relevant if not parts.sizes[number]]
        self._choices = [number for number in relevant if number in parts.choices]
        linear = [*self._nodes, *self._choices]
        self._switches = sorted({*self._choices, *(p for n in linear for p in parts.given[n])})
        # The count of each row's cases, which may be astronomical.
        self.counts = np.ones(height)
        for number in self._switches:
            gaps = states.setdefault(number, np.full(height, GAP, np.int32)) < 0
            self.counts = np.minimum(self.counts * (1 + gaps * (parts.sizes[number] - 1)), 1e200)
        self._targets = set(targets)

    def unanswerable(self) -> tuple[int, int] | None:
        """A discrete child that matters, and a row in which a continuous parent of it is a gap."""
        parts = self._parts
        for number in self._choices:
            gaps = np.zeros(len(self.counts), bool)
            for parent in parts.inputs[number]:
                gaps |= np.isnan(self._values.get(parent, np.nan))
            below = {number, *parts.graph.closure([number], "child")}
            if self._targets.isdisjoint(below):
                seen = [self._states[n] >= 0 for n in below & self._states.keys()]
                seen += [~np.isnan(self._values[n]) for n in below & self._values.keys()]
                gaps &= np.any(seen, axis=0)
            if gaps.any():
                return number, int(gaps.argmax())
        return None

    def runs(
        self,
        rows: NDArray[np.intp],
        width: int,
        targets: Sequence[int] = (),
        *,
        variances: bool,
        totals: bool,
    ) -> Iterator[Cases]:
        """The cases of these rows, for work that holds `width` further numbers for each.

        Unless `totals` are asked for, they may be off by a finite amount.
        """
        width += len(self._states) + len(targets) * (1 + variances) + 8
        start, ends = 0, self.counts[rows].cumsum()
        while start < len(rows):
            end = int(ends.searchsorted(ends[start] + _RUN_CELLS // width, side="right"))
            yield self._cases(rows[start:end], targets, variances=variances, totals=totals)
            start = end

    def _cases(
        self,
        rows: NDArray[np.intp],
        targets: Sequence[int],
        *,
        variances: bool,
        totals: bool,
    ) -> Cases:
        parts, counts = self._parts, self.counts[rows].astype(np.intp)
        starts, owners = np.cumsum(counts) - counts, np.arange(len(rows)).repeat(counts)
        sources = rows.take(owners)
        states = {number: column.take(sources) for number, column in self._states.items()}
        digits = (np.arange(len(owners)) - starts.take(owners)).astype(np.int32)
        unknown = [(n, gaps) for n in self._switches if (gaps := states[n] < 0).any()]
        for number, gaps in reversed(unknown):
            own = digits
            if number != unknown[0][0]:
                higher, own = np.divmod(digits, np.int32(parts.sizes[number]))
                digits = np.where(gaps, higher, digits)
            np.copyto(states[number], own, where=gaps)
        solution = parts.solve(
            self._nodes,
            sources,
            self._observed,
            {number: states[number] for number in self._switches},
            targets=targets,
            variances=variances,
            density=totals or len(owners) > len(rows),
            progress=self._progress,
        )
        log_likelihood = solution.log_density.copy()
        for number in self._choices:
            # Where an input is a gap the child does not matter, and any value will do.
            inputs = (self._values.get(parent) for parent in parts.inputs[number])
            values = [np.zeros(1) if own is None else np.nan_to_num(own[sources]) for own in inputs]
            columns = states | dict(zip(parts.inputs[number], values, strict=True))
            log_likelihood += parts.log_ratio(number, columns)
        logarithms = log_likelihood + self.ask("log_total", states, len(owners))[0]
        if solution.determined.any():
            # A value that has a probability in some cases outweighs any density in the others.
            determined = np.where(logarithms > -np.inf, solution.determined, 0)
            outweighed = determined < np.maximum.reduceat(determined, starts).take(owners)
            logarithms[outweighed] = log_likelihood[outweighed] = -np.inf
        log_totals = weigh_cases(weights := logarithms, counts)
        return Cases(rows, counts, owners, states, solution, log_likelihood, log_totals, weights)

    def ask(
        self, kind: str, states: Columns, count: int, targets: Sequence[int] = (), width: int = 1
    ) -> Floats:
        """The table engine's `width` numbers for each of `count` cases."""
        out = np.zeros((width, count))
        if states or targets:
            names, tables = self._parts.names, self._parts.tables
            own = tables._codebook.numbers
            question = kind, [own[names[number]] for number in targets], 0
            columns = [(own[names[number]], column) for number, column in states.items()]
            tables._engine.rows(question, columns, None, out, self._progress)
        return out
