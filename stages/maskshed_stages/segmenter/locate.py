"""Where to look for an object on a new frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.records import Array, Box
from maskshed_stages.features.motion import displacement
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.window import Plane, Window, moved
from maskshed_stages.segmenter.appearance import ANCHOR, RUNNING
from maskshed_stages.segmenter.matching import match_template, sample_bank
from maskshed_stages.segmenter.scene import Scene
from maskshed_stages.segmenter.track import Status, Track

TEMPLATE_SIZE = 40
JUMP_REACH = 16
"""Cells around its expected place in which an object is sought, as flow loses small, fast things."""
JUMP_COST = 0.004
FAINT = 0.15


@dataclass(frozen=True)
class Location:
    window: Window
    jump: Array
    """The whole cells by which the last belief seems to have moved."""
    centre: Array
    """Where the last whole shape would have its centre."""


def locate(track: Track, scene: Scene, carried: Plane, rivals: Array, extra: list[Box]) -> Location:
    """A window over every likely place of the object, and the `extra` boxes.

    A hidden object is sought where it coasts to. If it was prompted, it is sought in the whole frame on every
    second frame, by its running appearance and by its anchor in turn.
    """
    boxes, jump, centre = list(extra), np.zeros(2), track.path.predicted
    if not track.hidden:
        jump, last = _jump(track, scene), track.belief.box(FAINT)
        boxes += [box for box in (last and moved(last, jump), carried.box(2 * FAINT)) if box]
    elif track.status is Status.PROMPTED and track.hidden > 2 and track.hidden % 2:
        centre = _search(track, scene.observation, rivals, ANCHOR if track.hidden % 4 == 1 else RUNNING)
    if whole := track.shape.box(0.5 * track.shape.peak):
        boxes.append(moved(whole, centre - track.path.shape_centre))
    margin = 2.5 + 0.1 * track.radius + min(track.hidden, 4)
    return Location(Window.around(boxes, margin, scene.grid), jump, centre)


def _jump(track: Track, scene: Scene) -> Array:
    path, observation = track.path, scene.observation
    centre, weights = np.round(path.centre), track.belief.whole(scene.grid) ** 2
    template = sample_bank(scene.history.previous, weights, centre, 1.0, TEMPLATE_SIZE, 0.5)
    x, y = path.centre + path.velocity - displacement(observation.camera, path.centre)
    window = Window.around([(x, y, x, y)], JUMP_REACH, scene.grid)
    costs, (xs, ys) = match_template(observation.look, template, 1.0, *window.extent), window.places()
    return _least(costs + JUMP_COST * np.hypot(xs - np.float32(x), ys - np.float32(y)), window) - centre


def _search(track: Track, observation: Observation, rivals: Array, model: int) -> Array:
    """The place in the whole frame that is most like one model of the object, and not taken by another."""
    window = Window(0, 0, *observation.grid)
    template = np.ascontiguousarray(track.appearance.banks[model, 0, ::2])
    costs = match_template(observation.look, template, track.radius, *window.extent)
    inside, beside = track.appearance.colours[model][:, observation.colour_bin]
    side = int(track.radius) | 1
    unlike = rivals + 0.4 * track.distractors + (beside + 1e-4) / (inside + beside + 2e-4)
    return _least(costs + 0.5 * cv2.blur(unlike, (side, side)), window)


def _least(costs: Array, window: Window) -> Array:
    x, y = cv2.minMaxLoc(costs)[2]
    return np.array([window.left + x, window.top + y], np.float64)
