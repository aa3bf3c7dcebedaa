"""Fitting a user's function to points."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import autograd.numpy as anp
import numpy as np

from bayesuvius import display
from bayesuvius._runtime import warn
from bayesuvius.arrays import Floats
from bayesuvius.data.vectors import read_numbers, read_weights
from bayesuvius.errors import ConvergenceWarning, DataError, ModelError
from bayesuvius.labels import find, listing
from bayesuvius.neural.computation import USE_AUTOGRAD
from bayesuvius.neural.inputs import finite
from bayesuvius.neural.layers import Noise
from bayesuvius.neural.training import Descent, History, Player, Rows, train
from bayesuvius.options import between, generator, one_of

# Below this share of the largest singular value, differences cannot tell one from zero.
_SINGULAR = 1e-8
# Steps for a difference, as shares of the parameter or its start, in the order they are tried.
_STEPS = 6e-6 * 10.0 ** np.array([0, -2, -4, -6, -8, -10, -12, 3, 6, 9, 12])


@dataclass(frozen=True, eq=False, repr=False)
class CurveFit:
    """The parameters of least squared error. The standard errors assume independent noise."""

    function: Callable[..., Any]
    parameters: dict[str, float]
    stderr: dict[str, float]
    covariance: Floats
    residuals: Floats
    dof: int
    converged: bool
    history: History | None = None

    def predict(self, x: Any) -> Any:
        """The fitted curve."""
        return self.function(np.asarray(x, dtype=np.float64), **self.parameters)

    def interval(self, name: str, level: float = 0.95) -> tuple[float, float]:
        """A parameter's confidence interval, from Student's t."""
        from scipy.special import stdtrit

        error = find(name, dict[Any, float](self.stderr), "the curve", "parameter")
        reach = float(stdtrit(self.dof, (1 + between("level", level, 0, 1)) / 2)) * error
        return self.parameters[name] - reach, self.parameters[name] + reach

    def __repr__(self) -> str:
        pairs = self.parameters.items()
        return display.aligned(
            (name, f"{own:.6g} ± {self.stderr[name]:.3g}") for name, own in pairs
        )


def fit_curve(
    function: Callable[..., Any],
    x: Any,
    y: Any,
    *,
    start: Mapping[str, float] | None = None,
    weights: Any = None,
    method: str = "least_squares",
    **options: Any,
) -> CurveFit:
    """Fit `function(x, a, b, ...)` to `y`. A parameter starts from `start`, its default, or 1.

    `weights` are in proportion to each point's precision. `method="gradient"` descends the
    gradient, and takes the options of the training loop.
    """
    from scipy.optimize import least_squares

    names, first = _start(function, start or {})
    points = finite(x, "x")
    targets, given = (
        read_numbers(y, "y", len(points)),
        read_weights(weights, len(points), "weights"),
    )
    roots = np.ones(len(points)) if given is None else np.sqrt(given / given.mean())
    if (dof := np.count_nonzero(roots) - len(names)) < 1:
        raise DataError(f"{len(names)} parameters need more than {dof + len(names)} points")
    # In these units neither the residuals nor the parameters are far from one.
    units, spread = np.where(first, np.abs(first), 1.0), float(targets.std()) or 1.0

    def misses(scaled: Any, rows: Any = slice(None)) -> Any:
        parameters = {name: scaled[place] * units[place] for place, name in enumerate(names)}
        curve = function(points[rows], **parameters)
        if np.shape(curve) not in ((), targets[rows].shape):
            raise ModelError(f"the function must give one number for each point, not {curve.shape}")
        return (curve - targets[rows]) * (roots[rows] / spread)

    with np.errstate(all="ignore"):
        if not (known := np.isfinite(misses(first / units))).all():
            raise ModelError(f"the function is not finite at point {known.argmin()}; change start=")
        history, best, limits = None, first / units, {"ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-14}
        if one_of("method", method, ("least_squares", "gradient")) == "gradient":
            best, history = _descend(misses, best, len(points), options)
            # No step is taken; only the slopes there are wanted.
            limits = {"max_nfev": 1}
        elif options:
            raise ModelError(f"least squares takes no {listing(options)}; pass method='gradient'")
        found = least_squares(misses, best, partial(_slopes, misses), x_scale="jac", **limits)
    if history is None and not found.success:
        warn("least squares had not settled; try another start=", ConvergenceWarning)
    covariance = _inverse_gram(found.jac, names) * np.outer(units, units) * 2 * found.cost / dof
    parameters = dict(zip(names, (found.x * units).tolist(), strict=True))
    stderr = dict(zip(names, np.sqrt(covariance.diagonal()).tolist(), strict=True))
    residuals = targets - function(points, **parameters)
    converged = bool(history.converged if history else found.success)
    return CurveFit(
        function, parameters, stderr, covariance, residuals, int(dof), converged, history
    )


def _start(function: Callable[..., Any], start: Mapping[str, float]) -> tuple[list[str], Floats]:
    if not callable(function):
        raise ModelError(f"the function must be callable, not {function!r}")
    declared = list(inspect.signature(function).parameters.values())[1:]
    values: dict[Any, Any] = {
        own.name: 1.0 if own.default is own.empty else own.default
        for own in declared
        if own.kind in (own.POSITIONAL_OR_KEYWORD, own.KEYWORD_ONLY)
    }
    for name in () if any(own.kind is own.VAR_KEYWORD for own in declared) else start:
        find(name, values, "the function", "parameter")
    if not (values := values | dict(start)):
        raise ModelError("the function needs named parameters after x, as in lambda x, a, b: ...")
    return list(values), np.array([between(f"the start of {n!r}", v) for n, v in values.items()])


def _descend(
    misses: Callable[..., Any], first: Floats, count: int, given: Mapping[str, Any]
) -> tuple[Floats, History]:
    def loss(weights: Any, rows: Rows, _: Noise) -> Any:
        try:
            return anp.mean(anp.square(misses(weights[0], rows)))
        except TypeError as error:
            raise ModelError(f"the function fails: {error!r}; {USE_AUTOGRAD}") from error

    for name in given:
        find(name, dict[Any, Any](vars(Descent())), "the training loop", "option")
    usual = {"learning_rate": 0.05, "batch_size": count, "validation": 0, "tolerance": 1e-12}
    options = Descent(**dict[str, Any](usual) | dict(given))
    player = Player([first], loss, options)
    return player.vector, train([player], count, options, generator(options.seed), cuts=3)


def _slopes(misses: Callable[[Floats], Floats], point: Floats) -> Floats:
    """Central differences, each over a step along which the curve moves, and is nearly straight.

    No fixed step suits both a rate of 1e-6 and a date of 1e9.
    """
    here, slopes = misses(point), []
    rounding = 1e-13 * (np.linalg.norm(here) + np.sqrt(len(here)))
    for axis, size in zip(np.eye(len(point)), np.maximum(np.abs(point), 1), strict=True):
        best, least = None, 0.1
        for step in _STEPS * size:
            above, below = point + step * axis, point - step * axis
            high, low = misses(above), misses(below)
            error = (np.linalg.norm(high + low - 2 * here) + rounding) / np.linalg.norm(high - low)
            if best is None or error < least:
                best, least = (high - low) / ((above - below) @ axis), np.fmin(error, least)
            if least < 1e-3:
                break
        slopes.append(best)
    return np.array(slopes).T


def _inverse_gram(slopes: Floats, names: list[str]) -> Floats:
    lengths = np.linalg.norm(slopes, axis=0)
    lengths[lengths == 0] = 1
    _, values, directions = np.linalg.svd(slopes / lengths, full_matrices=False)
    if (flat := values <= _SINGULAR * values[0]).any():
        loose = np.abs(directions[flat]).max(axis=0) > 1e-3
        raise ModelError(
            f"the points do not determine {listing(list(compress(names, loose)))}: "
            "remove a parameter, or try another start="
        )
    return np.asarray((directions.T / values**2) @ directions / np.outer(lengths, lengths))
