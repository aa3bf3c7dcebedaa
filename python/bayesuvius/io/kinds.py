"""The kinds of object that our format holds. These names and parts are the format: keep them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from bayesuvius.by_value import ByValue
from bayesuvius.errors import ModelError


class _Kind(NamedTuple):
    module: str
    """Where the class is. The last word of the kind's name is the class's own."""
    parts: str
    """Each is an argument of the constructor, and an attribute; or `argument=attribute`."""
    build: Callable[..., Any] | None = None
    """From the class and the parts, where they are not just its arguments."""


def _restored(kind: type, **state: Any) -> Any:
    """A fitted estimator has no constructor for what it has learned."""
    if shadowing := [key for key in state if callable(getattr(kind, key, None))]:
        raise ModelError(f"a {kind.__name__} has no part {shadowing[0]!r}")
    made: Any = object.__new__(kind)
    vars(made).update(state)
    return made


def _stateful(module: str, names: str, prefix: str = "") -> dict[str, _Kind]:
    return {prefix + name: _Kind(module, "*", _restored) for name in names.split()}


_SWITCH = "name parents states active"
_LINEAR = "name states weights intercept given"
_ESTIMATED = "name estimator=_estimator parents=_order"
_KINDS = {
    "BayesNet": _Kind("", "nodes undirected=undirected_edges"),
    "FactorGraph": _Kind("", "states=_states factors"),
    "Factor": _Kind("", "states=_states values", lambda kind, states, values: kind(states, values)),
    "Graph": _Kind(
        "", "nodes edges undirected=undirected_edges bidirected=bidirected_edges hidden"
    ),
    "Table": _Kind("", "name states parents values"),
    "NoisyOr": _Kind("", "name states strengths leak active"),
    "NoisyMax": _Kind("", "name states effects leak descending"),
    "And": _Kind("", _SWITCH),
    "Or": _Kind("", _SWITCH),
    "Xor": _Kind("", _SWITCH),
    "AtLeast": _Kind("", f"{_SWITCH} k"),
    "Gaussian": _Kind("", "name intercept weights variance given"),
    "Softmax": _Kind("", _LINEAR),
    "Thresholds": _Kind("", f"{_LINEAR} variance cuts"),
    "Classification": _Kind("", f"{_ESTIMATED} states classes"),
    "Regression": _Kind("", f"{_ESTIMATED} variance"),
    "OneOf": _Kind("", "states=_labels", lambda kind, states: kind(list(states))),
    "Bins": _Kind("", "edges"),
    "Binning": _Kind("learning", "method count target"),
    "LinearSCM": _Kind("causal", "weights intercepts variances covariances"),
    "MarkovChain": _Kind("temporal", "states initial=_initial transition"),
    "HMM": _Kind("temporal", "states initial=_initial transition=_transition emission"),
    "emission.Categorical": _Kind("temporal", "symbols probabilities=_table"),
    "emission.Gaussian": _Kind("temporal", "means=_means covariances=_given"),
    "emission.Poisson": _Kind("temporal", "rates=_rates"),
    "Kalman": _Kind("temporal", "*"),
    "DynamicNet": _Kind("temporal", "first transition"),
    "InfluenceDiagram": _Kind("decision", "nodes"),
    "Decision": _Kind("decision", "name states parents"),
    "Utility": _Kind("decision", "name parents values"),
    "MDP": _Kind("decision", "states actions discount horizon initial transition reward"),
    "Project": _Kind("scheduling", "activities=_activities"),
    "Activity": _Kind("scheduling", "name duration variance after events"),
    "BDD": _Kind("logic", "variables root nodes"),
    "Circuit": _Kind("logic", "inputs outputs gates"),
    "Gate": _Kind(
        "logic", "name rule=kind inputs k", lambda cls, rule, **own: cls(kind=rule, **own)
    ),
    "TableGate": _Kind("logic", "outputs inputs table"),
    "FaultTree": _Kind("reliability", "top=_top order=_order house_events events gates"),
    "BlockDiagram": _Kind(
        "reliability", "name=_name order=_order failure=_events arrangement=_arrangement"
    ),
    "Series": _Kind("reliability", "parts", lambda kind, parts: kind(list(parts))),
    "Parallel": _Kind("reliability", "parts", lambda kind, parts: kind(list(parts))),
    "KOutOfN": _Kind("reliability", "k parts", lambda kind, k, parts: kind(k, list(parts))),
    "Network": _Kind("reliability", "source sink directed links"),
    "Exponential": _Kind("reliability", "rate"),
    "Weibull": _Kind("reliability", "shape scale delay"),
    "ConvolutionalCode": _Kind("coding", "length=_length feedback=_feedback forward=_forward"),
    "TurboCode": _Kind(
        "coding", "length=_length feedback=_feedback forward=_forward punctured interleaver"
    ),
    **_stateful("models", "NaiveBayes TAN LinearRegression LogisticRegression DecisionTree"),
    **_stateful("models", "UpliftTree UpliftForest GaussianMixture NMF RBM"),
    "Grown": _Kind("models.trees.grown", "names levels parts=_parts"),
    **_stateful("neural", "Classifier Regressor Autoencoder GAN LanguageModel", "neural."),
    **_stateful("neural", "SequenceClassifier SequenceRegressor", "neural."),
    "neural.Dense": _Kind("neural", "units activation"),
    "neural.Dropout": _Kind("neural", "rate"),
    "neural.Reshape": _Kind("neural", "shape"),
    "neural.Convolution": _Kind("neural", "filters size activation stride padding"),
    "neural.MaxPool": _Kind("neural", "size stride"),
    "neural.AveragePool": _Kind("neural", "size stride"),
    "neural.History": _Kind("neural", "loss validation_loss converged"),
    "neural.Stack": _Kind(
        "neural.layers",
        "layers shape",
        lambda kind, layers, shape: kind(layers[:-1], layers[-1], shape),
    ),
    "neural.Recurrence": _Kind("neural.cells", "cell=_cell units=_units"),
    "neural.Inputs": _Kind("neural.inputs", "columns levels shape scale"),
    "neural.Scale": _Kind(
        "neural.heads",
        "centre spread",
        lambda kind, centre, spread: kind(np.asarray(centre), np.asarray(spread)),
    ),
    "Variable": _Kind("variable", "name states"),
}
# Parts that are tuples in a model and plain lists in a file.
_LISTED = frozenset(
    [
        "nodes",
        "factors",
        "states",
        "parents",
        "given",
        "first",
        "transition",
        "gates",
        "inputs",
        "outputs",
        "activities",
        "variables",
        "edges",
        "undirected",
        "bidirected",
        "actions",
        "symbols",
        "interleaver",
        "cuts",
    ]
)


def is_known(name: object) -> bool:
    """Whether it is the name of a kind."""
    return isinstance(name, str) and name in _KINDS


def _class_of(name: str) -> type:
    module = import_module(f"bayesuvius.{_KINDS[name].module}".rstrip("."))
    return getattr(module, name.rpartition(".")[2])  # type: ignore[no-any-return]


@cache
def _name_of(kind: type) -> str | None:
    own = "BayesNet" if kind.__name__ == "MixedNet" else kind.__name__
    alike = [name for name in _KINDS if name.rpartition(".")[2] == own]
    ours = kind.__module__.startswith("bayesuvius.")
    return next((name for name in alike if ours and issubclass(kind, _class_of(name))), None)


def name_of(value: object) -> str | None:
    """The name of a value's kind, if it is of one."""
    kind: Any = type(value)
    return _name_of(kind)


def parts_of(value: Any) -> dict[str, Any]:
    """All that describes it."""
    parts = _KINDS[str(name_of(value))].parts
    if getattr(value, "_row_labels", None):
        raise ModelError("an emission's labelled rows have no order yet: save the HMM that has it")
    names = value._column_names() if isinstance(value, ByValue) else {}
    if parts == "*":
        return dict(value._arguments() if hasattr(value, "_arguments") else vars(value)) | names
    found: dict[str, Any] = {}
    for part in parts.split():
        key, _, attribute = part.partition("=")
        if attribute == "_states":
            variables = value._scope.values() if "values" in parts else value._codebook.variables
            found[key] = {variable.name: list(variable.states) for variable in variables}
            continue
        own = getattr(value, attribute or key)
        found[key] = list(own) if key in _LISTED and type(own) is tuple else own
    return found | names


def build(name: str, parts: dict[str, Any]) -> Any:
    """The inverse of `parts_of`. Constructors check their arguments."""
    kind, custom = _class_of(name), _KINDS[name].build
    return custom(kind, **parts) if custom else kind(**parts)
