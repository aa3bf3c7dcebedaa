"""Finite Markov decision processes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesuvius._core import temporal as core
from bayesuvius._runtime import require_memory, room, tracked, warn
from bayesuvius.arrays import Floats, finite, is_sparse, shaped
from bayesuvius.by_value import ByValue
from bayesuvius.data.axes import axes_of, has_labels, in_order, labels_along
from bayesuvius.decision.diagram import AnyNode, InfluenceDiagram
from bayesuvius.decision.nodes import Decision, Utility
from bayesuvius.decision.rule import first_best
from bayesuvius.errors import ConvergenceWarning, ModelError
from bayesuvius.labels import Label, listing, several
from bayesuvius.nodes import Table
from bayesuvius.nodes.table import distributions
from bayesuvius.options import not_negative, one_of, whole
from bayesuvius.temporal import sparse
from bayesuvius.temporal.markov import starting
from bayesuvius.temporal.sequences import read_symbols
from bayesuvius.variable import Variable, labelled, state_array, variable_of

_METHODS = ("value_iteration", "policy_iteration", "policy_gradient")
_MOST_IMPROVEMENTS = 10_000
_AXES = ("state", "action", "next state")


@dataclass(frozen=True, eq=False)
class Valuation:
    """What a policy is worth. With a horizon, each array has a first axis for the step."""

    policy: NDArray[Any]
    """Each state's action; for a random policy, its likeliest."""
    values: Floats
    """The expected discounted return from each state."""
    action_values: Floats
    """The same after each action, if the policy is followed from then on."""
    expected_return: float
    """The same from the first state's distribution."""


