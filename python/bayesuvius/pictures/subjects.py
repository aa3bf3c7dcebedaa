"""The scene for each kind of thing that can be drawn."""

from __future__ import annotations

import textwrap
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from bayesuvius.errors import ModelError
from bayesuvius.evidence import Evidence
from bayesuvius.factor import Factor
from bayesuvius.factor_graph import FactorGraph
from bayesuvius.graph import Graph
from bayesuvius.graph.ambiguity import known_graph
from bayesuvius.inference import Model, Plan
from bayesuvius.labels import Names, find, printable, several
from bayesuvius.network import BayesNet
from bayesuvius.pictures import scene as colours
from bayesuvius.pictures.picture import Picture
from bayesuvius.pictures.scene import Heads, Link, Scene, Shape, Symbol

_LINE_LETTERS = 24
_MOST_BARS = 10


def draw(
    subject: Any, *args: Any, nodes: Names = None, sideways: bool = False, **options: Any
) -> Picture:
    """A picture of a graph, a model, a plan, a fault tree, a diagram or a bootstrap's edges.

    A network or factor graph takes the arguments of `marginals`, and then shows each posterior.
    A graph takes another as `against=`, and shows how they differ. `nodes` keeps only some, and
    `sideways` lays it out from left to right.
    """
    kinds = [kind.__name__ for kind in type(subject).__mro__]
    make = next((_SCENES[kind] for kind in kinds if kind in _SCENES), None)
    if make is None:
        raise ModelError(f"a {kinds[0]} cannot be drawn; these can: {', '.join(_SCENES)}")
    scene = make(subject, *args, **options)
    if nodes is not None:
        keys = {key: key for key in scene.shapes}
        kept = {find(name, keys, "the picture", "node") for name in several(nodes, keys)}
        shapes = {key: shape for key, shape in scene.shapes.items() if key in kept}
        links = [link for link in scene.links if {link.tail, link.head} <= kept]
        scene = replace(scene, shapes=shapes, links=links)
    return Picture(scene, sideways=sideways and "FaultTree" not in kinds)


def _lines(name: object) -> tuple[str, ...]:
    text = printable(name)
    return tuple(textwrap.wrap(text, _LINE_LETTERS, break_long_words=len(text) > 60)) or (text,)


def _links(graph: Graph) -> list[Link]:
    kinds: list[tuple[Heads, Iterable[tuple[Hashable, Hashable]]]] = [
        ("forward", graph.edges),
        ("none", graph.undirected_edges),
        ("both", graph.bidirected_edges),
    ]
    # The layout puts a tail above its head, which must not work against the arrows.
    rank = {node: place for place, node in enumerate(graph.topological_order())}.__getitem__
    return [
        Link(min(pair, key=rank), max(pair, key=rank), heads, dashed=heads == "both")
        for heads, pairs in kinds
        for pair in pairs
    ]


def _graph(graph: Graph, *, against: Any = None) -> Scene:
    shapes = {node: Shape(_lines(node)) for node in graph.nodes}
    shapes |= {n: Shape(_lines(n), fill=colours.PAPER, dashed=True) for n in graph.hidden}
    if against is None:
        return Scene(shapes, _links(graph))
    if not isinstance(getattr(against, "graph", against), Graph):
        raise ModelError(f"against= must be a graph or a network, not {against!r}")
    other = known_graph(against)
    own, theirs = (
        {(frozenset((link.tail, link.head)), link.heads == "both"): link for link in _links(g)}
        for g in (graph, other)
    )
    links = [
        replace(theirs[k], colour=colours.REMOVED, dashed=True) for k in theirs if k not in own
    ]
    for key, link in own.items():
        if key not in theirs:
            link = replace(link, colour=colours.ADDED, width=2.2)
        elif link.heads != theirs[key].heads or (link.heads == "forward" and link != theirs[key]):
            link = replace(link, colour=colours.TURNED, width=2.2)
        links.append(link)
    legend = (
        (colours.ADDED, "only in this graph"),
        (colours.REMOVED, "only in the other"),
        (colours.TURNED, "in both, with another direction"),
    )
    return Scene(_graph(other).shapes | shapes, links, legend)


def _network(
    net: BayesNet, evidence: Evidence = None, *, against: Any = None, **options: Any
) -> Scene:
    doubtful = set(net.undirected_edges)
    settings = options.get("do") or {}
    cut = {net._variable(name).name for name in settings}
    edges = [edge for edge in net.graph.edges if edge[1] not in cut]
    graph = Graph(
        [edge for edge in edges if edge not in doubtful],
        nodes=list(net.variables),
        undirected=[edge for edge in edges if edge in doubtful],
    )
    return _with_posteriors(_graph(graph, against=against), net, evidence, options)


