"""The text form of the DAGitty program (Textor and others, 2016)."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple, NoReturn

from bayesuvius._runtime import require_memory
from bayesuvius.errors import FormatError, ModelError
from bayesuvius.labels import Name, listing

_TOKEN = re.compile(
    r"""[\s;,\ufeff]+ | (?:\#|//)[^\r\n]* | /\*.*?\*/
    | (?P<word>[\w.]+) | (?P<quoted>"(?:[^"\\]|\\.)*") | (?P<arrow>[<@]?-+[>@]?)
    | (?P<mark>[][{}=]) | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.]+")
_GRAPH_TYPES = ("dag", "pdag", "graph", "digraph", "mag", "pag")
_KINDS = {"->": 0, "<-": 0, "--": 1, "<->": 2}
_DEEPEST = 100
_BYTES_PER_EDGE = 300
_ROLES = {
    alias: aliases[0]
    for aliases in (
        ("latent", "l", "unobserved", "u"),
        ("exposure", "e", "source"),
        ("outcome", "o", "target"),
        ("adjusted", "a"),
        ("selected", "s"),
    )
    for alias in aliases
}


class Parts(NamedTuple):
    """The nodes; the directed, undirected and bidirected edges; and the nodes in each role."""

    nodes: dict[str, None]
    edges: tuple[list[tuple[str, str]], ...]
    roles: dict[str, dict[str, None]]


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[_Token] = []
        for found in _TOKEN.finditer(text):
            if kind := found.lastgroup:
                self._tokens.append(_Token(kind, found.group(), found.start()))
            # Reading fails here at the latest, and each open quote would search the rest again.
            if kind == "other":
                break
        self._tokens += [_Token("end", "", len(text.rstrip()))] * 3
        self._place = 0
        self.parts = Parts({}, ([], [], []), {role: {} for role in _ROLES.values()})

    def read(self) -> None:
        if self._ahead().kind == "end":
            self._fail("there is no graph in it")
        self._place += self._ahead().text == "strict" and self._ahead(1).text in _GRAPH_TYPES
        kind = self._ahead().text.lower()
        titled = self._ahead(1).kind in ("word", "quoted")
        if kind in _GRAPH_TYPES and self._ahead(1 + titled).text == "{":
            if kind in ("mag", "pag"):
                self._fail(
                    f"the edges of a {kind} have another meaning; only a dag or pdag is read"
                )
            self._place += 1 + titled
            self._group(0)
        else:
            self._statements("", 0)
        if self._ahead().kind != "end":
            self._unexpected("nothing after the graph's closing brace")

    def _ahead(self, skipped: int = 0) -> _Token:
        return self._tokens[self._place + skipped]

    def _take(self, mark: str) -> bool:
        found = self._ahead().text == mark
        self._place += found
        return found

    def _fail(self, cause: str) -> NoReturn:
        line = len(re.findall(r"\r\n?|\n", self._text[: self._ahead().offset])) + 1
        raise FormatError(cause, "the graph's text", line)

    def _unexpected(self, wanted: str) -> NoReturn:
        token = self._ahead()
        found = "the end of the text" if token.kind == "end" else repr(token.text)
        advice = "; a name with other signs than _ and . goes between two plain double quotes"
        self._fail(f"expected {wanted}, not {found}" + advice * (token.kind == "other"))

    def _name(self, wanted: str = "a node's name") -> str:
        kind, text, _ = self._ahead()
        if kind not in ("word", "quoted"):
            self._unexpected(wanted)
        self._place += 1
        return text if kind == "word" else re.sub(r'\\(["\\])', r"\1", text[1:-1])

    def _statements(self, closing: str, depth: int) -> list[str]:
        mentioned: dict[str, None] = {}
        while self._ahead().text != closing:
            if self._ahead().kind == "end":
                self._unexpected("a closing brace")
            if self._ahead(1).text == "=":
                self._option()
            else:
                mentioned.update(dict.fromkeys(self._chain(depth)))
        return list(mentioned)

    def _chain(self, depth: int) -> Iterator[str]:
        """Groups of nodes with arrows between them, and then attributes."""
        left, has_edges = self._group(depth), False
        yield from left
        while self._ahead().kind == "arrow":
            if (arrow := self._ahead().text) not in _KINDS:
                self._fail(
                    f"{arrow!r} is not one of the edges {listing(_KINDS)}; "
                    "a name with a hyphen goes in double quotes"
                )
            self._place += 1
            right, has_edges = self._group(depth), True
            yield from right
            count = sum(map(len, self.parts.edges)) + len(left) * len(right)
            require_memory("the graph in this text", _BYTES_PER_EDGE * count)
            pairs = product(right, left) if arrow == "<-" else product(left, right)
            self.parts.edges[_KINDS[arrow]].extend(pairs)
            left = right
        while self._take("["):
            while not self._take("]"):
                role = _ROLES.get(self._option().lower())
                if role and not has_edges:
                    self.parts.roles[role].update(dict.fromkeys(left))

    def _group(self, depth: int) -> list[str]:
        if self._take("{"):
            if depth >= _DEEPEST:
                self._fail(f"braces are nested more than {_DEEPEST} deep")
            nodes = self._statements("}", depth + 1)
            self._take("}")
            return nodes
        name = self._name()
        self.parts.nodes[name] = None
        return [name]

    def _option(self) -> str:
        key = self._name("an attribute or a closing bracket")
        if self._take("="):
            self._take("-")
            self._name("a value")
        return key


def read(text: str) -> Parts:
    """The parts of a graph. Positions and other attributes are passed over."""
    if not isinstance(text, str):
        raise ModelError(
            f"a graph is parsed from text, not from {type(text).__name__}; "
            "for a file, pass Path(name).read_text()"
        )
    reader = _Reader(text)
    reader.read()
    return reader.parts


def write(
    nodes: Sequence[Name],
    edges: Sequence[Sequence[tuple[Name, Name]]],
    roles: Mapping[str, Collection[Name]],
) -> str:
    """A line for each node and edge."""
    texts = {node: _quoted(str(node)) for node in nodes}
    if len(set(texts.values())) < len(nodes):
        raise ModelError(f"the nodes {listing(nodes)} are not all different as text")
    lines = []
    for node, text in texts.items():
        own = ",".join(role for role, members in roles.items() if node in members)
        lines.append(f"{text} [{own}]" if own else text)
    for arrow, pairs in zip(("->", "--", "<->"), edges, strict=True):
        lines += [f"{texts[a]} {arrow} {texts[b]}" for a, b in pairs]
    return "\n".join(["pdag {" if edges[1] else "dag {", *lines, "}\n"])


def _quoted(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'
