import itertools
import math
import pickle

import numpy as np
import pytest

import bayesuvius as bv
from bayesuvius.decision import Decision, InfluenceDiagram, Utility


def picnic():
    return InfluenceDiagram(
        [
            bv.Table("weather", ["dry", "wet"], [0.7, 0.3]),
            Decision("plan", ["go", "cover"]),
            Utility(
                "joy",
                {("go", "dry"): 100, ("go", "wet"): 0, ("cover", "wet"): 60, ("cover", "dry"): 80},
                ["plan", "weather"],
            ),
        ]
    )


def wildcatter():
    results = ["closed", "open", "diffuse", "none"]
    soundings = [[[0.1, 0.3, 0.6, 0], [0.3, 0.4, 0.3, 0], [0.5, 0.4, 0.1, 0]], [[0, 0, 0, 1]] * 3]
    return InfluenceDiagram(
        [
            Decision("drill", ["yes", "no"], ["result"]),
            bv.Table("oil", ["dry", "wet", "soaking"], [0.5, 0.3, 0.2]),
            bv.Table("result", results, soundings, ["test", "oil"]),
            Decision("test", ["yes", "no"]),
            Utility("cost", [-10, 0], "test"),
            Utility("gain", [[-70, 50, 200], [0, 0, 0]], ["drill", "oil"]),
        ]
    )


def random_diagram(rng, kinds):
    sizes, nodes = {}, []

    def some(most):
        return [
            list(sizes)[index] for index in rng.permutation(len(sizes))[: rng.integers(most + 1)]
        ]

    for index, kind in enumerate(kinds):
        name, parents = f"{kind}{index}", some(1 if kind == "d" else 3)
        size = 2 if kind == "d" else int(rng.choice([1, 2, 2, 2, 3]))
        cells = rng.random([sizes[p] for p in parents] + [size])
        cells *= (rng.random(cells.shape) > 0.3) | (cells == cells.max(axis=-1, keepdims=True))
        table = bv.Table(name, range(size), cells / cells.sum(axis=-1, keepdims=True), parents)
        nodes.append(Decision(name, range(size), parents) if kind == "d" else table)
        sizes[name] = size
    for index, parents in enumerate(
        [some(3), some(3), [*some(0), nodes[-1].name], list(sizes)[-3:]]
    ):
        nodes.append(Utility(f"u{index}", rng.normal(size=[sizes[p] for p in parents]), parents))
    return InfluenceDiagram(nodes)


class Worlds:
    """Every joint state, with its utility and its probability if the decisions are given."""

    def __init__(self, diagram, evidence):
        self.sizes = {name: len(diagram.states(name)) for name in diagram.variables}
        self.states = dict(
            zip(
                self.sizes,
                np.indices(self.sizes.values()).reshape(len(self.sizes), -1),
                strict=True,
            )
        )
        self.chance = math.prod(
            self.look(n.values, [*n.parents, n.name])
            for n in diagram.nodes
            if isinstance(n, bv.Node)
        )
        self.chance = self.chance * math.prod(
            self.states[name] == x for name, x in evidence.items()
        )
        self.utility = sum(
            self.look(diagram[name].values, diagram[name].parents) for name in diagram.utilities
        )

    def look(self, table, names):
        return table[tuple(self.states[name] for name in names)]

    def moments(self, rules):
        weights = self.chance * math.prod(self.look(table, names) for table, names in rules)
        mean = np.average(self.utility, weights=weights)
        return mean, np.average((self.utility - mean) ** 2, weights=weights) ** 0.5

    def rules(self, name, known):
        shape = [self.sizes[other] for other in known]
        for choices in itertools.product(range(2), repeat=math.prod(shape)):
            yield np.eye(2)[np.reshape(choices, shape).astype(int)], [*known, name]


@pytest.mark.parametrize("seed", range(60))
def test_the_solution_is_the_best_of_all_policies(seed):
    rng = np.random.default_rng(seed)
    diagram = random_diagram(rng, ["ccdcdc", "cdcdcc", "ccccccdcc", "cdddc"][seed % 4])
    evidence = {"c0": int(diagram["c0"].values.argmax())} if seed % 3 == 0 else {}
    worlds, known, options = Worlds(diagram, evidence), [], []
    # Earlier actions follow from what was seen, so a policy need not look at them.
    for name in diagram.decisions:
        known += [p for p in diagram[name].parents if p not in known and p not in diagram.decisions]
        options.append(list(worlds.rules(name, known.copy())))
    solution = diagram.solve(evidence)
    best = max(worlds.moments(rules)[0] for rules in itertools.product(*options))
    mean, deviation = worlds.moments(
        [(np.eye(2)[r.choices], [*r.parents, r.name]) for r in solution.policy.values()]
    )
    assert (solution.expected_utility, mean) == pytest.approx((best, best))
    assert solution.standard_deviation == pytest.approx(deviation, abs=1e-9)
    policy = {
        name: bv.Table(
            name,
            [0, 1],
            rng.dirichlet([1, 1], [worlds.sizes[p] for p in diagram[name].parents]),
            list(diagram[name].parents),
        )
        for name in diagram.decisions
    }
    expected = worlds.moments(
        [(node.values, [*node.parents, name]) for name, node in policy.items()]
    )
    assert diagram.evaluate(policy, evidence) == pytest.approx(expected, abs=1e-9)


