"""The one reader of tables that users write: CSV, JSON Lines and Parquet."""

import csv
import difflib
import io
import itertools
import json
import re
from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from maskshed.errors import UsageError
from maskshed.io import files
from maskshed_stages.core.records import Array

_BATCH_ROWS = 20_000
_HEADER_WITHIN_LINES = 20
_MISSPELT = 0.8
_DELIMITERS = ",;\t|"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}%s\d{3}$"
_MISSING = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", r"\n"])
_TRUE = pa.array(["true", "t", "yes", "y", "1", "1.0", "x"])
_FALSE = pa.array(["false", "f", "no", "n", "0", "0.0"])


@dataclass(frozen=True)
class Table:
    """Columns by their tidied names. A getter gives one value a row, or raises `UsageError` with the row."""

    uri: str
    columns: dict[str, pa.ChunkedArray]
    rows: Array
    """The number of each row, as a spreadsheet or an editor shows it."""
    decimal_comma: bool = False
    """The file is of the kind that writes 1,5 for 1.5."""

    def error(self, cause: str, position: int | None = None) -> UsageError:
        place = "" if position is None else f", row {self.rows[position]}"
        return UsageError(f"{files.public(self.uri)}{place}: {cause}")

    def refuse(self, bad: Any, cause: str, column: str | None = None) -> None:
        """Raise for the first row where `bad` is true, and quote its value in `column`."""
        positions = np.flatnonzero(bad if isinstance(bad, np.ndarray) else bad.fill_null(False).to_numpy())
        if len(positions):
            first = int(positions[0])
            value = "" if column is None else f"{column} {self.columns[column][first].as_py()!r} "
            raise self.error(files.public(value) + cause, first)

    def first_of(self, *names: str) -> str | None:
        return next((name for name in names if name in self.columns), None)

    def require(self, *names: str) -> str:
        """The first of these columns that the table has."""
        if (name := self.first_of(*names)) is None:
            raise self.error(f"there is no {' or '.join(names)} column, only {', '.join(self.columns)}")
        return name

    def refuse_misspelt(self, known: Collection[str], aliases: Collection[str] = ()) -> None:
        """Other columns are passed over, but a slip must not make one count as left out."""
        missing = [name for name in known if name not in self.columns and len(name) > 2]
        for name in sorted(self.columns.keys() - {*known, *aliases}):
            for meant in difflib.get_close_matches(name, missing, 1, _MISSPELT):
                raise self.error(f"the column {name} is unknown; did you mean {meant}?")

    def text(self, name: str | None) -> pa.ChunkedArray:
        """Strings without the spaces around them. Empty cells, and all of a missing column, are null."""
        if name not in self.columns:
            return pa.chunked_array([pa.nulls(len(self.rows), pa.string())])
        try:
            text = pc.utf8_trim_whitespace(self.columns[name].cast(pa.string()))
        except pa.ArrowException:
            raise self.error(
                f"the column {name} holds {self.columns[name].type}, not text or numbers"
            ) from None
        return pc.if_else(pc.equal(text, ""), None, text)

    def optional_text(self, name: str | None) -> pa.ChunkedArray:
        """The same, where NA, null and the like stand for an empty cell."""
        text = self.text(name)
        return pc.if_else(pc.is_in(pc.ascii_lower(text), _MISSING), None, text)

    def numbers(self, name: str | None) -> Array:
        """float64, with NaN for an empty cell."""
        if name not in self.columns:
            return np.full(len(self.rows), np.nan)
        column = self.columns[name]
        try:
            column = (self._number_text(name) if self.decimal_comma else column).cast(
                pa.float64(), safe=False
            )
        except pa.ArrowException:
            column = self._number_text(name).cast(pa.float64())
        numbers = column.to_numpy()
        self.refuse(np.isinf(numbers), "is not a finite number", name)
        return numbers

    def counts(self, name: str | None) -> Array:
        """Whole numbers from 0, as float64, with NaN for an empty cell."""
        numbers = self.numbers(name)
        self.refuse((numbers < 0) | (numbers % 1 > 0), "is not a whole number, 0 or more", name)
        self.refuse(numbers >= 2**31, "is too large", name)
        return numbers

    def flags(self, name: str | None, default: bool) -> Array:
        text = pc.ascii_lower(self.optional_text(name))
        true, false = pc.is_in(text, _TRUE), pc.is_in(text, _FALSE)
        self.refuse(pc.and_not(text.is_valid(), pc.or_(true, false)), "is neither true nor false", name)
        return ~false.to_numpy() if default else true.to_numpy()

    def _number_text(self, name: str) -> pa.ChunkedArray:
        text = self.optional_text(name)
        has_comma = pc.any(pc.match_substring(text, ",")).as_py()
        for mark in "," * bool(has_comma) + "." * self.decimal_comma:
            grouped = pc.match_substring_regex(text, _GROUPED % re.escape(mark))
            if not pc.any(pc.and_not(pc.match_substring(text, mark), grouped)).as_py():
                self.refuse(grouped, "may be thousands or a decimal; save numbers without separators", name)
        if has_comma:
            text = pc.replace_substring(text, ",", ".")
        self.refuse(pc.invert(pc.match_substring_regex(text, _NUMBER)), "is not a number", name)
        return text


