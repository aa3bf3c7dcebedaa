from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from sklearn import decomposition, mixture
from sklearn.datasets import load_digits

import bayesuvius as bv
from bayesuvius.learning import Step, expectation_maximization
from bayesuvius.models import NMF, RBM, GaussianMixture

SHAPES = ["full", "tied", "diag", "spherical"]


def clusters(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    own = rng.integers(3, size=rows)
    centres, turns = rng.normal(0, 5, (3, 3)), rng.normal(0, 0.6, (3, 3, 3)) + np.eye(3)
    return centres[own] + np.einsum("rij,rj->ri", turns[own], rng.normal(size=(rows, 3)))


def test_old_faithful(corpus):
    data = pd.read_csv(corpus / "data/tables/old_faithful.csv")[["eruptions", "waiting"]]
    model = GaussianMixture(2).fit(data)
    assert model.score_samples(data).sum() == pytest.approx(-1130.26396, abs=1e-4)
    assert_allclose(model.weights_, [0.35587, 0.64413], atol=3e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_mixtures_match_scikit_learn(shape):
    X = clusters()
    ours = GaussianMixture(3, covariance_type=shape, regularization=0, tolerance=1e-13).fit(X)
    options = {"covariance_type": shape, "reg_covar": 0, "tol": 1e-13, "max_iter": 1000}
    theirs = mixture.GaussianMixture(3, random_state=0, **options).fit(X)
    order = theirs.means_[:, 0].argsort()
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X)[:, order], atol=1e-5)
    assert ours.covariances_.shape == theirs.covariances_.shape
    assert (ours.bic(X), ours.aic(X)) == pytest.approx((theirs.bic(X), theirs.aic(X)))
    rows, labels = ours.sample(30_000, seed=0)
    assert_allclose(rows[labels == 1].mean(axis=0), ours.means_[1], atol=0.08)


@pytest.mark.parametrize("shape", SHAPES)
def test_gaps_agree_with_the_network_and_end_at_a_peak(shape):
    X = clusters(200)
    X[np.random.default_rng(1).random(X.shape) < 0.25] = np.nan
    data = pd.DataFrame(X, columns=list("abc"))
    model = GaussianMixture(3, covariance_type=shape, regularization=0, tolerance=1e-12).fit(data)
    assert (np.diff(model.trace_) > -1e-9).all()
    net = model.to_network()
    assert_allclose(model.score_samples(data), net.log_likelihood(data), atol=1e-9)
    assert_allclose(model.predict_proba(data), net.predict_proba(data, "component"), atol=1e-9)
    gap = int(np.isnan(X[:, 0]).argmax())
    mean = net.query("a", data.iloc[gap].dropna().to_dict()).mean
    assert model.impute(data)[gap, 0] == pytest.approx(mean)
    best = model.score(data)
    for name, factor in product(("means_", "covariances_"), (0.999, 1.001)):
        kept = getattr(model, name)
        setattr(model, name, kept * factor)
        assert model.score(data) < best
        setattr(model, name, kept)


@pytest.mark.parametrize("shape", SHAPES)
def test_variational_bayes_climbs_and_drops_spare_components(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2)) + 8 * rng.integers(3, size=(600, 1))
    model = GaussianMixture(6, method="variational", covariance_type=shape, tolerance=1e-9).fit(X)
    assert (np.diff(model.trace_) > -1e-8).all()
    assert (model.weights_ > 0.03).sum() == 3


def test_the_variational_bound_is_the_evidence_for_one_component():
    x = np.random.default_rng(0).normal(3, 2, 12)
    model = GaussianMixture(method="variational").fit(x[:, None])
    shape = x.var() * (np.eye(12) + 1 / 0.01)
    assert model.trace_[-1] == pytest.approx(
        stats.multivariate_t.logpdf(x, [x.mean()] * 12, shape, 1)
    )


def test_blood_groups_on_the_general_loop():
    a, b, ab, o = counts = 186, 38, 13, 284

    def log_likelihood(p, q):
        r = 1 - p - q
        return np.log([p * p + 2 * p * r, q * q + 2 * q * r, 2 * p * q, r * r]) @ counts

    def step(shares):
        (p, q), r = shares, 1 - sum(shares)
        genes = np.array([a + a * p / (p + 2 * r) + ab, b + b * q / (q + 2 * r) + ab])
        return Step(log_likelihood(p, q), genes / (2 * (a + b + ab + o)))

    found = expectation_maximization(step, [(0.3, 0.3)], tolerance=1e-12, max_iterations=100)
    direct = optimize.minimize(lambda own: -log_likelihood(*own), [0.2, 0.05], method="Nelder-Mead")
    assert_allclose(found.parameters, direct.x, atol=1e-4)


