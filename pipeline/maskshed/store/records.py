"""The tables of format version 1, and the records that become their rows."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import pyarrow as pa

from maskshed.prompts.schema import PROMPT_COLUMNS

FORMAT_VERSION = 1

Status = Literal["done", "damaged", "failed", "skipped"]
SEGMENTED = ("done", "damaged")
"""The statuses of videos that have results."""


@dataclass(frozen=True)
class VideoRecord:
    """A row of `videos`."""

    video_id: str
    source: str
    status: Status
    error: str | None = None
    frames: int = 0
    """How many frames lie in the range that was asked for."""
    first_frame: int = 0
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    pixel_aspect: float = 1.0
    method: str | None = None
    settings: str | None = None
    """JSON."""
    cpu_s: float = 0.0
    discovered: bool = False
    """Objects were searched for, so a frame with no rows was examined and found empty."""
    frame_names: list[str] | None = None
    """For a folder of frames, the stem of each file, from frame 0."""
    source_fingerprint: str | None = None
    prompts_fingerprint: str | None = None

    # The store fills in the rest.
    objects: int = 0
    masks: int = 0
    mean_confidence: float | None = None
    finished_at: datetime | None = None
    file: str | None = None
    """The name of its file in `masks`, `shots` and `prompts`. None if it has no results."""

    @property
    def span(self) -> range:
        return range(self.first_frame, self.first_frame + self.frames)


@dataclass(frozen=True)
class Shot:
    """A row of `shots`. `last_frame` belongs to the shot, and leaves the screen at `end_s`."""

    shot: int
    first_frame: int
    last_frame: int
    start_s: float
    end_s: float


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema({"video_id": pa.string(), **columns})


MASKS = _schema(
    shot=pa.int32(),
    frame=pa.int32(),
    time_s=pa.float64(),
    object_id=pa.int64(),
    label=pa.string(),
    rle=pa.string(),
    height=pa.int32(),
    width=pa.int32(),
    area=pa.int32(),
    x0=pa.int32(),
    y0=pa.int32(),
    x1=pa.int32(),
    y1=pa.int32(),
    centroid_x=pa.float32(),
    centroid_y=pa.float32(),
    motion_x=pa.float32(),
    motion_y=pa.float32(),
    confidence=pa.float32(),
    prompted=pa.bool_(),
)
SHOTS = _schema(
    shot=pa.int32(), first_frame=pa.int32(), last_frame=pa.int32(), start_s=pa.float64(), end_s=pa.float64()
)
PROMPTS = _schema(**PROMPT_COLUMNS)
VIDEOS = _schema(
    source=pa.string(),
    status=pa.string(),
    error=pa.string(),
    frames=pa.int32(),
    first_frame=pa.int32(),
    width=pa.int32(),
    height=pa.int32(),
    fps=pa.float64(),
    pixel_aspect=pa.float64(),
    method=pa.string(),
    settings=pa.string(),
    cpu_s=pa.float64(),
    discovered=pa.bool_(),
    frame_names=pa.list_(pa.string()),
    source_fingerprint=pa.string(),
    prompts_fingerprint=pa.string(),
    objects=pa.int32(),
    masks=pa.int64(),
    mean_confidence=pa.float32(),
    finished_at=pa.timestamp("us", "UTC"),
    file=pa.string(),
)

SCHEMAS = {"masks": MASKS, "shots": SHOTS, "prompts": PROMPTS, "videos": VIDEOS}
