import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayesuvius as bv
from bayesuvius.temporal import Kalman


def random_model(rng, states, sensors, steps=(), rank=None):
    def covariance(size, *lead, rank=None):
        factor = rng.normal(size=(*lead, size, rank or size + 1))
        return factor @ factor.mT / size

    return Kalman(
        transition=rng.normal(size=(*steps, states, states)) * 0.6 / states**0.5,
        observation=rng.normal(size=(*steps, sensors, states)),
        transition_cov=covariance(states, *steps, rank=rank),
        observation_cov=covariance(sensors, *steps),
        initial_mean=rng.normal(size=states),
        initial_cov=covariance(states, rank=rank),
        control=rng.normal(size=(*steps, states, 2)),
    )


def at(matrices, step):
    return matrices if matrices.ndim == 2 else matrices[step]


def conditioned(model, readings, controls):
    """The joint of all the steps, conditioned at once."""
    steps, n, m = len(readings), len(model.initial_mean), readings.shape[1]
    (links, noise), shift = np.zeros((2, steps, n + m, steps, n + m)), np.zeros((steps, n + m))
    for t in range(steps):
        links[t, n:, t, :n], noise[t, n:, t, n:] = (
            at(model.observation, t),
            at(model.observation_cov, t),
        )
        noise[t, :n, t, :n] = at(model.transition_cov, t) if t else model.initial_cov
        if t:
            links[t, :n, t - 1, :n] = at(model.transition, t)
        shift[t, :n] = (
            (0 if controls is None else at(model.control, t) @ controls[t])
            if t
            else model.initial_mean
        )
    size = shift.size
    spread = np.linalg.inv(np.eye(size) - links.reshape(size, size))
    mean, covariance = spread @ shift.ravel(), spread @ noise.reshape(size, size) @ spread.T
    values = np.hstack([np.full((steps, n), np.nan), readings]).ravel()
    seen = ~np.isnan(values)
    total = (
        stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(values[seen])
        if seen.any()
        else 0
    )
    gain = np.linalg.solve(covariance[seen][:, seen], covariance[seen]).T
    mean, covariance = mean + gain @ (values - mean)[seen], covariance - gain @ covariance[seen]
    blocks = np.einsum("titj->tij", covariance.reshape(steps, n + m, steps, n + m))
    return mean.reshape(steps, -1), blocks, total


@pytest.mark.parametrize(("varies", "rank"), [(False, None), (True, None), (False, 1)])
@pytest.mark.parametrize(
    ("n", "m"), [(1, 1), (2, 1), (1, 3), (4, 2), (5, 6), (9, 9), (21, 13), (37, 30)]
)
def test_every_query_equals_conditioning_the_joint(n, m, varies, rank):
    rng, steps = np.random.default_rng(n * m), 6
    model, controls = (
        random_model(rng, n, m, (steps + 2,) * varies, rank),
        rng.normal(size=(steps + 2, 2)),
    )
    readings = np.where(rng.random((steps + 2, m)) < 0.3, np.nan, rng.normal(size=(steps + 2, m)))
    readings[steps:] = np.nan
    means, covariances, total = conditioned(model, readings, controls)

    def check(found, steps):
        np.testing.assert_allclose(found.means, means[steps, :n], atol=1e-8)
        np.testing.assert_allclose(found.covariances, covariances[steps, :n, :n], atol=1e-8)

    check(smoothed := model.smooth(readings[:steps], controls=controls[:steps]), slice(steps))
    assert smoothed.log_likelihood == pytest.approx(total)
    assert model.log_likelihood(readings, controls=controls) == pytest.approx(total)
    filtered, stream = model.filter(readings, controls=controls), model.stream()
    for t in range(steps):
        mean, covariance, so_far = conditioned(model, readings[: t + 1], controls)
        step = stream.update(readings[t], control=controls[t])
        np.testing.assert_allclose([filtered.means[t], step.means], [mean[t, :n]] * 2, atol=1e-8)
        np.testing.assert_allclose(
            [filtered.covariances[t], step.covariances], [covariance[t, :n, :n]] * 2, atol=1e-8
        )
        assert stream.log_likelihood == pytest.approx(so_far)
    for ahead in (
        model.forecast(readings[:steps], 2, controls=controls),
        stream.forecast(2, controls=controls[steps:]),
    ):
        check(ahead, slice(steps, None))
        np.testing.assert_allclose(ahead.observation_means, means[steps:, n:], atol=1e-8)
        np.testing.assert_allclose(
            ahead.observation_covariances, covariances[steps:, n:, n:], atol=1e-8
        )


