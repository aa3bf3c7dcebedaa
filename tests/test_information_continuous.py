import math

import numpy as np
import pytest
from scipy import stats

import bayesuvius as bv
from bayesuvius import Gaussian, information
from gaussian_oracle import Enumeration
from oracle import binary

CHAIN = bv.BayesNet([Gaussian("a"), Gaussian("b", 1, {"a": 2}), Gaussian("c", 0, {"b": -1}, 0.01)])


def test_measures_of_a_gaussian_network():
    covariance = Enumeration(CHAIN, {}).covariance
    whole = stats.multivariate_normal(cov=covariance).entropy()
    assert information.entropy(CHAIN) == pytest.approx(whole)
    assert information.entropy(CHAIN.query(["c", "a", "b"]), base=2) == pytest.approx(
        whole / math.log(2)
    )
    noise = stats.norm(0, 0.1).entropy()
    assert information.conditional_entropy(CHAIN, "c", ["a", "b"]) == pytest.approx(noise)
    assert information.entropy(CHAIN, evidence={"a": 0, "b": 1}) == pytest.approx(noise)
    assert information.correlation(CHAIN, "a", "b") == pytest.approx(2 / math.sqrt(5))
    assert information.mutual_information(CHAIN, "a", ["b", "c"]) == pytest.approx(math.log(5) / 2)
    assert information.mutual_information(CHAIN, "a", "c", given="b") == pytest.approx(0, abs=1e-12)
    assert information.mutual_information(CHAIN, "a", "a") == math.inf
    precision = np.linalg.inv(covariance)
    expected = -precision[0, 1] / math.sqrt(precision[0, 0] * precision[1, 1])
    assert information.partial_correlation(CHAIN, "a", "b") == pytest.approx(expected)
    assert information.expectation(CHAIN, "a", function=math.exp) == pytest.approx(math.exp(0.5))
    with pytest.raises(bv.ModelError, match="'b' does not vary"):
        information.correlation(CHAIN, "a", "b", evidence={"b": 1})


def test_divergence_matches_the_closed_form():
    other = bv.BayesNet(
        [Gaussian("c", 1, None, 4), Gaussian("a", 0, {"c": 0.3}), Gaussian("b", 0, {"c": -1})]
    )
    p, q = CHAIN.query(list("abc")), other.query(list("abc"))
    ratio, offset = np.linalg.solve(q.covariance, p.covariance), p.mean - q.mean
    distance = offset @ np.linalg.solve(q.covariance, offset)
    expected = (np.trace(ratio) - 3 + distance - math.log(np.linalg.det(ratio))) / 2
    assert information.kl_divergence(CHAIN, other) == pytest.approx(expected)
    assert information.kl_divergence(p, other) == pytest.approx(expected)


def test_mixed_networks():
    p = bv.BayesNet([binary("k", 0.25), Gaussian("x", [0, 2], given="k")])
    q = bv.BayesNet([Gaussian("x"), binary("k", 0.5)])
    coin = stats.bernoulli(0.25).entropy()
    assert information.entropy(p) == pytest.approx(coin + stats.norm.entropy())
    assert information.kl_divergence(p, q) == pytest.approx(math.log(2) - coin + 0.25 * 2)
    assert information.variance(p, "x") == pytest.approx(1.75)
    with pytest.raises(bv.ModelError, match="no closed form"):
        information.entropy(p, "x")


def test_measures_of_data():
    data = CHAIN.sample(500, seed=0)
    data["c"] *= 1e9
    r = data["a"].corr(data["b"])
    assert information.correlation(data, "a", "b") == pytest.approx(r)
    assert information.covariance(data[["a", "b"]]) == pytest.approx(data["a"].cov(data["b"]))
    assert information.mutual_information(data, "a", "b") == pytest.approx(-math.log(1 - r**2) / 2)
    left = [data[n] - np.polyval(np.polyfit(data["c"], data[n], 1), data["c"]) for n in "ab"]
    assert information.partial_correlation(data, "a", "b", "c") == pytest.approx(
        left[0].corr(left[1])
    )
    assert 0 < information.kl_divergence(CHAIN.sample(5000, seed=1), CHAIN) < 0.01
    assert information.entropy({"word": list("aabc")}, base=2) == pytest.approx(1.5)
    data.loc[3, "a"] = None
    with pytest.raises(bv.DataError, match="row 3, column 'a'"):
        information.correlation(data, "a", "b")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x > 3, stats.norm.sf(1)),
        (lambda x: x > 1.1, stats.norm.sf(0.05)),
        (lambda x: 3 < x < 3.1, stats.norm.sf(1) - stats.norm.sf(1.05)),
        (lambda x: max(x - 1, 0), 2 * stats.norm.pdf(0)),
        (lambda x: math.exp(3 * x), math.exp(3 + 18)),
        (lambda x: x**3, 13),
    ],
)
def test_the_mean_of_a_function_with_steps_or_kinks(function, expected):
    net = bv.BayesNet([Gaussian("x", intercept=1.0, variance=4.0)])
    assert information.expectation(net, function=function) == pytest.approx(expected, rel=1e-7)


def test_a_function_with_no_mean_is_refused():
    with pytest.raises(bv.ModelError, match="too irregular"):
        information.expectation(bv.BayesNet([Gaussian("x")]), function=lambda x: 1 / (x - 0.1))


def test_a_function_is_not_called_on_a_state_that_cannot_occur():
    net = bv.BayesNet([bv.Table("k", [0, 1, 2], [0, 0.5, 0.5])])
    assert information.expectation(net, function=math.log) == pytest.approx(math.log(2) / 2)


def test_labels_stored_as_floats_are_still_labels():
    coin = np.tile([0.0, 1.0], 10)
    assert information.mutual_information({"a": coin, "b": coin}, base=2) == pytest.approx(1)


def test_a_constant_column_has_no_variance_left_by_rounding():
    data = {"a": np.full(30, 0.1), "b": np.arange(30.0)}
    assert information.entropy(data, "a") == -math.inf
    with pytest.raises(bv.ModelError, match="'a' does not vary"):
        information.correlation(data)
