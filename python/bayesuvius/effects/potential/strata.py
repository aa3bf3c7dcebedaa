"""Exact strata: rows are compared only with those that have the same confounders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesuvius._core import effects as core
from bayesuvius.data import Coded
from bayesuvius.data.summaries import Summary
from bayesuvius.data.vectors import example_rows
from bayesuvius.effects.potential.study import TARGETS, Estimate, Study
from bayesuvius.labels import Name


class _Descriptions(Sequence[Any]):
    """Each stratum's values as text, made only for a message."""

    def __init__(self, columns: Mapping[Name, Coded], examples: Any) -> None:
        self.columns, self.examples = columns, examples

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: Any) -> Any:
        row = self.examples[index]
        return ", ".join(f"{name}={x.labels[x.codes[row]]!r}" for name, x in self.columns.items())


def _strata(study: Study) -> tuple[Any, _Descriptions]:
    """Each row's stratum, among those that have rows."""
    given, rows = study.sample.columns("confounders"), study.sample.rows
    columns = {name: column for name, column in given.items() if isinstance(column, Coded)}
    (codes, labels), *others = columns.values()
    codes, count = codes.astype(np.intp, copy=False), len(labels)
    for column in others:
        codes, count = codes * len(column.labels) + column.codes, count * len(column.labels)
        if count > rows:
            distinct, codes = np.unique(codes, return_inverse=True)
            count = len(distinct)
    examples = example_rows(codes, count)
    if not (used := examples >= 0).all():
        codes = (used.cumsum() - 1)[codes]
    return codes, _Descriptions(columns, examples[used])


def stratify(study: Study, estimand: str, *, trim: float | None) -> tuple[Study, Estimate, Summary]:
    """The strata's differences, averaged over the target; with the rows used and a table."""
    codes, strata = _strata(study)
    rows = (codes, len(strata)), study.arms[1], study.outcome, study.sample.weights
    counts, totals, squared_weights, sums = np.moveaxis(core.cell_sums(rows), 2, 0)
    cells = Coded(codes, strata)
    kept = study.comparable(cells, counts.T, estimand, trim=bool(trim), least=trim or 0)
    if kept is not study:
        return stratify(kept, estimand, trim=trim)
    means = sums / totals
    # The share of the target that a row of each arm is, for each unit of its weight.
    targeted = np.isin([0, 1], TARGETS[estimand]) / totals[:, TARGETS[estimand]].sum()
    shares, effects = totals @ targeted, means[:, 1] - means[:, 0]
    value = float(shares @ effects)
    fit = totals.ravel(), means.ravel(), study.errors.kind not in ("hc0", "clustered")
    squares, weighted_squares = np.moveaxis(core.cell_squares(rows, fit), 2, 0)
    variances = weighted_squares / np.square(totals)
    # A cell of one row has no residual, and takes the variance of the others in its arm or, if
    # there are none, of the whole arm.
    for arm in np.flatnonzero((counts == 1).any(axis=0)):
        alone = counts[:, arm] == 1
        others = counts[~alone, arm].sum()
        pooled = squares[~alone, arm].sum() / others if others else means[:, arm].var(ddof=1)
        variances[alone, arm] = pooled
    # The spread of the strata's effects includes their noise, which the residuals count already.
    squared_shares = squared_weights @ np.square(targeted)
    spread = squared_shares @ np.square(effects - value)
    noise = (squared_shares * (1 - shares)) @ variances.sum(axis=1)
    real = np.sqrt(1 - noise / spread) if spread > noise else 0.0
    slopes, offsets = np.outer(shares, [-1, 1]) / totals, np.outer(effects - value, real * targeted)
    loadings, influence = core.cell_influence(rows, fit, slopes.ravel(), offsets.ravel())
    borrowed = float(np.square(shares) @ (variances * (counts == 1)).sum(axis=1))
    controls, treated = counts.T.astype(np.int64)
    table = study.sample.summary(
        stratum=list(strata), controls=controls, treated=treated, effect=effects
    )
    return study, Estimate(value, loadings, influence, borrowed), table
