"""Linear and logistic regression, with standard errors."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from bayesuvius import display
from bayesuvius.arrays import Floats
from bayesuvius.data import Coded
from bayesuvius.data.vectors import read_column, read_weights
from bayesuvius.errors import DataError
from bayesuvius.labels import Name, Names, listing
from bayesuvius.models.estimator import (
    Classifier,
    Estimator,
    Features,
    Regressor,
    r_squared,
    read_classes,
    read_features,
)
from bayesuvius.models.regression import Absorbed, Errors, Fit, Projection, design_of, fit_logit
from bayesuvius.models.regression.absorb import group_sums, grouping_of
from bayesuvius.models.sample import Sample
from bayesuvius.models.terms import columns_named, gaps_in, read_as_fitted, read_finite
from bayesuvius.options import between, one_of


class _Regression(Estimator):
    """What the two regressions share: their options, their table, and the linear predictor."""

    terms_: list[Name]
    """The intercept, if there is one, and then a name for each entry of `coef_`."""
    covariance_: Floats
    stderr_: Floats
    dof_: float
    rows_: int
    left_out_: dict[str, int]

    def __init__(
        self,
        *,
        categorical: Names = (),
        absorb: Names = (),
        cluster: Name = None,
        errors: str | None = None,
        fit_intercept: bool = True,
        missing: str = "error",
    ) -> None:
        self.categorical, self.absorb, self.cluster = categorical, absorb, cluster
        self.errors, self.fit_intercept, self.missing = errors, fit_intercept, missing

    def _read(self, features: Features, outcome: Floats, sample_weight: Any) -> Sample:
        frame, columns = features
        sample = Sample(frame, self.categorical)
        sample.add("outcome", {"y": outcome})
        if (weights := read_weights(sample_weight, frame.rows)) is not None:
            sample.add("weights", {"sample_weight": np.ascontiguousarray(weights)})
        sample.add_groups("absorb", self.absorb)
        sample.add_groups("cluster", self.cluster)
        grouping = {*sample.columns("absorb"), *sample.columns("cluster")}
        # A cluster column is a term too only if it is named as a categorical one.
        grouping -= set(columns_named(frame, self.categorical)) - set(sample.columns("absorb"))
        sample.add_terms("terms", [name for name in columns if name not in grouping])
        return sample.complete(drop=one_of("missing", self.missing, ("error", "drop")) == "drop")

    def _model_of(self, sample: Sample) -> tuple[Any, Absorbed | None, Errors]:
        absorbed = Absorbed(sample.groups("absorb")) if sample.columns("absorb") else None
        design = design_of(
            sample.columns("terms"),
            sample.rows,
            intercept=self.fit_intercept and absorbed is None,
            centre=self.fit_intercept or absorbed is not None,
        )
        return design, absorbed, Errors.of(self.errors, sample.group("cluster"))

    def _keep(
        self, sample: Sample, projection: Projection, fit: Fit, covariance: Floats, errors: Errors
    ) -> tuple[Floats, float]:
        """Stores a fit in terms of the columns as they came, and returns slopes and intercept."""
        design, has_intercept = projection.design, self.fit_intercept and not projection.absorbed
        uncentre = np.eye(len(design.terms))
        uncentre[: int(has_intercept)] -= design.centres
        self._estimates = uncentre @ fit.coefficients
        self.terms_, self.covariance_ = design.terms, uncentre @ covariance @ uncentre.T
        self.stderr_ = np.sqrt(self.covariance_.diagonal().clip(0))
        self.rows_, self.left_out_, self._errors = sample.rows, sample.left_out, str(errors)
        slopes = self._estimates[int(has_intercept) :]
        self._offset = float(self._estimates[0] if has_intercept else -design.centres @ slopes)
        # For each column, its slope, or its labels and the effect of each.
        self._columns: list[tuple[Name, Any, Any]] = []
        categories, start = sample.groups("terms"), 0
        has_constant = self.fit_intercept or projection.absorbed is not None
        for name in sample.columns("terms"):
            labels = categories[name].labels if name in categories else None
            count = 1 if labels is None else len(labels) - has_constant
            own, start = slopes[start : start + count], start + count
            self._columns.append(
                (name, labels, own if labels is None else np.r_[[0.0] * has_constant, own])
            )
            has_constant |= labels is not None
        start = 0
        for name, (codes, labels) in sample.groups("absorb").items():
            own, start = fit.effects[start : start + len(labels)], start + len(labels)
            level = float(np.average(own[codes], weights=sample.weights))
            self._columns.append((name, labels, own - level))
            self._offset += level
        return slopes, self._offset

    def _linear_predictor(self, X: Any) -> Floats:
        frame, columns = self._features(X)
        names = dict(zip(self._fitted_columns, columns, strict=True))
        total = np.full(frame.rows, self._offset)
        for name, labels, effects in self._columns:
            values = read_as_fitted(frame, names[name], labels, unseen_as_gap=False)
            if self.missing != "drop" and (gaps := gaps_in(values)).any():
                raise DataError(f"{name!r} is missing in {frame.describe_row(int(gaps.argmax()))}")
            total += (
                np.r_[effects, np.nan][values.codes]
                if isinstance(values, Coded)
                else effects * values
            )
        return total

    def intervals(self, level: float = 0.95) -> Floats:
        """A lower and an upper bound for each of `terms_`."""
        from scipy.special import stdtrit

        self._require_fit()
        reach = stdtrit(self.dof_, (1 + between("level", level, 0, 1)) / 2) * self.stderr_
        return np.column_stack([self._estimates - reach, self._estimates + reach])

    @property
    def p_values_(self) -> Floats:
        """For each of `terms_`, the two-sided test that its coefficient is zero."""
        from scipy.special import stdtr

        self._require_fit()
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(2 * stdtr(self.dof_, -np.abs(self._estimates / self.stderr_)))

    def summary(self) -> str:
        """The table of coefficients, with the rows used and left out."""
        lower, upper = self.intervals().T
        numbers = zip(self._estimates, self.stderr_, lower, upper, self.p_values_, strict=True)
        lines = [
            [name, *(f"{x:.6g}" for x in own)]
            for name, own in zip(self.terms_, numbers, strict=True)
        ]
        table = display.aligned([["", "estimate", "stderr", "2.5%", "97.5%", "p"], *lines])
        omitted = "".join(
            f"; {count:,} left out for {why}" for why, count in self.left_out_.items()
        )
        return f"{table}\n{self.rows_:,} rows used{omitted}; errors: {self._errors}"


class LinearRegression(_Regression, Regressor):
    """Least squares.

    Text and categorical columns, and those in `categorical`, become indicators. The columns of `X`
    named in `absorb` get fixed effects. `errors` is "classical" or "hc0" to "hc3", by default
    "hc2"; or `cluster` names a column of `X`. `missing="drop"` leaves out rows with gaps.
    """

    coef_: Floats
    intercept_: float
    r_squared_: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Estimate the coefficients and their covariance."""
        features = read_features(X)
        given = read_finite(read_column(y, "y", features.frame.rows), "y")
        sample = self._read(features, given, sample_weight)
        design, absorbed, errors = self._model_of(sample)
        projection, outcome = (
            Projection(design, sample.weights, absorbed),
            sample.numbers("outcome"),
        )
        fit = projection.fit(outcome)
        covariance = projection.covariance(fit.residuals, errors)
        self.coef_, self.intercept_ = self._keep(sample, projection, fit, covariance, errors)
        free = sample.rows - projection.parameters(errors)
        self.dof_ = errors.clusters[1] - 1 if errors.clusters else free
        self.r_squared_ = r_squared(outcome, fit.residuals, sample.weights)
        self._fitted_on(X, features.columns)
        return self

    def predict(self, X: Any) -> Floats:
        """The expected outcome of each row."""
        return self._linear_predictor(X)


