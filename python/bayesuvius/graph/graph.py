"""The graph itself, and the questions that need only a search."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from bayesuvius import _core
from bayesuvius.display import Drawable
from bayesuvius.errors import ModelError
from bayesuvius.files import Saveable
from bayesuvius.graph.listing import minimal_separators
from bayesuvius.graph.paths import Path, path_of
from bayesuvius.labels import Name, Names, find, listing, printable, several

if TYPE_CHECKING:
    import networkx as nx

    from bayesuvius.graph.equivalence import Comparison

Edge: TypeAlias = tuple[Name, Name]
Edges: TypeAlias = Iterable[Sequence[Any]]

_EDGES_SHOWN = 20


class Graph(Drawable, Saveable):
    """An immutable graph with no directed cycle.

    `edges` are (parent, child) pairs. An undirected edge is one whose direction is unknown, or an
    edge of a Markov network; a bidirected edge is a hidden common cause. `hidden` names the nodes
    that are not observed. Nodes come in the order of `nodes`, and then of first mention.
    """

    __slots__ = ("_core", "_dag", "_edges", "_hidden", "_index", "_nodes", "_order", "_unseen")

    def __init__(
        self,
        edges: Edges = (),
        *,
        nodes: Names = (),
        undirected: Edges = (),
        bidirected: Edges = (),
        hidden: Names = (),
    ) -> None:
        index: dict[Name, int] = {}
        try:
            for node in several(_in_order(nodes), ()):
                index.setdefault(node, len(index))
            numbered = [
                _numbered(pairs, index, symmetric=kind > 0)
                for kind, pairs in enumerate((edges, undirected, bidirected))
            ]
        except TypeError as error:
            raise ModelError(
                f"a graph needs lists of names and of pairs of names: {error}"
            ) from None
        self._index = index
        self._nodes = names = tuple(index)
        self._edges = tuple(tuple((names[a], names[b]) for a, b in pairs) for pairs in numbered)
        self._unseen = self._numbers(hidden)
        self._hidden = self._named(self._unseen)
        self._dag: Graph | None = None
        directed = set(numbered[0]) if numbered[1] else set()
        for a, b in numbered[1]:
            if (a, b) in directed or (b, a) in directed:
                raise ModelError(
                    f"{names[a]!r} and {names[b]!r} have a directed and an undirected edge"
                )
        self._core = _core.Graph(len(names), *numbered)
        self._order = topological_order(self._core, names)

    @classmethod
    def parse(cls, text: str) -> Graph:
        """A graph from DAGitty's syntax, such as `"z -> x -> y; x <-> y; z [latent]"`."""
        from bayesuvius.graph.dagitty import read

        nodes, edges, roles = read(text)
        return restore(nodes, edges, roles["latent"])

    def to_dagitty(self) -> str:
        """The inverse of `parse`. Names become text."""
        from bayesuvius.graph.dagitty import write

        return write(self._nodes, self._edges, {"latent": self._hidden})

    @property
    def nodes(self) -> tuple[Name, ...]:
        """Every node."""
        return self._nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The directed edges, as (parent, child)."""
        return self._edges[0]

    @property
    def undirected_edges(self) -> tuple[Edge, ...]:
        """Each undirected edge, once."""
        return self._edges[1]

    @property
    def bidirected_edges(self) -> tuple[Edge, ...]:
        """Each bidirected edge, once."""
        return self._edges[2]

    @property
    def hidden(self) -> frozenset[Name]:
        """The nodes that are not observed."""
        return self._hidden

    def parents(self, node: Name) -> tuple[Name, ...]:
        """The nodes with an arrow into this one, in the order of the edges."""
        return self._related(node, "parent")

    def children(self, node: Name) -> tuple[Name, ...]:
        """The nodes that this one has an arrow into."""
        return self._related(node, "child")

    def neighbours(self, node: Name) -> tuple[Name, ...]:
        """The nodes joined to this one by an undirected edge."""
        return self._related(node, "neighbour")

    def spouses(self, node: Name) -> tuple[Name, ...]:
        """The nodes joined to this one by a bidirected edge."""
        return self._related(node, "spouse")

    def ancestors(self, nodes: Names) -> frozenset[Name]:
        """The nodes with a directed path to any of these, apart from these."""
        starts = self._numbers(nodes)
        return self._named(self._core.closure(starts, "parent")) - self._named(starts)

    def descendants(self, nodes: Names) -> frozenset[Name]:
        """The nodes with a directed path from any of these, apart from these."""
        starts = self._numbers(nodes)
        return self._named(self._core.closure(starts, "child")) - self._named(starts)

    def topological_order(self) -> tuple[Name, ...]:
        """Every node, with parents before their children."""
        return tuple(self._nodes[number] for number in self._order)

    def d_separated(self, first: Names, second: Names, *, given: Names = ()) -> bool:
        """Whether `given` blocks every path between two nodes, or two sets of nodes.

        With bidirected edges this is m-separation, and on an undirected graph plain separation.
        A CPDAG answers as each of its DAGs does.
        """
        return self._core.open_path(*self._disjoint(first, second, given)) is None

    def open_path(self, first: Names, second: Names, *, given: Names = ()) -> Path | None:
        """The reason why two sets are not separated: a path that `given` leaves open."""
        steps = self._core.open_path(*self._disjoint(first, second, given))
        return None if steps is None else path_of(steps, self._nodes)

    def minimal_separator(
        self, first: Names, second: Names, *, include: Names = (), exclude: Names = ()
    ) -> frozenset[Name] | None:
        """Observed nodes that separate two sets, with none to spare apart from `include`.

        It is `None` if no set without `exclude` separates them.
        """
        return next(self.minimal_separators(first, second, include=include, exclude=exclude), None)

    def minimal_separators(
        self, first: Names, second: Names, *, include: Names = (), exclude: Names = ()
    ) -> Iterator[frozenset[Name]]:
        """Every such set, one at a time."""
        starts, ends, kept, barred = self._disjoint(first, second, include, exclude)
        task = _core.causal.Separation(self._core, "separation", starts, ends, self._unseen)
        return map(self._named, minimal_separators(task, kept, barred))

    def markov_blanket(self, node: Name) -> frozenset[Name]:
        """The smallest set that separates a node from all the others.

        In a DAG that is its parents, its children, and their other parents.
        """
        own, related = find(node, self._index, "the graph"), self._core.related
        children = related(own, "child")
        members = self._core.closure([own, *children], "spouse")
        heads = members + self._core.closure(children, "neighbour")
        parents = [parent for head in heads for parent in related(head, "parent")]
        return self._named([*members, *parents, *related(own, "neighbour")]) - self._named([own])

    def moralize(self) -> Graph:
        """The undirected graph that joins each node to its Markov blanket."""
        index = self._index
        pairs = [
            (node, other)
            for node in self._nodes
            for other in sorted(self.markov_blanket(node), key=index.__getitem__)
            if index[node] < index[other]
        ]
        return Graph(nodes=list(self._nodes), undirected=pairs, hidden=self._hidden)

    def cut(self, *, incoming: Names = (), outgoing: Names = ()) -> Graph:
        """The graph without the arrowheads at `incoming`, and the arrows out of `outgoing`."""
        heads, tails = self._named(self._numbers(incoming)), self._named(self._numbers(outgoing))
        self._require_directed("cutting edges", heads | tails)
        directed = [(a, b) for a, b in self.edges if a not in tails and b not in heads]
        bidirected = [pair for pair in self.bidirected_edges if heads.isdisjoint(pair)]
        return restore(self._nodes, (directed, self.undirected_edges, bidirected), self._hidden)

    def latent_projection(self) -> Graph:
        """The graph over the observed nodes, with an edge for each path through hidden ones.

        It has the same separations and the same identifiable effects.
        """
        if not self._hidden:
            return self
        self._require_directed("a latent projection")
        names = self._nodes
        directed, bidirected = (
            [(names[a], names[b]) for a, b in pairs]
            for pairs in self._core.projection(self._unseen)
        )
        observed = [name for name in names if name not in self._hidden]
        return Graph(directed, nodes=observed, bidirected=bidirected)

    def cpdag(self) -> Graph:
        """The equivalence class: an edge is directed only if all equivalent DAGs agree on it."""
        from bayesuvius.graph.equivalence import cpdag

        return cpdag(self)

    def to_dag(self) -> Graph:
        """A DAG that keeps the arrows, and directs the other edges with no new v-structure."""
        if not self.undirected_edges:
            return self
        if self._dag is None:
            from bayesuvius.graph.equivalence import to_dag

            self._dag = to_dag(self)
        return self._dag

    def orient(self) -> Graph:
        """The graph with every edge directed that its arrows decide, by Meek's rules."""
        from bayesuvius.graph.equivalence import orient

        return orient(self)

    def v_structures(self) -> tuple[tuple[Name, Name, Name], ...]:
        """Each `(a, collider, b)` with `a -> collider <- b` and no edge between `a` and `b`."""
        from bayesuvius.graph.equivalence import v_structures

        return v_structures(self)

    def markov_equivalent(self, other: Graph) -> bool:
        """Whether two graphs have the same nodes and imply the same independences."""
        from bayesuvius.graph.equivalence import markov_equivalent

        return markov_equivalent(self, other)

    def compare(self, truth: Graph) -> Comparison:
        """The distance, precision and recall of this graph's CPDAG, and the wrong edges."""
        from bayesuvius.graph.equivalence import compare

        return compare(self, truth)

    def to_networkx(self) -> nx.Graph[Name]:
        """A `DiGraph`; a `Graph` if every edge is undirected; a `MultiDiGraph` for a mixture.

        In a `MultiDiGraph` each edge has a `kind`. Hidden nodes have `hidden=True`.
        """
        from bayesuvius.graph.exchange import to_networkx

        return to_networkx(self._nodes, self._edges, self._hidden)

    @classmethod
    def from_networkx(cls, graph: nx.Graph[Any]) -> Graph:
        """The inverse of `to_networkx`, for any networkx graph."""
        from bayesuvius.graph.exchange import from_networkx

        return restore(*from_networkx(graph))

    def _numbers(self, names: Names) -> list[int]:
        if isinstance(names, set | frozenset) and self._index.keys() >= names:
            return sorted(map(self._index.__getitem__, names))
        return [find(name, self._index, "the graph") for name in several(names, self._index)]

    def _disjoint(self, *sets: Names) -> list[list[int]]:
        """Each set's numbers, once each."""
        numbered = [list(dict.fromkeys(self._numbers(names))) for names in sets]
        seen: set[int] = set()
        for numbers in numbered:
            if not seen.isdisjoint(numbers):
                shared = listing([self._nodes[number] for number in numbers if number in seen])
                raise ModelError(f"the sets in a question must not overlap, as they do in {shared}")
            seen.update(numbers)
        return numbered

    def _require_directed(self, purpose: str, nodes: frozenset[Name] | None = None) -> None:
        """Refuse undirected edges: any, or those at these nodes."""
        pairs = [e for e in self.undirected_edges if nodes is None or not nodes.isdisjoint(e)]
        if pairs:
            raise ModelError(
                f"{purpose} needs the direction of the edges {listing(pairs)}; "
                "direct them, or accept one DAG with graph.to_dag()"
            )

    def _named(self, numbers: Iterable[int]) -> frozenset[Name]:
        return frozenset(map(self._nodes.__getitem__, numbers))

    def _related(self, node: Name, kind: str) -> tuple[Name, ...]:
        numbers = self._core.related(find(node, self._index, "the graph"), kind)
        return tuple(map(self._nodes.__getitem__, numbers))

    def _value(self) -> tuple[frozenset[Any], ...]:
        symmetric = (frozenset(map(frozenset, pairs)) for pairs in self._edges[1:])
        return frozenset(self._nodes), self._hidden, frozenset(self.edges), *symmetric

    def __contains__(self, node: object) -> bool:
        try:
            return node in self._index
        except TypeError:
            return False

    def __iter__(self) -> Iterator[Name]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __eq__(self, other: object) -> bool:
        return self._value() == other._value() if isinstance(other, Graph) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value())

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._nodes, self._edges, self._hidden)

    def __repr__(self) -> str:
        links = [
            f"{printable(a)} {arrow} {printable(b)}"
            for arrow, pairs in zip(("->", "--", "<->"), self._edges, strict=True)
            for a, b in pairs[:_EDGES_SHOWN]
        ]
        count = sum(map(len, self._edges))
        shown = "; ".join(links[:_EDGES_SHOWN] + ["..."] * (count > _EDGES_SHOWN))
        return f"<Graph of {len(self):,} nodes and {count:,} edges{': ' * (count > 0)}{shown}>"


