"""What an object and its surroundings look like: once on the frame that anchors it, and once lately."""

from dataclasses import dataclass, field

import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.features.observe import COLOUR_BINS, Observation
from maskshed_stages.features.window import Plane, Window
from maskshed_stages.segmenter import descriptors
from maskshed_stages.segmenter.matching import ENTRY, sample_bank

BANK_SIZE = 112
BANK_TURNOVER = 3
"""Entries of a running bank that each frame replaces."""
COLOUR_RATE = 0.08
LEAST_TRUST = 0.3
"""A frame that is trusted less gives no samples."""
ANCHOR, RUNNING = 0, 1


@dataclass
class Appearance:
    colours: Array = field(default_factory=lambda: np.zeros((2, 2, COLOUR_BINS**3), np.float32))
    """Histograms by `ANCHOR` or `RUNNING`, then object or surroundings."""
    banks: Array = field(default_factory=lambda: np.zeros((2, 2, BANK_SIZE, ENTRY), np.float32))
    """Sampled looks, in the same order."""
    samples: Array = field(default_factory=lambda: np.zeros((2, 0)))
    moments: Array = field(default_factory=lambda: np.zeros((2, 0)))
    """The models of `descriptors.blank_models`. They stay empty while no network describes the regions."""

    @classmethod
    def of(cls, observation: Observation, belief: Plane, centre: Array, radius: float) -> "Appearance":
        new, sides = cls(), _sides(belief, radius, observation.grid)
        for side, weights in enumerate(sides):
            new.colours[:, side] = _histogram(observation, weights)
            new.banks[:, side] = sample_bank(observation.look, weights, centre, radius, BANK_SIZE, 0.5)
        if (described := observation.descriptors) is not None:
            new.samples, new.moments = descriptors.blank_models()
            new.samples[:] = descriptors.sample(described, sides, centre, radius, descriptors.SAMPLES, 0.5)
            new.moments[:] = descriptors.moments(described, sides, descriptors.ANCHOR_DRAWS)
        return new

    def revert(self) -> None:
        """Unlearn all that came after the anchor."""
        for models in (self.colours, self.banks, self.samples, self.moments):
            models[RUNNING] = models[ANCHOR]

    def learn(
        self, observation: Observation, belief: Plane, centre: Array, radius: float, trust: float, turn: int
    ) -> None:
        """Take a frame into the running models. `turn` counts frames, and picks the samples to replace."""
        slots = (turn * BANK_TURNOVER + np.arange(BANK_TURNOVER)) % BANK_SIZE
        phase, sides = turn * 0.618034 % 1, _sides(belief, radius, observation.grid)
        for side, weights in enumerate(sides):
            running = self.colours[RUNNING, side]
            running += COLOUR_RATE * trust * (_histogram(observation, weights) - running)
            if trust > LEAST_TRUST:
                entries = sample_bank(observation.look, weights, centre, radius, BANK_TURNOVER, phase)
                self.banks[RUNNING, side, slots] = entries
        if (described := observation.descriptors) is None:
            return
        if not self.moments.size:
            self.samples, self.moments = descriptors.blank_models()
        now = descriptors.moments(described, sides, descriptors.RUNNING_DRAWS, phase)
        self.moments[RUNNING] += descriptors.MOMENT_RATE * trust * (now - self.moments[RUNNING])
        if trust > LEAST_TRUST:
            count = descriptors.TURNOVER
            # A stride that is prime to their number spreads the new samples over the whole model.
            slots = (turn * count + np.arange(count)) * 49 % descriptors.SAMPLES
            self.samples[RUNNING][:, slots] = descriptors.sample(
                described, sides, centre, radius, count, phase
            )


def _sides(belief: Plane, radius: float, grid: tuple[int, ...]) -> descriptors.Sides:
    """Weights for sampling the object, and its surroundings: mostly those near it."""
    whole = belief.whole(grid)
    beside = np.square(1 - whole) * np.float32(0.02)
    if box := belief.box(0.5 * belief.peak):
        beside[Window.around([box], 3 + 0.3 * radius, grid).crop] *= 50
    return whole * whole, beside


def _histogram(observation: Observation, weights: Array) -> Array:
    counts = np.bincount(observation.colour_bin.ravel(), weights.ravel(), COLOUR_BINS**3)
    return (counts / (counts.sum() + 1e-9)).astype(np.float32)
