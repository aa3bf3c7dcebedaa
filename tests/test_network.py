import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesuvius as bv
from oracle import binary

RAIN = bv.Table("rain", ["no", "yes"], [0.8, 0.2])


def wet(values, parents=("rain",)):
    return bv.Table("wet", ["no", "yes"], values, parents=parents)


def test_nodes_come_in_any_order_and_rows_by_key():
    net = bv.BayesNet([wet({"yes": [0.2, 0.8], "NO": [0.9, 0.1]}), RAIN])
    assert net == bv.BayesNet([RAIN, wet([[0.9, 0.1], [0.2, 0.8]])])
    assert net != bv.BayesNet([RAIN, wet([[0.8, 0.2], [0.2, 0.8]])])
    assert net.variables == ("wet", "rain")
    assert (net.states("rain"), net["wet"].parents) == (("no", "yes"), ("rain",))
    assert net.graph == bv.Graph([("rain", "wet")])
    assert net.query("rain", {"wet": "yes"})["yes"] == pytest.approx(2 / 3)
    assert "yes   0.200000  0.800000" in repr(net["wet"])


def test_keys_follow_the_order_of_the_parents():
    rows = {(a, z): [1 - p, p] for (z, a), p in np.ndenumerate([[0.1, 0.2], [0.7, 0.9]])}
    net = bv.BayesNet([binary("z", 0.5), binary("a", 0.5), bv.Table("y", [0, 1], rows, ["a", "z"])])
    assert net.query("y", {"z": 1, "a": 0})[1] == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            lambda: [binary("a", [0, 1], "c"), binary("b", [0, 1], "a"), binary("c", [0, 1], "b")],
            "a -> b -> c -> a",
        ),
        (lambda: [binary("a", [0, 1], "a")], "cycle: a -> a"),
        (
            lambda: [RAIN, wet([[1, 0], [1, 0]], ["rian"])],
            "'wet' has the parent 'rian'.*mean 'rain'",
        ),
        (lambda: [RAIN, RAIN], "two nodes are named 'rain'"),
        (lambda: [RAIN, wet([1, 0])], r"'wet' has shape \(2,\)"),
        (lambda: [RAIN, wet([[1, 0]] * 3)], r"'wet' has shape \(3, 2\).*\(2, 2\)"),
        (lambda: [RAIN, wet([[1, 0], [1]])], "'wet' must be a rectangular"),
        (
            lambda: [RAIN, wet([[1, 0], [1.1, -0.1]])],
            r"row \[1\] of the table of 'wet' has a negative",
        ),
        (lambda: [RAIN, wet([[np.nan, 1], [1, 0]])], "'wet' has a NaN"),
        (lambda: [RAIN, wet([[0.9, 0.2], [0.1, 0.8]])], "'wet' sums to 1.1"),
        (lambda: [RAIN, wet({"no": [1, 0]})], "'wet' has no row for rain='yes'"),
        (lambda: [RAIN, wet({"no": [1, 0], "maybe": [1, 0]})], "'wet', 'maybe' is not a state"),
        (lambda: [RAIN, wet({"no": [1, 0], "No": [1, 0]})], "'No' twice"),
        (lambda: [RAIN, wet(np.ones((2, 2, 2)) / 2, ["rain", "rain"])], "different names"),
        (lambda: [bv.Table("a", ["x", "x"], [0.5, 0.5])], "'a' has the state 'x' more than once"),
        (lambda: [bv.Table("a", "xy", [0.5, 0.5])], "list of labels"),
        (lambda: [bv.Table("a", [None, 1], [0.5, 0.5])], "None cannot be a state"),
        (lambda: [bv.Table("a", [], [])], "no states"),
        (lambda: [RAIN, bv.Function("f", [0, 1], str.upper, ["rain"])], "'f' fails at rain='no'"),
        (lambda: ["rain"], "list of nodes"),
    ],
)
def test_a_bad_model_is_refused_by_name(nodes, message):
    with pytest.raises(bv.ModelError, match=message):
        bv.BayesNet(nodes())


