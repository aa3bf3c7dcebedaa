"""Entropies, divergences and moments.

A `source` is a network, a factor graph, a factor (which is normalised first), a `Mixture`, or data.
Data with a column of measurements stands for the Gaussian with its moments, and other data for its
frequencies. Results are in nats unless a `base` is given: 2 for bits.
"""

from bayesuvius.information.measures import (
    conditional_entropy,
    conditional_mutual_information,
    cross_entropy,
    entropy,
    kl_divergence,
    mutual_information,
)
from bayesuvius.information.moments import (
    correlation,
    covariance,
    expectation,
    partial_correlation,
    variance,
)

__all__ = [
    "conditional_entropy",
    "conditional_mutual_information",
    "correlation",
    "covariance",
    "cross_entropy",
    "entropy",
    "expectation",
    "kl_divergence",
    "mutual_information",
    "partial_correlation",
    "variance",
]