def test_the_value_of_information():
    diagram = picnic()
    assert diagram.solve().expected_utility == pytest.approx(74)
    assert diagram.solve().policy["plan"][()] == "cover"
    assert diagram.solve({"weather": "dry"}).policy["plan"][()] == "go"
    assert diagram.value_of_information("weather") == pytest.approx(88 - 74)
    forecast = bv.Table("forecast", ["fine", "bad"], [[0.9, 0.1], [0.2, 0.8]], "weather")
    assert diagram.value_of_information(forecast) == pytest.approx(
        0.63 * 100 + 0.07 * 80 + 0.24 * 60 - 74
    )
    assert diagram.evaluate({"plan": "go"}) == pytest.approx((70, 2100**0.5))


def test_the_oil_wildcatter():
    diagram = wildcatter()
    solution = pickle.loads(pickle.dumps(diagram.solve()))
    assert diagram.decisions == ("test", "drill")
    assert solution.expected_utility == pytest.approx(22.5)
    assert solution.policy["drill"][{"result": "none", "test": "no"}] == "yes"
    table = solution.table("drill")
    assert table[["result", "drill"]].to_numpy().tolist() == [
        ["closed", "yes"],
        ["open", "yes"],
        ["diffuse", "no"],
    ]
    assert table["probability"].tolist() == pytest.approx([0.24, 0.35, 0.41])
    assert "diffuse  yes   ->  no" in repr(solution)
    rule = {"closed": "yes", "open": "yes", "diffuse": "no"}
    assert diagram.evaluate({"test": "yes", "drill": rule}).expected_utility == pytest.approx(22.5)
    assert diagram.evaluate(
        {"test": "no", "drill": lambda result: "yes"}
    ).expected_utility == pytest.approx(20)
    with pytest.raises(bv.ModelError, match="no action for result='none', which can occur"):
        diagram.evaluate({"test": "no", "drill": rule})
    assert diagram.value_of_information("oil", "drill") == pytest.approx(55 - 22.5)
    assert (
        pickle.loads(pickle.dumps(diagram))
        == diagram
        == InfluenceDiagram(diagram.nodes[::-1])
        != picnic()
    )


def test_a_large_offset_leaves_the_deviation_its_digits():
    diagram = InfluenceDiagram(
        [bv.Table("coin", [0, 1], [0.5, 0.5]), Utility("u", [1e12, 1e12 + 2], "coin")]
    )
    assert diagram.evaluate({}).standard_deviation == 1


@pytest.mark.parametrize("order", [sorted, list])
def test_many_findings_do_not_underflow(order):
    tables = order([[[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]] * 400)
    signs = [bv.Table(index, [0, 1], table, "weather") for index, table in enumerate(tables)]
    diagram = InfluenceDiagram([*picnic().nodes, *signs])
    assert diagram.solve(dict.fromkeys(range(800), 1)).expected_utility == pytest.approx(74)


def test_a_decision_on_a_large_network(network):
    net = network("hepar2")
    target, seen = "PBC", ["fatigue", "itching", "bilirubin"]
    payoff = np.array([[5, -1], [-4, 0]])
    diagram = InfluenceDiagram(
        [
            *net.nodes,
            Decision("treat", [True, False], seen),
            Utility("u", payoff, ["treat", target]),
        ]
    )
    expected = (net.query([*seen, target]).values @ payoff.T).max(axis=-1).sum()
    assert diagram.solve().expected_utility == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: wildcatter().value_of_information("result"), "cannot be known before 'test'"),
        (lambda: wildcatter().solve({"result": "open"}), "depends on one"),
        (lambda: picnic().solve({"weather": bv.Likelihood([0, 0])}), "probability zero"),
        (lambda: picnic().evaluate({}), "nothing for 'plan'"),
        (
            lambda: picnic().evaluate(
                {"plan": bv.Table("plan", ["go", "cover"], np.eye(2), "weather")}
            ),
            "not yet known",
        ),
        (
            lambda: InfluenceDiagram([*picnic().nodes, Decision("d", [0], "joy")]),
            "cannot be a parent",
        ),
        (lambda: InfluenceDiagram([*picnic().nodes, Utility("u", [1, 2, 3], "plan")]), "need .2,."),
        (
            lambda: InfluenceDiagram([*picnic().nodes, Utility("u", {"go": 1}, "plan")]),
            "plan='cover'",
        ),
        (lambda: InfluenceDiagram([Decision("a", [0], "b"), Decision("b", [0], "a")]), "cycle"),
        (lambda: Utility("u", [np.nan], "a"), "NaN"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(bv.Error, match=cause):
        make()


@pytest.mark.parametrize("parents", [{"a", "b"}, ["a", "a"], [["a"], "b"]])
def test_decisions_and_utilities_need_parents_in_an_order(parents):
    for kind in (Decision, Utility):
        with pytest.raises(bv.ModelError, match="the parents of 'd' must be"):
            kind("d", [0, 1], parents)
