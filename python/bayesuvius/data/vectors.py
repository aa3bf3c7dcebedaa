"""Single columns that arrive on their own, such as an estimator's `y`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats
from bayesuvius.data import Coded, Frame, frame_of
from bayesuvius.data.array_frame import frame_of_vectors
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Name, listing, reading
from bayesuvius.variable import Variable

Flags: TypeAlias = NDArray[np.bool_]
_SWITCH: dict[Label, float] = {0: 0.0, 1: 1.0, "false": 0.0, "true": 1.0}


def read_column(values: Any, name: str, rows: int | None = None) -> Frame:
    """A series, array or list as a frame of one column, called `name`."""
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        raise DataError(f"{name} must have a value for each row; got {values!r}")
    if hasattr(values, "to_frame"):
        frame = frame_of(values.to_frame(name=name))
    else:
        if len(shape := getattr(values, "shape", ())) > 1:
            if shape[1:] != (1,):
                raise DataError(f"{name} must be one column; it has the shape {shape}")
            values = values[:, 0] if hasattr(values, "filled") else np.asarray(values)[:, 0]
        frame = frame_of_vectors(
            {name: values.to_pandas() if hasattr(values, "to_pandas") else values}
        )
    if rows is not None and frame.rows != rows:
        raise DataError(f"{name} has {frame.rows:,} values for {rows:,} rows")
    return frame


def read_labels(values: Any, name: str, rows: int | None = None) -> Coded:
    """A column of labels with no gaps."""
    frame = read_column(values, name, rows)
    coded = frame.coded(name)
    if frame.rows and coded.codes.min() < 0:
        raise DataError(f"{name} is missing in {frame.describe_row(int(coded.codes.argmin()))}")
    return coded


def read_numbers(values: Any, name: str, rows: int | None = None) -> Floats:
    """A column of finite numbers. Do not write to it."""
    frame = read_column(values, name, rows)
    numbers = frame.numbers(name)
    if not (finite := np.isfinite(numbers)).all():
        row = int(finite.argmin())
        cause = "missing" if np.isnan(numbers[row]) else "infinite"
        raise DataError(f"{name} is {cause} in {frame.describe_row(row)}")
    return numbers


def read_weights(values: Any, rows: int, name: str = "sample_weight") -> Floats | None:
    """Weights, if any are given."""
    if values is None:
        return None
    weights = read_numbers(values, name, rows)
    if (weights < 0).any() or not weights.any():
        raise DataError(f"{name} must not be negative, nor zero in every row")
    return weights


def example_rows(codes: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """For each of `count` codes, a row that has it, or -1 if none does."""
    rows = np.full(count + 1, -1)
    # The first rows often have every code.
    for some in (codes[: 64 * count], codes):
        rows[some] = np.arange(len(some))
        if rows[:-1].min(initial=0) >= 0:
            break
    return rows[:-1]


def in_use(column: Coded, order: Callable[[Any], Any] | None = None) -> Coded:
    """Only the labels that occur, as they were or sorted by a key."""
    codes, labels = column.codes.astype(np.intp, copy=False), column.labels
    used = np.flatnonzero(example_rows(codes, len(labels)) >= 0).tolist()
    if order is not None:
        used.sort(key=list(map(order, labels)).__getitem__)
    if used == list(range(len(labels))):
        return Coded(codes, labels)
    ranks = np.full(len(labels) + 1, -1)
    ranks[used] = np.arange(len(used))
    return Coded(ranks.take(codes), [labels[position] for position in used])


def in_sorted_order(column: Coded) -> Coded:
    """The labels that occur, sorted; by their text, if they are of types that do not compare."""
    try:
        return in_use(column, lambda label: label)
    except TypeError:
        return in_use(column, str)


def indicator(
    frame: Frame, name: Name, on: Label = None, off: Label = None, *, advice: str
) -> Floats:
    """1 where a column is on, 0 where it is off, NaN for gaps and 2 for any further label.

    Further labels are allowed only if `off` is named. `advice` tells how to name `on` and `off`.
    """
    if on is None and off is None and frame.kind(name) in ("boolean", "integer", "real"):
        values = frame.numbers(name)
        if (
            frame.kind(name) == "boolean"
            or ((values == 0) | (values == 1) | np.isnan(values)).all()
        ):
            return values
    codes, labels = frame.coded(name)
    if not labels:
        return np.full(frame.rows, np.nan)
    variable = Variable(name, labels)
    if on is None:
        numbers = [_SWITCH.get(reading(label), 2.0) for label in labels]
        unclear = 2.0 in np.take([*numbers, 0.0], codes)
    else:
        numbers = [0.0 if off is None else 2.0] * len(labels)
        numbers[variable.position(on)] = 1.0
        unclear = off is None and len(in_use(Coded(codes, labels)).labels) > 2
    if off is not None:
        if on is None or variable.position(off) == variable.position(on):
            raise DataError(f"{name!r} needs two different values to compare; {advice}")
        numbers[variable.position(off)] = 0.0
    if unclear:
        raise DataError(
            f"{name!r} must be 0 and 1, or False and True, but has {listing(labels, 6)}; {advice}"
        )
    return np.take([*numbers, np.nan], codes)


def read_indicator(values: Any, name: str, on: Label, rows: int | None, *, advice: str) -> Flags:
    """A column of two labels with no gaps, both of which occur, as whether each row is on."""
    frame = read_column(values, name, rows)
    numbers = indicator(frame, name, on, advice=advice)
    if (gaps := np.isnan(numbers)).any():
        raise DataError(f"{name} is missing in {frame.describe_row(int(gaps.argmax()))}")
    if numbers.all() or not numbers.any():
        found = listing(in_use(frame.coded(name)).labels) or "none"
        raise DataError(f"{name} needs two different values, and has only one level: {found}")
    return np.asarray(numbers == 1)
