"""Affine motions on the grid, as (2, 3) matrices: the cell at x, y is displaced by M @ (x, y, 1)."""

import numpy as np

from maskshed_stages.core.kernel import kernel, vector_kernel
from maskshed_stages.core.records import Array

FIT_SAMPLES = 400
FIT_ROUNDS = 5
LEAST_SPREAD = 0.02
"""Flow is no more exact than this many cells."""
STIFFNESS = 4.0
"""Squared cells. A patch much narrower than this moves without turning or stretching."""


@kernel
def fit_motion(flow: Array, weights: Array, top: int, left: int) -> tuple[Array, float]:
    """The robust affine motion of the cells that `weights` marks, and their typical residual.

    `flow` is the whole (2, rows, columns) grid. `weights` is a crop of it that starts at `top`, `left`.
    """
    step = max(1, int(np.sqrt(np.count_nonzero(weights > 0.05) / FIT_SAMPLES)))
    samples = np.empty((weights.size // step**2 + sum(weights.shape), 5))
    count = 0
    for y in range(step // 2, weights.shape[0], step):
        for x in range(step // 2, weights.shape[1], step):
            if weights[y, x] > 0.05:
                row, column = top + y, left + x
                sample = samples[count]
                sample[0], sample[1], sample[4] = column, row, weights[y, x]
                sample[2], sample[3] = flow[0, row, column], flow[1, row, column]
                count += 1
    motion = np.zeros((2, 3))
    if count == 0:
        return motion, LEAST_SPREAD
    samples = samples[:count]
    motion[0, 2], motion[1, 2] = np.median(samples[:, 2]), np.median(samples[:, 3])
    residuals, spread = np.empty(count), LEAST_SPREAD
    for _ in range(FIT_ROUNDS):
        for i in range(count):
            x, y = samples[i, 0], samples[i, 1]
            du = samples[i, 2] - (motion[0, 0] * x + motion[0, 1] * y + motion[0, 2])
            dv = samples[i, 3] - (motion[1, 0] * x + motion[1, 1] * y + motion[1, 2])
            residuals[i] = du * du + dv * dv
        spread = np.sqrt(np.median(residuals[::3])) + LEAST_SPREAD
        motion = _least_squares(samples, samples[:, 4] / (1 + residuals / (2 * spread**2)) ** 2)
    return motion, spread


@kernel
def _least_squares(samples: Array, weights: Array) -> Array:
    mean, moments = np.zeros(4), np.zeros((2, 4))
    for i in range(len(samples)):
        for j in range(4):
            mean[j] += weights[i] * samples[i, j]
            moments[0, j] += weights[i] * samples[i, 0] * samples[i, j]
            moments[1, j] += weights[i] * samples[i, 1] * samples[i, j]
    total = weights.sum()
    mean /= total
    for i in range(2):
        for j in range(4):
            moments[i, j] = moments[i, j] / total - mean[i] * mean[j]
    xx, xy, yy = moments[0, 0] + STIFFNESS, moments[0, 1], moments[1, 1] + STIFFNESS
    motion = np.empty((2, 3))
    for axis in range(2):
        along_x, along_y = moments[0, 2 + axis], moments[1, 2 + axis]
        motion[axis, 0] = (yy * along_x - xy * along_y) / (xx * yy - xy * xy)
        motion[axis, 1] = (xx * along_y - xy * along_x) / (xx * yy - xy * xy)
        motion[axis, 2] = mean[2 + axis] - motion[axis, 0] * mean[0] - motion[axis, 1] * mean[1]
    return motion


@kernel
def motion_field(motion: Array, top: int, left: int, height: int, width: int) -> Array:
    """A motion's (2, height, width) float32 displacements over a crop of the grid."""
    field = np.empty((2, height, width), np.float32)
    for axis in range(2):
        for y in range(height):
            along_y = motion[axis, 1] * (top + y) + motion[axis, 2]
            for x in range(width):
                field[axis, y, x] = motion[axis, 0] * (left + x) + along_y
    return field


@vector_kernel
def pull(plane: Array, field: Array, top: int, left: int) -> Array:
    """A grid's values at the places that a crop's displacements point to: bilinear, clamped to the grid."""
    rows, columns = plane.shape
    pulled = np.empty(field.shape[1:], np.float32)
    zero, right, bottom = np.float32(0), np.float32(columns - 1.001), np.float32(rows - 1.001)
    flat, next_one, next_row = plane.reshape(-1), np.uint32(1), np.uint32(columns)
    for y in range(field.shape[1]):
        for x in range(field.shape[2]):
            across = min(max(np.float32(left + x) + field[0, y, x], zero), right)
            down = min(max(np.float32(top + y) + field[1, y, x], zero), bottom)
            column, row = np.int32(across), np.int32(down)
            a, b, i = across - np.float32(column), down - np.float32(row), np.uint32(row * columns + column)
            upper = flat[i] + a * (flat[i + next_one] - flat[i])
            lower = flat[i + next_row] + a * (flat[i + next_row + next_one] - flat[i + next_row])
            pulled[y, x] = upper + b * (lower - upper)
    return pulled


def chain(newer: Array, older: Array) -> Array:
    """The motion that goes back through `newer` and then through `older`."""
    return newer + older + older[:, :2] @ newer


def chain_flow(newer: Array, older: Array) -> Array:
    """The same for two flows over the whole grid."""
    return newer + np.stack([pull(plane, newer, 0, 0) for plane in older])


def shift(x: float, y: float) -> Array:
    return np.array([[0.0, 0.0, x], [0.0, 0.0, y]])


def displacement(motion: Array, place: Array) -> Array:
    return motion[:, :2] @ place + motion[:, 2]