@pytest.mark.parametrize("seed", range(6))
def test_every_query_equals_the_unrolled_network(seed):
    rng, n, m = np.random.default_rng(seed), 1 + seed % 3, 1 + seed % 2
    model, controls = random_model(rng, n, m, (5,) * (seed > 3)), rng.normal(size=(5, 2))
    readings = np.where(rng.random((4, m)) < 0.3, np.nan, rng.normal(size=(4, m)))
    net = model.unroll(5, controls=controls)

    def evidence(steps):
        cells = np.ndenumerate(readings[:steps])
        return {("observation", *place): value for place, value in cells if not np.isnan(value)}

    filtered, smoothed = (
        query(readings, controls=controls[:4]) for query in (model.filter, model.smooth)
    )
    asked = [(filtered, t, t, t + 1) for t in range(4)] + [(smoothed, t, t, 4) for t in range(4)]
    for found, row, step, seen in [
        *asked,
        (model.forecast(readings, 1, controls=controls), 0, 4, 4),
    ]:
        expected = net.query([("state", step, index) for index in range(n)], evidence(seen))
        np.testing.assert_allclose(found.means[row], expected.mean, atol=1e-9)
        np.testing.assert_allclose(found.covariances[row], expected.covariance, atol=1e-9)
    assert filtered.log_likelihood == pytest.approx(net.log_evidence(evidence(4)))


def test_a_settled_covariance_wakes_at_a_gap():
    rng = np.random.default_rng(0)
    model, controls, readings = (
        random_model(rng, 2, 2),
        rng.normal(size=(160, 2)),
        rng.normal(size=(160, 2)),
    )
    readings[70, 0] = readings[120:, 1] = np.nan
    means, covariances, total = conditioned(model, readings, controls)
    found = model.smooth(readings, controls=controls)
    np.testing.assert_allclose(found.means, means[:, :2], atol=1e-10)
    np.testing.assert_allclose(found.covariances, covariances[:, :2, :2], atol=1e-10)
    assert found.log_likelihood == pytest.approx(total)


def level(q=1.0, r=1.0, p=1.0, **parts):
    given = {
        "transition": 1,
        "observation": 1,
        "transition_cov": q,
        "observation_cov": r,
        "initial_mean": 0,
        "initial_cov": p,
    }
    return Kalman(**given | parts)


def test_one_gap_does_not_discard_the_other_reading():
    model = level(observation=[[1], [1]], observation_cov=np.eye(2))
    for readings in (
        [[4, None]],
        np.array([[4, np.nan]]),
        pd.DataFrame({"a": [4], "b": [pd.NA]}),
        [[4, pd.NA], None],
    ):
        found = model.filter(readings)
        assert (found.means[0, 0], found.covariances[0, 0, 0]) == pytest.approx((2, 0.5))


def test_the_nile(corpus):
    flow = pd.read_csv(corpus / "data" / "tables" / "nile.csv")["value"]
    found = level(1469.1, 15099, 1e7).smooth(flow)
    assert found.log_likelihood == pytest.approx(-641.585578, abs=1e-6)
    assert found.means[[0, -1], 0] == pytest.approx([1111.2203, 798.3703], abs=1e-4)
    fitted = level(1e4, 1e4, 1e7).fit(flow)
    assert [fitted.transition_cov.item(), fitted.observation_cov.item()] == pytest.approx(
        [1469.1, 15099], rel=2e-3
    )


def test_an_ill_conditioned_problem_stays_symmetric_positive_and_right():
    model = Kalman(
        transition=[[1, 1], [0, 1]],
        observation=[1, 0],
        transition_cov=np.zeros((2, 2)),
        observation_cov=1e-10,
        initial_mean=[0, 0],
        initial_cov=1e12 * np.eye(2),
    )
    design = np.column_stack([np.ones(50), np.arange(50)])
    for found in model.filter(design @ [3, 2]), (smoothed := model.smooth(design @ [3, 2])):
        np.testing.assert_array_equal(found.covariances, found.covariances.mT)
        assert np.linalg.eigvalsh(found.covariances).min() > 0
    np.testing.assert_allclose(smoothed.means[0], [3, 2])
    np.testing.assert_allclose(
        smoothed.covariances[0], 1e-10 * np.linalg.inv(design.T @ design), rtol=1e-6
    )


