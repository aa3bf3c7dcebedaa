"""Linear Gaussian state-space models."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesuvius._core import temporal as core
from bayesuvius._runtime import room
from bayesuvius.arrays import Floats, finite, shaped
from bayesuvius.by_value import ByValue
from bayesuvius.errors import DataError, ModelError
from bayesuvius.labels import Label, Name, is_missing, listing, several
from bayesuvius.learning.iteration import Coordinates, Step
from bayesuvius.network import BayesNet
from bayesuvius.nodes.gaussian import Gaussian
from bayesuvius.options import generator, whole
from bayesuvius.temporal import sequences
from bayesuvius.temporal.fitting import climb
from bayesuvius.temporal.kalman_fit import ESTIMABLE, Moments, at, flatten, maximize, unflatten
from bayesuvius.temporal.kalman_labels import by_labels
from bayesuvius.temporal.parameters import as_covariances, root, symmetric
from bayesuvius.temporal.sequences import Layout

_MATRICES = ("transition", "observation", "transition_cov", "observation_cov")


@dataclass(frozen=True, eq=False)
class Estimates:
    """The state's mean and covariance at each step, and ln of the density of the readings."""

    means: Floats
    covariances: Floats
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Forecast:
    """At each step ahead, the distribution of the state and that of the readings."""

    means: Floats
    covariances: Floats
    observation_means: Floats
    observation_covariances: Floats


class Sample(NamedTuple):
    """A draw from a state-space model."""

    states: Floats
    observations: Floats


