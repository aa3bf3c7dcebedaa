"""Tables in CSV and Parquet files, for the command line."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesuvius._runtime import require_memory, warn
from bayesuvius.errors import DataError, FormatError, MissingExtra
from bayesuvius.labels import listing

_NUMBER = r"[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_WITH_COMMAS = r"[+-]?\d[\d. ]*,[\d.,]*\d(?:[eE][+-]?\d+)?"
# A spreadsheet would run such text as a formula, unless an apostrophe comes first.
_FORMULA = r"'*\s*[=+\-@\t\r]"
_GAP_MARKS = ("na", "n/a", "#n/a", "nan", "null", "?")
_AS_ASCII = str.maketrans("\u00a0\u202f\u2212", "  -")
_TOTALS = ("total", "totals", "sum", "grand total")
_SEPARATORS = ",;\t|"
_BYTES_PER_CELL = 32
_FEWEST_MEASUREMENTS = 8


class Dialect(NamedTuple):
    """How a CSV file is written."""

    separator: str | None = None
    skip: int = 0
    missing: Sequence[str] = ()


def is_parquet(path: str) -> bool:
    """By its name."""
    return path.lower().rstrip("/").endswith((".parquet", ".pq"))


def read_parquet(path: str) -> pd.DataFrame:
    """A file, or a folder of them."""
    if not os.path.exists(path):
        raise FileNotFoundError(f"there is no file or folder {path!r}")
    try:
        from pyarrow.dataset import dataset

        # It may be compressed to any degree, but it says how large it is.
        source = dataset(path)
        require_memory(f"{path}: its table", 8 * source.count_rows() * len(source.schema))
        return pd.read_parquet(path)
    except ImportError as error:
        raise MissingExtra("Parquet", "pyarrow", "parquet") from error
    except ValueError as error:
        raise FormatError(str(error), path) from None


def read_csv(text: str, path: str, dialect: Dialect) -> pd.DataFrame:
    """Every cell as text. Only a blank, or one of `dialect.missing`, is a gap."""
    if (place := text.find("\ufffd")) >= 0 or (place := text.find("\0")) >= 0:
        cause = "this is not UTF-8 text; save it as that, or pass --encoding, such as cp1252"
        raise FormatError(cause, path, text.count("\n", 0, place) + 1)
    lines = io.StringIO(text, newline=None)
    for _ in range(min(dialect.skip, len(text))):
        lines.readline()
    body = lines.read()
    # Excel's own way to name the separator.
    if declared := re.match("sep=(.)\n", body):
        body, dialect = body[5:], dialect._replace(separator=dialect.separator or declared[1])
    # Before the header, lines that are blank or hold only separators.
    start = body.rfind("\n", 0, len(body) - len(body.lstrip(f" \n{_SEPARATORS}"))) + 1
    first, body = dialect.skip + body.count("\n", 0, start) + 1, body[start:]
    heading = re.sub(r'"[^"]*"', "", body[:100_000]).partition("\n")[0]
    separator = dialect.separator or max(_SEPARATORS, key=heading.count)
    # Short lines are padded, so a small file can ask for a vast table.
    width = max(heading.count(separator), body.count(separator, 0, body.find("\n") + 1)) + 1
    require_memory(f"{path}: its table", _BYTES_PER_CELL * width * body.count("\n"))
    try:
        options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
        cells = pd.read_csv(io.StringIO(body), sep=separator, skipinitialspace=True, **options)
    except pd.errors.EmptyDataError:
        raise FormatError("the file has no table", path) from None
    except pd.errors.ParserError as error:
        _require_even(body, separator, path, first)
        raise FormatError(str(error).strip(), path) from None
    if (cells.iloc[:, -1] == "").any():
        _require_even(body, separator, path, first)
    columns = [_labels(cells[column], dialect.missing) for column in cells]
    names = list(map(_tidied, cells.iloc[0]))
    kept = [(n, own) for n, own in zip(names, columns, strict=True) if n or own.notna().any()]
    _require_header([name for name, _ in kept], cells, path, first)
    table = pd.DataFrame({name or "Unnamed: 0": own for name, own in kept})
    # A spreadsheet saves an empty row as separators alone.
    blank = (cells.iloc[1:] == "").all(axis=1).to_numpy() if table.isna().any(axis=None) else False
    table = table[~np.broadcast_to(blank, len(table))].reset_index(drop=True)
    for own in (table[name] for name in table if len(table) > 2):
        if str(last := own.iloc[-1]).lower() in _TOTALS and (own == last).sum() == 1:
            raise FormatError(f"the last row, with {last!r}, looks like totals; delete it", path)
    return table


def _require_even(body: str, separator: str, path: str, first: int) -> None:
    rows, width = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True), 0
    try:
        for row in rows:
            if "".join(row).strip() and len(row) != (width := width or len(row)):
                raise FormatError(
                    f"this line has {len(row)} cells, and the header on line {first} has {width}; "
                    "if a title stands above the header pass --skip, and quote any decimal commas",
                    path,
                    first + rows.line_num - 1,
                )
    except csv.Error as error:
        raise FormatError(f"{error}; is a quote left open?", path, first + rows.line_num) from None


def _require_header(names: list[str], cells: pd.DataFrame, path: str, line: int) -> None:
    cause = None
    if not all(names[1:]):
        cause = "some columns have no name; if a title stands above the header, pass --skip"
    elif len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        cause = f"two columns are named {repeated!r}; is the header missing?"
    elif len(names) == 1 and cells[0][1:20].str.contains("[;\t]").any():
        cause = "the header has one column and the rows more; if it is a title, pass --skip"
    elif (cells.iloc[1:][cells[0][1:] == cells[0][0]] == cells.iloc[0]).all(axis=1).any():
        cause = "a later row is the same as the header; is the header repeated, or missing?"
    if cause:
        raise FormatError(cause, path, line)


def _tidied(text: str) -> str:
    """Without what cannot be seen, or the apostrophe that guards a formula."""
    if not (text := text.strip()).isascii():
        text = unicodedata.normalize("NFC", text).translate(_AS_ASCII)
    return text[1:] if text.startswith("'") and re.match(_FORMULA, text) else text


def _labels(column: pd.Series[Any], missing: Sequence[str]) -> pd.Series[Any]:
    codes, texts = column.iloc[1:].factorize()
    labels = list(map(_tidied, texts))
    merged = pd.Categorical([None if not own or own in missing else own for own in labels])
    return pd.Series(merged.take(codes))


def typed(table: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """Columns of text, with those that are all numbers as numbers."""
    return pd.DataFrame({name: _typed(name, table[name], decimal) for name in table})


def _typed(name: Any, column: pd.Series[Any], decimal: str | None) -> Any:
    labels = column.cat.categories.astype(str)
    marks = labels.str.lower().isin(_GAP_MARKS)
    labels = _with_points(name, labels, marks, decimal)
    numeric = labels.str.fullmatch(_NUMBER)
    if numeric.all():
        values = np.asarray(pd.to_numeric(labels.to_numpy()))
        whole = values.dtype.kind != "f"
        values = values if whole else np.array(list(map(float, labels)))
        codes = column.cat.codes.to_numpy()
        return values[codes] if (codes >= 0).all() else np.append(values, np.nan)[codes]
    if len(odd := labels[~(numeric | marks)]) == 1 and numeric.sum() >= _FEWEST_MEASUREMENTS:
        rows = np.flatnonzero(column == odd[0])
        if rows.tolist() == [0]:
            raise DataError(
                f"the column {name!r} has {odd[0]!r} above its numbers; if that row holds units "
                "delete it, and if it is a gap name it with --missing"
            )
    if numeric.any() and (numeric | marks).all():
        message = f"the column {name!r} has {listing(labels[marks].tolist())} among its numbers"
        warn(f"{message}; if that is a gap, name it with --missing", UserWarning)
    return column.cat.rename_categories(list(labels)).astype(object) if labels.is_unique else column


def _with_points(name: Any, labels: pd.Index[str], marks: Any, decimal: str | None) -> Any:
    """If they are numbers, without their thousands marks and with a point before the decimals."""
    commas = labels.str.fullmatch(_WITH_COMMAS)
    if not (decimal or commas.any()):
        return labels
    thousands = "[ .]" if decimal == "," else "[ ,]"
    digits = rf"(?:[1-9]\d{{0,2}}(?:{thousands}\d\d\d?)*{thousands}\d{{3}}|\d*)"
    fitting = marks | labels.str.fullmatch(
        rf"[+-]?{digits}(?:[{decimal or '.'}]\d*)?(?:[eE][+-]?\d+)?"
    )
    if not (fitting | commas | labels.str.fullmatch(_NUMBER)).all():
        return labels
    if decimal is None:
        raise DataError(
            f"the comma in {labels[commas][0]!r}, in the column {name!r}, may mark decimals or "
            "thousands; pass --decimal , or --decimal ."
        )
    if fitting.all():
        plain = labels.str.replace(thousands, "", regex=True).str.replace(",", ".")
        return plain if (marks | plain.str.fullmatch(_NUMBER)).all() else labels
    if commas.any():
        odd = labels[~fitting][0]
        fault = f"{odd!r}, in the column {name!r}, is no number with --decimal {decimal!r},"
        if fitting[commas].any():
            raise DataError(f"{fault} as {labels[commas & fitting][0]!r} is; write them alike")
        warn(f"{fault} so the column is read as labels", UserWarning)
    return labels


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Side by side."""
    table = pd.concat(tables, axis=1)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise DataError(f"the data has a column {repeated!r} already; rename it")
    return table


def to_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def guarded(label: Any) -> Any:
        risky = isinstance(label, str) and re.match(_FORMULA, label)
        return f"'{label}" if risky and not re.fullmatch(r"[+-][\d.,]+", label) else label

    safe = table.copy()
    for name in table:
        if not pd.api.types.is_numeric_dtype(table[name]):
            safe[name] = table[name].astype("category").cat.rename_categories(guarded)
    return safe.to_csv(index=False, header=[guarded(str(n)) for n in table], lineterminator="\n")


def to_parquet(table: pd.DataFrame) -> bytes:
    """The bytes of a file."""
    try:
        return table.rename(columns=str).to_parquet(index=False)
    except ImportError as error:
        raise MissingExtra("Parquet", "pyarrow", "parquet") from error


def to_records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """A dict for each row, with `None` for a gap."""
    return table.astype(object).where(table.notna(), None).rename(columns=str).to_dict("records")
