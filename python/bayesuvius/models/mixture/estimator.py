"""The estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats, frozen
from bayesuvius.errors import DataError
from bayesuvius.labels import Name
from bayesuvius.learning.iteration import Step, expectation_maximization
from bayesuvius.models.mixture.starts import k_means
from bayesuvius.models.mixture.steps import SHAPES, Components, Rows, maximize
from bayesuvius.models.numeric import Matrix, NumericEstimator
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Gaussian, Node, Table
from bayesuvius.options import between, generator, not_negative, one_of, whole

# Squares of larger numbers, summed over rows, would overflow.
_LARGEST = 1e140


@dataclass(eq=False, repr=False)
class GaussianMixture(NumericEstimator):
    """A mixture of normal distributions, fitted by EM or by variational Bayes. `X` may have gaps.

    `covariance_type` is `"full"`, `"tied"`, `"diag"` or `"spherical"`. EM adds `regularization`
    times each column's variance, or that of a much denser part of it, to the components' own.
    With `method="variational"`, components that the data does not need fade away, the sooner the
    smaller `concentration` is, and `trace_` holds a lower bound on ln P(data) in place of the
    log-likelihood.

    It stops when a step gains no more than `tolerance` a row. `restarts` are further starts.
    """

    n_components: int = 1
    _: KW_ONLY
    covariance_type: str = "full"
    method: str = "em"
    regularization: float = 1e-6
    concentration: float = 0.01
    restarts: int = 0
    tolerance: float = 1e-6
    max_iterations: int = 1000
    seed: Any = 0
    progress: bool = True

    _accepts_gaps: ClassVar[bool] = True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sets `weights_`, `means_`, `covariances_`, `trace_`, `converged_` and `n_iter_`."""
        count = whole("n_components", self.n_components, 1, 2**20)
        shape = one_of("covariance_type", self.covariance_type, (*SHAPES, "diagonal"))
        shape = "diag" if shape == "diagonal" else shape
        matrix, rng = self._matrix(X, fitting=True), generator(self.seed)
        rows, filled, centre, variances = _prepared(matrix, count)
        width = len(centre) ** (2 if shape in ("full", "tied") else 1)
        require_memory("the covariances", 8 * 32 * count * width, "use covariance_type='diag'")
        # Neither the columns' own units nor standard ones suit all data, so starts take turns.
        scales = np.full_like(variances, math.sqrt(variances.mean())), np.sqrt(variances)
        starts = [
            k_means(filled, count, scales[turn % 2], shape, rng)
            for turn in range(1 + whole("restarts", self.restarts, 0, 10_000))
        ]
        step: Callable[[Any], Step[Any]]
        narrowing = _narrowing(filled, variances)
        if variational := one_of("method", self.method, ("em", "variational")) == "variational":
            from bayesuvius.models.mixture.variational import Variational

            concentration = between("concentration", self.concentration, 0)
            expected = variances * narrowing / count**2
            bayes = Variational(rows, centre, expected, shape, concentration, narrowing.min())
            step = bayes.step
            firsts: list[Any] = [bayes.update(sums, start.means) for sums, start in starts]
        else:
            floor = not_negative("regularization", self.regularization) * variances * narrowing

            def step(parts: Components) -> Step[Components]:
                sums = rows.expect(parts)
                return Step(sums.log_likelihood, maximize(sums, parts, shape, floor))

            firsts = [maximize(sums, start, shape, floor) for sums, start in starts]
        best = expectation_maximization(
            step,
            firsts,
            tolerance=self.tolerance,
            max_iterations=self.max_iterations,
            observations=len(matrix.values),
            progress=self.progress,
        )
        parts = bayes.components(best.parameters) if variational else best.parameters
        order, self._shape = np.argsort(parts.means[:, 0], kind="stable"), shape
        self.weights_, self.means_ = np.exp(parts.log_weights[order]), parts.means[order]
        laid_out: Any = {"tied": np.s_[0], "spherical": np.s_[:, 0]}.get(shape, np.s_[:])
        self.covariances_: Floats = parts.covariances[order][laid_out]
        self.trace_, self.converged_ = np.array(best.trace), best.converged
        self.n_iter_ = len(best.trace) - 1
        self._fitted_on(X, matrix.columns)
        return self

    def _components(self) -> Components:
        self._require_fit()
        (count, width), own = self.means_.shape, self.covariances_
        if self._shape == "tied":
            own = np.broadcast_to(own, (count, width, width))
        elif self._shape == "spherical":
            own = np.broadcast_to(own[:, None], (count, width))
        return Components(np.log(self.weights_), self.means_, own)

    def _roots(self) -> Floats:
        """Each covariance's Cholesky factor."""
        own = self._components().covariances
        dense = own if own.ndim == 3 else own[..., None] * np.eye(own.shape[1])
        return np.asarray(np.linalg.cholesky(dense))

    def _posterior(self, X: Any) -> tuple[Rows, Floats, Floats]:
        """The rows, their shares, and their log-densities."""
        matrix = self._matrix(X)
        rows = Rows(matrix.values)
        shares = rows.scores(self._components())
        if not np.isfinite(peaks := shares.max(axis=1)).all():
            raise DataError(f"row {np.isfinite(peaks).argmin()} of X is too far out to be scored")
        shares -= peaks[:, None]
        totals = np.exp(shares, out=shares).sum(axis=1)
        shares /= totals[:, None]
        return rows, shares, peaks + np.log(totals)

    def predict_proba(self, X: Any) -> Floats:
        """Each component's probability, for each row."""
        return self._posterior(X)[1]

    def predict(self, X: Any) -> NDArray[np.intp]:
        """Each row's most probable component."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def fit_predict(self, X: Any, y: Any = None) -> NDArray[np.intp]:
        """`fit`, and then `predict` for the same rows."""
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> Floats:
        """ln of the density of each row's cells."""
        return self._posterior(X)[2]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def impute(self, X: Any) -> Floats:
        """An array of the rows, with each gap at its expected value."""
        rows, shares, _ = self._posterior(X)
        return rows.filled(self._components(), shares)

    @property
    def n_parameters_(self) -> int:
        """How many free numbers the mixture has."""
        count, width = self._components().means.shape
        half = width * (width + 1) // 2
        spread = {"full": count * half, "tied": half, "diag": count * width, "spherical": count}
        return int(count * (width + 1) - 1 + spread[self._shape])

    def bic(self, X: Any) -> float:
        """As in scikit-learn, lower is better: parameters times ln(rows), less 2 ln P(X)."""
        scores = self.score_samples(X)
        return self.n_parameters_ * math.log(len(scores)) - 2 * float(scores.sum())

    def aic(self, X: Any) -> float:
        """Twice the parameters, less 2 ln P(X)."""
        return 2 * self.n_parameters_ - 2 * float(self.score_samples(X).sum())

    def sample(self, count: int = 1, *, seed: Any = None) -> tuple[Floats, NDArray[np.int64]]:
        """Independent rows, and the component that each came from."""
        roots, count, rng = self._roots(), whole("count", count, 0), generator(seed)
        require_memory(f"{count:,} samples", 24 * count * (self.n_features_in_ + 1), "draw fewer")
        labels = rng.choice(len(roots), count, p=self.weights_)
        rows = rng.standard_normal((count, self.n_features_in_))
        for label, (mean, root) in enumerate(zip(self.means_, roots, strict=True)):
            rows[labels == label] = mean + rows[labels == label] @ root.T
        return rows, labels

    def to_network(self, name: Name = "component") -> BayesNet:
        """The same distribution, as a discrete node and a Gaussian one for each column."""
        roots, columns = self._roots(), self._fitted_columns
        deviations = roots.diagonal(axis1=1, axis2=2)
        # Each row takes a column less its regression on the earlier ones.
        residuals = deviations[..., None] * np.linalg.inv(roots)
        intercepts = (residuals @ self.means_[..., None])[..., 0]
        nodes: list[Node] = [Table(name, range(len(roots)), self.weights_)]
        for own, column in enumerate(columns):
            earlier = range(own if self._shape in ("full", "tied") else 0)
            weights = {columns[other]: -residuals[:, own, other] for other in earlier}
            variance = deviations[:, own] ** 2
            nodes.append(Gaussian(column, intercepts[:, own], weights, variance, given=[name]))
        return BayesNet(nodes)


