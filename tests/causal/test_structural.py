import pickle
from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

import bayesuvius as bv
from bayesuvius import causal
from causal_checks import Population
from causal_models import random_graph
from oracle import binary

parse = bv.Graph.parse
PAIR = bv.BayesNet([binary("X", 0.5), binary("Y", [0.3, 0.6], "X")])
# Pearl, Glymour and Jewell's model of encouragement, homework and exam score.
HOMEWORK = causal.LinearSCM({"h": {"x": 0.5}, "y": {"x": 0.7, "h": 0.4}})


def test_a_counterfactual_keeps_the_facts():
    seen = {"X": 0, "Y": 1}
    for assumption in (None, "monotone", "independent"):
        assert causal.counterfactual(PAIR, "Y", seen, do={"X": 0}, assumption=assumption)[1] == 1


def test_tables_give_bounds_or_need_an_assumption():
    seen, do = {"X": 1, "Y": 1}, {"X": 0}
    with pytest.raises(bv.NotIdentifiable, match="how 'Y' would have responded"):
        causal.counterfactual(PAIR, "Y", seen, do=do)
    bounds = causal.counterfactual_bounds(PAIR, "Y", seen, do=do)
    assert (bounds.lower[1], bounds.upper[1]) == pytest.approx((0, 0.5))
    for assumption, chance in (("monotone", 0.5), ("independent", 0.3)):
        found = causal.counterfactual(PAIR, "Y", seen, do=do, assumption=assumption)
        assert found[1] == pytest.approx(chance)
    assert causal.counterfactual(PAIR, "Y", {"X": 1}, do=do)[1] == pytest.approx(0.3)
    soft = {"X": 1, "Y": bv.Likelihood([0, 7])}
    assert causal.counterfactual_bounds(PAIR, "Y", soft, do=do).upper[1] == pytest.approx(0.5)


def test_the_monotone_assumption_is_one_uniform_number_for_each_node():
    rng, graph = np.random.default_rng(0), parse("z -> x -> m -> y; {z x} -> y")
    cuts = {n: np.sort(rng.integers(1, 8, [3] * len(graph.parents(n)) + [2])) for n in graph}
    mechanisms = {
        n: (
            lambda u, *parents, own=own: int((u >= own[parents]).sum()),
            [f"u{n}", *graph.parents(n)],
        )
        for n, own in cuts.items()
    }
    scm = causal.SCM(mechanisms, {f"u{n}": stats.randint(0, 8) for n in graph})
    rows = {n: np.diff(own, prepend=0, append=8) / 8 for n, own in cuts.items()}
    net = bv.BayesNet([bv.Table(n, range(3), rows[n], parents=graph.parents(n)) for n in graph])
    for x, y in product((0, 2), repeat=2):
        ours = causal.counterfactual(net, ["m", "y"], {"y": y}, do={"x": x}, assumption="monotone")
        truth = scm.counterfactual(["m", "y"], {"y": y}, do={"x": x})
        assert {key: ours[key] for key in truth} == pytest.approx(truth.to_dict())


def test_twins():
    twin = causal.twin_network(PAIR, {"X": 1}, assumption="monotone")
    assert twin.copies == {"X": "X*", "Y": "Y*"}
    assert twin.model.query("Y*", {"X": 0, "Y": 1})[1] == pytest.approx(1)
    graph = causal.twin_network(parse("z -> {x y}; x -> y"), "x").model
    assert graph.d_separated("y*", "x", given="z")
    assert not graph.d_separated("y*", "x")
    assert not causal.twin_network(parse("x -> y <-> x"), "x").model.d_separated("y*", "x")


def test_the_firing_squad():
    scm = causal.SCM(
        {
            "order": lambda court: court,
            "a": lambda order, nervous: order or nervous,
            "b": lambda order: order,
            "dead": lambda a, b: a or b,
        },
        {"court": {False: 0.4, True: 0.6}, "nervous": {False: 0.9, True: 0.1}},
    )
    truth, question = 0.6 / (1 - 0.4 * 0.9), ("dead", {"dead": True})
    assert scm.counterfactual(*question, do={"a": False})[True] == pytest.approx(truth)
    draws = scm.counterfactual(*question, do={"a": False}, method="weighting", seed=0)
    assert draws[True] == pytest.approx(truth, abs=4 * draws.diagnostics.stderr[1])
    assert scm.do({"order": False}).counterfactual("dead")[True] == pytest.approx(0.1)
    assert scm.graph.latent_projection() == parse("order -> {a b} -> dead")
    assert scm.sample(9, seed=1).equals(scm.sample(9, seed=1))


