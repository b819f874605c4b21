"""The rows that a condition chooses, video by video and frame by frame, in bounded memory."""

import contextlib
import functools
import glob
import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from maskshed.errors import VideoError
from maskshed.store import views
from maskshed.store.files import Folder
from maskshed.store.records import VideoRecord
from maskshed.store.sql import Connection, session, stream
from maskshed.video.fingerprints import unchanged
from maskshed.video.opening import Video, index_video
from maskshed.video.sources import short_name
from maskshed_stages.core.records import Array, Patch
from maskshed_stages.core.rle import Runs, paint

SORT_SETTINGS = "SET threads = 2; SET memory_limit = '400MB'"
"""Beyond this much memory, rows are sorted on disk."""


class Mask(NamedTuple):
    video_id: str
    shot: int
    frame: int
    object_id: int
    label: str | None
    height: int
    area: int
    x0: int
    y0: int
    x1: int
    y1: int
    confidence: float
    rle: str

    @property
    def key(self) -> tuple[int, int]:
        """What tells objects apart within a video."""
        return self.shot, self.object_id

    @property
    def xywh(self) -> list[int]:
        return [self.x0, self.y0, self.x1 - self.x0, self.y1 - self.y0]

    def patch(self) -> Patch:
        return Runs.parse(self.rle, self.height).patch()


_LIGHT = Mask._fields[:-1]
_OFFSET, _LENGTH = pa.field("offset", pa.int64()), pa.field("length", pa.int64())
_BATCH_ROWS = 8192


class Frame(NamedTuple):
    """A frame that was examined, and the chosen objects that are visible on it."""

    number: int
    shot: int
    masks: list[Mask]


@dataclass(frozen=True)
class ChosenVideo:
    record: VideoRecord
    name: str
    """What prompt, truth and export folders call it: its id, less the extension if that is unambiguous."""
    span: range
    """From the first chosen frame to the last."""
    objects: dict[tuple[int, int], range]
    """The same for each object, by `Mask.key`."""
    frames: Iterator[Frame]
    """In order. They can be read once, and only until the next video is taken."""

    def frame_name(self, number: int) -> str:
        return self.record.frame_names[number] if self.record.frame_names else f"{number:05d}"

    def labels(self, frame: Frame, dtype: type = np.int32) -> Array:
        image: Array = np.zeros((self.record.height or 0, self.record.width or 0), dtype)
        for mask in frame.masks:
            paint(image, mask.patch(), mask.object_id)
        return image

    def on(self, numbers: Iterable[int]) -> Iterator[tuple[int, list[Mask] | None]]:
        """The masks on each of these frames, which rise. None for one that is not chosen or examined."""
        frame = next(self.frames, None)
        for number in numbers:
            while frame is not None and frame.number < number:
                frame = next(self.frames, None)
            if frame is not None and frame.number == number:
                yield number, frame.masks
                frame = next(self.frames, None)
            else:
                yield number, None

    @functools.cached_property
    def source(self) -> Video:
        try:
            video = index_video(self.record.source)
        except VideoError as error:
            raise VideoError(
                f"{error}; if it has moved, give its `segment` command again, with the new path"
            ) from None
        known = self.record.source_fingerprint
        if (video.width, video.height) != (self.record.width, self.record.height) or (
            known and not unchanged(video.uri, known)
        ):
            raise VideoError(f"{self.record.source} has changed since it was segmented")
        return video


@dataclass(frozen=True)
class Selection:
    frames: int
    """How many frames are chosen in all."""
    labels: list[str | None]
    """Of the whole store, sorted, so that categories keep their numbers whatever is chosen."""
    videos: Iterator[ChosenVideo]
    """All of the store's videos by id, even those of which nothing is chosen."""


