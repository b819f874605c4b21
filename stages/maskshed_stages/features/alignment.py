"""Laying a picture of the empty scene over a frame, despite a shaking camera and a changing exposure."""

from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array
from maskshed_stages.features.picture import CELL

NOISE = 3.0
"""Levels that are added to every spread."""
OUTLIER = 3.0
"""A pixel differs from the scene when it is this many spreads away."""
MOST_SHAKE = 0.04
"""Of the frame's longer side. A camera that has gone further is moving."""
MOST_MISMATCH, LEAST_FREE = 0.5, 0.15
LEAST_OFFSET, LEAST_GAIN = 0.2, 0.015
"""Less than this, in pixels and as a share, is not worth correcting."""
SPACING = 8
"""Pixels between samples."""


@dataclass(frozen=True)
class Alignment:
    offset: Array
    """The x and y in the scene of the frame's first pixel."""
    gain: float
    mismatch: float
    """The share of the frame that still differs."""
    in_reach: bool

    @property
    def matches(self) -> bool:
        return self.in_reach and self.mismatch < MOST_MISMATCH

    def expose(self, scene: Array, inverse: bool = False) -> None:
        """Give a scene's float32 colour planes the frame's exposure or, if `inverse`, a frame the scene's."""
        if abs(self.gain - 1) > LEAST_GAIN:
            gain = 1 / self.gain if inverse else self.gain
            scene[:3] *= gain
            scene[1:3] += 128 * (1 - gain)


def align(frame: Array, scene: Array, guesses: list[Array], free: Array | None = None) -> Alignment:
    """Refine the best of some offsets, for a (3, h, w) uint8 frame and a (4, h, w) model.

    `free` marks the cells that no known object covers.
    """
    luma, offset = frame[0], guesses[0]
    if free is None or free.mean() < LEAST_FREE:
        free = np.ones([side // CELL for side in luma.shape], bool)
    if np.ptp(guesses, axis=0).max() > LEAST_OFFSET:
        offset = min(guesses, key=lambda guess: _measure(luma, scene, free, guess)[1])
    gain, _, mismatch, step = _measure(luma, scene, free, offset)
    for _ in range(4):
        if np.abs(step).max() < LEAST_OFFSET / 4:
            break
        offset = offset + step
        gain, _, mismatch, step = _measure(luma, scene, free, offset)
    size = np.abs(offset).max()
    return Alignment(offset * (size > LEAST_OFFSET), gain, mismatch, size < MOST_SHAKE * max(luma.shape))


def shifted(planes: Array, offset: Array) -> Array:
    if not offset.any():
        return planes
    matrix, flags = np.c_[np.eye(2), offset], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = planes.shape[:0:-1]
    return np.stack(
        [cv2.warpAffine(plane, matrix, size, None, flags, cv2.BORDER_REPLICATE) for plane in planes]
    )


@kernel
def _measure(luma: Array, scene: Array, free: Array, offset: Array) -> tuple[float, float, float, Array]:
    """At an offset: the gain, a robust cost, the mismatch, and a Lucas-Kanade step to a better one."""
    height, width = luma.shape
    right, down = int(np.floor(offset[0])), int(np.floor(offset[1]))
    a, b, count = offset[0] - right, offset[1] - down, 0
    samples = np.empty((5, (height // SPACING + 1) * (width // SPACING + 1)))
    for y in range(max(1 - down, 3), min(height - 2 - down, height), SPACING):
        for x in range(max(1 - right, 3), min(width - 2 - right, width), SPACING):
            if not free[y // CELL, x // CELL]:
                continue
            row, column = y + down, x + right
            p, q, r, s = (
                scene[0, row, column],
                scene[0, row, column + 1],
                scene[0, row + 1, column],
                scene[0, row + 1, column + 1],
            )
            samples[0, count] = luma[y, x]
            samples[1, count] = (1 - b) * (p + a * (q - p)) + b * (r + a * (s - r))
            samples[2, count] = (1 - a) * (q - scene[0, row, column - 1]) / 2 + a * (
                scene[0, row, column + 2] - p
            ) / 2
            samples[3, count] = (1 - b) * (r - scene[0, row - 1, column]) / 2 + b * (
                scene[0, row + 2, column] - p
            ) / 2
            samples[4, count] = scene[3, row, column] + NOISE
            count += 1
    if count == 0:
        return 1.0, 1.0, 1.0, np.zeros(2)
    gain = min(max(np.median((samples[0, :count:3] + 2) / (samples[1, :count:3] + 2)), 0.25), 4.0)
    cost = mismatch = xy = bx = by = 0.0
    xx = yy = 4.0 * count  # Keeps a plain picture where it is.
    for i in range(count):
        error, dx, dy = (
            samples[0, i] - min(gain * samples[1, i], 255),
            gain * samples[2, i],
            gain * samples[3, i],
        )
        size = (error / samples[4, i]) ** 2
        weight = 1 / (1 + size / OUTLIER**2)
        cost, mismatch = cost + 1 - weight, mismatch + (size > OUTLIER**2)
        xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
        bx, by = bx + weight * dx * error, by + weight * dy * error
    step = np.array([yy * bx - xy * by, xx * by - xy * bx]) / (xx * yy - xy * xy)
    return gain, cost / count, mismatch / count, step
