"""pandas frames, and dicts of columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayesuvius.arrays import Floats, in_native_order
from bayesuvius.data.frame import NUMPY_KINDS, Coded, Column, Frame, Kind
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Name

_INFERRED_KINDS: dict[str, Kind] = {
    "string": "text",
    "boolean": "boolean",
    "integer": "integer",
    "floating": "real",
    "decimal": "real",
    "mixed-integer-float": "real",
}


class PandasFrame(Frame):
    """Results keep the index."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            try:
                data = pd.DataFrame(dict(data), copy=False)
            except (ValueError, TypeError) as error:
                raise DataError(f"a dict of data needs columns of one length: {error}") from None
            except OverflowError:
                raise DataError("the data has a number too large for a float") from None
        if not isinstance(data, pd.DataFrame):
            raise DataError(f"data must be a whole frame, not a {type(data).__name__}")
        super().__init__(data.columns.tolist(), len(data))
        self._data = data
        self._series: dict[int, pd.Series[Any]] = {}

    def _column(self, position: int) -> pd.Series[Any]:
        if position not in self._series:
            column = self._data[self.columns[position]]
            if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
                column = pd.Series(in_native_order(column.to_numpy()), copy=False)
            self._series[position] = column
        return self._series[position]

    def kind(self, name: Name) -> Kind:
        """How a column is stored; for Python objects, what they are."""
        column = self._column(self.position(name))
        if isinstance(column.dtype, pd.CategoricalDtype):
            return "categorical"
        if column.dtype.kind in NUMPY_KINDS:
            return NUMPY_KINDS[column.dtype.kind]
        return _INFERRED_KINDS.get(pd.api.types.infer_dtype(column, skipna=True), "other")

    def is_ordered(self, name: Name) -> bool:
        """Whether it is an ordered categorical."""
        return bool(getattr(self._column(self.position(name)).dtype, "ordered", False))

    def _coded(self, position: int, start: int, stop: int) -> Coded:
        values = self._column(position).array
        if isinstance(values, pd.Categorical):
            return Coded(values.codes[start:stop], values.categories.tolist())
        codes, labels = values[start:stop].factorize()
        # Over NumPy, the array's own list would hold NumPy's scalars.
        plain = np.asarray(labels) if isinstance(labels, pd.arrays.NumpyExtensionArray) else labels
        return Coded(codes, plain.tolist())

    def _numbers(self, position: int, rows: slice) -> Floats:
        column = self._column(position)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in NUMPY_KINDS:
            # Its gaps are NaN already, and pandas would search for them.
            return np.asarray(column.to_numpy()[rows], dtype=np.float64)
        cells = column.array[rows]
        return np.asarray(cells.to_numpy(dtype=np.float64, na_value=np.nan))

    def describe_row(self, row: int) -> str:
        """Its position, and its index if that differs."""
        [label] = self._data.index[row : row + 1].tolist()
        return f"row {row}" + ("" if str(label) == str(row) else f" (index {label!r})")

    def series(self, name: Name, column: Column) -> pd.Series[Any]:
        """A series with the frame's index."""
        return pd.Series(_native(column), index=self._data.index, name=name, copy=False)

    def like(self, columns: Mapping[Any, Column]) -> pd.DataFrame:
        """A frame with the same index."""
        return build_frame(columns, self._data.index)

    def matrix(self, names: Sequence[Name], columns: Floats) -> pd.DataFrame:
        """A frame with the same index, in one block."""
        heading = _levels(names).categories.view()
        return pd.DataFrame(columns.T, index=self._data.index, columns=heading, copy=False)

    def replaced(self, columns: Mapping[Name, Column]) -> pd.DataFrame:
        """A copy with some columns' values changed."""
        result = self._data.copy()
        for name, column in columns.items():
            position = self.position(name)
            dtype = self._column(position).dtype
            if not isinstance(column, Coded):
                values: Any = pd.Series(column).astype(dtype).array if dtype.kind == "f" else column
            elif isinstance(dtype, pd.CategoricalDtype):
                values = pd.Categorical.from_codes(
                    column.codes, _index(column.labels), dtype.ordered
                )
            else:
                values = _in_type(column.labels, dtype).take(column.codes, allow_fill=True)
            result.isetitem(position, values)
        return result


def build_frame(columns: Mapping[Any, Column], index: pd.Index[Any] | None) -> pd.DataFrame:
    """A frame over the columns' own memory."""
    natives = {name: _native(column) for name, column in columns.items()}
    return pd.DataFrame(natives, index=index, copy=False)


def _index(labels: Sequence[Label]) -> pd.Index[Any]:
    return pd.Index(list(labels), tupleize_cols=False)


def _levels(labels: Sequence[Label]) -> pd.CategoricalDtype:
    return _shared_levels(*labels) if len(labels) < 100 else pd.CategoricalDtype(_index(labels))


# pandas takes longer over these than the engine over a small frame, and most variables share them.
@lru_cache(maxsize=1024, typed=True)
def _shared_levels(*labels: Label) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(_index(labels))


def _native(column: Column) -> Any:
    if isinstance(column, Coded):
        return pd.Categorical.from_codes(column.codes, dtype=_levels(column.labels), validate=False)
    return column


def _in_type(labels: Sequence[Label], dtype: Any) -> Any:
    natural = _index(labels)
    try:
        cast = natural.astype(dtype)
    except (ValueError, TypeError):
        return natural.array
    # A column of gaps is read as floats, which must not turn True into 1.0.
    same = cast.tolist() == list(labels) and (natural.dtype.kind == "b") <= (
        cast.dtype.kind in "bO"
    )
    return (cast if same else natural).array
