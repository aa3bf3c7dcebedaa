"""What scikit-learn expects of an estimator, and how `X` and `y` are read."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats, label_array, to_floats
from bayesuvius.data import Frame, frame_of
from bayesuvius.data.array_frame import columns_of, frame_of_vectors
from bayesuvius.data.vectors import (
    in_sorted_order,
    read_column,
    read_labels,
    read_numbers,
    read_weights,
)
from bayesuvius.equality import same
from bayesuvius.errors import DataError, ModelError
from bayesuvius.files import Saveable
from bayesuvius.labels import Name, find, listing
from bayesuvius.variable import Variable


class NotFitted(ModelError, AttributeError):
    """An estimator was used before `fit`."""


class Features(NamedTuple):
    """`X` as a frame, and its columns in the order in which the estimator was fitted on them."""

    frame: Frame
    columns: Sequence[Name]


class Estimator(Saveable):
    """Its parameters are the arguments of `__init__`, which stores them and does nothing else.

    `fit` ends with `_fitted_on`, so that a fit that fails leaves the estimator as it was.
    """

    _accepts_gaps: ClassVar[bool] = False
    _fitted_columns: tuple[Name, ...]
    _fitted_by_name: bool
    n_features_in_: int
    feature_names_in_: NDArray[np.object_]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments that would make the same estimator."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Change arguments, for the next `fit`."""
        known = self.get_params()
        for name in parameters:
            find(name, dict.fromkeys(known.keys()), type(self).__name__, "parameter")
        for name, value in parameters.items():
            setattr(self, name, value)
        return self

    def _fitted_on(self, X: Any, columns: Sequence[Name]) -> None:
        """Mark the estimator as fitted on these columns."""
        self._fitted_columns, self._fitted_by_name = tuple(columns), has_names(X)
        self.n_features_in_ = len(columns)
        vars(self).pop("feature_names_in_", None)
        if self._fitted_by_name and all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFitted(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _features(self, X: Any) -> Features:
        """Rows to predict for. Columns go by name if both sides have names, else by position."""
        self._require_fit()
        frame, columns = read_features(X)
        if self._fitted_by_name and has_names(X):
            return Features(frame, [frame.columns[frame.position(n)] for n in self._fitted_columns])
        if len(columns) != self.n_features_in_:
            raise DataError(
                f"X has {len(columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return Features(frame, columns)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted_columns" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(categorical=True, string=True, allow_nan=self._accepts_gaps)
        return Tags(estimator_type=None, target_tags=TargetTags(required=True), input_tags=inputs)

    def __eq__(self, other: object) -> bool:
        """Whether the parameters, and all that was fitted, are the same."""
        return same(vars(self), vars(other)) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


class Classifier(Estimator, ABC):
    """An estimator of the probabilities of `classes_`."""

    classes_: NDArray[Any]

    @abstractmethod
    def predict_proba(self, X: Any) -> Floats:
        """A row of probabilities for each row of `X`, in the order of `classes_`."""

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        probabilities = self.predict_proba(X)
        if (unknown := np.isnan(probabilities[:, 0])).any():
            raise DataError(f"row {unknown.argmax()} has a gap, so its class cannot be predicted")
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly."""
        return accuracy(self.predict(X), y, sample_weight, self.classes_)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags


class Regressor(Estimator, ABC):
    """An estimator of numbers."""

    @abstractmethod
    def predict(self, X: Any) -> Floats:
        """The expected outcome of each row."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²: one less the residual sum of squares over the total."""
        return determination(self.predict(X), y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def accuracy(predicted: NDArray[Any], y: Any, sample_weight: Any, classes: NDArray[Any]) -> float:
    """The share of predictions that are right. `y` may spell the `classes` in its own way."""
    (codes, labels), known = read_classes(y, len(predicted)), Variable("y", classes.tolist())
    truth = labels.astype(object)
    for place, label in enumerate(labels.tolist()):
        if (position := known.match(label)) is not None:
            truth[place] = known.states[position]
    right = predicted.astype(object) == truth[codes]
    return float(np.average(right, weights=read_weights(sample_weight, len(predicted))))


def determination(predicted: Floats, y: Any, sample_weight: Any) -> float:
    """R², averaged over the outcomes if there are several."""
    if predicted.ndim > 1:
        if (truth := to_floats(y, "y", DataError)).shape != predicted.shape:
            raise DataError(f"y has the shape {truth.shape}, not {predicted.shape}")
        pairs = zip(predicted.T, truth.T, strict=True)
        return float(np.mean([determination(*pair, sample_weight) for pair in pairs]))
    outcome, weights = read_numbers(y, "y", len(predicted)), read_weights(sample_weight, len(y))
    return r_squared(outcome, outcome - predicted, weights)


def r_squared(outcome: Floats, residuals: Floats, weights: Floats | None) -> float:
    """NaN where the outcome does not vary."""
    spread = outcome - np.average(outcome, weights=weights)
    left, total = (x @ (x if weights is None else x * weights) for x in (residuals, spread))
    return float(1 - left / total) if total else float("nan")


def read_features(X: Any) -> Features:
    """A frame, or a two-dimensional array whose columns are named `x0`, `x1` and so on."""
    if has_names(X):
        frame = frame_of(X)
        return Features(frame, frame.columns)
    if hasattr(X, "toarray"):
        raise DataError("X is a sparse matrix; pass X.toarray()")
    cells = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if cells.ndim != 2 or not cells.shape[1]:
        raise DataError(
            f"X must be a frame, or an array with a column for each feature; got {cells.shape}"
        )
    lines: Any = columns_of(cells)
    # A list may hold the rows of a masked array.
    if np.ma.is_masked(X) or (isinstance(X, list | tuple) and any(map(np.ma.is_masked, X))):
        lines = np.ma.array(lines, mask=np.ma.getmaskarray(np.ma.array(X)).T)
    frame = frame_of_vectors({f"x{place}": own for place, own in enumerate(lines)})
    return Features(frame, frame.columns)


def read_classes(
    y: Any, rows: int, *, allow_gaps: bool = False
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Each row's class as a position, and the classes that occur, sorted as scikit-learn needs."""
    given = read_column(y, "y", rows).coded("y") if allow_gaps else read_labels(y, "y", rows)
    codes, labels = in_sorted_order(given)
    if fractions := [x for x in labels if isinstance(x, float) and not x.is_integer()]:
        raise DataError(
            f"y must hold classes, not continuous values such as {listing(fractions, 3)}"
        )
    return codes.astype(np.intp, copy=False), label_array(labels)


def has_names(X: Any) -> bool:
    """Whether `X` is a frame rather than an array."""
    # Looking on the class spares a lazy frame from working out its columns.
    return isinstance(X, Mapping) or hasattr(type(X), "columns")
