"""The joint of some variables, whatever they come from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from bayesuvius._core.fit import few_values
from bayesuvius._runtime import require_memory
from bayesuvius.data import Frame, frame_of
from bayesuvius.errors import DataError, ModelError
from bayesuvius.evidence import Evidence
from bayesuvius.factor import Factor
from bayesuvius.factor_graph import FactorGraph
from bayesuvius.inference import Mixture, Model
from bayesuvius.information import gaussian
from bayesuvius.labels import Name, Names, find, several

# A model, a factor, a `Mixture`, or data.
Source: TypeAlias = Any
Opened: TypeAlias = Model | Mixture | Frame

_MOST_LABELS = 20


def opened(source: Source) -> Opened:
    """A factor as a model, and data as a frame."""
    if isinstance(source, Model | Mixture | Frame):
        return source
    if isinstance(source, Factor):
        return FactorGraph([source])
    try:
        return frame_of(source)
    except DataError:
        if isinstance(source, dict):
            raise
        raise ModelError(f"expected a model, a query's answer or data, not {source!r}") from None


def names_in(source: Opened) -> list[Name]:
    """Its variables or columns."""
    return list(source.columns if isinstance(source, Frame) else source.variables)


def joint_of(
    source: Source, groups: Sequence[Names], evidence: Evidence, *, numeric: bool = False
) -> tuple[Factor | Mixture, list[list[Name]]]:
    """The joint of all the groups, and each group as a list of names.

    Data gives frequencies, unless a column is measured or the question is `numeric`.
    """
    source = opened(source)
    known = {name: name for name in names_in(source)}
    owner = "the data" if isinstance(source, Frame) else "the model"
    lists = [[find(name, known, owner) for name in several(group, known)] for group in groups]
    names = list(dict.fromkeys(name for group in lists for name in group))
    if isinstance(source, Model):
        return source.query(names, evidence), lists
    if evidence is not None and len(evidence):
        raise ModelError("evidence= needs a model")
    if isinstance(source, Mixture):
        return gaussian.part_of(source, names), lists
    if numeric or any(_is_measured(source, name) for name in names):
        return gaussian.of_data(source, names), lists
    return _frequencies(source, names), lists


def _is_measured(frame: Frame, name: Name) -> bool:
    """A few whole numbers that recur are labels, though a gap has made pandas store floats."""
    if frame.kind(name) != "real":
        return False
    most = min(_MOST_LABELS, max(2, frame.rows // 4))
    few = few_values(np.ascontiguousarray(frame.numbers(name)), most)
    return few is None or not all(value.is_integer() for value in few[0])


def _frequencies(frame: Frame, names: list[Name]) -> Factor:
    columns = [frame.coded(name) for name in names]
    for name, (codes, _) in zip(names, columns, strict=True):
        if (gaps := codes < 0).any():
            place = frame.describe_row(int(gaps.argmax()))
            raise DataError(f"{place}, column {name!r} is a gap; drop or impute it")
    shape = [len(labels) for _, labels in columns]
    require_memory("the table of frequencies", 24 * math.prod(shape), "name fewer columns")
    states = {name: labels for name, (_, labels) in zip(names, columns, strict=True)}
    if not frame.rows:
        raise DataError("the data has no rows")
    cells = np.ravel_multi_index([codes for codes, _ in columns], shape)
    return Factor(states, np.bincount(cells, minlength=math.prod(shape)).reshape(shape)).normalize()
