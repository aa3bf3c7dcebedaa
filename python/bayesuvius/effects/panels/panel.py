"""Rows as units by periods."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats
from bayesuvius.data import Coded, Frame
from bayesuvius.data.vectors import in_sorted_order, in_use
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Name, listing, reading
from bayesuvius.models.sample import Sample

_YEAR_FIRST = re.compile(r"\d{4}(\D{1,2}\d+)+z?")
_QUARTER = re.compile(r"(\d{4})\W?q([1-4])|q([1-4])\W?(\d{4})")
# The month, day, hour, minute and second of a moment that leaves them out.
_NEW_YEAR = (1, 1, 0, 0, 0)
_NUMBERED = re.compile(r"([^\W\d]+[ _]?)(-?\d{1,4})")


def moment(label: Label) -> tuple[Any, ...] | None:
    """What a period sorts by, if its text is a number, a date with the year first, or a quarter."""
    if isinstance(text := reading(label), Decimal):
        return (text,)
    if quarter := _QUARTER.fullmatch(str(text)):
        return int(quarter[1] or quarter[4]), 3 * int(quarter[2] or quarter[3]) - 2
    if _YEAR_FIRST.fullmatch(str(text)):
        return tuple(map(int, re.findall(r"\d+", str(text))))
    return None


def periods_before(start: Label, labels: Sequence[Label]) -> int | None:
    """How many of the periods begin before a moment, if they can be compared with it."""
    everything = [start, *labels]
    moments = [own for label in everything if (own := moment(label))]
    # Weeks and half-years are not counted like months.
    units = {re.sub(r"[^a-z]|[mqtz]", "", str(label).lower()) for label in everything}
    if len(moments) < len(everything) or len(units) > 1:
        return None
    when, *beginnings = (own[:6] + _NEW_YEAR[len(own) - 1 :] for own in moments)
    return sum(own < when for own in beginnings)


def _in_time_order(column: Coded, frame: Frame, name: Name) -> Coded | None:
    if not any(isinstance(label, str) for label in column.labels):
        return in_sorted_order(column)
    # Levels that are merely alphabetical were put in that order by a library, not by the user.
    labels, declared = list(column.labels), frame.is_ordered(name)
    chosen = frame.kind(name) == "categorical" and labels != sorted(labels, key=str)
    if chosen and declared:
        return column
    if all(moment(label) for label in column.labels):
        return in_use(column, moment)
    numbered = {label: _NUMBERED.fullmatch(str(label).strip()) for label in column.labels}
    if all(numbered.values()) and len({found[1] for found in numbered.values() if found}) == 1:
        return in_use(column, {x: int(found[2]) for x, found in numbered.items() if found}.get)
    return column if chosen or declared else None


class Panel:
    """A sample with a "unit" and a "time", and at most one row for each pair of them."""

    def __init__(self, sample: Sample) -> None:
        units, times = sample.group("unit"), sample.group("time")
        if units is None or times is None:
            raise DataError("a panel needs both unit= and time=")
        self.sample, self.units = sample, in_sorted_order(units)
        ordered = _in_time_order(times, sample.frame, sample.name("time"))
        self.ordered, self.times = ordered is not None, ordered or in_sorted_order(times)
        self.shape = (len(self.times.labels), len(self.units.labels))
        self.cells = self.times.codes * self.shape[1] + self.units.codes
        ranked = np.sort(self.cells)
        if (repeated := ranked[1:] == ranked[:-1]).any():
            raise DataError(
                f"the panel has duplicate rows for {self.describe(ranked[repeated.argmax()])}"
                + f", and {repeated.sum() - 1:,} more duplicates" * int(repeated.sum() > 1)
                + "; it needs one row for each unit and period"
            )

    def describe(self, cell: Any) -> str:
        """A unit and a period, for a message."""
        time, unit = divmod(int(cell), self.shape[1])
        return (
            f"{self.sample.name('unit')}={self.units.labels[unit]!r} at "
            f"{self.sample.name('time')}={self.times.labels[time]!r}"
        )

    def unordered(self) -> str:
        """Why the periods cannot be put in order, and what to do."""
        return (
            f"the periods in {self.sample.name('time')!r} ({listing(self.times.labels, 3)}) are "
            "text with no clear order; make them numbers, dates, or an ordered categorical"
        )

    def wide(self, values: Floats, gap: float = np.nan) -> Floats:
        """A line for each period, with `gap` where a unit has no row."""
        periods, units = self.shape
        require_memory(f"a panel of {units:,} units by {periods:,} periods", 96 * periods * units)
        table = np.full(periods * units, gap, dtype=np.float64)
        table[self.cells] = values
        return table.reshape(self.shape)
