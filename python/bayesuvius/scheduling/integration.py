"""The chance of meeting a deadline, by integrating over activities in series and in parallel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.scheduling.durations import NEGLIGIBLE, Durations

# The answer stands once a finer lattice changes it by less than this.
_TOLERANCE = 2e-6
_MOST_POINTS = 1 << 22


class Merge(NamedTuple):
    """The node `kept` takes in another, which follows it or runs beside it."""

    kept: int
    other: int
    in_series: bool


class _Lattice(NamedTuple):
    """A duration, rounded to whole steps above its `least`. What is past the deadline is lost."""

    least: float
    at_least: float
    """The chance of just that duration, which a fixed activity can make more than zero."""
    chances: Floats

    def up_to(self, times: Floats, step: float) -> Floats:
        ends = self.least + step * (np.arange(len(self.chances) + 1) - 0.5).clip(0)
        return np.interp(times, ends, np.r_[self.at_least, self.chances.cumsum()], left=0)


class _TooFine(Exception):
    """The lattice would need too many points."""


def merges(before: Sequence[Sequence[int]], order: Sequence[int]) -> list[Merge] | None:
    """Steps that leave one node, each joining two that are independent; `None` if none can."""
    earlier, ancestors = dict[int, set[int]](), dict[int, int]()
    later: dict[int, set[int]] = {node: set() for node in order}
    for node in order:
        implied = 0
        for parent in before[node]:
            implied |= ancestors[parent]
        # A link that a longer chain implies changes nothing, and would hide a merge.
        earlier[node] = {parent for parent in before[node] if not implied >> parent & 1}
        ancestors[node] = implied | sum(1 << parent for parent in earlier[node])
        for parent in earlier[node]:
            later[parent].add(node)
    steps: list[Merge] = []

    def merge(kept: int, other: int, *, in_series: bool) -> None:
        steps.append(Merge(kept, other, in_series))
        for node in earlier.pop(other):
            later[node].remove(other)
        for node in later.pop(other):
            earlier[node].remove(other)
            earlier[node].add(kept)
            later[kept].add(node)

    while (count := len(earlier)) > 1:
        for node in list(earlier):
            while len(later.get(node, ())) == 1 and len(earlier[only := min(later[node])]) == 1:
                merge(node, only, in_series=True)
        twins: dict[object, list[int]] = {}
        for node in earlier:
            twins.setdefault((frozenset(earlier[node]), frozenset(later[node])), []).append(node)
        for kept, *others in twins.values():
            for other in others:
                merge(kept, other, in_series=False)
        if len(earlier) == count:
            return None
    return steps


def integrate(laws: Sequence[Durations], steps: Sequence[Merge], deadline: float) -> float | None:
    """From ever finer lattices; `None` if those would grow too large before they agree."""
    step, last = min(law.deviation for law in laws if law.deviation) / 16, np.inf
    try:
        while abs((chance := _on_lattice(laws, steps, deadline, step)) - last) > _TOLERANCE:
            step, last = step / 4, chance
    except _TooFine:
        return None
    return min(max(chance, 0.0), 1.0)


def _on_lattice(
    laws: Sequence[Durations], steps: Sequence[Merge], deadline: float, step: float
) -> float:
    from scipy.fft import irfft, next_fast_len, rfft

    def count(least: float, most: float) -> int:
        if (points := max(min(most, deadline) - least, 0) / step + 3) > _MOST_POINTS:
            raise _TooFine
        return int(points)

    def ends(least: float, most: float) -> Floats:
        return least + step * (np.arange(count(least, most)) + 0.5)

    def most(part: _Lattice) -> float:
        return part.least + step * (len(part.chances) - 1)

    def taken(node: int) -> _Lattice:
        if node in parts:
            return parts.pop(node)
        low, high = laws[node].bounds
        if not laws[node].deviation:
            return _Lattice(low, 1.0, np.ones(1))
        return _Lattice(low, 0.0, np.diff(laws[node].up_to(ends(low, high)), prepend=0))

    def added(first: _Lattice, second: _Lattice) -> _Lattice:
        least, size = first.least + second.least, len(first.chances) + len(second.chances) - 1
        room = next_fast_len(size, real=True)
        chances = irfft(rfft(first.chances, room) * rfft(second.chances, room), room)[:size]
        # Without its far tails, a long chain's lattice grows only as the root of its length.
        below = np.maximum.accumulate(chances.cumsum())
        start, stop = below.searchsorted([NEGLIGIBLE, below[-1] - NEGLIGIBLE]).tolist()
        start = min(start, stop)
        least += step * start
        kept = chances[start : stop + 1][: count(least, least + step * size)]
        return _Lattice(least, 0.0 if start else first.at_least * second.at_least, kept)

    def longer(first: _Lattice, second: _Lattice) -> _Lattice:
        least = max(first.least, second.least)
        times = np.r_[least, ends(least, max(most(first), most(second)))]
        below = first.up_to(times, step) * second.up_to(times, step)
        return _Lattice(least, below[0], np.diff(below[1:], prepend=0))

    parts: dict[int, _Lattice] = {}
    for kept, other, in_series in steps:
        parts[kept] = (added if in_series else longer)(taken(kept), taken(other))
    return float(taken(steps[-1].kept if steps else 0).up_to(np.array([deadline]), step)[0])
