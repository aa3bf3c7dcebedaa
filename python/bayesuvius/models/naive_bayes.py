"""Naive Bayes."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesuvius.inference.columns import Errors
from bayesuvius.inference.mixture import moments_of
from bayesuvius.labels import Name, Names
from bayesuvius.learning.dataset import Dataset
from bayesuvius.learning.parameters.estimation import Parameters
from bayesuvius.models.network_classifier import NetworkClassifier
from bayesuvius.network import BayesNet
from bayesuvius.options import not_negative

# As a share of the column's own, which is one for any column that varies.
_LEAST_VARIANCE = 1e-12


class NaiveBayes(NetworkClassifier):
    """Features that are independent within each class.

    Text, Booleans and a few whole numbers are discrete, and `alpha` is added to each of their
    counts. Other numbers are Gaussian, unless `bins` says otherwise; `variance_smoothing` times a
    feature's variance is added to its variance in each class. The other arguments are those for
    reading a table.
    """

    _allows_gaussians = True

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        variance_smoothing: float = 1e-9,
        bins: Any = None,
        discrete: Names = None,
        continuous: Names = None,
        missing: str = "random",
        errors: Errors = "raise",
    ) -> None:
        self.alpha, self.variance_smoothing, self.bins = alpha, variance_smoothing, bins
        self.discrete, self.continuous = discrete, continuous
        self.missing, self.errors = missing, errors

    def _fit(self, dataset: Dataset, target: Name) -> BayesNet:
        smoothing = not_negative("variance_smoothing", self.variance_smoothing)
        fitter = self._fitter([], dataset, target)

        def smoothed(parameters: Parameters) -> Parameters:
            shares = fitter.layout.tables.split(parameters.probabilities)[target]
            lines = parameters.regressions.reshape(-1, len(shares), 2).copy()
            means, variances = lines[..., 0], lines[..., 1] ** 2
            overall = moments_of(shares, means.T, variances.T)[1]
            lines[..., 1] = np.sqrt(variances + smoothing * overall[:, None])
            # In a constant feature, the classes differ only by rounding.
            constant = overall < _LEAST_VARIANCE
            lines[constant] = lines[constant, :1]
            return parameters._replace(regressions=lines.ravel())

        return fitter.network(smoothed if dataset.numbers else None)
