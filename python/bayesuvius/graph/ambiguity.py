"""Whether the directions that a graph leaves open can change the effect of an intervention."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from bayesuvius.errors import NotIdentifiable
from bayesuvius.graph.equivalence import graph_of
from bayesuvius.graph.graph import Edge, Graph
from bayesuvius.labels import Names, listing, printable


def pattern_of(dag: Graph, undirected: Sequence[Edge]) -> Graph:
    """A DAG with the direction of these edges forgotten."""
    forgotten = set(undirected)
    arrows = [edge for edge in dag.edges if edge not in forgotten]
    pattern = Graph(arrows, nodes=list(dag.nodes), undirected=undirected)
    pattern._dag = dag
    return pattern


def known_graph(source: Any) -> Graph:
    """A graph, or a network's graph with no more directions than the network knows."""
    graph = graph_of(source)
    if graph is not source and (undirected := getattr(source, "undirected_edges", ())):
        return pattern_of(graph, undirected)
    return graph


def undecided_edges(graph: Graph, do: Names, targets: Names, given: Names = ()) -> list[Edge]:
    """The undirected edges on whose direction P(targets | do, given) depends.

    It depends on an edge that may begin a causal path from a treatment to a target or to a given
    node (Perković, 2020), unless observing that treatment comes to the same as setting it
    (LaPlante and Perković, 2025).
    """
    if not graph.undirected_edges:
        return []
    core, names = graph._core, graph.nodes
    treatments = graph._numbers(do)
    seen = [node for node in graph._numbers(given) if node not in treatments]
    settled = {*treatments, *seen}
    asked = [node for node in graph._numbers(targets) if node not in settled]

    def open_edges(treatment: int) -> list[int]:
        avoided = [*treatments, *core.related(treatment, "parent")]
        return [
            other
            for other in core.related(treatment, "neighbour")
            if other not in treatments and core.may_cause(other, asked + seen, avoided)
        ]

    def can_be_observed(treatment: int) -> bool:
        rest = [node for node in treatments if node != treatment]
        # Only the arrows that every DAG has may be cut, whichever DAG is then searched.
        gone = {(names[treatment], child) for child in graph.children(names[treatment])}
        gone.update((parent, names[node]) for node in rest for parent in graph.parents(names[node]))
        cut = Graph([edge for edge in graph.to_dag().edges if edge not in gone], nodes=list(names))
        return cut._core.open_path([treatment], asked, rest + seen) is None

    while doubtful := {node: others for node in treatments if (others := open_edges(node))}:
        if (observed := next(filter(can_be_observed, doubtful), None)) is None:
            return [(names[node], names[other]) for node in doubtful for other in doubtful[node]]
        treatments.remove(observed)
        seen.append(observed)
    return []


def describe_undecided(edges: list[Edge]) -> str:
    """The obstacle, and the ways past it."""
    shown = listing([f"{printable(a)} -- {printable(b)}" for a, b in edges])
    return (
        f"the effect depends on the direction of {shown}, which the data did not settle; say which "
        "way with required= or tiers= when learning, or accept one DAG with graph.to_dag()"
    )


def require_decided(graph: Graph, do: Names, targets: Names, given: Names = ()) -> None:
    """Refuse an effect that differs between the DAGs that a graph stands for."""
    if edges := undecided_edges(graph, do, targets, given):
        raise NotIdentifiable(describe_undecided(edges))
