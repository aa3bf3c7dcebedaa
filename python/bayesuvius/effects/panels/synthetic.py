"""Synthetic controls (Abadie, Diamond and Hainmueller, 2010)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from bayesuvius._core import effects as core
from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats
from bayesuvius.data import frame_of
from bayesuvius.effects import plots
from bayesuvius.effects.intervals import Placebos
from bayesuvius.effects.panels.panel import Panel, periods_before
from bayesuvius.effects.result import Effect
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Name, Names, several
from bayesuvius.models.sample import Sample
from bayesuvius.options import between, seed_of, whole
from bayesuvius.variable import Variable


def synthetic_control(
    data: Any,
    *,
    outcome: Name,
    unit: Name,
    time: Name,
    treated_unit: Label,
    start: Label,
    covariates: Names = (),
    covariate_share: float = 0.5,
    donors: Any = None,
    placebos: int = 199,
    seed: int = 0,
    progress: bool = True,
) -> Effect:
    """The mean gap, from `start` on, between a unit and the mix of `donors` that was most like it.

    The weights are not negative, sum to one, and fit the earlier outcomes exactly as well as can
    be. The earlier means of `covariates` get `covariate_share` of the fit. The interval comes from
    treating up to `placebos` donors, by default any other unit, as if they were the treated one.
    """
    share, count = between("covariate_share", covariate_share, 0, 1), whole("placebos", placebos, 1)
    sample = Sample(frame_of(data))
    sample.add_numbers("outcome", [outcome])
    sample.add_numbers("covariates", covariates)
    sample.add_groups("unit", [unit])
    sample.add_groups("time", [time])
    sample = sample.complete(gaps_allowed_in=("outcome", "covariates"))
    if donors is not None:
        [(name, (codes, labels))] = sample.groups("unit").items()
        wanted = map(Variable(name, labels).position, [treated_unit, *several(donors, labels)])
        sample = sample.without(~np.isin(codes, list(wanted)), "not being a donor")
    panel = Panel(sample)
    target = Variable(sample.name("unit"), panel.units.labels).position(treated_unit)
    first, outcomes = _first_treated(panel, start), panel.wide(sample.numbers("outcome"))
    if (gaps := np.isnan(outcomes)).any():
        raise DataError(
            f"the panel has a gap: {sample.name('outcome')!r} is missing for "
            + panel.describe(gaps.argmax())
            + f", and in {gaps.sum() - 1:,} more cells" * int(gaps.sum() > 1)
            + "; fill it in, or leave out that unit with donors="
        )
    pool = np.delete(np.arange(panel.shape[1]), target)
    if len(pool) < 2:
        raise DataError(f"a synthetic control needs at least two donors, and there are {len(pool)}")
    means = _earlier_means(panel, first)
    points = _predictors(outcomes[:first], means, share)
    tested = (
        pool
        if len(pool) <= count
        else np.random.default_rng(seed_of(seed)).choice(pool, count, replace=False)
    )
    require_memory("the placebos' weights", 8 * len(tested) * len(points), "pass fewer placebos=")
    mixes = core.nearest_mixes(points, [target, *tested.tolist()], target, bool(progress))
    paths = mixes @ outcomes.T
    misses = outcomes.T[[target, *tested]] - paths
    before, after = (np.sqrt(np.square(part).mean(axis=1)) for part in np.hsplit(misses, [first]))
    effects, perfect = misses[:, first:].mean(axis=1), 1e-9 * (outcomes[:first].std() or 1.0)
    # A placebo that fits badly beforehand misses by more afterwards too. Fits better than the
    # median are partly luck, and are not taken to promise more.
    scales = before.clip(max(np.median(before), perfect))
    if np.median(before) <= perfect:
        scales[:] = 1
    test = Placebos(float(effects[0]), (effects * scales[0] / scales)[1:], np.zeros(len(tested)))
    ratios = after / before.clip(perfect)
    used = [x for x in np.argsort(-mixes[0], kind="stable").tolist() if mixes[0, x] > 0]
    times, units, observed = list(panel.times.labels), panel.units.labels, outcomes[:, target]
    diagnostics = {
        "pre_rmse": float(before[0]),
        "rmse_ratio": float(ratios[0]),
        "rmse_ratio_p": float(np.mean(ratios >= ratios[0])),
        "weights": sample.summary(unit=[units[x] for x in used], weight=mixes[0, used]),
        "path": sample.summary(
            time=times, observed=observed.copy(), synthetic=paths[0].copy(), gap=misses[0].copy()
        ),
        "placebos": sample.summary(
            unit=[units[int(x)] for x in tested], effect=effects[1:], pre_rmse=before[1:]
        ),
    }
    if len(means):
        names = list(sample.columns("covariates"))
        diagnostics["balance"] = sample.summary(
            covariate=names, treated=means[:, target], synthetic=means @ mixes[0]
        )
    notes = ["the fit before the start is perfect, so other weights may fit as well"] * int(
        before[0] <= perfect
    )
    notes += ["a 95% interval needs at least 19 placebos"] * (len(tested) < 19)
    axes = sample.name("time"), sample.name("outcome")
    return Effect(
        f"Mean gap in {axes[1]} for {units[target]} from {times[first]} (synthetic control)",
        test.estimate,
        test.stderr,
        test,
        sample,
        diagnostics=diagnostics,
        notes=notes,
        picture=partial(plots.synthetic, axes, times, np.array([observed, paths[0]]), first),
    )


def _first_treated(panel: Panel, start: Label) -> int:
    if not panel.ordered:
        raise DataError(panel.unordered())
    labels = panel.times.labels
    periods = Variable(panel.sample.name("time"), labels)
    if periods.match(start) is not None or (first := periods_before(start, labels)) is None:
        first = periods.position(start)
    if not 0 < first < len(labels):
        raise DataError(
            f"start={start!r} leaves no periods {'after' if first else 'before'} it: "
            f"they run from {labels[0]!r} to {labels[-1]!r}"
        )
    return first


def _earlier_means(panel: Panel, first: int) -> Floats:
    """Each covariate's mean for each unit, over the earlier periods in which it is known."""
    means = np.empty((len(panel.sample.columns("covariates")), panel.shape[1]))
    for line, (name, values) in zip(means, panel.sample.columns("covariates").items(), strict=True):
        earlier = panel.wide(np.asarray(values))[:first]
        if (unknown := np.isnan(earlier).all(axis=0)).any():
            unit = panel.units.labels[int(unknown.argmax())]
            raise DataError(
                f"the panel has a gap: {name!r} is missing for {unit!r} in all the earlier periods"
            )
        line[:] = np.nanmean(earlier, axis=0)
    return means


def _predictors(outcomes: Floats, means: Floats, share: float) -> Floats:
    """A line for each unit. The outcomes' spread across units sums to `1 - share`, and so on."""
    outcomes, means = (x - x.mean(axis=1, keepdims=True) for x in (outcomes, means))
    parts = [outcomes * np.sqrt((1 - share) / (outcomes.var(axis=1).sum() or 1.0))]
    parts += [[line * np.sqrt(share / len(means) / (line.var() or 1.0))] for line in means]
    return np.ascontiguousarray(np.concatenate(parts).T)
