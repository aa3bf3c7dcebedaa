"""A user's table, as every learner reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from bayesuvius import display
from bayesuvius._runtime import warn
from bayesuvius.arrays import Floats, aligned
from bayesuvius.data import Frame, frame_of
from bayesuvius.errors import DataError, ModelError
from bayesuvius.inference.columns import Errors, Reader, match_columns
from bayesuvius.labels import Name, Names, listing, several, suggestion
from bayesuvius.learning.binning import Binning, binned, choose_bins, rule_of
from bayesuvius.learning.columns import (
    Codes,
    DataWarning,
    Labels,
    Measurements,
    Unusable,
    read_column,
    read_labels,
)
from bayesuvius.learning.marks import Flags, read_interventions, read_weights
from bayesuvius.variable import GAP_STATE, Bins, Variable

_MARKS_ROWS = "holds weights or interventions"


class TableOptions(TypedDict, total=False):
    """How to read a table. Every learner takes these."""

    weights: Any
    """A column's name, or a number for each row: how many rows it stands for."""
    interventions: Any
    """The rows in which a variable was set from outside. One of: a column whose cells name the
    variable; `(column, {value: names or None})`; `{variable: Boolean column or array}`."""
    bins: Any
    """A count, a method, a `Binning`, or edges, for every continuous column; a dict of these by
    column; `None` to bin nothing; or `"auto"`, to bin unless every column is continuous."""
    missing: str
    """`"random"`: a gap hides a value, at random. `"state"`: a gap is a state of its own."""
    discrete: Names
    """Columns whose every value is a state, however many there are."""
    continuous: Names
    """Columns that are measurements, however few values they have."""


class Account(dict[Name, str]):
    """How each column was read, in words."""

    def __repr__(self) -> str:
        return display.aligned(self.items())


