"""Entropies and divergences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.errors import ModelError
from bayesuvius.evidence import Evidence, Likelihood
from bayesuvius.factor import Factor, with_states_of
from bayesuvius.inference import Mixture, Model
from bayesuvius.inference.findings import items_of
from bayesuvius.information import gaussian
from bayesuvius.information.sources import Source, joint_of, names_in, opened
from bayesuvius.labels import Name, Names, listing
from bayesuvius.network import BayesNet
from bayesuvius.options import as_float


def entropy(
    source: Source, variables: Names = None, *, evidence: Evidence = None, base: float = math.e
) -> float:
    """H(variables), by default of them all. It is differential for continuous variables.

    A whole discrete model's joint is never built.
    """
    model = opened(source)
    if _is_mixed(model) and variables is None and (evidence is None or not len(evidence)):
        return _in_base(_mixed_surprise(model, model), base, signed=True)
    if variables is not None or not isinstance(model, Model) or _is_mixed(model):
        if variables is None:
            seen = {} if evidence is None else dict(items_of(evidence, "evidence"))
            variables = [name for name in names_in(model) if name not in seen]
        return conditional_entropy(model, variables, (), evidence=evidence, base=base)
    # The distribution is the factors times the findings' weights, over their total.
    factors = list(model.factors)
    for name, seen in () if evidence is None else items_of(evidence, "evidence"):
        if isinstance(seen, Likelihood):
            variable = model._variable(name)
            factors.append(Factor({variable.name: variable.states}, seen.weights(variable)))
    return _in_base(_surprise(model, factors, evidence) + model.log_partition(evidence), base)


def conditional_entropy(
    source: Source,
    variables: Names,
    given: Names,
    *,
    evidence: Evidence = None,
    base: float = math.e,
) -> float:
    """H(variables | given), averaged over the states of `given`."""
    joint, (own, condition) = joint_of(source, [variables, given], evidence)
    if isinstance(joint, Mixture):
        return _in_base(gaussian.entropy(joint, own, condition), base, signed=True)
    return _in_base(_entropy_of(joint, own + condition) - _entropy_of(joint, condition), base)


def mutual_information(
    source: Source,
    first: Names = None,
    second: Names = None,
    *,
    given: Names = (),
    evidence: Evidence = None,
    base: float = math.e,
) -> float:
    """I(first; second | given). A source with two variables needs no names."""
    if first is None or second is None:
        if first is not second or len(names := names_in(opened(source))) != 2:
            raise ModelError("mutual information needs two variables, or two lists of them")
        first, second = names
    joint, (a, b, c) = joint_of(source, [first, second, given], evidence)
    if isinstance(joint, Mixture):
        return _in_base(gaussian.mutual_information(joint, a, b, c), base)
    apart = _entropy_of(joint, a + c) + _entropy_of(joint, b + c)
    return _in_base(apart - _entropy_of(joint, a + b + c) - _entropy_of(joint, c), base)


def conditional_mutual_information(
    source: Source,
    first: Names,
    second: Names,
    given: Names,
    *,
    evidence: Evidence = None,
    base: float = math.e,
) -> float:
    """I(first; second | given), which is zero just where they are independent given it."""
    return mutual_information(source, first, second, given=given, evidence=evidence, base=base)


def cross_entropy(p: Source, q: Source, *, base: float = math.e) -> float:
    """The expectation under `p` of -ln `q`: infinite where `q` rules out what `p` allows.

    They must have the same variables and states, in any order and with any structure.
    """
    truth, guess = opened(p), opened(q)
    names, others = names_in(truth), names_in(guess)
    if unshared := set(names) ^ set(others):
        differing = [name for name in names + others if name in unshared]
        raise ModelError(f"only one of the two distributions has {listing(differing)}")
    if not isinstance(truth, Model) or not isinstance(guess, Model):
        own, theirs = (joint_of(source, [names], None)[0] for source in (truth, guess))
        if isinstance(own, Factor) and isinstance(theirs, Factor):
            return cross_entropy(own, theirs, base=base)
        if isinstance(own, Factor) or isinstance(theirs, Factor):
            raise ModelError("one distribution is discrete, and the other continuous")
        return _in_base(gaussian.cross_entropy(own, theirs), base, signed=True)
    if _is_mixed(truth) or _is_mixed(guess):
        return _in_base(_mixed_surprise(truth, guess), base, signed=True)
    reference = {name: truth._variable(name) for name in truth}
    factors = [with_states_of(reference, factor) for factor in guess.factors]
    return _in_base(_surprise(truth, factors, None) + guess.log_partition(), base)


def kl_divergence(p: Source, q: Source, *, base: float = math.e) -> float:
    """D(p || q): the cross entropy less the entropy of `p`."""
    return max(cross_entropy(p, q, base=base) - entropy(p, base=base), 0.0)


def _is_mixed(source: object) -> bool:
    return isinstance(source, BayesNet) and bool(source.continuous)


def _mixed_surprise(truth: Any, guess: Any) -> float:
    """The cross entropy of two networks with continuous nodes."""
    if not (_is_mixed(truth) and _is_mixed(guess) and {*truth.continuous} == {*guess.continuous}):
        raise ModelError("the two distributions do not have the same continuous variables")
    continuous, own, theirs = gaussian.network_surprise(truth, guess), truth._parts, guess._parts
    return continuous + (cross_entropy(own.tables, theirs.tables) if own.discrete_nodes else 0.0)


def _surprise(model: Model, factors: Sequence[Factor], evidence: Evidence) -> float:
    """The expectation of -ln of a product of factors."""
    joints = model.joints([list(factor.variables) for factor in factors], evidence)
    pairs = zip(joints, factors, strict=True)
    return -math.fsum(_expected_log(joint.values, factor.values) for joint, factor in pairs)


def _entropy_of(joint: Factor, names: list[Name]) -> float:
    cells = joint.marginal(names).values
    return -_expected_log(cells, cells)


def _expected_log(weights: Floats, values: Floats) -> float:
    possible = weights > 0
    with np.errstate(divide="ignore"):
        return float(weights[possible] @ np.log(values[possible]))


def _in_base(nats: float, base: float, *, signed: bool = False) -> float:
    """Only differential entropies are `signed`; the others are negative only by rounding."""
    if not 1 < as_float(base) < math.inf:
        raise ModelError(f"the base of the logarithm must be above 1; got {base!r}")
    return (nats if signed else max(0.0, nats)) / math.log(base)
