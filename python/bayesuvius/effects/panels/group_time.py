"""Effects for each cohort and period, and their averages (Callaway and Sant'Anna, 2021).

A cohort is the units whose treatment begins in one period. Its change since the period before is
compared with that of units that are still untreated, so no treated unit ever serves as a control.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from bayesuvius._runtime import tracked
from bayesuvius.arrays import Floats
from bayesuvius.data import Coded
from bayesuvius.data.summaries import Summary
from bayesuvius.effects.intervals import Inference, Placebos, Student
from bayesuvius.effects.panels.panel import Panel
from bayesuvius.effects.panels.permutation import FEW, Shuffle, cell_means
from bayesuvius.errors import DataError
from bayesuvius.models.regression import Collinear, Design, Errors, Projection
from bayesuvius.models.regression.absorb import group_sums


class Average(NamedTuple):
    """An estimate with its inference."""

    value: float
    stderr: float
    inference: Inference


class _Cell(NamedTuple):
    start: int
    period: int
    effect: float
    units: int


class GroupTime:
    """All the comparisons. `starts` is each unit's first treated period, or the number of periods.

    Units are held latest first, so that every cohort and every set of controls is a slice.
    """

    def __init__(
        self,
        panel: Panel,
        outcome: Floats,
        starts: Any,
        clusters: Coded,
        covariates: Design | None,
        *,
        never_only: bool,
        progress: bool,
    ) -> None:
        periods, units = panel.shape
        self.panel, self._order = panel, np.argsort(-starts, kind="stable")
        self._starts, self._outcomes = starts[self._order], self._wide(outcome)
        owners = np.empty(units, dtype=np.intp)
        owners[panel.units.codes] = clusters.codes
        self._clusters = (owners[self._order], len(clusters.labels))
        self._errors = Errors("clustered", self._clusters)
        weights = panel.sample.weights
        self._weights = None if weights is None else self._wide(weights, 0)
        self._covariates = covariates
        self._terms = (
            None
            if covariates is None
            else np.stack([self._wide(x, 0) for x in covariates.matrix], axis=1)
        )
        # `untreated[t]` units are still untreated in period t.
        self._untreated = untreated = units - np.bincount(starts, minlength=periods).cumsum()
        self._cohorts = [g for g in range(1, periods) if untreated[g] < untreated[g - 1]]
        self._earliest = -max(self._cohorts, default=0)
        # By time since the start, each unit's weighted effect, its weight, and its loading.
        self._sums, self._counted, self._loads = np.zeros((3, periods - self._earliest, units))
        self._loadings, self._used = np.zeros(panel.shape), np.zeros(panel.shape, dtype=bool)
        self.cells: list[_Cell] = []
        for start in tracked(self._cohorts, "Comparing cohorts", progress=progress):
            for period in range(periods):
                if period != start - 1:
                    last = periods - 1 if never_only else max(period, start)
                    self._compare(start, period, slice(untreated[last]))
        if not self._counted[-self._earliest :].any():
            raise DataError(
                "no treated unit has both an untreated period just before its treatment and a "
                f"control that is {'never' if never_only else 'not yet'} treated"
            )

    def _wide(self, values: Floats, gap: float = np.nan) -> Floats:
        return self.panel.wide(values, gap).take(self._order, axis=1)

    def _members(self, start: int) -> slice:
        return slice(self._untreated[start], self._untreated[start - 1])

    def _changes(self, base: int, period: int, units: slice) -> tuple[Floats, Floats]:
        """The units' changes and weights, both zero where a unit lacks either period."""
        changes = self._outcomes[period, units] - self._outcomes[base, units]
        gaps = np.isnan(changes)
        changes[gaps] = 0
        return changes, 1.0 - gaps if self._weights is None else self._weights[base, units] * ~gaps

    def _compare(self, start: int, period: int, pool: slice) -> None:
        base, own, event = start - 1, self._members(start), period - start - self._earliest
        (changes, weights), (trend, shares) = (
            self._changes(base, period, own),
            self._changes(base, period, pool),
        )
        if not ((total := weights.sum()) and (pooled := shares.sum())):
            return
        if self._covariates is None or self._terms is None:
            expected = shares @ trend / pooled
            effects, residuals, loads = (
                changes - expected,
                trend - expected,
                shares * (total / pooled),
            )
        else:
            terms = self._terms[base]
            try:
                projection = Projection(
                    self._covariates._replace(matrix=terms[:, pool].copy()), shares
                )
            except Collinear as error:
                when = self.panel.times.labels[period]
                raise Collinear(f"among the controls at {when!r}, {error}") from None
            coefficients, residuals, _ = projection.fit(trend)
            effects = changes - coefficients @ terms[:, own]
            loads = shares * projection.loadings(terms[:, own] @ weights)
        self.cells.append(
            _Cell(start, period, weights @ effects / total, int(np.count_nonzero(weights)))
        )
        self._counted[event, own] += weights
        for units, signed, values in ((own, weights, effects), (pool, -loads, residuals)):
            self._sums[event, units] += signed * values
            self._loads[event, units] += signed
            for line in (base, period):
                self._used[line, units] |= signed != 0
            if period >= start:
                self._loadings[period, units] += signed
                self._loadings[base, units] -= signed

    def _by_row(self, table: Any) -> Any:
        return table.take(self._order.argsort(), axis=1).ravel()[self.panel.cells]

    def unused_rows(self) -> Any:
        """Which rows are in no comparison."""
        return ~self._by_row(self._used)

    def loadings(self) -> Floats:
        """The weight of each row's outcome in the overall effect."""
        return np.asarray(self._by_row(self._loadings) / self._counted[-self._earliest :].sum())

    def untreated_outcomes(self, *, by_row: bool = False) -> Floats:
        """The outcomes less their cohort's effect in each period, and NaN where that is unknown."""
        effects = np.where(np.arange(self.panel.shape[0])[:, None] < self._starts, 0, np.nan)
        for start, period, effect, _ in self.cells:
            if period >= start:
                effects[period, self._members(start)] = effect
        return (
            np.asarray(self._by_row(self._outcomes - effects))
            if by_row
            else self._outcomes - effects
        )

    def _influence(self, events: slice) -> tuple[float, Floats]:
        """The average over some events, and each unit's share of its error."""
        sums, counted = self._sums[events].sum(axis=0), self._counted[events].sum(axis=0)
        value = sums.sum() / (total := counted.sum())
        return float(value), (sums - value * counted) / total

    def _clustered(self, events: slice) -> Average:
        value, influence = self._influence(events)
        stderr, dof = (
            self._errors.stderr(influence),
            self._errors.effective_dof(self._loads[events].sum(axis=0)),
        )
        return Average(value, stderr, Student(value, stderr, dof, f"errors {self._errors}"))

    def overall(self) -> Average:
        """The mean effect over all the treated units and periods."""
        return self._clustered(slice(-self._earliest, None))

    def event_study(
        self, shuffle: Shuffle | None, *, seed: int | None
    ) -> tuple[dict[int, Average], float]:
        """The effect at each time since the start, and the p-value of no effect before it.

        Without a `shuffle` for all, an event with few clusters gets its own, if there is a `seed`.
        """
        events: dict[int, Average] = {}
        outcomes = None
        for line in np.flatnonzero(self._counted.any(axis=1)).tolist():
            event, own = line + self._earliest, shuffle
            if own is None and seed is not None:
                movers = group_sums(self._counted[line], self._clusters) > 0
                own = Shuffle(movers, seed) if movers.sum() < min(FEW, len(movers)) else None
            if own is None:
                events[event] = self._clustered(slice(line, line + 1))
            else:
                outcomes = self.untreated_outcomes() if outcomes is None else outcomes
                test = self._permuted(event, own, outcomes)
                events[event] = Average(test.estimate, test.stderr, test)
        leads = {event: own.inference for event, own in events.items() if event < 0}
        if shuffle is not None:
            return events, _permutation_p(
                [own for own in leads.values() if isinstance(own, Placebos)]
            )
        return events, self._wald_p(
            {e: own for e, own in leads.items() if isinstance(own, Student)}
        )

    def _permuted(self, event: int, shuffle: Shuffle, outcomes: Floats) -> Placebos:
        line = event - self._earliest
        value, counted = self._influence(slice(line, line + 1))[0], self._counted[line]
        starts = np.array([start for start in self._cohorts if counted[self._members(start)].any()])
        doses = 1.0 * (self._starts == starts[:, None])
        changes = outcomes[starts + event] - outcomes[starts - 1] - (event < 0) * value * doses
        codes, count = self._clusters
        cells, shape = (
            (np.arange(len(starts))[:, None] * count + codes).ravel(),
            (len(starts), count),
        )
        tables = [cell_means((x + 0 * changes).ravel(), cells, shape) for x in (changes, doses)]
        return shuffle.test(value, group_sums(doses * counted, self._clusters), *tables)

    def _wald_p(self, leads: dict[int, Student]) -> float:
        """Hotelling's test, on as many of the latest leads as the clusters can bear."""
        chosen: list[int] = []
        dof = math.inf
        for event in sorted(leads, reverse=True):
            if 2 * len(chosen) < min(dof, leads[event].dof):
                chosen, dof = [*chosen, event], min(dof, leads[event].dof)
        if not chosen:
            return math.nan
        lines = [event - self._earliest for event in chosen]
        values, influences = map(
            np.array, zip(*(self._influence(slice(x, x + 1)) for x in lines), strict=True)
        )
        statistic, count = (
            values @ np.linalg.pinv(self._errors.covariance(influences)) @ values,
            len(chosen),
        )
        return float(fdtrc(count, dof - count + 1, statistic * (dof - count + 1) / (count * dof)))

    def table(self) -> Summary:
        """Each cohort's effect in each period."""
        starts, periods, effects, units = zip(*self.cells, strict=True)
        labels = self.panel.times.labels
        return self.panel.sample.summary(
            cohort=[labels[start] for start in starts],
            period=[labels[period] for period in periods],
            units=np.array(units),
            effect=np.array(effects),
        )


def _permutation_p(leads: list[Placebos]) -> float:
    """The rank of the leads' sum of squares, each in units of its spread over all assignments."""
    if not leads:
        return math.nan
    squares = np.square([np.r_[lead.estimate, lead.under_no_effect()] for lead in leads])
    totals = (squares / squares.mean(axis=1, keepdims=True).clip(1e-300)).sum(axis=0)
    return float(np.mean(totals >= totals[0] * (1 - 1e-9)))
