"""Models that compare, hash and pickle by their constructor's arguments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from bayesuvius.equality import same
from bayesuvius.files import Saveable


class ByValue(Saveable, ABC):
    """An immutable model that its constructor's arguments describe in full."""

    _report: Any = None

    @abstractmethod
    def _arguments(self) -> dict[str, Any]: ...

    def _column_names(self) -> dict[str, Any]:
        """Further arguments that only check the order of columns, and that `==` ignores."""
        return {}

    @property
    def report(self) -> Any:
        """For a fitted model, how the fit went. It is kept by pickling, and ignored by `==`."""
        return self._report

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return all(map(same, self._arguments().values(), other._arguments().values()))

    def __hash__(self) -> int:
        return hash((type(self), *(getattr(a, "shape", ()) for a in self._arguments().values())))

    def __reduce__(self) -> tuple[Any, ...]:
        make = partial(type(self), **self._arguments(), **self._column_names())
        return make, (), {"_report": self._report}
