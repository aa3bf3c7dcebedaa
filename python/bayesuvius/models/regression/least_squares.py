"""Weighted least squares."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from bayesuvius._core import effects as core
from bayesuvius.arrays import Floats
from bayesuvius.errors import DataError
from bayesuvius.labels import listing
from bayesuvius.models.regression.absorb import Absorbed
from bayesuvius.models.regression.design import INTERCEPT, Design
from bayesuvius.models.regression.variance import Errors

# Up to this sum of variance inflation factors, the normal equations keep ten digits.
_MOST_INFLATION = 1e5
# A column is collinear if the earlier ones leave less than this share of its length.
_COLLINEAR = 1e-7
_QR_CELLS = 1 << 18


class Collinear(DataError):
    """A column adds nothing to the others, so its coefficient cannot be told from theirs."""


class Fit(NamedTuple):
    """`effects` are those of the absorbed factors' levels, end to end."""

    coefficients: Floats
    residuals: Floats
    effects: Floats


class Projection:
    """A factorised design, onto which any number of outcomes can be regressed.

    A well-conditioned one is factorised from its Gram matrix, in one pass over the rows. Any other
    is first replaced by an orthonormal basis from Householder's QR, which also finds collinearity.
    """

    def __init__(
        self, design: Design, weights: Floats | None = None, absorbed: Absorbed | None = None
    ) -> None:
        self.design, self.weights, self.absorbed = design, weights, absorbed
        self.rows = design.matrix.shape[1] if weights is None else int(np.count_nonzero(weights))
        count = len(design.terms)
        if count > self.rows:
            raise Collinear(f"{self.rows:,} rows are too few for {count:,} terms")
        self._basis, self._effects = design.matrix, np.empty((count, 0))
        gram = core.weighted_gram(design.matrix, weights)
        lengths = np.sqrt(gram.diagonal())
        if not np.isfinite(lengths).all():
            raise DataError(
                f"{design.terms[np.isfinite(lengths).argmin()]!r} is too large to square"
            )
        if absorbed is not None:
            self._basis, self._effects = absorbed.remove(design.matrix, weights)
            gram = core.weighted_gram(self._basis, weights)
        change = np.eye(count)
        root = _inverse_root(gram)
        if root is None or not np.square(root * lengths).sum() < _MOST_INFLATION:
            change = self._orthonormalise(lengths)
            root = _inverse_root(core.weighted_gram(self._basis, weights))
            assert root is not None
        self._root = root
        # The coefficients are `_solver @ _basis @ (weights * outcome)`.
        self._in_basis = root.T @ root
        self._change, self._solver = change, change @ self._in_basis

    def _orthonormalise(self, lengths: Floats) -> Floats:
        count, rows = self._basis.shape
        upper, step = np.empty((0, count)), max(_QR_CELLS // count, 4 * count)
        # The triangle of the rows so far stands in for them, so Ctrl-C is heard between blocks.
        for start in range(0, rows, step):
            block = self._basis[:, start : start + step]
            if self.weights is not None:
                block = block * np.sqrt(self.weights[start : start + step])
            upper = qr(np.hstack([upper.T, block]).T, mode="raw", check_finite=False)[1]
        if (redundant := np.abs(upper.diagonal()) <= _COLLINEAR * lengths).any():
            self._name_collinear(upper, int(redundant.argmax()), lengths)
        change: Floats = solve_triangular(upper, np.eye(len(upper)))
        self._basis = change.T @ self._basis
        return change

    def _name_collinear(self, upper: Floats, line: int, lengths: Floats) -> NoReturn:
        terms = self.design.terms
        shares = solve_triangular(upper[:line, :line], upper[:line, line]) if line else np.empty(0)
        involved = np.flatnonzero(np.abs(shares) * lengths[:line] > 1e-5 * lengths[line])
        partners = [terms[index] for index in involved if terms[index] != INTERCEPT]
        if partners:
            cause = f"is collinear with {listing(partners)}; leave one of them out"
        elif self.absorbed is not None and lengths[line] > 0:
            cause = f"is collinear with the fixed effects of {listing(self.absorbed.names)}"
        else:
            cause = "is constant, and so collinear with the intercept; leave it out"
        raise Collinear(f"{terms[line]!r} {cause}")

    def weighted(self, values: Floats) -> Floats:
        """Values times the rows' weights."""
        return values if self.weights is None else values * self.weights

    def fit(self, outcome: Floats) -> Fit:
        """Regress an outcome on the design and the fixed effects."""
        effects = np.empty(0)
        if self.absorbed is not None:
            level = outcome.mean()
            [outcome], [effects] = self.absorbed.remove((outcome - level)[None], self.weights)
            effects = effects + level * (np.arange(len(effects)) < self.absorbed.groupings[0][1])
        in_basis = self._in_basis @ (self._basis @ self.weighted(outcome))
        fitted = in_basis @ self._basis
        coefficients = self._change @ in_basis
        residuals = np.subtract(outcome, fitted, out=fitted)
        return Fit(coefficients, residuals, effects - coefficients @ self._effects)

    def loadings(self, contrasts: Floats) -> Floats:
        """The lines `a` for which `contrasts @ coefficients` is `a @ (weights * outcome)`."""
        return contrasts @ self._solver @ self._basis

    def loadings_of_last(self, count: int = 1) -> Floats:
        """The same, for each of the last few coefficients."""
        return self.loadings(np.eye(len(self._solver))[-count:])

    @property
    def inverse_gram(self) -> Floats:
        """`(X W Xᵀ)⁻¹`."""
        return self._solver @ self._change.T

    @cached_property
    def leverage(self) -> Floats:
        """The weight of each row's outcome in its own fitted value."""
        leverage = self.weighted(core.squared_lengths(self._basis, self._root))
        return leverage + self.absorbed.leverage(self.weights) if self.absorbed else leverage

    def parameters(self, errors: Errors) -> int:
        """The degrees of freedom that the fit has used, as these errors count them."""
        count = len(self.design.terms)
        if self.absorbed is None:
            return count
        if errors.clusters is None:
            return count + self.absorbed.rank
        return count + self.absorbed.rank_across(errors.clusters)

    def scores(
        self,
        residuals: Floats,
        errors: Errors,
        *,
        unused: int = 0,
        leverage: Floats | None = None,
    ) -> Floats:
        """Weighted residuals, scaled as the kind of errors asks, to go with `loadings`.

        A second stage passes its own `leverage`, and how many fewer terms it has as `unused`.
        """
        free = self.rows - self.parameters(errors) + unused
        if free <= 0:
            return np.full(len(residuals), np.nan)
        scores = self.weighted(residuals)

        def pooled() -> Floats:
            return np.sqrt(self.weighted(np.full(len(scores), scores @ residuals / free)))

        if errors.kind == "classical":
            return pooled()
        if errors.kind in ("hc2", "hc3"):
            room = 1 - (self.leverage if leverage is None else leverage)
            # A row that is fitted exactly says nothing of its own variance.
            exact = room < 1e-9
            room[exact] = 1
            scaled = scores / (np.sqrt(room, out=room) if errors.kind == "hc2" else room)
            return np.where(exact, pooled(), scaled) if exact.any() else scaled
        counted = {"hc0": free, "hc1": self.rows, "clustered": self.rows - 1}[errors.kind]
        return scores * math.sqrt(counted / free)

    def covariance(self, residuals: Floats, errors: Errors) -> Floats:
        """The covariance of all the coefficients."""
        meat = errors.covariance(self._basis, self.scores(residuals, errors))
        return self._solver @ meat @ self._solver.T


def _inverse_root(gram: Floats) -> Floats | None:
    """The inverse of the lower Cholesky factor, if there is one."""
    if not gram.size:
        return gram
    lower, failed = lapack.dpotrf(gram, lower=True)
    return None if failed else np.ascontiguousarray(lapack.dtrtri(lower, lower=True)[0])
