"""Boxes and points as further cues, and as a first guess at the belief."""

from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.evidence import Hint
from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array, Box
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.picture import CELL
from maskshed_stages.features.window import Window
from maskshed_stages.segmenter.prediction import Prediction

BOX_SLACK = 1.25
"""Nothing belongs to an object beyond its box enlarged by this much."""


@dataclass(frozen=True)
class GridHint:
    """A hint's box and points on the grid, where cell (0, 0) spans 0 to 1."""

    box: Box | None
    inside: list[tuple[int, int]]
    """The row and column of each region that a point claims."""
    outside: list[tuple[int, int]]

    @classmethod
    def of(cls, hint: Hint, observation: Observation) -> "GridHint":
        (height, width), (rows, columns) = observation.frame_shape, observation.grid
        across, down, box = columns / width, rows / height, hint.box
        cells: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
        for point in hint.points:
            y = min(int((point.y + 0.5) * down * CELL), rows * CELL - 1)
            x = min(int((point.x + 0.5) * across * CELL), columns * CELL - 1)
            cells[point.inside].append(divmod(int(observation.regions[y, x]), columns))
        scaled = box and (box[0] * across, box[1] * down, box[2] * across, box[3] * down)
        return cls(scaled, cells[True], cells[False])

    @property
    def boxes(self) -> list[Box]:
        return [*([self.box] if self.box else []), *((x, y, x + 1, y + 1) for y, x in self.inside)]

    def guess(self, grid: tuple[int, ...]) -> Array:
        """An ellipse in the box, or discs around the points."""
        window = Window(0, 0, *grid)
        if self.box:
            return np.clip(2.5 - 2 * np.hypot(*self._from_middle(window)), 0, 1)
        return np.clip(1.5 - _distance(window, self.inside) / 3, 0, 1)

    def against(self, prediction: Prediction) -> "GridHint":
        """With only the points that a prediction gets wrong."""
        window = prediction.window
        held = {(y + window.top, x + window.left) for y, x in np.argwhere(prediction.logits > 0).tolist()}
        inside, outside = [c for c in self.inside if c not in held], [c for c in self.outside if c in held]
        return GridHint(self.box, inside, outside)

    def fill(self, cues: Array, observation: Observation, window: Window) -> None:
        look = window.of(observation.look[:4])
        if self.box:
            across, down = self._from_middle(window)
            square = np.maximum(across, down)
            cues[0], cues[1], cues[2] = (
                np.where(square <= 1, 1, -1),
                3 * (1 - square),
                2 * (1 - np.hypot(across, down)),
            )
            cues[3] = np.log(0.3 + geodesic(look, square > 1))
        for cells, out in ((self.inside, cues[4:6]), (self.outside, cues[6:8])):
            # A point beyond the window says nothing of what is in it.
            if cells and (distance := _distance(window, cells)).min() == 0:
                out[0], out[1] = 4 - np.log(3 + distance), 2 - np.log(0.5 + geodesic(look, distance == 0))
        if self.inside:
            unlike = [np.square(look - observation.look[:4, y, x, None, None]).sum(0) for y, x in self.inside]
            cues[8] = -0.5 * np.log(0.05 + np.min(unlike, axis=0))

    def impose(self, logits: Array, window: Window) -> None:
        if self.box:
            logits[np.maximum(*self._from_middle(window)) > BOX_SLACK] = -20
        for cells, value in ((self.inside, 20), (self.outside, -20)):
            if cells:
                logits[_distance(window, cells) == 0] = value

    def _from_middle(self, window: Window) -> tuple[Array, Array]:
        """Each cell's x and y distance from the box's middle, where the box's edge is 1."""
        assert self.box
        x0, y0, x1, y1 = map(float, self.box)
        xs, ys = window.places()
        across, down = (
            np.abs(2 * xs + 1 - x0 - x1) / max(x1 - x0, 1.5),
            np.abs(2 * ys + 1 - y0 - y1) / max(y1 - y0, 1.5),
        )
        return across + 0 * down, down + 0 * across


def _distance(window: Window, cells: list[tuple[int, int]]) -> Array:
    xs, ys = window.places()
    return np.min([np.hypot(xs - x, ys - y) for y, x in cells], axis=0)


@kernel
def geodesic(look: Array, sources: Array) -> Array:
    """The least total change of look along a path from each cell to a source, by raster scans."""
    planes, height, width = look.shape
    distance = np.where(sources, np.float32(0), np.float32(100))
    for scan in range(6):
        step = 1 - 2 * (scan % 2)
        for i in range(height * width):
            y, x = divmod(i if step > 0 else height * width - 1 - i, width)
            for dy, dx in ((0, 1), (1, -1), (1, 0), (1, 1)):
                row, column = y - step * dy, x - step * dx
                if 0 <= row < height and 0 <= column < width:
                    change = 0.0
                    for plane in range(planes):
                        change += (look[plane, y, x] - look[plane, row, column]) ** 2
                    distance[y, x] = min(distance[y, x], distance[row, column] + np.sqrt(change))
    return distance
