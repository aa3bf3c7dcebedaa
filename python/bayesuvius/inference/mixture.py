"""The answer to a query about continuous variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesuvius import display
from bayesuvius.arrays import Floats, frozen, to_floats
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Name, listing
from bayesuvius.options import between


class Mixture:
    """A mixture of Gaussians: just one, unless discrete variables are uncertain.

    For one name `mean` and `variance` are numbers; for a list, arrays in its order. From a sampling
    method the components are the weighted draws, and `diagnostics` says how that fared.
    """

    __slots__ = ("_covariances", "_means", "_moments", "_weights", "diagnostics", "variables")

    def __init__(
        self,
        variables: tuple[Name, ...],
        weights: Floats,
        means: Floats,
        covariances: Floats | None,
        moments: Sequence[Any] | None = None,
    ) -> None:
        """Each array is by component first. Draws have no `covariances`.

        `moments` are the mean and the variance, if those are known already.
        """
        self.variables, self._moments = variables, moments
        self.diagnostics: Any = None
        self._weights, self._means, self._covariances = weights, means, covariances

    @property
    def mean(self) -> Any:
        """The mean."""
        return (self._moments or self._find_moments())[0]

    @property
    def variance(self) -> Any:
        """The variance of each variable."""
        return (self._moments or self._find_moments())[1]

    def _find_moments(self) -> Sequence[Any]:
        if (own := self._covariances) is not None and own.ndim > 1:
            own = own.diagonal(axis1=1, axis2=2)
        self._moments = [_plain(found) for found in moments_of(self._weights, self._means, own)]
        return self._moments

    @property
    def std(self) -> Any:
        """The standard deviation of each variable."""
        return _plain(np.sqrt(self.variance))

    @property
    def covariance(self) -> Floats:
        """The covariance matrix."""
        offsets = (self._means - self.mean).reshape(len(self._weights), -1)
        total: Floats = (offsets.T * self._weights) @ offsets
        if self._covariances is not None:
            total += np.tensordot(self._weights, self._covariances, 1)
        return frozen((total + total.T) / 2)

    @property
    def components(self) -> list[tuple[float, Mixture]]:
        """Each Gaussian that has any weight, after that weight."""
        own = self._covariances
        parts = [(w, slice(k, k + 1)) for k, w in enumerate(self._weights.tolist()) if w]
        return [
            (
                w,
                Mixture(
                    self.variables, np.ones(1), self._means[k], None if own is None else own[k]
                ),
            )
            for w, k in parts
        ]

    def pdf(self, values: ArrayLike) -> Any:
        """The density of one variable."""
        offsets, deviations = self._offsets(values)
        if not deviations.all():
            raise ModelError(f"{listing(self.variables)} has point masses, so no density; use cdf")
        bells = np.exp(-0.5 * (offsets / deviations) ** 2) / deviations
        return _plain(bells @ self._weights / math.sqrt(math.tau))

    def cdf(self, values: ArrayLike) -> Any:
        """The probability that one variable is at most each value."""
        from scipy.special import ndtr

        offsets, deviations = self._offsets(values)
        with np.errstate(divide="ignore", invalid="ignore"):
            below = np.where(deviations > 0, ndtr(offsets / deviations), offsets >= 0)
        return _plain(below @ self._weights)

    def quantile(self, probability: float) -> float:
        """The least value at which `cdf` reaches a probability."""
        from scipy.special import ndtri

        between("the probability", probability, 0, 1)
        offsets, deviations = self._offsets(0.0)
        own = (deviations * ndtri(probability) - offsets)[self._weights > 0]
        low, high = float(own.min()), float(own.max())
        if self.cdf(low) >= probability:
            return low
        while low < (middle := (low + high) / 2) < high:
            low, high = (middle, high) if self.cdf(middle) < probability else (low, middle)
        return high

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central interval with this probability."""
        between("level", level, 0, 1)
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def _offsets(self, values: ArrayLike) -> tuple[Floats, Floats]:
        """From each component's mean, on a last axis; and the components' deviations."""
        if len(self.variables) != 1:
            raise ModelError(f"this needs one variable, not {listing(self.variables)}")
        own = np.zeros(len(self._weights)) if self._covariances is None else self._covariances
        points = to_floats(values, "the values", DataError)
        return points[..., None] - self._means.ravel(), np.sqrt(own.ravel())

    def __repr__(self) -> str:
        count = np.count_nonzero(self._weights)
        kind = "draws" if self._covariances is None else "Gaussians"
        title = "Gaussian" if count == 1 else f"Mixture of {count:,} {kind}"
        if self._means.ndim == 1:
            moments = f"mean {self.mean:.6g}, variance {self.variance:.6g}"
            return f"<{title} for {self.variables[0]!r}: {moments}>"
        cells = zip(self.variables[: display.MOST_ROWS], self.mean, self.variance, strict=False)
        rows = [(name, f"{mean:.6g}", f"{variance:.6g}") for name, mean, variance in cells]
        table = display.aligned([("", "mean", "variance"), *rows], len(self.variables) - len(rows))
        return f"{title}\n{table}"


class Normal(Mixture):
    """One variable's Gaussian. A network has thousands, so arrays are made only when needed."""

    __slots__ = ("mean", "variance")
    mean: Any
    variance: Any

    def __init__(self, variables: tuple[Name], mean: float, variance: float) -> None:
        self.variables, self.mean, self.variance = variables, mean, variance
        self.diagnostics = None

    _weights = frozen(np.ones(1))
    _means = property(lambda self: np.array([self.mean]))
    _covariances = property(lambda self: np.array([self.variance]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Normal, (self.variables, self.mean, self.variance)


def moments_of(weights: Floats, means: Floats, variances: Floats | None) -> tuple[Floats, Floats]:
    """A mixture's mean and variance, from those of its components along the first axis."""
    mean = weights @ means
    spread = (means - mean) ** 2
    return mean, weights @ (spread if variances is None else spread + variances)


def _plain(values: Any) -> Any:
    return frozen(values) if np.ndim(values) else float(values)
