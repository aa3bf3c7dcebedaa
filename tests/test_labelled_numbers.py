"""Series, frames and factors in any order give what plain arrays give in the right one."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesuvius as bv
from bayesuvius.decision import MDP, Decision, InfluenceDiagram, Utility
from bayesuvius.logic import BDD, Circuit, Gate, TableGate
from bayesuvius.temporal import HMM, Categorical, Gaussian, Kalman, MarkovChain, Poisson

STATES, ACTIONS = ["a", "b", "c"], ["go", "stay"]
MOVES = np.array([[0.5, 0.25, 0.25], [0.125, 0.125, 0.75], [0.375, 0.625, 0]])
START = np.array([0.125, 0.25, 0.625])
SEEN = np.array([[0.25, 0.75], [0.5, 0.5], [0.875, 0.125]])


def series(values, labels=STATES):
    return pd.Series(values, labels).iloc[np.roll(range(len(labels)), 1)]


def frame(values, rows=STATES, columns=STATES):
    return pd.DataFrame(values, rows, columns).iloc[np.roll(range(len(rows)), 1), ::-1]


def long(values, **axes):
    """A series with a level for each axis. The levels and the rows are both reversed."""
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.Series(np.ravel(values), index).reorder_levels(list(axes)[::-1]).iloc[::-1]


def factor(values, **axes):
    return bv.Factor({n: axes[n][::-1] for n in reversed(axes)}, np.flip(values).T)


def test_a_chain_follows_labels():
    plain = MarkovChain(MOVES, states=STATES, initial=START)
    for moves in (frame(MOVES), factor(MOVES, **{"from": STATES, "to": STATES})):
        assert MarkovChain(moves, states=iter(STATES), initial=series(START)) == plain
    own = MarkovChain(frame(MOVES))
    assert own.states == ("c", "a", "b")
    assert own.stationary().to_dict() == pytest.approx(plain.stationary().to_dict())
    assert plain.distribution(1, start=series(START)).values == pytest.approx(START @ MOVES)
    assert plain.distribution(0, start=pd.Series({"b": 1.0}))["b"] == 1
    assert plain.distribution(0, start=pd.Series(START)).values.tolist() == START.tolist()


def test_a_transition_with_labels_on_one_axis():
    for library in (pd, pl):
        columns = library.DataFrame(dict(zip(STATES, MOVES.T, strict=True)))
        assert MarkovChain(columns) == MarkovChain(MOVES, states=STATES)
        with pytest.raises(bv.ModelError, match="label both"):
            MarkovChain(columns, states=STATES[::-1])
        assert MarkovChain(library.DataFrame(MOVES)) == MarkovChain(MOVES)
    with pytest.raises(bv.ModelError, match="label both"):
        MarkovChain([series(row) for row in MOVES], states=STATES)
    assert MarkovChain(pd.DataFrame(MOVES)[[2, 0, 1]]) == MarkovChain(MOVES)


def test_an_hmm_follows_labels(tmp_path):
    means, variances = np.arange(6.0).reshape(3, 2), 1 + SEEN
    matrices, xy = [np.diag(row) + 0.25 for row in variances], ["x", "y"]
    wide = frame(means, columns=xy)[xy]
    pairs = [
        (Categorical(frame(SEEN, columns=xy), symbols=xy), Categorical(SEEN, symbols=xy)),
        (frame(SEEN, columns=xy), Categorical(SEEN[:, ::-1], symbols=xy[::-1])),
        (Gaussian(series([1, 2, 3]), series(START)[::-1]), Gaussian([1, 2, 3], START)),
        (Gaussian([1, 2, 3], series(START)), Gaussian([1, 2, 3], START)),
        (Gaussian(wide, frame(variances, columns=xy)), Gaussian(means, variances)),
        (Gaussian(wide, [frame(m, xy, xy) for m in matrices]), Gaussian(means, matrices)),
        (Poisson(series([1, 2, 3])), Poisson([1, 2, 3])),
    ]
    for labelled, plain in pairs:
        emission = pickle.loads(pickle.dumps(labelled))
        model = HMM(series(START), frame(MOVES), emission, states=STATES)
        assert model == HMM(START, MOVES, plain, states=STATES)
        model.save(tmp_path / "model.json")
        assert bv.load(tmp_path / "model.json") == model
    with pytest.raises(bv.FormatError, match="save the HMM"):
        labelled.save(tmp_path / "emission.json")
    assert labelled != Poisson(labelled.rates)


def test_log_likelihoods_follow_their_columns():
    model, logs = HMM(START, MOVES, states=STATES), np.log(MOVES[:2])
    expected, turned = model.filter(logs), pd.DataFrame(logs, columns=STATES).iloc[:, ::-1]
    for given in (
        turned,
        turned.to_dict("list"),
        turned.set_axis(["u", "v", "w"], axis=1).iloc[:, ::-1],
    ):
        assert model.filter(given) == pytest.approx(expected)
    assert model.filter([turned[STATES], turned])[1] == pytest.approx(expected)
    assert model.stream().update(turned.iloc[0]) == pytest.approx(expected[0])


def test_a_kalman_filter_lines_its_matrices_up():
    sensors, noise = ["x", "y"], MOVES @ MOVES.T
    plain = Kalman(
        transition=MOVES,
        observation=SEEN.T,
        transition_cov=noise,
        observation_cov=np.diag([1, 2]),
        initial_mean=START,
        initial_cov=2 * noise,
        control=[1, 2, 3],
    )
    labelled = Kalman(
        transition=frame(MOVES).loc[STATES],
        observation=frame(SEEN.T, sensors).loc[sensors],
        transition_cov=frame(noise),
        observation_cov=frame(np.diag([1, 2]), sensors, sensors),
        initial_mean=series(START),
        initial_cov=frame(2 * noise),
        control=series([1, 2, 3]),
    )
    assert labelled == plain
    readings = pd.DataFrame(SEEN, columns=sensors[::-1])
    for call in (
        lambda: labelled.filter(readings, controls=[0, 0, 0]),
        lambda: labelled.stream().update(readings.iloc[0]),
        lambda: plain.filter([readings[sensors], readings], controls=[[0, 0, 0]] * 2),
        lambda: HMM(START, MOVES, Poisson(readings[sensors])).filter(readings),
    ):
        with pytest.raises(bv.DataError, match="in the order 'x', 'y'"):
            call()


@pytest.mark.parametrize("kind", ["gaussian", "diagonal", "poisson", "kalman"])
def test_a_fit_keeps_the_order_of_its_columns_through_a_file(kind, tmp_path):
    rates = np.repeat([[3, 40], [9, 20]], 40, axis=0)
    data = pd.DataFrame(np.random.default_rng(0).poisson(rates), columns=["x", "y"])
    if kind == "kalman":
        matrices = ("transition", "observation", "transition_cov", "observation_cov", "initial_cov")
        start = Kalman(**dict.fromkeys(matrices, np.eye(2)), initial_mean=[3, 40])
        fitted = start.fit(data, tolerance=1e-4)
    else:
        fitted = HMM.learn([data, data], 2, emission=kind, restarts=1)
    fitted.save(tmp_path / "model.json")
    for model in (fitted, bv.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        assert model == fitted
        assert model.log_likelihood(data) == fitted.log_likelihood(data.to_numpy())
        with pytest.raises(bv.DataError, match="in the order 'x', 'y'"):
            model.log_likelihood(data[["y", "x"]])


def test_a_process_follows_labels():
    moves = np.stack([MOVES, MOVES[::-1]], axis=1)
    names = {"states": STATES, "actions": ACTIONS, "discount": 0.5}
    axes = {"state": STATES, "action": ACTIONS, "next state": STATES}
    plain, table = MDP(moves, SEEN, initial=START, **names), frame(SEEN, columns=ACTIONS)
    named = table.rename_axis(index="state", columns="action").T
    for transition, reward in product(
        (factor(moves, **axes), [frame(own, ACTIONS) for own in moves]), (table, named)
    ):
        assert MDP(transition, reward, initial=series(START), **names) == plain
    assert MDP(moves, series(START), **names) == MDP(moves, START, **names)
    assert MDP(factor(moves, **axes), table, discount=0.5).actions == ("stay", "go")
    choices = ["go", "go", "stay"]
    for labelled, policy in ((series(choices), choices), (table, SEEN)):
        assert plain.evaluate(labelled).values.tolist() == plain.evaluate(policy).values.tolist()
    assert plain.policy_gradient(table) == pytest.approx(plain.policy_gradient(SEEN))
    brief, steps = MDP(moves, SEEN, horizon=2, **names), [choices, choices[::-1]]
    by_step = pd.DataFrame(steps, columns=STATES)[["b", "c", "a"]]
    assert brief.evaluate(by_step).policy.tolist() == steps


def test_utilities_and_policies_follow_labels():
    def diagram(values, parents=("s", "act")):
        chance, act = bv.Table("s", STATES, START), Decision("act", ACTIONS, ["s"])
        return InfluenceDiagram([chance, act, Utility("u", values, list(parents))])

    assert diagram(series([1, 9], ACTIONS), ["act"]).solve().policy["act"]["a"] == "stay"
    assert diagram(pd.Series([1, 9]), ["act"])["u"].values.tolist() == [1, 9]
    axes = {"s": STATES, "act": ACTIONS}
    for values in (frame(SEEN, columns=ACTIONS), long(SEEN, **axes), factor(SEEN, **axes)):
        assert diagram(values)["u"].values.tolist() == SEEN.tolist()
    found = diagram(SEEN).evaluate({"act": series(["go", "go", "stay"])})
    assert found.expected_utility == pytest.approx(START @ [0.25, 0.5, 0.125])


def test_parameters_follow_the_labels_of_given():
    bits, cells = [0, 1], np.array([[1.0, 2.0], [3.0, 4.0]])
    roots = [bv.Table(name, bits, [0.5, 0.5]) for name in "pq"] + [bv.Gaussian("x")]
    wide = long(cells, p=bits, q=bits).unstack("p")
    for values in (long(cells, p=bits, q=bits), factor(cells, p=bits, q=bits), wide):
        net = bv.BayesNet([*roots, bv.Gaussian("y", values, {"x": values}, given=["p", "q"])])
        assert net["y"].intercept.tolist() == net["y"].weights["x"].tolist() == cells.tolist()
    scores, rows = MOVES[:2], [series(row) for row in MOVES[:2]]
    for values in (frame(scores, bits), rows, dict(enumerate(rows))):
        net = bv.BayesNet([*roots, bv.Softmax("y", STATES, {"x": values}, given="p")])
        assert net["y"].weights["x"].tolist() == scores.tolist()
    assert bv.Softmax("y", STATES, {"x": series(START)}).weights["x"].tolist() == START.tolist()


def test_labelled_rows_are_followed_wherever_they_stand():
    rows = (MOVES[0].tolist(), series(MOVES[1]), series(MOVES[2]))
    assert bv.Table("s", STATES, rows, ["p"]).values.tolist() == MOVES.tolist()
    assert bv.Table("s", STATES, [rows], ["p", "q"]).values[0].tolist() == MOVES.tolist()
    assert bv.Factor({"p": STATES, "s": STATES}, rows).values.tolist() == MOVES.tolist()


def test_logic_follows_labels():
    bits, truth = [0, 1], [[0, 1], [0, 0]]
    for table in (
        long(truth, p=bits, q=bits),
        factor(truth, p=bits, q=bits),
        frame(truth, bits, bits),
    ):
        assert BDD.from_table(["p", "q"], table) == BDD.from_table(["p", "q"], truth)
    results = {"v": [1, 1, 1, 0], "u": [0, 1, 0, 0]}
    plain = TableGate(["u", "v"], ["p", "q"], np.transpose([results["u"], results["v"]]))
    indexed = pd.DataFrame({name: long(own, p=bits, q=bits) for name, own in results.items()})
    for table in (pd.DataFrame(results), indexed):
        assert TableGate(["u", "v"], ["p", "q"], table) == plain
    circuit = Circuit(["p", "q"], [Gate("r", "not", ["p"])], ["r"])
    assert circuit.simulate([pd.Series({"q": 1, "p": 0})]).tolist() == [[True]]


def test_a_linear_model_takes_series():
    own = {"y": 2.0, "x": 3.0}
    models = [
        bv.causal.LinearSCM({"y": {"x": 1}}, intercepts=given, variances=given)
        for given in (own, pd.Series(own))
    ]
    assert models[0] == models[1]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: MarkovChain(frame(MOVES), states=["x", "y", "z"]), "is labelled 'c', 'a', 'b'"),
        (lambda: MarkovChain(frame(MOVES, columns=["a", "b", "d"])), "is labelled 'd'"),
        (lambda: MarkovChain(MOVES, initial=series(START)), "'c' is not a state"),
        (lambda: HMM(START, MOVES, Poisson(series(START))), "rates is labelled"),
        (lambda: Utility("u", pd.Series([1, 2], ["a", "a"]), ["s"]), "more than once"),
        (lambda: Utility("u", [series(START)], ["p", "s"]), "labelled parts"),
        (lambda: Utility("u", frame(MOVES).rename_axis("s"), ["p", "s"]), "has the axes"),
        (lambda: bv.Gaussian("y", [series(START)], given=["p", "s"]), "labelled parts"),
        (lambda: bv.Table("s", STATES, [frame(MOVES)], ["p", "q"]), "labelled rows"),
        (
            lambda: bv.BayesNet([bv.Table("s", ["a"], [1])]).log_evidence(
                {"s": bv.Likelihood(pd.Series([1, 2], ["a", "a"]))}
            ),
            "one weight for each",
        ),
    ],
)
def test_labels_that_cannot_be_followed_are_refused(call, cause):
    with pytest.raises(bv.Error, match=cause):
        call()
