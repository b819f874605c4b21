"""Objects that no prompt names.

One more subject, the foreground, spans the whole frame and has a network of its own. A piece of it that no
object explains becomes a candidate, which is followed like any object, and reported once it has lasted.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.special import expit

from maskshed_stages.core.records import Array, Handover, Prompt, Search
from maskshed_stages.features.history import History
from maskshed_stages.features.motion import displacement
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.window import Window
from maskshed_stages.segmenter.cues import Scene, describe
from maskshed_stages.segmenter.follow import Claim
from maskshed_stages.segmenter.judge import Judge, compete
from maskshed_stages.segmenter.locate import Sighting
from maskshed_stages.segmenter.subject import DOUBTFUL, UNKNOWN, Subject
from maskshed_stages.tracking import presence
from maskshed_stages.tracking.presence import MOSTLY, SCRAP

LEAST_CELLS = 6.0
"""The smallest object that is found, unless the search says otherwise."""
MOST_OBJECTS = 32
CONFIRM_AGE = 4
SETTLED_AGE = 16
"""Until this age a found object leans on the foreground. Then it is followed as if it had been prompted."""
LONGEST_TRIAL = 48
"""Frames that a slow candidate has, to show that it travels."""
LEAST_SUPPORT = 0.55
LEAST_CONFIDENCE = 0.62, 0.5
"""What a candidate needs to be confirmed at the first of those ages, and from the second on."""
STEADY_AGE, STEADY_SUPPORT = 8, 0.7
"""What a candidate needs instead, once it has travelled its own width. Thin things never earn confidence."""
LEAST_TRAVEL, LARGE_SHARE = 1.5, 0.04
"""A candidate that fills less of the frame must cross this many cells. A burnt-in clock never does."""
LEAST_GAIN, FAST = 0.5, 1.5
"""A log ratio of warp errors, which noise and pans keep below 0.25, and a speed in cells a frame."""
LEAST_PART = 0.6
"""Of a settling object's largest part, what another must weigh to stay with it."""
LOOK_BACK = 60
"""Frames before it was first noticed through which an object is followed back."""
OTHER_MOTION = 0.4
"""Cells a frame by which a piece must move against an object that it touches, to be one of its own."""


class Finder:
    def __init__(self, search: Search, seen: Observation, foreground: Subject | None) -> None:
        grid = seen.look.shape[1:]
        self.foreground = foreground or Subject.blank(0, grid)
        self._allowed, self._least_cells = np.ones(grid, np.float32), LEAST_CELLS
        if search.ignore is not None:
            ignored = cv2.resize(search.ignore.astype(np.float32), grid[::-1], interpolation=cv2.INTER_AREA)
            self._allowed[ignored > 0] = 0
        if search.min_area is not None:
            self._least_cells = max(search.min_area * self._allowed.size / np.prod(seen.frame_shape), 1.0)

    def salience(self, seen: Observation, history: History, judge: Judge) -> Array:
        """The foreground's belief on a new frame."""
        foreground, window = self.foreground, Window(0, 0, *seen.look.shape[1:])
        nothing = np.zeros_like(self._allowed)
        if history.frames == 0:
            foreground.update(seen, nothing, UNKNOWN)
            return nothing
        foreground.coast(seen, history)
        sighting = Sighting(window, np.zeros(2), foreground.ghost)
        cues, motion = describe(foreground, Scene(seen, history, None), sighting, nothing, banks=False)
        verdict = judge("find", cues, window, foreground)
        foreground.confidence = verdict.confidence
        foreground.update(seen, compete([verdict], self._allowed)[0], motion)
        return foreground.belief

    def survivors(self, subjects: list[Subject], seen: Observation) -> list[Subject]:
        """Without the candidates that the foreground does not back, and the found objects that have gone."""
        for subject in subjects:
            if subject.found:
                subject.belief = subject.belief * self._allowed
                if subject.settling:
                    subject.belief = _main_parts(subject.belief)
                if 0 < subject.area < SCRAP * subject.anchor_area and subject.confidence < SCRAP:
                    subject.forget()
                presence.watch(subject, seen, self._weigh_support(subject))
        return [subject for subject in subjects if not (subject.found and self._is_over(subject))]

    def candidates(self, subjects: list[Subject], seen: Observation) -> list[Subject]:
        """Start a candidate on each new piece of foreground, unless it is an object that was just lost."""
        salience, started = self.foreground.belief, list[Subject]()
        taken = sum((subject.belief for subject in subjects), 0 * salience)
        for piece in _unexplained(salience > 0.5, taken > 0.4, seen.flow, self._least_cells):
            if lost := presence.just_lost(subjects, piece):
                lost.anchor(seen, salience * piece)
                lost.older[:], lost.confidence = 0.5, DOUBTFUL
                continue
            candidate = Subject.blank(0, salience.shape)
            candidate.anchor(seen, salience * piece)
            candidate.found, candidate.settling, candidate.confidence = True, True, DOUBTFUL
            candidate.origin = candidate.centre
            self._weigh_support(candidate)
            started.append(candidate)
            if len(started) == MOST_OBJECTS:
                break
        return started[: MOST_OBJECTS - sum(subject.found for subject in subjects)]

    def _weigh_support(self, subject: Subject) -> float:
        """Returns the share of it that the foreground backs on this frame."""
        backed = float((subject.belief * self.foreground.belief).sum()) / (subject.area + 0.5)
        subject.recent_support += max(0.15, 1 / (subject.age + 1)) * (backed - subject.recent_support)
        lasting = min((subject.age + 1) / SETTLED_AGE, 1)
        subject.support = max(subject.support, subject.recent_support * lasting)
        return backed

    def _is_over(self, subject: Subject) -> bool:
        if subject.object_id:
            return presence.has_gone(subject)
        weak = subject.recent_support < LEAST_SUPPORT or subject.area < 0.7 * self._least_cells
        patience = SETTLED_AGE if subject.confidence < LEAST_CONFIDENCE[1] else LONGEST_TRIAL
        return bool(subject.hidden) or weak or subject.age > patience


