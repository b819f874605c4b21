"""The crop of the grid on which one object is judged."""

from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.records import Array, Box

STRIDE = 8
"""The networks halve their input three times, so its sides are multiples of this."""


@dataclass(frozen=True)
class Window:
    top: int
    left: int
    height: int
    width: int

    @classmethod
    def around(cls, boxes: list[Box], margin: float, grid: tuple[int, ...]) -> "Window":
        """Holds the boxes and a margin. Its sides are multiples of `STRIDE`, or the grid's own."""
        x0s, y0s, x1s, y1s = zip(*boxes, strict=True)
        top, height = _span(min(y0s) - margin, max(y1s) + margin, grid[0])
        left, width = _span(min(x0s) - margin, max(x1s) + margin, grid[1])
        return cls(top, left, height, width)

    @property
    def crop(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @property
    def padded_shape(self) -> tuple[int, int]:
        return -(-self.height // STRIDE) * STRIDE, -(-self.width // STRIDE) * STRIDE

    def of(self, planes: Array) -> Array:
        """A contiguous copy of this crop of a grid, or of a stack of grids."""
        return planes[(..., *self.crop)].copy()

    def places(self) -> tuple[Array, Array]:
        """Each cell's x and y, to be broadcast."""
        xs = np.arange(self.left, self.left + self.width, dtype=np.float32)
        return xs, np.arange(self.top, self.top + self.height, dtype=np.float32)[:, None]


def _span(start: float, stop: float, limit: int) -> tuple[int, int]:
    start, stop = min(max(start, 0), limit - 1), max(min(stop, limit), 1)
    length = min(max(int(np.ceil((stop - start) / STRIDE)), 2) * STRIDE, limit)
    return min(max(round((start + stop - length) / 2), 0), limit - length), length


def bounds(mask: Array) -> Box | None:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return (x, y, x + width, y + height) if width else None


def moved(box: Box, by: Array) -> Box:
    return box[0] + by[0], box[1] + by[1], box[2] + by[0], box[3] + by[1]
