"""Nodes that may have continuous parents."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesuvius import _core
from bayesuvius.arrays import Floats, frozen, to_floats
from bayesuvius.data.axes import by_key, has_labels, holds_labels, in_order
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Label, Name, Names, is_missing, listing, several
from bayesuvius.nodes.node import Node
from bayesuvius.nodes.table import require_table, row_order
from bayesuvius.variable import Variable, number_in

Parameter: TypeAlias = ArrayLike | Mapping[Any, ArrayLike]


class Continuous(Variable):
    """A variable whose value is a real number."""

    __slots__ = ()

    def __init__(self, name: Name) -> None:
        super().__init__(name, [0])
        self.states, self.positions = (), {}

    def position(self, label: object) -> int:
        """It has no states to find."""
        raise ModelError(f"{self.name!r} is continuous, and this needs a variable with states")

    def value(self, seen: object) -> float:
        """The number that it is observed at, or set to."""
        value = seen if type(seen) is float else None if is_missing(seen) else number_in(seen)
        if value is None or not math.isfinite(value):
            advice = " Leave out a variable whose value is missing." * is_missing(seen)
            raise DataError(f"{self.name!r} needs a finite number, not {seen!r}.{advice}")
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Continuous, (self.name,)


class _Term(NamedTuple):
    """A parameter as it was given."""

    values: Floats
    keys: tuple[Any, ...] | None


class Mixed(Node):
    """Its parents are the discrete ones in `given`, and then the continuous `inputs`."""

    __slots__ = ("_given",)
    _given: tuple[Name, ...]

    @property
    def given(self) -> tuple[Name, ...]:
        """The discrete parents, whose states choose the parameters."""
        return self._given

    @property
    def inputs(self) -> tuple[Name, ...]:
        """The continuous parents."""
        return self._parents[len(self._given) :]

    @property
    def values(self) -> Floats:
        """There is no table."""
        raise ModelError(f"{self.name!r} is a {type(self).__name__} node, which has no table")


class Linear(Mixed):
    """A node that depends on a weighted sum of its inputs.

    Each parameter is one value; or an array with an axis for each of `given`; or a dict from their
    states (a tuple, if there are several) to values. A series, a frame or a factor is read by its
    labels.
    """

    __slots__ = ("_parameters", "_terms")
    # The parameters that come before the weights.
    _LEADING: tuple[str, ...] = ("intercept", "variance")

    def __init__(
        self,
        name: Name,
        states: Iterable[Label],
        leading: Sequence[Parameter],
        weights: Mapping[Any, Parameter] | None,
        given: Names,
    ) -> None:
        if weights is not None and not hasattr(weights, "items"):
            raise ModelError(f"the weights of {name!r} must be a dict from its parents to numbers")
        if isinstance(given, set | frozenset):
            raise ModelError(f"given= of {name!r} must be in an order: give a list, not a set")
        by_parent = {} if weights is None else dict(weights.items())
        self._given = tuple(several(given, ()))
        super().__init__(name, states, [*self._given, *by_parent])
        self._terms = [
            self._term(self._subject(index), value)
            for index, value in enumerate([*leading, *by_parent.values()])
        ]
        if "variance" in self._LEADING and _core.first_invalid(self._terms[1].values) is not None:
            raise ModelError(f"in {name!r}, the variance must not be negative")
        # Indexed by the given parents, then the term, and then as `_shape`.
        self._parameters: Floats | None = None if self._given else self._stacked([])

    def _shape(self) -> tuple[int, ...]:
        """That of one value of a parameter."""
        return ()

    def _term(self, subject: str, given: Any) -> _Term:
        if not isinstance(given, (float, int, np.ndarray)):
            given = self._unlabelled(subject, given)
        keyed = dict(given.items()) if hasattr(given, "items") else None
        values = to_floats(given if keyed is None else list(keyed.values()), subject)
        if not (np.isfinite(values).all() if values.ndim else math.isfinite(values)):
            raise ModelError(f"{subject} must be finite, not {given!r}")
        if keyed is not None and not self._given:
            raise ModelError(f"{subject} is a dict by states; name their variables with given=")
        return _Term(frozen(values), None if keyed is None else tuple(keyed))

    def _unlabelled(self, subject: str, given: Any) -> Any:
        """A series, a frame or a factor as a dict by the states of `given`, or as one value."""
        own = self._variable if self._shape() else None
        if isinstance(given, Mapping):
            return {key: self._one_value(subject, part, own) for key, part in given.items()}
        if has_labels(given) and np.ndim(given) > len(self._shape()):
            return by_key(given, self._given, subject, own)
        return self._one_value(subject, given, own)

    def _one_value(self, subject: str, given: Any, own: Variable | None) -> Any:
        """Only the node's own states are known yet, so only they can label a part."""
        if not holds_labels(given):
            return given
        if not has_labels(given):
            return [self._one_value(subject, part, own) for part in given]
        if np.ndim(given) > len(self._shape()):
            raise ModelError(f"{subject} is in labelled parts; join them into one series or frame")
        return in_order(given, [own], subject)

    def _stacked(self, given: Sequence[Variable]) -> Floats:
        sizes, shape = tuple(len(parent.states) for parent in given), self._shape()
        if given:
            require_table(self.name, [*sizes, len(self._terms), *shape])
        parameters = np.empty((*sizes, len(self._terms), *shape))
        by_term = parameters.transpose(len(sizes), *range(len(sizes)), *range(-len(shape), 0))
        for index, (values, keys) in enumerate(self._terms):
            if keys is not None:
                values = values[row_order(self.name, keys, given)].reshape(sizes + values.shape[1:])
            if values.shape not in ((), shape, sizes + shape):
                raise ModelError(
                    f"{self._subject(index)} has shape {values.shape}; with "
                    f"given={list(self._given)!r} it needs {sizes + shape or 'one number'}"
                )
            by_term[index] = values
        return frozen(parameters)

    def bind(self, parents: Sequence[Variable]) -> Self:
        """The node with each parameter laid out by the states of `given`."""
        for index, parent in enumerate(parents):
            if isinstance(parent, Continuous) == (index < len(self._given)):
                kind, place = (
                    ("continuous", "weights=") if not parent.states else ("discrete", "given=")
                )
                raise ModelError(
                    f"the {kind} parent {parent.name!r} of {self.name!r} belongs in {place}"
                )
        given = parents[: len(self._given)]
        sizes = tuple(len(parent.states) for parent in given)
        if self._parameters is not None and self._parameters.shape[: len(sizes)] == sizes:
            return self
        bound = copy(self)
        bound._lay_out(self._stacked(given))
        return bound

    def _lay_out(self, parameters: Floats) -> None:
        by_term = np.rollaxis(parameters, len(self._given))
        self._parameters = parameters
        self._terms = [_Term(by_term[index, ...], None) for index in range(len(by_term))]

    def _subject(self, index: int) -> str:
        """A parameter, for a message."""
        place = index - len(self._LEADING)
        noun = self._LEADING[index] if place < 0 else f"weight of {self.inputs[place]!r}"
        return f"in {self.name!r}, the {noun}"

    @property
    def intercept(self) -> Any:
        """A number, or a read-only array indexed by the states of `given`."""
        return self._parameter(0)

    @property
    def weights(self) -> dict[Name, Any]:
        """Each continuous parent's weight, laid out as the intercept."""
        first = len(self._LEADING)
        return {name: self._parameter(first + index) for index, name in enumerate(self.inputs)}

    def _lines(self) -> Floats:
        """The parameters, with one axis for all of `given`."""
        if self._parameters is None:
            raise ModelError(f"the parents' states are not known yet: use net[{self.name!r}]")
        return self._parameters.reshape(-1, len(self._terms), *self._shape())

    def _parameter(self, index: int) -> Any:
        values = self._lines()[:, index]
        assert self._parameters is not None
        values = values.reshape(self._parameters.shape[: len(self._given)] + self._shape())
        return values if values.ndim else float(values)

    def _mean(self, lines: NDArray[np.intp], inputs: Sequence[Floats]) -> Floats:
        """The intercept plus the weighted inputs, for each case, on the last axis."""
        terms = np.moveaxis(self._lines(), 0, -1)
        total: Floats = terms[0].take(lines, axis=-1)
        for weight, values in zip(terms[len(self._LEADING) :], inputs, strict=True):
            total = total + weight.take(lines, axis=-1) * values
        return total

    def _deviation(self, lines: NDArray[np.intp]) -> Floats:
        return np.sqrt(self._lines()[:, 1]).take(lines)

    def _value(self) -> Any:
        """What makes the node what it is."""
        terms = [(term.keys, term.values.tolist()) for term in self._terms]
        return (
            self._variable,
            self._parents,
            self._given,
            terms if self._given else self._lines().tolist(),
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Linear) or type(other) is not type(self):
            return NotImplemented
        return bool(self._value() == other._value())

    def __hash__(self) -> int:
        return hash((self._variable, self._parents))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} of {listing(self._parents) or 'no parents'}>"


class Choice(Mixed):
    """A discrete child of continuous parents."""

    __slots__ = ()

    @abstractmethod
    def log_probabilities(self, lines: NDArray[np.intp], inputs: Sequence[Floats]) -> Floats:
        """By state and case. `lines` numbers each case's combination of the states of `given`."""
