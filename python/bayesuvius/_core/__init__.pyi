from collections.abc import Hashable, Sequence
from typing import Any, NoReturn, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from . import approx as approx
from . import causal as causal
from . import coding as coding
from . import effects as effects
from . import fit as fit
from . import gaussian as gaussian
from . import latent as latent
from . import learn as learn
from . import logic as logic
from . import sample as sample
from . import temporal as temporal

__all__ = [
    "Codes",
    "Element",
    "Engine",
    "Graph",
    "__version__",
    "approx",
    "causal",
    "coding",
    "contract",
    "decode",
    "effects",
    "first_invalid",
    "fit",
    "gaussian",
    "latent",
    "layout",
    "learn",
    "logic",
    "memory_limit",
    "read_bif",
    "read_net",
    "read_uai",
    "read_uai_evidence",
    "read_xml",
    "rescale_rows",
    "sample",
    "set_alone",
    "set_memory_limit",
    "set_simd",
    "set_threads",
    "simd",
    "simd_levels",
    "split_factors",
    "temporal",
    "threads",
]

_Floats: TypeAlias = NDArray[np.float64]
_Findings: TypeAlias = list[int | tuple[int, list[float]]]
_Operand: TypeAlias = tuple[_Floats, dict[Hashable, Any]]
_Point: TypeAlias = tuple[float, float]
_Edges: TypeAlias = Sequence[tuple[int, int]]

__version__: str

def threads() -> int: ...
def set_alone(alone: bool) -> bool: ...
def set_threads(count: int) -> None: ...
def memory_limit() -> int: ...
def set_memory_limit(bytes: int) -> None: ...
def simd() -> str: ...
def simd_levels() -> list[str]: ...
def set_simd(level: str) -> bool: ...
def contract(
    operation: str, left: _Operand, right: _Operand, out: dict[Hashable, Any]
) -> _Floats: ...
def first_invalid(values: _Floats) -> int | None: ...
def rescale_rows(values: _Floats, tolerance: float) -> tuple[float, int | None]: ...
def split_factors(
    kind: type, values: _Floats, variables: list[Any], out: dict[Any, Any]
) -> None: ...
def layout(boxes: Sequence[_Point], edges: _Edges) -> tuple[list[_Point], list[list[_Point]]]: ...
def decode(data: bytes, encoding: str) -> str | None: ...
def read_bif(
    text: str, path: str, dsc: bool
) -> list[tuple[str, list[str], list[int], _Floats, bool, int]]: ...
def read_net(
    text: str, path: str
) -> list[
    tuple[str, list[str], list[str], list[str] | None, _Floats | None, list[tuple[str, str]], int]
]: ...
def read_xml(text: str, path: str) -> Element: ...

@final
class Element:
    @property
    def tag(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def word(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def line(self) -> int: ...
    @property
    def attributes(self) -> dict[str, str]: ...
    @property
    def children(self) -> list[Element]: ...
    def fail(self, cause: str) -> NoReturn: ...
    def attribute(self, name: str) -> str: ...
    def all(self, *tags: str) -> list[Element]: ...
    def only(self, tag: str) -> Element: ...
    def allow(self, *tags: str) -> None: ...
    def numbers(self) -> _Floats: ...

def read_uai(
    text: str, path: str
) -> tuple[bool, list[int], list[list[int]], _Floats, list[int]]: ...
def read_uai_evidence(text: str, path: str) -> list[tuple[int, int]]: ...

@final
class Graph:
    def __new__(
        cls, nodes: int, directed: _Edges, undirected: _Edges, bidirected: _Edges
    ) -> Self: ...
    def order_or_cycle(self) -> tuple[list[int], list[int]]: ...
    def related(self, node: int, kind: str) -> list[int]: ...
    def closure(
        self, starts: Sequence[int], kind: str, within: Sequence[int] | None = None
    ) -> list[int]: ...
    def open_path(
        self,
        first: Sequence[int],
        second: Sequence[int],
        given: Sequence[int],
        incoming: Sequence[int] = ...,
        outgoing: Sequence[int] = ...,
    ) -> list[tuple[int, int]] | None: ...
    def causal_nodes(self, treatments: Sequence[int], outcomes: Sequence[int]) -> list[int]: ...
    def front_door(
        self, treatments: Sequence[int], outcomes: Sequence[int], candidates: Sequence[int]
    ) -> list[int] | None: ...
    def projection(
        self, hidden: Sequence[int]
    ) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]: ...
    def may_cause(self, start: int, targets: Sequence[int], avoided: Sequence[int]) -> bool: ...

@final
class Codes:
    def __new__(cls, variables: Sequence[tuple[Hashable, Sequence[Hashable]]]) -> Self: ...
    def of(self, evidence: object) -> _Findings | None: ...

@final
class Engine:
    def __new__(
        cls,
        sizes: Sequence[int],
        scopes: Sequence[Sequence[int]],
        tables: Sequence[_Floats],
        directed: bool,
        route: str = "cheapest",
    ) -> Self: ...
    def joint(self, targets: Sequence[int], findings: _Findings, progress: bool) -> _Floats: ...
    def joints(
        self, groups: Sequence[Sequence[int]], findings: _Findings, progress: bool
    ) -> _Floats: ...
    def marginals(self, count: int, findings: _Findings, progress: bool) -> _Floats: ...
    def log_total(self, findings: _Findings, progress: bool) -> float: ...
    def slopes(self, findings: _Findings, progress: bool) -> _Floats: ...
    def explain(
        self, targets: Sequence[int], findings: _Findings, count: int, progress: bool
    ) -> list[tuple[float, list[int]]]: ...
    def rows(
        self,
        question: tuple[str, Sequence[int], int],
        columns: Sequence[tuple[int, NDArray[np.int32]]],
        weights: _Floats | None,
        out: _Floats,
        progress: bool,
    ) -> _Floats: ...
    def describe(
        self, targets: Sequence[int] | None, observed: Sequence[int]
    ) -> tuple[list[list[int]], list[int | None], float]: ...
