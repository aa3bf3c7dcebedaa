"""Ways from an estimate to an interval and a p-value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import eigvals
from scipy.special import fdtrc, fdtri, stdtr, stdtrit

from bayesuvius.arrays import Floats

# Above this first-stage F the usual interval holds its level (Lee, McCrary, Moreira and Porter,
# 2022). Below the second, the estimate itself is unreliable (Staiger and Stock, 1997).
STRONG, WEAK = 104.7, 10.0


class Interval(NamedTuple):
    """A bound is infinite where the data cannot set one."""

    lower: float
    upper: float


class Inference(Protocol):
    """Its `str` names the method."""

    def interval(self, level: float) -> Interval:
        """The effects that a test at `1 - level` does not reject."""

    def p_value(self) -> float:
        """That of the same test, for no effect."""


@dataclass(frozen=True)
class Student:
    """A t distribution."""

    centre: float
    stderr: float
    dof: float
    description: str

    def interval(self, level: float) -> Interval:
        """Symmetric about the centre."""
        reach = float(stdtrit(self.dof, (1 + level) / 2)) * self.stderr
        return Interval(self.centre - reach, self.centre + reach)

    def p_value(self) -> float:
        """Two-sided."""
        if self.stderr == 0:
            return float(self.centre == 0)
        return float(2 * stdtr(self.dof, -abs(self.centre / self.stderr)))

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True, eq=False)
class Placebos:
    """A permutation test, inverted.

    Were the effect `estimate - gap`, the statistic would be `gap` for the real assignment and
    `residuals + gap * slopes` for the others.
    """

    estimate: float
    residuals: Floats
    slopes: Floats

    @property
    def stderr(self) -> float:
        """The spread of the estimate over the assignments."""
        return float(np.sqrt(np.mean(np.square(self.residuals))))

    def interval(self, level: float) -> Interval:
        """The whole line, if there are too few assignments to reject anything at this level."""
        needed = math.floor((1 - level) * (len(self.residuals) + 1) + 1e-9)
        bounded = np.abs(self.slopes) < 1 - 1e-9
        needed -= int(np.count_nonzero(~bounded))
        if needed <= 0:
            return Interval(-math.inf, math.inf)
        residuals, slopes = self.residuals[bounded], self.slopes[bounded]
        # Between these two gaps, an assignment is at least as extreme as the real one.
        ends = np.sort([residuals / (1 - slopes), -residuals / (1 + slopes)], axis=0)
        lowest, highest = np.sort(ends[0])[needed - 1], np.sort(ends[1])[-needed]
        return Interval(float(self.estimate - highest), float(self.estimate - lowest))

    def under_no_effect(self) -> Floats:
        """The other assignments' estimates."""
        return self.residuals + self.estimate * self.slopes

    def p_value(self) -> float:
        """The share of all assignments that are at least as extreme."""
        extreme = np.abs(self.under_no_effect()) >= abs(self.estimate) * (1 - 1e-9)
        return float((1 + extreme.sum()) / (1 + len(extreme)))

    def __str__(self) -> str:
        return f"permutation test on {len(self.residuals) + 1:,} assignments"


@dataclass(frozen=True, eq=False)
class AndersonRubin:
    """The test that the instruments do not predict `outcome - effect * treatment`.

    For the effect `estimate + step * scale` their coefficients are `misfit - step * pushes`, with
    a covariance that is a quadratic in `step`.
    """

    estimate: float
    scale: float
    misfit: Floats
    pushes: Floats
    covariance: tuple[Floats, Floats, Floats]
    dof: float
    usual: Inference

    def _statistic(self, step: float) -> float:
        fixed, cross, square = self.covariance
        gap = self.misfit - step * self.pushes
        return float(gap @ np.linalg.pinv(fixed + step * (cross + step * square)) @ gap)

    def accepted(self, level: float) -> tuple[Interval, ...]:
        """The effects that are not rejected: intervals, perhaps unbounded, perhaps none."""
        count, (fixed, cross, square) = len(self.misfit), self.covariance
        critical, units = count * fdtri(count, self.dof, level), 1 / np.sqrt(fixed.diagonal())
        misfit, pushes = self.misfit, self.pushes
        # The statistic is critical where `critical * covariance - gap gapᵀ` is singular, which is
        # a quadratic eigenvalue problem.
        constant, linear, quadratic = (
            matrix * np.outer(units, units)
            for matrix in (
                critical * fixed - np.outer(misfit, misfit),
                critical * cross + np.outer(misfit, pushes) + np.outer(pushes, misfit),
                critical * square - np.outer(pushes, pushes),
            )
        )
        zero, one = np.zeros((count, count)), np.eye(count)
        roots = eigvals(
            np.block([[zero, one], [-constant, -linear]]),
            np.block([[one, zero], [zero, quadratic]]),
        )
        steps = sorted(float(root.real) for root in roots if np.isfinite(root) and not root.imag)
        far = 1 + 2 * max(map(abs, steps), default=0)
        return tuple(
            Interval(self.estimate + low * self.scale, self.estimate + high * self.scale)
            for low, high in pairwise([-math.inf, *steps, math.inf])
            if self._statistic((max(low, -far) + min(high, far)) / 2) <= critical
        )

    def interval(self, level: float) -> Interval:
        """The least interval that holds all those effects, or the usual one if there are none."""
        pieces = self.accepted(level)
        return Interval(pieces[0].lower, pieces[-1].upper) if pieces else self.usual.interval(level)

    def p_value(self) -> float:
        """For no effect."""
        count = len(self.misfit)
        return float(fdtrc(count, self.dof, self._statistic(-self.estimate / self.scale) / count))

    def __str__(self) -> str:
        return f"Anderson-Rubin, {self.usual}"
