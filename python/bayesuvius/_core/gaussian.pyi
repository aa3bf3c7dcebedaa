from collections.abc import Sequence
from typing import Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from . import _Floats

__all__ = ["Network", "average_cases", "weigh_cases"]

_Numbers: TypeAlias = Sequence[int]

def weigh_cases(logarithms: _Floats, counts: NDArray[np.intp]) -> _Floats: ...
def average_cases(lines: _Floats, weights: _Floats, counts: NDArray[np.intp]) -> _Floats: ...

@final
class Network:
    def __new__(
        cls,
        parents: Sequence[Sequence[int]],
        given: Sequence[Sequence[tuple[int, int]]],
        parameters: Sequence[_Floats],
    ) -> Self: ...
    def components(self, nodes: Sequence[int], observed: Sequence[int]) -> list[int]: ...
    def answer(
        self,
        question: tuple[_Numbers, _Numbers, bool, bool, bool, _Floats | None],
        cases: tuple[
            NDArray[np.uint32], _Numbers, _Floats | list[_Floats], _Numbers, NDArray[np.int32]
        ],
        progress: bool,
    ) -> _Floats: ...
