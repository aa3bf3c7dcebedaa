"""A discrete variable, and the bins that make one of a number."""

from __future__ import annotations

import numbers
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesuvius.arrays import label_array, to_floats
from bayesuvius.errors import ModelError, NotFound
from bayesuvius.labels import Label, Name, is_missing, listing, reading, suggestion

_PLAIN_TYPES = frozenset({str, int, bool})
# As a variable's last state, this stands for a gap in the data.
GAP_STATE = "(missing)"


class Bins:
    """Intervals `[a, b)` between rising edges, the outer two unbounded.

    Give it as a node's states, and a raw number finds its bin. The states are the intervals as
    text, and nothing else is stored, so bins last wherever labels do: in files too.
    """

    __slots__ = ("_edges",)

    def __init__(self, edges: ArrayLike) -> None:
        given = to_floats(edges, "the edges of bins")
        if given.ndim != 1 or not np.isfinite(given).all() or (given[1:] <= given[:-1]).any():
            raise ModelError(
                f"the edges of bins must be finite and rising, not {edges!r}; "
                "the outer two bins are unbounded already"
            )
        # Adding zero turns -0.0 into 0.0.
        self._edges: tuple[float, ...] = tuple((given + 0.0).tolist())

    @property
    def edges(self) -> tuple[float, ...]:
        """Where one bin ends and the next begins."""
        return self._edges

    def __iter__(self) -> Iterator[str]:
        ends = [repr(edge).removesuffix(".0") for edge in self._edges]
        openings = ["(-inf", *(f"[{end}" for end in ends)]
        return (f"{low}, {high})" for low, high in zip(openings, [*ends, "inf"], strict=True))

    def __len__(self) -> int:
        return len(self._edges) + 1

    def __eq__(self, other: object) -> bool:
        return self._edges == other._edges if isinstance(other, Bins) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._edges)

    def __repr__(self) -> str:
        return f"Bins({list(self._edges)!r})"


