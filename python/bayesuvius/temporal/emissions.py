"""How a hidden state gives rise to an observation."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesuvius._core import temporal as core
from bayesuvius._runtime import room
from bayesuvius.arrays import Floats, finite, shaped
from bayesuvius.by_value import ByValue
from bayesuvius.data.axes import holds_labels, in_order, label_order, labels_along
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Label, listing
from bayesuvius.nodes.table import distributions
from bayesuvius.options import next_seed
from bayesuvius.temporal import sequences, sparse
from bayesuvius.temporal.parameters import as_covariances, normalized, symmetric
from bayesuvius.variable import Variable, labelled, state_array, variable_of

# No fitted variance, in any direction, falls below this share of the data's.
LEAST_VARIANCE = 1e-8
# With fewer expected visits than this, a state keeps its parameters.
_UNVISITED = 1e-200
_VECTORS = ("state", "component")


class Emission(ByValue):
    """A distribution of observations for each hidden state.

    A new kind of observation needs only these methods.
    """

    axes = 1
    """The axes of one sequence: 1 for labels or numbers, and 2 for vectors."""

    # The labels on the rows of each argument that had any, until an HMM gives the states' order.
    _row_labels: Mapping[str, Sequence[Label]] = {}
    # The names of a vector's components, if they are known.
    _components: Sequence[Label] | None = None

    @abstractmethod
    def __len__(self) -> int:
        """The number of hidden states."""

    @abstractmethod
    def read(self, sequence: Any) -> NDArray[Any]:
        """A user's sequence, checked, as an array with a row for each step."""

    @abstractmethod
    def log_likelihoods(self, seen: NDArray[Any]) -> Floats:
        """ln P(observation | state), for each step and state. A gap has zeros."""

    @abstractmethod
    def refit(self, seen: NDArray[Any], weights: Floats) -> Emission:
        """The likeliest parameters, given each state's probability at each step."""

    @abstractmethod
    def draw(self, states: NDArray[np.int32], source: np.random.Generator) -> NDArray[Any]:
        """An observation from each of the states."""

    @abstractmethod
    def expected(self, beliefs: Floats) -> Floats:
        """For each distribution of the state, the mean observation or each symbol's chance."""

    def is_degenerate(self, seen: NDArray[Any]) -> bool:
        """Whether a fit has closed in on a few observations, and so has a spurious likelihood."""
        return False

    def _note_rows(self, **labels: Sequence[Label] | None) -> None:
        self._row_labels = {name: own for name, own in labels.items() if own is not None}

    def _over(self, states: Variable) -> Emission:
        """The same emission, with labelled rows in the order of an HMM's states."""
        if not self._row_labels:
            return self
        arguments = self._arguments()
        for name, labels in self._row_labels.items():
            arguments[name] = arguments[name][label_order(labels, states, f"the emission's {name}")]
        return type(self)(**arguments, **self._column_names())

    def _column_names(self) -> dict[str, Any]:
        return {} if self._components is None else {"components": self._components}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return self._row_labels == other._row_labels and super().__eq__(other)

    __hash__ = ByValue.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        make, arguments, state = super().__reduce__()
        return make, arguments, state | {"_row_labels": self._row_labels}


class Categorical(Emission):
    """A states by symbols table. The `symbols` are by default its own labels, or 0, 1, 2, ..."""

    def __init__(self, probabilities: ArrayLike, *, symbols: Iterable[Label] | None = None) -> None:
        if holds_labels(probabilities):
            rows, columns = labels_along(probabilities, ["state", "symbol"])
            self._note_rows(probabilities=rows)
            variable = None if columns is None else Variable("symbol", columns)
            if symbols is not None:
                variable = Variable("symbol", symbols)
            symbols = variable.states if variable else None
            probabilities = in_order(
                probabilities, [None, variable], "emission", ["state", "symbol"]
            )
        self._table = distributions(probabilities, "emission", 2)
        self._variable = variable_of("symbol", symbols, self._table.shape[1])
        self._labels = state_array(self._variable)

    @property
    def probabilities(self) -> Floats:
        """The table."""
        return self._table

    @property
    def symbols(self) -> tuple[Label, ...]:
        """The labels of the table's columns."""
        return self._variable.states

    def __len__(self) -> int:
        return len(self._table)

    def read(self, sequence: Any) -> NDArray[Any]:
        """Each symbol's position, and -1 for a gap."""
        return sequences.read_symbols(sequence, self._variable, counted=self._labels is None)

    def log_likelihoods(self, seen: NDArray[Any]) -> Floats:
        """The logarithms of the symbols' columns."""
        with np.errstate(divide="ignore"):
            rows: Floats = np.vstack([np.log(self._table.T), np.zeros(len(self))])[seen]
        return rows

    def refit(self, seen: NDArray[Any], weights: Floats) -> Categorical:
        """Each state's weighted shares of the symbols."""
        counts = np.zeros(self._table.shape[::-1])
        core.count_symbols(seen, weights, counts)
        return Categorical(normalized(counts.T, self._table), symbols=self.symbols)

    def draw(self, states: NDArray[np.int32], source: np.random.Generator) -> NDArray[Any]:
        """A symbol from each of the states."""
        codes = states.copy()
        core.walk(sparse.compressed(self._table), None, next_seed(source), codes)
        return labelled(codes, self._labels)

    def expected(self, beliefs: Floats) -> Floats:
        """Each symbol's probability."""
        return beliefs @ self._table

    def _arguments(self) -> dict[str, Any]:
        return {"probabilities": self._table, "symbols": self.symbols}

    def __repr__(self) -> str:
        return f"<Categorical emission of {len(self):,} states over {listing(self.symbols, 8)}>"


