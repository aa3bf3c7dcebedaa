"""Influence diagrams."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayesuvius._core import temporal as core
from bayesuvius.arrays import Floats
from bayesuvius.by_value import ByValue
from bayesuvius.data.axes import by_key, has_labels
from bayesuvius.decision.nodes import Decision, Utility, key_numbers
from bayesuvius.decision.rule import Rule, first_best
from bayesuvius.display import Drawable
from bayesuvius.errors import ImpossibleEvidence, ModelError, NotFound, TooLarge
from bayesuvius.evidence import Evidence, Likelihood, OneOf
from bayesuvius.graph import Graph
from bayesuvius.inference.findings import items_of
from bayesuvius.labels import Label, Name, Names, find, listing, several, suggestion
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Function, Node, Table
from bayesuvius.nodes.linear import Continuous
from bayesuvius.nodes.node import describe_row
from bayesuvius.variable import Variable

AnyNode: TypeAlias = Node | Decision | Utility


class Outcome(NamedTuple):
    """The total utility under a policy."""

    expected_utility: float
    standard_deviation: float


class InfluenceDiagram(ByValue, Drawable):
    """Chance nodes such as `bv.Table`, with `Decision` and `Utility` nodes, in any order.

    Nothing is forgotten: a decision knows all that earlier ones knew and chose. Decisions that no
    path puts in order are made in the order declared.
    """

    def __init__(self, nodes: Iterable[AnyNode]) -> None:
        given = list(nodes)
        self._graph = _checked_graph(given)
        chances = [
            _at_random(n) if isinstance(n, Decision) else n
            for n in given
            if not isinstance(n, Utility)
        ]
        self._net = net = BayesNet(chances)
        self._variables, numbers = net._codebook.variables, net._codebook.numbers
        self._nodes: dict[Name, AnyNode] = {}
        for node in given:
            if isinstance(node, Utility):
                self._nodes[node.name] = node.bind([net._variable(name) for name in node.parents])
            else:
                self._nodes[node.name] = node if isinstance(node, Decision) else net[node.name]
        self._decisions = _in_order([n for n in given if isinstance(n, Decision)], self._graph)
        self._declared = [[net._variable(name) for name in d.parents] for d in self._decisions]
        known, stages = {decision.name for decision in self._decisions}, []
        for decision in self._decisions:
            seen = [numbers[name] for name in decision.parents if name not in known]
            stages.append((numbers[decision.name], seen))
            known.update(decision.parents)
        ordered = [self._nodes[name] for name in self._graph.topological_order()]
        self._core = core.Diagram(
            [len(variable.states) for variable in self._variables],
            [
                ([numbers[p] for p in (*n.parents, n.name)], n.values)
                for n in ordered
                if isinstance(n, Node)
            ],
            [
                ([numbers[p] for p in n.parents], n.values)
                for n in ordered
                if isinstance(n, Utility)
            ],
            stages,
        )

    @property
    def nodes(self) -> tuple[AnyNode, ...]:
        """All the nodes, in the order declared."""
        return tuple(self._nodes.values())

    @property
    def variables(self) -> tuple[Name, ...]:
        """The names of the chance nodes and the decisions, in the order declared."""
        return self._net.variables

    @property
    def decisions(self) -> tuple[Name, ...]:
        """The decisions' names, in the order in which they are made."""
        return tuple(decision.name for decision in self._decisions)

    @property
    def utilities(self) -> tuple[Name, ...]:
        """The utilities' names."""
        return tuple(name for name, node in self._nodes.items() if isinstance(node, Utility))

    @property
    def graph(self) -> Graph:
        """The structure, with every kind of node."""
        return self._graph

    def states(self, name: Name) -> tuple[Label, ...]:
        """A chance node's labels, or a decision's actions."""
        return self._net.states(name)

    def solve(self, evidence: Evidence = None, *, progress: bool = True) -> Solution:
        """The policy of the greatest expected utility. `evidence` is known before any decision."""
        mean, _, worths = self._run(
            self._findings(evidence), with_variance=False, progress=progress
        )
        return Solution(self, None if evidence is None else dict(evidence.items()), mean, worths)

    def evaluate(
        self, policy: Mapping[Any, Any], evidence: Evidence = None, *, progress: bool = True
    ) -> Outcome:
        """The mean and standard deviation of the total utility under any policy.

        For each decision, `policy` has an action; a `Rule`; a dict or a function from the states
        of the decision's parents to actions; or a node such as `bv.Table`, which may be random.
        A dict needs no action for a context that cannot occur.
        """
        findings, utilities = self._findings(evidence), [self._nodes[n] for n in self.utilities]
        fixed = InfluenceDiagram([*self.to_network(policy, evidence).nodes, *utilities])
        mean, variance, _ = fixed._run(findings, with_variance=True, progress=progress)
        return Outcome(mean, math.sqrt(variance))

    def to_network(self, policy: Mapping[Any, Any], evidence: Evidence = None) -> BayesNet:
        """The Bayesian network of what happens under a policy, as `evaluate` takes it.

        The policy need only cover the contexts that can occur with the `evidence`.
        """
        decisions = {decision.name: decision for decision in self._decisions}
        rules = {
            find(n, decisions, "the diagram", "decision").name: r
            for n, r in items_of(policy, "a policy")
        }
        if absent := [name for name in decisions if name not in rules]:
            raise ModelError(f"the policy has nothing for {listing(absent)}")
        nodes, known, uncovered = {n.name: n for n in self._net.nodes}, set[Name](), {}
        for decision, context in zip(self._decisions, self._declared, strict=True):
            node, gaps = _as_node(decision, context, rules[decision.name])
            known.update(decision.parents)
            if early := [name for name in node.parents if name not in known]:
                raise ModelError(
                    f"{listing(early)} is not yet known when {decision.name!r} is decided"
                )
            known.add(decision.name)
            nodes[decision.name] = node
            if gaps is not None and gaps.any():
                uncovered[decision] = gaps
        net = BayesNet(nodes.values())
        for decision, gaps in uncovered.items():
            reached = np.argwhere(gaps & (net.query(list(decision.parents), evidence).values > 0))
            if len(reached):
                labels = [
                    net.states(p)[i] for p, i in zip(decision.parents, reached[0], strict=True)
                ]
                raise ModelError(
                    f"the policy for {decision.name!r} has no action for "
                    f"{describe_row(decision.parents, labels)}, which can occur"
                )
        return net

    def value_of_information(
        self,
        source: Names | Node,
        decision: Name | None = None,
        *,
        evidence: Evidence = None,
        progress: bool = True,
    ) -> float:
        """The gain in expected utility from knowing more before a decision, by default the first.

        For perfect information, `source` names one variable or several. For imperfect
        information it is a new chance node: a test, with what it depends on as its parents.
        """
        decisions = {node.name: node for node in self._decisions}
        if not decisions:
            raise ModelError("the diagram has no decision, so information has no value")
        old = (
            self._decisions[0]
            if decision is None
            else find(decision, decisions, "the diagram", "decision")
        )
        added = [source] if isinstance(source, Node) else []
        names = [source.name] if added else several(source, self._nodes)
        causes = [self._net._variable(name).name for name in (source.parents if added else names)]
        later = self.decisions[self.decisions.index(old.name) :]
        affected = self._graph.descendants(list(later)) | set(later)
        if early := [name for name in causes if name in affected]:
            raise ModelError(
                f"{listing(early)} cannot be known before {old.name!r}: "
                "it depends on that decision or a later one"
            )
        parents = list(dict.fromkeys([*old.parents, *(names if added else causes)]))
        decisions[old.name] = Decision(old.name, old.states, parents)
        others = [node for node in self._nodes.values() if not isinstance(node, Decision)]
        informed = InfluenceDiagram([*others, *added, *decisions.values()])
        before, after = (
            d.solve(evidence, progress=progress).expected_utility for d in (self, informed)
        )
        return max(after - before, 0.0)

    def _findings(self, evidence: Evidence) -> list[tuple[list[int], Floats]]:
        if evidence is None:
            return []
        findings, affected = [], self._graph.descendants(list(self.decisions)) | set(self.decisions)
        for name, seen in items_of(evidence, "evidence"):
            variable = self._net._variable(name)
            if variable.name in affected:
                raise ModelError(
                    f"{name!r} cannot be evidence: it is a decision, or depends on one"
                )
            weights = (seen if isinstance(seen, Likelihood | OneOf) else OneOf([seen])).weights(
                variable
            )
            findings.append(
                ([self._net._codebook.number(name)], np.array(weights) / (max(weights) or 1))
            )
        return findings

    def _run(
        self, findings: list[tuple[list[int], Floats]], *, with_variance: bool, progress: bool
    ) -> tuple[float, float, list[tuple[list[int], Floats]]]:
        try:
            return self._core.solve(findings, with_variance, progress)
        except TooLarge as error:
            advice = "let the decisions observe less, or use an MDP"
            raise TooLarge("the influence diagram", error.needed, error.limit, advice) from None
        except ImpossibleEvidence:
            names = tuple(self._variables[number].name for [number], _ in findings)
            raise ImpossibleEvidence(
                f"the evidence on {listing(names)} has probability zero", names
            ) from None

    def __getitem__(self, name: Name) -> AnyNode:
        return find(name, self._nodes, "the diagram", "node")

    def __iter__(self) -> Iterator[Name]:
        return iter(self._nodes)

    def _arguments(self) -> dict[str, Any]:
        return {"nodes": self.nodes}

    def __eq__(self, other: object) -> bool:
        """Whether the nodes and the order of the decisions are the same."""
        if not isinstance(other, InfluenceDiagram):
            return NotImplemented
        return self._nodes == other._nodes and self.decisions == other.decisions

    def __hash__(self) -> int:
        return hash(frozenset(self._nodes))

    def __repr__(self) -> str:
        decisions = listing(self.decisions, 8) or "nothing"
        return f"<InfluenceDiagram of {len(self._nodes):,} nodes, deciding {decisions}>"


