"""How good predictions are: confusion matrices, ROC curves, and the curves of uplift models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesuvius import display, plotting
from bayesuvius._runtime import interruptibly, require_memory
from bayesuvius.arrays import Floats, frozen
from bayesuvius.data import Coded, new_frame
from bayesuvius.data.vectors import (
    Flags,
    in_sorted_order,
    read_indicator,
    read_labels,
    read_numbers,
    read_weights,
)
from bayesuvius.errors import DataError
from bayesuvius.labels import Label
from bayesuvius.options import whole
from bayesuvius.variable import Variable

__all__ = [
    "ConfusionMatrix",
    "QiniCurve",
    "RocCurve",
    "UpliftBins",
    "auc",
    "confusion_matrix",
    "qini_curve",
    "roc_curve",
    "uplift_bins",
]


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """`counts[i, j]` is the weight of the rows that are `labels[i]` and were called `labels[j]`."""

    labels: tuple[Label, ...]
    counts: Floats

    def __getitem__(self, pair: tuple[Label, Label]) -> float:
        actual, predicted = map(Variable("the matrix", self.labels).position, pair)
        return float(self.counts[actual, predicted])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.counts, dtype=dtype, copy=copy)

    @property
    def accuracy(self) -> float:
        """The share that was predicted rightly."""
        return float(self.counts.trace() / self.counts.sum())

    @property
    def rates(self) -> Floats:
        """P(predicted | actual): for two labels, `[[TN, FP], [FN, TP]]` as rates."""
        return _ratio(self.counts, self.counts.sum(axis=1, keepdims=True))

    @property
    def recall(self) -> dict[Label, float]:
        """For each label, the share of its rows that were found."""
        return dict(zip(self.labels, self.rates.diagonal().tolist(), strict=True))

    @property
    def precision(self) -> dict[Label, float]:
        """For each label, the share of its predictions that were right."""
        shares = _ratio(self.counts.diagonal(), self.counts.sum(axis=0))
        return dict(zip(self.labels, shares.tolist(), strict=True))

    def __repr__(self) -> str:
        shown = self.labels[: display.MOST_ROWS]
        counts = ([f"{count:.10g}" for count in row[: len(shown)]] for row in self.counts)
        lines = [[label, *row] for label, row in zip(shown, counts, strict=False)]
        return display.aligned(
            [["actual \\ predicted", *shown], *lines], len(self.labels) - len(shown)
        )


def confusion_matrix(actual: Any, predicted: Any, *, weights: Any = None) -> ConfusionMatrix:
    """Actual labels against predicted ones, in sorted order."""
    truth = read_labels(actual, "actual")
    if not (rows := len(truth.codes)):
        raise DataError("actual has no rows")
    guess = read_labels(predicted, "predicted", rows)
    known, labels = Variable("actual", truth.labels), list(truth.labels)
    places = []
    for label in guess.labels:
        if (place := known.match(label)) is None:
            place = len(labels)
            labels.append(label)
        places.append(place)
    codes, ordered = in_sorted_order(
        Coded(np.r_[truth.codes, np.take(places, guess.codes)], labels)
    )
    size = len(ordered)
    require_memory(
        f"a confusion matrix of {size:,} labels", 16 * size**2, "pass labels, not scores"
    )
    cells = codes[:rows] * size + codes[rows:]
    counts = np.bincount(cells, read_weights(weights, rows, "weights"), size**2)
    return ConfusionMatrix(tuple(ordered), frozen(counts.astype(np.float64).reshape(size, size)))


@dataclass(frozen=True, eq=False)
class RocCurve:
    """The rates when rows that score at least each threshold are called positive."""

    thresholds: Floats
    false_positive_rate: Floats
    true_positive_rate: Floats

    @property
    def auc(self) -> float:
        """The chance that a positive row outscores a negative one, a tie counting as half."""
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve, and return the axes."""
        ax = plotting.labelled(
            ax, "false positive rate", "true positive rate", f"AUC {self.auc:.3f}"
        )
        ax.plot([0, 1], [0, 1], **plotting.GUIDE)
        ax.plot(self.false_positive_rate, self.true_positive_rate)
        return ax

    def __repr__(self) -> str:
        return f"<RocCurve of {len(self.thresholds):,} points, AUC {self.auc:.6f}>"


def roc_curve(actual: Any, scores: Any, *, positive: Label = None, weights: Any = None) -> RocCurve:
    """The ROC curve, with a point for each different score. `positive` is by default 1 or True."""
    on = read_indicator(actual, "actual", positive, None, advice="name one of two with positive=")
    values, given = (
        read_numbers(scores, "scores", len(on)),
        read_weights(weights, len(on), "weights"),
    )
    sides = [on, ~on] if given is None else [given * on, given * ~on]
    thresholds, (hits, alarms) = _running_sums(values, sides)
    if not (hits[-1] and alarms[-1]):
        raise DataError("one of the two classes has no weight")
    return RocCurve(frozen(thresholds), frozen(alarms / alarms[-1]), frozen(hits / hits[-1]))


