from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest

import bayesuvius as bv
from bayesuvius import _core

BY_SCORE = ["auto", "hc", "tabu", "annealing", "genetic", "ges", "order", "exact"]
BY_TESTS = ["pc", "gs", "iamb", "fast_iamb", "inter_iamb", "mmpc", "hiton", "hpc"]
HYBRID = ["mmhc", "h2pc", "rsmax2"]
EVERY = [*BY_SCORE, *BY_TESTS, *HYBRID, "chow_liu", "aracne"]
KINDS = ["discrete", "continuous", "mixed"]
TRUTH = bv.Graph([("a", "c"), ("b", "c"), ("c", "d"), ("d", "e")], nodes=["f"])


def adjacencies(graph):
    return set(map(frozenset, graph.edges + graph.undirected_edges))


def random_table(seed, kind, size=5, rows=300):
    """Dense, with weak and strong edges, so that greedy searches are often wrong."""
    rng = np.random.default_rng(seed)
    slopes = np.triu(rng.normal(size=(size, size)) * (rng.random((size, size)) < 3 / size), 1)
    data = pd.DataFrame(rng.normal(size=(rows, size)) @ np.linalg.inv(np.eye(size) - slopes))
    for name in range({"discrete": size, "continuous": 0, "mixed": size // 2}[kind]):
        data[name] = pd.qcut(data[name], 2 + name % 3, labels=False)
    return data[rng.permutation(size)]


def family_score(data, child, parents, score, **options):
    graph = bv.Graph([(parent, child) for parent in parents], nodes=list(data))
    if data[child].dtype.kind == "i" and any(data[p].dtype.kind == "f" for p in parents):
        return -np.inf
    return bv.score(graph, data, score, by_node=True, **options)[child]


@pytest.mark.parametrize(("method", "kind"), list(product([*BY_SCORE, *BY_TESTS, *HYBRID], KINDS)))
def test_a_clear_structure_is_found(simulate, method, kind):
    options = {} if method in BY_SCORE else {"alpha": 0.001}
    options |= {"restarts": 8} if method == "order" else {}
    found = bv.learn_structure(simulate(kind, 4000), method=method, bins=None, **options)
    assert found.nodes == tuple("abcdef")
    if method in ("hc", *HYBRID):
        assert adjacencies(found) >= adjacencies(TRUTH)
    else:
        assert found == TRUTH


@pytest.mark.parametrize("method", ["hc", "tabu"])
def test_restarts_lose_nothing_and_leave_some_local_peaks(method):
    gains = []
    for seed in range(12):
        data = random_table(seed, "continuous", size=12)
        first, later = (
            bv.learn_structure(data, method=method, score="bic", sparsity=0, restarts=count)
            for count in (0, 30)
        )
        gains.append(bv.score(later, data, "bic") - bv.score(first, data, "bic"))
    assert min(gains) > -1e-6
    assert max(gains) > 1


@pytest.mark.parametrize("method", BY_TESTS)
def test_an_oracle_gives_the_true_class(method):
    for seed in range(25):
        truth = bv.examples.random_network(12, max_parents=3, seed=seed).graph
        order = np.random.default_rng(seed).permutation(truth.nodes).tolist()
        oracle = bv.Graph(truth.edges, nodes=order)
        assert bv.learn_structure(oracle, method=method) == truth.cpdag()


@pytest.mark.parametrize(
    ("kind", "score"),
    [*product(KINDS, ["bic"]), ("discrete", "bdeu"), ("continuous", "bge"), ("discrete", "aic")],
)
def test_exact_search_matches_enumeration(kind, score):
    data = random_table(len(kind + score), kind)
    families = {
        (child, parents): family_score(data, child, parents, score)
        for child in data
        for size in range(5)
        for parents in map(frozenset, combinations(set(data) - {child}, size))
    }

    def best(child, earlier, most):
        fitting = (p for c, p in families if c == child and p <= set(earlier) and len(p) <= most)
        return max(families[child, parents] for parents in fitting)

    for most in (1, 4):
        orders = permutations(data)
        top = max(sum(best(c, o[:i], most) for i, c in enumerate(o)) for o in orders)
        found = bv.learn_structure(data, method="exact", score=score, max_parents=most, bins=None)
        assert bv.score(found, data, score) == pytest.approx(top, abs=1e-7)


def test_no_search_beats_the_exact_one():
    for seed, kind in product(range(4), KINDS[:2]):
        data = random_table(seed, kind, size=12)
        scores = {
            method: bv.score(bv.learn_structure(data, method=method, score="bic"), data)
            for method in BY_SCORE
        }
        assert scores["exact"] == pytest.approx(max(scores.values()), abs=1e-7)
        assert min(scores["tabu"], scores["annealing"]) >= scores["hc"] - 1e-7


@pytest.mark.parametrize(
    ("kind", "score"), [*product(KINDS, ["bic"]), ("discrete", "bdeu"), ("continuous", "bge")]
)
@pytest.mark.parametrize("marked", ["", "weights", "interventions"])
def test_hill_climbing_ends_at_a_peak(kind, score, marked):
    data, rng = random_table(3, kind, size=6, rows=1100), np.random.default_rng(0)
    marks = {"weights": rng.random(1100) * 2, "interventions": {4: rng.random(1100) < 0.4}}
    options = {marked: marks[marked]} if marked else {}
    # With a total order there is one DAG in the class.
    tiers = [[name] for name in range(6)]
    found = bv.learn_structure(data, method="hc", score=score, tiers=tiers, bins=None, **options)
    assert found.edges
    for child in range(1, 6):
        parents = set(found.parents(child))
        own = family_score(data, child, parents, score, **options)
        for other in range(child):
            assert family_score(data, child, parents ^ {other}, score, **options) <= own + 1e-7


def test_trees_and_climbs_match_bnlearn(bnlearn):
    data = bnlearn["discrete"]
    tree = bv.learn_structure(data, method="chow_liu")
    assert adjacencies(tree) == set(map(frozenset, bnlearn["chow_liu"]))
    assert not tree.edges
    assert (
        bv.score(bv.learn_structure(data, method="tabu", score="bic"), data) >= bnlearn["hc"] - 1e-8
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_tree_is_the_best_that_the_constraints_allow(seed):
    import networkx as nx

    data, rng = random_table(seed, "continuous", size=9), np.random.default_rng(seed)
    forbidden = [pair for pair in permutations(range(9), 2) if rng.random() < 0.3]
    information = -np.log1p(-(data.corr() ** 2) + np.eye(9)) / 2
    allowed = nx.DiGraph()
    for a, b in set(permutations(range(9), 2)) - set(forbidden):
        allowed.add_edge(a, b, weight=information[a][b])
    found = bv.learn_structure(data, method="chow_liu", forbidden=forbidden).to_dag()
    assert all(len(found.parents(node)) <= 1 for node in found)
    expected = nx.maximum_branching(allowed).size("weight")
    assert sum(information[a][b] for a, b in found.edges) == pytest.approx(expected)


def test_aracne_drops_the_weakest_side_of_each_triangle(simulate):
    assert bv.learn_structure(simulate("continuous"), method="aracne", alpha=0.001) == TRUTH


@pytest.mark.parametrize("method", EVERY)
def test_constraints_bind_every_method(method):
    for seed in range(6):
        data, rng = random_table(seed, KINDS[seed % 2], size=7), np.random.default_rng(seed)
        order = rng.permutation(7).tolist()
        required = [(order[0], order[3]), (order[3], order[5])]
        forbidden = [
            p for p in permutations(range(7), 2) if rng.random() < 0.3 and p not in required
        ]
        tiers = [order[:2], order[3:6]]
        limit = {} if method in (*BY_TESTS, "aracne") else {"max_parents": 2}
        knowledge = {"required": required, "forbidden": forbidden, "tiers": tiers, **limit}
        found = bv.learn_structure(data, method=method, **knowledge)
        possible = {
            *found.edges,
            *found.undirected_edges,
            *(e[::-1] for e in found.undirected_edges),
        }
        assert set(required) <= set(found.edges)
        assert not possible & {*forbidden, *product(tiers[1], tiers[0])}
        assert found.orient() == found
        assert not limit or max(len(found.to_dag().parents(node)) for node in found) <= 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "also forbidden"),
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("a", "b")], "tiers": ["b", "a"]}, "later tier"),
        ({"required": [("a", "c"), ("b", "c")], "max_parents": 1}, "2 required parents"),
        ({"required": [("a", "c"), ("b", "c")], "method": "chow_liu"}, "a tree allows one"),
        ({"required": [("d", "a")], "bins": None}, "continuous parent"),
        ({"required": ("a", "b")}, "pairs"),
        ({"forbidden": [("a", "z")]}, "no variable 'z'"),
        ({"tiers": [["a"], ["a"]]}, "two tiers"),
        ({"method": "pc", "max_parents": 2}, "does not take 'max_parents'"),
        ({"method": "hc", "alpha": 0.1}, "does not take 'alpha'"),
        ({"method": "pc", "alpha": 5}, "below 1"),
        ({"method": "taboo"}, "Did you mean 'tabu'"),
        ({"max_parent": 2}, "Did you mean 'max_parents'"),
    ],
)
def test_contradictions_and_useless_options_are_refused(simulate, options, message):
    with pytest.raises(bv.ModelError, match=message):
        bv.learn_structure(simulate("mixed", 100), **options)


