"""MOTSChallenge: `VIDEO.txt`, with a line `FRAME ID CLASS HEIGHT WIDTH RLE` for each mask."""

import itertools
from collections import Counter

from maskshed.exports.base import UNLABELLED, Exporter, Options, contained
from maskshed.store.selection import ChosenVideo

KNOWN_CLASSES = {"car": 1, "pedestrian": 2, "person": 2, UNLABELLED: 2}
"""The challenge scores class 2 alone, so unlabelled objects are given that."""
IGNORED_CLASS = 10
IDS_PER_CLASS = 1000


class Mots(Exporter):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        free = (number for number in itertools.count(3) if number != IGNORED_CLASS)
        self._classes = {name: KNOWN_CLASSES.get(name.lower()) or next(free) for name in options.categories()}
        self._objects = self.json_array()

    def write(self, video: ChosenVideo) -> None:
        record = video.record
        prefixes: dict[tuple[int, int], str] = {}
        counts = Counter[int]()
        with self.path(f"{contained(video.name)}.txt").open("w", encoding="ascii") as file:
            for frame in video.frames:
                for mask in frame.masks:
                    if mask.key not in prefixes:
                        kind = self._classes[mask.label or UNLABELLED]
                        counts[kind] += 1
                        laps, instance = divmod(counts[kind], IDS_PER_CLASS)
                        id_ = (laps * IDS_PER_CLASS + kind) * IDS_PER_CLASS + instance
                        prefixes[mask.key] = f"{id_} {kind} {record.height} {record.width}"
                        origin = {
                            name: getattr(mask, name) for name in ("video_id", "shot", "object_id", "label")
                        }
                        self._objects.append({"id": id_, "class_id": kind, **origin})
                    file.write(f"{frame.number + 1} {prefixes[mask.key]} {mask.rle}\n")

    def finish(self) -> None:
        with self.path("objects.json").open("w", encoding="ascii") as file:
            self._objects.copy_to(file)
