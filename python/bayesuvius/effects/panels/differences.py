"""Difference-in-differences, and regression with fixed effects."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.data import Coded
from bayesuvius.data.vectors import in_sorted_order
from bayesuvius.effects import plots
from bayesuvius.effects.intervals import Placebos, Student
from bayesuvius.effects.panels.group_time import Average, GroupTime
from bayesuvius.effects.panels.panel import Panel
from bayesuvius.effects.panels.permutation import FEW, Shuffle, cell_means
from bayesuvius.effects.reading import start_sample, subject_of, varying
from bayesuvius.effects.result import Effect, caution
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Label, Name, Names
from bayesuvius.models.regression import Absorbed, Errors, Fit, Projection, design_of
from bayesuvius.models.regression.absorb import grouping_of, lies_within
from bayesuvius.models.sample import Sample
from bayesuvius.models.terms import Values
from bayesuvius.options import one_of, seed_of

# A table of units by periods that is emptier than this is not built just for an event study.
_SPARSEST = 1 / 20


class _Testing(NamedTuple):
    """How the uncertainty is to be found."""

    inference: str
    seed: int

    @classmethod
    def of(cls, inference: str, seed: int) -> _Testing:
        return cls(
            one_of("inference", inference, ("auto", "clustered", "permutation")), seed_of(seed)
        )

    def shuffle(
        self, doses: Floats, periods: Coded | None, clusters: Coded, *, alike: bool
    ) -> Shuffle | None:
        """Where the treated are `alike` in their timing, few controls call for one as well."""
        movers = np.bincount(clusters.codes, np.abs(doses)) > 0
        if alike and len(movers) > movers.sum() > len(movers) / 2:
            movers = ~movers
        wanted = movers.sum() < FEW if self.inference == "auto" else self.inference == "permutation"
        if wanted and self.inference == "auto" and periods and movers.all():
            wanted = not _each_compares(doses, periods, clusters)
        return Shuffle(movers, self.seed) if wanted else None


def _each_compares(doses: Floats, periods: Coded, clusters: Coded) -> bool:
    """Whether every cluster has both arms, so that there is no assignment to deal out."""
    cells = periods.codes * len(clusters.labels) + clusters.codes
    some = np.empty(len(periods.labels) * len(clusters.labels))
    some[cells] = doses
    return bool(np.bincount(clusters.codes, ~np.isclose(doses, some[cells], atol=0)).all())


def did(
    data: Any,
    *,
    outcome: Name,
    group: Name = None,
    post: Name = None,
    unit: Name = None,
    time: Name = None,
    treated: Name = None,
    covariates: Names = (),
    method: str = "auto",
    controls: str = "not_yet",
    inference: str = "auto",
    treated_group: Label = None,
    after: Label = None,
    success: Label = None,
    categorical: Names = (),
    cluster: Name = None,
    weights: Name = None,
    errors: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Effect:
    """The effect on the treated, if without the treatment their trend had been the controls'.

    For the 2 x 2 design give `group` and `post`; `treated_group` and `after` name their labels,
    unless those are 1 and 0. For a panel give `unit`, `time`, and `treated`, the column that is 1
    from a unit's start on. Its `method` is "twfe" for one date of adoption and "group_time" for
    several, with `controls` that are "not_yet" or "never" treated. The parts are the event study.
    Errors are clustered by unit; `inference` is "permutation" with under 10 treated clusters.
    """
    testing = _Testing.of(inference, seed)
    method = one_of("method", method, ("auto", "twfe", "group_time"))
    never_only = one_of("controls", controls, ("not_yet", "never")) == "never"
    cluster = unit if cluster is None else cluster
    sample = start_sample(
        data, outcome, success, categorical=categorical, cluster=cluster, weights=weights
    )
    sample.add_terms("covariates", covariates)
    given = [name is not None for name in (group, post, time, treated)]
    if given == [True, True, False, False] and method == "auto":
        sample.add_indicator(
            "group", group, treated_group, advice="name its label with treated_group="
        )
        sample.add_indicator("post", post, after, advice="name the later label with after=")
        return _two_by_two(sample.complete(), errors, testing)
    if given != [False, False, True, True] or unit is None or errors is not None:
        raise ModelError(
            "give group= and post= (with errors= if you wish), "
            "or for a panel unit=, time= and treated= (with method= if you wish)"
        )
    sample.add_indicator("treatment", treated, advice="for a dose, use bv.effects.fixed_effects")
    sample.add_groups("unit", unit)
    sample.add_groups("time", time)
    return _panel(
        Panel(sample.complete()), method, testing, never_only=never_only, progress=progress
    )


def fixed_effects(
    data: Any,
    *,
    treatment: Name,
    outcome: Name,
    unit: Name,
    time: Name = None,
    covariates: Names = (),
    inference: str = "auto",
    treated: Label = None,
    success: Label = None,
    categorical: Names = (),
    cluster: Name = None,
    weights: Name = None,
    seed: int = 0,
) -> Effect:
    """The slope on a treatment of any size within units and, with `time`, within periods too.

    It is the effect if that is the same for all units and periods. Errors are as for `did`.
    """
    testing, cluster = _Testing.of(inference, seed), unit if cluster is None else cluster
    sample = start_sample(
        data, outcome, success, categorical=categorical, cluster=cluster, weights=weights
    )
    sample.add_quantity("treatment", treatment, treated, "treated")
    sample.add_terms("covariates", covariates)
    sample.add_groups("unit", [unit])
    sample.add_groups("time", time)
    sample = sample.complete()
    doses, clusters, notes = varying(sample, "treatment"), _clusters(sample), []
    factors = sample.groups("unit") | sample.groups("time")
    slope = _Slope(
        sample, sample.columns("treatment"), Absorbed(factors), Errors.of(None, clusters)
    )
    average = slope.average()
    units = factors[sample.name("unit")]
    some = np.empty(len(units.labels))
    some[units.codes] = doses
    periods = None if time is None else Panel(sample).times
    shuffle = testing.shuffle(doses - some[units.codes], periods, clusters, alike=False)
    if periods:
        average = slope.permuted(shuffle, periods, clusters) if shuffle else average
    elif testing.inference == "permutation":
        raise ModelError("inference='permutation' needs time=")
    elif shuffle:
        average = slope.average(movers=len(shuffle.own))
        if len(shuffle.own) == 1:
            notes.append(
                caution(
                    "the treatment changes in only one cluster, which sets no bounds on the "
                    "effect; pass time= for a permutation test"
                )
            )
    title = f"Effect of {subject_of(sample)} (fixed effects)"
    return Effect(
        title,
        *average,
        sample,
        diagnostics={"units": len(units.labels)},
        notes=notes + _limits(average),
    )


def _clusters(sample: Sample) -> Coded:
    """Sorted, so that seeded permutations do not depend on the order of the rows."""
    clusters = sample.group("cluster")
    assert clusters is not None
    return in_sorted_order(clusters)


class _Slope:
    """The coefficient of the last of some columns, beside the covariates."""

    def __init__(
        self,
        sample: Sample,
        columns: Mapping[Name, Values],
        absorbed: Absorbed | None,
        errors: Errors,
    ) -> None:
        design = design_of(
            {**sample.columns("covariates"), **columns}, sample.rows, intercept=not absorbed
        )
        self.projection, self.errors = Projection(design, sample.weights, absorbed), errors
        self.fit: Fit = self.projection.fit(sample.numbers("outcome"))
        [self.line], self.value = (
            self.projection.loadings_of_last(),
            float(self.fit.coefficients[-1]),
        )

    def average(self, movers: int | None = None) -> Average:
        """If only a few clusters, the `movers`, carry the slope, only they tell of its error."""
        projection, errors = self.projection, self.errors
        stderr = errors.stderr(self.line, projection.scores(self.fit.residuals, errors))
        if movers is not None and errors.clusters:
            widening = (1 - 1 / errors.clusters[1]) * movers
            stderr = stderr * math.sqrt(widening / (movers - 1)) if movers > 1 else math.inf
        dof = errors.effective_dof(projection.weighted(self.line))
        if errors.kind == "classical":
            dof = projection.rows - projection.parameters(errors)
        return Average(self.value, stderr, Student(self.value, stderr, dof, f"errors {errors}"))

    def permuted(self, shuffle: Shuffle, periods: Coded, clusters: Coded) -> Average:
        doses = self.line / self.projection.inverse_gram[-1, -1]
        rows = self.projection.weighted(self.line), self.fit.residuals, doses
        return _permuted(shuffle, self.value, rows, periods, clusters)


def _permuted(
    shuffle: Shuffle,
    value: float,
    rows: tuple[Floats, Floats, Floats],
    periods: Coded,
    clusters: Coded,
) -> Average:
    """From each row's loading, residual and dose."""
    shape = len(periods.labels), len(clusters.labels)
    cells = periods.codes * shape[1] + clusters.codes
    loadings: Any = np.bincount(cells, rows[0], shape[0] * shape[1]).reshape(shape)
    test = shuffle.test(value, loadings, *(cell_means(own, cells, shape) for own in rows[1:]))
    return Average(value, test.stderr, test)


