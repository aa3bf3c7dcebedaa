import pickle
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesuvius as bv
from bayesuvius.models import TAN, NaiveBayes


def coded(rows=600):
    net = bv.examples.random_network(7, max_parents=3, states=(2, 4), seed=3)
    data = net.sample(rows, seed=0).apply(
        lambda column: column.cat.remove_unused_categories().cat.codes
    )
    return data.iloc[:, 1:], data.iloc[:, 0]


def test_discrete_features_match_scikit_learn():
    X, y = coded()
    weights = np.random.default_rng(0).random(len(y))
    ours, theirs = (kind(alpha=0.5).fit(X, y, weights) for kind in (NaiveBayes, CategoricalNB))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_gaussian_features_match_scikit_learn():
    X, y = load_iris(return_X_y=True)
    ours, theirs = NaiveBayes().fit(X, y), GaussianNB().fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_a_gap_is_as_if_the_feature_were_not_there():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X = X.assign(colour=np.where(X.iloc[:, 1] > 3, "blue", "pink"))
    model = NaiveBayes().fit(X, y)
    for name in X.columns[-2:]:
        without = NaiveBayes().fit(X.drop(columns=name), y)
        np.testing.assert_allclose(
            model.predict_proba(X.assign(**{name: None})), without.predict_proba(X)
        )
    gappy = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    node = NaiveBayes().fit(gappy, y).to_network()[X.columns[0]]
    np.testing.assert_allclose(node.intercept, gappy.iloc[:, 0].groupby(y).mean(), rtol=1e-4)


def test_tan_finds_the_heaviest_tree():
    X, y = coded()
    complete = nx.Graph()
    for a, b in combinations(X, 2):
        parts = [len(rows) * mutual_info_score(rows[a], rows[b]) for _, rows in X.groupby(y)]
        complete.add_edge(a, b, weight=sum(parts))
    root = X.columns[3]
    net = TAN(root=root).fit(X, y).to_network()
    tree = {edge for edge in net.graph.edges if y.name not in edge}
    assert tree == set(nx.bfs_edges(nx.maximum_spanning_tree(complete), root))
    assert set(net.graph.children(y.name)) == set(X)


@pytest.mark.parametrize("kind", [NaiveBayes, TAN])
def test_pipelines_grid_searches_and_the_network(kind):
    X, y = load_wine(return_X_y=True)
    X[::7, 2], y = np.nan, np.array(["c", "a", "b"])[y]
    step = kind.__name__.lower()
    grid = {f"{step}__alpha": [0.5, 2], f"{step}__bins": [kind().bins, "supervised"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), kind()), grid, cv=3, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.9
    model = pickle.loads(pickle.dumps(kind().fit(X, y)))
    row = {f"x{index}": value for index, value in enumerate(X[1])}
    np.testing.assert_allclose(
        model.to_network().query("class", row).values, model.predict_proba(X)[1]
    )


@pytest.mark.parametrize("kind", [NaiveBayes, TAN])
def test_what_training_never_saw(kind):
    X = pd.DataFrame({"plan": ["basic", "premium"] * 4, "calls": [0, 1, 1, 0] * 2})
    model, new = kind().fit(X, [0, 1] * 4), X[:2].assign(plan=["basic", "trial"])
    with pytest.raises(bv.DataError, match=r"row 1, column 'plan'.*'trial'.*'basic', 'premium'"):
        model.predict(new)
    with pytest.warns(bv.DataWarning, match="'calls' has 7"):
        assert model.predict(X[:2].assign(calls=7)).tolist() == [0, 1]
    expected = model.predict_proba(new.assign(plan=["basic", None]))
    np.testing.assert_array_equal(model.set_params(errors="coerce").predict_proba(new), expected)


def test_a_feature_that_was_constant_says_nothing():
    X, y = load_iris(return_X_y=True)
    model = NaiveBayes().fit(np.c_[X, np.full(150, 1234.567)], y)
    expected = GaussianNB().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(np.c_[X, np.zeros(150)]), expected, atol=1e-6)


def test_a_score_reads_classes_as_labels():
    X, y = load_iris(return_X_y=True)
    assert NaiveBayes().fit(X, y).score(X, y.astype(str)) == GaussianNB().fit(X, y).score(X, y)
