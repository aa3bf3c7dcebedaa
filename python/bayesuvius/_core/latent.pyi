import numpy as np
from numpy.typing import NDArray

from . import _Floats

__all__ = ["descend_divergence", "descend_gradient", "descend_squares", "mixture_pass"]

def mixture_pass(
    columns: _Floats, components: tuple[_Floats, _Floats, _Floats], wanted: str
) -> _Floats: ...
def descend_gradient(
    weights: _Floats,
    sums: _Floats,
    gradient: list[_Floats],
    step: tuple[float, float, float, tuple[float, float] | None],
) -> None: ...
def descend_squares(factor: _Floats, gram: _Floats, cross: _Floats, sweeps: int) -> _Floats: ...
def descend_divergence(
    factor: _Floats,
    held: _Floats,
    data: tuple[NDArray[np.uint64], NDArray[np.uint32], _Floats],
    newton: bool,
    measured: bool,
) -> tuple[_Floats, float]: ...
