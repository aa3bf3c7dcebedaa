import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

import bayesuvius as bv

FULL = bv.Graph([("a", "b"), ("a", "c"), ("b", "c"), ("a", "d"), ("b", "d"), ("c", "d")])


def correlated(rows, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 4))
    return pd.DataFrame(values * [1, 100, 0.01, 1] + [1e6, 0, 5, 0], columns=list("abcd"))


def grouped(rows, seed=0):
    rng = np.random.default_rng(seed)
    high, x = rng.random(rows) < 0.3, rng.normal(size=rows)
    y = np.where(high, 8 - x, 2 * x) + np.where(high, 2, 0.5) * rng.normal(size=rows)
    return pd.DataFrame({"g": np.where(high, "high", "low"), "x": x, "y": y})


def assert_same_node(first, second, tolerance=1e-7):
    numbers = [[node.intercept, node.variance, *node.weights.values()] for node in (first, second)]
    np.testing.assert_allclose(*numbers, rtol=tolerance)


def test_whole_rows_give_least_squares():
    data = correlated(300)
    net = bv.fit(FULL, data)
    centred = data - data.mean()
    weights, [errors], *_ = np.linalg.lstsq(centred[list("abc")], centred.d)
    assert list(net["d"].weights.values()) == pytest.approx(weights)
    assert net["d"].intercept == pytest.approx(data.d.mean() - data[list("abc")].mean() @ weights)
    assert net["d"].variance == pytest.approx(errors / 300)
    determinant = np.linalg.slogdet(data.cov(ddof=0))[1]
    assert net.report.log_likelihood == pytest.approx(
        -150 * (determinant + 4 * np.log(2 * np.pi * np.e))
    )


def test_each_case_has_its_own_regression():
    data = grouped(400).astype({"g": pd.CategoricalDtype(["high", "low", "unused"])})
    node = bv.fit(bv.Graph([("x", "y"), ("g", "y")]), data, prior=None)["y"]
    for case, rows in enumerate([data[data.g == "high"], data[data.g == "low"], data]):
        slope, intercept = np.polyfit(rows.x, rows.y, 1)
        assert (node.weights["x"][case], node.intercept[case]) == pytest.approx((slope, intercept))
        if case < 2:
            assert node.variance[case] == pytest.approx(np.var(rows.y - slope * rows.x))
    assert node.variance[1] < node.variance[2] < node.variance[0]


@pytest.mark.parametrize("cases", [1, 3, 11])
def test_many_rows_and_cases_with_weights(cases):
    rng = np.random.default_rng(0)
    data = correlated(40_001).assign(g=rng.integers(cases, size=40_001), n=rng.random(40_001))
    was_set = rng.random(40_001) < 0.2
    graph = bv.Graph([("b", "d"), ("g", "d"), ("b", "c")])
    node = bv.fit(graph, data, weights="n", interventions={"d": was_set}, prior=None)["d"]
    for case, rows in data[~was_set].groupby("g"):
        expected = np.polyfit(rows.b, rows.d, 1, w=np.sqrt(rows.n))
        assert [node.weights["b"][case], node.intercept[case]] == pytest.approx(expected)


def test_em_with_gaps_matches_the_textbook_iteration():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(60, 4)) @ (np.eye(4) + 0.5)
    values[:, 1] *= 7
    values[rng.random(values.shape) < 0.3] = np.nan
    mean, covariance = np.zeros(4), np.eye(4)
    for _ in range(150):
        filled, spread = values.copy(), np.zeros((4, 4))
        for row, gaps in zip(filled, np.isnan(values), strict=True):
            gain = np.linalg.solve(covariance[~gaps][:, ~gaps], covariance[~gaps][:, gaps]).T
            row[gaps] = mean[gaps] + gain @ (row - mean)[~gaps]
            spread[np.ix_(gaps, gaps)] += (covariance[gaps] - gain @ covariance[~gaps])[:, gaps]
        mean, covariance = filled.mean(0), np.cov(filled.T, ddof=0) + spread / 60
    data = pd.DataFrame(values, columns=list("abcd"))
    net = bv.fit(FULL, data, tolerance=1e-13)
    np.testing.assert_allclose(net.query(list("abcd")).covariance, covariance, rtol=1e-4)
    logs = [
        multivariate_normal.logpdf(row[seen], mean[seen], covariance[seen][:, seen])
        for row, seen in zip(values, ~np.isnan(values), strict=True)
        if seen.any()
    ]
    assert net.report.log_likelihood == pytest.approx(sum(logs))
    np.testing.assert_allclose(bv.learning.impute(data, FULL, tolerance=1e-13), filled, atol=1e-3)


def test_a_hidden_discrete_parent_makes_a_mixture(corpus):
    data = pd.read_csv(corpus / "data" / "tables" / "old_faithful.csv")
    first, second = data.columns[-2:]
    graph = bv.Graph([("kind", first), ("kind", second), (first, second)], hidden="kind")
    net = bv.fit(graph, data, prior=None)
    assert net.report.log_likelihood == pytest.approx(-1130.26396, abs=1e-3)
    assert sorted(net["kind"].values) == pytest.approx([0.35587, 0.64413], abs=1e-4)


