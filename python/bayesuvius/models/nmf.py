"""Non-negative matrix factorisation."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bayesuvius._core.latent import descend_divergence, descend_squares
from bayesuvius._runtime import require_memory, warn
from bayesuvius.arrays import Floats, frozen, to_floats
from bayesuvius.errors import ConvergenceWarning, DataError
from bayesuvius.learning.iteration import Ascent, Step, expectation_maximization
from bayesuvius.models.numeric import Matrix, NumericEstimator
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Table
from bayesuvius.options import generator, one_of, whole

_TINY = 1e-100
# Shares of the best single component's loss, under which a fit is close, or as good as exact.
_CLOSE, _EXACT = 0.02, 1e-6
_POWER_ITERATIONS = 4
_OVERSAMPLING = 10


class _Factors(NamedTuple):
    """X is near `rows @ columns.T`."""

    rows: Floats
    columns: Floats


class _Squares:
    """Half the sum of squared errors."""

    def __init__(self, matrix: Matrix, *, fast: bool) -> None:
        self._values, self._transposed, self._fast = matrix.values, matrix.values.T, fast
        self._cells = matrix.stored.size
        self.scale = float(np.vdot(matrix.stored, matrix.stored)) / 2

    def step(self, factors: _Factors, *, both: bool) -> Step[_Factors]:
        rows, columns = factors
        gram, cross = columns.T @ columns, self._values @ columns
        loss = self.scale - np.vdot(rows, cross) + np.vdot(rows.T @ rows, gram) / 2
        rows = self._improved(rows, gram, cross)
        if both:
            columns = self._improved(columns, rows.T @ rows, self._transposed @ rows)
        return Step(-max(float(loss), 0.0), _Factors(rows, columns))

    def _improved(self, factor: Floats, gram: Floats, cross: Floats) -> Floats:
        if not self._fast:
            return np.maximum(factor * cross / np.maximum(factor @ gram, _TINY), _TINY)
        # Further sweeps are worth their while as long as they cost less than `cross` did.
        sweeps = min(2 + self._cells // (2 * factor.size), 6)
        cross = frozen(np.ascontiguousarray(cross))
        return descend_squares(frozen(factor), frozen(gram), cross, sweeps)


class _Divergence:
    """The generalised Kullback-Leibler divergence, in which zeros cost no work."""

    def __init__(self, matrix: Matrix, *, fast: bool) -> None:
        from scipy.sparse import csr_array

        by_row = csr_array(matrix.values)
        by_row.eliminate_zeros()
        self._sides: list[Any] = [
            (own.indptr.astype(np.uint64), own.indices.astype(np.uint32), own.data)
            for own in (by_row, by_row.T.tocsr())
        ]
        for side in self._sides:
            for array in side:
                frozen(array)
        self._fast, self.scale = fast, float(by_row.data.sum())

    def step(self, factors: _Factors, *, both: bool) -> Step[_Factors]:
        rows, columns = map(frozen, factors)
        surplus = float(rows.sum(axis=0) @ columns.sum(axis=0)) - self.scale
        rows, logarithms = descend_divergence(rows, columns, self._sides[0], self._fast, True)
        if both:
            columns, _ = descend_divergence(columns, rows, self._sides[1], self._fast, False)
        return Step(-max(logarithms + surplus, 0.0), _Factors(rows, columns))


@dataclass(eq=False, repr=False)
class NMF(NumericEstimator):
    """`X`, dense or sparse, as `transform(X) @ components_`, with nothing negative in any of them.

    `loss` is `"frobenius"` or `"kl"`. `solver` is `"coordinate"`, or Lee and Seung's slower
    `"multiplicative"`. `init` is `"svd"` or `"random"`; `restarts` are further random starts. It
    stops when a step gains no more than `tolerance` times the loss of the best single component,
    or times 50 times its own loss if that is less. The default is 1e-5, or for `"kl"`, whose steps
    are longer and dearer, 3e-4.
    """

    n_components: int = 2
    _: KW_ONLY
    loss: str = "frobenius"
    solver: str = "coordinate"
    init: str = "svd"
    restarts: int = 0
    tolerance: float | None = None
    max_iterations: int = 2000
    seed: Any = 0
    progress: bool = True

    _accepts_sparse = True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sets `components_`, `reconstruction_err_`, `trace_`, `converged_` and `n_iter_`.

        As in scikit-learn, the error is the square root of twice the loss.
        """
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """`fit`, and each row's amount of each component."""
        rank, rng = whole("n_components", self.n_components, 1, 2**20), generator(self.seed)
        matrix, unit = self._scaled(X, fitting=True)
        values, starts = matrix.values, 1 + whole("restarts", self.restarts, 0, 10_000)
        needed = 8 * rank * (sum(values.shape) * (starts + 8) + 2 * rank)
        require_memory("the factors", needed, "use fewer components")
        from_svd = one_of("init", self.init, ("svd", "random")) == "svd"
        firsts = [
            (_from_svd if from_svd and not turn else _at_random)(values, rank, rng)
            for turn in range(starts)
        ]
        best = self._descend(matrix, firsts, both=True)
        rows, columns = (np.where(own > 1e10 * _TINY, own, 0.0) for own in best.parameters)
        self.components_: Floats = columns.T * math.sqrt(unit)
        amounts: Floats = rows * math.sqrt(unit)
        self._row_masses = amounts * self.components_.sum(axis=1)
        size = unit if self.loss.lower() == "frobenius" else math.sqrt(unit)
        self.trace_ = np.sqrt(-2 * np.array(best.trace)) * size
        self.reconstruction_err_, self.converged_ = float(self.trace_[-1]), best.converged
        self.n_iter_ = len(best.trace) - 1
        self._fitted_on(X, matrix.columns)
        return amounts

    def transform(self, X: Any) -> Floats:
        """The amounts of the fitted components that suit each row best."""
        matrix, unit = self._scaled(X, fitting=False)
        peak = float(self.components_.max()) or 1.0
        columns = np.ascontiguousarray(self.components_.T / peak)
        even = matrix.values.sum(axis=1) / max(columns.sum(), _TINY)
        start = _Factors(np.repeat(even[:, None], columns.shape[1], axis=1), columns)
        if not len(even):
            return start.rows
        rows = self._descend(matrix, [start], both=False).parameters.rows
        return np.where(rows > 1e10 * _TINY, rows, 0.0) * (unit / peak)

    def inverse_transform(self, amounts: Any) -> Floats:
        """The rows that these amounts of the components make."""
        self._require_fit()
        values = to_floats(amounts, "the amounts", DataError)
        if values.shape[-1:] != self.components_.shape[:1]:
            count = len(self.components_)
            raise DataError(f"the amounts need {count} columns; their shape is {values.shape}")
        return values @ self.components_

    def to_network(self) -> BayesNet:
        """row → component → column, in which P(row, column) is the fitted matrix over its sum."""
        self._require_fit()
        masses, (rows, rank) = self._row_masses, self._row_masses.shape
        return BayesNet(
            [
                Table("row", range(rows), _shares(masses.sum(axis=1))),
                Table("component", range(rank), _shares(masses), ["row"]),
                Table("column", self._fitted_columns, _shares(self.components_), ["component"]),
            ]
        )

    def _scaled(self, X: Any, *, fitting: bool) -> tuple[Matrix, float]:
        """`X` over its largest cell, so that no constant here depends on its units."""
        matrix = self._matrix(X, fitting=fitting)
        cells = matrix.stored
        if cells.min(initial=0) < 0:
            matrix.refuse(cells < 0, "is negative, which NMF cannot fit")
        cells /= (unit := float(cells.max(initial=0)) or 1.0)
        return matrix, unit

    def _descend(self, matrix: Matrix, starts: list[_Factors], *, both: bool) -> Ascent[_Factors]:
        kl = one_of("loss", self.loss, ("frobenius", "kl")) == "kl"
        fast = one_of("solver", self.solver, ("coordinate", "multiplicative")) == "coordinate"
        loss = (_Divergence if kl else _Squares)(matrix, fast=fast)
        by_row, by_column = (matrix.values.sum(axis=axis)[:, None] for axis in (1, 0))
        single = _Factors(by_row, by_column / max(by_row.sum(), _TINY))
        scale = max(-loss.step(single, both=False).log_likelihood, 1e-6 * loss.scale)

        def step(factors: _Factors) -> Step[_Factors]:
            found = loss.step(factors, both=both)
            return found._replace(log_prior=_stretch(-found.log_likelihood, scale))

        best = expectation_maximization(
            step,
            starts,
            tolerance=(3e-4 if kl else 1e-5) if self.tolerance is None else self.tolerance,
            max_iterations=self.max_iterations,
            # With the components held, the problem is convex and cheap to finish.
            observations=scale if both else scale / 100,
            progress=self.progress,
            quiet=True,
        )
        if not best.converged:
            message = f"NMF had not settled after {self.max_iterations:,} iterations"
            warn(f"{message}; raise max_iterations=", ConvergenceWarning)
        return best


