"""From a table to a network: reading it, finding a graph if none is given, and fitting."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bayesuvius.arrays import Floats
from bayesuvius.data import is_partitioned
from bayesuvius.graph import Graph
from bayesuvius.graph.equivalence import graph_of
from bayesuvius.learning.dataset import Dataset, Draft, reading_options
from bayesuvius.learning.fitting import draft_for, finish_for, fitter_for, read_for, read_partitions
from bayesuvius.learning.marks import Flags
from bayesuvius.learning.parameters.fitter import Fitter
from bayesuvius.network import BayesNet

_FIT_ONLY = ("prior", "tolerance", "max_iterations")
_FIT_AND_SEARCH = ("seed", "progress")


def learn(data: Any, **options: Any) -> BayesNet:
    """A network's graph and parameters, from a table as it comes.

    `net.report` says how each column was read. The options are those for reading a table, those
    of `learn_structure`, and `prior`, `tolerance` and `max_iterations` as in `fit`.
    """
    recipe = Recipe(None, options)
    if is_partitioned(data):
        return recipe.network(read_partitions(data, None, reading_options(options)))
    return recipe.network(recipe.dataset(recipe.read(data)))


class Recipe:
    """A graph, or `None` to learn one, with the options for each stage."""

    def __init__(self, graph: Graph | BayesNet | None, options: Mapping[str, Any]) -> None:
        self._graph = graph if isinstance(graph, BayesNet | None) else graph_of(graph)
        self._reading = reading_options(options)
        self._fitting = rest = {k: v for k, v in options.items() if k not in self._reading}
        self._searching = {k: v for k, v in rest.items() if k not in _FIT_ONLY}
        if graph is None:
            self._fitting = {k: v for k, v in rest.items() if k in _FIT_ONLY + _FIT_AND_SEARCH}

    def read(self, data: Any) -> Draft | Dataset:
        """The table, with no bins chosen yet."""
        if isinstance(self._graph, BayesNet):
            return read_for(self._graph, data, self._fitting.get("errors", "raise"), self._reading)
        if self._graph is None:
            return Draft(data, None, self._reading)
        return draft_for(self._graph, data, self._fitting.get("hidden"), self._reading)

    def dataset(self, read: Draft | Dataset, judged_by: Flags | Floats | None = None) -> Dataset:
        """The table, with bins chosen from the rows `judged_by`."""
        if isinstance(read, Dataset):
            return read
        if isinstance(self._graph, Graph):
            return finish_for(self._graph, read, self._fitting.get("hidden"), judged_by)
        return read.finish(judged_by=judged_by)

    def fitter(self, dataset: Dataset) -> Fitter:
        """Ready to fit these rows."""
        if (graph := self._graph) is None:
            # The search itself comes back to this package, to fill gaps.
            from bayesuvius.learning.structure import learn_structure

            graph = learn_structure(dataset, **self._searching)
        return fitter_for(graph, dataset, **self._fitting)

    def network(self, dataset: Dataset) -> BayesNet:
        """Fitted to these rows."""
        return self.fitter(dataset).network()
