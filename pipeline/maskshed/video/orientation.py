"""Turning a decoded frame upright, as its display matrix says."""

from dataclasses import dataclass

import cv2
import numpy as np
from av.video.frame import VideoFrame

from maskshed_stages.core.records import Array

_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}


@dataclass(frozen=True)
class Orientation:
    """The flips follow the transposition."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: VideoFrame) -> "Orientation":
        """The nearest quarter turn, with its mirroring."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # A stored (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def apply(self, pixels: Array) -> Array:
        if self.transpose:
            pixels = cv2.transpose(pixels)
        if self.flip_x or self.flip_y:
            pixels = cv2.flip(pixels, _FLIP_CODES[self.flip_x, self.flip_y])
        return np.ascontiguousarray(pixels)
