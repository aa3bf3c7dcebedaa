from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import bayesuvius as bv
import oracle

NET = bv.BayesNet([oracle.binary("a", 0.4), oracle.binary("b", [0.2, 0.9], "a")])


def test_leaving_one_out_has_a_closed_form():
    data = NET.sample(30, seed=0)
    a, b, counts = data.a.astype(int), data.b.astype(int), pd.crosstab(data.a, data.b).to_numpy()
    of_a, of_b = counts.sum(1)[a] / 31, counts[a, b] / (counts.sum(1)[a] + 1)
    found = bv.cross_validate(data, NET.graph, folds=30, prior=1, target="b")
    assert found.log_likelihood == pytest.approx(np.log(of_a * of_b).mean())
    assert found.log_loss == pytest.approx(-np.log(of_b).mean())
    assert found.accuracy == pytest.approx((of_b > 0.5).mean())
    marked = bv.cross_validate(data, NET.graph, folds=30, prior=1, interventions={"a": [1] * 30})
    assert marked.log_likelihood == pytest.approx(np.log(of_b).mean())


def test_a_learned_graph_beats_none_on_any_executor():
    data = bv.examples.asia().sample(1500, seed=0)
    learned = bv.cross_validate(data, folds=3)
    empty = bv.cross_validate(data, bv.Graph(nodes=list(data)), folds=3)
    assert learned.log_likelihood > empty.log_likelihood + 0.5
    with ThreadPoolExecutor(2) as executor:
        assert bv.cross_validate(data, folds=3, executor=executor) == learned


def test_bins_do_not_see_the_held_out_rows():
    rng = np.random.default_rng(0)
    noise = {"x": rng.random(300), "y": rng.random(300) < 0.5}
    rule = bv.Binning("supervised", target="y", count=150)
    assert bv.cross_validate(noise, bv.Graph([("x", "y")]), target="y", bins=rule).accuracy < 0.6


def test_a_continuous_target_gets_a_squared_error():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    data = {"x": x, "y": 3 * x + rng.normal(scale=0.5, size=2000)}
    found = bv.cross_validate(data, bv.Graph([("x", "y")]), target="y", folds=4)
    assert found.mean_squared_error == pytest.approx(0.25, rel=0.1)
    assert found.accuracy is None


def test_too_few_rows():
    with pytest.raises(bv.DataError, match="3 rows cannot make 10 folds"):
        bv.cross_validate(NET.sample(3, seed=0), NET.graph)


@pytest.mark.parametrize("times", [1, 10**7])
def test_a_table_of_counts_is_validated_as_its_rows_are(times):
    asia = bv.examples.asia()
    rows = asia.sample(5000, seed=0)
    table = rows.value_counts().mul(times).reset_index(name="n")
    whole = bv.cross_validate(rows, asia.graph, target="dysp")
    counted = bv.cross_validate(table, asia.graph, target="dysp", weights="n")
    assert counted.log_likelihood == pytest.approx(whole.log_likelihood, abs=0.01)
    assert counted.log_loss == pytest.approx(whole.log_loss, abs=0.01)
