"""Instrumental variables."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import chdtrc

from bayesuvius._core import effects as core
from bayesuvius.arrays import Floats
from bayesuvius.effects.intervals import STRONG, WEAK, AndersonRubin, Inference, Student
from bayesuvius.effects.reading import start_sample, subject_of, varying
from bayesuvius.effects.result import Effect, caution
from bayesuvius.errors import DataError, NotIdentifiable
from bayesuvius.graph.ambiguity import known_graph
from bayesuvius.labels import Label, Name, Names, listing
from bayesuvius.models.regression import Absorbed, Errors, Projection, design_of
from bayesuvius.models.sample import Sample


def iv(
    data: Any,
    *,
    treatment: Name,
    outcome: Name,
    instruments: Names,
    covariates: Names = (),
    graph: Any = None,
    absorb: Names = (),
    categorical: Names = (),
    cluster: Name = None,
    weights: Name = None,
    errors: str | None = None,
    treated: Label = None,
    success: Label = None,
) -> Effect:
    """Two-stage least squares, which for one two-valued instrument is Wald's ratio.

    Unless the first-stage F is above 104.7, the interval is Anderson and Rubin's, which is valid
    however weak the instruments are. `graph` checks that each is an instrument.
    """
    sample = start_sample(
        data, outcome, success, categorical=categorical, cluster=cluster, weights=weights
    )
    sample.add_quantity("treatment", treatment, treated, "treated")
    sample.add_terms("instruments", instruments)
    sample.add_terms("covariates", covariates)
    sample.add_groups("absorb", absorb)
    if graph is not None:
        _check_graph(graph, sample)
    sample = sample.complete()
    dose, kind = varying(sample, "treatment"), Errors.of(errors, sample.group("cluster"))
    absorbed = Absorbed(sample.groups("absorb")) if sample.columns("absorb") else None
    columns = sample.columns("covariates") | sample.columns("instruments")
    design = design_of(columns, sample.rows, intercept=absorbed is None)
    categories = sample.groups("instruments")
    count = len(sample.columns("instruments")) + sum(len(x.labels) - 2 for x in categories.values())
    if not count:
        raise DataError(
            f"an instrument that varies is needed; got [{listing(sample.columns('instruments'))}]"
        )
    projection = Projection(design, sample.weights, absorbed)
    first, reduced = projection.fit(dose), projection.fit(sample.numbers("outcome"))
    pushes, responses = first.coefficients[-count:], reduced.coefficients[-count:]
    loadings = projection.loadings_of_last(count)
    # The Gram matrix of the instruments, once the covariates are taken out of them.
    gram = np.linalg.inv(projection.inverse_gram[-count:, -count:]).astype(np.float64)
    strength = pushes @ gram @ pushes
    if not strength > 1e-20 * projection.weighted(np.square(dose - dose.mean())).sum():
        raise NotIdentifiable(f"the instruments do not move {sample.name('treatment')!r} at all")
    estimate = float(pushes @ gram @ responses / strength)
    misfit, unexplained = (
        responses - estimate * pushes,
        reduced.residuals - estimate * first.residuals,
    )
    line, residuals, leverage = (pushes @ gram / strength) @ loadings, unexplained, None
    if count > 1:
        residuals = unexplained + (misfit @ gram) @ loadings
        if kind.kind in ("hc2", "hc3"):
            whole = core.squared_lengths(np.ascontiguousarray(loadings[::-1]), _lower_root(gram))
            leverage = projection.leverage + projection.weighted(strength * line * line - whole)
    scores = projection.scores(residuals, kind, unused=count - 1, leverage=leverage)
    stderr = kind.stderr(line, scores)
    free = sample.rows - projection.parameters(kind)
    dof = kind.clusters[1] - 1 if kind.clusters else free
    if dof < count:
        raise DataError(f"there are too few rows or clusters for {count} instruments")

    def spread(values: Floats) -> Floats:
        return kind.covariance(loadings, projection.scores(values, kind))

    first_square, own_square = (projection.weighted(x) @ x for x in (first.residuals, unexplained))
    inference: Inference = Student(estimate, stderr, dof, f"errors {kind}")
    diagnostics: dict[str, Any] = {"first_stage_f": math.inf, "robust_first_stage_f": math.inf}
    diagnostics["wald_interval"], notes = inference.interval(0.95), []
    if count > 1 and own_square:
        precision = np.linalg.pinv(kind.covariance(loadings, scores))
        left = misfit - pushes * (pushes @ precision @ misfit) / (pushes @ precision @ pushes)
        diagnostics["overidentification_p"] = float(chdtrc(count - 1, left @ precision @ left))
    if first_square > 1e-20 * strength:
        scale = math.sqrt(own_square / first_square) or 1.0
        fixed, square = spread(unexplained), spread(scale * first.residuals)
        cross = spread(unexplained - scale * first.residuals) - fixed - square
        robust_f = scale**2 * pushes @ np.linalg.pinv(square) @ pushes / count
        diagnostics["first_stage_f"] = float(strength / count / (first_square / free))
        diagnostics["robust_first_stage_f"] = float(robust_f)
        if own_square > 1e-20 * estimate**2 * first_square:
            test = AndersonRubin(
                estimate, scale, misfit, scale * pushes, (fixed, cross, square), dof, inference
            )
            diagnostics["anderson_rubin"] = accepted = test.accepted(0.95)
            inference = test if robust_f < STRONG and accepted else inference
            if not accepted:
                notes.append(
                    caution("the instruments contradict each other: no effect fits them all")
                )
        if robust_f < WEAK:
            notes.append(
                caution(
                    f"the instruments are weak (first-stage F {robust_f:.3g}): "
                    "rely on the interval, not on the estimate and its standard error"
                )
            )
    names = design.terms[-count:]
    diagnostics["stages"] = sample.summary(
        instrument=names, first_stage=pushes, reduced_form=responses
    )
    title = f"Effect of {subject_of(sample)} (instrumented by {listing(names, 3)})"
    return Effect(title, estimate, stderr, inference, sample, diagnostics=diagnostics, notes=notes)


def _lower_root(gram: Floats) -> Floats:
    """The triangle `L` for which `|L reversed(x)|²` is `xᵀ gram x`."""
    return np.ascontiguousarray(np.linalg.cholesky(gram).T[::-1, ::-1], dtype=np.float64)


def _check_graph(graph: Any, sample: Sample) -> None:
    from bayesuvius.causal import check_instrument

    ends = sample.name("treatment"), sample.name("outcome")
    # Fixed effects adjust for their column, which a graph need not show.
    absorbed = [name for name in sample.columns("absorb") if name in known_graph(graph)]
    given = list(dict.fromkeys([*sample.columns("covariates"), *absorbed]))
    for name in sample.columns("instruments"):
        verdict = check_instrument(graph, *ends, name, given=given)
        if not verdict:
            raise NotIdentifiable(f"{name!r} is not an instrument: {verdict.reason}")
