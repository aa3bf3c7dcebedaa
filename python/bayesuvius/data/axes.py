"""Numbers that come with labels of their own: a series, a frame or a factor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesuvius.arrays import Floats, to_floats
from bayesuvius.errors import ModelError
from bayesuvius.labels import Label, Name, listing
from bayesuvius.variable import Variable


class Axis(NamedTuple):
    """An axis's name and labels, where it has them."""

    name: Name
    labels: Sequence[Label] | None


def has_labels(values: object) -> bool:
    """Whether reading these by position could pair a number with the wrong state."""
    return any(hasattr(type(values), mark) for mark in ("axes", "columns", "variables"))


def over_states(values: Any, variables: Sequence[Variable], subject: str) -> Floats:
    """A copy with an axis for each variable, by its own labels if it has any."""
    cells = to_floats(values, subject)
    if not isinstance(values, np.ndarray | list) and has_labels(values):
        cells, axes = with_axes(values, cells, [variable.name for variable in variables])
        for place, (axis, variable) in enumerate(zip(axes, variables, strict=False)):
            cells = by_states(cells, place, axis, variable)
    return cells


def with_axes(values: Any, cells: Floats, names: Sequence[Name]) -> tuple[Floats, list[Axis]]:
    """The cells of labelled values and their axes: in the order of `names`, if they have those."""
    if hasattr(type(values), "variables"):
        axes = [Axis(name, values.states(name)) for name in values.variables]
    elif hasattr(type(values), "axes"):
        # pandas numbers what it has no labels for.
        axes = [Axis(own.name, None if _is_default(own) else own.tolist()) for own in values.axes]
    else:
        axes = [Axis(None, None), Axis(None, getattr(values, "column_names", values.columns))]
    if (order := order_of([axis.name for axis in axes], names)) is None:
        return cells, axes
    return np.array(cells.transpose(order), order="C"), [axes[place] for place in order]


def order_of(found: Sequence[Name], names: Sequence[Name]) -> list[int] | None:
    """Where each name is, if the same ones were found."""
    alike = len(found) == len(names) and set(found) == set(names)
    return [found.index(name) for name in names] if alike else None


def by_states(cells: Floats, place: int, axis: Axis, variable: Variable) -> Floats:
    """With that axis in the order of the states, if its labels are states at all."""
    labels = axis.labels or ()
    positions = [variable.match(label) for label in labels]
    if len(labels) != len(variable.states) or set(positions) == {None}:
        return cells
    if set(positions) != set(range(len(labels))):
        raise ModelError(
            f"the numbers for {variable.name!r} are labelled {listing(labels)}, but its states are "
            f"{listing(variable.states)}; relabel them, or pass a plain array"
        )
    return np.ascontiguousarray(cells.take(np.argsort(np.array(positions)), axis=place))


def _is_default(index: Any) -> bool:
    return index.name is None and getattr(index, "step", 0) == 1 and index.start == 0
