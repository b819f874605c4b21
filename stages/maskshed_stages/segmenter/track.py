"""All that the filter remembers of one object. Only its own methods change it. Lengths are in cells."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.features.motion import displacement, pull
from maskshed_stages.features.window import Plane, Window
from maskshed_stages.segmenter.appearance import Appearance
from maskshed_stages.segmenter.prediction import Prediction
from maskshed_stages.segmenter.scene import Scene

SLOW_RATE = 0.15
VISIBLE = 0.4
"""An object is hidden when no region's belief reaches this."""
WHOLE = 0.8
"""Below this share of its usual area, an object may be partly hidden, and its last shape is kept."""
DOUBTFUL = 0.5
"""Below this confidence, what is followed may not be the object."""
GLIMPSE = 0.5
"""A mask of less than this share of an object corrects its belief, but does not replace its appearance."""
STANDS_OUT = 0.5
"""The share of an object that differs from the empty scene, if that scene is known without it."""
SURE_DISTRACTOR = 0.7
NEVER = 1 << 20
UNKNOWN = np.full(2, np.nan)
"""The motion of an object that was not seen on both frames."""


class Status(IntEnum):
    CANDIDATE = 0
    """A piece of foreground on trial. It has no id, and is not reported."""
    SETTLING = 1
    """Discovered lately. It still leans on the foreground."""
    DISCOVERED = 2
    PROMPTED = 3
    """A user or a detector has shown it."""


def _origin() -> Array:
    return np.zeros(2)


@dataclass
class Path:
    """Where an object is, and where it is going."""

    centre: Array = field(default_factory=_origin)
    shape_centre: Array = field(default_factory=_origin)
    """That of its last whole shape."""
    predicted: Array = field(default_factory=_origin)
    """Where the centre of that shape should be by now."""
    velocity: Array = field(default_factory=_origin)
    """Forwards, against the camera."""
    motion: Array = field(default_factory=UNKNOWN.copy)
    """Since the last frame."""
    start: Array = field(default_factory=_origin)
    travel: Array = field(default_factory=_origin)
    """The motion since the start on which flow and centre agreed, summed."""


@dataclass
class Prompting:
    """The rhythm of an object's prompts. One that a tracker has stopped naming has probably gone."""

    since: int = NEVER
    """Frames since its last prompt."""
    since_keyframe: int = NEVER
    pace: int = NEVER
    """The fewest frames between two of them."""
    regular: int = 0
    """How many have kept to that pace."""
    missed: int = 0
    """The frames since it was due on which only others were prompted."""

    def advance(self, prompted: bool, others_prompted: bool) -> None:
        self.since, self.since_keyframe = min(self.since + 1, NEVER), min(self.since_keyframe + 1, NEVER)
        if prompted:
            on_time = self.pace < NEVER and abs(self.since - self.pace) <= 0.2 * self.pace
            self.regular = self.regular + 1 if on_time else self.regular * (self.since > self.pace)
            self.pace, self.since, self.missed = min(self.pace, self.since), 0, 0
        elif others_prompted and self.regular and self.since >= self.pace:
            self.missed += 1


@dataclass
class Presence:
    """The evidence so far that what is followed is the object."""

    chance: float = 1.0
    hidden: int = 0
    """Frames since it was visible."""
    returned: float = 0.0
    """The log of how long it was last hidden. It fades, and a prompt clears it."""
    contrast: float = 0.0
    """The most of it that has differed from the empty scene. What never moved is a part of that scene."""
    support: float = 0.0
    """The share of it that the foreground has backed lately."""
    best_support: float = 0.0


