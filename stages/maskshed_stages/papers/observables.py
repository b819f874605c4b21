"""What is observed at a site: histograms of appearance and of motion (thesis section 4.3.1)."""

import cv2
import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array
from maskshed_stages.papers.mean_field import Rows
from maskshed_stages.papers.tally import tally

LEAST_CHROMA = 10
"""A pixel whose largest and smallest channel differ by less is grey, and has no hue or saturation."""
SLOW, FAST = 0.15, 24.0
"""In working pixels a frame. Flow bins are even below about the first, then log-spaced up to the second."""
_FLOW_STEPS = 32


def colour_bins(rgb: Array, bins: int) -> tuple[Array, Array]:
    """Each pixel's joint bin of hue and saturation, and its bin of value: flat int32."""
    return _colour_bins(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL).reshape(-1, 3), bins)


def flow_bins(flow: Array, bins: int) -> Array:
    """Each pixel's joint bin of the two components: flat int32, below `bins` squared."""
    speeds = (np.arange(-FAST * _FLOW_STEPS, FAST * _FLOW_STEPS) + 0.5) / _FLOW_STEPS
    spread = np.arcsinh(speeds / SLOW) / np.arcsinh(FAST / SLOW)
    # Rest lies in the middle of a bin, or noise would scatter a still region over four.
    table = np.clip(np.rint(spread * bins / 2) + bins // 2, 0, bins - 1).astype(np.int32)
    return _flow_bins(flow.reshape(-1, 2), table, bins)


def appearance_histograms(regions: Array, count: int, rgb: Array, bins: int) -> Rows:
    """Pixel counts in `bins` squared bins of hue and saturation, followed by `bins` of value."""
    hue_saturation, value = colour_bins(rgb, bins)
    columns = np.concatenate([hue_saturation, value + bins**2])
    return tally(np.tile(regions.ravel(), 2), columns, (count, bins**2 + bins))


def motion_histograms(regions: Array, count: int, flow: Array, bins: int) -> Rows:
    return tally(regions.ravel(), flow_bins(flow, bins), (count, bins**2))


@kernel
def _colour_bins(hsv: Array, bins: int) -> tuple[Array, Array]:
    hue_saturation, value = np.empty(len(hsv), np.int32), np.empty(len(hsv), np.int32)
    for pixel in range(len(hsv)):
        h, s, v = np.int64(hsv[pixel, 0]), np.int64(hsv[pixel, 1]), np.int64(hsv[pixel, 2])
        hue = (h * bins + 128) >> 8  # Red lies in the middle of bin 0, on both sides of the wrap.
        hue *= hue < bins
        hue_saturation[pixel] = (hue * bins + (s * bins >> 8)) * (s * v >= LEAST_CHROMA * 255)
        value[pixel] = v * bins >> 8
    return hue_saturation, value


@kernel
def _flow_bins(flow: Array, table: Array, bins: int) -> Array:
    joint = np.empty(len(flow), np.int32)
    middle, last = len(table) // 2, len(table) - 1
    for pixel in range(len(flow)):
        across = min(max(int(flow[pixel, 0] * _FLOW_STEPS + middle), 0), last)
        down = min(max(int(flow[pixel, 1] * _FLOW_STEPS + middle), 0), last)
        joint[pixel] = table[across] * bins + table[down]
    return joint
