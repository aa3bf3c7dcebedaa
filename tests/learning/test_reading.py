import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesuvius as bv
from bayesuvius.learning.dataset import read_table

KINDS = [pd.DataFrame, pl.DataFrame, pa.table, dict]


@pytest.mark.parametrize("kind", KINDS)
def test_every_library_reads_alike(kind):
    columns = {
        "ville natale": [" Île", "Nice ", "Île", None, "  "] * 8,
        "flag": [True, None, True, True, True] * 8,
        "count": [3, 1, None, 1, 3] * 8,
        "height": [1.5 + row / 7 for row in range(40)],
        "constant": ["x"] * 40,
    }
    read = read_table(kind(columns), bins=None)
    assert {name: variable.states for name, variable in read.variables.items()} == {
        "ville natale": ("Nice", "Île"),
        "flag": (False, True),
        "count": (1, 3),
        "constant": ("x",),
    }
    assert read.codes["ville natale"][:5].tolist() == [1, 0, 1, -1, -1]
    assert read.codes["count"][:5].tolist() == [1, 0, -1, 0, 1]
    assert read.numbers["height"].tolist() == columns["height"]
    assert read.gaps == {"ville natale": 16, "flag": 8, "count": 8}
    assert read.account["count"] == "whole numbers, as 2 states: 1, 3; 8 gaps"


def test_few_numbers_are_coded_as_numpy_would():
    rng = np.random.default_rng(0)
    for size in (1, 2, 7, 20):
        pool = np.append(rng.choice(10**6, size - 1, replace=False) - 5e5, [0.0, -0.0, np.nan])
        values = rng.choice(pool, 3000)
        read = read_table({"x": values})
        states = np.array(read.variables["x"].states, dtype=float)
        np.testing.assert_array_equal(states, np.unique(values)[:-1])
        np.testing.assert_array_equal(np.append(states, np.nan)[read.codes["x"]], values)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("row", np.arange(300), "identifier"),
        ("seqn", np.random.default_rng(0).permutation(1500)[:300] * 1.0, "identifier"),
        ("customer_id", np.random.default_rng(0).integers(10**9, size=300), "identifier"),
        ("PatientID", np.arange(300) // 3, "identifier"),
        ("name", [f"person {row}" for row in range(300)], "identifier"),
        ("day", pd.date_range("2020-01-01", periods=30).repeat(10), "dates"),
        ("nothing", [None] * 300, "empty"),
        ("lists", [[1, 2]] * 300, "plain labels"),
        ("price", [f"{row},5" for row in range(300)], "commas"),
        ("dose", ["<5", *(str(row % 50) for row in range(299))], "'<5'"),
    ],
)
def test_an_unusable_column_is_left_out_by_name(name, values, reason):
    with pytest.warns(bv.DataWarning, match=f"{name}.*{reason}"):
        read = read_table({name: values, "a": [0, 1] * 150})
    assert read.names == ("a",)
    assert "left out" in read.account[name]


def test_measurements_are_not_taken_for_identifiers_or_states():
    rng = np.random.default_rng(0)
    salaries = rng.choice(10**6, 300, replace=False)
    data = {"salary": salaries, "paid": rng.integers(90, size=300), "order": np.arange(300)}
    assert list(read_table(data, continuous="order").numbers) == list(data)
    assert len(read_table(data, ["paid"], discrete="paid").variables["paid"].states) > 80
    assert list(read_table({"age": [31, 45, 27, 62, 38, 45, 51]}).numbers) == ["age"]


def test_numbers_that_floats_blur():
    assert read_table({"a": [2**60, 2**60 + 1] * 9}).variables["a"].states == (2**60, 2**60 + 1)
    dose = read_table({"a": np.float32([0.1, 0.2] * 9), "b": [0, 1] * 9}).variables["a"]
    assert [dose.position(0.1), dose.position(0.2)] == [0, 1]


def test_numbers_typed_as_text_are_numbers():
    cells = ["?", *(f" {row / 4}" for row in range(99))]
    with pytest.warns(bv.DataWarning, match=r"'\?'.*'x'.*gap"):
        values = read_table({"x": cells}, bins=None).numbers["x"]
    np.testing.assert_array_equal(values, [np.nan, *np.arange(99) / 4])


def test_labels_that_differ_in_case_are_named():
    with pytest.warns(bv.DataWarning, match="'smoker'.*'Yes', 'yes'"):
        read = read_table({"smoker": ["yes", "Yes ", "no"]})
    assert read.variables["smoker"].states == ("Yes", "no", "yes")


