"""What the package needs from a frame, whichever library made it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats, aligned
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Name, find, listing

Kind: TypeAlias = Literal["categorical", "text", "boolean", "integer", "real", "other"]
NUMPY_KINDS: dict[str, Kind] = {"b": "boolean", "i": "integer", "u": "integer", "f": "real"}


class Coded(NamedTuple):
    """A column as positions in a list of labels. A gap is -1."""

    codes: NDArray[np.signedinteger[Any]]
    labels: Sequence[Label]


Column: TypeAlias = Coded | NDArray[Any]


class Frame(ABC):
    """A user's table. No method loops over rows in Python, and results are of the same library."""

    def __init__(self, names: Iterable[Name], rows: int) -> None:
        self.columns = tuple(names)
        self.rows = rows
        self._positions = {name: position for position, name in enumerate(self.columns)}
        self._repeated = {n for at, n in enumerate(self.columns) if self._positions[n] != at}

    def position(self, name: Name) -> int:
        """Where a column is."""
        position = find(name, self._positions, "the data", "column")
        if self.columns[position] in self._repeated:
            raise DataError(f"the data has more than one column named {name!r}")
        return position

    def coded(self, name: Name, start: int = 0, stop: int | None = None) -> Coded:
        """Some rows of a column, by default all.

        A categorical keeps its levels, in order and used or not; other columns' labels come in
        the order in which they appear.
        """
        try:
            end = self.rows if stop is None else stop
            codes, labels = self._coded(self.position(name), start, end)
        except (TypeError, NotImplementedError) as error:
            raise DataError(f"the column {name!r} does not hold plain labels: {error}") from None
        return Coded(aligned(codes), labels)

    def numbers(self, name: Name, start: int = 0, stop: int | None = None) -> Floats:
        """A numeric or Boolean column as floats, with NaN for gaps. Do not write to it."""
        try:
            if self.kind(name) not in ("boolean", "integer", "real"):
                codes, labels = self.coded(name, start, stop)
                if any(not isinstance(label, int | float) for label in labels):
                    raise DataError(
                        f"the column {name!r} must hold numbers; it has {listing(labels)}"
                    )
                return np.array([*labels, np.nan], dtype=np.float64).take(codes)
            return np.asarray(aligned(self._numbers(self.position(name), slice(start, stop))))
        except OverflowError:
            raise DataError(f"the column {name!r} has a number too large for a float") from None

    def is_ordered(self, name: Name) -> bool:
        """Whether a column is a categorical whose levels are declared to be in order."""
        return self.kind(name) == "categorical"

    def describe_row(self, row: int) -> str:
        """A row, for a message."""
        return f"row {row}"

    @abstractmethod
    def kind(self, name: Name) -> Kind:
        """How a column is stored."""

    @abstractmethod
    def _coded(self, position: int, start: int, stop: int) -> Coded: ...

    @abstractmethod
    def _numbers(self, position: int, rows: slice) -> Floats: ...

    @abstractmethod
    def series(self, name: Name, column: Column) -> Any:
        """One column, for the same rows. A coded one becomes a categorical."""

    @abstractmethod
    def like(self, columns: Mapping[Any, Column]) -> Any:
        """A frame of other columns, for the same rows."""

    def matrix(self, names: Sequence[Name], columns: Floats) -> Any:
        """The same, from an array with a row for each column, which is not copied."""
        return self.like(dict(zip(names, columns, strict=True)))

    @abstractmethod
    def replaced(self, columns: Mapping[Name, Column]) -> Any:
        """A copy with some columns' values changed. Each keeps its type, if that can hold them."""


def text_names(names: Iterable[Name]) -> list[str]:
    """Column names for a library that has only text ones."""
    given = list(names)
    texts = [str(name) for name in given]
    if len(set(texts)) < len(texts):
        raise DataError(f"{listing(given)} are not all different as text; use a pandas frame")
    return texts


def uniform(labels: Sequence[Label]) -> list[Any]:
    """Labels for a library whose columns have one type: as they are, or else all as text."""
    kinds = set(map(type, labels))
    if kinds == {int, float}:
        return [float(label) for label in labels]  # type: ignore[arg-type]
    return list(labels) if len(kinds) <= 1 and tuple not in kinds else text_names(labels)


def without_nan(codes: NDArray[np.signedinteger[Any]], labels: list[Any]) -> Coded:
    """Makes NaN and null labels gaps: Polars and Arrow count NaN as a value."""
    present = [label is not None and label == label for label in labels]
    if all(present):
        return Coded(codes, labels)
    renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
    return Coded(renumbered[codes], [x for x, kept in zip(labels, present, strict=True) if kept])