def auc(actual: Any, scores: Any, *, positive: Label = None, weights: Any = None) -> float:
    """The area under the ROC curve."""
    return roc_curve(actual, scores, positive=positive, weights=weights).auc


@dataclass(frozen=True, eq=False)
class QiniCurve:
    """The gain from treating a share of the rows, best first (Radcliffe, 2007).

    A gain is the outcome added for each row of the whole population, so the last is the average
    effect, and random targeting follows the straight line to it.
    """

    shares: Floats
    gains: Floats

    @property
    def area(self) -> float:
        """The area between the curve and random targeting: above zero if the ranking helps."""
        return float(np.trapezoid(self.gains, self.shares) - self.gains[-1] / 2)

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve beside random targeting, and return the axes."""
        ax = plotting.labelled(ax, "share treated", "gain per row", f"Qini area {self.area:.4g}")
        ax.plot([0, 1], [0, self.gains[-1]], **plotting.GUIDE)
        ax.plot(self.shares, self.gains)
        return ax

    def __repr__(self) -> str:
        return f"<QiniCurve of {len(self.shares):,} points, area {self.area:.6g}>"


def qini_curve(outcome: Any, uplift: Any, treatment: Any, *, treated: Label = None) -> QiniCurve:
    """Judge predicted uplifts on rows of an experiment that the model has not seen."""
    values, scores, arms = _experiment(outcome, uplift, treatment, treated)
    _, (given, others, given_total, others_total) = _running_sums(
        scores, [arms, ~arms, values * arms, values * ~arms]
    )
    gains = np.where(others > 0, given_total - given * _ratio(others_total, others), 0) / given[-1]
    return QiniCurve(frozen((given + others) / len(values)), frozen(gains))


@dataclass(frozen=True, eq=False)
class UpliftBins:
    """Rows in bins of falling predicted uplift, and the uplift that was seen in each."""

    rows: Floats
    predicted: Floats
    observed: Floats
    stderr: Floats

    def to_frame(self) -> Any:
        """A pandas frame with a row for each bin."""
        return new_frame({name: column.copy() for name, column in vars(self).items()})

    def plot(self, ax: Any = None) -> Any:
        """Draw the predictions as bars and what was seen with 95% intervals; return the axes."""
        ax = plotting.labelled(ax, "share of rows, by falling predicted uplift", "uplift")
        widths = self.rows / self.rows.sum()
        middles, reach = widths.cumsum() - widths / 2, 1.96 * self.stderr
        ax.bar(middles, self.predicted, widths, color="0.85", edgecolor="white", label="predicted")
        points = zip(self.observed, self.observed - reach, self.observed + reach, strict=True)
        plotting.error_bars(ax, middles.tolist(), list(points))
        ax.legend()
        return ax

    def __repr__(self) -> str:
        lines = ([f"{x:.6g}" for x in row] for row in zip(*vars(self).values(), strict=True))
        return display.aligned([list(vars(self)), *lines])


def uplift_bins(
    outcome: Any, uplift: Any, treatment: Any, *, treated: Label = None, bins: int = 10
) -> UpliftBins:
    """Up to `bins` bins of about equal size. Rows with equal predictions stay together."""
    values, scores, arms = _experiment(outcome, uplift, treatment, treated)
    bins = whole("bins", bins, 1, len(values))
    edges = np.unique(np.quantile(-scores, np.arange(1, bins + 1) / bins, method="inverted_cdf"))
    places = edges.searchsorted(-scores)
    cells = 2 * places + arms
    counts = np.bincount(cells, minlength=2 * len(edges))
    means = _ratio(np.bincount(cells, values, len(counts)), counts)
    squares = np.bincount(cells, np.square(values - means[cells]), len(counts))
    variances, rows = _ratio(squares, counts * (counts - 1)), counts[::2] + counts[1::2]
    columns = rows, np.bincount(places, scores) / rows, means[1::2] - means[::2]
    return UpliftBins(*map(frozen, (*columns, np.sqrt(variances[::2] + variances[1::2]))))


def _experiment(
    outcome: Any, uplift: Any, treatment: Any, treated: Label
) -> tuple[Floats, Floats, Flags]:
    values = read_numbers(outcome, "outcome")
    advice = "keep the rows of two arms, and name one with treated="
    arms = read_indicator(treatment, "treatment", treated, len(values), advice=advice)
    return values, read_numbers(uplift, "uplift", len(values)), arms


def _running_sums(scores: Floats, columns: list[Any]) -> tuple[Floats, list[Floats]]:
    """Infinity and each different score, falling, and each column's sum over rows that reach it."""
    order = interruptibly(scores.argsort, len(scores))[::-1]
    falling = np.r_[np.inf, scores[order]]
    ends = np.r_[falling[1:] != falling[:-1], True]
    kept = slice(None) if ends.all() else np.flatnonzero(ends)
    sums = np.zeros((len(columns), len(falling)))
    for line, column in zip(sums, columns, strict=True):
        np.cumsum(column[order], out=line[1:], dtype=np.float64)
    return falling[kept], [line[kept] for line in sums]


def _ratio(top: Any, bottom: Any) -> Floats:
    """NaN where the bottom is zero."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))
