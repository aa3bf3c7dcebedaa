"""The Gaussian nodes of a network, fitted together from sums of products.

A node has a regression for each *case*: each combination of its discrete parents' states. All the
arithmetic is on centred and scaled columns, so that large means cost no precision.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius._core.fit import column_sums
from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats, finite
from bayesuvius.errors import DataError
from bayesuvius.labels import Name, listing
from bayesuvius.learning.dataset import Dataset
from bayesuvius.nodes import Gaussian, Node

# Each column's centre and scale.
Units: TypeAlias = dict[Name, tuple[float, float]]

# A share of a column's variance below which sums of products hold only rounding.
_RESOLUTION = 1e-13


class Regression(NamedTuple):
    """A Gaussian node whose parameters are not known yet."""

    name: Name
    inputs: tuple[Name, ...]
    given: tuple[Name, ...]
    shape: tuple[int, ...]
    """Each discrete parent's number of states."""

    @property
    def width(self) -> int:
        """The numbers in a case: the intercept, each input's weight, and the deviation."""
        return len(self.inputs) + 2

    @property
    def cases(self) -> int:
        """How many there are."""
        return math.prod(self.shape)


def units_of(dataset: Dataset) -> Units:
    """Means and standard deviations, or what serves where there are none."""
    if not dataset.numbers:
        return {}
    counts, sums, _ = dataset.total(_sums, np.zeros(len(dataset.numbers)))
    centres = sums / counts.clip(1)
    spreads = np.sqrt(dataset.total(_sums, centres)[2] / counts.clip(1))
    units = {}
    for name, centre, spread in zip(
        dataset.numbers, centres.tolist(), spreads.tolist(), strict=True
    ):
        if (size := abs(centre) + spread) and not 1e-140 < size < 1e140:
            raise DataError(f"no float can hold the variance of {name!r}; rescale the column")
        units[name] = (
            centre,
            spread if spread > abs(centre) * 1e-14 else max(1.0, abs(centre) * 1e-12),
        )
    return units


def _sums(dataset: Dataset, centres: Floats) -> Floats:
    """Each column's count, and the sums of its distances from a centre and of their squares.

    A row of no weight may hold a wild value, which must not set the scale.
    """
    columns = list(zip(dataset.numbers.values(), centres.tolist(), strict=True))
    return column_sums(columns, dataset.weights).reshape(-1, 3).T


