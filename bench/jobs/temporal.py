"""Hidden Markov models, Kalman filters, dynamic networks and influence diagrams."""

import warnings
from functools import partial
from itertools import count, product

import numpy as np

import bayesuvius as bv

from ..contest import Contest, Job
from ..peers import THREAD_COUNTS


def hmm(query, emission, states, steps):
    rng = np.random.default_rng(states)
    chain = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
    table, means = rng.dirichlet(np.ones(20), states), rng.normal(size=(states, 1))
    gaussian = bv.temporal.Gaussian(means, np.ones((states, 1)))
    model = bv.temporal.HMM(*chain, table if emission == "categorical" else gaussian)

    def rival():
        from hmmlearn.hmm import CategoricalHMM, GaussianHMM

        kind = CategoricalHMM if emission == "categorical" else GaussianHMM
        peer = kind(states, implementation="scaling")
        peer.startprob_, peer.transmat_ = chain
        if emission == "categorical":
            peer.emissionprob_ = table
        else:
            peer.means_, peer.covars_ = means, gaussian.covariances
        answer = peer.predict_proba if query == "smooth" else peer.predict
        return lambda seen: [answer(seen.reshape(-1, 1))]

    def same_weight(ours, theirs):
        # Of two equally likely paths, rounding may pick either.
        assert (ours[0] != theirs[0]).mean() < 0.01

    inputs = (model.sample(steps, seed=seed).observations for seed in count())
    check = None if query == "smooth" else same_weight
    return Contest(inputs, lambda seen: [getattr(model, query)(seen)], [rival], check=check)


def kalman(query, states, sensors, steps, gaps):
    rng = np.random.default_rng(states)
    shocks, noises = rng.normal(size=(states, 2 * states)), rng.normal(size=(sensors, 2 * sensors))
    model = bv.temporal.Kalman(
        transition=0.95 * np.linalg.qr(rng.normal(size=(states, states)))[0],
        observation=rng.normal(size=(sensors, states)),
        transition_cov=shocks @ shocks.T / states,
        observation_cov=noises @ noises.T / sensors,
        initial_mean=np.zeros(states),
        initial_cov=np.eye(states),
    )

    def ours(readings):
        found = getattr(model, query)(readings)
        return [found.means, found.covariances]

    def rival(univariate):
        from statsmodels.tsa.statespace import kalman_smoother as peers

        warnings.simplefilter("ignore")

        def answer(readings):
            peer = peers.KalmanSmoother(sensors, states, filter_univariate=univariate)
            peer.bind(readings)
            peer["transition"], peer["design"] = model.transition, model.observation
            peer["state_cov"], peer["obs_cov"] = model.transition_cov, model.observation_cov
            peer["selection"] = np.eye(states)
            peer.initialize_known(model.initial_mean.copy(), model.initial_cov.copy())
            if query == "filter":
                found = peer.filter()
                return [found.filtered_state.T, found.filtered_state_cov.T]
            found = peer.smooth(peers.SMOOTHER_STATE | peers.SMOOTHER_STATE_COV)
            return [found.smoothed_state.T, found.smoothed_state_cov.T]

        return answer

    def series(seed):
        readings = model.sample(steps, seed=seed).observations
        return np.where(rng.random(readings.shape) < gaps / 100, np.nan, readings)

    rivals = [partial(rival, univariate) for univariate in (False, True)]
    return Contest(map(series, count()), ours, rivals, tolerance=1e-6)


def _table(rng, name, size, parents):
    return bv.Table(name, range(size), rng.dirichlet(np.ones(size), [size] * len(parents)), parents)


def dynamic(chains, size, steps):
    """Each hidden chain also follows its neighbour's last state, and has a sensor with gaps."""
    rng = np.random.default_rng(chains)
    hidden, sensors = ([f"{letter}{index}" for index in range(chains)] for letter in "xy")
    first = [_table(rng, name, size, []) for name in hidden]
    first += [_table(rng, y, size, [x]) for x, y in zip(hidden, sensors, strict=True)]
    past = [(name, -1) for name in hidden]
    later = [_table(rng, x, size, past[max(i - 1, 0) : i + 1]) for i, x in enumerate(hidden)]
    model = bv.temporal.DynamicNet(first, later)

    def ours(data):
        return [frame.to_numpy() for frame in model.filter(data, hidden).values()]

    def rival(threads):
        """The same recursion, on two slices: the last step's joint is evidence on one parent of
        them all. Filtering an unrolled network would take quadratic time."""
        import pyagrum as gum

        joints = size**chains
        digits = np.indices([size] * chains).reshape(chains, joints)
        nodes = [bv.Table("past", range(joints), np.full(joints, 1 / joints)), *first[chains:]]
        for name, digit, node in zip(hidden, digits, later, strict=True):
            nodes.append(bv.Table(f"{name}_", range(size), np.eye(size)[digit], "past"))
            nodes.append(
                bv.Table(name, range(size), node.values, [f"{p}_" for p, _ in node.parents])
            )
        nets = [bv.to_pyagrum(bv.BayesNet(own)) for own in (first, nodes)]

        def answer(data):
            engines, beliefs, joint = [gum.LazyPropagation(net) for net in nets], [], None
            for engine in engines:
                engine.setNumberOfThreads(threads)
                if chains > 1:
                    engine.addJointTarget(set(hidden))
            for row in np.column_stack([data[name].cat.codes for name in sensors]).tolist():
                evidence = {y: state for y, state in zip(sensors, row, strict=True) if state >= 0}
                engine = engines[joint is not None]
                engine.setEvidence(
                    evidence | ({} if joint is None else {"past": joint.ravel().tolist()})
                )
                found = engine.jointPosterior(set(hidden)) if chains > 1 else engine.posterior("x0")
                joint = found.toarray().transpose([found.names[::-1].index(x) for x in hidden])
                beliefs.append(joint)
            axes = range(1, chains + 1)
            return [np.sum(beliefs, axis=tuple(set(axes) - {axis})) for axis in axes]

        return answer

    def series(seed):
        return model.sample(steps, seed=seed)[sensors].mask(rng.random((steps, chains)) < 0.1)

    return Contest(map(series, count()), ours, [partial(rival, n) for n in THREAD_COUNTS])


