import math

import numpy as np
import pytest

import bayesuvius as bv
import oracle


def with_cell(net, name, row, state, value):
    """The network with one cell changed, and the rest of its row in proportion."""
    table = net[name].values.copy()
    cells = table.reshape(-1, table.shape[-1])[row]
    others = np.arange(len(cells)) != state
    shares = cells * others if (cells * others).any() else others
    cells[:] = np.where(others, (1 - value) * shares / shares.sum(), value)
    changed = bv.Table(name, net.states(name), table, list(net[name].parents))
    return bv.BayesNet([changed if node.name == name else node for node in net.nodes])


def place(net, row):
    given = dict(part.split(" = ") for part in row.given.split(", ") if part)
    states = [int(given[parent]) for parent in net[row.variable].parents]
    index = np.ravel_multi_index(states, net[row.variable].values.shape[:-1]) if states else 0
    return row.variable, index, int(row.state)


def cases(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        net = oracle.random_net(rng, most=5)
        evidence = oracle.random_evidence(net, rng)
        if oracle.joint(net, evidence).any():
            yield net, net.variables[0], evidence, rng


def test_derivatives_and_swings_match_moving_each_cell_zeros_included():
    zeros = 0
    for net, target, evidence, rng in cases(40):
        state = int(rng.integers(len(net.states(target))))
        found = bv.explain.sensitivity(net, target, evidence, state=state)
        assert len(found) == sum(node.values.size for node in net.nodes)

        def after(row, value, net=net, question=([target], evidence), state=state):
            return oracle.posterior(with_cell(net, *place(net, row), value), *question)[state]

        for row in found.frame.head(8).itertuples():
            if len(net.states(row.variable)) > 1:
                step = 1e-8 if row.value < 0.5 else -1e-8
                slope = (after(row, row.value + step) - found.probability) / step
                assert row.derivative == pytest.approx(slope, rel=1e-3, abs=1e-6)
                zeros += row.value == 0 and abs(slope) > 1e-3
        for row in found.tornado(0.2).frame.head(4).itertuples():
            if row.value < 0.8:
                assert row.higher == pytest.approx(after(row, row.value + 0.2), abs=1e-10)
    assert zeros > 5


def test_a_flip_is_where_the_decision_tips():
    flipped = 0
    for net, target, evidence, _ in cases(60):
        found = bv.explain.sensitivity(net, target, evidence)
        best = oracle.posterior(net, [target], evidence).argmax()
        for threshold in (None, 0.45):
            rows = found.flips(threshold).frame
            assert rows["change"].abs().is_monotonic_increasing
            for row in rows.head(3).itertuples():
                moved = with_cell(net, *place(net, row), row.needed)
                chances = oracle.posterior(moved, [target], evidence)
                assert chances[best] == pytest.approx(threshold or np.delete(chances, best).max())
                flipped += 1
    assert flipped > 50


@pytest.mark.parametrize("states", [(False, True), (1, 0)])
def test_a_noisy_ors_parameters_are_its_strengths_and_leak(states):
    def make(strength=0.3, leak=0.05):
        causes = [oracle.binary(f"c{i}", 0.1 * (i + 1)) for i in range(6)]
        strengths = {cause.name: 0.6 for cause in causes} | {"c2": strength}
        return bv.BayesNet([*causes, bv.NoisyOr("y", strengths, leak=leak, states=states)])

    found = bv.explain.sensitivity(make(), "c0", {"y": True}, state=1)
    rows = found.frame.query("variable == 'y' and state in ('True', '1')").set_index("given")
    assert len(rows) == 7
    for given, moved in [
        ("c2 = 1 alone", make(0.3 + 1e-7)),
        ("leak alone", make(leak=0.05 + 1e-7)),
    ]:
        slope = (moved.query("c0", {"y": True})[1] - found.probability) / 1e-7
        assert rows.loc[given, "derivative"] == pytest.approx(slope, rel=1e-4)


def test_slopes_survive_evidence_that_underflows():
    ones = [[0.9, 0.1]] * 500 + [[0.1, 0.9]] * 500
    children = [oracle.binary(f"c{i}", pair, "h") for i, pair in enumerate(ones)]
    net = bv.BayesNet([oracle.binary("h", 0.6), *children])
    rows = bv.explain.sensitivity(net, "h", {child.name: 1 for child in children}).frame
    assert rows.query("variable == 'h' and state == '1'")["derivative"].item() == pytest.approx(1)


def test_information_gain_is_mutual_information():
    net, evidence = bv.examples.asia(), {"dysp": "yes"}
    ranking = bv.explain.information_gain(net, "lung", evidence)
    assert set(ranking["variable"]) == set(net.variables) - {"lung", "dysp"}
    assert ranking["variable"][0] == "either"
    for row in ranking.frame.itertuples():
        joint = oracle.posterior(net, ["lung", row.variable], evidence)
        ratio = joint / np.outer(joint.sum(1), joint.sum(0))
        assert row.bits == pytest.approx(joint[joint > 0] @ np.log2(ratio[joint > 0]), abs=1e-12)


def test_impact_leaves_out_each_finding():
    net, evidence = bv.examples.asia(), {"smoke": "no", "xray": "yes"}
    first, second = bv.explain.impact(net, "lung", evidence, state="yes").frame.itertuples()
    assert (first.variable, second.variable) == ("smoke", "xray")
    assert second.without == pytest.approx(0.01)
    assert first.without == pytest.approx(net.query("lung", {"xray": "yes"})["yes"])
    assert first.change < 0 < second.log_odds


def test_conflicts_single_out_the_odd_finding():
    children = [oracle.binary(name, [0.1, 0.9], "h") for name in "abc"]
    net = bv.BayesNet([oracle.binary("h", 0.5), *children, oracle.binary("same", [0, 1], "a")])
    rows = bv.explain.conflicts(net, {"a": 1, "b": 1, "c": 0}).frame
    assert rows["variable"][0] == "c"
    assert rows["conflict"][0] == pytest.approx(math.log(0.5 / (0.045 / 0.41)))
    rows = bv.explain.conflicts(net, {"b": 1, "a": 1, "same": 0}).frame
    assert rows["conflict"].tolist()[:2] == [math.inf] * 2
    assert math.isnan(rows["conflict"][2])
    with pytest.raises(bv.DataError, match="no findings"):
        bv.explain.conflicts(net, {})


def test_plots_name_their_bars():
    net, evidence = bv.examples.asia(), {"xray": "yes"}
    tornado = bv.explain.sensitivity(net, "lung", evidence).plot(5)
    assert tornado.get_yticklabels()[0].get_text().startswith("P(")
    assert len(tornado.patches) == 10
    bars = bv.explain.impact(net, "lung", evidence).plot()
    assert [label.get_text() for label in bars.get_yticklabels()] == ["xray = yes"]


@pytest.mark.parametrize("explain", [bv.explain.impact, bv.explain.information_gain])
def test_a_target_without_states_is_named(explain):
    net = bv.BayesNet([bv.Gaussian("x"), bv.Gaussian("y", weights={"x": 1})])
    with pytest.raises(bv.ModelError, match="'x' is continuous"):
        explain(net, "x", {"y": 1.0})
    with pytest.raises(bv.ModelError, match="not dict"):
        explain({"x": [1]}, "x", {"y": 1.0})
