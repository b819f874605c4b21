"""Crops of the grid: the window in which a track is sought, and planes that cover only such a crop."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from maskshed_stages.core.records import Array, Box
from maskshed_stages.features.motion import pull

STRIDE = 8
"""The networks halve their input three times, so its sides are multiples of this."""
NEGLIGIBLE = 0.004
"""A `Plane` keeps no margin of values below this."""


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
    def extent(self) -> tuple[int, int, int, int]:
        """As the kernels take it."""
        return self.top, self.left, self.height, self.width

    def grown(self, margin: int, grid: tuple[int, ...]) -> "Window":
        top, left = max(self.top - margin, 0), max(self.left - margin, 0)
        bottom, right = (
            min(self.top + self.height + margin, grid[0]),
            min(self.left + self.width + margin, grid[1]),
        )
        return Window(top, left, bottom - top, right - left)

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


@dataclass(frozen=True)
class Plane:
    """A float32 grid that is `fill` everywhere but in one crop, so that its size follows its object's."""

    values: Array
    top: int = 0
    left: int = 0
    fill: float = 0.0

    @classmethod
    def blank(cls, fill: float = 0.0) -> "Plane":
        return cls(np.full((1, 1), fill, np.float32), fill=fill)

    @classmethod
    def of(cls, values: Array, window: Window | None = None) -> "Plane":
        """From the values in a window, or in the whole grid."""
        x, y, width, height = cv2.boundingRect((values > NEGLIGIBLE).view(np.uint8))
        if not width:
            return cls.blank()
        top, left = (window.top, window.left) if window else (0, 0)
        return cls(values[y : y + height, x : x + width].copy(), top + y, left + x)

    @cached_property
    def window(self) -> Window:
        return Window(self.top, self.left, *self.values.shape)

    @cached_property
    def peak(self) -> float:
        return float(self.values.max())

    def over(self, window: Window) -> Array:
        out, (height, width) = (
            np.full((window.height, window.width), self.fill, np.float32),
            self.values.shape,
        )
        y, x = self.top - window.top, self.left - window.left
        y0, x0, y1, x1 = max(y, 0), max(x, 0), min(y + height, window.height), min(x + width, window.width)
        if y0 < y1 and x0 < x1:
            out[y0:y1, x0:x1] = self.values[y0 - y : y1 - y, x0 - x : x1 - x]
        return out

    def whole(self, grid: tuple[int, ...]) -> Array:
        return self.over(Window(0, 0, *grid))

    def box(self, level: float) -> Box | None:
        """Around the values above `level`."""
        box = bounds(self.values > level)
        return box and (box[0] + self.left, box[1] + self.top, box[2] + self.left, box[3] + self.top)

    def pulled(self, field: Array, window: Window, grid: tuple[int, ...]) -> Array:
        """Its values at the places that a window's displacements point to."""
        source = self.window.grown(1, grid)
        return pull(self.over(source), field, window.top - source.top, window.left - source.left)

    def carried(self, flow: Array, reach: int) -> "Plane":
        """Moved to a new frame by its backward flow, which is nowhere longer than `reach`."""
        if not self.peak:
            return self
        window = self.window.grown(reach, flow.shape[1:])
        return Plane.of(self.pulled(window.of(flow), window, flow.shape[1:]), window)

    def towards(self, other: "Plane", rate: float) -> "Plane":
        """A step of a running mean."""
        x0, y0, x1, y1 = map(int, hull(self.box(0), other.box(0)) or (0, 0, 1, 1))
        window = Window(y0, x0, y1 - y0, x1 - x0)
        return Plane.of(cv2.addWeighted(self.over(window), 1 - rate, other.over(window), rate, 0), window)

    def dot(self, grid: Array) -> float:
        """The sum of its products with a whole grid's values."""
        return float((self.values * grid[self.window.crop]).sum())


def _span(start: float, stop: float, limit: int) -> tuple[int, int]:
    start, stop = min(max(start, 0), limit - 1), max(min(stop, limit), 1)
    length = min(max(int(np.ceil((stop - start) / STRIDE)), 2) * STRIDE, limit)
    return min(max(round((start + stop - length) / 2), 0), limit - length), length


def bounds(mask: Array) -> Box | None:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return (x, y, x + width, y + height) if width else None


def moved(box: Box, by: Array) -> Box:
    return box[0] + by[0], box[1] + by[1], box[2] + by[0], box[3] + by[1]


def hull(*boxes: Box | None) -> Box | None:
    sides = list(zip(*filter(None, boxes), strict=True))
    return (min(sides[0]), min(sides[1]), max(sides[2]), max(sides[3])) if sides else None
