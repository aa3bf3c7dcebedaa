"""The one training loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from autograd import make_vjp
from autograd.extend import defvjp, primitive
from numpy.typing import NDArray

from bayesuvius._core.latent import descend_gradient
from bayesuvius._runtime import tracked, warn
from bayesuvius.arrays import Floats
from bayesuvius.errors import ConvergenceWarning, ModelError
from bayesuvius.neural.layers import Noise
from bayesuvius.options import between, not_negative, one_of, whole

Rows: TypeAlias = NDArray[np.intp]
# From weights, the numbers of some rows, and noise, to the mean loss on those rows.
Loss: TypeAlias = Callable[[Any, Rows, Noise], Any]

_FEWEST_TO_HOLD_OUT = 500
_FEWEST_UPDATES_OF_PATIENCE = 100
_DEFAULT_UPDATES, _DEFAULT_EPOCHS = 20_000, 500
_RATE_CUT = 0.25
# The momentum of the squared gradients, in Adam.
_MEMORY = 0.999


class Diverged(ModelError):
    """Training reached numbers that are not finite."""


class History(NamedTuple):
    """How training went."""

    loss: Floats
    """The mean over each epoch; for a GAN, a column for each of its two networks."""
    validation_loss: Floats
    """That of the held-out rows after each epoch, if there were any."""
    converged: bool
    """Whether it stopped because the loss no longer fell."""


@dataclass(eq=False, repr=False, kw_only=True)
class Descent:
    """The options of the loop. `docs/neural.md` describes each."""

    optimizer: str = "adam"
    learning_rate: float = 0.003
    momentum: float = 0.9
    weight_decay: float = 0.0
    batch_size: int = 64
    epochs: int | None = None
    validation: float | None = None
    patience: int | None = 10
    tolerance: float = 1e-4
    seed: Any = 0
    progress: bool = True


def _keep(gradients: list[Floats], place: int, gradient: Floats) -> float:
    gradients[place] = gradient.ravel()
    return 0.0


# Weights that seem to depend on a traced `source`, so that their gradient passes by and is kept.
# Tracing their list instead would add each gradient to zeros of the size of all the weights.
_tapped = primitive(lambda source, weights, gradients, place: weights)
defvjp(_tapped, lambda _, source, weights, *where: partial(_keep, *where))


def _loss(source: Any, player: Player, gradients: list[Floats], rows: Rows, noise: Noise) -> Any:
    weights = [_tapped(source, own, gradients, at) for at, own in enumerate(player.weights)]
    return player.loss(weights, rows, noise)


_traced = make_vjp(_loss)


class Player:
    """Weights that descend one loss. They are views of one vector, which a step updates whole."""

    def __init__(self, weights: Sequence[Floats], loss: Loss, options: Descent) -> None:
        self.vector, self.loss = np.concatenate([own.ravel() for own in weights]), loss
        spans = pairwise(accumulate((own.size for own in weights), initial=0))
        self.weights = [
            self.vector[start:end].reshape(own.shape)
            for (start, end), own in zip(spans, weights, strict=True)
        ]
        self.rate = between("learning_rate", options.learning_rate, 0)
        self._adam = one_of("optimizer", options.optimizer, ("adam", "sgd")) == "adam"
        self._momentum = not_negative("momentum", options.momentum, 1)
        self._decay = not_negative("weight_decay", options.weight_decay)
        self._zeros = [np.zeros(own.size) for own in weights]
        self._sums = np.zeros(2 * len(self.vector))
        self.steps = 0

    def step(self, rows: Rows, rng: np.random.Generator) -> float:
        """Descend once, and return the loss from before."""
        gradient, rate, adam = list(self._zeros), self.rate, None
        backward, loss = _traced(0.0, self, gradient, rows, rng)
        backward(1.0)
        self.steps += 1
        if self._adam:
            # The core keeps sums, which these turn into Adam's means.
            terms = [(1 - own**self.steps) / (1 - own) for own in (self._momentum, _MEMORY)]
            rate *= math.sqrt(terms[1]) / terms[0]
            adam = _MEMORY, 1e-8 * math.sqrt(terms[1])
        step = rate, self._momentum, 1 - self.rate * self._decay, adam
        descend_gradient(self.vector, self._sums, gradient, step)
        return float(loss)


class _Plateaus:
    """Keeps the best weights, and cuts the rate when the loss stops falling."""

    def __init__(self, player: Player, patience: int, tolerance: float, cuts: int) -> None:
        self._player, self._patience, self._tolerance = player, patience, tolerance
        self._best, self._least, self._mark = player.vector.copy(), math.inf, math.inf
        self._waited, self._cuts = 0, cuts

    def ended(self, loss: float) -> bool:
        if loss < self._least:
            self._best[:], self._least = self._player.vector, loss
        self._waited += 1
        if loss < self._mark - self._tolerance:
            self._mark, self._waited = loss, 0
        if self._waited < self._patience:
            return False
        self.restore()
        self._player.rate *= _RATE_CUT
        self._waited, self._cuts = 0, self._cuts - 1
        return self._cuts < 0

    def restore(self) -> None:
        self._player.vector[:] = self._best


def _parted(count: int, share: float | None, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """The rows to train on, and those that are held out."""
    share = 0.1 * (count >= _FEWEST_TO_HOLD_OUT) if share is None else share
    held = math.ceil(not_negative("validation", share, 1) * count)
    if held >= count:
        raise ModelError(f"validation={share} leaves none of the {count:,} rows to train on")
    order = rng.permutation(count)
    return order[held:], order[:held]


def train(
    players: Sequence[Player],
    count: int,
    options: Descent,
    rng: np.random.Generator,
    *,
    cuts: int = 1,
    after_batch: Callable[[float], None] | None = None,
) -> History:
    """Each player steps in turn on each minibatch of `count` rows.

    Early stopping follows the first player, whose rate is cut `cuts` times before the end.
    `after_batch` is told the share of the training that is done.
    """
    first, stops = players[0], options.patience is not None
    rows, held = _parted(count, options.validation if stops else options.validation or 0, rng)
    size = whole("batch_size", options.batch_size)
    batches = -(-len(rows) // size)
    epochs = max(_DEFAULT_UPDATES // batches, _DEFAULT_EPOCHS)
    epochs = epochs if options.epochs is None else whole("epochs", options.epochs)
    patience = whole("patience", options.patience) if stops else epochs
    plateaus = _Plateaus(
        first,
        max(patience, _FEWEST_UPDATES_OF_PATIENCE // batches),
        not_negative("tolerance", options.tolerance),
        cuts,
    )
    losses, validation, converged = list[Floats](), list[float](), False
    with np.errstate(all="ignore"):
        for update in tracked(range(epochs * batches), "training", progress=options.progress):
            if not (batch := update % batches):
                # Even sizes, so that no last few rows make a noisy step.
                parts = np.array_split(rng.permutation(rows), batches)
                losses.append(np.zeros(len(players)))
            for number, player in enumerate(players):
                losses[-1][number] += (loss := player.step(parts[batch], rng)) / batches
                _require_finite(loss, len(losses), options)
            if after_batch:
                after_batch((update + 1) / (epochs * batches))
            if batch + 1 < batches:
                continue
            if len(held):
                pieces = np.array_split(held, -(-len(held) // (4 * size)))
                own = sum(len(piece) * first.loss(first.weights, piece, None) for piece in pieces)
                validation.append(float(own) / len(held))
            if stops and (converged := plateaus.ended((validation or losses[-1][:1])[-1])):
                break
        if stops:
            plateaus.restore()
        _require_finite(sum(float(own.vector @ own.vector) for own in players), epochs, options)
    if stops and not converged and options.epochs is None:
        message = f"the loss was still falling after {epochs:,} epochs; raise epochs="
        warn(message, ConvergenceWarning)
    table = np.array(losses)
    return History(table if len(players) > 1 else table[:, 0], np.array(validation), converged)


def _require_finite(value: float, epoch: int, options: Descent) -> None:
    if not math.isfinite(value):
        other = ", or use optimizer='adam'" * (options.optimizer.lower() != "adam")
        raise Diverged(
            f"training diverged to NaN or infinity by epoch {epoch:,}; "
            f"lower learning_rate= from {options.learning_rate:g}{other}"
        )
