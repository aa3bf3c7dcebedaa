"""Cross-validation: how well a way of learning predicts rows that it has not seen."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius._runtime import map_on
from bayesuvius.arrays import Floats
from bayesuvius.data import Coded, new_frame
from bayesuvius.errors import DataError
from bayesuvius.graph import Graph
from bayesuvius.labels import Name, find
from bayesuvius.learning.dataset import Dataset
from bayesuvius.learning.marks import Flags
from bayesuvius.learning.parameters.estimation import weighted_sum
from bayesuvius.learning.recipe import Recipe
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Gaussian, Node, Table
from bayesuvius.options import generator, whole

# For each measure, its weighted sum over some rows, and their weight.
Sums = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class CrossValidation:
    """Means over the held-out rows. A measure that does not apply is `None`."""

    log_likelihood: float
    """Of a row. Higher is better."""
    folds: dict[str, tuple[float, ...]]
    """Each measure in each fold."""
    accuracy: float | None = None
    log_loss: float | None = None
    """Minus ln of the probability that was given to a discrete target's true state."""
    mean_squared_error: float | None = None

    @property
    def stderr(self) -> dict[str, float]:
        """Each measure's standard error, as if the folds were independent."""
        with np.errstate(invalid="ignore"):
            return {k: float(np.std(v, ddof=1) / math.sqrt(len(v))) for k, v in self.folds.items()}

    def __repr__(self) -> str:
        parts = [f"{k} {getattr(self, k):.4g} ± {error:.2g}" for k, error in self.stderr.items()]
        return f"<CrossValidation: {', '.join(parts)}>"


def cross_validate(
    data: Any,
    graph: Graph | BayesNet | None = None,
    *,
    target: Name = None,
    folds: int = 10,
    seed: Any = 0,
    executor: Any = None,
    progress: bool = True,
    **options: Any,
) -> CrossValidation:
    """Learn from all folds but one, and score that one, for each in turn.

    Bins and parameters are learned afresh each time; so is the graph, if none is given. With a
    `target`, it is also predicted from each row's other cells, and the folds share its states
    evenly. Rows with whole weights are dealt copy by copy. The options are those of `fit` or,
    without a graph, of `learn`.
    """
    rng = generator(seed)
    recipe = Recipe(graph, options | {"seed": int(rng.integers(2**32)), "progress": False})
    read = recipe.read(data)
    everything = recipe.dataset(read)
    order = rng.permutation(everything.rows)
    if everything.weights is not None:
        order = order[everything.weights[order] > 0]
    counts = _counts(everything.weights)
    size = len(order) if counts is None else int(counts.sum())
    if size < (folds := whole("folds", folds, 2)):
        raise DataError(f"{size:,} rows cannot make {folds:,} folds")
    strata = [order]
    if target is not None:
        observed = {name: name for name in everything.names if name not in everything.hidden}
        target = find(target, observed, "the data", "usable column")
        if target in everything.codes:
            order = order[everything.codes[target][order].argsort(kind="stable")]
            strata = np.split(order, np.flatnonzero(np.diff(everything.codes[target][order])) + 1)

    def splits() -> Iterator[tuple[Dataset, Dataset]]:
        if counts is not None:
            for held in _dealt(counts, strata, folds, rng):
                rows = recipe.dataset(read, 1 - held / counts.clip(1))
                yield _counted(rows, counts - held), _counted(rows, held)
            return
        for fold in range(folds):
            training = np.ones(everything.rows, dtype=bool)
            training[order[fold::folds]] = False
            rows = recipe.dataset(read, training)
            yield rows.take(np.flatnonzero(training)), rows.take(np.flatnonzero(~training))

    label = "folds" if progress else None
    sums = map_on(executor, partial(_fold, recipe, target), splits(), folds, label)
    measured = {key: [fold[key] for fold in sums if fold[key][1]] for key in sums[0]}
    if not all(measured.values()):
        raise DataError(f"{target!r} was set from outside in every row, so it cannot be predicted")
    means = {key: sum(s for s, _ in own) / sum(w for _, w in own) for key, own in measured.items()}
    return CrossValidation(
        folds={key: tuple(s / w for s, w in own) for key, own in measured.items()}, **means
    )