class MDP(ByValue):
    """A decision process with `transition` indexed `[state, action, next state]`.

    A sparse `transition` has a row for each state and action, the action fastest. `reward` is
    indexed `[state]`, `[state, action]` or like `transition`. A `discount` below 1, a `horizon`
    in steps, or both, keep the return finite. `initial` is the first state or its distribution,
    by default uniform. The `terminal` states are never left, and earn nothing. Series, frames and
    factors are read by their labels.
    """

    def __init__(
        self,
        transition: Any,
        reward: Any,
        *,
        discount: float = 1.0,
        horizon: int | None = None,
        initial: Any = None,
        terminal: Any = (),
        states: Iterable[Label] | None = None,
        actions: Iterable[Label] | None = None,
    ) -> None:
        from scipy.sparse import csr_array, vstack

        self._discount, self._horizon = timing(discount, horizon)
        if axes_of(transition):
            transition, states, actions = _by_labels(transition, states, actions)
        if not is_sparse(transition):
            cells = distributions(transition, "transition", 3)
            shaped(cells, "transition", (len(cells), cells.shape[1], len(cells)))
            transition = cells.reshape(-1, len(cells))
        rows = sparse.stochastic_rows(transition, "transition")
        count, (choices, extra) = rows.shape[1], divmod(rows.shape[0], rows.shape[1])
        if extra:
            raise ModelError(
                f"transition has shape {rows.shape}; it needs a row for each state and action"
            )
        self._state = variable_of("state", states, count)
        self._action = variable_of("action", actions, choices)
        self._shape, self._initial = (count, choices), starting(initial, self._state)
        ends = list(map(self._state.position, several(terminal, self._state.positions)))
        ended = np.repeat(np.isin(np.arange(count), ends), choices)
        if ends:
            stay = np.flatnonzero(ended)
            loops = csr_array((np.ones(len(stay)), (stay, stay // choices)), shape=rows.shape)
            rows = sparse.stochastic_rows(rows * ~ended[:, None] + loops, "transition")
        tails, heads = np.repeat(np.arange(count * choices), np.diff(rows.indptr)), rows.indices
        if is_sparse(reward):
            earned = finite(csr_array(shaped(reward, "reward", rows.shape))[tails, heads], "reward")
        else:
            reward = in_order(reward, [self._state, self._action, self._state], "reward", _AXES)
            given = shaped(
                finite(reward, "reward"), "reward", (count,), self._shape, (*self._shape, count)
            )
            earned = given[(tails // choices, tails % choices, heads)[: given.ndim]]
        earned = np.where(ended[tails], 0.0, earned)
        self._rows = rows
        self._rewards = sparse.read_only(csr_array((earned, heads, rows.indptr), shape=rows.shape))
        self._expected = np.bincount(tails, earned * rows.data).reshape(self._shape)
        self._evenness = _evenness(self._expected)
        with_start = vstack([rows, csr_array(self._initial[None])], format="csr")
        self._core = core.Process(choices, sparse.compressed(with_start), earned)

    @classmethod
    def from_gymnasium(
        cls, environment: Any, *, discount: float = 1.0, horizon: int | None = None
    ) -> MDP:
        """The process behind an environment that lists its transitions, as the toy-text ones do."""
        from scipy.sparse import csr_array

        inner = getattr(environment, "unwrapped", environment)
        if not isinstance(listed := getattr(inner, "P", None), Mapping):
            raise ModelError("the environment does not list its transitions in `P`; use a learner")
        count, choices = len(listed), len(listed[0])
        entries = [
            (s * choices + a, *each)
            for s in listed
            for a in listed[s]
            for each in listed[s][a]
            if each[0]
        ]
        tails, chances, heads, earned, final = map(np.array, zip(*entries, strict=True))
        initial = starting(
            getattr(inner, "initial_state_distrib", None),
            variable_of("state", None, count),
        )
        places, shape, final = (tails, heads), (count * choices, count), final.astype(bool)
        onward = csr_array(
            (chances[~final], (heads[~final], tails[~final] // choices)), shape=(count, count)
        )
        live = sparse.reaching(onward, initial > 0)
        terminal = np.unique(heads[final & live[tails // choices]])
        # Rows that an episode never uses say nothing about how it ends.
        used = (live & ~np.isin(np.arange(count), terminal))[tails // choices]
        # An episode that starts in such a state acts there. By default, only if all states are.
        started = (initial > 0) & (hasattr(inner, "initial_state_distrib") or not used.any())
        acts = ~used & started[tails // choices] & ((earned != 0) | ~final)
        if acts.any() or np.isin(heads[used & ~final], terminal).any():
            raise ModelError(
                "the environment has a state in which episodes both end and go on; use a learner"
            )
        rows = csr_array((chances, places), shape=shape)
        rewards = csr_array((earned * chances / rows[tails, heads], places), shape=shape)
        return cls(
            rows,
            rewards,
            discount=discount,
            horizon=horizon,
            initial=initial,
            terminal=terminal.tolist(),
        )

    @property
    def states(self) -> tuple[Label, ...]:
        """The states' labels."""
        return self._state.states

    @property
    def actions(self) -> tuple[Label, ...]:
        """The actions' labels."""
        return self._action.states

    @property
    def transition(self) -> Any:
        """A sparse, read-only matrix with a row for each state and action, the action fastest."""
        return self._rows

    @property
    def reward(self) -> Any:
        """Each transition's reward, in the same form."""
        return self._rewards

    @property
    def discount(self) -> float:
        """What a reward is worth if it comes a step later."""
        return self._discount

    @property
    def horizon(self) -> int | None:
        """The number of steps, if they end."""
        return self._horizon

    @property
    def initial(self) -> Floats:
        """The first state's distribution."""
        return self._initial

    def solve(
        self, *, method: str = "value_iteration", tolerance: float = 1e-10, progress: bool = True
    ) -> Valuation:
        """An optimal policy, to within a relative `tolerance` of the values.

        `method` is `"value_iteration"`, `"policy_iteration"` or `"policy_gradient"`, which climbs
        the exact natural gradient of a softmax policy and ends on its likeliest actions.
        """
        method, tolerance = one_of("method", method, _METHODS), not_negative("tolerance", tolerance)
        worths, softly = self._room(), method == "policy_gradient"
        if method != "value_iteration":
            return self._improve(tolerance * self._evenness, softly=softly, progress=progress)
        if self._horizon is None:
            limits = tolerance, self._evenness
            self._core.value_iteration(self._discount, limits, worths, progress)
        else:
            self._core.induction(self._discount, None, worths)
        return self._valuation(self._certain(first_best(worths)), worths)

    def evaluate(self, policy: Any) -> Valuation:
        """The exact worth of a policy.

        It is an action for each state, as a sequence, a series or a dict; probabilities indexed
        `[state, action]`; or a result that has a `.policy`. With a horizon, arrays may have a
        first axis for the step.
        """
        shares = self._shares(getattr(policy, "policy", policy))
        return self._valuation(shares, self._worths(shares))

    def policy_gradient(self, logits: ArrayLike) -> Floats:
        """The exact gradient of the expected return, for the softmax policy of these logits."""
        given = shaped(finite(logits, "logits"), "logits", self._shape, self._room().shape)
        given = self._ordered(logits, given, "logits", self._state, self._action)
        shares = self._shares(_softmax(given.astype(np.float64, copy=False)))
        worths = self._worths(shares)
        gradient: Floats = self._visits(shares)[..., None] * shares * _advantages(shares, worths)
        return gradient.sum(axis=0) if gradient.ndim > given.ndim else gradient

    def to_influence_diagram(self) -> InfluenceDiagram:
        """The nodes `("state", t)`, `("action", t)` and `("reward", t)`, up to the horizon.

        A reward is discounted, and is the mean for its state and action.
        """
        if self._horizon is None:
            raise ModelError("only a process with a horizon is an influence diagram")
        require_memory("the diagram", 24 * self._horizon * self._rows.shape[0] * len(self.states))
        table, nodes = self._rows.toarray().reshape(*self._shape, -1), list[AnyNode]()
        before: list[Any] = []
        for step in range(self._horizon):
            now = [("state", step), ("action", step)]
            nodes += [
                Table(now[0], self.states, table if step else self._initial, before),
                Decision(now[1], self.actions, now[:1]),
                Utility(("reward", step), self._discount**step * self._expected, now),
            ]
            before = now
        return InfluenceDiagram(nodes)

    def _improve(self, tolerance: float, *, softly: bool, progress: bool) -> Valuation:
        logits = np.zeros_like(self._room())
        shares, rate = _softmax(logits), 1.0
        for _ in tracked(range(_MOST_IMPROVEMENTS), "improving the policy", progress=progress):
            worths = self._worths(shares)
            gains = _advantages(shares, worths)
            # No policy is better than this one by more than the largest gain at every step.
            steps = self._horizon or 1 / (1 - self._discount)
            # A huge penalty on an action that is not taken must not set the scale. The last
            # term allows for the share that a softmax always leaves to it.
            scale = (shares * (np.abs(worths) + np.abs(self._expected))).sum(axis=-1).max()
            if gains.max() <= scale * max(tolerance / steps, 1e-13) + 1e-100 * np.ptp(worths):
                break
            if softly:
                # The natural gradient is the advantages, and its steps may grow (Xiao, 2022).
                logits += rate * gains / gains.max()
                logits = (logits - logits.max(axis=-1, keepdims=True)).clip(-500)
                shares, rate = _softmax(logits), min(1.5 * rate, 1e6)
            else:
                shares = self._certain(worths.argmax(axis=-1))
        else:
            warn(
                f"the policy had not settled after {_MOST_IMPROVEMENTS:,} improvements",
                ConvergenceWarning,
            )
        shares = self._certain(first_best(worths))
        return self._valuation(shares, self._worths(shares))

    def _room(self) -> Floats:
        steps = () if self._horizon is None else (self._horizon,)
        return room("the actions' values", *steps, *self._shape)

    def _certain(self, choices: NDArray[Any]) -> Floats:
        certain: Floats = (choices[..., None] == np.arange(self._shape[1])).astype(np.float64)
        return certain

    def _shares(self, policy: Any) -> Floats:
        """Any policy as probabilities, of the shape of the actions' values."""
        if isinstance(policy, Mapping):
            chosen = {self._state.position(state): action for state, action in policy.items()}
            if absent := [s for number, s in enumerate(self.states) if number not in chosen]:
                raise ModelError(f"the policy has no action for {listing(absent)}")
            policy = np.fromiter((chosen[number] for number in range(len(chosen))), dtype=object)
        full = self._room().shape
        try:
            cells = np.asarray(policy)
        except ValueError:
            raise ModelError("a policy must be a rectangular array") from None
        if cells.shape in (full, self._shape) and (
            cells.dtype.kind == "f" or cells.shape != full[:-1]
        ):
            cells = self._ordered(policy, cells, "the policy", self._state, self._action)
            shares = distributions(cells, "the policy", cells.ndim)
        else:
            shaped(
                cells, "the policy", *dict.fromkeys([self._shape[:1], full[:-1], self._shape, full])
            )
            cells = self._ordered(policy, cells, "the policy", self._state)
            if (choices := read_symbols(cells.ravel().tolist(), self._action)).min() < 0:
                raise ModelError("the policy has a gap")
            shares = self._certain(choices.reshape(cells.shape))
        return np.ascontiguousarray(np.broadcast_to(shares, full))

    @staticmethod
    def _ordered(given: Any, cells: NDArray[Any], subject: str, *last: Variable) -> NDArray[Any]:
        """The cells, by any labels that were given on the axes after the step's."""
        steps = [None] * (cells.ndim - len(last))
        return np.asarray(in_order(given, [*steps, *last], subject)) if axes_of(given) else cells

    def _chain(self, shares: Floats) -> Any:
        """I less the discounted transitions between states under a policy."""
        from scipy.sparse import csr_array, eye_array

        count, choices = self._shape
        mixing = csr_array((shares.ravel(), np.arange(shares.size), np.arange(count + 1) * choices))
        return (eye_array(count) - self._discount * (mixing @ self._rows)).tocsr()

    def _worths(self, shares: Floats) -> Floats:
        if self._horizon is not None:
            self._core.induction(self._discount, shares, worths := self._room())
            return worths
        earned = sparse.System((shares * self._expected).sum(axis=1))
        [values] = sparse.solve(self._chain(shares), earned)
        later: Floats = (self._rows @ values).reshape(self._shape)
        return self._expected + self._discount * later

    def _visits(self, shares: Floats) -> Floats:
        """The discounted time spent in each state."""
        if self._horizon is None:
            return sparse.solve(self._chain(shares), sparse.System(self._initial, transposed=True))[
                0
            ]
        visits = [self._initial]
        for step in shares[:-1]:
            visits.append(self._discount * (visits[-1][:, None] * step).ravel() @ self._rows)
        return np.array(visits)

    def _valuation(self, shares: Floats, worths: Floats) -> Valuation:
        values = (shares * worths).sum(axis=-1)
        policy = labelled(shares.argmax(axis=-1), state_array(self._action))
        return Valuation(policy, values, worths, float(self._initial @ np.atleast_2d(values)[0]))

    def _arguments(self) -> dict[str, Any]:
        names = "transition", "reward", "discount", "horizon", "initial", "states", "actions"
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        count, choices = self._shape
        ending = "" if self._horizon is None else f" for {self._horizon:,} steps"
        discount = f"discounted by {self._discount:g}{ending}"
        return f"<MDP of {count:,} states and {choices:,} actions, {discount}>"


def timing(discount: float, horizon: int | None) -> tuple[float, int | None]:
    """A discount and a horizon that keep a return finite."""
    if not 0 <= float(shaped(finite(discount, "discount"), "discount", ())) <= 1:
        raise ModelError(f"discount must be from 0 to 1; got {discount!r}")
    if discount == 1 and horizon is None:
        raise ModelError(
            "a return may be infinite unless there is a discount= below 1, or a horizon="
        )
    return float(discount), None if horizon is None else whole("horizon", horizon)


def _by_labels(
    transition: Any, states: Iterable[Label] | None, actions: Iterable[Label] | None
) -> tuple[Any, Iterable[Label] | None, Iterable[Label] | None]:
    """`transition` in the order of the states and actions, which a factor may give."""
    if len(shape := finite(transition, "transition").shape) != 3:
        return transition, states, actions
    own = labels_along(transition, _AXES) if has_labels(transition) else [None, None]
    state = Variable("state", (own[0] or range(shape[0])) if states is None else states)
    action = Variable("action", (own[1] or range(shape[1])) if actions is None else actions)
    ordered = in_order(transition, [state, action, state], "transition", _AXES)
    return ordered, state.states, action.states


def _evenness(rewards: NDArray[Any]) -> float:
    """Below 1 where a few huge rewards would let a relative tolerance swamp the ordinary ones."""
    sizes = np.abs(rewards[rewards != 0])
    some = np.sort(sizes[:: 1 + len(sizes) // 1000])
    return min(1.0, float(100 * some[len(some) // 10] / sizes.max())) if len(some) else 1.0


def _softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def _advantages(shares: Floats, worths: Floats) -> Floats:
    gains: Floats = worths - (shares * worths).sum(axis=-1, keepdims=True)
    return gains
