"""The crop of a frame that SAM is shown. Pixels here are fine ones: twice the working size."""

from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.records import Array, Box
from maskshed_stages.features.picture import CELL
from maskshed_stages.models.sam_query import SIDE

FINE_CELL = 2 * CELL
CONTEXT, MARGIN = 1.3, 24
"""A view's sides are so many times the object's, and so many pixels more."""
LEAST_SIDE = 160
MOST_STRETCH = 1.5


@dataclass(frozen=True)
class View:
    left: int
    top: int
    width: int
    height: int

    @classmethod
    def around(cls, box: Box | None, shape: tuple[int, ...]) -> "View":
        """With no box, the whole frame."""
        limits = np.array(shape[::-1])
        start, stop = np.reshape(box or (0, 0, *limits), (2, 2))
        size = (stop - start) * CONTEXT + MARGIN
        size = np.minimum(np.maximum(size, max(size.max() / MOST_STRETCH, LEAST_SIDE)), limits).astype(int)
        corner = np.clip((start + stop - size) / 2, 0, limits - size).astype(int)
        return cls(*corner.tolist(), *size.tolist())

    @property
    def box(self) -> Box:
        return self.left, self.top, self.left + self.width, self.top + self.height

    @property
    def crop(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def of(self, image: Array) -> Array:
        """An image's crop, at the size that SAM takes."""
        enlarged = max(self.width, self.height) <= SIDE and image.ndim == 3
        return cv2.resize(
            image[self.crop], (SIDE, SIDE), None, 0, 0, cv2.INTER_CUBIC if enlarged else cv2.INTER_LINEAR
        )

    def place(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.left) * SIDE / self.width, (y - self.top) * SIDE / self.height

    def paste(self, plane: Array, shape: tuple[int, ...], outside: float) -> Array:
        whole = np.full(shape, outside, np.float32)
        whole[self.crop] = cv2.resize(plane, (self.width, self.height))
        return whole

    def cuts(self, mask: Array) -> bool:
        """Whether a mask over the whole frame reaches a side of the view that is not the frame's."""
        inner, (height, width) = mask[self.crop], mask.shape
        sides = inner[0], inner[:, 0], inner[-1], inner[:, -1]
        beyond = self.top, self.left, height - self.top - self.height, width - self.left - self.width
        return any(room > 0 and side.sum() > 4 for side, room in zip(sides, beyond, strict=True))


def in_fine_pixels(cells: Box) -> Box:
    return cells[0] * FINE_CELL, cells[1] * FINE_CELL, cells[2] * FINE_CELL, cells[3] * FINE_CELL
