"""A Kalman filter's matrices, where some are frames that name the states or the sensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bayesuvius.data.axes import axes_of, in_order
from bayesuvius.labels import Label
from bayesuvius.variable import Variable

_AXES = {
    "transition": ("state", "state"),
    "observation": ("sensor", "state"),
    "transition_cov": ("state", "state"),
    "observation_cov": ("sensor", "sensor"),
    "initial_mean": ("state",),
    "initial_cov": ("state", "state"),
    "control": ("state", "input"),
}


def by_labels(
    names: Mapping[str, Iterable[Label] | None], **given: Any
) -> tuple[dict[str, Any], dict[str, Sequence[Label] | None]]:
    """The arguments, with each kind of axis ordered by its `names` or first labels; and those."""
    found: dict[str, Sequence[Label] | None] = {"state": None}
    found |= {kind: None if own is None else list(own) for kind, own in names.items()}
    for name, kinds in _AXES.items():
        if not (axes := axes_of(given[name])):
            continue
        steps = max(len(axes) - len(kinds), 0)
        # One series is a row, except that as `control` it is a column.
        own = kinds[: len(axes)] if name == "control" else kinds[-len(axes) :]
        for kind, axis in zip(own, axes[steps:], strict=True):
            found[kind] = found[kind] or axis.labels
        variables = [Variable(kind, labels) if (labels := found[kind]) else None for kind in own]
        given[name] = in_order(given[name], [*[None] * steps, *variables], name)
    return given, found
