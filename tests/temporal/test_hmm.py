import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesuvius as bv
from bayesuvius import _core
from bayesuvius.temporal import HMM, Categorical, Gaussian, Poisson


def rows(rng, *shape, zeros=0.0):
    cells = rng.random(shape) * (rng.random(shape) >= zeros)
    cells[..., 0] += cells.sum(axis=-1) == 0
    return cells / cells.sum(axis=-1, keepdims=True)


def random_hmm(rng, states, symbols=3, zeros=0.0):
    return HMM(
        *(rows(rng, *shape, zeros=zeros) for shape in [[states], [states] * 2, [states, symbols]])
    )


def in_logarithms(model, likelihoods):
    """The textbook recursions: the log-likelihood, the posteriors and the best path's weight."""
    with np.errstate(divide="ignore"):
        transition, forward = np.log(model.transition), [np.log(model.initial) + likelihoods[0]]
    best, backward = forward[0], [np.zeros(len(transition))]
    for row, later in zip(likelihoods[1:], likelihoods[:0:-1], strict=True):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + transition) + row)
        backward.append(np.logaddexp.reduce(transition + later + backward[-1], axis=1))
        best = (best[:, None] + transition).max(axis=0) + row
    total = np.logaddexp.reduce(forward[-1])
    return total, np.exp(np.add(forward, backward[::-1]) - total), best.max()


@pytest.mark.parametrize("zeros", [0, 0.4])
@pytest.mark.parametrize("states", [1, 2, 3, 4, 5, 8, 11, 16, 17, 40])
def test_every_query_equals_the_unrolled_network(states, zeros):
    rng = np.random.default_rng(states)
    model, steps = random_hmm(rng, states, zeros=zeros), 7
    seen = [
        None if rng.random() < 0.2 else int(x) for x in model.sample(steps, seed=1).observations
    ]
    net = model.unroll(steps + 2)

    def evidence(count):
        return {("observation", t): x for t, x in enumerate(seen[:count]) if x is not None}

    everything, hidden = evidence(steps), [("state", t) for t in range(steps + 2)]
    posterior = [net.query([name], everything).values for name in hidden]
    close = np.testing.assert_allclose
    close(model.log_likelihood(seen), net.log_evidence(everything), atol=1e-12)
    close(model.smooth(seen), posterior[:steps], atol=1e-12)
    close(model.forecast(seen, 2), posterior[steps:], atol=1e-12)
    close(
        model.forecast_observations(seen, 1)[0],
        net.query([("observation", steps)], everything).values,
        atol=1e-12,
    )
    filtered, stream = (
        [net.query([hidden[t]], evidence(t + 1)).values for t in range(steps)],
        model.stream(),
    )
    close(model.filter(seen), filtered, atol=1e-12)
    close([stream.update(x) for x in seen], filtered, atol=1e-12)
    close(stream.forecast(2), posterior[steps:], atol=1e-12)
    close(stream.log_likelihood, net.log_evidence(everything), atol=1e-12)
    close(
        model.pairwise(seen),
        [net.query(hidden[t : t + 2], everything).values for t in range(steps - 1)],
        atol=1e-12,
    )
    best = net.map(hidden[:steps], everything).log_prob
    close(model.viterbi_log_prob(seen), best, atol=1e-12)
    close(
        net.log_evidence(everything | dict(zip(hidden, model.viterbi(seen), strict=False))),
        best,
        atol=1e-12,
    )


@pytest.mark.parametrize(
    ("states", "zeros", "scale"), list(itertools.product([2, 4, 7, 33], [0, 0.6], [1, 60, 900]))
)
def test_log_likelihoods_of_any_range_lose_nothing(states, zeros, scale):
    rng = np.random.default_rng(states + scale)
    model = HMM(rows(rng, states, zeros=zeros), rows(rng, states, states, zeros=zeros))
    likelihoods = scale * rng.standard_normal((300, states))
    total, posterior, best = in_logarithms(model, likelihoods)
    assert model.log_likelihood(likelihoods) == pytest.approx(total, rel=1e-12)
    assert model.viterbi_log_prob(likelihoods) == pytest.approx(best, rel=1e-12)
    np.testing.assert_allclose(model.smooth(likelihoods), posterior, atol=1e-8)
    pairs = model.pairwise(likelihoods)
    np.testing.assert_allclose(
        [pairs.sum(axis=2), pairs.sum(axis=1)], [posterior[:-1], posterior[1:]], atol=1e-8
    )


