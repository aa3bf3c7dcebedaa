from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import bayesuvius as bv
from bayesuvius import causal

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}


def counted(names, counts):
    """A row for each unit, from counts in the order 00...0 to 11...1."""
    rows = np.array(list(product((0, 1), repeat=len(names)))).repeat(counts, axis=0)
    return pd.DataFrame(rows, columns=list(names))


def ends(bounds):
    return pytest.approx((bounds.lower, bounds.upper), abs=1e-6)


VITAMIN_A = counted("zxy", [74, 11_514, 0, 0, 34, 2385, 12, 9663])
SIMPSON = counted("atg", [19, 28, 37, 12, 1, 12, 3, 8])


def test_the_vitamin_a_trial():
    assert ends(causal.iv_bounds(VITAMIN_A, **ROLES)) == (-0.194623, 0.005394)
    assert causal.instrumental_inequality(VITAMIN_A, **ROLES)
    worded = VITAMIN_A.assign(y=np.where(VITAMIN_A.y, "alive", "dead")).value_counts().reset_index()
    found = causal.iv_bounds(worded, **ROLES, success="dead", weights="count")
    assert ends(found) == (-0.005394, 0.194623)
    with pytest.raises(bv.ModelError, match="success="):
        causal.iv_bounds(worded, **ROLES, weights="count")


@pytest.mark.parametrize("shape", [(2, 2, 2), (3, 2, 2), (2, 3, 2), (2, 2, 3)])
def test_iv_bounds_match_the_programme_over_all_types(shape):
    rng, (groups, treatments, outcomes) = np.random.default_rng(0), shape
    takes, gives = (
        product(range(treatments), repeat=groups),
        product(range(outcomes), repeat=treatments),
    )
    types = list(product(takes, gives))
    effects = [[(t[z], g[x]) == (x, y) for t, g in types] for z, x, y in np.ndindex(shape)]
    gains = np.array([g[1] - g[0] for _, g in types])
    for _ in range(5):
        seen = effects @ rng.dirichlet(np.full(len(types), 0.1))
        truth = [s * linprog(s * gains, A_eq=effects, b_eq=seen).fun for s in (1, -1)]
        counts = bv.Factor(dict(zip("zxy", map(range, shape), strict=True)), seen.reshape(shape))
        assert ends(causal.iv_bounds(counts, **ROLES, treated=1, control=0)) == tuple(truth)


def test_a_false_instrument():
    data = counted("zxy", [80, 5, 5, 10, 5, 80, 10, 5])
    test = causal.instrumental_inequality(data, **ROLES)
    assert (bool(test), test.value, test.treatment) == (False, pytest.approx(1.6), 0)
    assert test.p_value < 1e-6
    assert (
        causal.instrumental_inequality(counted("zxy", [6, 1, 2, 1, 1, 5, 2, 2]), **ROLES).p_value
        > 0.3
    )
    assert ends(causal.direct_effect_bounds(data, **ROLES)[0]) == (0.6, 0.9)
    with pytest.raises(bv.DataError, match=r"inequality has 1\.6000"):
        causal.iv_bounds(data, **ROLES)
    wide = bv.Factor({"z": [0, 1], "x": range(20), "y": range(5)}, np.ones((2, 20, 5)))
    with pytest.raises(bv.TooLarge, match="merge some states"):
        causal.iv_bounds(wide, **ROLES, treated=1, control=0)


def test_manski_bounds():
    roles = {"treatment": "x", "outcome": "y"}
    bounds = causal.manski_bounds(VITAMIN_A, **roles)
    assert bounds.upper - bounds.lower == pytest.approx(1)
    assert ends(causal.iv_bounds(VITAMIN_A.assign(z=0), **ROLES)) == (bounds.lower, bounds.upper)
    data = {"x": [1, 1, 0, 0], "y": [7.5, 8.5, 2.5, 3.5]}
    assert ends(causal.manski_bounds(data, **roles, outcome_range=(0, 10))) == (-2.5, 7.5)
    with pytest.raises(bv.DataError, match="outcome_range"):
        causal.manski_bounds(data, **roles, outcome_range=(0, 5))