class Regressions:
    """Lays the nodes' parameters end to end. Moments are a square of `width` for each case."""

    def __init__(self, members: Sequence[Regression], units: Units) -> None:
        # Nodes of one width are solved as one stack of matrices.
        self.members, self.units = sorted(members, key=lambda member: member.width), units
        for member in members:
            needed = 128 * member.cases * member.width**2
            require_memory(f"the node {member.name!r}", needed, "give it fewer discrete parents")
        self.ends = [0, *accumulate(member.cases * member.width for member in self.members)]
        self.moments_size = sum(member.cases * member.width**2 for member in members)
        self.are_deviations = np.zeros(self.ends[-1], dtype=bool)
        for own in self._split(self.are_deviations):
            own[:, -1] = True
        groups = (list(group) for _, group in groupby(self.members, key=lambda m: m.width))
        self._groups = [(own, np.array([member.cases for member in own])) for own in groups]

    def _split(self, parameters: NDArray[Any]) -> list[NDArray[Any]]:
        parts = zip(self.members, self.ends, self.ends[1:], strict=False)
        return [parameters[start:end].reshape(-1, member.width) for member, start, end in parts]

    def split_moments(self, moments: Floats) -> dict[Name, Floats]:
        """Each node's part, with a line for each case that begins with its number of rows."""
        ends = [0, *accumulate(member.cases * member.width**2 for member in self.members)]
        parts = zip(self.members, ends, ends[1:], strict=False)
        return {m.name: moments[start:end].reshape(m.cases, -1) for m, start, end in parts}

    def rescaled(self, moments: Floats, dataset: Dataset) -> tuple[Units, Floats]:
        """Scales that suit both these moments' rows and new ones, and the moments in them."""
        if not self.members:
            return self.units, moments
        moments = moments.copy()
        parts, past = self.split_moments(moments), dict.fromkeys(self.units, (0.0, 0.0))
        for member in self.members:
            sums = parts[member.name].sum(axis=0)[:: member.width + 1].tolist()
            for name, squares in zip((*member.inputs, member.name), sums[1:], strict=True):
                past[name] = max(past[name], (squares, sums[0]))
        centres = np.array([self.units[name][0] for name in dataset.numbers])
        units = dict(self.units)
        for name, count, _, squares in zip(
            dataset.numbers, *dataset.total(_sums, centres), strict=True
        ):
            (centre, scale), (before, rows) = units[name], past[name]
            spread = math.sqrt((before * scale**2 + squares) / max(rows + count, 1))
            if count and max(abs(centre) * 1e-14, 1e-140) < spread < 1e140:
                units[name] = centre, spread
        for member in self.members:
            ratios = [self.units[n][1] / units[n][1] for n in (*member.inputs, member.name)]
            parts[member.name] *= np.outer([1, *ratios], [1, *ratios]).ravel()
        return units, moments

    def _units(self, member: Regression) -> tuple[Floats, Floats, float, float]:
        centres, scales = np.array([self.units[name] for name in (*member.inputs, member.name)]).T
        return centres[:-1], scales[:-1], centres[-1], scales[-1]

    def nodes(self, parameters: Floats) -> dict[Name, Node]:
        """The nodes that have these parameters."""
        nodes: dict[Name, Node] = {}
        end = 0
        for members, cases in self._groups:
            start, end = end, end + int(cases.sum()) * members[0].width
            own = parameters[start:end].reshape(-1, members[0].width)
            units = [[self.units[name] for name in (*m.inputs, m.name)] for m in members]
            centres, scales = np.array(units).repeat(cases, axis=0).transpose(2, 0, 1)
            lines, scale = np.empty_like(own), scales[:, -1]
            lines[:, 2:] = weights = scale[:, None] * own[:, 1:-1] / scales[:, :-1]
            lines[:, 0] = centres[:, -1] + scale * own[:, 0] - np.vecdot(weights, centres[:, :-1])
            lines[:, 1] = (scale * own[:, -1]) ** 2
            lines, last = finite(lines, f"the fit of {listing([m.name for m in members])}"), 0
            for member in members:
                first, last = last, last + member.cases
                laid_out = lines[first:last].reshape(*member.shape, -1)
                nodes[member.name] = Gaussian._of(
                    member.name, member.given, member.inputs, laid_out
                )
        return nodes

    def parameters_of(self, nodes: Mapping[Name, Node]) -> Floats:
        """The inverse of `nodes`."""
        parameters = np.empty(self.ends[-1])
        for member, own in zip(self.members, self._split(parameters), strict=True):
            node, (centres, scales, centre, scale) = nodes[member.name], self._units(member)
            assert isinstance(node, Gaussian)
            numbers = [
                node.intercept,
                *(node.weights[name] for name in member.inputs),
                node.variance,
            ]
            own[:] = np.transpose([np.broadcast_to(n, member.shape).ravel() for n in numbers])
            own[:, 0] = (own[:, 0] + own[:, 1:-1] @ centres - centre) / scale
            own[:, 1:-1] *= scales / scale
            own[:, -1] = np.sqrt(np.maximum(own[:, -1] / scale**2, _RESOLUTION))
        return parameters

    def guess(self, shaken: Collection[Name], rng: np.random.Generator) -> Floats:
        """A start for EM: independent columns, but at random for those that are `shaken`."""
        parameters = self.are_deviations.astype(np.float64)
        for member, own in zip(self.members, self._split(parameters), strict=True):
            if member.name in shaken:
                own[:, :-1] = rng.normal(scale=0.7, size=own[:, :-1].shape)
        return parameters

    def _stacks(self, moments: Floats) -> Iterator[tuple[list[Regression], NDArray[Any], Floats]]:
        end = 0
        for members, cases in self._groups:
            width = members[0].width
            start, end = end, end + int(cases.sum()) * width**2
            lower = moments[start:end].reshape(-1, width, width)
            yield members, cases, lower + np.tril(lower, -1).mT

    def solve(
        self, moments: Floats, smoothed: Collection[Name], rng: np.random.Generator | None = None
    ) -> Floats:
        """Least squares or, with `rng`, a draw from the posterior.

        What a case's rows leave undecided comes from all the node's cases together. So does one
        row's worth of each variance, in the nodes that are `smoothed`, as far as is plausible.
        """
        solved = [np.zeros(0)]
        for members, cases, squares in self._stacks(moments):
            starts, unknowns = cases.cumsum() - cases, squares.shape[1] - 1
            pooled = np.add.reduceat(squares, starts)
            weights, root = _least_squares(pooled, np.zeros((len(members), unknowns)))
            if len(squares) > len(members):
                weights, root = _least_squares(squares, weights.repeat(cases, axis=0))
            rows, errors = squares[:, 0, 0], _squared_errors(squares, weights)
            total = pooled[:, 0, 0]
            typical = np.divide(
                np.add.reduceat(errors, starts), total, np.ones(len(total)), where=total > 0
            )
            typical = typical.repeat(cases)
            extra = np.repeat([member.name in smoothed for member in members], cases)
            lent = np.minimum(typical, _largest_plausible(errors, rows, unknowns))
            variances = (errors + extra * lent) / np.maximum(rows + extra, 1e-300)
            variances = np.where((rows <= unknowns) & (errors <= _RESOLUTION), typical, variances)
            if rng is not None:
                variances *= np.maximum(rows, 1) / rng.chisquare(np.maximum(rows - unknowns, 3))
                noise = np.sqrt(variances)[:, None] * rng.normal(size=weights.shape)
                weights = weights + np.einsum("cij,cj->ci", root, noise)
            deviations = np.sqrt(np.maximum(variances, _RESOLUTION))
            solved.append(np.column_stack([weights, deviations]).ravel())
        return np.concatenate(solved)

    def log_likelihood(self, moments: Floats, parameters: Floats) -> float:
        """Of the rows that these moments sum up."""
        total, end = 0.0, 0
        for members, cases, squares in self._stacks(moments):
            start, end = end, end + squares[:, 0].size
            own = parameters[start:end].reshape(len(squares), -1)
            scales = np.repeat([self.units[m.name][1] for m in members], cases)
            total -= float(_squared_errors(squares, own[:, :-1]) @ own[:, -1] ** -2) / 2
            total -= float(squares[:, 0, 0] @ np.log(own[:, -1] * scales * math.sqrt(math.tau)))
        return total