class Gaussian(Emission):
    """A mean and a variance for each state: numbers, or for vectors a row each.

    For vectors, `covariances` has either a matrix for each state, or a row of variances, in which
    case the components are independent and stay so when fitted. Single components may be missing.
    `components` names them, so that a frame with its columns in another order is refused.
    """

    def __init__(
        self, means: ArrayLike, covariances: ArrayLike, *, components: Iterable[Label] | None = None
    ) -> None:
        names: Sequence[Label] | None = None if components is None else list(components)
        if holds_labels(means) or holds_labels(covariances):
            rows, columns = labels_along(means, _VECTORS)
            own_rows, own_columns = labels_along(covariances, _VECTORS)
            self._note_rows(means=rows, covariances=own_rows)
            names = names or columns or own_columns
            means = _by_components(means, names, "means")
            covariances = _by_components(covariances, names, "covariances")
        self._means, given = finite(means, "means"), finite(covariances, "covariances")
        if self._means.ndim not in (1, 2) or not self._means.size:
            raise ModelError("means needs a number or a row for each state")
        self._centres = self._means.reshape(len(self._means), -1)
        count, size = self._centres.shape
        self._components = sequences.column_names(names, size, "component")
        self._given = shaped(given, "covariances", self._means.shape, (count, size, size))
        matrices = given if given.ndim == 3 else given.reshape(count, size, 1) * np.eye(size)
        self._matrices = as_covariances(matrices, "covariances")
        self.axes = 1 if size == 1 else 2
        try:
            self._roots = np.linalg.cholesky(self._matrices)
        except np.linalg.LinAlgError:
            raise ModelError("every state's covariance must be positive, not singular") from None

    @property
    def means(self) -> Floats:
        """Each state's mean."""
        return self._means

    @property
    def covariances(self) -> Floats:
        """Each state's variances or covariance matrix, in the shape given."""
        return self._given

    def __len__(self) -> int:
        return len(self._means)

    def read(self, sequence: Any) -> NDArray[Any]:
        """A row for each step, with NaN for a gap."""
        return sequences.read_finite(sequence, self._centres.shape[1], names=self._components)

    def log_likelihoods(self, seen: NDArray[Any]) -> Floats:
        """The log-density of the components that are present."""
        out = room("the likelihoods", len(seen), len(self))
        if not np.isnan(seen).any():
            core.gaussian_log_densities(np.ascontiguousarray(seen), *self._whole, out)
            return out
        out.fill(0)
        for steps, present in sequences.gap_patterns(seen):
            readings = np.ascontiguousarray(seen[steps][:, present])
            part = np.empty((len(readings), len(self)))
            core.gaussian_log_densities(readings, *self._densities(present), part)
            out[steps] = part
        return out

    @cached_property
    def _whole(self) -> tuple[Floats, Floats, Floats]:
        return self._densities(slice(None))

    def _densities(self, present: Any) -> tuple[Floats, Floats, Floats]:
        """Over some components: each state's mean, its whitening matrix, and its peak."""
        roots = np.linalg.cholesky(self._matrices[:, present][:, :, present])
        peaks = -np.log(np.diagonal(roots, axis1=1, axis2=2) * math.tau**0.5).sum(axis=1)
        centres = np.ascontiguousarray(self._centres[:, present])
        return centres, np.ascontiguousarray(np.linalg.inv(roots)), peaks

    def refit(self, seen: NDArray[Any], weights: Floats) -> Gaussian:
        """Weighted means and covariances. A missing component counts by its expectation."""
        count, size = self._centres.shape
        visits, sums, squares = (
            np.zeros(count),
            np.zeros((count, size)),
            np.zeros((count, size, size)),
        )
        for steps, present in sequences.gap_patterns(seen):
            slopes, rest = sequences.completion(self._matrices, present)
            columns = np.ascontiguousarray(seen[steps].T[present])
            for state, shares in enumerate(np.ascontiguousarray(weights[steps].T)):
                # Taken about the old mean, so that a large offset costs no digits.
                offsets, total = columns - self._centres[state, present, None], shares.sum()
                weighted = offsets * shares
                visits[state] += total
                sums[state] += slopes[state] @ weighted.sum(axis=1)
                squares[state] += slopes[state] @ (weighted @ offsets.T) @ slopes[state].T
                squares[state] += total * rest[state]
        visited, matrices = visits > _UNVISITED, self._matrices.copy()
        shifts = sums / np.where(visited, visits, np.inf)[:, None]
        moments = squares[visited] / visits[visited, None, None]
        matrices[visited] = moments - shifts[visited, :, None] * shifts[visited, None, :]
        full, scale = self._given.ndim == 3, _scale(seen)
        values, vectors = np.linalg.eigh((matrices if full else matrices * np.eye(size)) / scale)
        if (low := values[:, 0] < LEAST_VARIANCE).any():
            raised = (vectors * values.clip(LEAST_VARIANCE)[:, None, :]) @ vectors.mT
            matrices[low] = raised[low] * scale
        diagonal = np.diagonal(matrices, axis1=1, axis2=2).reshape(self._means.shape)
        means = (self._centres + shifts).reshape(self._means.shape)
        return Gaussian(means, symmetric(matrices) if full else diagonal)

    def is_degenerate(self, seen: NDArray[Any]) -> bool:
        """Whether some variance has shrunk as far as fitting lets it."""
        return bool(np.linalg.eigvalsh(self._matrices / _scale(seen)).min() < 1.01 * LEAST_VARIANCE)

    def draw(self, states: NDArray[np.int32], source: np.random.Generator) -> NDArray[Any]:
        """A number or a vector from each of the states."""
        draws = source.standard_normal((len(states), self._centres.shape[1]))
        for state, (centre, root) in enumerate(zip(self._centres, self._roots, strict=True)):
            draws[states == state] = centre + draws[states == state] @ root.T
        return draws.reshape(-1, *self._means.shape[1:])

    def expected(self, beliefs: Floats) -> Floats:
        """The mean observation."""
        return beliefs @ self._means

    def _arguments(self) -> dict[str, Any]:
        return {"means": self._means, "covariances": self._given}

    def __repr__(self) -> str:
        return f"Gaussian(means={self._means.tolist()}, covariances={self._given.tolist()})"


