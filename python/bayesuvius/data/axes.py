"""Numbers that come with labels of their own: a series, a frame or a factor."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats, to_floats
from bayesuvius.errors import ModelError
from bayesuvius.labels import Label, Name, listing
from bayesuvius.variable import Variable

_NESTS = frozenset({list, tuple})
_SCALARS = frozenset({float, int, bool, str, np.float64})


class Axis(NamedTuple):
    """An axis's name and labels, where it has them."""

    name: Name
    labels: Sequence[Label] | None


def has_labels(values: object) -> bool:
    """Whether reading these by position could pair a number with the wrong state."""
    return any(hasattr(type(values), mark) for mark in ("axes", "columns", "variables"))


def holds_labels(values: Any) -> bool:
    """Whether they have labels, or are nested lists in which something has."""
    if type(values) not in _NESTS:
        return not isinstance(values, np.ndarray) and has_labels(values)
    # No array has more axes, and a list can hold itself.
    for _ in range(64):
        if not values or type(values[0]) in _SCALARS:
            break
        if not _NESTS.issuperset(map(type, values)):
            return any(map(holds_labels, values))
        if values[0] and type(values[0][0]) in _SCALARS:
            break
        values = list(chain.from_iterable(values))
    return False


def axes_of(values: Any) -> list[Axis]:
    """The axes of labelled values, or of the first in a list of them. Plain values have none."""
    if not holds_labels(values):
        return []
    if type(values) in _NESTS:
        return [Axis(None, None), *axes_of(next(filter(holds_labels, values)))]
    if hasattr(type(values), "variables"):
        return [Axis(name, values.states(name)) for name in values.variables]
    if hasattr(type(values), "axes"):
        # pandas numbers what it has no labels for.
        return [Axis(own.name, None if _is_default(own) else own.tolist()) for own in values.axes]
    columns = list(getattr(values, "column_names", values.columns))
    numbered = columns == [f"column_{place}" for place in range(len(columns))]
    return [Axis(None, None), Axis(None, None if numbered else columns)]


def labels_along(values: Any, names: Sequence[Name]) -> list[Sequence[Label] | None]:
    """The labels, or `None`, on each of the axes that `names` describes."""
    axes = axes_of(values)
    order = order_of([axis.name for axis in axes], names) or range(len(axes))
    return [*(axes[place].labels for place in order), *[None] * len(names)][: len(names)]


def in_order(
    values: Any, variables: Sequence[Variable | None], subject: str, names: Sequence[Name] = ()
) -> Any:
    """Values with their first axes in the order of these variables' states. Plain ones stay.

    Other labels are an error. `None` leaves an axis alone. Axes that have the `names`, by default
    those of the variables, may be in any order.
    """
    if not holds_labels(values):
        return values
    names = names or [variable and variable.name for variable in variables]
    if type(values) in _NESTS:
        return [in_order(part, variables[1:], subject, names[1:]) for part in values]
    cells, axes = with_axes(values, np.asarray(values), names[: len(axes_of(values))])
    _refuse_misplaced([axis.name for axis in axes], names, subject)
    for place, (axis, variable) in enumerate(zip(axes, variables, strict=False)):
        if variable is not None and axis.labels is not None:
            cells = cells.take(label_order(axis.labels, variable, subject), axis=place)
    return cells


def by_key(
    values: Any, names: Sequence[Name], subject: str, last: Variable | None = None
) -> dict[Any, Any]:
    """Labelled values as a dict from the states of `names`, for use before those are known.

    With `last`, each value is a row in the order of its states. An axis without labels counts
    from 0.
    """
    every = [*names] if last is None else [*names, last.name]
    cells, axes = with_axes(values, np.asarray(values), every)
    found = [axis.name for axis in axes]
    labels = [axis.labels or range(size) for axis, size in zip(axes, cells.shape, strict=True)]
    keys: list[Any] = list(product(*(labels if last is None else labels[:-1])))
    if last is not None and axes and axes[-1].labels is not None:
        cells = cells.take(label_order(axes[-1].labels, last, subject), axis=-1)
    levels = [list(own.names) for own in getattr(values, "axes", ())]
    if any(len(own) > 1 for own in levels) and found != every:
        depths = [len(own) for own in levels]
        found = list(chain(*levels))[: None if last is None else -1]
        keys = [
            tuple(chain(*(own if n > 1 else [own] for own, n in zip(key, depths, strict=False))))
            for key in keys
        ]
        if order := order_of(found, names):
            keys, found = [tuple(key[place] for place in order) for key in keys], every
    _refuse_misplaced(found, every, subject)
    parts = cells.reshape(len(keys), *(() if last is None else cells.shape[-1:])).tolist()
    keyed = {key[0] if len(key) == 1 else key: own for key, own in zip(keys, parts, strict=True)}
    if len(keyed) < len(keys):
        raise ModelError(f"{subject} has the same label more than once")
    return keyed


def label_order(labels: Sequence[Label], variable: Variable, subject: str) -> list[int]:
    """Where each state is among labels that must be just those states."""
    places = {variable.match(label): place for place, label in enumerate(labels)}
    if None in places or not len(places) == len(labels) == len(variable.states):
        raise ModelError(
            f"{subject} is labelled {listing(labels)}, where {listing(variable.states)} are "
            f"needed for {variable.name!r}; make the two agree, or pass a plain array"
        )
    return [places[position] for position in range(len(labels))]


def over_states(values: Any, variables: Sequence[Variable], subject: str) -> Floats:
    """A copy with an axis for each variable, by its own labels if it has any."""
    if type(values) in _NESTS:
        return to_floats(in_order(values, variables, subject), subject)
    cells = to_floats(values, subject)
    if holds_labels(values):
        cells, axes = with_axes(values, cells, [variable.name for variable in variables])
        for place, (axis, variable) in enumerate(zip(axes, variables, strict=False)):
            cells = by_states(cells, place, axis, variable)
    return cells


def with_axes(
    values: Any, cells: NDArray[Any], names: Sequence[Name]
) -> tuple[NDArray[Any], list[Axis]]:
    """The cells of labelled values and their axes: in the order of `names`, if they have those."""
    axes = axes_of(values)
    if (order := order_of([axis.name for axis in axes], names)) is None:
        return cells, axes
    return np.array(cells.transpose(order), order="C"), [axes[place] for place in order]


def order_of(found: Sequence[Name], names: Sequence[Name]) -> list[int] | None:
    """Where each name is, if the same ones were found."""
    alike = len(found) == len(names) == len(set(names)) and set(found) == set(names)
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


def _refuse_misplaced(found: Sequence[Name], names: Sequence[Name], subject: str) -> None:
    for own, wanted in zip(found, names, strict=False):
        if own is not None and own != wanted and own in names:
            raise ModelError(f"{subject} has the axes {listing(found)}; it needs {listing(names)}")


def _is_default(index: Any) -> bool:
    return index.name is None and getattr(index, "step", 0) == 1 and index.start == 0
