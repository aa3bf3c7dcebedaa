"""Recurrent networks that classify sequences, or predict numbers from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Name
from bayesuvius.models import estimator
from bayesuvius.models.estimator import has_names
from bayesuvius.neural import heads
from bayesuvius.neural.activations import softmax
from bayesuvius.neural.cells import Episodes, Recurrence, spans, starts_of
from bayesuvius.neural.heads import Scale
from bayesuvius.neural.inputs import Inputs, read_targets
from bayesuvius.neural.layers import Noise
from bayesuvius.neural.training import Descent, Player, Rows, train
from bayesuvius.options import generator, one_of, whole

_MODES = ("many_to_one", "many_to_many", "one_to_many", "many_then_many")


@dataclass(eq=False, repr=False)
class Recurrent(Descent, estimator.Estimator):
    """One layer of `units` cells: `"lstm"`, `"gru"` or `"plain"`."""

    units: int = 32
    _: KW_ONLY
    cell: str = "lstm"
    learning_rate: float = 0.01

    def _train(
        self, episodes: Episodes, inputs: int, head: tuple[Callable[..., Any], Any, int]
    ) -> None:
        (cost, targets, width), rng = head, generator(self.seed)
        recurrence, counts = Recurrence(self.cell, self.units), episodes.counts
        starts, ends, mean = starts_of(episodes.lengths), starts_of(counts), counts.mean()

        def loss(weights: Any, rows: Rows, noise: Noise) -> Any:
            own = targets[spans(ends[rows], counts[rows])]
            shares = np.full(len(own), 1 / (mean * len(rows)))
            return cost(recurrence.outputs(weights, episodes, starts, rows), own, shares)

        longest = int(episodes.lengths.max())
        player = Player(recurrence.initial(inputs, width, longest, rng), loss, self)
        self.history_ = train([player], len(counts), self, rng)
        self.weights_, self._recurrence = player.weights, recurrence


def listed(sequences: Any, name: str) -> tuple[list[Any], Rows]:
    """Sequences, and their lengths."""
    if isinstance(sequences, str) or has_names(sequences) or not isinstance(sequences, Iterable):
        raise DataError(f"{name} must be a list of sequences, not a {type(sequences).__name__}")
    if not (given := list(sequences)):
        raise DataError(f"{name} has no sequences")
    for number, own in enumerate(given):
        if not (hasattr(own, "__len__") and getattr(own, "ndim", None) != 0):
            raise DataError(f"{name} must be a list of sequences; item {number} is {own!r}")
    return given, np.array([len(own) for own in given])


def _joined(sequences: Any, name: str) -> tuple[Any, Rows]:
    """All the steps, end to end, and each sequence's length."""
    given, lengths = listed(sequences, name)
    if not lengths.all():
        raise DataError(f"sequence {lengths.argmin()} of {name} is empty")
    if any(has_names(own) for own in given):
        raise DataError(f"the sequences of {name} must be arrays or lists, not frames")
    if not isinstance(next(iter(given[0])), Sequence | np.ndarray) or isinstance(
        next(iter(given[0])), str
    ):
        return list(chain.from_iterable(given)), lengths
    try:
        masked = any(isinstance(own, np.ma.MaskedArray) for own in given)
        return (np.ma if masked else np).concatenate(given), lengths
    except ValueError:
        raise DataError(f"the steps of {name} must all have the same number of features") from None


