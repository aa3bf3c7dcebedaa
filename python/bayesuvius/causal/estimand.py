"""A formula for an effect, and its value on a model or on data."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesuvius import display
from bayesuvius._runtime import require_memory, tracked
from bayesuvius.arrays import Floats, frozen
from bayesuvius.causal.evaluation import Evaluation
from bayesuvius.causal.formula import Algebra, Nodes, Product, free_in, terms_in
from bayesuvius.causal.notation import Latex, Text
from bayesuvius.causal.sources import ModelSource, RowSource, Source, source_of
from bayesuvius.errors import ModelError
from bayesuvius.evidence import Evidence
from bayesuvius.factor import Factor, Scope, of
from bayesuvius.graph import Graph
from bayesuvius.inference import Model
from bayesuvius.inference.findings import items_of
from bayesuvius.labels import Name, find, listing
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Table
from bayesuvius.options import between, generator, whole

# Past this many cells in one table, a model is asked for the formula's factorised equivalent.
_LARGE_TABLE = 1 << 14


@dataclass(frozen=True, eq=False, repr=False)
class Resampled:
    """An estimate, and its values under a bootstrap."""

    estimate: Factor
    draws: Floats
    """Indexed `[draw, ...]`, and then like the estimate."""

    @property
    def stderr(self) -> Factor:
        """Each cell's standard error."""
        return self._like(self.draws.std(axis=0, ddof=1))

    def interval(self, level: float = 0.95) -> tuple[Factor, Factor]:
        """The lower and upper ends of each cell's percentile interval."""
        level = between("level", level, 0, 1)
        lower, upper = np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return self._like(lower), self._like(upper)

    def _like(self, values: Floats) -> Factor:
        return of(self.estimate._scope, frozen(np.array(values, order="C")))

    def __repr__(self) -> str:
        columns = [factor.values.flat for factor in (self.estimate, *self.interval())]
        rows = [
            (
                *(key if len(self.estimate.variables) > 1 else [key]),
                *map(display.probability, cells),
            )
            for _, key, *cells in zip(
                range(display.MOST_ROWS), self.estimate, *columns, strict=False
            )
        ]
        heading = (*self.estimate.variables, "estimate", "2.5%", "97.5%")
        return display.aligned([heading, *rows], self.estimate.values.size - len(rows))


