"""How sure each edge is: the bootstrap (Friedman, Goldszmidt and Wyner, 1999)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from bayesuvius import display
from bayesuvius._core.learn import equivalent
from bayesuvius._runtime import configure, map_on
from bayesuvius.data import Coded, new_frame
from bayesuvius.graph import Graph
from bayesuvius.graph.graph import Edge
from bayesuvius.labels import Name, find, printable
from bayesuvius.learning.dataset import Dataset
from bayesuvius.learning.structure.methods import Method
from bayesuvius.learning.structure.search import Found, StructureOptions, graph_from, prepare, run
from bayesuvius.options import probability, whole

_EDGES_SHOWN = 20
_SURE = 2 / 3
_CELLS_IN_A_BATCH = 20_000_000


class EdgeStrengths(display.Drawable, Mapping[Edge, float]):
    """The share of resamples that join each pair, strongest first and in the likelier direction.

    Any two nodes can be looked up, in either order.
    """

    def __init__(self, method: Method, graphs: Sequence[Found]) -> None:
        self.nodes, self.replicates = method.names, len(graphs)
        self._index = {name: number for number, name in enumerate(self.nodes)}
        self._knowledge = method.knowledge
        # An undirected edge is half a vote for each direction.
        self._halves: Counter[tuple[int, int]] = Counter()
        for directed, undirected in graphs:
            self._halves.update([*directed, *directed, *undirected])
            self._halves.update((b, a) for a, b in undirected)
        halves, required = self._halves, set(method.knowledge.required)
        likelier = [(a, b) for a, b in halves if (halves[a, b], b) > (halves[b, a], a)]
        self._pairs = sorted(
            likelier, key=lambda p: (-self._strength(*p), p not in required, -halves[p], p)
        )

    def _strength(self, a: int, b: int) -> float:
        return (self._halves[a, b] + self._halves[b, a]) / (2 * self.replicates)

    def _direction(self, a: int, b: int) -> float:
        both = self._halves[a, b] + self._halves[b, a]
        return self._halves[a, b] / both if both else 0.5

    def strength(self, a: Name, b: Name) -> float:
        """The share of resamples in which two nodes are adjacent."""
        return self._strength(*(find(name, self._index, "the data") for name in (a, b)))

    def direction(self, parent: Name, child: Name) -> float:
        """Of those, the share that point this way. An undirected edge counts a half."""
        return self._direction(*(find(name, self._index, "the data") for name in (parent, child)))

    def consensus(self, threshold: float = 0.5) -> Graph:
        """An acyclic graph of the edges that are at least this strong, taken strongest first.

        It obeys the constraints. An edge that would close a cycle is reversed if any resample
        supports that, and else left out. An edge stays undirected if no direction has two thirds
        of the votes and the graph's class leaves it open.
        """
        import networkx as nx

        threshold = probability("threshold", threshold)
        strong = [pair for pair in self._pairs if self._strength(*pair) >= threshold]
        most = self._knowledge.max_parents

        def acyclic(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
            dag: nx.DiGraph[int] = nx.empty_graph(len(self.nodes), nx.DiGraph)
            for a, b in pairs:
                for parent, child in ((a, b), (b, a)):
                    room = most is None or dag.in_degree(child) < most
                    if room and self._halves[parent, child] and not nx.has_path(dag, child, parent):
                        dag.add_edge(parent, child)
                        break
            return list(dag.edges)

        # Left to chance, unsure directions would make v-structures that no resample had.
        sure = acyclic([pair for pair in strong if self._direction(*pair) >= _SURE])
        unsure = [pair for pair in strong if self._direction(*pair) < _SURE]
        fitting = set(_form(len(self.nodes), (sure, unsure), "nearest")[0])
        turned = [(b, a) if (b, a) in fitting else (a, b) for a, b in strong]
        edges = acyclic(turned)
        compelled = set(_form(len(self.nodes), (edges, []), "class")[0])
        arrows = {e for e in edges if e in compelled or self._direction(*e) >= _SURE}
        partial = (sorted(arrows), [edge for edge in edges if edge not in arrows])
        return graph_from(self.nodes, _form(len(self.nodes), partial, "closed"))

    def to_frame(self) -> Any:
        """A row for each pair that was ever joined."""
        ends = np.array(self._pairs, dtype=int).reshape(-1, 2)
        return new_frame(
            {
                "parent": Coded(ends[:, 0], self.nodes),
                "child": Coded(ends[:, 1], self.nodes),
                "strength": np.array([self._strength(*pair) for pair in self._pairs]),
                "direction": np.array([self._direction(*pair) for pair in self._pairs]),
            }
        )

    def __getitem__(self, edge: Edge) -> float:
        return self.strength(*edge)

    def __contains__(self, edge: Any) -> bool:
        is_pair = isinstance(edge, tuple | list) and len(edge) == 2
        return is_pair and all(name in self._index for name in edge) and self[edge] > 0

    def __iter__(self) -> Iterator[Edge]:
        return ((self.nodes[a], self.nodes[b]) for a, b in self._pairs)

    def __len__(self) -> int:
        return len(self._pairs)

    def __repr__(self) -> str:
        rows = [
            (
                f"{printable(self.nodes[a])} -> {printable(self.nodes[b])}",
                f"{self._strength(a, b):.2f}",
                f"{self._direction(a, b):.2f}",
            )
            for a, b in self._pairs[:_EDGES_SHOWN]
        ]
        return display.aligned([("edge", "strength", "direction"), *rows], len(self) - len(rows))


def bootstrap(
    data: Any, replicates: int = 200, *, executor: Any = None, **options: Unpack[StructureOptions]
) -> EdgeStrengths:
    """Learn a graph from each of many resamples of the rows, and count how often each edge comes.

    The options are those of `learn_structure`. `executor` is anything with the `submit` of
    `concurrent.futures`, such as a process pool or a Dask client; it does not change the result.
    """
    replicates = whole("replicates", replicates, 1)
    dataset, method = prepare(data, options)
    label = method.label and "Bootstrapping"
    method = method._replace(label=None, seconds=method.seconds and method.seconds / replicates)
    threads = configure().threads
    size = min(max(_CELLS_IN_A_BATCH // (dataset.rows * len(dataset.names)), threads), 4 * threads)
    batches = [range(start, min(start + size, replicates)) for start in range(0, replicates, size)]
    found = map_on(executor, partial(_learn, method, dataset), batches, len(batches), label)
    return EdgeStrengths(method, [graph for batch in found for graph in batch])


def _form(nodes: int, edges: Found, form: Literal["nearest", "class", "closed"]) -> Found:
    result = equivalent(nodes, edges, form)
    assert result is not None
    return result


def _learn(method: Method, dataset: Dataset, batch: range) -> list[Found]:
    return run(method, [_resample(dataset, method.seed, number) for number in batch])


def _resample(dataset: Dataset, seed: int, number: int) -> Dataset:
    """A weight is how many rows a row stands for, so that many are drawn."""
    rng = np.random.default_rng([seed, number])
    if dataset.weights is None:
        return dataset.take(rng.integers(dataset.rows, size=dataset.rows))
    total = dataset.weights.sum()
    counts = rng.multinomial(max(round(total), 1), dataset.weights / total)
    return replace(dataset, weights=counts.astype(float))
