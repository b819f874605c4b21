"""Flow, regions and each region's statistics: all the work that does not depend on beliefs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.method import Observer
from maskshed_stages.core.records import Array
from maskshed_stages.features.flow import Flow
from maskshed_stages.features.motion import fit_motion
from maskshed_stages.features.picture import CELL, Picture
from maskshed_stages.features.regions import CHROMA_GAIN, oversegment, region_means

LOOK = 8
"""Planes in a look: a region's colour (3) and gradient, then the same four blurred over its surroundings."""
TEXTURE = 8
"""Planes of `Observation.texture`."""
COLOUR_BINS = 12
STILL_LEVELS = 5
"""A frame is still if no cell's mean changed by more than this, beyond the change common to all."""
DESCRIPTOR, UNIT = 96, 127
"""The values in a region's descriptor, and its length."""

Describer = Callable[[Picture, Array], tuple[Array, Array]]
"""Gives descriptors and prominence, for regions with these centroids."""


@dataclass(frozen=True)
class Observation:
    """Tables are planes over the grid, (planes, rows, columns). Distances are in cells."""

    frame_shape: tuple[int, int]
    colour: Array
    """The picture's, for the background model."""
    regions: Array
    """(h, w) uint16."""
    came_from: Array
    """(h, w) uint16: the previous frame's region that each pixel flowed from."""
    look: Array
    """(LOOK, rows, columns) float32, scaled so that plain distances compare looks."""
    colour_bin: Array
    """(rows, columns) uint16."""
    flow: Array
    """(2, rows, columns) float32, backward. Zero on a pass's first frame."""
    texture: Array
    """(TEXTURE, rows, columns) float32: the log error of warping by the flow and by the camera's motion,
    the log colour step to the right and down, the gradient, the area, and the centroid's offset."""
    camera: Array
    """The dominant motion."""
    descriptors: Array | None = None
    """(rows, columns, DESCRIPTOR) int8, if a network describes the regions."""
    prominence: Array | None = None
    """(rows, columns) float32: the log of how strongly that network responds."""

    @property
    def region_colour(self) -> Array:
        return self.look[:3]

    @property
    def grid(self) -> tuple[int, ...]:
        return self.look.shape[1:]


@dataclass(frozen=True)
class Still:
    """A frame like the one before it, which is observed only if a later stage turns out to need it."""

    previous: Picture
    current: Picture
    describer: Describer | None

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.current.frame_shape

    @cached_property
    def regions(self) -> Array:
        return oversegment(self.current.colour)

    @property
    def region_colour(self) -> Array:
        planes = cv2.split(self.current.colour)
        return scaled_colour(
            np.stack([region_means(self.regions, plane.astype(np.float32)) for plane in planes])
        )

    def observed(self) -> Observation:
        observer = RegionObserver(self.describer)
        observer.prime(self.previous)
        return observer.measure(self.current)


class RegionObserver(Observer[Picture, Observation | Still]):
    def __init__(self, describer: Describer | None = None, defer_still: bool = False) -> None:
        self._describer, self._defer_still = describer, defer_still
        self._flow = Flow(finest_scale=1, patch_stride=6, descent_iterations=12, variational_iterations=0)
        self._previous: Picture | None = None
        self._previous_regions: Array | None = None

    def prime(self, picture: Picture) -> None:
        self._previous, self._previous_regions = picture, None

    def observe(self, picture: Picture) -> Observation | Still:
        previous = self._previous
        if self._defer_still and previous and _is_still(picture.colour, previous.colour):
            self.prime(picture)
            current = picture if self._describer else picture.without_luma()
            return Still(previous.without_luma(), current, self._describer)
        return self.measure(picture)

    def measure(self, picture: Picture) -> Observation:
        colour = picture.colour
        grey, regions = cv2.extractChannel(colour, 0), oversegment(colour)
        if self._previous is None:
            before, before_regions, flow = grey, regions, np.zeros((*grey.shape, 2), np.float32)
        else:
            before, known = cv2.extractChannel(self._previous.colour, 0), self._previous_regions
            before_regions = oversegment(self._previous.colour) if known is None else known
            flow = self._flow.backward(grey, before)
        self._previous, self._previous_regions = picture, regions

        camera = _camera_motion(flow)
        errors = _warp_errors(grey, before, flow, camera)
        gradient = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        means = region_statistics(regions, colour, gradient, flow, *errors)
        look = _look(means[:4])
        return Observation(
            picture.frame_shape,
            colour,
            regions,
            flow_sources(before_regions, flow),
            look,
            _colour_bins(means[:3]),
            means[4:6] / np.float32(CELL),
            _texture(look, means),
            camera,
            *(self._describer(picture, means[8:10]) if self._describer else ()),
        )


def _is_still(colour: Array, previous: Array) -> bool:
    size = colour.shape[1] // CELL, colour.shape[0] // CELL
    now, before = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (colour, previous))
    change = cv2.subtract(now, before, dtype=cv2.CV_16S)
    return cv2.norm(cv2.subtract(change, cv2.mean(change)), cv2.NORM_INF) <= STILL_LEVELS  # type: ignore[call-overload]


