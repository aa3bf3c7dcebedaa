"""Powers of a stochastic matrix, a few rows at a time so that Ctrl-C is heard."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats, is_sparse
from bayesuvius.errors import TooLarge

_SUBJECT = "the transition matrix over that many steps"
# A sparse product's terms in one block of rows, and how many dense terms cost as much as one.
_TERMS_AT_ONCE = 2e7
_SPARSE_COST = 200


def power(matrix: Any, count: int) -> Any:
    """A new matrix. A sparse one turns dense once that is quicker, if there is room."""
    from scipy.sparse import eye_array

    if not count:
        size = matrix.shape[0]
        return eye_array(size, format="csr") if is_sparse(matrix) else np.eye(size)
    result = None
    while count:
        if count & 1:
            result = matrix.copy() if result is None else _product(result, matrix)
        if count := count >> 1:
            matrix = _product(matrix, matrix)
    return result


def as_sparse(matrix: Any) -> Any:
    """The same matrix as a CSR array."""
    from scipy.sparse import csr_array, vstack

    if is_sparse(matrix):
        return matrix
    blocks = _blocks(np.full(len(matrix), 4 * len(matrix)))
    return vstack([csr_array(matrix[rows]) for rows in blocks], format="csr")


def _product(left: Any, right: Any) -> Any:
    size = left.shape[0]
    if is_sparse(left) and is_sparse(right):
        # No row is empty.
        lengths = np.diff(right.indptr).astype(np.float64)
        terms = np.add.reduceat(lengths[left.indices], left.indptr[:-1])
        if _SPARSE_COST * (terms.sum() + 20_000) < size**3:
            return _sparse_product(left, right, terms)
        try:
            require_memory(_SUBJECT, 40 * size**2)
        except TooLarge:
            return _sparse_product(left, right, terms)
    dense = left.toarray() if is_sparse(left) else left
    other = dense if right is left else right.toarray() if is_sparse(right) else right
    return _dense_product(dense, other)


def _dense_product(left: Floats, right: Floats) -> Floats:
    out = np.empty(left.shape)
    step = max(int(_TERMS_AT_ONCE * _SPARSE_COST / left.size), 32)
    for start in range(0, len(out), step):
        block = np.matmul(left[start : start + step], right, out=out[start : start + step])
        # Squaring doubles any error in the sums.
        block /= block.sum(axis=1, keepdims=True)
    return out


def _sparse_product(left: Any, right: Any, terms: Floats) -> Any:
    from scipy.sparse import vstack

    blocks, cells = [], 0
    for rows in _blocks(terms):
        block = left[rows] @ right
        require_memory(_SUBJECT, 24 * (cells := cells + block.nnz), "use distribution()")
        block.data /= np.repeat(block.sum(axis=1), np.diff(block.indptr))
        blocks.append(block)
    return vstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]


def _blocks(terms: NDArray[Any]) -> list[slice]:
    """Runs of rows, from each row's work."""
    starts = np.flatnonzero(np.diff(terms.cumsum() // _TERMS_AT_ONCE, prepend=-1))
    return [slice(*ends) for ends in pairwise([*starts.tolist(), len(terms)])]