def read_table(location: files.Location, expected: Collection[str]) -> Table:
    """Read a table whose header has at least one of the `expected` names. Titles above it are passed over."""
    uri = files.absolute(location)
    try:
        with files.open_file(uri) as file:
            head = file.read(4)
            file.seek(0)
            if head == b"PAR1":
                table = pq.ParquetFile(file).read()
                return _tidy(uri, table.column_names, table.columns, np.arange(len(table)) + 1)
            if head in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                raise ValueError("this is a workbook; save it as CSV UTF-8")
            text = io.TextIOWrapper(file, "utf-8-sig", newline="")
            top = list(itertools.islice(text, _HEADER_WITHIN_LINES))
            text.seek(0)
            start = "".join(top).lstrip()[:1]
            if start in ("{", "["):
                return _from_json(
                    uri, _json_lines(text) if start == "{" else enumerate(json.loads(text.read()), 1)
                )
            return _read_csv(uri, text, *_find_header(top, expected))
    except UnicodeDecodeError:
        problem = "the text is not UTF-8; save it as CSV UTF-8"
    except (OSError, ValueError, RecursionError, csv.Error, pa.ArrowException) as error:
        problem = files.cause(error)
    raise UsageError(f"{files.public(uri)}: {problem}")


def _tidy_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def _tidy(
    uri: str,
    names: Sequence[str],
    columns: Sequence[pa.ChunkedArray],
    rows: Array,
    decimal_comma: bool = False,
) -> Table:
    by_name: dict[str, pa.ChunkedArray] = {}
    for name, column in zip(map(_tidy_name, names), columns, strict=True):
        if name in by_name:
            raise ValueError(f"two columns are called {name}")
        if name:
            by_name[name] = column
    return Table(uri, by_name, rows, decimal_comma)


def _find_header(lines: list[str], expected: Collection[str]) -> tuple[int, str]:
    """The line and the delimiter that give the most expected names."""
    scores = {
        (number, delimiter): (sum(_tidy_name(cell) in expected for cell in line.split(delimiter)), -number)
        for number, line in enumerate(lines)
        for delimiter in _DELIMITERS
    }
    if not "".join(lines).strip():
        raise ValueError("the file is empty")
    best = max(scores, key=scores.__getitem__)
    if not scores[best][0]:
        raise ValueError(f"found no header row; it names columns such as {', '.join(list(expected)[:4])}")
    return best


def _read_csv(uri: str, text: TextIO, header_line: int, delimiter: str) -> Table:
    lines = itertools.islice(text, header_line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    names = next(reader)
    width = len(names)

    batches, rows, cells = [], array("q"), list[str]()
    for number, row in enumerate(reader, header_line + 2):
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise ValueError(f"row {number} has {len(row)} cells, but the header has {width}")
            row = (row + [""] * width)[:width]
        if (row[0].strip() or "".join(row).strip()) and row != names:
            rows.append(number)
            cells += row
            if len(rows) % _BATCH_ROWS == 0:
                batches.append(_split(cells, width))
                cells = []
    columns = [pa.chunked_array(parts) for parts in zip(*batches, _split(cells, width), strict=True)]
    return _tidy(uri, names, columns, np.array(rows), decimal_comma=delimiter == ";")


def _split(cells: list[str], width: int) -> list[pa.Array]:
    flat = pa.array(cells, pa.string())
    return [flat.take(np.arange(column, len(cells), width)) for column in range(width)]


def _json_lines(text: TextIO) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text, 1):
        try:
            if line.strip():
                yield number, json.loads(line)
        except json.JSONDecodeError:
            raise ValueError(
                f"row {number} is not a whole JSON object; put each on a line of its own"
            ) from None


def _from_json(uri: str, numbered: Iterator[tuple[int, Any]]) -> Table:
    """Values become text, as in CSV, so that a column may mix `12` with `"12"`."""
    batches, rows = [pa.table({})], list[int]()
    while batch := list(itertools.islice(numbered, _BATCH_ROWS)):
        numbers, records = zip(*batch, strict=True)
        rows += numbers
        for number, record in batch:
            if not isinstance(record, dict):
                raise ValueError(f"row {number} is not a JSON object")
        columns: dict[str, pa.Array] = {}
        for key in dict.fromkeys(itertools.chain.from_iterable(records)):
            values = (record.get(key) for record in records)
            column = pa.array([v if v is None else str(v) for v in values], pa.string())
            columns[_tidy_name(key)] = pc.coalesce(column, columns.get(_tidy_name(key), column))
        batches.append(pa.table({**columns, "": pa.nulls(len(batch))}))
    table = pa.concat_tables(batches, promote_options="default")
    return _tidy(uri, table.column_names, table.columns, np.array(rows))
