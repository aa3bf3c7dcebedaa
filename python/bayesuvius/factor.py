"""A table of non-negative numbers with labelled axes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bayesuvius import _core, display
from bayesuvius.arrays import Floats, aligned, frozen
from bayesuvius.data import Coded, new_frame
from bayesuvius.data.axes import over_states
from bayesuvius.errors import ModelError
from bayesuvius.files import Saveable
from bayesuvius.labels import Label, Name, Names, find, listing, several
from bayesuvius.variable import Variable

if TYPE_CHECKING:
    import pandas as pd

Scope: TypeAlias = dict[Name, Variable]

_ONE: tuple[Floats, Scope] = (frozen(np.ones(())), {})


class Factor(Saveable):
    """A non-negative number for each combination of some variables' states.

    `states` maps each variable to its labels, in the order of the axes of `values`. Factors are
    immutable. Arithmetic lines axes up by name, and states by label.
    """

    __slots__ = ("_scope", "_values")
    _scope: Scope
    _values: Floats

    # Makes `array * factor` defer to this class instead of dropping the labels.
    __array_ufunc__ = None

    def __init__(self, states: Mapping[Any, Iterable[Label]], values: ArrayLike) -> None:
        if not isinstance(states, Mapping):
            raise ModelError("a factor needs a dict from each variable's name to its states")
        variables = [Variable(name, labels) for name, labels in states.items()]
        self._scope = {variable.name: variable for variable in variables}
        subject = f"the factor over {listing(self._scope) or 'no variables'}"
        self._values = frozen(over_states(values, variables, f"the values of {subject}"))
        shape = tuple(len(variable.states) for variable in variables)
        if self._values.shape != shape:
            raise ModelError(f"{subject} has shape {self._values.shape}; its states need {shape}")
        if (cell := _core.first_invalid(self._values)) is not None:
            raise ModelError(
                f"{subject} is {self._values.flat[cell]} at {self._describe_cell(cell)}; "
                "values must be finite and not negative"
            )

    @property
    def values(self) -> Floats:
        """The numbers, as a read-only array with an axis for each variable."""
        return self._values

    @property
    def variables(self) -> tuple[Name, ...]:
        """The names, in the order of the axes."""
        return tuple(self._scope)

    def states(self, name: Name | None = None) -> tuple[Label, ...]:
        """A variable's labels. A factor over one variable needs no name."""
        if name is None and len(self._scope) == 1:
            [name] = self._scope
        return find(name, self._scope, "the factor").states

    def __getitem__(self, key: Any) -> float:
        """One cell, by a label, a tuple of labels in axis order, or a dict from names to labels."""
        if isinstance(key, Mapping):
            rest = self.reduce(key)
            if rest._scope:
                raise ModelError(f"a cell also needs a state for {listing(rest._scope)}")
            return float(rest._values)
        variables = self._scope.values()
        one_label = len(variables) == 1 and any(_is_state(key, v) for v in variables)
        labels = key if isinstance(key, tuple) and not one_label else (key,)
        if len(labels) != len(variables):
            raise ModelError(f"a cell needs one state for each of {listing(self._scope)}")
        return float(self._values[tuple(map(Variable.position, variables, labels))])

    def __iter__(self) -> Iterator[Any]:
        """Each cell's key: a label, or with several variables a tuple of them."""
        states = [variable.states for variable in self._scope.values()]
        return iter(states[0]) if len(states) == 1 else product(*states)

    def items(self) -> Iterator[tuple[Any, float]]:
        """Each cell's key and value."""
        return zip(self, map(float, self._values.flat), strict=True)

    def to_dict(self) -> dict[Any, float]:
        """A dict from each cell's key to its value."""
        return dict(self.items())

    def to_frame(self) -> pd.DataFrame:
        """A pandas frame with a row for each cell: a column for each variable, and `value`."""
        variables, heading = self._scope.values(), "value"
        positions = np.indices(self._values.shape).reshape(len(variables), self._values.size)
        columns = {v.name: Coded(p, v.states) for v, p in zip(variables, positions, strict=True)}
        while heading in columns:
            heading += "_"
        frame: pd.DataFrame = new_frame({**columns, heading: self._values.flatten()})
        return frame

    def multiply(self, other: Factor, *, sum_out: Names = None, max_out: Names = None) -> Factor:
        """The product, with some variables summed or maximised out. It is never held in full."""
        if sum_out is not None and max_out is not None:
            raise ModelError("give sum_out or max_out, not both: their order would matter")
        scope, operand = self._join(other)
        operation, names = ("sum", sum_out) if max_out is None else ("max", max_out)
        kept = scope if names is None else _without(scope, names)
        return of(kept, _core.contract(operation, (self._values, self._scope), operand, kept))

    def __mul__(self, other: Factor | float) -> Factor:
        scope, operand = self._join(other)
        return of(scope, _core.contract("sum", (self._values, self._scope), operand, scope))

    __rmul__ = __mul__

    def __truediv__(self, other: Factor | float) -> Factor:
        """The quotient, where 0 / 0 is 0. Anything else over 0 is an error."""
        scope, operand = self._join(other)
        result = of(scope, _core.contract("divide", (self._values, self._scope), operand, scope))
        if (cell := _core.first_invalid(result._values)) is not None:
            raise ModelError(f"division by zero at {result._describe_cell(cell)}")
        return result

    def sum_out(self, *names: Names) -> Factor:
        """The sum over the named variables."""
        kept = _without(self._scope, names[0] if len(names) == 1 else list(names))
        return of(kept, _core.contract("sum", (self._values, self._scope), _ONE, kept))

    def max_out(self, *names: Names) -> Factor:
        """The maximum over the named variables."""
        kept = _without(self._scope, names[0] if len(names) == 1 else list(names))
        return of(kept, _core.contract("max", (self._values, self._scope), _ONE, kept))

    def marginal(self, *names: Names) -> Factor:
        """The sum over all the other variables, with the axes in the order named."""
        wanted = several(names[0] if len(names) == 1 else list(names), self._scope)
        kept = {v.name: v for v in (find(name, self._scope, "the factor") for name in wanted)}
        return of(kept, _core.contract("sum", (self._values, self._scope), _ONE, kept))

    def reduce(self, evidence: Mapping[Any, Label]) -> Factor:
        """The cells at the given states, without those variables' axes."""
        if not hasattr(evidence, "items"):
            raise ModelError(f"reduce needs a dict from names to states, not {evidence!r}")
        fixed = {}
        for name, label in evidence.items():
            variable = find(name, self._scope, "the factor")
            fixed[variable.name] = variable.position(label)
        cells = self._values[tuple(fixed.get(name, slice(None)) for name in self._scope)]
        return of(_without(self._scope, list(fixed)), frozen(np.array(cells, order="C")))

    def normalize(self) -> Factor:
        """The same proportions, summing to one."""
        total = float(self.marginal())
        if total == math.inf and (largest := float(self._values.max())) < math.inf:
            return (self / largest).normalize()
        if not 0 < total < math.inf:
            raise ModelError(f"the factor over {listing(self._scope)} sums to {total}")
        return self / total

    def _join(self, other: Factor | float) -> tuple[Scope, tuple[Floats, Scope]]:
        """The scope of both, and the other's values with their states in this one's order."""
        if not isinstance(other, Factor):
            if not isinstance(other, numbers.Real):
                raise ModelError(f"a factor combines with a factor or a number, not {other!r}")
            other = Factor({}, other)
        scope = self._scope.copy()
        for name, theirs in other._scope.items():
            mine = scope.setdefault(name, theirs)
            if mine is not theirs and mine.states != theirs.states:
                return self._join(with_states_of(self._scope, other))
        return scope, (other._values, other._scope)

    def _describe_cell(self, cell: int) -> str:
        positions = np.unravel_index(cell, self._values.shape)
        pairs = zip(self._scope.values(), positions, strict=True)
        return ", ".join(f"{v.name}={v.states[p]!r}" for v, p in pairs) or "its only cell"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype=dtype, copy=copy)

    def __float__(self) -> float:
        if self._scope:
            raise ModelError(f"the factor over {listing(self._scope)} is not a single number")
        return float(self._values)

    def __eq__(self, other: object) -> bool:
        """Whether the variables, their states and the cells are the same, in any axis order."""
        if not isinstance(other, Factor):
            return NotImplemented
        return self._scope == other._scope and np.array_equal(
            self._values, other.marginal(list(self._scope))._values
        )

    def __hash__(self) -> int:
        return hash(frozenset(self._scope.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._scope, self._values)

    def __repr__(self) -> str:
        return display.aligned(*self._shown())

    def _repr_html_(self) -> str:
        return display.html_table(*self._shown())

    def _shown(self) -> tuple[list[tuple[object, ...]], int]:
        keys = product(*(variable.states for variable in self._scope.values()))
        cells = islice(zip(keys, self._values.flat, strict=True), display.MOST_ROWS)
        rows = [(*key, display.probability(value)) for key, value in cells]
        return [(*self._scope, "value"), *rows], self._values.size - len(rows)


def of(scope: Scope, values: Floats) -> Factor:
    """A factor from parts that are known to be valid: the array is read-only and in C order."""
    factor = Factor.__new__(Factor)
    factor._scope = scope
    factor._values = values
    return factor


def with_states_of(reference: Mapping[Name, Variable], factor: Factor) -> Factor:
    """The factor with each variable that `reference` has put in that order of states."""
    scope, values = factor._scope.copy(), factor._values
    for axis, (name, own) in enumerate(factor._scope.items()):
        wanted = scope[name] = reference.get(name, own)
        if wanted is not own and wanted.states != own.states:
            values = frozen(values.take(wanted.positions_in(own), axis=axis))
    return of(scope, values)


def _restore(scope: Scope, values: Floats) -> Factor:
    return of(scope, frozen(aligned(values)))


def _is_state(key: Any, variable: Variable) -> bool:
    return any(key == state for state in variable.states) if isinstance(key, tuple) else True


def _without(scope: Scope, names: Names) -> Scope:
    kept = scope.copy()
    for name in names if isinstance(names, list) else several(names, scope):
        try:
            del kept[name]
        except (KeyError, TypeError):
            kept.pop(find(name, scope, "the factor").name, None)
    return kept
