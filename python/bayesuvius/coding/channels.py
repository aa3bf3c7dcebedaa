"""Memoryless channels. Each turns sent bits into the ln P(0)/P(1) that a decoder takes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesuvius.arrays import Floats
from bayesuvius.errors import DataError, ModelError
from bayesuvius.options import as_float, generator

Seed: TypeAlias = "int | np.random.Generator | None"


def read_bits(bits: ArrayLike) -> NDArray[np.uint8]:
    """A read-only copy of an array of 0s and 1s."""
    try:
        given = np.asarray(bits)
    except ValueError:
        raise DataError("bits must be a rectangular array of 0s and 1s") from None
    if given.dtype != np.bool_ and (wrong := np.asarray((given != 0) & (given != 1))).any():
        place = tuple(np.argwhere(wrong)[0].tolist())
        raise DataError(f"bits must be 0 or 1; at {place} there is {given.item(place)!r}")
    copy = given.astype(np.uint8, order="C")
    copy.setflags(write=False)
    return copy


def _check(name: str, value: object, least: float, most: float) -> None:
    if not least <= as_float(value) <= most:
        raise ModelError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")


@dataclass(frozen=True)
class GaussianChannel:
    """Sends 0 as +1 and 1 as -1, and adds white noise.

    `ebn0` is the energy of a message bit over the noise density, in dB, for a code of this `rate`.
    """

    ebn0: float
    rate: float = field(kw_only=True)

    def __post_init__(self) -> None:
        _check("ebn0, in dB,", self.ebn0, -200, 200)
        _check("the rate", self.rate, 1e-9, 1)

    @property
    def noise_variance(self) -> float:
        """The variance of the noise on each sent bit."""
        return 1 / (2 * self.rate * math.pow(10, self.ebn0 / 10))

    def transmit(self, bits: ArrayLike, *, seed: Seed = None) -> Floats:
        """ln P(0)/P(1) for each bit, as the receiver has it."""
        sent, mean = read_bits(bits), 2 / self.noise_variance
        llr: Floats = generator(seed).normal(mean, math.sqrt(2 * mean), sent.shape)
        llr -= sent * (2 * mean)
        return llr


@dataclass(frozen=True)
class BinarySymmetricChannel:
    """Inverts each bit with the probability `flip`."""

    flip: float

    def __post_init__(self) -> None:
        _check("the probability of a flip", self.flip, 0, 1)

    def transmit(self, bits: ArrayLike, *, seed: Seed = None) -> Floats:
        """ln P(0)/P(1) for each bit, as the receiver has it."""
        sent = read_bits(bits)
        with np.errstate(divide="ignore"):
            certainty = np.log1p(-self.flip) - np.log(self.flip)
        received = sent ^ (generator(seed).random(sent.shape) < self.flip)
        return np.asarray(np.where(received, -certainty, certainty))
