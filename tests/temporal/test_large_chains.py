"""Sparse chains whose factors or powers fill in."""

import os
import signal
import threading

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

import bayesuvius as bv
from bayesuvius.temporal import MarkovChain, powers


def ring(count, jump):
    """A walk round a ring, with rare jumps to anywhere."""
    own = np.arange(count)
    heads = np.r_[own + 1, own - 1, np.random.default_rng(0).integers(count, size=2 * count)]
    chances = np.repeat([0.5 - jump, jump], 2 * count)
    return sparse.coo_array((chances, (np.tile(own, 4), heads % count))).tocsr()


def test_a_slowly_mixing_chain_needs_no_factors(monkeypatch):
    monkeypatch.delattr(linalg, "splu")
    moves = ring(1500, 0.005)
    expected = np.linalg.solve(np.eye(1499) - moves.toarray()[1:, 1:], np.ones(1499))
    assert MarkovChain(moves).hitting_times(0)[1:] == pytest.approx(expected, rel=1e-9)


def test_nor_do_its_chances_of_absorption(monkeypatch):
    monkeypatch.delattr(linalg, "splu")
    moves = ring(2100, 0.005).toarray()
    moves[:2] = np.eye(2, 2100)
    expected = np.linalg.solve(np.eye(2098) - moves[2:, 2:], moves[2:, :2])
    found = MarkovChain(sparse.csr_array(moves)).absorption_probabilities()
    np.testing.assert_allclose(found[2:], expected, rtol=1e-9)


def test_ctrl_c_does_not_wait_for_a_factorisation(monkeypatch):
    chain, released, finished = MarkovChain(ring(1000, 0)), threading.Event(), threading.Event()

    def deaf(matrix):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        os.kill(os.getpid(), signal.SIGINT)
        released.wait(20)
        finished.set()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

    with monkeypatch.context() as patch:
        patch.setattr(linalg, "splu", deaf)
        with pytest.raises(KeyboardInterrupt) as caught:
            chain.hitting_times(0)
    assert "deaf" not in [entry.name for entry in caught.traceback]
    assert not finished.is_set()
    released.set()
    own = np.arange(1000)
    assert chain.hitting_times(0) == pytest.approx(own * (1000 - own))


@pytest.mark.parametrize("steps", [0, 1, 2, 5, 37])
def test_powers_in_blocks_are_those_of_the_dense_matrix(steps, monkeypatch):
    monkeypatch.setattr(powers, "_TERMS_AT_ONCE", 2000)
    moves = ring(300, 0.1)
    expected, found = (
        np.linalg.matrix_power(moves.toarray(), steps),
        MarkovChain(moves).n_step(steps),
    )
    assert found.format == "csr"
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-12)
    np.testing.assert_allclose(MarkovChain(moves.toarray()).n_step(steps), expected, rtol=1e-12)


def test_a_power_that_fills_in_keeps_to_the_memory_limit():
    chain, before = MarkovChain(ring(300, 0.1)), bv.configure().memory_limit
    expected = chain.n_step(64).toarray()
    try:
        bv.configure(memory_limit=30 * 300**2)
        np.testing.assert_allclose(chain.n_step(64).toarray(), expected, rtol=1e-12)
        bv.configure(memory_limit=8 * 300**2)
        with pytest.raises(bv.TooLarge, match="over that many steps"):
            chain.n_step(64)
    finally:
        bv.configure(memory_limit=before)