def is_due(subject: Subject, history: History) -> bool:
    """Whether a found object is now to be confirmed, or to settle. Either hands it to the backward pass."""
    in_view = subject.belief.max() > 0.5 and subject.area >= MOSTLY * subject.usual_area
    if not (subject.settling and subject.age >= CONFIRM_AGE and in_view):
        return False
    if subject.object_id:
        return subject.age >= SETTLED_AGE and subject.recent_support > LEAST_SUPPORT
    needed = np.interp(subject.age, (CONFIRM_AGE, SETTLED_AGE), LEAST_CONFIDENCE)
    return (
        (bool(subject.confidence > needed) or _travels_steadily(subject))
        and _is_no_overlay(subject, history)
        and _moves_itself(subject, history)
    )


def _travels_steadily(subject: Subject) -> bool:
    lasted = subject.age >= STEADY_AGE and subject.recent_support > STEADY_SUPPORT
    return bool(lasted and subject.confidence > SCRAP and np.hypot(*subject.travel) > 2 * subject.radius)


def _moves_itself(subject: Subject, history: History) -> bool:
    """Whether flow explains some of it better than the camera's motion does, or it outruns flow."""
    gain = np.percentile(history.stir[3][subject.belief > 0.5], 95)
    return bool(gain > LEAST_GAIN or np.hypot(*subject.velocity) > FAST)


def _is_no_overlay(subject: Subject, history: History) -> bool:
    """Clocks and logos are small and keep their place. So may what the camera follows, but not by the rim."""
    grid = np.array(subject.belief.shape[::-1])
    panned = np.hypot(*displacement(history.cameras[1], subject.centre)) >= LEAST_TRAVEL
    if panned and (np.abs(subject.centre / grid - 0.5) < 0.3).all():
        return True
    distance = min(np.hypot(*subject.travel), np.hypot(*(subject.centre - subject.origin)))
    return bool(distance >= LEAST_TRAVEL or subject.area >= LARGE_SHARE * subject.belief.size)


def hand_over(subject: Subject, seen: Observation) -> Handover:
    subject.anchor(seen, subject.belief)
    subject.settling = subject.age < SETTLED_AGE
    guess = Prompt(subject.object_id, subject.belief.ravel()[seen.regions] > 0.5, estimated=True)
    return Handover(guess, min(subject.age, LONGEST_TRIAL) + LOOK_BACK)


def doubles(claims: list[Claim], free: Array) -> list[Subject]:
    """The settling objects that older or prompted ones claim most of."""
    found, elders = [], 1 - free
    for claim in sorted(claims, key=lambda claim: claim.subject.found):
        own, theirs = expit(claim.verdict.logits), elders[claim.verdict.window.crop]
        if claim.subject.settling and (own * np.minimum(theirs, 1)).sum() > 0.6 * own.sum() + 0.5:
            found.append(claim.subject)
        else:
            theirs += own
    return found


def _main_parts(belief: Array) -> Array:
    """Without small, detached parts. Those that are real become candidates of their own."""
    count, parts = cv2.connectedComponents(
        cv2.dilate((belief > 0.3).view(np.uint8), np.ones((3, 3), np.uint8))
    )
    if count <= 2:
        return belief
    masses = np.bincount(parts.ravel(), belief.ravel())
    return belief * (masses >= LEAST_PART * masses[1:].max())[parts]


def _unexplained(salient: Array, owned: Array, flow: Array, least_cells: float) -> Iterator[Array]:
    """The pieces of the foreground that are new objects."""
    if np.count_nonzero(salient & ~owned) < least_cells:
        return
    square = np.ones((3, 3), np.uint8)
    count, blobs = cv2.connectedComponents(cv2.dilate(salient.view(np.uint8), square))
    for blob in range(1, count):
        within = blobs == blob
        piece, known = within & salient & ~owned, within & owned
        if known.any():
            # A fringe or a limb of a known object is left for that object to take.
            piece = cv2.morphologyEx(piece.view(np.uint8), cv2.MORPH_OPEN, square).view(bool)
            if piece.sum() < max(0.3 * known.sum(), 1):
                continue
            against = np.median(flow[:, piece], axis=1) - np.median(flow[:, known], axis=1)
            if np.hypot(*against) < OTHER_MOTION:
                continue
        if piece.sum() >= least_cells:
            yield piece
