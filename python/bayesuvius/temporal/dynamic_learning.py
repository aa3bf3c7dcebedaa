"""Learning a dynamic network, as an ordinary network over each step and the steps before it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius.data import Coded, new_frame
from bayesuvius.errors import DataError, ModelError
from bayesuvius.graph import Graph
from bayesuvius.labels import Name, find
from bayesuvius.learning.dataset import TableOptions, read_table
from bayesuvius.learning.fitting import fit
from bayesuvius.nodes import Node, Table
from bayesuvius.options import whole
from bayesuvius.temporal.slices import split
from bayesuvius.temporal.timeline import Timeline


def learn(
    data: Any,
    *,
    sequence: Name | None = None,
    time: Name | None = None,
    lags: int = 1,
    edges: Iterable[tuple[Any, Name]] | None = None,
    bins: Any = "auto",
    progress: bool = True,
    **options: Any,
) -> tuple[list[Node], list[Node]]:
    """The nodes of the first slice and of the transition slice, from a frame in long format.

    Parents are sought up to `lags` steps back, by `bv.learn_structure`, unless `edges` gives
    them, as in `[(("rain", -1), "rain"), ("rain", "wet")]`. `prior` goes to `bv.fit`, and other
    options to the search; `tiers` orders the variables within a step. The first slice has the
    same edges within a step, and is fitted to the sequences' first steps if there are at least 30
    of them, and otherwise to all the steps.
    """
    timeline = Timeline(data, sequence, time)
    wanted = [name for name in timeline.frame.columns if name not in timeline.keys]
    if refused := sorted(options.keys() & {"weights", "interventions"}):
        raise ModelError(f"a dynamic network is learned without {refused[0]}=")
    reading = {key: options.pop(key) for key in TableOptions.__annotations__ if key in options}
    table = read_table(data, wanted, bins=bins, **reading)
    if table.numbers:
        table = read_table(data, wanted, bins="quantile", **reading)
    variables = table.variables
    columns = {name: timeline.spread(table.codes[name]) for name in variables}
    fitting: dict[str, Any] = {"progress": progress} | (
        {"prior": options.pop("prior")} if "prior" in options else {}
    )
    arcs = [(split(parent, variables), child) for parent, child in edges or ()]
    reach = (
        whole("lags", lags, 1, 1000) if edges is None else max([0, *(lag for (_, lag), _ in arcs)])
    )
    steps = timeline.layout.steps
    if not len(later := np.flatnonzero(steps >= reach)):
        raise DataError(f"a lag of {reach} needs a sequence of more than {reach} steps")
    # Each variable at each lag is a column of its own, named so that messages make sense.
    keys = {(name, lag): f"{name!r}[t-{lag}]" for lag in range(reach + 1) for name in variables}
    meanings = {key: pair for pair, key in keys.items()}

    def window(rows: NDArray[np.intp], headings: Iterable[Any]) -> Any:
        pairs = ((key, *meanings[key]) for key in headings)
        return new_frame(
            {k: Coded(columns[n][rows - lag], variables[n].states) for k, n, lag in pairs}
        )

    def key(name: Name, lag: int = 0) -> str:
        return keys[find(name, variables, "the data", "column").name, lag]

    present = list(map(key, variables))
    found: list[tuple[Any, Any]] = [(key(*parent), key(child)) for parent, child in arcs]
    if edges is None:
        from bayesuvius.learning.structure import learn_structure
        from bayesuvius.learning.structure.knowledge import read_knowledge

        for option in ("required", "forbidden"):
            pairs = options.get(option) or ()
            options[option] = [(key(*split(a, variables)), key(b)) for a, b in pairs]
        # The search's own tiers put the past first, so those within a step become forbidden edges.
        levels = read_knowledge(list(variables), (), tiers=options.pop("tiers", None)).tiers
        ranked = [(name, n) for name, n in zip(present, levels, strict=True) if n is not None]
        options["forbidden"] += [(a, b) for a, late in ranked for b, own in ranked if late > own]
        tiers = [[heading for heading in meanings if heading not in present], present]
        graph = learn_structure(window(later, meanings), tiers=tiers, progress=progress, **options)
        found = [(parent, child) for parent, child in graph.to_dag().edges if child in present]
    elif options:
        raise DataError(f"with edges= there is no search, so {next(iter(options))}= has no use")

    def slice_of(kept: list[tuple[Any, Any]], rows: NDArray[np.intp]) -> list[Node]:
        graph, nodes = Graph(kept, nodes=present), list[Node]()
        net = fit(graph, window(rows, graph.nodes), **fitting)
        for name, heading in zip(variables, present, strict=True):
            parents = [
                (p, -lag) if lag else p
                for p, lag in map(meanings.__getitem__, map(str, net[heading].parents))
            ]
            nodes.append(Table(name, variables[name].states, net[heading].values, parents))
        return nodes

    early = np.flatnonzero(steps < max(reach, 1) if len(timeline.layout.ends) >= 30 else steps >= 0)
    return slice_of([edge for edge in found if edge[0] in present], early), slice_of(found, later)
