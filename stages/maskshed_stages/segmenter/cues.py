"""The cues from which the potentials are computed: one plane for each, over an object's window.

Every cue compares the frame with the object's own models or with itself. None gives a colour as such, so
the networks cannot learn what particular things look like.
"""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array
from maskshed_stages.features.history import History, length
from maskshed_stages.features.motion import displacement, fit_motion, motion_field, pull, shift
from maskshed_stages.features.observe import LOOK, TEXTURE, Observation
from maskshed_stages.features.picture import CELL
from maskshed_stages.features.window import Window
from maskshed_stages.segmenter.descriptors import (
    DESCRIPTOR_CUES,
    blank_models,
    descriptor_cues,
    neighbour_cues,
)
from maskshed_stages.segmenter.locate import Sighting
from maskshed_stages.segmenter.matching import match_bank, match_window
from maskshed_stages.segmenter.subject import ANCHOR, Subject

GROUP_SIZES = {
    "inside": 1,
    "texture": TEXTURE + 3,
    "stir": 9,
    "shape": 7,
    "status": 8,
    "motion": 7,
    "colour": 3,
    "previous": 9,
    "older": 12,
    "anchor": 4,
    "running": 4,
    "salience": 1,
    "descriptors": DESCRIPTOR_CUES,
}
GROUPS = {
    name: slice(stop - size, stop)
    for (name, size), stop in zip(GROUP_SIZES.items(), accumulate(GROUP_SIZES.values()), strict=True)
}
CUES = {"fast": GROUPS["descriptors"].start, "accurate": GROUPS["descriptors"].stop}
LIMIT = 3.0
"""Cues are clipped to this size."""
FLOW_NOISE = 0.03
RARE = 2e-4
"""The share that a histogram allows a colour that it has not seen."""


@dataclass(frozen=True)
class Scene:
    """What all objects share on one frame."""

    seen: Observation
    history: History
    salience: Array | None
    """The foreground belief, in a pass that searches."""


def describe(
    subject: Subject, scene: Scene, sighting: Sighting, rivals: Array, fresh: bool = False, banks: bool = True
) -> tuple[Array, Array]:
    """The (cues, height, width) planes, and how far the object seems to have moved.

    For a `fresh` subject, the belief is a guess at this very frame and not the last frame's result.
    """
    seen, window = scene.seen, sighting.window
    count = CUES["fast" if seen.descriptors is None else "accurate"]
    cues = np.zeros((count, window.height, window.width), np.float32)
    group = {name: cues[planes] for name, planes in GROUPS.items()}
    look, flow = window.of(seen.look), window.of(seen.flow)
    carried = (
        window.of(subject.belief)
        if fresh
        else carry(subject.belief, seen.regions, seen.came_from, *_at(window))
    )
    centre = sighting.ghost if subject.hidden else subject.centre + sighting.jump
    xs, ys = window.places()
    places = np.empty_like(flow)
    places[0], places[1] = (
        (xs - np.float32(centre[0])) / subject.radius,
        (ys - np.float32(centre[1])) / subject.radius,
    )
    jumped = motion_field(shift(*-sighting.jump), *_at(window))

    group["inside"][:] = 1
    group["texture"][:TEXTURE] = seen.texture[(..., *window.crop)]
    group["texture"][TEXTURE:] = 3 * look[:3] - 4 * look[4:7]
    _stir(group["stir"], scene, window, flow)
    _shape(group["shape"], subject, sighting, carried, jumped, places, rivals)
    group["status"][:] = np.array(_status(subject, fresh))[:, None, None]
    own, around = _motion(group["motion"], seen, window, flow, carried, rivals)
    _colour(group["colour"], subject, window.of(seen.colour_bin), window.of(rivals))
    if not fresh:
        _recall(group["previous"], group["older"], subject, scene, window, flow, jumped, around)
    if banks:
        for name, model in zip(("anchor", "running"), subject.banks, strict=True):
            out = group[name].reshape(2, 2, -1)
            for side in range(2):
                match_bank(look.reshape(LOOK, -1), places.reshape(2, -1), model[side], out[side])
            _log_distances(group[name])
    if scene.salience is not None and (subject.settling or fresh):
        group["salience"][0] = 4 * window.of(scene.salience) - 2
    if seen.descriptors is not None:
        stirred = np.clip(group["stir"][4], 0, 1) * np.clip(group["stir"][3], 0, 1)
        remembered = subject.moments if subject.moments.size else blank_models()[1]
        flat = descriptor_cues(group["descriptors"][:8], seen, window, [carried, stirred], remembered)
        if banks:
            neighbour_cues(group["descriptors"][8:], flat, places, subject.samples)

    by_flow = -displacement(own, centre)
    agree = np.abs(by_flow - sighting.jump).max() < 1.5 + 0.15 * subject.radius
    return np.clip(cues, -LIMIT, LIMIT, out=cues), by_flow if agree or fresh else sighting.jump


def _at(window: Window) -> tuple[int, int, int, int]:
    return window.top, window.left, window.height, window.width


