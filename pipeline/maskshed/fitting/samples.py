"""Cues and their truth, as rollouts hand them to the learners."""

from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.segmenter.refine import TILE

SIDES = {"track": 48, "seed": 56, "find": 64, "refine": TILE}
"""Each role's samples are squares of this side."""
CUE_STEP = 1 / 42
"""Cues are kept as bytes, in these steps."""
OPTIONAL_GROUPS = ("texture", "stir", "motion", "colour", "previous", "older", "anchor", "running")


@dataclass(frozen=True)
class Samples:
    cues: Array
    """(N, planes, side, side) int8."""
    truth: Array
    """(N, planes, side, side) uint8, where 255 is all object."""
    missed: Array
    """(N,) float32: the object's true area beyond the window."""

    @classmethod
    def of(cls, cues: Array, truth: Array, missed: float = 0.0) -> "Samples":
        steps = np.rint(cues * np.float32(1 / CUE_STEP)).astype(np.int8)
        return cls(steps, np.rint(truth * 255).astype(np.uint8), np.full(len(cues), missed, np.float32))

    @classmethod
    def joined(cls, parts: "list[Samples]") -> "Samples":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))


def field_sample(role: str, cues: Array, truth: Array, missed: float, random: np.random.Generator) -> Samples:
    """A padded window's cues and its unpadded truth, cropped or padded further to the role's side."""
    side = SIDES[role]
    top, left = (random.integers(max(length - side, 0) // 4 + 1) * 4 for length in cues.shape[1:])
    squares = []
    for planes in (cues, truth[None]):
        crop = planes[:, top : top + side, left : left + side]
        squares.append(np.zeros((1, len(planes), side, side), np.float32))
        squares[-1][0, :, : crop.shape[1], : crop.shape[2]] = crop
    return Samples.of(squares[0], squares[1], missed)
