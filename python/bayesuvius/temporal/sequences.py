"""Users' sequences, one or many, laid end to end for the core."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats
from bayesuvius.data import frame_of
from bayesuvius.data.axes import axes_of
from bayesuvius.data.vectors import read_column
from bayesuvius.errors import DataError, ImpossibleEvidence, NotFound
from bayesuvius.labels import Label, is_missing, listing
from bayesuvius.variable import Variable, variable_of

Codes: TypeAlias = NDArray[np.int32]


class Layout(NamedTuple):
    """Where each sequence ends, and whether they were given as a collection."""

    ends: NDArray[np.int64]
    many: bool

    @property
    def starts(self) -> NDArray[np.int64]:
        """Where each sequence starts."""
        return self.ends - np.diff(self.ends, prepend=0)

    @property
    def steps(self) -> NDArray[np.int64]:
        """Each step's number within its own sequence."""
        lengths = np.diff(self.ends, prepend=0)
        return np.arange(self.ends[-1]) - np.repeat(self.ends - lengths, lengths)

    def spans(self) -> list[slice]:
        """Each sequence's steps."""
        ends = self.ends.tolist()
        return list(map(slice, [0, *ends], ends))

    def each(self, part: Callable[[slice], Any]) -> Any:
        """A result for each sequence, in a list if they came in one."""
        parts = list(map(part, self.spans()))
        return parts if self.many else parts[0]

    def split(self, values: NDArray[Any]) -> Any:
        """An array with a row for each step, cut into sequences if there are many."""
        return self.each(values.__getitem__) if self.many else values

    def totals(self, values: Floats) -> Any:
        """A number for each sequence."""
        return values if self.many else float(values[0])

    def require_possible(self, totals: Floats, locate: Callable[[slice], int]) -> None:
        """Name the first impossible step. `locate` finds it within a sequence."""
        if totals[sequence := int(totals.argmin())] == -np.inf:
            raise impossible(locate(self.spans()[sequence]), sequence if self.many else None)

    def refuse_rows(self, given: Any) -> None:
        """A fit must not take a column of rows, such as `[[1], [2]]`, for many sequences."""
        single = len(self.ends) > 1 and (np.diff(self.ends, prepend=0) == 1).all()
        if single and isinstance(given, list | tuple) and depth(given) == 2:
            raise DataError(
                f"this reads as {len(self.ends):,} sequences of one step each; if it is one "
                "sequence, give a flat list or an array"
            )


def impossible(step: int, sequence: int | None = None) -> ImpossibleEvidence:
    """The error for an observation of probability zero."""
    place = f"step {step}" + ("" if sequence is None else f" of sequence {sequence}")
    return ImpossibleEvidence(
        f"the observation at {place} (counting from 0) is impossible, given the model and the "
        "steps before it"
    )


def depth(given: Any) -> int:
    """How deeply values are nested, not counting an array's last axis if it has one cell."""
    if hasattr(given, "shape") and (
        getattr(given, "dtype", None) != np.dtype("O") or not len(given)
    ):
        return len(given.shape) - (len(given.shape) > 1 and given.shape[-1] == 1)
    if isinstance(given, Mapping):
        return 2
    if isinstance(given, str | bytes) or not isinstance(given, Sized):
        return 0
    items: Any = given
    return 1 + next((depth(item) for item in items if not is_missing(item)), 0)


def gather(
    given: Any, read: Callable[[Any], NDArray[Any]], *, many: bool, by_label: bool = False
) -> tuple[Any, Layout]:
    """Each sequence as `read` gives it, end to end. `by_label` says that it orders the columns."""
    if not many:
        values = read(given)
        return values, Layout(np.array([len(values)]), many=False)
    parts, columns = [], None
    for number, sequence in enumerate(given):
        try:
            parts.append(read(sequence))
            if parts[-1].ndim > 1 and not by_label:
                columns = _require_order(column_labels(sequence), columns)
        except DataError as error:
            raise type(error)(f"in sequence {number}, {error}") from None
    if not parts:
        raise DataError("there are no sequences")
    return np.concatenate(parts), Layout(np.cumsum([len(part) for part in parts]), many=True)


def are_many(given: Any, axes: int) -> bool:
    """Whether this is a collection of sequences, each of which has that many axes."""
    return not hasattr(given, "columns") and depth(given) > axes


def read_symbols(given: Any, variable: Variable, *, counted: bool = False) -> Codes:
    """Each label's position, and -1 for a gap. `counted` says that the labels are 0, 1, 2, ..."""
    if isinstance(given, str):
        given = list(given)
    elif isinstance(given, np.ma.MaskedArray) and depth(given) == 1:
        given = given.ravel().tolist()
    if counted and isinstance(given, list | np.ndarray) and depth(given) == 1:
        numbers = np.asarray(given).ravel()
        whole = numbers.dtype.kind in "iu" and numbers.dtype.isnative and len(numbers)
        # Seen as unsigned, a negative number is too large.
        if whole and numbers.view(f"u{numbers.itemsize}").max() < min(
            len(variable.states), np.iinfo(numbers.dtype).max
        ):
            return numbers.astype(np.int32)
    if isinstance(given, list | tuple):
        try:
            return np.array([variable.positions[label] for label in given], dtype=np.int32)
        except (KeyError, TypeError):
            given = list(given)
    codes, labels = read_column(given, "a sequence").coded("a sequence")
    positions = np.full(len(labels) + 1, -1, dtype=np.int32)
    for code in np.flatnonzero(np.bincount(codes.astype(np.intp) + 1)[1:]):
        try:
            positions[code] = variable.position(labels[int(code)])
        except NotFound as error:
            raise NotFound(f"at step {int((codes == code).argmax())}, {error}") from None
    return np.asarray(positions[codes])


