"""The nodes that an influence diagram has besides chance."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesuvius.arrays import Floats, finite, frozen
from bayesuvius.by_value import ByValue
from bayesuvius.data.axes import axes_of, by_key, has_labels
from bayesuvius.errors import ModelError
from bayesuvius.labels import Label, Name, Names, listing
from bayesuvius.nodes import Table
from bayesuvius.nodes.node import Family, ordered_parents
from bayesuvius.variable import Variable


class Decision(Family, ByValue):
    """A choice among `states`, made once the `parents` are known.

    It also knows all that earlier decisions knew and chose.
    """

    def __init__(self, name: Name, states: Iterable[Label], parents: Names = ()) -> None:
        self._variable, self._parents = Variable(name, states), ordered_parents(name, parents)

    def _arguments(self) -> dict[str, Any]:
        return {"name": self.name, "states": self.states, "parents": list(self._parents)}

    def __hash__(self) -> int:
        return hash(self._variable)

    def __repr__(self) -> str:
        return f"Decision({self.name!r}, {list(self.states)!r}, parents={list(self._parents)!r})"


class Utility(ByValue):
    """A number for each state of the `parents`. A diagram's utilities are added.

    `values` is an array indexed `[parent 1, ..., parent n]`, or a dict from the parents' states
    (a tuple, if there are several) to numbers. A series, a frame or a factor is read by its labels.
    """

    def __init__(
        self, name: Name, values: ArrayLike | Mapping[Any, float], parents: Names = ()
    ) -> None:
        self._name, self._parents = Variable(name, [0]).name, ordered_parents(name, parents)
        if any(axis.labels for axis in axes_of(values)):
            if not has_labels(values):
                raise ModelError(
                    f"the utility {name!r} is in labelled parts; join them into one series or frame"
                )
            values = by_key(values, self._parents, f"the utility {name!r}")
        self._keys = tuple(values) if isinstance(values, Mapping) else None
        given = list(values.values()) if isinstance(values, Mapping) else values
        self._values = finite(given, f"the utility {name!r}")
        if self._values.ndim != (len(self._parents) if self._keys is None else 1):
            raise ModelError(
                f"the utility {name!r} has shape {self._values.shape}; it needs one number for "
                f"each state of its parents, {listing(self._parents) or 'and it has none'}"
            )

    @property
    def name(self) -> Name:
        """The utility's name."""
        return self._name

    @property
    def parents(self) -> tuple[Name, ...]:
        """The parents' names, in the order given."""
        return self._parents

    @property
    def values(self) -> Floats:
        """The numbers, as a read-only array indexed `[parent 1, ..., parent n]`."""
        if self._keys is not None:
            raise ModelError(
                f"numbers given by key have no order yet: use diagram[{self._name!r}].values"
            )
        return self._values

    def bind(self, parents: Sequence[Variable]) -> Utility:
        """The utility with its numbers in the order of the parents' states."""
        values, shape = self._values, tuple(len(parent.states) for parent in parents)
        if self._keys is not None:
            values = frozen(values[key_numbers(self._name, self._keys, parents)])
        if values.shape != shape:
            raise ModelError(
                f"the utility {self._name!r} has shape {values.shape}, but its parents "
                f"{listing(self._parents)} need {shape}"
            )
        return Utility(self._name, values, list(self._parents))

    def _arguments(self) -> dict[str, Any]:
        values = (
            self._values
            if self._keys is None
            else dict(zip(self._keys, self._values.tolist(), strict=True))
        )
        return {"name": self._name, "values": values, "parents": list(self._parents)}

    def __hash__(self) -> int:
        return hash((self._name, self._parents))

    def __repr__(self) -> str:
        return f"<Utility {self._name!r} of {listing(self._parents) or 'nothing'}>"


def key_numbers(
    name: Name, keys: Sequence[Any], parents: Sequence[Variable], *, partial: bool = False
) -> Any:
    """For each state of the parents, which of the keys names it; if `partial`, -1 for none."""
    # A table knows how keys are matched, and two cells of a row can carry a key's number.
    scale = len(keys) + 1
    rows = {
        key: [(number + 1) / scale, 1 - (number + 1) / scale] for number, key in enumerate(keys)
    }
    table = Table(name, [0, 1], rows, [parent.name for parent in parents])
    bound = table.bind(parents, default=np.array([0.0, 1.0]) if partial else None)
    return np.rint(bound.values[..., 0] * scale).astype(np.intp) - 1