def test_gaps_in_both_kinds_of_column():
    data = grouped(6000)
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.25)
    graph = bv.Graph([("x", "y"), ("g", "y")])
    net = bv.fit(graph, data)
    assert net["y"].weights["x"] == pytest.approx([-1, 2], abs=0.15)
    assert net["y"].variance == pytest.approx([4, 0.25], rel=0.12)
    assert net.report.log_likelihood == pytest.approx(net.log_likelihood(data).sum())


def test_a_hidden_continuous_node_is_a_factor():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 1)) * [1, 2, 3] + rng.normal(size=(3000, 3))
    data = pd.DataFrame(values, columns=list("abc"))
    net = bv.fit(bv.Graph([("f", name) for name in "abc"]), data, hidden={"f": "continuous"})
    np.testing.assert_allclose(net.query(list("abc")).covariance, data.cov(ddof=0), rtol=5e-3)


def test_weights_interventions_and_updates():
    data, times = correlated(200), np.arange(200) % 3
    whole = bv.fit(FULL, data)
    assert_same_node(
        bv.fit(FULL, data, weights=times)["d"],
        bv.fit(FULL, data.loc[data.index.repeat(times)])["d"],
    )
    marked = bv.fit(FULL, data, interventions={"c": times == 0})
    assert_same_node(marked["c"], bv.fit(FULL, data[times > 0])["c"])
    assert_same_node(marked["d"], whole["d"])
    first = bv.fit(FULL, data[:50])
    assert_same_node(first.update(data[50:])["d"], whole["d"])
    assert_same_node(bv.BayesNet(first.nodes).update(data[50:], size=50)["d"], whole["d"])


def test_an_intervened_value_is_no_part_of_the_likelihood():
    data = pd.DataFrame({"x": [0.5, 1.5, 9.5, 700.5, np.nan]})
    net = bv.fit(bv.Graph(nodes=["x"]), data, interventions={"x": [0, 0, 0, 1, 0]}, tolerance=1e-13)
    kept = data.x[:3]
    assert net.report.log_likelihood == pytest.approx(
        norm.logpdf(kept, kept.mean(), kept.std(ddof=0)).sum()
    )


def test_exact_relations_and_repeated_columns_are_fitted():
    data = correlated(100).assign(a=lambda f: f.b, d=lambda f: 2 * f.b - f.c)
    net = bv.fit(FULL, data)
    np.testing.assert_allclose(net.predict(data, "d"), data.d, atol=1e-5)


def test_measurements_are_binned_only_if_the_graph_needs_it():
    data = grouped(200)
    assert bv.fit(bv.Graph(undirected=[("y", "g")]), data).continuous == ("y",)
    net = bv.fit(bv.Graph([("y", "g")]), data)
    assert net.query("g", {"y": 9.3})["high"] > 0.8
    with pytest.raises(bv.ModelError, match=r"'g' is discrete.*bins="):
        bv.fit(bv.Graph([("y", "g")]), data, bins=None)


@pytest.mark.parametrize(("rows", "excess"), [(30, 1.3), (1000, 1.01)])
def test_a_wide_case_does_not_swamp_a_narrow_one(rows, excess):
    noise = np.random.default_rng(0).normal(size=(2, rows))
    incomes = [[400], [50_000]] + [[30], [20_000]] * noise
    data = {"works": np.repeat([False, True], rows), "income": incomes.ravel()}
    ratio = bv.fit(bv.Graph([("works", "income")]), data)["income"].variance / incomes.var(axis=1)
    assert 1 <= ratio[0] < excess
    assert ratio[1] == pytest.approx(1, abs=1 / rows)


def test_a_row_of_no_weight_has_no_effect():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    data, weights = {"x": np.r_[x, 0], "y": np.r_[y, 1e9]}, np.r_[np.ones(100), 0]
    node = bv.fit(bv.Graph([("x", "y")]), data, weights=weights)["y"]
    assert node.variance == pytest.approx(np.var(y - np.polyval(np.polyfit(x, y, 1), x)))


def test_rows_that_lack_a_measurement_do_not_harden_it():
    x, y = np.random.default_rng(0).normal(size=(2, 3000))
    y[20:] += 5
    net = bv.fit(bv.Graph(nodes=["x", "y"]), {"x": x[:20], "y": y[:20]})
    net = net.update({"x": x[20:2800]}).update({"x": x[2800:], "y": y[2800:]})
    seen = np.r_[y[:20], y[2800:]]
    assert (net["y"].intercept, net["y"].variance) == pytest.approx((seen.mean(), seen.var()))


@pytest.mark.parametrize(("before", "after"), [(0, 1e-8), (1e-9, 1), (1, 1)])
def test_an_update_keeps_a_slope_whatever_the_first_rows_spread(before, after):
    rng = np.random.default_rng(0)
    x = 0.1 + rng.normal(size=200) * np.repeat([before, after], 100)
    data = pd.DataFrame({"x": x, "y": 2 * (x - 0.1) / after + rng.normal(size=200)})
    net = bv.fit(bv.Graph([("x", "y")]), data[:100], continuous=["x"]).update(data[100:])
    slope = np.polyfit((x - 0.1) / after, data.y, 1)[0]
    assert net["y"].weights["x"] * after == pytest.approx(slope, rel=1e-6)
    assert net["x"].variance / x.var() == pytest.approx(1, rel=1e-6)
