"""Matching a detector's boxes to the tracks that are alive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.evidence import Detection
from maskshed_stages.core.records import Array, Box

LEAST_OVERLAP = 0.2
REACH = 1.0
"""With too little overlap, a box still matches if its centre is within this many diagonals."""
LARGEST_GROWTH = 2.5
"""And if the two diagonals differ by less than this factor."""


@dataclass(frozen=True)
class Expected:
    """What a track's next detection should be like."""

    box: Box | None
    last_detected: Box | None
    label: str | None


def match(detections: Sequence[Detection], tracks: Mapping[int, Expected]) -> dict[int, int]:
    """The object of each detection that has one, by the detection's position in the list."""
    from scipy.optimize import linear_sum_assignment  # A slow import, which only detections need.

    boxes = np.array([detection.box for detection in detections], float)
    scores = np.zeros((len(detections), len(tracks)))
    for column, track in enumerate(tracks.values()):
        if track.box:
            scores[:, column] = affinity(boxes, np.array(track.box))
        if track.last_detected:
            # The filter may have lost the object, or let it wander.
            scores[:, column] += affinity(boxes, np.array(track.last_detected)) / 4
        scores[:, column] *= [not (d.label and track.label) or d.label == track.label for d in detections]
    ids = list(tracks)
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return {int(row): ids[column] for row, column in pairs if scores[row, column] > 0}


def affinity(boxes: Array, box: Array) -> Array:
    """The overlap of each of `boxes` with `box`, a little for being near and alike, or else 0."""
    sizes, size = boxes[:, 2:] - boxes[:, :2], box[2:] - box[:2]
    shared = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(axis=1)
    overlap = shared / np.maximum(sizes.prod(axis=1) + size.prod() - shared, 1e-6)
    diagonals, diagonal = np.hypot(*sizes.T), np.hypot(*size)
    longer, shorter = np.maximum(diagonals, diagonal), np.minimum(diagonals, diagonal)
    distance = np.hypot(*(boxes[:, :2] + sizes / 2 - box[:2] - size / 2).T)
    nearness = (1 - distance / (REACH * longer)).clip(0) * (longer < LARGEST_GROWTH * shorter)
    return np.where(overlap >= LEAST_OVERLAP, overlap, LEAST_OVERLAP * nearness)
