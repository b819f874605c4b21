"""Comparing this frame's looks with remembered ones. Inner loops run along flat planes, to vectorise."""

import numpy as np

from maskshed_stages.core.kernel import kernel, vector_kernel
from maskshed_stages.core.records import Array
from maskshed_stages.features.observe import LOOK

FAR = np.float32(8.0)
"""The squared distance of looks that have nothing in common."""
NEAR = np.float32(0.02)
"""The squared distance that noise alone gives."""
STEP_COST = np.float32(0.004)
"""Added for each squared cell that a match lies from where it was expected."""
PLACE_COST = np.float32(1.5)
"""Added for each squared radius by which two places on an object differ."""
ENTRY = LOOK + 2
"""A bank's entry: a look, then its x and y from the object's centre, in radii."""


@vector_kernel
def _distances(first: Array, second: Array, offset: int, out: Array) -> None:
    """Squared distances between the flat looks `first[:, i]` and `second[:, i + offset]`."""
    out[:] = 0
    for plane in range(0, LOOK, 4):
        a, b, c, d = first[plane], first[plane + 1], first[plane + 2], first[plane + 3]
        e, f = second[plane, offset:], second[plane + 1, offset:]
        g, h = second[plane + 2, offset:], second[plane + 3, offset:]
        for i in range(len(out)):
            p, q, r, s = a[i] - e[i], b[i] - f[i], c[i] - g[i], d[i] - h[i]
            out[i] += p * p + q * q + r * r + s * s


@vector_kernel
def _distances_to(looks: Array, entry: Array, offset: int, out: Array) -> None:
    """Squared distances from the flat looks `looks[:, i + offset]` to one entry's."""
    for plane in range(0, LOOK, 4):
        a, b = looks[plane, offset:], looks[plane + 1, offset:]
        c, d = looks[plane + 2, offset:], looks[plane + 3, offset:]
        e, f, g, h = entry[plane], entry[plane + 1], entry[plane + 2], entry[plane + 3]
        keep = np.float32(plane > 0)
        for i in range(len(out)):
            p, q, r, s = a[i] - e, b[i] - f, c[i] - g, d[i] - h
            out[i] = keep * out[i] + p * p + q * q + r * r + s * s


@vector_kernel
def _lower(least: Array, distances: Array) -> None:
    for i in range(len(least)):
        least[i] = min(least[i], distances[i])


@vector_kernel
def match_window(
    look: Array, memory: Array, belief: Array, field: Array, top: int, left: int, radius: int, out: Array
) -> None:
    """Match a crop of `look` with a remembered frame, within `radius` cells of where `field` points.

    `out` is (3, height, width): the least distance to the object, the least to anything else, and the
    remembered `belief` averaged with weights that favour close looks.
    """
    _, height, width = field.shape
    _, rows, columns = memory.shape
    stride = width + 2 * radius
    count = height * stride - 2 * radius
    wanted = np.zeros((LOOK, height * stride), np.float32)
    sources = np.empty((height + 2 * radius) * stride, np.uint32)
    outside = np.zeros(len(sources), np.float32)
    for y in range(height + 2 * radius):
        inner_y = min(max(y - radius, 0), height - 1)
        for x in range(stride):
            inner_x = min(max(x - radius, 0), width - 1)
            column = int(np.floor(left + x - radius + field[0, inner_y, inner_x] + 0.5))
            row = int(np.floor(top + y - radius + field[1, inner_y, inner_x] + 0.5))
            if 0 <= row < rows and 0 <= column < columns:
                sources[y * stride + x] = row * columns + column
            else:
                sources[y * stride + x], outside[y * stride + x] = 0, FAR
    warped = np.empty((LOOK + 1, len(sources)), np.float32)
    for plane in range(LOOK + 1):
        flat, target = (memory[plane] if plane < LOOK else belief).reshape(-1), warped[plane]
        for i in range(len(sources)):
            target[i] = flat[sources[i]]
    warped[0] += outside
    for plane in range(LOOK):
        for y in range(height):
            source, target = look[plane, top + y, left:], wanted[plane, y * stride :]
            for x in range(width):
                target[x] = source[x]

    inside, beside = np.full(count, FAR), np.full(count, FAR)
    votes, voters = np.zeros(count, np.float32), np.zeros(count, np.float32)
    distances, half, zero = np.zeros(count, np.float32), np.float32(0.5), np.float32(0)
    for dy in range(2 * radius + 1):
        for dx in range(2 * radius + 1):
            step = (dy - radius) ** 2 + (dx - radius) ** 2
            if step > radius * (radius + 1):
                continue
            _distances(wanted, warped, dy * stride + dx, distances)
            beliefs, cost = warped[LOOK, dy * stride + dx :], np.float32(STEP_COST * step + NEAR)
            for i in range(count):
                inside[i] = min(inside[i], distances[i] + cost + FAR * max(half - beliefs[i], zero))
            for i in range(count):
                beside[i] = min(beside[i], distances[i] + cost + FAR * max(beliefs[i] - half, zero))
            for i in range(count):
                total = distances[i] + cost
                weight = np.float32(1) / (total * total * total)
                votes[i] += weight * beliefs[i]
                voters[i] += weight
    for y in range(height):
        for x in range(width):
            at = np.uint32(y * stride + x)
            out[0, y, x], out[1, y, x], out[2, y, x] = inside[at], beside[at], votes[at] / voters[at]


