"""Labels in other tools' formats, which hold only text, and not all of that.

A label that a format cannot hold is written as a plain word. A comment at the end of the file, the
note, says what each such word stands for, and which edges are undirected.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

from bayesuvius.errors import FormatError, ModelError
from bayesuvius.io.plain import decode_label, encode_label
from bayesuvius.labels import Label, Name

IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
QUOTABLE = re.compile(r'[^\s"\\]([^"\\]*[^\s"\\])?')
_MARK = "bayesuvius-labels "
_KEYWORDS = frozenset(
    [
        "network",
        "variable",
        "probability",
        "property",
        "type",
        "discrete",
        "default",
        "table",
        "net",
        "node",
        "potential",
        "decision",
        "utility",
        "continuous",
        "function",
        "class",
        "instance",
        "temporal",
    ]
)


class Note(NamedTuple):
    """By the words in the file."""

    names: dict[str, Name]
    labels: dict[str, dict[str, Label]]
    undirected: list[tuple[str, str]]

    def name(self, word: str) -> Name:
        """What a variable's word stands for."""
        return self.names.get(word, word)

    def states(self, word: str, states: Sequence[str]) -> Sequence[Label]:
        """What its states' words stand for."""
        own = self.labels.get(word)
        return [own.get(state, state) for state in states] if own else states

    def undirected_among(self, nodes: Sequence[Any]) -> list[tuple[Name, Name]]:
        """The undirected edges, less any that the file no longer has."""
        if not (pairs := [(self.name(a), self.name(b)) for a, b in self.undirected]):
            return []
        edges = {frozenset((parent, node.name)) for node in nodes for parent in node.parents}
        return [pair for pair in pairs if frozenset(pair) in edges]


def read_note(text: str, path: str) -> Note:
    """The file's note; an empty one if it has none."""
    start = text.rfind(_MARK + "{")
    line_start = max(text.rfind(ending, 0, max(start, 0)) for ending in "\r\n") + 1
    if start < 0 or text[line_start:start].strip() not in ("//", "%", "#", "<!--"):
        return Note({}, {}, [])
    try:
        note = json.JSONDecoder().raw_decode(text, start + len(_MARK))[0]
        return Note(
            {word: decode_label(own) for word, own in note["names"].items()},
            {
                word: {state: decode_label(own) for state, own in states.items()}
                for word, states in note["states"].items()
            },
            [(str(first), str(second)) for first, second in note["undirected"]],
        )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        cause = "the comment that lists the labels is damaged; mend it, or delete it"
        raise FormatError(cause, path, text.count("\n", 0, start) + 1) from None


class Spelling:
    """The words for a model's labels. Without patterns, they are the indices."""

    def __init__(
        self,
        nodes: Sequence[Any],
        name_pattern: re.Pattern[str] | None,
        state_pattern: re.Pattern[str] | None,
        undirected: Iterable[tuple[Name, Name]] = (),
    ) -> None:
        if not nodes:
            raise ModelError("the model has no variables")
        names = [node.name for node in nodes]
        self.names = dict(zip(names, _words(names, name_pattern), strict=True))
        self.states: dict[Name, list[str]] = {}
        self._note: dict[str, Any] = {
            "names": _changes(names, self.names.values(), name_pattern),
            "states": {},
            "undirected": [[self.names[a], self.names[b]] for a, b in undirected],
        }
        for node in nodes:
            labels = getattr(getattr(node, "_variable", node), "states", ())
            self.states[node.name] = words = _words(labels, state_pattern)
            if changes := _changes(labels, words, state_pattern):
                self._note["states"][self.names[node.name]] = changes

    def parents(self, node: Any) -> list[str]:
        """The words for a node's parents."""
        return [self.names[parent] for parent in node.parents]

    def note(self, opening: str, closing: str = "") -> list[str]:
        """The line of the note, if one is needed."""
        if not any(self._note.values()):
            return []
        # An XML comment cannot hold two hyphens in a row, and a label must not pass for the mark.
        text = re.sub("-(?=-|labels)", r"\\u002d", json.dumps(self._note))
        return [f"{opening} {_MARK}{text} {closing}".rstrip()]


def _changes(labels: Sequence[Any], words: Iterable[str], pattern: object) -> dict[str, Any]:
    kind = str if pattern else int
    return {
        word: encode_label(label)
        for label, word in zip(labels, words, strict=True)
        if type(label) is not kind or str(label) != word
    }


def _words(labels: Sequence[Any], pattern: re.Pattern[str] | None) -> list[str]:
    if pattern is None:
        return list(map(str, range(len(labels))))

    def fits(text: str) -> bool:
        plain = text.isprintable() and "\ufffd" not in text and _MARK not in text
        return plain and bool(pattern.fullmatch(text)) and text.lower() not in _KEYWORDS

    texts = list(map(str, labels))
    owners = {text: place for place, text in enumerate(texts) if fits(text)}
    for place, text in enumerate(texts):
        if owners.get(text) != place:
            letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
            stem = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")
            stem = stem if IDENTIFIER.fullmatch(stem) and fits(stem) else f"x{stem}"
            tries = (f"{stem}_{number}" for number in count(place))
            texts[place] = stem if stem not in owners else next(t for t in tries if t not in owners)
            owners[texts[place]] = place
    return texts


def spelled(numbers: Any, separator: str = " ") -> str:
    """Numbers in the fewest digits that read back as the same."""
    return separator.join(map(repr, numbers.ravel().tolist()))


def require_kinds(nodes: Iterable[Any], format: str, *, gaussian: bool = False) -> None:
    """Refuse the nodes that have no table, but for Gaussian ones if the format has them."""
    for node in nodes:
        kind = type(node).__name__
        if hasattr(node, "inputs") and not (gaussian and kind == "Gaussian"):
            raise ModelError(f"{format} cannot hold the {kind} node {node.name!r}; use .json")
