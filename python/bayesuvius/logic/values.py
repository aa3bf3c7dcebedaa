"""Users' bits, probabilities and lists of names, checked."""

from __future__ import annotations

import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats, frozen
from bayesuvius.data.axes import axes_of, by_key, has_labels, in_order
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Name, Names, find, listing, reading, several
from bayesuvius.nodes.table import row_order
from bayesuvius.options import probability
from bayesuvius.variable import Variable

_BITS: dict[object, bool] = {0: False, 1: True, "false": False, "true": True}


def read_bit(value: object, name: Name) -> bool:
    """A value that reads as 0, 1, `False` or `True`."""
    if (bit := _BITS.get(reading(value))) is None:
        raise DataError(f"{name!r} must be 0, 1, False or True, not {value!r}")
    return bit


def read_probability(value: object, name: Name) -> float:
    """A number from 0 to 1."""
    return probability(f"the probability of {name!r}", value)


def read_names(names: Names, subject: str, *, repeats: bool = False) -> tuple[Name, ...]:
    """One name, or several in an order."""
    if isinstance(names, set | frozenset):
        raise ModelError(f"{subject} must be in an order: give a list, not a set")
    given = tuple(names if type(names) in (list, tuple) else several(names, ()))
    try:
        distinct = len(set(given)) == len(given)
    except TypeError:
        raise ModelError(f"{subject} must be names, not {names!r}") from None
    if not (distinct or repeats):
        raise ModelError(f"{Counter(given).most_common(1)[0][0]!r} is twice among {subject}")
    return given


def by_name(values: Any, names: Sequence[Name], owner: str, noun: str) -> dict[Name, Any]:
    """A user's dict or series, whose keys must be among the names."""
    if not hasattr(values, "items"):
        raise DataError(f"a dict with a value for each {noun} is needed, not {values!r}")
    known = dict(zip(names, names, strict=True))
    return {find(name, known, owner, noun): value for name, value in values.items()}


def for_each(values: Any, names: Sequence[Name], owner: str, noun: str) -> dict[Name, Any]:
    """The same, with every name present and in their order."""
    given = by_name(values, names, owner, noun)
    if absent := [name for name in names if name not in given]:
        raise DataError(f"each {noun} needs a value, and there is none for {listing(absent)}")
    return {name: given[name] for name in names}


def read_probabilities(
    values: float | Mapping[Any, float], names: Sequence[Name], owner: str, noun: str
) -> Floats:
    """`[P(false), P(true)]` for each name, from P(true) for each or for all."""
    given = dict.fromkeys(names, values) if isinstance(values, numbers.Real) else values
    pairs = for_each(given, names, owner, noun).items()
    true = np.array([read_probability(value, name) for name, value in pairs])
    return frozen(np.stack([1 - true, true], axis=-1))


def read_truth_table(
    values: Any, names: Sequence[Name], results: Sequence[Name], subject: str
) -> NDArray[np.uint8]:
    """A read-only array with a row for each assignment, the first input slowest."""
    inputs, outputs = len(names), len(results)
    if any(axis.labels for axis in axes_of(values)):
        values = _by_labels(values, names, results, subject)
    try:
        table = np.asarray(values)
    except ValueError:
        raise ModelError(f"{subject} must be a rectangular array of 0s and 1s") from None
    if table.dtype.kind not in "biuf" or not ((table == 0) | (table == 1)).all():
        raise ModelError(f"{subject} must hold only 0s and 1s")
    ends = [(outputs,), ()] if outputs == 1 else [(outputs,)]
    if table.shape not in [(*rows, *end) for rows in ([2**inputs], [2] * inputs) for end in ends]:
        raise ModelError(
            f"{subject} needs {2**inputs:,} rows of {outputs} for {inputs} inputs; "
            f"it has the shape {table.shape}"
        )
    bits = table.astype(np.uint8, order="C").reshape(-1, outputs)
    bits.setflags(write=False)
    return bits


def _by_labels(values: Any, names: Sequence[Name], results: Sequence[Name], subject: str) -> Any:
    """A truth table whose labels are the inputs' bits, and on a last axis the outputs' names."""
    axes, bits = axes_of(values), [Variable(name, (0, 1)) for name in names]
    last = Variable("output", results) if len(results) > 1 else None
    if last is None and has_labels(values) and np.shape(values)[1:] == (1,):
        if axes[0].labels is None:
            return values
        last = Variable("output", axes[1].labels or [0])
    if not has_labels(values) or (last and not any(axis.labels for axis in axes[:-1])):
        rows = [None] * (len(axes) - 1)
        return in_order(values, [*rows, last] if last else bits, subject)
    keyed = by_key(values, names, subject, last)
    return np.array(list(keyed.values()))[row_order(results[0], list(keyed), bits)]