def read_numbers(given: Any, width: int | None, subject: str = "the observations") -> Floats:
    """A row of numbers for each step, with NaN for a gap. Do not write to it."""
    if not isinstance(given, Sized) or isinstance(given, Set):
        raise DataError(f"{subject} must be a list, an array or a frame, not {given!r}")
    if hasattr(given, "columns") or isinstance(given, Mapping):
        frame = frame_of(given)
        given = np.column_stack([frame.numbers(name) for name in frame.columns])
    try:
        cells = (
            given.astype(float).filled(np.nan) if hasattr(given, "filled") else np.asarray(given)
        )
        if cells.dtype.kind == "O":
            rows = ([None] * (width or 1) if is_missing(row) else np.ravel(row) for row in cells)
            cells = np.array([[np.nan if is_missing(x) else x for x in row] for row in rows])
    except ValueError:
        return read_numbers(_ragged(given, subject), width, subject)
    if cells.dtype.kind not in "biuf":
        raise DataError(f"{subject} must be real numbers")
    if cells.ndim == 1 and (width in (1, None) or not cells.size):
        cells = cells.reshape(-1, width or 1)
    if cells.ndim != 2 or width not in (cells.shape[1], None):
        raise DataError(
            f"{subject} have shape {cells.shape}; each step needs a row of {width or 'some'}"
        )
    return np.require(cells, np.float64, ["C", "A"])


def column_labels(given: Any) -> Sequence[Label] | None:
    """Those of a frame, of a dict of columns, or of a list of rows that are series."""
    if isinstance(given, Mapping):
        return list(given)
    if len(axes := axes_of(given)) != 2:
        return None
    if isinstance(given, list | tuple):
        for row in given:
            if (own := axes_of(row)) and own[0].labels not in (None, axes[1].labels):
                _require_order(own[0].labels, axes[1].labels)
    return axes[1].labels


def columns_of_any(given: Any, layout: Layout) -> Sequence[Label] | None:
    """The labels of the first of the sequences that has any."""
    return next(filter(None, map(column_labels, given if layout.many else [given])), None)


def column_names(labels: Iterable[Label] | None, count: int, noun: str) -> Sequence[Label] | None:
    """A model's names for the columns that it reads, if it has any."""
    return None if labels is None else list(variable_of(noun, labels, count).states)


def _require_order(
    found: Sequence[Label] | None, known: Sequence[Label] | None
) -> Sequence[Label] | None:
    """Whichever there are. Columns are read by position, so none may be in another's place."""
    if found and known and any(a != b and a in known for a, b in zip(found, known, strict=False)):
        raise DataError(f"the columns are {listing(found)}; put them in the order {listing(known)}")
    return known or found


def _ragged(given: Any, subject: str) -> NDArray[np.object_]:
    """Rows among which a whole step is a single `None`."""
    if isinstance(given, np.ndarray):
        raise DataError(f"{subject} must have equally many numbers at each step")
    return np.fromiter(given, dtype=object)


def read_finite(
    given: Any,
    width: int | None,
    subject: str = "the observations",
    names: Sequence[Label] | None = None,
) -> Floats:
    """The same, where no number may be infinite. `names` are the model's for the columns."""
    if names is not None:
        _require_order(column_labels(given), names)
    cells = read_numbers(given, width, subject)
    refuse_steps(np.isinf(cells), f"{subject} are infinite")
    return cells


def refuse_steps(faulty: NDArray[np.bool_], cause: str) -> None:
    """Name the first step that has a faulty cell."""
    if faulty.any():
        raise DataError(f"{cause} at step {np.argwhere(faulty)[0, 0]}")


def gap_patterns(readings: Floats) -> Iterator[tuple[Any, NDArray[np.bool_]]]:
    """Each set of columns that some steps have, unless it is empty, after those steps."""
    present = ~np.isnan(readings)
    if present.all():
        yield slice(None), np.ones(readings.shape[1], dtype=bool)
        return
    order = np.lexsort(np.packbits(present, axis=1).T)
    changes = (present[order[1:]] != present[order[:-1]]).any(axis=1)
    for steps in np.split(order, np.flatnonzero(changes) + 1):
        if present[steps[0]].any():
            yield steps, present[steps[0]]


def completion(covariance: Floats, seen: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The regression of a Gaussian vector on its `seen` cells, and the covariance that is left."""
    slopes = np.eye(len(seen))[:, seen] * np.ones((*covariance.shape[:-2], 1, 1))
    if not seen.all():
        known = covariance[..., seen, :]
        slopes[..., ~seen, :] = known[..., ~seen].mT @ inverse(known[..., seen])
    unseen = np.outer(~seen, ~seen)
    return slopes, (covariance - slopes @ covariance[..., seen, :]) * unseen


def inverse(covariance: Floats) -> Floats:
    """A generalised inverse, whose rank does not depend on the units."""
    variances = np.diagonal(covariance, axis1=-2, axis2=-1)
    scales = np.sqrt(np.where(variances > 0, variances, 1))
    outer = scales[..., :, None] * scales[..., None, :]
    found: Floats = np.linalg.pinv(covariance / outer, hermitian=True) / outer
    return found
