"""Means, variances and correlations of continuous variables, or of states that are numbers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable

import numpy as np

from bayesuvius.arrays import Floats, to_floats
from bayesuvius.data import Frame
from bayesuvius.errors import ModelError
from bayesuvius.evidence import Evidence
from bayesuvius.factor import Factor
from bayesuvius.inference import Mixture
from bayesuvius.information.gaussian import part_of, residual_covariance
from bayesuvius.information.quadrature import normal_mean
from bayesuvius.information.sources import Source, joint_of, names_in, opened
from bayesuvius.labels import Name, Names, listing, reading, same_name


def expectation(
    source: Source,
    variable: Name = None,
    *,
    function: Callable[[float], float] | None = None,
    evidence: Evidence = None,
) -> float:
    """The mean of a variable, or of a `function` of it."""
    source = opened(source)
    joint, _ = _numeric(source, [variable], (), evidence)
    if function is None:
        return float(joint.mean[0])
    points, weights = joint._means[:, 0], joint._weights
    if isinstance(source, Frame):
        points, weights = source.numbers(joint.variables[0]), np.full(source.rows, 1 / source.rows)
    elif joint._covariances is not None:
        parts = zip(weights, points, np.sqrt(joint._covariances[:, 0, 0]), strict=True)
        return float(sum(w * normal_mean(function, mean, std) for w, mean, std in parts if w))
    possible = weights > 0
    return float(weights[possible] @ np.array([function(point) for point in points[possible]]))


def variance(source: Source, variable: Name = None, *, evidence: Evidence = None) -> float:
    """The variance of a variable. That of data divides by one less than the rows."""
    return float(_numeric(source, [variable], (), evidence)[0].variance[0])


def covariance(
    source: Source, first: Name = None, second: Name = None, *, evidence: Evidence = None
) -> float:
    """The covariance of two variables."""
    joint, (pair, _) = _numeric(source, [first, second], (), evidence)
    return float(part_of(joint, pair).covariance[0, 1])


def correlation(
    source: Source, first: Name = None, second: Name = None, *, evidence: Evidence = None
) -> float:
    """Pearson's correlation of two variables."""
    return partial_correlation(source, first, second, (), evidence=evidence)


def partial_correlation(
    source: Source, first: Name, second: Name, given: Names = None, *, evidence: Evidence = None
) -> float:
    """The correlation of what linear regression on `given`, by default all the others, leaves."""
    source = opened(source)
    if given is None:
        given = [n for n in names_in(source) if same_name(n, (first, second)) is None]
    joint, (pair, others) = _numeric(source, [first, second], given, evidence)
    left = residual_covariance(joint, pair, others)
    if constant := [name for name, own in zip(pair, left.diagonal(), strict=True) if own <= 0]:
        after = f" once {listing(others)} are known" * bool(others)
        raise ModelError(f"{constant[0]!r} does not vary{after}, so it has no correlation")
    return min(max(float(left[0, 1]) / math.sqrt(left[0, 0]) / math.sqrt(left[1, 1]), -1.0), 1.0)


def _numeric(
    source: Source, names: list[Name], given: Names, evidence: Evidence
) -> tuple[Mixture, list[list[Name]]]:
    """A joint over numbers, where a table's cells are weighted points."""
    source = opened(source)
    if None in names:
        if len(known := names_in(source)) != len(names) or any(n is not None for n in names):
            raise ModelError(f"name {len(names)} of the variables {listing(known)}")
        names = known
    joint, lists = joint_of(source, [names, given], evidence, numeric=True)
    if isinstance(joint, Factor):
        axes = np.meshgrid(*(_state_values(joint, n) for n in joint.variables), indexing="ij")
        points = np.stack([axis.ravel() for axis in axes], axis=1)
        return Mixture(joint.variables, joint.values.ravel(), points, None), lists
    return joint, lists


def _state_values(joint: Factor, name: Name) -> Floats:
    """A file's states are text, so "2.5" counts as a number too."""
    values = [s if isinstance(s, numbers.Real) else reading(s) for s in joint.states(name)]
    if not all(isinstance(value, numbers.Number) for value in values):
        raise ModelError(f"the states of {name!r} are not numbers: {listing(joint.states(name))}")
    return to_floats(values, f"the states of {name!r}")
