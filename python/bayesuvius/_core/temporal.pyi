from collections.abc import Sequence
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Diagram",
    "DynamicNet",
    "Hmm",
    "Process",
    "count_symbols",
    "gaussian_log_densities",
    "kalman",
    "train",
    "walk",
]

_Floats: TypeAlias = NDArray[np.float64]
_Codes: TypeAlias = NDArray[np.int32]
_Positions: TypeAlias = NDArray[np.int64]
_Compressed: TypeAlias = tuple[_Positions, _Positions, _Floats]
_Tables: TypeAlias = Sequence[tuple[Sequence[int], _Floats]]
_Columns: TypeAlias = Sequence[_Codes | None]

def walk(rows: _Compressed, start: int | None, seed: int, path: _Codes) -> None: ...
def gaussian_log_densities(
    readings: _Floats, means: _Floats, whiteners: _Floats, peaks: _Floats, out: _Floats
) -> None: ...
def count_symbols(codes: _Codes, weights: _Floats, totals: _Floats) -> None: ...
def kalman(
    question: str,
    model: Sequence[_Floats],
    series: tuple[_Floats, _Floats | None],
    ends: _Positions,
    outputs: Sequence[_Floats | None],
    progress: bool,
) -> _Floats: ...
def train(
    method: str,
    environment: object,
    task: tuple[int, int, float, int, bool],
    schedule: tuple[int, float, float, int],
    scores: _Floats,
    progress: bool,
) -> _Floats: ...

@final
class Hmm:
    def __new__(cls, initial: _Floats, transition: _Floats, emission: _Floats) -> Self: ...
    def answer(
        self,
        question: str,
        seen: NDArray[Any],
        ends: _Positions,
        outputs: tuple[_Floats | None, _Floats | None],
        progress: bool,
    ) -> _Floats: ...
    def log_filter(
        self, seen: NDArray[Any], previous: _Floats | None, out: _Floats | None
    ) -> tuple[float, int]: ...
    def draw_paths(self, seen: NDArray[Any], seed: int, paths: _Codes, progress: bool) -> float: ...

@final
class DynamicNet:
    def __new__(
        cls, sizes: Sequence[int], tables: _Tables, stages: Sequence[Sequence[int]]
    ) -> Self: ...
    def answer(
        self,
        question: tuple[str, Sequence[int]],
        columns: _Columns,
        ends: _Positions,
        out: _Floats | None,
        progress: bool,
    ) -> tuple[_Floats, _Floats]: ...
    def resume(
        self,
        targets: Sequence[int],
        columns: _Columns,
        steps: tuple[int, int],
        message: _Floats,
        out: _Floats | None,
    ) -> tuple[float, int, _Floats]: ...
    def particle_filter(
        self,
        question: tuple[Sequence[int], tuple[int, int]],
        columns: _Columns,
        ends: _Positions,
        outputs: Sequence[_Floats | None],
        progress: bool,
    ) -> _Floats: ...

@final
class Diagram:
    def __new__(
        cls,
        sizes: Sequence[int],
        chances: _Tables,
        utilities: _Tables,
        decisions: Sequence[tuple[int, Sequence[int]]],
    ) -> Self: ...
    def solve(
        self, findings: _Tables, with_variance: bool, progress: bool
    ) -> tuple[float, float, list[tuple[list[int], _Floats]]]: ...

@final
class Process:
    def __new__(cls, actions: int, rows: _Compressed, rewards: _Floats) -> Self: ...
    def value_iteration(
        self, discount: float, tolerance: tuple[float, float], worths: _Floats, progress: bool
    ) -> int: ...
    def induction(self, discount: float, policy: _Floats | None, worths: _Floats) -> None: ...
