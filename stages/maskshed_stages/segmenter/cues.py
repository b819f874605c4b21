"""The cues from which the potentials are computed: one plane for each, over an object's window.

Every cue compares the frame with the object's own models or with itself. None gives a colour as such, so
the networks cannot learn what particular things look like.
"""

import math

import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array
from maskshed_stages.features.history import length
from maskshed_stages.features.motion import displacement, fit_motion, motion_field, shift
from maskshed_stages.features.observe import LOOK, TEXTURE, Observation
from maskshed_stages.features.picture import CELL
from maskshed_stages.features.window import Window
from maskshed_stages.segmenter.appearance import ANCHOR
from maskshed_stages.segmenter.descriptors import blank_models, descriptor_cues, neighbour_cues
from maskshed_stages.segmenter.hints import GridHint
from maskshed_stages.segmenter.layout import LIMIT, PLANES, layout, plane_count
from maskshed_stages.segmenter.locate import Location
from maskshed_stages.segmenter.matching import match_bank, match_window
from maskshed_stages.segmenter.scene import Scene
from maskshed_stages.segmenter.track import Status, Track

FLOW_NOISE = 0.03
RARE = 2e-4
"""The share that a histogram allows a colour that it has not seen."""


def gather_cues(
    names: tuple[str, ...],
    track: Track,
    scene: Scene,
    location: Location,
    rivals: Array,
    hint: GridHint | None,
    fresh: bool,
) -> tuple[Array, Array]:
    """The (cues, height, width) planes of the named groups, and how far the object seems to have moved.

    For a `fresh` track, the belief is a guess at this very frame and not the last frame's result.
    """
    observation, window, slices = scene.observation, location.window, layout(names)
    cues = np.zeros((plane_count(names), window.height, window.width), np.float32)

    def group(name: str) -> Array:
        """What a network does not take is filled in vain, or not at all."""
        return cues[slices[name]] if name in slices else np.zeros((PLANES[name], *cues.shape[1:]), np.float32)

    look, flow, belief = (
        window.of(observation.look),
        window.of(observation.flow),
        track.belief.whole(scene.grid),
    )
    carried = (
        window.of(belief)
        if fresh
        else carry(belief, observation.regions, observation.came_from, *window.extent)
    )
    centre = location.centre if track.hidden else track.path.centre + location.jump
    places, rivals = _offsets(window, centre, track.radius), window.of(rivals)
    jumped, residual = motion_field(shift(*-location.jump), *window.extent), group("residual")
    has_samples = track.anchor_area > 0

    group("inside")[:] = 1
    group("texture")[:TEXTURE] = observation.texture[(..., *window.crop)]
    group("texture")[TEXTURE:] = 3 * look[:3] - 4 * look[4:7]
    _residual(residual, scene, window, flow)
    _shape(group("shape"), track, scene, location, carried, jumped, places, rivals)
    group("status")[:] = np.array(_status(track, fresh))[:, None, None]
    own, around = _motion(group("motion"), observation, window, flow, carried, rivals)
    _colour(group("colour"), track.appearance.colours, window.of(observation.colour_bin), rivals)
    if not fresh:
        _recall(group("previous"), group("older"), track, belief, scene, window, flow, jumped, around)
    for name, model in zip(("anchor", "running"), track.appearance.banks, strict=True) if has_samples else ():
        planes = group(name)
        for side, out in enumerate(planes.reshape(2, 2, -1)):
            match_bank(look.reshape(LOOK, -1), places.reshape(2, -1), model[side], out)
        _log_distances(planes)
    if scene.foreground is not None and (track.settling or fresh):
        group("foreground")[0] = 4 * window.of(scene.foreground) - 2
    if "descriptors" in slices:
        moving, appearance = np.clip(residual[4], 0, 1) * np.clip(residual[3], 0, 1), track.appearance
        remembered = appearance.moments if appearance.moments.size else blank_models()[1]
        flat = descriptor_cues(group("descriptors")[:8], observation, window, [carried, moving], remembered)
        if has_samples:
            neighbour_cues(group("descriptors")[8:], flat, places, appearance.samples)
    if hint:
        hint.fill(group("hint"), observation, window)
    if scene.difference:
        group("background")[:] = scene.difference.cues[(..., *window.crop)]
    if has_samples and not fresh:
        _presence(group("presence"), track, scene, window)

    by_flow = -displacement(own, centre)
    agree = np.abs(by_flow - location.jump).max() < 1.5 + 0.15 * track.radius
    return np.clip(cues, -LIMIT, LIMIT, out=cues), by_flow if agree or fresh else location.jump


def _offsets(window: Window, centre: Array, unit: float) -> Array:
    (xs, ys), offsets = window.places(), np.empty((2, window.height, window.width), np.float32)
    offsets[0], offsets[1] = (xs - np.float32(centre[0])) / unit, (ys - np.float32(centre[1])) / unit
    return offsets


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


def _residual(out: Array, scene: Scene, window: Window, flow: Array) -> None:
    """Motion against the camera's, over several spans of time, and the distance from the frame's edge."""
    history = scene.history
    residual = window.of(history.residual)
    _squash(residual[:2], out[:3])
    typical, most = (np.float32(value + FLOW_NOISE) for value in scene.residual_levels)
    out[3] = 0.7 * np.log((residual[2] + FLOW_NOISE) / typical)
    out[4] = np.log((residual[2] + FLOW_NOISE) / most) + 1
    out[5] = 2 * residual[3]
    drift = window.of(history.trails[1]) - motion_field(history.cameras[1], *window.extent)
    out[6] = 0.7 * np.log(0.25 + length(drift))
    out[7] = (
        np.log(length(flow - motion_field(scene.observation.camera, *window.extent)) + FLOW_NOISE) / 2 + 1
    )
    xs, ys = window.places()
    rows, columns = history.residual.shape[1:]
    out[8] = np.log(1 + np.minimum(np.minimum(xs, columns - 1 - xs), np.minimum(ys, rows - 1 - ys))) - 2