def _by_components(values: Any, labels: Sequence[Label] | None, subject: str) -> Any:
    """With every axis after the states' in the order of the components."""
    component = None if labels is None else Variable("component", labels)
    return in_order(values, [None, component, component], subject, [*_VECTORS, "component"])


def spreads(seen: Floats) -> Floats:
    """Each component's standard deviation, or one where it has none."""
    columns = (column[~np.isnan(column)] for column in seen.T)
    return np.array([(column.std() if len(column) else 0) or 1.0 for column in columns])


def _scale(seen: Floats) -> Floats:
    return np.outer(deviations := spreads(seen), deviations)


class Poisson(Emission):
    """A rate for each state; or a row of rates, for several independent counts.

    `components` names those, as for a `Gaussian`.
    """

    def __init__(self, rates: ArrayLike, *, components: Iterable[Label] | None = None) -> None:
        names: Sequence[Label] | None = None if components is None else list(components)
        if holds_labels(rates):
            rows, columns = labels_along(rates, _VECTORS)
            self._note_rows(rates=rows)
            rates = _by_components(rates, names := names or columns, "rates")
        self._rates = finite(rates, "rates")
        if self._rates.ndim not in (1, 2) or not self._rates.size or self._rates.min() < 0:
            raise ModelError("rates needs a number or a row for each state, none negative")
        self._rows = self._rates.reshape(len(self._rates), -1)
        self._components = sequences.column_names(names, self._rows.shape[1], "component")
        self.axes = 1 if self._rows.shape[1] == 1 else 2

    @property
    def rates(self) -> Floats:
        """Each state's mean counts."""
        return self._rates

    def __len__(self) -> int:
        return len(self._rates)

    def read(self, sequence: Any) -> NDArray[Any]:
        """A row for each step, with NaN for a gap."""
        counts = sequences.read_finite(sequence, self._rows.shape[1], names=self._components)
        faulty = (counts < 0) | (counts > np.floor(counts))
        sequences.refuse_steps(faulty, "a count is negative or not whole")
        return counts

    def log_likelihoods(self, seen: NDArray[Any]) -> Floats:
        """ln of the probability of the counts that are present."""
        from scipy.special import gammaln

        counts, silent = np.nan_to_num(seen), self._rows.T == 0
        terms = np.column_stack([counts, ~np.isnan(seen), gammaln(counts + 1).sum(axis=1)])
        slopes = np.vstack([np.log(self._rows.T + silent), -self._rows.T, -np.ones(len(self))])
        out: Floats = np.matmul(terms, slopes, out=room("the likelihoods", len(seen), len(self)))
        if silent.any():
            out[counts @ silent > 0] = -np.inf
        return out

    def refit(self, seen: NDArray[Any], weights: Floats) -> Poisson:
        """Each state's weighted mean counts."""
        totals, visits = weights.T @ np.nan_to_num(seen), weights.T @ ~np.isnan(seen)
        rates = np.divide(totals, visits, out=self._rows.copy(), where=visits > _UNVISITED)
        return Poisson(rates.reshape(self._rates.shape))

    def draw(self, states: NDArray[np.int32], source: np.random.Generator) -> NDArray[Any]:
        """Counts from each of the states."""
        return source.poisson(self._rates[states])

    def expected(self, beliefs: Floats) -> Floats:
        """The mean counts."""
        return beliefs @ self._rates

    def _arguments(self) -> dict[str, Any]:
        return {"rates": self._rates}

    def __repr__(self) -> str:
        return f"Poisson({self._rates.tolist()})"


