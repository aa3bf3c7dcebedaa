"""Tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt, 1997)."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesuvius._core.fit import information_given_last
from bayesuvius.errors import ModelError
from bayesuvius.inference.columns import Errors
from bayesuvius.labels import Name, Names, find, listing
from bayesuvius.learning.dataset import Dataset
from bayesuvius.models.network_classifier import NetworkClassifier
from bayesuvius.network import BayesNet


class TAN(NetworkClassifier):
    """Naive Bayes, plus the tree of features with the most mutual information given the class.

    The tree's edges point away from `root`, by default the first feature. `alpha` is added to each
    count. Measurements are binned. The other arguments are those for reading a table.
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        root: Name = None,
        bins: Any = "quantile",
        discrete: Names = None,
        continuous: Names = None,
        missing: str = "random",
        errors: Errors = "raise",
    ) -> None:
        self.alpha, self.root, self.bins = alpha, root, bins
        self.discrete, self.continuous = discrete, continuous
        self.missing, self.errors = missing, errors

    def _fit(self, dataset: Dataset, target: Name) -> BayesNet:
        if dataset.numbers:
            raise ModelError(f"TAN needs bins= for the measurements {listing(dataset.numbers)}")
        names = [name for name in dataset.names if name != target]
        places = {name: place for place, name in enumerate(names)}
        newest = 0 if self.root is None else find(self.root, places, "X", "feature")
        columns = dataset.sized([*names, target])
        information = information_given_last(dataset.rows, columns, dataset.weights)
        information = information.reshape(len(names), -1)
        # Prim's algorithm, which directs the edges as it goes.
        outside = np.ones(len(names), dtype=bool)
        best, sources, edges = np.full(len(names), -np.inf), np.zeros(len(names), np.intp), []
        for _ in names[1:]:
            outside[newest] = False
            better = information[newest] > best
            best[better], sources[better] = information[newest, better], newest
            newest = int(np.where(outside, best, -np.inf).argmax())
            edges.append((names[sources[newest]], names[newest]))
        return self._fitter(edges, dataset, target).network()
