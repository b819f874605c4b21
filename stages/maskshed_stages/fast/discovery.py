"""Objects that no prompt names.

One more subject, the foreground, spans the whole frame and has a network of its own. A piece of it that no
object explains becomes a candidate, which is followed like any object, and reported once it has lasted.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.special import expit

from maskshed_stages.fast.cues import Scene, describe
from maskshed_stages.fast.judge import Judge, Verdict, compete
from maskshed_stages.fast.locate import Sighting
from maskshed_stages.fast.observe import Observation
from maskshed_stages.fast.subject import Subject
from maskshed_stages.fast.window import Window
from maskshed_stages.records import Array

LEAST_CELLS = 6.0
"""The smallest object that is found, unless the search says otherwise."""
MOST_OBJECTS = 32
CONFIRM_AGE = 4
SETTLED_AGE = 16
"""A found object's anchor is renewed up to this age, as its first masks are its worst."""
MILESTONES = (CONFIRM_AGE, SETTLED_AGE)
LEAST_SUPPORT = 0.55
RETIRE_AFTER = 45
"""Frames that a found object may stay hidden."""
LOOK_BACK = 60
"""Frames before it was first noticed through which an object is followed back."""
OTHER_MOTION = 0.4
"""Cells a frame by which a piece must move against the object that it touches, to be an object of its own."""


def follow_foreground(foreground: Subject, scene: Scene, judge: Judge, allowed: Array) -> None:
    window, nothing = Window(0, 0, *allowed.shape), np.zeros_like(allowed)
    foreground.coast(scene.seen, scene.history)
    cues, motion = describe(
        foreground, scene, Sighting(window, np.zeros(2), foreground.ghost), nothing, banks=False
    )
    verdict = judge("find", cues, window, foreground)
    foreground.confidence = verdict.confidence
    foreground.update(scene.seen, compete([verdict], allowed)[0], motion)


def unexplained(salience: Array, taken: Array, seen: Observation, least_cells: float) -> Iterator[Array]:
    """Beliefs for the pieces of the foreground that are new objects."""
    square = np.ones((3, 3), np.uint8)
    salient, owned = salience > 0.5, taken > 0.4
    if np.count_nonzero(salient & ~owned) < least_cells:
        return
    count, blobs = cv2.connectedComponents(cv2.dilate(salient.view(np.uint8), square))
    for blob in range(1, count):
        within = blobs == blob
        piece, known = within & salient & ~owned, within & owned
        if known.any():
            # A fringe or a limb of a known object is left for that object to take.
            piece = cv2.morphologyEx(piece.view(np.uint8), cv2.MORPH_OPEN, square).view(bool)
            if piece.sum() < max(0.3 * known.sum(), 1):
                continue
            against = np.median(seen.flow[:, piece], axis=1) - np.median(seen.flow[:, known], axis=1)
            if np.hypot(*against) < OTHER_MOTION:
                continue
        if piece.sum() >= least_cells:
            yield salience * piece


def weigh_support(subject: Subject, salience: Array) -> None:
    backed = float((subject.belief * salience).sum()) / (subject.area + 0.5)
    subject.recent_support += max(0.15, 1 / (subject.age + 1)) * (backed - subject.recent_support)
    subject.support = max(subject.support, subject.recent_support * min((subject.age + 1) / SETTLED_AGE, 1))


def is_over(subject: Subject, least_cells: float) -> bool:
    if subject.object_id:
        return subject.hidden > RETIRE_AFTER
    return bool(subject.hidden) or subject.recent_support < LEAST_SUPPORT or subject.area < 0.7 * least_cells


def is_double(verdict: Verdict, elders: Array) -> bool:
    """Whether older objects, with these summed beliefs before competing, claim most of a newer one."""
    own = expit(verdict.logits)
    return bool((own * np.minimum(elders[verdict.window.crop], 1)).sum() > 0.6 * own.sum() + 0.5)