class Variable:
    """A name and its states."""

    __slots__ = ("_bins", "_readings", "name", "positions", "states")

    def __init__(self, name: Name, states: Iterable[Label]) -> None:
        if type(name) is not str:
            name = _plain(name)
            if not isinstance(name, Hashable) or is_missing(name):
                raise ModelError(f"a variable's name must be text or a number, not {name!r}")
        if not isinstance(states, list | tuple) and (
            isinstance(states, str | bytes | set | frozenset) or not isinstance(states, Iterable)
        ):
            raise ModelError(f"the states of {name!r} must be a list of labels, not {states!r}")
        labels = tuple(states)
        if not _PLAIN_TYPES.issuperset(map(type, labels)):
            labels = tuple(map(_plain, labels))
            for label in labels:
                if not isinstance(label, Hashable) or is_missing(label):
                    raise ModelError(f"{label!r} cannot be a state of {name!r}")
        self.name = name
        self.states = labels
        self.positions = {label: position for position, label in enumerate(labels)}
        if not labels:
            raise ModelError(f"{name!r} has no states")
        if len(self.positions) < len(labels):
            [(repeated, _)] = Counter(labels).most_common(1)
            raise ModelError(f"{name!r} has the state {repeated!r} more than once")

    @property
    def gap(self) -> int:
        """What a gap in the data stands for: the state for gaps if there is one, or else -1."""
        return len(self.states) - 1 if self.states[-1] == GAP_STATE else -1

    @property
    def bins(self) -> Bins | None:
        """The bins that the states spell, if they do."""
        if not (isinstance(first := self.states[0], str) and first.startswith("(-inf, ")):
            return None
        if not hasattr(self, "_bins"):
            self._bins = _spelled(self.states if self.gap < 0 else self.states[:-1])
        return self._bins

    def positions_of_numbers(self, values: NDArray[np.float64]) -> NDArray[np.int32]:
        """The bin of each number, and `gap` for NaN."""
        if self.bins is None:
            raise ModelError(f"{self.name!r} is not binned")
        if len(self.bins) > 32:
            positions = np.searchsorted(self.bins.edges, values, side="right").astype(np.int32)
        else:
            # Comparisons are vectorised, and a search's branches cannot be predicted.
            passed = np.zeros(len(values), dtype=np.int8)
            for edge in self.bins.edges:
                passed += (values >= edge).view(np.int8)
            positions = passed.astype(np.int32)
        np.putmask(positions, np.isnan(values), self.gap)
        return positions

    def match(self, label: object) -> int | None:
        """The state that equals a label; or else the one that reads the same, or a number's bin."""
        try:
            return self.positions[label]
        except (KeyError, TypeError):
            pass
        if is_missing(label):
            return self.gap if self.gap >= 0 else None
        if self.bins is not None and (number := number_in(label)) is not None:
            return bisect_right(self.bins.edges, number)
        alike = self._alike(label)
        return self.positions[alike[0]] if len(alike) == 1 else None

    def position(self, label: object) -> int:
        """As `match`, but an error that lists the states where there is none."""
        if (position := self.match(label)) is not None:
            return position
        if is_missing(label):
            advice = " Leave out a variable whose value is missing."
        elif alike := self._alike(label):
            advice = f" It could be any of {listing(alike)}."
        else:
            advice = " A number finds its bin." if self.bins else suggestion(label, self.states)
        raise NotFound(
            f"{label!r} is not a state of {self.name!r}; its states are "
            f"{listing(self.states, most=30)}.{advice}"
        )

    def _alike(self, label: object) -> list[Label]:
        if not hasattr(self, "_readings"):
            readings: dict[Hashable, list[Label]] = {}
            for state in self.states:
                readings.setdefault(reading(state), []).append(state)
            self._readings = readings
        return self._readings.get(reading(label), [])

    def positions_in(self, other: Variable) -> list[int]:
        """Where `other`, which must have the same states in any order, has each of these."""
        try:
            positions = [other.position(state) for state in self.states]
        except NotFound:
            positions = []
        if not len(set(positions)) == len(self.states) == len(other.states):
            raise ModelError(
                f"{self.name!r} has the states {listing(self.states)} in one place and "
                f"{listing(other.states)} in another"
            )
        return positions

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Variable):
            return NotImplemented
        return self.name == other.name and self.states == other.states

    def __hash__(self) -> int:
        return hash((self.name, self.states))

    def __reduce__(self) -> tuple[type[Variable], tuple[Name, tuple[Label, ...]]]:
        return Variable, (self.name, self.states)

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, {list(self.states)!r})"


def variable_of(name: str, labels: Iterable[Label] | None, count: int) -> Variable:
    """A variable with that many states, which by default are 0, 1, 2 and so on."""
    variable = Variable(name, range(count) if labels is None else labels)
    if len(variable.states) != count:
        raise ModelError(f"there are {len(variable.states):,} labels for {count:,} {name}s")
    return variable


def state_array(variable: Variable) -> NDArray[Any] | None:
    """The states as an array, or `None` if they are their own positions."""
    states = variable.states
    counted = set(map(type, states)) == {int} and states == tuple(range(len(states)))
    return None if counted else label_array(states)


def labelled(positions: NDArray[Any], labels: NDArray[Any] | None) -> NDArray[Any]:
    """The labels at those positions of a `state_array`."""
    return positions.astype(np.int64, copy=False) if labels is None else labels[positions]


def number_in(label: object) -> float | None:
    """The number that a label is, or reads as. A Boolean is none."""
    if isinstance(label, float | np.floating):
        return float(label)
    text = str(label).strip()
    if text in ("inf", "-inf") or isinstance(reading(text), numbers.Number):
        return float(text)
    return None


def _spelled(states: Sequence[Label]) -> Bins | None:
    try:
        bins = Bins([float(str(state)[1:].partition(",")[0]) for state in states[1:]])
    except ValueError:
        return None
    return bins if tuple(bins) == states else None


def _plain(label: Label) -> Label:
    """A NumPy scalar as the Python value that it stands for."""
    scalar = isinstance(label, np.number | np.bool_ | np.str_)
    return label.item() if scalar else label  # type: ignore[attr-defined]