def _shape(
    out: Array,
    track: Track,
    scene: Scene,
    location: Location,
    carried: Array,
    jumped: Array,
    places: Array,
    rivals: Array,
) -> None:
    window = location.window
    to_shape = motion_field(shift(*(track.path.shape_centre - location.centre)), *window.extent)
    out[0], out[1] = carried, track.slow.over(window)
    out[2], out[3] = (
        track.belief.pulled(jumped, window, scene.grid),
        track.shape.pulled(to_shape, window, scene.grid),
    )
    out[4], out[5] = rivals, track.distractors[window.crop]
    out[:6] *= 2.5
    out[6] = np.log(length(places) + 0.3)


def _status(track: Track, fresh: bool) -> list[float]:
    return [
        math.log(track.radius) - 2,
        math.log((track.usual_area + 1) / (track.anchor_area + 1)),
        math.log((track.area + 1) / (track.usual_area + 1)),
        math.log(1 + min(track.hidden, 16)),
        -2.0 if fresh else 2 * track.confidence - 1,
        float(track.exact),
        float(track.settling),
        2 * track.presence.best_support * track.settling,
    ]


def _presence(out: Array, track: Track, scene: Scene, window: Window) -> None:
    """What speaks for and against the object being in view, and being here."""
    presence, prompting, path, found = (
        track.presence,
        track.prompting,
        track.path,
        track.status < Status.PROMPTED,
    )
    regular = min(prompting.regular, 2) / 2
    room = min(*path.predicted, *(np.array(scene.grid[::-1]) - 1 - path.predicted))
    out[:8] = np.array(
        [
            2 * presence.chance - 2,
            0.7 * presence.returned,
            2.5 * presence.contrast,
            regular,
            2 * regular * min(math.log(max((prompting.since + 1) / prompting.pace, 1)), 1),
            1.5 * regular * math.log1p(min(prompting.missed, 3)),
            2 * max(1 - room / track.radius, 0),
            float(found),
        ]
    )[:, None, None]
    out[8] = np.log(
        0.5 + length(_offsets(window, path.predicted, track.radius + 0.15 * min(track.hidden, 40)))
    )
    # At rest, an object stays in the foreground only if the empty scene is known without it.
    if found and scene.foreground is not None and (track.settling or presence.contrast > 0.3):
        out[9] = 4 * scene.foreground[window.crop] - 2


def _motion(
    out: Array, observation: Observation, window: Window, flow: Array, carried: Array, rivals: Array
) -> tuple[Array, Array]:
    """Residuals against the affine motions of the object and of its surroundings, which are returned."""
    own, _ = fit_motion(observation.flow, carried * carried, window.top, window.left)
    free = np.maximum(1 - carried - rivals, 0)
    around, spread = fit_motion(observation.flow, free * free, window.top, window.left)
    own_field, around_field = motion_field(own, *window.extent), motion_field(around, *window.extent)
    _squash(flow - around_field, out[:3])
    out[3], out[4] = length(flow - own_field), length(own_field - around_field)
    out[5], out[6] = spread, length(flow)
    np.log(out[3:] + FLOW_NOISE, out=out[3:])
    out[3:] = out[3:] * 0.6 + 1
    return own, around


def _colour(out: Array, colours: Array, bins: Array, rivals: Array) -> None:
    """Log likelihood ratios against the surroundings, by both models, and against the rivals nearby."""
    for model, (inside, beside) in enumerate(colours):
        out[model] = 0.5 * np.log((inside + RARE) / (beside + RARE))[bins]
    if (crowd := float(rivals.sum())) > 1:
        theirs = np.bincount(bins.ravel(), rivals.ravel() / crowd, colours.shape[-1])
        out[2] = 0.5 * np.log((colours[ANCHOR, 0] + RARE) / (theirs + RARE))[bins]


def _recall(
    previous: Array,
    older: Array,
    track: Track,
    belief: Array,
    scene: Scene,
    window: Window,
    flow: Array,
    jumped: Array,
    around: Array,
) -> None:
    """Matches with remembered frames, near the places that each kind of motion points to."""
    history = scene.history
    last = history.previous, belief
    searches = [(*last, flow, 3), (*last, jumped, 2), (*last, motion_field(around, *window.extent), 1)]
    for slot in range(2):
        memory = history.older[slot], track.older[slot].whole(scene.grid)
        searches.append((*memory, window.of(history.trails[slot]), 3))
        searches.append((*memory, motion_field(history.cameras[slot], *window.extent), 2))
    outs = [block[start : start + 3] for block in (previous, older) for start in range(0, len(block), 3)]
    for (look, held, field, radius), out in zip(searches, outs, strict=True):
        match_window(scene.observation.look, look, held, field, window.top, window.left, radius, out)
        _log_distances(out[:2])
        out[2] *= 2.5


def _log_distances(planes: Array) -> None:
    np.log(planes, out=planes)
    planes *= 0.6
    planes += 1
