"""Markov chains."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius._runtime import require_memory
from bayesuvius.arrays import Floats, finite, frozen, is_sparse, shaped
from bayesuvius.by_value import ByValue
from bayesuvius.data import Coded
from bayesuvius.data.axes import holds_labels, in_order, labels_along
from bayesuvius.data.vectors import in_sorted_order, read_column
from bayesuvius.errors import DataError, ModelError
from bayesuvius.factor import Factor, of
from bayesuvius.labels import Label, listing, several
from bayesuvius.nodes.table import distributions
from bayesuvius.options import generator, not_negative, whole
from bayesuvius.temporal import sparse
from bayesuvius.temporal.leaving import until_leaving, without_stays
from bayesuvius.temporal.powers import as_sparse, power
from bayesuvius.temporal.sequences import are_many, gather, read_symbols, refuse_steps
from bayesuvius.variable import Variable, labelled, state_array, variable_of

_ENDS = ("from", "to")


class MarkovChain(ByValue):
    """A chain from its transition matrix, dense or sparse, indexed `[from, to]`.

    `initial` is the first step's distribution, by default uniform. Arrays in results follow the
    order of `states`. Series, frames and factors are read by their labels, and those of
    `transition` are the default `states`.
    """

    def __init__(
        self, transition: Any, *, states: Iterable[Label] | None = None, initial: Any = None
    ) -> None:
        transition, states = between_states(transition, states)
        self._rows = sparse.stochastic_rows(transition, "transition")
        count = self._rows.shape[0]
        shaped(self._rows, "transition", (count, count))
        self._is_sparse = is_sparse(transition)
        self._variable = variable_of("state", states, count)
        self._initial = starting(initial, self._variable)

    @classmethod
    def fit(
        cls, sequences: Any, *, states: Iterable[Label] | None = None, prior: float = 0.0
    ) -> MarkovChain:
        """The chain that counts the transitions in one sequence or several, around any gaps.

        `prior` is added to every count. Without it, a state that is never left stays put. The
        matrix is sparse if there are over 1,000 states and no prior.
        """
        from scipy.sparse import coo_array, diags_array

        prior, many = not_negative("prior", prior), are_many(sequences, 1)
        variable = Variable("state", labels_in(sequences, many=many) if states is None else states)
        codes, layout = gather(sequences, lambda given: read_symbols(given, variable), many=many)
        layout.refuse_rows(sequences)
        count, known = len(variable.states), codes >= 0
        linked = known[:-1] & known[1:] & (layout.steps[1:] > 0)
        pairs = codes[:-1][linked], codes[1:][linked]
        counts = coo_array((np.ones(len(pairs[0])), pairs), shape=(count, count)).tocsr()
        if prior:
            require_memory("a transition matrix with a prior", 40 * count**2, "use prior=0")
            counts = counts.toarray() + prior
        else:
            counts += diags_array((counts.sum(axis=1) == 0).astype(float))
            counts = counts if count > 1000 else counts.toarray()
        firsts = np.bincount(codes[known & (layout.steps == 0)], minlength=count) + prior
        return cls(
            counts / counts.sum(axis=1)[:, None],
            states=variable.states,
            initial=firsts / firsts.sum() if firsts.any() else None,
        )

    @property
    def states(self) -> tuple[Label, ...]:
        """The labels."""
        return self._variable.states

    @property
    def transition(self) -> Any:
        """The matrix, read-only, and sparse if it was given so."""
        return self._rows if self._is_sparse else frozen(self._rows.toarray())

    @property
    def initial(self) -> Floats:
        """The first step's distribution."""
        return self._initial

    def sample(self, steps: int, *, start: Any = None, seed: int | None = None) -> NDArray[Any]:
        """A path of that many states. `start` is a state or a distribution."""
        path = sparse.walk(self._rows, self._start(start), steps, generator(seed))
        return labelled(path, state_array(self._variable))

    def log_likelihood(self, sequences: Any) -> Any:
        """ln P(sequence); for a list of sequences, an array."""

        def read(given: Any) -> NDArray[np.int32]:
            codes = read_symbols(given, self._variable)
            refuse_steps(codes < 0, "only an HMM can sum over gaps, and there is one")
            return codes

        codes, layout = gather(sequences, read, many=are_many(sequences, 1))
        chances, later = self._initial[codes], np.flatnonzero(layout.steps)
        if len(later):
            chances[later] = self._rows[codes[later - 1], codes[later]]
        with np.errstate(divide="ignore"):
            return layout.totals(np.array([np.log(chances[s]).sum() for s in layout.spans()]))

    def n_step(self, steps: int) -> Any:
        """The transition matrix over that many steps."""
        found = power(self.transition, whole("steps", steps, 0))
        return as_sparse(found) if self._is_sparse else found

    def distribution(self, steps: int, *, start: Any = None) -> Factor:
        """The state's distribution after that many steps. `start` is a state or a distribution."""
        count, belief = whole("steps", steps, 0), self._start(start)
        if count * (self._rows.nnz + 5000) > len(belief) ** 3 * count.bit_length() / 20:
            return self._factor(belief @ power(self.transition, count))
        backward = self._rows.T.tocsr()
        for _ in range(count):
            belief = backward @ belief
        return self._factor(belief)

    def stationary(self) -> Factor:
        """The distribution that a step leaves unchanged, if there is only one."""
        if (count := int(self._classes[1].sum())) > 1:
            raise ModelError(
                f"the chain has {count:,} closed classes, each with a stationary distribution of "
                "its own; use stationary_distributions()"
            )
        return self.stationary_distributions()[0]

    def stationary_distributions(self) -> list[Factor]:
        """One for each of the `closed_classes`. Every stationary distribution mixes these."""
        numbers, closed = self._classes
        require_memory("the stationary distributions", 8 * len(numbers) * int(closed.sum()))
        return [self._factor(self._balanced * (numbers == n)) for n in np.flatnonzero(closed)]

    def classes(self) -> list[tuple[Label, ...]]:
        """The sets of states that can all reach each other, in the order of their first states."""
        return [tuple(self.states[state] for state in members) for members in self._members]

    def closed_classes(self) -> list[tuple[Label, ...]]:
        """The classes that are never left. Their states are recurrent, and the others transient."""
        return [own for own, closed in zip(self.classes(), self._classes[1], strict=True) if closed]

    def is_irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return len(self._members) == 1

    def period(self, state: Label | None = None) -> int:
        """The greatest common divisor of a state's return times, or 0 if it cannot return.

        An irreducible chain needs no state.
        """
        from scipy.sparse import csgraph

        if state is None and not self.is_irreducible():
            raise ModelError("the chain has several classes, so period() needs a state")
        number = self._classes[0][0 if state is None else self._variable.position(state)]
        within = self._block(self._members[number])
        depths = csgraph.dijkstra(within, indices=0, unweighted=True).astype(np.int64)
        tails, heads = within.nonzero()
        return int(np.gcd.reduce(depths[tails] + 1 - depths[heads]))

    def is_reversible(self) -> bool:
        """Whether detailed balance holds in every stationary distribution."""
        flows = (self._rows * self._balanced[:, None]).tocsr()
        return bool((abs(flows - flows.T) - 1e-9 * (flows + flows.T)).max() <= 1e-300)

    def reversed(self) -> MarkovChain:
        """The stationary chain with time running backwards."""
        if not self._balanced.all():
            raise ModelError("a chain with states of no stationary probability cannot be reversed")
        flows = (self._rows * self._balanced[:, None]).T.tocsr()
        rows = flows / flows.sum(axis=1)[:, None]
        initial = self._balanced / self._balanced.sum()
        return MarkovChain(
            rows if self._is_sparse else rows.toarray(), states=self.states, initial=initial
        )

    def hitting_probabilities(self, targets: Any) -> Floats:
        """From each state, the chance of ever being in one of the targets."""
        hit = self._mask(targets)
        chances, unsure = hit.astype(float), np.flatnonzero(sparse.reaching(self._rows, hit) & ~hit)
        chances[unsure] = self._until_leaving(unsure, self._rows[unsure] @ chances)
        return chances.clip(0, 1)

    def hitting_times(self, targets: Any) -> Floats:
        """From each state, the mean steps to one of the targets: infinite if it may never come."""
        return self._times(self._mask(targets))

    def absorption_times(self) -> Floats:
        """From each state, the mean steps until the chain is in a closed class."""
        numbers, closed = self._classes
        return self._times(closed[numbers])

    def absorption_probabilities(self) -> Floats:
        """A row for each state: the chance of ending in each of the `closed_classes`."""
        numbers, closed = self._classes
        require_memory("the absorption probabilities", 24 * len(numbers) * int(closed.sum()))
        chances: Floats = (numbers[:, None] == np.flatnonzero(closed)).astype(float)
        transient = np.flatnonzero(~closed[numbers])
        chances[transient] = self._until_leaving(transient, self._rows[transient] @ chances)
        return chances.clip(0, 1)

    def _times(self, hit: NDArray[np.bool_]) -> Floats:
        stopped = (self._rows * ~hit[:, None]).tocsr()
        stopped.eliminate_zeros()
        lost = sparse.reaching(stopped, ~sparse.reaching(stopped, hit))
        times, sure = np.where(lost, np.inf, 0), np.flatnonzero(~lost & ~hit)
        times[sure] = self._until_leaving(sure, np.ones(len(sure)))
        return times

    def _until_leaving(
        self, states: NDArray[np.intp], gains: Floats, *, forward: bool = False
    ) -> Floats:
        """The expected total of a gain for each step spent among these states."""
        if not len(states):
            return gains
        rows, outside = self._rows[states], np.ones(len(self.states))
        outside[states] = 0
        return until_leaving(without_stays(rows[:, states]), rows @ outside, gains, forward=forward)

    @cached_property
    def _classes(self) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Each state's class, and whether each class is closed."""
        from scipy.sparse import csgraph

        count, found = csgraph.connected_components(self._rows, connection="strong")
        numbers = np.unique(found, return_index=True)[1].argsort().argsort()[found]
        tails, heads = (numbers[states] for states in self._rows.nonzero())
        return numbers, np.bincount(tails[tails != heads], minlength=count) == 0

    @cached_property
    def _members(self) -> list[NDArray[np.intp]]:
        numbers = self._classes[0]
        return np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1])

    @cached_property
    def _balanced(self) -> Floats:
        """The sum of the closed classes' stationary distributions."""
        total = np.zeros(len(self.states))
        for number in np.flatnonzero(self._classes[1]):
            members = self._members[number]
            if len(members) <= sparse.DENSE_UP_TO:
                weights = _state_reduction(self._block(members).toarray())
            else:
                weights = self._visits(members)
            total[members] = weights / weights.sum()
        return total

    def _visits(self, members: NDArray[np.intp]) -> Floats:
        """The visits to each state of a closed class between two visits to a likely one."""
        block, belief = self._block(members), np.ones(len(members))
        for _ in range(100):
            belief = (belief + belief @ block) / 2
        anchor = int(belief.argmax())
        others = np.delete(members, anchor)
        entering = np.delete(block[[anchor]].toarray()[0], anchor)
        visits = self._until_leaving(others, entering, forward=True)
        return np.insert(visits.clip(0), anchor, 1)

    def _block(self, states: NDArray[np.intp]) -> Any:
        return self._rows[states][:, states]

    def _mask(self, targets: Any) -> NDArray[np.bool_]:
        mask = np.zeros(len(self.states), dtype=bool)
        mask[list(map(self._variable.position, several(targets, self._variable.positions)))] = True
        return mask

    def _start(self, start: Any) -> Floats:
        return self._initial if start is None else starting(start, self._variable)

    def _factor(self, weights: Floats) -> Factor:
        return of({"state": self._variable}, frozen(weights / weights.sum()))

    def _arguments(self) -> dict[str, Any]:
        return {"transition": self.transition, "states": self.states, "initial": self._initial}

    def __repr__(self) -> str:
        return f"<MarkovChain of {len(self.states):,} states: {listing(self.states, 8)}>"


