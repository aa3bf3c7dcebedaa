"""A project's schedule, and its chance of meeting a deadline."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius import _core, plotting
from bayesuvius._runtime import room, tracked
from bayesuvius.arrays import Floats
from bayesuvius.by_value import ByValue
from bayesuvius.data import Coded, Frame, frame_of, new_frame
from bayesuvius.errors import ModelError, NotFound
from bayesuvius.graph.graph import topological_order
from bayesuvius.labels import Name, listing, reading, suggestion
from bayesuvius.options import between, generator, one_of, probability, whole
from bayesuvius.scheduling.activities import Activity, read_activities
from bayesuvius.scheduling.durations import Durations
from bayesuvius.scheduling.integration import integrate, merges

# Slack up to this share of the project's length is rounding.
_ROUNDING = 1e-12
_CHUNK_CELLS = 1 << 22
_EVENT = Durations(Activity("event", 0))


@dataclass(frozen=True)
class NormalDiagnostics:
    """What the normal approximation rests on."""

    path: tuple[Name, ...]
    deviation: float
    """The standard deviation of the path's length."""
    least_slack: float
    """Among the activities that it ignores. Unless it is many deviations, they matter."""


class Approximated(float):
    """A chance from the normal approximation, with its `diagnostics`."""

    diagnostics: NormalDiagnostics


@dataclass(frozen=True, eq=False)
class Simulation:
    """Many runs of a project."""

    durations: Floats
    """How long the project took in each."""
    criticality: dict[Name, float]
    """For each activity, the share of the runs in which it was critical."""

    def probability(self, deadline: float) -> float:
        """The share of the runs that met the deadline."""
        return float((self.durations <= _with_rounding(deadline)).mean())

    def standard_error(self, deadline: float) -> float:
        """Of that share."""
        share = self.probability(deadline)
        return math.sqrt(share * (1 - share) / len(self.durations))

    def quantile(self, share: float) -> float:
        """The deadline that this share of the runs met."""
        return float(np.quantile(self.durations, probability("share", share)))


