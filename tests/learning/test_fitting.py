import pickle

import numpy as np
import pandas as pd
import pytest

import bayesuvius as bv
import oracle

ASIA = bv.examples.asia()


def with_gaps(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def assert_same_tables(first, second, tolerance=1e-12):
    for node in first.nodes:
        np.testing.assert_allclose(node.values, second[node.name].values, atol=tolerance)


def enumerated_step(net, data, weights, intervened):
    """The log-likelihood and each table's expected counts, a row at a time."""
    counts, total = {node.name: np.zeros(node.values.shape) for node in net.nodes}, 0.0
    for index, row in enumerate(data.to_dict("records")):
        seen = {name: state for name, state in row.items() if not pd.isna(state)}
        setting = {name: seen[name] for name, flags in intervened.items() if flags[index]}
        joint = oracle.joint(net.do(setting), seen)
        total += weights[index] * np.log(joint.sum())
        for node in net.nodes:
            if node.name not in setting:
                axes = [net.variables.index(name) for name in (*node.parents, node.name)]
                own = np.einsum(joint, range(joint.ndim), axes)
                counts[node.name] += weights[index] * own / own.sum()
    return total, counts


@pytest.mark.filterwarnings("ignore::bayesuvius.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(12))
def test_one_step_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    net = bv.examples.random_network(5, max_parents=2, states=(1, 4), seed=seed)
    data = with_gaps(net.sample(30, seed=seed), 0.3 * (seed % 3 > 0), seed)
    name = net.variables[seed % 5]
    marks, weights = {name: (rng.random(30) < 0.3) & data[name].notna().to_numpy()}, rng.random(30)
    fitted = bv.fit(net, data, prior=0.5, weights=weights, interventions=marks, max_iterations=1)
    before, counts = enumerated_step(net, data, weights, marks)
    for name, own in counts.items():
        np.testing.assert_allclose(
            fitted[name].values, (own + 0.5) / (own + 0.5).sum(-1)[..., None]
        )
    assert fitted.report.log_likelihood == pytest.approx(
        enumerated_step(fitted, data, weights, marks)[0]
    )
    assert seed % 3 == 0 or fitted.report.trace[0] == pytest.approx(before)


@pytest.mark.parametrize("level", bv._core.simd_levels())
def test_counts_of_many_rows_and_states(level):
    rng, current = np.random.default_rng(0), bv._core.simd()
    data = pd.DataFrame({"a": rng.integers(300, size=70_001), "b": rng.integers(7, size=70_001)})
    data["c"] = (data.a + rng.integers(2, size=len(data))) % 3
    bv._core.set_simd(level)
    try:
        net = bv.fit(bv.Graph([("b", "c"), ("a", "c")]), data, prior=None, discrete="a")
    finally:
        bv._core.set_simd(current)
    counts = np.zeros((7, 300, 3))
    np.add.at(counts, (data.b, data.a, data.c), 1)
    assert net["c"].parents == ("b", "a")
    np.testing.assert_array_equal(net.report.counts["c"], counts)


def test_categories_keep_their_order_and_unused_levels():
    data = pd.DataFrame({"x": pd.Categorical(["low", "low", "high"], ["low", "mid", "high"])})
    graph = bv.Graph(nodes=["x"])
    net = bv.fit(graph, data, prior=1)
    assert net.states("x") == ("low", "mid", "high")
    assert net["x"].values == pytest.approx([1 / 2, 1 / 6, 1 / 3])
    assert bv.fit(graph, data, prior=None)["x"].values == pytest.approx([2 / 3, 0, 1 / 3])
    assert bv.fit(graph, data)["x"].values == pytest.approx([7 / 12, 1 / 12, 4 / 12])


def test_a_prior_network_may_have_another_graph_and_order_of_states():
    mean = bv.BayesNet([bv.Table("b", [1, 0], [0.25, 0.75]), oracle.binary("a", [0.8, 0.4], "b")])
    data = {"a": [0, 1], "b": [0, 1]}
    net = bv.fit(bv.Graph([("a", "b")]), data, prior=bv.Dirichlet(20, mean=mean))
    np.testing.assert_allclose(net.report.counts["b"], [[10, 1], [6, 5]])


def test_an_update_keeps_the_order_of_parents():
    y = oracle.binary("y", [0.1, 0.2, 0.7, 0.9], "z", "a")
    net = bv.BayesNet([oracle.binary("a", 0.5), oracle.binary("z", 0.5), y])
    rows = {"a": [0, 1], "z": [0, 1], "y": [0, 1]}
    updated = net.update(rows, size=8)
    assert updated["y"].parents == ("z", "a")
    np.testing.assert_allclose(updated["y"].values[..., 1], [[0.2 / 3, 0.2], [0.7, 2.8 / 3]])
    with pytest.raises(bv.ModelError, match="size="):
        net.update(rows)


def test_updates_add_up_to_one_fit():
    data = ASIA.sample(900, seed=0)
    net = pickle.loads(pickle.dumps(bv.fit(ASIA.graph, data[:300])))
    net = net.update(data[300:500]).update(data[500:].iloc[:, ::-1])
    assert_same_tables(net, bv.fit(ASIA.graph, data))


def test_an_unseen_state_is_an_error_or_on_request_a_gap():
    net = bv.fit(bv.Graph([("plan", "left")]), {"plan": ["basic", "premium"], "left": [1, 0]})
    new = {"plan": ["basic", "trial"], "left": [0, 0]}
    for call in (net.update, lambda data: net.predict(data, "left")):
        with pytest.raises(
            bv.DataError, match=r"row 1, column 'plan'.*'trial'.*'basic', 'premium'"
        ):
            call(new)
    assert net.update(new, errors="coerce") == net.update(new | {"plan": ["basic", None]})


def test_a_huge_family_is_refused_by_name():
    data = {name: [0, 1] for name in [*range(40), "child"]}
    with pytest.raises(bv.TooLarge, match="'child'"):
        bv.fit(bv.Graph([(parent, "child") for parent in range(40)]), data)


def test_em_undoes_the_bias_of_dropping_rows():
    net = bv.BayesNet([oracle.binary("a", 0.3), oracle.binary("b", [0.2, 0.9], "a")])
    data = net.sample(20_000, seed=0)
    data.loc[(data.b == 1) & (np.arange(len(data)) % 10 < 8), "a"] = None
    fitted = bv.fit(net.graph, data, prior=None)
    # With gaps in one column, the maximum has a closed form: P(b) P(a | b).
    joint = pd.crosstab(data.a, data.b, normalize="columns") * data.b.value_counts(normalize=True)
    np.testing.assert_allclose(fitted.query(["a", "b"]).values, joint, atol=1e-3)
    assert_same_tables(fitted, net, 0.02)
    assert (np.diff(fitted.report.trace) > -1e-9).all()
    assert fitted.report.log_likelihood == pytest.approx(fitted.log_likelihood(data).sum())


def latent_classes(*rows):
    children = [oracle.binary(f"x{index}", rows, "h") for index in range(5)]
    return bv.BayesNet([oracle.binary("h", 0.3), *children])


def test_a_hidden_node_is_recovered_from_a_graph_or_a_blank_network():
    data = latent_classes(0.1, 0.8).sample(5000, seed=0).drop(columns="h")
    blank = latent_classes(0.5, 0.5)
    for start in (bv.Graph(blank.graph.edges, hidden="h"), blank):
        net = bv.fit(start, data)
        assert sorted(net["h"].values) == pytest.approx([0.3, 0.7], abs=0.03)
        assert sorted(net["x3"].values[:, 1]) == pytest.approx([0.1, 0.8], abs=0.03)
        assert len(net.report.finishes) == 5
    assert bv.fit(latent_classes(0.6, 0.4), data)["h"].values[0] == pytest.approx(0.3, abs=0.03)
    with pytest.raises(bv.DataError, match="no column 'h'"):
        bv.fit(blank.graph, data)


def test_a_seed_gives_one_result_on_any_number_of_threads():
    data = with_gaps(ASIA.sample(4000, seed=0), 0.2).drop(columns=ASIA.variables[2])
    nets = []
    for threads in (1, 3):
        bv.configure(threads=threads)
        nets.append(
            bv.fit(ASIA.graph, data, hidden={ASIA.variables[2]: ["p", "q"]}, tolerance=1e-4)
        )
    assert nets[0] == nets[1]


def test_stopping_early_is_not_silent():
    with pytest.warns(bv.ConvergenceWarning, match="max_iterations"):
        net = bv.fit(ASIA.graph, with_gaps(ASIA.sample(200, seed=0), 0.5), max_iterations=2)
    assert (net.report.iterations, net.report.converged) == (2, False)


def test_zeros_in_the_start_do_not_drop_rows():
    start = bv.BayesNet([oracle.binary("a", 0.5), oracle.binary("b", [0, 1], "a")])
    net = bv.fit(start, {"a": [0, 0, 1, 1], "b": [0, 1, 1, None]}, prior=None)
    assert net["b"].values[0] == pytest.approx([0.5, 0.5])


def test_a_gap_as_a_state_is_evidence():
    data = {"vote": ["y", "n", None, None, None], "party": list("aabbb")}
    net = bv.fit(bv.Graph([("party", "vote")]), data, missing="state", prior=None)
    assert net.states("vote") == ("n", "y", "(missing)")
    assert net.predict(data, "party").tolist() == data["party"]
    assert net.query("party", {"vote": None})["b"] == 1


def test_undirected_edges_are_remembered():
    graph = ASIA.graph.cpdag()
    net = bv.fit(graph, ASIA.sample(100, seed=0))
    assert set(map(frozenset, net.undirected_edges)) == set(map(frozenset, graph.undirected_edges))
    assert net.update(ASIA.sample(10, seed=1)).undirected_edges == net.undirected_edges


def test_noisy_or_matches_a_direct_maximum():
    from scipy.optimize import minimize

    rng = np.random.default_rng(0)
    causes = rng.random((3000, 40)) < 0.1
    ill = rng.random(3000) > 0.95 * np.prod(1 - causes * rng.uniform(0.1, 0.6, 40), axis=1)
    design = np.column_stack([np.ones(3000), causes])

    def loss(rates):
        total = design @ rates
        slopes = np.where(ill, -1 / np.expm1(total), 1)
        return np.where(ill, -np.log(-np.expm1(-total)), total).sum(), slopes @ design

    best = minimize(loss, np.full(41, 0.3), jac=True, bounds=[(1e-9, None)] * 41, tol=1e-13)
    data = pd.DataFrame(causes).assign(y=np.where(ill, "ill", "well"))
    graph = bv.Graph([(cause, "y") for cause in range(40)])
    node = bv.fit(graph, data, noisy_or="y", active={"y": "ill"}, prior=None, tolerance=1e-11)["y"]
    assert node.states == ("well", "ill")
    assert [node.leak, *node.strengths.values()] == pytest.approx(-np.expm1(-best.x), abs=3e-4)
    with pytest.raises(bv.ModelError, match="which is on"):
        bv.fit(graph, data, noisy_or="y")


def gated(strength):
    effects = {"a": {1: [1 - strength, strength / 2, strength / 2]}, "b": {1: [0.5, 0.4, 0.1]}}
    return bv.BayesNet(
        [
            oracle.binary("a", 0.4),
            oracle.binary("b", 0.5),
            bv.NoisyOr("or", {"a": strength, "b": 0.3}, 0.1, states=(True, False)),
            bv.NoisyMax("max", ["none", "mild", "bad"], effects, [0.8, 0.1, 0.1]),
            bv.And("both", ["a", "or"]),
        ]
    )


def test_a_network_keeps_its_kinds_of_node():
    net = bv.fit(gated(0.2), with_gaps(gated(0.8).sample(8000, seed=0), 0.1))
    assert list(map(type, net.nodes)) == list(map(type, gated(0.2).nodes))
    assert_same_tables(net, gated(0.8), 0.04)
    with pytest.raises(bv.ImpossibleEvidence, match="row 1"):
        bv.fit(net, {"a": [1, 0], "both": [True, True]})


def test_rows_that_lack_a_node_do_not_harden_its_table():
    rng, graph = np.random.default_rng(0), bv.Graph([("a", "b"), ("b", "c")])
    first, second, third = (
        pd.DataFrame(1.0 * (rng.random((rows, 3)) < chance), columns=list("abc"))
        for rows, chance in ((20, 0.8), (3000, 0.5), (300, 0.2))
    )
    second.loc[second.a == 1, ["b", "c"]] = np.nan
    second.loc[:1000, "c"] = np.nan
    net = bv.fit(graph, first, prior=1).update(second, tolerance=1e-12).update(third)
    rows = pd.concat([first, second, third], ignore_index=True)
    for parent, child in graph.edges:
        counts = pd.crosstab(rows[parent], rows[child]).to_numpy() + 1
        np.testing.assert_allclose(net.report.counts[child], counts, rtol=1e-4)
        np.testing.assert_allclose(net[child].values, counts / counts.sum(1)[:, None], rtol=1e-4)


def test_a_node_that_no_column_bears_on_keeps_its_numbers():
    asia = bv.examples.asia()
    net = bv.fit(asia, asia.sample(500, seed=0).drop(columns="xray"))
    np.testing.assert_allclose(net["xray"].values, asia["xray"].values)


def test_a_noisy_or_cannot_be_on_where_it_is_false():
    data = {"a": [True, False], "b": [False, True]}
    with pytest.raises(bv.ModelError, match="False cannot be its active state"):
        bv.fit(bv.Graph([("a", "b")]), data, noisy_or="b", active={"b": False})
