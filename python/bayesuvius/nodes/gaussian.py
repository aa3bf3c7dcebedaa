"""A continuous node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from bayesuvius.arrays import Floats
from bayesuvius.errors import ModelError
from bayesuvius.labels import Label, Name, Names, printable
from bayesuvius.nodes.linear import Continuous, Linear, Parameter


class Gaussian(Linear):
    """`intercept`, plus each continuous parent times its weight, plus normal noise.

    With discrete parents, named in `given`, any parameter may depend on their states: as an array
    with an axis for each, or as a dict from their states. A `variance` of zero leaves no noise.
    """

    __slots__ = ()

    def __init__(
        self,
        name: Name,
        intercept: Parameter = 0.0,
        weights: Mapping[Any, Parameter] | None = None,
        variance: Parameter = 1.0,
        *,
        given: Names = (),
    ) -> None:
        super().__init__(name, [0], [intercept, variance], weights, given)
        self._variable = Continuous(name)

    @classmethod
    def _of(
        cls, name: Name, given: tuple[Name, ...], inputs: tuple[Name, ...], parameters: Floats
    ) -> Self:
        """From parameters that are known to be valid, read-only, and laid out as when bound."""
        node = cls.__new__(cls)
        node._variable, node._miss = Continuous(name), 0.0
        node._given, node._parents = given, given + inputs
        node._lay_out(parameters)
        return node

    @property
    def states(self) -> tuple[Label, ...]:
        """There are none."""
        raise ModelError(f"{self.name!r} is continuous, so it has no states")

    @property
    def variance(self) -> Any:
        """That of the noise, laid out as the intercept."""
        return self._parameter(1)

    def __repr__(self) -> str:
        if self._given:
            return super().__repr__()
        terms = "".join(
            f" {'-' if weight < 0 else '+'} {abs(weight):.6g} {printable(parent)}"
            for parent, weight in self.weights.items()
        )
        mean = f"{self.intercept:.6g}{terms}"
        return f"<Gaussian {self.name!r}: mean {mean}, variance {self.variance:.6g}>"