def between_states(
    transition: Any, states: Iterable[Label] | None
) -> tuple[Any, Iterable[Label] | None]:
    """A matrix with both axes in the order of the states, which by default are its labels."""
    rows, columns = labels_along(transition, _ENDS) if holds_labels(transition) else (None, None)
    if (labels := rows or columns) is None:
        return transition, states
    # Sorting one axis of a frame that pandas numbered leaves the other looking unlabelled.
    counted = set(labels) == set(range(len(labels)))
    default = labels if (rows and columns) or not counted else sorted(labels)  # type: ignore[type-var]
    variable = Variable("state", default if states is None else states)
    ordered = in_order(transition, [variable, variable], "transition", _ENDS)
    if not (rows and columns) and any(variable.match(s) != p for p, s in enumerate(default)):
        raise ModelError(
            f"transition has labels only on its {'rows' if rows else 'columns'}, and not in the "
            "order of the states, so the order of the other axis is unclear; label both"
        )
    return ordered, variable.states


def starting(given: Any, variable: Variable) -> Floats:
    """A first step's distribution, from an array, labelled numbers or a state; else uniform."""
    count = len(variable.states)
    if given is None:
        return frozen(np.full(count, 1 / count))
    if isinstance(given, Mapping) or (
        holds_labels(given) and np.ndim(given) == 1 and labels_along(given, ["state"])[0]
    ):
        weights = np.zeros(count)
        for label, weight in given.items():
            weights[variable.position(label)] += finite(weight, "initial")
        given = weights
    elif np.ndim(given) == 0 or (isinstance(given, tuple) and given in variable.positions):
        given = np.arange(count) == variable.position(given)
    return shaped(distributions(given, "initial", 1), "initial", (count,))


