"""Ways to choose the edges of bins."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Name, find, listing, suggestion
from bayesuvius.learning.columns import Codes, Labels
from bayesuvius.variable import Bins, Variable

_METHODS = ("quantile", "width", "supervised", "hartemink")
_MOST_BINS = 10_000
_HARTEMINK_START = 24


@dataclass(frozen=True)
class Binning:
    """A method that chooses edges, and how many bins it is to make.

    - `quantile`: equally many rows in each bin, as far as ties allow.
    - `width`: equally wide bins.
    - `supervised`: the cuts that say most about the discrete column `target`. Without a `count`,
      it stops by description length (Fayyad and Irani, 1993).
    - `hartemink`: fine bins, merged so as to keep the most mutual information with the other
      columns (Hartemink, 2001).

    The others' default `count` grows with the rows: 3 for a hundred, and 5 for ten thousand.
    """

    method: str = "quantile"
    _: KW_ONLY
    count: int | None = None
    target: Name = None

    def __post_init__(self) -> None:
        if self.method not in _METHODS:
            hint = suggestion(self.method, _METHODS)
            raise ModelError(f"bins are made by {listing(_METHODS)}, not {self.method!r}.{hint}")
        if self.count is not None and not (
            isinstance(self.count, numbers.Integral) and 2 <= self.count <= _MOST_BINS
        ):
            raise ModelError(f"a count of bins must be from 2 to {_MOST_BINS}, not {self.count!r}")
        if self.method != "supervised" and self.target is not None:
            raise ModelError(f"only supervised bins have a target, not {self.method!r} ones")


def rule_of(given: Any) -> Binning | Bins:
    """A count stands for quantiles, a method's name for its default count, and a list for edges."""
    if isinstance(given, Binning | Bins):
        return given
    if isinstance(given, str):
        return Binning(given)
    return Binning(count=given) if isinstance(given, numbers.Number) else Bins(given)  # type: ignore[arg-type]


def choose_bins(
    rules: Mapping[Name, Binning | Bins],
    values: Mapping[Name, Floats],
    discrete: Mapping[Name, Labels],
    weights: Floats | None,
) -> dict[Name, Bins]:
    """The bins of each column that has a rule."""
    chosen, merged = {}, {}
    for name, rule in rules.items():
        if isinstance(rule, Bins):
            chosen[name] = rule
            continue
        column = values[name]
        mass = np.isfinite(column) * (1.0 if weights is None else weights)
        if not mass.any():
            raise DataError(f"the column {name!r} has no finite number to choose bins by")
        count = rule.count or max(3, min(round(math.log10(mass.sum())) + 1, 8))
        if rule.method == "supervised":
            if rule.target is None:
                raise ModelError("supervised bins need a target: Binning('supervised', target=...)")
            target = find(rule.target, discrete, "the data", "discrete column")
            edges = _supervised(column, mass * (target.codes >= 0), target, rule.count)
        elif rule.method == "width":
            edges = _equal_width(column[mass > 0], count)
        else:
            if rule.method == "hartemink":
                merged[name], count = count, max(_HARTEMINK_START, 2 * count)
            edges = _quantiles(column[mass > 0], None if weights is None else mass[mass > 0], count)
        chosen[name] = Bins(edges)
    if merged:
        columns = {**discrete, **{n: binned(n, values[n], bins) for n, bins in chosen.items()}}
        for name, kept in _hartemink(columns, merged, weights).items():
            chosen[name] = Bins([chosen[name].edges[start - 1] for start in kept[1:]])
    return chosen


def binned(name: Name, values: Floats, bins: Bins) -> Labels:
    """A column of numbers as a discrete one."""
    variable = Variable(name, bins)
    return Labels(variable, variable.positions_of_numbers(values), "numbers")


def _edge_between(low: float, high: float) -> float:
    """A short decimal near the middle that is above `low` and not above `high`."""
    middle = math.nextafter(low / 2 + high / 2, math.inf)
    candidates = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    # A 32-bit 0.7 is a little less than 0.7, and must share a bin with it.
    with np.errstate(over="ignore"):
        return next(
            (x for x in candidates if low < x <= high and low != float(np.float32(x))), high
        )


def _equal_width(values: Floats, count: int) -> list[float]:
    low, high = values.min(), values.max()
    edges = np.linspace(low, high, count + 1)[1:-1]
    return sorted({float(f"{edge:.15g}") for edge in edges}) if low < high else []


