"""Random durations of an activity."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.scheduling.activities import Activity

# A tail with no more probability than this is left out of an integral.
NEGLIGIBLE = 1e-12
_COLUMNS, _LEVELS = 128, 64
# For fewer draws at once, NumPy's own sampler is the quicker.
_FEWEST_FOR_BOXES = 2000


class Durations:
    """The PERT beta distribution for three estimates, and a gamma one for a mean and a variance."""

    def __init__(self, activity: Activity) -> None:
        self._mean, self._variance = activity.moments
        self._beta: _Beta | None = None
        if self._variance and isinstance(activity.duration, tuple):
            self._low, mode, high = activity.duration
            self._range = high - self._low
            self._beta = _Beta((mode - self._low) / self._range)

    @property
    def deviation(self) -> float:
        """PERT's standard deviation."""
        return math.sqrt(self._variance)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that it takes, but for negligible tails."""
        if self._beta:
            return self._low, self._low + self._range
        if not self._variance:
            return self._mean, self._mean
        from scipy.special import gammainccinv, gammaincinv

        shape, scale = self._gamma
        return scale * gammaincinv(shape, NEGLIGIBLE), scale * gammainccinv(shape, NEGLIGIBLE)

    @property
    def _gamma(self) -> tuple[float, float]:
        return self._mean**2 / self._variance, self._variance / self._mean

    def up_to(self, times: Floats) -> Floats:
        """The chance that an uncertain duration is at most each time."""
        from scipy.special import betainc, gammainc

        if self._beta:
            shares = ((times - self._low) / self._range).clip(0, 1)
            return np.asarray(betainc(*self._beta.shapes, shares))
        shape, scale = self._gamma
        return np.asarray(gammainc(shape, times / scale))

    def draw(self, count: int, source: np.random.Generator) -> Any:
        """That many, or one number if they are all the same."""
        if self._beta:
            return self._low + self._range * self._beta.draw(count, source)
        if not self._variance:
            return self._mean
        return source.gamma(*self._gamma, count)


class _Beta:
    """Exact draws from 0 to 1, as points in equal boxes that cover the density.

    Most boxes lie wholly under it, and there one uniform number gives a draw.
    """

    def __init__(self, mode: float) -> None:
        self._mode, self._powers = mode, (4 * mode, 4 - 4 * mode)
        self.shapes = 1 + self._powers[0], 1 + self._powers[1]
        self._peak = mode ** self._powers[0] * (1 - mode) ** self._powers[1]

    def _height(self, x: Floats) -> Floats:
        """The density, in boxes."""
        rising, falling = self._powers
        return np.asarray(_LEVELS / self._peak * x**rising * (1 - x) ** falling)

    @cached_property
    def _boxes(self) -> tuple[Any, Any]:
        """Each box's column; and the level of those that the curve crosses, which come first."""
        edges = np.linspace(0, 1, _COLUMNS + 1)
        heights, highest = self._height(edges), np.clip(self._mode, edges[:-1], edges[1:])
        under = np.minimum(heights[:-1], heights[1:]).astype(np.intp)
        crossed = np.ceil(self._height(highest)).astype(np.intp) - under
        columns = np.tile(np.arange(_COLUMNS, dtype=np.uint8), 2).repeat(np.append(crossed, under))
        return columns, np.arange(crossed.sum()) - (crossed.cumsum() - crossed - under).repeat(
            crossed
        )

    def draw(self, count: int, source: np.random.Generator) -> Floats:
        a, b = self.shapes
        if count < _FEWEST_FOR_BOXES:
            return source.beta(a, b, count)
        columns, levels = self._boxes
        points = source.random(count) * len(columns)
        boxes = points.astype(np.intp)
        points -= boxes
        points += columns.take(boxes)
        points *= 1 / _COLUMNS
        unsure = np.flatnonzero(boxes < len(levels))
        above = levels[boxes[unsure]] + source.random(len(unsure)) > self._height(points[unsure])
        points[unsure[above]] = source.beta(a, b, np.count_nonzero(above))
        return points
