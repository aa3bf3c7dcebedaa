"""Checks on the options that many calls share, each with an error that says what would do."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from bayesuvius.errors import ModelError
from bayesuvius.labels import listing, suggestion


def _is_number(value: object) -> bool:
    # The builtins come first, as the abstract class is slow to test.
    return isinstance(value, int | float | numbers.Real) and not isinstance(value, bool)


def as_float(value: object) -> float:
    """A real number as a float. Anything else, or an integer too large for one, is NaN."""
    try:
        return float(value) if isinstance(value, float | numbers.Real) else math.nan
    except OverflowError:
        return math.nan


def whole(name: str, value: Any, least: int = 1, most: int = 2**53) -> int:
    """A count, which may be written like `1e6`."""
    if _is_number(value) and least <= value <= most and int(value) == value:
        return int(value)
    raise ModelError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")


def between(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A number strictly within bounds."""
    if _is_number(value) and low < as_float(value) < high:
        return float(value)
    bounds = [f" above {low:g}"] * (low > -math.inf) + [f" below {high:g}"] * (high < math.inf)
    raise ModelError(f"{name} must be a finite number{' and'.join(bounds)}, not {value!r}")


def not_negative(name: str, value: Any, below: float = math.inf) -> float:
    """A number from zero up to, but not including, a bound."""
    if _is_number(value) and 0 <= as_float(value) < below:
        return float(value)
    bound = f" and below {below:g}" * (below < math.inf)
    raise ModelError(f"{name} must be a finite number from 0 up{bound}, not {value!r}")


def share(name: str, value: Any) -> float:
    """A number above zero and at most one."""
    if _is_number(value) and 0 < value <= 1:
        return float(value)
    raise ModelError(f"{name} must be above 0 and at most 1, not {value!r}")


def probability(name: str, value: Any) -> float:
    """A number from zero to one."""
    if 0 <= as_float(value) <= 1:
        return float(value)
    raise ModelError(f"{name} must be from 0 to 1, not {value!r}")


def one_of(name: str, value: object, known: Collection[str]) -> str:
    """One of the known words, in any letter case."""
    if isinstance(value, str) and value.lower() in known:
        return value.lower()
    raise ModelError(
        f"{name} must be one of {listing(known, 30)}, not {value!r}.{suggestion(value, known)}"
    )


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    """The source of a call's randomness. With no seed it is fresh."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ModelError(f"seed must be a whole number from 0 up, not {seed!r}") from None


def next_seed(source: np.random.Generator) -> int:
    """A seed for the core."""
    return int(source.bit_generator.random_raw())


def seed_of(seed: object) -> int:
    """A seed that both NumPy and the core take. With none it is fresh."""
    return next_seed(generator(None)) if seed is None else whole("seed", seed, 0, 2**64 - 1)
