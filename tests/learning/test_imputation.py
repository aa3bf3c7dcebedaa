import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesuvius as bv
import oracle
from bayesuvius.learning import impute, multiple_imputation, pool


def survey():
    rng = np.random.default_rng(0)
    old = rng.random(300) < 0.5
    age = np.where(old, 70, 20) + rng.integers(15, size=300)
    return pd.DataFrame(
        {"age": age * 1.0, "retired": np.where(old, "yes ", "no"), "pension": old, "note": "x"},
        index=rng.permutation(300),
    )


@pytest.mark.parametrize("method", ["em", "mcmc"])
def test_only_gaps_change_and_each_column_keeps_its_spelling(method):
    whole = survey()
    data = whole.astype({"pension": "boolean"})
    for position in range(3):
        data.iloc[position::9, position] = None
    graph = bv.Graph([("age", "retired"), ("retired", "pension")])
    filled = impute(data, graph, method=method, bins={"age": [50]})
    pd.testing.assert_frame_equal(filled.mask(data.isna()), data.mask(data.isna()))
    assert (filled.retired == whole.retired).mean() > 0.99
    assert (filled.pension == whole.pension).mean() > 0.99
    assert ((filled.age - whole.age).abs() < 15).mean() > 0.99


def test_polars_comes_back_as_polars():
    data = pl.DataFrame({"a": ["u", "v", "u", "v", None], "b": [1, 2, None, 2, 2]})
    assert impute(data, bv.Graph([("a", "b")])).to_dict(as_series=False) == {
        "a": ["u", "v", "u", "v", "v"],
        "b": [1, 2, 1, 2, 2],
    }


def test_a_state_that_no_row_has_can_be_filled_in():
    net = bv.BayesNet([oracle.binary("a", 0.5), oracle.binary("b", [0.1, 0.9], "a")])
    filled = impute({"a": [0, 1], "b": [0, None]}, net, prior=bv.Dirichlet(50, mean=net))
    assert filled.b.tolist() == [0, 1]


@pytest.mark.parametrize("discrete", [True, False])
def test_copies_carry_the_doubt_about_the_parameters(discrete):
    """Half a column is lost, so the pooled error must be that of the other half alone."""
    rng = np.random.default_rng(0)
    values = 1.0 * (rng.random(400) < 0.4) if discrete else rng.normal(5, 3, 400)
    values[200:] = np.nan
    copies = multiple_imputation({"x": values}, bv.Graph(nodes=["x"]), count=250, thin=2)
    pooled = pool([copy.x.mean() for copy in copies], stderrs=[copy.x.sem() for copy in copies])
    assert pooled.stderr == pytest.approx(values[:200].std() / 200**0.5, rel=0.07)
    assert pooled.estimate == pytest.approx(values[:200].mean(), abs=pooled.stderr / 4)
    assert pooled.missing_information == pytest.approx(0.5, abs=0.07)


def test_draws_keep_a_correlation():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(4000, 3)) @ np.triu(np.ones((3, 3))), columns=list("abc"))
    gaps = data.mask(rng.random(data.shape) < 0.4)
    filled = impute(gaps, bv.Graph([("a", "b"), ("b", "c")]), method="mcmc")
    np.testing.assert_allclose(filled.cov(), data.cov(), atol=0.15)


def test_rubins_rules_by_hand():
    pooled = pool([1, 2, 3], stderrs=[1, 1, 2])
    assert (pooled.estimate, pooled.stderr**2, pooled.dof) == pytest.approx((2, 10 / 3, 12.5))
    assert pooled.missing_information == pytest.approx((2 / 3 + 2 / 15.5) / (5 / 3))
    assert pool([1, 2, 3], stderrs=[1, 1, 2], dof=9).dof == pytest.approx(1 / (1 / 12.5 + 1 / 4.5))
    agreed = pool([[1, 5], [1, 5]], stderrs=[[1, 2], [1, 2]])
    np.testing.assert_allclose(agreed.interval()[1], [2.959964, 8.919928])
    with pytest.raises(bv.DataError, match="two or more"):
        pool([1], stderrs=[1])


def slopes(tables, terms):
    """Least squares of `y` in each table, pooled."""
    estimates, stderrs = [], []
    for table in tables:
        X = np.column_stack([np.ones(len(table)), *(table.eval(t) for t in terms)]).astype(float)
        own, squares = np.linalg.lstsq(X, table.y.to_numpy(float))[:2]
        estimates.append(own[1:])
        stderrs.append(np.sqrt(squares / len(X) * np.linalg.inv(X.T @ X).diagonal()[1:]))
    return pool(estimates, stderrs=stderrs)


def mixed(rng, rows):
    g = 1.0 * (rng.random(rows) < 0.4)
    x = g + rng.normal(size=rows)
    return pd.DataFrame({"g": g, "x": x, "y": 2 * x + g + rng.normal(size=rows)})


def masked(data, rng, share=0.3):
    return data.mask(rng.random(data.shape) < share)


