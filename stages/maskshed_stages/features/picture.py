"""A frame at the working size."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.records import Array

WORKING_PIXELS = 428 * 240
"""Every frame is worked on at about this many pixels, in its own shape. Small frames are enlarged."""
CELL = 4
"""Working pixels along the side of a grid cell. Each cell seeds one region."""
LEAST_CELLS, MOST_CELLS = 8, 800


@dataclass(frozen=True)
class Picture:
    colour: Array
    """(h, w, 3) uint8 YCrCb at the working size, whose sides are multiples of `CELL`."""
    luma: Array
    """(H, W) uint8 at the frame's size, for boundaries."""
    frame_shape: tuple[int, int]

    def without_luma(self) -> "Picture":
        return Picture(self.colour, np.empty((0, 0), np.uint8), self.frame_shape)

    def rgb(self, height: int, width: int) -> Array:
        """The frame again, at any size. Its chroma is no finer than the working size."""
        image = resize(self.colour, height, width).copy()
        return cv2.cvtColor(
            cv2.insertChannel(resize(self.luma, height, width), image, 0), cv2.COLOR_YCrCb2RGB
        )


def grid_shape(height: int, width: int) -> tuple[int, int]:
    scale = math.sqrt(WORKING_PIXELS / (height * width)) / CELL
    rows, columns = (min(max(round(side * scale), LEAST_CELLS), MOST_CELLS) for side in (height, width))
    return rows, columns


def resize(image: Array, height: int, width: int) -> Array:
    """Resize without aliasing. Halving and then interpolating is several times faster than INTER_AREA."""
    while image.shape[0] > 2.2 * height and image.shape[1] > 2.2 * width:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def working_colour(frame: Array) -> Array:
    rows, columns = grid_shape(*frame.shape[:2])
    return cv2.cvtColor(resize(frame, rows * CELL, columns * CELL), cv2.COLOR_RGB2YCrCb)


def prepare(frame: Array) -> Picture:
    return Picture(working_colour(frame), cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), frame.shape[:2])
