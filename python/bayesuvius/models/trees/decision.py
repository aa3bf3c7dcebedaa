"""Decision trees."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from bayesuvius._core import effects as core
from bayesuvius.arrays import Floats
from bayesuvius.data.vectors import read_weights
from bayesuvius.labels import Name, Names, printable
from bayesuvius.models.estimator import Classifier, read_classes, read_features
from bayesuvius.models.trees.grown import Grown, depth_limit, training_matrix
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Table
from bayesuvius.nodes.tree import AtMost, Tree
from bayesuvius.options import not_negative, one_of, whole

# In a tree's image, the state of a node that the row does not reach.
NULL = "(null)"


class DecisionTree(Classifier):
    """A classifier that asks yes-or-no questions, each the best there is by `criterion`.

    `criterion` is "gini" or "entropy" (information gain). Numbers are split at a threshold, and
    categories into two sets. Gaps go down whichever branch scores better. `ccp_alpha` prunes
    subtrees that lower the impurity by less than this for each leaf that they add. A category
    that `fit` never saw is an error, or a gap with `unseen="gap"`.
    """

    _accepts_gaps = True
    feature_importances_: Floats
    n_leaves_: int

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        ccp_alpha: float = 0.0,
        categorical: Names = (),
        unseen: str = "error",
        progress: bool = True,
    ) -> None:
        self.criterion, self.max_depth, self.min_samples_leaf = (
            criterion,
            max_depth,
            min_samples_leaf,
        )
        self.ccp_alpha, self.categorical, self.unseen = ccp_alpha, categorical, unseen
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it."""
        entropy = one_of("criterion", self.criterion, ("gini", "entropy")) == "entropy"
        price = not_negative("ccp_alpha", self.ccp_alpha)
        least = whole("min_samples_leaf", self.min_samples_leaf, 1)
        features = read_features(X)
        matrix, levels = training_matrix(features, self.categorical)
        codes, classes = read_classes(y, features.frame.rows)
        if (weights := read_weights(sample_weight, len(codes))) is not None:
            matrix, codes = matrix.compress(weights > 0, axis=1), codes[weights > 0]
            weights = weights[weights > 0] / weights.max()
        parts = core.grow_classifier(
            (matrix, [own is not None for own in levels]),
            (codes.astype(np.uint32), len(classes)),
            weights,
            (depth_limit(self.max_depth), least, len(levels)),
            (entropy, price),
            bool(self.progress),
        )
        self._grown, self.classes_ = Grown(parts, features.columns, levels), classes
        self._shares: Floats = self._grown.sums / self._grown.sums.sum(axis=1, keepdims=True)
        self.feature_importances_, self.n_leaves_ = self._grown.importances, self._grown.leaves
        self._fitted_on(X, features.columns)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The shares of the classes in each row's leaf, in the order of `classes_`."""
        features = self._features(X)
        return self._grown.predict(features, self._shares, self.unseen)

    def to_text(self) -> str:
        """The questions, indented, and each leaf's class with its share."""
        self._require_fit()

        def describe(leaf: int) -> str:
            best = self._shares[leaf].argmax()
            return f"{printable(self.classes_[best])} ({self._shares[leaf, best]:.3f})"

        return self._grown.text(describe)

    def to_network(self) -> BayesNet:
        """The tree's image: a variable for each node, whose state is "(null)" unless it is reached.

        A question, named like "0: age <= 30", is otherwise "yes" or "no", as often as in the data.
        A leaf, named like "2: class", is one of the classes.
        """
        self._require_fit()
        totals, names = self._grown.sums.sum(axis=1), {}
        tables: list[Table] = []
        for node, question, path in self._grown.walk():
            name = f"{len(tables)}: {question or 'class'}"
            if question is None:
                states, shares = self.classes_.tolist(), self._shares[node]
            else:
                states, shares = ["yes", "no"], totals[list(question.children)] / totals[node]
                names[question.children] = name
            if not path:
                tables.append(Table(name, states, shares))
                continue
            above, yes = path[-1]
            rows = np.zeros((3 if len(path) > 1 else 2, len(states) + 1))
            rows[:, -1] = 1
            rows[0 if yes else 1] = [*shares, 0]
            tables.append(Table(name, [*states, NULL], rows, parents=[names[above.children]]))
        return BayesNet(tables)

    def to_node(self, name: Name) -> Tree:
        """The tree as a node of a network, whose parents are the features that it asks about."""
        self._require_fit()
        built: dict[int, Any] = {}
        asked = set()
        for node, question, _ in reversed(list(self._grown.walk())):
            if question is None:
                built[node] = self._shares[node]
            else:
                key = (
                    AtMost(question.threshold)
                    if question.labels is None
                    else frozenset(question.labels)
                )
                yes, no = map(built.pop, question.children)
                built[node] = {question.feature: {key: yes, ...: no}}
                asked.add(question.feature)
        parents = [feature for feature in self._fitted_columns if feature in asked]
        return Tree(name, self.classes_.tolist(), built[0], parents=parents)
