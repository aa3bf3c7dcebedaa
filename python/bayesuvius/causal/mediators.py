"""How much of an effect passes through some mediators (Pearl, 2001)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayesuvius.causal.linear import LinearSCM
from bayesuvius.causal.programme import require_types
from bayesuvius.causal.scm import SCM
from bayesuvius.causal.simulation import Column, Simulation, variable_of
from bayesuvius.causal.sources import arms, scores
from bayesuvius.causal.twins import Assumption, Worlds, require_discrete
from bayesuvius.errors import ModelError, NotIdentifiable
from bayesuvius.labels import Label, Name, Names, listing
from bayesuvius.network import BayesNet
from bayesuvius.variable import Variable


@dataclass(frozen=True)
class Mediation:
    """Effects on the outcome's mean. Y(a, b) has the treatment a, and the mediators as under b."""

    total: float
    """Y(1, 1) - Y(0, 0): the natural direct and indirect effects together."""
    natural_direct: float
    """Y(1, 0) - Y(0, 0)."""
    natural_indirect: float
    """Y(1, 1) - Y(1, 0)."""
    pure_indirect: float
    """Y(0, 1) - Y(0, 0)."""
    controlled_direct: dict[Any, float]
    """The effect with the mediator set to each value, or the mediators to each tuple of them."""
    diagnostics: dict[str, float] | None = None
    """For a simulation, the standard errors of the first four."""


class _Roles(NamedTuple):
    treatment: Name
    mediators: list[Name]
    outcome: Name
    treated: Label
    control: Label
    success: Label

    @property
    def levels(self) -> list[Label]:
        """A numeric treatment's two values."""
        return [
            0 if self.control is None else self.control,
            1 if self.treated is None else self.treated,
        ]

    @property
    def zero(self) -> Any:
        return 0 if len(self.mediators) == 1 else (0,) * len(self.mediators)

    def setting(self, value: Any) -> dict[Name, Any]:
        names = self.mediators
        if len(names) > 1 and not (isinstance(value, tuple) and len(value) == len(names)):
            raise ModelError(f"each item of at= needs a value for each of {listing(names)}")
        return dict(zip(names, value if len(names) > 1 else [value], strict=True))


def mediation(
    model: BayesNet | SCM | LinearSCM,
    *,
    treatment: Name,
    mediators: Names,
    outcome: Name,
    treated: Label = None,
    control: Label = None,
    success: Label = None,
    at: Iterable[Any] | None = None,
    assumption: Assumption = None,
    method: str = "exact",
    samples: int = 100_000,
    seed: int | None = None,
) -> Mediation:
    """The total, natural and controlled effects in a model.

    `at` lists the mediators' values for the controlled effects: by default every state, or zero.
    A numeric treatment goes from 0 to 1 by default. An SCM with continuous noise needs
    `method="weighting"`. A network needs an `assumption`, as in `twin_network`, only where
    something that the treatment affects acts both through the mediators and past them.
    """
    if not isinstance(model, BayesNet | SCM | LinearSCM):
        raise ModelError(
            f"mediation needs a BayesNet, SCM or LinearSCM, not {type(model).__name__}; "
            "bv.effects has mediation from data"
        )
    if method != "exact" and not (method == "weighting" and isinstance(model, SCM)):
        raise ModelError(f"method= must be 'exact', or 'weighting' for an SCM, not {method!r}")
    graph = model.graph
    [treatment], middle, [outcome] = (
        [graph.nodes[node] for node in nodes]
        for nodes in graph._disjoint([treatment], mediators, [outcome])
    )
    if not middle:
        raise ModelError("mediation needs at least one mediator")
    values = None if at is None else list(at)
    roles = _Roles(treatment, middle, outcome, treated, control, success)
    if isinstance(model, LinearSCM):
        start, end = (
            model._values({treatment: level}, "treatment").popitem()[1] for level in roles.levels
        )
        total, direct = (
            (end - start) * model._effect(treatment, outcome, own) for own in ([], middle)
        )
        return Mediation(
            total,
            direct,
            total - direct,
            total - direct,
            dict.fromkeys(values or [roles.zero], direct),
        )
    if isinstance(model, SCM) and method == "weighting":
        return _simulated(model._simulate(samples, seed), roles, values)

    net = model.to_network() if isinstance(model, SCM) else model
    require_discrete(net)
    worth, cause = scores(net._variable(outcome), success), net._variable(treatment)
    labels = [cause.states[state] for state in arms(cause, treated, control)]

    def under(arm: int, held: Mapping[Name, Any]) -> float:
        return float(net.query(outcome, do={treatment: labels[arm], **held}).values @ worth)

    def nested(arm: int, other: int) -> float:
        if arm == other:
            return under(arm, {})
        base = net.do({treatment: labels[other]})
        worlds = Worlds(base, {treatment: labels[arm]}, [outcome], [], held=middle)
        if worlds.shared and assumption is None:
            raise NotIdentifiable(
                f"{listing(worlds.shared)} passes the treatment on both through the mediators and "
                "past them, so the tables do not determine the natural effects; list it among the "
                "mediators, pass assumption='monotone' or 'independent', or use an SCM. The total "
                "and controlled effects need only query(do=...)"
            )
        copy = worlds.copies.get(outcome, outcome)
        return float(worlds.network(assumption).query([copy]).values @ worth)

    if values is None:
        values = _combinations([net.states(name) for name in middle])
    total, direct, indirect, pure = _contrasts(nested).values()
    controlled = {v: under(1, roles.setting(v)) - under(0, roles.setting(v)) for v in values}
    return Mediation(total, direct, indirect, pure, controlled)


