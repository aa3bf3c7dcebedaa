"""The format of the UAI inference competitions. Variables and states are named by their index."""

from __future__ import annotations

import math

from bayesuvius import _core
from bayesuvius._runtime import warn
from bayesuvius.arrays import Floats, frozen
from bayesuvius.errors import FormatError, ModelError
from bayesuvius.factor import of
from bayesuvius.factor_graph import FactorGraph
from bayesuvius.io.entries import MOST_AXES
from bayesuvius.io.spelling import Note, Spelling, read_note, require_kinds, spelled
from bayesuvius.network import BayesNet
from bayesuvius.nodes import Table
from bayesuvius.nodes.table import QUIET_MISS
from bayesuvius.variable import Variable


def read_uai(text: str, path: str) -> BayesNet | FactorGraph:
    """The network in a `BAYES` file, or the factor graph in a `MARKOV` file."""
    directed, sizes, scopes, cells, lines = _core.read_uai(text, path)
    frozen(cells)
    tables, end = [], 0
    for scope, line in zip(scopes, lines, strict=True):
        if len(scope) > MOST_AXES:
            raise FormatError(f"this table is over more than {MOST_AXES} variables", path, line)
        shape = [sizes[variable] for variable in scope]
        tables.append(cells[end : (end := end + math.prod(shape))].reshape(shape))
    note = read_note(text, path)
    try:
        variables = [_variable(number, size, note) for number, size in enumerate(sizes)]
    except ModelError as error:
        raise FormatError(str(error), path) from None
    if directed:
        _check_children(len(sizes), scopes, lines, path)
        try:
            return _network(scopes, tables, lines, variables, note, path)
        except FormatError as error:
            # Competitions fold evidence into the tables, which only ever lowers a row's sum.
            if error.line is None or any(t.sum(axis=-1).max() > 1 + QUIET_MISS for t in tables):
                raise
            warn(
                f"{error}. The file is read as a FactorGraph: the product of its tables",
                UserWarning,
            )
    factors = [
        of({variables[number].name: variables[number] for number in scope}, table)
        for scope, table in zip(scopes, tables, strict=True)
    ]
    return FactorGraph(factors, states={v.name: v.states for v in variables})


def _variable(number: int, size: int, note: Note) -> Variable:
    labels = note.labels.get(str(number))
    states = [labels.get(str(state), state) for state in range(size)] if labels else range(size)
    return Variable(note.names.get(str(number), number), states)


def _check_children(count: int, scopes: list[list[int]], lines: list[int], path: str) -> None:
    rule = "in a BAYES file, each variable comes last in exactly one table"
    tables: dict[int, int] = {}
    for table, scope in enumerate(scopes):
        if not scope:
            raise FormatError(f"table {table} has no variables; {rule}", path, lines[table])
        if (first := tables.setdefault(scope[-1], table)) != table:
            cause = f"tables {first} and {table} are both for variable {scope[-1]}; {rule}"
            raise FormatError(cause, path, lines[table])
    if len(tables) < count:
        missing = next(variable for variable in range(count) if variable not in tables)
        raise FormatError(f"variable {missing} has no table; {rule}", path)


def _network(
    scopes: list[list[int]],
    tables: list[Floats],
    lines: list[int],
    variables: list[Variable],
    note: Note,
    path: str,
) -> BayesNet:
    nodes = {}
    for (*parents, child), table, line in zip(scopes, tables, lines, strict=True):
        try:
            own, names = variables[child], [variables[parent].name for parent in parents]
            nodes[child] = Table(own.name, own.states, table, names)
        except ModelError as error:
            raise FormatError(str(error), path, line) from None
    try:
        ordered = [nodes[child] for child in range(len(nodes))]
        by_word = note._replace(names={str(n): own.name for n, own in enumerate(variables)})
        return BayesNet(ordered, undirected=by_word.undirected_among(ordered))
    except ModelError as error:
        raise FormatError(str(error), path) from None


def write_uai(model: BayesNet | FactorGraph) -> list[str]:
    """The lines of a file."""
    directed = isinstance(model, BayesNet)
    require_kinds(getattr(model, "nodes", ()), "UAI")
    variables, factors = model._codebook.variables, model.factors
    words = Spelling(variables, None, None, getattr(model, "undirected_edges", ()))
    sizes = " ".join(str(len(variable.states)) for variable in variables)
    lines = ["BAYES" if directed else "MARKOV", str(len(variables)), sizes, str(len(factors))]
    for own in factors:
        lines.append(
            " ".join([str(len(own.variables)), *map(words.names.__getitem__, own.variables)])
        )
    for own in factors:
        lines += ["", str(own.values.size), spelled(own.values)]
    return lines + words.note("#")


def read_evidence(text: str, path: str) -> dict[int, int]:
    """The findings in an `.evid` file."""
    evidence: dict[int, int] = {}
    for variable, state in _core.read_uai_evidence(text, path):
        if (first := evidence.setdefault(variable, state)) != state:
            raise FormatError(f"variable {variable} is given as both {first} and {state}", path)
    return evidence
