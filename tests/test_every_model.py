"""Every kind of model survives Ctrl-C, serves eight threads, and works after a fork."""

import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_equal

import bayesuvius as bv
from bayesuvius import (
    causal,
    coding,
    decision,
    effects,
    logic,
    models,
    neural,
    scheduling,
    temporal,
)
from workloads import (
    GRID,
    SEEN,
    dynamic,
    fault_tree,
    hmm,
    in_a_child,
    kalman,
    mixed,
    numbers,
    process,
    rows,
    triples,
)

X, Y = numbers(400, 4), numbers(400, 4)[:, 0] > 0.5
MANY, FOR_EVER = numbers(20_000, 4), {"tolerance": 0, "max_iterations": 10**6}


def circuit(width):
    terms = triples(width)
    gates = [logic.Gate(f"g{n}", "and", term) for n, term in enumerate(terms)]
    inputs = sorted({name for term in terms for name in term})
    return logic.Circuit(inputs, [*gates, logic.Gate("out", "xor", [g.name for g in gates])])


def diagram():
    joy = decision.Utility("joy", numbers(2, 3), ["act", "x5_5"])
    return decision.InfluenceDiagram([*GRID.nodes, decision.Decision("act", [0, 1], ["x4_4"]), joy])


def project():
    return scheduling.Project([scheduling.Activity(n, (1, 2, 9)) for n in range(200)])


def fitted(kind, *data, ask="predict_proba", **options):
    return lambda: kind(**options).fit(*data), lambda own, n: getattr(own, ask)(X[n:])


def refit(*data, **options):
    return lambda own: own.set_params(**options).fit(*data)


# How to make each, and its answer to the nth question.
MODELS = {
    "network": (
        lambda: bv.BayesNet(GRID.nodes),
        lambda own, n: own.predict_proba(rows(40, 0.5)[n:], f"x2_{n % 6}").to_numpy(),
    ),
    "large network": (
        lambda: bv.examples.grid(40, 40, seed=0),
        lambda own, n: own.query(f"x3_{n}", {"x1_1": n % 2}).values,
    ),
    "mixed": (mixed, lambda own, n: own.query("x", {"yx"[n % 2]: n}).mean),
    "hmm": (partial(hmm, 200), lambda own, n: own.smooth(np.arange(n, 50))),
    "kalman": (partial(kalman, 40), lambda own, n: own.smooth(numbers(30, 40)[n:]).means),
    "dynamic": (dynamic, lambda own, n: own.smooth({"seen": [0] * n + [1]})["h1"].to_numpy()),
    "chain": (
        lambda: temporal.MarkovChain(hmm(50).transition),
        lambda own, n: [own.stationary().values, np.asarray(own.hitting_times(n))],
    ),
    "process": (partial(process, 9), lambda own, n: own.evaluate([n % 2] * 9).values),
    "diagram": (diagram, lambda own, n: own.solve({f"x0_{n % 6}": 1}).expected_utility),
    "project": (project, lambda own, n: own.simulate(50, seed=n).durations),
    "bdd": (
        lambda: logic.BDD.parse(" | ".join(f"a{n} & b{n}" for n in range(28))),
        lambda own, n: own.restrict({f"a{n}": True}).probability(0.1),
    ),
    "circuit": (partial(circuit, 4), lambda own, n: own.signal_probabilities(n / 20)["out"]),
    "large circuit": (
        partial(circuit, 22),
        lambda own, n: own.simulate({name: name[1:] == str(n) for name in own.inputs}),
    ),
    "faults": (partial(fault_tree, 4), lambda own, n: [own.probability(n), own.count_cut_sets()]),
    "large faults": (partial(fault_tree, 24), lambda own, n: len(own.to_bayes_net(n))),
    "estimand": (
        lambda: causal.identify(GRID, "x1_1", do="x0_1"),
        lambda own, n: own.evaluate(GRID, do={"x0_1": n % 3}).values,
    ),
    "scm": (
        lambda: causal.SCM({"x": lambda u: u, "y": lambda x, u: x + u}, {"u": {0: 0.4, 1: 0.6}}),
        lambda own, n: own.counterfactual("y", {"y": 2}, do={"x": n % 2}).values,
    ),
    "turbo": (
        lambda: coding.TurboCode(256),
        lambda own, n: own.posterior_llr(numbers(780) - n / 20),
    ),
    "tree": fitted(models.DecisionTree, X, Y),
    "bayes": fitted(models.TAN, X, Y),
    "logistic": fitted(models.LogisticRegression, X[::-1], Y),
    "forest": (
        lambda: models.UpliftForest(n_estimators=3).fit(X, X[:, 1], Y),
        lambda own, n: own.predict(X[n:]),
    ),
    "mixture": fitted(models.GaussianMixture, X, n_components=2),
    "nmf": fitted(models.NMF, X, ask="transform"),
    "rbm": fitted(models.RBM, X, ask="transform", epochs=1),
    "neural": fitted(neural.Regressor, X, X[:, 0], ask="predict", epochs=1),
}

