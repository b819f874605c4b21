"""YouTube-VIS, a sequence for each shot: `annotations.json` to train on, `results.json` to score."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from maskshed.exports.base import UNLABELLED, Exporter, JsonArray, Options, compact, contained, write_dataset
from maskshed.exports.pictures import saving_jpegs
from maskshed.store.selection import ChosenVideo, Frame
from maskshed_stages.core.rle import lengths_of


class YouTubeVis(Exporter):
    takes = ("frames",)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._categories = options.categories()
        self._videos, self._annotations, self._results = (self.json_array() for _ in range(3))
        # Rows come frame by frame and go out object by object. A long shot's are turned round on disk.
        self._shot = self.resources.enter_context(contextlib.closing(sqlite3.connect("")))
        self._shot.execute(
            "CREATE TABLE masks (object, position, category, score, annotated, compressed, area, box,"
            " PRIMARY KEY (object, position))"
        )

    def write(self, video: ChosenVideo) -> None:
        # Readers take a sequence's name from the first part of its frames' paths.
        name = contained(video.name.replace("%", "%25").replace("/", "%2F"))
        for shot, frames in itertools.groupby(video.frames, attrgetter("shot")):
            folder = f"{name}%shot{shot}" if shot else name
            if self.options.frames:
                frames = saving_jpegs(video, frames, self.options.folder / "JPEGImages" / folder)
            self._write_shot(video, shot, folder, frames)

    def finish(self) -> None:
        path = self.path("annotations.json")
        write_dataset(path, self._categories, videos=self._videos, annotations=self._annotations)
        with self.path("results.json").open("w", encoding="ascii") as file:
            self._results.copy_to(file)

    def _write_shot(self, video: ChosenVideo, shot: int, folder: str, frames: Iterable[Frame]) -> None:
        height, width = size = video.record.height, video.record.width
        self._shot.execute("DELETE FROM masks")
        numbers = []
        for position, frame in enumerate(frames):
            numbers.append(frame.number)
            for mask in frame.masks:
                category = self._categories[mask.label or UNLABELLED]
                codes = (
                    compact({"size": size, "counts": c}) for c in (lengths_of(mask.rle).tolist(), mask.rle)
                )
                row = (
                    mask.object_id,
                    position,
                    category,
                    mask.confidence,
                    *codes,
                    mask.area,
                    compact(mask.xywh),
                )
                self._shot.execute("INSERT INTO masks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        sequence = {"height": height, "width": width, "length": len(numbers)}
        names = [f"{folder}/{video.frame_name(number)}.jpg" for number in numbers]
        origin = {"video": video.record.video_id, "shot": shot, "frames": numbers}
        self._videos.append({"id": self._videos.length + 1, **sequence, "file_names": names, **origin})
        objects = self._shot.execute("SELECT object, min(category), avg(score) FROM masks GROUP BY object")
        for object_id, category, score in objects.fetchall():
            track = {"video_id": self._videos.length, "category_id": category, "object_id": object_id}
            annotation = {"id": self._annotations.length + 1, **track, **sequence, "iscrowd": 0}
            lists = {"segmentations": "annotated", "areas": "area", "bboxes": "box"}
            self._write_track(self._annotations, annotation, lists, len(numbers))
            result = track | {"score": round(score, 4)}
            self._write_track(self._results, result, {"segmentations": "compressed"}, len(numbers))

    def _write_track(
        self, array: JsonArray, head: dict[str, Any], lists: dict[str, str], length: int
    ) -> None:
        """Each list has a column's value for each frame, and null where the object is not visible."""
        text = array.begin_item()
        text.write(compact(head).removesuffix("}"))
        for name, column in lists.items():
            query = f"SELECT position, {column} FROM masks WHERE object = ? ORDER BY position"
            text.write(f',"{name}":[')
            written = 0
            for position, value in self._shot.execute(query, [head["object_id"]]):
                text.write(f"{',' if written else ''}{'null,' * (position - written)}{value}")
                written = position + 1
            text.write(",null" * (length - written) + "]")
        text.write("}")