def _counts(weights: Floats | None) -> NDArray[np.int64] | None:
    """The weights, if they are those of a table of counts."""
    if weights is None or not 1 < weights.max() < 2**40 or (weights % 1).any():
        return None
    return weights.astype(np.int64)


def _dealt(
    counts: NDArray[np.int64], strata: list[NDArray[Any]], folds: int, rng: np.random.Generator
) -> Iterator[NDArray[np.int64]]:
    """How many of each row's copies each fold gets, as if they had been written out."""
    left, ends = counts.copy(), np.cumsum([0, *(counts[rows].sum() for rows in strata)])
    for fold in range(folds):
        held = np.zeros_like(counts)
        for rows, size in zip(strata, np.diff((ends + fold) // folds), strict=True):
            # NumPy draws an exact number only from fewer than a billion.
            held[rows] = (
                rng.multivariate_hypergeometric(left[rows], size)
                if counts[rows].sum() < 10**9
                else rng.binomial(left[rows], 1 / (folds - fold))
            )
        left -= held
        yield held


def _counted(dataset: Dataset, counts: NDArray[np.int64]) -> Dataset:
    return replace(dataset, weights=counts.astype(np.float64)).take(np.flatnonzero(counts))


def _fold(recipe: Recipe, target: Name, split: tuple[Dataset, Dataset]) -> Sums:
    net, held_out = recipe.network(split[0]), split[1]
    sums: Sums = {}
    for were_set, rows in _by_intervention(held_out):
        weights = np.ones(rows.rows) if rows.weights is None else rows.weights
        for key, (values, counted) in _measures(net, were_set, rows, target).items():
            total, weight = sums.get(key, (0.0, 0.0))
            mass = weights * counted
            sums[key] = total + weighted_sum(values, mass), weight + float(mass.sum())
    return sums


def _by_intervention(dataset: Dataset) -> Iterator[tuple[list[Name], Dataset]]:
    if not dataset.intervened:
        yield [], dataset
        return
    flags = np.column_stack(list(dataset.intervened.values()))
    patterns, groups = np.unique(flags, axis=0, return_inverse=True)
    for group, pattern in enumerate(patterns):
        names = [name for name, was_set in zip(dataset.intervened, pattern, strict=True) if was_set]
        yield names, dataset.take(np.flatnonzero(groups.ravel() == group))


def _measures(
    net: BayesNet, were_set: list[Name], rows: Dataset, target: Name
) -> dict[str, tuple[Floats, Flags]]:
    """Each measure in each row, and the rows for which it counts."""
    columns = {name: Coded(rows.codes[name], v.states) for name, v in rows.variables.items()}
    frame, logs = new_frame(columns | rows.numbers), np.zeros(rows.rows)
    if were_set:
        # What was set gets a stand-in with no parents, whose own likelihood is taken off again.
        roots = {name: _root(name, rows) for name in were_set}
        net = BayesNet([roots.get(node.name, node) for node in net.nodes])
        logs -= np.asarray(BayesNet(roots.values()).log_likelihood(frame))
    logs += np.asarray(net.log_likelihood(frame))
    measures = {"log_likelihood": (logs, np.ones(rows.rows, dtype=bool))}
    if target in rows.numbers:
        errors = np.asarray(net.predict(frame, target)) - rows.numbers[target]
        measures["mean_squared_error"] = errors**2, ~np.isnan(errors) & (target not in were_set)
    elif target is not None:
        truth: NDArray[Any] = rows.codes[target]
        chances = np.nan_to_num(np.asarray(net.predict_proba(frame, target, errors="coerce")))
        given, counted = (
            chances[np.arange(rows.rows), truth],
            (truth >= 0) & (target not in were_set),
        )
        measures["accuracy"] = 1.0 * ((chances.argmax(axis=1) == truth) & (given > 0)), counted
        with np.errstate(divide="ignore"):
            measures["log_loss"] = -np.log(given), counted
    return measures


def _root(name: Name, rows: Dataset) -> Node:
    if name in rows.numbers:
        values = rows.numbers[name]
        return Gaussian(name, float(values.mean()), variance=float(values.var()) or 1.0)
    states = rows.variables[name].states
    return Table(name, states, np.full(len(states), 1 / len(states)))
