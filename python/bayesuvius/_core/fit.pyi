from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "column_sums",
    "count",
    "expect_gaussians",
    "few_values",
    "information_given_last",
    "sum_moments",
    "transpose",
]

_Floats: TypeAlias = NDArray[np.float64]
_Columns: TypeAlias = Sequence[tuple[NDArray[np.signedinteger[Any]], int]]
_Gaussians: TypeAlias = tuple[
    Sequence[tuple[Sequence[int], _Floats, NDArray[np.int32] | None]],
    Sequence[tuple[_Floats, float, float]],
]

def few_values(values: _Floats, most: int) -> tuple[list[float], NDArray[np.int8]] | None: ...
def transpose(matrix: NDArray[Any], width: int, out: NDArray[Any]) -> None: ...
def column_sums(given: Sequence[tuple[_Floats, float]], weights: _Floats | None) -> _Floats: ...
def count(
    rows: int, columns: _Columns, weights: _Floats | None, scopes: Sequence[Sequence[int]]
) -> _Floats: ...
def information_given_last(rows: int, columns: _Columns, weights: _Floats | None) -> _Floats: ...
def expect_gaussians(
    gaussians: _Gaussians, weights: _Floats | None, noise: _Floats | None
) -> tuple[_Floats, _Floats, _Floats]: ...
def sum_moments(gaussians: _Gaussians, weights: _Floats | None) -> _Floats: ...
