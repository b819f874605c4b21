"""What an object's last keyframe says of a later frame's pixels. It keeps thin parts, which regions lose."""

from collections.abc import Sequence

import cv2
import numpy as np

from maskshed_stages.core.records import Array, Box, Outline, Patch
from maskshed_stages.features.flow import Flow
from maskshed_stages.features.motion import pull
from maskshed_stages.features.window import bounds, hull
from maskshed_stages.segmenter.refine import EVEN
from maskshed_stages.tracking.keyframes.memory import SamMemory
from maskshed_stages.tracking.keyframes.view import FINE_CELL, in_fine_pixels

KEY_WEIGHT, WARP_WEIGHT = 2, 1.5
"""Of a keyframe's log odds against those from the regions: on the keyframe, and after a faultless warp."""
HALF_TRUST = 8.0
"""The error of a warp, in grey levels, that halves its weight: at a pixel, and again over the object."""
MARGIN = 16


def outline(memory: SamMemory, luma: Array, believed: Box | None) -> Outline | None:
    """The keyframe's mask is moved by the chained flow, and then by a finer flow from there to this frame."""
    if not memory.logits.size or not believed:
        return None
    shares = cv2.resize(
        (memory.logits > 0).astype(np.float32), memory.trail.shape[:0:-1], None, 0, 0, cv2.INTER_AREA
    )
    carried = bounds(pull(shares, memory.trail, 0, 0) > 0.05)
    box = np.add(
        hull(believed, carried and in_fine_pixels(carried)) or believed, (-MARGIN, -MARGIN, MARGIN, MARGIN)
    )
    x0, y0, x1, y1 = np.clip(box, 0, 2 * luma.shape[::-1]).astype(int).tolist()
    if not memory.age:
        return Outline(memory.object_id, x0, y0, KEY_WEIGHT * memory.logits[y0:y1, x0:x1].astype(np.int16))
    now = np.ascontiguousarray(luma[y0:y1, x0:x1])
    places = np.dstack(np.meshgrid(np.arange(x0, x1), np.arange(y0, y1))).astype(np.float32)
    places += FINE_CELL * _sample(np.dstack(list(memory.trail)), (places + 0.5) / FINE_CELL - 0.5)
    rest = Flow(finest_scale=1, patch_stride=3).backward(now, _sample(memory.luma, places))
    places = _sample(places, rest, cv2.WARP_RELATIVE_MAP)
    warped = _sample(memory.logits.astype(np.float32), places)
    error = cv2.absdiff(now, _sample(memory.luma, places)) / np.float32(HALF_TRUST)
    overall = cv2.mean(error, (warped > 0).view(np.uint8))[0]
    weight = WARP_WEIGHT / (1 + overall**2) / (1 + cv2.GaussianBlur(error, (0, 0), 1) ** 2)
    return Outline(memory.object_id, x0, y0, (weight * warped).astype(np.int16))


def amended(scores: Patch, outlines: Sequence[Outline]) -> Patch:
    """An object's scores from its regions, with the evidence of its outlines added."""
    parts = [(scores.x0, scores.y0, scores.mask), *((one.x0, one.y0, one.evidence) for one in outlines)]
    boxes = [(x, y, x + values.shape[1], y + values.shape[0]) for x, y, values in parts]
    x0, y0, x1, y1 = map(int, hull(*boxes) or ())
    total = np.zeros((y1 - y0, x1 - x0), np.int16)
    for x, y, values in parts:
        total[y - y0 :, x - x0 :][: values.shape[0], : values.shape[1]] += values
    # Halved, so that the scores keep a slope across the boundary for a large frame's last detail.
    return Patch(x0, y0, np.clip((total + EVEN) // 2, 0, 255).astype(np.uint8))


def _sample(image: Array, places: Array, flags: int = 0) -> Array:
    return cv2.remap(image, places, None, cv2.INTER_LINEAR | flags, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
