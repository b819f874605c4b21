"""The field's structure: spatial and temporal neighbours (thesis section 4.3)."""

from dataclasses import replace

import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array
from maskshed_stages.papers.mean_field import Rows
from maskshed_stages.papers.tally import row_of_entries, tally


def spatial_neighbours(regions: Array, count: int) -> Rows:
    """For each pair that touches, their border as a share of a region's whole border: the mean of the two."""
    ones, others = _border_pairs(regions)
    lengths = tally(ones, others, (count, count))
    whole = np.bincount(ones, minlength=count)
    shares = lengths.values * (1 / whole[row_of_entries(lengths)] + 1 / whole[lengths.columns]) / 2
    return replace(lengths, values=shares.astype(np.float32))


def temporal_neighbours(regions: Array, area: Array, mean_flow: Array, previous: Array) -> Rows:
    """The share of each region that lies on each previous one, when it is moved back by its mean flow.

    A pixel that comes from outside the frame takes the nearest one inside.
    """
    sources = _sources(regions, np.rint(mean_flow).astype(np.int32), previous)
    overlaps = tally(regions.ravel(), sources.ravel(), (len(area), int(previous.max()) + 1))
    return replace(overlaps, values=overlaps.values / area[row_of_entries(overlaps)])


@kernel
def area_and_mean_flow(regions: Array, count: int, flow: Array) -> tuple[Array, Array]:
    """(S,) and (S, 2), both float32."""
    area, total = np.zeros(count, np.float32), np.zeros((count, 2), np.float32)
    for y in range(regions.shape[0]):
        for x in range(regions.shape[1]):
            area[regions[y, x]] += 1
            total[regions[y, x], 0] += flow[y, x, 0]
            total[regions[y, x], 1] += flow[y, x, 1]
    for region in range(count):
        total[region, 0] /= area[region]
        total[region, 1] /= area[region]
    return area, total


@kernel
def _border_pairs(regions: Array) -> tuple[Array, Array]:
    """The regions on either side of each pixel edge that is a border, both ways round."""
    height, width = regions.shape
    pairs = np.empty((2, 4 * regions.size), np.int32)
    count = 0
    for y in range(height):
        for x in range(width):
            one = regions[y, x]
            for other in (regions[y, min(x + 1, width - 1)], regions[min(y + 1, height - 1), x]):
                pairs[0, count] = pairs[1, count + 1] = one
                pairs[1, count] = pairs[0, count + 1] = other
                count += 2 * (one != other)
    return pairs[0, :count], pairs[1, :count]


@kernel
def _sources(regions: Array, shifts: Array, previous: Array) -> Array:
    height, width = regions.shape
    sources = np.empty_like(regions)
    for y in range(height):
        for x in range(width):
            from_x, from_y = x + shifts[regions[y, x], 0], y + shifts[regions[y, x], 1]
            sources[y, x] = previous[min(max(from_y, 0), height - 1), min(max(from_x, 0), width - 1)]
    return sources
