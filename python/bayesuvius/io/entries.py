"""Nodes as other tools' files describe them, and the model that they make."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from bayesuvius.errors import FormatError, ModelError
from bayesuvius.io.spelling import Note, read_note
from bayesuvius.labels import suggestion
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Gaussian, NoisyMax, Table

# NumPy's limit. Only variables of one state let a table reach it.
MOST_AXES = 64


class Entry(NamedTuple):
    """One node. Its `numbers` depend on its kind.

    A table's or a utility's are flat, with the child and then the last parent fastest. A noisy-MAX
    has the leak, each parent's effects, and whether its states descend. A Gaussian has a
    `LinearForm` for each state of its discrete parents. A decision has none.
    """

    kind: Literal["table", "noisy", "gaussian", "decision", "utility"]
    name: str
    states: Sequence[str]
    parents: Sequence[Any]
    """Names or, for those in earlier steps, pairs of a name and a negative number."""
    numbers: Any
    line: int


def assemble(
    entries: Sequence[Entry], text: str, path: str, *, later: Sequence[Entry] | None = None
) -> Any:
    """A network or an influence diagram or, with entries for `later` steps, a dynamic network."""
    builder = _Builder(entries, read_note(text, path), path)
    nodes = list(map(builder.node, entries))
    try:
        if later is not None:
            from bayesuvius.temporal import DynamicNet

            return DynamicNet(nodes, list(map(builder.node, later)))
        if any(entry.kind in ("decision", "utility") for entry in entries):
            from bayesuvius.decision import InfluenceDiagram

            return InfluenceDiagram(nodes)
        return BayesNet(nodes, undirected=builder.note.undirected_among(nodes))
    except ModelError as error:
        raise FormatError(str(error), path) from None


class _Builder:
    def __init__(self, entries: Sequence[Entry], note: Note, path: str) -> None:
        self.note, self._path = note, path
        self._entries: dict[str, Entry] = {}
        if not entries:
            raise FormatError("the file declares no variables", path)
        for entry in entries:
            if self._entries.setdefault(entry.name, entry) is not entry:
                self._fail(entry, f"{entry.name!r} is declared twice")
            if "\ufffd" in (words := " ".join([entry.name, *entry.states])):
                self._fail(
                    entry,
                    f"a name in {words!r} is not in the expected text encoding; save the file as "
                    "UTF-8, or give its encoding, such as 'latin1'",
                )

    def _fail(self, entry: Entry, cause: str) -> NoReturn:
        raise FormatError(cause, self._path, entry.line) from None

    def node(self, entry: Entry) -> Any:
        sizes: dict[Any, int] = {}
        for parent in entry.parents:
            name, step = (parent, 0) if isinstance(parent, str) else parent
            if (own := self._entries.get(name)) is None:
                hint = suggestion(name, self._entries)
                self._fail(entry, f"{entry.name!r} has the undeclared parent {name!r}.{hint}")
            name = self.note.name(name)
            sizes[(name, step) if step else name] = len(own.states)
        if len(sizes) < len(entry.parents):
            self._fail(entry, f"{entry.name!r} lists a parent twice")
        try:
            return self._of_kind(entry, sizes)
        except ModelError as error:
            self._fail(entry, str(error))

    def _of_kind(self, entry: Entry, sizes: dict[Any, int]) -> Any:
        name, states = self.note.name(entry.name), self.note.states(entry.name, entry.states)
        if entry.kind == "gaussian":
            return self._gaussian(entry, sizes)
        if not all(sizes.values()):
            parent = min(sizes, key=sizes.__getitem__)
            raise ModelError(f"{name!r} cannot have the parent {parent!r}, which has no states")
        if entry.kind == "table":
            return Table(name, states, _shaped(entry, [*sizes.values(), len(states)]), list(sizes))
        if entry.kind == "noisy":
            leak, effects, descending = entry.numbers
            by_parent = dict(zip(sizes, effects, strict=True))
            return NoisyMax(name, states, by_parent, leak, descending=descending)
        from bayesuvius.decision import Decision, Utility

        if entry.kind == "decision":
            return Decision(name, states, list(sizes))
        return Utility(name, _shaped(entry, list(sizes.values())), list(sizes))

    def _gaussian(self, entry: Entry, sizes: Mapping[Any, int]) -> Gaussian:
        given, forms = {name: size for name, size in sizes.items() if size}, entry.numbers
        inputs = [own for own, size in zip(entry.parents, sizes.values(), strict=True) if not size]
        if strangers := [name for form in forms for name in form.weights if name not in inputs]:
            raise ModelError(f"{strangers[0]!r} is not a continuous parent of {entry.name!r}")
        if len(forms) != (needed := math.prod(given.values())):
            raise ModelError(f"{entry.name!r} has {len(forms)} distributions, and needs {needed}")
        lines = [[f.constant, f.variance, *(f.weights.get(n, 0.0) for n in inputs)] for f in forms]
        constant, variance, *weights = np.transpose(lines).reshape(-1, *given.values())
        by_parent = dict(zip(map(self.note.name, inputs), weights, strict=True))
        return Gaussian(
            self.note.name(entry.name), constant, by_parent, variance, given=list(given)
        )


def _shaped(entry: Entry, shape: list[int]) -> Any:
    if len(shape) > MOST_AXES:
        raise ModelError(f"the table of {entry.name!r} is over more than {MOST_AXES} variables")
    if not all(shape):
        raise ModelError(f"{entry.name!r} has no states")
    if entry.numbers.size != (needed := math.prod(shape)):
        found = f"{entry.numbers.size:,} numbers where {needed:,} are needed"
        raise ModelError(f"the table of {entry.name!r} has {found}")
    return entry.numbers.reshape(shape)