class Solution:
    """An optimal policy, and its `expected_utility`. Of equally good actions it takes the first."""

    __slots__ = ("_diagram", "_evidence", "_policy", "_worths", "expected_utility")

    def __init__(
        self,
        diagram: InfluenceDiagram,
        evidence: Evidence,
        expected_utility: float,
        worths: list[tuple[list[int], Floats]],
    ) -> None:
        self._diagram, self._evidence, self._worths = diagram, evidence, worths
        self.expected_utility = expected_utility
        self._policy: dict[Name, Rule] | None = None

    @property
    def policy(self) -> dict[Name, Rule]:
        """A `Rule` for each decision, in the order in which they are made."""
        if self._policy is None:
            variables, policy = self._diagram._variables, {}
            for declared, (scope, worths) in zip(
                self._diagram._declared, self._worths, strict=True
            ):
                *relevant, own = [variables[number] for number in scope]
                policy[own.name] = Rule(own, declared, relevant, first_best(worths))
            self._policy = policy
        return self._policy

    @property
    def standard_deviation(self) -> float:
        """Of the total utility, under this policy."""
        return self._diagram.evaluate(self.policy, self._evidence).standard_deviation

    def table(self, decision: Name) -> Any:
        """A pandas frame of the contexts that occur under this policy: each one's action, and its
        `probability`."""
        rule, heading = find(decision, self.policy, "the diagram", "decision"), "probability"
        frame, net = rule.to_frame(), self._diagram.to_network(self.policy)
        while heading in frame.columns:
            heading += "_"
        frame[heading] = (
            net.query(list(rule.parents), self._evidence).values.ravel() if rule.parents else 1.0
        )
        return frame[frame[heading] > 0].reset_index(drop=True)

    def __repr__(self) -> str:
        return "\n\n".join(
            [f"expected utility {self.expected_utility:.6g}", *map(repr, self.policy.values())]
        )


