from collections.abc import Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Forest",
    "absorb",
    "cell_influence",
    "cell_squares",
    "cell_sums",
    "group_sums",
    "grow_classifier",
    "grow_uplift",
    "nearest_mixes",
    "neighbour_residuals",
    "squared_lengths",
    "weighted_gram",
]

_Floats: TypeAlias = NDArray[np.float64]
_Grouping: TypeAlias = tuple[NDArray[np.intp], int]
_Study: TypeAlias = tuple[_Grouping, _Floats, _Floats, _Floats | None]
_Fit: TypeAlias = tuple[_Floats, _Floats, bool]
_Grown: TypeAlias = tuple[_Floats, list[int], list[int], _Floats, _Floats]

def weighted_gram(matrix: _Floats, weights: _Floats | None) -> _Floats: ...
def squared_lengths(matrix: _Floats, lower: _Floats) -> _Floats: ...
def group_sums(matrix: _Floats, weights: _Floats | None, grouping: _Grouping) -> _Floats: ...
def absorb(
    matrix: _Floats, weights: _Floats | None, groupings: Sequence[_Grouping]
) -> tuple[_Floats, _Floats, bool]: ...
def cell_sums(rows: _Study) -> _Floats: ...
def cell_squares(rows: _Study, cells: _Fit) -> _Floats: ...
def cell_influence(rows: _Study, cells: _Fit, slopes: _Floats, offsets: _Floats) -> _Floats: ...
def neighbour_residuals(positions: _Floats, values: _Floats, wanted: int) -> _Floats: ...
def nearest_mixes(
    points: _Floats, targets: Sequence[int], barred: int, progress: bool
) -> _Floats: ...
def grow_classifier(
    features: tuple[_Floats, Sequence[bool]],
    classes: tuple[NDArray[np.uint32], int],
    weights: _Floats | None,
    limits: tuple[int, int, int],
    rule: tuple[bool, float],
    progress: bool,
) -> _Grown: ...
def grow_uplift(
    features: tuple[_Floats, Sequence[bool]],
    experiment: tuple[NDArray[np.bool_], _Floats],
    rule: tuple[str, int],
    limits: tuple[int, int, int],
    sampling: tuple[int, float, bool, int],
    progress: bool,
) -> _Grown: ...

@final
class Forest:
    def __new__(cls, nodes: _Floats, levels: Sequence[int], roots: Sequence[int]) -> Forest: ...
    def predict(self, features: _Floats, values: _Floats) -> _Floats: ...
