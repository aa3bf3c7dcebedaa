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
from bayesuvius.graph.equivalence import graph_of, to_dag
from bayesuvius.labels import Label, Name, listing, same_name
from bayesuvius.learning.chained import Chain
from bayesuvius.learning.columns import Codes
from bayesuvius.learning.conditionals import Indices
from bayesuvius.learning.dataset import Dataset, Draft
from bayesuvius.learning.fitting import fitter_for
from bayesuvius.learning.parameters.fitter import Fitter
from bayesuvius.learning.recipe import Recipe
from bayesuvius.network import BayesNet
from bayesuvius.options import between, generator, one_of, whole
from bayesuvius.variable import Variable, number_in

# Sweeps before the first copy, and between copies. A regression ignores its own column's draws,
# so chained equations forget their past sooner than a network's chain does.
_CHAINED_PACE, _NETWORK_PACE = (20, 5), (40, 10)
_SWEEPS_AVERAGED = 30
_CHAINED_OPTIONS = ("weights", "discrete", "continuous", "missing", "seed", "progress")


def impute(
    data: Any, graph: Graph | BayesNet | None = None, *, method: str = "em", **options: Any
) -> Any:
    """The table with its gaps filled, by the model that `multiple_imputation` would use.

    `"em"` gives labels their most probable states, and measurements their expected values.
    `"mcmc"` gives one draw from the posterior.
    """
    if one_of("method", method, ("em", "mcmc")) == "mcmc":
        return multiple_imputation(data, graph, count=1, **options)[0]
    frame, model = _prepared(data, graph, options)
    if isinstance(model, Fitter):
        filled = model.estimation.filled(model.best().parameters, None)
        return _written(frame, model.dataset, filled, None)
    burn_in = _CHAINED_PACE[0]
    sweeps = [model.sweep() for _ in _counted(burn_in + _SWEEPS_AVERAGED, options)][burn_in:]
    means = [np.mean(column, axis=0) for column in zip(*sweeps, strict=True)]
    return _copied(frame, model.likeliest(means))


def multiple_imputation(
    data: Any,
    graph: Graph | BayesNet | None = None,
    *,
    count: int = 20,
    burn_in: int | None = None,
    thin: int | None = None,
    **options: Any,
) -> list[Any]:
    """Copies of the table, each with its gaps drawn from the posterior. See also `pool`.

    Without a graph, each column is regressed on all the others (chained equations). With one, the
    options are those of `fit`. A chain draws the gaps and the parameters in turn, so the copies
    differ by the doubt about both. It keeps every `thin`th draw after `burn_in`.
    """
    count = whole("count", count)
    frame, model = _prepared(data, graph, options)
    pace = _NETWORK_PACE if isinstance(model, Fitter) else _CHAINED_PACE
    burn_in = pace[0] if burn_in is None else whole("burn_in", burn_in, 0)
    thin = pace[1] if thin is None else whole("thin", thin)
    kept = range(burn_in, burn_in + count * thin, thin)
    steps = _counted(kept[-1] + 1, options)
    if isinstance(model, Fitter):
        chain = zip(steps, _chain(model), strict=False)
        return [_written(frame, model.dataset, rows, model.rng) for i, rows in chain if i in kept]
    copies = []
    for step in steps:
        model.sweep()
        if step in kept:
            copies.append(_copied(frame, model.donors()))
    return copies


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


def _prepared(data: Any, graph: Any, options: dict[str, Any]) -> tuple[Frame, Fitter | Chain]:
    """Chained equations, unless there is a network that needs no bins but those asked for.

    A learned graph would leave out weak links, and bins what a measurement says within them.
    Either flattens the slopes that are estimated from the filled table.
    """
    if options.get("missing") == "state":
        raise ModelError("with missing='state' a gap is a value, so there is nothing to fill")
    frame, recipe = frame_of(data), Recipe(graph, options)
    bins = options.get("bins", "auto")
    unbinned = bins is None or (isinstance(bins, str) and bins == "auto")
    others = [o for o in options if o not in _CHAINED_OPTIONS and not (o == "bins" and unbinned)]
    if graph is None and others:
        raise ModelError(
            f"without a graph, gaps are filled by regressions, whose options are "
            f"{listing(_CHAINED_OPTIONS)}, not {listing(others)}; to fill them by a network, pass "
            "a graph, such as one from bv.learn_structure"
        )
    read, dag = recipe.read(frame), None
    if graph is not None:
        dataset = recipe.dataset(read)
        binned = isinstance(read, Draft) and any(n in dataset.codes for n in read.undecided)
        if others or not binned or (graph := graph_of(graph)).hidden:
            return frame, recipe.fitter(dataset)
        dag = to_dag(graph)
    assert isinstance(read, Draft)
    return frame, Chain(read.finish(gaussian=True), dag, generator(options.get("seed", 0)))


def _counted(count: int, options: dict[str, Any]) -> Iterator[int]:
    return tracked(range(count), "imputing", progress=options.get("progress", True))


def _copied(frame: Frame, donors: dict[Name, Indices]) -> Any:
    """The user's frame, with each gap holding the cell of its donor row."""
    columns = {name: frame.coded(name) for name in donors}
    return frame.replaced({n: Coded(c.codes[donors[n]], c.labels) for n, c in columns.items()})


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