class Estimand:
    """A formula for P(outcome | do, given). `identify` and `transport` make these."""

    def __init__(
        self,
        graph: Graph,
        outcomes: list[int],
        treatments: list[int],
        conditions: list[int],
        formula: Product,
        method: str,
        factorised: Callable[[], Product] | None = None,
        *,
        transported: bool = False,
    ) -> None:
        self._names, self._formula, self._method = graph.nodes, formula, method
        self._outcomes, self._treatments, self._conditions = outcomes, treatments, conditions
        self._factorised, self._transported = factorised, transported

    @property
    def method(self) -> str:
        """One of "no effect", "adjustment", "front door", "ID", "IDC" and "transport"."""
        return self._method

    @property
    def variables(self) -> tuple[Name, ...]:
        """The variables that the formula mentions."""
        nodes = free_in(terms_in(self._formula))
        return tuple(self._names[node] for node in sorted(nodes))

    @property
    def experiments(self) -> tuple[tuple[Name, ...], ...]:
        """For each experiment that a transport formula needs, the variables that it randomises."""
        return tuple(tuple(self._names[node] for node in sorted(do)) for do in self._trials())

    def latex(self) -> str:
        """The equation in LaTeX, without dollar signs."""
        return self._written(Latex)

    def evaluate(
        self,
        source: Any,
        *,
        do: Evidence = None,
        given: Evidence = None,
        experiments: Any = None,
        **options: Any,
    ) -> Factor:
        """The distribution of the outcome, from a model, a factor of counts, or data.

        A treatment or condition that is given no value gets an axis, before the outcome's. A
        transport formula also needs `experiments`: a network for the other population, or data
        from each of `self.experiments`, in a list. `options` say how to read data, as in `bv.fit`.
        """
        scope, run, _ = self._prepare(source, do, given, experiments, options)
        return of(scope, run())

    def bootstrap(
        self,
        data: Any,
        draws: int = 1000,
        *,
        do: Evidence = None,
        given: Evidence = None,
        experiments: Any = None,
        seed: int | None = 0,
        progress: bool = True,
        **options: Any,
    ) -> Resampled:
        """`evaluate`, with its uncertainty.

        Rows are reweighted rather than redrawn (Rubin, 1981), so that no draw empties a stratum.
        """
        draws = whole("draws", draws, 2)
        scope, run, sources = self._prepare(data, do, given, experiments, options)
        if not (samples := [(own, own.counts) for own in sources if isinstance(own, RowSource)]):
            raise ModelError("a bootstrap needs rows of data; a model has no sampling error")
        estimate, rng = of(scope, run()), generator(seed)
        require_memory("the bootstrap", 16 * draws * estimate.values.size, "ask for fewer draws")
        values = np.empty((draws, *estimate.values.shape))
        for draw in tracked(range(draws), "bootstrap", progress=progress):
            for sample, counts in samples:
                # A fractional weight's draw can underflow.
                sample.counts = np.maximum(rng.standard_gamma(counts), counts * 1e-100)
            values[draw] = run()
        return Resampled(estimate, frozen(values))

    def _prepare(
        self, source: Any, do: Evidence, given: Evidence, experiments: Any, options: dict[str, Any]
    ) -> tuple[Scope, Callable[[], Floats], list[Source]]:
        names, asked = self._names, self._treatments + self._conditions + self._outcomes
        formula = self._formula_for(source)
        sources = self._sources(formula, source, experiments, options)
        evaluation, fixed = Evaluation(formula, names, asked, sources), {}
        for values, nodes, what in (
            (do, self._treatments, "do"),
            (given, self._conditions, "given"),
        ):
            numbers = {names[node]: node for node in nodes}
            for name, label in [] if values is None else items_of(values, what):
                node = find(name, numbers, f"the estimand's {what}=")
                fixed[node] = evaluation.variables[names[node]].position(label)
        axes = [node for node in asked if node not in fixed]
        variables = [evaluation.variables[names[node]] for node in axes]

        def run() -> Floats:
            # On data the independences that simplified the formula hold only roughly.
            table = evaluation.run(axes, fixed)
            totals = table.sum(tuple(range(-len(self._outcomes), 0)), keepdims=True)
            return frozen(np.array(table / totals, order="C"))

        return {variable.name: variable for variable in variables}, run, list(sources.values())

    def _formula_for(self, source: Any) -> Product:
        if self._factorised is None or not isinstance(source, Model):
            return self._formula

        sizes = {variable.name: len(variable.states) for variable in source._codebook.variables}

        def cells(formula: Product) -> float:
            """Those of the largest table, which has no end if the model lacks a variable."""
            names = ([self._names[node] for node in term.free] for term in terms_in(formula))
            return max(math.prod(float(sizes.get(n, math.inf)) for n in own) for own in names)

        if cells(self._formula) <= _LARGE_TABLE:
            return self._formula
        return min(self._formula, self._factorised(), key=cells)

    def _trials(self) -> list[Nodes]:
        return sorted({t.do for t in terms_in(self._formula) if t.do is not None}, key=sorted)

    def _sources(
        self, formula: Product, source: Any, experiments: Any, options: Mapping[str, Any]
    ) -> dict[Nodes | None, Source]:
        trials = self._trials()
        if isinstance(experiments, BayesNet):
            experiments = [experiments] * len(trials)
        elif not isinstance(experiments, list | tuple):
            experiments = [] if experiments is None else [experiments]
        if len(experiments) != len(trials):
            raise ModelError(
                f"experiments= needs a network, or data from {len(trials)} experiments"
                + (f", which randomise {listing(self.experiments)}" if trials else "")
            )
        needs: dict[Nodes | None, set[int]] = {}
        for term in terms_in(formula):
            needs.setdefault(term.do, set()).update(term.free)
        origins = {
            do: own
            for do, own in zip([None, *trials], [source, *experiments], strict=True)
            if do in needs
        }
        unmentioned = {*self._treatments, *self._conditions}.difference(*needs.values())
        needs[next(iter(origins))] |= unmentioned
        sources: dict[Nodes | None, Source] = {}
        reads = any(not isinstance(own, Model | Factor) for own in origins.values())
        for do, origin in origins.items():
            names = [self._names[node] for node in sorted(needs[do])]
            if do and isinstance(origin, BayesNet):
                trial = _randomised(origin, [self._names[node] for node in do])
                sources[do] = ModelSource(trial, names)
            else:
                is_model = isinstance(origin, Model | Factor)
                sources[do] = source_of(origin, names, {} if is_model and reads else options)
        return sources

    def _written(self, notation: type[Text]) -> str:
        effect = Algebra().term(self._outcomes, self._conditions, frozenset(self._treatments))
        writer = notation(self._names, self._treatments, transported=self._transported)
        return writer.equation(effect, self._formula)

    def __str__(self) -> str:
        return self._written(Text)

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, Estimand) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))


def _randomised(net: BayesNet, names: Sequence[Name]) -> BayesNet:
    states = {name: net.states(name) for name in names}
    return net.do({n: Table(n, own, np.full(len(own), 1 / len(own))) for n, own in states.items()})
