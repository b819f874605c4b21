"""Finding missing and damaged table files, and mending the store so that a run can redo their videos.

A video that has lost rows counts as failed, and keeps its `file` and all else that is known of it. So it is
done again like any failed video, with its corrections.
"""

import logging
import uuid
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from maskshed.store.checksums import MISSING, damage
from maskshed.store.files import Folder
from maskshed.store.layout import WORK, read_batches, read_intent, table_files, write_table
from maskshed.store.records import SCHEMAS, VIDEOS, VideoRecord

DAMAGED = f"{WORK}/damaged"
"""Where a copy of each damaged file stays, in case its sources are gone."""

log = logging.getLogger("maskshed")


def find_damage(folder: Folder, tables: Iterable[str] = SCHEMAS, thorough: bool = False) -> dict[str, str]:
    """What is wrong with each damaged file of these tables, by its name. All tables have the same files."""
    files = {entry.base_name for table in SCHEMAS for entry in table_files(folder, table)}
    # The files of a new name appear one after another, and that of `videos` last.
    if (intent := read_intent(folder)) and not folder.exists(f"videos/{intent[0]}"):
        files.discard(intent[0])
    names = sorted(f"{table}/{file}" for table in tables for file in files)
    found = folder.map(lambda name: damage(folder, name, thorough), names)
    return {name: cause for name, cause in zip(names, found, strict=True) if cause}


def lost_by(file: object, prompted: bool, found: Mapping[str, str]) -> str | None:
    """The error of a video whose rows lie in `file`, if this damage has cost it any."""
    names = (f"{table}/{file}" for table in ("masks", "shots", *["prompts"] * prompted))
    return next((_error(name, found) for name in names if name in found), None)


def repair(folder: Folder) -> None:
    """For the holder of the lease. If it is interrupted, the next call does the rest."""
    if not (found := find_damage(folder, thorough=True)):
        return
    for name, cause in found.items():
        log.warning("%s %s; the videos that have lost rows by it are to be done again", name, cause)
        if cause != MISSING:
            folder.copy(name, f"{DAMAGED}/{name.replace('/', '-')}.{uuid.uuid4().hex[:8]}")
    listed: set[object] = set()
    for name in _whole_files(folder, "videos", found):
        videos = _rows(folder, name)
        listed.update(video["video_id"] for video in videos)
        if (marked := [_marked(video, found) for video in videos]) != videos:
            write_table(folder, name, "videos", [pa.Table.from_pylist(marked, VIDEOS)])
    # `videos` comes last, and its first damaged file takes the videos that no file lists any more.
    for name in found:
        table = name.partition("/")[0]
        rows = list(_unlisted(folder, found, listed, _error(name, found))) if table == "videos" else []
        write_table(folder, name, table, [pa.Table.from_pylist(rows, SCHEMAS[table])])


def _error(name: str, found: Mapping[str, str]) -> str:
    return f"its rows were lost, as {name} {found[name]}"


def _marked(video: dict[str, object], found: Mapping[str, str]) -> dict[str, object]:
    error = lost_by(video["file"], video["prompts_fingerprint"] is not None, found)
    lost = {"status": "failed", "error": error, "objects": 0, "masks": 0, "mean_confidence": None}
    return video | lost if error else video


def _unlisted(
    folder: Folder, found: Mapping[str, str], listed: set[object], error: str
) -> Iterator[dict[str, object]]:
    """A row for each video in `shots` or `prompts` that is not `listed`, to which it is added."""
    for name in *_whole_files(folder, "shots", found), *_whole_files(folder, "prompts", found):
        for video_id in sorted({str(row["video_id"]) for row in _rows(folder, name)} - listed):
            listed.add(video_id)
            yield vars(VideoRecord(video_id, "", "failed", error, file=name.partition("/")[2]))


def _whole_files(folder: Folder, table: str, found: Mapping[str, str]) -> list[str]:
    names = (f"{table}/{entry.base_name}" for entry in table_files(folder, table))
    return [name for name in names if name not in found]


def _rows(folder: Folder, name: str) -> list[dict[str, object]]:
    with folder.explained("read"), folder.open(name) as file:
        return [row for rows in read_batches(file) for row in rows.to_pylist()]
