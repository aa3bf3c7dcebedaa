"""A mixed network's discrete and Gaussian parts, by number."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius import _core
from bayesuvius._core.gaussian import Network
from bayesuvius.arrays import Floats, frozen
from bayesuvius.errors import ModelError
from bayesuvius.evidence import Evidence
from bayesuvius.inference.findings import Codebook, items_of
from bayesuvius.labels import Name, listing
from bayesuvius.nodes import Gaussian, Node, Regression, Table
from bayesuvius.nodes.linear import Choice, Continuous, Mixed

if TYPE_CHECKING:
    from bayesuvius.inference.model import Model

Columns: TypeAlias = dict[int, NDArray[Any]]

SAMPLE_INSTEAD = "approximate with method='importance' or 'weighting'"


class Findings(NamedTuple):
    """Evidence, by variable."""

    values: dict[int, float]
    """On the continuous variables."""
    weights: dict[int, Floats]
    """Of each discrete variable's states."""
    discrete: dict[Name, Any]
    """The same, as it was given."""


class Solution(NamedTuple):
    """The Gaussian part's answers, by case."""

    log_density: Floats
    determined: Floats
    """How many observed values had a probability, rather than a density."""
    means: Floats
    covariances: Floats
    """The targets' variances, or the joint's matrix."""


class Parts:
    """`tables` is the discrete part, where a child of continuous parents has a uniform table."""

    def __init__(
        self,
        nodes: Sequence[Node],
        codebook: Codebook,
        graph: _core.Graph,
        build: Callable[[list[Node]], Model],
    ) -> None:
        self.nodes, self.codebook, self.graph, self.build = nodes, codebook, graph, build
        self.names, numbers = list(codebook.numbers), codebook.numbers
        self.alone = [(name,) for name in self.names]
        self.sizes = [len(variable.states) for variable in codebook.variables]
        self.order = graph.order_or_cycle()[0]
        self.given: list[list[int]] = []
        self.inputs: list[list[int]] = []
        self.discrete_nodes: list[Node] = []
        self._curves: set[int] = set()
        parameters, strides, none = [], [], frozen(np.empty(0))
        for node in nodes:
            parents = [numbers[parent] for parent in node.parents]
            count = len(node.given) if isinstance(node, Mixed) else len(parents)
            self.given.append(parents[:count])
            self.inputs.append(parents[count:])
            sizes = [self.sizes[parent] for parent in parents[:count]]
            gaussian = isinstance(node, Gaussian)
            parameters.append(node._lines() if isinstance(node, Gaussian) else none)
            if isinstance(node, Regression):
                self._curves.add(numbers[node.name])
            strides.append(
                [(parents[i], math.prod(sizes[i + 1 :])) for i in range(count * gaussian)]
            )
            if isinstance(node, Choice):
                uniform = np.full((*sizes, len(node.states)), 1 / len(node.states))
                self.discrete_nodes.append(Table(node.name, node.states, uniform, list(node.given)))
            elif node._variable.states:
                self.discrete_nodes.append(node)
        self.choices = {n: node for n, node in enumerate(nodes) if isinstance(node, Choice)}
        self.switches = {parent for own in strides for parent, _ in own}
        self.tables = build(self.discrete_nodes)
        self.network = Network(self.inputs, strides, parameters)

    def encode(self, evidence: Evidence) -> Findings:
        """Check evidence, and part it by kind."""
        found = Findings({}, {}, {})
        for name, seen in () if evidence is None else items_of(evidence, "evidence"):
            number = self.codebook.number(name)
            variable = self.codebook.variables[number]
            if isinstance(variable, Continuous):
                found.values[number] = variable.value(seen)
                continue
            found.discrete[variable.name] = seen
            if isinstance(finding := self.codebook._observe(name, seen), tuple):
                found.weights[number] = np.array(finding[1])
            else:
                found.weights[number] = np.eye(1, self.sizes[number], variable.position(seen))[0]
        return found

    def ancestors(self, numbers: Iterable[int]) -> list[int]:
        """These variables and all that they depend on."""
        starts = list(numbers)
        if len(own := set(starts)) == len(self.sizes):
            return list(range(len(own)))
        return sorted(own.union(self.graph.closure(starts, "parent")))

    def solvable_ancestors(self, numbers: Iterable[int]) -> list[int]:
        """The same, provided that the continuous ones are all linear."""
        found = self.ancestors(numbers)
        if curves := [self.names[n] for n in sorted(self._curves.intersection(found))]:
            raise ModelError(
                f"{listing(curves)} may be non-linear in continuous parents, so there is no exact "
                "answer; approximate with method='weighting' in a single query"
            )
        return found

    def lines(self, number: int, states: Mapping[int, Any]) -> NDArray[np.intp]:
        """Numbers the combination of a node's discrete parents' states, in each case."""
        lines = np.zeros(1, np.intp)
        for parent in self.given[number]:
            lines = lines * self.sizes[parent] + states[parent]
        return lines

    def log_probabilities(self, number: int, columns: Mapping[int, Any]) -> Floats:
        """Those of a child of continuous parents, by state and case."""
        inputs = [columns[parent] for parent in self.inputs[number]]
        return self.choices[number].log_probabilities(self.lines(number, columns), inputs)

    def log_ratio(self, number: int, columns: Mapping[int, Any]) -> Floats:
        """ln of such a child's probability in each case, over that in its uniform table."""
        table = self.log_probabilities(number, columns)
        own: Floats = table[columns[number], np.arange(table.shape[1])]
        return own + math.log(self.sizes[number])

    def no_exact_answer(self, number: int, place: str = "") -> ModelError:
        """For a discrete child whose continuous parents are not all observed."""
        inputs = [self.names[parent] for parent in self.inputs[number]]
        return ModelError(
            f"{place}{self.names[number]!r} is a discrete child of {listing(inputs)}, so there is "
            f"no exact answer unless those are observed; {SAMPLE_INSTEAD} in a single query"
        )

    def solve(
        self,
        nodes: Sequence[int],
        rows: NDArray[Any],
        observed: tuple[Sequence[int], Floats | list[Floats]],
        states: Mapping[int, Any],
        *,
        targets: Sequence[int] = (),
        variances: bool = False,
        density: bool = True,
        joint: bool = False,
        noise: Floats | None = None,
        progress: bool,
    ) -> Solution:
        """Each case is one of the `rows` of the observed columns, with its own `states`.

        One row may come as an array, with a value for each of the observed.
        """
        matrix = np.empty((len(states), len(rows)), np.int32)
        for row, column in zip(matrix, states.values(), strict=True):
            row[:] = column
        question = (nodes, targets, variances, density, joint, noise)
        cases = (frozen(rows.astype(np.uint32)), *observed, list(states), frozen(matrix))
        count = len(targets)
        width = 2 + count * (1 + variances) + joint * count**2
        found = self.network.answer(question, cases, progress).reshape(len(rows), width)
        if not np.isfinite(found[:, 1:]).all() or np.isnan(found[:, 0]).any():
            raise ModelError("a mean or a variance is beyond the range of a 64-bit float")
        covariances = found[:, 2 + count :]
        if joint:
            covariances = covariances.reshape(len(rows), count, count)
        return Solution(found[:, 0], found[:, 1], found[:, 2 : 2 + count], covariances)
