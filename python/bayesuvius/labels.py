"""How names and states are matched, and shown in messages."""

from __future__ import annotations

import numbers
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from bayesuvius.errors import NotFound

Name: TypeAlias = Hashable
Label: TypeAlias = Hashable
# One name, or any collection of them.
Names: TypeAlias = Any
Found = TypeVar("Found")

_NUMBER = re.compile(r"[+-]?(\d+(?:\.\d*)?|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)


def reading(label: object) -> Hashable:
    """What is left of a label without its type, letter case and outer spaces."""
    text = unicodedata.normalize("NFC", str(label)).strip().casefold()
    if _NUMBER.fullmatch(text):
        from decimal import Decimal

        return Decimal(text)
    return text


def on_position(states: Sequence[Label]) -> int | None:
    """Which of two states is on, where they read as `False` and `True`, or as 0 and 1."""
    readings = [reading(state) for state in states] if len(states) == 2 else []
    for off, on in (("false", "true"), (0, 1)):
        if off in readings and on in readings:
            return readings.index(on)
    return None


def is_missing(value: object) -> bool:
    """Whether a value is `None`, NaN, or one of pandas' missing values."""
    if isinstance(value, numbers.Real):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def listing(items: Collection[object], most: int = 12) -> str:
    """The first few items, for a message."""
    shown = ", ".join(map(repr, islice(items, most)))
    return shown if len(items) <= most else f"{shown}, ... ({len(items):,} in all)"


def suggestion(wrong: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choice, if one is near."""
    from difflib import get_close_matches

    by_text = {str(choice).casefold(): choice for choice in islice(choices, 20_000)}
    nearest = get_close_matches(str(wrong).strip().casefold(), by_text, n=1, cutoff=0.5)
    return f" Did you mean {by_text[nearest[0]]!r}?" if nearest else ""


def same_name(name: Any, known: Collection[Name]) -> Name | None:
    """A name as `known` has it. A number and its digits are the same, as a shell has only text."""
    try:
        if name in known:
            return name  # type: ignore[no-any-return]
    except TypeError:
        return None
    if isinstance(name, numbers.Integral) and str(name) in known:
        return str(name)
    if isinstance(name, str) and re.fullmatch(r"0|[1-9][0-9]{0,17}", name) and int(name) in known:
        return int(name)
    return None


def find(name: object, known: Mapping[Name, Found], owner: str, noun: str = "variable") -> Found:
    """Look up a name, or say what there is instead."""
    try:
        return known[name]
    except (KeyError, TypeError):
        pass
    if (same := same_name(name, known)) is not None:
        return known[same]
    raise NotFound(
        f"{owner} has no {noun} {name!r}; it has {listing(known) or 'none'}."
        + suggestion(name, known)
    )


def several(names: Any, known: Collection[Name]) -> list[Name]:
    """One name, or any collection of them, as a list."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [names]
    if isinstance(names, set | frozenset):
        # A set's own order would change with the hash seed.
        return [name for name in known if name in names] + [n for n in names if n not in known]
    if isinstance(names, tuple) and all(isinstance(n, Hashable) for n in names) and names in known:
        return [names]
    return list(names)


def printable(label: object) -> str:
    """A label as text that cannot move the cursor or restyle a terminal."""
    text = str(label)
    return text if text.isprintable() else repr(text)
