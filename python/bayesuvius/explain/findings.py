"""What the findings did, and which one to look for next."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesuvius._runtime import tracked
from bayesuvius.arrays import Floats
from bayesuvius.errors import DataError, ModelError
from bayesuvius.evidence import Evidence, Likelihood, OneOf
from bayesuvius.explain.ranking import Ranking, labelled
from bayesuvius.inference import Model
from bayesuvius.inference.findings import items_of
from bayesuvius.labels import Label, Name, Names
from bayesuvius.variable import Variable


def information_gain(
    model: Model,
    target: Name,
    evidence: Evidence = None,
    *,
    candidates: Names = None,
    progress: bool = True,
) -> Ranking:
    """How much observing each other variable would tell about the target.

    `bits` is their mutual information given the evidence, and `share` is that over the target's
    entropy. It takes one pass for each of the target's states, however many the candidates.
    """
    from scipy.special import entr, rel_entr

    known, variable = _by_name(model, evidence), _discrete(model, target)
    chances = model.query([variable.name], known, progress=progress).values
    if candidates is None:
        seen = {n for n, finding in known.items() if not isinstance(finding, Likelihood | OneOf)}
        candidates = [name for name in model.variables if name not in {*seen, variable.name}]
    numbers, scope = model._targets(candidates)
    possible = np.flatnonzero(chances)

    def given(position: int) -> Floats:
        findings = model._findings(known, None)
        findings.append(model._codebook.code(variable.name, variable.states[position]))
        return model._engine.marginals(len(model), findings, progress)

    rows = np.array(
        [given(state) for state in tracked(possible.tolist(), "states", progress=progress)]
    )
    terms = chances[possible] @ rel_entr(rows, chances[possible] @ rows)
    starts = np.cumsum([0, *model._sizes[: len(model) - 1]])
    nats, entropy = np.add.reduceat(terms, starts)[numbers].clip(0), entr(chances).sum()
    columns = {"variable": labelled(list(scope)), "bits": nats / math.log(2)}
    return Ranking(
        f"What would tell most about {target}", columns | {"share": nats / (entropy or 1)}, "bits"
    )


def impact(
    model: Model,
    target: Name,
    evidence: Evidence,
    *,
    state: Label | None = None,
    progress: bool = True,
) -> Ranking:
    """How much each finding moved the target's `state`, by default its likeliest.

    `without` is the posterior given the other findings alone, `change` is what the finding adds
    to it, and `log_odds` is the same as a weight of evidence.
    """
    from scipy.special import logit

    known, variable = _by_name(model, evidence), _discrete(model, target)
    chances = model.query([variable.name], known, progress=progress).values
    position = int(chances.argmax()) if state is None else variable.position(state)
    without = np.array(
        [
            model.query([variable.name], rest, progress=progress).values[position]
            for _, rest in _leaving_one_out(known, progress=progress)
        ]
    )
    change = chances[position] - without
    log_odds = np.subtract(
        logit(chances[position]), logit(without), out=np.zeros(len(known)), where=change != 0
    )
    columns = _named(known) | {"without": without, "change": change, "log_odds": log_odds}
    title = f"What moved P({target} = {variable.states[position]}) to {chances[position]:.3g}"
    return Ranking(title, columns, "change", abs(change))


def conflicts(model: Model, evidence: Evidence, *, progress: bool = True) -> Ranking:
    """Which findings are at odds with the others.

    `conflict` is ln of a finding's probability `alone` over its probability `given_rest`: it is
    positive where the others make it less likely, and infinite where they rule it out. If the
    others are impossible even without it, both are NaN.
    """
    known = _by_name(model, evidence)
    together = model.log_evidence(known, progress=progress)
    logs = [
        (model.log_evidence(own, progress=progress), model.log_evidence(rest, progress=progress))
        for own, rest in _leaving_one_out(known, progress=progress)
    ]
    alone, given = np.array([(own, together - rest) for own, rest in logs]).T
    conflict = np.subtract(alone, given, out=np.full(len(known), math.inf), where=alone > -math.inf)
    columns = {"alone": np.exp(alone), "given_rest": np.exp(given), "conflict": conflict}
    return Ranking("Which findings conflict", _named(known) | columns, "conflict")


def _by_name(model: Model, evidence: Evidence) -> dict[Name, Any]:
    if not isinstance(model, Model):
        raise ModelError(f"a network or a factor graph is needed, not {type(model).__name__}")
    items = [] if evidence is None else items_of(evidence, "evidence")
    return {model._variable(name).name: finding for name, finding in items}


def _discrete(model: Model, target: Name) -> Variable:
    if not (variable := model._variable(target)).states:
        raise ModelError(f"{target!r} is continuous, and this needs a target with states")
    return variable


def _named(known: dict[Name, Any]) -> dict[str, Any]:
    return {"variable": labelled(list(known)), "finding": labelled(list(map(str, known.values())))}


def _leaving_one_out(
    known: dict[Name, Any], *, progress: bool
) -> Iterator[tuple[dict[Name, Any], dict[Name, Any]]]:
    if not known:
        raise DataError("there are no findings to explain")
    for name in tracked(known, "findings", progress=progress):
        yield {name: known[name]}, {other: known[other] for other in known if other != name}
