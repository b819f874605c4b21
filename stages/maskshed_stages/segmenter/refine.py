"""From beliefs over regions to masks over pixels.

A small network decides the pixels of the tiles that a boundary crosses, at twice the working size. Larger
frames then take their remaining detail from their own luma.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from maskshed_stages.core.kernel import kernel, vector_kernel
from maskshed_stages.core.records import CERTAIN, Array, Patch
from maskshed_stages.features.observe import Observation, Still
from maskshed_stages.features.picture import CELL, Picture, resize
from maskshed_stages.features.regions import CHROMA_GAIN
from maskshed_stages.features.window import bounds
from maskshed_stages.segmenter.layout import PLANES
from maskshed_stages.segmenter.parameters import Parameters

CORE, HALO = 16, 2
"""A tile decides CORE working pixels a side, and sees HALO more all round."""
TILE = CORE + 2 * HALO
TILE_CUES = PLANES["tiles"]
TILES_AT_ONCE = 64
UNSURE = 0.3
"""A tile is refined if it holds beliefs above this and below its complement."""
SPECK_SHARE, SPECK_PIXELS = 0.03, 4 * (2 * CELL) ** 2
"""A detached piece is a speck if it is below this share of the largest, and smaller than four cells."""
EVEN, LEVELS = 128, 24
"""Scores are bytes: EVEN for even odds, and LEVELS more for each unit of log odds."""


@dataclass(frozen=True)
class Pixels:
    """A frame's images, writable so that kernels compile once."""

    regions: Array
    colour: Array
    fine: Array
    """The luma at twice the working size."""
    region_colour: Array

    @classmethod
    def of(cls, picture: Picture, observation: Observation | Still) -> "Pixels":
        height, width = observation.regions.shape
        fine = resize(picture.luma, 2 * height, 2 * width)
        return cls(
            *(
                np.require(a, requirements=["C", "W"])
                for a in (observation.regions, picture.colour, fine, observation.region_colour)
            )
        )