def test_probabilities_of_causation_in_tian_and_pearls_lawsuit():
    survey, trial = counted("xy", [972, 28, 998, 2]), counted("xy", [986, 14, 984, 16])
    roles = {"treatment": "x", "outcome": "y"}
    found = causal.probabilities_of_causation(survey, **roles, experiment=trial)
    assert ends(found.necessity) == (1, 1)
    assert ends(found.both) == (0.002, 0.016)
    assert ends(found.sufficiency) == (0.002 / 0.972, 0.03 / 0.972)
    assert ends(causal.probabilities_of_causation(trial, **roles).necessity) == (0, 1)
    found = causal.probabilities_of_causation(
        trial, **roles, graph=bv.Graph([("x", "y")]), assumption="monotone"
    )
    assert ends(found.necessity) == (1 / 8, 1 / 8)
    with pytest.raises(bv.DataError, match="no population"):
        causal.probabilities_of_causation(counted("xy", [1, 1, 1, 90]), **roles, experiment=trial)


def test_bell():
    quantum = causal.bell_test(np.array([[1, 1], [1, -1]]) / np.sqrt(2))
    assert (quantum.chsh, quantum.clauser_horne) == pytest.approx((8**0.5, (2**0.5 - 1) / 2))
    assert not quantum.local
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(40):
        # By Fine's theorem these inequalities are all that a local model needs.
        test = causal.bell_test(rng.choice([-1, 1], (2, 2)) * rng.uniform(0.2, 1, (2, 2)))
        assert test.local == (test.chsh <= 2) == (test.clauser_horne <= 0)
        verdicts.add(test.local)
    assert verdicts == {True, False}
    first, second = rng.dirichlet(np.ones(3), (4, 3)), rng.dirichlet(np.ones(2), (4, 2))
    shares = np.einsum("h,hai,hbj->abij", rng.dirichlet(np.ones(4)), first, second)
    test, rebuilt = causal.bell_test(1000 * shares), np.zeros_like(shares)
    for (left, right), chance in test.model.items():
        for (a, i), (b, j) in product(enumerate(left), enumerate(right)):
            rebuilt[a, b, i, j] += chance
    assert (test.local, test.chsh) == (True, None)
    np.testing.assert_allclose(rebuilt, shares, atol=1e-9)
    signalling = causal.bell_test([[np.diag(np.eye(2)[b]) for b in (0, 1)]] * 2)
    assert (signalling.local, signalling.signalling) == (False, 1)
    with pytest.raises(bv.DataError, match="from -1 to 1"):
        causal.bell_test([[2, 0], [0, 0]])


def test_simpsons_paradox():
    data = SIMPSON.assign(coin=np.arange(120) % 2, weight=np.linspace(50, 90, 120))
    roles = {"treatment": "t", "outcome": "a"}
    [found] = causal.simpson_reversals(data, **roles)
    assert (found.covariates, found.causal) == (("g",), None)
    assert found.overall == pytest.approx((13 / 60, 11 / 60))
    assert found.adjusted == pytest.approx((0.175, 0.2375))
    assert found.strata == {(0,): (0.05, 0.075), (1,): (0.3, 0.4)}
    graphs = {"adjusted": "g -> {t -> a}", "overall": "t -> {g -> a}", "neither": "g; t -> a <-> t"}
    for verdict, text in graphs.items():
        [found] = causal.simpson_reversals(data, **roles, graph=bv.Graph.parse(text))
        assert found.causal == verdict
    estimand = causal.identify(bv.Graph.parse("g -> {t -> a}"), "a", do="t")
    assert estimand.evaluate(data).values[:, 1] == pytest.approx([0.175, 0.2375])
    gappy = data.assign(g=data.g.where(data.g == 0), a=data.a + data.weight / 1e6)
    [found] = causal.simpson_reversals(gappy, **roles, covariates="g")
    assert set(found.strata) == {(0,), (None,)}


def test_an_outcome_that_never_varied_does_not_bound_the_effect_at_zero():
    data, roles = {"z": [0, 0, 1, 1], "x": [0, 1, 0, 1]}, {"treatment": "x", "outcome": "y"}
    for bounds in (causal.manski_bounds, causal.iv_bounds, causal.direct_effect_bounds):
        with pytest.raises(bv.DataError, match="'y' is always 0"):
            bounds(data | {"y": [0] * 4}, instrument="z", **roles)
    found = causal.manski_bounds(data | {"y": pd.Categorical([0] * 4, [0, 1])}, **roles)
    assert (found.lower, found.upper) == (-0.5, 0.5)


def test_a_range_does_not_override_what_counts_as_success():
    data = {"x": [0, 1, 0, 1], "y": [0, 1, 0, 1]}
    found = causal.manski_bounds(data, treatment="x", outcome="y", success=0, outcome_range=(0, 1))
    assert (found.lower, found.upper) == (-1, 0)
