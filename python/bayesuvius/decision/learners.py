"""Reinforcement learning with tables, on an `MDP` or on a discrete Gymnasium environment."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from bayesuvius._core import temporal as core
from bayesuvius._runtime import room
from bayesuvius.arrays import Floats
from bayesuvius.decision.process import MDP, timing
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import listing
from bayesuvius.options import generator, next_seed, share, whole
from bayesuvius.variable import labelled, state_array

# Each method's default rate and exploration.
_DEFAULTS = {"q_learning": (1.0, 1.0), "reinforce": (0.05, 0.02), "actor_critic": (0.05, 0.02)}


class LearnerOptions(TypedDict, total=False):
    """What every learner takes."""

    steps: int
    """How many actions to take in all: by default 2,000,000."""
    discount: float
    """For an environment, by default 0.99, or 1 with a horizon. An `MDP` has its own."""
    horizon: int
    """For an environment: end each episode after this many steps, and learn each step apart."""
    rate: float
    """The size of the first updates, at most 1."""
    exploration: float
    """For Q-learning, the first chance of a random action; for the others, the first pull towards
    a uniform policy. It fades as the steps are used up."""
    seed: int | None
    """By default 0."""
    progress: bool


@dataclass(frozen=True, eq=False)
class Learned:
    """What a learner found. With a horizon, `policy` and `scores` are by step first."""

    policy: NDArray[Any]
    """Each state's greedy action."""
    scores: Floats
    """For each state and action, Q-learning's value, or the others' logit."""
    returns: Floats
    """The discounted return of each training episode, which shows whether learning has settled."""


def q_learning(environment: Any, **options: Unpack[LearnerOptions]) -> Learned:
    """Learn each action's value from single steps, while acting partly at random."""
    return _train("q_learning", environment, options)


def reinforce(environment: Any, **options: Unpack[LearnerOptions]) -> Learned:
    """Climb the policy gradient, estimated from each step's discounted return less a baseline."""
    return _train("reinforce", environment, options)


def actor_critic(environment: Any, **options: Unpack[LearnerOptions]) -> Learned:
    """Climb the policy gradient, estimated from the one-step errors of learned state values."""
    return _train("actor_critic", environment, options)


def _train(method: str, environment: Any, options: LearnerOptions) -> Learned:
    if unknown := options.keys() - LearnerOptions.__optional_keys__:
        raise ModelError(
            f"the options are {listing(LearnerOptions.__annotations__)}, not {listing(unknown)}"
        )
    source = generator(options.get("seed", 0))
    world: object
    if isinstance(environment, MDP):
        if "discount" in options or "horizon" in options:
            raise ModelError("an MDP has its own discount and horizon")
        world, shape, labels = (
            environment._core,
            environment._shape,
            state_array(environment._action),
        )
        discount, horizon = environment.discount, environment.horizon
    else:
        world = adapter = _Adapter(environment, next_seed(source))
        shape, labels = (adapter.state_count, len(adapter.actions)), np.array(adapter.actions)
        horizon = options.get("horizon")
        discount, horizon = timing(
            options.get("discount", 0.99 if horizon is None else 1.0), horizon
        )
    rate = share("rate", options.get("rate", _DEFAULTS[method][0]))
    exploration = share("exploration", options.get("exploration", _DEFAULTS[method][1]))
    scores = room("the table", *(() if horizon is None else (horizon,)), *shape)
    scores.fill(0)
    # An endless episode starts again once little of its return is left to earn.
    task = (
        *shape,
        discount,
        horizon or max(math.ceil(5 / (1 - discount)), shape[0]),
        horizon is not None,
    )
    schedule = whole("steps", options.get("steps", 2_000_000)), rate, exploration, next_seed(source)
    returns = core.train(method, world, task, schedule, scores, options.get("progress", True))
    return Learned(labelled(scores.argmax(axis=-1), labels), scores, returns)


class _Adapter:
    """An environment with Gymnasium's interface, with its states and actions counted from 0."""

    def __init__(self, environment: Any, seed: int) -> None:
        self._environment, self._seed = environment, [seed]
        self._states, self.actions = (
            _numbers(getattr(environment, name, None), name)
            for name in ("observation_space", "action_space")
        )
        self.state_count = len(self._states)

    def reset(self) -> int:
        # Only the first reset is seeded, as Gymnasium asks.
        state, _ = self._environment.reset(seed=self._seed.pop() if self._seed else None)
        return self._position(state)

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        state, reward, terminated, truncated, _ = self._environment.step(self.actions[action])
        if not math.isfinite(reward):
            raise DataError(f"the environment gave the reward {reward!r}")
        return self._position(state), float(reward), bool(terminated), bool(truncated)

    def _position(self, state: Any) -> int:
        if not 0 <= (position := int(state) - self._states.start) < self.state_count:
            raise DataError(f"the environment gave the state {state!r}, which is outside its space")
        return position


def _numbers(space: Any, name: str) -> range:
    if not hasattr(space, "n") or getattr(space, "shape", None):
        raise ModelError(
            f"a learner needs an MDP, or an environment whose {name} is Discrete; got {space!r}"
        )
    start = int(getattr(space, "start", 0))
    return range(start, start + whole(name, space.n))