def test_interventions_in_each_form():
    data = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1]}
    forms = [
        ({"set": ["a", None, " b", ""]}, "set"),
        ({"set": [1, 0, 2, 0]}, ("set", {0: None, 1: "a", 2: ["b"]})),
        ({"set": [True, False, False, False]}, {"a": "set", "b": [0, 0, 1, 0]}),
    ]
    for extra, form in forms:
        read = read_table(data | extra, interventions=form)
        assert read.names == ("a", "b")
        assert {n: f.nonzero()[0].tolist() for n, f in read.intervened.items()} == {
            "a": [0],
            "b": [2],
        }
    with pytest.raises(bv.DataError, match="names no variable"):
        read_table(data | {"set": [1, 0, 2, 0]}, interventions="set")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1, 1]}, "row 1"),
        ({"weights": [1, 1]}, "each of the 3 rows"),
        ({"weights": [0, 0, 0]}, "zero"),
        ({"weights": pd.Series([1, 2, 3])[::-1]}, "different indexes"),
        ({"weight": "x"}, "Did you mean 'weights'"),
        ({"missing": "drop"}, "'random' or 'state'"),
        ({"bins": "quantiles"}, "Did you mean 'quantile'"),
        ({"bins": "supervised"}, "need a target"),
        ({"bins": {"x": [2, 1]}}, "rising"),
        ({"bins": {"y": 3}}, "no column 'y'"),
        ({"bins": None}, "infinite in row 2"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(bv.Error, match=message):
        read_table({"x": [0.5, 1.5, np.inf]}, **options)


def test_a_number_finds_its_bin_wherever_the_model_goes():
    net = bv.BayesNet(
        [
            bv.Table("age", bv.learning.Bins([18, 65.5]), [0.2, 0.5, 0.3]),
            bv.Table("ill", ["no", "yes"], [[0.9, 0.1], [0.8, 0.2], [0.4, 0.6]], ["age"]),
        ]
    )
    assert net.states("age") == ("(-inf, 18)", "[18, 65.5)", "[65.5, inf)")
    spelled = bv.BayesNet([bv.Table("age", net.states("age"), net["age"].values), net["ill"]])
    ages, risks = [-1e9, 17.99, 18, 65.5, np.inf], [0.1, 0.1, 0.2, 0.6, 0.6]
    for copy in (net, pickle.loads(pickle.dumps(net)), spelled):
        assert copy == net
        assert [copy.query("ill", {"age": age})["yes"] for age in ages] == pytest.approx(risks)
        assert copy.do({"age": "70"}).query("age")[99] == 1
        found = copy.predict_proba({"age": [*ages, np.nan]}, "ill")["yes"]
        assert found.tolist() == pytest.approx([*risks, 0.3])
    with pytest.raises(bv.NotFound, match="A number finds its bin"):
        net.query("ill", {"age": True})


def edges(data, name, **options):
    return read_table(data, **options).variables[name].bins.edges


def test_quantiles_widths_and_given_edges():
    values = np.random.default_rng(0).lognormal(size=1000)
    assert np.bincount(read_table({"x": values}, bins=5).codes["x"]).tolist() == [200] * 5
    assert edges({"x": np.linspace(0, 8, 50)}, "x", bins=bv.Binning("width", count=4)) == (2, 4, 6)
    assert edges({"x": [1, 2, 3]}, "x", bins={"x": [1.5, 2]}) == (1.5, 2)
    heaped = np.append(np.zeros(700), values[:300])
    assert np.bincount(read_table({"x": heaped}, bins=4).codes["x"]).tolist() == [
        700,
        100,
        100,
        100,
    ]
    times = np.arange(1000) % 3
    assert edges({"x": values}, "x", bins=4, weights=times) == edges(
        {"x": values.repeat(times)}, "x", bins=4
    )


@pytest.mark.parametrize(
    "rule", [bv.Binning("supervised", target="y"), bv.Binning("hartemink", count=3)]
)
def test_informed_bins_find_the_thresholds(rule):
    rng = np.random.default_rng(0)
    x = rng.random(4000)
    y = rng.random(4000) < np.where((x > 0.125) & (x < 0.875), 0.9, 0.1)
    assert edges({"x": x, "y": y}, "x", bins=rule) == pytest.approx((0.125, 0.875), abs=0.02)


def test_supervised_bins_do_not_cut_noise():
    rng = np.random.default_rng(0)
    data = {"x": rng.random(2000), "y": rng.random(2000) < 0.5}
    assert edges(data, "x", bins=bv.Binning("supervised", target="y")) == ()


def test_only_an_index_of_rows_is_an_identifier():
    values = np.random.default_rng(0).integers(200, size=500)
    with pytest.warns(bv.DataWarning, match="'index' is left out"):
        assert read_table({"air_quality_index": values, "index": values}).names == (
            "air_quality_index",
        )


def test_a_32_bit_number_shares_a_bin_with_the_number_that_it_shows():
    x = np.tile(np.float32([0.68, 0.69, 0.7, 0.71, 0.72, 0.73]), 20)
    net = bv.fit(bv.Graph([("x", "y")]), {"x": x, "y": x > 0.705}, bins=2, prior=None)
    assert net.query("y", {"x": 0.7})[False] == 1
