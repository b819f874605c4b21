"""Dense optical flow, by OpenCV's dense inverse search (Kroeger et al., ECCV 2016)."""

import cv2
import numpy as np

from maskshed_stages.core.records import Array

PATCH_SIZE = 8


class Flow:
    """Computes backward flow. A result depends on its two images alone.

    The defaults are OpenCV's preset "fast". `finest_scale` is how many times the images are halved for the
    last, finest search: one less takes about four times as long.
    """

    def __init__(
        self,
        finest_scale: int = 2,
        patch_stride: int = 4,
        descent_iterations: int = 16,
        variational_iterations: int = 5,
    ) -> None:
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._search.setPatchSize(PATCH_SIZE)
        self._search.setPatchStride(patch_stride)
        self._search.setGradientDescentIterations(descent_iterations)
        self._search.setVariationalRefinementIterations(variational_iterations)
        self._finest_scale = finest_scale

    def backward(self, current: Array, previous: Array) -> Array:
        """(H, W, 2) float32 for two (H, W) uint8 images: `current[y, x]` was at `x + u, y + v` before."""
        height, width = current.shape
        # Below this size OpenCV picks scales of its own and keeps them, or reads outside its buffers.
        least = (4 * PATCH_SIZE) << self._finest_scale
        least_side = PATCH_SIZE << self._finest_scale
        rows = max(height, least_side)
        columns = max(width, least if rows < least else least_side)
        first, second = (
            cv2.copyMakeBorder(image, 0, rows - height, 0, columns - width, cv2.BORDER_REPLICATE)
            for image in (current, previous)
        )
        self._search.setFinestScale(self._finest_scale)
        return np.ascontiguousarray(self._search.calc(first, second, None)[:height, :width])  # type: ignore[call-overload]
