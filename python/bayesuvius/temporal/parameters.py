"""The rows of probabilities and the covariances that models in time are made of."""

from __future__ import annotations

import numpy as np

from bayesuvius.arrays import Floats, frozen
from bayesuvius.errors import ModelError

_ROUNDING = 1e-10


def normalized(counts: Floats, fallback: Floats) -> Floats:
    """Each row over its sum. A row with no counts says nothing, and is taken from `fallback`."""
    totals = counts.sum(axis=-1, keepdims=True)
    rows: Floats = np.divide(counts, totals, out=fallback.copy(), where=totals > 1e-290)
    return rows


def as_covariances(cells: Floats, subject: str) -> Floats:
    """Matrices that are symmetric and positive semi-definite, apart from rounding."""
    variances = np.diagonal(cells, axis1=-2, axis2=-1)
    if (variances < 0).any():
        raise ModelError(f"{subject} has a negative variance")
    # Correlations, so that the check does not depend on the units.
    scales = np.sqrt(np.where(variances > 0, variances, 1e-100))
    scaled = cells / scales[..., :, None] / scales[..., None, :]
    if np.abs(scaled - scaled.mT).max() > 1e-8:
        raise ModelError(f"{subject} is not symmetric")
    if np.linalg.eigvalsh(scaled).min() < -_ROUNDING * cells.shape[-1]:
        raise ModelError(f"{subject} is not a covariance: it has a negative eigenvalue")
    return frozen(np.ascontiguousarray(symmetric(cells)))


def symmetric(matrices: Floats) -> Floats:
    """The mean of each matrix and its transpose."""
    return (matrices + matrices.mT) / 2


def root(matrices: Floats) -> Floats:
    """For each covariance C, some S with S Sᵀ = C."""
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray(vectors * np.sqrt(values.clip(0))[..., None, :])
