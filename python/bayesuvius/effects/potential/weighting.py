"""Weighting, outcome regression, and the doubly robust estimator that joins them.

The errors are those of the stacked estimating equations (Stefanski and Boos, 2002): they allow for
the fitting of each model, and so stay valid when the other is wrong.
"""

from __future__ import annotations

import copy
import inspect
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayesuvius._runtime import tracked
from bayesuvius.arrays import Floats
from bayesuvius.effects.potential.study import ARMS, TARGETS, TRIM_ADVICE, Estimate, Study
from bayesuvius.errors import DataError, ModelError, NotIdentifiable
from bayesuvius.models.regression import Projection, Separated, design_of, fit_logit


class Learner(NamedTuple):
    """A user's model, which predicts each fold from the others (Chernozhukov and others, 2018)."""

    model: Any
    folds: int
    seed: int
    progress: bool

    def predict(self, study: Study, values: Floats, rows: Floats | None = None) -> Floats:
        """The expected value in every row, learnt from those marked in `rows`."""
        features = study.design.matrix[1:].T + study.design.centres[1:]
        folds, predicted = self._folds(study), np.empty(len(values))
        chances = hasattr(self.model, "predict_proba")
        if not hasattr(self.model, "fit") or not (chances or hasattr(self.model, "predict")):
            raise ModelError(f"a learner needs fit and predict, and {self.model!r} lacks one")
        if chances and not np.isin(values, (0, 1)).all():
            raise ModelError(f"{self.model!r} is a classifier, but the outcome is not 0 and 1")
        for fold in tracked(range(self.folds), "Cross-fitting", progress=self.progress):
            held = folds == fold
            seen = ~held if rows is None else ~held & (rows > 0)
            taught, options = self._weighted(np.flatnonzero(seen), study.sample.weights)
            if np.ptp(known := values[taught]) == 0:
                predicted[held] = known[0]
                continue
            fresh = getattr(self.model, "__sklearn_clone__", lambda: copy.deepcopy(self.model))()
            fresh.fit(features[taught], known.astype(np.intp) if chances else known, **options)
            given = features[held]
            predicted[held] = (
                fresh.predict_proba(given)[:, 1] if chances else np.ravel(fresh.predict(given))
            )
        if not np.isfinite(predicted).all():
            raise DataError(f"{self.model!r} predicted values that are not finite")
        return predicted

    def _weighted(self, rows: Any, weights: Floats | None) -> tuple[Any, dict[str, Floats]]:
        """Rows and options for `fit`. A model that takes no weights gets rows drawn by them."""
        if weights is None:
            return rows, {}
        own = weights[rows] / weights[rows].mean()
        if "sample_weight" in inspect.signature(self.model.fit).parameters:
            return rows, {"sample_weight": own}
        copies = np.diff(np.floor(own.cumsum() + 0.5), prepend=0).astype(np.intp)
        return rows.repeat(copies), {}

    def _folds(self, study: Study) -> Any:
        """Clusters stay whole, and each fold gets its share of each arm."""
        codes, count = study.errors.clusters or (np.arange(study.sample.rows), study.sample.rows)
        if min(count, *study.sizes) < self.folds:
            raise DataError(f"an arm has too few rows or clusters for {self.folds} folds")
        treated = np.bincount(codes, study.arms[1]) / np.bincount(codes)
        order = np.lexsort([np.random.default_rng(self.seed).random(count), treated])
        return (order.argsort() % self.folds)[codes]


class Propensity(NamedTuple):
    """Each row's chance of being in either arm, and the logistic regression if that gave them."""

    chances: tuple[Floats, Floats]
    projection: Projection | None


def fit_propensity(study: Study, learner: Learner | None) -> Propensity:
    """By logistic regression, or by a learner."""
    if learner is not None:
        chance = learner.predict(study, study.arms[1])
        if chance.min() < 0 or chance.max() > 1:
            raise ModelError("propensity_model must be a classifier, with predict_proba")
        return Propensity((1 - chance, chance), None)
    subject = f"the treatment {study.sample.name('treatment')!r}"
    try:
        logit = fit_logit(study.design, study.arms[1], study.sample.weights, subject=subject)
    except Separated as error:
        raise NotIdentifiable(
            f"positivity fails: {error}; keep the rows where the arms overlap"
        ) from None
    return Propensity((expit(-logit.log_odds), expit(logit.log_odds)), logit.projection)


def weigh_and_regress(
    study: Study,
    estimand: str,
    propensity: Propensity | None,
    *,
    regress: bool,
    learner: Learner | None = None,
) -> Estimate:
    """The difference of the two mean potential outcomes, by weights, by regression, or by both."""
    control, treated = (
        _plain_mean(study, study.weighted(study.arms[arm]))
        if TARGETS[estimand] == (arm,) or not (propensity or regress)
        else _adjusted_mean(study, estimand, arm, propensity, regress, learner)
        for arm in (0, 1)
    )
    return Estimate(
        treated.value - control.value,
        treated.loadings - control.loadings,
        treated.influence - control.influence,
        balancing=treated.balancing - control.balancing,
    )


class _Mean(NamedTuple):
    value: float
    loadings: Floats
    influence: Floats
    balancing: Floats


def _plain_mean(study: Study, weights: Floats) -> _Mean:
    """The weighted mean outcome."""
    projection = Projection(design_of({}, len(weights)), weights)
    fit, scale = projection.fit(study.outcome), projection.inverse_gram[0, 0]
    influence, loadings = scale * projection.scores(fit.residuals, study.errors), scale * weights
    return _Mean(fit.coefficients[0], loadings, influence, loadings)


def _adjusted_mean(
    study: Study,
    estimand: str,
    arm: int,
    propensity: Propensity | None,
    regress: bool,
    learner: Learner | None,
) -> _Mean:
    """The target's mean outcome, had all of it been in one arm."""
    matrix, inside = study.design.matrix, study.weighted(study.arms[arm])
    shares = study.weighted(study.target(estimand))
    total = shares.sum()
    shares = shares / total
    # What a row's residual is multiplied by, to stand for the target's rows that are like it.
    odds = np.zeros(len(inside))
    if propensity is not None:
        own, other = propensity.chances[arm], propensity.chances[1 - arm]
        if ((own < 1e-100) & (inside > 0)).any():
            raise NotIdentifiable(
                f"positivity fails: some {ARMS[arm]} rows have no chance of that; {TRIM_ADVICE}"
            )
        np.divide(1 if estimand == "ate" else other, total * own, out=odds, where=inside > 0)
    weights = odds * inside
    if not regress:
        value, loadings, influence, weights = _plain_mean(study, weights)
        residuals = study.outcome - value
    else:
        if learner is None:
            projection = study.regression(arm)
            residuals = projection.fit(study.outcome).residuals
            odds += projection.loadings(matrix @ (shares - weights))
            scores = projection.scores(residuals, study.errors)
        else:
            residuals = study.outcome - learner.predict(study, study.outcome, inside)
            scores = inside * residuals
        expected, loadings = study.outcome - residuals, odds * inside
        value = shares @ expected + weights @ residuals
        influence = shares * (expected - value) + odds * scores
    if propensity is None:
        return _Mean(value, loadings, influence, loadings)
    if propensity.projection is not None:
        # The derivative of the log of a row's weight by the log-odds of its own arm.
        slopes = -propensity.chances[1 - arm] if estimand == "ate" else -1.0
        surprise = study.weighted(study.arms[arm] - propensity.chances[arm])
        influence += (
            propensity.projection.loadings(matrix @ (weights * residuals * slopes)) * surprise
        )
    return _Mean(value, loadings, influence, weights / weights.sum())
