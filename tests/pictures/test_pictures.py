import re
import shutil
import subprocess
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest

import bayesuvius as bv
from bayesuvius.pictures import layout, scene

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = ["<script>x</script>", 'a"b\\N', "&amp; $x$", "é\x07\n", "名前"]


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


@pytest.mark.parametrize("seed", range(15))
def test_boxes_never_overlap_and_edges_pass_behind_none(seed):
    net = bv.examples.random_network(25, max_parents=3, seed=seed)
    number = net.variables.index
    sizes = [(30 + 17 * (i % 7), 28 + 14 * (i % 4)) for i in range(25)]
    edges = [
        (number(a), number(b))[:: 1 if i % 9 else -1] for i, (a, b) in enumerate(net.graph.edges)
    ]
    centres, routes = layout.arrange(sizes, edges)
    boxes = [
        (x - w / 2, x + w / 2, y - h / 2, y + h / 2)
        for (x, y), (w, h) in zip(centres, sizes, strict=True)
    ]

    def meet(a, b):
        return max(a[0], b[0]) < min(a[1], b[1]) and max(a[2], b[2]) < min(a[3], b[3]) - 1e-9

    assert not any(meet(*pair) for pair in combinations(boxes, 2))
    for (tail, head), route in zip(edges, routes, strict=True):
        for box, (x, y) in ((boxes[tail], route[0]), (boxes[head], route[-1])):
            assert box[0] < x < box[1]
            assert min(abs(y - box[2]), abs(y - box[3])) < 1e-9
        for (x, y), (next_x, next_y) in pairwise(route):
            swept = min(x, next_x) - 1, max(x, next_x) + 1, min(y, next_y), max(y, next_y)
            assert not any(meet(swept, box) for box in boxes)


def test_posteriors_are_shown_and_the_evidence_is_marked():
    net = bv.examples.asia()
    svg = net.draw({"xray": "yes", "dysp": "yes"}, do={"bronc": "no"}).svg
    shown, expected = (
        texts(svg),
        net.query("lung", {"xray": "yes", "dysp": "yes"}, do={"bronc": "no"}),
    )
    assert shown[shown.index("lung") + 1 :][:2] == [
        expected.states()[0],
        f"{expected.values[0]:.1%}",
    ]
    # Each colour stands once more, in the key.
    assert (svg.count(scene.OBSERVED), svg.count(scene.SET)) == (3, 2)
    assert svg.count('class="edge"') == len(net.graph.edges) - 1
    assert sorted(texts(net._repr_svg_())) == sorted(net.variables)


def test_names_stay_text(tmp_path):
    net = bv.BayesNet([bv.Table(name, AWKWARD, [0.2] * 5) for name in AWKWARD])
    expected = [name if name.isprintable() else repr(name) for name in AWKWARD]
    assert set(expected) <= set(texts(net.draw({}).svg))
    for table in (net[AWKWARD[0]], net.query(AWKWARD[0])):
        cells = [cell.text for cell in ElementTree.fromstring(table._repr_html_()).iter()]
        assert set(expected) <= set(cells)
    assert r'label="a\"b\\N"' in net.draw().dot
    if shutil.which("dot"):
        net.draw().save(tmp_path / "net.dot")
        drawn = subprocess.run(["dot", "-Tsvg", tmp_path / "net.dot"], capture_output=True)
        assert texts(drawn.stdout) == expected


def test_kinds_of_edge_and_differences():
    graph = bv.Graph.parse("z -> x -> y; x <-> y; u [latent]; u -> z; a -- z")
    assert re.findall(r"\[dir=(\w+)", graph.draw().dot) == ["forward"] * 3 + ["none", "both"]
    svg = graph.draw(against=bv.Graph.parse("x -> z; x -> y; q -> y; z -- a")).svg
    colours = re.findall(r'class="edge"[^>]*stroke="(#\w+)"', svg)
    assert sorted(colours) == sorted([scene.ADDED, scene.INK] * 2 + [scene.REMOVED, scene.TURNED])
    assert sorted(texts(graph.draw(nodes=["x", "y"]).svg)) == ["x", "y"]


def test_other_subjects():
    plan = bv.examples.asia().plan()
    assert plan.draw().size == 2 * len(plan.cliques) - 1
    tree = bv.reliability.FaultTree({"top": "a & (b | c)"}, {"a": 0.1, "b": 0.2, "c": 0.3})
    assert {"top", "AND", "OR", "0.2"} <= set(texts(tree._repr_svg_()))
    assert bv.FactorGraph(bv.examples.sprinkler().factors).draw().size == 4 + 4 + 8
    assert "2 ± 3" in texts(bv.BayesNet([bv.Gaussian("x", 2.0, variance=9.0)]).draw({}).svg)
    assert texts(bv.Graph().draw().svg) == []
    with pytest.raises(bv.ModelError, match="int cannot be drawn"):
        bv.draw(3)


def test_a_large_model_is_not_drawn_unasked(tmp_path):
    net = bv.examples.chain(6000)
    assert net._repr_svg_() is None
    (path := tmp_path / "old.svg").write_text("old")
    with pytest.raises(bv.ModelError, match="nodes="):
        net.draw().save(path)
    assert path.read_text() == "old"
    with pytest.raises(bv.ModelError, match=r"\.svg, \.dot"):
        net.draw().save(tmp_path / "net.png")


def test_decisions_and_utilities_have_shapes_of_their_own():
    nodes = [bv.decision.Decision("d", [0, 1]), bv.decision.Utility("u", [0, 1], ["d"])]
    dot = bv.decision.InfluenceDiagram(nodes).draw().dot
    assert (dot.count("box"), dot.count("hexagon")) == (1, 1)


def test_an_edge_is_as_wide_as_it_is_strong():
    strengths = bv.bootstrap(bv.examples.asia().sample(200, seed=0), 20)
    widths = re.findall(r"penwidth=\"?([\d.]+)", strengths.draw(threshold=0.3).dot)
    graph = strengths.consensus(0.3)
    expected = [0.4 + 3.6 * strengths[edge] for edge in graph.edges + graph.undirected_edges]
    assert list(map(float, widths)) == pytest.approx(expected, abs=0.06)


def test_a_learned_network_does_not_differ_from_itself():
    net = bv.BayesNet(bv.examples.drug_test().nodes, undirected=[("user", "test")])
    assert bv.draw(net, against=net).dot == bv.draw(net).dot
    assert bv.draw(net.graph, against=net).dot != bv.draw(net.graph).dot
