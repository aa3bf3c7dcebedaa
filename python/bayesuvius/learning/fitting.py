"""Fitting a graph's parameters, and updating them from new rows."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Unpack

import numpy as np

from bayesuvius.data import is_partitioned
from bayesuvius.errors import ModelError
from bayesuvius.graph import Graph
from bayesuvius.graph.equivalence import graph_of, markov_equivalent, to_dag
from bayesuvius.inference.columns import Errors
from bayesuvius.labels import Label, Name, Names, find, listing, on_position, several
from bayesuvius.learning.columns import Measurements
from bayesuvius.learning.dataset import Dataset, Draft, TableOptions, check_options, read_as
from bayesuvius.learning.parameters.estimation import Estimation, Layout
from bayesuvius.learning.parameters.fitter import Effort, Fitter, assumed
from bayesuvius.learning.parameters.priors import WEAK, Dirichlet, Prior
from bayesuvius.learning.parameters.regressions import Units, units_of
from bayesuvius.learning.parameters.report import Experience, FitReport
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Gaussian, Node, NoisyOr, Table
from bayesuvius.nodes.estimated import Estimated
from bayesuvius.variable import Variable


class EffortOptions(TableOptions, total=False):
    """How to read a table, and how hard EM tries."""

    restarts: int
    """Further random starts. By default 4 if a graph has hidden nodes, and otherwise none."""
    tolerance: float
    """EM stops when a step gains no more than this in log-likelihood for each row."""
    max_iterations: int
    seed: Any
    progress: bool
    executor: Any
    """Anything with the `submit` of `concurrent.futures`, to run the starts of EM."""


def fit(
    graph: Graph | BayesNet,
    data: Any,
    *,
    prior: Prior = WEAK,
    hidden: Mapping[Any, Any] | None = None,
    noisy_or: Names = (),
    active: Mapping[Any, Label] | None = None,
    estimators: Mapping[Any, Any] | None = None,
    errors: Errors = "raise",
    **options: Unpack[EffortOptions],
) -> BayesNet:
    """The network on this graph that fits the data; by EM where cells are missing.

    `prior` is a `Dirichlet`, a count to add to every cell, `None` for maximum likelihood, or a
    dict of these by node. `hidden` maps unobserved nodes to a number of states, a list of them,
    or `"continuous"`; the graph's own hidden nodes have two states by default. The nodes in
    `noisy_or` get a strength for each parent in place of a table; where their states or their
    parents' are not Boolean, `active` maps the variable to the state that is on. `estimators`
    maps nodes to a classifier or a regressor, of which a copy is fitted as the node's distribution.

    Measurements become Gaussian nodes if none has a discrete child, and are otherwise binned.
    Given a network, its states and kinds of node are kept, variables with no column are hidden,
    and EM starts from its numbers; with `errors="coerce"`, a label that it lacks is a gap.
    """
    kinds: dict[str, Any] = {"hidden": hidden, "noisy_or": noisy_or, "active": active}
    if estimators:
        # It comes back to this module for the other nodes.
        from bayesuvius.learning.estimators import fit_with_estimators

        return fit_with_estimators(graph, data, estimators, {"prior": prior, **kinds, **options})
    if is_partitioned(data):
        data = read_partitions(data, graph, _split(options)[1], hidden=hidden, errors=errors)
    return fitter_for(graph, data, prior=prior, errors=errors, **kinds, **options).network()


def update(
    net: BayesNet,
    data: Any,
    *,
    size: float | None = None,
    errors: Errors = "raise",
    **options: Unpack[EffortOptions],
) -> BayesNet:
    """The network after Bayes' rule has taken in new rows.

    A fitted network remembers its counts, so without gaps this equals one fit on all the rows.
    For any other, `size` says how many rows its numbers are worth; for a fitted one, a `size`
    takes the place of what it remembers.
    """
    if not isinstance(net, BayesNet):
        raise ModelError(f"only a BayesNet can be updated, not {type(net).__name__}")
    if size is None and not isinstance(net.report, FitReport):
        raise ModelError(
            "this network was not fitted here, so say how many rows its numbers are worth, "
            "as in update(data, size=100)"
        )
    effort, reading = _split(options)
    if is_partitioned(data):
        dataset = read_partitions(data, net, reading, errors=errors)
    else:
        dataset = read_for(net, data, errors, reading)
    units = net.report.experience.units if size is None else units_of(dataset)
    layout = _layout_like(net, dataset, units)
    if size is None:
        # The first rows' scales may be far off, as where a column had not yet varied.
        units, moments = layout.gaussians.rescaled(net.report.experience.moments, dataset)
        past = net.report.experience._replace(units=units, moments=moments)
        layout = _layout_like(net, dataset, units) if units else layout
    given = layout.parameters_of({node.name: node for node in net.nodes})
    if size is not None:
        # What the network expects of rows about which nothing is known.
        blank = Dataset((), 1, {}, {}, {}, np.array([Dirichlet(size).size], float), {}, {})
        unknown = Estimation(layout, blank.with_hidden(_variables(net)), progress=effort.progress)
        counts, moments = unknown.statistics(given)[1]
        past = Experience(layout.tables.split(counts), moments, units, frozenset())
    return Fitter(layout, dataset, past, effort, given).network()


def fitter_for(
    graph: Graph | BayesNet,
    data: Any,
    *,
    prior: Prior = WEAK,
    hidden: Mapping[Any, Any] | None = None,
    noisy_or: Names = (),
    active: Mapping[Any, Label] | None = None,
    errors: Errors = "raise",
    **options: Any,
) -> Fitter:
    """Everything that `fit` needs, ready to run. `data` may have been read already."""
    effort, reading = _split(options)
    if isinstance(graph, BayesNet):
        if hidden or noisy_or or active:
            raise ModelError(
                "a network has its kinds of node already; fit net.graph to change them"
            )
        dataset = data if isinstance(data, Dataset) else read_for(graph, data, errors, reading)
        layout = _layout_like(graph, dataset, units_of(dataset))
        blind = any(_has_no_effect(name, graph) for name in dataset.hidden)
        given = None if blind else layout.parameters_of({node.name: node for node in graph.nodes})
        return Fitter(layout, dataset, assumed(layout, prior), effort, given)
    graph = graph_of(graph)
    unseen = _hidden_variables(graph, hidden)
    if not isinstance(data, Dataset):
        data = finish_for(graph, draft_for(graph, data, hidden, reading), hidden)
    dataset = data.with_hidden(unseen)
    dag = _directed(graph, set(dataset.numbers)) or to_dag(graph)
    families = {name: dag.parents(name) for name in dag.nodes}
    dataset, gates = _noisy_ors(families, dataset, noisy_or, active or {})
    layout = Layout(families, gates, dataset, units_of(dataset), graph.undirected_edges)
    return Fitter(layout, dataset, assumed(layout, prior), effort)


def read_partitions(data: Any, graph: Any, options: Any, **others: Any) -> Dataset:
    """A Dask frame, read as it would be whole."""
    from bayesuvius.learning.partitioned.reading import read_partitioned

    return read_partitioned(data, graph, options, **others)


def read_for(net: BayesNet, data: Any, errors: Errors, options: TableOptions) -> Dataset:
    """The data in the network's own states."""
    return read_as(_variables(net), data, errors, options)