def diagram(stages, factors, size):
    """At each stage a decision sees some state variables, is paid, and moves them on."""
    from bayesuvius.decision import Decision, InfluenceDiagram, Utility

    def make(seed):
        rng, nodes, before = np.random.default_rng(seed), [], []
        for stage in range(stages + 1):
            now = [f"s{stage}_{index}" for index in range(factors)]
            for index, name in enumerate(now):
                nodes.append(_table(rng, name, size, [*before[index : index + 1], *before[-1:]]))
            if stage:
                nodes.append(Utility(f"u{stage}", rng.random((size, size)), [now[0], before[-1]]))
            if stage < stages:
                nodes.append(Decision(f"d{stage}", range(size), now))
            before = [*now, f"d{stage}"]
        return InfluenceDiagram([*nodes, Utility("end", rng.random([size] * factors), now)])

    def peer_of(model):
        import pyagrum as gum

        peer = gum.InfluenceDiagram()
        for node in model.nodes:
            if isinstance(node, Utility):
                peer.addUtilityNode(gum.LabelizedVariable(node.name, "", 1))
            else:
                add = peer.addDecisionNode if isinstance(node, Decision) else peer.addChanceNode
                add(gum.LabelizedVariable(node.name, "", size))
            for parent in node.parents:
                peer.addArc(parent, node.name)
            if not isinstance(node, Decision):
                table = (peer.utility if isinstance(node, Utility) else peer.cpt)(node.name)
                axes = [node.parents.index(parent) for parent in table.names[:0:-1]]
                cells = node.values.transpose([*axes, *range(len(axes), node.values.ndim)])
                table.fillWith(cells.ravel().tolist())
        return peer

    # Each side has its models ready, and solves each from nothing.
    models = [make(seed) for seed in range(8)]

    def ours(number):
        solution = models[number % 8].solve()
        return [solution.expected_utility, *(rule.choices for rule in solution.policy.values())]

    def rival():
        import pyagrum as gum

        peers, decisions = list(map(peer_of, models)), models[0].decisions

        def answer(number):
            engine = gum.ShaferShenoyLIMIDInference(peers[number % 8])
            engine.makeInference()
            return [engine.MEU()["mean"], *(engine.optimalDecision(d).toarray() for d in decisions)]

        return answer

    return Contest(
        count(), ours, [rival], check=lambda a, b: np.testing.assert_allclose(a[0], b[0])
    )


def _hmm_cases(query):
    sizes = [(4, 100_000), (16, 30_000), (64, 5_000), (2, 100), (7, 3_000), (150, 1_000)]
    return [(query, kind, *size) for kind, size in product(["categorical", "gaussian"], sizes)]


_KALMAN = [
    (query, *size, gaps)
    for query in ("filter", "smooth")
    for size, gaps in product([(1, 1, 100), (4, 2, 10_000), (13, 1, 2_000), (30, 10, 500)], (0, 20))
]
_DYNAMIC = [(1, 2, 1000), (3, 3, 300), (6, 2, 200), (8, 2, 50)]
_DIAGRAMS = [(1, 1, 2), (2, 2, 3), (20, 1, 5), (5, 4, 3), (3, 5, 4)]

JOBS = [
    Job(
        "hmm", "HMM smoothing: emission, states, steps", "hmmlearn", _hmm_cases("smooth"), hmm, 3, 3
    ),
    Job(
        "viterbi", "Viterbi: emission, states, steps", "hmmlearn", _hmm_cases("viterbi"), hmm, 2, 2
    ),
    Job(
        "kalman", "Kalman: states, sensors, steps, % missing", "statsmodels", _KALMAN, kalman, 3, 3
    ),
    Job(
        "dynamic",
        "Dynamic-network filtering: chains, states, steps",
        "pyAgrum",
        _DYNAMIC,
        dynamic,
        10,
        10,
    ),
    Job(
        "diagrams",
        "Influence diagrams: stages, variables, states",
        "pyAgrum",
        _DIAGRAMS,
        diagram,
        10,
        10,
    ),
]
