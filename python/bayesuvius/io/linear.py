"""Sums of weighted names and normal noise, as NET and XDSL write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from bayesuvius.errors import ModelError

_NUMBER = r"[+-]?\s*(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_FACTOR = re.compile(
    rf"\s*(?P<sign>[+-]?)\s*(?:Normal\(\s*(?P<mean>{_NUMBER})\s*,\s*(?P<deviation>{_NUMBER})\s*\)"
    rf"|(?P<number>{_NUMBER})|(?P<name>[^\W\d]\w*))\s*(?P<next>[*+-]|\Z)"
)


class LinearForm(NamedTuple):
    """A constant, plus weighted variables, plus normal noise."""

    constant: float
    weights: dict[str, float]
    variance: float


def read_linear(text: str) -> LinearForm:
    """Each term is a product of numbers and at most one name or `Normal(mean, deviation)`."""
    constant, weights, variance = 0.0, dict[str, float](), 0.0
    position, scale, subject, text = 0, 1.0, None, " ".join(text.split())
    while True:
        found = _FACTOR.match(text, position)
        if found is None or (subject and not found["number"]):
            raise ModelError(
                f"only linear equations with normal noise are supported: {text[:80]!r}"
            )
        scale *= (-1 if found["sign"] == "-" else 1) * _number(found["number"] or "1")
        subject, position = subject if found["number"] else found, found.end()
        if found["next"] == "*":
            continue
        if subject is None:
            constant += scale
        elif name := subject["name"]:
            weights[name] = weights.get(name, 0.0) + scale
        else:
            constant += scale * _number(subject["mean"])
            deviation = scale * _number(subject["deviation"])
            variance += deviation * deviation
        if not found["next"]:
            return LinearForm(constant, weights, variance)
        scale, subject = -1.0 if found["next"] == "-" else 1.0, None


def _number(text: str) -> float:
    return float(text.replace(" ", ""))


def write_terms(weights: Iterable[float], names: Iterable[str]) -> str:
    """Weighted names, to follow a constant."""
    pairs = zip(weights, names, strict=True)
    return "".join(f" {'-' if own < 0 else '+'} {abs(own)!r} * {name}" for own, name in pairs)
