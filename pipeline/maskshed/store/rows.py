"""Rows of `masks` from the patches that a method gives."""

import math
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from maskshed.store.records import MASKS
from maskshed_stages.core.records import Patch
from maskshed_stages.core.rle import Runs


class MaskRows:
    """Collects the rows of one shot, in any order."""

    def __init__(self, video_id: str, shot: int, height: int, width: int) -> None:
        self._shot = {"video_id": video_id, "shot": shot, "height": height, "width": width}
        self._size = height, width
        self._rows: list[dict[str, Any]] = []

    def add(
        self,
        frame: int,
        time_s: float,
        object_id: int,
        patch: Patch,
        *,
        motion: Iterable[float] = (math.nan, math.nan),
        confidence: float = 1.0,
        label: str | None = None,
        prompted: bool = False,
    ) -> None:
        """`motion` is how far the object moved from the frame before this one, or NaN if that is unknown."""
        runs = Runs.of(patch)
        row = self._shot | {
            "frame": frame,
            "time_s": float(time_s),
            "object_id": object_id,
            "label": label,
            "rle": runs.rle(*self._size),
            "area": runs.area,
            "confidence": float(confidence),
            "prompted": bool(prompted),
        }
        if row["area"]:
            row["x0"], row["y0"], row["x1"], row["y1"] = runs.box
            row["centroid_x"], row["centroid_y"] = runs.centroid
            row["motion_x"], row["motion_y"] = (None if math.isnan(d) else float(d) for d in motion)
        self._rows.append(row)

    def table(self) -> pa.Table:
        return pa.Table.from_pylist(self._rows, MASKS)
