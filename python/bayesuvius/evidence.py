"""Findings that are less than a known state."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from bayesuvius.arrays import to_floats
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, listing
from bayesuvius.variable import Variable

Evidence: TypeAlias = "Mapping[Any, Any] | None"


class Likelihood:
    """Soft evidence: how likely what was seen is under each state.

    Give a weight for every state, as a dict or in the order of the states. Posteriors depend
    only on their ratios; `log_evidence` takes them as they are.
    """

    __slots__ = ("_labels", "_weights")

    def __init__(self, weights: Mapping[Any, float] | Sequence[float]) -> None:
        pairs = list(weights.items()) if hasattr(weights, "items") else None
        given = weights if pairs is None else [weight for _, weight in pairs]
        numbers = to_floats(given, "a likelihood", DataError)
        self._labels = None if pairs is None else tuple([label for label, _ in pairs])
        self._weights: list[float] = numbers.ravel().tolist()
        if numbers.ndim != 1 or not all(0 <= weight < math.inf for weight in self._weights):
            raise DataError(f"a likelihood needs finite weights that are not negative: {weights!r}")

    def weights(self, variable: Variable) -> list[float]:
        """A weight for each of the variable's states."""
        count = len(self._weights)
        positions = range(count) if self._labels is None else map(variable.position, self._labels)
        by_position = dict(zip(positions, self._weights, strict=True))
        if not len(by_position) == count == len(variable.states):
            raise DataError(
                f"the likelihood of {variable.name!r} needs one weight for each of its states, "
                f"{listing(variable.states)}; got {self!r}"
            )
        return [by_position[position] for position in range(count)]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Likelihood):
            return NotImplemented
        return self._given() == other._given()

    def __hash__(self) -> int:
        return hash(frozenset(self._weights))

    def _given(self) -> dict[Label, float] | list[float]:
        labels = self._labels
        return self._weights if labels is None else dict(zip(labels, self._weights, strict=True))

    def __repr__(self) -> str:
        return f"Likelihood({self._given()!r})"


class OneOf:
    """Set evidence: the variable is in one of these states. Give them one by one, or as a list."""

    __slots__ = ("_labels",)

    def __init__(self, *states: Label | Iterable[Label]) -> None:
        self._labels: tuple[Any, ...] = states
        if len(states) == 1 and isinstance(states[0], Iterable) and not isinstance(states[0], str):
            self._labels = tuple(states[0])
        if not self._labels:
            raise DataError("OneOf needs at least one state")

    def weights(self, variable: Variable) -> list[float]:
        """One for each state that is allowed, and zero for the others."""
        allowed = set(map(variable.position, self._labels))
        return [float(position in allowed) for position in range(len(variable.states))]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, OneOf):
            return NotImplemented
        return set(self._labels) == set(other._labels)

    def __hash__(self) -> int:
        return hash(frozenset(self._labels))

    def __repr__(self) -> str:
        return f"OneOf({', '.join(map(repr, self._labels))})"