# The model, and a call that would take from many seconds to years.
ENDLESS = {
    "gibbs": ("network", lambda own: own.marginals(SEEN, method="gibbs", samples=10**10)),
    "weighting": ("network", lambda own: own.marginals(SEEN, method="weighting", samples=10**11)),
    "mean_field": ("large network", lambda own: own.marginals(method="mean_field", restarts=10**6)),
    "em": ("network", lambda own: bv.fit(own.graph, rows(3000, 0.7), **FOR_EVER)),
    "imputation": (
        "network",
        lambda own: bv.learning.multiple_imputation(rows(3000, 0.1), own.graph, burn_in=10**6),
    ),
    "search": (
        "network",
        lambda _: bv.learn_structure(rows(3000), method="annealing", iterations=10**12),
    ),
    "tests": (
        "network",
        lambda _: bv.independence_test(
            rows(3000), "x0_0", "x1_1", test="permutation", permutations=10**10
        ),
    ),
    "bootstrap": ("network", lambda _: bv.bootstrap(rows(3000), 10**5)),
    "hmm": ("hmm", lambda own: own.log_likelihood(np.zeros(3 * 10**7, np.int8))),
    "baum_welch": ("hmm", lambda own: own.fit(np.arange(5000) % 7, restarts=1000)),
    "kalman": (
        "kalman",
        lambda own: own.log_likelihood(np.where(numbers(100_000, 40) < 0.2, np.nan, 1.0)),
    ),
    "kalman_fit": ("kalman", lambda own: own.fit(numbers(2000, 40), **FOR_EVER)),
    "particles": (
        "dynamic",
        lambda own: own.filter({"seen": [0, 1] * 10**5}, method="particle", particles=10**5),
    ),
    "dynamic_fit": ("dynamic", lambda own: own.fit({"seen": numbers(10**6) < 0.3}, **FOR_EVER)),
    "q_learning": ("process", lambda own: decision.q_learning(own, steps=10**12)),
    "reinforce": ("process", lambda own: decision.reinforce(own, steps=10**12)),
    "project": ("project", lambda own: own.simulate(10**7)),
    "parse": ("bdd", lambda own: own.parse(" ^ ".join(f"({'&'.join(t)})" for t in triples(22)))),
    "reorder": ("bdd", lambda own: own.reorder(sorted(own.variables))),
    "circuit": ("large circuit", lambda own: own.signal_probabilities()),
    "faults": ("large faults", lambda own: own.probability(1)),
    "cut_sets": ("large faults", lambda own: own.count_cut_sets()),
    "estimand": ("estimand", lambda own: own.bootstrap(rows(3000), 10**6)),
    "matching": (
        "network",
        lambda _: effects.ate(
            dict(enumerate(numbers(22, 200_000))) | {"t": np.arange(200_000) % 2},
            treatment="t",
            outcome=21,
            confounders=list(range(21)),
            method="matching",
        ),
    ),
    "turbo": ("turbo", lambda own: own.decode(np.zeros(780), iterations=10**6)),
    "forest": ("forest", refit(MANY, numbers(20_000), np.arange(20_000) % 2, n_estimators=10**5)),
    "mixture": ("mixture", refit(numbers(20_000, 5), n_components=9, **FOR_EVER)),
    "nmf": ("nmf", refit(numbers(3000, 40), n_components=9, restarts=10**4)),
    "rbm": ("rbm", refit(numbers(3000, 40), epochs=10**6)),
    "neural": ("neural", refit(numbers(99, 2), numbers(99), epochs=10**6, patience=None)),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_long_call_and_leaves_the_model_as_it_was(name):
    kind, call = ENDLESS[name]
    make, ask = MODELS[kind]
    expected, model = ask(make(), 1), make()
    settings = model.get_params() if hasattr(model, "get_params") else None
    sent = []

    def interrupt():
        sent.append(signal.SIGINT)
        os.kill(os.getpid(), signal.SIGINT)

    # The second turns a lost signal from a hang into a failure.
    timers = [threading.Timer(seconds, interrupt) for seconds in (0.3, 60)]
    # Python drops a KeyboardInterrupt that lands in a finaliser of earlier tests' garbage.
    gc.disable()
    try:
        for timer in timers:
            timer.start()
        with pytest.raises(KeyboardInterrupt):
            call(model)
    finally:
        gc.enable()
        for timer in timers:
            timer.cancel()
    assert len(sent) == 1
    assert_equal(ask(model.set_params(**settings) if settings else model, 1), expected)


@pytest.mark.parametrize("name", MODELS)
def test_one_model_serves_eight_threads_and_then_a_child(name):
    make, ask = MODELS[name]
    expected = list(map(partial(ask, make()), range(16)))
    # The threads start together on a new model, so that they race to fill its caches.
    model, start, interval = make(), threading.Barrier(8), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8, initializer=start.wait) as pool:
            assert_equal(list(pool.map(partial(ask, model), range(16))), expected)
    finally:
        sys.setswitchinterval(interval)
    assert in_a_child(lambda: assert_equal(ask(model, 3), expected[3]))