@contextlib.contextmanager
def select(folder: Folder, where: str | None = None) -> Iterator[Selection]:
    """`where` is an SQL condition on the columns of `masks`. It is evaluated once."""

    def query(db: Connection) -> Selection:
        db.execute(SORT_SETTINGS)
        labels = [row[0] for row in db.sql("SELECT DISTINCT label FROM masks ORDER BY ALL").fetchall()]
        chosen = db.sql(f"""
            SELECT {", ".join(_LIGHT)}, coalesce(rle, '') AS rle
            FROM (FROM ({views.EXAMINED}) AS masks WHERE ({where or "true"}\n))
        """)
        _set_aside(chosen.to_arrow_reader(_BATCH_ROWS), light, codes)
        db.read_parquet(glob.escape(light)).create_view("chosen")
        ((frames,),) = db.sql("SELECT count(*) FROM (SELECT DISTINCT video_id, frame FROM chosen)").fetchall()
        videos = db.sql("""
            FROM videos LEFT JOIN (
                SELECT video_id, list(extent) AS extents
                FROM (
                    SELECT video_id, [shot, object_id, min(frame), max(frame) + 1] AS extent
                    FROM chosen GROUP BY video_id, shot, object_id
                ) GROUP BY video_id
            ) USING (video_id) ORDER BY video_id
        """).to_arrow_table()
        rows = db.sql("FROM chosen SEMI JOIN videos USING (video_id) ORDER BY video_id, frame, object_id")
        return Selection(frames, labels, _by_video(videos, _rejoined(stream(rows), codes)))

    with (
        tempfile.TemporaryDirectory(prefix="maskshed-") as scratch,
        Path(scratch, "rle").open("w+b") as codes,
    ):
        light = os.path.join(scratch, "rows.parquet")
        with session(folder, query) as selection:
            yield selection


def _set_aside(batches: pa.RecordBatchReader, light: str, codes: BinaryIO) -> None:
    """Write each row's RLE to `codes`, and the rest to `light`. With the RLE, a sort soon goes to disk."""
    schema = batches.schema.remove(len(_LIGHT)).append(_OFFSET).append(_LENGTH)
    with pq.ParquetWriter(light, schema, compression="none", write_statistics=False) as writer:
        for batch in batches:
            *columns, rle = batch.columns
            lengths = pc.binary_length(rle).cast(pa.int64())
            offsets = pc.subtract(pc.cumulative_sum(lengths, codes.tell()), lengths)
            codes.write("".join(rle.to_pylist()).encode())
            writer.write_batch(pa.record_batch([*columns, offsets, lengths], schema))


def _rejoined(rows: Iterator[tuple[Any, ...]], codes: BinaryIO) -> Iterator[Mask]:
    for *values, offset, length in rows:
        codes.seek(offset)
        yield Mask._make((*values, codes.read(length).decode()))


def _by_video(videos: pa.Table, masks: Iterator[Mask]) -> Iterator[ChosenVideo]:
    uses = Counter(name for id_ in videos["video_id"].to_pylist() for name in {id_, short_name(id_)})
    shared = {name for name, count in uses.items() if count > 1}
    del uses
    groups = itertools.groupby(masks, attrgetter("video_id"))
    group = next(groups, None)
    for row in itertools.chain.from_iterable(batch.to_pylist() for batch in videos.to_batches(256)):
        extents = row.pop("extents") or []
        record = VideoRecord(**row)
        while group is not None and group[0] < record.video_id:
            group = next(groups, None)
        name = short_name(record.video_id)
        yield ChosenVideo(
            record,
            record.video_id if name in shared else name,
            range(min((e[2] for e in extents), default=0), max((e[3] for e in extents), default=0)),
            {(shot, id_): range(first, stop) for shot, id_, first, stop in extents if id_ is not None},
            _by_frame(group[1] if group is not None and group[0] == record.video_id else iter(())),
        )


def _by_frame(masks: Iterator[Mask]) -> Iterator[Frame]:
    for (number, shot), rows in itertools.groupby(masks, attrgetter("frame", "shot")):
        yield Frame(number, shot, [mask for mask in rows if mask.area])