class Given(Emission):
    """Stands in where the observations are already log-likelihoods."""

    axes = 2

    def __init__(self, states: Variable) -> None:
        self._states = states

    def __len__(self) -> int:
        return len(self._states.states)

    def read(self, sequence: Any) -> NDArray[Any]:
        """The matrix, in which a row of NaN is a gap."""
        cells = sequences.read_numbers(sequence, len(self), "the log-likelihoods")
        columns = sequences.column_labels(sequence) or ()
        if any(self._states.match(label) is not None for label in columns):
            order = label_order(columns, self._states, "the table of log-likelihoods")
            cells = cells.take(order, axis=1)
        if cells.size and not cells.max() < np.inf:
            cells = np.where(np.isnan(cells).all(axis=1, keepdims=True), 0, cells)
            sequences.refuse_steps(~(cells < np.inf), "a log-likelihood is NaN or +inf")
        return cells

    def log_likelihoods(self, seen: NDArray[Any]) -> Floats:
        """The matrix itself."""
        return seen

    def refit(self, seen: NDArray[Any], weights: Floats) -> Given:
        """There is nothing to fit."""
        return self

    def draw(self, states: NDArray[np.int32], source: np.random.Generator) -> NDArray[Any]:
        """There is nothing to draw from."""
        raise ModelError("this HMM has no emission, so it cannot give observations")

    def expected(self, beliefs: Floats) -> Floats:
        """There is nothing to expect."""
        raise ModelError("this HMM has no emission, so it cannot give observations")

    def _arguments(self) -> dict[str, Any]:
        return {"states": self._states}


def scattered(like: Emission, seen: NDArray[Any], source: np.random.Generator) -> Emission:
    """An emission of the same kind and shape, from which a fit can start afresh."""
    if isinstance(like, Categorical):
        shares = np.bincount(seen[seen >= 0], minlength=len(like.symbols)) + 0.5
        table = (
            shares * source.exponential(size=like.probabilities.shape) * (like.probabilities > 0)
        )
        return Categorical(table / table.sum(axis=1, keepdims=True), symbols=like.symbols)
    if not isinstance(like, Gaussian | Poisson):
        return like
    if np.isnan(seen).all(axis=0).any():
        raise DataError("a component of the observations is missing at every step")
    deviations = spreads(seen)
    points = seen[source.integers(len(seen), size=2000)]
    points = np.where(np.isnan(points), np.nanmean(seen, axis=0), points)
    # Each centre is drawn by its squared distance from the others (Arthur and Vassilvitskii, 2007).
    centres, distances = [], np.full(len(points), 1e200)
    for _ in range(len(like)):
        centres.append(points[source.choice(len(points), p=distances / distances.sum())])
        squares = (((points - centres[-1]) / deviations) ** 2).sum(axis=1)
        distances = np.minimum(distances, squares + 1e-9)
    if isinstance(like, Poisson):
        rates = np.array(centres) + source.random((len(like), len(deviations)))
        return Poisson(rates.reshape(like.rates.shape))
    means = np.array(centres) + 0.05 * deviations * source.standard_normal(np.shape(centres))
    variances = np.diag(deviations**2) if like.covariances.ndim == 3 else deviations**2
    covariances = np.tile(variances.ravel(), len(like)).reshape(like.covariances.shape)
    return Gaussian(means.reshape(like.means.shape), covariances)
