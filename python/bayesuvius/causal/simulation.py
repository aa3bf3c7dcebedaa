"""Abduction, action and prediction, on draws of a structural model's noise."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats
from bayesuvius.errors import ImpossibleEvidence, ModelError, SamplingError
from bayesuvius.evidence import Likelihood, OneOf
from bayesuvius.graph import Graph
from bayesuvius.inference.mixture import Mixture
from bayesuvius.inference.results import Estimate
from bayesuvius.inference.sampling.diagnostics import Weights
from bayesuvius.labels import Label, Name
from bayesuvius.nodes import Table
from bayesuvius.nodes.node import describe_row
from bayesuvius.variable import Variable

# A table, or a frozen distribution from scipy.
Noise: TypeAlias = Any
Column: TypeAlias = NDArray[Any]

_ROWS_COMPARED = 32
_QUANTILES = np.array(
    [1e-15, 1e-9, 1e-4, *np.linspace(0.01, 0.99, 25), 1 - 1e-4, 1 - 1e-9, 1 - 1e-15]
)
_BISECTIONS = 120


@dataclass(frozen=True)
class Constant:
    """The mechanism that an intervention leaves."""

    value: Any

    def __call__(self) -> Any:
        """The value."""
        return self.value


class Mechanism(NamedTuple):
    """A function, and the names of its arguments."""

    function: Callable[..., Any]
    inputs: tuple[Name, ...]

    def at(self, name: Name, row: Sequence[Any]) -> Any:
        """One result."""
        try:
            result = self.function(*row)
        except Exception as error:
            place = describe_row(self.inputs, row)
            raise ModelError(f"the mechanism of {name!r} fails at {place}: {error!r}") from error
        return (
            result.item()
            if isinstance(result, np.generic | np.ndarray) and not result.ndim
            else result
        )

    def over(self, name: Name, columns: Sequence[Column], count: int) -> Column:
        """A result for each row: from one call on arrays, if that agrees with single calls."""

        def singly(rows: Any) -> Column:
            lists = [column[rows].tolist() for column in columns]
            return _column([self.at(name, row) for row in zip(*lists, strict=True)])

        if not columns:
            return _column([self.at(name, ())]).repeat(count)
        # NumPy departs from Python at the extremes, where its integers overflow.
        integers = [own for own in columns if own.dtype.kind in "iu"]
        extremes = [row for own in integers for row in (own.argmin(), own.argmax())]
        first = singly(compared := [*range(min(count, _ROWS_COMPARED)), *extremes])
        # Python adds Booleans as numbers, and NumPy does not.
        arrays = [own.astype(np.int64) if own.dtype == bool else own.copy() for own in columns]
        with suppress(Exception), np.errstate(all="ignore"):
            whole = np.asarray(self.function(*arrays))
            if whole.shape == (count,) and _equal(whole[compared], first).all():
                truths = first.dtype == bool and np.isin(whole, (0, 1)).all()
                return whole.astype(bool) if truths else whole
        return singly(slice(None))


@dataclass(frozen=True)
class Weighting:
    """How a weighted sample fared."""

    samples: int
    effective_samples: float
    stderr: Any
    """The sampling error of the mean, or of each state's probability."""


def summary(name: Name, values: Column, weights: Floats) -> Estimate | Mixture:
    """The distribution of weighted draws: of measurements, or else of labels."""
    samples, kept = len(weights), weights > 0
    values, shares = values[kept], weights[kept] / weights.sum()
    effective = float(1 / (shares @ shares))
    if values.dtype.kind == "f":
        error = float(np.linalg.norm(shares * (values - shares @ values)))
        mixture = Mixture((name,), shares, values, None)
        mixture.diagnostics = Weighting(samples, effective, error)
        return mixture
    labels = values.tolist()
    variable = variable_of(name, [False, True] if values.dtype == bool else labels)
    codes = [variable.positions[label] for label in labels]
    chances, squares = (
        np.bincount(codes, own, len(variable.states)) for own in (shares, shares**2)
    )
    errors = np.sqrt((squares * (1 - 2 * chances) + chances**2 / effective).clip(0))
    return Estimate(
        {name: variable}, chances.astype(np.float64), Weighting(samples, effective, errors)
    )


def variable_of(name: Name, results: Sequence[Any]) -> Variable:
    """A variable whose states are a mechanism's results, in order if they have one."""
    try:
        states = list(dict.fromkeys(results))
    except TypeError as error:
        raise ModelError(f"the mechanism of {name!r} must give labels: {error}") from None
    with suppress(TypeError):
        states = sorted(states)
    return Variable(name, states)


