"""How well a graph explains data."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from bayesuvius._core.learn import score_families
from bayesuvius.errors import DataError, ModelError
from bayesuvius.graph.equivalence import graph_of, to_dag
from bayesuvius.labels import Name, find, listing
from bayesuvius.learning.dataset import Dataset, TableOptions, read_table
from bayesuvius.learning.structure.inputs import Kind, kind_of, table_of, unbinned
from bayesuvius.network import BayesNet
from bayesuvius.options import between, one_of

_ANY: tuple[Kind, ...] = ("discrete", "continuous", "mixed")
# The kinds of data that each score takes.
_SCORES: dict[str, tuple[Kind, ...]] = {
    "loglik": _ANY,
    "aic": _ANY,
    "bic": _ANY,
    "k2": ("discrete",),
    "bd": ("discrete",),
    "bde": ("discrete",),
    "bdeu": ("discrete",),
    "bge": ("continuous",),
}


@dataclass(frozen=True)
class ScoreOptions:
    """A score, checked against the data."""

    name: str
    prior: float
    prior_network: BayesNet | None
    columns: tuple[Name, ...]

    @property
    def network(self) -> tuple[Any, list[int]] | None:
        """The prior network's engine, and each column's variable in it."""
        if self.prior_network is None:
            return None
        numbers = self.prior_network._codebook.numbers
        return self.prior_network._engine, [numbers[name] for name in self.columns]


def read_score(
    dataset: Dataset, name: object, prior: float | None, network: BayesNet | None
) -> tuple[Dataset, ScoreOptions]:
    """The score, and the data in the states of the prior network if there is one."""
    name, kind = one_of("score", name, _SCORES), kind_of(dataset)
    if kind not in _SCORES[name]:
        fitting = [other for other, kinds in _SCORES.items() if kind in kinds]
        raise ModelError(
            f"the score {name!r} is for {_SCORES[name][0]} data, and this is {kind}; use one of "
            + listing(fitting)
            + ", or pass bins=" * (name != "bge")
        )
    if prior is not None and name not in ("bd", "bde", "bdeu", "bge"):
        raise ModelError(f"the score {name!r} takes no prior=")
    if network is not None:
        if name != "bde" or not isinstance(network, BayesNet):
            raise ModelError("prior_network= is a BayesNet, and is for the score 'bde'")
        dataset = _in_states_of(network, dataset)
    strength = 1.0 if prior is None else between("prior", prior, 0)
    return dataset, ScoreOptions(name, strength, network, dataset.names)


def _in_states_of(network: BayesNet, dataset: Dataset) -> Dataset:
    if zeros := [node.name for node in network.nodes if not node.values.all()]:
        raise ModelError(
            f"the prior network's tables for {listing(zeros)} have zeros, which no data could move"
        )
    variables, codes = {}, {}
    for name, own in dataset.variables.items():
        variables[name] = theirs = network._variable(name)
        positions = [*map(theirs.position, own.states), -1]
        codes[name] = np.array(positions, dtype=np.int32).take(dataset.codes[name])
    return replace(dataset, variables=variables, codes=codes)


def score(
    graph: Any,
    data: Any,
    score: str = "bic",
    *,
    prior: float | None = None,
    prior_network: BayesNet | None = None,
    by_node: bool = False,
    **options: Unpack[TableOptions],
) -> Any:
    """A graph's score on data, or with `by_node` a dict of its families'. Higher is better.

    The scores are `loglik`, `aic`, `bic`, `k2`, `bd`, `bde`, `bdeu` and `bge`. `prior` is the
    count in each cell for `bd`, and the number of imaginary rows for the last three; it is 1 by
    default. `bde` spreads those rows as `prior_network` does. With gaps, the first three use the
    likelihood of the cells that were seen, at its maximum by EM.
    """
    dag = to_dag(graph_of(graph))
    if dag.bidirected_edges or dag.hidden:
        raise ModelError("only a graph with no hidden nodes or bidirected edges can be scored")
    if not dag.nodes:
        return {} if by_node else 0.0
    dataset = _read_for(dag, data, options)
    dataset, chosen = read_score(dataset, score, prior, prior_network)
    index = {name: number for number, name in enumerate(dataset.names)}
    numbers = {node: find(node, index, "the data", "column") for node in dag.nodes}
    parents: list[list[int]] = [[] for _ in index]
    for parent, child in dag.edges:
        if dataset.names[numbers[child]] in dataset.variables and (
            dataset.names[numbers[parent]] in dataset.numbers
        ):
            raise ModelError(
                f"the discrete {child!r} has the continuous parent {parent!r}; pass bins="
            )
        parents[numbers[child]].append(numbers[parent])
    if dataset.gaps:
        return _score_with_gaps(dag, dataset, parents, chosen, by_node)
    families = score_families(table_of(dataset), parents, chosen)
    scores = {node: families[number][0] for node, number in numbers.items()}
    return scores if by_node else math.fsum(scores.values())


def _read_for(dag: Any, data: Any, options: TableOptions) -> Dataset:
    """Measurements stay as they are unless one has a discrete child, as in `fit`."""
    dataset = read_table(data, list(dag.nodes), **unbinned(options))
    if "bins" not in options and any(
        parent in dataset.numbers and child in dataset.variables for parent, child in dag.edges
    ):
        return read_table(data, list(dag.nodes), **options)
    return dataset


def _score_with_gaps(
    dag: Any, dataset: Dataset, parents: list[list[int]], chosen: ScoreOptions, by_node: bool
) -> float:
    from bayesuvius.learning.fitting import fit

    if by_node or chosen.name not in ("loglik", "aic", "bic"):
        raise DataError(
            f"there are gaps in {listing(dataset.gaps)}, so only the totals of 'loglik', 'aic' "
            "and 'bic' are defined; missing='state' makes a gap a state of its own"
        )
    price = {"loglik": 0.0, "aic": 1.0, "bic": max(math.log(dataset.mass), 0.0) / 2}[chosen.name]
    parameters = 0
    for name, family in zip(dataset.names, parents, strict=True):
        given = [dataset.variables.get(dataset.names[parent]) for parent in family]
        own = dataset.variables.get(name)
        each = given.count(None) + 2 if own is None else len(own.states) - 1
        parameters += each * math.prod(len(v.states) for v in given if v is not None)
    return float(fit(dag, dataset, prior=None).report.log_likelihood - price * parameters)