def test_rows_near_one_are_rescaled_with_at_most_one_warning():
    quiet = bv.BayesNet([bv.Table("a", [0, 1], [0.499, 0.499])])
    assert quiet["a"].values.tolist() == [0.5, 0.5]
    with pytest.warns(bv.RescaledWarning, match="'a', 'c'") as caught:
        net = bv.BayesNet(
            [bv.Table(n, [0, 1], [p, p]) for n, p in zip("abc", [0.49, 0.5, 0.505], strict=True)]
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert net.do({"b": 1}).query("a")[1] == 0.5


def test_a_function_with_too_many_parents_is_refused_before_it_is_called():
    causes = [binary(f"c{n}", 0.5) for n in range(40)]
    with pytest.raises(bv.TooLarge, match="table of 'all'"):
        bv.BayesNet([*causes, bv.Function("all", [0, 1], pytest.fail, [c.name for c in causes])])


@pytest.mark.parametrize(
    ("states", "label", "position"),
    [
        (["0", "1"], 1, 1), (["0", "1"], 1.0, 1), ([0, 1], " 1 ", 1), ([0.5, 1.0], "1", 1),
        (["TRUE", "FALSE"], True, 0), ([False, True], "true", 1), ([0, 1], np.int8(1), 1),
        (["a", "A"], "A", 1), ([1, "1"], "1", 1), (["x", "I\u0302le"], "\u00eele", 1),
    ],
)  # fmt: skip
def test_labels_match_by_value_then_by_reading(states, label, position):
    net = bv.BayesNet([bv.Table("v", states, [0.5, 0.5])])
    assert net.query("v", {"v": label}).values[position] == 1


@pytest.mark.parametrize(
    ("states", "label", "message"),
    [
        (["low", "high"], "hihg", "'low', 'high'. Did you mean 'high'"),
        (["low", "high"], 1, "not a state"),
        (["yes", "no"], True, "not a state"),
        (["4_5", "5"], 45, "not a state"),
        (["ab", "AB"], "Ab", "could be any of"),
        (["None", "Some"], None, "missing"),
        ([0, 1], [0, 1], "not a state"),
    ],
)
def test_other_labels_are_errors(states, label, message):
    with pytest.raises(bv.NotFound, match=message):
        bv.BayesNet([bv.Table("v", states, [0.5, 0.5])]).query("v", {"v": label})


def test_bad_queries():
    net = bv.examples.asia()
    with pytest.raises(KeyError, match=r"no variable 'Smoke'.*Did you mean 'smoke'"):
        net.query("lung", {"Smoke": "yes"})
    with pytest.raises(bv.ModelError, match="twice"):
        net.query(["lung", "lung"])
    with pytest.raises(bv.DataError, match="must be a dict"):
        net.query("lung", ["smoke"])
    with pytest.raises(bv.ModelError, match="no causes"):
        bv.FactorGraph(net.factors).query("lung", do={"smoke": "yes"})


def test_models_results_and_errors_pickle():
    net = bv.examples.asia()
    evidence = {"xray": bv.Likelihood([0.8, 0.1]), "tub": bv.OneOf("no")}
    for item in (
        net,
        net["dysp"],
        net.graph,
        bv.FactorGraph(net.factors),
        net.marginals(),
        net.plan(),
        evidence,
    ):
        assert pickle.loads(pickle.dumps(item)) == copy.deepcopy(item) == item
    assert pickle.loads(pickle.dumps(net)).marginals(evidence) == net.marginals(evidence)
    for error in (
        bv.TooLarge("it", 1e12, 10),
        bv.FormatError("bad", "a", 3),
        bv.ImpossibleEvidence("no", ("a",)),
    ):
        restored = pickle.loads(pickle.dumps(error))
        assert (str(restored), vars(restored)) == (str(error), vars(error))


def test_pickles_whose_buffers_arrive_misaligned():
    gate = bv.Or("any", ["rain", "wet"], active={"rain": "yes", "wet": "yes"})
    net = bv.BayesNet([*bv.examples.sprinkler().nodes, gate])
    for model in (net, bv.FactorGraph(net.factors), bv.BayesNet([bv.Gaussian("x", 1)])):
        buffers = []
        data = pickle.dumps(model, 5, buffer_callback=buffers.append)
        shifted = [memoryview(b"\0" + bytes(own.raw()))[1:] for own in buffers]
        assert pickle.loads(data, buffers=shifted) == model


def test_labelled_numbers_are_read_by_their_labels():
    table = [[[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7], [0.2, 0.8]]]
    roots = [RAIN, bv.Table("hose", [1, 0], [0.5, 0.5])]
    net = bv.BayesNet([*roots, wet(table, ["rain", "hose"])])
    factor = net.factors[-1].marginal("wet", "hose", "rain")
    long = factor.to_frame().astype({"wet": str, "hose": int, "rain": str})
    frame = long.pivot_table("value", ["hose", "rain"], "wet")[["yes", "no"]]
    for values in (factor, frame, dict(frame.swaplevel().iterrows())):
        assert bv.BayesNet([*roots, wet(values, ["rain", "hose"])]) == net
    shares = pd.Series(["yes"] * 4 + ["no"]).value_counts(normalize=True)
    assert bv.Table("a", ["no", "yes"], shares).values.tolist() == [0.2, 0.8]
    assert bv.BayesNet([bv.Tree("a", ["no", "yes"], shares)]).query("a")["yes"] == 0.8
    assert bv.Factor({"a": ["no", "yes"]}, shares)["yes"] == 0.8
    assert bv.Factor({"a": [1, 0]}, pd.Series([0, 0, 1]).value_counts())[0] == 2
    assert bv.Factor({n: net.states(n) for n in net}, factor).values.tolist() == table
    for library in (pd, pl):
        unnumbered = library.DataFrame({"yes": [0.1, 0.4], "no": [0.9, 0.6]})
        assert wet(unnumbered).values.tolist() == table[0]
    assert bv.Table("a", [1, 0], pd.Series([0.2, 0.8])).values.tolist() == [0.2, 0.8]
    with pytest.raises(bv.ModelError, match="labelled 'yes', 'no', but its states"):
        bv.Table("a", ["no", "maybe"], shares)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda net: net.query("rain", do=3), "do must be a dict"),
        (lambda net: net.joints(3), "list of groups"),
        (lambda net: net.query("rain") * 10**400, "too large for a float"),
        (lambda net: bv.NoisyOr("a", {"b": 10**400}), "from 0 to 1"),
        (lambda net: bv.information.entropy(net, base=10**400), "base of the logarithm"),
        (lambda net: bv.metrics.auc([0, 1], [10**400, 1]), "too large for a float"),
        (lambda net: bv.temporal.MarkovChain.fit([0, 1], prior=10**400), "finite number"),
        (lambda net: bv.causal.LinearSCM({"y": {"x": 10**400}}), "finite number"),
        (lambda net: bv.coding.BinarySymmetricChannel(10**400), "flip"),
        (lambda net: net.query("rain").reduce(["rain"]), "needs a dict"),
        (lambda net: bv.BayesNet(net.nodes, undirected=("rain", "wet")), "list of pairs"),
    ],
)
def test_an_argument_of_the_wrong_form_is_named(call, cause):
    with pytest.raises(bv.Error, match=cause):
        call(bv.BayesNet([RAIN, wet(np.eye(2))]))


def test_what_cannot_be_a_name_is_not_in_a_network():
    net = bv.BayesNet([RAIN])
    assert ["rain"] not in net
    assert ["rain"] not in net.graph


def test_a_fitted_gaussian_node_is_checked_against_its_new_parent():
    data = {"k": ["a", "b"] * 20, "x": np.random.default_rng(0).normal(size=40)}
    node = bv.fit(bv.Graph([("k", "x")]), data, bins=None)["x"]
    assert node == bv.Gaussian("x", node.intercept, variance=node.variance, given=["k"])
    with pytest.raises(bv.ModelError, match=r"in 'x', the intercept has shape \(2,\)"):
        bv.BayesNet([bv.Table("k", list("abc"), [0.2, 0.3, 0.5]), node])
