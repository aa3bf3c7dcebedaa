"""The shapes in which sequences and options arrive."""

import numpy as np
import pandas as pd
import pytest

import bayesuvius as bv
from bayesuvius.temporal import HMM, DynamicNet, Kalman, MarkovChain

HIDDEN = HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], [[0.8, 0.2], [0.1, 0.9]])
LEVEL = Kalman(
    transition=1, observation=1, transition_cov=1, observation_cov=1, initial_mean=0, initial_cov=9
)


@pytest.mark.parametrize("fit", [HIDDEN.fit, LEVEL.fit, MarkovChain.fit])
def test_a_column_of_rows_is_not_fitted_as_many_sequences(fit):
    column = np.random.default_rng(0).integers(2, size=(30, 1))
    for rows in (column.tolist(), list(column)):
        with pytest.raises(bv.DataError, match="30 sequences of one step each"):
            fit(rows)


def test_a_masked_symbol_is_a_gap_and_byte_order_is_nothing():
    masked = np.ma.array([0, 1, 1], mask=[False, True, False])
    either = np.logaddexp(*HIDDEN.log_likelihood([[0, 0, 1], [0, 1, 1]]))
    assert HIDDEN.log_likelihood(masked) == pytest.approx(either)
    assert HIDDEN.log_likelihood(np.array([0, 1], ">i4")) == HIDDEN.log_likelihood([0, 1])


@pytest.mark.parametrize("readings", [None, iter([1.0]), {1.0, 2.0}])
def test_readings_must_be_a_sequence(readings):
    with pytest.raises(bv.DataError, match="a list, an array or a frame"):
        LEVEL.filter(readings)


def test_a_dynamic_network_is_learned_with_the_options_of_a_static_one():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=500)
    data = pd.DataFrame({"a": a, "b": a ^ (rng.random(500) < 0.1), "c": np.arange(500) % 40})
    for early, late in ("ab", "ba"):
        net = DynamicNet.learn(data[["a", "b"]], tiers=[early, late])
        assert {node.name: node.parents for node in net.transition} == {early: (), late: (early,)}
    assert DynamicNet.learn(data, discrete=["c"]).states("c") == tuple(range(40))
    gappy = data[["a"]].mask(data["c"] == 0)
    assert DynamicNet.learn(gappy, missing="state").states("a")[-1] == "(missing)"
    with pytest.raises(bv.ModelError, match="without weights="):
        DynamicNet.learn(data, weights="c")