def labels_in(sequences: Any, *, many: bool) -> list[Label]:
    """The labels that occur, sorted; or a categorical's levels, in their order."""
    columns = [list(s) if isinstance(s, str) else s for s in (sequences if many else [sequences])]
    if len(columns) > 1 and all(isinstance(column, list | tuple) for column in columns):
        columns = [[label for column in columns for label in column]]
    found: dict[Label, None] = {}
    for column in columns:
        frame = read_column(column, "a sequence")
        ordered = frame.kind("a sequence") == "categorical"
        found |= dict.fromkeys(frame.coded("a sequence").labels)
    if not found:
        raise DataError("the sequences have no observations")
    labels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in found]
    return (
        labels if ordered else list(in_sorted_order(Coded(np.arange(len(labels)), labels)).labels)
    )


def _state_reduction(matrix: Floats) -> Floats:
    """Stationary weights with no subtraction, so that the least of them has all its digits
    (Grassmann, Taksar and Heyman, 1985)."""
    for last in range(len(matrix) - 1, 0, -1):
        matrix[:last, last] /= matrix[last, :last].sum()
        matrix[:last, :last] += np.outer(matrix[:last, last], matrix[last, :last])
    weights = np.ones(len(matrix))
    for state in range(1, len(matrix)):
        weights[state] = weights[:state] @ matrix[:state, state]
        weights[: state + 1] /= max(weights[state], 1)
    return weights
