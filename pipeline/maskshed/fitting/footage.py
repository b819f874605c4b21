"""Labelled clips, decoded once into files that every worker maps."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from maskshed.errors import VideoError
from maskshed.prompts.masks import MaskReader
from maskshed.video.opening import index_video
from maskshed.video.sources import Source
from maskshed_stages.core.records import Array
from maskshed_stages.features.picture import CELL, grid_shape, resize

MOST_FRAMES = 12_000
"""Labelled frames in one fit. Each takes 1.6 MB of temporary disk."""
MOST_OBJECTS = 199
"""In one clip. Scenes keep the ids above for what they paste."""
MARGIN = 4

Cutout = tuple[Array, Array, Array]
"""An RGB crop, its uint8 alpha, and the object's centre within it."""


@dataclass(frozen=True)
class Footage:
    """A clip's labelled frames, at twice the working size. Its objects are numbered from 1."""

    path: Path
    shape: tuple[int, int]
    ids: tuple[int, ...]
    centres: Array
    """(frames, 2): the first object's x and y."""
    radii: Array

    def arrays(self) -> tuple[Array, Array]:
        """The RGB frames and their labels."""
        return _mapped(self.path.with_suffix(".frames.npy")), _mapped(self.path.with_suffix(".labels.npy"))

    def cutout(self, time: int) -> Cutout | None:
        """The first object, if it can be seen."""
        frames, labels = self.arrays()
        alpha = cv2.compare(labels[time], 1, cv2.CMP_EQ)  # type: ignore[call-overload]
        x, y, width, height = cv2.boundingRect(alpha)
        left, top = max(x - MARGIN, 0), max(y - MARGIN, 0)
        crop = slice(top, y + height + MARGIN), slice(left, x + width + MARGIN)
        return (frames[time][crop], alpha[crop], self.centres[time] - (left, top)) if width else None


@lru_cache(maxsize=256)
def _mapped(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="r"))


def decode(source: Source, masks: dict[str, str], path: Path) -> Footage:
    """`masks` are the true masks' URIs by file name. Frames that have none are left out."""
    video, reader = index_video(source.uri), MaskReader()
    labelled = {video.frame_named(name): uri for name, uri in masks.items()}
    height, width = (2 * CELL * cells for cells in grid_shape(video.height, video.width))
    shape = len(labelled), height, width
    frames = np.lib.format.open_memmap(path.with_suffix(".frames.npy"), "w+", np.uint8, (*shape, 3))
    labels = np.lib.format.open_memmap(path.with_suffix(".labels.npy"), "w+", np.uint8, shape)
    numbers: dict[int, int] = {}
    numbered = enumerate(video.read(min(labelled), max(labelled) + 1), min(labelled))
    for time, (number, frame) in enumerate(pair for pair in numbered if pair[0] in labelled):
        frames[time] = resize(frame, height, width)
        truth = reader.read(labelled[number], (video.width, video.height))
        for object_id in np.unique(truth[truth > 0]).tolist():
            if numbers.setdefault(object_id, len(numbers) + 1) > MOST_OBJECTS:
                raise VideoError(f"{source.video_id}: its true masks hold over {MOST_OBJECTS} objects")
            labels[time][resize((truth == object_id) * np.uint8(255), height, width) > 127] = numbers[
                object_id
            ]
    moments = np.array(
        [[cv2.moments((image == 1).view(np.uint8))[key] for key in _MOMENTS] for image in labels]
    )
    areas, times = moments[:, 0], np.arange(len(labels))
    if not areas.any():
        raise VideoError(f"{source.video_id}: its true masks show no object")
    seen = areas > 0
    centres = np.stack([np.interp(times, times[seen], axis[seen] / areas[seen]) for axis in moments.T[1:]], 1)
    return Footage(path, (height, width), tuple(numbers.values()), centres, np.sqrt(areas / np.pi))


_MOMENTS = ("m00", "m10", "m01")
