"""Dynamic Bayesian networks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from bayesuvius._core import temporal as core
from bayesuvius._runtime import require_memory, room, warn
from bayesuvius.arrays import Floats, frozen
from bayesuvius.by_value import ByValue
from bayesuvius.data import Coded, new_frame
from bayesuvius.errors import (
    ConvergenceWarning,
    DataError,
    ImpossibleEvidence,
    ModelError,
    TooLarge,
)
from bayesuvius.evidence import Evidence
from bayesuvius.factor import of
from bayesuvius.inference import Marginals
from bayesuvius.inference.columns import Errors
from bayesuvius.inference.findings import Codebook, items_of
from bayesuvius.labels import Label, Name, Names, is_missing, listing, several
from bayesuvius.learning.iteration import Step
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Node
from bayesuvius.options import generator, next_seed, not_negative, whole
from bayesuvius.temporal import sequences
from bayesuvius.temporal.fitting import climb
from bayesuvius.temporal.parameters import normalized
from bayesuvius.temporal.slices import Slices
from bayesuvius.temporal.timeline import Timeline
from bayesuvius.variable import Variable

_FEWEST_PARTICLES = 10


@dataclass(frozen=True, eq=False)
class ParticleDiagnostics:
    """How a particle filter fared."""

    particles: int
    effective_particles: Floats
    """At each row, how many equally weighted particles the filter was worth."""


class Beliefs(dict[Name, Any]):
    """A frame for each target, with a row for each step and a column for each state."""

    log_likelihood: float
    """ln P(all the data)."""
    diagnostics: ParticleDiagnostics | None = None
    """How an approximate method fared. An exact answer has none."""


class DynamicNet(ByValue):
    """A network that repeats in time, from the nodes of its `first` and `transition` slices.

    In a transition node, the parent `("rain", -1)` is one step back, and `"rain"` is in the same
    step. A variable that only one slice has follows that node throughout. With longer lags it
    follows its first node until all its parents exist, unless it also has a transition node with
    shorter lags for those steps.

    Data is a frame with a row for each step, or a list of evidence dicts. `sequence=` names a
    column that tells sequences apart, and `time=` one that orders their rows.
    """

    def __init__(self, first: Iterable[Node], transition: Iterable[Node]) -> None:
        self._slices = slices = Slices(first, transition)
        self._codebook = Codebook(list(slices.variables.values()))
        self._sizes = [len(variable.states) for variable in slices.variables.values()]
        self._core = core.DynamicNet(self._sizes, slices.tables(), slices.stages)

    @property
    def first(self) -> tuple[Node, ...]:
        """The nodes of the first slice."""
        return tuple(family.node for family in self._slices.families[: self._slices.first_count])

    @property
    def transition(self) -> tuple[Node, ...]:
        """The nodes of the later slices."""
        return tuple(family.node for family in self._slices.families[self._slices.first_count :])

    @property
    def variables(self) -> tuple[Name, ...]:
        """The names of one slice's variables."""
        return tuple(self._slices.variables)

    def states(self, name: Name) -> tuple[Label, ...]:
        """A variable's labels."""
        return self._codebook.variables[self._codebook.number(name)].states

    def unroll(self, steps: int) -> BayesNet:
        """The ordinary network of that many steps, whose variables are `(name, step)`."""
        slices, count = self._slices, whole("steps", steps)
        values = [family.node.values for family in slices.families]
        require_memory("the unrolled network", count * sum(1000 + v.nbytes for v in values))
        stages = (slices.stages[min(step, len(slices.stages) - 1)] for step in range(count))
        return BayesNet(
            slices.table(number, values[number], step)
            for step, stage in enumerate(stages)
            for number in stage
        )

    def filter(
        self,
        data: Any,
        targets: Names = None,
        *,
        sequence: Name | None = None,
        time: Name | None = None,
        method: str = "exact",
        errors: Errors = "raise",
        progress: bool = True,
        **options: Any,
    ) -> Beliefs:
        """The targets' distributions at each row, given the data so far. By default, of all.

        `method="particle"` approximates, with the options `particles` and `seed`.
        """
        query = _Query(self, Timeline(data, sequence, time), errors, progress=progress)
        return query.beliefs("filter", targets, method, options)

    def smooth(
        self,
        data: Any,
        targets: Names = None,
        *,
        sequence: Name | None = None,
        time: Name | None = None,
        errors: Errors = "raise",
        progress: bool = True,
    ) -> Beliefs:
        """The targets' distributions at each row, given the whole of its sequence."""
        query = _Query(self, Timeline(data, sequence, time), errors, progress=progress)
        return query.beliefs("smooth", targets, "exact", {})

    def forecast(
        self,
        data: Any,
        steps: int,
        targets: Names = None,
        *,
        sequence: Name | None = None,
        time: Name | None = None,
        method: str = "exact",
        errors: Errors = "raise",
        progress: bool = True,
        **options: Any,
    ) -> Beliefs:
        """As `filter`, with a row for each of the next `steps` steps of each sequence in turn."""
        timeline = Timeline(data, sequence, time, whole("steps", steps))
        return _Query(self, timeline, errors, progress=progress).beliefs(
            "filter", targets, method, options
        )

    def best_path(
        self,
        data: Any,
        *,
        sequence: Name | None = None,
        time: Name | None = None,
        errors: Errors = "raise",
        progress: bool = True,
    ) -> Any:
        """The likeliest joint states of all variables at all steps, as a frame of the same rows."""
        timeline = Timeline(data, sequence, time)
        out = room("the path", timeline.steps, len(self._sizes))
        _Query(self, timeline, errors, progress=progress).answer("path", [], out)
        columns = zip(
            self._codebook.variables, out[timeline.places].T.astype(np.int32), strict=True
        )
        return timeline.frame.like({v.name: Coded(codes, v.states) for v, codes in columns})

    def log_likelihood(
        self,
        data: Any,
        *,
        sequence: Name | None = None,
        time: Name | None = None,
        errors: Errors = "raise",
        progress: bool = True,
    ) -> float:
        """ln P(all the data), which is -inf if it is impossible."""
        query = _Query(self, Timeline(data, sequence, time), errors, progress=progress)
        try:
            return query.answer("filter", [], None)[0]
        except ImpossibleEvidence:
            return -np.inf

    def stream(self, targets: Names = None) -> DynamicStream:
        """A filter that takes one step's evidence at a time."""
        return DynamicStream(self, targets)

    def sample(self, steps: int, *, seed: int | None = None) -> Any:
        """One sequence, as a frame of categoricals."""
        count, everything = whole("steps", steps), self._targets(None)
        out, columns = room("the sample", count, sum(self._sizes)), [None] * len(everything)
        # With nothing seen, a lone particle is a forward sample.
        question = everything, (1, next_seed(generator(seed)))
        self._core.particle_filter(
            question, columns, np.array([count]), [out, np.empty(count)], True
        )
        parts = self._parts(everything, out)
        return new_frame({v.name: Coded(cells.argmax(axis=1), v.states) for v, cells in parts})

    def fit(
        self,
        data: Any,
        *,
        sequence: Name | None = None,
        time: Name | None = None,
        prior: float | None = 1.0,
        max_iterations: int = 1000,
        tolerance: float = 1e-7,
        errors: Errors = "raise",
        progress: bool = True,
    ) -> DynamicNet:
        """The same structure with new tables, by EM from these. Variables may be hidden.

        `prior` is a count spread evenly over each table; `None` gives maximum likelihood.
        """
        strength = 0.0 if prior is None else not_negative("prior", prior)
        query = _Query(self, Timeline(data, sequence, time), errors, progress=False)

        def improve(model: DynamicNet) -> Step[DynamicNet]:
            query.model, slices, nodes = model, model._slices, list[Node]()
            (total, counts), log_prior = query.answer("count", [], None), 0.0
            for number, (node, _) in enumerate(slices.families):
                old, (own, counts) = node.values, np.split(counts, [node.values.size])
                if pseudocount := strength / old.size:
                    log_prior += pseudocount * float(np.log(old.clip(1e-300)).sum())
                new = normalized(own.reshape(old.shape) + pseudocount, old)
                nodes.append(slices.table(number, frozen(new)))
            improved = DynamicNet(nodes[: slices.first_count], nodes[slices.first_count :])
            return Step(total, improved, log_prior)

        return climb(
            [self],
            improve,
            observations=query.timeline.steps,
            max_iterations=max_iterations,
            tolerance=tolerance,
            progress=progress,
        )

    @classmethod
    def learn(cls, data: Any, **options: Any) -> DynamicNet:
        """Structure and tables from a frame. `temporal.dynamic_learning.learn` has the options."""
        from bayesuvius.temporal.dynamic_learning import learn

        return cls(*learn(data, **options))

    def _targets(self, targets: Names) -> list[int]:
        names = self.variables if targets is None else several(targets, self._codebook.numbers)
        return list(dict.fromkeys(map(self._codebook.number, names)))

    def _parts(self, targets: Sequence[int], out: Floats) -> Iterator[tuple[Variable, Floats]]:
        """Each target with its cells, from marginals that lie side by side."""
        for target, end in zip(targets, accumulate(self._sizes[t] for t in targets), strict=True):
            yield self._codebook.variables[target], out[..., end - self._sizes[target] : end]

    def _arguments(self) -> dict[str, Any]:
        return {"first": self.first, "transition": self.transition}

    def __eq__(self, other: object) -> bool:
        """Whether the slices have the same nodes, in whatever order."""
        if not isinstance(other, DynamicNet):
            return NotImplemented
        return (set(self.first), set(self.transition)) == (set(other.first), set(other.transition))

    def __hash__(self) -> int:
        return hash(frozenset(self._codebook.variables))

    def __repr__(self) -> str:
        return (
            f"<DynamicNet of {len(self._sizes):,} variables a step: {listing(self.variables, 8)}>"
        )


