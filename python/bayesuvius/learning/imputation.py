"""Filling a table's gaps, once or several times, and pooling what is estimated from the copies."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesuvius._runtime import tracked
from bayesuvius.arrays import to_floats
from bayesuvius.data import Coded, Frame, frame_of
from bayesuvius.errors import DataError, ModelError
from bayesuvius.graph import Graph
from bayesuvius.labels import Label, same_name
from bayesuvius.learning.columns import Codes
from bayesuvius.learning.dataset import Dataset
from bayesuvius.learning.fitting import fitter_for
from bayesuvius.learning.parameters.fitter import Fitter
from bayesuvius.learning.recipe import Recipe
from bayesuvius.network import BayesNet
from bayesuvius.options import between, one_of, whole
from bayesuvius.variable import Variable, number_in

_BURN_IN, _THIN = 40, 10


def impute(
    data: Any, graph: Graph | BayesNet | None = None, *, method: str = "em", **options: Any
) -> Any:
    """The table with its gaps filled, by a network that is fitted to it.

    `"em"` gives each row its most probable states, and continuous cells their means. `"mcmc"`
    gives one draw from the posterior. A binned number is filled with one that was seen in its
    bin. The options are those of `fit` or, without a graph, of `learn`.
    """
    if one_of("method", method, ("em", "mcmc")) == "mcmc":
        return multiple_imputation(data, graph, count=1, **options)[0]
    frame, fitter = _prepared(data, graph, options)
    filled = fitter.estimation.filled(fitter.best().parameters, None)
    return _written(frame, fitter.dataset, filled, None)


def multiple_imputation(
    data: Any,
    graph: Graph | BayesNet | None = None,
    *,
    count: int = 20,
    burn_in: int = _BURN_IN,
    thin: int = _THIN,
    **options: Any,
) -> list[Any]:
    """Copies of the table, each with its gaps drawn from the posterior. See also `pool`.

    From EM's estimate, a chain draws the gaps and the parameters in turn (Tanner and Wong, 1987),
    so the copies differ by the doubt about both. It keeps every `thin`th draw after `burn_in`.
    """
    count, burn_in, thin = whole("count", count), whole("burn_in", burn_in, 0), whole("thin", thin)
    frame, fitter = _prepared(data, graph, options)
    kept = range(burn_in, burn_in + count * thin, thin)
    steps = tracked(range(kept[-1] + 1), "imputing", progress=fitter.effort.progress)
    chain = zip(steps, _chain(fitter), strict=False)
    return [_written(frame, fitter.dataset, rows, fitter.rng) for i, rows in chain if i in kept]


def complete(
    dataset: Dataset, dag: Graph, *, seed: Any, draws: int = 1, start: Dataset | None = None
) -> tuple[Dataset, Dataset]:
    """For structural EM: each row `draws` times, with its gaps drawn under a rough fit of `dag`.

    The second result is the `start` for the next call, whatever its graph.
    """
    fitter = fitter_for(dag, dataset, seed=seed, tolerance=1e-3, max_iterations=20, progress=False)
    found = fitter.best(quiet=True, start=None if start is None else fitter.following(start))
    if draws > 1:
        weights = np.ones(dataset.rows) if dataset.weights is None else dataset.weights
        copies = np.tile(np.arange(dataset.rows), draws)
        dataset = replace(dataset, weights=weights / draws).take(copies)
    filled = fitter.estimation_of(dataset).filled(found.parameters, fitter.rng)
    return filled, filled


def _prepared(data: Any, graph: Any, options: dict[str, Any]) -> tuple[Frame, Fitter]:
    if options.get("missing") == "state":
        raise ModelError("with missing='state' a gap is a value, so there is nothing to fill")
    frame, recipe = frame_of(data), Recipe(graph, options)
    return frame, recipe.fitter(recipe.dataset(recipe.read(frame)))


def _chain(fitter: Fitter) -> Iterator[Dataset]:
    parameters = fitter.best(quiet=True).parameters
    filled = fitter.estimation.filled(parameters, fitter.rng)
    while True:
        yield (filled := fitter.estimation.filled(fitter.following(filled, fitter.rng), fitter.rng))


def _written(frame: Frame, given: Dataset, filled: Dataset, rng: np.random.Generator | None) -> Any:
    """The user's frame, with only the gaps changed."""
    changed = {}
    for name in given.gaps:
        if same_name(name, frame.columns) is None:
            continue
        own, found = frame.coded(name)
        codes, labels = own.astype(np.intp), list(found)
        if name in given.numbers:
            gaps = np.isnan(given.numbers[name])
            codes[gaps] = len(labels) + np.arange(given.gaps[name])
            labels += filled.numbers[name][gaps].tolist()
        else:
            _borrow(
                codes, labels, given.variables[name], given.codes[name], filled.codes[name], rng
            )
        changed[name] = Coded(codes, labels)
    return frame.replaced(changed)


