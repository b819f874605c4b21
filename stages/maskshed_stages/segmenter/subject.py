"""One object's belief and models. Lengths are in cells."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.features.history import History, push
from maskshed_stages.features.motion import displacement, pull
from maskshed_stages.features.observe import COLOUR_BINS, Observation
from maskshed_stages.features.window import Window, bounds
from maskshed_stages.segmenter import descriptors
from maskshed_stages.segmenter.matching import ENTRY, sample_bank

BANK_SIZE = 112
BANK_TURNOVER = 3
"""Entries of a running bank that each frame replaces."""
COLOUR_RATE = 0.08
SLOW_RATE = 0.15
VISIBLE = 0.4
"""An object is hidden when no region's belief reaches this."""
WHOLE = 0.8
"""Below this share of its usual area, an object may be partly hidden, and its last shape is kept."""
DOUBTFUL = 0.5
"""Below this confidence, what is followed may not be the object."""
NEVER = 1 << 20
ANCHOR, RUNNING = 0, 1
UNKNOWN = np.full(2, np.nan)
"""The motion of an object that was not seen on both frames."""


@dataclass(eq=False)
class Subject:
    object_id: int
    """0 until a found object is confirmed."""
    belief: Array
    slow: Array
    """A running mean of the belief, carried by the flow."""
    foreign: Array
    """How surely each cell flowed from something that was seen beside the object, and so is not it."""
    older: Array
    """The beliefs on `History.older`; a half on frames from before the object was known."""
    shape: Array
    """The last belief in which the object looked whole."""
    shape_centre: Array = field(default_factory=lambda: np.zeros(2))
    ghost: Array = field(default_factory=lambda: np.zeros(2))
    """Where the centre of that shape should be by now."""
    centre: Array = field(default_factory=lambda: np.zeros(2))
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    """Forwards, against the camera."""
    origin: Array = field(default_factory=lambda: np.zeros(2))
    """Where a found object was first noticed."""
    travel: Array = field(default_factory=lambda: np.zeros(2))
    """The motion across the frame on which flow and centre agreed, summed."""
    colours: Array = field(default_factory=lambda: np.zeros((2, 2, COLOUR_BINS**3), np.float32))
    """Histograms by `ANCHOR` or `RUNNING`, then object or surroundings."""
    banks: Array = field(default_factory=lambda: np.zeros((2, 2, BANK_SIZE, ENTRY), np.float32))
    """Sampled looks, in the same order."""
    samples: Array = field(default_factory=lambda: np.zeros((2, 0)))
    moments: Array = field(default_factory=lambda: np.zeros((2, 0)))
    """The models of `descriptors.blank_models`. They stay empty while no network describes the regions."""
    area: float = 0.0
    usual_area: float = 0.0
    anchor_area: float = 0.0
    """0 for an object that has never been seen."""
    confidence: float = 1.0
    exact: bool = False
    """The anchor is a user's mask."""
    found: bool = False
    settling: bool = False
    """It was found lately, and still leans on the foreground belief."""
    support: float = 0.0
    """For a found object, the best that the foreground belief has backed it, over a few frames on end."""
    recent_support: float = 0.0
    leaving_area: float = 0.0
    """A found object's size when it headed out of the frame. 0 while it is inside."""
    missed: int = 0
    """Recent frames on which a found object was hidden or most doubtful."""
    age: int = 0
    hidden: int = 0
    """Frames since it was visible."""
    since_prompt: int = NEVER

    @classmethod
    def blank(cls, object_id: int, grid: tuple[int, ...]) -> "Subject":
        belief, slow, foreign, shape = np.zeros((4, *grid), np.float32)
        return cls(object_id, belief, slow, foreign, np.full((2, *grid), 0.5, np.float32), shape)

    @property
    def radius(self) -> float:
        return math.sqrt(self.usual_area / math.pi) + 1

    def anchor(self, seen: Observation, belief: Array, exact: bool = False) -> None:
        """Start all models afresh from a belief that is not empty."""
        self.belief, self.slow, self.shape = belief, belief.copy(), belief
        self.area = self.usual_area = self.anchor_area = float(belief.sum())
        self.centre = self.shape_centre = self.ghost = _centroid(belief)
        self.foreign, self.exact, self.hidden = (1 - belief) * (1.0 if exact else 0.5), exact, 0
        sides = self._sides()
        for side, weights in enumerate(sides):
            self.colours[:, side] = _histogram(seen, weights)
            self.banks[:, side] = sample_bank(seen.look, weights, self.centre, self.radius, BANK_SIZE, 0.5)
        if (described := seen.descriptors) is not None:
            self.samples, self.moments = descriptors.blank_models()
            self.samples[:] = descriptors.sample(
                described, sides, self.centre, self.radius, descriptors.SAMPLES, 0.5
            )
            self.moments[:] = descriptors.moments(described, sides, descriptors.ANCHOR_DRAWS)

    def forget(self) -> None:
        """What was followed lately was not the object."""
        self.belief = np.zeros_like(self.belief)
        self.slow[:] = self.older[:] = 0
        self.foreign *= 0.5
        for models in (self.colours, self.banks, self.samples, self.moments):
            models[RUNNING] = models[ANCHOR]
        self.area, self.hidden = 0.0, self.hidden + 1

    def coast(self, seen: Observation, history: History) -> None:
        """Carry what moves to a new frame. An object that has left waits at the edge."""
        self.slow = pull(self.slow, seen.flow, 0, 0)
        self.foreign = pull(self.foreign, seen.flow, 0, 0) * history.unbroken
        ahead = self.ghost + self.velocity - displacement(seen.camera, self.ghost)
        self.ghost = np.clip(ahead, 0, np.array(self.belief.shape[::-1]) - 1.0)
        self.age += 1
        self.since_prompt = min(self.since_prompt + 1, NEVER)

    def update(self, seen: Observation, belief: Array, motion: Array) -> Array:
        """Take a new belief and an estimate of the motion. A hidden object's models stay as they are.

        Returns the motion, checked against the centre's.
        """
        self.belief, self.area = belief, float(belief.sum())
        self.slow += SLOW_RATE * (belief - self.slow)
        if belief.max() < VISIBLE:
            self.hidden += 1
            self.centre, self.velocity = self.ghost, 0.97 * self.velocity
            return UNKNOWN
        before, self.centre = self.centre, _centroid(belief)
        step = self.centre - before
        if np.hypot(*motion) > np.hypot(*step) + 2 + 0.25 * self.radius:
            motion = step  # The template matched something else.
        self.usual_area = self.usual_area or self.area
        size, sure = min(self.area / self.usual_area, 1.0), min(self.confidence / DOUBTFUL, 1.0)
        trust = size * sure
        if not self.hidden and not np.isnan(motion[0]):
            self.travel = self.travel + np.clip(motion, np.minimum(step, 0), np.maximum(step, 0))
            own = motion + displacement(seen.camera, self.centre)
            self.velocity = self.velocity + max(0.3 * trust**2, 1 / self.age) * (own - self.velocity)
        self.hidden = 0
        self.foreign += np.where(belief > 0.5, 0.5, SLOW_RATE * trust**2).astype(np.float32) * (
            1 - belief - self.foreign
        )
        if trust >= WHOLE:
            self.shape, self.shape_centre, self.ghost = belief, self.centre, self.centre
        else:
            self.ghost = self.ghost + 0.25 * trust * (self.centre - self.ghost)
        self.usual_area += (0.3 if size == 1 else 0.02 + 0.1 * size) * sure * (self.area - self.usual_area)
        self._learn(seen, size * self.confidence)
        return motion

    def remember(self) -> None:
        push(self.older, self.belief)

    def _learn(self, seen: Observation, trust: float) -> None:
        slots = (self.age * BANK_TURNOVER + np.arange(BANK_TURNOVER)) % BANK_SIZE
        phase, sides = self.age * 0.618034 % 1, self._sides()
        for side, weights in enumerate(sides):
            running = self.colours[RUNNING, side]
            running += COLOUR_RATE * trust * (_histogram(seen, weights) - running)
            if trust > 0.3:
                entries = sample_bank(seen.look, weights, self.centre, self.radius, BANK_TURNOVER, phase)
                self.banks[RUNNING, side, slots] = entries
        if seen.descriptors is not None:
            self._learn_descriptors(seen.descriptors, sides, trust, phase)

    def _learn_descriptors(
        self, described: Array, sides: descriptors.Sides, trust: float, phase: float
    ) -> None:
        if not self.moments.size:
            self.samples, self.moments = descriptors.blank_models()
        now = descriptors.moments(described, sides, descriptors.RUNNING_DRAWS, phase)
        self.moments[RUNNING] += descriptors.MOMENT_RATE * trust * (now - self.moments[RUNNING])
        if trust > 0.3:
            count = descriptors.TURNOVER
            # A stride that is prime to their number spreads the new samples over the whole model.
            slots = (self.age * count + np.arange(count)) * 49 % descriptors.SAMPLES
            self.samples[RUNNING][:, slots] = descriptors.sample(
                described, sides, self.centre, self.radius, count, phase
            )

    def _sides(self) -> tuple[Array, Array]:
        """Weights for sampling the object, and its surroundings: mostly those near it."""
        inside = self.belief * self.belief
        beside = np.square(1 - self.belief) * np.float32(0.02)
        box = bounds(self.belief > 0.5 * self.belief.max())
        if box:
            beside[Window.around([box], 3 + 0.3 * self.radius, self.belief.shape).crop] *= 50
        return inside, beside


def _centroid(belief: Array) -> Array:
    moments = cv2.moments(belief * belief)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def _histogram(seen: Observation, weights: Array) -> Array:
    counts = np.bincount(seen.colour_bin.ravel(), weights.ravel(), COLOUR_BINS**3)
    return (counts / (counts.sum() + 1e-9)).astype(np.float32)
