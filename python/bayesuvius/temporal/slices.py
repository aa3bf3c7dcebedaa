"""A dynamic network's nodes, checked and arranged into the tables of each step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.errors import ModelError
from bayesuvius.labels import Name, listing
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Node, Table
from bayesuvius.nodes.linear import Continuous
from bayesuvius.nodes.table import tabulated
from bayesuvius.variable import Variable

_LONGEST_LAG = 1000


class Family(NamedTuple):
    """A bound node, and each of its parents as a variable and how many steps back it is."""

    node: Node
    parents: tuple[tuple[Name, int], ...]

    @property
    def lag(self) -> int:
        """The first step at which all the parents exist."""
        return max((lag for _, lag in self.parents), default=0)


class Slices:
    """At each step a variable follows its node with the longest lag that the past allows."""

    def __init__(self, first: Iterable[Node], transition: Iterable[Node]) -> None:
        given = [_nodes(first), _nodes(transition)]
        self.first_count, nodes = len(given[0]), given[0] + given[1]
        self.variables: dict[Name, Variable] = {}
        for node in nodes:
            if self.variables.setdefault(node.name, node._variable) != node._variable:
                raise ModelError(
                    f"{node.name!r} has the states {listing(self.variables[node.name].states)} in "
                    f"one node and {listing(node.states)} in another"
                )
        if not nodes:
            raise ModelError("a dynamic network needs some nodes")
        self.families = [
            Family(n, tuple(split(p, self.variables) for p in n.parents)) for n in nodes
        ]
        # A node of the transition slice with no lag applies from step 1, if step 0 has its own.
        own_first, starts = {node.name for node in given[0]}, dict[Any, Any]()
        for number, family in enumerate(self.families):
            name, later = family.node.name, number >= self.first_count
            if family.lag and not later:
                raise ModelError(
                    f"in the first slice, {name!r} can have no parent from an earlier step"
                )
            start = max(family.lag, int(later and name in own_first))
            if starts.setdefault((start, name), number) != number:
                raise ModelError(f"two nodes for {name!r} would both apply from step {start}")
        self.stages: list[list[int]] = []
        current: dict[Name, int] = {}
        for step in range(max(start for start, _ in starts) + 1):
            current |= {name: number for (start, name), number in starts.items() if start == step}
            if absent := [name for name in self.variables if name not in current]:
                raise ModelError(f"the first slice has no node for {listing(absent)}")
            changed = any(start == step for start, _ in starts)
            self.stages.append(self._bind(current) if changed else self.stages[-1])

    def _bind(self, current: Mapping[Name, int]) -> list[int]:
        """Checks one step's nodes as a network, and gives their numbers, parents first."""
        families = [self.families[number] for number in current.values()]
        past = {
            parent: self.variables[name].states
            for family in families
            for parent, (name, lag) in zip(family.node.parents, family.parents, strict=True)
            if lag
        }
        roots = [
            Table(name, states, np.full(len(states), 1 / len(states)))
            for name, states in past.items()
        ]
        net = BayesNet([*roots, *(family.node for family in families)])
        for name, number in current.items():
            self.families[number] = self.families[number]._replace(node=net[name])
        return [current[name] for name in net.graph.topological_order() if name in current]

    def tables(self) -> list[tuple[list[int], Floats]]:
        """Each family's scope, as the core numbers it, and its table."""
        numbers = {name: number for number, name in enumerate(self.variables)}
        return [
            (
                [lag * len(numbers) + numbers[name] for name, lag in (*parents, (node.name, 0))],
                node.values,
            )
            for node, parents in self.families
        ]

    def table(self, number: int, values: Floats, step: int | None = None) -> Table:
        """A family with these values; with a `step`, under the names of the unrolled network."""
        node, parents = self.families[number]
        states = tuple(self.variables[name].states for name, _ in parents)
        if step is None:
            return tabulated(node._variable, node.parents, states, values)
        names = tuple((name, step - lag) for name, lag in parents)
        return tabulated(Variable((node.name, step), node.states), names, states, values)


def split(parent: Any, variables: Mapping[Name, Any]) -> tuple[Name, int]:
    """A parent's variable and lag: `("rain", -1)` is one step back."""
    if parent in variables or not (isinstance(parent, tuple) and len(parent) == 2):
        return parent, 0
    name, offset = parent
    if (
        name not in variables
        or not isinstance(offset, int | np.integer)
        or not 0 < -offset <= _LONGEST_LAG
    ):
        raise ModelError(
            f"the parent {parent!r} must be a variable, or a pair of one and a step from -1 to "
            f"-{_LONGEST_LAG}; the variables are {listing(variables)}"
        )
    return name, -int(offset)


def _nodes(given: Iterable[Node]) -> list[Node]:
    nodes = given.nodes if isinstance(given, BayesNet) else given
    listed = list(nodes) if isinstance(nodes, Iterable) else [nodes]
    for node in listed:
        if not isinstance(node, Node) or isinstance(node._variable, Continuous):
            raise ModelError(
                f"a slice is a list of discrete nodes such as bv.Table, not of {node!r}"
            )
    return listed
