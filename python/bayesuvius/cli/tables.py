"""The commands that read or write a table."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from bayesuvius.cli import arguments
from bayesuvius.cli.arguments import as_json, as_network, assignments, given_options, open_model
from bayesuvius.errors import DataError
from bayesuvius.files import write_text, write_whole
from bayesuvius.io import save
from bayesuvius.io.text import read_text
from bayesuvius.labels import find, printable


def _character(text: str) -> str:
    if len(found := "\t" if text in ("tab", r"\t") else text) != 1 or found in '"\r\n':
        raise ArgumentTypeError(f"{text!r} is not one character, or 'tab'")
    return found


def _add_data(command: ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help="a CSV file, perhaps gzipped, or Parquet")
    group = command.add_argument_group("reading CSV")
    group.add_argument("--separator", type=_character, help="by default, that of the header")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    group.add_argument("--skip", type=int, default=0, metavar="N", help="lines above the header")
    gap = "text that is a gap, besides a blank; may be repeated"
    group.add_argument("--missing", action="append", default=[], metavar="TEXT", help=gap)


def _read(options: Namespace) -> tuple[Any, Any]:
    """The table as it stands in the file, and with its numbers as numbers."""
    from bayesuvius.data import table_files as files

    if files.is_parquet(options.data):
        return (table := files.read_parquet(options.data)), table
    dialect = files.Dialect(options.separator, options.skip, options.missing)
    table = files.read_csv(read_text(options.data, options.encoding), options.data, dialect)
    return table, files.typed(table, options.decimal)


def _add_output(command: ArgumentParser) -> None:
    command.add_argument("-o", "--output", help="a CSV or Parquet file; by default CSV is printed")


def _write(table: Any, options: Namespace) -> str:
    from bayesuvius.data import table_files as files

    if options.output and files.is_parquet(options.output):
        write_whole(options.output, files.to_parquet(table))
        return ""
    name = (options.output or "").lower()
    wanted = options.json or name.removesuffix(".gz").endswith(".json")
    text = as_json(files.to_records(table)) if wanted else files.to_csv(table)
    if not options.output:
        return text
    # Without the byte-order mark, Excel would garble all that is not ASCII.
    write_text(options.output, text, "utf-8" if wanted or text.isascii() else "utf-8-sig")
    return ""


def _learn_arguments(command: ArgumentParser) -> None:
    _add_data(command)
    command.add_argument("-o", "--output", help="the model's file, such as model.json")
    command.add_argument("--method", help="auto, hc, tabu, ges, order, exact, pc, mmhc, ...")
    command.add_argument("--score", help="auto, bic, aic, bdeu, k2, bge, ...")
    edge: dict[str, Any] = {"nargs": 2, "action": "append", "metavar": ("PARENT", "CHILD")}
    command.add_argument("--require", dest="required", help="an edge; may be repeated", **edge)
    command.add_argument("--forbid", dest="forbidden", help="an edge; may be repeated", **edge)
    tier = "columns that no later tier can cause; may be repeated"
    names: dict[str, Any] = {"nargs": "+", "metavar": "NAME", "default": []}
    command.add_argument("--tier", dest="tiers", action="append", help=tier, **names)
    command.add_argument("--ignore", action="extend", help="columns to leave out", **names)
    command.add_argument("--discrete", action="extend", help="numbers that are labels", **names)
    command.add_argument("--max-parents", type=int, metavar="N")
    command.add_argument("--bins", type=int, metavar="N", help="for each column of measurements")
    command.add_argument("--weights", metavar="NAME", help="a column that counts each row")
    command.add_argument("--time-limit", type=float, metavar="SECONDS", help="for the search")
    command.add_argument("--seed", type=int)


def learn(options: Namespace) -> str:
    """Learn a network from a table, and say how each column was read."""
    from bayesuvius import learning

    arguments.require_new(options.output, options.data)
    _, table = _read(options)
    columns = {name: name for name in table}
    table = table.drop(columns=[find(own, columns, "the data", "column") for own in options.ignore])
    searching = ("method", "score", "required", "forbidden", "tiers", "max_parents", "time_limit")
    settings = given_options(options, *searching, "discrete", "bins", "weights", "seed")
    for key in settings.keys() & {"required", "forbidden"}:
        settings[key] = list(map(tuple, settings[key]))
    net = learning.learn(table, **settings)
    if options.output:
        save(net, options.output)
    undirected, report = net.undirected_edges, net.report
    edges = [edge for edge in net.graph.edges if edge not in undirected]
    if options.json:
        facts = {"rows": report.rows, "log_likelihood": report.log_likelihood}
        read = {str(name): own for name, own in report.columns.items()}
        return as_json(facts | {"columns": read, "edges": edges, "undirected_edges": undirected})
    kinds = (("->", edges), ("--", undirected))
    lines = [f"{printable(a)} {sign} {printable(b)}" for sign, pairs in kinds for a, b in pairs]
    return "\n".join([repr(report), "", *lines])


def _predict_arguments(command: ArgumentParser) -> None:
    arguments.add_model(command)
    _add_data(command)
    command.add_argument("targets", metavar="TARGET", nargs="+")
    _add_output(command)
    lenient = "take an unknown label as a gap, and leave an impossible row blank"
    command.add_argument("--coerce", action="store_true", help=lenient)


def predict(options: Namespace) -> str:
    """Add each target's prediction and probabilities to a table."""
    from bayesuvius.data.table_files import joined

    arguments.require_new(options.output, options.data, options.model)
    model, (given, table) = as_network(open_model(options)), _read(options)
    variables = list(dict.fromkeys(map(model._variable, options.targets)))
    errors: Any = "coerce" if options.coerce else "raise"
    names, evidence = [own.name for own in variables], table
    parts = [given, model.predict(evidence, names, errors=errors).add_prefix("predicted ")]
    if discrete := [own.name for own in variables if own.states]:
        evidence = table.drop(columns=[own for own in names if own in table])
        for name, frame in model.predict_proba(evidence, discrete, errors=errors).items():
            parts.append(frame.set_axis([f"P({name}={state})" for state in frame], axis=1))
    return _write(joined(parts), options)


def _sample_arguments(command: ArgumentParser) -> None:
    arguments.add_model(command)
    command.add_argument("-n", "--rows", type=int, default=10, help="how many; by default 10")
    _add_output(command)
    arguments.add_findings(command)
    command.add_argument("--seed", type=int)


def sample(options: Namespace) -> str:
    """Draw rows from a model."""
    arguments.require_new(options.output, options.model)
    model = as_network(open_model(options))
    if not len(model):
        raise DataError("the model has no variables")
    evidence, do = assignments(model, options.given), assignments(model, options.do)
    return _write(model.sample(options.rows, evidence, do=do, seed=options.seed), options)


COMMANDS = [(learn, _learn_arguments), (predict, _predict_arguments), (sample, _sample_arguments)]
