"""Moments and entropies of continuous variables, from a network, a query's answer or data."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.data import Frame
from bayesuvius.errors import DataError, ModelError
from bayesuvius.evidence import Evidence
from bayesuvius.inference import Mixture
from bayesuvius.labels import Name, find, listing
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Gaussian, Regression
from bayesuvius.nodes.linear import Choice

# A variable with less than this share of its variance left is determined by the others.
_DETERMINED = 1e-12
_LOG_TAU = math.log(math.tau)


def of_data(frame: Frame, names: Sequence[Name]) -> Mixture:
    """The Gaussian with the columns' means and sample covariance."""
    matrix = np.empty((len(names), frame.rows))
    for row, name in zip(matrix, names, strict=True):
        row[:] = frame.numbers(name)
        if not np.isfinite(row).all():
            place = frame.describe_row(int(np.isfinite(row).argmin()))
            raise DataError(f"{place}, column {name!r} is a gap or infinite; drop or impute it")
    if frame.rows < 2:
        raise DataError("a covariance needs at least two rows")
    # Measured from its first value, a constant column has a variance of exactly zero.
    origin = matrix[:, 0].copy()
    matrix -= origin[:, None]
    covariance = np.cov(matrix).reshape(1, len(names), len(names))
    return Mixture(tuple(names), np.ones(1), (origin + matrix.mean(axis=1))[None], covariance)


def standardized(covariance: Floats) -> tuple[Floats, Floats]:
    """Correlations and scales, so that no tolerance depends on a variable's units."""
    scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    return covariance / np.outer(scales, scales), scales


def part_of(whole: Mixture, names: Sequence[Name]) -> Mixture:
    """The joint of some of an answer's variables."""
    places = {name: place for place, name in enumerate(whole.variables)}
    chosen, count = [find(name, places, "the distribution") for name in names], len(places)
    own = whole._covariances
    if own is not None:
        own = own.reshape(-1, count, count)[:, chosen][:, :, chosen]
    return Mixture(tuple(names), whole._weights, whole._means.reshape(-1, count)[:, chosen], own)


def require_gaussian(joint: Mixture) -> None:
    """Refuse a mixture of different Gaussians."""
    means, own = joint._means, joint._covariances
    if own is None or not (
        np.allclose(means, means[0], 1e-12, 0) and np.allclose(own, own[0], 1e-12, 0)
    ):
        raise ModelError(
            f"{listing(joint.variables)} follow a mixture of Gaussians, for which this has no "
            "closed form; give their discrete parents' states as evidence"
        )


def residual_covariance(joint: Mixture, names: Sequence[Name], given: Sequence[Name]) -> Floats:
    """The covariance of what linear regression on `given` leaves of `names`."""
    unit, scales = standardized(part_of(joint, [*names, *given]).covariance)
    count = len(names)
    inverse = np.linalg.pinv(unit[count:, count:], rcond=_DETERMINED, hermitian=True)
    left = unit[:count, :count] - unit[:count, count:] @ inverse @ unit[count:, :count]
    varies = left.diagonal() > _DETERMINED
    scaled: Floats = left * np.outer(scales[:count] * varies, scales[:count] * varies)
    return scaled


def entropy(joint: Mixture, names: Sequence[Name], given: Sequence[Name]) -> float:
    """The differential entropy of `names` given the others: -inf if they have no density."""
    require_gaussian(joint)
    covariance = residual_covariance(joint, list(dict.fromkeys(names)), given)
    try:
        deviations = np.linalg.cholesky(covariance).diagonal()
    except np.linalg.LinAlgError:
        return -math.inf
    if (deviations**2 <= _DETERMINED * covariance.diagonal()).any():
        return -math.inf
    return float(np.log(deviations).sum()) + len(deviations) * (_LOG_TAU + 1) / 2


def mutual_information(
    joint: Mixture, first: Sequence[Name], second: Sequence[Name], given: Sequence[Name]
) -> float:
    """From the canonical correlations, which also serve where some variables are determined."""
    require_gaussian(joint)
    covariance, count = residual_covariance(joint, [*first, *second], given), len(first)
    left, right = _whitening(covariance[:count, :count]), _whitening(covariance[count:, count:])
    squares = np.linalg.svd(left.T @ covariance[:count, count:] @ right, compute_uv=False) ** 2
    return math.inf if (squares > 1 - _DETERMINED).any() else -0.5 * float(np.log1p(-squares).sum())


def _whitening(covariance: Floats) -> Floats:
    """Columns of weights that give independent variables of unit variance."""
    unit, scales = standardized(covariance)
    values, vectors = np.linalg.eigh(unit)
    kept = values > _DETERMINED
    weights: Floats = vectors[:, kept] / np.sqrt(values[kept]) / scales[:, None]
    return weights


def cross_entropy(truth: Mixture, guess: Mixture) -> float:
    """The expectation of -ln of a Gaussian, which needs only the moments of the `truth`."""
    own = entropy(guess, guess.variables, [])
    if own == -math.inf:
        raise ModelError(f"the second distribution of {listing(guess.variables)} has no density")
    offset, scales = np.atleast_1d(truth.mean - guess.mean), np.atleast_1d(guess.std)
    unit = np.outer(scales, scales)
    spread = np.linalg.solve(
        guess.covariance / unit, (truth.covariance + np.outer(offset, offset)) / unit
    )
    return own + (float(np.trace(spread)) - len(scales)) / 2


def network_surprise(truth: BayesNet, guess: BayesNet) -> float:
    """The expectation under one mixed network of -ln of another, node by node."""
    if others := [
        node.name for node in (*truth.nodes, *guess.nodes) if isinstance(node, Choice | Regression)
    ]:
        raise ModelError(
            f"with the continuous parents of {listing(others)} this has no closed form"
        )
    by_given: dict[tuple[Name, ...], list[Gaussian]] = defaultdict(list)
    for node in guess.nodes:
        if isinstance(node, Gaussian):
            by_given[node.given].append(node)
    total = 0.0
    for given, nodes in by_given.items():
        names = list(dict.fromkeys(name for node in nodes for name in (*node.inputs, node.name)))
        chances = truth.query(list(given)) if given else None
        for line, states in enumerate(product(*map(guess.states, given))):
            evidence: Evidence = dict(zip(given, states, strict=True))
            if chance := 1.0 if chances is None else chances[evidence]:
                joint = None if truth is guess else truth.query(names, evidence)
                total += chance * _line_surprise(nodes, line, joint)
    return total


def _line_surprise(nodes: list[Gaussian], line: int, joint: Any) -> float:
    """Without a `joint`, the nodes are their own truth."""
    if joint is not None:
        places = {name: place for place, name in enumerate(joint.variables)}
        mean, covariance = joint.mean, joint.covariance
    total = 0.0
    for node in nodes:
        intercept, variance, *weights = node._lines()[line].tolist()
        if joint is None:
            total += (_LOG_TAU + math.log(variance) + 1) / 2 if variance else -math.inf
            continue
        if not variance:
            raise ModelError(f"{node.name!r} has no noise in the second network, so no density")
        own, signs = [places[name] for name in (*node.inputs, node.name)], np.array([*weights, -1])
        error = (intercept + signs @ mean[own]) ** 2 + signs @ covariance[np.ix_(own, own)] @ signs
        total += (_LOG_TAU + math.log(variance) + float(error) / variance) / 2
    return total
