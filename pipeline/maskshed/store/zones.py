"""Named polygons, which `zone_visits` is computed from."""

import ast
import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from maskshed.errors import UsageError
from maskshed.io.tables import Table, read_table
from maskshed_stages.core.records import Array

ANCHORS = ("centroid", "bottom")
_COLUMNS = ("zone", "name", "video", "video_id", "anchor", "polygon", "x", "y", "part")
_ROUNDING = 1e-9
_SCHEMA = pa.schema(
    {
        "number": pa.int32(),
        "zone": pa.string(),
        "video": pa.string(),
        "anchor": pa.string(),
        "edges": pa.list_(pa.list_(pa.float64())),
    }
)


@dataclass(frozen=True)
class Zone:
    name: str
    polygon: Sequence[Sequence[float]]
    """Its corners in order, as x and y in pixels."""
    video: str = "*"
    """A video's id, with or without its extension, or a pattern with `*` and `?`."""
    anchor: str = "centroid"
    """The point of an object that must be inside: its centroid, or the middle of its box's bottom edge."""

    def __post_init__(self) -> None:
        try:
            corners = np.array(self.polygon, float)
        except (ValueError, TypeError):
            corners = np.zeros(0)
        if corners.shape[1:] != (2,) or not np.isfinite(corners).all():
            raise UsageError(f"zone {self.name!r}: write its polygon as [[x, y], [x, y], [x, y], ...]")
        if np.linalg.matrix_rank(corners - corners[0]) < 2:
            raise UsageError(f"zone {self.name!r} needs three corners or more, not all on one line")
        if corners.max() <= 1:
            raise UsageError(f"zone {self.name!r} seems to be in fractions of the frame; give pixels")
        if self.anchor not in ANCHORS:
            raise UsageError(f"zone {self.name!r}: the anchor {self.anchor!r} is not {' or '.join(ANCHORS)}")

    def edges(self) -> list[list[float]]:
        corners = np.array(self.polygon, float)
        return np.hstack([corners, np.roll(corners, -1, axis=0)]).tolist()


def _crosses_itself(corners: Array) -> bool:
    """Whether two edges cross, or run along one another."""
    starts, ends = corners, np.roll(corners, -1, axis=0)
    for start, end in zip(starts, ends, strict=True):
        edge = end - start
        # Where the ends of all edges lie: across this one, and along it.
        across, along = (
            np.stack([(starts - start) @ axis, (ends - start) @ axis])
            for axis in (edge[::-1] * [-1, 1], edge)
        )
        straddling = across[0] * across[1] < 0
        (a0, a1), (b0, b1) = across[:, straddling], along[:, straddling]
        meeting = (b0 * a1 - b1 * a0) / (a1 - a0)
        margin, length = _ROUNDING * (edge @ edge), edge @ edge
        shared = np.minimum(along.max(axis=0), length) - np.maximum(along.min(axis=0), 0)
        overlapping = (across == 0).all(axis=0) & (shared > margin)
        if ((meeting > margin) & (meeting < length - margin)).any() or overlapping.sum() > 1:
            return True
    return False


Zones = str | os.PathLike[str] | Iterable[Zone]


def zone_table(zones: Zones) -> pa.Table:
    given = read_zones(zones) if isinstance(zones, str | os.PathLike) else zones
    rows = [(number, z.name, _composed(z.video), z.anchor, z.edges()) for number, z in enumerate(given)]
    return pa.Table.from_pylist([dict(zip(_SCHEMA.names, row, strict=True)) for row in rows], _SCHEMA)


def read_zones(location: str | os.PathLike[str]) -> list[Zone]:
    """From a table with a row for each corner (`x`, `y`), or for each zone (`polygon`)."""
    table = read_table(location, _COLUMNS)
    table.refuse_misspelt(_COLUMNS)
    names = table.text(table.require("zone", "name"))
    table.refuse(names.is_null(), "the zone has no name; repeat it on each of its rows")
    videos = table.text(table.first_of("video", "video_id")).to_pylist()
    anchors = [(anchor or ANCHORS[0]).lower() for anchor in table.optional_text("anchor").to_pylist()]
    keys = list(zip(map(_composed, names.to_pylist()), videos, anchors, strict=True))
    if not keys:
        raise table.error("it holds no zones")
    polygons = _whole_polygons(table) if table.require("polygon", "x") == "polygon" else _corners(table, keys)
    zones = []
    for position, polygon in polygons.items():
        name, video, anchor = keys[position]
        try:
            zones.append(Zone(name, polygon, video or "*", anchor))
        except UsageError as error:
            raise table.error(str(error), position) from None
    return zones


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _whole_polygons(table: Table) -> dict[int, list]:
    polygons = dict(enumerate(table.columns["polygon"].to_pylist()))
    for position, polygon in polygons.items():
        try:
            polygons[position] = ast.literal_eval(polygon.strip()) if isinstance(polygon, str) else polygon
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            polygons[position] = []
    return polygons


def _corners(table: Table, keys: list[tuple]) -> dict[int, list]:
    """By the position of each polygon's first row. One ends where it comes back to its first corner."""
    corners = np.stack([table.numbers("x"), table.numbers(table.require("y"))], axis=1)
    table.refuse(np.isnan(corners).any(axis=1), "a corner needs both x and y")
    firsts: dict[tuple, int] = {}
    polygons: dict[int, list] = {}
    for position, key in enumerate(zip(keys, table.text("part").to_pylist(), strict=True)):
        polygon = polygons.setdefault(firsts.setdefault(key, position), [])
        polygon.append(corners[position].tolist())
        if len(polygon) > 3 and polygon[-1] == polygon[0]:
            del firsts[key]
    for position, polygon in polygons.items():
        if len(polygon) > 3 and _crosses_itself(np.array(polygon)):
            raise table.error(
                f"the outline of zone {keys[position][0]!r} crosses itself. Give its corners in order and, "
                "if they are those of several polygons, number the polygons in a column called part",
                position,
            )
    return polygons