class LogisticRegression(_Regression, Classifier):
    """Maximum likelihood for two classes, with no penalty. The options are `LinearRegression`'s.

    The coefficients are log-odds of `classes_[1]`. A group in `absorb` whose rows are all of one
    class says nothing about them; it is left out, and counted in `left_out_`.
    """

    coef_: Floats
    intercept_: Floats
    log_likelihood_: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Estimate the coefficients and their covariance."""
        features = read_features(X)
        codes, classes = read_classes(y, features.frame.rows, allow_gaps=True)
        if len(classes) != 2:
            raise DataError(
                f"y must have two classes, but has {listing(classes.tolist()) or 'none'}"
            )
        given = np.take([0.0, 1.0, np.nan], codes)
        sample = _with_both_classes(self._read(features, given, sample_weight))
        design, absorbed, errors = self._model_of(sample)
        outcome, weights = sample.numbers("outcome"), sample.weights
        projection, fit, log_odds = fit_logit(design, outcome, weights, absorbed, "y")
        if errors.kind == "classical":
            covariance = projection.inverse_gram
        else:
            covariance = projection.covariance(fit.residuals, errors)
        slopes, intercept = self._keep(sample, projection, fit, covariance, errors)
        self.coef_, self.intercept_, self.classes_ = slopes[None], np.array([intercept]), classes
        self.dof_ = errors.clusters[1] - 1 if errors.clusters else np.inf
        # In this form nothing overflows.
        terms = np.minimum((2 * outcome - 1) * log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds)))
        self.log_likelihood_ = float(terms.sum() if weights is None else terms @ weights)
        self._fitted_on(X, features.columns)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each row's log-odds of `classes_[1]`."""
        return self._linear_predictor(X)

    def predict_proba(self, X: Any) -> Floats:
        """A row of two probabilities for each row of `X`, in the order of `classes_`."""
        from scipy.special import expit

        log_odds = self._linear_predictor(X)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _with_both_classes(sample: Sample) -> Sample:
    """Leaving out one factor's groups can leave another's with one class, so this repeats."""
    while True:
        outcome, uniform = sample.numbers("outcome"), np.zeros(sample.rows, dtype=bool)
        for column in sample.groups("absorb").values():
            counts = group_sums(np.stack([outcome, 1 - outcome]), grouping_of(column))
            uniform |= (counts == 0).any(axis=0)[column.codes]
        if not uniform.any():
            return sample
        sample = sample.without(uniform, "only one class in their absorbed group")