def test_an_intervention_may_go_beyond_what_occurs():
    scm = causal.SCM(
        {"x": lambda u: u, "y": lambda x, u, v: 2 * x + u + v},
        dict.fromkeys("uv", stats.bernoulli(0.5)),
    )
    assert scm.counterfactual("y", {"y": 4}, do={"x": 10})[22] == 1
    both = causal.SCM({"y": lambda u, v: u + v}, {n: {False: 0.1, True: 0.9} for n in "uv"})
    assert both.sample(50, seed=0).y.max() == 2


def test_abduction_of_continuous_noise():
    noise = {"u": stats.norm(), "v": stats.norm(), "w": stats.expon()}
    scm = causal.SCM({"x": lambda u: u, "y": lambda x, v: x**2 + np.exp(x) * v**3}, noise)
    draws = scm.counterfactual("y", {"x": 1, "y": 3}, do={"x": 2}, method="weighting", samples=50)
    assert (draws.mean, draws.variance) == pytest.approx((4 + 2 * np.e, 0))
    # With x unseen, its posterior has the density of y as a factor, slope and all.
    scm = causal.SCM({"x": lambda u: u, "y": lambda x, w: x - np.exp(x) * w}, noise)
    draws = scm.counterfactual("x", {"y": -1}, method="weighting", seed=0)
    grid = np.linspace(-1, 8, 100_000)
    density = stats.norm.pdf(grid) * stats.expon.pdf((grid + 1) / np.exp(grid)) / np.exp(grid)
    assert draws.mean == pytest.approx(
        density @ grid / density.sum(), abs=4 * draws.diagnostics.stderr
    )
    with pytest.raises(bv.ModelError, match="method='weighting'"):
        scm.counterfactual("x", {"y": -1})
    with pytest.raises(bv.ModelError, match="monotone in 'u'"):
        causal.SCM({"y": lambda u: u**2}, noise).counterfactual("y", {"y": 1}, method="weighting")
    with pytest.raises(bv.ImpossibleEvidence, match="y=-1"):
        causal.SCM({"y": lambda w: w}, noise).counterfactual("y", {"y": -1}, method="weighting")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: causal.SCM({"y": lambda noize: 0}, {"noise": {0: 1}}), "Did you mean 'noise'"),
        (lambda: causal.SCM({"x": lambda y: y, "y": lambda x: x}, {}), "cycle"),
        (lambda: causal.SCM({"y": 3}, {}), "must be a function"),
        (lambda: causal.SCM({"y": lambda u: u}, {"u": {0: 0.5}}), "sums to 0.5"),
        (lambda: causal.SCM({"y": lambda u: 1 / u}, {"u": {0: 1}}).to_network(), "fails at u=0"),
        (lambda: causal.LinearSCM({"y": {"x": np.nan}}), "finite number"),
        (lambda: causal.LinearSCM({"y": {}}, variances={"y": -1}), "negative"),
        (lambda: causal.LinearSCM({}, covariances={("x", "y"): 1.1}), "too large"),
        (lambda: causal.counterfactual(PAIR, "Y", do={"X": 1}, assumption="nice"), "'monotone'"),
    ],
)
def test_bad_models(make, message):
    with pytest.raises(bv.ModelError, match=message):
        make()


def test_path_analysis():
    paths = {str(path): weight for path, weight in HOMEWORK.paths("x", "y")}
    assert paths == {"x -> h -> y": 0.2, "x -> y": 0.7}
    assert HOMEWORK.total_effect("x", "y") == pytest.approx(0.9)
    implied = HOMEWORK.query(["x", "h", "y"]).covariance
    np.testing.assert_allclose(implied, [[1, 0.5, 0.9], [0.5, 1.25, 0.85], [0.9, 0.85, 1.97]])
    joe = HOMEWORK.counterfactual("y", {"x": 0.5, "h": 1, "y": 1.5}, do={"h": 2})
    assert (joe.mean, joe.variance) == pytest.approx((1.9, 0))
    assert HOMEWORK.do({"h": 2}).query("y").mean == HOMEWORK.query("y", do={"h": 2}).mean == 0.8
    nodes = [bv.Gaussian(name, weights=own) for name, own in HOMEWORK.weights.items()]
    assert causal.LinearSCM.from_network(bv.BayesNet(nodes)) == HOMEWORK
    with pytest.raises(bv.ModelError, match="from_network"):
        causal.counterfactual(bv.BayesNet(nodes), "y", do={"h": 2})
    assert pickle.loads(pickle.dumps(HOMEWORK)) == HOMEWORK
    with pytest.raises(bv.ImpossibleEvidence):
        HOMEWORK.query("y", {"h": 1}, do={"h": 2})


