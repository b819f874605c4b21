"""Further models and cues, for observations that have a network's descriptors.

An object keeps samples of descriptors, for nearest neighbours, and moments of them, for ridge regressions.
Both come in two kinds: from its anchor, and running.
"""

import numpy as np
from scipy.linalg import lapack

from maskshed_stages.core.kernel import vector_kernel
from maskshed_stages.core.records import Array
from maskshed_stages.features.observe import DESCRIPTOR, UNIT, Observation
from maskshed_stages.features.window import Window
from maskshed_stages.segmenter.matching import draw_cells

SAMPLES, TURNOVER = 128, 6
"""Samples of each side in a model, and how many of the running ones each frame replaces."""
ANCHOR_DRAWS, RUNNING_DRAWS = 1024, 192
"""Regions of each side that go into the moments."""
MOMENT_RATE = 0.12
RIDGE = 0.003
PLACE_COST = np.float32(0.3)

Sides = tuple[Array, Array]
"""Grids of weights for the object, and for its surroundings."""


def blank_models() -> tuple[Array, Array]:
    """Samples by kind and side, each a descriptor and its place on the object; and moments by kind."""
    moments = np.zeros((2, DESCRIPTOR + 2, DESCRIPTOR + 2), np.float32)
    return np.zeros((2, 2, SAMPLES, DESCRIPTOR + 2), np.float32), moments


def sample(descriptors: Array, sides: Sides, centre: Array, radius: float, count: int, phase: float) -> Array:
    """(2, count, DESCRIPTOR + 2)."""
    rows, columns = np.divmod([draw_cells(side, count, phase) for side in sides], descriptors.shape[1])
    places = (np.stack([columns, rows], axis=2) - centre) / radius
    return np.concatenate([descriptors[rows, columns] * np.float32(1 / UNIT), places], 2, dtype=np.float32)


def moments(descriptors: Array, sides: Sides, count: int, phase: float = 0.5) -> Array:
    """The mean outer product of (descriptor, 1, side), where the object's side is 1 and the other -1."""
    cells = np.concatenate([draw_cells(side, count, phase) for side in sides])
    rows = np.ones((2 * count, DESCRIPTOR + 2), np.float32)
    np.multiply(descriptors.reshape(-1, DESCRIPTOR)[cells], np.float32(1 / UNIT), out=rows[:, :DESCRIPTOR])
    rows[count:, -1] = -1
    return rows.T @ rows / (2 * count)


def descriptor_cues(
    out: Array, observation: Observation, window: Window, beliefs: list[Array], remembered: Array
) -> Array:
    """Fill in all but the cues from samples, and return the window's (regions, DESCRIPTOR) descriptors.

    A regression on this very frame spreads each of two `beliefs` to the regions that look like it.
    """
    assert observation.descriptors is not None and observation.prominence is not None
    own = np.ascontiguousarray(observation.descriptors[window.crop])
    image = own * np.float32(1 / UNIT)
    flat = image.reshape(-1, DESCRIPTOR)
    present = [
        moments(own, (np.square(belief), np.square(1 - belief)), RUNNING_DRAWS) * (belief.max() > 0.2)
        for belief in beliefs
    ]
    lines = np.stack([_regression(one) for one in (*remembered, *present)])
    out[:4] = 2 * (lines[:, :-1] @ flat.T + lines[:, -1:]).reshape(4, *out.shape[1:])
    out[4] = window.of(observation.prominence)
    out[5] = 1.5 * (out[4] - observation.prominence.max()) + 2
    for plane, step in ((out[6, :, :-1], np.diff(image, axis=1)), (out[7, :-1], np.diff(image, axis=0))):
        plane[:] = np.log(np.einsum("yxd,yxd->yx", step, step) + 0.02) + 2
    return flat


def neighbour_cues(out: Array, flat: Array, places: Array, samples: Array) -> None:
    """For each kind and side, the log distance to the nearest sample: without, then with place."""
    planes = out.reshape(4, 2, -1)
    for model, nearest in zip(samples.reshape(4, SAMPLES, -1), planes, strict=True):
        _nearest(model[:, :DESCRIPTOR] @ flat.T, model, places.reshape(2, -1), nearest)
    out[:] = 1.5 * np.log(np.maximum(out, 0) + 0.05) + 1


def _regression(moments: Array) -> Array:
    gram = moments[:-1, :-1] + RIDGE * np.eye(DESCRIPTOR + 1, dtype=np.float32)
    return lapack.sposv(gram, moments[-1, :-1])[1]


@vector_kernel
def _nearest(likeness: Array, model: Array, places: Array, out: Array) -> None:
    out[:] = 2
    anywhere, placed, xs, ys = out[0], out[1], places[0], places[1]
    for entry in range(len(model)):
        x, y, cosines = model[entry, DESCRIPTOR], model[entry, DESCRIPTOR + 1], likeness[entry]
        for i in range(len(cosines)):
            distance, dx, dy = np.float32(2) - np.float32(2) * cosines[i], xs[i] - x, ys[i] - y
            anywhere[i] = min(anywhere[i], distance)
            placed[i] = min(placed[i], distance + PLACE_COST * (dx * dx + dy * dy))
