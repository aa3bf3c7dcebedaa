"""Variational Bayes for a Gaussian mixture (Bishop, 2006, section 10.2).

The weights are Dirichlet. A precision matrix is Wishart; a diagonal one is made of Wisharts of one
dimension. The E step is EM's, at the expected precisions and with other weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from bayesuvius.arrays import Floats
from bayesuvius.learning.iteration import Step
from bayesuvius.models.mixture.steps import (
    Components,
    Rows,
    Sums,
    along,
    diagonal_matrix,
    diagonals,
    pooled,
    pooled_counts,
    squares,
)

# The prior mean is worth this many rows: few, so that it does not widen far clusters.
_MEAN_STRENGTH = 0.01


class Belief(NamedTuple):
    """`covariances` are the inverses of the expected precisions."""

    counts: Floats
    means: Floats
    covariances: Floats


class Variational:
    """The prior is centred on the data, and expects a component to have a share of its spread.

    `narrowing` is how much narrower than usual that share is; the means' prior stays as wide.
    """

    def __init__(
        self,
        rows: Rows,
        centre: Floats,
        variances: Floats,
        shape: str,
        concentration: float,
        narrowing: float,
    ) -> None:
        self._rows, self._centre, self._shape = rows, centre, shape
        self._concentration, self._scatter = concentration, diagonal_matrix(variances, shape)
        self._strength = _MEAN_STRENGTH * narrowing
        # The order of each Wishart, which is also its prior degrees of freedom.
        self._order = len(centre) if shape in ("full", "tied") else 1

    def update(self, sums: Sums, means: Floats) -> Belief:
        """The posterior, from sums about these means."""
        offsets, rank = self._centre - means, sums.seconds.ndim
        strengths = sums.counts + self._strength
        shifts = (sums.firsts + self._strength * offsets) / strengths[:, None]
        scatter = sums.seconds + self._strength * squares(offsets, rank)
        scatter -= along(strengths, scatter) * squares(shifts, rank)
        freedom = self._order + pooled_counts(sums.counts, scatter, self._shape)
        covariances = (self._scatter + pooled(scatter, self._shape)) / freedom
        return Belief(sums.counts, means + shifts, covariances)

    def components(self, belief: Belief) -> Components:
        """The mixture at the posterior's centre."""
        counts = belief.counts + self._concentration
        return Components(np.log(counts / counts.sum()), belief.means, belief.covariances)

    def step(self, belief: Belief) -> Step[Belief]:
        """The evidence lower bound, and a better belief."""
        counts, means, covariances = belief
        (count, width), order = means.shape, self._order
        strengths, alphas = counts + self._strength, counts + self._concentration
        freedom = order + pooled_counts(counts, covariances, self._shape).ravel()
        halves = (freedom[:, None] - np.arange(order)) / 2
        digammas, log_weights = digamma(halves).sum(axis=1), digamma(alphas) - digamma(alphas.sum())
        # E ln |precision| less ln |E precision|.
        gaps = width / order * (digammas - order * np.log(freedom / 2))
        offsets = log_weights + gaps / 2 - width / (2 * strengths)
        sums = self._rows.expect(Components(offsets, means, covariances))

        dense, away = covariances.ndim == 3, squares(means - self._centre, covariances.ndim)
        precisions = np.linalg.inv(covariances) if dense else 1 / covariances
        volumes = np.linalg.slogdet(covariances)[1] if dense else np.log(covariances).sum(axis=1)
        prior = diagonals(self._scatter[None])
        ratios = self._strength / strengths
        of_means = width * (ratios - 1 - np.log(ratios)).sum() / 2
        of_means += self._strength * (precisions * away).sum() / 2
        of_weights = gammaln(alphas.sum()) - gammaln(alphas).sum() + counts @ log_weights
        of_weights += count * gammaln(self._concentration) - gammaln(count * self._concentration)
        gammas = (gammaln((order - np.arange(order)) / 2) - gammaln(halves)).sum(axis=1)
        of_precisions = (
            order / 2 * (volumes + width * np.log(freedom) - np.log(prior).sum())
            + ((diagonals(precisions) * prior).sum(axis=1) - width * freedom) / 2
            + width / order * (gammas + (freedom - order) / 2 * digammas)
        )
        # A Wishart that is shared has been counted once for each use.
        uses = {"tied": count, "spherical": width}.get(self._shape, 1)
        divergence = of_means + of_weights + of_precisions.sum() / uses
        return Step(sums.log_likelihood - float(divergence), self.update(sums, means))
