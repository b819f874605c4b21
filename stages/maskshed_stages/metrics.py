"""How well a mask matches the true one, by the DAVIS protocol (Perazzi et al., CVPR 2016)."""

import math

import cv2
import numpy as np

from maskshed_stages.records import Array

BOUNDARY_TOLERANCE = 0.008
"""Boundary pixels match within this fraction of the frame's diagonal."""


def jaccard(found: Array, truth: Array) -> float:
    """J: intersection over union of two boolean masks. Two empty masks score 1."""
    union = np.count_nonzero(found | truth)
    return float(np.count_nonzero(found & truth) / union) if union else 1.0


def boundary_f(found: Array, truth: Array) -> float:
    """F: the harmonic mean of the precision and recall of boundary pixels, for (H, W) boolean masks."""
    x, y, width, height = cv2.boundingRect((found | truth).view(np.uint8))
    crop = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    ours, theirs = _boundary(found[crop]), _boundary(truth[crop])
    if not ours.any() or not theirs.any():
        return float(ours.any() == theirs.any())
    radius = math.ceil(BOUNDARY_TOLERANCE * math.hypot(*truth.shape))
    squares = np.arange(-radius, radius + 1) ** 2
    disk = (squares[:, None] + squares <= radius**2).view(np.uint8)
    precision, recall = _share_near(ours, theirs, disk), _share_near(theirs, ours, disk)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _boundary(mask: Array) -> Array:
    """Pixels that differ from their neighbour to the right, below, or both."""
    edge = np.zeros(mask.shape, bool)
    edge[:, :-1] = mask[:, :-1] != mask[:, 1:]
    edge[:-1] |= mask[:-1] != mask[1:]
    edge[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    return edge


def _share_near(pixels: Array, others: Array, disk: Array) -> float:
    near = cv2.dilate(others.view(np.uint8), disk).view(bool)
    return float(np.count_nonzero(pixels & near) / np.count_nonzero(pixels))
