"""Models and data from every package, for the tests of what holds everywhere."""

import multiprocessing
import warnings
from functools import cache

import numpy as np
import pandas as pd

import bayesuvius as bv
from bayesuvius import decision, reliability, temporal

GRID = bv.examples.grid(6, 6, states=3, seed=0)
SEEN = {"x5_5": 0}


@cache
def numbers(*shape):
    """Each is exact in 32 bits."""
    return np.random.default_rng(0).integers(1, 1024, shape) / 1024


@cache
def rows(count, gaps=0.0):
    data = GRID.sample(count, seed=0)
    return data.mask(numbers(*data.shape) < gaps)


def hmm(states):
    table = numbers(states, states) / numbers(states, states).sum(axis=1, keepdims=True)
    return temporal.HMM(table[0], table, table)


def kalman(size):
    eye, names = np.eye(size), ("transition", "observation", "transition_cov", "observation_cov")
    return temporal.Kalman(**dict.fromkeys(names, eye), initial_mean=eye[0], initial_cov=eye)


def process(size):
    moves = numbers(size, 2, size) / numbers(size, 2, size).sum(axis=2, keepdims=True)
    return decision.MDP(moves, numbers(size, 2), discount=0.99)


def study(count):
    a, b, luck, noise = numbers(4, count)
    treated = a + 3 * luck > 2
    return pd.DataFrame({"a": a, "b": b, "t": treated, "y": a + b + treated + noise})


def mixed():
    cause = bv.Gaussian("x", [0, 1], given=["k"])
    return bv.BayesNet([bv.Table("k", [0, 1], [0.3, 0.7]), cause, bv.Gaussian("y", 0, {"x": 2})])


def dynamic(width=3):
    names, row = [f"h{n}" for n in range(width)], np.array([[0.9, 0.1], [0.3, 0.7]])
    first = [bv.Table(name, [0, 1], row[1]) for name in names]
    later = [
        bv.Table(name, [0, 1], [row, row[::-1]], [(name, -1), (names[n - 1], -1)])
        for n, name in enumerate(names)
    ]
    return temporal.DynamicNet([*first, bv.Table("seen", [0, 1], row, ["h0"])], later)


def triples(width):
    """Terms whose sum has no small decision diagram."""
    return [(f"a{i}", f"b{j}", f"c{(i + j) % width}") for i in range(width) for j in range(width)]


def fault_tree(width):
    terms = triples(width)
    events = {name: reliability.Exponential(0.1) for term in terms for name in term}
    return reliability.FaultTree({"top": " | ".join(map(" & ".join, terms))}, events)


def in_a_child(check):
    """Whether it returns, in a forked process."""
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork")
        child.start()
    child.join(120)
    child.kill()
    return child.exitcode == 0
