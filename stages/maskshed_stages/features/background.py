"""The empty scene under a fixed or shaking camera, and how each region of a frame differs from it.

The model is four planes at the working size: each pixel's usual colour, and its usual distance from that.
It learns wherever no track lies, so a person who stands is never swallowed. Anything else that comes to rest
is taken in within seconds, which also removes the phantom that a parked car leaves.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from maskshed_stages.core.kernel import kernel, vector_kernel
from maskshed_stages.core.records import Array, Survey
from maskshed_stages.features.alignment import NOISE, OUTLIER, Alignment, align, shifted
from maskshed_stages.features.history import REMEMBER_EVERY, History
from maskshed_stages.features.motion import displacement
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.picture import CELL

BACKGROUND_CUES = 10
CHANGED = 2
"""The cue that is the share of a region's pixels that differ, times `CHANGED_GAIN`."""
CHANGED_GAIN = 3.0
LEARNING_S = 4.0
"""The time constant with which the model follows the light."""
REST_S, FOREGROUND_REST_S = 1.0, 5.0
"""How long something with no track must rest to become background: in general, and if it seems an object."""
MISMATCH_S = 0.6
"""A model that has been wrong for this long is given up."""
STEADY = 0.015
"""A camera that moved less than this share of the frame's side, over `History`, starts a new model."""
FIRST_SPREAD, SPREAD_STEPS = 3.0, 4
"""The spread before any has been measured, and the steps to a level in which a survey keeps it."""


