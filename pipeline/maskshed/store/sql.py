"""DuckDB over a store's tables, with the views that are derived from them."""

import contextlib
import glob
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import TypeVar

import duckdb

from maskshed.errors import UsageError
from maskshed.inputs.files import public
from maskshed.store.files import Folder, StoreError
from maskshed.store.layout import table_files
from maskshed.store.records import SCHEMAS

Result = TypeVar("Result")

ATTEMPTS = 5
PINNED_FILES = 16
"""How many of a local table's newest files are held open, so that a run cannot replace them mid-query."""

# A frame is on screen until the next one, which matters at a variable frame rate.
TIMED_MASKS = """
    SELECT masks.* EXCLUDE (rle),
        CASE WHEN lead(frame) OVER object = frame + 1 THEN lead(time_s) OVER object
            WHEN frame = shots.last_frame THEN shots.end_s
            ELSE time_s + (shots.end_s - shots.start_s) / (shots.last_frame - shots.first_frame + 1)
        END AS end_s,
        CASE WHEN lag(frame) OVER object = frame - 1 THEN sqrt(
            (centroid_x - lag(centroid_x) OVER object) ** 2 + (centroid_y - lag(centroid_y) OVER object) ** 2
        ) END AS step,
        time_s - lag(time_s) OVER object AS step_s
    FROM masks JOIN shots USING (video_id, shot)
    WINDOW object AS (PARTITION BY video_id, shot, object_id ORDER BY frame)
"""
TRACKS = f"""
    SELECT video_id, shot, object_id, min(label) AS label,
        min(frame) FILTER (area > 0) AS first_frame,
        max(frame) FILTER (area > 0) AS last_frame,
        min(time_s) FILTER (area > 0) AS first_seen_s,
        max(time_s) FILTER (area > 0) AS last_seen_s,
        count(*) FILTER (area > 0) AS frames_visible,
        coalesce(sum(end_s - time_s) FILTER (area > 0), 0) AS visible_s,
        avg(area) FILTER (area > 0) AS mean_area,
        coalesce(sum(step), 0) AS path_length,
        sum(step) / nullif(sum(step_s) FILTER (step IS NOT NULL), 0) AS speed,
        avg(confidence) FILTER (area > 0) AS mean_confidence,
        min(confidence) FILTER (area > 0) AS min_confidence,
        arg_min(frame, (confidence, frame)) FILTER (area > 0) AS weakest_frame
    FROM ({TIMED_MASKS})
    GROUP BY video_id, shot, object_id
"""


@contextlib.contextmanager
def session(
    folder: Folder, sql: str, action: Callable[[duckdb.DuckDBPyConnection], Result]
) -> Iterator[Result]:
    """The result of `action` on a connection that has the tables and views which `sql` may need.

    The connection lasts as long as the block. A read that fails while a run replaces a file is tried again.
    """
    for attempt in range(ATTEMPTS):
        before = _versions(folder)
        with contextlib.ExitStack() as stack:
            try:
                result = action(_connect(folder, sql, stack))
            except (duckdb.Error, OSError) as error:
                if attempt + 1 < ATTEMPTS and _versions(folder) != before:
                    continue
                raise _explain(folder, error) from error
            try:
                yield result
            except duckdb.Error as error:
                raise _explain(folder, error) from error
            return


def _connect(folder: Folder, sql: str, stack: contextlib.ExitStack) -> duckdb.DuckDBPyConnection:
    spill = stack.enter_context(tempfile.TemporaryDirectory(prefix="maskshed-"))
    settings = {
        "autoinstall_known_extensions": False,
        "temp_directory": spill,
        "python_enable_replacements": False,
    }
    connection = stack.enter_context(duckdb.connect(config=settings))  # type: ignore[arg-type]
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    for table, schema in SCHEMAS.items():
        files = sorted(table_files(folder, table), key=lambda file: file.mtime_ns or 0)
        if not files:
            connection.register(table, schema.empty_table())
        elif folder.is_local:
            paths = {file.path: glob.escape(file.path) for file in files}
            if os.path.isdir("/dev/fd"):
                for file in files[-PINNED_FILES:]:
                    paths[file.path] = f"/dev/fd/{stack.enter_context(open(file.path, 'rb')).fileno()}"  # noqa: SIM115
            listed = ", ".join(quoted(paths[path]) for path in sorted(paths))
            connection.execute(
                f"CREATE VIEW {table} AS FROM read_parquet([{listed}], hive_partitioning = false)"
            )
        else:
            import pyarrow.dataset

            names = sorted(file.path for file in files)
            connection.register(table, pyarrow.dataset.dataset(names, schema, filesystem=folder.filesystem))
    connection.execute(f"CREATE VIEW tracks AS {TRACKS}")
    return connection


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _versions(folder: Folder) -> list[tuple[str, int, int]]:
    return [(file.path, file.size, file.mtime_ns) for table in SCHEMAS for file in table_files(folder, table)]


def _explain(folder: Folder, error: Exception) -> Exception:
    message = public(str(error))
    if isinstance(error, duckdb.ProgrammingError | duckdb.DataError):
        return UsageError(" ".join(message.partition("\n\nLINE ")[0].split()))
    return StoreError(f"cannot query the store {folder.location}: {message.splitlines()[0]}")
