"""The rows of an observational study, and whether its arms overlap."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesuvius._core import effects as core
from bayesuvius.arrays import Floats
from bayesuvius.data import Coded
from bayesuvius.effects.reading import varying
from bayesuvius.effects.result import caution
from bayesuvius.errors import DataError, NotIdentifiable
from bayesuvius.models.regression import Collinear, Design, Errors, Projection, design_of
from bayesuvius.models.sample import Sample
from bayesuvius.models.terms import Values

ARMS = ("control", "treated")
# The arms over whose rows each estimand averages.
TARGETS = {"ate": (0, 1), "att": (1,), "atu": (0,)}
TRIM_ADVICE = "pass trim= to estimate the effect among the rows where the arms overlap"
# An arm is scarce where it is this much rarer than overall: a propensity of 0.01, for equal arms.
_SCARCE = 1 / 50


class Estimate(NamedTuple):
    """What a method returns."""

    value: float
    loadings: Floats
    """The weight of each row's outcome in the estimate."""
    influence: Floats | None
    """Each row's share of the estimate's error, where that is a sum over the rows."""
    other_variance: float = 0.0
    balancing: Floats | None = None
    """Signed weights whose balance is reported, if they are not the loadings."""


class Study:
    """A sample in which both arms have rows."""

    def __init__(self, sample: Sample, errors: str | None) -> None:
        self.sample, self.outcome = sample, sample.numbers("outcome")
        treated = varying(sample, "treatment")
        self.arms = (1 - treated, treated)
        self._kind = errors
        self.errors = Errors.of(errors, sample.group("cluster"))
        self.sizes = (sample.rows - (count := int(treated.sum())), count)
        for name, arm, size in zip(ARMS, self.arms, self.sizes, strict=True):
            clusters = self.errors.clusters
            if size < 2 or (clusters and np.ptp(clusters[0][arm > 0]) == 0):
                raise DataError(
                    f"the {name} arm of {sample.name('treatment')!r} has only one "
                    f"{'cluster' if clusters else 'row'}, which gives no standard error"
                )

    def without(self, unwanted: Any, reason: str) -> Study:
        """The other rows."""
        sample = self.sample.without(unwanted, reason)
        return self if sample is self.sample else Study(sample, self._kind)

    def weighted(self, values: Floats) -> Floats:
        """Values times the rows' sampling weights."""
        return values if self.sample.weights is None else values * self.sample.weights

    def target(self, estimand: str) -> Floats:
        """1 for the rows over which an estimand averages."""
        return np.ones(self.sample.rows) if estimand == "ate" else self.arms[TARGETS[estimand][0]]

    @cached_property
    def design(self) -> Design:
        """The intercept and the confounders, less any that are constant in these rows."""
        columns = self.sample.columns("confounders")
        varied = {name: own for name, own in columns.items() if not _is_constant(own)}
        return design_of(varied, self.sample.rows)

    def regression(self, arm: int) -> Projection:
        """The confounders, within an arm."""
        try:
            return Projection(self.design, self.weighted(self.arms[arm]))
        except Collinear as error:
            raise Collinear(f"in the {ARMS[arm]} arm, {error}") from None

    def comparable(
        self, cells: Coded, counts: Any, estimand: str, *, trim: bool, least: float = 0
    ) -> Study:
        """Without the cells that have one arm only, if the estimand or `trim` allows that.

        Those in which an arm has less than the share `least` go too. `counts` has each arm's rows
        in each cell.
        """
        for arm in TARGETS[estimand]:
            if not trim and (alone := (counts[arm] > 0) & (counts[1 - arm] == 0)).any():
                others = f", nor in {alone.sum() - 1:,} other such groups" * int(alone.sum() > 1)
                raise NotIdentifiable(
                    f"positivity fails: there are no {ARMS[1 - arm]} rows where "
                    f"{cells.labels[alone.argmax()]}{others}, so {counts[arm][alone].sum():,.0f} "
                    f"{ARMS[arm]} rows have no counterpart; {TRIM_ADVICE}"
                )
        lonely = (counts[0] == 0) != (counts[1] == 0)
        lonely |= np.minimum(*counts) < least * (counts[0] + counts[1])
        if not lonely.any():
            return self
        return self.without(
            lonely[cells.codes], f"{'too few' if least else 'no'} counterparts in the other arm"
        )

    def with_shared_categories(self, estimand: str, *, trim: bool) -> Study:
        """The same for each category of each confounder, and both values of a 0/1 one."""
        study, rows = self, 0
        while rows != study.sample.rows:
            rows = study.sample.rows
            for name in self.sample.columns("confounders"):
                values = study.sample.columns("confounders")[name]
                if not isinstance(values, Coded):
                    if not all(((x == 0) | (x == 1)).all() for x in (values[:64], values)):
                        continue
                    values = Coded(values.astype(np.intp), [0, 1])
                cells = Coded(values.codes, [f"{name}={label!r}" for label in values.labels])
                counts = [np.bincount(cells.codes, arm, len(cells.labels)) for arm in study.arms]
                study = study.comparable(cells, counts, estimand, trim=trim)
        return study

    def overlap(self, propensity: Floats, estimand: str) -> tuple[dict[str, Any], list[str]]:
        """Diagnostics of positivity, and a note if it is in doubt."""
        shares = [np.average(arm, weights=self.sample.weights) for arm in self.arms]
        low = _SCARCE * shares[1] if estimand != "att" else -np.inf
        high = 1 - _SCARCE * shares[0] if estimand != "atu" else np.inf
        target = self.target(estimand)
        scarce = int(target @ ((propensity < low) | (propensity > high)))
        limits = [f"below {low:.3g}"] * (estimand != "att") + [f"above {high:.3g}"] * (
            estimand != "atu"
        )
        note = (
            f"poor overlap: {scarce:,} rows have a propensity {' or '.join(limits)}, so positivity "
            f"is in doubt and the estimate rests on few rows or on extrapolation; {TRIM_ADVICE}"
        )
        found = {"propensity_range": (float(propensity.min()), float(propensity.max()))}
        notes = [caution(note) if scarce >= target.sum() / 100 else note] if scarce else []
        return found | {"poor_overlap_rows": scarce}, notes

    def balance(self, signed: Floats) -> tuple[Floats, Floats]:
        """Each term's standardised difference between the arms, as observed and under weights."""
        means, variances = [], []
        for arm in self.arms:
            gram = core.weighted_gram(self.design.matrix, self.weighted(arm))
            means.append(gram[0, 1:] / gram[0, 0])
            variances.append(gram.diagonal()[1:] / gram[0, 0] - means[-1] ** 2)
        spread = np.sqrt(((variances[0] + variances[1]) / 2).clip(1e-300))
        return (means[1] - means[0]) / spread, self.design.matrix[1:] @ signed / spread


def _is_constant(values: Values) -> bool:
    cells = values.codes if isinstance(values, Coded) else values
    return all((part == cells[0]).all() for part in (cells[:64], cells))