@vector_kernel
def match_bank(looks: Array, places: Array, bank: Array, out: Array) -> None:
    """For flat `looks` at `places`, the least distance to a bank's entries: without, then with place."""
    out[:] = FAR
    distances, placed, xs, ys = np.zeros(looks.shape[1], np.float32), out[1], places[0], places[1]
    for entry in bank:
        _distances_to(looks, entry, 0, distances)
        _lower(out[0], distances)
        x, y = entry[LOOK], entry[LOOK + 1]
        for i in range(len(distances)):
            dx, dy = xs[i] - x, ys[i] - y
            placed[i] = min(placed[i], distances[i] + PLACE_COST * (dx * dx + dy * dy))
    out += NEAR


@vector_kernel
def match_template(
    look: Array, bank: Array, radius: float, top: int, left: int, height: int, width: int
) -> Array:
    """How badly a bank's entries, laid out at `radius`, fit around each cell of a crop: from 0 to 1."""
    _, rows, columns = look.shape
    costs = np.full((height, width), len(bank), np.float32)
    flat, distances = look.reshape(LOOK, -1), np.zeros(rows * columns, np.float32)
    for entry in bank:
        down = top + int(np.floor(entry[LOOK + 1] * radius + 0.5))
        across = left + int(np.floor(entry[LOOK] * radius + 0.5))
        y0, y1, x0, x1 = (
            max(-down, 0),
            min(rows - down, height),
            max(-across, 0),
            min(columns - across, width),
        )
        if y0 < y1 and x0 < x1:
            span = distances[: (y1 - y0 - 1) * columns + x1 - x0]
            _distances_to(flat, entry, (down + y0) * columns + across + x0, span)
            for y in range(y0, y1):
                line, found = costs[y, x0:x1], span[(y - y0) * columns :]
                for x in range(len(line)):
                    line[x] -= np.float32(0.4) / (found[x] + np.float32(0.4))
    return costs / np.float32(len(bank))


@kernel
def draw_cells(weights: Array, count: int, phase: float) -> Array:
    """Flat indices of cells, drawn evenly in proportion to a grid of `weights`. `phase` lies in [0, 1)."""
    totals = np.cumsum(weights.astype(np.float64).ravel())
    cells = np.empty(count, np.int64)
    for i in range(count):
        # The golden ratio spreads draws within their strata, so that they do not line up in columns.
        share = (i + (phase + i * 0.618034) % 1) / count
        cells[i] = min(np.searchsorted(totals, share * totals[-1], "right"), len(totals) - 1)
    return cells


@kernel
def sample_bank(look: Array, weights: Array, centre: Array, radius: float, count: int, phase: float) -> Array:
    """(count, ENTRY), for the cells that `draw_cells` gives."""
    bank = np.empty((count, ENTRY), np.float32)
    for i, cell in enumerate(draw_cells(weights, count, phase)):
        row, column = divmod(cell, look.shape[2])
        for plane in range(LOOK):
            bank[i, plane] = look[plane, row, column]
        bank[i, LOOK], bank[i, LOOK + 1] = (column - centre[0]) / radius, (row - centre[1]) / radius
    return bank
