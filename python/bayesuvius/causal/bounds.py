"""Bounds on effects that hidden causes leave unidentified."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from bayesuvius.arrays import Floats, to_floats
from bayesuvius.causal.programme import Bounds, extremes, require_types
from bayesuvius.causal.sources import (
    PositivityError,
    RowSource,
    Source,
    arms,
    complete_table,
    scores,
    source_of,
)
from bayesuvius.errors import DataError, ModelError
from bayesuvius.factor import Factor
from bayesuvius.inference import Model
from bayesuvius.labels import Label, Name
from bayesuvius.variable import Variable


@dataclass(frozen=True)
class InstrumentalInequality:
    """Pearl's test: max_x Σ_y max_z P(x, y | z) is at most 1 if z is an instrument."""

    value: float
    treatment: Label
    """The state at which it is largest."""
    p_value: float | None
    """For data, a conservative chance of so large a value if z is an instrument."""

    def __bool__(self) -> bool:
        return self.value <= 1 + 1e-12


def instrumental_inequality(
    data: Any, *, instrument: Name, treatment: Name, outcome: Name, **options: Any
) -> InstrumentalInequality:
    """True where the data, or a model, leaves it possible that this is an instrument."""
    source, counts = _counts(data, [instrument, treatment, outcome], options)
    return _inequality(source, counts[counts.any(axis=(1, 2))], treatment)


def _inequality(source: Source, counts: Floats, treatment: Name) -> InstrumentalInequality:
    sizes = counts.sum(axis=(1, 2))
    shares = counts / sizes[:, None, None]
    values = shares.max(axis=0).sum(axis=1)
    worst, p_value = int(values.argmax()), None
    if isinstance(source, RowSource):
        # The value is a sum of independent proportions, one from each of the instrument's groups.
        own = shares[:, worst]
        parts = np.bincount(own.argmax(axis=0), own.max(axis=0), len(sizes))
        smoothed = (parts * sizes + 1) / (sizes + 2)
        spread = math.sqrt(2 * float((smoothed * (1 - smoothed) / sizes)[parts > 0].sum()))
        comparisons = len(values) * (min(len(sizes) ** own.shape[1], 10**300) - len(sizes))
        tail = math.erfc((float(values[worst]) - 1) / spread) / 2
        p_value = min(1.0, tail * comparisons) if values[worst] > 1 + 1e-12 else 1.0
    state = source.variables[treatment].states[worst]
    return InstrumentalInequality(float(values[worst]), state, p_value)


def iv_bounds(
    data: Any,
    *,
    instrument: Name,
    treatment: Name,
    outcome: Name,
    treated: Label = None,
    control: Label = None,
    success: Label = None,
    **options: Any,
) -> Bounds[float]:
    """Sharp bounds on the average effect, given an instrument (Balke and Pearl, 1997).

    The variables may have any few states. The effect is on the chance of `success`, or on the
    mean of a numeric outcome. The bounds take the data's proportions as they are.
    """
    from scipy import sparse

    source, counts = _counts(data, [instrument, treatment, outcome], options)
    counts = counts[counts.any(axis=(1, 2))]
    off, on = arms(source.variables[treatment], treated, control)
    worth = scores(_require_range(source.variables[outcome]), success)
    groups, treatments, outcomes = counts.shape
    require_types(groups * treatments * outcomes**treatments, "merge some states")
    # A type gives an outcome for each treatment. The weights are P(treatment, type | instrument),
    # and only the types must be shared out alike in each of the instrument's groups.
    types = np.array(list(product(range(outcomes), repeat=treatments)))
    seen = sparse.block_diag([np.arange(outcomes)[:, None] == column for column in types.T])
    shares = sparse.hstack([sparse.eye_array(len(types))] * treatments)
    alike = sparse.kron(np.diff(np.eye(groups), axis=0), shares)
    effects = sparse.vstack([sparse.block_diag([seen] * groups), alike], dtype=np.float64)
    observed = (counts / counts.sum(axis=(1, 2), keepdims=True)).ravel()
    gains = np.tile(worth[types[:, on]] - worth[types[:, off]], groups * treatments) / groups
    bounds = extremes(gains, effects, np.append(observed, np.zeros(alike.shape[0])))
    if bounds is None:
        test = _inequality(source, counts, treatment)
        raise DataError(
            f"no model in which {instrument!r} is an instrument gives these proportions"
            + f": the instrumental inequality has {test.value:.4f} > 1" * (not test)
        )
    return bounds


