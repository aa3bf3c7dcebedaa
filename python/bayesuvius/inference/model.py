"""The queries that every discrete model answers."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

from bayesuvius import _core
from bayesuvius.arrays import Floats
from bayesuvius.data import is_partitioned
from bayesuvius.display import Drawable
from bayesuvius.errors import ImpossibleEvidence, ModelError, TooLarge
from bayesuvius.evidence import Evidence, Likelihood, OneOf
from bayesuvius.factor import Factor, Scope, of
from bayesuvius.files import Saveable
from bayesuvius.graph import Graph
from bayesuvius.graph.ambiguity import pattern_of, require_decided
from bayesuvius.inference.batches import Batch
from bayesuvius.inference.columns import Errors
from bayesuvius.inference.findings import Codebook, Finding, explain_impossible, items_of
from bayesuvius.inference.methods import approximate, each_alone
from bayesuvius.inference.results import Estimate, Explanation, Marginals, Plan
from bayesuvius.labels import Label, Name, Names, several
from bayesuvius.nodes import Node
from bayesuvius.options import whole
from bayesuvius.variable import Variable


class Model(Drawable, Saveable, ABC):
    """A product of tables over named variables."""

    __slots__ = (
        "_codebook",
        "_directed",
        "_engine",
        "_graph",
        "_names",
        "_pattern",
        "_singles",
        "_sizes",
        "_steps",
    )

    def _compile(
        self,
        codebook: Codebook,
        scopes: Sequence[Sequence[int]],
        tables: Sequence[Floats],
        *,
        directed: bool,
        steps: Sequence[Name] = (),
    ) -> None:
        """`steps` names further variables, whose tables come last, that users do not see."""
        self._codebook, self._directed = codebook, directed
        self._names = tuple(codebook.numbers)
        self._graph: Graph | None = None
        self._pattern: Graph | None = None
        sizes = [len(variable.states) for variable in codebook.variables]
        self._steps = tuple(steps)
        self._sizes = sizes + [table.shape[-1] for table in tables[len(tables) - len(steps) :]]
        self._engine = _core.Engine(self._sizes, scopes, tables, directed)
        # The name, scope and size of each variable's marginal.
        self._singles: list[tuple[Name, Scope, int]] = [
            (v.name, {v.name: v}, size) for v, size in zip(codebook.variables, sizes, strict=True)
        ]

    @property
    def variables(self) -> tuple[Name, ...]:
        """The names, in the order declared."""
        return self._names

    def states(self, name: Name) -> tuple[Label, ...]:
        """A variable's labels."""
        return self._variable(name).states

    @property
    def graph(self) -> Graph:
        """The model's structure."""
        if self._graph is None:
            self._graph = self._make_graph()
        return self._graph

    @property
    @abstractmethod
    def factors(self) -> tuple[Factor, ...]:
        """The factors whose product is the model."""

    @abstractmethod
    def _make_graph(self) -> Graph: ...

    def query(
        self,
        targets: Names,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        method: str = "exact",
        progress: bool = True,
        **options: Any,
    ) -> Factor:
        """The distribution of one variable, or the joint of a list with its axes in that order.

        `evidence` maps names to a state, a `Likelihood` or a `OneOf`. `do` sets variables to
        states from outside, before the evidence is taken into account. Any `method` but `"exact"`
        is an approximation, with `options` of its own; its result has `.diagnostics`.
        """
        try:
            numbers = [self._codebook.numbers[targets]]
            scope = self._singles[numbers[0]][1]
        except (KeyError, TypeError):
            numbers, scope = self._targets(targets)
        findings = self._findings(evidence, do, numbers)
        try:
            if method == "exact" and not options:
                return of(scope, self._engine.joint(numbers, findings, progress))
            found = approximate(method, self, [numbers], findings, options, progress=progress)
        except (ImpossibleEvidence, TooLarge) as error:
            self._refuse(error, evidence, do, findings, method)
        return Estimate(scope, found.values, found.diagnostics)

    def marginals(
        self,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        method: str = "exact",
        progress: bool = True,
        **options: Any,
    ) -> Marginals:
        """Every variable's distribution, in about the time of three queries."""
        findings, marginals = self._findings(evidence, do), Marginals()
        try:
            if method == "exact" and not options:
                values = self._engine.marginals(len(self._names), findings, progress)
            else:
                groups = each_alone(len(self._names))
                values, marginals.diagnostics = approximate(
                    method, self, groups, findings, options, progress=progress
                )
        except (ImpossibleEvidence, TooLarge) as error:
            self._refuse(error, evidence, do, findings, method)
        _core.split_factors(Factor, values, self._singles, marginals)
        return marginals

    def joints(
        self,
        groups: Iterable[Names],
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        progress: bool = True,
    ) -> list[Factor]:
        """`query` for each group of variables, all from one pass.

        This suits many groups of neighbours, such as every node with its parents.
        """
        if isinstance(groups, str) or not isinstance(groups, Iterable):
            raise ModelError(f"joints needs a list of groups of variables, not {groups!r}")
        asked = [self._targets(group) for group in groups]
        findings = self._findings(evidence, do, (node for nodes, _ in asked for node in nodes))
        try:
            values = self._engine.joints([numbers for numbers, _ in asked], findings, progress)
        except (ImpossibleEvidence, TooLarge) as error:
            self._refuse(error, evidence, do, findings)
        joints, end = [], 0
        for _, scope in asked:
            shape = [len(variable.states) for variable in scope.values()]
            start, end = end, end + math.prod(shape)
            joints.append(of(scope, values[start:end].reshape(shape)))
        return joints

    def log_evidence(
        self, evidence: Evidence = None, *, do: Evidence = None, progress: bool = True
    ) -> float:
        """ln P(evidence), which is -inf where it is impossible."""
        findings = self._findings(evidence, do, (), conditional=False)
        log_total = self._log_total(findings, progress=progress)
        return log_total - self._log_normalizer(progress=progress)

    def log_partition(self, evidence: Evidence = None, *, progress: bool = True) -> float:
        """ln of the sum of the product over all assignments that agree with the evidence."""
        return self._log_total(self._findings(evidence, None), progress=progress)

    def mpe(
        self, evidence: Evidence = None, *, do: Evidence = None, progress: bool = True
    ) -> Explanation:
        """The most probable explanation: the likeliest joint state of all the variables."""
        return self.explanations(1, evidence, do=do, progress=progress)[0]

    def map(
        self,
        targets: Names,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        progress: bool = True,
    ) -> Explanation:
        """The likeliest joint state of the targets, with the other variables summed out."""
        return self.explanations(1, evidence, targets=targets, do=do, progress=progress)[0]

    def explanations(
        self,
        k: int,
        evidence: Evidence = None,
        *,
        targets: Names = None,
        do: Evidence = None,
        progress: bool = True,
    ) -> list[Explanation]:
        """The `k` best answers to `mpe`, or with `targets` to `map`; fewer if no more can occur."""
        k = whole("k", k)
        numbers: Sequence[int] = range(len(self._names))
        names, variables = self._names, self._codebook.variables
        if targets is not None:
            numbers, scope = self._targets(targets)
            names, variables = tuple(scope), list(scope.values())
        findings = self._findings(evidence, do, numbers, conditional=False)
        try:
            found = self._engine.explain(numbers, findings, min(k, sys.maxsize), progress)
        except ImpossibleEvidence as error:
            self._refuse(error, evidence, do, findings)
        except TooLarge as error:
            advice = "observe more, or use map() for a few variables"
            raise TooLarge("the best explanation", error.needed, error.limit, advice) from None
        try:
            log_normalizer: float | TooLarge = self._log_normalizer(progress=progress)
        except TooLarge as error:
            log_normalizer = error
        explanations = []
        for log_weight, states in found:
            labels = [v.states[state] for v, state in zip(variables, states, strict=True)]
            best = Explanation(zip(names, labels, strict=True))
            best.log_weight, best._log_normalizer = log_weight, log_normalizer
            explanations.append(best)
        return explanations

    def predict_proba(
        self, data: Any, targets: Names, *, errors: Errors = "raise", progress: bool = True
    ) -> Any:
        """A target's distribution in each row, as a frame; for a list of targets, a dict of them.

        The evidence is every cell that is not a gap, except in the targets' own columns. An unknown
        label or an impossible row is an error; with `errors="coerce"` the first is a gap, and the
        second gets missing values.
        """
        if is_partitioned(data):
            return _on_partitions(self.predict_proba, data, targets=targets, errors=errors)
        _, scope = self._targets(targets)
        batch = self._batch(data, list(scope), errors, progress=progress)
        frames = batch.probabilities(list(scope.values()))
        return frames.popitem()[1] if self._is_one(targets) else frames

    def predict(
        self, data: Any, targets: Names, *, errors: Errors = "raise", progress: bool = True
    ) -> Any:
        """The state that `predict_proba` favours: a column, or a frame for a list of targets."""
        if is_partitioned(data):
            return _on_partitions(self.predict, data, targets=targets, errors=errors)
        _, scope = self._targets(targets)
        batch = self._batch(data, list(scope), errors, progress=progress)
        return batch.likeliest(list(scope.values()), alone=self._is_one(targets))

    def posteriors(
        self, data: Any, *, errors: Errors = "raise", progress: bool = True
    ) -> dict[Name, Any]:
        """A frame for every variable, as in `predict_proba`, given all that each row holds."""
        if is_partitioned(data):
            return dict(_on_partitions(self.posteriors, data, errors=errors))
        batch = self._batch(data, [], errors, progress=progress)
        return batch.probabilities(self._codebook.variables)

    def log_likelihood(self, data: Any, *, errors: Errors = "raise", progress: bool = True) -> Any:
        """A column of ln P(row), with gaps summed out. It is -inf for an impossible row."""
        if is_partitioned(data):
            return _on_partitions(self.log_likelihood, data, errors=errors)
        return self._batch(data, [], errors, progress=progress).log_likelihood()

    def impute(self, data: Any, *, errors: Errors = "raise", progress: bool = True) -> Any:
        """A copy of the data, with each row's gaps filled from its `mpe`."""
        if is_partitioned(data):
            return _on_partitions(self.impute, data, errors=errors)
        return self._batch(data, [], errors, progress=progress).imputed()

    def sample(
        self,
        count: int,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        seed: int | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Any:
        """Independent draws from the posterior, as a frame of categoricals.

        With `method=` they come from one of the approximate samplers.
        """
        from bayesuvius.inference.sampling import sample

        findings = self._findings(evidence, do)
        try:
            return sample(self, count, findings, seed=seed, progress=progress, **options)
        except ImpossibleEvidence as error:
            self._refuse(error, evidence, do, findings)

    def plan(self, targets: Names = None, observed: Names = ()) -> Plan:
        """The cost of `query(targets)`, or of `marginals()`, with these variables observed.

        No table is allocated, so this also answers for a model that is too large to query.
        """
        numbers = None if targets is None else list(dict.fromkeys(self._numbers(targets)))
        cliques, parents, needed = self._engine.describe(numbers, self._numbers(observed))
        sizes = [math.prod(self._sizes[number] for number in clique) for clique in cliques]
        names = self._names + self._steps
        named = tuple(tuple(names[number] for number in sorted(clique)) for clique in cliques)
        return Plan(
            named, tuple(parents), sum(sizes), max(sizes, default=0), int(min(needed, 1e300))
        )

    def _batch(self, data: Any, targets: list[Name], errors: Errors, *, progress: bool) -> Batch:
        return Batch(self, data, targets, errors, progress=progress)

    def _variable(self, name: Name) -> Variable:
        return self._codebook.variables[self._codebook.number(name)]

    def _numbers(self, names: Names) -> list[int]:
        return [self._codebook.number(name) for name in several(names, self._codebook.numbers)]

    def _targets(self, names: Names) -> tuple[list[int], Scope]:
        numbers = self._numbers(names)
        scope = {self._names[number]: self._codebook.variables[number] for number in numbers}
        if len(scope) < len(numbers):
            raise ModelError(f"a variable is asked for twice in {names!r}") from None
        return numbers, scope

    def _is_one(self, names: Names) -> bool:
        """Whether this is a name, rather than a collection of them."""
        return any(name is names for name in several(names, self._codebook.numbers))

    def _findings(
        self,
        evidence: Evidence,
        do: Evidence,
        targets: Iterable[int] | None = None,
        *,
        conditional: bool = True,
    ) -> list[Finding]:
        """The targets, by default all, are asked for given the evidence, or jointly with it."""
        if do is not None and (settings := items_of(do, "do")):
            if not self._directed:
                raise ModelError("a factor graph has no causes and effects, so do= has no meaning")
            if any(isinstance(setting, Node) for _, setting in settings):
                raise ModelError("do= takes states; for a new node, ask net.do({name: node})")
            self._require_decided(evidence, do, targets, conditional=conditional)
        return self._codebook.encode(evidence, do)

    def _require_decided(
        self, evidence: Evidence, do: Evidence, targets: Iterable[int] | None, *, conditional: bool
    ) -> None:
        """Refuse an intervention whose answer depends on the direction of an undirected edge."""
        if do is None or not (undirected := getattr(self, "undirected_edges", ())):
            return
        if self._pattern is None:
            self._pattern = pattern_of(self.graph, undirected)
        asked = list(self._names) if targets is None else [self._names[n] for n in targets]
        settings, given = dict(items_of(do, "do")), list[Name]()
        policies = [own for own in settings.values() if isinstance(own, Node)]
        asked += [parent for policy in policies for parent in policy.parents]
        for name, seen in [] if evidence is None else items_of(evidence, "evidence"):
            is_given = conditional and not policies and not isinstance(seen, Likelihood | OneOf)
            (given if is_given else asked).append(name)
        require_decided(self._pattern, list(settings), asked, given)

    def _log_total(self, findings: list[Finding], *, progress: bool) -> float:
        try:
            return self._engine.log_total(findings, progress)
        except ImpossibleEvidence:
            return -math.inf
        except TooLarge as error:
            self._refuse(error, None, None, findings)

    def _log_normalizer(self, *, progress: bool) -> float:
        """ln of the total without evidence."""
        return 0.0

    def _refuse(
        self,
        error: ImpossibleEvidence | TooLarge,
        evidence: Evidence,
        do: Evidence,
        findings: list[Finding],
        method: str = "exact",
    ) -> NoReturn:
        """Raise the core's error again, in the user's terms."""
        if isinstance(error, TooLarge):
            if method != "exact":
                raise TooLarge(
                    f"the method {method!r}", error.needed, error.limit, error.advice
                ) from None
            advice = "observe more, ask for less, approximate with method='loopy' or 'gibbs'"
            raise TooLarge("the exact answer", error.needed, error.limit, advice) from None

        def is_possible(subset: list[Finding]) -> bool:
            return self._log_total(subset, progress=False) > -math.inf

        raise explain_impossible(evidence, do, findings, is_possible) from None

    def __contains__(self, name: Any) -> bool:
        try:
            return name in self._codebook.numbers
        except TypeError:
            return False

    def __iter__(self) -> Iterator[Name]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __hash__(self) -> int:
        return hash(frozenset(self._codebook.variables))


def _on_partitions(answer: Any, data: Any, **options: Any) -> Any:
    from bayesuvius.data.partitions import map_rows

    return map_rows(data, partial(answer, progress=False, **options))
