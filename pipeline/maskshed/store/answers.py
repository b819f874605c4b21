"""A query's result as a printed table or a file, streamed by DuckDB."""

import shutil
import sys
import tempfile
from pathlib import Path

from duckdb import DuckDBPyRelation

from maskshed.errors import MaskshedError, UsageError
from maskshed.io.files import cause
from maskshed.store.guard import Guard
from maskshed.store.sql import Connection, identifier, quoted, session
from maskshed.store.tables import Tables

ROWS_SHOWN = 100
COPY_OPTIONS = {
    "csv": "FORMAT csv, HEADER",
    "json": "FORMAT json, ARRAY true",
    "jsonl": "FORMAT json",
    "parquet": "FORMAT parquet, COMPRESSION zstd",
}
_FORMULA = r"(?s)^(\s*[=@]|\s*[-+].*[(!|])"
"""Text that a spreadsheet would run. A name such as -Ab3xYz.mp4 calls nothing, and stays as it is."""


def answer(
    store: Tables, query: str, zones: str | None = None, output: Path | None = None, format: str | None = None
) -> None:
    """Write to `output`, or else to standard output."""
    format = format or (output.suffix.lower().lstrip(".") if output else "table")
    if format not in COPY_OPTIONS and (output or format != "table"):
        raise UsageError(f"cannot write {output or format}: choose a --format from {', '.join(COPY_OPTIONS)}")
    if format == "parquet" and output is None:
        raise UsageError("Parquet goes to a file: name one with --output")
    if output:
        Guard(store, [zones]).check(output)

    def run(db: Connection) -> None:
        rows = db.sql(query)
        if rows is None:
            raise UsageError("the SQL gives no rows: end it with a SELECT")
        if format == "table":
            width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
            return rows.show(max_rows=ROWS_SHOWN, max_width=width, max_col_width=40)
        (_defused(rows) if format == "csv" else rows).create_view("answer")
        db.execute(f"COPY answer TO {quoted(str(draft))} ({COPY_OPTIONS[format]})")

    try:
        with tempfile.TemporaryDirectory(prefix=".maskshed-", dir=output and output.parent) as scratch:
            draft = Path(scratch, "answer").absolute()
            with session(store.folder, run, query, zones):
                if output:
                    draft.replace(output)
                elif format != "table":
                    with draft.open("rb") as file:
                        shutil.copyfileobj(file, sys.stdout.buffer)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MaskshedError(f"cannot write {output or 'the result'}: {cause(error)}") from None


def _defused(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    columns = []
    for position, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1):
        value = f"regexp_replace(#{position}, '{_FORMULA}', '''\\1')" if kind == "VARCHAR" else f"#{position}"
        columns.append(f"{value} AS {identifier(name)}")
    return rows.project(", ".join(columns))