def test_knowledge_invents_no_collider():
    noise = np.random.default_rng(0).normal(size=(800, 3))
    data = pd.DataFrame(noise.cumsum(axis=1), columns=list("ABC"))
    found = bv.learn_structure(data, method="pc", forbidden=[("A", "C"), ("C", "A")])
    assert found == bv.Graph(undirected=[("A", "B"), ("B", "C")])


@pytest.mark.parametrize("method", EVERY)
def test_results_follow_neither_threads_nor_instruction_sets(method):
    data, found = random_table(0, "discrete", size=17, rows=700), []
    limit = {"max_parents": 2} if method == "exact" else {}
    try:
        for threads, level in zip((1, 4, 2), _core.simd_levels()[::-1], strict=False):
            bv.configure(threads=threads)
            _core.set_simd(level)
            found.append(bv.learn_structure(data, method=method, **limit))
    finally:
        _core.set_simd(_core.simd_levels()[0])
    assert len(set(found)) == 1


def test_a_symmetric_pair_has_no_direction():
    data = {"x": [0] * 50 + [1] * 50, "y": [0] * 40 + [1] * 10 + [0] * 10 + [1] * 40}
    found = bv.learn_structure(data, method="hc")
    assert (found.undirected_edges, found.to_dag().edges) == ((("x", "y"),), (("x", "y"),))