def manski_bounds(
    data: Any,
    *,
    treatment: Name,
    outcome: Name,
    instrument: Name = None,
    treated: Label = None,
    control: Label = None,
    success: Label = None,
    outcome_range: tuple[float, float] | None = None,
    **options: Any,
) -> Bounds[float]:
    """Sharp bounds on the average effect, with no assumption about confounding (Manski, 1990).

    A measured outcome needs `outcome_range`, the least and most that it could be. An `instrument`
    need only leave each potential outcome's mean unchanged.
    """
    names = [treatment] if instrument is None else [instrument, treatment]
    if outcome_range is None or success is not None or isinstance(data, Model | Factor):
        source, counts = _counts(data, [*names, outcome], options)
        variable, worth = source.variables[treatment], scores(source.variables[outcome], success)
        if outcome_range is None:
            _require_range(source.variables[outcome])
        sizes, totals = counts.sum(axis=-1), counts @ worth
    else:
        table = complete_table(
            data, [*names, outcome], {"discrete": names, "continuous": [outcome], **options}
        )
        variables = list(table.variables.values())
        variable, worth = variables[-1], table.numbers[table.names[-1]]
        shape = [len(own.states) for own in variables]
        cells = np.ravel_multi_index(list(table.codes.values()), shape)
        weights = np.ones(table.rows) if table.weights is None else table.weights
        sizes, totals = (
            np.bincount(cells, w, math.prod(shape)).astype(np.float64)
            for w in (weights, weights * worth)
        )
    ends = to_floats(
        [worth.min(), worth.max()] if outcome_range is None else outcome_range, "a range"
    )
    if (
        ends.shape != (2,)
        or not -math.inf < ends[0] <= worth.min() <= worth.max() <= ends[1] < math.inf
    ):
        raise DataError(
            f"outcome_range must be two finite numbers that hold the outcomes, which run from "
            f"{worth.min():g} to {worth.max():g}; got {outcome_range!r}"
        )
    sizes, totals = (own.reshape(-1, len(variable.states)) for own in (sizes, totals))
    totals, sizes = totals[sizes.any(axis=1)], sizes[sizes.any(axis=1)]
    # The programme falls apart into one for each unseen outcome, which lies at an end of the range.
    groups = sizes.sum(axis=1, keepdims=True)
    least, most = ((totals + (groups - sizes) * end) / groups for end in ends)
    lower, upper = least.max(axis=0), most.min(axis=0)
    if (lower > upper + 1e-12 * (ends[1] - ends[0])).any():
        raise DataError(f"no model in which {instrument!r} is an instrument gives these means")
    off, on = arms(variable, treated, control)
    return Bounds(float(lower[on] - upper[off]), float(upper[on] - lower[off]))


def direct_effect_bounds(
    data: Any,
    *,
    instrument: Name,
    treatment: Name,
    outcome: Name,
    treated: Label = None,
    control: Label = None,
    success: Label = None,
    **options: Any,
) -> dict[Label, Bounds[float]]:
    """Bounds on a randomised instrument's own effect, with the treatment held at each state.

    `treated` and `control` are the instrument's states. A true instrument's bounds all hold zero.
    """
    source, counts = _counts(data, [instrument, treatment, outcome], options)
    variable = source.variables[instrument]
    worth = scores(_require_range(source.variables[outcome]), success)
    shares = []
    for state in arms(variable, treated, control):
        if not counts[state].any():
            label = variable.states[state]
            raise PositivityError(f"{source.absence} {instrument}={label!r}", {instrument: label})
        shares.append(counts[state] / counts[state].sum())
    seen, unseen = np.array(shares) @ worth, 1 - np.sum(shares, axis=-1)
    least, most = seen + unseen * worth.min(), seen + unseen * worth.max()
    ends = zip((least[1] - most[0]).tolist(), (most[1] - least[0]).tolist(), strict=True)
    states = source.variables[treatment].states
    return {state: Bounds(*own) for state, own in zip(states, ends, strict=True)}


def _require_range(outcome: Variable) -> Variable:
    """The unseen outcomes range over the states, so a single one would bound the effect at zero."""
    if len(outcome.states) < 2:
        raise DataError(
            f"{outcome.name!r} is always {outcome.states[0]!r}, so what else it could be is "
            "unknown; make it a categorical with all its states"
        )
    return outcome


def _counts(data: Any, names: list[Name], options: dict[str, Any]) -> tuple[Source, Floats]:
    if len(set(names)) < len(names):
        raise ModelError(f"the roles need different variables, not {names!r}")
    source = source_of(data, names, options)
    if not (counts := source.weights(names, {})).any():
        raise DataError("every count is zero")
    return source, counts
