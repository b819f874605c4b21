"""Moves committed videos into the tables.

A video's rows stay for good in the files that they first went to. New rows join the newest files, which are
written again, until those are full. So a store has few files however slowly it grew. Writing the same videos
to the same files twice changes nothing, which is how a crash between two tables is repaired.
"""

import bisect
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from maskshed.store.files import Folder
from maskshed.store.layout import INTENT, file_name, read_batches, read_intent, table_files, write_table
from maskshed.store.records import SHOTS, VIDEOS, VideoRecord
from maskshed.store.work import COMMITTED, Committed, read_committed

FILE_BYTES = 128 << 20
FILE_VIDEOS = 10_000
FETCHED_WHOLE_BYTES = 4 << 20


class _Placed(NamedTuple):
    video: Committed
    listing: str
    """The file of its row in `videos`. That is an older one if it once failed or was skipped."""


class Publisher:
    """For the holder of the lease alone. Making one finishes whatever a dead run had committed."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.last_bytes = 0
        """How much the last `publish` wrote."""
        if intent := read_intent(folder):
            file, listings = intent
            committed = ((read_committed(folder, name), listing) for name, listing in listings)
            self._write(file, [_Placed(video, listing) for video, listing in committed if video])
        elif not table_files(folder, "videos"):
            self._write(file_name(0), [])
        self._load()
        if left := [f"{COMMITTED}/{entry.base_name}" for entry in folder.entries(COMMITTED)]:
            self.publish(
                [v for name in left if name.endswith(".json") and (v := read_committed(folder, name))]
            )
            folder.remove_folder(COMMITTED)
            self._load()

    def stored(self, video_id: str) -> VideoRecord | None:
        """As it was when this run began, without its `frame_names`."""
        return self._find(video_id)[0]

    def sources(self) -> Iterator[tuple[str, str]]:
        """The id and source of each video when this run began, those with results first."""
        has_results = pc.is_valid(self._videos["file"])
        for wanted in has_results, pc.invert(has_results):
            for rows in self._videos.select(["video_id", "source"]).filter(wanted).to_batches(FILE_VIDEOS):
                yield from zip(*rows.to_pydict().values(), strict=True)

    def publish(self, videos: Sequence[Committed]) -> None:
        by_file = defaultdict(list)
        for video in sorted(videos, key=lambda video: video.record.video_id):
            old, listing = self._find(video.record.video_id)
            if old and old.file and not video.sizes:
                continue
            file = (old and old.file) or (listing if listing and not video.sizes else self._place(video))
            by_file[file].append(_Placed(video, listing or file))
        self.last_bytes = sum(self._write(file, members) for file, members in by_file.items())

    def relocate(self, sources: Mapping[str, tuple[str, str]]) -> None:
        """Give these stored videos, by id, another `source` and `source_fingerprint`."""
        for listing in {self._find(video_id)[1] for video_id in sources}:
            name = f"videos/{listing}"
            tables = (_with_sources(rows, sources) for rows in self._others(name, []))
            write_table(self._folder, name, "videos", tables)

    def _find(self, video_id: str) -> tuple[VideoRecord | None, str | None]:
        """The stored row, and the file that holds it."""
        at = bisect.bisect_left(self._order, video_id, key=lambda row: self._ids[row].as_py())
        if at == len(self._order) or self._ids[self._order[at]].as_py() != video_id:
            return None, None
        row = self._order[at]
        listing = self._listings[bisect.bisect_right(self._listing_ends, row)]
        return VideoRecord(**self._videos.slice(row, 1).to_pylist()[0]), listing

    def _load(self) -> None:
        files = table_files(self._folder, "videos")
        columns = [name for name in VIDEOS.names if name != "frame_names"]
        tables = []
        for file in files:
            with self._folder.explained("read"), self._folder.open(f"videos/{file.base_name}") as source:
                tables.append(pq.ParquetFile(source, read_dictionary=["settings", "file"]).read(columns))
        self._videos = pa.concat_tables(tables)
        self._listings = [file.base_name for file in files]
        self._listing_ends = list(itertools.accumulate(map(len, tables)))
        self._ids = self._videos["video_id"]
        self._order = pc.sort_indices(self._ids).to_numpy()
        self._newest = int(files[-1].base_name.partition(".")[0])
        self._newest_videos = len(tables[-1])
        self._newest_bytes = self._folder.info(f"masks/{files[-1].base_name}").size

    def _place(self, video: Committed) -> str:
        size = sum(video.sizes.values())
        is_full = self._newest_videos >= FILE_VIDEOS or self._newest_bytes >= FILE_BYTES
        if is_full or (self._newest_videos and size >= FILE_BYTES):
            self._newest, self._newest_videos, self._newest_bytes = self._newest + 1, 0, 0
        self._newest_videos += 1
        self._newest_bytes += size
        return file_name(self._newest)

    def _write(self, file: str, placed: Sequence[_Placed]) -> int:
        folder = self._folder
        folder.write(
            INTENT, json.dumps([file, [(v.name("json"), listing) for v, listing in placed]]).encode()
        )
        results = [video for video, _ in placed if video.sizes]
        is_new = not folder.exists(f"videos/{file}")
        changes: dict[tuple[str, str], list[Committed]] = {}
        if results or is_new:
            changes = {(table, file): results for table in ("masks", "shots", "prompts")}
        if is_new:
            changes["videos", file] = []
        for video, listing in placed:
            changes.setdefault(("videos", listing), []).append(video)
        size = 0
        for (table, name), videos in changes.items():
            rows = itertools.chain(self._others(f"{table}/{name}", videos), self._rows(table, file, videos))
            size += write_table(folder, f"{table}/{name}", table, rows)
        # Without its record, what is left of a committed video is passed over.
        for kinds in (["json"], ["masks", "prompts"]):
            list(folder.map(folder.remove, [name for video in results for name in video.names(kinds)]))
        folder.remove(INTENT)
        return size

    def _others(self, name: str, videos: Sequence[Committed]) -> Iterator[pa.Table]:
        """The rows of a file that are not of these videos."""
        ids = pa.array([video.record.video_id for video in videos], pa.string())
        if self._folder.exists(name):
            with self._folder.open(name) as source:
                for rows in read_batches(source):
                    replaced = pc.is_in(rows["video_id"], ids)
                    yield rows.filter(pc.invert(replaced)) if pc.any(replaced).as_py() else rows

    def _rows(self, table: str, file: str, videos: Sequence[Committed]) -> Iterator[pa.Table]:
        if table == "shots":
            shots = [{"video_id": v.record.video_id, **vars(shot)} for v in videos for shot in v.shots]
            yield pa.Table.from_pylist(shots, SHOTS)
        elif table == "videos":
            records = [vars(video.record) | {"file": file if video.sizes else None} for video in videos]
            yield pa.Table.from_pylist(records, VIDEOS)
        else:
            for source in self._folder.map(self._fetch, [name for v in videos for name in v.names([table])]):
                with source:
                    yield from read_batches(source)

    def _fetch(self, name: str) -> pa.NativeFile:
        source = self._folder.open(name)
        if source.size() > FETCHED_WHOLE_BYTES:
            return source
        with source:
            return pa.BufferReader(source.read_buffer())


def _with_sources(videos: pa.Table, sources: Mapping[str, tuple[str, str]]) -> pa.Table:
    rows = videos.to_pylist()
    for row in rows:
        if row["video_id"] in sources:
            row["source"], row["source_fingerprint"] = sources[row["video_id"]]
    return pa.Table.from_pylist(rows, VIDEOS)