class Simulation:
    """One draw of the noise for each of many units. The mechanisms come in causal order."""

    def __init__(
        self,
        graph: Graph,
        mechanisms: Mapping[Name, Mechanism],
        noise: Mapping[Name, Noise],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._graph, self._mechanisms, self._noise, self._count = graph, mechanisms, noise, count
        self._draws = {
            name: _column(own.states)[rng.choice(len(own.states), count, p=own.values)]
            if isinstance(own, Table)
            else np.asarray(own.rvs(size=count, random_state=rng))
            for name, own in noise.items()
        }

    def world(self, do: Mapping[Name, Any]) -> dict[Name, Column]:
        """Every variable, with these set to one value, or to an array with one for each unit."""
        values = dict(self._draws)
        for name in self._mechanisms:
            if name not in do:
                values[name] = self._compute(name, values)
            elif isinstance(do[name], np.ndarray):
                values[name] = do[name]
            else:
                values[name] = _column([do[name]]).repeat(self._count)
        return values

    def abduce(self, evidence: Mapping[Name, Any]) -> Floats:
        """Makes the noise agree with the evidence, and gives each unit's weight.

        A discrete finding rejects the units that differ. A measurement fixes the value of one of
        its own sources of noise, and weighs each unit by the density of that.
        """
        needed = self._graph.ancestors(list(evidence)).union(evidence)
        values, used, logs = dict(self._draws), set[Name](), np.zeros(self._count)
        for name in (own for own in self._mechanisms if own in needed):
            inputs = self._mechanisms[name].inputs
            free = [n for n in inputs if n not in used and hasattr(self._noise.get(n), "logpdf")]
            used.update(inputs)
            values[name] = own = self._compute(name, values)
            if name not in evidence:
                continue
            if isinstance(seen := evidence[name], Likelihood | OneOf):
                raise ModelError(f"weighting takes one value for {name!r}, not {seen!r}")
            measured = own.dtype.kind == "f" and isinstance(seen, numbers.Real)
            if measured and free and not (own == seen).any():
                source = min(free, key=lambda noise: len(self._graph.children(noise)))
                logs += self._solve(name, float(seen), source, values)
                self._draws[source] = values[source]
                values[name] = np.full(self._count, float(seen))
            else:
                logs[~_equal(own, _column([seen]))] = -np.inf
            if logs.max() == -np.inf:
                raise ImpossibleEvidence(
                    f"none of {self._count:,} draws gives {name}={seen!r} with the evidence before "
                    "it; if that is rare raise samples=, and if it is a measurement give it "
                    "continuous noise of its own",
                    (name,),
                )
        weights: Floats = np.exp(logs - logs.max())
        sums = Weights(float(weights.sum()), float(weights @ weights), 0.0, self._count)
        if not sums.suffice:
            raise SamplingError(
                f"the evidence is too unlikely: {sums.describe()}; pass more samples="
            )
        return weights

    def _compute(self, name: Name, values: Mapping[Name, Column]) -> Column:
        mechanism = self._mechanisms[name]
        return mechanism.over(name, [values[cause] for cause in mechanism.inputs], self._count)

    def _solve(self, name: Name, seen: float, source: Name, values: dict[Name, Column]) -> Floats:
        """Sets the noise that gives a measurement, and returns ln of the measurement's density."""

        def miss(noise: Floats) -> Floats:
            column = np.broadcast_to(noise, self._count)
            return self._compute(name, values | {source: column}).astype(np.float64) - seen

        distribution = self._noise[source]
        grid = distribution.ppf(_QUANTILES)
        misses = np.array([miss(point) for point in grid])
        rising = misses[-1] > misses[0]
        steps = np.diff(misses, axis=0) * np.where(rising, 1, -1)
        if (steps < -1e-9 * np.abs(misses[1:] + seen)).any():
            raise ModelError(
                f"to condition on {name!r}, its mechanism must be monotone in {source!r}"
            )
        low, high = np.full(self._count, grid[0]), np.full(self._count, grid[-1])
        scale = float(np.diff(distribution.ppf([0.25, 0.75]))[0])
        for _ in range(_BISECTIONS):
            root = (low + high) / 2
            if (high - low <= 1e-15 * (scale + np.abs(root))).all():
                break
            above = (miss(root) > 0) == rising
            low, high = np.where(above, low, root), np.where(above, root, high)
        values[source] = root
        low, high = (np.clip(root + side * 1e-5 * scale, grid[0], grid[-1]) for side in (-1, 1))
        rise = np.abs(miss(high) - miss(low))
        # At a jump, or past the noise's range, the bisection ends at something that is no root.
        solved = (rise > 0) & (np.abs(miss(root)) <= 1e-6 * rise + 1e-13 * abs(seen))
        slope = np.where(solved, rise / (high - low), 1.0)
        return np.where(solved, distribution.logpdf(root) - np.log(slope), -np.inf)


def rounded_alike(states: Sequence[Label], seen: Any) -> Any:
    """The finding that takes in all the states which differ from it only by rounding."""
    column = _column(states)
    if column.dtype.kind != "f" or not isinstance(seen, numbers.Real):
        return seen
    alike = list(compress(states, _equal(column, _column([seen]), 1e-13)))
    return OneOf(alike) if len(alike) > 1 else alike[0] if alike else seen


def _column(values: Sequence[Any]) -> Column:
    """Numbers as numbers, and anything else as it is."""
    if all(isinstance(value, numbers.Real) for value in values):
        return np.array(values)
    return np.fromiter(values, dtype=object, count=len(values))


def _equal(first: Column, second: Column, tolerance: float = 1e-9) -> NDArray[np.bool_]:
    kinds = {first.dtype.kind, second.dtype.kind}
    if "f" in kinds and kinds.issubset("biuf"):
        # What cancellation leaves of a zero is small beside the other values.
        size = min(1.0, float(np.abs(first).max()))
        return np.isclose(first, second, rtol=tolerance, atol=1e-12 * size * (second == 0))
    return np.asarray(first.astype(object) == second.astype(object), dtype=np.bool_)
