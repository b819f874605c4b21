"""Oversegmentation: two rounds of SLIC (Achanta et al., 2012) from one seed in each grid cell.

A region keeps its seed's index, so a table over regions is also a small image. A pixel joins one of the nine
seeds around it. Regions need not be connected, which lets them follow thin things.
"""

import cv2
import numpy as np

from maskshed_stages.core.kernel import kernel, vector_kernel
from maskshed_stages.core.records import Array
from maskshed_stages.features.picture import CELL

CHROMA_GAIN = np.float32(2.0)
"""Chroma spans less of its range than luma, and changes less with the light."""
COMPACTNESS = np.float32(5.0)
"""Grey levels that weigh as much as one pixel of distance. More gives squarer regions."""
OUT_OF_REACH = 1e6


def oversegment(colour: Array) -> Array:
    """(h, w) uint16 regions of an (h, w, 3) uint8 YCrCb image."""
    height, width = colour.shape[:2]
    means = cv2.resize(cv2.resize(colour, (width // 2, height // 2)), (width // CELL, height // CELL))
    seeds = np.empty((*means.shape[:2], 5), np.float32)
    seeds[..., :3] = means
    seeds[..., 3] = np.arange(0, width, CELL) + (CELL - 1) / 2
    seeds[..., 4] = np.arange(0, height, CELL)[:, None] + (CELL - 1) / 2
    planes = np.stack(cv2.split(colour))
    return assign(planes, _recentre(planes, assign(planes, seeds, 2), seeds), 1)


@vector_kernel
def assign(planes: Array, seeds: Array, row_step: int) -> Array:
    """The nearest of its nine seeds for each pixel of every `row_step`th row."""
    _, height, width = planes.shape
    rows, columns, _ = seeds.shape
    gains = np.array([1.0, CHROMA_GAIN, CHROMA_GAIN, COMPACTNESS, COMPACTNESS], np.float32)
    # Each seed is repeated across its cell, so that the inner loops run along whole rows of pixels.
    spread = np.full((rows, 5, width + 2 * CELL), OUT_OF_REACH, np.float32)
    for row in range(rows):
        for value in range(5):
            for column in range(columns):
                for x in range(CELL):
                    spread[row, value, (column + 1) * CELL + x] = seeds[row, column, value] * gains[value]
    regions = np.zeros((height, width), np.uint16)
    pixels = np.empty((4, width), np.float32)
    pixels[3] = np.arange(width) * COMPACTNESS
    distance, best = np.empty(width, np.float32), np.empty(width, np.int32)
    bits = distance.view(np.int32)
    offsets = np.array([dy * columns + dx for dy in (-1, 0, 1) for dx in (-1, 0, 1)])
    for y in range(0, height, row_step):
        for value in range(3):
            gain, source, target = gains[value], planes[value, y], pixels[value]
            for x in range(width):
                target[x] = source[x] * gain
        best[:] = np.iinfo(np.int32).max
        row, down = y // CELL, np.float32(y) * COMPACTNESS
        for choice in range(9):
            seed_row, start = row + choice // 3 - 1, choice % 3 * CELL
            if 0 <= seed_row < rows:
                _seed_distances(pixels, spread[seed_row], start, down, distance)
                # Positive floats sort as their bits do, so the lowest four bits can carry the choice.
                for x in range(width):
                    best[x] = min(best[x], np.int32((bits[x] & ~15) | choice))
        for x in range(width):
            regions[y, x] = row * columns + (x >> 2) + offsets[best[x] & 15]
    return regions


@vector_kernel
def _seed_distances(pixels: Array, seeds: Array, start: int, down: np.floating, out: Array) -> None:
    a, b, c, d = pixels[0], pixels[1], pixels[2], pixels[3]
    sa, sb, sc, sd, se = (
        seeds[0, start:],
        seeds[1, start:],
        seeds[2, start:],
        seeds[3, start:],
        seeds[4, start:],
    )
    for x in range(len(out)):
        da, db, dc, dd, de = a[x] - sa[x], b[x] - sb[x], c[x] - sc[x], d[x] - sd[x], down - se[x]
        out[x] = da * da + db * db + dc * dc + dd * dd + de * de


@kernel
def _recentre(planes: Array, regions: Array, seeds: Array) -> Array:
    """Each region's mean over the even rows. The old seed counts a little, as a region may be empty."""
    sums = np.zeros((seeds.size // 5, 6), np.int32)
    for y in range(0, regions.shape[0], 2):
        for x in range(regions.shape[1]):
            region = regions[y, x]
            for value in range(3):
                sums[region, value] += planes[value, y, x]
            sums[region, 3] += x
            sums[region, 4] += y
            sums[region, 5] += 1
    moved = seeds.copy().reshape(-1, 5)
    for region in range(len(sums)):
        for value in range(5):
            moved[region, value] = (sums[region, value] + 0.1 * moved[region, value]) / (
                sums[region, 5] + 0.1
            )
    return moved.reshape(seeds.shape)


def region_shares(regions: Array, mask: Array) -> Array:
    """The share of each region that a boolean mask of any size covers, as a float32 grid."""
    height, width = regions.shape
    cover = cv2.resize(mask.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    return region_means(regions, cover)


@kernel
def region_means(regions: Array, image: Array) -> Array:
    """The mean of a float32 image over each region, as a grid. An empty region takes its cell's middle."""
    height, width = regions.shape
    prior = np.float32(0.01)
    sums = (image[CELL // 2 :: CELL, CELL // 2 :: CELL] * prior).ravel()
    counts = np.full_like(sums, prior)
    for y in range(height):
        for x in range(width):
            sums[regions[y, x]] += image[y, x]
            counts[regions[y, x]] += 1
    return (sums / counts).reshape(height // CELL, width // CELL)