def _factor_graph(model: FactorGraph, evidence: Evidence = None, **options: Any) -> Scene:
    scene = Scene({name: Shape(_lines(name)) for name in model.variables}, [])
    for number, factor in enumerate(model.factors):
        scene.shapes[key := object()] = Shape((f"f{number}",), "square", colours.PAPER)
        scene.links.extend(Link(key, name, "none") for name in factor.variables)
    return _with_posteriors(scene, model, evidence, options)


def _with_posteriors(
    scene: Scene, model: Model, evidence: Evidence, options: dict[str, Any]
) -> Scene:
    if evidence is None and not options:
        return scene
    marginals: Mapping[Any, Any] = model.marginals(evidence, **options)
    marks = [(colours.SET, "set", options.get("do")), (colours.OBSERVED, "observed", evidence)]
    used = [
        (fill, word, dict(given)) for fill, word, given in marks if given is not None and len(given)
    ]
    fills = {model._variable(name).name: fill for fill, _, given in used for name in given}
    for name, posterior in marginals.items():
        shape = replace(scene.shapes[name], fill=fills.get(name, colours.PLAIN))
        if isinstance(posterior, Factor):
            scene.shapes[name] = replace(shape, bars=_bars(posterior))
        else:
            spread = f"{posterior.mean:.4g} ± {posterior.variance**0.5:.3g}"
            scene.shapes[name] = replace(shape, lines=(*shape.lines, spread))
    return replace(scene, legend=scene.legend + tuple((fill, word) for fill, word, _ in used))


def _bars(posterior: Factor) -> tuple[tuple[str, float], ...]:
    bars = list(zip(map(printable, posterior.states()), posterior.values.tolist(), strict=True))
    if len(bars) <= _MOST_BARS:
        return tuple(bars)
    ranked = (-posterior.values).argsort(kind="stable").tolist()
    shown, rest = sorted(ranked[: _MOST_BARS - 1]), ranked[_MOST_BARS - 1 :]
    others = f"({len(rest):,} others)", float(posterior.values[rest].sum())
    return (*(bars[position] for position in shown), others)


def _plan(plan: Plan) -> Scene:
    shapes: dict[Hashable, Shape] = {
        index: Shape(tuple(textwrap.wrap(", ".join(map(printable, clique)), 36)))
        for index, clique in enumerate(plan.cliques)
    }
    links = []
    for child, parent in enumerate(plan.parents):
        if parent is not None:
            shared = [name for name in plan.cliques[child] if name in plan.cliques[parent]]
            links.append(Link(parent, child, "none", note=", ".join(map(printable, shared))))
    return Scene(shapes, links)


def _fault_tree(tree: Any) -> Scene:
    scene = Scene({}, [])
    for gate in tree.gates:
        symbol: Symbol = "and" if gate.kind in ("and", "nand") else "or"
        caption = f"{gate.k}/{len(gate.inputs)}" if gate.k else gate.kind.upper()
        scene.shapes[gate.name] = Shape(_lines(gate.name), "square", symbol=symbol, caption=caption)
        scene.links.extend(Link(gate.name, source, "none") for source in gate.inputs)
    for name, failure in tree.events.items():
        caption = f"{failure:.2g}" if isinstance(failure, float) else ""
        lines = _lines(name) if caption else (*_lines(name), *_lines(failure))
        scene.shapes[name] = Shape(
            lines, "square", colours.OBSERVED, symbol="circle", caption=caption
        )
    for name, value in tree.house_events.items():
        caption = str(value).upper()
        scene.shapes[name] = Shape(
            _lines(name), "square", colours.PAPER, symbol="house", caption=caption
        )
    return scene


def _diagram(diagram: Any) -> Scene:
    scene = _graph(diagram.graph)
    for name in diagram.decisions:
        scene.shapes[name] = Shape(_lines(name), "square", colours.DECISION)
    for name in diagram.utilities:
        scene.shapes[name] = Shape(_lines(name), "hexagon", colours.UTILITY)
    # An arrow into a decision tells what is known then, not what causes it.
    links = [replace(link, dashed=link.head in diagram.decisions) for link in scene.links]
    return replace(scene, links=links)


def _strengths(strengths: Any, *, threshold: float = 0.5) -> Scene:
    scene = _graph(strengths.consensus(threshold))
    shares = [strengths.strength(link.tail, link.head) for link in scene.links]
    pairs = zip(scene.links, shares, strict=True)
    links = [replace(link, width=0.4 + 3.6 * own, note=f"{own:.0%}") for link, own in pairs]
    return replace(scene, links=links)


# By the name of the class, so that drawing one kind does not import the packages of all.
_SCENES: dict[str, Any] = {
    "Graph": _graph,
    "BayesNet": _network,
    "FactorGraph": _factor_graph,
    "Plan": _plan,
    "FaultTree": _fault_tree,
    "InfluenceDiagram": _diagram,
    "EdgeStrengths": _strengths,
}