def test_exact_sensors():
    rng = np.random.default_rng(0)
    autoregression = Kalman(
        transition=[[0.5, 0.3], [1, 0]],
        observation=[0.7, 0.1],
        transition_cov=np.diag([1.0, 0]),
        observation_cov=0,
        initial_mean=[0, 0],
        initial_cov=np.eye(2),
    )
    readings = np.where(rng.random((30, 1)) < 0.2, np.nan, rng.normal(size=(30, 1)))
    means, covariances, total = conditioned(autoregression, readings, None)
    found = autoregression.smooth(readings)
    np.testing.assert_allclose(found.means, means[:, :2], atol=1e-7)
    np.testing.assert_allclose(found.covariances, covariances[:, :2, :2], atol=1e-7)
    assert found.log_likelihood == pytest.approx(total)
    constant = level(0, 0, observation=0.3)
    assert constant.smooth([0.6, 0.6]).means[:, 0] == pytest.approx([2, 2])
    assert constant.log_likelihood([0.6, 0.6, 0.7]) == -np.inf
    with pytest.raises(bv.ImpossibleEvidence, match="step 2 "):
        constant.filter([0.6, 0.6, 0.7])


def test_ten_million_steps():
    # The settled predictive variance is the golden ratio plus one.
    total = level().log_likelihood(np.zeros(10_000_000))
    assert total / 1e7 == pytest.approx(stats.norm(0, (1.5 + 1.25**0.5) ** 0.5).logpdf(0), rel=1e-7)


def test_batches_equal_single_series():
    rng = np.random.default_rng(0)
    model, readings, controls = (
        random_model(rng, 3, 2),
        rng.normal(size=(5, 40, 2)),
        rng.normal(size=(5, 40, 2)),
    )
    ragged = [[cells[: 10 * n] for n, cells in enumerate(whole)] for whole in (readings, controls)]
    for many, inputs in (readings, controls), ragged:
        for found, series, own in zip(
            model.smooth(many, controls=inputs), many, inputs, strict=True
        ):
            np.testing.assert_array_equal(found.means, model.smooth(series, controls=own).means)
    assert pickle.loads(pickle.dumps(model)) == model != random_model(rng, 3, 2)


@pytest.mark.parametrize(
    "name", ["transition", "observation", "transition_cov", "observation_cov", "initial_mean"]
)
def test_em_ends_where_the_likelihood_is_flat(name):
    rng = np.random.default_rng(1)
    truth, controls = random_model(rng, 2, 2), rng.normal(size=(3, 100, 2))
    data = np.array(
        [truth.sample(100, controls=own, seed=n).observations for n, own in enumerate(controls)]
    )
    data[rng.random(data.shape) < 0.2] = np.nan
    fitted = truth.fit(data, controls=controls, estimate=name, tolerance=1e-13)
    best = getattr(fitted, name)

    def height(cells):
        cells = cells.reshape(best.shape)
        changed = {name: (cells + cells.T) / 2 if name.endswith("cov") else cells}
        return Kalman(**fitted._arguments() | changed).log_likelihood(data, controls=controls).sum()

    assert np.abs(optimize.approx_fprime(best.ravel(), height, 1e-7)).max() < 0.01
    assert 0 < fitted.report.log_likelihood - fitted.report.trace[0] < 15


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: level(-1), "negative variance"),
        (
            lambda: level(observation=[[1], [1]], observation_cov=[[1, 2], [2, 1]]),
            "negative eigenvalue",
        ),
        (
            lambda: level(observation=[[1], [1]], observation_cov=[[1, 0], [0.5, 1]]),
            "not symmetric",
        ),
        (lambda: level(observation=[1, 1]), "observation has shape"),
        (lambda: level().filter(np.zeros((5, 2))), "row of 1"),
        (lambda: level().filter([1], controls=[1]), "no control matrix"),
        (lambda: level(control=1).filter([1, 2]), "needs controls"),
        (lambda: level(control=1).filter([1, 2], controls=[1]), "1 controls for 2"),
        (lambda: level(transition=np.ones((2, 1, 1))).filter([1, 2, 3]), "matrices for 2 steps"),
        (lambda: level(transition=10).forecast([1], 400), "grew past"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(bv.Error, match=cause):
        make()