def _quantiles(values: Floats, weights: Floats | None, count: int) -> list[float]:
    if weights is None:
        distinct, tally = np.unique(values, return_counts=True)
        below = tally.cumsum(dtype=np.float64)
    else:
        distinct, inverse = np.unique(values, return_inverse=True)
        below = np.bincount(inverse, weights).cumsum()
    edges, start, used = [], 0, 0.0
    # Each bin takes its share of what is left, so a heap of ties does not use up several bins.
    for left in range(count, 1, -1):
        if start >= len(distinct) - 1:
            break
        wanted = used + (below[-1] - used) / left
        last = max(start, min(int(below.searchsorted(wanted)), len(distinct) - 2))
        if last > start and wanted - below[last - 1] < below[last] - wanted:
            last -= 1
        edges.append(_edge_between(*distinct[last : last + 2].tolist()))
        start, used = last + 1, below[last]
    return edges


def _n_log_n(counts: Floats) -> Floats:
    return counts * np.log(np.where(counts > 0, counts, 1.0))


def _disorder(counts: Floats) -> Floats:
    """The entropy along the last axis, times the total there."""
    return np.asarray(_n_log_n(counts.sum(-1)) - _n_log_n(counts).sum(-1))


def _supervised(values: Floats, mass: Floats, target: Labels, count: int | None) -> list[float]:
    kept, classes = mass > 0, len(target.variable.states)
    distinct, inverse = np.unique(values[kept], return_inverse=True)
    require_memory("supervised binning", 64 * len(distinct) * classes)
    cells = (inverse + 1) * classes + target.codes[kept]
    tally = np.bincount(cells, mass[kept], (len(distinct) + 1) * classes)
    below = tally.reshape(-1, classes).cumsum(0)

    def best_cut(start: int, stop: int) -> list[tuple[float, int, int, int]]:
        if stop - start < 2:
            return []
        inner, whole = below[start + 1 : stop], below[stop] - below[start]
        gains = _disorder(whole) - _disorder(inner - below[start]) - _disorder(below[stop] - inner)
        cut, gain = start + 1 + int(gains.argmax()), float(gains.max())
        parts = np.array([whole, below[cut] - below[start], below[stop] - below[cut]])
        present = np.count_nonzero(parts, axis=1)
        coding = present * _disorder(parts) / parts.sum(1).clip(1e-300) @ [1, -1, -1]
        cost = math.log(max(whole.sum() - 1, 1)) + math.log(3 ** int(present[0]) - 2) - coding
        return [(gain, start, cut, stop)] if gain > (cost if count is None else 1e-9) else []

    cuts: list[int] = []
    candidates = best_cut(0, len(distinct))
    while candidates and len(cuts) + 1 < (count or _MOST_BINS):
        candidates.sort()
        _, start, cut, stop = candidates.pop()
        cuts.append(cut)
        candidates += best_cut(start, cut) + best_cut(cut, stop)
    return [_edge_between(*distinct[cut - 1 : cut + 1].tolist()) for cut in sorted(cuts)]


def _hartemink(
    columns: Mapping[Name, Labels], counts: Mapping[Name, int], weights: Floats | None
) -> dict[Name, list[int]]:
    """For each column that has a count, the fine bins at which its merged bins start."""
    if len(columns) < 2:
        raise DataError("Hartemink's bins keep information about other columns, and there are none")
    sizes = [len(column.variable.states) for column in columns.values()]
    *starts, total = [0, *accumulate(sizes)]
    require_memory("Hartemink's binning", 8 * total**2, "bin by quantiles")
    # Every pair of columns' joint counts, as blocks of one matrix.
    joint = np.zeros((total, total))
    codes = [column.codes for column in columns.values()]
    for a, b in combinations(range(len(sizes)), 2):
        block = _joint_counts(codes[a], codes[b], sizes[a], sizes[b], weights)
        joint[starts[a] : starts[a] + sizes[a], starts[b] : starts[b] + sizes[b]] = block
    joint += joint.T
    offsets = dict(zip(columns, starts, strict=True))
    kept = {name: list(range(len(columns[name].variable.states))) for name in counts}

    def information(rows: Floats) -> Floats:
        margins = np.add.reduceat(rows, starts, axis=1)
        return np.asarray(_n_log_n(rows).sum(1) - _n_log_n(margins).sum(1))

    while unfinished := [name for name, count in counts.items() if len(kept[name]) > count]:
        for name in unfinished:
            live = np.add(kept[name], offsets[name])
            rows = joint[live]
            apart = information(rows)
            first = int((apart[:-1] + apart[1:] - information(rows[:-1] + rows[1:])).argmin())
            for side in (joint, joint.T):
                side[live[first]] += side[live[first + 1]]
                side[live[first + 1]] = 0
            del kept[name][first + 1]
    return kept


def _joint_counts(a: Codes, b: Codes, height: int, width: int, weights: Floats | None) -> Floats:
    cells = (a.astype(np.intp) + 1) * (width + 1) + b + 1
    tally = np.bincount(cells, weights, (height + 1) * (width + 1)).astype(np.float64)
    return tally.reshape(height + 1, width + 1)[1:, 1:]
