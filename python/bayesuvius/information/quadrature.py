"""The mean of a function of a Gaussian variable."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.errors import ModelError

_TOLERANCE = 1e-11
# In standard deviations. It keeps points off the mean, where a function may be singular.
_SHIFT = 0.2371
_REACH, _FIRST_PIECES, _MOST_PIECES = 20, 320, 100_000


def normal_mean(function: Callable[[float], float], mean: float, std: float) -> float:
    """By Gauss and Hermite's rule where two forms of it agree, and else by halving intervals."""
    if not std:
        return float(function(mean))

    def at(offsets: Floats) -> Floats:
        values = [function(point) for point in (mean + std * offsets).flat]
        return np.array(values, dtype=np.float64).reshape(offsets.shape)

    offsets, weights = _rules()
    values = at(offsets)
    terms = values * weights
    first, second = map(float, terms.sum(axis=1))
    if not math.isfinite(first + second):
        return first + second
    # A function that looks constant may differ between the points.
    if values.min() < values.max() and abs(first - second) <= _TOLERANCE * np.abs(terms).sum():
        return first
    return _by_halving(at)


@cache
def _rules() -> tuple[Floats, Floats]:
    """The usual points and weights, and the same shifted to one side."""
    offsets, weights = np.polynomial.hermite_e.hermegauss(50)
    tilted = weights * np.exp(-_SHIFT * (offsets + _SHIFT / 2))
    return np.array([offsets, offsets + _SHIFT]), np.array([weights, tilted]) / weights.sum()


def _by_halving(at: Callable[[Floats], Floats]) -> float:
    """Simpson's rule, which looks at both ends of each piece and so cannot miss a step in it."""
    width, total, size = 2 * _REACH / _FIRST_PIECES, 0.0, 0.0
    starts = _SHIFT - _REACH + width * np.arange(_FIRST_PIECES)
    while 0 < len(starts) <= _MOST_PIECES and width > 1e-14:
        offsets = starts[:, None] + np.linspace(0, width, 5)
        heights = at(offsets) * np.exp(-offsets * offsets / 2) / math.sqrt(math.tau)
        fine, coarse = width / 12 * np.array([[1, 4, 2, 4, 1], [2, 0, 8, 0, 2]]) @ heights.T
        size = size or float(np.abs(fine).sum())
        rough = np.abs(fine - coarse) > _TOLERANCE * size
        total += float((fine + (fine - coarse) / 15)[~rough].sum())
        width /= 2
        starts = np.r_[starts[rough], starts[rough] + width]
    if len(starts):
        raise ModelError("the function is too irregular for its mean to be found; it may have none")
    return total
