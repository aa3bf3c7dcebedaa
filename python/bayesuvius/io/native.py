"""Our own format: JSON that names constructors from a fixed list. `docs/format.md` describes it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesuvius._runtime import require_memory
from bayesuvius.errors import FormatError, ModelError, TooLarge
from bayesuvius.io import kinds
from bayesuvius.io.plain import decode_label, encode_label

VERSION = 1
_ARRAY_TYPES = ("float64", "float32", "int64", "int32", "int16", "int8", "bool", "object")
_UNSIGNED = ("uint64", "uint32", "uint16", "uint8")


def write_json(model: Any) -> list[str]:
    """The lines of a file."""
    if kinds.name_of(model) is None:
        raise ModelError(f"a {type(model).__name__} is not a model that can be saved")
    document = {"format": "bayesuvius", "version": VERSION, "model": _encode(model)}
    text = json.dumps(document, allow_nan=False)
    # A line for each node, so that files can be compared. In a string, the quotes are escaped.
    return text.replace('}, {"kind": ', '},\n{"kind": ').split("\n")


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return _encode(value.item())
    if (name := kinds.name_of(value)) is not None:
        return {"kind": name} | {key: _encode(own) for key, own in kinds.parts_of(value).items()}
    if isinstance(value, np.ndarray):
        cells = value.ravel().tolist()
        if value.dtype.kind not in "biuf" or not np.isfinite(value).all():
            cells = list(map(_encode, cells))
        dtype = value.dtype.name if value.dtype.kind in "biuf" else "object"
        return {"kind": "array", "type": dtype, "shape": list(value.shape), "cells": cells}
    if hasattr(value, "tocsr"):
        rows = value.tocsr()
        parts = {"cells": rows.data, "columns": rows.indices, "starts": rows.indptr}
        return {"kind": "sparse", "shape": list(rows.shape)} | {
            key: own.tolist() for key, own in parts.items()
        }
    if isinstance(value, Mapping):
        return {"kind": "dict", "items": [[_encode(k), _encode(v)] for k, v in value.items()]}
    if isinstance(value, list | range):
        return list(map(_encode, value))
    if type(value) is tuple:
        return {"kind": "tuple", "items": list(map(_encode, value))}
    if callable(value):
        raise ModelError(f"it holds the function {value!r}, and a file holds no code")
    return encode_label(value)


def read_json(text: str, path: str) -> Any:
    """The model in a file."""
    containers = text.count("[") + text.count("{")
    require_memory(f"{path}: holding its values", 32 * text.count(",") + 100 * containers)
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
        if not isinstance(document, dict) or document.get("format") != "bayesuvius":
            raise ModelError('this is not a bayesuvius model: it lacks "format": "bayesuvius"')
        if (version := document["version"]) != VERSION:
            advice = "upgrade bayesuvius to read it"
            raise ModelError(f"the format's version is {version!r}, not {VERSION}; {advice}")
        if kinds.name_of(model := _decode(document["model"])) is None:
            raise ModelError("the file holds no model")
        return model
    except json.JSONDecodeError as error:
        raise FormatError(f"this is not valid JSON: {error.msg}", path, error.lineno) from None
    except TooLarge:
        raise
    except RecursionError:
        raise FormatError("the file is nested too deeply", path) from None
    except ModelError as error:
        raise FormatError(str(error), path) from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"the model is not valid: {cause}", path) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ModelError(f"an object repeats one of its keys, {[key for key, _ in pairs][:12]}")
    return found


def _decode(given: Any) -> Any:
    if isinstance(given, list):
        return [_decode(own) if isinstance(own, dict | list) else own for own in given]
    if not isinstance(given, dict):
        return given
    if (kind := given["kind"]) == "array":
        if (dtype := given["type"]) not in _ARRAY_TYPES + _UNSIGNED:
            raise ModelError(f"an array cannot have the type {dtype!r}")
        try:
            cells = np.fromiter(
                _decode(given["cells"]) if dtype == "object" else given["cells"], dtype
            )
        except TypeError:
            cells = np.fromiter(_decode(given["cells"]), dtype)
        return cells.reshape(given["shape"])
    if kind == "sparse":
        from scipy.sparse import csr_array

        require_memory("a sparse matrix", 64 * max(given["shape"]))
        parts = np.array(given["cells"], float), given["columns"], given["starts"]
        (matrix := csr_array(parts, shape=tuple(given["shape"]))).check_format()
        return matrix
    if kind == "dict":
        return {_decode(key): _decode(value) for key, value in given["items"]}
    if kind == "tuple":
        return tuple(_decode(given["items"]))
    if kinds.is_known(kind):
        return kinds.build(kind, {key: _decode(own) for key, own in given.items() if key != "kind"})
    return decode_label(given)
