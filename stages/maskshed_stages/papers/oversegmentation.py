"""Oversegmentation (thesis section 4.2), and the rivals that it is compared with (section 5.1)."""

import cv2
import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array
from maskshed_stages.papers.settings import RegionCrfSettings
from maskshed_stages.papers.watershed import watershed

FLOW_CONTRAST = 16.0
"""A step in speed of one working pixel a frame is as strong an edge as this many grey levels."""
GRADIENT_STEPS = 16.0
"""The landscape's levels for each grey level a pixel."""
CUT_COLOUR_VARIANCE, CUT_COST_LIMIT = 1000.0, 0.45
"""With these, normalized cuts stop at about four pieces a region on natural images."""

_HUE_ANGLES = np.arange(256) * (2 * np.pi / 256)
_HUE_DIRECTIONS = np.stack([np.cos(_HUE_ANGLES), np.sin(_HUE_ANGLES)], axis=1).astype(np.float32)


def oversegment(rgb: Array, flow: Array, settings: RegionCrfSettings) -> Array:
    """The region of each pixel: (h, w) int32, numbered from 0 with no gaps."""
    match settings.oversegmenter:
        case "watershed":
            return watershed(joint_gradient(colour_and_speed(rgb, flow), settings.smoothing))
        case "grey-watershed":
            grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None].astype(np.float32)
            return watershed(joint_gradient(grey, settings.smoothing))
        case "grid":
            return grid(rgb.shape[0], rgb.shape[1], settings.region_side)
        case "slic":
            return slic(rgb, settings.region_side)
        case "normalized-cuts":
            return normalized_cuts(rgb, settings.region_side)


def colour_and_speed(rgb: Array, flow: Array) -> Array:
    """(h, w, 4) float32: the HSV cone's three axes, and the flow's magnitude.

    In the cone, hue wraps round, and counts for nothing in grey or black pixels.
    """
    return _colour_and_speed(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL), flow, _HUE_DIRECTIONS)


def joint_gradient(planes: Array, smoothing: float) -> Array:
    """The largest gradient among the smoothed planes of an (h, w, n) float32 image: (h, w) uint16."""
    reach = 2 * round(3 * smoothing) + 1
    smooth = cv2.GaussianBlur(planes, (reach, reach), smoothing, borderType=cv2.BORDER_REPLICATE)
    return _steepest(smooth.reshape(planes.shape))


def grid(height: int, width: int, side: int) -> Array:
    rows, columns = np.arange(height) // side, np.arange(width) // side
    return (rows[:, None] * (columns[-1] + 1) + columns).astype(np.int32)


def slic(rgb: Array, side: int) -> Array:
    from skimage import segmentation  # Slow to import, and the default oversegmenter does without it.

    count = max(1, rgb.shape[0] * rgb.shape[1] // side**2)
    return _renumber(segmentation.slic(rgb, n_segments=count, compactness=20))


def normalized_cuts(rgb: Array, side: int) -> Array:
    """Shi and Malik's recursive cuts, on a graph of small SLIC pieces in place of single pixels."""
    from skimage import graph

    pieces = slic(rgb, side // 2)
    if pieces.max() < 2:
        return pieces
    likeness = graph.rag_mean_color(rgb, pieces, mode="similarity", sigma=CUT_COLOUR_VARIANCE)
    return _renumber(graph.cut_normalized(pieces, likeness, thresh=CUT_COST_LIMIT, num_cuts=4, rng=0))


def _renumber(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.int32)


@kernel
def _colour_and_speed(hsv: Array, flow: Array, hue_directions: Array) -> Array:
    planes = np.empty((hsv.shape[0], hsv.shape[1], 4), np.float32)
    for y in range(hsv.shape[0]):
        for x in range(hsv.shape[1]):
            chroma = np.float32(hsv[y, x, 1]) * np.float32(hsv[y, x, 2]) * np.float32(1 / 255)
            planes[y, x, 0] = chroma * hue_directions[hsv[y, x, 0], 0]
            planes[y, x, 1] = chroma * hue_directions[hsv[y, x, 0], 1]
            planes[y, x, 2] = hsv[y, x, 2]
            planes[y, x, 3] = np.float32(FLOW_CONTRAST) * np.sqrt(flow[y, x, 0] ** 2 + flow[y, x, 1] ** 2)
    return planes


@kernel
def _steepest(planes: Array) -> Array:
    height, width, count = planes.shape
    gradient = np.empty((height, width), np.uint16)
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            squared = np.float32(0)
            for plane in range(count):
                across = planes[y, right, plane] - planes[y, left, plane]
                along = planes[down, x, plane] - planes[up, x, plane]
                squared = max(squared, across * across + along * along)
            gradient[y, x] = min(np.sqrt(squared) * (GRADIENT_STEPS / 2), 65535.0)
    return gradient
