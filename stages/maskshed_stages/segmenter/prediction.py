"""What a network says of one track on one frame, and how several tracks' predictions become beliefs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.special import expit, logit

from maskshed_stages.core.records import Array
from maskshed_stages.features.window import Plane, Window

EVERYWHERE = 0.002
"""The weight of a cell with no belief, when a plane is pooled into one number for the track."""
PART = 0.3
"""A part is a connected piece of the beliefs above this."""
REFUSED = np.float32(-8)


@dataclass(frozen=True)
class Prediction:
    window: Window
    logits: Array
    """Each region's log odds of being the object."""
    quality: float
    """The expected overlap of the mask with the true one."""
    absence: float
    """The chance that the object cannot be seen, which is the confidence of an empty mask."""
    presence: float = 1.0
    """The chance that the likeliest part is the object's."""
    refused: Array | None = None
    """The parts that were taken out, if there were any."""
    motion: Array = field(default_factory=lambda: np.zeros(2))
    afresh: bool = False
    """It was made from a hint alone, and owes nothing to the track's past."""

    @classmethod
    def of(cls, outputs: Array, window: Window, least_presence: Array, shown: bool) -> "Prediction":
        """Read a network's planes, and take out each part whose log odds of being the object's are too low.

        That is what keeps a track off look-alikes and specks. An object that a hint has `shown` keeps its
        best part. Networks of version 1 give only the first two planes, and so keep every part.
        """
        logits, belief = outputs[0].copy(), expit(outputs[0])
        weights = belief * belief + np.float32(EVERYWHERE)
        quality, *others = expit((outputs[1:3] * weights).sum((1, 2)) / weights.sum()).tolist()
        if not others:
            return cls(window, logits, quality, quality)
        count, parts = label_parts(belief)
        if count == 1:
            return cls(window, logits, quality, others[0], 0.0)

        def pooled(plane: Array) -> Array:
            flat = parts.ravel()
            return np.bincount(flat, (weights * plane).ravel())[1:] / np.bincount(flat, weights.ravel())[1:]

        margins = pooled(outputs[3] - least_presence)
        kept = margins >= (min(0, margins.max()) if shown else 0)
        refused = None if kept.all() else np.append(False, ~kept)[parts]
        if refused is not None:
            logits[refused if kept.any() else ...] = REFUSED
        return cls(window, logits, quality, others[0], float(expit(pooled(outputs[3]).max())), refused)

    @classmethod
    def guessed(cls, belief: Array, window: Window) -> "Prediction":
        return cls(window, logit(belief.clip(0.002, 0.98)), 0.0, 0.0, afresh=True)


def label_parts(belief: Array) -> tuple[int, Array]:
    return cv2.connectedComponents((belief > PART).view(np.uint8))


def pad(cues: Array, window: Window) -> Array:
    """Cues at the size that the networks take. The first plane is -1 where they were padded."""
    if cues.shape[1:] == window.padded_shape:
        return cues
    padded = np.zeros((len(cues), *window.padded_shape), np.float32)
    padded[0] = -1
    padded[:, : window.height, : window.width] = cues
    return padded


def compete(predictions: Sequence[Prediction], free: Array) -> list[Plane]:
    """Each track's belief, of the share of a region that is `free`.

    The tracks take from the background by a softmax. They share that out by their squared odds, so that a
    region which two of them want does not end up as half of each, and the mask of neither.
    """
    total, squares = np.zeros_like(free), np.zeros_like(free)
    odds = [(each.window, np.exp(np.clip(each.logits, -16, 16))) for each in predictions]
    for window, own in odds:
        total[window.crop] += own
        squares[window.crop] += own * own
    share = free * total / (1 + total) / (squares + np.float32(1e-20))
    return [Plane.of(own * own * share[window.crop], window) for window, own in odds]
