"""Users' numbers as arrays that the core can take."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayesuvius.errors import Error, ModelError

Floats: TypeAlias = NDArray[np.float64]
_Array = TypeVar("_Array", bound=NDArray[Any])


def to_floats(values: object, subject: str, error: type[Error] = ModelError) -> Floats:
    """A copy in C order, so that later changes do not reach a model. A masked cell is NaN."""
    try:
        given = np.asarray(values)
        if given.ndim > 1 and isinstance(values, list | tuple) and _has_masked(values):
            values = np.ma.array(values)
        if given.dtype.kind in "biufO":
            cells = given.astype(np.float64, order="C")
            if given is not values and hasattr(values, "filled"):
                cells[np.ma.getmaskarray(values)] = np.nan  # type: ignore[call-overload]
            return cells
    except OverflowError:
        raise error(f"there is a number too large for a float in {subject}") from None
    except (ValueError, TypeError):
        pass
    raise error(f"{subject} must be a rectangular array of real numbers")


def _has_masked(rows: Iterable[object]) -> bool:
    return any(hasattr(kind, "filled") for kind in set(map(type, rows)))


def frozen(values: _Array) -> _Array:
    """The same array, made read-only."""
    values.setflags(write=False)
    return values


def in_native_order(values: _Array) -> _Array:
    """With this machine's order of bytes, which is the only one that pandas takes."""
    if values.dtype.isnative:
        return values
    return values.astype(values.dtype.newbyteorder())  # type: ignore[return-value]


def aligned(value: Any) -> Any:
    """The same array, or collection of them. Those that came out of a message may need a copy."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if type(value) is dict:
        return {key: aligned(own) for key, own in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(aligned, value))
    return type(value)(map(aligned, value)) if type(value) in (list, tuple) else value


def finite(values: object, subject: str) -> Floats:
    """A read-only copy with no NaN or infinite cell."""
    cells = to_floats(values, subject)
    if not np.isfinite(cells).all():
        raise ModelError(f"{subject} has a NaN or infinite cell")
    return frozen(cells)


def shaped(cells: Floats, subject: str, *shapes: tuple[int, ...]) -> Floats:
    """The same array, if it has one of the shapes."""
    if cells.shape not in shapes:
        raise ModelError(
            f"{subject} has shape {cells.shape}; it needs {' or '.join(map(str, shapes))}"
        )
    return cells


def is_sparse(matrix: object) -> bool:
    """Whether it is one of SciPy's sparse matrices."""
    return hasattr(matrix, "tocsr")


def label_array(labels: Sequence[Hashable]) -> NDArray[Any]:
    """Labels in NumPy's own type if they share a numeric one, and otherwise as they are."""
    if set(map(type, labels)) in ({bool}, {int}, {float}):
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))
