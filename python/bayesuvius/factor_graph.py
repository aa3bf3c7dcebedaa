"""Undirected models."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from bayesuvius import _core
from bayesuvius.errors import ModelError
from bayesuvius.factor import Factor, Scope, with_states_of
from bayesuvius.graph import Graph
from bayesuvius.inference import Model
from bayesuvius.inference.findings import Codebook
from bayesuvius.labels import Label, listing
from bayesuvius.variable import Variable


class FactorGraph(Model):
    """The distribution in proportion to a product of factors. Repeats count each time.

    `states` declares variables ahead of the factors: it fixes their order, and one that is in no
    factor gets a factor of ones.
    """

    __slots__ = ("_factors", "_log_normalizer_known")

    def __init__(
        self, factors: Iterable[Factor], *, states: Mapping[Any, Iterable[Label]] | None = None
    ) -> None:
        if isinstance(factors, Factor) or not isinstance(factors, Iterable):
            raise ModelError("a factor graph needs a list of factors")
        if not isinstance(states, Mapping | None):
            raise ModelError("states= must be a dict from each variable's name to its states")
        declared = (Variable(name, labels) for name, labels in (states or {}).items())
        scope: Scope = {variable.name: variable for variable in declared}
        aligned = []
        for factor in factors:
            if not isinstance(factor, Factor):
                raise ModelError(f"a factor graph is a list of bv.Factor, not of {factor!r}")
            if _core.first_invalid(factor.values) is not None:
                raise ModelError(
                    f"the factor over {listing(factor.variables)} has overflowed; "
                    "give the graph its factors rather than their product"
                )
            aligned.append(with_states_of(scope, factor))
            scope.update(aligned[-1]._scope)
        used = {name for factor in aligned for name in factor._scope} if states else scope
        unused = [variable for name, variable in scope.items() if name not in used]
        aligned += [Factor({v.name: v.states}, np.ones(len(v.states))) for v in unused]
        self._factors = tuple(aligned)
        self._log_normalizer_known: float | None = None
        codebook = Codebook(list(scope.values()))
        scopes = [[codebook.numbers[name] for name in factor._scope] for factor in aligned]
        self._compile(codebook, scopes, [factor.values for factor in aligned], directed=False)

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The factors, with each variable's states in the order in which they first came."""
        return self._factors

    def _make_graph(self) -> Graph:
        pairs = [pair for factor in self._factors for pair in combinations(factor.variables, 2)]
        return Graph(nodes=list(self._names), undirected=pairs)

    def _log_normalizer(self, *, progress: bool) -> float:
        if self._log_normalizer_known is None:
            self._log_normalizer_known = self.log_partition(progress=progress)
        if self._log_normalizer_known == -math.inf:
            raise ModelError("the factors give every assignment a weight of zero")
        return self._log_normalizer_known

    def __eq__(self, other: object) -> bool:
        """Whether the factors are the same, in any order."""
        if not isinstance(other, FactorGraph):
            return NotImplemented
        return Counter(self._factors) == Counter(other._factors)

    __hash__ = Model.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        states = {variable.name: variable.states for variable in self._codebook.variables}
        return partial(FactorGraph, states=states), (self._factors,)

    def __repr__(self) -> str:
        counts = f"{len(self):,} variables and {len(self._factors):,} factors"
        return f"<FactorGraph of {counts}: {listing(self._names, 8)}>"
