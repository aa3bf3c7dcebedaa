"""From a layout, a dataset and what was known before, to the best parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesuvius.arrays import aligned, frozen
from bayesuvius.errors import ImpossibleEvidence
from bayesuvius.labels import Name
from bayesuvius.learning.dataset import Dataset
from bayesuvius.learning.iteration import Ascent, Coordinates, Step, expectation_maximization
from bayesuvius.learning.parameters.estimation import (
    Estimation,
    Layout,
    Parameters,
    Statistics,
    SummedEstimation,
    expected_log,
)
from bayesuvius.learning.parameters.priors import Prior, priors_by_node
from bayesuvius.learning.parameters.report import Experience, FitReport
from bayesuvius.learning.parameters.unseen import earned, out_of_sight
from bayesuvius.network import BayesNet
from bayesuvius.options import generator, whole

# Without a start of the user's own, hidden nodes get this many further ones.
_HIDDEN_RESTARTS = 4


@dataclass(frozen=True)
class Effort:
    """How hard EM tries. The defaults are the public ones."""

    restarts: int | None = None
    tolerance: float = 1e-7
    max_iterations: int = 500
    seed: Any = 0
    progress: bool = True
    executor: Any = None


def assumed(layout: Layout, prior: Prior) -> Experience:
    """The experience that a prior stands for."""
    priors = priors_by_node(prior, list(layout.families))
    counts = layout.tables.split(layout.tables.prior_counts(priors))
    smoothed = frozenset(m.name for m in layout.gaussians.members if priors[m.name])
    moments = np.zeros(layout.gaussians.moments_size)
    return Experience(counts, moments, layout.gaussians.units, smoothed)


class Fitter:
    """`given` are the parameters to start from, and to keep where no row bears on them."""

    def __init__(
        self,
        layout: Layout,
        dataset: Dataset,
        past: Experience,
        effort: Effort,
        given: Parameters | None = None,
    ) -> None:
        self.layout, self.dataset, self.effort = layout, dataset, effort
        self.estimation = self.estimation_of(dataset)
        self.rng = generator(effort.seed)
        self._past, self._given = past, given
        self._before = Statistics(layout.tables.join(past.counts), past.moments)
        self._latest: tuple[Parameters, float, Statistics] | None = None

    def maximized(self, found: Statistics, rng: np.random.Generator | None = None) -> Parameters:
        """The best parameters for these statistics and the past or, with `rng`, a draw."""
        tables, (counts, moments) = self.layout.tables, self._with_past(found)
        best = tables.normalized(counts, None if self._given is None else self._given.probabilities)
        return Parameters(
            best if rng is None else tables.normalized(rng.gamma(counts), best),
            self.layout.gaussians.solve(moments, self._past.smoothed, rng),
        )

    def best(self, *, quiet: bool = False, start: Parameters | None = None) -> Ascent[Parameters]:
        """By counting where that is enough, and otherwise by EM."""
        layout, effort = self.layout, self.effort
        if self.estimation.is_direct:
            found = self.estimation.observed()
            parameters = self.maximized(found)
            self._latest = parameters, (height := self._log_likelihood(found, parameters)), found
            return Ascent(parameters, (height,), True, (height,))
        return expectation_maximization(
            self._step,
            self._starts() if start is None else [start],
            tolerance=effort.tolerance,
            max_iterations=effort.max_iterations,
            observations=self.dataset.mass,
            coordinates=Coordinates(layout.encode, layout.decode),
            progress=effort.progress,
            quiet=quiet,
            executor=effort.executor,
        )

    def __getstate__(self) -> dict[str, Any]:
        # A worker gets no executor, and prepares the rows for itself.
        effort = replace(self.effort, executor=None, progress=False)
        return vars(self) | {"effort": effort, "estimation": None, "_latest": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(aligned(state))
        self.estimation = self.estimation_of(self.dataset)

    def network(self, adjust: Callable[[Parameters], Parameters] | None = None) -> BayesNet:
        """The fitted network, with its report. `adjust` has the last word on the parameters."""
        parameters, trace, converged, finishes = self.best()
        found = self._expected(parameters)[1]
        counts, moments = earned(self.layout, self.dataset, self._with_past(found), found)
        now = self._past._replace(counts=self.layout.tables.split(frozen(counts)), moments=moments)
        report = FitReport(self.dataset.account, self.dataset.rows, trace, converged, finishes, now)
        nodes = self.layout.nodes(adjust(parameters) if adjust else parameters)
        if self._given is not None and (unseen := out_of_sight(self.layout, self.dataset.hidden)):
            pairs = zip(nodes, self.layout.nodes(self._given), strict=True)
            nodes = [before if after.name in unseen else after for after, before in pairs]
        return BayesNet(nodes, undirected=self.layout.undirected, report=report)

    def estimation_of(self, dataset: Dataset) -> Estimation:
        """The same nodes against other rows."""
        kind = Estimation if dataset.is_local else SummedEstimation
        return kind(self.layout, dataset, progress=self.effort.progress)

    def following(self, filled: Dataset, rng: np.random.Generator | None = None) -> Parameters:
        """`maximized`, for rows whose gaps have been filled."""
        estimation = self.estimation_of(filled)
        if estimation.is_direct:
            return self.maximized(estimation.observed(), rng)
        # A noisy node's hidden draws are still unknown, and are averaged over under EM's estimate.
        known = self._guess(set()) if self._latest is None else self._latest[0]
        return self.maximized(estimation.statistics(known)[1], rng)

    def _with_past(self, found: Statistics) -> Statistics:
        return Statistics(found.counts + self._before.counts, found.moments + self._before.moments)

    def _log_likelihood(self, found: Statistics, parameters: Parameters) -> float:
        continuous = self.layout.gaussians.log_likelihood(found.moments, parameters.regressions)
        return expected_log(found.counts, parameters.probabilities) + continuous

    def _expected(self, parameters: Parameters) -> tuple[float, Statistics]:
        """The E step, which is not repeated for the same parameters."""
        # Restarts may run on several threads, so it is read once.
        if (latest := self._latest) is None or latest[0] is not parameters:
            self._latest = latest = parameters, *self.estimation.statistics(parameters)
        return latest[1:]

    def _step(self, parameters: Parameters) -> Step[Parameters]:
        height, found = self._expected(parameters)
        return Step(height, self.maximized(found), self._log_likelihood(self._before, parameters))

    def _starts(self) -> list[Parameters]:
        dataset, families = self.dataset, self.layout.families
        hidden = set(dataset.hidden).intersection(families)
        touched = {n for n, parents in families.items() if n in hidden or hidden & set(parents)}
        first, restarts = self._given, self.effort.restarts
        if first is None:
            first = self._guess(touched)
            restarts = _HIDDEN_RESTARTS * bool(hidden) if restarts is None else restarts
        further = range(whole("restarts", restarts or 0, 0, 10_000))
        return [self._possible(first), *(self._guess(touched or set(families)) for _ in further)]

    def _guess(self, shaken: set[Name]) -> Parameters:
        probabilities = self.layout.tables.guess(self.dataset, shaken, self.rng)
        return Parameters(probabilities, self.layout.gaussians.guess(shaken, self.rng))

    def _possible(self, parameters: Parameters) -> Parameters:
        """The start, less any zeros that rule out a row: EM would keep them for ever."""
        softened = self.layout.tables.normalized(parameters.probabilities + 1e-3)
        for start in (parameters, parameters._replace(probabilities=softened)):
            if self._expected(start)[0] > -np.inf:
                return start
        if not self.dataset.is_local:
            raise ImpossibleEvidence("a row contradicts the network's logic gates")
        weights = 1 if self.dataset.weights is None else self.dataset.weights
        row = (np.isneginf(self.estimation.log_likelihoods(start)) * weights > 0).argmax()
        raise ImpossibleEvidence(f"row {row} contradicts the network's logic gates")
