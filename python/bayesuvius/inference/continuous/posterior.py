"""The exact posterior of a mixed network, given one set of findings."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats, frozen
from bayesuvius.errors import DataError, ImpossibleEvidence
from bayesuvius.inference.continuous.parts import SAMPLE_INSTEAD, Findings, Parts, Solution
from bayesuvius.inference.mixture import Mixture, Normal, moments_of
from bayesuvius.labels import Name, listing
from bayesuvius.nodes import Table

# Densities can differ by more than a table's cells can, so a likelihood goes to the table engine as
# equal factors that each span this many nats. Any cell lower still is raised, and must end up with
# no weight; if it does not, the next count of factors is tried.
_SPAN = 600.0
_FACTOR_COUNTS = (1, 16, 256, 4096)
_NO_WEIGHT = 1e-15
_SEEN = "as observed"


class _Block(NamedTuple):
    """Gaussian nodes that depend on the same unknown discrete variables."""

    scope: tuple[int, ...]
    targets: list[int]
    solution: Solution


class Posterior:
    """The continuous `targets` can be read singly or, with `joint`, together.

    `tables` and `evidence` pose the discrete part. With `relax`, a discrete child of unobserved
    continuous parents keeps its uniform table and is listed in `relaxed`, rather than refused.
    """

    def __init__(
        self,
        parts: Parts,
        findings: Findings,
        targets: Sequence[int] = (),
        *,
        joint: bool = False,
        relax: bool = False,
        progress: bool,
    ) -> None:
        self._parts, self._values, self._progress = parts, findings.values, progress
        self.tables, self.evidence = parts.tables, findings.discrete
        self.relevant = parts.solvable_ancestors([*findings.values, *findings.weights, *targets])
        self.observed = list(findings.values), frozen(np.array([*findings.values.values()], float))
        self.relaxed: list[int] = []
        self._known = {
            number: int(weights.argmax())
            for number, weights in findings.weights.items()
            if np.count_nonzero(weights) == 1
        }
        # For each set of unknown discrete variables, ln of its likelihood.
        self._likelihoods: dict[tuple[int, ...], Floats] = {(): np.zeros(1)}
        for number in sorted(parts.choices.keys() & self.relevant):
            if all(parent in findings.values for parent in parts.inputs[number]):
                scope = self._unknown([*parts.given[number], number])
                self._include(scope, parts.log_ratio(number, self._cases(scope) | self._values))
            elif relax:
                self.relaxed.append(number)
            else:
                raise parts.no_exact_answer(number)
        wanted = [number for number in targets if not parts.sizes[number]]
        self._blocks = [
            self._solve(scope, nodes, wanted, joint=joint)
            for scope, nodes in self._groups(wanted if joint else []).items()
        ]
        self.log_scale = float(self._likelihoods.pop(())[0])
        if self.log_scale == -math.inf:
            raise self._impossible()
        if self._likelihoods:
            self._extend()

    def _unknown(self, numbers: Sequence[int] | set[int]) -> tuple[int, ...]:
        return tuple(sorted(number for number in numbers if number not in self._known))

    def _shape(self, scope: Sequence[int]) -> list[int]:
        return [self._parts.sizes[number] for number in scope]

    def _names(self, scope: Sequence[int]) -> list[Name]:
        return [self._parts.names[number] for number in scope]

    def _cases(self, scope: tuple[int, ...], width: int = 0) -> dict[int, Any]:
        """Every combination of the scope's states, for work with `width` numbers in each."""
        shape = self._shape(scope)
        needed = math.prod(shape) * 16 * (len(scope) + len(self._known) + width + 4)
        require_memory("the exact mixture", needed, f"observe more, or {SAMPLE_INSTEAD}")
        states, stride = dict[int, Any](self._known), 1
        for number, size in zip(scope[::-1], shape[::-1], strict=True):
            states[number] = np.arange(math.prod(shape)) // stride % size
            stride *= size
        return states

    def _include(self, scope: tuple[int, ...], logarithms: Floats) -> None:
        self._likelihoods[scope] = self._likelihoods.get(scope, 0.0) + logarithms

    def _groups(self, together: list[int]) -> dict[tuple[int, ...], list[int]]:
        parts = self._parts
        nodes = [number for number in self.relevant if not parts.sizes[number]]
        if parts.switches <= self._known.keys():
            return {(): nodes}
        labels = dict(zip(nodes, parts.network.components(nodes, self.observed[0]), strict=True))
        merged = {labels[number] for number in together}
        members = defaultdict(list)
        for node, label in labels.items():
            members[-1 if label in merged else label].append(node)
        groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for own in members.values():
            groups[self._unknown({parent for node in own for parent in parts.given[node]})] += own
        return groups

    def _solve(
        self, scope: tuple[int, ...], nodes: list[int], wanted: list[int], *, joint: bool
    ) -> _Block:
        members = set(nodes)
        targets = [number for number in wanted if number in members]
        states = self._cases(scope, len(targets) * (len(targets) + 1 if joint else 2))
        solution = self._parts.solve(
            nodes,
            np.zeros(math.prod(self._shape(scope)), np.uint32),
            self.observed,
            states,
            targets=targets,
            variances=not joint,
            joint=joint,
            progress=self._progress,
        )
        if not members.isdisjoint(self._values):
            self._include(scope, self._point_masses_first(scope, solution))
        return _Block(scope, targets, solution)

    def _point_masses_first(self, scope: tuple[int, ...], solution: Solution) -> Floats:
        """A value that has a probability in some states outweighs any density in the others."""
        logarithms, determined = solution[:2]
        if not scope or determined.min() == determined.max():
            return logarithms
        prior = self.tables.query(self._names(scope), self.evidence).values.ravel()
        most = determined[(prior > 0) & (logarithms > -np.inf)].max(initial=0)
        return np.where(determined == most, logarithms, -np.inf)

    def _extend(self) -> None:
        """Gives the discrete part an observed child for each likelihood."""
        parts, evidence = self._parts, self.evidence
        peaks = [float(logarithms.max()) for logarithms in self._likelihoods.values()]
        if -math.inf in peaks:
            raise self._impossible()
        self.log_scale += math.fsum(peaks)
        for most in _FACTOR_COUNTS:
            children, raised = list[Table](), []
            for (scope, logarithms), peak in zip(self._likelihoods.items(), peaks, strict=True):
                depths = (peak - logarithms).reshape(self._shape(scope))
                possible = depths < np.inf
                count = int(min(depths[possible].max() // _SPAN + 1, most))
                if (deep := possible & (depths > count * _SPAN)).any():
                    raised.append((self._names(scope), deep))
                cells = np.exp(-np.minimum(depths / count, _SPAN)) * possible
                rows = np.stack([cells, 1 - cells], axis=-1)
                for _ in range(count):
                    name = f"the continuous values (part {len(children) + 1})"
                    children.append(Table(name, [_SEEN, "otherwise"], rows, self._names(scope)))
            self.tables = parts.build([*parts.discrete_nodes, *children])
            self.evidence = evidence | {child.name: _SEEN for child in children}
            joints = self.tables.joints([n for n, _ in raised], self.evidence) if raised else []
            pairs = zip(joints, raised, strict=True)
            if all(joint.values[deep].sum() < _NO_WEIGHT for joint, (_, deep) in pairs):
                return
        raise DataError(
            f"the values of {listing(self._names(self.observed[0]))} are thousands of standard "
            "deviations from all that the model allows; are they in the right units?"
        )

    def _impossible(self) -> ImpossibleEvidence:
        names = [*self._names(self.observed[0]), *self.evidence]
        message = f"the evidence has probability zero: the values of {listing(names)} cannot occur"
        return ImpossibleEvidence(message, tuple(names))

    def log_total(self) -> float:
        """ln of the evidence's probability, times its density."""
        if not self.evidence:
            return self.log_scale
        return self.log_scale + self.tables.log_evidence(self.evidence, progress=self._progress)

    def _weighted(self) -> list[tuple[_Block, Floats]]:
        """The blocks that have targets, each with its cases' probabilities."""
        blocks = [block for block in self._blocks if block.targets]
        scopes = [self._names(block.scope) for block in blocks if block.scope]
        if scopes:
            joints = iter(self.tables.joints(scopes, self.evidence, progress=self._progress))
        elif self.evidence:
            # A contradiction is an error even where no target depends on it.
            self.tables.query(next(iter(self.evidence)), self.evidence, progress=self._progress)
        return [(b, next(joints).values.ravel() if b.scope else np.ones(1)) for b in blocks]

    def marginals(self) -> dict[int, Mixture]:
        """Each continuous target's distribution."""
        alone, found = self._parts.alone, dict[int, Mixture]()
        for (_, targets, solution), weights in self._weighted():
            if len(weights) == 1:
                own = solution.means[0].tolist(), solution.covariances[0].tolist()
                normals = map(Normal, map(alone.__getitem__, targets), *own)
                found.update(zip(targets, normals, strict=True))
                continue
            kept = weights > 0
            weights, means, variances = weights[kept], *(part[kept] for part in solution[2:])
            moments = zip(
                *(own.tolist() for own in moments_of(weights, means, variances)), strict=True
            )
            found |= {
                number: Mixture(alone[number], weights, mean, variance, known)
                for number, mean, variance, known in zip(
                    targets, means.T, variances.T, moments, strict=True
                )
            }
        return found

    def joint(self) -> Mixture:
        """That of all the continuous targets."""
        [((_, targets, solution), weights)] = self._weighted()
        kept = weights > 0 if not weights.all() else slice(None)
        names = tuple(self._names(targets))
        return Mixture(names, weights[kept], solution.means[kept], solution.covariances[kept])