def _limits(average: Average) -> list[str]:
    if isinstance(average.inference, Placebos) and math.isinf(
        average.inference.interval(0.95).upper
    ):
        return ["there are too few clusters for any effect to be rejected at 5%"]
    return ["there are too few rows for a standard error"] * math.isnan(average.stderr)


def _two_by_two(sample: Sample, kind: str | None, testing: _Testing) -> Effect:
    group, post = varying(sample, "group"), varying(sample, "post")
    cells, names = (2 * group + post).astype(np.intp), (sample.name("group"), sample.name("post"))
    if not (totals := np.bincount(cells, sample.weights, 4)).all():
        arm, period = divmod(int(totals.argmin()), 2)
        raise DataError(
            f"the {('control', 'treated')[arm]} group of {names[0]!r} is empty in the "
            f"{('earlier', 'later')[period]} period of {names[1]!r}"
        )
    clusters = _clusters(sample) if sample.columns("cluster") else None
    doses = group * post
    columns = {names[0]: group, names[1]: post, f"{names[0]} x {names[1]}": doses}
    slope = _Slope(sample, columns, None, Errors.of(kind, clusters))
    average = slope.average()
    if clusters is None and testing.inference != "auto":
        raise ModelError(f"inference={testing.inference!r} needs unit= or cluster=")
    if clusters:
        periods = Coded(post.astype(np.intp), [0, 1])
        if shuffle := testing.shuffle(group, periods, clusters, alike=True):
            average = slope.permuted(shuffle, periods, clusters)
    outcome = slope.projection.weighted(sample.numbers("outcome"))
    means = (np.bincount(cells, outcome) / totals).reshape(2, 2)
    table = sample.summary(group=["control", "treated"], before=means[:, 0], after=means[:, 1])
    return Effect(
        f"Difference-in-differences in {sample.name('outcome')} by {names[0]} and {names[1]}",
        *average,
        sample,
        diagnostics={"means": table},
        notes=_limits(average),
        picture=partial(plots.two_by_two, means, sample.name("outcome")),
    )


