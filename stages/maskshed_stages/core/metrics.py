"""How well a mask matches the true one, by DAVIS (Perazzi et al., 2016) and CDnet (Goyette et al., 2012)."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from maskshed_stages.core.records import Array

BOUNDARY_TOLERANCE = 0.008
"""Boundary pixels match within this fraction of the frame's diagonal."""


@dataclass
class ForegroundCounts:
    """Pixels pooled over a clip's frames, for CDnet's F-measure."""

    shared: int = 0
    found: int = 0
    true: int = 0

    def add(self, found: Array, truth: Array, counted: Array) -> None:
        """Three boolean masks. Pixels that are not `counted` are void."""
        found, truth = found & counted, truth & counted
        self.shared += int(np.count_nonzero(found & truth))
        self.found += int(np.count_nonzero(found))
        self.true += int(np.count_nonzero(truth))

    @property
    def f_measure(self) -> float:
        """The harmonic mean of precision and recall. Nothing found of nothing scores 1."""
        return 2 * self.shared / (self.found + self.true) if self.found + self.true else 1.0


def jaccard(found: Array, truth: Array) -> float:
    """J: intersection over union of two boolean masks. Two empty masks score 1."""
    union = np.count_nonzero(found | truth)
    return float(np.count_nonzero(found & truth) / union) if union else 1.0


def boundary_f(found: Array, truth: Array, reach: int | None = None) -> float:
    """F: the harmonic mean of the precision and recall of boundary pixels, for (H, W) boolean masks.

    Masks that are crops of a frame come with that frame's `boundary_reach`.
    """
    x, y, width, height = cv2.boundingRect((found | truth).view(np.uint8))
    crop = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    ours, theirs = _boundary(found[crop]), _boundary(truth[crop])
    if ours is None or theirs is None:
        return float(ours is theirs)
    reach = reach or boundary_reach(*truth.shape)
    precision, recall = _share_near(ours, theirs, reach), _share_near(theirs, ours, reach)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def boundary_reach(height: int, width: int) -> int:
    return math.ceil(BOUNDARY_TOLERANCE * math.hypot(height, width))


def _boundary(mask: Array) -> Array | None:
    """The (N, 2) places of the pixels that differ from their neighbour to the right, below, or both."""
    edge = np.zeros(mask.shape, bool)
    edge[:, :-1] = mask[:, :-1] != mask[:, 1:]
    edge[:-1] |= mask[:-1] != mask[1:]
    edge[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    places = cv2.findNonZero(edge.view(np.uint8))
    return None if places is None else places.reshape(-1, 2)


def _share_near(places: Array, others: Array, reach: int) -> float:
    """Dilating by a disk would take time in the fourth power of the frame's side."""
    distances, _ = KDTree(others, balanced_tree=False).query(places, distance_upper_bound=reach + 1)
    return float(np.mean(distances <= reach))