def test_a_linear_counterfactual_matches_simulation():
    linear = causal.LinearSCM(
        {"y": {"x": 2}},
        intercepts={"y": 1},
        variances={"x": 2, "y": 2},
        covariances={("x", "y"): 1},
    )
    mechanisms = {"x": lambda c, u: c + u, "y": lambda x, c, v: 1 + 2 * x + c + v}
    scm = causal.SCM(mechanisms, dict.fromkeys("cuv", stats.norm()))
    exact = linear.counterfactual("y", {"y": 5}, do={"x": 0})
    draws = scm.counterfactual("y", {"y": 5}, do={"x": 0}, method="weighting", seed=0)
    assert draws.mean == pytest.approx(exact.mean, abs=4 * draws.diagnostics.stderr)
    assert draws.variance == pytest.approx(exact.variance, rel=0.1)


def test_fitting():
    truth = causal.LinearSCM({"b": {"a": 0.5}, "c": {"a": 0.3, "b": 0.7}}, intercepts={"c": 1e4})
    data = truth.sample(500, seed=0)
    fitted = causal.LinearSCM.fit(truth.graph, data)
    slopes = np.linalg.lstsq(data[["a", "b"]].assign(one=1), data.c)[0]
    assert [*fitted.weights["c"].values(), fitted.intercepts["c"]] == pytest.approx(slopes)

    truth = causal.LinearSCM({"x": {"z": 1}, "y": {"x": 2}}, covariances={("x", "y"): 0.8})
    data = truth.sample(2000, seed=0)
    fitted = causal.LinearSCM.fit(parse("z -> x -> y; u -> {x y}; u [latent]"), data)
    assert fitted.weights["y"]["x"] == pytest.approx(data.cov().y.z / data.cov().x.z)
    assert fitted.covariances["x", "y"] == pytest.approx(0.8, abs=0.1)
    with pytest.raises(bv.NotIdentifiable, match="'x -> y'"):
        causal.LinearSCM.fit(parse("z -> {x y}; x -> y; x <-> y"), data)
    with pytest.raises(bv.DataError, match="collinear"):
        causal.LinearSCM.fit(parse("{x w} -> y"), data.assign(w=2 * data.x))


def test_a_fit_with_correlated_noise_has_the_greatest_likelihood():
    def model(p):
        return causal.LinearSCM(
            {"b": {"a": p[0]}, "c": {"b": p[1]}, "d": {"c": p[2]}},
            variances=dict(zip("abcd", np.exp(p[3:7]), strict=True)),
            covariances={("b", "d"): np.tanh(p[7]) * np.exp((p[4] + p[6]) / 2)},
        )

    data = model([1, -1, 0.5, 0, 0, 0, 0, 0.6]).sample(100, seed=0)[list("abcd")]

    def deviance(candidate):
        implied = candidate.query(list("abcd")).covariance
        return np.linalg.slogdet(implied)[1] + np.trace(np.linalg.solve(implied, data.cov(ddof=0)))

    best = optimize.minimize(lambda p: deviance(model(p)), np.zeros(8)).fun
    assert deviance(causal.LinearSCM.fit(model(np.zeros(8)).graph, data)) == pytest.approx(best)


def test_mediation_against_every_unit():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(40):
        people = Population(rng, random_graph(rng, 5, 0.7, 0))
        x, m, y = sorted(people.graph.nodes[:3])
        roles = {"treatment": x, "mediators": m, "outcome": y}
        natural = [people.world({x: arm})[m] for arm in (0, 1)]
        mean = [
            [people.chance(people.world({x: a, m: b})[y]) for b in [*natural, 1]] for a in (0, 1)
        ]
        truth = np.array([mean[1][1], mean[1][0], mean[1][1], mean[0][1], mean[1][2]])
        truth -= [mean[0][0], mean[0][0], mean[1][0], mean[0][0], mean[0][2]]
        for model in (people.scm(), people.network()):
            try:
                found = causal.mediation(model, **roles)
            except bv.NotIdentifiable:
                assert isinstance(model, bv.BayesNet)
                assert people.graph.descendants(x) & people.graph.ancestors(m)
                refused += 1
                continue
            effects = [*list(vars(found).values())[:4], found.controlled_direct[1]]
            assert effects == pytest.approx(truth, abs=1e-12)
    assert 0 < refused < 20


