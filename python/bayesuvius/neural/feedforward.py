"""Feed-forward networks, with scikit-learn's conventions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.data.vectors import read_weights
from bayesuvius.errors import DataError
from bayesuvius.models import estimator
from bayesuvius.models.numeric import NumericEstimator
from bayesuvius.neural import heads
from bayesuvius.neural.activations import sigmoid, softmax
from bayesuvius.neural.heads import Scale
from bayesuvius.neural.inputs import Inputs, finite, read_targets, with_weight
from bayesuvius.neural.layers import Dense, Noise, Stack, layers_of, spatial_axes
from bayesuvius.neural.training import Descent, Player, Rows, train
from bayesuvius.options import generator, one_of


@dataclass(eq=False, repr=False)
class _Supervised(Descent, estimator.Estimator):
    layers: Any = (100,)

    def _fit(
        self,
        X: Any,
        read: tuple[Inputs, Floats],
        head: tuple[Callable[..., Any], Any, int],
        sample_weight: Any,
    ) -> None:
        (inputs, values), (cost, targets, width), rng = read, head, generator(self.seed)
        stack = Stack(self.layers, Dense(width, "identity"), inputs.shape)
        given = read_weights(sample_weight, len(values))
        masses = np.ones(len(values)) if given is None else given / given.mean()

        def loss(weights: Any, rows: Rows, noise: Noise) -> Any:
            outputs = stack(weights, values[rows], noise)
            return cost(outputs, targets[rows], masses[rows] / len(rows))

        player = Player(stack.initial(rng), loss, self)
        self.history_ = train([player], len(values), self, rng)
        self.weights_, self._stack, self._inputs = player.weights, stack, inputs
        self._fitted_on(X, inputs.columns)

    def _outputs(self, X: Any) -> Floats:
        self._require_fit()
        return self._stack.predict(self.weights_, self._inputs.read(self, X))


@dataclass(eq=False, repr=False)
class Classifier(_Supervised, estimator.Classifier):
    """The hidden `layers`, and then a softmax. `loss` is `"cross_entropy"` or `"squared"`."""

    _: KW_ONLY
    loss: str = "cross_entropy"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sets `classes_`, `weights_` and `history_`."""
        squared = one_of("loss", self.loss, ("cross_entropy", "squared")) == "squared"
        read = Inputs.of(X, spatial_axes(self.layers), sample_weight)
        codes, classes = estimator.read_classes(y, len(read[1]))
        cost = heads.brier if squared else heads.cross_entropy
        self._fit(X, read, (cost, codes, len(classes)), sample_weight)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A row of probabilities for each row of `X`, in the order of `classes_`."""
        return np.asarray(softmax(self._outputs(X)))


@dataclass(eq=False, repr=False)
class Regressor(_Supervised, estimator.Regressor):
    """The hidden `layers`, and then a linear one for each column of `y`; by squared error."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sets `weights_` and `history_`, whose losses are shares of the variance of `y`."""
        read = Inputs.of(X, spatial_axes(self.layers), sample_weight)
        targets = read_targets(y, len(read[1]))
        scale = Scale.of(with_weight(targets, sample_weight))
        standard = scale.standard(targets).reshape(len(targets), -1)
        self._fit(X, read, (heads.squared_error, standard, standard.shape[1]), sample_weight)
        self._scale = scale
        return self

    def predict(self, X: Any) -> Floats:
        """The expected `y` of each row."""
        outputs = self._outputs(X)
        return self._scale.natural(outputs if self._scale.centre.ndim else outputs[:, 0])


@dataclass(eq=False, repr=False)
class Autoencoder(Descent, NumericEstimator):
    """Rows through a code of `n_components` numbers, and back.

    `layers` are on the way in, and in reverse on the way out. `loss` is `"squared"` or, for cells
    from 0 to 1, `"cross_entropy"`.
    """

    n_components: int = 2
    layers: Any = (64,)
    _: KW_ONLY
    loss: str = "squared"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sets `history_`."""
        matrix, rng = self._matrix(X, fitting=True), generator(self.seed)
        binary = one_of("loss", self.loss, ("squared", "cross_entropy")) == "cross_entropy"
        if binary:
            outside = (matrix.values < 0) | (matrix.values > 1)
            matrix.refuse(outside, "is not from 0 to 1, as cross entropy needs")
        scale, width = Scale.of(matrix.values), len(matrix.columns)
        values = scale.standard(matrix.values)
        layers = layers_of(self.layers)
        encoder = Stack(layers, Dense(self.n_components, "identity"), (width,))
        decoder = Stack(layers[::-1], Dense(width, "identity"), (int(self.n_components),))
        inward = encoder.initial(rng)
        cost = heads.binary_cross_entropy if binary else heads.squared_error
        targets, count = matrix.values if binary else values, len(inward)

        def loss(weights: Any, rows: Rows, noise: Noise) -> Any:
            outputs = decoder(weights[count:], encoder(weights, values[rows], noise), noise)
            return cost(outputs, targets[rows], heads.even(len(rows)))

        player = Player([*inward, *decoder.initial(rng)], loss, self)
        self.history_ = train([player], len(values), self, rng)
        self._encoder = encoder, player.weights[:count]
        self._decoder = decoder, player.weights[count:]
        self._scale, self._binary = scale, binary
        self._fitted_on(X, matrix.columns)
        return self

    def transform(self, X: Any) -> Floats:
        """Each row's code."""
        values, (stack, weights) = self._matrix(X).values, self._encoder
        return stack.predict(weights, self._scale.standard(values))

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """`fit`, and then `transform` for the same rows."""
        return self.fit(X).transform(X)

    def inverse_transform(self, codes: Any) -> Floats:
        """The rows that these codes stand for."""
        self._require_fit()
        values, (stack, weights) = finite(codes, "the codes"), self._decoder
        if values.shape[1:] != (width := stack.shape[0],):
            raise DataError(f"the codes need {width} columns; their shape is {values.shape}")
        outputs = stack.predict(weights, values)
        return np.asarray(sigmoid(outputs) if self._binary else self._scale.natural(outputs))

    def reconstruction_error(self, X: Any) -> Floats:
        """Each row's mean squared error, in standard deviations. An odd row's is large."""
        misses = self.inverse_transform(self.transform(X)) - self._matrix(X).values
        return np.asarray(np.square(misses / self._scale.spread).mean(axis=1))