@pytest.mark.parametrize(("loss", "solver"), [("frobenius", "cd"), ("kl", "mu")])
def test_factors_are_as_good_as_scikit_learns(loss, solver):
    X = load_digits().data
    beta = {"kl": "kullback-leibler"}.get(loss, loss)
    theirs = decomposition.NMF(8, solver=solver, beta_loss=beta, max_iter=2000, random_state=0)
    amounts = (ours := NMF(8, loss=loss)).fit_transform(X)
    assert ours.reconstruction_err_ <= theirs.fit(X).reconstruction_err_ * (1 + 1e-4)
    fitted = ours.inverse_transform(amounts)
    error = np.square(X - fitted).sum() if loss != "kl" else 2 * special.kl_div(X, fitted).sum()
    assert ours.reconstruction_err_ == pytest.approx(error**0.5)
    thin = NMF(8, loss=loss).fit(sparse.csr_array(X))
    assert thin.reconstruction_err_ == pytest.approx(ours.reconstruction_err_, rel=1e-4)
    assert np.abs(ours.inverse_transform(ours.transform(X)) - fitted).mean() < 0.1
    joint = ours.to_network().query(["row", "column"])
    assert_allclose(joint.values, fitted / fitted.sum(), atol=1e-15)
    slow = NMF(8, loss=loss, solver="multiplicative", tolerance=1e-5).fit(X)
    assert (np.diff(slow.trace_) < 1e-9).all()
    assert slow.reconstruction_err_ < 1.04 * ours.reconstruction_err_


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_a_boltzmann_machine_matches_its_factor_graph(shape):
    rng, (hidden, visible) = np.random.default_rng(0), shape
    machine = RBM.from_parameters(*(rng.normal(size=size) for size in (shape, visible, hidden)))
    graph, v, h = (
        machine.to_factor_graph(),
        rng.integers(2, size=visible),
        rng.integers(2, size=hidden),
    )
    seen, set_to = (
        {f"{c}{n}": int(x) for n, x in enumerate(own)} for c, own in (("x", v), ("h", h))
    )
    assert machine.log_partition() == pytest.approx(graph.log_partition())
    assert machine.score_samples([v])[0] == pytest.approx(graph.log_evidence(seen))
    assert_allclose(machine.transform([v])[0], [graph.query(n, seen)[1] for n in set_to])
    assert_allclose(machine.inverse_transform(h), [graph.query(n, set_to)[1] for n in seen])
    drawn = machine.sample(20_000, steps=30, seed=0).mean(axis=0)
    assert_allclose(drawn, [graph.query(name)[1] for name in seen], atol=0.015)
    estimate = machine.log_partition(method="ais", steps=200, seed=0)
    assert abs(estimate - graph.log_partition()) < 4 * estimate.diagnostics.stderr < 0.05


@pytest.mark.parametrize("persistent", [False, True])
def test_training_beats_independent_pixels(persistent):
    X = 1.0 * (load_digits().data > 7)
    on = (X[:1200].sum(axis=0) + 0.5) / 1201
    independent = (X[1200:] @ np.log(on) + (1 - X[1200:]) @ np.log(1 - on)).mean()
    assert RBM(12, persistent=persistent).fit(X[:1200]).score(X[1200:]) > independent + 3


def test_faults_are_named():
    large = RBM.from_parameters(np.zeros((30, 30)), np.zeros(30), np.zeros(30))
    for call, message in [
        (lambda: GaussianMixture(3).fit([[1], [2]]), "3 components need as many rows"),
        (
            lambda: GaussianMixture().fit({"a": [1, 2], "b": [np.nan] * 2}),
            "'b' has nothing but gaps",
        ),
        (lambda: GaussianMixture().fit([[1], [np.inf]]), "row 1.*infinite"),
        (lambda: GaussianMixture(2, regularization=0).fit([[1], [2]]), "collapsed"),
        (lambda: NMF().fit([[1, 2], [3, -1]]), "row 1 of the column 'x1'"),
        (lambda: RBM().fit([[0, 2]]), "not from 0 to 1"),
        (large.log_partition, "method='ais'"),
    ]:
        with pytest.raises(bv.Error, match=message):
            call()


@pytest.mark.parametrize(("method", "error"), [("em", 1e-3), ("variational", 0.1)])
def test_a_far_cluster_does_not_blur_the_near_ones(method, error):
    X = np.random.default_rng(0).normal(np.repeat([0, 6, 9999], [500, 500, 50]))[:, None]
    ours = GaussianMixture(3, method=method).fit(X)
    theirs = mixture.GaussianMixture(3, tol=1e-8, random_state=0).fit(X)
    order = theirs.means_[:, 0].argsort()
    assert_allclose(ours.means_, theirs.means_[order], atol=0.01)
    assert_allclose(ours.covariances_, theirs.covariances_[order], rtol=error)


def test_nmf_does_not_stop_short_of_a_nearly_exact_fit():
    rng = np.random.default_rng(0)
    exact = rng.gamma(1, 1, (200, 6)) @ rng.gamma(1, 1, (6, 40))
    X = exact + 0.07 * rng.random(exact.shape)
    # No factors of rank six, of whatever signs, leave less.
    least = np.linalg.norm(np.linalg.svd(X, compute_uv=False)[6:])
    assert least <= NMF(6).fit(X).reconstruction_err_ < 1.05 * least