@pytest.mark.parametrize("memory_limit", ["auto", 4e6])
def test_a_long_sequence_is_the_same_whether_or_not_its_rows_are_kept(memory_limit):
    rng = np.random.default_rng(0)
    means = np.arange(7.0)
    model = HMM(rows(rng, 7), rows(rng, 7, 7), Gaussian(means, np.ones(7)))
    seen = rng.normal(3, 2, 20_001)
    likelihoods = stats.norm(means).logpdf(seen[:, None])
    total, posterior, _ = in_logarithms(model, likelihoods)
    bv.configure(memory_limit=memory_limit)
    np.testing.assert_allclose(model.smooth(seen), posterior, atol=1e-8)
    assert model.fit(seen, tolerance=1).report.trace[0] == pytest.approx(total, rel=1e-12)


def test_a_state_comes_back_from_below_the_least_float():
    model = HMM([0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    seen, stream = [0] * 400 + [1] * 400, model.stream()
    np.testing.assert_allclose(model.smooth(seen), 0.5)
    np.testing.assert_allclose([model.filter(seen)[-1], [stream.update(x) for x in seen][-1]], 0.5)
    assert model.sample_paths(seen, 400, seed=0).mean() == pytest.approx(0.5, abs=0.1)


def test_ten_million_steps():
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[0.25, 0.75], [0.25, 0.75]])
    seen = np.zeros(10_000_000, dtype=np.int8)
    assert model.log_likelihood(seen) == pytest.approx(1e7 * np.log(0.25), rel=1e-10)
    np.testing.assert_allclose(model.smooth(seen)[[0, -1]], [[0.5, 0.5], [2 / 3, 1 / 3]])
    assert not model.viterbi(seen).any()


def test_an_impossible_observation_names_its_step():
    model = HMM([1, 0], [[0.5, 0.5], [0, 1]], np.eye(2))
    seen = [0] * 200 + [1, 0, 1]
    assert model.log_likelihood(seen) == -np.inf
    for query in (
        model.filter,
        model.smooth,
        model.viterbi,
        model.pairwise,
        model.fit,
        lambda s: model.sample_paths(s, 1),
    ):
        with pytest.raises(bv.ImpossibleEvidence, match="step 201 "):
            query(seen)
        with pytest.raises(bv.ImpossibleEvidence, match="step 201 of sequence 1"):
            query([[0], seen])
    stream = model.stream()
    with pytest.raises(bv.ImpossibleEvidence, match="step 0"):
        stream.update(1)
    assert stream.update(0).tolist() == [1, 0]


def test_posterior_paths_have_the_pairwise_posteriors():
    model, seen = random_hmm(np.random.default_rng(0), 3), [0, 2, None, 1]
    paths = model.sample_paths(seen, 40_000, seed=0)
    shares = [
        np.bincount(3 * paths[:, t] + paths[:, t + 1], minlength=9) / len(paths) for t in range(3)
    ]
    np.testing.assert_allclose(shares, model.pairwise(seen).reshape(3, 9), atol=0.01)


def test_many_sequences_do_not_depend_on_threads_or_instructions():
    rng = np.random.default_rng(0)
    model = random_hmm(rng, 6)
    data = [rng.integers(3, size=length) for length in [0, 1, *rng.integers(3000, size=30), 0]]
    expected, level = [model.smooth(seen) for seen in data], _core.simd()
    try:
        for threads, name in zip(itertools.cycle([1, 3]), _core.simd_levels()):
            bv.configure(threads=threads)
            _core.set_simd(name)
            assert all(map(np.array_equal, model.smooth(data), expected))
    finally:
        _core.set_simd(level)
    assert model.log_likelihood(data).tolist() == [model.log_likelihood(seen) for seen in data]
    assert all(map(np.array_equal, model.viterbi(data), map(model.viterbi, data)))


def test_observations_and_states_are_labels():
    emission = Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=[1, 2])
    model = HMM({"dry": 1}, [[0.7, 0.3], [0.3, 0.7]], emission, states=["dry", "wet"])
    assert model.viterbi([1, 2, 2]).tolist() == ["dry", "wet", "wet"]
    expected = model.filter([1, None, 2])
    for same in (
        ["1", None, "2"],
        np.array([1, np.nan, 2]),
        pd.Series([1, pd.NA, 2], dtype="Int64"),
        (1, pd.NA, 2),
    ):
        np.testing.assert_array_equal(model.filter(same), expected)
    with pytest.raises(bv.NotFound, match="at step 1, 0 is not a state"):
        model.filter([1, 0])
    with pytest.raises(bv.NotFound, match="at step 1, -1 "):
        random_hmm(np.random.default_rng(0), 2).filter(np.array([0, -1]))
    assert (
        pickle.loads(pickle.dumps(model))
        == model
        != HMM(None, model.transition, emission, states=model.states)
    )


