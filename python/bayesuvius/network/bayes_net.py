"""Bayesian networks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesuvius import _core
from bayesuvius._runtime import warn
from bayesuvius.arrays import Floats
from bayesuvius.errors import ModelError, NotFound, RescaledWarning
from bayesuvius.evidence import Evidence
from bayesuvius.factor import Factor, of
from bayesuvius.graph.graph import Edge, Graph, topological_order
from bayesuvius.inference import Model
from bayesuvius.inference.findings import Codebook, items_of
from bayesuvius.labels import Label, Name, listing, several, suggestion
from bayesuvius.nodes import Gaussian, Node, Table
from bayesuvius.nodes.linear import Continuous, Mixed
from bayesuvius.nodes.table import QUIET_MISS
from bayesuvius.variable import Variable

if TYPE_CHECKING:
    from bayesuvius.inference.messages import PearlMessages


class BayesNet(Model):
    """An immutable Bayesian network, from its nodes in any order.

    `undirected` lists the edges whose direction is not known, as in a learned network. `report`
    tells how the network was made; it is kept by pickling, and ignored by `==`.
    """

    __slots__ = ("_nodes", "_parts", "_report", "_undirected")

    def __init__(
        self, nodes: Iterable[Node], *, undirected: Iterable[Edge] = (), report: Any = None
    ) -> None:
        self._report = report
        given = list(nodes) if isinstance(nodes, Iterable) else [nodes]
        for node in given:
            if not isinstance(node, Node):
                raise ModelError(f"a network is a list of nodes such as bv.Table, not of {node!r}")
        variables = [node._variable for node in given]
        codebook = Codebook(variables)
        if len(codebook.numbers) < len(given):
            [(name, _)] = Counter(node.name for node in given).most_common(1)
            raise ModelError(f"two nodes are named {name!r}")
        families = [_parent_numbers(node, codebook.numbers) for node in given]
        arcs = [(parent, child) for child, parents in enumerate(families) for parent in parents]
        graph = _core.Graph(len(given), arcs, [], [])
        topological_order(graph, list(codebook.numbers))
        if mixed := not all(variable.states for variable in variables):
            _check_kinds(given, families)
        self._nodes = [
            node.bind([variables[parent] for parent in parents])
            for node, parents in zip(given, families, strict=True)
        ]
        self._undirected = _as_arcs(undirected, codebook, families)
        if mixed:
            self._become_mixed(codebook, graph)
        else:
            scopes, tables, steps = _engine_tables(self._nodes, families)
            self._compile(codebook, scopes, tables, directed=True, steps=steps)
        if off := [node.name for node in given if node._miss > QUIET_MISS]:
            message = f"rows that do not quite sum to 1 were rescaled in {listing(off, most=50)}"
            warn(message, RescaledWarning)

    def _become_mixed(self, codebook: Codebook, graph: _core.Graph) -> None:
        from bayesuvius.inference.continuous.parts import Parts
        from bayesuvius.network.mixed import MixedNet

        self._compile(Codebook([]), [], [], directed=True)
        self._codebook, self._names = codebook, tuple(codebook.numbers)
        self._parts = Parts(self._nodes, codebook, graph, BayesNet)
        self.__class__ = MixedNet

    @property
    def continuous(self) -> tuple[Name, ...]:
        """The names of the continuous variables."""
        return tuple(variable.name for variable in self._codebook.variables if not variable.states)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes, in the order declared."""
        return tuple(self._nodes)

    @property
    def undirected_edges(self) -> tuple[Edge, ...]:
        """The edges that could as well point the other way, each as (parent, child)."""
        return self._undirected

    @property
    def factors(self) -> tuple[Factor, ...]:
        """Each node's table as a factor, over its parents and then itself."""
        return tuple(
            of({name: self._variable(name) for name in (*node.parents, node.name)}, node.values)
            for node in self._nodes
        )

    @property
    def report(self) -> Any:
        """For a fitted network, how its data was read and how the fit went."""
        return self._report

    def update(self, data: Any, **options: Any) -> BayesNet:
        """The network with new rows taken in. `bv.learning.update` has the options."""
        from bayesuvius.learning import update

        return update(self, data, **options)

    def do(self, interventions: Mapping[Any, Label | Node]) -> BayesNet:
        """The network in which each of these variables is set to a value, or gets a new node.

        A node makes a soft intervention or, with parents, a policy.
        """
        self._require_decided(None, interventions, None, conditional=False)
        return self._intervened(interventions)

    def imagine(self, edge: Edge, value: Label | Node) -> BayesNet:
        """The network in which one child sees this value, or a new node, in place of a parent."""
        from bayesuvius.causal.operators import imagine

        return imagine(self, edge, value)

    def _intervened(self, interventions: Mapping[Any, Label | Node]) -> BayesNet:
        nodes = self._nodes.copy()
        for name, setting in items_of(interventions, "do"):
            nodes[self._codebook.number(name)] = _set_to(self._variable(name), setting)
        kept = [
            edge
            for edge in self._undirected
            if nodes[self._codebook.number(edge[1])] is self[edge[1]]
        ]
        return BayesNet(nodes, undirected=kept)

    def messages(self, evidence: Evidence = None) -> PearlMessages:
        """Pearl's π and λ messages, on a polytree."""
        from bayesuvius.inference.messages import PearlMessages

        return PearlMessages(self, evidence)

    def _make_graph(self) -> Graph:
        edges = [(parent, node.name) for node in self._nodes for parent in node.parents]
        return Graph(edges, nodes=list(self._names))

    def __getitem__(self, name: Name) -> Node:
        return self._nodes[self._codebook.number(name)]

    def __eq__(self, other: object) -> bool:
        """Whether the nodes are the same, in whatever order they were declared."""
        if not isinstance(other, BayesNet):
            return NotImplemented
        own, theirs = [
            ({n.name: n for n in net._nodes}, set(net._undirected)) for net in (self, other)
        ]
        return own == theirs

    __hash__ = Model.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(BayesNet, undirected=self._undirected, report=self._report), (self._nodes,)

    def __repr__(self) -> str:
        edges = sum(len(node.parents) for node in self._nodes)
        return (
            f"<BayesNet of {len(self):,} variables and {edges:,} edges: {listing(self._names, 8)}>"
        )


