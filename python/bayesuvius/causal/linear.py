"""Linear structural models with Gaussian noise: Wright's path analysis."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats
from bayesuvius.causal.linear_fit import fit_paths
from bayesuvius.data import new_frame
from bayesuvius.errors import DataError, Error, ImpossibleEvidence, ModelError
from bayesuvius.evidence import Evidence
from bayesuvius.files import Saveable
from bayesuvius.graph import Graph
from bayesuvius.graph.ambiguity import known_graph
from bayesuvius.graph.paths import Path
from bayesuvius.inference.findings import items_of
from bayesuvius.inference.mixture import Mixture
from bayesuvius.information.gaussian import standardized
from bayesuvius.labels import Name, Names, find, listing
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Gaussian
from bayesuvius.options import as_float, generator, whole


class LinearSCM(Saveable):
    """Each variable is its intercept, plus a weighted sum of its parents, plus its own noise.

    `weights` maps a variable to a dict from its parents to path coefficients. The noise has
    `variances` of 1 unless they are given, and `covariances` by pair of variables, which stand for
    hidden common causes.
    """

    __slots__ = ("_graph", "_intercepts", "_noise", "_weights")

    def __init__(
        self,
        weights: Mapping[Any, Mapping[Any, float]],
        *,
        intercepts: Mapping[Any, float] | None = None,
        variances: Mapping[Any, float] | None = None,
        covariances: Mapping[tuple[Any, Any], float] | None = None,
    ) -> None:
        if not isinstance(weights, Mapping) or not all(
            isinstance(w, Mapping) for w in weights.values()
        ):
            raise ModelError("weights must be a dict from each variable to a dict of its parents")
        arrows = {(a, b): weight for b, own in weights.items() for a, weight in own.items()}
        pairs = _given(covariances, "covariances")
        self._graph = graph = Graph(list(arrows), nodes=list(weights), bidirected=list(pairs))
        if len(graph.bidirected_edges) < len(pairs):
            raise ModelError("covariances= has a pair both ways round")
        require_memory("a linear model", 48 * len(graph) ** 2)
        size, place = len(graph), self._place
        self._weights, self._noise, self._intercepts = (
            np.zeros((size, size)),
            np.eye(size),
            np.zeros(size),
        )
        for (a, b), weight in arrows.items():
            self._weights[place(b), place(a)] = _number(weight, f"the weight of {a!r} on {b!r}")
        for name, value in _given(intercepts, "intercepts").items():
            self._intercepts[place(name)] = _number(value, f"the intercept of {name!r}")
        for (a, b), value in [
            *(((n, n), v) for n, v in _given(variances, "variances").items()),
            *pairs.items(),
        ]:
            number = _number(value, f"the noise of {listing(dict.fromkeys([a, b]))}")
            self._noise[place(a), place(b)] = self._noise[place(b), place(a)] = number
        if negative := [n for n, v in zip(graph, self._noise.diagonal(), strict=True) if v < 0]:
            raise ModelError(f"the variance of {listing(negative)} is negative")
        tied = graph._numbers(list(dict.fromkeys(name for pair in pairs for name in pair)))
        block = self._noise[np.ix_(tied, tied)]
        if tied and np.linalg.eigvalsh(standardized(block)[0])[0] < -1e-9:
            raise ModelError("the covariances are too large for the variances to be possible")

    @classmethod
    def fit(cls, graph: Graph, data: Any, *, weights: Any = None) -> LinearSCM:
        """The model of greatest likelihood, over the graph's latent projection.

        Coefficients that the covariances do not determine raise `NotIdentifiable`.
        """
        paths, intercepts, variances, covariances = fit_paths(graph, data, weights)
        return cls(paths, intercepts=intercepts, variances=variances, covariances=covariances)

    @classmethod
    def from_network(cls, net: BayesNet) -> LinearSCM:
        """A network of Gaussian nodes, taken as mechanisms whose noise is added to the sum."""
        known_graph(net)._require_directed("a linear model")
        nodes = [node for node in net.nodes if isinstance(node, Gaussian)]
        if len(nodes) < len(net):
            raise ModelError("a linear model needs a network whose nodes are all bv.Gaussian")
        return cls(
            {node.name: node.weights for node in nodes},
            intercepts={node.name: node.intercept for node in nodes},
            variances={node.name: node.variance for node in nodes},
        )

    @property
    def variables(self) -> tuple[Name, ...]:
        """The names."""
        return self._graph.nodes

    @property
    def graph(self) -> Graph:
        """The graph, with a bidirected edge for each covariance."""
        return self._graph

    @property
    def weights(self) -> dict[Name, dict[Name, float]]:
        """Each variable's path coefficients."""
        return {
            name: {p: float(row[self._place(p)]) for p in self._graph.parents(name)}
            for name, row in zip(self.variables, self._weights, strict=True)
        }

    @property
    def intercepts(self) -> dict[Name, float]:
        """Each variable's constant term."""
        return dict(zip(self.variables, self._intercepts.tolist(), strict=True))

    @property
    def variances(self) -> dict[Name, float]:
        """The variance of each variable's noise."""
        return dict(zip(self.variables, self._noise.diagonal().tolist(), strict=True))

    @property
    def covariances(self) -> dict[tuple[Name, Name], float]:
        """The covariance of the noise along each bidirected edge."""
        pairs = self._graph.bidirected_edges
        return {(a, b): float(self._noise[self._place(a), self._place(b)]) for a, b in pairs}

    def total_effect(self, treatment: Name, outcome: Name) -> float:
        """The change in the outcome for a unit of the treatment: the sum over `paths`."""
        return self._effect(treatment, outcome, [])

    def paths(self, treatment: Name, outcome: Name) -> Iterator[tuple[Path, float]]:
        """Each directed path, with the product of its coefficients, one at a time."""
        [start], [end] = self._graph._disjoint([treatment], [outcome])
        core, names = self._graph._core, self.variables
        leading, pending = set(core.closure([end], "parent")), [([start], 1.0)]
        while pending:
            nodes, product = pending.pop()
            if (last := nodes[-1]) == end:
                yield Path(tuple(names[n] for n in nodes), ("->",) * (len(nodes) - 1)), product
            for child in reversed(core.related(last, "child")):
                if child in leading:
                    pending.append(([*nodes, child], product * float(self._weights[child, last])))

    def query(
        self, targets: Names = None, evidence: Evidence = None, *, do: Evidence = None
    ) -> Mixture:
        """The distribution of the targets, by default all, given evidence from after `do`.

        With no arguments, this has the implied covariance.
        """
        fixed = self._values(do, "do")
        return self._answer(targets, self._values(evidence, "evidence"), fixed, fixed)

    def counterfactual(
        self, targets: Names, evidence: Evidence = None, *, do: Evidence = None
    ) -> Mixture:
        """What the targets would have been under `do`, given what happened without it."""
        return self._answer(targets, self._values(evidence, "evidence"), {}, self._values(do, "do"))

    def do(self, interventions: Mapping[Any, float]) -> LinearSCM:
        """The model with these variables set to a value."""
        fixed = {self.variables[n]: v for n, v in self._values(interventions, "do").items()}
        return LinearSCM(
            self.weights | {name: {} for name in fixed},
            intercepts=self.intercepts | fixed,
            variances=self.variances | dict.fromkeys(fixed, 0.0),
            covariances={p: v for p, v in self.covariances.items() if fixed.keys().isdisjoint(p)},
        )

    def sample(self, count: int, *, seed: int | None = None) -> Any:
        """A frame of draws."""
        count = whole("the number of draws", count, 0)
        require_memory("the draws", 24 * count * len(self.variables), "ask for fewer")
        means, loadings = self._reduced({})
        correlations, scales = standardized(self._noise)
        strengths, directions = np.linalg.eigh(correlations)
        root = (loadings * scales) @ (directions * np.sqrt(strengths.clip(0))) @ directions.T
        draws = root @ generator(seed).standard_normal((len(means), count))
        return new_frame(dict(zip(self.variables, draws + means[:, None], strict=True)))

    def _place(self, name: Name) -> int:
        return find(name, self._graph._index, "the model")

    def _values(self, given: Evidence, what: str) -> dict[int, float]:
        items = [] if given is None else items_of(given, what)
        return {self._place(n): _number(v, f"the value of {n!r}", DataError) for n, v in items}

    def _effect(self, treatment: Name, outcome: Name, held: list[Name]) -> float:
        [start], [end], rest = self._graph._disjoint([treatment], [outcome], held)
        return float(self._reduced(dict.fromkeys(rest, 0.0))[1][end, start])

    def _reduced(self, do: Mapping[int, float]) -> tuple[Floats, Floats]:
        """Each variable's mean, and its loading on each noise."""
        means, loadings = self._intercepts.copy(), np.eye(len(self._intercepts))
        for node in self._graph._order:
            if node in do:
                means[node], loadings[node] = do[node], 0.0
            elif parents := self._graph._core.related(node, "parent"):
                means[node] += self._weights[node, parents] @ means[parents]
                loadings[node] += self._weights[node, parents] @ loadings[parents]
        return means, loadings

    def _answer(
        self,
        targets: Names,
        seen: dict[int, float],
        before: Mapping[int, float],
        after: Mapping[int, float],
    ) -> Mixture:
        """The targets under `after`, given evidence under `before`."""
        asked = self._graph._numbers(list(self.variables) if targets is None else targets)
        mean, loadings = (own[asked] for own in self._reduced(after))
        if seen:
            expected, sources = (own[list(seen)] for own in self._reduced(before))
            values = np.array(list(seen.values()))
            correlations, scales = standardized(sources @ self._noise @ sources.T)
            inverse = np.linalg.pinv(correlations, rtol=1e-12, hermitian=True)
            surprise = (values - expected) / scales
            unexplained = np.abs(correlations @ inverse @ surprise - surprise)
            if (wrong := unexplained > 1e-7 * (1 + np.abs(values / scales).max())).any():
                names = tuple(self.variables[n] for n, off in zip(seen, wrong, strict=True) if off)
                raise ImpossibleEvidence(
                    f"the model rules out these values of {listing(names)}", names
                )
            gain = loadings @ self._noise @ (sources.T / scales) @ inverse
            mean, loadings = mean + gain @ surprise, loadings - (gain / scales) @ sources
        covariance = loadings @ self._noise @ loadings.T
        np.fill_diagonal(covariance, covariance.diagonal().clip(0))
        names = tuple(self.variables[node] for node in asked)
        if len(asked) == 1 and not isinstance(targets, list | None):
            return Mixture(names, np.ones(1), mean, covariance[0])
        return Mixture(names, np.ones(1), mean[None], covariance[None])

    def _value(self) -> object:
        pairs = {frozenset(pair): value for pair, value in self.covariances.items()}
        return self.weights, self.intercepts, self.variances, pairs

    def __eq__(self, other: object) -> bool:
        return self._value() == other._value() if isinstance(other, LinearSCM) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._graph)

    def __repr__(self) -> str:
        return f"<LinearSCM of {len(self.variables):,} variables: {listing(self.variables, 8)}>"


def _given(values: Any, subject: str) -> dict[Any, Any]:
    if values is not None and (not hasattr(values, "items") or hasattr(values, "columns")):
        raise ModelError(f"{subject}= must be a dict or a series, not {type(values).__name__}")
    return {} if values is None else dict(values.items())


def _number(value: Any, subject: str, error: type[Error] = ModelError) -> float:
    if not math.isfinite(as_float(value)):
        raise error(f"{subject} must be a finite number, not {value!r}")
    return float(value)
