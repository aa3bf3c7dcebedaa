"""What most estimators read in the same way."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.data import frame_of
from bayesuvius.errors import DataError
from bayesuvius.labels import Label, Name, Names
from bayesuvius.models.sample import Sample


def start_sample(
    data: Any,
    outcome: Name,
    success: Label,
    *,
    categorical: Names = (),
    cluster: Name = None,
    weights: Name = None,
) -> Sample:
    """A sample with its outcome, clusters and weights."""
    sample = Sample(frame_of(data), categorical)
    sample.add_quantity("outcome", outcome, success, "success")
    sample.add_groups("cluster", cluster)
    sample.add_numbers("weights", weights)
    return sample


def subject_of(sample: Sample) -> str:
    """The treatment and the outcome, for a title."""
    return f"{sample.name('treatment')} on {sample.name('outcome')}"


def varying(sample: Sample, role: str) -> Floats:
    """A role's column, which must not be constant in the rows that are used."""
    values = sample.numbers(role)
    if np.ptp(values) == 0:
        lost = "".join(f", after leaving out {n:,} for {why}" for why, n in sample.left_out.items())
        cause = f"it is {values[0]:g} in all {sample.rows:,} rows"
        if values[0] in (0, 1):
            cause = (
                f"the {'control' if values[0] else 'treated'} arm is empty in {sample.rows:,} rows"
            )
        raise DataError(f"the {role} {sample.name(role)!r} has only one level: {cause}{lost}")
    return values
