import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split

import bayesuvius as bv
from bayesuvius import neural
from bayesuvius.neural import Classifier, Convolution, Dense, Dropout, MaxPool, Regressor

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]


@pytest.mark.parametrize(
    ("layers", "shape"),
    [([100], (64,)), ([Convolution(16, (3, 3)), MaxPool((2, 2)), Dropout(0.2), 64], (8, 8))],
)
def test_digits(layers, shape):
    X, y = load_digits(return_X_y=True)
    X, unseen, y, truth = train_test_split(X.reshape(-1, *shape), y, random_state=0)
    model = Classifier(layers).fit(X, y)
    assert model.score(unseen, truth) >= 0.96
    assert model.history_.converged
    assert len(model.history_.loss) == len(model.history_.validation_loss)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "squared"},
        {"optimizer": "sgd", "learning_rate": 0.05},
        {"layers": [Dense(16, "step")], "learning_rate": 0.03},
    ],
    ids=str,
)
def test_xor(options):
    model = Classifier(**options).fit(*XOR)
    assert model.predict(XOR[0]).tolist() == XOR[1]
    copy = pickle.loads(pickle.dumps(model))
    assert_allclose(
        copy.predict_proba(XOR[0]), Classifier(**options).fit(*XOR).predict_proba(XOR[0])
    )


def test_regression_on_a_frame_with_labels_in_any_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.uniform(1e6, 2e6, 1000), "arm": rng.choice(["a", "b"], 1000)})
    y = 1e-5 * (np.sin(X.dose / 2e5) + (X.arm == "b"))
    model = Regressor([32, 32]).fit(X, y)
    assert model.score(X[["arm", "dose"]], y) > 0.99
    both = Regressor([32, 32]).fit(X, np.c_[y, X.dose])
    assert both.score(X, np.c_[y, X.dose]) > 0.99
    with pytest.raises(bv.DataError, match="'c' is not a state of 'arm'"):
        model.predict({"dose": [1], "arm": ["c"]})


def test_weights_count_as_repeated_rows():
    model = Classifier([2]).fit([[0], [0]], [0, 1], sample_weight=[1, 3])
    assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]], atol=0.02)


def test_grid_search():
    X, y = load_digits(n_class=3, return_X_y=True)
    search = GridSearchCV(Classifier(epochs=5), {"learning_rate": [1e-9, 1e-2]}, cv=2).fit(X, y)
    assert search.best_params_ == {"learning_rate": 1e-2}


@pytest.mark.parametrize("loss", ["squared", "cross_entropy"])
def test_an_autoencoder_finds_a_curve_and_the_row_off_it(loss):
    t = np.random.default_rng(0).random(600)
    X = np.c_[t, t**3, np.sin(2 * t)]
    model = neural.Autoencoder(1, [Dense(32, "tanh")], loss=loss, learning_rate=0.01).fit(X)
    assert np.abs(model.inverse_transform(model.transform(X)) - X).mean() < 0.02
    assert model.reconstruction_error([[0.5, 1, 0]]) > 10 * model.reconstruction_error(X).max()


def test_a_gan_covers_a_ring_of_eight():
    rng = np.random.default_rng(0)
    centres = 2 * np.exp(2j * np.pi * np.arange(8) / 8)
    points = rng.choice(centres, 3000) + rng.normal(0, 0.1, (3000, 2)) @ [1, 1j]
    data = pd.DataFrame({"x": points.real, "y": points.imag})
    gan = neural.GAN().fit(data[:2000])
    distances = np.abs((gan.sample(4000, seed=0).to_numpy() @ [1, 1j])[:, None] - centres)
    assert (distances < 0.3).mean(axis=0).min() > 0.08
    good, poor = gan.fidelity(data[2000:]), neural.GAN(epochs=1).fit(data).fidelity(data)
    assert good.energy_distance < 0.02 < poor.energy_distance
    assert good.separability < 0.75 < poor.separability
    assert good.coverage > 0.6 > poor.coverage
    assert good.largest_gap < 0.13 < poor.largest_gap


def decay(t, height, rate=0.01):
    return height * np.exp(-rate * t)


