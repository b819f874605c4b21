"""Labelled clips and photographs, decoded once into files that every worker maps."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from maskshed.errors import VideoError
from maskshed.fitting.blobs import MIXED, identify_blobs
from maskshed.prompts.masks import VOID, MaskReader, object_ids
from maskshed.video.images import read_image
from maskshed.video.opening import index_video
from maskshed.video.sources import Source
from maskshed_stages.core.records import Array
from maskshed_stages.features.picture import CELL, grid_shape, resize

MOST_FRAMES = 12_000
"""Labelled frames in one fit. Each takes 1.6 MB of temporary disk."""
MARGIN = 4

Cutout = tuple[Array, Array, Array]
"""An RGB crop, its uint8 alpha, and the object's centre within it."""


@dataclass(frozen=True)
class Body:
    """One object, from the first frame on which it can be seen to the last."""

    label: int
    first: int
    centres: Array
    """(frames, 2): x and y."""
    radii: Array
    whole: bool
    """The frame's edge seldom cuts it."""


@dataclass(frozen=True)
class Footage:
    """Labelled frames, at twice the working size. A photograph is footage of one frame."""

    path: Path
    shape: tuple[int, int]
    length: int
    bodies: tuple[Body, ...]
    unsure: Array | None = None
    """For masks with no ids, (frames, labels): where a body may be a part of another blob."""

    def arrays(self) -> tuple[Array, Array]:
        """The RGB frames and their labels."""
        return _mapped(self.path.with_suffix(".frames.npy")), _mapped(self.path.with_suffix(".labels.npy"))

    def cutout(self, body: Body, time: int) -> Cutout | None:
        """`time` counts from the body's first frame."""
        frame, labels = (array[body.first + time] for array in self.arrays())
        alpha = cv2.compare(labels, body.label, cv2.CMP_EQ)  # type: ignore[call-overload]
        x, y, width, height = cv2.boundingRect(alpha)
        left, top = max(x - MARGIN, 0), max(y - MARGIN, 0)
        crop = slice(top, y + height + MARGIN), slice(left, x + width + MARGIN)
        return (frame[crop], alpha[crop], body.centres[time] - (left, top)) if width else None


@lru_cache(maxsize=256)
def _mapped(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="r"))


def decode(source: Source, masks: dict[str, str], has_ids: bool, path: Path) -> Footage:
    """`masks` are the true masks' URIs by file name. Frames that have none are left out."""
    video, reader = index_video(source.uri), MaskReader()
    labelled = {video.frame_named(name): uri for name, uri in masks.items()}
    numbered = enumerate(video.read(min(labelled), max(labelled) + 1), min(labelled))
    size = video.width, video.height
    pairs = ((frame, reader.read(labelled[number], size)) for number, frame in numbered if number in labelled)
    footage = _written(pairs, len(labelled), size, has_ids, source.video_id, path)
    if has_ids and not footage.bodies:
        raise VideoError(f"{source.video_id}: its true masks show no object")
    return footage


def decode_still(image: str, mask: str, path: Path) -> Footage:
    picture = read_image(image).convert("RGB")
    return _written(
        [(np.asarray(picture), MaskReader().read(mask, picture.size))], 1, picture.size, True, mask, path
    )


def _written(
    pairs: Iterable[tuple[Array, Array]],
    length: int,
    size: tuple[int, int],
    has_ids: bool,
    name: str,
    path: Path,
) -> Footage:
    height, width = (2 * CELL * cells for cells in grid_shape(size[1], size[0]))
    frames = np.lib.format.open_memmap(
        path.with_suffix(".frames.npy"), "w+", np.uint8, (length, height, width, 3)
    )
    labels = np.lib.format.open_memmap(
        path.with_suffix(".labels.npy"), "w+", np.uint8, (length, height, width)
    )
    numbers: dict[int, int] = {}
    for time, (frame, truth) in enumerate(pairs):
        frames[time] = resize(frame, height, width)
        for object_id in object_ids(truth):
            if (number := numbers.setdefault(object_id, len(numbers) + 1) if has_ids else 1) >= MIXED:
                raise VideoError(f"{name}: its true masks hold over {MIXED - 1} objects")
            # Void is mostly a band along the boundary, so it counts half.
            cover = (truth == object_id) * np.uint8(255) + (truth == VOID) * np.uint8(110)
            labels[time][resize(cover, height, width) > 127] = number
    unsure = None if has_ids else identify_blobs(labels)
    return Footage(path, (height, width), length, _bodies(labels), unsure)


def _bodies(labels: Array) -> tuple[Body, ...]:
    sightings: dict[int, list[tuple[float, ...]]] = {}
    for time, image in enumerate(np.array(labels[:, 1::2, 1::2])):
        at_edge = {*image[[0, -1]].ravel().tolist(), *image[:, [0, -1]].ravel().tolist()}
        for label in set(np.flatnonzero(np.bincount(image.ravel())).tolist()) - {0, MIXED}:
            moments = cv2.moments((image == label).view(np.uint8))
            x, y = (2 * moments[key] / moments["m00"] + 1 for key in ("m10", "m01"))
            sightings.setdefault(label, []).append(
                (time, x, y, 2 * (moments["m00"] / np.pi) ** 0.5, label in at_edge)
            )
    bodies = []
    for label, rows in sorted(sightings.items()):
        times, *series, cut = np.array(rows).T
        xs, ys, radii = (np.interp(np.arange(times[0], times[-1] + 1), times, values) for values in series)
        bodies.append(Body(label, int(times[0]), np.c_[xs, ys], radii, bool(cut.mean() < 0.3)))
    return tuple(bodies)
