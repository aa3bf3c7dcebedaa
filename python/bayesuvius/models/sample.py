"""The columns that an estimate rests on, and an account of the rows that it leaves out."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.data import Coded, Frame
from bayesuvius.data.summaries import Summary
from bayesuvius.data.vectors import Flags, in_use, indicator
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Name, Names, listing
from bayesuvius.models.terms import Values, columns_named, gaps_in, read_finite, read_term, taken


class Sample:
    """Columns by the role that they play. Add them all, and then take `complete()`."""

    def __init__(self, frame: Frame, categorical: Names = ()) -> None:
        self.frame, self.rows = frame, frame.rows
        self.left_out: dict[str, int] = {}
        self._categorical = set(columns_named(frame, categorical))
        self._roles: dict[str, dict[Name, Values]] = {}
        self._claimed: dict[Name, str] = {}

    def add(self, role: str, columns: Mapping[Name, Values]) -> None:
        """Columns that have been read already."""
        self._roles[role] = dict(columns)

    def _claim(self, role: str, name: Name) -> Name:
        name = self.frame.columns[self.frame.position(name)]
        if self._claimed.setdefault(name, role) != role:
            raise DataError(f"{name!r} is given both as {self._claimed[name]} and as {role}")
        return name

    def add_numbers(self, role: str, names: Names) -> None:
        """Columns that must be numeric."""
        claimed = [self._claim(role, name) for name in columns_named(self.frame, names)]
        self.add(role, {name: read_finite(self.frame, name) for name in claimed})

    def add_indicator(
        self, role: str, name: Name, on: Label = None, off: Label = None, *, advice: str
    ) -> None:
        """A column of two labels, as 1 and 0."""
        name = self._claim(role, name)
        values = indicator(self.frame, name, on, off, advice=advice)
        self.add(role, {name: np.ascontiguousarray(values)})

    def add_quantity(self, role: str, name: Name, on: Label, option: str) -> None:
        """Numbers, or two labels of which `on` counts as 1."""
        numeric = self.frame.kind(name) in ("boolean", "integer", "real") or all(
            isinstance(label, int | float) for label in self.frame.coded(name).labels
        )
        if on is None and numeric:
            self.add_numbers(role, [name])
        else:
            advice = f"convert it to numbers, or name the label that counts as 1 with {option}="
            self.add_indicator(role, name, on, advice=advice)

    def add_terms(self, role: str, names: Names) -> None:
        """Columns of numbers or of categories."""
        claimed = [self._claim(role, name) for name in columns_named(self.frame, names)]
        self.add(role, {name: read_term(self.frame, name, self._categorical) for name in claimed})

    def add_groups(self, role: str, names: Names) -> None:
        """Columns that only put rows in groups, and so may play another role too."""
        self.add(role, {name: self.frame.coded(name) for name in columns_named(self.frame, names)})

    def complete(self, *, drop: bool = True, gaps_allowed_in: Collection[str] = ()) -> Sample:
        """The rows that have no gaps and some weight. Without `drop`, a gap is an error."""
        if not self.rows:
            raise DataError("the data has no rows")
        gaps: dict[Name, Flags] = {}
        for role, columns in self._roles.items():
            for name, values in () if role in gaps_allowed_in else columns.items():
                # Different columns may share a name, as an outcome and a feature called y do.
                if (own := gaps_in(values)).any():
                    gaps[name] = gaps[name] | own if name in gaps else own
        if gaps and not drop:
            name, rows = next(iter(gaps.items()))
            raise DataError(
                f"{name!r} is missing in {self.frame.describe_row(int(rows.argmax()))}; "
                "pass missing='drop' to leave out rows with gaps"
            )
        sample = self
        if gaps:
            counts = ", ".join(f"{name!r} ({own.sum():,})" for name, own in gaps.items())
            sample = self.without(np.logical_or.reduce(list(gaps.values())), f"gaps in {counts}")
        if (weights := sample.weights) is not None:
            if weights.min() < 0:
                raise DataError(f"the weights in {listing(self.columns('weights'))} are negative")
            sample = sample.without(weights == 0, "a weight of zero")
        return sample

    def without(self, unwanted: Flags, reason: str) -> Sample:
        """The other rows."""
        if not (count := int(np.count_nonzero(unwanted))):
            return self
        if count == self.rows:
            raise DataError(f"no rows are left after leaving out those with {reason}")
        other, kept = copy.copy(self), np.flatnonzero(~unwanted)
        other.rows = len(kept)
        other.left_out = {**self.left_out, reason: self.left_out.get(reason, 0) + count}
        other._roles = {
            role: {name: taken(values, kept) for name, values in columns.items()}
            for role, columns in self._roles.items()
        }
        return other

    def columns(self, role: str) -> dict[Name, Values]:
        """The columns in a role, perhaps none."""
        return self._roles.get(role, {})

    def name(self, role: str) -> Name:
        """The name of a role's one column."""
        if len(columns := self.columns(role)) != 1:
            raise DataError(f"{role} must name one column, not {listing(columns) or 'none'}")
        [name] = columns
        return name

    def numbers(self, role: str) -> Floats:
        """A role's one column of numbers."""
        values = self._roles[role][self.name(role)]
        assert not isinstance(values, Coded)
        return values

    def groups(self, role: str) -> dict[Name, Coded]:
        """A role's columns of labels, with only the labels that occur."""
        return {n: in_use(x) for n, x in self.columns(role).items() if isinstance(x, Coded)}

    def group(self, role: str) -> Coded | None:
        """The same, for a role that has one column or none."""
        return self.groups(role)[self.name(role)] if self.columns(role) else None

    @property
    def weights(self) -> Floats | None:
        """The rows' sampling weights, if they have any."""
        return self.numbers("weights") if self.columns("weights") else None

    def summary(self, **columns: Any) -> Summary:
        """A table of results, in the same library as the data."""
        return Summary(columns, type(self.frame).__name__)
