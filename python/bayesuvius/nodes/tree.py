"""A node whose table is a decision tree."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from bayesuvius.arrays import frozen, to_floats
from bayesuvius.data.axes import over_states
from bayesuvius.errors import ModelError, NotFound
from bayesuvius.labels import Label, Name, Names, find, listing, reading
from bayesuvius.nodes.node import Node
from bayesuvius.nodes.table import Table, empty_table, tabulated
from bayesuvius.variable import Variable


@dataclass(frozen=True)
class AtMost:
    """As a branch, the states that are numbers up to `threshold`."""

    threshold: float


class _Fork(NamedTuple):
    parent: Name
    # Each branch's key, and a further fork or the number of a leaf.
    branches: list[tuple[Any, _Fork | int]]


class Tree(Node):
    """P(name | parents), where many combinations of the parents' states share a row.

    `tree` is a row of probabilities, or `{parent: {branch: tree, ...}}`. A branch is a state, a
    tuple of states, or `...` for all the rest. The parents are by default those asked about, in the
    order of their first mention. The network keeps the resulting `Table`.
    """

    __slots__ = ("_leaves", "_root")

    def __init__(
        self, name: Name, states: Iterable[Label], tree: Any, parents: Names = None
    ) -> None:
        variable, rows = Variable(name, states), []
        asked: dict[Name, None] = {}

        def parse(part: Any) -> _Fork | int:
            if not isinstance(part, Mapping):
                rows.append(row := over_states(part, [variable], f"a leaf of {name!r}"))
                if row.shape != (len(variable.states),):
                    raise ModelError(
                        f"a leaf of {name!r} needs a probability for each of "
                        f"{listing(variable.states)}, not {part!r}"
                    )
                return len(rows) - 1
            if len(part) != 1 or not isinstance(branches := next(iter(part.values())), Mapping):
                raise ModelError(
                    f"a fork in the tree of {name!r} must be {{parent: {{state: ...}}}}, "
                    f"with one parent; got the keys {listing(part)}"
                )
            asked[parent := next(iter(part))] = None
            return _Fork(parent, [(key, parse(below)) for key, below in branches.items()])

        self._root = parse(tree)
        super().__init__(name, variable.states, list(asked) if parents is None else parents)
        for parent in asked:
            find(parent, dict.fromkeys(self._parents, 0), f"the node {name!r}", "parent")
        leaves = Table(
            name, variable.states, np.reshape(rows, (-1, len(variable.states))), ["leaf"]
        )
        self._leaves, self._miss = leaves.values, leaves._miss

    def bind(self, parents: Sequence[Variable]) -> Table:
        """The full table."""
        parent_states = tuple(parent.states for parent in parents)
        values = empty_table(self.name, [*map(len, parent_states), len(self.states)])
        axes = {parent.name: axis for axis, parent in enumerate(parents)}
        pending = [(self._root, [list(range(len(states))) for states in parent_states])]
        while pending:
            part, open_states = pending.pop()
            if isinstance(part, int):
                values[np.ix_(*open_states)] = self._leaves[part]
                continue
            axis = find(part.parent, axes, f"the node {self.name!r}", "parent")
            for below, own in self._branches(part, parents[axis], open_states[axis]):
                pending.append((below, [*open_states[:axis], own, *open_states[axis + 1 :]]))
        return tabulated(self._variable, self._parents, parent_states, frozen(values))

    def _branches(
        self, fork: _Fork, parent: Variable, open_states: list[int]
    ) -> list[tuple[_Fork | int, list[int]]]:
        """Each branch that can be reached, with those of the parent's states that take it."""
        taken: dict[int, int] = {}
        rest = None
        for number, (key, _) in enumerate(fork.branches):
            if key is ...:
                rest = number
                continue
            try:
                positions = _positions(key, parent)
            except NotFound as error:
                raise NotFound(f"in the tree of {self.name!r}, {error}") from None
            for position in positions:
                if taken.setdefault(position, number) != number:
                    state = f"{parent.name}={parent.states[position]!r}"
                    raise ModelError(f"the tree of {self.name!r} has two branches for {state}")
        members: dict[int, list[int]] = {}
        for position in open_states:
            if (branch := taken.get(position, rest)) is None:
                state = f"{parent.name}={parent.states[position]!r}"
                raise ModelError(f"the tree of {self.name!r} has no branch for {state}")
            members.setdefault(branch, []).append(position)
        return [(fork.branches[number][1], own) for number, own in members.items()]

    def __repr__(self) -> str:
        return f"<{self._title()} with {len(self._leaves):,} leaves>"


def _positions(key: Any, parent: Variable) -> list[int]:
    if isinstance(key, AtMost):
        values: list[Any] = [
            x if isinstance(x, numbers.Real) else reading(x) for x in parent.states
        ]
        if not all(isinstance(value, numbers.Real | Decimal) for value in values):
            raise NotFound(
                f"{parent.name!r} is compared with {key.threshold:g}, "
                f"but its states are not numbers: {listing(parent.states)}"
            )
        sizes = to_floats(values, f"the states of {parent.name!r}").tolist()
        return [position for position, size in enumerate(sizes) if size <= key.threshold]
    several = isinstance(key, tuple | frozenset) and key not in parent.positions
    return [parent.position(label) for label in (key if several else [key])]