def test_mediation_in_continuous_models():
    found = causal.mediation(HOMEWORK, treatment="x", mediators="h", outcome="y", treated=2)
    assert (found.total, found.natural_direct, found.natural_indirect) == pytest.approx(
        (1.8, 1.4, 0.4)
    )
    mechanisms = {
        "x": lambda u: u,
        "m": lambda x, v: 1 + 2 * x + v,
        "y": lambda x, m: x + m + 3 * x * m,
    }
    scm = causal.SCM(mechanisms, dict.fromkeys("uv", stats.norm()))
    found = causal.mediation(
        scm, treatment="x", mediators="m", outcome="y", at=[2], method="weighting", seed=0
    )
    assert found.natural_direct == pytest.approx(4, abs=4 * found.diagnostics["natural_direct"])
    assert (found.natural_indirect, found.pure_indirect) == pytest.approx((8, 2))
    assert found.controlled_direct == {2: 7}


@pytest.mark.parametrize(("sign", "seen", "expected"), [(1, 0.3, 0.5), (-1, 0, 0.5), (1, 0.6, 1)])
def test_evidence_takes_in_values_that_differ_only_by_rounding(sign, seen, expected):
    model = causal.SCM(
        {"c": lambda w: w, "y": lambda u, v, c: 0.1 * u + 0.2 * v + sign * 0.3 * c},
        {name: {0: 0.5, 1: 0.5} for name in "uvw"},
    )
    assert model.counterfactual("c", {"y": seen})[1] == pytest.approx(expected)


def test_tiny_values_are_told_apart():
    model = causal.SCM({"c": lambda u: u, "y": lambda c: 1e-15 * c}, {"u": {1: 0.5, 2: 0.5}})
    for method in ("exact", "weighting"):
        found = model.counterfactual("c", {"y": 2e-15}, method=method, seed=0)
        assert found[2] == pytest.approx(1)


def test_a_mechanisms_integers_do_not_overflow():
    model = causal.SCM({"n": lambda u: u, "y": lambda n: 3**n % 10}, {"u": stats.geom(0.15)})
    draws = model.sample(10_000, seed=0)
    assert draws.y.tolist() == [pow(3, n, 10) for n in draws.n.tolist()]


def test_weights_that_rest_on_a_few_draws_are_refused():
    model = causal.SCM(
        {"x": lambda u: u, "y": lambda x, v: x + v}, {"u": stats.norm(), "v": stats.norm(0, 0.3)}
    )
    with pytest.raises(bv.SamplingError, match="worth only"):
        model.counterfactual("x", {"y": 5.0}, method="weighting", seed=0)


def test_discrete_noise_keeps_its_values_between_whole_numbers():
    noise = stats.rv_discrete(values=([0, 0.5, 1], [0.4995, 0.001, 0.4995]))
    assert 0.5 in set(causal.SCM({"x": lambda u: u}, {"u": noise}).sample(10_000, seed=0).x)


def test_simulated_mediation_checks_labels():
    model = causal.SCM(
        {
            "t": lambda u: "drug" if u > 0 else "placebo",
            "m": lambda t: "high" if t == "drug" else "low",
            "y": lambda m: "cured" if m == "high" else "ill",
        },
        {"u": stats.norm()},
    )
    roles = {"treatment": "t", "mediators": "m", "outcome": "y", "method": "weighting"}
    roles |= {"samples": 100, "seed": 0}
    found = causal.mediation(model, **roles, treated="Drug", success="cured")
    assert (found.natural_indirect, found.controlled_direct) == (1, {"high": 0, "low": 0})
    with pytest.raises(bv.ModelError, match="treated= and control="):
        causal.mediation(model, **roles, success="cured")
    with pytest.raises(bv.ModelError, match="Did you mean 'cured'"):
        causal.mediation(model, **roles, treated="drug", success="cure")
