"""Uplift trees and forests: for whom a randomised treatment works."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesuvius._core import effects as core
from bayesuvius.arrays import Floats
from bayesuvius.data.summaries import Summary
from bayesuvius.data.vectors import read_indicator, read_numbers
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Names
from bayesuvius.models.estimator import Estimator, read_features
from bayesuvius.models.trees.grown import Grown, depth_limit, training_matrix
from bayesuvius.options import between, one_of, seed_of, share, whole

TYPES = ("persuadable", "sure thing", "lost cause", "sleeping dog")
_CRITERIA = ("euclidean", "kl", "delta_delta")
_FEWEST_IN_ARM = 4


@dataclass(kw_only=True, eq=False, repr=False)
class _Uplift(Estimator):
    _accepts_gaps = True
    criterion: str = "euclidean"
    max_depth: int | None = 3
    min_samples_leaf: int = 100
    min_samples_arm: int = 10
    honest: bool = True
    categorical: Names = ()
    unseen: str = "error"
    seed: int = 0
    progress: bool = True
    feature_importances_: Floats = field(init=False)

    def _sampling(self, features: int) -> tuple[int, float, int]:
        """The trees, the share of the rows that each draws, and the features that a node tries."""
        return 1, 1.0, features

    def fit(self, X: Any, y: Any, treatment: Any, *, treated: Label = None) -> Self:
        """Learn from an experiment. `treated` is the treatment's label, unless it is 1 or True."""
        criterion = one_of("criterion", self.criterion, _CRITERIA)
        features = read_features(X)
        matrix, levels = training_matrix(features, self.categorical)
        outcome = read_numbers(y, "y", features.frame.rows)
        advice = "keep the rows of two arms, and name one with treated="
        arms = read_indicator(treatment, "treatment", treated, len(outcome), advice=advice)
        if (fewest := min(arms.sum(), (~arms).sum())) < _FEWEST_IN_ARM:
            raise DataError(f"each arm needs at least {_FEWEST_IN_ARM} rows, and one has {fewest}")
        if criterion == "kl" and not np.isin(outcome, (0, 1)).all():
            raise DataError("criterion='kl' needs an outcome of 0 and 1; use 'euclidean'")
        trees, drawn, tried = self._sampling(len(levels))
        # Sums of squares about the mean keep their digits.
        centre = 0.0 if criterion == "kl" else float(outcome.mean())
        parts = core.grow_uplift(
            (matrix, [own is not None for own in levels]),
            (arms, outcome - centre),
            (criterion, whole("min_samples_arm", self.min_samples_arm, 2)),
            (
                depth_limit(self.max_depth),
                whole("min_samples_leaf", self.min_samples_leaf, 1),
                tried,
            ),
            (trees, drawn, bool(self.honest), seed_of(self.seed)),
            bool(self.progress),
        )
        self._grown, self._source = (
            Grown(parts, features.columns, levels),
            type(features.frame).__name__,
        )
        self._means: Floats = self._grown.sums[:, 1::3] / self._grown.sums[:, ::3] + centre
        self._typical, self._spread = float(outcome.mean()), float(outcome.std())
        self.feature_importances_ = self._grown.importances
        self._fitted_on(X, features.columns)
        return self

    def predict_outcomes(self, X: Any) -> Floats:
        """For each row, the expected outcome without the treatment and with it."""
        features = self._features(X)
        return self._grown.predict(features, self._means, self.unseen)

    def predict(self, X: Any) -> Floats:
        """Each row's uplift: how much the treatment is expected to raise its outcome."""
        without, given = self.predict_outcomes(X).T
        return np.asarray(given - without)

    def predict_type(
        self, X: Any, *, margin: float | None = None, high: float | None = None
    ) -> NDArray[np.object_]:
        """Each row as a "persuadable", "sure thing", "lost cause" or "sleeping dog".

        The first and last have an uplift beyond `margin`, by default a twentieth of the outcome's
        standard deviation. Of the rest, a sure thing's outcome without the treatment is at least
        `high`, by default the mean outcome.
        """
        without, given = self.predict_outcomes(X).T
        margin = self._spread / 20 if margin is None else abs(between("margin", margin))
        high = self._typical if high is None else between("high", high)
        cases = [given - without > margin, given - without < -margin, without >= high]
        return np.array(TYPES, dtype=object).take(np.select(cases, [0, 3, 1], 2))


class UpliftTree(_Uplift):
    """One tree, whose leaves are groups with different effects.

    `criterion` is "euclidean", "kl" or "delta_delta". An honest tree chooses its splits on half of
    the rows and estimates its leaves on the rest, so their uplifts are unbiased and their errors
    valid. `min_samples_leaf` and `min_samples_arm` count the rows that choose the splits.
    """

    def _uplifts(self) -> tuple[Floats, Floats]:
        """Each node's uplift and its standard error."""
        rows, sums, squares = (self._grown.sums[:, moment::3] for moment in range(3))
        variances = (squares - sums * sums / rows).clip(0) / (rows - 1) / rows
        return self._means[:, 1] - self._means[:, 0], np.sqrt(variances.sum(axis=1))

    def leaves(self) -> Any:
        """A frame of each leaf's rule, rows in each arm, uplift and standard error."""
        self._require_fit()
        rules = {
            node: " and ".join(f"{asked}" if yes else f"not ({asked})" for asked, yes in path)
            for node, question, path in self._grown.walk()
            if question is None
        }
        nodes, (uplifts, stderrs) = list(rules), self._uplifts()
        controls, treated = self._grown.sums[nodes, ::3].T.astype(np.int64)
        columns = {
            "rule": [rule or "all" for rule in rules.values()],
            "controls": controls,
            "treated": treated,
        }
        columns |= {"uplift": uplifts[nodes], "stderr": stderrs[nodes]}
        return Summary(columns, self._source).to_frame()

    def to_text(self) -> str:
        """The questions, indented, and each leaf's uplift with its standard error."""
        self._require_fit()
        uplifts, stderrs = self._uplifts()
        return self._grown.text(lambda leaf: f"{uplifts[leaf]:+.4g} (stderr {stderrs[leaf]:.2g})")


@dataclass(kw_only=True, eq=False, repr=False)
class UpliftForest(_Uplift):
    """The mean of many uplift trees, each on `max_samples` of the rows.

    Each node tries `max_features` features, by default the square root of their number, rounded
    up. The other options are `UpliftTree`'s.
    """

    max_depth: int | None = 10
    min_samples_leaf: int = 50
    n_estimators: int = 100
    max_samples: float = 0.5
    max_features: int | None = None

    def _sampling(self, features: int) -> tuple[int, float, int]:
        tried = math.ceil(math.sqrt(features)) if self.max_features is None else self.max_features
        return (
            whole("n_estimators", self.n_estimators, 1, 10**6),
            share("max_samples", self.max_samples),
            whole("max_features", tried, 1, features),
        )