@dataclass(eq=False, repr=False)
class _SequenceModel(Recurrent):
    _: KW_ONLY
    mode: str = "many_to_one"

    def _steps(self, X: Any, mode: str) -> tuple[Any, Rows | None]:
        if mode == "one_to_many":
            return X, None
        steps, lengths = _joined(X, "X")
        table: dict[Name, Any] = {"the steps of X": steps}
        return table if isinstance(steps, list) else steps, lengths

    def _fit(self, X: Any, y: Any, head: Callable[[Any, int], Any]) -> None:
        mode = one_of("mode", self.mode, _MODES)
        steps, lengths = self._steps(X, mode)
        inputs, values = Inputs.of(steps)
        if values.ndim != 2:
            raise DataError(f"each step of X must be a row of numbers, not {values.shape[1:]}")
        count = len(values if lengths is None else lengths)
        targets, counts = (y, np.ones(count, np.intp)) if mode == _MODES[0] else _joined(y, "y")
        if len(counts) != count:
            raise DataError(f"y has {len(counts):,} sequences for the {count:,} of X")
        if mode == "many_to_many" and lengths is not None and (differ := counts != lengths).any():
            raise DataError(
                f"sequence {differ.argmax()} has different lengths in X and y; for outputs that "
                "follow the inputs, pass mode='many_then_many'"
            )
        episodes = _episodes(mode, values, lengths, counts)
        self._train(episodes, episodes.steps.shape[1], head(targets, int(counts.sum())))
        self._inputs, self._mode = inputs, mode
        self._fitted_on(steps, inputs.columns)

    def _outputs(self, X: Any, steps: Any) -> tuple[Floats, Rows]:
        self._require_fit()
        if (steps is None) == (self._mode in _MODES[2:]):
            needs = "needs" if steps is None else "takes no"
            raise ModelError(f"mode={self._mode!r} {needs} steps=, the number of outputs")
        given, lengths = self._steps(X, self._mode)
        values = self._inputs.read(self, given)
        counts = np.ones(len(values if lengths is None else lengths), np.intp)
        if isinstance(steps, Iterable):
            if len(wanted := [whole("steps", own) for own in steps]) != len(counts):
                raise DataError(f"steps= has {len(wanted):,} numbers for {len(counts):,} sequences")
            counts *= wanted
        elif steps is not None:
            counts *= whole("steps", steps)
        episodes = _episodes(self._mode, values, lengths, counts)
        return self._recurrence.predict(self.weights_, episodes), episodes.counts

    def _parted(self, found: NDArray[Any], counts: Rows) -> Any:
        return found if self._mode == "many_to_one" else np.split(found, counts.cumsum()[:-1])

    def _scored(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The predictions and the truth, each end to end."""
        self._require_fit()
        if self._mode == "many_to_one":
            return self.predict(X), y
        truth, counts = _joined(y, "y")
        steps = counts if self._mode in _MODES[2:] else None
        return np.concatenate(self.predict(X, steps=steps)), truth

    def predict(self, X: Any, *, steps: Any = None) -> Any:
        raise NotImplementedError


def _episodes(mode: str, values: Floats, lengths: Rows | None, counts: Rows) -> Episodes:
    if lengths is None:
        return Episodes(values.repeat(counts, axis=0), counts, 0 * counts)
    if mode != "many_then_many":
        return Episodes(values, lengths, (lengths - 1) * (mode == "many_to_one"))
    # A further input tells that the reading is over.
    totals = lengths + counts
    steps = np.zeros((totals.sum(), values.shape[1] + 1))
    steps[:, -1] = 1
    steps[spans(starts_of(totals), lengths)] = np.pad(values, [(0, 0), (0, 1)])
    return Episodes(steps, totals, lengths)


class SequenceClassifier(_SequenceModel):
    """Classes from sequences whose steps are numbers, rows of numbers or labels.

    `mode` is `"many_to_one"`; `"many_to_many"`, with an output at each step; `"one_to_many"`, from
    a row to a sequence; or `"many_then_many"`, where the outputs follow the inputs. For the last
    two, `steps` says how many outputs to predict, for all sequences or for each.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Sets `classes_`, `weights_` and `history_`."""
        found = []

        def head(targets: Any, count: int) -> Any:
            codes, classes = estimator.read_classes(targets, count)
            found.append(classes)
            return heads.cross_entropy, codes, len(classes)

        self._fit(X, y, head)
        [self.classes_] = found
        return self

    def predict_proba(self, X: Any, *, steps: Any = None) -> Any:
        """For each sequence, a row of probabilities, or an array with a row for each output."""
        outputs, counts = self._outputs(X, steps)
        return self._parted(softmax(outputs), counts)

    def predict(self, X: Any, *, steps: Any = None) -> Any:
        """For each sequence, its most probable class, or an array of them."""
        outputs, counts = self._outputs(X, steps)
        return self._parted(self.classes_[outputs.argmax(axis=1)], counts)

    def score(self, X: Any, y: Any) -> float:
        """The share of all outputs that are right."""
        return estimator.accuracy(*self._scored(X, y), None, self.classes_)


class SequenceRegressor(_SequenceModel):
    """Numbers from sequences. `mode` and `steps` are as in `SequenceClassifier`."""

    def fit(self, X: Any, y: Any) -> Self:
        """Sets `weights_` and `history_`."""
        found = []

        def head(given: Any, count: int) -> Any:
            targets = read_targets(given, count)
            found.append(scale := Scale.of(targets))
            standard = scale.standard(targets).reshape(count, -1)
            return heads.squared_error, standard, standard.shape[1]

        self._fit(X, y, head)
        [self._scale] = found
        return self

    def predict(self, X: Any, *, steps: Any = None) -> Any:
        """For each sequence, its expected output, or an array of them."""
        outputs, counts = self._outputs(X, steps)
        natural = self._scale.natural(outputs if self._scale.centre.ndim else outputs[:, 0])
        return self._parted(natural, counts)

    def score(self, X: Any, y: Any) -> float:
        """R² over all outputs."""
        return estimator.determination(*self._scored(X, y), None)
