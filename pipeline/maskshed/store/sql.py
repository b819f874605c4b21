"""DuckDB over a store's tables."""

import contextlib
import glob
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Container, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
from duckdb import DuckDBPyConnection as Connection
from pyarrow import fs

from maskshed.errors import UsageError
from maskshed.io.files import public
from maskshed.store import views
from maskshed.store.damage import find_damage
from maskshed.store.files import Folder, StoreError
from maskshed.store.layout import damage_error, table_files
from maskshed.store.lease import live_run
from maskshed.store.records import SCHEMAS

if TYPE_CHECKING:
    from maskshed.store.zones import Zones

Result = TypeVar("Result")

ATTEMPTS = 5
PINNED_FILES = 16
"""How many of a local table's newest files are held open, so that a run cannot replace them mid-query."""

_NEEDS = {"tracks": ("masks", "shots"), "zone_visits": ("masks", "shots", "videos")}


@contextlib.contextmanager
def session(
    folder: Folder,
    action: Callable[[Connection], Result],
    query: str | None = None,
    zones: "Zones | None" = None,
    damaged: Container[str] | None = None,
) -> Iterator[Result]:
    """The result of `action` on a connection that lasts as long as the block.

    Given the `query`, only the tables and views that it names, if any, are set up. An action that fails
    while a run replaces a file is tried again. A damaged file raises `StoreError`, unless the caller has
    looked for those and names them as `damaged`, to be left out.
    """
    names = {*SCHEMAS, *_NEEDS}
    if query is not None:
        names = names.intersection(re.findall(r"\w+", query.lower())) or names
        if zones is None and re.search(r"(?i)\b(from|join)\s+zone_visits\b", query):
            raise UsageError("zone_visits needs zones: give them with --zones")
    if zones is not None:
        names.add("zone_visits")
    tables = SCHEMAS.keys() & names.union(*(_NEEDS.get(name, ()) for name in names))
    if damaged is None and (found := find_damage(folder, tables)):
        raise damage_error(folder, *min(found.items()))
    for attempt in range(1, ATTEMPTS + 1):
        files = {
            table: [
                file
                for file in table_files(folder, table)
                if f"{table}/{file.base_name}" not in (damaged or ())
            ]
            for table in tables
        }
        with contextlib.ExitStack() as stack:
            try:
                connection = _connect(folder, files, stack)
                if "tracks" in names:
                    connection.execute(f"CREATE VIEW tracks AS {views.TRACKS}")
                if zones is not None:
                    _add_zones(folder, connection, zones)
                result = action(connection)
            except (duckdb.Error, OSError) as error:
                if attempt < ATTEMPTS and any(_changed(folder, *listed) for listed in files.items()):
                    continue
                raise _explained(folder, error) from error
            try:
                yield result
            except duckdb.Error as error:
                raise _explained(folder, error) from error
            return


def stream(rows: duckdb.DuckDBPyRelation, batch_rows: int = 1024) -> Iterator[tuple[Any, ...]]:
    """The rows as they come. The first are fetched now, so that a sorted query has read its files."""
    batches = iter(rows.to_arrow_reader(batch_rows))
    batches = itertools.chain(list(itertools.islice(batches, 1)), batches)
    return (row for batch in batches for row in zip(*(c.to_pylist() for c in batch.columns), strict=True))


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _connect(folder: Folder, files: dict[str, list[fs.FileInfo]], stack: contextlib.ExitStack) -> Connection:
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_file_cache": False,
        "temp_directory": stack.enter_context(tempfile.TemporaryDirectory(prefix="maskshed-")),
    }
    connection = stack.enter_context(duckdb.connect(config=settings))
    connection.execute("SET TimeZone = 'UTC'")
    with contextlib.suppress(
        duckdb.InvalidInputException
    ):  # In a notebook with no widgets, it is off anyway.
        connection.execute("SET enable_progress_bar = false")
    for table, listed in files.items():
        if listed and folder.is_local:
            paths = ", ".join(map(quoted, _local_paths(listed, stack)))
            connection.execute(
                f"CREATE VIEW {table} AS FROM read_parquet([{paths}], hive_partitioning = false)"
            )
        else:
            import pyarrow.dataset  # It takes a quarter of a second, which a local query is spared.

            keys = [file.path for file in listed]
            verified = pyarrow.dataset.ParquetFileFormat(page_checksum_verification=True)
            connection.register(
                table, pyarrow.dataset.dataset(keys, SCHEMAS[table], verified, folder.filesystem)
            )
    return connection


def _local_paths(files: list[fs.FileInfo], stack: contextlib.ExitStack) -> list[str]:
    paths = {file.path: glob.escape(file.path) for file in files}
    if os.path.isdir("/dev/fd"):
        for file in sorted(files, key=lambda file: file.mtime_ns)[-PINNED_FILES:]:
            descriptor = os.open(file.path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            paths[file.path] = f"/dev/fd/{descriptor}"
    return list(paths.values())


def _add_zones(folder: Folder, connection: Connection, zones: "Zones") -> None:
    from maskshed.store.zones import zone_table

    connection.register("zones", zone_table(zones))
    connection.execute(f"CREATE TABLE zone_videos AS {views.ZONE_VIDEOS}")
    connection.execute(f"CREATE VIEW zone_visits AS {views.ZONE_VISITS}")
    unmatched = "SELECT zone, video FROM zones ANTI JOIN zone_videos USING (number) WHERE video != '*'"
    if (lost := connection.sql(unmatched).fetchall()) and not live_run(folder):
        zone, video = lost[0]
        raise UsageError(f"zone {zone!r} is for the video {video!r}, and the store has no such video")


def _changed(folder: Folder, table: str, before: list[fs.FileInfo]) -> bool:
    now = table_files(folder, table)
    return [(f.size, f.mtime_ns) for f in now] != [(f.size, f.mtime_ns) for f in before]


def _explained(folder: Folder, error: Exception) -> Exception:
    message = " ".join(public(str(error)).partition("\n\nLINE ")[0].split())
    if isinstance(error, duckdb.ProgrammingError | duckdb.DataError):
        return UsageError(message)
    return StoreError(f"cannot query the store {folder.location}: {message}")
