"""Discrete children of continuous parents."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesuvius.arrays import Floats, to_floats
from bayesuvius.errors import ModelError
from bayesuvius.labels import Label, Name, Names
from bayesuvius.nodes.linear import Choice, Linear, Parameter


class Softmax(Linear, Choice):
    """Each state has a score, its intercept plus its weighted parents; P(state) ∝ exp(score).

    The `intercept` and each weight have a number for each state, on their last axis. They may
    depend on discrete parents, `given`, as a `Gaussian`'s do.
    """

    __slots__ = ()
    _LEADING = ("intercept",)

    def __init__(
        self,
        name: Name,
        states: Iterable[Label],
        weights: Mapping[Any, Parameter],
        intercept: Parameter = 0.0,
        *,
        given: Names = (),
    ) -> None:
        super().__init__(name, states, [intercept], weights, given)
        if not self.inputs:
            raise ModelError(f"{name!r} needs a continuous parent; without one, use a bv.Table")
        # One number for all the states would cancel, and so be ignored in silence.
        for index, (values, keys) in enumerate(self._terms):
            if values.ndim == (keys is not None) and values.any():
                subject = self._subject(index)
                raise ModelError(f"{subject} needs a number for each state, such as [0, w]")

    def _shape(self) -> tuple[int, ...]:
        return (len(self.states),)

    def log_probabilities(self, lines: NDArray[np.intp], inputs: Sequence[Floats]) -> Floats:
        """By state and case."""
        scores = self._mean(lines, inputs)
        scores -= scores.max(axis=0)
        logarithms: Floats = scores - np.log(np.exp(scores).sum(axis=0))
        return logarithms


class Thresholds(Linear, Choice):
    """The state is the interval `[a, b)` between rising `cuts` that a score falls in.

    The score is `intercept`, plus the weighted parents, plus normal noise. With a `variance` above
    zero this is the ordered probit. The parameters may depend on `given`, as a `Gaussian`'s do.
    """

    __slots__ = ("_cuts",)

    def __init__(
        self,
        name: Name,
        states: Iterable[Label],
        weights: Mapping[Any, Parameter],
        cuts: ArrayLike,
        intercept: Parameter = 0.0,
        variance: Parameter = 0.0,
        *,
        given: Names = (),
    ) -> None:
        super().__init__(name, states, [intercept, variance], weights, given)
        if not self.inputs:
            raise ModelError(f"{name!r} needs a continuous parent; without one, use a bv.Table")
        found, count = np.atleast_1d(to_floats(cuts, f"the cuts of {name!r}")), len(self.states) - 1
        if found.shape != (count,) or not np.isfinite(found).all() or (np.diff(found) <= 0).any():
            raise ModelError(f"{name!r} needs {count} finite, rising cuts; got {cuts!r}")
        self._cuts: tuple[float, ...] = tuple(found.tolist())

    @property
    def cuts(self) -> tuple[float, ...]:
        """Where one state ends and the next begins."""
        return self._cuts

    @property
    def variance(self) -> Any:
        """That of the noise, laid out as the intercept."""
        return self._parameter(1)

    def log_probabilities(self, lines: NDArray[np.intp], inputs: Sequence[Floats]) -> Floats:
        """By state and case."""
        gaps = np.array([-np.inf, *self._cuts, np.inf])[:, None] - self._mean(lines, inputs)
        sharp, deviation = (
            np.where((gaps[:-1] <= 0) & (gaps[1:] > 0), 0.0, -np.inf),
            self._deviation(lines),
        )
        if not deviation.any():
            return sharp
        from scipy.special import log_ndtr

        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = gaps[:-1] / deviation, gaps[1:] / deviation
            # The normal's lower tail keeps its digits, so an interval above zero is mirrored.
            outer, inner = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
            return np.where(deviation > 0, outer + np.log1p(-np.exp(inner - outer)), sharp)

    def _value(self) -> Any:
        return super()._value(), self._cuts