@dataclass(frozen=True)
class Band:
    """The tiles over an object, from `top`, `left` in working pixels."""

    top: int
    left: int
    kinds: Array
    """For each tile: -1 outside the object, 1 inside, 0 to be refined."""

    @classmethod
    def of(cls, belief: Array, regions: Array) -> "Band | None":
        box = bounds(belief > UNSURE)
        if not box:
            return None
        left, top = (max(int(edge) - 1, 0) * CELL for edge in box[:2])
        right, bottom = (
            min((int(edge) + 1) * CELL, size) for edge, size in zip(box[2:], regions.shape[::-1], strict=True)
        )
        return cls(
            top,
            left,
            _tile_kinds(belief, regions, top, left, -((top - bottom) // CORE), -((left - right) // CORE)),
        )

    @property
    def corners(self) -> Array:
        """(N, 2): the y and x of each core that is to be refined."""
        return np.ascontiguousarray(np.argwhere(self.kinds == 0) * CORE + (self.top, self.left))


def refine(
    parameters: Parameters,
    picture: Picture,
    observation: Observation | Still,
    probability: Array,
    amend: Callable[[int, Patch], Patch] = lambda _, scores: scores,
) -> list[Patch]:
    """`amend` may change the scores of a row's object, at twice the working size."""
    if not probability.any():
        return [Patch.empty()] * len(probability)
    pixels = Pixels.of(picture, observation)
    scores: list[Patch | None] = []
    for index, row in enumerate(probability):
        belief = row.reshape(pixels.region_colour.shape[1:]) * np.float32(1 / CERTAIN)
        band = Band.of(belief, pixels.regions)
        fine = amend(index, _without_specks(_scores(parameters, pixels, belief, band))) if band else None
        scores.append(fine and _at_full_size(fine, pixels.fine, picture.luma))
    for first, second in combinations(filter(None, scores), 2):
        _settle_overlap(first, second)
    return [Patch(score.x0, score.y0, score.mask >= EVEN) if score else Patch.empty() for score in scores]


def _scores(parameters: Parameters, pixels: Pixels, belief: Array, band: Band) -> Patch:
    """The object's scores over its tiles, at twice the working size."""
    scores = np.where(band.kinds > 0, 255, 0).astype(np.uint8).repeat(2 * CORE, 1).repeat(2 * CORE, 0)
    corners = band.corners
    for start in range(0, len(corners), TILES_AT_ONCE):
        some = corners[start : start + TILES_AT_ONCE]
        # Side by side in one wide image, which OpenCV convolves much faster than a batch or a tall one.
        strip = tile_cues(pixels, belief, some).swapaxes(1, 2).reshape(TILE_CUES, TILE, -1)
        _paint(
            parameters.run("refine", strip).reshape(4, TILE, -1, TILE), some - (band.top, band.left), scores
        )
    top, left, (height, width) = 2 * band.top, 2 * band.left, pixels.fine.shape
    return Patch(left, top, scores[: height - top, : width - left])


def _without_specks(scores: Patch) -> Patch:
    """Regions need not be connected, so a few pixels of one may lie apart from the object."""
    # Bridged first, so that a thin part in many pieces still counts as attached.
    bridged = cv2.dilate((scores.mask >= EVEN).view(np.uint8), np.ones((5, 5), np.uint8))
    outlines = cv2.findContours(bridged, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(outline) for outline in outlines]
    least = min(SPECK_SHARE * max(areas, default=0), SPECK_PIXELS)
    if specks := [outline for outline, area in zip(outlines, areas, strict=True) if area < least]:
        return Patch(scores.x0, scores.y0, cv2.fillPoly(scores.mask.copy(), specks, (0,)))
    return scores


def tile_cues(pixels: Pixels, belief: Array, corners: Array) -> Array:
    """(TILE_CUES, N, TILE, TILE) float32."""
    cues = np.empty((TILE_CUES, len(corners), TILE * TILE), np.float32)
    _tile_cues(pixels.regions, pixels.colour, pixels.fine, pixels.region_colour, belief, corners, cues)
    return np.clip(cues, -3, 3, out=cues).reshape(TILE_CUES, -1, TILE, TILE)


@kernel
def _tile_kinds(belief: Array, regions: Array, top: int, left: int, rows: int, columns: int) -> Array:
    kinds, flat = np.zeros((rows, columns), np.int8), belief.reshape(-1)
    for row in range(rows):
        for column in range(columns):
            y0, x0 = top + row * CORE, left + column * CORE
            least, most = np.float32(1), np.float32(0)
            for y in range(max(y0 - 1, 0), min(y0 + CORE + 1, regions.shape[0])):
                for region in regions[y, max(x0 - 1, 0) : x0 + CORE + 1]:
                    least, most = min(least, flat[region]), max(most, flat[region])
            kinds[row, column] = -1 if most <= UNSURE else 1 if least >= 1 - UNSURE else 0
    return kinds


@vector_kernel
def _tile_cues(
    regions: Array,
    colour: Array,
    fine: Array,
    region_colour: Array,
    belief: Array,
    corners: Array,
    cues: Array,
) -> None:
    """The painted belief; luma (4) and chroma (2) against the tile's mean; five comparisons with regions."""
    height, width = regions.shape
    flat, own = belief.reshape(-1), np.empty((5, TILE * TILE), np.float32)
    for tile in range(len(corners)):
        top, left = corners[tile, 0] - HALO, corners[tile, 1] - HALO
        for i in range(TILE * TILE):
            y = np.uint32(min(max(top + i // TILE, 0), height - 1))
            x = np.uint32(min(max(left + i % TILE, 0), width - 1))
            cues[0, tile, i] = 4 * flat[regions[y, x]] - 2
            for part in range(4):
                cues[1 + part, tile, i] = fine[2 * y + part // 2, 2 * x + part % 2] * np.float32(1 / 32)
            for plane in range(3):
                own[plane, i] = (colour[y, x, plane] - np.float32(128)) * np.float32(
                    (CHROMA_GAIN if plane else 1) / 32
                )
            own[3, i], own[4, i] = (x - 1.5) / CELL, (y - 1.5) / CELL
        mean = cues[1, tile].mean()
        for part in range(4):
            cues[1 + part, tile] -= mean
        for plane in range(1, 3):
            cues[4 + plane, tile] = 2 * (own[plane] - own[plane].mean())
        _compare_with_regions(
            own, region_colour, belief, corners[tile, 0] // CELL, corners[tile, 1] // CELL, cues[7:, tile]
        )


@vector_kernel
def _compare_with_regions(
    own: Array, region_colour: Array, belief: Array, row0: int, column0: int, out: Array
) -> None:
    """Votes of the regions around a tile by colour and by place, and its nearest colours on either side."""
    count, one = own.shape[1], np.float32(1)
    inside, beside = np.full(count, np.float32(8)), np.full(count, np.float32(8))
    sums = np.zeros((4, count), np.float32)
    distances, apart = np.empty(count, np.float32), np.empty(count, np.float32)
    for row in range(max(row0 - 1, 0), min(row0 + CORE // CELL + 1, belief.shape[0])):
        for column in range(max(column0 - 1, 0), min(column0 + CORE // CELL + 1, belief.shape[1])):
            value, (a, b, c) = belief[row, column], region_colour[:, row, column]
            for i in range(count):
                dx, dy = own[3, i] - np.float32(column), own[4, i] - np.float32(row)
                apart[i] = dx * dx + dy * dy + np.float32(0.7)
            for i in range(count):
                p, q, r = own[0, i] - a, own[1, i] - b, own[2, i] - c
                distances[i] = p * p + q * q + r * r + np.float32(0.03) * apart[i]
            nearest = inside if value > 0.5 else beside
            for i in range(count):
                nearest[i] = min(nearest[i], distances[i])
            for kind, gaps in enumerate((distances, apart)):
                votes, voters = sums[2 * kind], sums[2 * kind + 1]
                for i in range(count):
                    weight = one / (gaps[i] * gaps[i] * gaps[i])
                    votes[i] += weight * value
                    voters[i] += weight
    for i in range(count):
        out[0, i], out[1, i] = 4 * sums[0, i] / sums[1, i] - 2, 4 * sums[2, i] / sums[3, i] - 2
        out[2, i] = 2 * (beside[i] - inside[i]) / (beside[i] + inside[i])
        out[3, i], out[4, i] = 3 * inside[i] / (inside[i] + 0.5) - 1, 3 * beside[i] / (beside[i] + 0.5) - 1


@kernel
def _paint(logits: Array, corners: Array, scores: Array) -> None:
    for tile in range(len(corners)):
        top, left = 2 * corners[tile, 0], 2 * corners[tile, 1]
        for y in range(2 * CORE):
            line = scores[top + y, left:]
            for part in range(2):
                source = logits[y % 2 * 2 + part, HALO + y // 2, tile, HALO:]
                for x in range(CORE):
                    line[2 * x + part] = min(max(EVEN + LEVELS * source[x], 0), 255)


def _at_full_size(patch: Patch, fine: Array, luma: Array) -> Patch:
    """A patch of scores in the frame's own pixels."""
    top, left, scores = patch.y0, patch.x0, patch.mask
    guide = fine[top : top + scores.shape[0], left : left + scores.shape[1]]
    down, across = luma.shape[0] / fine.shape[0], luma.shape[1] / fine.shape[1]
    y0, x0 = min(round(top * down), luma.shape[0] - 1), min(round(left * across), luma.shape[1] - 1)
    y1, x1 = (
        max(round((top + len(guide)) * down), y0 + 1),
        max(round((left + guide.shape[1]) * across), x0 + 1),
    )
    back = np.array(
        [[1 / across, 0, (x0 + 0.5) / across - 0.5 - left], [0, 1 / down, (y0 + 0.5) / down - 0.5 - top]]
    )

    def enlarged(image: Array) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, back, (x1 - x0, y1 - y0), None, flags, cv2.BORDER_REPLICATE)

    full = enlarged(scores)
    if min(down, across) > 1.4:
        # As in the guided filter (He et al., 2010): near a boundary, scores follow luma by a local line.
        where = np.flatnonzero(cv2.inRange(full, 16, 240))  # type: ignore[call-overload]
        detail = luma[y0:y1, x0:x1].ravel()[where] - enlarged(guide).ravel()[where].astype(np.float32)
        slope = enlarged(_slope(scores, guide)).ravel()[where]
        full.ravel()[where] = np.clip(full.ravel()[where] + slope * detail, 0, 255)
    return Patch(x0, y0, full)


def _slope(scores: Array, guide: Array) -> Array:
    x, y = guide.astype(np.float32), scores.astype(np.float32)
    mean_x, mean_y, xx, xy = (cv2.blur(image, (5, 5)) for image in (x, y, x * x, x * y))
    return (xy - mean_x * mean_y) / (xx - mean_x * mean_x + 60)


def _settle_overlap(first: Patch, second: Patch) -> None:
    """Where two patches of scores overlap, only the higher score stays."""
    y0, x0 = max(first.y0, second.y0), max(first.x0, second.x0)
    y1 = min(patch.y0 + patch.mask.shape[0] for patch in (first, second))
    x1 = min(patch.x0 + patch.mask.shape[1] for patch in (first, second))
    if y0 < y1 and x0 < x1:
        a, b = (
            patch.mask[y0 - patch.y0 : y1 - patch.y0, x0 - patch.x0 : x1 - patch.x0]
            for patch in (first, second)
        )
        first_wins = a >= b
        a *= first_wins
        b *= ~first_wins
