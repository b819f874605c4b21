"""Whether a found object is still there, has come back or has gone.

The networks were taught that an object is somewhere, so they settle for the next best thing once it is not.
A user's prompt vouches for that. Nothing vouches for a found object, so it is held to these rules.
"""

import numpy as np
from scipy.special import expit, logit

from maskshed_stages.core.records import Array
from maskshed_stages.features.history import length
from maskshed_stages.features.motion import displacement
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.window import bounds
from maskshed_stages.segmenter.cues import Scene
from maskshed_stages.segmenter.follow import Claim
from maskshed_stages.segmenter.judge import Verdict
from maskshed_stages.segmenter.subject import DOUBTFUL, VISIBLE, WHOLE, Subject

SCRAP = 0.3
"""Below this share of its size, or this confidence, what is followed is hardly the object."""
MOSTLY = 0.6
"""From this share of its usual size, enough of an object is in view to stand for it."""
RETIRE_AFTER = 45
"""Frames that a found object may be missed for."""
RECOVERY = 3
"""Missed frames that one sighting makes up for. Stray glimpses keep no object alive."""
JUST_LOST = 3
"""Frames for which a piece of foreground in a hidden object's place is taken to be that object."""
FOLLOW_BACK = 0.4
"""With no foreground to lean on, an object is hidden when its confidence is below this on two frames."""
AT_REST = 0.05
"""Cells a frame."""
UNBACKED = 0.1
"""The support of something that has not moved for a while."""


def vetted(claim: Claim, scene: Scene, rivals: Array) -> Claim | None:
    """A found object's claim, unless it would drift, vanish on the spot or come back where it cannot be."""
    subject, window, shares = claim.subject, claim.verdict.window, expit(claim.verdict.logits)
    if subject.hidden:
        return claim if shares.max() < VISIBLE or _may_return(claim, shares, scene, rivals) else None
    if scene.salience is None and max(claim.verdict.confidence, subject.confidence) < FOLLOW_BACK:
        return None
    if shares.sum() < 0.5 * subject.area and _is_undisturbed(subject, scene.seen):
        as_before = logit(window.of(subject.belief).clip(1e-4, 1 - 1e-4))
        return Claim(subject, Verdict(window, as_before, subject.confidence), claim.motion)
    return claim


def _is_undisturbed(subject: Subject, seen: Observation) -> bool:
    """Whether it was plainly in view, and its part of the picture has not changed since."""
    if subject.settling or subject.confidence < DOUBTFUL or subject.area < MOSTLY * subject.usual_area:
        return False
    changed = (length(seen.flow) > AT_REST) | (seen.texture[0] > 0)
    return bool(subject.belief[changed].sum() < 0.1 * subject.area)


def _may_return(claim: Claim, shares: Array, scene: Scene, rivals: Array) -> bool:
    """Near its expected place or, on something that moves, a cell further for each hidden frame.

    It takes what another object holds only if it is both near and sure.
    """
    subject, window, confidence = claim.subject, claim.verdict.window, claim.verdict.confidence
    weights = shares**2 / np.square(shares).sum()
    astray = _astray(subject, np.array([(weights * along).sum() for along in window.places()]))
    if (weights * window.of(rivals)).sum() > 0.5:
        return astray < 0 and confidence > DOUBTFUL
    moves = scene.salience is not None and (weights * window.of(scene.salience)).sum() > 0.5
    return confidence > SCRAP and astray < (subject.hidden if moves else 0)


def _astray(subject: Subject, place: Array) -> float:
    """Cells by which a place lies outside the neighbourhood in which a hidden object is expected."""
    return float(np.hypot(*(place - subject.ghost))) - 1.5 * subject.radius - 2


def just_lost(subjects: list[Subject], piece: Array) -> Subject | None:
    """The found object that a new piece of foreground stands in for, by its place and size."""
    cells = np.argwhere(piece)[:, ::-1]
    for subject in subjects:
        lately = subject.found and 0 < subject.hidden <= JUST_LOST
        if lately and 0.2 < len(cells) / subject.usual_area < 3 and _astray(subject, cells.mean(0)) < 0:
            return subject
    return None


def watch(subject: Subject, seen: Observation, backed: float) -> None:
    """Count the frames on which it is missed, and note when it heads out of the frame or comes back in."""
    sighted = not subject.hidden and subject.confidence > SCRAP
    subject.missed = max(subject.missed - RECOVERY, 0) if sighted else subject.missed + 1
    if _heads_out(subject, seen):
        subject.leaving_area = max(subject.leaving_area, subject.usual_area)
    elif subject.area > 0.5 * subject.leaving_area and backed > SCRAP:
        subject.leaving_area = 0.0


def has_gone(subject: Subject) -> bool:
    """One that headed out has gone when two of three signs agree, or when only a doubtful sliver is left.

    One sign alone may be an object that is half out, that has turned back, or that waits at the edge.
    """
    if not subject.leaving_area:
        return subject.missed > RETIRE_AFTER
    left = subject.area / subject.leaving_area
    signs = left < SCRAP, not _edges(subject).any(), subject.recent_support < UNBACKED
    sliver = left < 0.1 and subject.confidence < DOUBTFUL
    return sum(signs) >= 2 or sliver or subject.missed > RETIRE_AFTER


def _heads_out(subject: Subject, seen: Observation) -> bool:
    """Whether it dwindles at an edge: as a strip along it, or while it moves mainly that way by itself."""
    if subject.area >= WHOLE * subject.usual_area or not (edges := _edges(subject)).any():
        return False
    room = np.r_[subject.centre, np.array(subject.belief.shape[::-1]) - 1 - subject.centre]
    edges &= ~np.roll(edges, 2)  # What spans the frame is on its way out of neither side.
    for step in (subject.velocity, subject.velocity - displacement(seen.camera, subject.centre)):
        edges &= np.r_[-step, step] > 0.5 * np.hypot(*step) + AT_REST
    return bool(edges.any() or room.min() < 2)


def _edges(subject: Subject) -> Array:
    """Whether it touches the left, top, right and bottom of the frame."""
    box = None if subject.hidden else bounds(subject.belief > 0.5 * subject.belief.max())
    if not box:
        return np.zeros(4, bool)
    rows, columns = subject.belief.shape
    return np.array([box[0], box[1], columns - box[2], rows - box[3]]) <= 1
