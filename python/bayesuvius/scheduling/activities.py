"""A project's activities, and reading them from a frame."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from bayesuvius.data import Frame
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Name, is_missing, listing, reading, several
from bayesuvius.options import as_float

_ESTIMATES = ("optimistic", "likely", "pessimistic")
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d")
# Each part of an activity, and the headings under which it is found by itself.
_HEADINGS = {
    "activity": ("activity", "task", "name", "id"),
    "predecessors": ("predecessors", "predecessor", "after", "dependson"),
    "start": ("start", "from", "tail"),
    "end": ("end", "to", "head"),
    "duration": ("duration", "mean"),
    "variance": ("variance",),
    "optimistic": ("optimistic",),
    "likely": ("likely", "mostlikely", "mode"),
    "pessimistic": ("pessimistic",),
}


@dataclass(frozen=True)
class Activity:
    """A piece of work. Its `duration` is a number, or (optimistic, likeliest, pessimistic).

    It comes `after` other activities; or, on an arrow, it runs between two `events`. A single
    duration may have a `variance`.
    """

    name: Name
    duration: Any
    _: KW_ONLY
    variance: float = 0.0
    after: Any = ()
    events: Any = None

    def __post_init__(self) -> None:
        points: tuple[Any, ...] = tuple(several(self.duration, ()))
        if not all(0 <= as_float(x) < math.inf for x in (*points, self.variance)):
            raise ModelError(
                f"the duration and variance of {self.name!r} must be finite numbers, not negative"
            )
        if len(points) not in (1, 3) or list(points) != sorted(points):
            raise ModelError(
                f"the duration of {self.name!r} must be a number, or optimistic <= likeliest <= "
                f"pessimistic; got {self.duration!r}"
            )
        if self.variance and (len(points) == 3 or not points[0]):
            raise ModelError(
                f"{self.name!r} can have a variance only with one duration, above zero"
            )
        events = None if self.events is None else tuple(several(self.events, ()))
        if events is not None and len(events) != 2:
            raise ModelError(f"the events of {self.name!r} must be its start and its end")
        duration = tuple(map(float, points)) if len(points) == 3 else float(points[0])
        for part, value in (
            ("duration", duration),
            ("after", tuple(several(self.after, ()))),
            ("events", events),
        ):
            object.__setattr__(self, part, value)

    @property
    def moments(self) -> tuple[float, float]:
        """The duration's mean and variance."""
        if not isinstance(self.duration, tuple):
            return self.duration, self.variance
        low, mode, high = self.duration
        return (low + 4 * mode + high) / 6, ((high - low) / 6) ** 2


def read_activities(data: Any, frame: Frame, columns: Mapping[str, Name]) -> list[Activity]:
    """An activity for each row. `columns` names those whose headings are not the usual ones."""
    if unknown := columns.keys() - _HEADINGS.keys():
        raise ModelError(
            f"the columns that can be named are {listing(_HEADINGS)}, not {listing(unknown)}"
        )
    plain = {re.sub(r"[\W_]", "", str(name)).casefold(): name for name in frame.columns}
    found = {
        part: plain[h] for part, headings in _HEADINGS.items() for h in headings[::-1] if h in plain
    }
    found |= columns
    on_arrows = (
        "start" in found and "end" in found and ("predecessors" not in found or "start" in columns)
    )
    if not on_arrows and not {"activity", "predecessors"} <= found.keys():
        raise DataError(
            "a project needs the columns activity and predecessors, or start and end; the data has "
            f"{listing(frame.columns)}. Name them with activity=, predecessors=, start= or end="
        )
    if 0 < len(found.keys() & _ESTIMATES) < 3 or not found.keys() & {"duration", *_ESTIMATES}:
        raise DataError(
            "a project needs the column duration, or all of optimistic, likely and pessimistic; "
            f"the data has {listing(frame.columns)}. Name them with those keywords"
        )

    def labels(part: str) -> list[Any]:
        codes, known = frame.coded(found[part])
        if frame.rows and codes.min() < 0:
            raise DataError(
                f"{found[part]!r} is missing in {frame.describe_row(int(codes.argmin()))}"
            )
        return [x.strip() if isinstance(x := known[code], str) else x for code in codes]

    def figures(part: str) -> list[float]:
        return (
            list(frame.numbers(found[part]).tolist()) if part in found else [math.nan] * frame.rows
        )

    events = (
        list(zip(labels("start"), labels("end"), strict=True)) if on_arrows else [None] * frame.rows
    )
    if on_arrows and "start" not in columns and any(_DATE.match(str(e and e[0])) for e in events):
        raise DataError(
            f"{found['start']!r} holds dates, which are not events; name the column that says what "
            "each activity comes after with predecessors="
        )
    names = (
        labels("activity") if "activity" in found else [f"{a}-{b}" for a, b in filter(None, events)]
    )
    cells: Iterable[Any] = [None] * frame.rows
    if not on_arrows:
        # A cell may hold a list, which is no label.
        column = data[frame.columns[frame.position(found["predecessors"])]]
        cells = column.to_pylist() if hasattr(column, "to_pylist") else column
    known, activities = set(map(reading, names)), []
    estimates = zip(*map(figures, _ESTIMATES), strict=True)
    rows = zip(
        names, estimates, figures("duration"), figures("variance"), cells, events, strict=True
    )
    for name, three, duration, variance, cell, ends in rows:
        single = all(map(math.isnan, three))
        spread = variance if single and not math.isnan(variance) else 0.0
        after = _predecessors(cell, known)
        activities.append(
            Activity(name, duration if single else three, variance=spread, after=after, events=ends)
        )
    return activities


def _predecessors(cell: Any, known: set[Any]) -> list[Any]:
    """A list, one name, or names between commas, semicolons or spaces. A dash stands for none."""
    if not isinstance(cell, str):
        return [] if is_missing(cell) else several(cell, ())
    if reading(cell) in known:
        return [cell]
    names = []
    for part in re.split(r"[,;]", cell):
        words = (
            [part]
            if reading(part) in known or not all(reading(w) in known for w in part.split())
            else part.split()
        )
        names += [word.strip() for word in words]
    return [name for name in names if reading(name) in known or name.casefold() not in _NOTHING]


_NOTHING = ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "none")