@dataclass(eq=False)
class Track:
    object_id: int
    status: Status
    distractors: Array
    """How surely each cell flowed from something that was seen beside the object. It alone spans the grid."""
    belief: Plane = field(default_factory=Plane.blank)
    slow: Plane = field(default_factory=Plane.blank)
    """A running mean of the belief, carried by the flow."""
    shape: Plane = field(default_factory=Plane.blank)
    """The last belief in which the object looked whole."""
    older: list[Plane] = field(default_factory=lambda: [Plane.blank(0.5)] * 2)
    """The beliefs on `History.older`; a half on frames from before the object was known."""
    appearance: Appearance = field(default_factory=Appearance)
    path: Path = field(default_factory=Path)
    presence: Presence = field(default_factory=Presence)
    prompting: Prompting = field(default_factory=Prompting)
    area: float = 0.0
    usual_area: float = 0.0
    anchor_area: float = 0.0
    """0 for an object that has never been seen."""
    exact: bool = False
    """The anchor is a user's mask."""
    confidence: float = 1.0
    age: int = 0

    @classmethod
    def blank(cls, object_id: int, status: Status, grid: tuple[int, ...]) -> "Track":
        return cls(object_id, status, np.zeros(grid, np.float32))

    @property
    def radius(self) -> float:
        return math.sqrt(self.usual_area / math.pi) + 1

    @property
    def hidden(self) -> int:
        return self.presence.hidden

    @property
    def may_have_gone(self) -> bool:
        """It is hidden, or a tracker that named it at an even pace has stopped."""
        return bool(self.hidden or self.prompting.missed)

    @property
    def stands_out(self) -> bool:
        return self.presence.contrast > STANDS_OUT

    @property
    def settling(self) -> bool:
        return self.status <= Status.SETTLING

    def anchor(self, scene: Scene, belief: Plane, exact: bool = False) -> None:
        """Start its models afresh from a belief that is not empty."""
        path, first = self.path, not self.anchor_area
        self.belief = self.slow = self.shape = belief
        self.area = self.usual_area = self.anchor_area = float(belief.values.sum())
        path.centre = path.shape_centre = path.predicted = _centroid(belief)
        path.start = path.centre if first else path.start
        self.distractors, self.exact = (1 - belief.whole(scene.grid)) * (1.0 if exact else 0.5), exact
        self.appearance = Appearance.of(scene.observation, belief, path.centre, self.radius)
        self.presence.chance, self.presence.hidden, self.presence.returned = 1.0, 0, 0.0
        self.presence.contrast = self._contrast(scene)

    def forget(self) -> None:
        """What was followed lately was not the object."""
        self.belief = self.slow = Plane.blank()
        self.older, self.area = [self.belief] * 2, 0.0
        self.distractors *= 0.5
        self.appearance.revert()
        self.presence.chance, self.presence.hidden = 0.0, self.hidden + 1

    def coast(self, scene: Scene) -> None:
        """Carry what moves to a new frame. An object that has left waits at the edge."""
        path, observation = self.path, scene.observation
        self.slow = self.slow.carried(observation.flow, scene.reach)
        self.distractors = pull(self.distractors, observation.flow, 0, 0) * scene.history.unbroken
        ahead = path.predicted + path.velocity - displacement(observation.camera, path.predicted)
        path.predicted, path.motion = np.clip(ahead, 0, np.array(scene.grid[::-1]) - 1.0), UNKNOWN
        self.age += 1
        self.presence.contrast *= scene.difference is not None

    def take_mask(self, scene: Scene, shares: Array | None, confidence: float, exact: bool) -> None:
        """Take each region's share of a mask as the belief. None says that the object is absent."""
        self.confidence = confidence
        if shares is None or not shares.any():
            return self.forget()
        # An object smaller than a region still needs one.
        belief = Plane.of(shares / min(float(shares.max()) / 0.7, 1))
        area = float(belief.values.sum())
        if self.area and belief.dot(self.belief.whole(scene.grid)) < 0.3 * min(area, self.area):
            self.forget()
        if area < GLIMPSE * min(self.usual_area, self.anchor_area):
            self._update(scene, belief, UNKNOWN)
            self.presence.chance, self.presence.returned = 1.0, 0.0
        else:
            self.anchor(scene, belief, exact)

    def take_prediction(self, scene: Scene, prediction: Prediction | None, belief: Plane) -> None:
        """Take what is left of a prediction after the competition. With none, the object stays hidden."""
        motion = UNKNOWN
        if prediction:
            self.confidence = prediction.quality if belief.peak >= VISIBLE else prediction.absence
            self.presence.chance = prediction.presence
            self._renew_distractors(prediction.window, prediction.refused)
            if prediction.afresh:
                self.older, self.exact = [Plane.blank(0.5)] * 2, False
            elif scene.history.frames and self.age > 1 and not self.hidden:
                motion = prediction.motion
        self._update(scene, belief, motion)

    def keep_to(self, allowed: Array) -> None:
        """Scale the belief by a grid of shares."""
        window = self.belief.window
        self.belief = Plane.of(self.belief.values * allowed[window.crop], window)

    def take_in(self, more: Array) -> None:
        """Add a grid to the belief."""
        self.belief = Plane.of(self.belief.whole(more.shape) + more)
        self.area, self.distractors = float(self.belief.values.sum()), self.distractors * (1 - more)

    def weigh_support(self, foreground: Array, lasting: float) -> None:
        presence, backed = self.presence, self.belief.dot(foreground) / (self.area + 0.5)
        presence.support += max(0.15, 1 / (self.age + 1)) * (backed - presence.support)
        presence.best_support = max(presence.best_support, presence.support * lasting)

    def promote(self, status: Status, object_id: int) -> None:
        self.status, self.object_id = status, object_id

    def note_prompt(self, prompted: bool, others_prompted: bool) -> None:
        self.prompting.advance(prompted, others_prompted)
        self.status = Status.PROMPTED if prompted else self.status

    def note_keyframe(self) -> None:
        self.prompting.since_keyframe = 0

    def mask(self, scene: Scene) -> Array:
        """At the working size."""
        return (self.belief.whole(scene.grid) > min(0.5, 0.9 * self.belief.peak)).ravel()[
            scene.observation.regions
        ]

    def remember(self) -> None:
        self.older = [self.belief, self.older[0]]

    def _update(self, scene: Scene, belief: Plane, motion: Array) -> None:
        """A hidden object's models stay as they are."""
        path, presence = self.path, self.presence
        self.belief, self.area = belief, float(belief.values.sum())
        self.slow = self.slow.towards(belief, SLOW_RATE)
        if belief.peak < VISIBLE:
            presence.hidden += 1
            path.centre, path.velocity = path.predicted, 0.97 * path.velocity
            return
        before, path.centre = path.centre, _centroid(belief)
        step = path.centre - before
        if np.hypot(*motion) > np.hypot(*step) + 2 + 0.25 * self.radius:
            motion = step  # The template matched something else.
        self.usual_area = self.usual_area or self.area
        size, sure = min(self.area / self.usual_area, 1.0), min(self.confidence / DOUBTFUL, 1.0)
        trust, path.motion = size * sure, motion
        if not np.isnan(motion[0]):
            path.travel = path.travel + np.clip(motion, np.minimum(step, 0), np.maximum(step, 0))
            own = motion + displacement(scene.observation.camera, path.centre)
            path.velocity = path.velocity + max(0.3 * trust**2, 1 / self.age) * (own - path.velocity)
        presence.returned, presence.hidden = max(0.96 * presence.returned, math.log1p(presence.hidden)), 0
        presence.contrast += 0.2 * trust * max(self._contrast(scene) - presence.contrast, 0)
        whole = belief.whole(scene.grid)
        rates = np.where(whole > 0.5, np.float32(0.5), np.float32(SLOW_RATE * trust**2))
        self.distractors += rates * (1 - whole - self.distractors)
        if trust >= WHOLE:
            self.shape, path.shape_centre, path.predicted = belief, path.centre, path.centre
        else:
            path.predicted = path.predicted + 0.25 * trust * (path.centre - path.predicted)
        self.usual_area += (0.3 if size == 1 else 0.02 + 0.1 * size) * sure * (self.area - self.usual_area)
        self.appearance.learn(
            scene.observation, belief, path.centre, self.radius, size * self.confidence, self.age
        )

    def _contrast(self, scene: Scene) -> float:
        return self.belief.dot(scene.difference.changed) / self.area if scene.difference else 0.0

    def _renew_distractors(self, window: Window, refused: Array | None) -> None:
        """Marks fade along the flow, so those on a look-alike are renewed whenever it is met."""
        marks = self.distractors[window.crop]
        if refused is not None and marks[refused].mean() > SURE_DISTRACTOR:
            marks[refused] = 1


def _centroid(belief: Plane) -> Array:
    weights, (xs, ys) = belief.values * belief.values, belief.window.places()
    return np.array([weights.sum(0) @ xs, weights.sum(1) @ ys[:, 0]], np.float64) / weights.sum()
