"""From beliefs to full-size masks: each site takes its likeliest label (the end of thesis section 4.4)."""

import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import CERTAIN, Array, Beliefs, Patch
from maskshed_stages.papers.filter import best_labels, label_boxes
from maskshed_stages.papers.sites import Sites


def paint_masks(observation: Sites, beliefs: Beliefs) -> list[Patch]:
    background = CERTAIN - beliefs.probability.sum(axis=0, dtype=np.float32)
    small = best_labels(np.column_stack([background, *beliefs.probability]))[observation.regions]
    boxes = label_boxes(small, len(beliefs.object_ids) + 1)[1:]
    visible = boxes[:, 2] > 0
    if not visible.any():
        return [Patch.empty() for _ in boxes]
    height, width = observation.frame_shape
    scale = observation.scale
    corners = np.floor(boxes[:, :2] * scale).astype(int)
    ends = np.minimum(np.ceil(boxes[:, 2:] * scale), (width, height)).astype(int)
    (left, top), (right, bottom) = corners[visible].min(axis=0), ends[visible].max(axis=0)
    rows = np.clip((np.arange(top, bottom) + 0.5) / scale[1] - 0.5, 0, small.shape[0] - 1)
    columns = np.clip((np.arange(left, right) + 0.5) / scale[0] - 0.5, 0, small.shape[1] - 1)
    large = _enlarge(np.pad(small, (0, 1), "edge"), rows, columns)
    return [
        Patch(int(x0), int(y0), large[y0 - top : y1 - top, x0 - left : x1 - left] == label)
        if visible[label - 1]
        else Patch.empty()
        for label, ((x0, y0), (x1, y1)) in enumerate(zip(corners, ends, strict=True), start=1)
    ]


@kernel
def _enlarge(labels: Array, rows: Array, columns: Array) -> Array:
    """At each position, the label with the most bilinear weight among the four around it."""
    large = np.empty((len(rows), len(columns)), np.int32)
    lefts = columns.astype(np.int32)
    for y in range(len(rows)):
        above, below, down = labels[int(rows[y])], labels[int(rows[y]) + 1], rows[y] % 1
        for x, left in enumerate(lefts):
            a, b, c, d = above[left], above[left + 1], below[left], below[left + 1]
            large[y, x] = a
            if a != b or a != c or a != d:
                across, most = columns[x] - left, 0.0
                for label in (a, b, c, d):
                    upper = (label == a) * (1 - across) + (label == b) * across
                    lower = (label == c) * (1 - across) + (label == d) * across
                    weight = upper * (1 - down) + lower * down
                    if weight > most:
                        large[y, x], most = label, weight
    return large
