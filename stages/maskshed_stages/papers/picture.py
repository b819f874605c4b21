"""Frames at the working size, and the flow between them (thesis section 4.1)."""

from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.features.flow import Flow


@dataclass(frozen=True)
class Picture:
    rgb: Array
    """(h, w, 3) uint8, at the working size."""
    frame_shape: tuple[int, int]
    """The height and width of the full frame."""


def reduce_frame(frame: Array, working_pixels: int) -> Picture:
    height, width = frame.shape[:2]
    scale = min(1.0, (working_pixels / (height * width)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # Averaging by an exact half is several times faster than by any other factor.
    while frame.shape[1] >= 2 * size[0] and frame.shape[0] >= 2 * size[1]:
        frame = cv2.resize(frame, (frame.shape[1] // 2, frame.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return Picture(cv2.resize(frame, size, interpolation=cv2.INTER_LINEAR), (height, width))


class PictureFlow:
    def __init__(self) -> None:
        self._flow = Flow(finest_scale=0, patch_stride=4, descent_iterations=8, variational_iterations=0)

    def backward(self, current: Picture, previous: Picture | None) -> Array:
        """(h, w, 2) float32, in working pixels; zero where there is no previous picture."""
        if previous is None:
            return np.zeros((*current.rgb.shape[:2], 2), np.float32)
        return self._flow.backward(*(cv2.cvtColor(p.rgb, cv2.COLOR_RGB2GRAY) for p in (current, previous)))