def draft_for(graph: Graph, data: Any, hidden: Any, options: TableOptions) -> Draft:
    """The columns of the graph's observed nodes."""
    unseen = _hidden_variables(graph, hidden)
    return Draft(data, [name for name in graph.nodes if name not in unseen], options)


def finish_for(graph: Graph, draft: Draft, hidden: Any, judged_by: Any = None) -> Dataset:
    """The draft with its measurements left continuous, if the graph allows."""
    continuous = {n for n, c in draft.columns.items() if isinstance(c, Measurements)}
    continuous |= {n for n, variable in _hidden_variables(graph, hidden).items() if not variable}
    allowed = _directed(graph, continuous - set(draft.rules)) is not None
    return draft.finish(gaussian=allowed, judged_by=judged_by)


def _split(options: Mapping[str, Any]) -> tuple[Effort, Any]:
    reading: Any = dict(options)
    effort = {
        field.name: reading.pop(field.name) for field in fields(Effort) if field.name in reading
    }
    check_options(reading)
    return Effort(**effort), reading


def _variables(net: BayesNet) -> dict[Name, Variable | None]:
    if estimated := [node.name for node in net.nodes if isinstance(node, Estimated)]:
        raise ModelError(f"to fit {listing(estimated)} again, fit net.graph with estimators=")
    return {n.name: None if isinstance(n, Gaussian) else n._variable for n in net.nodes}


