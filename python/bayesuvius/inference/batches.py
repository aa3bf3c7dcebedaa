"""One question about every row of a frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from bayesuvius._runtime import require_memory, tracked
from bayesuvius.arrays import Floats
from bayesuvius.data import Coded, frame_of
from bayesuvius.errors import ImpossibleEvidence, TooLarge
from bayesuvius.inference.columns import GAP, Errors, Reader, States, match_columns
from bayesuvius.labels import Label, Name, reading
from bayesuvius.variable import Variable

if TYPE_CHECKING:
    from bayesuvius.inference.model import Model

# States this close in probability are tied, and the first is predicted.
_TIE = 1e-12


class Batch:
    """A frame's rows as evidence for a model. The `targets`' own columns are not evidence."""

    def __init__(
        self, model: Model, data: Any, targets: Sequence[Name], errors: Errors, *, progress: bool
    ) -> None:
        self._model, self._progress = model, progress
        self._frame = frame_of(data)
        matched = match_columns(self._frame, model._codebook.numbers, set(targets))
        columns = {model._variable(name): column for name, column in matched.items()}
        self._reader = Reader(self._frame, columns, errors)

    def probabilities(self, targets: Sequence[Variable]) -> dict[Name, Any]:
        """A frame for each target, with a column for each state."""
        starts = [0, *accumulate(len(target.states) for target in targets)]
        out = self.collected("marginals", targets, starts[-1])
        return {
            target.name: self._frame.matrix(target.states, out[start:stop])
            for target, start, stop in zip(targets, starts, starts[1:], strict=False)
        }

    def likeliest(self, targets: Sequence[Variable], *, alone: bool) -> Any:
        """Each target's most probable state: a frame, or the column of one that is `alone`."""
        starts = [0, *accumulate(len(target.states) for target in targets)]
        codes = self._output(len(targets), _code_type(targets))
        for rows, chances in self._answers("marginals", targets, starts[-1]):
            for index, out in enumerate(codes[:, rows]):
                own = chances[starts[index] : starts[index + 1]]
                bar = own.max(axis=0) * (1 - _TIE)
                # An impossible row has NaN, which reaches no bar.
                out[:] = GAP
                for state in reversed(range(len(own))):
                    out += (own[state] >= bar) * (state - out)
        columns = {t.name: Coded(c, t.states) for t, c in zip(targets, codes, strict=True)}
        return self._frame.series(*columns.popitem()) if alone else self._frame.like(columns)

    def log_likelihood(self) -> Any:
        """ln P(each row's cells)."""
        out = self.collected("log_total", (), 1)
        out -= self._model._log_normalizer(progress=self._progress)
        return self._frame.series("log_likelihood", out[0])

    def imputed(self) -> Any:
        """The frame, with each row's gaps filled from its most probable explanation."""
        shown = list(self._reader.columns)
        unseen = [v for v in self._model._codebook.variables if v not in self._reader.columns]
        best = self._output(len(shown), _code_type(shown))
        for rows, states in self._answers("best", shown + unseen, len(shown)):
            best[:, rows] = np.fmax(states, GAP)
        filled = {
            self._reader.columns[variable]: column
            for variable, states in zip(shown, best, strict=True)
            if (column := self._filled(variable, states)) is not None
        }
        return self._frame.replaced(filled)

    def _filled(self, variable: Variable, states: States) -> Coded | None:
        """A column's cells as they are, and its gaps in the column's own spelling."""
        column = self._reader.columns[variable]
        codes, found = self._frame.coded(column)
        labels, positions = list(found), self._reader.positions(variable, found)
        gaps = (np.array([*positions, variable.gap]) < 0).take(codes)
        if not gaps.any():
            return None
        spellings = np.full(len(variable.states) + 1, GAP, dtype=np.int32)
        needed = np.flatnonzero(np.bincount(states[gaps] + 1)[1:])
        for state in needed.tolist():
            spellings[state] = len(labels)
            if variable.bins is not None and self._reader.holds_raw_numbers(variable):
                labels.append(_middle(variable.bins.edges, state))
            elif state in positions:
                spellings[state] = positions.index(state)
            else:
                labels.append(_spelled_like(variable.states[state], found))
        return Coded(np.where(gaps, spellings.take(states), codes), labels)

    def collected(self, kind: str, targets: Sequence[Variable], width: int) -> Floats:
        """`width` lines of answers, each with a number for every row."""
        out: Floats = self._output(width, np.float64)
        for _ in self._answers(kind, targets, width, out):
            pass
        return out

    def _output(self, width: int, dtype: Any) -> Any:
        needed = width * self._frame.rows * np.dtype(dtype).itemsize
        require_memory("the result", needed, "pass fewer rows at a time")
        return np.empty((width, self._frame.rows), dtype)

    def _answers(
        self, kind: str, targets: Sequence[Variable], width: int, out: Floats | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """The core's `width` numbers for each row, a run of rows at a time, in `out` if given."""
        model, reader = self._model, self._reader
        numbers = model._codebook.numbers
        question = kind, [numbers[target.name] for target in targets], 0
        chunks = list(reader.chunks(width * (out is None)))
        for rows in tracked(chunks, "rows", progress=self._progress):
            answers = np.empty((width, rows.stop - rows.start)) if out is None else out[:, rows]
            columns = [(numbers[v.name], reader.states(v, rows)) for v in reader.columns]
            try:
                model._engine.rows(question, columns, None, answers, self._progress)
            except TooLarge as error:
                model._refuse(error, None, None, [])
            if reader.errors == "raise" and (impossible := np.isnan(answers[:1])).any():
                row = int(impossible.argmax())
                self._refuse(rows.start + row, [(number, int(s[row])) for number, s in columns])
            yield rows, answers

    def _refuse(self, row: int, states: list[tuple[int, int]]) -> NoReturn:
        model, variables = self._model, self._model._codebook.variables
        evidence = {variables[n].name: variables[n].states[s] for n, s in states if s != GAP}
        try:
            model._refuse(ImpossibleEvidence(""), evidence, None, model._findings(evidence, None))
        except ImpossibleEvidence as error:
            raise ImpossibleEvidence(
                f"{self._frame.describe_row(row)}: {error}. With errors='coerce' such a row's "
                "answer is missing.",
                error.variables,
            ) from None


def _code_type(variables: Sequence[Variable]) -> Any:
    return np.min_scalar_type(-1 - max((len(v.states) for v in variables), default=0))


def _middle(edges: Sequence[float], position: int) -> float:
    """A number for a bin. An unbounded one counts as wide as its neighbour."""
    if len(edges) < 2:
        return (edges[0] if edges else 0.0) + (position - 0.5) * max(map(abs, [1.0, *edges])) / 10
    ends = [2 * edges[0] - edges[1], *edges, 2 * edges[-1] - edges[-2]]
    return (ends[position] + ends[position + 1]) / 2


def _spelled_like(state: Label, labels: Sequence[Label]) -> Label:
    """A state in the type of a column's other labels, if it reads the same in that."""
    kinds, read = set(map(type, labels)), reading(state)
    if kinds == {str}:
        return str(state)
    if kinds == {bool} and read in ("true", "false"):
        return read == "true"
    if kinds in ({int}, {float}) and isinstance(read, Decimal):
        return int(read) if kinds == {int} and read == int(read) else float(read)
    return state
