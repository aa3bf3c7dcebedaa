"""Interventions on a network's edges, and the nodes that rewiring a network needs."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from bayesuvius.arrays import Floats, frozen
from bayesuvius.errors import ModelError, NotIdentifiable
from bayesuvius.graph.ambiguity import describe_undecided
from bayesuvius.graph.graph import Edge
from bayesuvius.labels import Label, Name, listing
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Node
from bayesuvius.nodes.chain import Chain
from bayesuvius.nodes.linear import Continuous, Linear
from bayesuvius.nodes.table import tabulated
from bayesuvius.variable import Variable


class Rewired(Chain):
    """A wide node's chain of tables, under other names or with other tables."""

    __slots__ = ()

    def __init__(self, variable: Variable, parents: Sequence[Name], links: list[Floats]) -> None:
        super().__init__(variable.name, variable.states, list(parents))
        self._links = links

    def _steps(self, parents: Sequence[Variable]) -> tuple[Floats, list[Floats]]:
        first, *later = self.tables()
        return np.ones(1), [first[None], *later]

    def _parameters(self) -> Any:
        return [link.tolist() for link in self.tables()]


def node_of(variable: Variable, parents: Sequence[Name], tables: list[Floats]) -> Node:
    """A node from what the engine holds for one."""
    links = [frozen(np.array(table, dtype=np.float64, order="C")) for table in tables]
    if len(links) > 1:
        return Rewired(variable, parents, links)
    return tabulated(variable, tuple(parents), (), links[0])


def constant(variable: Variable, label: Label, name: Name) -> Node:
    """A root that is certain to be in one of a variable's states."""
    certain = np.arange(len(variable.states)) == variable.position(label)
    return node_of(Variable(name, variable.states), [], [certain.astype(np.float64)])


def imagine(net: BayesNet, edge: Edge, value: Any) -> BayesNet:
    """`BayesNet.imagine`."""
    if isinstance(edge, str) or not isinstance(edge, Sequence) or len(edge) != 2:
        raise ModelError(f"an edge is a pair (parent, child), not {edge!r}")
    cause, child = net._variable(edge[0]), net[edge[1]]
    if cause.name not in child.parents:
        raise ModelError(
            f"{cause.name!r} is not a parent of {child.name!r}, which has "
            f"{listing(child.parents) or 'none'}"
        )
    if edges := [pair for pair in net.undirected_edges if child.name in pair]:
        raise NotIdentifiable(describe_undecided(edges))
    parents, place, added = list(child.parents), child.parents.index(cause.name), []
    if isinstance(value, Node):
        if value.name in net or value._variable.states != cause.states:
            raise ModelError(
                f"the node that stands in for {cause.name!r} needs a new name and the same states"
            )
        parents[place], added = value.name, [value]
    else:
        del parents[place]
    if isinstance(child, Linear):
        changed = _linear_with(child, parents, place, cause, value)
    else:
        tables = child.tables()
        tables = tables if added else _without_parent(tables, place, cause.position(value))
        changed = node_of(child._variable, parents, tables)
    nodes = [changed if node is child else node for node in net.nodes]
    return BayesNet(nodes + added, undirected=net.undirected_edges)


def _without_parent(tables: list[Floats], place: int, state: int) -> list[Floats]:
    if len(tables) == 1:
        return [np.asarray(tables[0].take(state, axis=place))]
    step = tables[place][..., state, :]
    if place == 0:
        return [np.tensordot(step, tables[1], 1), *tables[2:]]
    return [*tables[: place - 1], tables[place - 1] @ step, *tables[place + 1 :]]


def _linear_with(
    node: Linear, parents: list[Name], place: int, cause: Variable, value: Any
) -> Node:
    given = len(node.given)
    values = [np.asarray(node._parameter(index)) for index in range(len(node._terms))]
    if isinstance(cause, Continuous) and not isinstance(value, Node):
        index = len(node._LEADING) + place - given
        values[0] = values[0] + values.pop(index) * cause.value(value)
    elif not isinstance(value, Node):
        values, given = [own.take(cause.position(value), axis=place) for own in values], given - 1
    changed = copy(node)
    changed._parents, changed._given = tuple(parents), tuple(parents[:given])
    changed._lay_out(frozen(np.stack(values, axis=given)))
    return changed