def _layout_like(net: BayesNet, dataset: Dataset, units: Units) -> Layout:
    families = {node.name: node.parents for node in net.nodes}
    return Layout(
        families, {node.name: node for node in net.nodes}, dataset, units, net.undirected_edges
    )


def _has_no_effect(name: Name, net: BayesNet) -> bool:
    """Whether a node has children, yet they ignore it. If it is hidden, EM never changes that."""

    def ignores(child: Node) -> bool:
        if isinstance(child, Gaussian) and name in child.inputs:
            return not np.any(child.weights[name])
        if isinstance(child, Gaussian):
            parts = [child.intercept, child.variance, *child.weights.values()]
        else:
            parts = [child.values] if isinstance(child, Table) else []
        axis = child.parents.index(name)
        return bool(parts) and not any(np.diff(part, axis=axis).any() for part in parts)

    children = [net[child] for child in net.graph.children(name)]
    return bool(children) and all(map(ignores, children))


def _hidden_variables(graph: Graph, hidden: Any) -> dict[Name, Variable | None]:
    if graph.bidirected_edges:
        raise ModelError(
            f"the bidirected edges {listing(graph.bidirected_edges)} have no parameters; "
            "give each pair a hidden parent instead"
        )
    if not isinstance(hidden, Mapping | None):
        raise ModelError(
            f"hidden= must map nodes to their states, as in {{'h': 3}}; got {hidden!r}"
        )
    nodes = {name: name for name in graph.nodes}
    said = {find(name, nodes, "the graph"): states for name, states in (hidden or {}).items()}
    variables: dict[Name, Variable | None] = {}
    for name in graph.nodes:
        if name in said or name in graph.hidden:
            states = said.get(name, 2)
            states = range(states) if isinstance(states, numbers.Integral) else states
            continuous = isinstance(states, str) and states == "continuous"
            variables[name] = None if continuous else Variable(name, states)
    return variables


def _directed(graph: Graph, continuous: set[Name]) -> Graph | None:
    """A DAG of the graph's in which no discrete node has a continuous parent, if there is one."""
    if any(parent in continuous and child not in continuous for parent, child in graph.edges):
        return None
    crossing = [(a, b) for a, b in graph.undirected_edges if (a in continuous) != (b in continuous)]
    if not crossing:
        return to_dag(graph)
    arrows = [*graph.edges, *((b, a) if a in continuous else (a, b) for a, b in crossing)]
    rest = [edge for edge in graph.undirected_edges if edge not in crossing]
    try:
        dag = to_dag(Graph(arrows, nodes=list(graph.nodes), undirected=rest))
    except ModelError:
        return None
    return dag if markov_equivalent(dag, graph) else None


def _noisy_ors(
    families: Mapping[Name, tuple[Name, ...]],
    dataset: Dataset,
    names: Names,
    active: Mapping[Any, Label],
) -> tuple[Dataset, dict[Name, Node]]:
    """A template for each noisy-OR, and the data with each one's states in the order off, on."""
    gates: dict[Name, Node] = {}
    for name in several(names, families):
        parents = find(name, families, "the graph")
        variable = find(name, dataset.variables, "the graph", "discrete variable")
        if len(variable.states) == 2 and on_position(variable.states) is None:
            if name not in active:
                raise ModelError(
                    f"the noisy-OR {name!r} has the states {listing(variable.states)}; "
                    f"say which is on, with active={{{name!r}: ...}}"
                )
            if variable.position(active[name]) == 0:
                variable, codes = Variable(name, variable.states[::-1]), dataset.codes[name]
                dataset = replace(
                    dataset,
                    variables=dataset.variables | {name: variable},
                    codes=dataset.codes | {name: np.where(codes < 0, codes, 1 - codes)},
                )
        elif name in active and variable.position(active[name]) != on_position(variable.states):
            raise ModelError(
                f"the noisy-OR {name!r} is on where it is True or 1, so {active[name]!r} cannot "
                "be its active state; recode the column"
            )
        on = {parent: active[parent] for parent in parents if parent in active}
        gates[name] = NoisyOr(name, dict.fromkeys(parents, 0.5), 0.0, variable.states, on)
    return dataset, gates
