"""Combinational digital circuits."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import frozen
from bayesuvius.data import Frame, frame_of
from bayesuvius.data.axes import axes_of, in_order
from bayesuvius.errors import DataError, ModelError
from bayesuvius.files import Saveable
from bayesuvius.labels import Name, Names, find, listing, several
from bayesuvius.logic.conversion import BITS, gate_node
from bayesuvius.logic.diagram import BDD, compiled, read_order
from bayesuvius.logic.gates import Gate, TableGate, in_signal_order, unused
from bayesuvius.logic.netlist import Netlist
from bayesuvius.logic.values import (
    by_name,
    for_each,
    read_bit,
    read_names,
    read_probabilities,
    read_probability,
)
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Node, Table
from bayesuvius.variable import Variable

Chances: TypeAlias = float | Mapping[Any, float]
FaultModel: TypeAlias = Literal["stuck", "inverted"]

# For each state of a gate, its output when it should be 0 and when it should be 1.
_BEHAVIOURS: dict[Name, dict[str, tuple[int, int]]] = {
    "stuck": {"ok": (0, 1), "stuck at 0": (0, 0), "stuck at 1": (1, 1)},
    "inverted": {"ok": (0, 1), "inverted": (1, 0)},
}
_RANDOM_TRIALS = 4096
_OWNER = "the circuit"


class Diagnosis(NamedTuple):
    """The broken gates, each with its fault, and the chance that just they are broken."""

    faults: dict[Name, str]
    probability: float


class Circuit(Saveable):
    """Gates without feedback, in any order. The `outputs` are by default those that feed none."""

    def __init__(
        self, inputs: Names, gates: Iterable[Gate | TableGate], outputs: Names = None
    ) -> None:
        self._inputs = read_names(inputs, "the circuit's inputs")
        self._gates = tuple(gates) if isinstance(gates, Iterable) else (gates,)
        for gate in self._gates:
            if not isinstance(gate, Gate | TableGate):
                raise ModelError(f"a circuit's gates are each a Gate or a TableGate, not {gate!r}")
        self._ordered = in_signal_order(self._gates, self._inputs)
        self._driven = tuple(name for gate in self._gates for name in gate.outputs)
        self._netlist = Netlist(self._inputs)
        self._literals = self._netlist.connect(self._ordered)
        self._outputs = unused(self._gates) if outputs is None else self._signals(outputs)

    @property
    def inputs(self) -> tuple[Name, ...]:
        """The signals that no gate drives."""
        return self._inputs

    @property
    def gates(self) -> tuple[Gate | TableGate, ...]:
        """The gates, in the order declared."""
        return self._gates

    @property
    def outputs(self) -> tuple[Name, ...]:
        """The signals that leave the circuit."""
        return self._outputs

    @property
    def signals(self) -> tuple[Name, ...]:
        """The inputs, and then the outputs of every gate."""
        return self._inputs + self._driven

    def _signals(self, names: Names) -> tuple[Name, ...]:
        known = {name: name for name in self.signals}
        found = [find(name, known, _OWNER, "signal") for name in several(names, known)]
        return read_names(found, "the signals")

    def simulate(self, inputs: Any, *, signals: Names = None) -> Any:
        """The values of the outputs, or of other `signals`.

        A dict of bits gives a dict. A frame with a column for each input gives a frame, and an
        array with the inputs along its last axis gives an array.
        """
        names = self._outputs if signals is None else self._signals(signals)

        def results(bits: NDArray[np.bool_]) -> NDArray[np.bool_]:
            require_memory("the simulation", 2 * len(names) * bits.shape[1], "pass fewer rows")
            return self._netlist.simulate(bits, [self._literals[name] for name in names])

        if isinstance(inputs, np.ndarray | list | tuple):
            rows = self._read_array(inputs)
            bits = rows.reshape(math.prod(rows.shape[:-1]), len(self._inputs)).T
            return results(bits).T.reshape(*rows.shape[:-1], len(names))
        if hasattr(inputs, "items") and all(np.ndim(value) == 0 for _, value in inputs.items()):
            given = for_each(inputs, self._inputs, _OWNER, "input")
            row = np.array([read_bit(value, name) for name, value in given.items()], dtype=np.bool_)
            return dict(zip(names, results(row[:, None])[:, 0].tolist(), strict=True))
        frame = frame_of(inputs)
        bits = np.array([_read_column(frame, name) for name in self._inputs], dtype=np.bool_)
        bits = bits.reshape(len(self._inputs), frame.rows)
        return frame.like(dict(zip(names, results(bits), strict=True)))

    def _read_array(self, values: Any) -> NDArray[np.bool_]:
        wanted = f"an array of inputs needs {len(self._inputs)} bits in each row"
        if (axes := axes_of(values)) and self._inputs:
            rows_first = [*[None] * (len(axes) - 1), Variable("input", self._inputs)]
            values = in_order(values, rows_first, "a row of inputs")
        try:
            rows = np.asarray(values)
        except ValueError:
            raise DataError(wanted) from None
        if rows.shape[-1:] != (len(self._inputs),):
            raise DataError(f"{wanted}; it has the shape {rows.shape}")
        if rows.dtype != np.bool_ and (wrong := (rows != 0) & (rows != 1)).any():
            place = tuple(np.argwhere(wrong)[0].tolist())
            raise DataError(f"{wanted}; at {place} it has {rows.item(place)!r}")
        return rows.astype(np.bool_, copy=False)

    def signal_probabilities(
        self,
        probabilities: Chances = 0.5,
        *,
        signals: Names = None,
        order: Names = None,
        progress: bool = True,
    ) -> dict[Name, float]:
        """The exact chance that each signal is 1, when the inputs are so independently."""
        weights = read_probabilities(probabilities, self._inputs, _OWNER, "input")
        names = self.signals if signals is None else self._signals(signals)
        if not names:
            return {}
        roots = [self._literals[name] for name in names]
        given = read_order(order, self._inputs)
        diagram, levels = self._netlist.compile(roots, given, progress=progress)
        values = diagram.probabilities(frozen(weights[levels][None]), True, progress)
        return dict(zip(names, values[0].tolist(), strict=True))

    def to_bdd(self, signal: Name, *, order: Names = None, progress: bool = True) -> BDD:
        """A signal, as a function of the inputs."""
        literal = find(signal, self._literals, _OWNER, "signal")
        return compiled(self._netlist, literal, order, progress=progress)

    def equivalent(self, other: Circuit, **options: Any) -> bool:
        """Whether the outputs always agree. The options are those of `counterexample`."""
        return self.counterexample(other, **options) is None

    def counterexample(
        self,
        other: Circuit,
        *,
        match: Literal["name", "position"] = "name",
        order: Names = None,
        progress: bool = True,
    ) -> dict[Name, bool] | None:
        """Inputs on which two circuits' outputs differ, or `None` if there are none.

        Inputs and outputs are paired by name, or with `match="position"` in their order.
        """
        inputs, outputs = self._ports_of(other, match)
        miter = Netlist(self._inputs)
        own, theirs = miter.connect(self._ordered), miter.connect(other._ordered, inputs)
        pairs = [(own[a], theirs[b]) for a, b in zip(self._outputs, outputs, strict=True)]
        differs = miter.add(1, [miter.add(None, pair) for pair in pairs if pair[0] != pair[1]])
        # Most differences show at once, also in circuits that are too hard for a diagram.
        shape = (len(inputs), _RANDOM_TRIALS)
        trials = np.random.default_rng(0).integers(2, size=shape, dtype=np.bool_)
        if (found := miter.simulate(trials, [differs])[0]).any():
            return dict(zip(self._inputs, trials[:, found.argmax()].tolist(), strict=True))
        witness = compiled(miter, differs, order, progress=progress).witness()
        return None if witness is None else {name: witness[name] for name in self._inputs}

    def _ports_of(self, other: Circuit, match: str) -> tuple[Sequence[Name], Sequence[Name]]:
        """The other's inputs and outputs, in the order of ours."""
        if not isinstance(other, Circuit):
            raise ModelError(f"a circuit can be compared only with a circuit, not {other!r}")
        if match not in ("name", "position"):
            raise ModelError(f"match must be 'name' or 'position', not {match!r}")
        ports = {
            "inputs": (self._inputs, other._inputs),
            "outputs": (self._outputs, other._outputs),
        }
        for noun, (own, theirs) in ports.items():
            if len(own) != len(theirs):
                raise ModelError(f"the circuits have {len(own)} and {len(theirs)} {noun}")
            if match == "name" and (lacking := sorted(set(own) - set(theirs), key=own.index)):
                raise ModelError(
                    f"the other circuit lacks the {noun} {listing(lacking)}; "
                    "to pair them in their order, pass match='position'"
                )
        source = self if match == "name" else other
        return source._inputs, source._outputs

    def to_bayes_net(
        self,
        probabilities: Chances = 0.5,
        *,
        faults: Chances | None = None,
        fault_model: FaultModel = "stuck",
    ) -> BayesNet:
        """A network with a node for each signal.

        `faults` is the chance that a gate's output is broken: for all, or for those in a dict.
        Such an output `g` gains the parents `"g ideal"` and `"g fault"`. The fault is "ok" or, as
        likely as each other, "stuck at 0" and "stuck at 1"; or in the other model "inverted".
        """
        behaviours = find(fault_model, _BEHAVIOURS, _OWNER, "fault model")
        responses, modes = np.eye(2)[list(behaviours.values())], len(behaviours) - 1
        weights = read_probabilities(probabilities, self._inputs, _OWNER, "input")
        nodes: list[Node] = [Table(n, BITS, w) for n, w in zip(self._inputs, weights, strict=True)]
        chances = self._fault_chances(faults)
        for gate in self._gates:
            for name in gate.outputs:
                if name not in chances:
                    nodes.append(gate_node(gate, name, name))
                    continue
                fault, ideal, chance = f"{name} fault", f"{name} ideal", chances[name]
                nodes += [
                    Table(fault, list(behaviours), [1 - chance, *[chance / modes] * modes]),
                    gate_node(gate, name, ideal),
                    Table(name, BITS, responses, [fault, ideal]),
                ]
        return BayesNet(nodes)

    def _fault_chances(self, faults: Chances | None) -> dict[Name, float]:
        given = dict.fromkeys(self._driven, faults) if isinstance(faults, numbers.Real) else faults
        named = {} if given is None else by_name(given, self._driven, _OWNER, "gate")
        return {name: read_probability(chance, f"{name} fault") for name, chance in named.items()}

    def diagnose(
        self,
        observed: Mapping[Any, Any],
        *,
        faults: Chances = 0.01,
        fault_model: FaultModel = "stuck",
        probabilities: Chances = 0.5,
        k: int = 5,
        progress: bool = True,
    ) -> list[Diagnosis]:
        """The `k` likeliest sets of broken gates, given some signals. See `to_bayes_net`."""
        given = by_name(observed, self.signals, _OWNER, "signal")
        evidence = {name: read_bit(value, name) for name, value in given.items()}
        net = self.to_bayes_net(probabilities, faults=faults, fault_model=fault_model)
        suspects = {f"{name} fault": name for name in self._fault_chances(faults)}
        # The inputs and the faults determine the rest, so with every input seen nothing is summed.
        targets = None if all(name in evidence for name in self._inputs) else list(suspects)
        best = net.explanations(k, evidence, targets=targets, progress=progress)
        log_evidence = net.log_evidence(evidence, progress=progress)
        return [
            Diagnosis(
                {
                    name: str(states[node])
                    for node, name in suspects.items()
                    if states[node] != "ok"
                },
                min(math.exp(states.log_prob - log_evidence), 1.0),
            )
            for states in best
        ]

    @cached_property
    def _value(self) -> tuple[Any, ...]:
        return self._inputs, frozenset(self._gates), self._outputs

    def __eq__(self, other: object) -> bool:
        """Whether the ports and the gates are the same. `equivalent` compares behaviour."""
        return self._value == other._value if isinstance(other, Circuit) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Circuit, (self._inputs, self._gates, list(self._outputs))

    def __repr__(self) -> str:
        return (
            f"<Circuit of {len(self._inputs):,} inputs, {len(self._gates):,} gates and "
            f"{len(self._outputs):,} outputs>"
        )


def _read_column(frame: Frame, name: Name) -> NDArray[np.bool_]:
    codes, labels = frame.coded(name)
    if frame.rows and codes.min() < 0:
        raise DataError(f"{name!r} is missing in {frame.describe_row(int(codes.argmin()))}")
    return np.array([read_bit(label, name) for label in labels], dtype=np.bool_).take(codes)
