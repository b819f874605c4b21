"""Cues and their truth, as rollouts hand them to the learners."""

from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.records import Array

LONGEST_SIDE = 48
"""A larger window is cropped."""
CUE_STEP = 1 / 42
"""Cues are kept as bytes, in these steps."""


@dataclass(frozen=True)
class Sample:
    cues: Array
    """(height, width, planes) int8."""
    truth: Array
    """(planes, height, width) uint8, where 255 is all object."""
    missed: float = 0.0
    """The object's true area beyond the window."""
    absent: bool = False

    @classmethod
    def of(cls, cues: Array, truth: Array, missed: float = 0.0, absent: bool = False) -> "Sample":
        steps = np.rint(cues * np.float32(1 / CUE_STEP)).astype(np.int8).transpose(1, 2, 0)
        return cls(np.ascontiguousarray(steps), np.rint(truth * 255).astype(np.uint8), missed, absent)


def field_sample(cues: Array, truth: Array, area: float, random: np.random.Generator) -> Sample:
    """From a window's padded cues, its truth, and the object's true area in the whole frame."""
    missed = max(area - float(truth.sum()), 0)
    truth = np.pad(truth, [(0, full - side) for full, side in zip(cues.shape[1:], truth.shape, strict=True)])
    # Most crops are drawn to the object, which may be a small part of a whole frame.
    cells = np.argwhere(truth > 0.5)
    middle = (
        random.choice(cells) + random.normal(0, 10, 2)
        if len(cells) and random.random() < 0.7
        else random.uniform(0, truth.shape)
    )
    top, left = np.clip(
        middle - LONGEST_SIDE / 2, 0, np.maximum(np.subtract(truth.shape, LONGEST_SIDE), 0)
    ).astype(int)
    crop = np.s_[..., top : top + LONGEST_SIDE, left : left + LONGEST_SIDE]
    return Sample.of(cues[crop], truth[crop][None], missed, area < 1)
