"""What one column of a user's table holds: labels, measurements, or nothing to learn from."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius._core.fit import few_values
from bayesuvius._runtime import warn
from bayesuvius.arrays import Floats
from bayesuvius.data import Frame
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Name, listing, reading
from bayesuvius.variable import Variable, number_in

Codes: TypeAlias = NDArray[np.signedinteger[Any]]

# A numeric column with more different values than this is a measurement.
MOST_NUMERIC_STATES = 20
# How people write a gap among numbers.
_GAP_MARKS = frozenset({"?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "missing"})
_WITH_COMMAS = re.compile(r"[+-]?[\d.]*,[\d.,]+")
# An index of anything but rows, as of prices or of air quality, is a measurement.
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)\W*$|^(row)?[\W_]*index\W*$|^unnamed: 0$)|[a-z]I[dD]$"
)


class DataWarning(UserWarning):
    """A column was left out, or may not have been read as it was meant."""


class Labels(NamedTuple):
    """A discrete column. A gap's code is -1."""

    variable: Variable
    codes: Codes
    source: str


class Measurements(NamedTuple):
    """A continuous column. A gap is NaN."""

    values: Floats
    source: str


class Unusable(NamedTuple):
    """A column that says nothing about other rows."""

    reason: str


def read_column(frame: Frame, name: Name, *, needed: bool) -> Labels | Measurements | Unusable:
    """Judge a column by its values. One that is `needed` is never taken for an identifier."""
    kind = frame.kind(name)
    if kind == "boolean":
        codes = np.nan_to_num(frame.numbers(name), nan=-1).astype(np.int8)
        return Labels(Variable(name, (False, True)), codes, "Booleans")
    if kind in ("integer", "real"):
        found = _read_numbers(name, frame.numbers(name), needed=needed)
        # Past 2^53, different integers may have been read as one float.
        states: Any = found.variable.states if isinstance(found, Labels) else [0]
        if kind == "real" or max(-states[0], states[-1]) < 2**53:
            return found
    try:
        column = read_labels(frame, name)
    except DataError:
        return Unusable("does not hold plain labels")
    if isinstance(column, Unusable) or len(column.variable.states) <= MOST_NUMERIC_STATES:
        return column
    states = column.variable.states
    if kind not in ("categorical", "integer"):
        numbers = [number_in(state) for state in states]
        words = [state for state, number in zip(states, numbers, strict=True) if number is None]
        if len(words) < len(states) / 4 and all(str(w).casefold() in _GAP_MARKS for w in words):
            if words:
                warn(f"{listing(words)} in the column {name!r} is read as a gap", DataWarning)
            values = np.array([*numbers, None], dtype=np.float64).take(column.codes)
            return _read_numbers(name, values, needed=needed)
        if all(_WITH_COMMAS.fullmatch(str(word)) for word in words):
            return Unusable(f"holds numbers with commas, such as {words[0]!r}, which are ambiguous")
        if len(words) < len(states) / 10 and not needed:
            return Unusable(f"mixes numbers with text such as {listing(words, 3)}")
    counts = np.bincount(column.codes[column.codes >= 0])
    used = np.count_nonzero(counts)
    if not needed and used > MOST_NUMERIC_STATES:
        if 2 * used > counts.sum() or _IDENTIFIER_NAME.search(str(name)):
            return Unusable(f"looks like an identifier, with {used:,} values such as {states[0]!r}")
        if hasattr(states[0], "isoformat"):
            return Unusable("holds dates or times")
    return column


def read_labels(frame: Frame, name: Name) -> Labels | Unusable:
    """Take each value as a label, less its outer spaces. Blank text is a gap."""
    kind = frame.kind(name)
    codes, given = frame.coded(name)
    labels = [label.strip() if isinstance(label, str) else label for label in given]
    if kind == "real":
        labels = _whole_if_all_are(labels)
    states = [label for label in dict.fromkeys(labels) if label != ""]
    if not states:
        return Unusable("is empty")
    if kind != "categorical":
        # An order of their own, so that the order of the rows does not matter.
        states.sort(key=_rank)
    variable = Variable(name, states)
    if states != labels:
        positions = [*(variable.positions.get(label, -1) for label in labels), -1]
        codes = np.array(positions, dtype=np.min_scalar_type(-len(positions))).take(codes)
    _warn_of_lookalikes(variable)
    source = {"categorical": "categories", "text": "text"}.get(kind, "labels")
    return Labels(variable, codes, source)


def _rank(label: Label) -> tuple[bool, float, str]:
    number = number_in(label)
    return number is None, number or 0.0, str(label)


def _whole_if_all_are(values: Sequence[Any]) -> list[Any]:
    """pandas stores integers as floats wherever there is a gap."""
    whole = all(float(value).is_integer() for value in values)
    return [int(value) if whole else value for value in values]


def _warn_of_lookalikes(variable: Variable) -> None:
    states = variable.states
    plain = [unicodedata.normalize("NFKC", str(own)).casefold().rstrip(".") for own in states]
    if len(set(plain)) == len(states):
        return
    groups = defaultdict(list)
    for state, text in zip(states, plain, strict=True):
        groups[reading(text)].append(state)
    alike = [state for group in groups.values() if len(group) > 1 for state in group]
    warn(
        f"the column {variable.name!r} has labels that differ only in case or form, and each is "
        f"kept as a state of its own: {listing(alike)}",
        DataWarning,
    )


def _read_numbers(name: Name, values: Floats, *, needed: bool) -> Labels | Measurements | Unusable:
    values = np.ascontiguousarray(values)
    few = few_values(values, MOST_NUMERIC_STATES)
    if few is not None and not few[0]:
        return Unusable("is empty")
    if few is not None:
        whole = all(value.is_integer() for value in few[0])
    else:
        whole = not any((np.floor(part) < part).any() for part in (values[:8], values))
    source = "whole numbers" if whole else "numbers"
    if whole and not needed and _is_identifier(name, values, few):
        return Unusable("looks like an identifier")
    if few is None:
        return Measurements(values, source)
    distinct, codes = few
    # A few values are states only if they recur: ten people's ages are measurements.
    # Nor are they states if nobody could type them, as with a 32-bit 0.1.
    typed = all(len(repr(value)) < 12 for value in distinct)
    always, most = (5, MOST_NUMERIC_STATES) if whole else (1, 5 if typed else 1)
    if len(distinct) > min(most, max(always, np.count_nonzero(codes >= 0) / 4)):
        return Measurements(values, source)
    return Labels(Variable(name, _whole_if_all_are(distinct)), codes, source)


def _is_identifier(name: Name, values: Floats, few: tuple[list[float], Codes] | None) -> bool:
    if few is not None and len(few[0]) < len(values):
        return False
    if _IDENTIFIER_NAME.search(str(name)):
        return len(values) > 2
    values = values[np.isfinite(values)]
    count, distinct = len(values), np.unique(values)
    if len(distinct) < count or count < 10:
        return False
    # Measurements would have had this many equal pairs by chance, as birthdays do.
    coincidences = count * (count - 1) / 2 / (distinct[-1] - distinct[0] + 1)
    return bool(coincidences > min(10, count / 2.5) or (values == distinct).all())
