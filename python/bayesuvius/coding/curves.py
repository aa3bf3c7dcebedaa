"""Error rates, by simulation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesuvius import display, plotting
from bayesuvius._runtime import tracked
from bayesuvius.arrays import Floats, to_floats
from bayesuvius.coding.channels import BinarySymmetricChannel, GaussianChannel, Seed
from bayesuvius.coding.codes import ConvolutionalCode, TurboCode
from bayesuvius.data import new_frame
from bayesuvius.errors import ModelError
from bayesuvius.options import generator, whole

_BITS_AT_ONCE = 1 << 18
_AXES = {"ebn0": "Eb/N0 (dB)", "flip": "probability of a flip"}


@dataclass(frozen=True, repr=False)
class ErrorCurve:
    """The errors left in `blocks` blocks of `length` bits, at each of a channel's `values`."""

    parameter: str
    """What the values are: "ebn0" or "flip"."""
    values: tuple[float, ...]
    bit_errors: tuple[int, ...]
    block_errors: tuple[int, ...]
    blocks: int
    length: int

    @property
    def bit_error_rate(self) -> Floats:
        """The share of message bits that came out wrong."""
        return np.array(self.bit_errors, dtype=np.float64) / (self.blocks * self.length)

    @property
    def block_error_rate(self) -> Floats:
        """The share of blocks with a wrong bit."""
        return np.array(self.block_errors, dtype=np.float64) / self.blocks

    def to_frame(self) -> Any:
        """A row for each value."""
        names = ("bit_error_rate", "block_error_rate", "bit_errors", "block_errors")
        columns = {self.parameter: self.values} | {name: getattr(self, name) for name in names}
        return new_frame({name: np.array(column) for name, column in columns.items()})

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw the bit-error rate on a log scale, without the points that had no error."""
        ax, rates = plotting.axes(ax), self.bit_error_rate
        ax.plot(
            self.values, np.where(rates, rates, np.nan), "o-", label=label and plotting.plain(label)
        )
        if not rates.any() and ax.get_autoscaley_on() and len(ax.lines) == 1:
            ax.set_ylim(1 / (self.blocks * self.length + 1), 1, auto=None)
        ax.set(yscale="log", xlabel=_AXES[self.parameter], ylabel="bit-error rate")
        if label:
            ax.legend()
        return ax

    def __repr__(self) -> str:
        points = zip(self.values, self.bit_error_rate, self.block_errors, strict=True)
        rows = [(f"{value:g}", f"{rate:.2e}", wrong) for value, rate, wrong in points]
        heads = (_AXES[self.parameter], "bit-error rate", f"wrong blocks of {self.blocks:,}")
        return display.aligned([heads, *rows])


def error_curve(
    code: TurboCode | ConvolutionalCode,
    *,
    ebn0: ArrayLike | None = None,
    flip: ArrayLike | None = None,
    blocks: int = 1000,
    iterations: int | None = None,
    seed: Seed = None,
    progress: bool = True,
) -> ErrorCurve:
    """Send random blocks through a Gaussian channel at each `ebn0`, or a binary one at each `flip`.

    `iterations` goes to a turbo code's decoder.
    """
    if not isinstance(code, TurboCode | ConvolutionalCode):
        raise ModelError(f"the code must be a TurboCode or a ConvolutionalCode, not {code!r}")
    if (ebn0 is None) == (flip is None):
        raise ModelError("give ebn0= for a Gaussian channel, or flip= for a binary symmetric one")
    if iterations is not None and not isinstance(code, TurboCode):
        raise ModelError("a convolutional code is decoded in one pass, and takes no iterations=")
    parameter, given = ("ebn0", ebn0) if flip is None else ("flip", flip)
    values = to_floats(given, parameter).ravel().tolist()
    make = partial(GaussianChannel, rate=code.rate) if flip is None else BinarySymmetricChannel
    channels, blocks = [make(value) for value in values], whole("blocks", blocks, most=10**10)
    options = {} if iterations is None else {"iterations": iterations}
    rng, step = generator(seed), max(_BITS_AT_ONCE // code.length, 16)
    bit_errors, block_errors = [0] * len(values), [0] * len(values)
    starts = range(0, blocks, step)
    for batch in tracked(range(len(values) * len(starts)), "Simulating", progress=progress):
        point, start = batch // len(starts), starts[batch % len(starts)]
        messages = rng.integers(2, size=(min(step, blocks - start), code.length), dtype=np.bool_)
        llr = channels[point].transmit(code.encode(messages), seed=rng)
        wrong = code.decode(llr, progress=False, **options) != messages
        bit_errors[point] += int(np.count_nonzero(wrong))
        block_errors[point] += int(wrong.any(axis=1).sum())
    counts = tuple(bit_errors), tuple(block_errors)
    return ErrorCurve(parameter, tuple(values), *counts, blocks, code.length)
