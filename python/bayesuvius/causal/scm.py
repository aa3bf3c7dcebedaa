"""Structural causal models with the user's own functions and noise."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from bayesuvius._runtime import require_memory
from bayesuvius.causal.counterfactuals import counterfactual
from bayesuvius.causal.mechanisms import mechanisms_of
from bayesuvius.causal.operators import node_of
from bayesuvius.causal.simulation import (
    Constant,
    Mechanism,
    Noise,
    Simulation,
    rounded_alike,
    summary,
    variable_of,
)
from bayesuvius.data import new_frame
from bayesuvius.errors import ModelError, NotFound
from bayesuvius.evidence import Evidence
from bayesuvius.graph import Graph
from bayesuvius.inference.findings import items_of
from bayesuvius.labels import Name, Names, find, listing, several, suggestion
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Node, Table
from bayesuvius.nodes.table import empty_table, require_table
from bayesuvius.options import generator, whole

_MOST_NOISE_STATES = 1000


class SCM:
    """Variables that are functions of one another and of independent noise.

    `mechanisms` maps each variable to a function whose arguments are named after its inputs, or to
    a pair of a function and its inputs' names. `noise` maps each source of noise to a dict from
    values to probabilities, or to a frozen `scipy.stats` distribution. Noise that two mechanisms
    use is a hidden common cause.
    """

    __slots__ = ("_graph", "_mechanisms", "_network", "_noise")

    def __init__(self, mechanisms: Mapping[Any, Any], noise: Mapping[Any, Any]) -> None:
        if not (isinstance(mechanisms, Mapping) and isinstance(noise, Mapping)):
            raise ModelError("an SCM needs a dict of mechanisms and a dict of noise")
        if shared := [name for name in mechanisms if name in noise]:
            raise ModelError(f"{listing(shared)} cannot be both a variable and noise")
        names = dict.fromkeys([*mechanisms, *noise])
        self._noise = {name: _noise(name, given) for name, given in noise.items()}
        self._mechanisms = {
            name: mechanism_of(name, own, names) for name, own in mechanisms.items()
        }
        edges = [(cause, name) for name, own in self._mechanisms.items() for cause in own.inputs]
        self._graph = Graph(edges, nodes=list(names), hidden=list(noise))
        self._network: BayesNet | None = None

    @classmethod
    def from_network(cls, net: BayesNet, *, assumption: str | None = None) -> SCM:
        """The model in which each continuous node is its mean, which may be neural, plus noise.

        Discrete nodes with parents need `assumption="monotone"`, as in `twin_network`.
        """
        return cls(*mechanisms_of(net, assumption))

    @property
    def variables(self) -> tuple[Name, ...]:
        """The names of all but the noise."""
        return tuple(self._mechanisms)

    @property
    def graph(self) -> Graph:
        """The graph, in which the noise is hidden."""
        return self._graph

    def do(self, interventions: Mapping[Any, Any]) -> SCM:
        """The model with these variables set to a value, or given another mechanism."""
        changes: dict[Name, Any] = {
            name: given if callable(given) or _is_pair(given) else (Constant(given), [])
            for name, given in self._named(interventions, "do").items()
        }
        return SCM(self._mechanisms | changes, self._noise)

    def sample(self, count: int, *, seed: int | None = None) -> Any:
        """A frame of draws of the variables."""
        simulation = self._simulate(count, seed)
        values = simulation.world({})
        return new_frame({name: values[name] for name in self._mechanisms})

    def to_network(self) -> BayesNet:
        """With discrete noise, the same model as a network: the noise, and functions of it."""
        return self._network_for({})

    def counterfactual(
        self,
        target: Names,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        method: str = "exact",
        samples: int = 10_000,
        seed: int | None = None,
    ) -> Any:
        """What the target would have been under `do`, given what happened without it.

        With discrete noise the answer is an exact `Factor`. Otherwise `method="weighting"` gives
        one target's `Mixture` or `Factor`; it solves each measured variable for its noise, in
        which the mechanism must be monotone.
        """
        fixed = self._named(do, "do")
        if method == "exact":
            net = self._network_for(fixed)
            seen = {
                name: rounded_alike(net.states(name), own)
                for name, own in ([] if evidence is None else items_of(evidence, "evidence"))
            }
            return counterfactual(net, target, seen, do=fixed)
        if method != "weighting":
            raise ModelError(f"method= must be 'exact' or 'weighting', not {method!r}")
        simulation, name = self._simulate(samples, seed), self._name(target)
        weights = simulation.abduce(self._named(evidence, "evidence"))
        return summary(name, simulation.world(fixed)[name], weights)

    def _name(self, name: Name) -> Name:
        names: dict[Name, Name] = {own: own for own in self._mechanisms}
        return find(name, names, "the model")

    def _named(self, given: Evidence, what: str) -> dict[Name, Any]:
        return {} if given is None else {self._name(n): own for n, own in items_of(given, what)}

    def _simulate(self, count: int, seed: int | None) -> Simulation:
        count = whole("the number of draws", count)
        require_memory("the draws", 24 * count * len(self._graph), "ask for fewer")
        order = [name for name in self._graph.topological_order() if name in self._mechanisms]
        mechanisms = {name: self._mechanisms[name] for name in order}
        return Simulation(self._graph, mechanisms, self._noise, count, generator(seed))

    def _network_for(self, do: Mapping[Name, Any]) -> BayesNet:
        """A network whose states include the numbers that only an intervention brings about."""
        if self._network is None:
            self._network = self._tabulate({})
        states = self._network.states
        extra = {n: v for n, v in do.items() if isinstance(v, numbers.Real) and v not in states(n)}
        return self._tabulate(do) if extra else self._network

    def _tabulate(self, extra: Mapping[Name, Any]) -> BayesNet:
        if continuous := [name for name, own in self._noise.items() if not isinstance(own, Table)]:
            raise ModelError(
                f"the noise {listing(continuous)} has no short list of values, so there is no "
                "exact answer; pass method='weighting', or use a LinearSCM"
            )
        nodes: dict[Name, Node] = dict(self._noise)
        for name in self._graph.topological_order():
            if (mechanism := self._mechanisms.get(name)) is None:
                continue
            inputs = [nodes[cause].states for cause in mechanism.inputs]
            shape = [len(states) for states in inputs]
            require_table(name, [*shape, 8])
            results = [mechanism.at(name, row) for row in product(*inputs)]
            further = [extra[name]] if isinstance(extra.get(name), numbers.Real) else []
            variable = variable_of(name, results + further)
            table = empty_table(name, [*shape, len(variable.states)])
            columns = [variable.positions[result] for result in results]
            table.reshape(len(results), -1)[np.arange(len(results)), columns] = 1.0
            nodes[name] = node_of(variable, mechanism.inputs, [table])
        return BayesNet([nodes[name] for name in self._graph])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SCM):
            return NotImplemented
        return self._mechanisms == other._mechanisms and self._noise == other._noise

    def __hash__(self) -> int:
        return hash(self._graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return SCM, (self._mechanisms, self._noise)

    def __repr__(self) -> str:
        return f"<SCM of {listing(self._mechanisms, 8)}, with the noise {listing(self._noise, 8)}>"


def _is_pair(given: Any) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and callable(given[0])


def mechanism_of(name: Name, given: Any, known: Mapping[Name, None]) -> Mechanism:
    """From a function whose arguments name its inputs, or a pair of one and its inputs."""
    if _is_pair(given):
        function, inputs = given[0], several(given[1], known)
    elif callable(given):
        function, inputs = given, []
        try:
            parameters = inspect.signature(given).parameters.values()
        except ValueError:
            raise ModelError(f"give the mechanism of {name!r} as (function, inputs)") from None
        for own in parameters:
            if own.default is not own.empty and own.name not in known:
                break
            if own.kind not in (own.POSITIONAL_ONLY, own.POSITIONAL_OR_KEYWORD):
                raise ModelError(f"give the mechanism of {name!r} as (function, inputs)")
            inputs.append(own.name)
    else:
        raise ModelError(f"the mechanism of {name!r} must be a function, not {given!r}")
    for cause in inputs:
        if cause not in known:
            raise NotFound(
                f"the mechanism of {name!r} takes {cause!r}, which the model does not have."
                + suggestion(cause, known)
            )
    if len(set(inputs)) < len(inputs):
        raise ModelError(f"the mechanism of {name!r} takes an input twice")
    return Mechanism(function, tuple(inputs))


def _noise(name: Name, given: Any) -> Noise:
    if isinstance(given, Mapping):
        return Table(name, list(given), list(given.values()))
    if isinstance(given, Table):
        return given
    if not hasattr(given, "rvs"):
        raise ModelError(
            f"the noise {name!r} must be a dict from values to probabilities or a frozen "
            f"scipy.stats distribution, not {given!r}"
        )
    if hasattr(given, "pmf") and hasattr(given, "support"):
        least, most = given.support()
        if most - least < _MOST_NOISE_STATES and least % 1 == 0:
            values = list(range(int(least), int(most) + 1))
            # A distribution may also have values between the whole numbers.
            if (chances := given.pmf(values)).sum() > 1 - 1e-9:
                return Table(name, values, chances)
    return given