def topological_order(graph: _core.Graph, names: Sequence[Name]) -> list[int]:
    """The nodes' numbers with parents first, or an error that shows a cycle."""
    order, cycle = graph.order_or_cycle()
    if cycle:
        path = [printable(names[number]) for number in (*cycle, cycle[0])]
        shown = path if len(path) <= 40 else [*path[:20], "...", *path[-20:]]
        raise ModelError(f"the graph has a cycle: {' -> '.join(shown)}")
    return order


def restore(nodes: Iterable[Name], edges: Sequence[Edges], hidden: Iterable[Name]) -> Graph:
    """A graph from its nodes, its edges of each kind, and its hidden nodes."""
    directed, undirected, bidirected = edges
    return Graph(
        directed,
        nodes=list(nodes),
        undirected=undirected,
        bidirected=bidirected,
        hidden=list(hidden),
    )


def _in_order(items: Any) -> Any:
    """A set's own order would change with the hash seed."""
    return sorted(items, key=repr) if isinstance(items, set | frozenset) else items


def _numbered(pairs: Edges, index: dict[Name, int], *, symmetric: bool) -> list[tuple[int, int]]:
    """Each edge once, as numbers. New nodes are added to the index."""
    edges: dict[tuple[int, int], None] = {}
    for pair in _in_order(pairs):
        if isinstance(pair, str) or len(pair) != 2:
            raise ModelError(f"an edge must be a pair of nodes, not {pair!r}")
        first, second = _in_order(pair) if symmetric else (pair[0], pair[1])
        a, b = index.setdefault(first, len(index)), index.setdefault(second, len(index))
        if symmetric and a == b:
            raise ModelError(f"an edge joins {first!r} to itself")
        if not symmetric or (b, a) not in edges:
            edges[a, b] = None
    return list(edges)
