"""What every node has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from bayesuvius.arrays import Floats, aligned, frozen
from bayesuvius.errors import ModelError
from bayesuvius.labels import Label, Name, Names, several
from bayesuvius.variable import Variable


def ordered_parents(name: Name, parents: Names) -> tuple[Name, ...]:
    """One name, or different names in an order."""
    if isinstance(parents, set | frozenset):
        raise ModelError(f"the parents of {name!r} must be in an order: give a list, not a set")
    ordered = tuple(parents if type(parents) is list else several(parents, ()))
    try:
        distinct = len(set(ordered)) == len(ordered)
    except TypeError:
        distinct = False
    if not distinct:
        raise ModelError(f"the parents of {name!r} must be different names, not {parents!r}")
    return ordered


class Family:
    """A variable and its parents."""

    __slots__ = ("_parents", "_variable")
    _variable: Variable
    _parents: tuple[Name, ...]

    @property
    def name(self) -> Name:
        """The variable's name."""
        return self._variable.name

    @property
    def states(self) -> tuple[Label, ...]:
        """The variable's labels."""
        return self._variable.states

    @property
    def parents(self) -> tuple[Name, ...]:
        """The parents' names, in the order given."""
        return self._parents


class Node(Family, ABC):
    """A variable, its parents, and how it depends on them."""

    __slots__ = ("_miss",)

    def __init__(self, name: Name, states: Iterable[Label], parents: Names) -> None:
        self._variable, self._parents = Variable(name, states), ordered_parents(name, parents)
        # The furthest that a row, as given, was from a sum of one.
        self._miss = 0.0

    @abstractmethod
    def bind(self, parents: Sequence[Variable]) -> Node:
        """The node as a network holds it, checked against its parents' states."""

    @property
    def values(self) -> Floats:
        """The probabilities, as a read-only array indexed `[parent 1, ..., parent n, child]`."""
        raise ModelError(f"{self.name!r} has no table yet: use net[{self.name!r}].values")

    def tables(self) -> list[Floats]:
        """What the engine holds for a bound node: its table, or a chain of smaller ones."""
        return [self.values]

    def __copy__(self) -> Self:
        """Several times as fast as going through the state for pickling."""
        twin = object.__new__(type(self))
        for slot, value in self.__getstate__()[1].items():  # type: ignore[index]
            setattr(twin, slot, value)
        return twin

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Pickling makes arrays writeable."""
        for slot, value in state[1].items():
            if isinstance(value, np.ndarray):
                value = frozen(aligned(value))
            elif isinstance(value, list) and value and isinstance(value[0], np.ndarray):
                value = list(map(frozen, aligned(value)))
            setattr(self, slot, value)

    def _title(self) -> str:
        given = f" | {', '.join(map(str, self._parents))}" if self._parents else ""
        return f"{type(self).__name__} P({self.name}{given})"


def describe_row(parents: Sequence[Name], states: Iterable[Hashable]) -> str:
    """Parents with their states, for a message."""
    return ", ".join(f"{name}={state!r}" for name, state in zip(parents, states, strict=True))
