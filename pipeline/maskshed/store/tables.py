"""A store's tables, opened for reading: what exports, reports and `maskshed.open` are built on."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from maskshed.errors import UsageError
from maskshed.store.damage import find_damage
from maskshed.store.files import Folder
from maskshed.store.layout import damage_error, is_store, read_rows, table_files
from maskshed.store.records import SEGMENTED, VideoRecord
from maskshed.store.sql import session
from maskshed.store.status import StoreStatus, status

if TYPE_CHECKING:
    from maskshed.store.zones import Zones


class Tables:
    def __init__(self, location: "str | os.PathLike[str] | Tables") -> None:
        self.folder: Folder = location.folder if isinstance(location, Tables) else Folder.at(location)
        if not is_store(self.folder):
            cause = "is not a maskshed store" if self.folder.has_anything() else "does not exist"
            raise UsageError(f"{self.folder.location} {cause}")

    def sql(self, query: str, parameters: Sequence[Any] = (), *, zones: "Zones | None" = None) -> pa.Table:
        """DuckDB SQL on the tables, `tracks` and, given `zones`, `zone_visits`. `?` takes a parameter."""

        def run(db: Any) -> pa.Table:
            relation = db.sql(query, params=parameters)
            return pa.table({}) if relation is None else relation.to_arrow_table()

        with session(self.folder, run, query, zones) as table:
            return table

    def video(self, video_id: str) -> VideoRecord:
        """The row of a video that has results."""
        for file in table_files(self.folder, "videos"):
            for rows in read_rows(self.folder, f"videos/{file.base_name}", video_id=video_id):
                video = VideoRecord(**rows.to_pylist()[0])
                if video.status not in SEGMENTED:
                    raise UsageError(f"{video_id} has no masks: it is {video.status} ({video.error})")
                return video
        self._check("videos")
        raise UsageError(f"{self.folder.location} has no video {video_id!r}")

    def status(self) -> StoreStatus:
        return status(self.folder)

    def _check(self, table: str) -> None:
        if found := find_damage(self.folder, [table]):
            raise damage_error(self.folder, *min(found.items()))
