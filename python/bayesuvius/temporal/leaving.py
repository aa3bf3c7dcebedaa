"""What a chain gathers among some states before it leaves them, however rarely it does.

`moves` is a sparse matrix of the chances of going from each state to each other one, and `leaks`
has each state's chance of leaving them all.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats
from bayesuvius.errors import ModelError
from bayesuvius.temporal import sparse

# An ordinary solution loses a digit for each digit in the mean number of moves before leaving.
_MOST_MOVES = 1e9
_SUBJECT = "solving a chain with such rare events"


def until_leaving(moves: Any, leaks: Floats, gains: Floats, *, forward: bool = False) -> Floats:
    """From each state, the expected total of a gain, or a row of them, for each step.

    With `forward`, `gains` is where the chain enters, and the result is each state's visits.
    """
    from scipy.sparse import diags_array

    # 1 - P[i, i] would lose digits.
    outflow = moves.sum(axis=1) + leaks
    systems = sparse.System(outflow, rough=True), sparse.System(gains, transposed=forward)
    with np.errstate(all="ignore"):
        # Rounding can make the matrix singular.
        with suppress(np.linalg.LinAlgError, RuntimeError):
            count, totals = sparse.solve((diags_array(outflow) - moves).tocsr(), *systems)
            if count.min() > 0 and count.max() < _MOST_MOVES:
                return totals
        totals = _by_elimination(moves, leaks, gains.reshape(len(gains), -1), forward=forward)
    if not np.isfinite(totals).all():
        raise ModelError("the chain stays among some states for longer than a 64-bit float can say")
    return totals.reshape(gains.shape)


def _by_elimination(moves: Any, leaks: Floats, gains: Floats, *, forward: bool) -> Floats:
    """Paths through some states become moves between the rest. Nothing is ever subtracted."""
    from scipy.sparse import diags_array

    rounds = []
    while len(leaks) > sparse.DENSE_UP_TO and 20 * moves.nnz < len(leaks) ** 2:
        kept = ~(gone := _unlinked(moves))
        into, out = moves[kept][:, gone], moves[gone][:, kept]
        paths = int(np.diff(into.tocsc().indptr).astype(np.int64) @ np.diff(out.indptr))
        require_memory(_SUBJECT, 64 * (moves.nnz + paths))
        stays = diags_array(1 / (out.sum(axis=1) + leaks[gone]))
        before, after = into @ stays, stays @ out
        rounds.append((gone, stays @ gains[gone], before.T if forward else after))
        gains = gains[kept] + (after.T if forward else before) @ gains[gone]
        leaks = leaks[kept] + before @ leaks[gone]
        moves = without_stays(moves[kept][:, kept] + before @ out)
    require_memory(_SUBJECT, 40 * len(leaks) ** 2)
    visits = _visits(moves.toarray(), leaks)
    totals: Floats = (visits.T if forward else visits) @ gains
    for gone, own, shares in reversed(rounds):
        wider = np.empty((len(gone), totals.shape[1]))
        wider[~gone], wider[gone] = totals, own + shares @ totals
        totals = wider
    return totals


def without_stays(rows: Any) -> Any:
    """A sparse matrix without its diagonal."""
    from scipy.sparse import diags_array

    return (rows - diags_array(rows.diagonal())).tocsr()


def _unlinked(moves: Any) -> NDArray[np.bool_]:
    """States with no move between them, each with no more links than any of its neighbours."""
    tails, heads = moves.nonzero()
    count = moves.shape[0]
    # Ties in order would let only the end of a long line go in each round.
    ranks = np.bincount(np.append(tails, heads), minlength=count)
    ranks = ranks * count + np.random.default_rng(0).permutation(count)
    chosen = np.ones(count, dtype=bool)
    chosen[np.where(ranks[tails] > ranks[heads], tails, heads)] = False
    return chosen


def _visits(moves: Floats, leaks: Floats) -> Floats:
    """The mean visits from each state to each, by halves. The diagonal of `moves` is not read."""
    if len(leaks) < 2:
        return np.diag(1 / leaks)
    a, b = slice(len(leaks) // 2), slice(len(leaks) // 2, None)
    first = _visits(moves[a, a], leaks[a] + moves[a, b].sum(axis=1))
    before, after = moves[b, a] @ first, first @ moves[a, b]
    second = _visits(moves[b, b] + before @ moves[a, b], leaks[b] + before @ leaks[a])
    across = after @ second
    return np.block([[first + across @ before, across], [second @ before, second]])
