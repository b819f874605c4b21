"""Bringing one object to a new frame: by the filter alone, by a box or points, or by a mask."""

import copy
from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.records import Array, Prompt
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.regions import region_shares
from maskshed_stages.features.window import Window
from maskshed_stages.segmenter.cues import Scene, describe
from maskshed_stages.segmenter.hints import Hint
from maskshed_stages.segmenter.judge import Judge, Verdict, compete
from maskshed_stages.segmenter.locate import SEEK_BY_ANCHOR, Sighting, locate
from maskshed_stages.segmenter.subject import DOUBTFUL, UNKNOWN, Subject

SEED_ROUNDS = 3
"""A box or a point becomes a belief, from which models are made, which give a better belief, and so on."""
LONG_HIDDEN, LONG_HIDDEN_EVERY = 32, 3
"""An object hidden for so many frames is only sought on every so many."""
GLIMPSE = 0.5
"""A mask of less than this share of an object corrects its belief, but does not replace its models."""
FOREIGN = 0.85
"""A lost object is never found again in regions that were this surely seen beside it."""
SURER = 0.1
"""How much more confident the filter must be of another place, to leave what it has followed."""


@dataclass(frozen=True)
class Claim:
    """What an object would take of a frame, before it competes with the others."""

    subject: Subject
    verdict: Verdict
    motion: Array


def track(subject: Subject, scene: Scene, rivals: Array, judge: Judge) -> Claim | None:
    """Judge the object where it is expected. If that is doubtful, judge the likeliest other place too."""

    def claim(view: Subject, shunned: Array) -> Claim:
        sighting = locate(view, scene.seen, scene.history, shunned, [])
        cues, motion = describe(view, scene, sighting, rivals)
        return Claim(subject, judge("track", cues, sighting.window, view), motion)

    if not subject.anchor_area or (subject.hidden >= LONG_HIDDEN and subject.hidden % LONG_HIDDEN_EVERY):
        return None
    here = claim(subject, rivals)
    if subject.hidden and _is_known_as_other(here):
        return None
    if here.verdict.confidence < DOUBTFUL and not (subject.hidden or subject.found or subject.age % 3):
        lost = copy.deepcopy(subject)
        lost.forget()
        lost.hidden = SEEK_BY_ANCHOR
        there = claim(lost, rivals + subject.belief)
        surer = there.verdict.confidence > here.verdict.confidence + SURER
        if surer and there.verdict.logits.max() > 0 and not _is_known_as_other(there):
            subject.forget()
            return there
    return here


def _is_known_as_other(claim: Claim) -> bool:
    """Whether a claim is on a look-alike. If so its marks are renewed, as they fade along the flow."""
    marks, claimed = claim.subject.foreign[claim.verdict.window.crop], claim.verdict.logits > 0
    known = bool(claimed.any() and marks[claimed].mean() > FOREIGN)
    marks[claimed & known] = 1
    return known


def take_hint(subject: Subject, scene: Scene, rivals: Array, judge: Judge, hint: Hint) -> Claim | None:
    """Correct a subject that is about where the hint says. Start any other afresh from the hint alone."""
    seen, grid = scene.seen, subject.belief.shape

    def claim(sighting: Sighting, fresh: bool) -> Claim:
        (cues, motion), window = describe(subject, scene, sighting, rivals, fresh), sighting.window
        verdict = judge("seed", np.concatenate([cues, hint.cues(seen, window)]), window, subject)
        hint.impose(verdict.logits, window)
        return Claim(subject, verdict, motion)

    if subject.area and not subject.hidden:
        guess = hint.guess(grid) if hint.box else subject.belief
        if (guess * subject.belief).sum() > 0.1 * min(subject.area, guess.sum()):
            return claim(locate(subject, seen, scene.history, rivals, hint.boxes), fresh=False)
    if not hint.boxes:
        return None
    window = Window.around(hint.boxes, 5, grid) if hint.box else Window(0, 0, *grid)
    belief = guess = hint.guess(grid)
    subject.older[:] = 0.5
    for _ in range(SEED_ROUNDS):
        subject.anchor(seen, belief)
        result = claim(Sighting(window, np.zeros(2), subject.centre), fresh=True)
        belief = compete([result.verdict], np.ones(grid, np.float32))[0]
        if belief.max() < 0.5:  # The user says that something is there.
            return Claim(subject, Verdict(window, 8 * window.of(guess) - 4, 0.0), result.motion)
    return result


def take_mask(subject: Subject, seen: Observation, prompt: Prompt) -> None:
    """Take a mask as the belief. An absent object has none."""
    subject.confidence = 0.75 if prompt.estimated else 1.0
    belief = None if prompt.mask is None else region_shares(seen.regions, prompt.mask)
    if belief is None or not belief.any():
        subject.forget()
        return
    belief /= min(float(belief.max()) / 0.7, 1)  # An object smaller than a region still needs one.
    if subject.area and (belief * subject.belief).sum() < 0.3 * min(belief.sum(), subject.area):
        subject.forget()
    if belief.sum() < GLIMPSE * min(subject.usual_area, subject.anchor_area):
        subject.update(seen, belief, UNKNOWN)
    else:
        subject.anchor(seen, belief, exact=not prompt.estimated)
