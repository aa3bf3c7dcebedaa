"""Networks with continuous nodes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from bayesuvius.data import Coded, Column, new_frame
from bayesuvius.errors import ImpossibleEvidence, ModelError, TooLarge
from bayesuvius.evidence import Evidence
from bayesuvius.factor import Factor
from bayesuvius.inference.columns import Errors
from bayesuvius.inference.continuous.batches import MixedBatch
from bayesuvius.inference.continuous.draws import Sample
from bayesuvius.inference.continuous.parts import Findings, Parts
from bayesuvius.inference.continuous.posterior import Posterior
from bayesuvius.inference.findings import items_of
from bayesuvius.inference.results import Estimate, Explanation, Marginals
from bayesuvius.labels import Label, Name, Names, listing
from bayesuvius.network.bayes_net import BayesNet


class MixedNet(BayesNet):
    """What `BayesNet` makes when it has continuous nodes, so that discrete ones pay nothing."""

    __slots__ = ()

    @property
    def _engine(self) -> Any:  # type: ignore[override]
        raise ModelError(
            f"this needs a discrete network, and {listing(self.continuous)} are continuous"
        )

    def states(self, name: Name) -> tuple[Label, ...]:
        """A discrete variable's labels."""
        return self[name].states

    def _pose(
        self,
        evidence: Evidence,
        do: Evidence,
        targets: Iterable[int] | None = None,
        *,
        conditional: bool = True,
    ) -> tuple[Parts, Findings]:
        self._require_decided(evidence, do, targets, conditional=conditional)
        parts = self._parts if do is None or not items_of(do, "do") else self._intervened(do)._parts
        return parts, parts.encode(evidence)

    def query(
        self,
        targets: Names,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        method: str = "exact",
        progress: bool = True,
        **options: Any,
    ) -> Any:
        """A `Factor` over discrete targets, or a `Mixture` over continuous ones."""
        (numbers, scope), alone = self._targets(targets), self._is_one(targets)
        parts, findings = self._pose(evidence, do, numbers)
        continuous = [name for name, variable in scope.items() if not variable.states]
        if 0 < len(continuous) < len(scope):
            raise ModelError(
                f"ask for the continuous {listing(continuous)} apart from the discrete targets, "
                "or with each of their states as evidence"
            )
        if _is_sampled(method, options):
            sample = Sample(parts, findings, numbers, method, progress=progress, **options)
            found, errors = sample.estimate(numbers, alone=alone)
            names = tuple(scope)
            diagnostics = sample.diagnostics({names[0] if len(names) == 1 else names: errors})
            if isinstance(found, Factor):
                return Estimate(scope, found.values, diagnostics)
            found.diagnostics = diagnostics
            return found
        posterior = Posterior(parts, findings, numbers, joint=not alone, progress=progress)
        if not continuous:
            return posterior.tables.query(list(scope), posterior.evidence, progress=progress)
        return posterior.marginals()[numbers[0]] if alone else posterior.joint()

    def marginals(
        self,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        method: str = "exact",
        progress: bool = True,
        **options: Any,
    ) -> Marginals:
        """Every variable's distribution."""
        (parts, findings), numbers = self._pose(evidence, do), range(len(self))
        found: dict[Name, Any] = {}
        if _is_sampled(method, options):
            sample, errors = (
                Sample(parts, findings, numbers, method, progress=progress, **options),
                {},
            )
            for number, name in enumerate(self._names):
                found[name], errors[name] = sample.estimate([number], alone=True)
            marginals = Marginals(found)
            marginals.diagnostics = sample.diagnostics(errors)
            return marginals
        try:
            posterior = Posterior(parts, findings, numbers, progress=progress)
            mixtures = posterior.marginals()
        except TooLarge:
            # Each alone involves only its own ancestors' discrete parents.
            discrete = [number for number in numbers if parts.sizes[number]]
            posterior, mixtures = Posterior(parts, findings, discrete, progress=progress), {}
            for number in reversed(parts.order):
                if not parts.sizes[number]:
                    mixtures |= Posterior(parts, findings, [number], progress=progress).marginals()
        if parts.discrete_nodes:
            found |= posterior.tables.marginals(posterior.evidence, progress=progress)
        own: list[Any] = [mixtures.get(n) or found[name] for n, name in enumerate(self._names)]
        return Marginals(zip(self._names, own, strict=True))

    def joints(
        self,
        groups: Iterable[Names],
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        progress: bool = True,
    ) -> list[Any]:
        """`query` for each group of variables."""
        return [self.query(group, evidence, do=do, progress=progress) for group in groups]

    def log_evidence(
        self, evidence: Evidence = None, *, do: Evidence = None, progress: bool = True
    ) -> float:
        """ln of the discrete findings' probability, times the continuous ones' density."""
        try:
            posed = self._pose(evidence, do, (), conditional=False)
            return Posterior(*posed, progress=progress).log_total()
        except ImpossibleEvidence:
            return -math.inf

    def log_partition(self, evidence: Evidence = None, *, progress: bool = True) -> float:
        """The same as `log_evidence`."""
        return self.log_evidence(evidence, progress=progress)

    def explanations(
        self,
        k: int,
        evidence: Evidence = None,
        *,
        targets: Names = None,
        do: Evidence = None,
        progress: bool = True,
    ) -> list[Explanation]:
        """The discrete targets' likeliest states, with the others at their means given those."""
        numbers = list(range(len(self))) if targets is None else self._targets(targets)[0]
        parts, findings = self._pose(evidence, do, numbers, conditional=False)
        discrete = [number for number in numbers if parts.sizes[number]]
        continuous = [number for number in numbers if not parts.sizes[number]]
        posterior = Posterior(parts, findings, discrete, progress=progress)
        explanations = posterior.tables.explanations(
            k, posterior.evidence, targets=[self._names[n] for n in discrete], progress=progress
        )
        for best in explanations:
            given = parts.encode(findings.discrete | best)._replace(values=findings.values)
            mixtures = Posterior(parts, given, continuous, progress=progress).marginals()
            found = {**best, **{self._names[n]: mixture.mean for n, mixture in mixtures.items()}}
            best.clear()
            best.update((self._names[number], found[self._names[number]]) for number in numbers)
            best.log_weight += posterior.log_scale
        return explanations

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
        """Draws from the posterior. The weighted methods add a column of weights."""
        method, like = options.pop("method", "exact"), options.pop("like", None)
        weight = options.pop("weight", "weight") if method in ("importance", "weighting") else None
        if weight in self:
            raise ModelError(f"{weight!r} is a variable; name the column of weights with weight=")
        options |= {"samples": count, "seed": seed, "progress": progress}
        sample = Sample(*self._pose(evidence, do), range(len(self)), method, **options)
        columns: dict[Name, Column] = {
            v.name: Coded(sample.columns[number], v.states) if v.states else sample.columns[number]
            for number, v in enumerate(self._codebook.variables)
        }
        if weight is not None:
            columns[weight] = sample.weights * len(sample.weights)
        return new_frame(columns, like)

    def _batch(
        self, data: Any, targets: list[Name], errors: Errors, *, progress: bool
    ) -> MixedBatch:
        return MixedBatch(self, self._parts, data, targets, errors, progress=progress)


def _is_sampled(method: str, options: dict[str, Any]) -> bool:
    if method == "exact" and options:
        raise ModelError(f"exact inference takes no {listing(options)}; name another method=")
    return method != "exact"
