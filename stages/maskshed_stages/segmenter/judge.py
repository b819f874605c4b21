"""From cues to each region's log odds, and from several objects' log odds to one field of beliefs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from maskshed_stages.core.records import Array
from maskshed_stages.features.window import Window
from maskshed_stages.segmenter.parameters import Parameters
from maskshed_stages.segmenter.subject import Subject

EVERYWHERE = 0.002
"""The weight of a cell with no belief in an object's confidence. It decides that of an empty mask."""


@dataclass(frozen=True)
class Verdict:
    window: Window
    logits: Array
    confidence: float


class Judge:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters

    def __call__(self, role: str, cues: Array, window: Window, subject: Subject) -> Verdict:
        logits, quality = self._parameters.run(role, pad(cues, window))[:, : window.height, : window.width]
        weights = np.square(expit(logits)) + np.float32(EVERYWHERE)
        return Verdict(window, logits.copy(), float(expit((weights * quality).sum() / weights.sum())))


def pad(cues: Array, window: Window) -> Array:
    """Cues at the size that the networks take. The first plane is -1 where they were padded."""
    if cues.shape[1:] == window.padded_shape:
        return cues
    padded = np.zeros((len(cues), *window.padded_shape), np.float32)
    padded[0] = -1
    padded[:, : window.height, : window.width] = cues
    return padded


def compete(verdicts: list[Verdict], free: Array) -> list[Array]:
    """Each object's belief grid: a softmax over objects and background, of the share that is still `free`."""
    total = np.ones_like(free)
    odds = [np.exp(np.clip(verdict.logits, -20, 20)) for verdict in verdicts]
    for verdict, own in zip(verdicts, odds, strict=True):
        total[verdict.window.crop] += own
    share = free / total
    beliefs = [np.zeros_like(free) for _ in verdicts]
    for verdict, own, belief in zip(verdicts, odds, beliefs, strict=True):
        belief[verdict.window.crop] = own * share[verdict.window.crop]
    return beliefs