class _Timing(NamedTuple):
    starts: Any
    """Each unit's first treated period, or the number of periods if it has none."""
    alike: bool
    """Whether all the treated units are treated in the same periods."""
    obstacle: str
    """Why there are no cohorts, if there are none."""


def _timing(panel: Panel, doses: Floats) -> _Timing:
    (periods, units), on = panel.shape, doses > 0
    starts, active = np.full(units, periods), np.zeros(periods, dtype=bool)
    np.minimum.at(starts, panel.units.codes[on], panel.times.codes[on])
    active[panel.times.codes[on]] = True
    own = starts[panel.units.codes]
    alike = bool((on == ((own < periods) & active[panel.times.codes])).all())
    if alike and (starts < periods).all():
        raise DataError("the control arm is empty: every unit is treated, and in the same periods")
    if not panel.ordered:
        return _Timing(starts, alike, panel.unordered())
    if (lapsed := ~on & (panel.times.codes >= own)).any():
        place, name = panel.describe(panel.cells[lapsed.argmax()]), panel.sample.name("treatment")
        advice = "for a treatment that comes and goes, use bv.effects.fixed_effects"
        return _Timing(starts, alike, f"{name!r} switches off again for {place}; {advice}")
    return _Timing(starts, alike, "")


def _panel(
    panel: Panel, method: str, testing: _Testing, *, never_only: bool, progress: bool
) -> Effect:
    sample, clusters = panel.sample, _clusters(panel.sample)
    doses, outcome = varying(sample, "treatment"), sample.numbers("outcome")
    errors, (starts, alike, obstacle) = Errors.of(None, clusters), _timing(panel, doses)
    if not lies_within(grouping_of(panel.units), grouping_of(clusters)):
        raise DataError(f"each unit must lie in one cluster of {sample.name('cluster')!r}")
    by_cohort = method == "group_time" or (method == "auto" and not alike)
    if by_cohort and obstacle:
        raise DataError(obstacle)
    absorbed = Absorbed({sample.name("unit"): panel.units, sample.name("time"): panel.times})
    shuffle, notes = testing.shuffle(doses, panel.times, clusters, alike=alike), []
    compare = partial(
        GroupTime, panel, starts=starts, clusters=clusters, never_only=never_only, progress=progress
    )
    study: GroupTime | None = None
    if by_cohort:
        covariates = (
            design_of(sample.columns("covariates"), sample.rows)
            if sample.columns("covariates")
            else None
        )
        study = compare(outcome, covariates=covariates)
        usual = average = study.overall()
        if shuffle:
            untreated = study.untreated_outcomes(by_row=True)
            known = ~np.isnan(untreated)
            lines = np.stack([np.where(known, untreated - outcome.mean(), 0), doses])
            residuals, pushed = np.where(known, absorbed.remove(lines, 1.0 * known)[0], np.nan)
            average = _permuted(
                shuffle, usual.value, (study.loadings(), residuals, pushed), panel.times, clusters
            )
        sample = sample.without(
            study.unused_rows(), "no control, or no row just before the treatment"
        )
    else:
        slope = _Slope(sample, sample.columns("treatment"), absorbed, errors)
        usual = slope.average()
        average = slope.permuted(shuffle, panel.times, clusters) if shuffle else usual
        if not alike:
            notes.append("adoption is staggered, so this is biased unless the effect is constant")
        if sample.rows < _SPARSEST * math.prod(panel.shape):
            obstacle = obstacle or "most units lack most periods"
        if not obstacle:
            explained = slope.fit.coefficients[:-1] @ slope.projection.design.matrix[:-1]
            try:
                study = compare(outcome - explained, covariates=None)
            except DataError as error:
                obstacle = str(error)
        notes += [f"there is no event study: {obstacle}"] * bool(obstacle)
    diagnostics: dict[str, Any] = {"units": panel.shape[1], "periods": panel.shape[0]}
    diagnostics["treated_units"] = int((starts < panel.shape[0]).sum())
    diagnostics |= {"clustered_stderr": usual.stderr} if shuffle else {}
    parts: dict[Label, Effect] = {}
    if study is not None:
        events, trend = study.event_study(
            shuffle, seed=testing.seed if testing.inference == "auto" else None
        )
        parts = {
            x: Effect(f"Effect {x:+} periods from the start", *own, sample)
            for x, own in events.items()
        }
        diagnostics |= {"pre_trend_p": trend, "cohorts": study.table()}
        notes += ["the trends differed before the treatment"] * (trend < 0.05)
    return Effect(
        f"Difference-in-differences: {subject_of(sample)} "
        f"({'group-time averages' if by_cohort else 'two-way fixed effects'})",
        *average,
        sample,
        diagnostics=diagnostics,
        parts=parts,
        notes=notes + _limits(average),
        picture=plots.event_study if parts else plots.estimates,
    )