@dataclass(frozen=True, eq=False)
class Dataset:
    """Discrete and continuous columns. The arrays may be the user's own: do not write to them."""

    names: tuple[Name, ...]
    """The columns in use."""
    rows: int
    variables: dict[Name, Variable]
    """The discrete columns' states, in the order of `names`."""
    codes: dict[Name, Codes]
    """Their positions in those states, in a signed type of any width; -1 for a gap."""
    numbers: dict[Name, Floats]
    """The continuous columns, in the order of `names`; NaN for a gap, and never infinite."""
    weights: Floats | None
    intervened: dict[Name, Flags]
    """For each variable that was ever set from outside, the rows in which it was."""
    sources: dict[Name, str]
    """What each column held or, if it is not in `names`, why it was left out."""

    @cached_property
    def gaps(self) -> dict[Name, int]:
        """How many gaps there are, in each column that has any."""
        found = {n: int((codes < 0).sum()) for n, codes in self.codes.items() if codes.min() < 0}
        found |= {n: int(np.count_nonzero(np.isnan(own))) for n, own in self.numbers.items()}
        return {name: found[name] for name in self.names if found.get(name)}

    @property
    def mass(self) -> float:
        """How many rows these stand for."""
        return self.rows if self.weights is None else float(self.weights.sum())

    @property
    def is_local(self) -> bool:
        """Whether the columns are here, rather than in partitions."""
        return type(self) is Dataset

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(dataset, *arguments)`, which must be a sum over the rows."""
        return function(self, *arguments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(aligned(state))

    def __sizeof__(self) -> int:
        # Dask decides by this what to put on disk.
        return sum(own.nbytes for own in (*self.codes.values(), *self.numbers.values())) + 1000

    @property
    def hidden(self) -> list[Name]:
        """The columns that have nothing but gaps."""
        return [name for name, count in self.gaps.items() if count == self.rows]

    @property
    def account(self) -> Account:
        """How each column was read."""
        account = Account()
        for name, source in self.sources.items():
            if (variable := self.variables.get(name)) is not None:
                count = len(variable.states)
                noun = ("state" if variable.bins is None else "bin") + "s" * (count > 1)
                account[name] = f"{source}, as {count:,} {noun}: {listing(variable.states, 8)}"
            else:
                account[name] = source + ", as a continuous variable" * (name in self.numbers)
            if 0 < (count := self.gaps.get(name, 0)) < self.rows:
                account[name] += f"; {count:,} gap{'s' * (count > 1)}"
        return account

    def take(self, rows: NDArray[np.intp]) -> Dataset:
        """These rows, with the same variables."""
        return replace(
            self,
            rows=len(rows),
            codes={name: codes.take(rows) for name, codes in self.codes.items()},
            numbers={name: values.take(rows) for name, values in self.numbers.items()},
            weights=None if self.weights is None else self.weights.take(rows),
            intervened={name: flags.take(rows) for name, flags in self.intervened.items()},
        )

    def with_hidden(self, hidden: Mapping[Name, Variable | None]) -> Dataset:
        """The same, with a column of gaps for each of these. `None` is a continuous variable."""
        discrete = {name: variable for name, variable in hidden.items() if variable is not None}
        return replace(
            self,
            names=(*self.names, *hidden),
            variables=self.variables | discrete,
            codes=self.codes | {name: np.full(self.rows, -1, np.int8) for name in discrete},
            numbers=self.numbers
            | {n: np.full(self.rows, np.nan) for n in hidden if n not in discrete},
            sources=self.sources | dict.fromkeys(hidden, "hidden"),
        )

    def sized(self, names: Iterable[Name]) -> list[tuple[Codes, int]]:
        """Discrete columns with their numbers of states, as the core counts them."""
        columns = [(self.codes[name], len(self.variables[name].states)) for name in names]
        return [(c if c.itemsize == 1 else c.astype(np.int32, copy=False), n) for c, n in columns]


Judge: TypeAlias = Callable[[Frame, Name], Labels | Measurements | Unusable]


class Draft:
    """A table that has been read, but not yet binned."""

    def __init__(
        self, data: Any, columns: Names, options: TableOptions, judge: Judge | None = None
    ) -> None:
        check_options(options)
        self.frame = frame = _frame_with_rows(data)
        self._gaps_are_states = options.get("missing") == "state"
        spent: set[Name] = set()
        self.weights = read_weights(frame, options.get("weights"), spent)
        marks = read_interventions(frame, options.get("interventions"), spent)
        bins = options.get("bins", "auto")
        by_column = bins if isinstance(bins, Mapping) else {}
        rules = {_own(frame, [name])[0]: rule_of(rule) for name, rule in by_column.items()}
        discrete, continuous = (_own(frame, options.get(k)) for k in ("discrete", "continuous"))
        if both := [name for name in discrete if name in continuous or name in rules]:
            raise ModelError(f"{listing(both)} cannot be read both as labels and as numbers")
        judge = judge or partial(read_column, needed=columns is not None)
        automatic = isinstance(bins, Mapping) or (isinstance(bins, str) and bins == "auto")

        self.columns: dict[Name, Labels | Measurements] = {}
        self.rules: dict[Name, Binning | Bins] = {}
        # The measurements that are binned unless the model can be Gaussian.
        self.undecided: list[Name] = []
        self._sources: dict[Name, str] = {}
        self._intervened: dict[Name, Flags] = {}
        for name in frame.columns if columns is None else several(columns, frame.columns):
            own = frame.columns[frame.position(name)]
            column: Labels | Measurements | Unusable
            if own in spent:
                column = Unusable(_MARKS_ROWS)
            elif own in continuous or own in rules:
                column = Measurements(frame.numbers(name), "numbers")
            else:
                column = (read_labels if own in discrete else judge)(frame, name)
            if isinstance(column, Unusable):
                self._leave_out(name, column.reason, needed=columns is not None)
                continue
            self.columns[name], self._sources[name] = column, column.source
            if own in marks:
                self._intervened[name] = marks[own]
            if isinstance(column, Labels) or bins is None:
                continue
            if own in rules or not automatic:
                self.rules[name] = rules[own] if own in rules else rule_of(bins)
            elif own not in continuous:
                self.undecided.append(name)
        if not self.columns:
            raise DataError("the data has no column to learn from")

    def _leave_out(self, name: Name, reason: str, *, needed: bool) -> None:
        if needed:
            raise DataError(f"the column {name!r} cannot be a variable: it {reason}")
        self._sources[name] = f"left out: it {reason}"
        if reason != _MARKS_ROWS:
            advice = "; name it in discrete= or continuous= to keep it" * ("identifier" in reason)
            warn(f"the column {name!r} is left out: it {reason}{advice}", DataWarning)

    def add_target(self, variable: Variable, codes: Codes) -> None:
        """Add a classifier's classes, which supervised bins are for unless they name a column."""
        self.columns[variable.name] = Labels(variable, codes, "classes")
        self._sources[variable.name] = "classes"
        for name, rule in self.rules.items():
            if isinstance(rule, Binning) and rule.method == "supervised" and rule.target is None:
                self.rules[name] = replace(rule, target=variable.name)

    def finish(
        self, *, gaussian: bool | None = None, judged_by: Flags | Floats | None = None
    ) -> Dataset:
        """Bin it. Edges are chosen from the share `judged_by` of each row, by default all.

        The undecided columns stay continuous if `gaussian`: by default, if all columns can.
        """
        rules, columns = self.rules, self.columns
        if self.undecided and not (self._is_gaussian() if gaussian is None else gaussian):
            rules = rules | dict.fromkeys(self.undecided, Binning())
        values = {n: c.values for n, c in columns.items() if isinstance(c, Measurements)}
        if rules:
            mass = self.weights
            if judged_by is not None:
                mass = judged_by * (np.ones(1) if mass is None else mass)
            discrete = {n: c for n, c in columns.items() if isinstance(c, Labels)}
            chosen = choose_bins(rules, values, discrete, mass)
            columns = columns | {n: binned(n, values[n], bins) for n, bins in chosen.items()}
        if self._gaps_are_states:
            columns = {name: _with_gap_state(name, column) for name, column in columns.items()}
        return _assemble(self.frame, columns, self.weights, self._intervened, self._sources)

    def _is_gaussian(self) -> bool:
        def unfit(values: Floats) -> Flags:
            return ~np.isfinite(values) if self._gaps_are_states else np.isinf(values)

        return not self.rules and all(
            len(column.variable.states) == 1
            if isinstance(column, Labels)
            else not unfit(column.values).any()
            for column in self.columns.values()
        )


def read_table(data: Any, columns: Names = None, /, **options: Unpack[TableOptions]) -> Dataset:
    """Read the named columns or, by default, every one that can be learned from.

    Columns that are left out get a warning. A `Dataset` is returned as it is.
    """
    return data if isinstance(data, Dataset) else Draft(data, columns, options).finish()


def read_as(
    variables: Mapping[Name, Variable | None], data: Any, errors: Errors, options: TableOptions
) -> Dataset:
    """Read a table in a model's own states. `None` is a continuous variable.

    A variable that has no column is hidden.
    """
    if moot := [option for option in options if option not in ("weights", "interventions")]:
        raise ModelError(
            f"a network has its states already, so {listing(moot)} cannot apply; "
            "fit net.graph to read the columns afresh"
        )
    frame = _frame_with_rows(data)
    weights = read_weights(frame, options.get("weights"), set())
    marks = read_interventions(frame, options.get("interventions"), set())
    matched = match_columns(frame, variables)
    reader = Reader(frame, {v: c for n, c in matched.items() if (v := variables[n])}, errors)
    columns: dict[Name, Labels | Measurements] = {
        name: Labels(variable, reader.states(variable, slice(0, frame.rows)), frame.kind(column))
        if (variable := variables[name])
        else Measurements(frame.numbers(column), "numbers")
        for name, column in matched.items()
    }
    intervened = {name: marks[column] for name, column in matched.items() if column in marks}
    sources = {name: column.source for name, column in columns.items()}
    dataset = _assemble(frame, columns, weights, intervened, sources)
    return dataset.with_hidden({n: v for n, v in variables.items() if n not in matched})


def reading_options(options: Mapping[str, Any]) -> Any:
    """Those of a learner's options that say how to read the table."""
    reading = {key: value for key, value in options.items() if key in TableOptions.__annotations__}
    # These are for measurements, so asking for one is asking not to bin.
    if options.get("score") == "bge" or options.get("test") in ("fisher_z", "mixed"):
        reading.setdefault("bins", None)
    return reading


def check_options(options: TableOptions) -> None:
    """Refuse what is not an option for reading a table."""
    if unknown := [option for option in options if option not in TableOptions.__annotations__]:
        hint = suggestion(unknown[0], TableOptions.__annotations__)
        raise ModelError(f"there is no option {listing(unknown)}.{hint}")
    if (missing := options.get("missing", "random")) not in ("random", "state"):
        raise ModelError(f"missing= must be 'random' or 'state', not {missing!r}")


def _frame_with_rows(data: Any) -> Frame:
    frame = frame_of(data)
    if not frame.rows:
        raise DataError("the data has no rows")
    return frame


def _own(frame: Frame, names: Names) -> list[Name]:
    """Names as the frame has them."""
    listed = () if names is None else several(names, frame.columns)
    return [frame.columns[frame.position(name)] for name in listed]


def _with_gap_state(name: Name, column: Labels | Measurements) -> Labels | Measurements:
    if isinstance(column, Measurements):
        if np.isnan(column.values).any():
            raise DataError(f"a gap in {name!r} can be a state only if the column is binned")
        return column
    if column.codes.min() >= 0:
        return column
    variable = column.variable
    if GAP_STATE not in variable.positions:
        variable = Variable(name, (*variable.states, GAP_STATE))
    codes = np.where(column.codes < 0, np.int32(variable.positions[GAP_STATE]), column.codes)
    return Labels(variable, codes, column.source)


def _assemble(
    frame: Frame,
    columns: Mapping[Name, Labels | Measurements],
    weights: Floats | None,
    intervened: dict[Name, Flags],
    sources: dict[Name, str],
) -> Dataset:
    variables, codes, numbers = {}, {}, {}
    for name, column in columns.items():
        if isinstance(column, Labels):
            variables[name], codes[name] = column.variable, np.ascontiguousarray(column.codes)
        elif (infinite := np.isinf(column.values)).any():
            row = frame.describe_row(int(infinite.argmax()))
            raise DataError(f"the column {name!r} is infinite in {row}; mend it, or bin it")
        else:
            numbers[name] = np.ascontiguousarray(column.values)
    return Dataset(
        tuple(columns), frame.rows, variables, codes, numbers, weights, intervened, sources
    )
