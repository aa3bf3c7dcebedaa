"""Running EM on a model of sequences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, TypeVar

from bayesuvius._runtime import warn
from bayesuvius.by_value import ByValue
from bayesuvius.errors import ConvergenceWarning
from bayesuvius.learning.iteration import Step, expectation_maximization

Model = TypeVar("Model", bound=ByValue)


@dataclass(frozen=True)
class FitReport:
    """How EM went."""

    log_likelihood: float
    """Of the fitted model, on its data."""
    converged: bool
    trace: tuple[float, ...]
    """The best run's log-likelihood at its start, and after each iteration."""
    finishes: tuple[float, ...]
    """Where each run ended."""


def climb(
    starts: Sequence[Model],
    improve: Callable[[Model], Step[Model]],
    *,
    is_sound: Callable[[Model], bool] = lambda _: True,
    **options: Any,
) -> Model:
    """The likeliest end of a run from each start, with its report. Sound ends come first."""
    runs = [expectation_maximization(improve, [start], quiet=True, **options) for start in starts]
    best = max(runs, key=lambda run: (is_sound(run.parameters), run.trace[-1]))
    if not best.converged:
        message = f"EM had not settled after {len(best.trace) - 1:,} iterations"
        warn(f"{message}; raise max_iterations=", ConvergenceWarning)
    model = copy(best.parameters)
    finishes = tuple(run.trace[-1] for run in runs)
    model._report = FitReport(best.trace[-1], best.converged, best.trace, finishes)
    return model
