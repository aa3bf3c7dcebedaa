"""Hidden Markov models."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesuvius._core import temporal as core
from bayesuvius._runtime import require_memory, room, warn
from bayesuvius.arrays import Floats, shaped
from bayesuvius.by_value import ByValue
from bayesuvius.errors import ConvergenceWarning, DataError, ModelError
from bayesuvius.labels import Label, listing, several
from bayesuvius.learning.iteration import Step
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Table
from bayesuvius.nodes.table import distributions
from bayesuvius.options import generator, next_seed, one_of, whole
from bayesuvius.temporal import emissions, sequences, sparse
from bayesuvius.temporal.emissions import Categorical, Emission, Gaussian, Given, Poisson
from bayesuvius.temporal.fitting import climb
from bayesuvius.temporal.markov import between_states, labels_in, starting
from bayesuvius.temporal.parameters import normalized
from bayesuvius.temporal.sequences import Layout, columns_of_any
from bayesuvius.variable import labelled, state_array, variable_of

_KINDS = ("categorical", "gaussian", "diagonal", "poisson")


class Sample(NamedTuple):
    """A draw from an HMM."""

    states: NDArray[Any]
    observations: NDArray[Any]


class HMM(ByValue):
    """A hidden Markov model. `transition` is indexed `[from, to]`.

    `emission` is a states by symbols table, or a `Categorical`, `Gaussian` or `Poisson`. With
    `None`, the observations are your own log-likelihoods, a row for each step. Series, frames and
    factors are read by their labels, and those of `transition` are the default `states`.

    Every query takes one sequence, or a list of sequences of any lengths, for which it gives a
    list. `None` and NaN are missing observations.
    """

    def __init__(
        self,
        initial: Any,
        transition: ArrayLike,
        emission: Emission | ArrayLike | None = None,
        *,
        states: Iterable[Label] | None = None,
    ) -> None:
        transition, states = between_states(transition, states)
        self._transition = distributions(transition, "transition", 2)
        count = len(self._transition)
        shaped(self._transition, "transition", (count, count))
        self._variable = variable_of("state", states, count)
        self._labels = state_array(self._variable)
        self._initial = starting(initial, self._variable)
        if emission is None:
            emission = Given(self._variable)
        self._emission = emission if isinstance(emission, Emission) else Categorical(emission)
        if len(self._emission) != count:
            raise ModelError(
                f"the emission is for {len(self._emission):,} states, and transition for {count:,}"
            )
        self._emission = self._emission._over(self._variable)
        table = self._emission.probabilities if isinstance(self._emission, Categorical) else None
        self._core = core.Hmm(
            self._initial, self._transition, np.empty(0) if table is None else table
        )

    @property
    def states(self) -> tuple[Label, ...]:
        """The hidden states' labels, by default 0, 1, 2 and so on."""
        return self._variable.states

    @property
    def initial(self) -> Floats:
        """The distribution of the first step's state, before its observation."""
        return self._initial

    @property
    def transition(self) -> Floats:
        """The matrix, indexed `[from, to]`."""
        return self._transition

    @property
    def emission(self) -> Emission | None:
        """The distribution of an observation in each state."""
        return None if isinstance(self._emission, Given) else self._emission

    def log_likelihood(self, observations: Any, *, progress: bool = True) -> Any:
        """ln P(observations), which is -inf if they are impossible; for a list, an array."""
        seen, layout = self._read(observations)
        outputs = None, None
        return layout.totals(
            self._core.answer("filter", self._weigh(seen), layout.ends, outputs, progress)
        )

    def filter(self, observations: Any, *, progress: bool = True) -> Any:
        """A steps by states array: each state's probability, given the observations so far."""
        return self._beliefs("filter", observations, progress=progress)

    def smooth(self, observations: Any, *, progress: bool = True) -> Any:
        """A steps by states array: each state's probability, given all the observations."""
        return self._beliefs("smooth", observations, progress=progress)

    def pairwise(self, observations: Any, *, progress: bool = True) -> Any:
        """The posterior of each step's state and the next one's, indexed `[step, from, to]`."""
        seen, layout = self._read(observations)
        count = len(self._initial)
        pairs = room("the pairwise posteriors", len(seen), count, count)
        self._answer("pairs", seen, layout, (self._room(seen), pairs), progress=progress)
        return layout.each(lambda steps: pairs[steps][:-1])

    def viterbi(self, observations: Any, *, progress: bool = True) -> Any:
        """The likeliest sequence of states, as an array of their labels."""
        seen, layout = self._read(observations)
        path = np.empty(len(seen))
        self._answer("viterbi", seen, layout, (path, None), progress=progress)
        return layout.split(labelled(path.view(np.int64), self._labels))

    def viterbi_log_prob(self, observations: Any, *, progress: bool = True) -> Any:
        """ln P(the likeliest sequence of states, and the observations)."""
        seen, layout = self._read(observations)
        outputs = np.empty(len(seen)), None
        return layout.totals(self._answer("viterbi", seen, layout, outputs, progress=progress))

    def sample_paths(
        self, observations: Any, count: int, *, seed: int | None = None, progress: bool = True
    ) -> Any:
        """Sequences of states drawn from the posterior, one in each of `count` rows."""
        seen, layout = self._read(observations)
        weighed, source, draws = self._weigh(seen), generator(seed), whole("count", count, 0)
        require_memory("the paths", 12 * draws * len(seen))
        paths, totals = [], []
        for steps in layout.spans():
            paths.append(np.empty((draws, steps.stop - steps.start), dtype=np.int32))
            totals.append(
                self._core.draw_paths(weighed[steps], next_seed(source), paths[-1], progress)
            )
        self._require_possible(np.array(totals), weighed, layout)
        found = [labelled(path, self._labels) for path in paths]
        return found if layout.many else found[0]

    def forecast(self, observations: Any, steps: int, *, progress: bool = True) -> Any:
        """The state's distribution at each of the next `steps` steps."""
        found = self.filter(observations, progress=progress)
        ahead = [
            self._ahead(beliefs[-1] if len(beliefs) else None, steps)
            for beliefs in (found if isinstance(found, list) else [found])
        ]
        return ahead if isinstance(found, list) else ahead[0]

    def forecast_observations(self, observations: Any, steps: int, *, progress: bool = True) -> Any:
        """At each of the next `steps` steps, each symbol's probability or the mean observation."""
        found, expected = (
            self.forecast(observations, steps, progress=progress),
            self._emission.expected,
        )
        return list(map(expected, found)) if isinstance(found, list) else expected(found)

    def stream(self) -> HMMStream:
        """A filter that takes one observation at a time."""
        return HMMStream(self)

    def sample(self, steps: int, *, seed: int | None = None) -> Sample:
        """A sequence of `states`, and its `observations`."""
        source = generator(seed)
        path = sparse.walk(self._transition, self._initial, steps, source)
        return Sample(labelled(path, self._labels), self._emission.draw(path, source))

    def unroll(self, steps: int) -> BayesNet:
        """The network of `("state", t)` and, for a categorical emission, `("observation", t)`."""
        nodes, emission = [], self._emission
        for step in range(whole("steps", steps)):
            table, parents = (
                (self._transition, [("state", step - 1)]) if step else (self._initial, [])
            )
            nodes.append(Table(("state", step), self.states, table, parents))
            if isinstance(emission, Categorical):
                given = emission.symbols, emission.probabilities, [("state", step)]
                nodes.append(Table(("observation", step), *given))
        return BayesNet(nodes)

    def fit(
        self,
        sequences: Any,
        *,
        restarts: int = 0,
        fixed: Iterable[str] = (),
        max_iterations: int = 1000,
        tolerance: float = 1e-8,
        seed: int | None = 0,
        progress: bool = True,
    ) -> HMM:
        """A new model, by Baum-Welch from this one and from `restarts` random ones.

        `fixed` names what to keep: `"initial"`, `"transition"` or `"emission"`. Zeros
        stay zeros, and a state that is never visited keeps its rows. A run ends when an iteration
        gains no more than `tolerance` for each step of the data.
        """
        seen, layout = self._read(sequences)
        layout.refuse_rows(sequences)
        kept, source = set(map(str, several(fixed or (), ()))), generator(seed)
        if unknown := kept - {"initial", "transition", "emission"}:
            raise ModelError(
                f"fixed= takes 'initial', 'transition' and 'emission', not {listing(unknown)}"
            )
        if not len(seen):
            raise DataError("the sequences have no steps")
        weights, firsts = self._room(seen), np.unique(layout.starts[layout.starts < len(seen)])

        def improve(model: HMM) -> Step[HMM]:
            pairs = np.empty_like(model._transition)
            total = model._answer("count", seen, layout, (weights, pairs), progress=False).sum()
            improved = self._with(
                kept,
                initial=normalized(weights[firsts].sum(axis=0), model._initial),
                transition=normalized(pairs, model._transition),
                emission=model._emission.refit(seen, weights),
            )
            return Step(float(total), improved)

        starts = [
            self._scattered(kept, seen, source) for _ in range(whole("restarts", restarts, 0))
        ]
        best = climb(
            [self, *starts],
            improve,
            observations=len(seen),
            max_iterations=max_iterations,
            tolerance=tolerance,
            progress=progress,
            is_sound=lambda model: "emission" in kept or not model._emission.is_degenerate(seen),
        )
        if "emission" not in kept and best._emission.is_degenerate(seen):
            warn(
                "a state has closed in on a few equal observations, and its variance was held at "
                f"{emissions.LEAST_VARIANCE:g} of the data's; try fewer states or more restarts",
                ConvergenceWarning,
            )
        if isinstance(own := best._emission, Gaussian | Poisson) and own.axes > 1:
            names = self._emission._components or columns_of_any(sequences, layout)
            best._emission = type(own)(**own._arguments(), components=names)
        return best

    @classmethod
    def learn(
        cls,
        data: Any,
        states: int | Iterable[Label],
        *,
        emission: str = "categorical",
        restarts: int = 9,
        seed: int | None = 0,
        **options: Any,
    ) -> HMM:
        """A model with that many states, or those labels, fitted from random starts alone.

        `emission` is `"categorical"`, `"poisson"`, `"gaussian"` or, for a Gaussian with
        independent components, `"diagonal"`. With numbers, a two-dimensional array or a frame is
        one sequence of vectors, and a list of arrays is several sequences. `fit` has the options.
        """
        labels = (
            list(states)
            if isinstance(states, Iterable)
            else range(whole("states", states, 1, 2**16))
        )
        count = whole("the number of states", len(labels))
        emission = one_of("emission", emission, _KINDS)
        like: Emission
        if emission == "categorical":
            symbols = labels_in(data, many=sequences.are_many(data, 1))
            like = Categorical(np.full((count, len(symbols)), 1 / len(symbols)), symbols=symbols)
        else:
            shape = (count, *_vector_shape(data))
            full = emission == "gaussian" and len(shape) == 2
            variances = np.tile(np.eye(shape[1]), (count, 1, 1)) if full else np.ones(shape)
            like = (
                Poisson(np.ones(shape))
                if emission == "poisson"
                else Gaussian(np.ones(shape), variances)
            )
        blank, source = (
            cls(None, np.full((count, count), 1 / count), like, states=labels),
            generator(seed),
        )
        start = blank._scattered(set(), blank._read(data)[0], source)
        return start.fit(data, restarts=restarts, seed=next_seed(source), **options)

    def _scattered(self, kept: set[str], seen: NDArray[Any], source: np.random.Generator) -> HMM:
        """A random model with the same zeros. Half of them tend to stay in their states."""
        allowed, count = self._transition > 0, len(self._initial)
        counts = 0.5 + source.random(allowed.shape) + count * np.eye(count) * source.integers(2)
        return self._with(
            kept,
            initial=normalized((self._initial > 0).astype(np.float64), self._initial),
            transition=normalized(counts * allowed, self._transition),
            emission=emissions.scattered(self._emission, seen, source),
        )

    def _with(self, kept: set[str], **parts: Any) -> HMM:
        return HMM(**self._arguments() | {name: parts[name] for name in parts.keys() - kept})

    def _read(self, observations: Any) -> tuple[NDArray[Any], Layout]:
        many = sequences.are_many(observations, self._emission.axes)
        by_label = isinstance(self._emission, Given)
        return sequences.gather(observations, self._emission.read, many=many, by_label=by_label)

    def _weigh(self, seen: NDArray[Any]) -> NDArray[Any]:
        """What the core takes: symbols, or else log-likelihoods."""
        if isinstance(self._emission, Categorical):
            return seen
        return np.require(self._emission.log_likelihoods(seen), np.float64, ["C", "A"])

    def _room(self, seen: NDArray[Any]) -> Floats:
        return room(
            "the states' probabilities", len(seen), len(self._initial), advice="use stream()"
        )

    def _beliefs(self, question: str, observations: Any, *, progress: bool) -> Any:
        seen, layout = self._read(observations)
        self._answer(question, seen, layout, (out := self._room(seen), None), progress=progress)
        return layout.split(out)

    def _answer(
        self,
        question: str,
        seen: NDArray[Any],
        layout: Layout,
        outputs: tuple[Floats, Floats | None],
        *,
        progress: bool,
    ) -> Floats:
        weighed = self._weigh(seen)
        totals = self._core.answer(question, weighed, layout.ends, outputs, progress)
        self._require_possible(totals, weighed, layout)
        return totals

    def _require_possible(self, totals: Floats, weighed: NDArray[Any], layout: Layout) -> None:
        layout.require_possible(
            totals, lambda span: self._core.log_filter(weighed[span], None, None)[1]
        )

    def _ahead(self, belief: Floats | None, steps: int) -> Floats:
        out = room("the forecast", whole("steps", steps, 0), len(self._initial))
        start = self._initial if belief is None else belief @ self._transition
        chain = core.Hmm(start, self._transition, np.empty(0))
        gaps = np.full(len(out), -1, dtype=np.int32)
        chain.answer("filter", gaps, np.array([len(out)]), (out, None), False)
        return out

    def _arguments(self) -> dict[str, Any]:
        return {
            "initial": self._initial,
            "transition": self._transition,
            "emission": self.emission,
            "states": self.states,
        }

    def __repr__(self) -> str:
        kind = "no" if self.emission is None else f"a {type(self._emission).__name__}"
        return f"<HMM of {len(self.states):,} states, with {kind} emission>"


