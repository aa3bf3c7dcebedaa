"""Regression discontinuity."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesuvius._runtime import interruptibly
from bayesuvius.arrays import Floats
from bayesuvius.effects import plots
from bayesuvius.effects.intervals import STRONG, WEAK, AndersonRubin, Inference, Student
from bayesuvius.effects.local import (
    KERNELS,
    Local,
    Side,
    adjustments,
    choose_bandwidths,
    linearised,
    variance,
)
from bayesuvius.effects.reading import start_sample, varying
from bayesuvius.effects.result import Effect, caution
from bayesuvius.errors import DataError, NotIdentifiable
from bayesuvius.labels import Label, Name, Names
from bayesuvius.models.regression import design_of
from bayesuvius.models.sample import Sample
from bayesuvius.options import between, one_of, whole

_BINS = 20


def rdd(
    data: Any,
    *,
    outcome: Name,
    running: Name,
    cutoff: float = 0.0,
    treatment: Name = None,
    covariates: Names = (),
    degree: int = 1,
    kernel: str = "triangular",
    bandwidth: float | None = None,
    bias_bandwidth: float | None = None,
    categorical: Names = (),
    cluster: Name = None,
    treated: Label = None,
    success: Label = None,
) -> Effect:
    """The jump in the outcome as the running variable reaches the cutoff.

    With `treatment` the design is fuzzy, and the jump is divided by the treatment's. The estimate
    and its standard error are those of a local polynomial. The interval is corrected for its
    bias, and so is not centred on it; in a fuzzy design it is Anderson and Rubin's, as for `iv`.
    The bandwidths are by default chosen from the data.
    """
    cutoff, degree = between("cutoff", cutoff), whole("degree", degree, 0, 4)
    sample = start_sample(data, outcome, success, categorical=categorical, cluster=cluster)
    sample.add_numbers("running variable", [running])
    if fuzzy := treatment is not None:
        sample.add_quantity("treatment", treatment, treated, "treated")
    sample.add_terms("covariates", covariates)
    sample, leading = sample.complete(), 1 + fuzzy
    sides = _sides(sample, cutoff, one_of("kernel", kernel, KERNELS))
    if bandwidth is None:
        # With full compliance on a side, the bandwidth is that of the outcome's jump alone.
        both = fuzzy and all(np.ptp(side.responses[1]) > 0 for side in sides)
        width, wider = choose_bandwidths(sides, degree, slice(1 + both), leading)
    else:
        width = wider = between("bandwidth", bandwidth, 0)
    if bias_bandwidth is not None:
        wider = between("bias_bandwidth", bias_bandwidth, 0)
    for side in sides:
        if side.distances[0] > width / 2:
            raise side.too_sparse(width / 2, 1)
    fits = [Local(side, degree, width, wider) for side in sides]
    finer = [Local(side, degree + 1, wider, width) for side in sides]
    plain = [fit.side.sign * fit.loadings(0) for fit in fits]
    corrected = [
        own - fit.leakage(own) * fine.loadings(degree + 1)
        for own, fit, fine in zip(plain, fits, finer, strict=True)
    ]

    def jumps(loadings: Sequence[Floats]) -> Floats:
        return np.asarray(fits[0].responses @ loadings[0] + fits[1].responses @ loadings[1])

    def stderr(locals_: Sequence[Local], loadings: Sequence[Floats], mix: Floats) -> float:
        pairs = zip(locals_, loadings, strict=True)
        return math.sqrt(
            variance(locals_, [own * fit.noise(mix @ fit.responses) for fit, own in pairs])
        )

    mixes, raw = adjustments(fits, leading), jumps(plain)
    diagnostics: dict[str, Any] = {"bandwidth": width, "bias_bandwidth": wider}
    estimate, notes = float(mixes[0] @ raw), []
    if fuzzy:
        if abs(push := float(mixes[1] @ raw)) <= 1e-10 * np.ptp(sample.numbers("treatment")):
            raise NotIdentifiable(f"{sample.name('treatment')!r} does not jump at the cutoff")
        doubt, estimate = stderr(fits, plain, mixes[1]), estimate / push
        strength = (push / doubt) ** 2 if doubt else math.inf
        diagnostics |= {"first_stage": push, "first_stage_f": strength}
        if strength < WEAK:
            notes.append(
                caution(
                    f"the first stage is weak (F {strength:.3g}): "
                    "rely on the interval, not on the estimate and its standard error"
                )
            )
    mix = linearised(mixes, raw)
    centre, robust = estimate + float(mix @ (jumps(corrected) - raw)), stderr(finer, corrected, mix)
    diagnostics |= {"bias_corrected": centre, "robust_stderr": robust}
    diagnostics["rows_in_bandwidth"] = tuple(side.reach(width) for side in sides)
    if all(len(side.distinct) > 0.8 * len(side.distances) for side in sides):
        diagnostics["density_p"] = _density_test(sides, width)
        if diagnostics["density_p"] < 0.01:
            notes.append(
                "the density of the running variable jumps at the cutoff: a sign of manipulation"
            )
    dof = math.inf
    if cluster is not None:
        dof = min(len(np.unique(side.clusters[: side.reach(width)])) for side in sides) - 1
        if dof < 1:
            raise DataError("clustered errors need several clusters on each side of the cutoff")
    description = "robust and bias-corrected" + ", clustered" * (cluster is not None)
    inference: Inference = (usual := Student(centre, robust, dof, description))
    if fuzzy:
        diagnostics["wald_interval"] = usual.interval(0.95)
        if strength < STRONG and robust > 1e-10 * abs(estimate):
            spread = partial(stderr, finer, corrected)
            inference = _without_dividing(estimate, mixes, jumps(corrected), spread, usual)
    names = sample.name("running variable"), sample.name("outcome")
    curves = [fit.curve(fit.responses[0]) + np.array([[cutoff], [0]]) for fit in fits]
    return Effect(
        f"Jump in {names[1]} at {names[0]} = {cutoff:g} ({'fuzzy' if fuzzy else 'sharp'} design)",
        estimate,
        stderr(fits, plain, mix),
        inference,
        sample,
        diagnostics=diagnostics,
        notes=notes,
        picture=partial(plots.discontinuity, names, _binned(sides, 3 * width, cutoff), curves),
    )


def _without_dividing(
    estimate: float,
    mixes: Floats,
    jumps: Floats,
    stderr: Callable[[Floats], float],
    usual: Student,
) -> AndersonRubin:
    """The test that `outcome - effect * treatment` does not jump, however weak the first stage."""
    left, dose = mixes[0] - estimate * mixes[1], mixes[1]
    scale = stderr(left) / stderr(dose)
    fixed = np.array([[stderr(left) ** 2]])
    cross = stderr(left - scale * dose) ** 2 - 2 * fixed
    misfit, push = np.array([[left], [scale * dose]]) @ jumps
    # The F distribution needs finite degrees of freedom.
    dof = min(usual.dof, 1e9)
    return AndersonRubin(estimate, scale, misfit, push, (fixed, cross, fixed), dof, usual)


def _sides(sample: Sample, cutoff: float, kernel: str) -> list[Side]:
    positions, name = sample.numbers("running variable"), repr(sample.name("running variable"))
    order = interruptibly(positions.argsort, len(positions))
    signed = positions[order] - cutoff
    if not 0 < (split := int(signed.searchsorted(0))) < sample.rows:
        raise DataError(
            f"there is no data {'above' if split else 'below'} the cutoff {cutoff:g}: "
            f"{name} runs from {positions.min():g} to {positions.max():g}"
        )
    lines = [sample.numbers("outcome")]
    lines += [varying(sample, "treatment")] if sample.columns("treatment") else []
    design = design_of(sample.columns("covariates"), sample.rows, intercept=False)
    lines += list(design.matrix + design.centres[:, None])
    clusters = sample.group("cluster")
    return [
        Side(
            sign,
            sign * signed[part],
            np.array([line[order[part]] for line in lines]),
            None if clusters is None else clusters.codes[order[part]],
            KERNELS[kernel],
            name,
        )
        for sign, part in ((-1, slice(split - 1, None, -1)), (1, slice(split, None)))
    ]


def _density_test(sides: Sequence[Side], bandwidth: float) -> float:
    """McCrary's (2008) test without bins: a local linear density from each side, by its kernel."""
    bandwidth = min(bandwidth, *(side.distances[-1] for side in sides))
    below, above = (
        (1 - 2 * near) * (1 - near)
        for near in (side.distances[: side.reach(bandwidth)] / bandwidth for side in sides)
    )
    return math.erfc(
        abs(above.sum() - below.sum()) / math.sqrt(2 * (above @ above + below @ below))
    )


def _binned(sides: Sequence[Side], span: float, cutoff: float) -> Floats:
    """The mean position and outcome in equal bins on each side."""
    dots = []
    for side in sides:
        rows = side.reach(span)
        edges = np.linspace(0, side.distances[rows - 1], _BINS, endpoint=False)
        starts = np.unique(side.distances.searchsorted(edges))
        counts = np.diff(starts, append=rows)
        distance, outcome = (
            np.add.reduceat(x[:rows], starts) / counts for x in (side.distances, side.responses[0])
        )
        dots.append([cutoff + side.sign * distance, outcome])
    return np.concatenate(dots, axis=1)
