"""One question about every row of a frame, for a network with continuous nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesuvius._runtime import tracked
from bayesuvius.arrays import Floats
from bayesuvius.data import Column, frame_of
from bayesuvius.errors import DataError, ImpossibleEvidence
from bayesuvius.inference.batches import Batch
from bayesuvius.inference.columns import GAP, Errors, Reader, match_columns
from bayesuvius.inference.continuous.expansion import Cases, Expansion
from bayesuvius.inference.continuous.parts import Columns, Parts
from bayesuvius.labels import Name, is_missing
from bayesuvius.nodes.linear import Continuous
from bayesuvius.variable import Variable, number_in

if TYPE_CHECKING:
    from bayesuvius.inference.model import Model

MOMENTS = ("mean", "variance")
# A row with more cases is a query of its own, which enumerates only what is tied together.
_MOST_CASES = 4096


class MixedBatch(Batch):
    """A continuous variable's answer is its mean and its variance."""

    def __init__(
        self,
        model: Model,
        parts: Parts,
        data: Any,
        targets: Sequence[Name],
        errors: Errors,
        *,
        progress: bool,
    ) -> None:
        self._model, self._parts, self._progress = model, parts, progress
        self._frame = frame_of(data)
        matched = match_columns(self._frame, parts.codebook.numbers, set(targets))
        columns = {model._variable(name): column for name, column in matched.items()}
        self._measured = {v: c for v, c in columns.items() if isinstance(v, Continuous)}
        self._reader = Reader(self._frame, {v: c for v, c in columns.items() if v.states}, errors)

    def probabilities(self, targets: Sequence[Variable]) -> dict[Name, Any]:
        """A frame for each target."""
        return super().probabilities(
            [t if t.states else Variable(t.name, MOMENTS) for t in targets]
        )

    def likeliest(self, targets: Sequence[Variable], *, alone: bool) -> Any:
        """Each discrete target's most probable state, and each continuous one's mean."""
        if not (continuous := [target for target in targets if not target.states]):
            return super().likeliest(targets, alone=alone)
        means = self.collected("means", continuous, len(continuous))
        columns: dict[Name, Column] = {t.name: m for t, m in zip(continuous, means, strict=True)}
        if discrete := [target for target in targets if target.states]:
            states = frame_of(super().likeliest(discrete, alone=False))
            columns |= {
                t.name: states.coded(c) for t, c in zip(discrete, states.columns, strict=True)
            }
        if alone:
            return self._frame.series(*columns.popitem())
        return self._frame.like({target.name: columns[target.name] for target in targets})

    def imputed(self) -> Any:
        """The frame, with each row's gaps filled from its `mpe`."""
        shown: list[Variable] = [*self._reader.columns, *self._measured]
        best = self.collected("best", shown, len(shown))
        filled: dict[Name, Column] = {}
        for variable, own in zip(shown, best, strict=True):
            if isinstance(variable, Continuous):
                given = self._numbers(self._measured[variable], slice(0, self._frame.rows))
                if (gaps := ~np.isfinite(given)).any():
                    filled[self._measured[variable]] = np.where(gaps, own, given)
            elif (column := self._filled(variable, np.fmax(own, GAP).astype(np.int32))) is not None:
                filled[self._reader.columns[variable]] = column
        return self._frame.replaced(filled)

    def _numbers(self, column: Name, rows: slice) -> Floats:
        """A continuous variable's cells. One that is no finite number comes back infinite."""
        if self._frame.kind(column) in ("integer", "real"):
            return self._frame.numbers(column, rows.start, rows.stop)
        codes, labels = self._frame.coded(column, rows.start, rows.stop)
        blank = (is_missing(label) or not str(label).strip() for label in labels)
        read = [np.nan if gap else number_in(x) for x, gap in zip(labels, blank, strict=True)]
        return np.array([np.inf if x is None else x for x in [*read, np.nan]]).take(codes)

    def _values(self, column: Name, rows: slice) -> Floats:
        values = np.ascontiguousarray(self._numbers(column, rows))
        if not (bad := np.isinf(values)).any():
            return values
        if self._reader.errors == "raise":
            row = rows.start + int(bad.argmax())
            codes, labels = self._frame.coded(column, row, row + 1)
            raise DataError(
                f"{self._frame.describe_row(row)}, column {column!r}: {labels[codes[0]]!r} "
                "is not a finite number. With errors='coerce' such a cell is a gap."
            )
        return np.where(bad, np.nan, values)

    def _answers(
        self, kind: str, targets: Sequence[Variable], width: int, out: Floats | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        parts, reader = self._parts, self._reader
        numbers = parts.codebook.numbers
        asked, observed = ([numbers[v.name] for v in own] for own in (targets, self._measured))
        continuous = [number for number in asked if not parts.sizes[number]]
        wanted = {"variances": kind == "marginals", "totals": kind == "log_total"}
        chunks = list(reader.chunks(width * (out is None) + len(observed) + 1))
        for rows in tracked(chunks, "rows", progress=self._progress):
            answers = np.empty((width, rows.stop - rows.start)) if out is None else out[:, rows]
            states: Columns = {numbers[v.name]: reader.states(v, rows) for v in reader.columns}
            values = [self._values(column, rows) for column in self._measured.values()]
            expansion = Expansion(
                parts, states, (observed, values), answers.shape[1], asked, progress=self._progress
            )
            if stuck := expansion.unanswerable():
                place = self._frame.describe_row(rows.start + stuck[1])
                raise parts.no_exact_answer(stuck[0], f"{place}: ")
            few = expansion.counts <= _MOST_CASES
            for cases in expansion.runs(np.flatnonzero(few), width, continuous, **wanted):
                own = slice(cases.rows[0], cases.rows[-1] + 1) if few.all() else cases.rows
                answers[:, own] = self._answer(kind, expansion, cases, asked)
            for row in np.flatnonzero(~few).tolist():
                evidence = self._evidence(states, observed, values, row)
                try:
                    answers[:, row] = self._answer_alone(kind, evidence, asked)
                except ImpossibleEvidence:
                    answers[:, row] = np.nan
            if reader.errors == "raise" and (impossible := np.isnan(answers[:1])).any():
                row = int(impossible.argmax())
                names = tuple(self._evidence(states, observed, values, row))
                raise ImpossibleEvidence(
                    f"{self._frame.describe_row(rows.start + row)}: its cells have probability "
                    "zero. With errors='coerce' such a row's answer is missing.",
                    names,
                )
            yield rows, answers

    def _answer(self, kind: str, expansion: Expansion, cases: Cases, asked: list[int]) -> Any:
        if kind == "log_total":
            return cases.log_totals
        if kind == "means":
            return cases.average(cases.solution.means.T)
        if kind == "best":
            return self._best(expansion, cases, asked)
        sizes, count = self._parts.sizes, len(cases.owners)
        discrete = [number for number in asked if sizes[number]]
        if len(discrete) < len(asked):
            means = cases.average(cases.solution.means.T)
            spread = (cases.solution.means.T - means.take(cases.owners, axis=1)) ** 2
            moments = zip(means, cases.average(cases.solution.covariances.T + spread), strict=True)
        if discrete:
            width = sum(sizes[number] for number in discrete)
            found = expansion.ask("marginals", cases.states, count, discrete, width)
            chances = iter(cases.average(found))
        lines: list[Floats] = []
        for number in asked:
            lines += islice(chances, sizes[number]) if sizes[number] else next(moments)
        return lines

    def _best(self, expansion: Expansion, cases: Cases, asked: list[int]) -> Floats:
        parts, count = self._parts, len(cases.owners)
        discrete = [number for number, size in enumerate(parts.sizes) if size]
        best = expansion.ask("best", cases.states, count, discrete, len(discrete))
        states: Columns = dict(zip(discrete, np.fmax(best, GAP).astype(np.int32), strict=True))
        scores = cases.log_likelihood + expansion.ask("log_total", states, count)[0]
        scores[np.isnan(best[:1]).any(axis=0)] = -np.inf
        starts = cases.counts.cumsum() - cases.counts
        peaks = np.maximum.reduceat(scores, starts).take(cases.owners)
        chosen = np.minimum.reduceat(np.where(scores == peaks, np.arange(count), count), starts)
        means = iter(cases.solution.means.take(chosen, axis=0).T)
        lines = [states[n].take(chosen) if parts.sizes[n] else next(means) for n in asked]
        return np.where(cases.log_totals > -np.inf, lines, np.nan)

    def _evidence(
        self, states: Columns, observed: list[int], values: list[Floats], row: int
    ) -> dict[Name, Any]:
        variables = self._parts.codebook.variables
        known = {
            variables[n].name: variables[n].states[s[row]] for n, s in states.items() if s[row] >= 0
        }
        cells = zip(observed, [float(own[row]) for own in values], strict=True)
        return known | {variables[number].name: x for number, x in cells if not is_missing(x)}

    def _answer_alone(self, kind: str, evidence: dict[Name, Any], asked: list[int]) -> Any:
        model, variables = self._model, [self._parts.codebook.variables[n] for n in asked]
        if kind == "log_total":
            return model.log_evidence(evidence, progress=False)
        if kind == "best":
            best = model.mpe(evidence, progress=False)
            return [v.position(best[v.name]) if v.states else best[v.name] for v in variables]
        cells: list[float] = []
        for variable in variables:
            found: Any = model.query(variable.name, evidence, progress=False)
            if variable.states:
                cells += found.values.tolist()
            else:
                cells += [found.mean] if kind == "means" else [found.mean, found.variance]
        return cells
