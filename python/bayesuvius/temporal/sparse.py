"""Sparse stochastic matrices, and the linear systems that they lead to."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius._core import temporal as core
from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats, is_sparse
from bayesuvius.errors import ModelError
from bayesuvius.nodes.table import distributions
from bayesuvius.options import next_seed, whole

# Up to this many states, dense algebra is the quicker.
DENSE_UP_TO = 400


def stochastic_rows(matrix: Any, subject: str) -> Any:
    """A read-only CSR array with no stored zero, under the rules for any table."""
    from scipy import sparse

    if not is_sparse(matrix):
        return read_only(sparse.csr_array(distributions(matrix, subject, 2)))
    rows = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if rows.ndim != 2 or 0 in rows.shape or not (rows.data > 0).all():
        raise ModelError(f"{subject} must be a matrix of probabilities, none negative or NaN")
    sums, lengths = rows.sum(axis=1), np.diff(rows.indptr)
    try:
        distributions(sums[:, None], subject, 2)
    except ModelError:
        row = int(np.abs(sums - 1).argmax())
        raise ModelError(f"row {row} of {subject} sums to {sums[row]:.6g}, not to 1") from None
    # A row that is off by rounding alone stays, so that a model can be rebuilt exactly.
    rows.data /= np.repeat(np.where(np.abs(sums - 1) > 4e-16 * lengths, sums, 1), lengths)
    return read_only(rows)


def read_only(rows: Any) -> Any:
    """The same CSR array, with its parts frozen."""
    for part in (rows.data, rows.indices, rows.indptr):
        part.setflags(write=False)
    return rows


def compressed(rows: Any) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
    """A dense or CSR matrix as the core takes it."""
    if is_sparse(rows):
        return rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
    starts = np.append(0, np.count_nonzero(rows, axis=1).cumsum())
    return starts, np.ascontiguousarray(rows.nonzero()[1], dtype=np.int64), rows[rows != 0]


def walk(rows: Any, initial: Floats, steps: int, source: np.random.Generator) -> NDArray[np.int32]:
    """A path through a Markov chain."""
    require_memory("the sample", 12 * (count := whole("steps", steps, 0)))
    path = np.empty(count, dtype=np.int32)
    core.walk(
        compressed(rows), int(source.choice(len(initial), p=initial)), next_seed(source), path
    )
    return path


class Solver:
    """Linear systems with one sparse matrix that is not singular."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self._factors: Any = None

    def __call__(self, right: Floats, *, transposed: bool = False, rough: bool = False) -> Floats:
        """x with `matrix @ x = right`, or the same for the transpose.

        A `rough` one may miss each cell of `right` by half.
        """
        from scipy.sparse import linalg

        matrix = self._matrix.T if transposed else self._matrix
        if len(right) <= DENSE_UP_TO:
            return np.linalg.solve(matrix.toarray(), right).astype(np.float64, copy=False)
        # A chain that mixes quickly would fill in a factorisation, but iterations converge on it.
        if right.ndim == 1 and self._factors is None:
            aim = {"rtol": 0, "atol": right.min() / 2} if rough else {"rtol": 1e-14, "atol": 0}
            solution, _ = linalg.gmres(matrix, right, restart=40, maxiter=3, **aim)
            scale = abs(matrix) @ np.abs(solution) + np.abs(right)
            if (np.abs(matrix @ solution - right) <= (right / 2 if rough else 1e-11 * scale)).all():
                return np.asarray(solution)
        if self._factors is None:
            self._factors = linalg.splu(self._matrix.tocsc())
        solution = self._factors.solve(right, "T" if transposed else "N")
        return np.asarray(solution)


def solve(matrix: Any, right: Floats) -> Floats:
    """x with `matrix @ x = right`, for a sparse matrix that is not singular."""
    return Solver(matrix)(right)


def reaching(rows: Any, targets: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which states have a path to one of the targets."""
    from scipy.sparse import csgraph

    if not targets.any():
        return targets
    lengths = csgraph.dijkstra(
        rows.T, indices=np.flatnonzero(targets), unweighted=True, min_only=True
    )
    found: NDArray[np.bool_] = np.isfinite(lengths)
    return found
