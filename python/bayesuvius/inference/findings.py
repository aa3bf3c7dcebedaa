"""Evidence in the form that the core takes, and what to say when it is impossible."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

from bayesuvius import _core
from bayesuvius.errors import DataError, ImpossibleEvidence, ModelError, TooLarge
from bayesuvius.evidence import Evidence, Likelihood, OneOf
from bayesuvius.labels import find
from bayesuvius.variable import Variable

# A state's code; the complement of one, for an intervention; or a variable and its weights.
Finding: TypeAlias = int | tuple[int, list[float]]

_MOST_TRIALS = 200
_FINDINGS_SHOWN = 12


class Codebook:
    """Numbers a model's variables, and all their states end to end."""

    __slots__ = ("_codes", "_starts", "numbers", "variables")

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self.numbers = {variable.name: number for number, variable in enumerate(variables)}
        self._starts = [0, *accumulate(len(variable.states) for variable in variables)]
        self._codes: _core.Codes | None = None

    def number(self, name: object) -> int:
        """A variable's number."""
        return find(name, self.numbers, "the model")

    def encode(self, evidence: Evidence, do: Evidence = None) -> list[Finding]:
        """A finding for each item of the evidence, and then of the interventions."""
        findings: list[Finding] | None = []
        if evidence is not None:
            if self._codes is None:
                self._codes = _core.Codes([(v.name, v.states) for v in self.variables])
            findings = self._codes.of(evidence)
        if findings is None:
            findings = [self._observe(*item) for item in items_of(evidence, "evidence")]
        if do is not None:
            findings += [~self.code(*item) for item in items_of(do, "do")]
        return findings

    def code(self, name: object, label: object) -> int:
        """The code of one state."""
        number = self.number(name)
        variable, start = self.variables[number], self._starts[number]
        if isinstance(label, Likelihood | OneOf):
            raise ModelError(f"an intervention sets {name!r} to one state, not to {label!r}")
        return start + variable.position(label)

    def _observe(self, name: object, seen: object) -> Finding:
        if isinstance(seen, Likelihood | OneOf):
            number = self.number(name)
            return number, seen.weights(self.variables[number])
        return self.code(name, seen)


def items_of(given: Evidence, what: str) -> list[tuple[Any, Any]]:
    """The items of a dict, or of something like one, such as a frame's row."""
    if given is None or not hasattr(given, "items"):
        raise DataError(f"{what} must be a dict from names to states, not {given!r}")
    return list(given.items())


def explain_impossible(
    evidence: Evidence,
    do: Evidence,
    findings: list[Finding],
    is_possible: Callable[[list[Finding]], bool],
) -> ImpossibleEvidence:
    """An error that names a few findings that cannot hold together."""
    observed = [] if evidence is None else list(evidence.items())
    setting = findings[len(observed) :]
    trials = iter(range(_MOST_TRIALS))

    def conflicts(chosen: list[int]) -> bool:
        # A doubt counts as no conflict, which can only leave more findings in the answer.
        try:
            subset = [findings[index] for index in chosen] + setting
            return next(trials, None) is not None and not is_possible(subset)
        except TooLarge:
            return False

    def shrink(kept: list[int], candidates: list[int], *, grew: bool) -> list[int]:
        """The candidates that `kept` needs for a conflict (QuickXplain: Junker, 2004)."""
        if grew and conflicts(kept):
            return []
        if len(candidates) <= 1:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        needed = shrink(kept + first, second, grew=True)
        return shrink(kept + needed, first, grew=bool(needed)) + needed

    culprits = [observed[i] for i in shrink([], list(range(len(observed))), grew=True)]
    if not culprits:
        return ImpossibleEvidence("the model gives every assignment a weight of zero")
    shown = ", ".join(f"{name}={seen!r}" for name, seen in culprits[:_FINDINGS_SHOWN])
    if len(culprits) > _FINDINGS_SHOWN:
        shown += f" and {len(culprits) - _FINDINGS_SHOWN:,} more"
    verdict = "cannot occur" if len(culprits) == 1 else "cannot occur together"
    under = f" under do={dict(do)!r}" if setting and do is not None else ""
    message = f"the evidence has probability zero: {shown} {verdict}{under}"
    return ImpossibleEvidence(message, tuple(name for name, _ in culprits))
