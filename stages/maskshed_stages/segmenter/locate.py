"""Where to look for an object on a new frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.records import Array, Box
from maskshed_stages.features.history import History
from maskshed_stages.features.motion import displacement, pull
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.window import Window, bounds, moved
from maskshed_stages.segmenter.matching import match_template, sample_bank
from maskshed_stages.segmenter.subject import ANCHOR, RUNNING, Subject

TEMPLATE_SIZE = 40
JUMP_REACH = 16
"""Cells around its expected place in which an object is sought, as flow loses small, fast things."""
JUMP_COST = 0.004
FAINT = 0.15
SEEK_BY_ANCHOR = 5
"""A hidden object is sought where it coasts to, by its running model, where it coasts to, by its anchor, and
so on in turn. This is one count of hidden frames on which it is the anchor's turn."""


@dataclass(frozen=True)
class Sighting:
    window: Window
    jump: Array
    """The whole cells by which the last belief seems to have moved."""
    ghost: Array
    """Where the last whole shape would have its centre."""


def locate(
    subject: Subject, seen: Observation, history: History, rivals: Array, extra: list[Box]
) -> Sighting:
    """A window over every likely place of the object, and the `extra` boxes."""
    boxes, jump, ghost = list(extra), np.zeros(2), subject.ghost
    if not subject.hidden:
        jump = _jump(subject, seen, history)
        last, carried = (
            bounds(subject.belief > FAINT),
            bounds(pull(subject.belief, seen.flow, 0, 0) > 2 * FAINT),
        )
        boxes += [box for box in (last and moved(last, jump), carried) if box]
    elif subject.hidden > 2 and subject.hidden % 2:
        ghost = _search(
            subject, seen, rivals, ANCHOR if subject.hidden % 4 == SEEK_BY_ANCHOR % 4 else RUNNING
        )
    whole = bounds(subject.shape > 0.5 * subject.shape.max())
    if whole:
        boxes.append(moved(whole, ghost - subject.shape_centre))
    margin = 2.5 + 0.1 * subject.radius + min(subject.hidden, 4)
    return Sighting(Window.around(boxes, margin, subject.belief.shape), jump, ghost)


def _jump(subject: Subject, seen: Observation, history: History) -> Array:
    centre = np.round(subject.centre)
    template = sample_bank(history.previous, subject.belief**2, centre, 1.0, TEMPLATE_SIZE, 0.5)
    x, y = subject.centre + subject.velocity - displacement(seen.camera, subject.centre)
    window = Window.around([(x, y, x, y)], JUMP_REACH, subject.belief.shape)
    costs = match_template(seen.look, template, 1.0, window.top, window.left, window.height, window.width)
    xs, ys = window.places()
    return _least(costs + JUMP_COST * np.hypot(xs - np.float32(x), ys - np.float32(y)), window) - centre


def _search(subject: Subject, seen: Observation, rivals: Array, model: int) -> Array:
    """The place in the whole frame that is most like one model of the object, and not taken by another."""
    window = Window(0, 0, *subject.belief.shape)
    template = np.ascontiguousarray(subject.banks[model, 0, ::2])
    costs = match_template(seen.look, template, subject.radius, 0, 0, window.height, window.width)
    inside, beside = subject.colours[model][:, seen.colour_bin]
    side = int(subject.radius) | 1
    unlike = cv2.blur(
        rivals + 0.4 * subject.foreign + (beside + 1e-4) / (inside + beside + 2e-4), (side, side)
    )
    return _least(costs + 0.5 * unlike, window)


def _least(costs: Array, window: Window) -> Array:
    x, y = cv2.minMaxLoc(costs)[2]
    return np.array([window.left + x, window.top + y], np.float64)
