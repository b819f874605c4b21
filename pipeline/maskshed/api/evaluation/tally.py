"""How each found object of a clip overlaps each true one, frame by frame."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np

from maskshed.prompts.masks import VOID
from maskshed.store.selection import Mask
from maskshed_stages.core import rle
from maskshed_stages.core.metrics import boundary_f, boundary_reach, jaccard
from maskshed_stages.core.records import Array

Key = tuple[int, ...]
"""What tells found objects apart under a matching."""


@dataclass(frozen=True)
class ObjectScore:
    object_id: int
    """Its id in the true masks."""
    j: float
    f: float


class _Meeting(NamedTuple):
    """A true object and a found one, on a frame where both are visible."""

    j: float
    f: float
    shared_pixels: int


_APART = _Meeting(0.0, 0.0, 0)
_Box = tuple[int, int, int, int]


def _box(mask: Array) -> _Box:
    """Its edges, with the pixel all round that its boundary may take."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return max(x - 1, 0), max(y - 1, 0), x + width + 1, y + height + 1


def _meet(ours: Array, own: _Box, labels: Array, id_: int, box: _Box, reach: int) -> _Meeting:
    x0, y0, x1, y1 = zip(own, box, strict=True)
    if max(max(x0) - min(x1), max(y0) - min(y1)) > reach:
        return _APART
    both = np.s_[min(y0) : max(y1), min(x0) : max(x1)]
    ours, theirs = ours[both], labels[both] == id_
    return _Meeting(
        jaccard(ours, theirs), boundary_f(ours, theirs, reach), int(np.count_nonzero(ours & theirs))
    )


@dataclass
class Tally:
    """A clip's scored frames, before true and found objects are matched."""

    void_is_background: bool
    """For J and F. Otherwise, and for the counts of pixels, void is left out."""
    frames: int = 0
    missing_frames: int = 0
    pixels: int = 0
    object_pixels: int = 0
    true_frames: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    confidences: dict[Key, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    meetings: dict[tuple[int, Key], dict[int, _Meeting]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, number: int, labels: Array, true_ids: list[int], found: dict[Key, list[Mask]]) -> None:
        """Each pair is compared within its boxes, and only if they are near."""
        reach, counted, covered = boundary_reach(*labels.shape), labels != VOID, labels > 0
        boxes = {id_: _box(labels == id_) for id_ in true_ids}
        for key, masks in found.items():
            ours = np.zeros_like(counted)
            for mask in masks:
                rle.paint(ours, mask.patch(), True)
            if not self.void_is_background:
                ours &= counted
            if ours.any():
                covered |= ours
                self.confidences[key][number] = fmean([m.confidence for m in masks], [m.area for m in masks])
                own = _box(ours)
                for id_, box in boxes.items():
                    self.meetings[id_, key][number] = _meet(ours, own, labels, id_, box, reach)
        self.frames += 1
        self.pixels += int(np.count_nonzero(counted))
        self.object_pixels += int(np.count_nonzero(covered & counted))
        for id_ in true_ids:
            self.true_frames[id_].add(number)

    def score(self, id_: int, key: Key | None) -> ObjectScore:
        """A frame scores 1 where neither is visible, and 0 where only one is."""
        met = self.met(id_, key).values()
        neither = self.frames - len(self.true_frames[id_]) - len(self.seen(key)) + len(met)
        j, f = (
            100 * (neither + sum(meeting[measure] for meeting in met)) / self.frames for measure in (0, 1)
        )
        return ObjectScore(id_, j, f)

    def met(self, id_: int, key: Key | None) -> dict[int, _Meeting]:
        return {} if key is None else self.meetings.get((id_, key), {})

    def seen(self, key: Key | None) -> dict[int, float]:
        return {} if key is None else self.confidences.get(key, {})
