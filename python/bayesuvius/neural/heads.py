"""What a network's last layer stands for: classes or numbers, each with its loss."""

from __future__ import annotations

from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from numpy.typing import NDArray

from bayesuvius.arrays import Floats
from bayesuvius.errors import DataError
from bayesuvius.neural.activations import softmax


class Scale(NamedTuple):
    """To a mean of zero and a variance of one, and back."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, values: Floats, axes: int | tuple[int, ...] = 0, *, flat: float = 1.0) -> Scale:
        """What does not vary gets the spread `flat`."""
        with np.errstate(over="ignore", invalid="ignore"):
            centre, spread = values.mean(axis=axes), values.std(axis=axes)
        if not np.isfinite(spread).all():
            raise DataError("the data has numbers too large to be squared; rescale it")
        return cls(centre, np.where(spread > 1e-14 * np.abs(centre), spread, flat))

    def standard(self, values: Floats) -> Floats:
        """In standard units."""
        return (values - self.centre) / self.spread

    def natural(self, values: Floats) -> Floats:
        """In the data's units."""
        return values * self.spread + self.centre


def log_softmax(scores: Floats) -> Floats:
    """ln of each class's probability."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def _cross_entropy(scores: Floats, codes: NDArray[np.intp], shares: Floats) -> float:
    return -float(log_softmax(scores)[np.arange(len(codes)), codes] @ shares)


def _cross_entropy_gradient(scores: Floats, codes: NDArray[np.intp], shares: Floats) -> Floats:
    gradient = np.exp(scores - scores.max(axis=-1, keepdims=True))
    gradient *= (shares / gradient.sum(axis=-1))[:, None]
    gradient[np.arange(len(codes)), codes] -= shares
    return np.asarray(gradient)


# Each loss is a sum over rows, times each row's share.
cross_entropy = primitive(_cross_entropy)
defvjp(
    cross_entropy,
    lambda _, scores, codes, shares: (
        lambda own: _cross_entropy_gradient(scores, codes, own * shares)
    ),
)


def squared_error(outputs: Any, targets: Floats, shares: Floats) -> Any:
    """Averaged over the columns."""
    return anp.sum(anp.dot(shares / targets.shape[1], anp.square(outputs - targets)))


def brier(scores: Any, codes: NDArray[np.intp], shares: Floats) -> Any:
    """The squared error of the classes' probabilities."""
    truth = 1.0 * (codes[:, None] == np.arange(scores.shape[1]))
    return squared_error(softmax(scores), truth, shares * scores.shape[1])


def binary_cross_entropy(odds: Any, targets: Any, shares: Floats) -> Any:
    """Of targets from 0 to 1 under these log odds, averaged over the columns."""
    return anp.sum(anp.dot(shares / odds.shape[1], anp.logaddexp(0.0, odds) - odds * targets))


def even(count: int) -> Floats:
    """Equal shares."""
    return np.full(count, 1 / count)