@dataclass
class Background:
    fps: float
    model: Array | None = None
    """(4, h, w) float32: Y, Cr, Cb and the spread. None while the camera moves."""
    offset: Array | None = None
    """The x and y in the model of the frame's first pixel."""
    rest_s: Array | None = None
    """For each cell, the time since its picture last changed."""
    free: Array | None = None
    """The cells that no track was near on the last frame."""
    frames: int = 0
    """How many the model has learnt from or, with no model, how many more to wait for a steady camera."""
    mismatched: int = 0

    @classmethod
    def of(cls, survey: Survey) -> "Background":
        background = cls(survey.fps, frames=2 * REMEMBER_EVERY * survey.camera_moves)
        if survey.background is not None:
            background._begin(survey.background, round(LEARNING_S * survey.fps))
        return background

    def as_survey(self) -> Survey:
        if self.model is None or self.offset is None:
            return Survey(self.fps, camera_moves=True)
        planes = (
            shifted(self.model, self.offset) * np.array([1, 1, 1, SPREAD_STEPS], np.float32)[:, None, None]
        )
        return Survey(self.fps, np.clip(planes + 0.5, 0, 255).astype(np.uint8))

    def compare(self, observation: Observation, history: History) -> "Difference | None":
        """Lay the model over a new frame. Under a moving camera there is none, and next to no work."""
        if self.model is None:
            self.frames = max(self.frames - 1, 0)
            if self.frames or not _is_steady(history, observation.grid):
                return None
        frame = np.stack(cv2.split(observation.colour))
        if self.model is None:
            self._begin(frame)
        shake = CELL * displacement(observation.camera, np.array(observation.grid[::-1]) / 2)
        if not (alignment := self._aligned(frame, shake)):
            return None
        assert self.model is not None and self.rest_s is not None
        expected = shifted(self.model, alignment.offset)
        means = _region_differences(frame, expected, observation.regions)
        cues = np.empty((BACKGROUND_CUES, *observation.grid), np.float32)
        distance, changed, chroma, structure, luma, gradient, spread = means
        moved = 4 * np.exp(observation.texture[1]) > 1 + NOISE + spread
        self.rest_s = np.where(moved, 0, self.rest_s + 1 / self.fps).astype(np.float32)
        cues[0] = 0.5 + 1.5 * min(self.frames / self.fps / LEARNING_S, 1) ** 0.5
        cues[1] = np.log(distance / (spread + NOISE) + 0.4)
        cues[CHANGED] = CHANGED_GAIN * changed
        cues[3], cues[4] = np.log(chroma / 3 + 0.3), np.log(structure / 6 + 0.3)
        cues[5] = 3 * np.log((32 * observation.look[0] + 136) / (luma + 8))
        cues[6] = 1.5 * (3 * observation.look[3] + 3 - np.log(gradient + 6))
        cues[7], cues[8] = np.log(spread + 1) - 1, 6 * alignment.mismatch
        cues[9] = 2 * np.minimum(self.rest_s / REST_S, 1)
        return Difference(cues, frame, expected)

    def learn(self, difference: "Difference", tracked: Array, foreground: Array | None) -> None:
        """Take in a compared frame, but for the `tracked` cells and those around them."""
        assert self.model is not None and self.offset is not None and self.rest_s is not None
        free = self.free = cv2.dilate(tracked.view(np.uint8), np.ones((5, 5), np.uint8)) == 0
        differs = cv2.dilate((difference.changed > 0.2).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        patience = REST_S if foreground is None else REST_S + (FOREGROUND_REST_S - REST_S) * foreground
        rate = max(1 / (LEARNING_S * self.fps), 1 / (self.frames + 8))
        rates = np.stack([rate * free, 0.3 * (free & differs & (self.rest_s > patience))], dtype=np.float32)
        x, y = np.rint(self.offset).astype(int).tolist()
        _learn(self.model, difference.frame, difference.expected, rates.repeat(CELL, 2), x, y)
        self.frames += 1

    def learn_still(self, colour: Array) -> None:
        """Take in a frame on which nothing moves and nothing is followed. Two a second are enough."""
        if self.model is None:
            return self._begin(np.stack(cv2.split(colour)))
        self.frames += 1
        if self.frames % max(round(self.fps / 2), 1) == 0:
            frame, self.free = np.stack(cv2.split(colour)), None
            if alignment := self._aligned(frame, np.zeros(2)):
                self.model[:3] += 0.25 * (
                    shifted(frame.astype(np.float32), -alignment.offset) - self.model[:3]
                )

    def _begin(self, planes: Array, frames: int = 0) -> None:
        """From a survey's four planes, or a frame's three."""
        if len(planes) == 3:
            planes = np.concatenate([planes, np.full_like(planes[:1], FIRST_SPREAD * SPREAD_STEPS)])
        self.model, self.offset, self.frames, self.mismatched = (
            planes.astype(np.float32),
            np.zeros(2),
            frames,
            0,
        )
        self.free = None
        self.model[3] /= SPREAD_STEPS
        self.rest_s = np.zeros([side // CELL for side in planes.shape[1:]], np.float32)

    def _aligned(self, frame: Array, shake: Array) -> Alignment | None:
        """Follow the camera and the exposure, or give the model up."""
        assert self.model is not None and self.offset is not None
        alignment = align(frame, self.model, [self.offset, self.offset + shake], self.free)
        self.mismatched = 0 if alignment.matches else self.mismatched + 1
        if not alignment.in_reach or self.mismatched > MISMATCH_S * self.fps:
            self.model, self.frames = None, REMEMBER_EVERY
            return None
        self.offset = alignment.offset
        alignment.expose(self.model)
        return alignment


@dataclass(frozen=True)
class Difference:
    cues: Array
    """(BACKGROUND_CUES, rows, columns): how far the model has been learnt; the distance from it, and the
    share of pixels beyond its spread; the differences of chroma and of structure, which a shadow leaves
    small; the ratios of luma and of gradient, which tell a phantom; the spread; the mismatch; the rest."""
    frame: Array
    expected: Array

    @property
    def is_learnt(self) -> bool:
        return bool(self.cues[0, 0, 0] >= 2)

    @cached_property
    def near_change(self) -> Array:
        """The cells that differ, those beside them and those in between."""
        closed = cv2.morphologyEx(
            (self.changed > 0.2).view(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8)
        )
        return cv2.dilate(closed, np.ones((3, 3), np.uint8)) > 0

    @property
    def changed(self) -> Array:
        return self.cues[CHANGED] / CHANGED_GAIN


def _is_steady(history: History, grid: tuple[int, ...]) -> bool:
    rows, columns = grid
    corners = np.array([[0, 0, columns, columns], [0, rows, 0, rows], [1, 1, 1, 1]])
    return bool(np.abs(history.cameras[1] @ corners).max() < STEADY * max(grid))


def _region_differences(frame: Array, expected: Array, regions: Array) -> Array:
    """Seven grids: distance, changed, chroma, structure, and the model's luma, gradient and spread."""
    planes, square = np.empty((8, *regions.shape), np.uint8), np.ones((3, 3), np.uint8)
    _pixel_differences(frame, expected, planes)
    cv2.morphologyEx(planes[7], cv2.MORPH_GRADIENT, square, planes[3])
    cv2.morphologyEx(planes[4], cv2.MORPH_GRADIENT, square, planes[5])
    means = _byte_means(planes, regions)
    means[3] *= 2
    means[6] /= SPREAD_STEPS
    return means


@vector_kernel
def _pixel_differences(frame: Array, expected: Array, out: Array) -> None:
    """Fills planes 0, 1, 2, 4 and 6 of `_region_differences`, and 7 with half the difference of luma."""
    now, then, flat, top = frame.reshape(3, -1), expected.reshape(4, -1), out.reshape(8, -1), np.float32(255)
    count = now.shape[1]
    chroma, luma = np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(count):
        chroma[i] = abs(np.float32(now[1, i]) - then[1, i]) + abs(np.float32(now[2, i]) - then[2, i])
    for i in range(count):
        luma[i] = np.float32(now[0, i]) - min(then[0, i], top)
    for i in range(count):
        distance = abs(luma[i]) + np.float32(2) * chroma[i]
        flat[0, i] = np.int32(min(distance, top))
        flat[1, i] = distance > np.float32(OUTLIER) * (then[3, i] + np.float32(NOISE))
    for i in range(count):
        flat[2, i], flat[7, i] = (
            np.int32(min(chroma[i], top)),
            np.int32(luma[i] * np.float32(0.5) + np.float32(128)),
        )
    for i in range(count):
        flat[4, i] = np.int32(min(max(then[0, i], np.float32(0)), top))
        flat[6, i] = np.int32(min(then[3, i] * np.float32(SPREAD_STEPS), top))


@kernel
def _byte_means(planes: Array, regions: Array) -> Array:
    """Each region's mean of seven planes of bytes. Four sums fit side by side in a word."""
    rows, columns = regions.shape[0] // CELL, regions.shape[1] // CELL
    sums, flat, sites = np.zeros((rows * columns, 2), np.int64), planes.reshape(8, -1), regions.reshape(-1)
    for i in range(len(sites)):
        a, b, c, d = np.int64(flat[0, i]), np.int64(flat[1, i]), np.int64(flat[2, i]), np.int64(flat[3, i])
        e, f, g = np.int64(flat[4, i]), np.int64(flat[5, i]), np.int64(flat[6, i])
        sums[sites[i], 0] += a | b << 16 | c << 32 | d << 48
        sums[sites[i], 1] += e | f << 16 | g << 32 | 1 << 48
    means = np.empty((7, rows * columns), np.float32)
    for site in range(len(sums)):
        count = sums[site, 1] >> 48
        for plane in range(7):
            if count:
                means[plane, site] = (sums[site, plane // 4] >> 16 * (plane % 4) & 0xFFFF) / count
            else:
                means[plane, site] = planes[plane, site // columns * CELL + 2, site % columns * CELL + 2]
    return means.reshape(7, rows, columns)


@vector_kernel
def _learn(model: Array, frame: Array, expected: Array, rates: Array, right: int, down: int) -> None:
    """`rates` are those of a bounded step, which passers-by hardly move, and of a free one: (2, rows, w)."""
    _, height, width = frame.shape
    start, stop, distances = max(-right, 0), min(width - right, width), np.empty(width, np.float32)
    for y in range(max(-down, 0), min(height - down, height)):
        slow, quick, spread = rates[0, y // CELL, start:], rates[1, y // CELL, start:], expected[3, y, start:]
        distances[:] = 0
        for plane in range(3):
            now, then, target = (
                frame[plane, y, start:],
                expected[plane, y, start:],
                model[plane, y + down, start + right :],
            )
            weight = np.float32(2 if plane else 1)
            for x in range(stop - start):
                error, limit = np.float32(now[x]) - then[x], np.float32(2) * (spread[x] + np.float32(NOISE))
                target[x] += slow[x] * min(max(error, -limit), limit) + quick[x] * error
                distances[x] += weight * abs(error)
        target = model[3, y + down, start + right :]
        for x in range(stop - start):
            target[x] += slow[x] * (
                min(distances[x], np.float32(2) * (spread[x] + np.float32(NOISE))) - spread[x]
            )
