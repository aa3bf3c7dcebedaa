"""Numeric NumPy arrays and coded labels as columns, without the cost of making a frame of them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesuvius._core.fit import transpose
from bayesuvius.arrays import Floats, in_native_order
from bayesuvius.data.frame import NUMPY_KINDS, Coded, Column, Frame, Kind
from bayesuvius.data.pandas_frame import PandasFrame, build_frame
from bayesuvius.labels import Name


def frame_of_vectors(vectors: Mapping[Name, Any]) -> Frame:
    """A frame of some vectors of one length."""
    if all(type(x) is np.ndarray and x.dtype.kind in NUMPY_KINDS for x in vectors.values()):
        return ArrayFrame(vectors)
    return PandasFrame(vectors)


def columns_of(matrix: NDArray[Any]) -> NDArray[Any]:
    """The transpose, with each line contiguous."""
    if matrix.flags.f_contiguous or matrix.dtype.kind not in NUMPY_KINDS or matrix.itemsize > 8:
        return matrix.T
    cells, lines = np.require(matrix, None, ["C", "A"]), np.empty(matrix.shape[::-1], matrix.dtype)
    bits = f"u{matrix.itemsize}"
    transpose(cells.ravel().view(bits), matrix.shape[1], lines.ravel().view(bits))
    return lines


class ArrayFrame(Frame):
    """Results are pandas', as for any dict of columns."""

    def __init__(self, vectors: Mapping[Name, Column]) -> None:
        self._vectors = list(vectors.values())
        first = self._vectors[0]
        super().__init__(vectors, len(first.codes if isinstance(first, Coded) else first))

    def kind(self, name: Name) -> Kind:
        """How a column is stored."""
        vector = self._vectors[self.position(name)]
        return "categorical" if isinstance(vector, Coded) else NUMPY_KINDS[vector.dtype.kind]

    def _coded(self, position: int, start: int, stop: int) -> Coded:
        if isinstance(vector := self._vectors[position], Coded):
            return Coded(vector.codes[start:stop], vector.labels)
        codes, labels = pd.factorize(in_native_order(vector[start:stop]))
        return Coded(codes, labels.tolist())

    def _numbers(self, position: int, rows: slice) -> Floats:
        return np.asarray(self._vectors[position][rows], np.float64)

    @cached_property
    def _pandas(self) -> PandasFrame:
        return PandasFrame(build_frame(dict(zip(self.columns, self._vectors, strict=True)), None))

    def series(self, name: Name, column: Column) -> Any:
        """A series."""
        return self._pandas.series(name, column)

    def like(self, columns: Mapping[Any, Column]) -> Any:
        """A frame."""
        return self._pandas.like(columns)

    def replaced(self, columns: Mapping[Name, Column]) -> Any:
        """A frame with some columns' values changed."""
        return self._pandas.replaced(columns)
