"""Model files, and other libraries' objects."""

from __future__ import annotations

import os
from collections.abc import Collection
from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesuvius._core import Element, read_xml
from bayesuvius._runtime import require_memory
from bayesuvius.errors import FormatError, ModelError
from bayesuvius.files import write_text
from bayesuvius.io.exchange import from_pgmpy, from_pyagrum, to_pgmpy, to_pyagrum
from bayesuvius.io.text import read_text

if TYPE_CHECKING:
    from bayesuvius.reliability import FaultTree

__all__ = [
    "from_pgmpy",
    "from_pyagrum",
    "load",
    "load_evidence",
    "load_fault_tree",
    "save",
    "to_pgmpy",
    "to_pyagrum",
]

# Each format's module, which is imported at first use, and the models that it holds.
_FORMATS = {
    "json": ("native", ("object",)),
    "bif": ("bif", ("BayesNet",)),
    "dsc": ("bif", ("BayesNet",)),
    "net": ("net", ("BayesNet", "InfluenceDiagram")),
    "xmlbif": ("xmlbif", ("BayesNet", "InfluenceDiagram")),
    "xdsl": ("xdsl", ("BayesNet", "InfluenceDiagram", "DynamicNet")),
    "uai": ("uai", ("BayesNet", "FactorGraph")),
    "bench": ("bench", ("Circuit",)),
    "mef": ("mef", ("FaultTree",)),
}
# Several formats end in `.xml`, so the root element decides.
_XML = ("xml", "bifxml", "xmlbif", "xdsl", "mef")
_BY_ROOT = {"BIF": "xmlbif", "smile": "xdsl"}
_BYTES_PER_TAG = 200


def _function(verb: str, format: str) -> Any:
    return getattr(import_module(f"{__name__}.{_FORMATS[format][0]}"), f"{verb}_{format}")


def _format(name: str, format: str | None, known: Collection[str]) -> str:
    kind = (format or name.lower().removesuffix(".gz").rpartition(".")[2]).lower()
    if kind not in known:
        choices = ", ".join(known)
        raise FormatError(f"the format must be one of {choices}, by extension or by format=", name)
    return kind


def _root(text: str, path: str) -> Element:
    require_memory(f"{path}: holding its elements", _BYTES_PER_TAG * text.count("<"))
    return read_xml(text, path)


def load(
    path: str | os.PathLike[str], *, format: str | None = None, encoding: str | None = None
) -> Any:
    """Read a model from a file, plain or gzipped. The `format` is by default its extension.

    The text is UTF-8, unless a byte-order mark, `encoding` or an XML declaration says otherwise.
    """
    name = os.fsdecode(path)
    kind = _format(name, format, dict.fromkeys([*_FORMATS, *_XML]))
    text = read_text(name, encoding)
    if kind not in _XML:
        return _function("read", kind)(text, name)

    root = _root(text, name)
    if root.tag in _BY_ROOT:
        return _function("read", _BY_ROOT[root.tag])(root, text)
    if root.tag != "opsa-mef":
        root.fail(f"the root element is <{root.tag}>, not <BIF>, <smile> or <opsa-mef>")
    return _function("read", "mef")(root)


def load_fault_tree(
    path: str | os.PathLike[str], *others: str | os.PathLike[str], encoding: str | None = None
) -> FaultTree:
    """Read an Open-PSA model that is spread over several files, such as a tree and its data."""
    from bayesuvius.io.mef import read_mef

    names = map(os.fsdecode, (path, *others))
    return read_mef(*(_root(read_text(name, encoding), name) for name in names))


def load_evidence(path: str | os.PathLike[str]) -> dict[int, int]:
    """Read a UAI `.evid` file, as a dict from variables to states."""
    from bayesuvius.io.uai import read_evidence

    name = os.fsdecode(path)
    return read_evidence(read_text(name, None), name)


def save(model: Any, path: str | os.PathLike[str], *, format: str | None = None) -> None:
    """Write a model as UTF-8, gzipped if the name ends in `.gz`. A failure changes no file."""
    name, classes = os.fsdecode(path), {kind.__name__ for kind in type(model).__mro__}
    known = {kind: kind for kind, (_, holds) in _FORMATS.items() if not classes.isdisjoint(holds)}
    for alias, kind in (("xml", "mef"), ("xml", "xmlbif"), ("bifxml", "xmlbif")):
        known |= {alias: kind} if kind in known else {}
    try:
        written = _function("write", known[_format(name, format, known)])(model)
    except ModelError as error:
        raise FormatError(f"nothing was written: {error}", name) from None
    except RecursionError:
        raise FormatError("nothing was written: the model is nested too deeply", name) from None
    write_text(name, "\n".join([*written, ""]))