def _camera_motion(flow: Array) -> Array:
    """Fitted with little weight on the middle of the frame, where a large object would take it over."""
    coarse = np.ascontiguousarray(flow[CELL // 2 :: CELL, CELL // 2 :: CELL].transpose(2, 0, 1)) / np.float32(
        CELL
    )
    _, rows, columns = coarse.shape
    weights = np.ones((rows, columns), np.float32)
    weights[rows // 5 : -rows // 5, columns // 4 : -columns // 4] = 0
    return fit_motion(coarse, weights, 0, 0)[0]


def _warp_errors(grey: Array, before: Array, flow: Array, camera: Array) -> tuple[Array, Array]:
    edge = cv2.BORDER_REPLICATE
    by_flow = cv2.remap(before, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=edge)  # type: ignore[call-overload]
    matrix = np.eye(2, 3) + camera * (1, 1, CELL)
    by_camera = cv2.warpAffine(
        before, matrix, grey.shape[::-1], None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, edge
    )
    return cv2.absdiff(grey, by_flow), cv2.absdiff(grey, by_camera)


@kernel
def flow_sources(before_regions: Array, flow: Array) -> Array:
    height, width = before_regions.shape
    sources = np.empty((height, width), np.uint16)
    half = np.float32(0.5)
    for y in range(height):
        for x in range(width):
            column = min(max(np.int32(np.float32(x) + flow[y, x, 0] + half), 0), width - 1)
            row = min(max(np.int32(np.float32(y) + flow[y, x, 1] + half), 0), height - 1)
            sources[y, x] = before_regions[np.uint32(row), np.uint32(column)]  # type: ignore
    return sources


@kernel
def region_statistics(
    regions: Array, colour: Array, gradient: Array, flow: Array, flow_error: Array, camera_error: Array
) -> Array:
    """(11, rows, columns): means of colour (3), gradient, flow (2), both errors, x and y; then the area.

    An empty region takes the values of its cell's middle.
    """
    height, width = regions.shape
    rows, columns = height // CELL, width // CELL
    # A region has at most 144 pixels, so four sums of bytes fit side by side in one word.
    looks, others = np.zeros(rows * columns, np.int64), np.zeros(rows * columns, np.int64)
    places, flows = np.zeros(rows * columns, np.int64), np.zeros((rows * columns, 2), np.float32)

    def add(region: int, y: int, x: int) -> None:
        looks[region] += (
            np.int64(colour[y, x, 0])
            | np.int64(colour[y, x, 1]) << 16
            | np.int64(colour[y, x, 2]) << 32
            | np.int64(gradient[y, x]) << 48
        )
        others[region] += np.int64(flow_error[y, x]) | np.int64(camera_error[y, x]) << 16 | 1 << 32
        places[region] += x | y << 32
        flows[region, 0] += flow[y, x, 0]
        flows[region, 1] += flow[y, x, 1]

    for y in range(height):
        for x in range(width):
            add(regions[y, x], y, x)
    means = np.empty((11, rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            region = row * columns + column
            means[10, row, column] = others[region] >> 32
            if others[region] == 0:
                add(region, row * CELL + CELL // 2, column * CELL + CELL // 2)
            share = 1 / (others[region] >> 32)
            for value in range(4):
                means[value, row, column] = (looks[region] >> 16 * value & 0xFFFF) * share
            for value in range(2):
                means[4 + value, row, column] = flows[region, value] * share
                means[6 + value, row, column] = (others[region] >> 16 * value & 0xFFFF) * share
                means[8 + value, row, column] = (places[region] >> 32 * value & 0xFFFFFFFF) * share
    return means


def scaled_colour(planes: Array) -> Array:
    return (planes - 128) * np.array([1, CHROMA_GAIN, CHROMA_GAIN], np.float32)[:, None, None] / 32


def _look(means: Array) -> Array:
    look = np.empty((LOOK, *means.shape[1:]), np.float32)
    look[:3] = scaled_colour(means[:3])
    look[3] = np.log(means[3] + 6) / 3 - 1
    for plane in range(4):
        cv2.GaussianBlur(look[plane], (5, 5), 1.2, look[4 + plane], borderType=cv2.BORDER_REPLICATE)
    look[4:7] *= 0.75
    return look


def _colour_bins(colour: Array) -> Array:
    """Chroma bins are finer near grey, where most of the world lies."""
    luma = colour[0] * (COLOUR_BINS / 256)
    chroma = colour[1:] - 128
    chroma = (chroma / (np.abs(chroma) + 20) + 1) * (COLOUR_BINS / 2) + 0.5
    red, blue = np.minimum(chroma.astype(np.uint16), COLOUR_BINS - 1)
    return (luma.astype(np.uint16) * COLOUR_BINS + red) * COLOUR_BINS + blue


def _texture(look: Array, means: Array) -> Array:
    _, rows, columns = look.shape
    texture = np.zeros((TEXTURE, rows, columns), np.float32)
    texture[:2] = means[6:8] / 4
    texture[2, :, :-1] = 4 * np.abs(np.diff(look[:3], axis=2)).sum(0)
    texture[3, :-1] = 4 * np.abs(np.diff(look[:3], axis=1)).sum(0)
    np.log(texture[:4] + 0.25, out=texture[:4])
    texture[4] = 3 * look[3]
    texture[5] = means[10] / 8 - 2
    texture[6] = means[8] - (np.arange(columns, dtype=np.float32) * CELL + (CELL - 1) / 2)
    texture[7] = means[9] - (np.arange(rows, dtype=np.float32)[:, None] * CELL + (CELL - 1) / 2)
    return texture