def _largest_plausible(errors: Floats, rows: Floats, unknowns: int) -> Floats:
    """A bound on each case's variance, so that one row of a wide case cannot swamp a narrow one.

    Five spare rows may agree by chance, and set none. Many set it at four times their own.
    """
    doubt = _RESOLUTION ** -((5 / np.maximum(rows - unknowns, 5)) ** 2)
    return np.asarray(4 * doubt * np.maximum(errors / np.maximum(rows, 1), _RESOLUTION))


def _least_squares(squares: Floats, guesses: Floats) -> tuple[Floats, Floats]:
    """The solutions nearest to the guesses, and a square root of each pseudo-inverse."""
    design = squares[:, :-1, :-1]
    sizes, axes = np.linalg.eigh(design)
    decided = sizes > _RESOLUTION * np.maximum(sizes[:, -1:], 1e-200)
    root = axes * (decided / np.sqrt(np.where(decided, sizes, 1)))[:, None, :]
    left = squares[:, :-1, -1:] - design @ guesses[..., None]
    return guesses + (root @ (root.mT @ left))[..., 0], root


def _squared_errors(squares: Floats, weights: Floats) -> Floats:
    residual = np.column_stack([-weights, np.ones(len(weights))])
    return np.asarray(np.einsum("ci,cij,cj->c", residual, squares, residual).clip(0))
