"""What `maskshed.open` gives."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from maskshed.errors import UsageError
from maskshed.store.files import Folder
from maskshed.store.layout import is_store, table_files
from maskshed.store.records import VideoRecord
from maskshed.store.sql import quoted, session
from maskshed_stages.records import Array
from maskshed_stages.rle import Runs, paint


class Store:
    """A store, for reading. Each call sees the videos that are finished by then."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.folder = Folder.at(location)
        if not is_store(self.folder):
            raise UsageError(f"{self.folder.location} is not a maskshed store")

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pa.Table:
        with session(
            self.folder, query, lambda db: db.sql(query, params=parameters).to_arrow_table()
        ) as table:
            return table

    def masks(self, video_id: str | None = None) -> pa.Table:
        return self._table("masks", video_id, "video_id, frame, object_id")

    def videos(self, video_id: str | None = None) -> pa.Table:
        return self._table("videos", video_id, "video_id")

    def shots(self, video_id: str | None = None) -> pa.Table:
        return self._table("shots", video_id, "video_id, shot")

    def prompts(self, video_id: str | None = None) -> pa.Table:
        return self._table("prompts", video_id, "video_id, frame")

    def labels(self, video_id: str, frame: int) -> Array:
        (video,) = self.videos(video_id).to_pylist()
        image = np.zeros((video["height"], video["width"]), np.int32)
        for row in self.sql("FROM masks WHERE video_id = ? AND frame = ?", [video_id, frame]).to_pylist():
            paint(image, Runs.parse(row["rle"], row["height"]).patch(), row["object_id"])
        return image

    def _table(self, table: str, video_id: str | None, order: str) -> pa.Table:
        where = "true" if video_id is None else f"video_id = {quoted(video_id)}"
        return self.sql(f"FROM {table} WHERE {where} ORDER BY {order}")
