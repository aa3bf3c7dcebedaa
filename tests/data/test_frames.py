from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import bayesuvius as bv
from bayesuvius.data import Coded, frame_of
from bayesuvius.data.array_frame import columns_of
from bayesuvius.data.vectors import read_column, read_numbers

COLUMNS = {
    "text": ["b", None, "a", "b"],
    "integer": [3, 1, None, 3],
    "real": [0.5, float("nan"), None, 2.0],
    "boolean": [True, None, False, True],
    "empty": [None] * 4,
}
LIBRARIES = {
    "dict": lambda columns: {
        name: np.array(cells, dtype=object) for name, cells in columns.items()
    },
    "pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": lambda columns: pa.concat_tables([pa.table(columns)[:1], pa.table(columns)[1:]]),
}


def cells(frame, name, *rows):
    codes, labels = frame.coded(name, *rows)
    return [None if code < 0 else labels[code] for code in codes]


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return frame_of(LIBRARIES[request.param](COLUMNS))


def test_every_library_reads_alike(frame):
    for name, expected in COLUMNS.items():
        assert cells(frame, name) == [None if cell != cell else cell for cell in expected]
        assert name == "empty" or frame.kind(name) == name
    assert cells(frame, "text", 1, 3) == [None, "a"]
    assert_array_equal(frame.numbers("boolean"), [1, np.nan, 0, 1])
    with pytest.raises(bv.DataError, match="'text' must hold numbers"):
        frame.numbers("text")
    with pytest.raises(bv.DataError, match="no column 'txet'"):
        frame.coded("txet")


def test_results_read_back(frame):
    coded = Coded(np.array([1, -1, 0, 1]), ["x", "y", "unused"])
    result = frame_of(
        frame.like({"c": coded, "n": Coded(coded.codes, [5, 7]), "f": np.arange(4.0)})
    )
    assert type(result) is type(frame)
    assert (result.coded("c").labels, cells(result, "c")) == (coded.labels, ["y", None, "x", "y"])
    assert cells(result, "n") == [7, None, 5, 7]


def test_replaced_columns_keep_their_kind(frame):
    codes = np.array([0, 1, 1, 0])
    changes = {
        "text": ["p", "q"],
        "integer": [4, 5],
        "real": [1.5, 3],
        "boolean": [True, False],
        "empty": [False, True],
    }
    result = frame_of(
        frame.replaced({name: Coded(codes, labels) for name, labels in changes.items()})
    )
    for name, labels in changes.items():
        assert cells(result, name) == [labels[code] for code in codes]
        assert result.kind(name) == ("boolean" if name == "empty" else name)
    assert cells(frame, "text") == COLUMNS["text"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        pa.table,
        lambda frame: pl.DataFrame({"c": ["high", "low"]}, {"c": pl.Enum(["low", "mid", "high"])}),
    ],
)
def test_categoricals_keep_their_order_and_unused_levels(convert):
    frame = frame_of(
        convert(pd.DataFrame({"c": pd.Categorical(["high", "low"], ["low", "mid", "high"])}))
    )
    codes, labels = frame.coded("c")
    assert (frame.kind("c"), codes.tolist(), labels) == (
        "categorical",
        [2, 0],
        ["low", "mid", "high"],
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1]], "not list"),
        ({"a": [1], "b": [1, 2]}, "one length"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column"),
        *(
            (make({"a": [[1], [2]]}), "plain labels")
            for make in (pd.DataFrame, pl.DataFrame, pa.table)
        ),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(bv.DataError, match=message):
        frame_of(data).coded("a")


@pytest.mark.parametrize("dtype", [">i2", ">i8", ">f8"])
def test_bytes_may_be_in_either_order(dtype):
    values = np.array([256, 0, 256], dtype)
    frames = [
        read_column(own, "x") for own in (values, pd.Series(values), pd.Index(values.tolist()))
    ]
    for frame in (*frames, frame_of({"x": values})):
        assert cells(frame, "x") == frame.numbers("x").tolist() == [256, 0, 256]
    chain = bv.temporal.MarkovChain(np.eye(2))
    assert chain.log_likelihood(np.ones(2, dtype)) == chain.log_likelihood([1, 1])
    with pytest.raises(bv.NotFound, match="256"):
        chain.log_likelihood(values)


def test_a_masked_cell_is_a_gap():
    values = np.ma.masked_equal([[1], [2], [999], [3]], 999)
    assert cells(read_column(values, "x"), "x") == [1, 2, None, 3]
    assert bv.models.GaussianMixture().fit(values).means_.item() == pytest.approx(2, abs=1e-3)
    with pytest.raises(bv.ModelError, match="NaN"):
        bv.Table("a", [0, 1], np.ma.array([0.5, 0.5], mask=[0, 1]))


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_a_databases_decimals_are_numbers(series):
    assert read_numbers(series([Decimal("1.5"), Decimal(2)]), "x").tolist() == [1.5, 2]


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32, ">f8", np.int64, np.longdouble])
@pytest.mark.parametrize("shape", [(0, 3), (5, 1), (70_001, 9), (531, 1100)])
def test_an_array_is_cut_into_its_own_columns(dtype, shape):
    matrix = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    for own in (matrix, matrix[::-2, 1:] if shape[1] > 1 else matrix):
        assert_array_equal(columns_of(own), own.T, strict=True)
