"""A table of sources: `source`, and optionally `video_id` and a range."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maskshed.io import files
from maskshed.io.tables import Table, read_table
from maskshed.video.moments import Moment, parse_moment
from maskshed.video.ranges import read_range
from maskshed.video.sources import VIDEO_EXTENSIONS, Source

_COLUMNS = ("source", "video_id", "start", "end")
_EXTENSION = rf"(?i)\.({'|'.join(extension[1:] for extension in sorted(VIDEO_EXTENSIONS))})$"
_BATCH_ROWS = 1000


@dataclass(frozen=True)
class _Manifest:
    folder: str
    rows: pa.Table

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Source]:
        for batch in self.rows.to_batches(_BATCH_ROWS):
            for source, video_id, name, start, end in zip(*batch.to_pydict().values(), strict=True):
                yield Source(video_id, files.child(self.folder, source), name, _moment(start), _moment(end))


def read_manifest(location: files.Location) -> Iterable[Source]:
    """Relative sources are taken from the manifest's folder. A video's id is its file's name unless given."""
    table = read_table(location, _COLUMNS)
    table.require("source")
    ranges, range_columns = read_range(table)
    table.refuse_misspelt(_COLUMNS, range_columns)
    if not len(table.rows):
        raise table.error("the table has no rows")
    sources = table.text("source")
    table.refuse(sources.is_null(), "the source is empty")
    other_url = pc.and_not(
        pc.match_substring_regex(sources, r"^\w\w+://"), pc.match_substring_regex(sources, "^(s3|gs)://")
    )
    table.refuse(other_url, "is neither a path nor an s3:// or gs:// URL", "source")
    if os.sep == "/":
        sources = pc.replace_substring(sources, "\\", "/")
    without_options = pc.replace_substring_regex(sources, r"^((?:s3|gs)://.*?)\?\w+=.*$", r"\1")
    file_names = pc.replace_substring_regex(pc.utf8_rtrim(without_options, "/"), "^.*/", "")
    ids = pc.coalesce(table.text("video_id"), file_names)
    table.refuse(
        pc.match_substring_regex(ids, r"^$|^/|(^|/)\.\.?(/|$)"), "its id is not a path below a folder"
    )
    short = pc.replace_substring_regex(ids, _EXTENSION, "")
    rows = pa.table({"source": sources, "id": ids, "name": short, **ranges})
    rows = rows.take(_without_repeats(table, rows))
    codes, first = _codes(rows["name"])
    alone = np.bincount(codes, minlength=len(first))[codes] == 1
    rows = rows.set_column(2, "name", pc.if_else(alone, rows["name"], rows["id"]))
    return _Manifest(files.parent(table.uri), rows)


def _moment(text: str | None) -> Moment | None:
    return None if text is None else parse_moment(text)


def _codes(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's value, and the first row of each number."""
    codes = column.combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy()
    return codes, np.unique(codes, return_index=True)[1]


def _without_repeats(table: Table, rows: pa.Table) -> np.ndarray:
    """The first row of each id. A row may be repeated, but not differ."""
    codes, first = _codes(rows["id"])
    for name in ("source", "start", "end") if len(first) < len(rows) else ():
        values = _codes(rows[name])[0]
        for position in np.flatnonzero(values != values[first[codes]])[:1]:
            video_id, owner = rows["id"][position].as_py(), table.rows[first[codes[position]]]
            raise table.error(
                f"the id {video_id!r} is taken by row {owner}; give each its own video_id", position
            )
    return first
