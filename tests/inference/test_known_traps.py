"""Small inputs that other libraries get wrong."""

import math
import pickle

import pytest

import bayesuvius as bv
from oracle import binary


def test_equal_factors_both_count():
    net = bv.BayesNet(
        [binary("D", 0.02), binary("A", [0.1, 0.9], "D"), binary("B", [0.1, 0.9], "D")]
    )
    assert net.query("D", {"A": 1, "B": 1})[1] == pytest.approx(0.623077, abs=1e-6)
    factor = bv.Factor({"x": [0, 1]}, [1, 3])
    assert bv.FactorGraph([factor, factor]).query("x")[1] == pytest.approx(0.9)


@pytest.mark.parametrize("c", [binary("C", [0.2, 0.7], "B"), binary("C", 0.2)])
def test_impossible_evidence_is_named_even_far_from_the_target(c):
    net = bv.BayesNet([binary("A", 0.3), binary("B", [0, 1], "A"), c, binary("D", 0.5)])
    with pytest.raises(bv.ImpossibleEvidence, match="A=0, B=1 cannot") as caught:
        net.query("C", {"A": 0, "D": 1, "B": 1})
    assert caught.value.variables == ("A", "B")
    assert net.log_evidence({"A": 0, "B": 1}) == -math.inf


def test_a_contradiction_that_no_single_table_shows_is_found():
    pairs = ["ab", "bc", "ac"]
    differ = [binary(pair, [0, 1, 1, 0], *pair) for pair in pairs]
    net = bv.BayesNet([*(binary(name, 0.5) for name in "abcz"), *differ])
    for do in (None, {"z": 1}):
        with pytest.raises(bv.ImpossibleEvidence, match="ab=1, bc=1, ac=1"):
            net.query("z", dict.fromkeys(pairs, 1), do=do)


@pytest.mark.parametrize("kinds", [[0, 1] * 200, [0] * 200 + [1] * 200])
def test_many_findings_do_not_underflow(kinds):
    tables = [[0.01, 0.02], [0.02, 0.01]]
    children = [binary(f"c{index}", tables[kind], "H") for index, kind in enumerate(kinds)]
    net, evidence = bv.BayesNet([binary("H", 0.3), *children]), {c.name: 1 for c in children}
    assert net.query("H", evidence)[1] == pytest.approx(0.3, abs=1e-12)
    assert net.marginals(evidence)["H"][1] == pytest.approx(0.3, abs=1e-12)
    assert net.log_evidence(evidence) == pytest.approx(-1703.438638, abs=1e-6)


def test_opposed_findings_cancel_along_a_deterministic_chain():
    steps = [binary(f"h{n}", [0, 1], f"h{n - 1}") for n in range(1, 800)]
    sensors = [binary(f"s{n}", [0.1, 0.9], f"h{n}") for n in range(800)]
    net = bv.BayesNet([binary("h0", 0.5), *steps, *sensors])
    marginals = net.marginals({f"s{n}": int(n < 400) for n in range(800)})
    assert [marginals[f"h{n}"][1] for n in range(800)] == pytest.approx([0.5] * 800, abs=1e-10)


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e200, 1e307])
def test_the_scale_of_weights_does_not_matter(scale):
    factor = bv.Factor({"x": [0, 1]}, [scale, 3 * scale])
    graph = bv.FactorGraph([factor] * 3)
    assert graph.query("x")[1] == pytest.approx(27 / 28)
    assert graph.log_partition() == pytest.approx(math.log(28) + 3 * math.log(scale))
    net = bv.BayesNet([binary("x", 0.5)])
    assert net.query("x", {"x": bv.Likelihood([scale, 3 * scale])})[1] == pytest.approx(0.75)


def test_marginals_build_no_joint():
    net = bv.BayesNet([binary("H", 0.3), *(binary(f"c{n}", [0.2, 0.9], "H") for n in range(70))])
    marginals = net.marginals({"c0": 1})
    assert [marginals[f"c{n}"][1] for n in range(1, 70)] == pytest.approx([0.660976] * 69, abs=1e-6)


def test_soft_evidence_leaves_nothing_behind():
    net = bv.BayesNet([binary("A", 0.3), binary("B", [0.2, 0.9], "A")])
    assert net.query("A", {"B": bv.Likelihood({0: 0.2, 1: 0.8})})[1] == pytest.approx(
        0.497758, abs=1e-6
    )
    assert net.query("A")[1] == pytest.approx(0.3)


def test_a_label_is_never_an_index():
    k = bv.Table("K", [1, 2, 3], [0.2, 0.3, 0.5])
    net = bv.BayesNet(
        [k, bv.Table("Y", [0, 1], [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]], parents=["K"])]
    )
    for copy in (net, pickle.loads(pickle.dumps(net))):
        assert copy.query("Y", {"K": 1})[1] == pytest.approx(0.1)
    with pytest.raises(bv.NotFound, match="1, 2, 3"):
        net.query("Y", {"K": 0})


@pytest.mark.parametrize(
    "weights", [[-1, 2], [math.nan, 1], [math.inf, 1], ["a", "b"], {0: -1, 1: 2}]
)
def test_bad_likelihoods_are_refused(weights):
    with pytest.raises(bv.DataError, match="likelihood"):
        bv.Likelihood(weights)


@pytest.mark.parametrize("weights", [[1], [1, 2, 3], {0: 1}, {0: 1, "0": 2}])
def test_a_likelihood_needs_each_state_once(weights):
    with pytest.raises(bv.DataError, match="likelihood of 'A'"):
        bv.BayesNet([binary("A", 0.3)]).query("A", {"A": bv.Likelihood(weights)})


def test_evidence_survives_an_intervention():
    y = binary("Y", [0.1, 0.3, 0.2, 0.5, 0.4, 0.8, 0.6, 0.9], "X", "Z", "W")
    net = bv.BayesNet([binary("Z", 0.4), binary("X", [0.2, 0.7], "Z"), binary("W", 0.5), y])
    assert net.query("Y", {"W": 1}, do={"X": 1})[1] == pytest.approx(0.84)
    with pytest.raises(bv.ImpossibleEvidence, match="X=0 cannot occur under do"):
        net.query("Y", {"X": 0}, do={"X": 1})


def test_a_model_with_no_variables_has_its_constants_as_its_total():
    model = bv.FactorGraph([bv.Factor({}, 2.0), bv.Factor({}, 3.0)])
    assert model.log_partition() == pytest.approx(math.log(6))
    assert model.marginals() == model.mpe() == {}


def test_names_and_states_that_share_a_hash_are_told_apart():
    assert hash(-1) == hash(-2)
    net = bv.BayesNet(
        [
            bv.Table(-1, [-1, -2], [0.3, 0.7]),
            bv.Table(-2, [-2, -1], [[0.9, 0.1], [0.2, 0.8]], [-1]),
        ]
    )
    chances = {(-1, -1): 0.3, (-1, -2): 0.7, (-2, -2): 0.41, (-2, -1): 0.59}
    for (name, state), chance in chances.items():
        assert math.exp(net.log_evidence({name: state})) == pytest.approx(chance)
    lone = bv.BayesNet([bv.Table(-1, [-1, 0], [0.3, 0.7])])
    for evidence in ({-2: -1}, {-1: -2}):
        with pytest.raises(bv.NotFound):
            lone.log_evidence(evidence)