@pytest.mark.parametrize("method", [m for m in BY_SCORE if m != "hc"] + ["chow_liu"])
def test_interventions_reveal_directions(method):
    rng = np.random.default_rng(0)
    noise, was_set = rng.normal(size=(3000, 3)), rng.random(3000) < 0.3
    middle = np.where(was_set, noise[:, 1], noise[:, 0] + noise[:, 1])
    data = {"z": middle + noise[:, 2], "y": middle, "x": noise[:, 0]}
    found = bv.learn_structure(data, method=method, interventions={"y": was_set})
    assert found == bv.Graph([("x", "y"), ("y", "z")])


@pytest.mark.parametrize("kind", KINDS)
def test_gaps_cost_no_rows(simulate, kind):
    data, rng = simulate(kind, 3000), np.random.default_rng(0)
    gappy = data.mask(np.arange(6) == rng.integers(6, size=(3000, 1)))
    assert gappy.dropna().empty
    assert bv.learn_structure(gappy, bins=None) == TRUTH


@pytest.mark.parametrize("method", EVERY)
def test_degenerate_tables_give_a_graph(method):
    data = random_table(0, "continuous", size=3, rows=40)
    data = data.assign(copy=data[0], total=data[0] + data[1], constant="k")
    for table in (data, data.head(3), data[[0]], (data[[0, 1, "copy"]] > 0).head(1)):
        found = bv.learn_structure(table, method=method)
        assert found.to_dag().nodes == tuple(table)
        assert not any("constant" in pair for pair in adjacencies(found))


@pytest.mark.parametrize("method", EVERY)
def test_a_time_limit_returns_a_graph_that_obeys(method):
    data = random_table(0, "discrete", size=30)
    found = bv.learn_structure(data, method=method, time_limit=1e-4, required=[(3, 1)])
    assert (3, 1) in found.to_dag().edges


def test_alarm_is_nearly_recovered(network):
    net = network("alarm")
    errors = [bv.shd(bv.learn_structure(net.sample(5000, seed=s)), net.graph) for s in range(5)]
    assert np.mean(errors) <= 6