@kernel
def carry(
    belief: Array, regions: Array, came_from: Array, top: int, left: int, height: int, width: int
) -> Array:
    """Over a crop, each region's mean of the last belief at the pixels that it flowed from."""
    rows, columns = belief.shape
    sums, flat = np.zeros((rows * columns, 2), np.float32), belief.reshape(-1)
    start, stop = max(left - 1, 0) * CELL, min(left + width + 1, columns) * CELL
    for y in range(max(top - 1, 0) * CELL, min(top + height + 1, rows) * CELL):
        targets, sources = regions[y, start:stop], came_from[y, start:stop]
        for x in range(len(targets)):
            sums[targets[x], 0] += flat[sources[x]]
            sums[targets[x], 1] += 1
    carried = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            total, count = sums[(top + y) * columns + left + x]
            middle = came_from[(top + y) * CELL + CELL // 2, (left + x) * CELL + CELL // 2]
            carried[y, x] = total / count if count else flat[middle]
    return carried


def _squash(field: Array, out: Array) -> None:
    """A displacement's direction and log length, as x, y and length."""
    size = length(field)
    np.log(1 + size / np.float32(2 * FLOW_NOISE), out=out[2])
    out[2] *= 0.6
    out[:2] = field * (out[2] / (size + np.float32(1e-6)))


def _stir(out: Array, scene: Scene, window: Window, flow: Array) -> None:
    """Motion against the camera's, over several spans of time, and the distance from the frame's edge."""
    history = scene.history
    stir = window.of(history.stir)
    _squash(stir[:2], out[:3])
    typical, most = (np.float32(value + FLOW_NOISE) for value in _levels(history.stir[2]))
    out[3] = 0.7 * np.log((stir[2] + FLOW_NOISE) / typical)
    out[4] = np.log((stir[2] + FLOW_NOISE) / most) + 1
    out[5] = 2 * stir[3]
    drift = window.of(history.trails[1]) - motion_field(history.cameras[1], *_at(window))
    out[6] = 0.7 * np.log(0.25 + length(drift))
    out[7] = np.log(length(flow - motion_field(scene.seen.camera, *_at(window))) + FLOW_NOISE) / 2 + 1
    xs, ys = window.places()
    rows, columns = history.stir.shape[1:]
    out[8] = np.log(1 + np.minimum(np.minimum(xs, columns - 1 - xs), np.minimum(ys, rows - 1 - ys))) - 2


def _levels(plane: Array) -> tuple[float, float]:
    """The median and the 99th percentile."""
    values = np.sort(plane[::2, ::2], axis=None)
    return values[len(values) // 2], values[len(values) * 99 // 100]


def _shape(
    out: Array,
    subject: Subject,
    sighting: Sighting,
    carried: Array,
    jumped: Array,
    places: Array,
    rivals: Array,
) -> None:
    window = sighting.window
    to_shape = motion_field(shift(*(subject.shape_centre - sighting.ghost)), *_at(window))
    out[0] = carried
    out[1] = window.of(subject.slow)
    out[2] = pull(subject.belief, jumped, window.top, window.left)
    out[3] = pull(subject.shape, to_shape, window.top, window.left)
    out[4] = window.of(rivals)
    out[5] = window.of(subject.foreign)
    out[:6] *= 2.5
    out[6] = np.log(length(places) + 0.3)


def _status(subject: Subject, fresh: bool) -> list[float]:
    return [
        math.log(subject.radius) - 2,
        math.log((subject.usual_area + 1) / (subject.anchor_area + 1)),
        math.log((subject.area + 1) / (subject.usual_area + 1)),
        math.log(1 + min(subject.hidden, 16)),
        -2.0 if fresh else 2 * subject.confidence - 1,
        float(subject.exact),
        float(subject.settling),
        2 * subject.support * subject.settling,
    ]


def _motion(
    out: Array, seen: Observation, window: Window, flow: Array, carried: Array, rivals: Array
) -> tuple[Array, Array]:
    """Residuals against the affine motions of the object and of its surroundings, which are returned."""
    own, _ = fit_motion(seen.flow, carried * carried, window.top, window.left)
    free = np.maximum(1 - carried - window.of(rivals), 0)
    around, spread = fit_motion(seen.flow, free * free, window.top, window.left)
    own_field, around_field = motion_field(own, *_at(window)), motion_field(around, *_at(window))
    _squash(flow - around_field, out[:3])
    out[3], out[4] = length(flow - own_field), length(own_field - around_field)
    out[5], out[6] = spread, length(flow)
    np.log(out[3:] + FLOW_NOISE, out=out[3:])
    out[3:] = out[3:] * 0.6 + 1
    return own, around


def _colour(out: Array, subject: Subject, bins: Array, rivals: Array) -> None:
    """Log likelihood ratios against the surroundings, by both models, and against the rivals nearby."""
    for model, (inside, beside) in enumerate(subject.colours):
        out[model] = 0.5 * np.log((inside + RARE) / (beside + RARE))[bins]
    if (crowd := float(rivals.sum())) > 1:
        theirs = np.bincount(bins.ravel(), rivals.ravel() / crowd, subject.colours.shape[-1])
        out[2] = 0.5 * np.log((subject.colours[ANCHOR, 0] + RARE) / (theirs + RARE))[bins]


def _recall(
    previous: Array,
    older: Array,
    subject: Subject,
    scene: Scene,
    window: Window,
    flow: Array,
    jumped: Array,
    around: Array,
) -> None:
    """Matches with remembered frames, near the places that each kind of motion points to."""
    history = scene.history
    last = history.previous, subject.belief
    searches = [(*last, flow, 3), (*last, jumped, 2), (*last, motion_field(around, *_at(window)), 1)]
    for slot in range(2):
        memory = history.older[slot], subject.older[slot]
        searches.append((*memory, window.of(history.trails[slot]), 3))
        searches.append((*memory, motion_field(history.cameras[slot], *_at(window)), 2))
    outs = [block[start : start + 3] for block in (previous, older) for start in range(0, len(block), 3)]
    for (look, belief, field, radius), out in zip(searches, outs, strict=True):
        match_window(scene.seen.look, look, belief, field, window.top, window.left, radius, out)
        _log_distances(out[:2])
        out[2] *= 2.5


def _log_distances(planes: Array) -> None:
    np.log(planes, out=planes)
    planes *= 0.6
    planes += 1
