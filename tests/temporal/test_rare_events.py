"""Chains whose answers an ordinary linear solver would lose to rounding."""

from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from scipy import sparse

import bayesuvius as bv
from bayesuvius.temporal import MarkovChain, leaving


def birth_and_death(up, down):
    """The states are shuffled, so that the order of elimination is no help."""
    moves = np.diag(up[:-1], 1) + np.diag(down[1:], -1)
    order = np.random.default_rng(0).permutation(len(up))
    rows = (moves + np.diag(1 - moves.sum(axis=1)))[order][:, order]
    return MarkovChain(sparse.csr_array(rows), states=order.tolist()), order.argsort()


@pytest.mark.parametrize(
    ("size", "up", "down"), [(5, 1e-5, 0.3), (40, 0.2, 0.7), (1000, 0.3, 0.35), (30, 0.3, 0.35)]
)
def test_the_time_to_a_rare_state_is_that_of_exact_arithmetic(size, up, down):
    chain, places = birth_and_death(np.full(size, up), np.full(size, down))
    climbs = accumulate(
        range(size - 1), lambda last, _: (1 + Fraction(down) * last) / Fraction(up), initial=0
    )
    assert chain.hitting_times(size - 1)[places[0]] == pytest.approx(float(sum(climbs)), rel=1e-10)


@pytest.mark.parametrize("size", [101, 901])
def test_the_way_out_of_a_deep_well_is_even_by_symmetry(size):
    up = np.where(np.arange(size) < size // 2, 0.4, 0.2)
    up[0] = 0
    chain, places = birth_and_death(up, up[::-1])
    assert chain.hitting_probabilities(0)[places[size // 2]] == pytest.approx(0.5, rel=1e-10)
    assert chain.absorption_probabilities()[places[size // 2]] == pytest.approx([0.5, 0.5])


def test_two_deep_wells_share_the_stationary_distribution():
    up = np.where(np.arange(901) < 450, 0.2, 0.4)
    chain, places = birth_and_death(up, up[::-1])
    balance = np.append(1, np.cumprod(up[:-1] / up[::-1][1:]))
    assert chain.stationary().values[places] == pytest.approx(balance / balance.sum(), 1e-9, 0)


def test_a_time_past_the_largest_float_is_an_error():
    chain, _ = birth_and_death(np.full(100, 1e-5), np.full(100, 0.5))
    with pytest.raises(bv.ModelError, match="64-bit float"):
        chain.hitting_times(99)


@pytest.mark.parametrize("forward", [False, True])
def test_elimination_agrees_with_the_inverse(forward, monkeypatch):
    monkeypatch.setattr(leaving, "_MOST_MOVES", 0)
    rng = np.random.default_rng(0)
    moves = leaving.without_stays(sparse.random_array((600, 600), density=0.005, rng=rng))
    leaks, gains = 0.1 + rng.random(600), rng.random((600, 2))
    matrix = np.diag(moves.sum(axis=1) + leaks) - moves.toarray()
    expected = np.linalg.solve(matrix.T if forward else matrix, gains)
    assert leaving.until_leaving(moves, leaks, gains, forward=forward) == pytest.approx(expected)