def _simulated(simulation: Simulation, roles: _Roles, values: list[Any] | None) -> Mediation:
    """A mechanism takes any value without complaint, so labels are checked against the draws."""
    treatment, outcome, levels = roles.treatment, roles.outcome, roles.levels
    if cause := _labels_in(treatment, [simulation.world({})]):
        levels = [cause.states[state] for state in arms(cause, roles.treated, roles.control)]
    natural = [simulation.world({treatment: level}) for level in levels]
    success = roles.success
    if result := _labels_in(outcome, natural):
        if success is None:
            raise ModelError(f"say which value of {outcome!r} counts, with success=")
        success = result.states[result.position(success)]
    if values is None:
        middle = [_labels_in(name, natural) for name in roles.mediators]
        values = _combinations([own.states if own else [0] for own in middle])

    def under(arm: int, held: Mapping[Name, Any]) -> Any:
        results = simulation.world({treatment: levels[arm], **held})[outcome]
        return (results if success is None else results == success).astype(np.float64)

    contrasts = _contrasts(lambda a, b: under(a, {n: natural[b][n] for n in roles.mediators}))
    controlled = {
        v: float(np.mean(under(1, roles.setting(v)) - under(0, roles.setting(v)))) for v in values
    }
    errors = {name: float(own.std() / np.sqrt(len(own))) for name, own in contrasts.items()}
    total, direct, indirect, pure = (float(own.mean()) for own in contrasts.values())
    return Mediation(total, direct, indirect, pure, controlled, errors)


def _labels_in(name: Name, worlds: list[dict[Name, Column]]) -> Variable | None:
    """A variable with the values that were drawn, unless they are numbers."""
    if all(world[name].dtype.kind in "biuf" for world in worlds):
        return None
    return variable_of(name, [label for world in worlds for label in world[name].tolist()])


def _combinations(states: Sequence[Sequence[Label]]) -> list[Any]:
    require_types(math.prod(map(len, states)), "list a few in at=")
    return list(product(*states) if len(states) > 1 else states[0])


def _contrasts(nested: Callable[[int, int], Any]) -> dict[str, Any]:
    neither, mediated, direct, both = (nested(*pair) for pair in product((0, 1), repeat=2))
    return {
        "total": both - neither,
        "natural_direct": direct - neither,
        "natural_indirect": both - direct,
        "pure_indirect": mediated - neither,
    }
