"""Where things lie in a store, and how its Parquet files are written."""

import functools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from maskshed.errors import UsageError
from maskshed.io.written import MARKER
from maskshed.store import checksums
from maskshed.store.files import Folder, StoreError
from maskshed.store.records import FORMAT_VERSION, SCHEMAS

WORK = "_work"
INTENT = f"{WORK}/publishing.json"
"""Which committed videos are on their way into which files."""

ROW_GROUP_BYTES = 64 << 20
"""Before compression. Smaller groups fetch one mask sooner, and make every scan read longer footers."""
REDO_ADVICE = "Give the segment commands that made it again, to redo what was lost"
BATCH_ROWS = 2048
READ_BYTES = 4 << 20

_REPETITIVE = ["video_id", "label", "status", "method", "settings", "file", "shot", "height", "width"]
_SEARCHED = ["video_id", "shot", "frame", "time_s", "object_id", "label", "area", "confidence", "status"]


def file_name(number: int) -> str:
    return f"{number:06}.parquet"


def table_files(folder: Folder, table: str) -> list[fs.FileInfo]:
    return [e for e in folder.entries(table) if e.extension == "parquet" and not e.base_name.startswith(".")]


def is_store(folder: Folder) -> bool:
    """Raises UsageError for a store that this version cannot use."""
    if folder.is_local and not Path(folder.root).is_dir():
        return False
    marker = folder.read(MARKER)
    if marker is None:
        return False
    try:
        version = int(json.loads(marker)["format_version"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"{folder.location}/{MARKER} does not give a format_version") from None
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{folder.location} has store format {version}, and this maskshed knows formats up to "
            f"{FORMAT_VERSION}: upgrade maskshed"
        )
    return True


def mark_as_store(folder: Folder) -> None:
    folder.write(MARKER, json.dumps({"format_version": FORMAT_VERSION}).encode() + b"\n")


def read_intent(folder: Folder) -> tuple[str, list[tuple[str, str]]] | None:
    """The file that a run was writing, and each committed video with its file of `videos`."""
    try:
        file, listings = json.loads(folder.read(INTENT) or b"")
    except (ValueError, TypeError, RecursionError):
        return None
    return file, listings


def damage_error(folder: Folder, name: str, damage: str) -> StoreError:
    return StoreError(f"the store {folder.location} is damaged: {name} {damage}. {REDO_ADVICE}")


def read_batches(source: pa.NativeFile) -> Iterator[pa.Table]:
    return _batches(_reader(source), None, None)


def read_rows(
    folder: Folder, name: str, columns: list[str] | None = None, **equal: Any
) -> Iterator[pa.Table]:
    """The rows of one file whose columns have the `equal` values, from the row groups that may hold any."""
    if damage := checksums.damage(folder, name):
        raise damage_error(folder, name, damage)
    with folder.explained("read"), folder.open(name) as file:
        reader = _reader(file)
        for number in range(reader.num_row_groups):
            if not _may_hold(reader.metadata.row_group(number), reader.schema.names, equal):
                continue
            keys = reader.read_row_group(number, list(equal), use_threads=False)
            wanted = functools.reduce(pc.and_, (pc.equal(keys[key], value) for key, value in equal.items()))
            batches = _batches(reader, [number], columns)
            while pc.any(wanted).as_py():
                rows = next(batches)
                here, wanted = wanted[: len(rows)], wanted[len(rows) :]
                if pc.any(here).as_py():
                    yield rows.filter(here)


def _reader(source: pa.NativeFile) -> pq.ParquetFile:
    return pq.ParquetFile(source, pre_buffer=False, buffer_size=READ_BYTES, page_checksum_verification=True)


def _batches(
    reader: pq.ParquetFile, groups: list[int] | None, columns: list[str] | None
) -> Iterator[pa.Table]:
    for batch in reader.iter_batches(BATCH_ROWS, groups, columns, use_threads=False):
        yield pa.Table.from_batches([batch])


def _may_hold(group: pq.RowGroupMetaData, columns: list[str], equal: dict[str, Any]) -> bool:
    ranges = ((group.column(columns.index(key)).statistics, value) for key, value in equal.items())
    return all(known.min <= value <= known.max for known, value in ranges if known and known.has_min_max)


def write_table(folder: Folder, name: str, table: str, pieces: Iterable[pa.Table]) -> int:
    """Write the pieces as one file with the schema of `table`, one row group at a time. Returns its bytes."""
    schema = SCHEMAS[table]
    options = {"compression": "zstd", "use_dictionary": _REPETITIVE, "write_statistics": _SEARCHED}
    with folder.writing(name) as draft:
        with pq.ParquetWriter(
            draft, schema, store_schema=False, write_page_checksum=True, **options
        ) as writer:
            for group in _row_groups(
                piece if piece.schema == schema else piece.cast(schema) for piece in pieces
            ):
                writer.write_table(group)
            writer.add_key_value_metadata({checksums.KEY: checksums.BLANK})
        checksums.sign(draft)
        return draft.stat().st_size


def _row_groups(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    group, size = [], 0
    for piece in filter(len, pieces):
        group.append(piece)
        size += piece.get_total_buffer_size()
        if size >= ROW_GROUP_BYTES:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)
