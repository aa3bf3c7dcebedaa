from itertools import product

import numpy as np
import pytest

import bayesuvius as bv
from bayesuvius.neural import LanguageModel, SequenceClassifier, SequenceRegressor


def sequences(count, shortest, longest, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.choice([-1.0, 1.0], n) for n in rng.integers(shortest, longest + 1, count)]


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_dependence_thirty_steps_back(cell):
    X, unseen = sequences(1200, 31, 31), sequences(200, 31, 31, seed=1)
    model = SequenceClassifier(16, cell=cell, epochs=20, learning_rate=0.02)
    model.fit(X, [own[0] > 0 for own in X])
    assert model.score(unseen, [own[0] > 0 for own in unseen]) > 0.97


def test_an_output_at_each_step_of_sequences_of_different_lengths():
    X, unseen = sequences(200, 1, 8), sequences(50, 1, 8, seed=1)
    model = SequenceRegressor(8, cell="plain", mode="many_to_many", epochs=40)
    model.fit(X, [np.r_[0, own[:-1]] for own in X])
    assert list(map(len, model.predict(unseen))) == list(map(len, unseen))
    assert model.score(unseen, [np.r_[0, own[:-1]] for own in unseen]) > 0.98


def test_a_sequence_from_a_row():
    X = np.linspace(1, 2, 60)[:, None]
    y = [x * 0.7 ** np.arange(3 + row % 3) for row, x in enumerate(X)]
    model = SequenceRegressor(8, mode="one_to_many", epochs=200).fit(X, y)
    np.testing.assert_allclose(
        model.predict([[1.5]], steps=4)[0], 1.5 * 0.7 ** np.arange(4), atol=0.06
    )


def test_outputs_that_follow_the_inputs():
    words = ["".join(own) for size in (1, 2, 3) for own in product("abc", repeat=size)]
    model = SequenceClassifier(mode="many_then_many", cell="gru", epochs=150)
    model.fit(words, [word[::-1] for word in words])
    assert ["".join(own) for own in model.predict(["abc", "cb"], steps=[3, 2])] == ["cba", "bc"]


def test_a_language_model():
    texts = [["the", "cat", "sat"]] * 3 + [["the", "dog"]]
    model = LanguageModel(8, epochs=300).fit(texts)
    assert model.predict_next(["the"])["cat"] == pytest.approx(0.75, abs=0.02)
    chain = [
        model.predict_next(texts[3][:n])[token] for n, token in enumerate([*texts[3], "(end)"])
    ]
    assert model.score_samples(texts)[3] == pytest.approx(np.log(chain).sum())
    assert model.score(texts) == pytest.approx(np.log(0.75**3 * 0.25) / 15, abs=0.02)
    assert model.generate(temperature=0) == texts[0]
    drawn = [model.generate(["the"], seed=seed) for seed in range(200)]
    assert 30 < drawn.count(texts[3]) < 70
    assert LanguageModel(8, epochs=200).fit(["aA b"]).generate("a", max_length=3, seed=0) == "aA "


def test_faults_are_named():
    aligned = SequenceClassifier(mode="many_to_many")
    for call, message in [
        (lambda: SequenceClassifier().fit([[1], []], [0, 1]), "sequence 1 of X is empty"),
        (lambda: SequenceClassifier().fit([1, 2], [0, 1]), "item 0 is 1"),
        (lambda: SequenceClassifier().fit([[[1, 2]], [[1]]], [0, 1]), "same number of features"),
        (lambda: SequenceClassifier().fit([[1.0, np.nan]], [0]), "missing"),
        (lambda: aligned.fit([[1, 2]], [[0]]), "different lengths"),
        (lambda: SequenceClassifier(epochs=1).fit([[1]], [0]).predict([[1]], steps=2), "no steps="),
        (lambda: LanguageModel().fit("text"), "a list of sequences"),
        (lambda: LanguageModel(epochs=1).fit(["ab"]).score(["ac"]), "token 'c'"),
    ]:
        with pytest.raises(bv.Error, match=message):
            call()


def test_a_masked_cell_is_a_gap():
    steps = [np.ma.masked_equal([[1.0, 2], [3, 99]], 99), np.ones((3, 2))]
    with pytest.raises(bv.DataError, match=r"missing|NaN"):
        SequenceRegressor(2, epochs=1).fit(steps, [0.0, 1.0])
    with pytest.raises(bv.DataError, match=r"missing|NaN"):
        bv.neural.Regressor(epochs=1).fit(list(steps[0]), [0.0, 1.0])
