"""Simpson's paradox."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from bayesuvius.causal.adjustment import check_adjustment
from bayesuvius.causal.sources import arms, complete_table, distinct_rows, scores, unbinned_table
from bayesuvius.errors import DataError
from bayesuvius.graph import Graph
from bayesuvius.graph.ambiguity import known_graph
from bayesuvius.labels import Label, Name, Names, listing
from bayesuvius.options import whole


@dataclass(frozen=True)
class Reversal:
    """A comparison that points one way overall, and the other way in every stratum.

    Each pair is the mean outcome of the untreated, and then of the treated.
    """

    covariates: tuple[Name, ...]
    overall: tuple[float, float]
    strata: dict[tuple[Label, ...], tuple[float, float]]
    """The strata that have both groups. A gap in a covariate is the state `None`."""
    adjusted: tuple[float, float] | None
    """The strata's average by size, or `None` if some stratum lacks one of the groups."""
    causal: Literal["overall", "adjusted", "both", "neither"] | None
    """Which figure the graph makes the causal one, or `None` if no graph says."""


def simpson_reversals(
    data: Any,
    *,
    treatment: Name,
    outcome: Name,
    covariates: Names = None,
    graph: Graph | None = None,
    depth: int = 1,
    treated: Label = None,
    control: Label = None,
    success: Label = None,
    **options: Any,
) -> list[Reversal]:
    """Find the covariates, up to `depth` at a time, whose strata reverse a comparison.

    By default every discrete column is tried; pass `bins=` to try continuous ones too. A reversal
    is a fact about the rows, and may be chance in small strata.
    """
    depth = whole("depth", depth)
    main = complete_table(data, [treatment, outcome], options | {"bins": None, "missing": "random"})
    table = unbinned_table(data, covariates, options)
    treatment, outcome = main.names
    if treatment in main.numbers:
        raise DataError(f"the treatment {treatment!r} must be discrete")
    if covariates is not None and table.numbers:
        raise DataError(f"{listing(table.numbers)} must be discrete to give strata; pass bins=")
    values = main.numbers.get(outcome)
    if values is not None and success is not None:
        raise DataError(f"{outcome!r} is read as a measurement, so success= needs discrete=")
    if values is None:
        values = scores(main.variables[outcome], success)[main.codes[outcome]]
    weights = np.ones(main.rows) if main.weights is None else main.weights
    states = arms(main.variables[treatment], treated, control)
    groups = [weights * (main.codes[treatment] == state) for state in states]
    if not all(group.any() for group in groups):
        raise DataError(f"one of the two groups of {treatment!r} has no rows")
    totals = [group * values for group in groups]
    untreated, taken = (float(t.sum() / g.sum()) for t, g in zip(totals, groups, strict=True))
    rounding = 1e-12 * float(np.abs(values).max())
    direction = np.sign(taken - untreated) * (abs(taken - untreated) > rounding)
    candidates, found = [name for name in table.variables if name not in main.names], []
    for names in (own for size in range(1, depth + 1) for own in combinations(candidates, size)):
        strata, examples = distinct_rows([table.codes[name].astype(np.intp) + 1 for name in names])
        sizes = np.array([np.bincount(strata, group) for group in groups])
        both = sizes.all(axis=0)
        means = np.array([np.bincount(strata, total) for total in totals])[:, both] / sizes[:, both]
        agreement = direction * (means[1] - means[0])
        if both.sum() < 2 or agreement.max() > rounding or agreement.min() >= -rounding:
            continue
        labels = [[*table.variables[name].states, None] for name in names]
        keys = [
            tuple(own[table.codes[name][row]] for name, own in zip(names, labels, strict=True))
            for row in examples[both]
        ]
        shares = np.bincount(strata, weights) / weights.sum()
        low, high = (means @ shares[both]).tolist()
        found.append(
            Reversal(
                names,
                (untreated, taken),
                {key: (a, b) for key, (a, b) in zip(keys, means.T.tolist(), strict=True)},
                None if shares[~both].any() else (low, high),
                None if graph is None else _causal(known_graph(graph), treatment, outcome, names),
            )
        )
    return found


def _causal(
    graph: Graph, treatment: Name, outcome: Name, covariates: Sequence[Name]
) -> Literal["overall", "adjusted", "both", "neither"] | None:
    overall = check_adjustment(graph, treatment, outcome, [])
    if not all(name in graph for name in covariates):
        return "overall" if overall else None
    if check_adjustment(graph, treatment, outcome, list(covariates)):
        return "both" if overall else "adjusted"
    return "overall" if overall else "neither"
