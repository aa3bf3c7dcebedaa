"""`X` and a numeric `y`, as arrays in standard units."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats, to_floats
from bayesuvius.data import Coded, frame_of
from bayesuvius.data.vectors import read_numbers, read_weights
from bayesuvius.errors import DataError
from bayesuvius.labels import Name
from bayesuvius.models.estimator import Estimator, Features, has_names, read_features
from bayesuvius.models.terms import Levels, Values, gaps_in, levels_of, read_as_fitted, read_term
from bayesuvius.neural.heads import Scale


def finite(values: Any, name: str) -> Floats:
    """An array with no gaps, by row first."""
    array = to_floats(values, name, DataError)
    if not array.ndim:
        raise DataError(f"{name} must have a value for each row; got {values!r}")
    if not (known := np.isfinite(array)).all():
        row = np.unravel_index(known.argmin(), array.shape)[0]
        raise DataError(f"{name} is missing or infinite in row {row}; fill the gaps first")
    return array


def read_targets(y: Any, rows: int) -> Floats:
    """One number for each row, or several."""
    if has_names(y):
        frame = frame_of(y)
        y = np.column_stack([frame.numbers(name) for name in frame.columns])
    targets = read_numbers(y, "y", rows) if np.ndim(y) < 2 else finite(y, "y")
    if targets.ndim > 2 or len(targets) != rows or not targets.size:
        raise DataError(f"y has the shape {targets.shape}; it needs {rows:,} rows of numbers")
    return targets


def with_weight(values: Floats, sample_weight: Any) -> Floats:
    """The rows that count. The others may hold wild values, which must not set a scale."""
    weights = read_weights(sample_weight, len(values))
    return values if weights is None else values[weights > 0]


class Inputs(NamedTuple):
    """How a fitted network reads `X`. A column of labels becomes a column for each label."""

    columns: Sequence[Name]
    levels: list[Levels]
    shape: tuple[int, ...]
    scale: Scale

    @classmethod
    def of(cls, X: Any, spatial_axes: int = 0, sample_weight: Any = None) -> tuple[Inputs, Floats]:
        """With the rows. Along the spatial axes all cells share a scale, as a filter needs."""
        if has_names(X):
            features = frame, names = read_features(X)
            columns = [read_term(frame, name, ()) for name in names]
            values, levels = _matrix(features, columns), list(map(levels_of, columns))
        else:
            values = _array(X)
            names = [f"x{position}" for position in range(values.shape[1])]
            levels = [None] * len(names)
        if not values.size:
            raise DataError(f"X has no data: its shape is {values.shape}")
        # The weights of an input that never varied stay random, so it must stay at zero.
        axes = tuple(range(min(1 + spatial_axes, values.ndim)))
        scale = Scale.of(with_weight(values, sample_weight), axes, flat=np.inf)
        return cls(names, levels, values.shape[1:], scale), scale.standard(values)

    def read(self, estimator: Estimator, X: Any) -> Floats:
        """New rows."""
        if has_names(X) or any(self.levels):
            features = frame, names = estimator._features(X)
            pairs = zip(names, self.levels, strict=True)
            columns = [read_as_fitted(frame, *pair, unseen_as_gap=False) for pair in pairs]
            values = _matrix(features, columns)
        else:
            values = _array(X)
        if values.shape[1:] != self.shape:
            raise DataError(f"X has rows of the shape {values.shape[1:]}, not {self.shape}")
        return self.scale.standard(values)


def _array(X: Any) -> Floats:
    if hasattr(X, "toarray"):
        raise DataError("X is a sparse matrix; pass X.toarray()")
    if (values := finite(X, "X")).ndim < 2:
        raise DataError(f"X must be a frame, or an array by row and feature; got {values.shape}")
    return values


def _matrix(features: Features, columns: list[Values]) -> Floats:
    frame, parts = features.frame, [np.empty((features.frame.rows, 0))]
    for name, own in zip(features.columns, columns, strict=True):
        if (gaps := gaps_in(own)).any():
            row = frame.describe_row(int(gaps.argmax()))
            raise DataError(f"{name!r} is missing in {row}; fill the gaps first")
        if isinstance(own, Coded):
            needed = 24 * frame.rows * len(own.labels)
            require_memory(f"a column for each label of {name!r}", needed, "leave it out")
            parts.append(1.0 * (own.codes[:, None] == np.arange(len(own.labels))))
        else:
            parts.append(own[:, None])
    return np.hstack(parts)
