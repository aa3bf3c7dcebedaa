"""Arrow tables and record batches."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from bayesuvius.arrays import Floats
from bayesuvius.data.frame import Coded, Column, Frame, Kind, text_names, uniform, without_nan
from bayesuvius.errors import DataError
from bayesuvius.labels import Name


class ArrowFrame(Frame):
    """Labels come back dictionary-encoded."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, pa.RecordBatch):
            data = pa.Table.from_batches([data])
        if not isinstance(data, pa.Table):
            raise DataError(f"data must be a whole table, not a {type(data).__name__}")
        super().__init__(data.column_names, data.num_rows)
        self._data = data

    def kind(self, name: Name) -> Kind:
        """How a column is stored."""
        stored, types = self._data.column(self.position(name)).type, pa.types
        kinds: list[tuple[Kind, bool]] = [
            ("categorical", types.is_dictionary(stored)),
            ("text", stored in (pa.string(), pa.large_string(), pa.string_view())),
            ("boolean", types.is_boolean(stored)),
            ("integer", types.is_integer(stored)),
            ("real", types.is_floating(stored) or types.is_decimal(stored)),
        ]
        return next((kind for kind, matches in kinds if matches), "other")

    def is_ordered(self, name: Name) -> bool:
        """Whether it is an ordered dictionary."""
        return bool(getattr(self._data.column(self.position(name)).type, "ordered", False))

    def _coded(self, position: int, start: int, stop: int) -> Coded:
        column = self._data.column(position)[start:stop].dictionary_encode().combine_chunks()
        codes = column.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        return without_nan(codes, column.dictionary.to_pylist())

    def _numbers(self, position: int, rows: slice) -> Floats:
        return np.asarray(
            self._data.column(position)[rows].cast(pa.float64(), safe=False).to_numpy()
        )

    def series(self, name: Name, column: Column) -> Any:
        """An array."""
        if not isinstance(column, Coded):
            return pa.array(column)
        codes = pa.array(column.codes, mask=column.codes < 0)
        return pa.DictionaryArray.from_arrays(codes, pa.array(uniform(column.labels)))

    def like(self, columns: Mapping[Any, Column]) -> Any:
        """A table."""
        arrays = [self.series(name, column) for name, column in columns.items()]
        return pa.table(arrays, names=text_names(columns))

    def replaced(self, columns: Mapping[Name, Column]) -> Any:
        """A copy with some columns' values changed."""
        result = self._data
        for name, column in columns.items():
            position = self.position(name)
            field, new = result.field(position), self.series(name, column)
            coded = isinstance(column, Coded)
            if coded and not pa.types.is_dictionary(field.type):
                new = new.dictionary_decode()
            if not pa.types.is_boolean(new.type) if coded else pa.types.is_floating(field.type):
                with suppress(pa.ArrowException):
                    new = new.cast(field.type)
            result = result.set_column(position, field.with_type(new.type), new)
        return result
