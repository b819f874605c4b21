"""Objects that no prompt names.

One more track, the foreground, spans the whole frame and has a network of its own. A piece of it that no
track explains becomes a candidate, which is followed like any object, and reported once it has lasted.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.special import expit

from maskshed_stages.core.evidence import Discovery
from maskshed_stages.core.records import Array, Search
from maskshed_stages.features.motion import displacement
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.window import Plane
from maskshed_stages.segmenter.prediction import Prediction
from maskshed_stages.segmenter.scene import Scene
from maskshed_stages.segmenter.track import DOUBTFUL, Status, Track
from maskshed_stages.tracking.rules import Rules

LEAST_CELLS = 6.0
"""The smallest object that is found, unless the search says otherwise."""
MOST_OBJECTS = 32
LEAST_SUPPORT, FIRM_SUPPORT = 0.55, 0.7
"""Shares of a candidate that the foreground backs."""
LEAST_CONFIDENCE = 0.62, 0.5
"""What a candidate needs to be confirmed at the earliest, and from when it would have settled."""
MOSTLY = 0.6
"""From this share of its usual size, enough of an object is in view to stand for it."""
LEAST_TRAVEL, LARGE_SHARE = 1.5, 0.04
"""A candidate that fills less of the frame must cross this many cells. A burnt-in clock never does."""
LEAST_GAIN, FAST = 0.5, 1.5
"""A log ratio of warp errors, which noise and pans keep below 0.25, and a speed in cells a frame."""
LEAST_PART = 0.6
"""Of a settling object's largest part, what another must weigh to stay with it."""
LEAST_CHANGE = 0.3
"""The share of a region that must differ from the empty scene, to be given to a track."""
JUST_LOST = 0.3
"""A new piece on this much of a hidden track's slow belief is that track's object."""
OTHER_MOTION = 0.4
"""Cells a frame by which a piece must move against an object that it touches, to be one of its own."""


class Finder:
    def __init__(self, search: Search, observation: Observation, rules: Rules) -> None:
        grid, self._rules = observation.grid, rules
        self.allowed, self._least_cells = np.ones(grid, np.float32), LEAST_CELLS
        if search.ignore is not None:
            ignored = cv2.resize(search.ignore.astype(np.float32), grid[::-1], interpolation=cv2.INTER_AREA)
            self.allowed[ignored > 0] = 0
        if search.min_area is not None:
            self._least_cells = max(
                search.min_area * self.allowed.size / np.prod(observation.frame_shape), 1.0
            )

    def weigh(self, track: Track, foreground: Array) -> None:
        """Hold a found object to the search, and note how far the foreground backs it."""
        track.keep_to(
            self.allowed * _main_parts(track.belief, foreground.shape) if track.settling else self.allowed
        )
        track.weigh_support(foreground, min((track.age + 1) / self._rules.frames(Rules.settle_s), 1))

    def has_failed(self, candidate: Track) -> bool:
        weak = candidate.presence.support < LEAST_SUPPORT or candidate.area < 0.7 * self._least_cells
        trial_s = Rules.settle_s if candidate.confidence < LEAST_CONFIDENCE[1] else Rules.trial_s
        return bool(candidate.hidden) or weak or candidate.age > self._rules.frames(trial_s)

    def is_due(self, track: Track, scene: Scene) -> bool:
        """Whether a candidate is now to be confirmed, or a settling track to settle."""
        earliest, settled = self._rules.frames(Rules.confirm_s), self._rules.frames(Rules.settle_s)
        in_view = track.belief.peak > 0.5 and track.area >= MOSTLY * track.usual_area
        if not (track.settling and track.age >= earliest and in_view):
            return False
        if track.status is Status.SETTLING:
            return track.age >= settled and track.presence.support > LEAST_SUPPORT
        sure = track.confidence > np.interp(track.age, (earliest, settled), LEAST_CONFIDENCE)
        # Thin things never earn confidence, so for them it is enough to have travelled their own width.
        lasted = (
            track.age >= 2 * earliest and track.presence.support > FIRM_SUPPORT and track.confidence > 0.3
        )
        travelled = lasted and np.hypot(*track.path.travel) > 2 * track.radius
        # Against a scene that is well known, neither confidence nor travel tells as much as the difference.
        learnt = scene.difference is not None and scene.difference.is_learnt
        plain = learnt and min(track.presence.support, track.presence.contrast) > FIRM_SUPPORT
        is_real = _is_no_overlay(track, scene) or (plain and sure and track.age >= settled)
        return bool((sure or travelled or plain) and is_real) and _moves_itself(track, scene)

    def advance(self, track: Track, scene: Scene, object_id: int) -> Discovery:
        """Confirm or settle a track that is due. Either hands it to the backward pass."""
        settled = track.age >= self._rules.frames(Rules.settle_s)
        track.anchor(scene, track.belief)
        track.promote(Status.DISCOVERED if settled else Status.SETTLING, object_id)
        reach = min(track.age, self._rules.frames(Rules.trial_s)) + self._rules.frames(Rules.look_back_s)
        return Discovery(object_id, track.mask(scene), track.confidence, reach)

    def explain(self, tracks: Sequence[Track], scene: Scene, foreground: Array) -> list[Track]:
        """Share out the foreground that no track holds. Returns a candidate for each piece that is new.

        The rest are fringes and limbs of known objects. Where the empty scene bears them out, each goes to
        the nearest of those, if that was found and not prompted.
        """
        taken, owners, started = np.zeros_like(foreground), np.zeros(scene.grid, np.int32), list[Track]()
        for number, track in enumerate(tracks, 1):
            crop = track.belief.window.crop
            owners[crop][track.belief.values > np.maximum(taken[crop], 0.3)] = number
            taken[crop] += track.belief.values
        new, rest = _unexplained(foreground > 0.5, taken > 0.4, scene.observation.flow, self._least_cells)
        if (
            scene.difference
            and owners.any()
            and (rest := rest & (scene.difference.changed > LEAST_CHANGE)).any()
        ):
            nearest = owners[
                tuple(distance_transform_edt(owners == 0, return_distances=False, return_indices=True))
            ]
            for number in np.unique(nearest[rest]).tolist():
                if tracks[number - 1].status is not Status.PROMPTED:
                    tracks[number - 1].take_in((foreground - taken).clip(0) * (rest & (nearest == number)))
        for piece in new[
            : max(MOST_OBJECTS - sum(track.status is not Status.PROMPTED for track in tracks), 0)
        ]:
            lately = {
                t: t.slow.dot(piece) / piece.sum()
                for t in tracks
                if t.hidden and t.status is not Status.PROMPTED
            }
            if max(lately.values(), default=0) > JUST_LOST:
                max(lately, key=lately.__getitem__).take_mask(
                    scene, foreground * piece, DOUBTFUL, exact=False
                )
                continue
            started.append(Track.blank(0, Status.CANDIDATE, scene.grid))
            started[-1].take_mask(scene, foreground * piece, DOUBTFUL, exact=False)
            started[-1].weigh_support(foreground, 0)
        return started


