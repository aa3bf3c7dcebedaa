"""What holds everywhere: any number of threads, fork, and arrays in any layout."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesuvius as bv
from bayesuvius import causal, coding, decision, effects, models, neural, temporal
from workloads import (
    GRID,
    SEEN,
    dynamic,
    fault_tree,
    hmm,
    in_a_child,
    kalman,
    mixed,
    numbers,
    process,
    rows,
    study,
)

SHARED_OUT = {
    "rows": lambda: GRID.predict_proba(rows(3000, 0.7), "x2_2"),
    "sample": lambda: GRID.sample(50_000, SEEN, seed=1).to_numpy(),
    "gibbs": lambda: GRID.query("x2_2", SEEN, method="gibbs", chains=64, seed=1).values,
    "importance": lambda: GRID.query("x2_2", SEEN, method="importance", seed=1).values,
    "loopy": lambda: GRID.query("x2_2", SEEN, method="loopy").values,
    "em": lambda: bv.fit(GRID.graph, rows(3000, 0.2), tolerance=1e-2)["x2_2"].values,
    "search": lambda: bv.learn_structure(rows(3000)).to_dagitty(),
    "pc": lambda: bv.learn_structure(rows(3000), method="pc").to_dagitty(),
    "hmm": lambda: hmm(8).log_likelihood([np.arange(5000) % (2 + n) for n in range(6)]),
    "turbo": lambda: coding.TurboCode(256).posterior_llr(numbers(100, 780) - 0.4),
    "tree": lambda: models.DecisionTree().fit(numbers(20_000, 4), numbers(20_000) > 0.5).to_text(),
    "mixture": lambda: models.GaussianMixture(3, tolerance=0.01).fit(numbers(20_000, 4)).means_,
    "nmf": lambda: models.NMF(3, loss="kl").fit(numbers(3000, 40)).components_,
    "regression": lambda: models.LinearRegression().fit(numbers(10**5, 9), numbers(10**5)).coef_,
    "gaussian_rows": lambda: mixed().log_likelihood({"y": numbers(50_000)}),
    "gaussian_search": lambda: bv.learn_structure(study(20_000).astype(float)).to_dagitty(),
    "bootstrap": lambda: bv.bootstrap(rows(3000).iloc[:, :8], 8).to_frame(),
    "baum_welch": lambda: (
        hmm(4).fit([np.arange(900) % n for n in (2, 3, 4)], tolerance=1).transition
    ),
    "kalman": lambda: [own.means for own in kalman(4).smooth(list(numbers(6, 2000, 4)))],
    "particles": lambda: dynamic().filter({"seen": [0, 1] * 9}, method="particle", seed=1)["h0"],
    "process": lambda: process(400).solve().values,
    "faults": lambda: fault_tree(5).probability(numbers(3000)),
    "aipw": lambda: effect(method="aipw"),
    "matching": lambda: effect(method="matching"),
    "estimand": lambda: (
        causal.identify(GRID, "x1_1", do="x0_1").bootstrap(rows(3000), 20).interval()[0].values
    ),
    "logistic": lambda: models.LogisticRegression().fit(numbers(10**5, 9), study(10**5).t).coef_,
    "forest": lambda: (
        models.UpliftForest(n_estimators=6)
        .fit(numbers(9000, 4), study(9000).y, study(9000).t)
        .predict(numbers(9000, 4))
    ),
    "rbm": lambda: models.RBM(32, epochs=1, batch_size=500).fit(numbers(3000, 40)).components_,
}


def effect(**options):
    found = effects.ate(
        study(20_000), treatment="t", outcome="y", confounders=["a", "b"], **options
    )
    return found.estimate, found.stderr


@pytest.mark.parametrize("name", SHARED_OUT)
def test_results_are_the_same_on_one_thread_on_two_and_after_fork(name):
    bv.configure(threads=1)
    alone = SHARED_OUT[name]()
    bv.configure(threads=2)
    assert_array_equal(SHARED_OUT[name](), alone)
    assert in_a_child(lambda: assert_array_equal(SHARED_OUT[name](), alone))


def shares(a):
    return np.divide(a, a.sum(axis=1, keepdims=True, dtype=float), out=np.empty_like(a, float))


def columns(a):
    return dict(zip("xyz", a.T, strict=False))


TAKE_ARRAYS = {
    "factor": lambda a: bv.Factor({"r": range(len(a)), "c": range(4)}, a).sum_out("r").values,
    "table": lambda a: bv.Table("c", range(4), shares(a), ["r"]).values,
    "fit": lambda a: bv.fit(bv.Graph([("x", "y")]), columns(a))["y"].intercept,
    "score": lambda a: bv.score(bv.Graph([("x", "y")]), columns(a)),
    "rows": lambda a: bv.BayesNet([bv.Gaussian("x")]).log_likelihood(columns(a)),
    "hmm": lambda a: temporal.HMM([0.25] * 4, shares(a[:4])).smooth(-a),
    "kalman": lambda a: kalman(4).smooth(a).means,
    "chain": lambda a: temporal.MarkovChain(shares(a[:4])).stationary().values,
    "process": lambda a: (
        decision.MDP(shares(a[:8]).reshape(4, 2, 4), a[:4, :2], discount=0.5).solve().values
    ),
    "code": lambda a: coding.ConvolutionalCode(37).posterior_llr(a.T),
    "linear": lambda a: models.LinearRegression().fit(a[:, 1:], a[:, 0]).predict(a[:, 1:]),
    "logistic": lambda a: models.LogisticRegression().fit(a[:, 1:], a[:, 0] > 0.5).coef_,
    "tree": lambda a: models.DecisionTree(max_depth=2).fit(a, a[:, 0] > a[:, 1]).predict_proba(a),
    "bayes": lambda a: models.NaiveBayes().fit(a, a[:, 0] > 0.5).predict_proba(a),
    "mixture": lambda a: models.GaussianMixture(2).fit(a).predict_proba(a),
    "nmf": lambda a: models.NMF(2).fit(a).transform(a),
    "rbm": lambda a: models.RBM(2, epochs=1).fit(a).transform(a),
    "neural": lambda a: neural.Regressor([2], epochs=1).fit(a, a[:, 0]).predict(a),
    "effect": lambda a: (
        effects.iv(columns(a), treatment="x", outcome="y", instruments=["z"]).estimate
    ),
    "roc": lambda a: bv.metrics.roc_curve(a[:, 0] > 0.5, a[:, 1]).auc,
}


@pytest.mark.filterwarnings("ignore::bayesuvius.effects.EffectWarning")
@pytest.mark.parametrize("name", TAKE_ARRAYS)
def test_an_array_may_have_any_layout(name):
    call, plain = TAKE_ARRAYS[name], numbers(80, 4).copy()
    expected = call(plain)
    assert_array_equal(plain, numbers(80, 4))
    read_only = np.broadcast_to(plain, plain.shape)
    strided, reversed_ = plain.repeat(2, axis=1)[:, ::2], plain[::-1].copy()[::-1]
    misaligned = np.frombuffer(b"\0" + plain.tobytes(), offset=1).reshape(plain.shape)
    others = np.asfortranarray(plain), plain.astype(np.float32), plain.astype(">f8")
    for own in (read_only, strided, reversed_, misaligned, *others):
        assert_allclose(call(own), expected, rtol=1e-9)


@pytest.mark.parametrize("name", TAKE_ARRAYS)
def test_no_rows_give_no_answers_or_an_error_of_ours(name):
    if name in ("rows", "kalman", "table"):
        assert not len(TAKE_ARRAYS[name](np.zeros((0, 4))))
    elif name != "process":
        with pytest.raises(bv.Error) as caught:
            TAKE_ARRAYS[name](np.zeros((0, 4)))
        assert "a fault in bayesuvius" not in str(caught.value)
