"""Classifiers that are Bayesian networks."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from bayesuvius._core.fit import few_values
from bayesuvius._runtime import warn
from bayesuvius.arrays import Floats
from bayesuvius.data import Coded, Column, Frame
from bayesuvius.data.array_frame import ArrayFrame
from bayesuvius.data.vectors import read_weights
from bayesuvius.graph import Graph
from bayesuvius.graph.graph import Edge
from bayesuvius.inference.columns import Errors, Reader
from bayesuvius.labels import Name, Names, listing
from bayesuvius.learning.columns import DataWarning, Labels, Measurements, Unusable, read_column
from bayesuvius.learning.dataset import Dataset, Draft, TableOptions
from bayesuvius.learning.fitting import fitter_for
from bayesuvius.learning.parameters.fitter import Fitter
from bayesuvius.models.estimator import Classifier, read_classes, read_features
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Gaussian
from bayesuvius.options import not_negative
from bayesuvius.variable import Variable

_NUMERIC = ("integer", "real")
_MOST_VALUES = 100


class NetworkClassifier(Classifier):
    """A network in which the class is a parent of every feature."""

    _accepts_gaps = True
    _allows_gaussians: ClassVar[bool] = False
    alpha: float
    bins: Any
    discrete: Names
    continuous: Names
    missing: str
    errors: Errors
    target_: Name
    """The class's name in the network: that of `y` if it has one, or else "class"."""

    @abstractmethod
    def _fit(self, dataset: Dataset, target: Name) -> BayesNet: ...

    def _fitter(self, edges: list[Edge], dataset: Dataset, target: Name) -> Fitter:
        """For these edges between features, besides those from the class."""
        features = [name for name in dataset.names if name != target]
        graph = Graph([*((target, name) for name in features), *edges], nodes=[target, *features])
        alpha = not_negative("alpha", self.alpha)
        priors = {n: alpha if n in dataset.codes and n != target else None for n in graph}
        return fitter_for(graph, dataset, prior=priors)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from features `X`, which may have gaps, and classes `y`."""
        features = read_features(X)
        frame = features.frame
        codes, classes = read_classes(y, frame.rows)
        target = getattr(y, "name", None) or "class"
        while target in frame.columns:
            target = f"{target}_"
        options = TableOptions(
            weights=read_weights(sample_weight, frame.rows),
            bins=self.bins,
            missing=self.missing,
            discrete=self.discrete,
            continuous=self.continuous,
        )
        draft = Draft(frame, None, options, _read_feature)
        draft.add_target(Variable(target, classes.tolist()), codes.astype(np.int32))
        self._network = self._fit(draft.finish(gaussian=self._allows_gaussians), target)
        self.classes_, self.target_ = classes, target
        self._fitted_on(X, features.columns)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A row of probabilities for each row of `X`, in the order of `classes_`."""
        frame, names = self._features(X)
        net, pairs = self._network, zip(self._fitted_columns, names, strict=True)
        columns = {name: self._column(name, frame, given) for name, given in pairs if name in net}
        batch = net._batch(ArrayFrame(columns), [self.target_], self.errors, progress=True)
        return batch.collected("marginals", [net._variable(self.target_)], len(self.classes_)).T

    def _column(self, name: Name, frame: Frame, column: Name) -> Column:
        if isinstance(node := self._network[name], Gaussian):
            values, lines = frame.numbers(column), node._lines().tolist()
            # A feature that was constant says nothing, but its huge terms would drown the others.
            is_mute = lines.count(lines[0]) == len(lines)
            return np.full(frame.rows, lines[0][0]) if is_mute else values
        variable, rows = node._variable, slice(0, frame.rows)
        if variable.bins is not None or frame.kind(column) not in _NUMERIC:
            return Coded(
                Reader(frame, {variable: column}, self.errors).states(variable, rows), node.states
            )
        few = few_values(np.ascontiguousarray(frame.numbers(column)), _MOST_VALUES)
        codes, labels = frame.coded(column) if few is None else (few[1], few[0])
        positions = [variable.match(label) for label in labels]
        # A rare count is often absent from a training fold, which must not stop a search.
        if None in positions and self.errors == "raise":
            unseen = [label for label, at in zip(labels, positions, strict=True) if at is None]
            warn(
                f"the column {column!r} has {listing(unseen, 5)}, which training did not; each "
                "is taken as a gap. If it is a measurement, name it in continuous=",
                DataWarning,
            )
        known = [*(-1 if at is None else at for at in positions), variable.gap]
        if known != [*range(len(labels)), -1]:
            codes = np.array(known, dtype=np.int32).take(codes)
        return Coded(codes, variable.states)

    def to_network(self) -> BayesNet:
        """The fitted model, for any other query."""
        self._require_fit()
        return self._network


def _read_feature(frame: Frame, name: Name) -> Labels | Measurements | Unusable:
    """A numeric feature is never an identifier, and one with fractions is always measured."""
    numeric = frame.kind(name) in _NUMERIC
    column = read_column(frame, name, needed=numeric)
    if numeric and isinstance(column, Labels) and isinstance(column.variable.states[0], float):
        return Measurements(frame.numbers(name), column.source)
    return column
