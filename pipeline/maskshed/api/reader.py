"""What `maskshed.open` gives."""

import html
import importlib.util
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from maskshed.errors import UsageError
from maskshed.store.layout import read_rows, table_files
from maskshed.store.records import VideoRecord
from maskshed.store.sql import identifier, quoted
from maskshed.store.tables import Tables
from maskshed_stages.core.records import Array
from maskshed_stages.core.rle import Runs, decode, paint

Columns = Sequence[str] | None

_ORDER = {
    "masks": "video_id, frame, object_id",
    "videos": "video_id",
    "shots": "video_id, shot",
    "prompts": "video_id, frame, object_id",
    "tracks": "video_id, shot, object_id",
}


class Store(Tables):
    """A store, for reading. Each call sees the videos that are finished by then.

    The methods that give a table take a video's id, an SQL condition `where` and the `columns` that are
    wanted. Only the row groups and columns that those need are read.
    """

    def masks(self, video_id: str | None = None, *, where: str = "true", columns: Columns = None) -> pa.Table:
        return self._table("masks", video_id, where, columns)

    def videos(
        self, video_id: str | None = None, *, where: str = "true", columns: Columns = None
    ) -> pa.Table:
        return self._table("videos", video_id, where, columns)

    def shots(self, video_id: str | None = None, *, where: str = "true", columns: Columns = None) -> pa.Table:
        return self._table("shots", video_id, where, columns)

    def prompts(
        self, video_id: str | None = None, *, where: str = "true", columns: Columns = None
    ) -> pa.Table:
        return self._table("prompts", video_id, where, columns)

    def tracks(
        self, video_id: str | None = None, *, where: str = "true", columns: Columns = None
    ) -> pa.Table:
        return self._table("tracks", video_id, where, columns)

    def labels(self, video_id: str, frame: int) -> Array:
        """One frame's (height, width) int32 image of object ids, with 0 for background."""
        video = self.video(video_id)
        if frame not in video.span:
            first, last = video.span[0], video.span[-1]
            raise UsageError(f"{video_id} has results for frames {first} to {last}, not for {frame}")
        image = np.zeros((video.height or 0, video.width or 0), np.int32)
        for row in self._mask_rows(video, frame=frame):
            paint(image, Runs.parse(row["rle"], len(image)).patch(), row["object_id"])
        return image

    def object_masks(
        self, video_id: str, object_id: int, shot: int | None = None
    ) -> Iterator[tuple[int, Array]]:
        """Each frame's number, and the object's (height, width) boolean mask on it.

        Each shot numbers its own objects, so `shot` is needed if several use this id.
        """
        video = self.video(video_id)
        if shot is None:
            found = read_rows(
                self.folder, f"masks/{video.file}", ["shot"], video_id=video_id, object_id=object_id
            )
            shots = sorted({number for rows in found for number in rows["shot"].unique().to_pylist()})
            if len(shots) != 1:
                cause = f"in shots {shots}: name one" if shots else "in no shot"
                raise UsageError(f"{video_id} has an object {object_id} {cause}")
            (shot,) = shots
        rows = self._mask_rows(video, object_id=object_id, shot=shot)
        return ((row["frame"], decode(row["rle"], video.height or 0, video.width or 0)) for row in rows)

    @staticmethod
    def overlap(first: pa.Table, second: pa.Table) -> Array:
        """The intersection over union of each row of `masks` in `first` with each in `second`, on the RLE."""
        from pycocotools import mask as coco

        ours, theirs = (
            [{"size": [row["height"], row["width"]], "counts": row["rle"]} for row in rows.to_pylist()]
            for rows in (first, second)
        )
        if len({tuple(mask["size"]) for mask in ours + theirs}) > 1:
            raise UsageError("masks of different frame sizes cannot be compared")
        return np.reshape(coco.iou(ours, theirs, [0] * len(theirs)), (len(ours), len(theirs)))

    def dataset(self, table: str = "masks", columns: Columns = None) -> Any:
        """A table as a `ray.data.Dataset`. This starts Ray, unless this process is connected to one."""
        if not importlib.util.find_spec("pandas"):
            raise UsageError('a Ray Dataset needs more of Ray: pip install "ray[data]"')
        from maskshed.cluster.dataset import read_dataset

        paths = [file.path for file in table_files(self.folder, table)]
        if not paths:
            raise UsageError(f"{self.folder.location} has no table {table!r}")
        self._check(table)
        return read_dataset(paths, self.folder.filesystem, columns)

    def __repr__(self) -> str:
        return f"Store({self.folder.location!r})"

    def _repr_html_(self) -> str:
        now = self.status()
        counts = {f"videos {state}": count for state, count in now.videos.items() if count}
        counts |= {"frames": now.frames, "objects": now.objects, "masks": now.masks}
        cells = "".join(f"<tr><th>{name}</th><td>{count:,}</td></tr>" for name, count in counts.items())
        return f"<b>maskshed store</b> <code>{html.escape(now.location)}</code><table>{cells}</table>"

    def _table(self, table: str, video_id: str | None, where: str, columns: Columns) -> pa.Table:
        names = "*" if columns is None else ", ".join(map(identifier, columns))
        video = "true" if video_id is None else f"video_id = {quoted(video_id)}"
        return self.sql(f"SELECT {names} FROM {table} WHERE {video} AND ({where}\n) ORDER BY {_ORDER[table]}")

    def _mask_rows(self, video: VideoRecord, **equal: int) -> Iterator[dict[str, Any]]:
        columns = ["frame", "object_id", "rle"]
        for rows in read_rows(self.folder, f"masks/{video.file}", columns, video_id=video.video_id, **equal):
            yield from rows.to_pylist()