def _moves_itself(track: Track, scene: Scene) -> bool:
    """Whether flow explains some of it better than the camera's motion does, or it outruns flow."""
    gains = scene.history.residual[3][track.belief.window.crop][track.belief.values > 0.5]
    return bool(np.percentile(gains, 95) > LEAST_GAIN or np.hypot(*track.path.velocity) > FAST)


def _is_no_overlay(track: Track, scene: Scene) -> bool:
    """Clocks and logos are small and keep their place. So may what the camera follows, but not by the rim."""
    size, path = np.array(scene.grid[::-1]), track.path
    panned = np.hypot(*displacement(scene.history.cameras[1], path.centre)) >= LEAST_TRAVEL
    if panned and (np.abs(path.centre / size - 0.5) < 0.3).all():
        return True
    distance = min(np.hypot(*path.travel), np.hypot(*(path.centre - path.start)))
    return bool(distance >= LEAST_TRAVEL or track.area >= LARGE_SHARE * size.prod())


def doubles(predictions: Sequence[tuple[Track, Prediction]], free: Array) -> list[Track]:
    """The settling tracks that older or prompted ones would take most of."""
    found, elders = [], 1 - free
    for track, prediction in sorted(predictions, key=lambda pair: pair[0].status is not Status.PROMPTED):
        own, theirs = expit(prediction.logits), elders[prediction.window.crop]
        if track.settling and (own * np.minimum(theirs, 1)).sum() > 0.6 * own.sum() + 0.5:
            found.append(track)
        else:
            theirs += own
    return found


def _main_parts(belief: Plane, grid: tuple[int, ...]) -> Array:
    """Leaves out small, detached parts. Those that are real become candidates of their own."""
    whole = belief.whole(grid)
    count, parts = cv2.connectedComponents(
        cv2.dilate((whole > 0.3).view(np.uint8), np.ones((3, 3), np.uint8))
    )
    if count <= 2:
        return np.ones(grid, bool)
    masses = np.bincount(parts.ravel(), whole.ravel())
    return (masses >= LEAST_PART * masses[1:].max())[parts]


def _unexplained(salient: Array, owned: Array, flow: Array, least_cells: float) -> tuple[list[Array], Array]:
    """The pieces of the foreground that are new objects, and the rest that touches known ones."""
    new, rest, square = list[Array](), np.zeros_like(salient), np.ones((3, 3), np.uint8)
    if np.count_nonzero(salient & ~owned) < least_cells:
        return new, rest
    count, blobs = cv2.connectedComponents(cv2.dilate(salient.view(np.uint8), square))
    for blob in range(1, count):
        within = blobs == blob
        whole = piece = within & salient & ~owned
        if (known := within & owned).any():
            piece = cv2.morphologyEx(piece.view(np.uint8), cv2.MORPH_OPEN, square).view(bool)
            if piece.sum() < max(0.3 * known.sum(), 1) or _move_alike(flow, piece, known):
                rest |= whole
                continue
        if piece.sum() >= least_cells:
            new.append(piece)
    return new, rest


def _move_alike(flow: Array, first: Array, second: Array) -> bool:
    return bool(
        np.hypot(*(np.median(flow[:, first], axis=1) - np.median(flow[:, second], axis=1))) < OTHER_MOTION
    )