class _Query:
    """A model and the data for it."""

    def __init__(
        self, model: DynamicNet, timeline: Timeline, errors: Errors, *, progress: bool
    ) -> None:
        self.model, self.timeline, self.progress = model, timeline, progress
        self.columns = timeline.columns(model._slices.variables, errors)

    def answer(self, question: str, targets: list[int], out: Floats | None) -> tuple[float, Floats]:
        """The log-likelihood of all the sequences, and any counts."""
        engine, layout = self.model._core, self.timeline.layout
        try:
            totals, counts = engine.answer(
                (question, targets), self.columns, layout.ends, out, self.progress
            )
        except TooLarge as error:
            advice = "observe more, or approximate with filter(method='particle')"
            raise TooLarge("the exact answer", error.needed, error.limit, advice) from None
        if totals.min() == -np.inf:
            span = layout.spans()[int(totals.argmin())]
            columns = [None if column is None else column[span] for column in self.columns]
            step = engine.resume([], columns, (0, span.stop - span.start), np.empty(0), None)[1]
            raise ImpossibleEvidence(
                f"{self.timeline.describe(span.start + step)}: {sequences.impossible(step)}"
            )
        return float(totals.sum()), counts

    def beliefs(
        self, question: str, targets: Names, method: str, options: dict[str, Any]
    ) -> Beliefs:
        """The targets' marginals at the rows, or at the steps ahead if there are any."""
        model, timeline, beliefs = self.model, self.timeline, Beliefs()
        numbers, rows = model._targets(targets), timeline.places
        if timeline.ahead:
            rows = (timeline.layout.ends[:, None] + np.arange(-timeline.ahead, 0)).ravel()
        width = sum(model._sizes[number] for number in numbers)
        out = room(
            "the beliefs", timeline.steps, width, advice="ask for fewer targets, or use stream()"
        )
        if method == "exact" and not options:
            beliefs.log_likelihood, _ = self.answer(question, numbers, out)
        elif method == "particle" and options.keys() <= {"particles", "seed"}:
            particles = whole("particles", options.get("particles", 10_000))
            beliefs.log_likelihood, effective = self._particles(
                numbers, particles, options.get("seed"), out
            )
            beliefs.diagnostics = ParticleDiagnostics(particles, effective[rows])
        else:
            raise ModelError(
                "the methods are 'exact', with no options, and 'particle', with particles= and "
                f"seed=; got {listing([method, *options])}"
            )
        for variable, cells in model._parts(numbers, out[rows]):
            if timeline.ahead:
                beliefs[variable.name] = timeline.fresh(
                    dict(zip(variable.states, cells.T, strict=True))
                )
            else:
                beliefs[variable.name] = timeline.frame.matrix(variable.states, cells.T)
        return beliefs

    def _particles(
        self, targets: list[int], particles: int, seed: int | None, out: Floats
    ) -> tuple[float, Floats]:
        effective, ends = np.zeros(len(out)), self.timeline.layout.ends
        question = targets, (particles, next_seed(generator(seed)))
        totals = self.model._core.particle_filter(
            question, self.columns, ends, [out, effective], self.progress
        )
        if (least := effective.min(initial=particles)) < min(_FEWEST_PARTICLES, particles / 2):
            place = f"step {self.timeline.layout.steps[effective.argmin()]}"
            if least == 0:
                raise DataError(
                    f"no particle explains {place}, "
                    f"{self.timeline.describe(int(effective.argmin()))}: "
                    "it is impossible, or needs more particles"
                )
            warn(f"only {least:.1f} particles count at {place}; use more", ConvergenceWarning)
        return float(totals.sum()), effective