class Project(ByValue):
    """A project, from a list of `Activity` or from a frame with a row for each.

    The frame has `activity` and `predecessors`, or the events `start` and `end`; and `optimistic`,
    `likely` and `pessimistic`, or `duration` and perhaps `variance`. Give other headings by
    keyword, as in `likely="m"`.
    """

    def __init__(self, activities: Any, **columns: Name) -> None:
        self._frame: Frame | None = None
        if isinstance(activities, Mapping) or hasattr(activities, "columns") or columns:
            self._frame = frame_of(activities)
            activities = read_activities(activities, self._frame, columns)
        self._activities: tuple[Activity, ...] = tuple(
            activities if isinstance(activities, Iterable) else ()
        )
        if not self._activities or not all(isinstance(a, Activity) for a in self._activities):
            raise ModelError("a project needs some activities: a frame, or a list of Activity")
        self._names = [activity.name for activity in self._activities]
        self._events, arcs = _arcs(self._activities)
        count = len(self._names) + len(self._events)
        self._order = topological_order(
            _core.Graph(count, arcs, [], []), [*self._names, *self._events]
        )
        self._before: list[list[int]] = [[] for _ in range(count)]
        self._after: list[list[int]] = [[] for _ in range(count)]
        for earlier, later in arcs:
            self._before[later].append(earlier)
            self._after[earlier].append(later)
        moments = [activity.moments for activity in self._activities] + [(0.0, 0.0)] * len(
            self._events
        )
        self._means, self._variances = np.array(moments).T
        earliest, remaining = np.empty((2, count, 1))
        self._length = float(self._sweep(self._means[:, None], earliest, remaining)[0])
        self._earliest = earliest[:, 0]
        slack = self._length - self._earliest - remaining[:, 0]
        self._slack = np.where(slack > _ROUNDING * self._length, slack, 0)

    @property
    def activities(self) -> tuple[Activity, ...]:
        """The activities, in the order given."""
        return self._activities

    @property
    def duration(self) -> float:
        """The length of a critical path, with each activity at its mean."""
        return self._length

    @property
    def variance(self) -> float:
        """The sum of the variances along the `critical_path`."""
        return float(self._variances[self._critical_path].sum())

    @property
    def critical_path(self) -> tuple[Name, ...]:
        """A longest chain of activities; of several, the one with the greatest variance."""
        return self._named(self._critical_path)

    def critical_paths(self, most: int = 1000) -> list[tuple[Name, ...]]:
        """Every longest chain of activities. More than `most` of them is an error."""
        paths = list(islice(self._paths(), whole("most", most) + 1))
        if len(paths) > most:
            raise ModelError(
                f"there are over {most:,} critical paths; raise most=, or use schedule()"
            )
        return list(map(self._named, paths))

    def schedule(self) -> Any:
        """A frame with each activity's mean duration, earliest and latest times, and slack.

        `slack` delays the project if it is exceeded, and `free_slack` some next activity.
        """
        count, finish = len(self._names), self._earliest + self._means
        # An event is no work, so what waits for it is what must not be delayed.
        needed = np.zeros(len(finish))
        for node in reversed(self._order):
            waiting = (self._earliest[n] if n < count else needed[n] for n in self._after[node])
            needed[node] = min(waiting, default=self._length)
        columns: dict[str, NDArray[Any]] = {
            "duration": self._means,
            "variance": self._variances,
            "earliest_start": self._earliest,
            "earliest_finish": finish,
            "latest_start": self._earliest + self._slack,
            "latest_finish": finish + self._slack,
            "slack": self._slack,
            "free_slack": (needed - finish).clip(0, self._slack),
            "critical": self._slack == 0,
        }
        build = new_frame if self._frame is None else self._frame.like
        names = {"activity": Coded(np.arange(count), self._names)}
        return build(names | {heading: cells[:count].copy() for heading, cells in columns.items()})

    def events(self) -> dict[Name, tuple[float, float]]:
        """For activities on arrows, each event's earliest and latest time."""
        earliest, slack = self._earliest[len(self._names) :], self._slack[len(self._names) :]
        times = zip(earliest.tolist(), (earliest + slack).tolist(), strict=True)
        return dict(zip(self._events, times, strict=True))

    def probability(self, deadline: float, *, method: str = "exact") -> float:
        """The chance of finishing by the deadline, with the durations that `simulate` draws.

        It is integrated to five decimals, and refused unless the activities nest in series and in
        parallel. `method="normal"` is PERT's approximation, which sees only the critical path and
        so is too hopeful where others come close; its result has `.diagnostics`.
        """
        limit = _with_rounding(deadline)
        if one_of("method", method, ("exact", "normal")) == "normal":
            return self._normal(deadline)
        laws = [*map(Durations, self._activities), *[_EVENT] * len(self._events)]
        bounds = np.array([law.bounds for law in laws])
        shortest, longest = self._sweep(bounds, *np.empty((2, *bounds.shape)))
        if not shortest <= limit < longest:
            return float(limit >= longest)
        if (steps := merges(self._before, self._order)) is None:
            cause = "its paths cross, so that they do not nest in series and in parallel"
        elif (chance := integrate(laws, steps, limit)) is None:
            cause = "its durations vary on scales that are too far apart"
        else:
            return chance
        raise ModelError(
            f"the project's chance has no exact answer, as {cause}; use "
            "simulate().probability(deadline), or method='normal' for the critical path alone"
        )

    def _normal(self, deadline: float) -> Approximated:
        if variance := self.variance:
            chance = Approximated(math.erfc((self._length - deadline) / (2 * variance) ** 0.5) / 2)
        else:
            chance = Approximated(self._length <= _with_rounding(deadline))
        others = self._slack[np.setdiff1d(np.arange(len(self._names)), self._critical_path)]
        least = float(others.min(initial=math.inf))
        chance.diagnostics = NormalDiagnostics(self.critical_path, math.sqrt(variance), least)
        return chance

    def simulate(
        self, samples: int = 100_000, *, seed: int | None = None, progress: bool = True
    ) -> Simulation:
        """Run the project many times, with independent durations.

        Three estimates give the PERT beta distribution between the outer two. A duration with a
        variance gives a gamma distribution.
        """
        source, lengths = generator(seed), room("the simulation", whole("samples", samples))
        nodes, laws = len(self._means), list(map(Durations, self._activities))
        critical, width = np.zeros(nodes), min(max(_CHUNK_CELLS // nodes, 256), len(lengths))
        durations, earliest, remaining = np.zeros((3, nodes, width))
        for start in tracked(range(0, len(lengths), width), "simulating", progress=progress):
            part = lengths[start : start + width]
            own = slice(len(part))
            for row, law in zip(durations, laws, strict=False):
                row[own] = law.draw(len(part), source)
            part[:] = self._sweep(durations[:, own], earliest[:, own], remaining[:, own])
            least = part * (1 - _ROUNDING)
            critical += [
                np.count_nonzero(before + after >= least)
                for before, after in zip(earliest[:, own], remaining[:, own], strict=True)
            ]
        return Simulation(
            lengths, dict(zip(self._names, (critical / len(lengths)).tolist(), strict=False))
        )

    def gantt(self, ax: Any = None) -> Any:
        """Draw each activity at its earliest, with its slack, and return matplotlib's axes."""
        ax, order = plotting.axes(ax), np.argsort(self._earliest[: len(self._names)], kind="stable")
        starts, means, slack = self._earliest[order], self._means[order], self._slack[order]
        for label, colour, rows, left, width, height in (
            ("critical", "tab:red", slack == 0, starts, means, 0.6),
            ("other", "tab:blue", slack > 0, starts, means, 0.6),
            ("slack", "silver", slack > 0, starts + means, slack, 0.2),
        ):
            if rows.any():
                ax.barh(
                    np.flatnonzero(rows), width[rows], height, left[rows], color=colour, label=label
                )
        ax.set_yticks(range(len(order)), [plotting.plain(self._names[node]) for node in order])
        ax.set(xlabel="time", ylim=(len(order) - 0.5, -0.5))
        ax.legend(loc="upper right")
        return ax

    def _sweep(self, durations: Floats, earliest: Floats, remaining: Floats) -> Floats:
        """Fills in the time before each node starts and from then on, and gives the whole length.

        There is a row for each activity and then each event, and a column for each run.
        """
        # On the way forward, `remaining` holds the finishes.
        for node in self._order:
            earliest[node] = _latest(remaining, self._before[node])
            np.add(earliest[node], durations[node], out=remaining[node])
        length: Floats = remaining.max(axis=0)
        for node in reversed(self._order):
            np.add(durations[node], _latest(remaining, self._after[node]), out=remaining[node])
        return length

    def _critical_after(self, node: int | None) -> list[int]:
        """The critical nodes that start just as this one ends; for none, those that start first."""
        if node is None:
            return [n for n, before in enumerate(self._before) if not before and not self._slack[n]]
        finish = self._earliest[node] + self._means[node] + _ROUNDING * self._length
        return [n for n in self._after[node] if not self._slack[n] and self._earliest[n] <= finish]

    @cached_property
    def _critical_path(self) -> list[int]:
        totals, path = self._variances.copy(), list[int]()
        for node in reversed(self._order):
            totals[node] += totals[self._critical_after(node)].max(initial=0)
        while following := self._critical_after(path[-1] if path else None):
            path.append(following[int(totals[following].argmax())])
        return path

    def _paths(self) -> Iterator[list[int]]:
        path, pending = list[int](), [(0, node) for node in reversed(self._critical_after(None))]
        while pending:
            depth, node = pending.pop()
            path[depth:] = [node]
            if not (following := self._critical_after(node)):
                yield path.copy()
            pending += [(depth + 1, later) for later in reversed(following)]

    def _named(self, nodes: list[int]) -> tuple[Name, ...]:
        return tuple(self._names[node] for node in nodes if node < len(self._names))

    def _arguments(self) -> dict[str, Any]:
        return {"activities": self._activities}

    def __repr__(self) -> str:
        path = listing(self.critical_path, 8)
        return f"<Project of {len(self._names):,} activities, lasting {self._length:g}: {path}>"


def _arcs(activities: tuple[Activity, ...]) -> tuple[list[Name], list[tuple[int, int]]]:
    """The events, which are numbered after the activities, and what must come before what."""
    numbers = {activity.name: number for number, activity in enumerate(activities)}
    if len(numbers) < len(activities):
        [(name, _)] = Counter(activity.name for activity in activities).most_common(1)
        raise ModelError(f"two activities are named {name!r}")
    readings = Counter(map(reading, numbers))
    alike = {
        reading(name): number for name, number in numbers.items() if readings[reading(name)] == 1
    }
    events: dict[Any, tuple[int, Name]] = {}
    arcs = []
    for number, activity in enumerate(activities):
        for name in activity.after:
            if (earlier := numbers.get(name, alike.get(reading(name)))) is None:
                raise NotFound(
                    f"{activity.name!r} comes after {name!r}, which is not an activity."
                    f"{suggestion(name, numbers)}"
                )
            arcs.append((earlier, number))
        if activity.events is not None:
            start, end = (
                events.setdefault(reading(e), (len(numbers) + len(events), e))[0]
                for e in activity.events
            )
            arcs += [(start, number), (number, end)]
    return [name for _, name in events.values()], list(dict.fromkeys(arcs))


def _latest(times: Floats, nodes: list[int]) -> Any:
    return reduce(np.maximum, map(times.__getitem__, nodes)) if nodes else 0.0


def _with_rounding(deadline: float) -> float:
    return between("deadline", deadline) * (1 + _ROUNDING)
