"""Sparse stochastic matrices, and the linear systems that they lead to."""

from __future__ import annotations

from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesuvius._core import temporal as core
from bayesuvius._runtime import interruptibly, require_memory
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
        dense = distributions(matrix, subject, 2)
        return read_only(interruptibly(lambda: sparse.csr_array(dense), dense.size))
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


class System(NamedTuple):
    """Asks for x with `matrix @ x = right`, or the same for the transpose."""

    right: Floats
    transposed: bool = False
    rough: bool = False
    """Whether x may miss each cell of `right` by half."""


def solve(matrix: Any, *systems: System) -> list[Floats]:
    """Each solution, for a sparse matrix that is not singular."""
    from scipy.sparse import linalg

    if matrix.shape[0] <= DENSE_UP_TO:
        cells = matrix.toarray()
        return [np.linalg.solve(cells.T if s.transposed else cells, s.right) for s in systems]
    found: list[Floats] = []
    for system in systems:
        if (solution := _by_iteration(matrix, system)) is None:
            break
        found.append(solution)
    else:
        return found

    def by_factors() -> list[Floats]:
        # SciPy frees the factors only on the thread that made them.
        factors = linalg.splu(matrix.tocsc())
        return [factors.solve(s.right, "T" if s.transposed else "N") for s in systems[len(found) :]]

    return found + interruptibly(by_factors)


def _by_iteration(matrix: Any, system: System) -> Floats | None:
    """A well-connected chain would fill in a factorisation, but iterations converge on it."""
    from scipy.sparse import linalg

    right, own = system.right, matrix.T if system.transposed else matrix
    if right.ndim > 1:
        # One factorisation serves every column, so it wins if there are many.
        if 2e6 * right.shape[1] > len(right) ** 2 or not _fills_in(matrix):
            return None
        each = (_by_iteration(matrix, system._replace(right=column)) for column in right.T)
        columns: list[Any] = list(takewhile(lambda found: found is not None, each))
        return np.column_stack(columns) if len(columns) == right.shape[1] else None
    aim = {"rtol": 0, "atol": right.min() / 2} if system.rough else {"rtol": 1e-14, "atol": 0}

    def is_solved(x: Floats) -> bool:
        allowed = right / 2 if system.rough else 1e-11 * (abs(own) @ np.abs(x) + np.abs(right))
        return bool((np.abs(own @ x - right) <= allowed).all())

    solution: Floats = linalg.gmres(own, right, restart=40, maxiter=3, **aim)[0]
    if is_solved(solution):
        return solution
    if not _fills_in(matrix):
        return None
    with np.errstate(all="ignore"):
        solution = linalg.bicgstab(own, right, solution, maxiter=2000, **aim)[0]
        return solution if np.isfinite(solution).all() and is_solved(solution) else None


def _fills_in(matrix: Any) -> bool:
    """Whether moves reach much further than in a flat grid, with the states ordered as a band."""
    from scipy.sparse import csgraph

    places = csgraph.reverse_cuthill_mckee(matrix).argsort()
    tails, heads = matrix.nonzero()
    return bool(np.median(np.abs(places[tails] - places[heads])) > 3 * len(places) ** 0.5)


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