def test_a_mixed_tables_slopes_are_unbiased_and_their_intervals_cover():
    found = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        tables = multiple_imputation(masked(mixed(rng, 300), rng), count=5, burn_in=5, thin=3)
        found.append(slopes(tables, ["x", "g"]))
    assert np.mean([own.estimate for own in found], axis=0) == pytest.approx([2, 1], rel=0.06)
    assert np.mean([own.estimate[0] for own in found]) == pytest.approx(2, abs=0.03)
    low, high = np.array([own.interval() for own in found]).transpose(1, 0, 2)
    assert 0.89 < ((low < [2, 1]) & (high > [2, 1])).mean() < 1


def test_a_graph_that_would_need_bins_keeps_its_slopes():
    rng = np.random.default_rng(0)
    data, graph = masked(mixed(rng, 4000), rng), bv.Graph([("x", "g"), ("x", "y"), ("g", "y")])
    tables = multiple_imputation(data, graph, count=3)
    assert slopes(tables, ["x", "g"]).estimate[0] == pytest.approx(2, abs=0.05)


def test_labels_of_many_states_and_their_interactions_are_kept():
    rng = np.random.default_rng(0)
    k, x = rng.integers(3, size=5000), rng.normal(size=5000)
    y = x + 2 * (k == 1) - 2 * (k == 2) + x * (k == 1) + rng.normal(size=5000)
    data = masked(pd.DataFrame({"k": k, "x": x, "y": y}), rng)
    found = slopes(multiple_imputation(data, count=4), ["x", "k == 1", "k == 2", "x * (k == 1)"])
    assert found.estimate == pytest.approx([1, 2, -2, 1], abs=0.13)


def test_columns_that_fix_each_other_and_are_lost_together_are_still_drawn():
    rng = np.random.default_rng(0)
    data = mixed(rng, 2000).eval("total = x + y").eval("h = 1 - g")
    data.loc[:799, ["y", "total"]] = data.loc[1400:, ["g", "h"]] = np.nan
    first, second = tables = multiple_imputation(data, count=2)
    assert slopes(tables, ["x", "g"]).estimate == pytest.approx([2, 1], abs=0.15)
    assert (first.y - second.y)[:800].std() == pytest.approx(2**0.5, rel=0.15)
    assert (first.total - first.x - first.y).abs().median() < 0.01
    assert (first.g + first.h == 1).mean() > 0.98


def test_a_rare_label_stays_rare_among_many_idle_columns():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1000, 80))).assign(rare=1.0 * (np.arange(1000) % 50 == 0))
    data.loc[500:, "rare"] = np.nan
    shares = [table.rare[500:].mean() for table in multiple_imputation(data, count=40, thin=1)]
    assert np.mean(shares) == pytest.approx(0.02, abs=0.006)


@pytest.mark.parametrize("discrete", [True, False])
def test_regressions_carry_the_doubt_too(discrete):
    rng = np.random.default_rng(0)
    values = 1.0 * (rng.random(400) < 0.4) if discrete else rng.exponential(3, 400)
    values[200:] = np.nan
    copies = multiple_imputation({"x": values}, count=400, thin=1)
    pooled = pool([copy.x.mean() for copy in copies], stderrs=[copy.x.sem() for copy in copies])
    assert pooled.estimate == pytest.approx(values[:200].mean(), abs=pooled.stderr / 4)
    assert pooled.stderr == pytest.approx(values[:200].std() / 200**0.5, rel=0.1)


@pytest.mark.parametrize("method", ["em", "mcmc"])
def test_without_a_graph_gaps_get_values_that_their_column_has(method):
    data = survey().astype({"pension": "boolean", "age": "Int64", "retired": "category"})
    data = masked(data, np.random.default_rng(0), 0.1)
    filled = impute(data, method=method)
    pd.testing.assert_frame_equal(filled.mask(data.isna()), data)
    assert all(filled[name].isin(data[name].dropna()).all() for name in data)
    assert (filled.pension == survey().pension).mean() > 0.98
    pd.testing.assert_frame_equal(filled, impute(data, method=method))


def test_a_single_fill_is_near_the_expected_value():
    data = mixed(np.random.default_rng(0), 2000)
    filled = impute(data.assign(y=data.y[500:]))
    assert (filled.y - 2 * data.x - data.g)[:500].std() < 0.15


def test_a_row_of_no_weight_teaches_nothing():
    data = mixed(np.random.default_rng(0), 600).assign(n=1.0)
    data.loc[:99, ["x", "y", "n"]] = 1e200, -50, 0
    data.loc[500:, "y"] = np.nan
    filled = impute(data, weights="n")
    assert (filled.y - 2 * data.x - data.g)[500:].abs().mean() < 0.2


def test_a_networks_options_need_a_graph():
    with pytest.raises(bv.ModelError, match=r"not 'bins'.*pass a graph"):
        impute(survey(), bins=4)
