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

ANCHORS = ("centroid", "bottom")
_COLUMNS = ("zone", "name", "video", "video_id", "anchor", "polygon", "x", "y")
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
    """By the position of each zone's first row."""
    corners = np.stack([table.numbers("x"), table.numbers(table.require("y"))], axis=1)
    table.refuse(np.isnan(corners).any(axis=1), "a corner needs both x and y")
    firsts: dict[tuple, int] = {}
    polygons: dict[int, list] = {}
    for position, key in enumerate(keys):
        polygons.setdefault(firsts.setdefault(key, position), []).append(corners[position])
    return polygons
