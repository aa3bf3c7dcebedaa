"""Networks with random tables.

In each, `states` is the number of states, or a (fewest, most) pair to draw it from; the states are
0, 1, and so on. Rows are uniform over the simplex, after a share `zeros` of the cells is cleared.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from bayesuvius.network import BayesNet
from bayesuvius.nodes import Table
from bayesuvius.nodes.table import empty_table
from bayesuvius.options import generator, probability, whole

States: TypeAlias = int | tuple[int, int]


def random_network(
    size: int,
    *,
    max_parents: int = 3,
    states: States = 2,
    zeros: float = 0.0,
    seed: int | None = None,
) -> BayesNet:
    """Nodes `x0`, `x1`, ..., each with up to `max_parents` among those before it."""
    rng = generator(seed)
    counts = rng.integers(whole("max_parents", max_parents, 0) + 1, size=whole("size", size))
    families = {
        f"x{node}": [f"x{parent}" for parent in rng.choice(node, min(count, node), replace=False)]
        for node, count in enumerate(counts)
    }
    return _with_random_tables(families, states, zeros, rng)


def chain(
    length: int, *, states: States = 2, zeros: float = 0.0, seed: int | None = None
) -> BayesNet:
    """`x0 -> x1 -> ...`."""
    families = {f"x{n}": [f"x{n - 1}"] * (n > 0) for n in range(whole("length", length))}
    return _with_random_tables(families, states, zeros, generator(seed))


def star(
    children: int, *, states: States = 2, zeros: float = 0.0, seed: int | None = None
) -> BayesNet:
    """`hub`, with the children `x0`, `x1`, ..."""
    families = {"hub": [], **{f"x{n}": ["hub"] for n in range(whole("children", children))}}
    return _with_random_tables(families, states, zeros, generator(seed))


def grid(
    rows: int, columns: int, *, states: States = 2, zeros: float = 0.0, seed: int | None = None
) -> BayesNet:
    """Nodes `x{row}_{column}`, each a child of the ones above it and to its left."""
    families = {
        f"x{r}_{c}": [f"x{r - 1}_{c}"] * (r > 0) + [f"x{r}_{c - 1}"] * (c > 0)
        for r in range(whole("rows", rows))
        for c in range(whole("columns", columns))
    }
    return _with_random_tables(families, states, zeros, generator(seed))


def _with_random_tables(
    families: Mapping[str, Sequence[str]], states: States, zeros: float, rng: np.random.Generator
) -> BayesNet:
    fewest, most = states if isinstance(states, Sequence) and len(states) == 2 else (states, states)
    drawn = rng.integers(whole("states", fewest), whole("states", most, fewest) + 1, len(families))
    zeros = probability("zeros", zeros)
    sizes, nodes = dict(zip(families, drawn.tolist(), strict=True)), []
    for name, parents in families.items():
        weights = empty_table(name, [sizes[member] for member in (*parents, name)])
        rng.standard_exponential(out=weights)
        if zeros:
            # Each row keeps its largest cell.
            weights *= (rng.random(weights.shape) >= zeros) | (
                weights == weights.max(-1)[..., None]
            )
        nodes.append(Table(name, range(sizes[name]), weights / weights.sum(-1)[..., None], parents))
    return BayesNet(nodes)
