"""How basic events come to happen over time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.errors import Error, ModelError
from bayesuvius.labels import Name, listing
from bayesuvius.logic.values import read_probability
from bayesuvius.options import between, not_negative

# Past this cumulative hazard, survival is zero in floating point.
_CERTAIN_HAZARD = 750.0
_LATEST_TIME = 1e300
_TOLERANCE = 1e-11
_MOST_HALVINGS = 60


def _check(lifetime: object, field: str, *, zero: bool) -> None:
    name, value = f"a lifetime's {field}", getattr(lifetime, field)
    object.__setattr__(
        lifetime, field, not_negative(name, value) if zero else between(name, value, 0)
    )


@dataclass(frozen=True)
class Exponential:
    """A constant failure rate: P(failed by t) = 1 - exp(-rate t)."""

    rate: float

    def __post_init__(self) -> None:
        _check(self, "rate", zero=True)


@dataclass(frozen=True, kw_only=True)
class Weibull:
    """P(failed by t) = 1 - exp(-((t - delay) / scale)^shape), from `delay` on."""

    shape: float
    scale: float
    delay: float = 0.0

    def __post_init__(self) -> None:
        for field in ("shape", "scale", "delay"):
            _check(self, field, zero=field == "delay")


Failure: TypeAlias = float | Exponential | Weibull


def read_failure(value: object, name: Name) -> Failure:
    """A lifetime, or a probability that holds at all times."""
    return value if isinstance(value, Exponential | Weibull) else read_probability(value, name)


class Lifetimes:
    """Many events' failure models, as arrays."""

    def __init__(self, events: Mapping[Name, Failure]) -> None:
        fixed = np.array([value if isinstance(value, float) else 0.0 for value in events.values()])
        self._at_start = np.stack([1 - fixed, fixed], axis=-1)
        self._timed = [name for name, value in events.items() if not isinstance(value, float)]
        self._ageing: list[int] = []
        rows = []
        for place, value in enumerate(events.values()):
            if isinstance(value, Weibull):
                rows.append((value.shape, 1 / value.scale, value.delay))
            elif isinstance(value, Exponential) and value.rate:
                rows.append((1.0, value.rate, 0.0))
            else:
                continue
            self._ageing.append(place)
        self._shape, self._rate, self._delay = np.array(rows).reshape(-1, 3).T

    def require_fixed(self) -> None:
        """Refuse to go on without a time, if one is needed."""
        if self._timed:
            raise ModelError(f"a time is needed, for the lifetimes of {listing(self._timed, 5)}")

    def weights(self, times: Floats) -> Floats:
        """`[time, event] = [P(not yet), P(happened)]`, each to full precision."""
        weights = np.repeat(self._at_start[None], len(times), axis=0)
        with np.errstate(over="ignore", under="ignore"):
            hazard = (np.maximum(times[:, None] - self._delay, 0) * self._rate) ** self._shape
            weights[:, self._ageing, 0] = np.exp(-hazard)
            weights[:, self._ageing, 1] = -np.expm1(-hazard)
        return weights

    def mean_life(self, reliability: Callable[[Floats], Floats]) -> float:
        """The integral over all time of a reliability that never rises."""
        first, last = reliability(np.array([0, math.inf]))
        if last > 0 or first == 0:
            return math.inf if last > 0 else 0.0
        with np.errstate(over="ignore"):
            ends = self._delay + _CERTAIN_HAZARD ** (1 / self._shape) / self._rate
        stop = min(float(ends.max()), _LATEST_TIME)
        start = min(1e-3 / float(self._rate.max()), stop / 2)
        doublings = math.ceil(math.log2(stop) - math.log2(start))
        edges = np.unique([0.0, *np.geomspace(start, stop, doublings + 1), *self._delay])
        return _integral(reliability, edges)


def _integral(function: Callable[[Floats], Floats], edges: Floats) -> float:
    """Romberg's rule on panels, halving those that have not settled.

    All panels of a round go to the diagram at once. A panel's ends are among its points, so no
    step of a monotone function goes unseen.
    """
    from scipy.integrate import romb

    starts, widths, total = edges[:-1], np.diff(edges), 0.0
    for _ in range(_MOST_HALVINGS):
        points = starts[:, None] + widths[:, None] * np.linspace(0, 1, 17)
        values = function(points.ravel()).reshape(points.shape)
        fine: Any = romb(values) * widths / 16
        errors = abs(fine - romb(values[:, ::2]) * widths / 8)
        unsettled = errors > _TOLERANCE * (total + fine.sum())
        total += float(fine[~unsettled].sum())
        if not unsettled.any():
            return total
        starts, widths = starts[unsettled], widths[unsettled] / 2
        starts, widths = np.concatenate([starts, starts + widths]), np.tile(widths, 2)
    raise Error("the mean time to failure did not settle; the lifetimes' scales are too extreme")