def _checked_graph(nodes: Sequence[Any]) -> Graph:
    for node in nodes:
        if not isinstance(node, Decision | Utility) and not (
            isinstance(node, Node) and not isinstance(node._variable, Continuous)
        ):
            raise ModelError(
                f"a diagram is a list of discrete nodes, decisions and utilities, not of {node!r}"
            )
    by_name = {node.name: node for node in nodes}
    if len(by_name) < len(nodes):
        [(name, _)] = Counter(node.name for node in nodes).most_common(1)
        raise ModelError(f"two nodes are named {name!r}")
    edges = [(parent, node.name) for node in nodes for parent in node.parents]
    for parent, child in edges:
        if parent not in by_name:
            raise NotFound(
                f"{child!r} has the parent {parent!r}, which is not a node."
                f"{suggestion(parent, by_name)}"
            )
        if isinstance(by_name[parent], Utility):
            raise ModelError(f"the utility {parent!r} cannot be a parent of {child!r}")
    return Graph(edges, nodes=list(by_name))


def _at_random(decision: Decision) -> Table:
    count = len(decision.states)
    return Table(decision.name, decision.states, np.full(count, 1 / count))


def _in_order(decisions: list[Decision], graph: Graph) -> list[Decision]:
    """Each time, the first declared of those that wait for no other."""
    ranks = {decision.name: rank for rank, decision in enumerate(decisions)}
    waiting = {name: len(graph.parents(name)) for name in graph.nodes}
    names, places = graph.nodes, {name: place for place, name in enumerate(graph.nodes)}
    ready, order = sorted((ranks.get(n, -1), places[n]) for n in names if not waiting[n]), []
    while ready:
        rank, place = heapq.heappop(ready)
        order += [decisions[rank]] if rank >= 0 else []
        for child in graph.children(names[place]):
            waiting[child] -= 1
            if not waiting[child]:
                heapq.heappush(ready, (ranks.get(child, -1), places[child]))
    return order


def _as_node(decision: Decision, context: list[Variable], rule: Any) -> tuple[Node, Any]:
    """One decision's part of a policy as a chance node, and any contexts that it leaves out."""
    name, states, parents = decision.name, decision.states, list(decision.parents)
    if isinstance(rule, Rule | Node):
        node = rule.to_node() if isinstance(rule, Rule) else rule
        if node._variable != decision._variable:
            raise ModelError(
                f"the policy for {name!r} must be a node of that name, "
                f"with the states {listing(states)}"
            )
        return node, None
    if callable(rule):
        return Function(name, states, rule, parents), None
    if has_labels(rule):
        rule = by_key(rule, parents, f"the policy for {name!r}")
    if not isinstance(rule, Mapping):
        return Table(
            name, states, np.arange(len(states)) == decision._variable.position(rule)
        ), None
    choices = np.array([*map(decision._variable.position, rule.values()), 0])
    numbers = key_numbers(name, list(rule), context, partial=True)
    return Table(name, states, np.eye(len(states))[choices[numbers]], parents), numbers < 0
