import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesuvius as bv

AB = bv.Factor({"a": ["x", "y"], "b": [1, 2, 3]}, [[1, 2, 3], [4, 5, 0]])


@pytest.mark.parametrize("size", [1031, 4099])
def test_an_axis_of_prime_length_keeps_its_last_few_cells(size):
    x, y = np.random.default_rng(size).random((2, size))
    f, g = (bv.Factor({"a": range(size)}, values) for values in (x, y))
    assert_allclose((f * g).values, x * y)
    assert float(f.multiply(g, sum_out="a")) == pytest.approx(x @ y)


def test_a_model_refuses_a_product_that_overflowed():
    huge = bv.Factor({"a": [0, 1]}, [1e200, 1])
    with pytest.raises(bv.ModelError, match="overflow"):
        bv.FactorGraph([huge * huge])
    assert bv.FactorGraph([huge, huge]).log_partition() == pytest.approx(400 * np.log(10))


@pytest.mark.parametrize("seed", range(60))
def test_arithmetic_matches_einsum(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcdefg", rng.choice([1, 2, 3, 5, 11], 7), strict=True))
    first, second = ("".join(rng.permutation(list(sizes))[: rng.integers(7)]) for _ in range(2))
    x, y = (rng.random([sizes[name] for name in names]) + 0.1 for names in (first, second))
    f, g = (
        bv.Factor({n: range(sizes[n]) for n in names}, v) for names, v in ((first, x), (second, y))
    )
    both = "".join(dict.fromkeys(first + second))
    gone = [name for name in both if rng.random() < 0.4]
    axes, full = tuple(map(both.index, gone)), np.einsum(f"{first},{second}->{both}", x, y)
    assert (f * g).variables == tuple(both)
    assert_allclose((f * g).values, full)
    assert_allclose((f / g).values, np.einsum(f"{first},{second}->{both}", x, 1 / y))
    for result in ((f * g).sum_out(*gone), f.multiply(g, sum_out=gone)):
        assert_allclose(result.values, full.sum(axes))
    for result in ((f * g).max_out(gone), f.multiply(g, max_out=gone)):
        assert_allclose(result.values, full.max(axes))
    assert_allclose(f.marginal(*first[::-1]).values, x.T)


def test_states_are_lined_up_by_label():
    other = bv.Factor({"b": ["3", "1", "2"]}, [100, 1, 10])
    assert (AB * other).values.tolist() == [[1, 20, 300], [4, 50, 0]]
    with pytest.raises(bv.ModelError, match="'b' has the states"):
        AB * bv.Factor({"b": [1, 2, 4]}, [1, 1, 1])


def test_zero_over_zero_is_zero_and_anything_else_over_zero_an_error():
    assert (AB / AB).values.tolist() == [[1, 1, 1], [1, 1, 0]]
    with pytest.raises(bv.ModelError, match=r"division by zero at a='y', b=1"):
        AB / bv.Factor({"a": ["x", "y"]}, [1, 0])


def test_cells_slices_and_frames():
    assert AB["y", 2] == AB[{"b": "2", "a": " Y"}] == AB.reduce({"a": "y"})[2] == 5
    assert float(AB.reduce({"a": "x", "b": 3})) == 3
    assert (2 * AB).normalize().to_dict()["x", 3] == pytest.approx(0.2)
    assert AB.to_frame().iloc[3].tolist() == ["y", 1, 4.0]
    assert "y  2  5.000000" in repr(AB)
    assert bv.Factor({"a": [0, 1]}, [1.5e308, 1.5e308]).normalize()[0] == 0.5


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, np.float32, lambda v: v.repeat(2, 1)[:, ::2]]
)
def test_any_array_layout_gives_the_same_factor(convert):
    assert bv.Factor({"a": ["x", "y"], "b": [1, 2, 3]}, convert(AB.values.copy())) == AB


def test_factors_are_immutable_values():
    values = np.ones(2)
    factor = bv.Factor({"a": [0, 1]}, values)
    values[0] = 9
    for copy in (factor, pickle.loads(pickle.dumps(factor)), factor * 1):
        assert (copy, copy[0], hash(copy)) == (factor, 1, hash(factor))
        with pytest.raises(ValueError, match="read-only"):
            copy.values[0] = 2
    assert AB.marginal("b", "a") == AB != AB * 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bv.Factor({"a": [0, 1]}, [1, 2, 3]), r"shape \(3,\)"),
        (lambda: bv.Factor({"a": [0, 1]}, [1, -2]), "-2.0 at a=1"),
        (lambda: bv.Factor({"a": [0, 1]}, [np.nan, 1]), "nan at a=0"),
        (lambda: bv.Factor({"a": [0, 1]}, [0, 0]).normalize(), "sums to 0"),
        (lambda: AB.sum_out("c"), "no variable 'c'"),
        (lambda: AB.reduce({"a": "z"}), "not a state of 'a'"),
        (lambda: AB["x"], "one state for each"),
        (lambda: AB * np.ones(3), "a factor or a number"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(bv.ModelError, match=message):
        make()


def test_a_vast_product_is_refused():
    f, g = (bv.Factor({name: range(400_000)}, np.ones(400_000)) for name in "ab")
    with pytest.raises(bv.TooLarge, match=r"1\.28 TB"):
        f * g