class Kalman(ByValue):
    """`x[t] = F x[t-1] + B u[t] + N(0, Q)` and `y[t] = H x[t] + N(0, R)`.

    F is `transition`, H `observation`, Q and R their covariances, and B `control`. Each is a
    matrix, or has a leading axis with a matrix for each step; a single number is a 1 by 1 matrix.
    `initial_mean` and `initial_cov` describe the first step before its reading, so `F[0]`, `Q[0]`
    and `u[0]` have no effect. Covariances may be singular.

    Readings have a row for each step, with NaN where a sensor gave none. A list of series, or an
    array with a further axis, gives a list of results. `sensors` and `inputs` name the columns of
    the readings and of the controls, so that a frame with them in another order is refused.
    """

    def __init__(
        self,
        *,
        transition: ArrayLike,
        observation: ArrayLike,
        transition_cov: ArrayLike,
        observation_cov: ArrayLike,
        initial_mean: ArrayLike,
        initial_cov: ArrayLike,
        control: ArrayLike | None = None,
        sensors: Iterable[Label] | None = None,
        inputs: Iterable[Label] | None = None,
    ) -> None:
        given, names = by_labels(
            {"sensor": sensors, "input": inputs},
            transition=transition,
            observation=observation,
            transition_cov=transition_cov,
            observation_cov=observation_cov,
            initial_mean=initial_mean,
            initial_cov=initial_cov,
            control=control,
        )
        parts = {name: _matrices(given[name], name) for name in _MATRICES}
        states = parts["transition"].shape[-1]
        width = parts["observation"].shape[-2]
        shapes = [(states, states), (width, states), (states, states), (width, width)]
        if control is not None:
            cells = finite(given["control"], "control")
            column = cells.shape == (states,)
            parts["control"] = _matrices(cells[:, None] if column else cells, "control")
            shapes.append((states, parts["control"].shape[-1]))
        for (name, cells), shape in zip(parts.items(), shapes, strict=True):
            shaped(cells, name, (*cells.shape[:-2], *shape))
        lengths = {len(cells) for cells in parts.values() if cells.ndim == 3}
        if len(lengths) > 1:
            raise ModelError(
                f"the matrices that vary have different numbers of steps: {listing(lengths)}"
            )
        mean, spread = (
            np.atleast_1d(finite(given["initial_mean"], "initial_mean")),
            _matrices(given["initial_cov"], "initial_cov"),
        )
        parts["initial_mean"] = shaped(mean, "initial_mean", (states,))
        parts["initial_cov"] = shaped(spread, "initial_cov", (states, states))
        for name in ("transition_cov", "observation_cov", "initial_cov"):
            parts[name] = as_covariances(parts[name], name)
        self._parts, self._states, self._sensors = parts, states, width
        counts = {"sensor": width, "input": parts.get("control", np.empty(0)).shape[-1]}
        self._names = {
            kind: sequences.column_names(names[kind], counts[kind], kind) for kind in counts
        }
        self._length = lengths.pop() if lengths else None
        self._model = [parts[name] for name in (*_MATRICES, "initial_mean", "initial_cov")]

    @property
    def transition(self) -> Floats:
        """F."""
        return self._parts["transition"]

    @property
    def observation(self) -> Floats:
        """H."""
        return self._parts["observation"]

    @property
    def transition_cov(self) -> Floats:
        """Q."""
        return self._parts["transition_cov"]

    @property
    def observation_cov(self) -> Floats:
        """R."""
        return self._parts["observation_cov"]

    @property
    def initial_mean(self) -> Floats:
        """The first step's mean, before its reading."""
        return self._parts["initial_mean"]

    @property
    def initial_cov(self) -> Floats:
        """The first step's covariance, before its reading."""
        return self._parts["initial_cov"]

    @property
    def control(self) -> Floats | None:
        """B, if there are controls."""
        return self._parts.get("control")

    def log_likelihood(self, readings: Any, *, controls: Any = None, progress: bool = True) -> Any:
        """ln of the density of the readings; for several series, an array."""
        seen, drifts, layout = self._read(readings, controls)
        totals = core.kalman(
            "filter", self._model, (seen, drifts), layout.ends, [None] * 3, progress
        )
        return layout.totals(_in_range(totals))

    def filter(self, readings: Any, *, controls: Any = None, progress: bool = True) -> Any:
        """`Estimates` of each step's state, given the readings so far."""
        return self._estimates("filter", readings, controls, progress=progress)

    def smooth(self, readings: Any, *, controls: Any = None, progress: bool = True) -> Any:
        """`Estimates` of each step's state, given all the readings."""
        return self._estimates("smooth", readings, controls, progress=progress)

    def forecast(
        self, readings: Any, steps: int, *, controls: Any = None, progress: bool = True
    ) -> Any:
        """A `Forecast` of the next `steps` steps. `controls` covers those steps too."""
        ahead = whole("steps", steps, 0)
        seen, drifts, layout = self._read(readings, controls, ahead)
        (means, covariances), _ = self._run("filter", seen, drifts, layout, progress=progress)

        def forecast(span: slice) -> Forecast:
            last, own = slice(span.stop - ahead, span.stop), span.stop - span.start
            return self._forecast(
                means[last].copy(), covariances[last].copy(), slice(own - ahead, own)
            )

        return layout.each(forecast)

    def stream(self) -> KalmanStream:
        """A filter that takes one reading at a time."""
        return KalmanStream(self)

    def sample(self, steps: int, *, controls: Any = None, seed: int | None = None) -> Sample:
        """A series of `states`, and its `observations`."""
        source, count = generator(seed), whole("steps", steps)
        gaps, drifts, layout = self._read(np.empty((0, self._sensors)), controls, count)

        def noise(covariance: Floats, rows: int) -> Floats:
            scale = root(at(covariance, slice(count)))
            return (scale @ source.standard_normal((rows, scale.shape[-1], 1)))[..., 0]

        # With no readings, the filter's means follow the dynamics, so the shocks go in as drifts.
        shocks = noise(self.transition_cov, count) + (0 if drifts is None else drifts)
        model = [
            *self._model[:4],
            self.initial_mean + noise(self.initial_cov, 1)[0],
            self.initial_cov,
        ]
        states, covariances = self._rooms(count, 2)
        core.kalman(
            "filter", model, (gaps, shocks), layout.ends, [states, covariances, None], False
        )
        exact = (at(self.observation, slice(count)) @ states[..., None])[..., 0]
        return Sample(states, exact + noise(self.observation_cov, count))

    def unroll(self, steps: int, *, controls: Any = None) -> BayesNet:
        """The network of Gaussian nodes `("state", t, i)` and `("observation", t, j)`."""
        count, nodes, before = whole("steps", steps), list[Gaussian](), list[Name]()
        _, drifts, _ = self._read(np.empty((0, self._sensors)), controls, count)
        for step in range(count):
            state: list[Name] = [("state", step, index) for index in range(self._states)]
            sensors: list[Name] = [("observation", step, index) for index in range(self._sensors)]
            transition, observation, shocks, noises = (at(m, step) for m in self._model[:4])
            if step:
                drift = np.zeros(self._states) if drifts is None else drifts[step]
                nodes += _nodes(state, drift, transition, before, shocks)
            else:
                nodes += _nodes(state, self.initial_mean, transition[:, :0], [], self.initial_cov)
            nodes += _nodes(sensors, np.zeros(self._sensors), observation, state, noises)
            before = state
        return BayesNet(nodes)

    def fit(
        self,
        readings: Any,
        *,
        controls: Any = None,
        estimate: Iterable[str] = ("transition_cov", "observation_cov"),
        max_iterations: int = 1000,
        tolerance: float = 1e-10,
        progress: bool = True,
    ) -> Kalman:
        """A new model, by EM from this one. `estimate` names the parameters to change."""
        names = set(map(str, several(estimate, ())))
        if not names or names - set(ESTIMABLE):
            raise ModelError(f"estimate= takes some of {listing(ESTIMABLE)}; got {estimate!r}")
        for name in names & set(_MATRICES):
            if self._parts[name].ndim == 3 or self._parts.get(f"{name}_cov", np.eye(1)).ndim == 3:
                raise ModelError(
                    f"{name} cannot be estimated, since it or its noise varies in time"
                )
        seen, drifts, layout = self._read(readings, controls)
        layout.refuse_rows(readings)
        if np.isnan(seen).all():
            raise DataError("there are no readings to fit")

        def improve(model: Kalman) -> Step[Kalman]:
            found, totals = model._run("smooth", seen, drifts, layout, progress=False, outputs=3)
            parts = maximize(model._parts, names, Moments(*found), seen, drifts, layout)
            return Step(float(totals.sum()), Kalman(**parts))

        order = sorted(names)
        coordinates = Coordinates[Kalman](
            lambda model: flatten(model._parts, order),
            lambda vector: Kalman(**unflatten(vector, self._parts, order)),
        )
        best = climb(
            [self],
            improve,
            coordinates=coordinates,
            observations=len(seen),
            max_iterations=max_iterations,
            tolerance=tolerance,
            progress=progress,
        )
        frames = {"sensor": readings, "input": controls}
        best._names = {
            kind: own
            or (None if frames[kind] is None else sequences.columns_of_any(frames[kind], layout))
            for kind, own in self._names.items()
        }
        return best

    def _read(
        self, readings: Any, controls: Any, ahead: int = 0
    ) -> tuple[Floats, Floats | None, Layout]:
        """The readings with gaps for the steps `ahead`, and what the controls add at each step."""

        def read(series: Any) -> Floats:
            seen = sequences.read_finite(
                series, self._sensors, "the readings", self._names["sensor"]
            )
            self._require_steps(len(seen) + ahead)
            if ahead:
                self._rooms(ahead, 2)
                return np.vstack([seen, np.full((ahead, self._sensors), np.nan)])
            return seen

        many = sequences.are_many(readings, 1 if self._sensors == 1 else 2)
        # A matrix is one series, so that too many columns are an error and not a batch.
        many &= getattr(readings, "ndim", 3) != 2
        seen, layout = sequences.gather(readings, read, many=many)
        if controls is None and self.control is None:
            return seen, None, layout
        each = controls if many and controls is not None else [controls] * len(layout.ends)
        if len(each) != len(layout.ends):
            raise DataError(f"there are controls for {len(each):,} of {len(layout.ends):,} series")
        spans = [slice(0, span.stop - span.start) for span in layout.spans()]
        return seen, np.concatenate(list(map(self._drifts, each, spans))), layout

    def _drifts(self, controls: Any, steps: slice) -> Floats:
        if self.control is None:
            raise ModelError("controls were given, but the model has no control matrix")
        if controls is None:
            raise DataError("the model has a control matrix, so it needs controls")
        inputs = sequences.read_finite(
            controls, self.control.shape[-1], "the controls", self._names["input"]
        )
        if len(inputs) != steps.stop - steps.start:
            raise DataError(
                f"there are {len(inputs):,} controls for {steps.stop - steps.start:,} steps"
            )
        unknown = np.isnan(inputs)
        # The first step's control is not used.
        unknown[: int(steps.start == 0)] = False
        sequences.refuse_steps(unknown, "a control is missing")
        matrix, inputs = at(self.control, steps), np.nan_to_num(inputs)
        return inputs @ matrix.T if matrix.ndim == 2 else np.einsum("tij,tj->ti", matrix, inputs)

    def _require_steps(self, steps: int) -> None:
        if self._length is not None and steps > self._length:
            raise DataError(
                f"the model has matrices for {self._length:,} steps, and {steps:,} are needed"
            )

    def _rooms(self, steps: int, outputs: int) -> list[Floats]:
        shapes = [(self._states,), (self._states,) * 2, (self._states,) * 2][:outputs]
        return [room("the estimates", steps, *shape, advice="use stream()") for shape in shapes]

    def _run(
        self,
        question: str,
        seen: Floats,
        drifts: Floats | None,
        layout: Layout,
        *,
        progress: bool,
        outputs: int = 2,
    ) -> tuple[list[Floats], Floats]:
        found = self._rooms(len(seen), outputs)
        totals = core.kalman(
            question, self._model, (seen, drifts), layout.ends, [*found, None][:3], progress
        )
        layout.require_possible(
            _in_range(totals), lambda span: int(np.isnan(found[0][span, 0]).argmax())
        )
        return found, totals

    def _estimates(self, question: str, readings: Any, controls: Any, *, progress: bool) -> Any:
        seen, drifts, layout = self._read(readings, controls)
        (means, covariances), totals = self._run(question, seen, drifts, layout, progress=progress)
        each = iter(totals.tolist())
        return layout.each(lambda span: Estimates(means[span], covariances[span], next(each)))

    def _forecast(self, means: Floats, covariances: Floats, steps: slice) -> Forecast:
        matrix, noise = at(self.observation, steps), at(self.observation_cov, steps)
        spread = symmetric(matrix @ covariances @ matrix.mT) + noise
        return Forecast(means, covariances, (matrix @ means[..., None])[..., 0], spread)

    def _arguments(self) -> dict[str, Any]:
        return {"control": None} | self._parts

    def _column_names(self) -> dict[str, Any]:
        return {f"{kind}s": names for kind, names in self._names.items() if names is not None}

    def __repr__(self) -> str:
        return f"<Kalman filter of {self._states:,} states and {self._sensors:,} sensors>"