def _narrowing(columns: Floats, variances: Floats) -> Floats:
    """The share of each column's variance that is left if all of it were as dense as its densest.

    One far cluster makes a variance so large that a millionth of it would swamp the others.
    """
    shares = np.ones(len(columns))
    for place, line in enumerate(np.sort(columns[:, :: 1 + columns.shape[1] // 1000])):
        # Ties are what the regularisation is for, so they do not count as dense.
        distinct = line[np.r_[True, line[1:] > line[:-1]]]
        if len(distinct) > 2 * (run := max(10, len(distinct) // 20)):
            width = (distinct[run:] - distinct[:-run]).min() * len(distinct) / run
            shares[place] = width**2 / variances[place]
    # Any less, and rounding could make a covariance singular.
    return shares.clip(1e-7, 1)


def _prepared(matrix: Matrix, count: int) -> tuple[Rows, Floats, Floats, Floats]:
    """The rows; their columns with gaps at the mean; and each column's mean and variance."""
    values = matrix.values
    if len(values) < count:
        raise DataError(f"{count:,} components need as many rows, and X has {len(values):,}")
    if max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) > _LARGEST:
        matrix.refuse(np.abs(values) > _LARGEST, "is too large; rescale the column")
    rows = Rows(values)
    if rows.has_gaps:
        gaps = np.isnan(values)
        if (blank := gaps.all(axis=0)).any():
            raise DataError(f"the column {matrix.columns[blank.argmax()]!r} has nothing but gaps")
        centre, variances = np.nanmean(values, axis=0), np.nanvar(values, axis=0)
        filled = frozen(np.where(gaps, centre, values)[~gaps.all(axis=1)].T.copy())
    else:
        filled = rows.patterns[0].columns
        centre, variances = filled.mean(axis=1), np.array([line.var() for line in filled])
    # A constant column's variance is rounding error, which must not set a scale.
    varies = filled.max(axis=1) - filled.min(axis=1) > 1e-15 * np.abs(centre)
    usual = variances[varies].mean() if varies.any() else 1.0
    return rows, filled, centre, np.where(varies, variances, usual)