def _set_to(variable: Variable, setting: Label | Node) -> Node:
    if isinstance(setting, Node):
        if setting._variable != variable:
            raise ModelError(f"a new node for {variable.name!r} must keep its name and its states")
        return setting
    if isinstance(variable, Continuous):
        return Gaussian(variable.name, variable.value(setting), variance=0.0)
    certain = np.arange(len(variable.states)) == variable.position(setting)
    return Table(variable.name, variable.states, certain)


def _check_kinds(nodes: list[Node], families: list[list[int]]) -> None:
    for node, parents in zip(nodes, families, strict=True):
        for parent in () if isinstance(node, Mixed) else parents:
            if not nodes[parent]._variable.states:
                raise ModelError(
                    f"{node.name!r} has the continuous parent {nodes[parent].name!r}, so it must "
                    "be a bv.Softmax, Thresholds, Classification, Gaussian or Regression"
                )


def _parent_numbers(node: Node, numbers: Mapping[Name, int]) -> list[int]:
    try:
        return [numbers[parent] for parent in node._parents]
    except KeyError as error:
        [parent] = error.args
        hint = suggestion(parent, (name for name in numbers if name != node.name))
        raise NotFound(
            f"{node.name!r} has the parent {parent!r}, which is not a node.{hint}"
        ) from None


def _as_arcs(
    pairs: Iterable[Edge], codebook: Codebook, families: list[list[int]]
) -> tuple[Edge, ...]:
    arcs = set()
    for pair in pairs:
        if len(ends := several(pair, ())) != 2:
            raise ModelError(f"undirected= needs a list of pairs of names, and has {pair!r}")
        first, second = map(codebook.number, ends)
        if first not in families[second] and second not in families[first]:
            raise ModelError(f"undirected= has {pair!r}, which is not an edge of the network")
        arcs.add((first, second) if first in families[second] else (second, first))
    variables = codebook.variables
    return tuple((variables[parent].name, variables[child].name) for parent, child in sorted(arcs))


def _engine_tables(
    nodes: list[Node], families: list[list[int]]
) -> tuple[list[list[int]], list[Floats], list[Name]]:
    """Scopes and tables, and names for the steps of chains, which are numbered after the nodes."""
    scopes = [[*parents, child] for child, parents in enumerate(families)]
    chains = [node.tables() for node in nodes]
    tables, steps = [links[-1] for links in chains], list[Name]()
    for child, links in enumerate(chains):
        if len(links) > 1:
            carried: list[int] = []
            for parent, link in zip(families[child], links[:-1], strict=False):
                scopes.append([*carried, parent, len(tables)])
                carried = [len(tables)]
                tables.append(link)
                steps.append(f"{nodes[child].name} after {nodes[parent].name}")
            scopes[child] = [*carried, families[child][-1], child]
    return scopes, tables, steps