def _borrow(
    codes: Codes,
    labels: list[Label],
    variable: Variable,
    given: Codes,
    filled: Codes,
    rng: np.random.Generator | None,
) -> None:
    """Copy into each gap a cell that has the wanted state: the median one, or one at random."""
    gaps = np.flatnonzero(given < 0)
    wanted = filled[gaps]
    numbers = [number_in(label) or 0 for label in labels] if variable.bins else [0] * len(labels)
    donors = np.lexsort((np.array([*numbers, 0], dtype=np.float64)[codes], given))
    bounds = given[donors].searchsorted(np.arange(len(variable.states) + 1))
    starts, lengths = bounds[:-1][wanted], np.diff(bounds)[wanted]
    offsets = lengths // 2 if rng is None else rng.integers(np.maximum(lengths, 1))
    codes[gaps] = codes[donors.take(starts + offsets, mode="clip")]
    for state in np.unique(wanted[lengths == 0]).tolist():
        label = variable.states[state]
        if variable.bins and variable.bins.edges and not any(isinstance(x, str) for x in labels):
            edge = variable.bins.edges[max(state - 1, 0)]
            label = edge if state else float(np.nextafter(edge, -np.inf))
        if label not in labels:
            labels.append(label)
        codes[gaps[wanted == state]] = labels.index(label)


@dataclass(frozen=True)
class Pooled:
    """An estimate over several imputations. Each field is a number, or an array of them."""

    estimate: Any
    stderr: Any
    dof: Any
    """The degrees of freedom of its t distribution."""
    missing_information: Any
    """The share of the information about it that the gaps took away."""

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval."""
        from scipy.special import stdtrit

        reach = stdtrit(self.dof, (1 + between("level", level, 0, 1)) / 2) * self.stderr
        return self.estimate - reach, self.estimate + reach


def pool(estimates: ArrayLike, *, stderrs: ArrayLike, dof: float | None = None) -> Pooled:
    """Rubin's rules, for an estimate and its standard error from each imputed table.

    `dof`, the degrees of freedom that a table with no gaps would have, brings in the correction
    for small samples (Barnard and Rubin, 1999).
    """
    values = to_floats(estimates, "the estimates", DataError)
    errors = to_floats(stderrs, "the standard errors", DataError)
    if values.shape != errors.shape or not values.ndim or len(values) < 2:
        raise DataError(
            "pooling needs an estimate and a standard error from each of two or more tables; "
            f"got the shapes {values.shape} and {errors.shape}"
        )
    if not (np.isfinite(values).all() and np.isfinite(errors).all() and (errors >= 0).all()):
        raise DataError("estimates must be finite, and standard errors finite and not negative")
    dof = None if dof is None else between("dof", dof, 0)
    count = len(values)
    among = (1 + 1 / count) * values.var(axis=0, ddof=1)
    total = (errors**2).mean(axis=0) + among
    share = among / np.maximum(total, 1e-300)
    with np.errstate(divide="ignore"):
        inverse = share**2 / (count - 1)
        if dof is not None:
            inverse = inverse + (dof + 3) / ((dof + 1) * dof * (1 - share))
        freedom = 1 / inverse
    lost = share + (1 - share) * 2 / (freedom + 3)
    fields = values.mean(axis=0), np.sqrt(total), freedom, lost
    return Pooled(*(field if field.ndim else float(field) for field in fields))
