import os
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import bayesuvius as bv

NET = bv.examples.asia()
WORKER_BYTES = 600e6
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def client():
    options = {
        "threads_per_worker": 1,
        "memory_limit": WORKER_BYTES,
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster, Client(cluster) as own:
        yield own


@pytest.fixture(scope="module")
def rows():
    """Text, sorted so that some partitions lack a state; and measurements with a heap of ties."""
    data = NET.sample(30_000, seed=0).astype(str).sort_values("smoke", ignore_index=True)
    noise = np.random.default_rng(0).standard_cauchy(len(data))
    return data.assign(
        cough=(noise + 3 * (data.bronc == "yes")).clip(0), weight=1.0 + data.index % 3
    )


def with_gaps(data):
    return data.mask(np.random.default_rng(1).random(data.shape) < 0.1).assign(weight=data.weight)


def assert_same_fit(found, expected):
    assert found.graph == expected.graph
    for node in expected.nodes:
        if isinstance(node, bv.Gaussian):
            assert_allclose(found[node.name]._lines(), node._lines(), rtol=1e-7)
        else:
            assert found[node.name].states == node.states
            assert_allclose(found[node.name].values, node.values, atol=1e-8)
    assert found.report.log_likelihood == pytest.approx(expected.report.log_likelihood)
    assert (found.report.rows, found.report.columns) == (
        expected.report.rows,
        expected.report.columns,
    )


GRAPH = bv.Graph([*NET.graph.edges, ("bronc", "cough")])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bins": 4, "weights": "weight"},
        {"bins": "width"},
        {"bins": "quantile", "missing": "state"},
    ],
    ids=str,
)
@pytest.mark.parametrize("gaps", [False, True])
def test_fits_equal_the_local_ones(client, rows, options, gaps):
    data, options = with_gaps(rows) if gaps else rows, options | {"tolerance": 1e-4}
    assert_same_fit(
        bv.fit(GRAPH, dd.from_pandas(data, 5), **options), bv.fit(GRAPH, data, **options)
    )


def test_hidden_nodes_noisy_ors_and_updates(client, rows):
    graph, parts = (
        bv.Graph.parse("h -> xray; h -> dysp; tub -> either; lung -> either"),
        dd.from_pandas(rows, 3),
    )
    options = {"hidden": {"h": 2}, "restarts": 0, "tolerance": 1e-3, "noisy_or": "either"}
    options["active"] = {"tub": "yes", "lung": "yes", "either": "no"}
    assert_same_fit(bv.fit(graph, parts, **options), bv.fit(graph, rows, **options))
    assert_same_fit(NET.update(parts, size=10), NET.update(rows, size=10))


def test_rows_are_answered_partition_by_partition(client, rows):
    data = with_gaps(rows).iloc[::-7]
    parts = dd.from_pandas(data, 4, sort=False)
    assert_series_equal(NET.log_likelihood(parts).compute(), NET.log_likelihood(data))
    assert_series_equal(NET.predict(parts, "lung").compute(), NET.predict(data, "lung"))
    assert_frame_equal(NET.predict_proba(parts, "lung").compute(), NET.predict_proba(data, "lung"))
    found = NET.predict_proba(parts, ["lung", "tub"])["tub"]
    assert_frame_equal(found.compute(), NET.predict_proba(data, ["lung", "tub"])["tub"])
    with pytest.raises(bv.DataError, match="'maybe' is not a state"):
        NET.predict(parts.assign(xray="maybe"), "lung").compute()


@pytest.mark.parametrize("method", ["auto", "hc", "tabu", "exact", "chow_liu"])
def test_discrete_searches_equal_the_local_ones(client, rows, method):
    data, options = (
        rows.drop(columns="weight"),
        {"method": method, "forbidden": [("lung", "smoke")]},
    )
    assert bv.learn_structure(dd.from_pandas(data, 3), **options) == bv.learn_structure(
        data, **options
    )


def test_interventions_direct_edges(client):
    net = bv.examples.chain(3, seed=1)
    data = pd.concat(
        [
            net.sample(3000, seed=0).assign(set=""),
            net.sample(3000, do={"x1": 0}, seed=1).assign(set="x1"),
        ],
        ignore_index=True,
    )
    found = bv.learn(dd.from_pandas(data, 2), interventions="set")
    assert_same_fit(found, bv.learn(data, interventions="set"))
    assert found.graph == net.graph


@pytest.mark.parametrize("options", [{}, {"method": "pc"}, {"score": "bge"}], ids=str)
def test_gaussian_searches_equal_the_local_ones(client, options):
    rng = np.random.default_rng(0)
    slopes = np.triu(rng.normal(size=(8, 8)) * (rng.random((8, 8)) < 0.3), 1)
    data = pd.DataFrame(
        1e6 + rng.normal(size=(2000, 8)) @ np.linalg.inv(np.eye(8) - slopes)
    ).add_prefix("x")
    found = bv.learn_structure(dd.from_pandas(data, 3), **options)
    assert found == bv.learn_structure(data, **options)
    assert len(found.edges + found.undirected_edges) >= 4


def test_executors_change_nothing(client, rows):
    data, graph = (
        rows[::20].drop(columns=["weight", "cough"]),
        bv.Graph.parse("h -> xray; h -> dysp; h -> either"),
    )
    with ThreadPoolExecutor(2) as threads:
        for call in (
            lambda **own: dict(bv.bootstrap(data, 12, **own)),
            lambda **own: bv.cross_validate(data, folds=3, **own),
            lambda **own: bv.fit(graph, data, hidden={"h": 2}, tolerance=1e-4, **own),
        ):
            assert call() == call(executor=client) == call(executor=threads)


def test_a_worker_may_die(client, rows, tmp_path):
    data = with_gaps(rows)

    def fatal(part):
        if part.index[0] > 20_000 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return part

    parts = dd.from_pandas(data, 6)
    found = bv.fit(GRAPH, parts.map_partitions(fatal, meta=parts._meta), tolerance=1e-4)
    assert (tmp_path / "died").exists()
    assert_same_fit(found, bv.fit(GRAPH, data, tolerance=1e-4))


def test_more_parquet_than_a_worker_can_hold(client, tmp_path):
    net = bv.examples.chain(30, seed=0)
    part = net.sample(100_000, seed=0).astype("int64")
    part.to_parquet(tmp_path / "0.parquet")
    for copy in range(1, count := 56):
        os.link(tmp_path / "0.parquet", tmp_path / f"{copy}.parquet")
    assert count * part.memory_usage().sum() > 2 * WORKER_BYTES
    found = bv.fit(net.graph, dd.read_parquet(tmp_path), prior=None)
    assert found.report.rows == count * len(part)
    assert_allclose(found["x9"].values, bv.fit(net.graph, part, prior=None)["x9"].values)


def test_what_needs_all_the_rows_is_refused(client, rows):
    parts = dd.from_pandas(rows, 2)
    for call, message in [
        (lambda: bv.bootstrap(parts), "takes no Dask frame"),
        (lambda: bv.learn_structure(dd.from_pandas(with_gaps(rows), 2)), "takes no gaps"),
        (lambda: bv.learn_structure(parts, method="pc"), "a method by score"),
        (lambda: bv.fit(GRAPH, parts, bins="hartemink"), "need all the rows"),
        (lambda: bv.fit(GRAPH, parts, weights=rows.weight), "must name its columns"),
    ]:
        with pytest.raises(bv.Error, match=message):
            call()