class DynamicStream:
    """A dynamic network's filter, one step at a time and in constant memory."""

    def __init__(self, model: DynamicNet, targets: Names = None) -> None:
        self.model = model
        self.steps = 0
        """How many steps have been taken in."""
        self.log_likelihood = 0.0
        """ln P(their evidence)."""
        self._targets = model._targets(targets)
        # What was seen at the steps that can still be read, and ln of the joint of the rest.
        self._recent, self._message = np.empty((len(model._sizes), 0), dtype=np.int32), np.empty(0)

    def update(self, evidence: Evidence = None) -> Marginals:
        """Take in the next step's states, and return the targets' distributions.

        After an error, the stream is as it was before the call.
        """
        codebook, seen = self.model._codebook, np.full((len(self._recent), 1), -1, dtype=np.int32)
        for name, label in items_of({} if evidence is None else evidence, "evidence"):
            variable = codebook.variables[number := codebook.number(name)]
            seen[number] = variable.gap if is_missing(label) else variable.position(label)
        window, (log_likelihood, message), [marginals] = self._advance(seen)
        self._recent = window[:, max(0, window.shape[1] + 1 - len(self.model._slices.stages)) :]
        self._message = message
        self.steps += 1
        self.log_likelihood += log_likelihood
        return marginals

    def forecast(self, steps: int) -> list[Marginals]:
        """The targets' distributions at each of the next `steps` steps."""
        return self._advance(
            np.full((len(self._recent), whole("steps", steps, 0)), -1, dtype=np.int32)
        )[2]

    def _advance(
        self, seen: sequences.Codes
    ) -> tuple[sequences.Codes, tuple[float, Floats], list[Marginals]]:
        model, window = self.model, np.ascontiguousarray(np.hstack([self._recent, seen]))
        out = room("the beliefs", seen.shape[1], sum(model._sizes[t] for t in self._targets))
        steps = self._recent.shape[1], window.shape[1]
        log_likelihood, end, message = model._core.resume(
            self._targets, list(window), steps, self._message, out
        )
        if end < steps[1]:
            raise sequences.impossible(self.steps)
        marginals = [
            Marginals(
                (v.name, of({v.name: v}, cells)) for v, cells in model._parts(self._targets, row)
            )
            for row in frozen(out)
        ]
        return window, (log_likelihood, message), marginals
