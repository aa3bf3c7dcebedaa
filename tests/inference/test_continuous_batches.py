import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import bayesuvius as bv
from bayesuvius import Gaussian
from bayesuvius.inference.continuous import batches
from gaussian_oracle import Enumeration, random_mixed_net
from oracle import binary

NET = bv.BayesNet(
    [binary("k", 0.5), Gaussian("x", [0, 10], given="k"), Gaussian("y", 0.25, {"x": 2})]
)


@pytest.mark.parametrize("most_cases", [4096, 1])
def test_each_row_matches_enumeration(monkeypatch, most_cases):
    monkeypatch.setattr(batches, "_MOST_CASES", most_cases)
    for seed in range(25):
        rng = np.random.default_rng(seed)
        net = random_mixed_net(rng)
        data = net.sample(5, seed=seed).set_axis(list("edcba"))
        data = data.mask(rng.random(data.shape) < rng.choice([0, 0.4], data.shape[1]))
        data = data.iloc[:, : max(2, data.shape[1] - seed % 2)]
        found, logs, filled = net.posteriors(data), net.log_likelihood(data), net.impute(data)
        for label, row in data.astype(object).iterrows():
            evidence = row.dropna().to_dict()
            truth, best = Enumeration(net, evidence), net.mpe(evidence)
            assert logs[label] == pytest.approx(truth.log_evidence, abs=1e-9)
            for name in net:
                assert_allclose(found[name].loc[label], truth.marginal(name), atol=1e-9)
            assert filled.loc[label].tolist() == pytest.approx([best[name] for name in data])
        if len(net) > 1:
            target = net.continuous[0]
            expected = net.posteriors(data.drop(columns=target, errors="ignore"))[target]
            assert_allclose(net.predict_proba(data, target), expected, atol=1e-9)
            assert_allclose(net.predict(data, target), expected["mean"], atol=1e-9)


@pytest.mark.parametrize("classes", [1, 2, 3, 7])
@pytest.mark.parametrize("others_missing", [False, True])
def test_a_classifier_of_many_whole_rows_matches_the_densities(classes, others_missing):
    rng = np.random.default_rng(classes)
    prior, (means, slopes) = rng.dirichlet(np.ones(classes)), rng.normal(size=(2, classes))
    variances = rng.uniform(0.5, 2, (classes, 2))
    net = bv.BayesNet(
        [
            bv.Table("k", range(classes), prior),
            binary("other", 0.5),
            Gaussian("x", means, given="k"),
            Gaussian("y", 1, {"x": slopes[:, None].repeat(2, 1)}, variances, given=["k", "other"]),
        ]
    )
    data = net.sample(1501, seed=0)
    x, y = data[["x"]].to_numpy(), data[["y"]].to_numpy()
    by_other = norm.pdf(y[..., None], (1 + slopes * x)[..., None], np.sqrt(variances))
    seen = np.eye(2)[data.other.cat.codes][:, None] + others_missing * 1.0 > 0
    joint = prior * norm.pdf(x, means) * (by_other * seen).sum(axis=2)
    found = net.predict_proba(data.drop(columns=["other"] * others_missing), "k")
    assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), rtol=1e-9)


def test_a_gaussian_marginal_survives_pickling():
    marginal = pickle.loads(pickle.dumps(NET.marginals({"k": NET.states("k")[1]})["y"]))
    assert (marginal.mean, marginal.variance) == pytest.approx((20.25, 5))
    assert marginal.cdf(22) == pytest.approx(norm.cdf(22, 20.25, 5**0.5))


def test_many_rows_give_the_same_bits_on_any_thread_count():
    data = NET.sample(300_000, seed=0)
    data.loc[::3, "x"] = np.nan
    answers = []
    for threads in (1, 2):
        bv.configure(threads=threads)
        answers.append(NET.predict(data, ["k", "y"]))
    assert answers[0].equals(answers[1])
    seen = data["x"].notna()
    assert (answers[0]["k"] == data["k"])[seen].mean() > 0.9999
    assert_allclose(answers[0]["y"][seen], 0.25 + 2 * data["x"][seen])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_kind_of_frame_comes_back(make):
    data = make({"id": [7, 8], "k": [None, 0], "x": [10, None], "y": [None, None]})
    filled = NET.impute(data)
    assert type(filled) is type(data)
    assert_allclose([np.asarray(filled[name]) for name in "kxy"], [[1, 0], [10, 0], [20.25, 0.25]])
    assert_allclose(np.asarray(NET.predict(data, ["y", "k"])["y"]), [20.25, 10.25])
    assert type(NET.sample(2, like=data)) is type(data)


def test_cells_that_are_not_numbers():
    for cell in ("n/a", np.inf):
        data = pd.DataFrame({"x": [" 1.5", cell, ""] if cell == "n/a" else [1.5, cell, None]})
        with pytest.raises(bv.DataError, match="row 1, column 'x'"):
            NET.predict(data, "y")
        assert_allclose(NET.predict(data, "y", errors="coerce"), [3.25, 10.25, 10.25])


def test_impossible_and_absent_rows():
    net, data = NET.do({"x": 1}), {"x": [1.0, 2.0]}
    assert net.log_likelihood(data).tolist() == [0, -np.inf]
    with pytest.raises(bv.ImpossibleEvidence, match="row 1"):
        net.predict(data, "y")
    assert_allclose(net.predict(data, "y", errors="coerce"), [2.25, np.nan])
    assert len(NET.posteriors(NET.sample(0))["x"]) == 0
