"""The gates of circuits and fault trees."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayesuvius import _core
from bayesuvius._core.logic import Diagram
from bayesuvius._runtime import require_memory
from bayesuvius.errors import ModelError, NotFound
from bayesuvius.graph.graph import topological_order
from bayesuvius.labels import Name, Names, listing, suggestion
from bayesuvius.logic.values import read_names, read_truth_table

KINDS = ("and", "or", "not", "xor", "atleast", "nand", "nor", "xnor", "buffer", "true", "false")
_NEGATED = ("not", "nand", "nor", "xnor")
_FIXED_WIDTHS = {"not": 1, "buffer": 1, "true": 0, "false": 0}


@dataclass(frozen=True, init=False, slots=True)
class Gate:
    """A named signal that is a function of others.

    `kind` is "and", "or", "not", "xor" (an odd number), "atleast" (`k` or more), "nand", "nor",
    "xnor" or "buffer"; or, with no inputs, "true" or "false".
    """

    name: Name
    kind: str
    inputs: tuple[Name, ...]
    k: int | None

    def __init__(self, name: Name, kind: str, inputs: Names = (), *, k: int | None = None) -> None:
        if (given := str(kind).lower()) not in KINDS:
            raise ModelError(
                f"the kind of the gate {name!r} must be one of {listing(KINDS)}, not {kind!r}."
                + suggestion(kind, KINDS)
            )
        sources = read_names(inputs, f"the inputs of {name!r}", repeats=given != "atleast")
        if len(sources) != _FIXED_WIDTHS.get(given, len(sources) or 1):
            wanted = {0: "no inputs", 1: "one input", 2: "inputs"}[_FIXED_WIDTHS.get(given, 2)]
            raise ModelError(f"the {given} gate {name!r} takes {wanted}; it has {len(sources)}")
        if given != "atleast" and k is not None:
            raise ModelError(f"the {given} gate {name!r} takes no k")
        if given == "atleast" and not (isinstance(k, numbers.Integral) and 1 <= k <= len(sources)):
            raise ModelError(f"k of the gate {name!r} must be from 1 to {len(sources)}, not {k!r}")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "kind", given)
        object.__setattr__(self, "inputs", sources)
        object.__setattr__(self, "k", k and int(k))

    @property
    def outputs(self) -> tuple[Name, ...]:
        """The name alone."""
        return (self.name,)

    @property
    def threshold(self) -> int | None:
        """How many inputs must be true, before any negation. `None` stands for an odd number."""
        if self.kind in ("and", "nand", "true"):
            return len(self.inputs)
        return None if self.kind in ("xor", "xnor") else self.k or 1

    @property
    def negated(self) -> bool:
        """Whether the result is inverted."""
        return self.kind in _NEGATED


class TableGate:
    """A gate with any outputs and any truth table.

    `table` has a row of outputs for each assignment of the inputs, the first input slowest. It may
    also be a function from the inputs' bits to that row.
    """

    __slots__ = ("_inputs", "_outputs", "_table")

    def __init__(self, outputs: Names, inputs: Names, table: Callable[..., Any] | Any) -> None:
        self._outputs = read_names(outputs, "a gate's outputs")
        if not self._outputs:
            raise ModelError("a gate needs at least one output")
        subject = f"the table of {listing(self._outputs)}"
        self._inputs = read_names(inputs, f"the inputs of {listing(self._outputs)}")
        width, count = len(self._inputs), len(self._outputs)
        if callable(table):
            require_memory(subject, 2**width * (80 + 16 * count), "split the gate")
            table = [table(*bits) for bits in product((0, 1), repeat=width)]
        self._table = read_truth_table(table, self._inputs, self._outputs, subject)

    @property
    def outputs(self) -> tuple[Name, ...]:
        """The signals that it drives."""
        return self._outputs

    @property
    def inputs(self) -> tuple[Name, ...]:
        """The signals that it reads."""
        return self._inputs

    @property
    def table(self) -> NDArray[np.uint8]:
        """A read-only array, indexed `[assignment, output]`."""
        return self._table

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TableGate):
            return NotImplemented
        same_ports = (self._outputs, self._inputs) == (other._outputs, other._inputs)
        return same_ports and np.array_equal(self._table, other._table)

    def __hash__(self) -> int:
        return hash((self._outputs, self._inputs))

    def __reduce__(self) -> tuple[Any, ...]:
        return TableGate, (self._outputs, self._inputs, self._table)

    def __repr__(self) -> str:
        return f"<TableGate {listing(self._outputs)} of {listing(self._inputs) or 'no inputs'}>"


class DiagramGate(NamedTuple):
    """A function that is known as a diagram, with an input for each level."""

    outputs: tuple[Name]
    inputs: Sequence[Name]
    diagram: Diagram


AnyGate = TypeVar("AnyGate", bound=Gate | TableGate | DiagramGate)


def in_signal_order(gates: Sequence[AnyGate], sources: Iterable[Name]) -> list[AnyGate]:
    """Each gate after those that feed it. Every signal must be defined once, and not in a cycle."""
    drivers = dict.fromkeys(sources, -1)
    for number, gate in enumerate(gates):
        for name in gate.outputs:
            if drivers.setdefault(name, number) != number:
                raise ModelError(f"{name!r} is defined twice")
    arcs = []
    for number, gate in enumerate(gates):
        for name in gate.inputs:
            if (driver := drivers.get(name)) is None:
                raise undefined(name, gate.outputs[0], drivers)
            if driver >= 0:
                arcs.append((driver, number))
    graph = _core.Graph(len(gates), arcs, [], [])
    return [gates[n] for n in topological_order(graph, [gate.outputs[0] for gate in gates])]


def undefined(name: Name, user: Name, known: Collection[Name]) -> NotFound:
    """The error for a gate's input that nothing defines."""
    hint = suggestion(name, (other for other in known if other != user))
    return NotFound(f"the gate {user!r} uses {name!r}, which is not defined.{hint}")


def unused(gates: Sequence[Gate | TableGate]) -> tuple[Name, ...]:
    """The outputs that feed no gate."""
    used = {name for gate in gates for name in gate.inputs}
    return tuple(name for gate in gates for name in gate.outputs if name not in used)


def feeding(gates: Sequence[Gate], name: Name) -> list[Gate]:
    """Of gates in signal order, the named one and those that it depends on."""
    needed = {name}
    for gate in reversed(gates):
        if gate.name in needed:
            needed.update(gate.inputs)
    return [gate for gate in gates if gate.name in needed]


class Namer:
    """Makes names for the parts of a formula: `top-1`, `top-2`, ..., avoiding those in use."""

    def __init__(self, taken: Iterable[Name]) -> None:
        self._taken, self._counts = set(taken), dict[Name, int]()

    def __call__(self, stem: Name) -> str:
        """The next free name."""
        while True:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            if (name := f"{stem}-{self._counts[stem]}") not in self._taken:
                self._taken.add(name)
                return name