def test_densities_with_missing_components():
    rng = np.random.default_rng(0)
    means, factors = rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 3))
    covariances, seen = factors @ factors.mT + np.eye(3), rng.poisson(2, (200, 3)).astype(float)
    seen[rng.random(seen.shape) < 0.3] = np.nan
    normal = [
        [
            stats.multivariate_normal(m[k], c[k][:, k]).logpdf(x[k]) if k.any() else 0
            for m, c in zip(means, covariances, strict=True)
        ]
        for x, k in zip(seen, ~np.isnan(seen), strict=True)
    ]
    rates = np.array([[0, 1, 2], [3, 0.5, 4]])
    counts = np.nansum(stats.poisson.logpmf(seen[:, None], rates), axis=2)
    chain = [0.4, 0.6], [[0.8, 0.2], [0.3, 0.7]]
    for emission, likelihoods in (Gaussian(means, covariances), normal), (Poisson(rates), counts):
        total, posterior, _ = in_logarithms(HMM(*chain), np.array(likelihoods))
        assert HMM(*chain, emission).log_likelihood(pd.DataFrame(seen)) == pytest.approx(total)
        np.testing.assert_allclose(HMM(*chain, emission).smooth(seen), posterior, atol=1e-10)
    assert special.logsumexp(
        np.log(chain[0]) + stats.norm([0, 1], [1, 2]).logpdf(0.3)
    ) == pytest.approx(HMM(*chain, Gaussian([0, 1], [1, 4])).log_likelihood([0.3, None]))


def test_a_fit_keeps_the_rows_of_a_state_that_is_never_left():
    fitted = HMM([1, 0], [[0.5, 0.5], [0.4, 0.6]], np.eye(2)).fit([0, 0, 0, 1])
    np.testing.assert_allclose(fitted.transition, [[2 / 3, 1 / 3], [0.4, 0.6]])
    assert fitted.log_likelihood([0, 0, 0, 1]) == pytest.approx(-1.909543, abs=1e-6)
    assert pickle.loads(pickle.dumps(fitted)).report == fitted.report


@pytest.mark.parametrize(
    ("kind", "emission"),
    [
        ("categorical", Categorical([[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]])),
        ("gaussian", Gaussian([1e6, 1e6 + 3], [1, 2])),
        ("gaussian", Gaussian([[0, 0], [3, 1]], [[[1, 0.8], [0.8, 1]], [[2, -1], [-1, 1]]])),
        ("diagonal", Gaussian([[0, 0], [3, 1]], [[1, 2], [2, 1]])),
        ("poisson", Poisson([1, 6])),
    ],
)
def test_learning_from_gappy_sequences_beats_the_truth_by_a_little(kind, emission):
    truth, rng = HMM([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], emission), np.random.default_rng(0)
    data = [
        truth.sample(length, seed=length).observations.astype(float) for length in (300, 1200, 500)
    ]
    for seen in data:
        seen[rng.random(seen.shape) < 0.15] = np.nan
    fitted = HMM.learn(data, 2, emission=kind, restarts=2)
    assert 0 < fitted.log_likelihood(data).sum() - truth.log_likelihood(data).sum() < 20
    assert np.diff(fitted.report.trace).min() > -1e-8
    assert fitted.report.log_likelihood == pytest.approx(fitted.log_likelihood(data).sum())


def test_a_collapsed_state_is_not_silent():
    with pytest.warns(bv.ConvergenceWarning, match="closed in"):
        HMM.learn(np.array([1.0, 1, 1, 5, 5, 5]), 2, emission="gaussian", restarts=1)


def test_the_geyser_series(corpus):
    data = pd.read_csv(corpus / "data" / "tables" / "old_faithful_geyser_series.csv")
    # The best of 20 starts of hmmlearn 0.3.3's GaussianHMM.
    for columns, states, best in (
        ("waiting", 2, -1092.3995),
        ("waiting", 3, -1050.3263),
        (list(data), 2, -1341.9331),
    ):
        assert (
            HMM.learn(data[columns], states, emission="gaussian").report.log_likelihood
            >= best - 1e-4
        )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: HMM([1, 0], [[0.5, 0.4], [0, 1]]), "sums to 0.9"),
        (lambda: HMM([1, 0, 0], np.eye(2)), "initial has shape"),
        (lambda: HMM([1, 0], np.eye(2), np.eye(3)), "emission is for 3"),
        (lambda: Gaussian([0, 1], [1, 0]), "singular"),
        (lambda: HMM([1], [[1]], Poisson([1])).filter([1, 0.5]), "not whole at step 1"),
        (lambda: HMM([1], [[1]], Gaussian([0], [1])).filter([1, np.inf]), "infinite at step 1"),
        (lambda: HMM([1], [[1]], Gaussian([0], [1])).filter(["a"]), "real numbers"),
        (lambda: HMM([1, 0], np.eye(2)).filter([[0, 0], [0, np.nan]]), "NaN or .inf at step 1"),
        (lambda: HMM.learn([[1, 2], [3, 4]], 2, emission="gaussian"), "could be one sequence"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(bv.Error, match=cause):
        make()
