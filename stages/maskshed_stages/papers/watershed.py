"""The watershed by immersion (Vincent and Soille 1991), with four neighbours and no pixels on the dams."""

import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array

_DRY, _WALL, _SEEN = -1, -2, -3


def watershed(landscape: Array) -> Array:
    """One basin for each regional minimum of an (h, w) uint16 image: (h, w) int32, numbered from 0."""
    heights = np.pad(landscape.astype(np.int32), 1, constant_values=1 << 16)
    basins = np.pad(np.full(landscape.shape, _DRY, np.int32), 1, constant_values=_WALL)
    _mark_minima(heights.ravel(), basins.ravel(), heights.shape[1])
    _flood(heights.ravel(), basins.ravel(), heights.shape[1], int(landscape.max()) + 1)
    return np.ascontiguousarray(basins[1:-1, 1:-1])


@kernel
def _mark_minima(heights: Array, basins: Array, stride: int) -> None:
    """Number each plateau that has no lower neighbour."""
    plateau = np.empty(len(heights), np.int32)
    count = 0
    for start in range(stride, len(heights) - stride):
        level = heights[start]
        around = min(heights[start - stride], heights[start - 1], heights[start + 1], heights[start + stride])
        if around < level or basins[start] != _DRY:
            continue
        plateau[0], basins[start] = start, _SEEN
        done, size, lowest = 0, 1, True
        while done < size:
            for step in (-stride, -1, 1, stride):
                pixel = plateau[done] + step
                lowest &= heights[pixel] >= level
                if heights[pixel] == level and basins[pixel] == _DRY:
                    plateau[size], basins[pixel] = pixel, _SEEN
                    size += 1
            done += 1
        if lowest:
            for index in range(size):
                basins[plateau[index]] = count
            count += 1
    for pixel in range(len(basins)):
        if basins[pixel] == _SEEN:
            basins[pixel] = _DRY


@kernel
def _flood(heights: Array, basins: Array, stride: int, levels: int) -> None:
    """Grow the basins level by level. Each level has a queue, so a plateau is shared out by distance."""
    starts = np.zeros(levels + 1, np.int32)
    for pixel in range(len(heights)):
        if basins[pixel] != _WALL:
            starts[heights[pixel] + 1] += 1
    starts = np.cumsum(starts).astype(np.int32)
    ends = starts.copy()
    queue = np.empty(starts[levels], np.int32)
    for pixel in range(len(heights)):
        if basins[pixel] >= 0:
            queue[ends[heights[pixel]]] = pixel
            ends[heights[pixel]] += 1
    # Every lower pixel is already wet, so none joins a queue that has been passed.
    for source in queue:
        for step in (-stride, -1, 1, stride):
            pixel = source + step
            if basins[pixel] == _DRY:
                basins[pixel] = basins[source]
                queue[ends[heights[pixel]]] = pixel
                ends[heights[pixel]] += 1