def _stretch(loss: float, scale: float) -> float:
    """A further height, by which the gains of a close fit count against the loss that is left."""
    close, left = _CLOSE * scale, loss + _EXACT * scale
    return left - close * (1 + math.log(left / close)) if 0 < left < close else 0.0


def _at_random(values: Any, rank: int, rng: np.random.Generator) -> _Factors:
    size = 2 * math.sqrt(values.mean() / rank)
    return _Factors(*(size * rng.random((count, rank)) for count in values.shape))


def _from_svd(values: Any, rank: int, rng: np.random.Generator) -> _Factors:
    """The larger sign of each singular pair (Boutsidis and Gallopoulos, 2008).

    The pairs come from subspace iteration (Halko, Martinsson and Tropp, 2011).
    """
    if rank > min(values.shape):
        return _at_random(values, rank, rng)
    if values.shape[0] < values.shape[1]:
        return _Factors(*_from_svd(values.T, rank, rng)[::-1])
    basis = rng.standard_normal((values.shape[1], min(rank + _OVERSAMPLING, values.shape[1])))
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(values.T @ (values @ basis))[0]
    image = values @ basis
    turn = np.linalg.eigh(image.T @ image)[1][:, : -rank - 1 : -1]
    left, right = image @ turn, basis @ turn

    def lengths(part: Floats) -> Floats:
        return np.asarray(np.maximum(np.sqrt(np.einsum("ij,ij->j", part, part)), _TINY))

    above, below = (
        lengths(np.maximum(sign * left, 0)) * lengths(np.maximum(sign * right, 0))
        for sign in (1, -1)
    )
    left, right = (np.maximum(own * np.where(above >= below, 1, -1), 0) for own in (left, right))
    balance = np.sqrt(lengths(right) / lengths(left))
    # A zero would stay zero under the multiplicative rule.
    least = 0.1 * math.sqrt(values.mean() / rank)
    return _Factors(np.maximum(left * balance, least), np.maximum(right / balance, least))


def _shares(masses: Floats) -> Floats:
    """Each line over its sum; a line of zeros becomes even."""
    masses = masses + (masses.sum(axis=-1, keepdims=True) == 0)
    return np.asarray(masses / masses.sum(axis=-1, keepdims=True))