def _vector_shape(data: Any) -> tuple[int, ...]:
    """The shape of one numeric observation, in one sequence or a list of them."""
    depth = sequences.depth(data)
    many = depth > 2 or (depth == 2 and isinstance(data, list | tuple))
    if (
        many
        and depth == 2
        and len({len(item) for item in data}) == 1
        and not hasattr(data[0], "shape")
    ):
        raise DataError(
            "a list of equally long lists could be one sequence of vectors or several sequences; "
            "give one two-dimensional array, or a list of arrays"
        )
    width = sequences.read_numbers(data[0] if many else data, None).shape[1]
    return (width,) if width > 1 else ()


class HMMStream:
    """An HMM's filter, one step at a time and in constant memory."""

    def __init__(self, model: HMM) -> None:
        self.model = model
        self.steps = 0
        """How many observations have been taken in."""
        self.log_likelihood = 0.0
        """ln P(those observations)."""
        # In logarithms, so that a state can become all but impossible and come back.
        self._log_belief: Floats | None = None

    def update(self, observation: Any = None) -> Floats:
        """Take in the next observation, or a gap, and return the state's distribution.

        After an error, the stream is as it was before the call.
        """
        model, out = self.model, np.empty(len(self.model.initial))
        weighed = model._weigh(model._emission.read([observation]))
        log_likelihood, possible = model._core.log_filter(weighed, self._log_belief, out)
        if not possible:
            raise sequences.impossible(self.steps)
        self._log_belief = out
        self.steps += 1
        self.log_likelihood += log_likelihood
        return np.exp(out)

    def forecast(self, steps: int) -> Floats:
        """The state's distribution at each of the next `steps` steps."""
        belief = None if self._log_belief is None else np.exp(self._log_belief)
        return self.model._ahead(belief, steps)