def _matrices(values: ArrayLike, name: str) -> Floats:
    cells = np.atleast_2d(finite(values, name))
    if cells.ndim > 3 or not cells.size:
        raise ModelError(
            f"{name} must be a matrix, or one for each step; it has shape {cells.shape}"
        )
    return cells


def _nodes(
    names: list[Name], offsets: Floats, matrix: Floats, parents: list[Name], covariance: Floats
) -> Iterator[Gaussian]:
    """`offsets + matrix @ parents + noise`, with each noise regressed on those before it."""
    for index, name in enumerate(names):
        slopes = np.zeros(len(names))
        if index:
            slopes[:index] = covariance[index, :index] @ sequences.inverse(
                covariance[:index, :index]
            )
        own = np.eye(len(names))[index] - slopes
        pairs = zip([*parents, *names], [*own @ matrix, *slopes], strict=True)
        weights = {parent: float(weight) for parent, weight in pairs if weight}
        yield Gaussian(name, float(own @ offsets), weights, max(float(own @ covariance @ own), 0))


def _in_range(totals: Floats) -> Floats:
    if np.isnan(totals).any():
        raise ModelError("the state or its variance grew past what a 64-bit float can hold")
    return totals


class KalmanStream:
    """A Kalman filter, one step at a time and in constant memory."""

    def __init__(self, model: Kalman) -> None:
        self.model = model
        self.steps = 0
        """How many readings have been taken in."""
        self.log_likelihood = 0.0
        """ln of their density."""
        # After the first step the covariance is in the core's factored form, and loses no digits.
        self._state = [model.initial_mean, model.initial_cov]

    def update(self, reading: Any = None, *, control: Any = None) -> Estimates:
        """Take in the next reading, or a gap. The result has one mean and one covariance.

        After an error, the stream is as it was before the call.
        """
        row = np.full(self.model._sensors, np.nan) if is_missing(reading) else reading
        seen = sequences.read_finite(
            [row], self.model._sensors, "the readings", self.model._names["sensor"]
        )
        means, packed, log_likelihood = self._advance(seen, None if control is None else [control])
        self._state = [means[0].copy(), packed[0]]
        self.steps += 1
        self.log_likelihood += log_likelihood
        return Estimates(means[0], _unpacked(packed[0]), self.log_likelihood)

    def forecast(self, steps: int, *, controls: Any = None) -> Forecast:
        """The next `steps` steps."""
        gaps = np.full((whole("steps", steps, 0), self.model._sensors), np.nan)
        means, packed, _ = self._advance(gaps, controls)
        return self.model._forecast(
            means, _unpacked(packed), slice(self.steps, self.steps + len(gaps))
        )

    def _advance(self, seen: Floats, controls: Any) -> tuple[Floats, Floats, float]:
        model, steps = self.model, slice(self.steps, self.steps + len(seen))
        model._require_steps(steps.stop)
        uncontrolled = controls is None and (model.control is None or steps.stop <= 1)
        drifts = None if uncontrolled else model._drifts(controls, steps)
        means, packed = model._rooms(len(seen), 2)
        matrices = [at(matrix, steps) for matrix in model._model[:4]]
        question, ends = "resume" if self.steps else "start", np.array([len(seen)])
        totals = core.kalman(
            question, matrices + self._state, (seen, drifts), ends, [means, packed, None], False
        )
        if _in_range(totals)[0] == -np.inf:
            raise sequences.impossible(self.steps)
        return means, packed, float(totals[0])


def _unpacked(packed: Floats) -> Floats:
    """Uᵀ D U, from the unit triangle U with D on its diagonal."""
    weights = np.where(np.eye(packed.shape[-1], dtype=bool), 1, packed)
    variances = np.diagonal(packed, axis1=-2, axis2=-1)
    return symmetric(weights.mT @ (variances[..., None] * weights))
