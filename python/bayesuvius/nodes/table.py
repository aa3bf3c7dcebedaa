"""A node with a full table of probabilities."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesuvius import _core, display
from bayesuvius._runtime import require_memory, warn
from bayesuvius.arrays import Floats, frozen, to_floats
from bayesuvius.data.axes import by_states, has_labels, holds_labels, order_of, with_axes
from bayesuvius.errors import ModelError, NotFound, RescaledWarning
from bayesuvius.labels import Label, Name, Names, listing
from bayesuvius.nodes.node import Node, describe_row
from bayesuvius.variable import Variable

# How far a row's sum may miss one in silence, and at all. The slack keeps 0.998 and 0.98 inside.
QUIET_MISS = 0.002 + 1e-12
_LARGEST_MISS = 0.02 + 1e-12


class Table(Node):
    """P(name | parents), indexed `[parent 1, ..., parent n, child]`.

    `values` is an array, or a dict from the parents' states (a tuple, if there are several) to
    rows. A series, a frame or a factor is read by its labels. A row that misses a sum of 1 by up
    to 0.002 is rescaled; by up to 0.02, it is rescaled and the network warns; by more, it is an
    error.
    """

    __slots__ = ("_keys", "_parent_states", "_values")

    def __init__(
        self,
        name: Name,
        states: Iterable[Label],
        values: ArrayLike | Mapping[Any, ArrayLike],
        parents: Names = (),
    ) -> None:
        super().__init__(name, states, parents)
        self._parent_states: tuple[tuple[Label, ...], ...] | None = None
        self._keys: tuple[Any, ...] | None = None
        given: object = values
        if not isinstance(values, np.ndarray | list):
            if isinstance(values, Mapping):
                self._keys, given = tuple(values), list(values.values())
            elif has_labels(values):
                self._keys, given = self._keyed(values)
        if isinstance(given, list | tuple) and holds_labels(given):
            given = self._rows(given)
        cells = to_floats(given, f"the table of {name!r}")
        axes = len(self._parents) + 1 if self._keys is None else 2
        if cells.ndim != axes or cells.shape[-1] != len(self._variable.states):
            raise ModelError(
                f"the table of {name!r} has shape {cells.shape}; it needs "
                + (
                    "a row for each key"
                    if self._keys
                    else f"an axis for each of {axes - 1} parents"
                )
                + f" and a last axis of {len(self.states)}, for its states {listing(self.states)}"
            )
        self._miss, faulty = _core.rescale_rows(cells, _LARGEST_MISS)
        if faulty is not None:
            raise self._row_error(cells, faulty)
        self._values = frozen(cells)

    def _keyed(self, values: Any) -> tuple[tuple[Any, ...] | None, Floats]:
        """The keys of labelled rows, if they have any, and the rows in the order of the states."""
        cells = to_floats(values, f"the table of {self.name!r}")
        cells, axes = with_axes(values, cells, [*self._parents, self.name])
        if axes:
            cells = by_states(cells, -1, axes[-1], self._variable)
        leading = [axis.labels for axis in axes[:-1] if axis.labels]
        if not leading:
            return None, cells
        keys = leading[0] if len(leading) == 1 else list(product(*leading))
        levels = getattr(getattr(values, "index", None), "names", ())
        if len(levels) > 1 and (order := order_of(list(levels), self._parents)):
            keys = [tuple(key[place] for place in order) for key in keys]  # type: ignore[index]
        return tuple(keys), cells.reshape(len(keys), -1)

    def _rows(self, values: Any) -> Any:
        """Nested lists, with each labelled row in the order of the states."""
        if not has_labels(values):
            return list(map(self._rows, values)) if holds_labels(values) else values
        keys, cells = self._keyed(values)
        if keys is not None:
            raise ModelError(
                f"the table of {self.name!r} is a list of parts with labelled rows; join them into "
                "one frame, or pass plain arrays"
            )
        return cells

    def _row_error(self, cells: Floats, row: int) -> ModelError:
        numbers = cells.reshape(-1, cells.shape[-1])[row]
        index = [int(position) for position in np.unravel_index(row, cells.shape[:-1])]
        place = f"the row {index if self._keys is None else self._keys[row]!r} of " * bool(index)
        cause = f"sums to {math.fsum(numbers.clip(0, 1e300)):.6g}, not to 1"
        if not np.isfinite(numbers).all():
            cause = "has a NaN or infinite cell"
        elif numbers.min() < 0:
            cause = "has a negative cell"
        return ModelError(f"{place}the table of {self.name!r} {cause}: {listing(numbers.tolist())}")

    @property
    def values(self) -> Floats:
        """The probabilities, as a read-only array indexed `[parent 1, ..., parent n, child]`."""
        if self._keys is not None:
            raise ModelError(f"rows given by key have no order yet: use net[{self.name!r}].values")
        return self._values

    def bind(self, parents: Sequence[Variable], *, default: Floats | None = None) -> Table:
        """The table with its rows in the order of the parents' states.

        `default` stands for any row that a dict leaves out.
        """
        parent_states = tuple([parent.states for parent in parents])
        shape = (*map(len, parent_states), len(self._variable.states))
        keys = self._keys
        values = self._values if keys is None else self._arranged(keys, parents, default)
        if values.shape != shape:
            raise ModelError(
                f"the table of {self.name!r} has shape {values.shape}, but its parents "
                f"{listing(self._parents)} and its own states need {shape}"
            )
        return tabulated(self._variable, self._parents, parent_states, values)

    def _arranged(
        self, keys: Sequence[Any], parents: Sequence[Variable], default: Floats | None
    ) -> Floats:
        order = row_order(self.name, keys, parents, complete=default is None)
        sizes = [len(parent.states) for parent in parents]
        known = self._values if default is None else np.vstack([self._values, default])
        return frozen(known[order].reshape(*sizes, -1))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return NotImplemented
        heads = [(table._variable, table._parents, table._keys) for table in (self, other)]
        return heads[0] == heads[1] and np.array_equal(self._values, other._values)

    def __hash__(self) -> int:
        return hash((self._variable, self._parents))

    def __repr__(self) -> str:
        return f"{self._title()}\n{display.aligned(*self._shown())}"

    def _repr_html_(self) -> str:
        return display.html_table(*self._shown(), caption=self._title())

    def _shown(self) -> tuple[list[tuple[object, ...]], int]:
        rows = self._values.reshape(-1, len(self.states))
        heading = self._parents
        keys: Iterable[tuple[Label, ...]] = product(*map(range, self._values.shape[:-1]))
        if self._keys is not None:
            heading, keys = ("",), product(self._keys)
        elif self._parent_states is not None:
            keys = product(*self._parent_states)
        shown = islice(zip(keys, rows, strict=True), display.MOST_ROWS)
        lines = [(*key, *map(display.probability, row)) for key, row in shown]
        return [(*heading, *self.states), *lines], len(rows) - len(lines)


def distributions(values: object, subject: str, axes: int) -> Floats:
    """Probabilities along the last of that many axes, under the rules for any table."""
    cells = to_floats(values, subject)
    if cells.ndim != axes or not cells.size:
        raise ModelError(f"{subject} needs {axes} axes and some cells; it has shape {cells.shape}")
    table = Table(subject, range(cells.shape[-1]), cells, list(range(axes - 1)))
    if table._miss > QUIET_MISS:
        warn(f"rows that do not quite sum to 1 were rescaled in {subject}", RescaledWarning)
    return table.values


def row_order(
    name: Name, keys: Sequence[Any], parents: Sequence[Variable], *, complete: bool = True
) -> list[int]:
    """For each combination of the parents' states, its place among the keys of a node, or -1."""
    names = [parent.name for parent in parents]
    rows: dict[tuple[int, ...], int] = {}
    for row, key in enumerate(keys):
        bare = not isinstance(key, tuple) or (len(parents) == 1 and key in parents[0].positions)
        labels = (key,) if bare else key
        if len(labels) != len(parents):
            raise ModelError(
                f"the key {key!r} in the table of {name!r} needs a state for each of its "
                f"parents, {listing(names) or 'and it has none'}"
            )
        try:
            position = tuple(map(Variable.position, parents, labels))
        except NotFound as error:
            raise NotFound(f"in the table of {name!r}, {error}") from None
        if rows.setdefault(position, row) != row:
            raise ModelError(f"the table of {name!r} has the row {key!r} twice")
    sizes, order = [len(parent.states) for parent in parents], []
    for position in product(*map(range, sizes)):
        if position not in rows and complete:
            labels = (parent.states[p] for parent, p in zip(parents, position, strict=True))
            row_name = describe_row(names, labels)
            raise ModelError(f"the table of {name!r} has no row for {row_name}")
        order.append(rows.get(position, -1))
    return order


def tabulated(
    variable: Variable,
    parents: tuple[Name, ...],
    parent_states: tuple[tuple[Label, ...], ...],
    values: Floats,
) -> Table:
    """A bound table from parts that are known to be valid."""
    table = Table.__new__(Table)
    table._variable, table._parents, table._parent_states = variable, parents, parent_states
    table._values, table._keys, table._miss = values, None, 0.0
    return table


def require_table(name: Name, shape: Sequence[int]) -> None:
    """Refuse a node's table if it does not fit: the engine will hold a second copy."""
    require_memory(f"the table of {name!r}", 16 * math.prod(shape), "give it fewer parents")


def empty_table(name: Name, shape: Sequence[int]) -> Floats:
    """Zeros for a node's table, if it fits."""
    require_table(name, shape)
    return np.zeros(shape)