@pytest.mark.parametrize("method", ["least_squares", "gradient"])
def test_curves_match_scipy(method):
    rng, t = np.random.default_rng(0), np.linspace(0, 200, 60)
    noise = rng.uniform(1, 3, 60)
    y = decay(t, 500, 0.02) + rng.normal(0, noise)
    best, covariance = optimize.curve_fit(decay, t, y, [300, 0.01], noise)
    fit = neural.fit_curve(decay, t, y, start={"height": 300}, weights=noise**-2, method=method)
    assert_allclose(list(fit.parameters.values()), best, rtol=1e-5)
    assert_allclose(fit.covariance, covariance, rtol=1e-3)
    assert_allclose(fit.predict(t) + fit.residuals, y)
    assert fit.interval("rate")[1] == pytest.approx(
        best[1] + 2.0017 * covariance[1, 1] ** 0.5, 1e-4
    )


def test_faults_are_named():
    X, y = np.linspace(0, 1, 20)[:, None], np.arange(20.0)
    for call, message in [
        (lambda: Regressor(optimizer="sgd", learning_rate=50).fit(X, y), "lower learning_rate="),
        (lambda: Regressor().predict(X), "not fitted"),
        (lambda: Regressor().fit(np.where(X > 0.5, np.nan, X), y), "X is missing.*row 10"),
        (lambda: Regressor().fit(X, y[1:]), "19 values for 20 rows"),
        (lambda: Regressor().fit(X[:0], y[:0]), "no data"),
        (lambda: Regressor(epochs=1).fit(X, y).predict([[1, 2]]), "shape"),
        (lambda: Regressor([Dense(3, "rulu")]).fit(X, y), "Did you mean 'relu'"),
        (lambda: Regressor([Convolution(2, 3)]).fit(X, y), "does not fit"),
        (lambda: Regressor([Convolution(2, (3, 3))]).fit(X, y), "needs rows with 2 axes"),
        (lambda: Regressor([10**6, 10**6]).fit(X, y), "use fewer units"),
        (
            lambda: neural.fit_curve(lambda x, a, b, c: a * b * x + c, X[:, 0], y),
            "determine 'a', 'b':",
        ),
        (lambda: neural.fit_curve(decay, y, y, start={"rat": 1}), "Did you mean 'rate'"),
        (lambda: neural.fit_curve(decay, y[:2], y[:2]), "need more than 2 points"),
        (lambda: neural.fit_curve(decay, y, y, start={"rate": -1e3}), "not finite at point 1"),
    ]:
        with pytest.raises(bv.Error, match=message):
            call()


def test_without_the_extra():
    program = "import sys; sys.modules['autograd'] = None; import bayesuvius as bv; bv.neural"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.stderr.strip().endswith("extra 'neural': pip install autograd")


@pytest.mark.parametrize(
    ("curve", "x", "truth", "start"),
    [
        (lambda x, a, b: a * x / (b + x), np.geomspace(1e-7, 1e-4, 30), (5, 2e-6), {}),
        (lambda x, a, b: a * np.exp(-b * x), np.linspace(0, 1e6, 30), (5, 3e-6), {"b": 0}),
    ],
)
def test_a_curve_whose_parameter_is_far_smaller_than_its_start(curve, x, truth, start):
    y = curve(x, *truth) + np.random.default_rng(0).normal(0, 0.05, 30)
    best, covariance = optimize.curve_fit(curve, x, y, truth)
    fit = neural.fit_curve(curve, x, y, start=start)
    assert_allclose(list(fit.parameters.values()), best, rtol=1e-5)
    assert_allclose(fit.covariance, covariance, rtol=1e-3)


def test_a_peak_at_a_timestamp():
    def peak(t, centre, width=90):
        return np.exp(-(((t - centre) / width) ** 2))

    t = np.linspace(-500, 500, 60)
    y = peak(t, 20, 100) + np.random.default_rng(0).normal(0, 0.02, 60)
    best, covariance = optimize.curve_fit(peak, t, y, (1, 90))
    fit = neural.fit_curve(peak, t + 1.7e9, y, start={"centre": 1.7e9})
    assert fit.parameters["centre"] - 1.7e9 == pytest.approx(best[0], abs=1e-3)
    assert_allclose(list(fit.stderr.values()), covariance.diagonal() ** 0.5, rtol=1e-3)


def test_what_training_never_saw_has_no_effect(tmp_path):
    x = np.random.default_rng(0).normal(size=200)
    y, weights = np.r_[9999, x[1:]], np.arange(200) > 0
    Regressor([8], epochs=150).fit({"x": x, "fee": 0 * x}, y, weights).save(tmp_path / "model.json")
    usual, dear = bv.load(tmp_path / "model.json").predict({"x": [1, 1], "fee": [0, 200]})
    assert usual == dear == pytest.approx(1, abs=0.1)
