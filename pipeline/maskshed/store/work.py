"""An unfinished video's parts and checkpoints, and the step that hands the video over once it is whole."""

import bisect
import contextlib
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from operator import attrgetter

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from maskshed.store.checksums import damage
from maskshed.store.files import Folder, StoreError
from maskshed.store.layout import WORK, read_rows, write_table
from maskshed.store.records import PROMPTS, SEGMENTED, Shot, VideoRecord

UNFINISHED = f"{WORK}/unfinished"
COMMITTED = f"{WORK}/sealed"
"""Its name on the disk is part of the store's format."""
_FINGERPRINT = ".fingerprint"
_made_from = attrgetter("method", "settings", "source_fingerprint", "prompts_fingerprint")


@dataclass(frozen=True)
class Committed:
    """A whole video that waits under `_work` to be published. It survives a crash."""

    record: VideoRecord
    shots: list[Shot]
    sizes: dict[str, int]
    """The bytes of its files for `masks` and `prompts`. A failed or skipped video has no files."""
    unseen: list[tuple[int, int]] = field(default_factory=list)
    """The shot and id of each object that a prompt shows, and that has no visible mask there."""

    def name(self, kind: str) -> str:
        """Its file for `masks` or `prompts`, or this record's own for `json`."""
        return f"{COMMITTED}/{_key(self.record.video_id)}.{kind}"

    def names(self, kinds: Iterable[str]) -> list[str]:
        """Those of them that it has."""
        return [self.name(kind) for kind in kinds if kind in self.sizes or kind == "json"]


_COMMITTED_JSON = TypeAdapter(Committed)


def read_committed(folder: Folder, name: str) -> Committed | None:
    """None if it is not there, or is damaged, so that the video is done again."""
    try:
        video = _COMMITTED_JSON.validate_json(folder.read(name) or b"")
    except ValidationError:
        return None
    return None if any(damage(folder, video.name(table)) for table in video.sizes) else video


def stored_prompts(folder: Folder, video: VideoRecord) -> pa.Table:
    """Its rows of `prompts`, in the order in which they were committed."""

    def read() -> pa.Table:
        rows = read_rows(folder, f"prompts/{video.file}", video_id=video.video_id)
        return pa.concat_tables([PROMPTS.empty_table(), *rows]).drop_columns("video_id")

    with contextlib.suppress(StoreError, pa.ArrowException):  # The run may replace an object as it is read.
        return read()
    return read()


@dataclass(frozen=True)
class VideoWork:
    """One video's folder under `_work`. Any process may use it, and each write is whole or absent."""

    folder: Folder
    video_id: str

    def begin(self, fingerprint: str) -> None:
        """Discard what a run with another source, other prompts or other settings left behind."""
        if self.read_bytes(_FINGERPRINT) != fingerprint.encode():
            self.discard()
            self.write_bytes(_FINGERPRINT, fingerprint.encode())

    def discard(self) -> None:
        self.folder.remove_folder(self._name())

    def write_bytes(self, name: str, data: bytes | pa.Buffer) -> None:
        self.folder.write(self._name(name), data)

    def read_bytes(self, name: str) -> bytes | None:
        return self.folder.read(self._name(name))

    def commit(
        self,
        record: VideoRecord,
        shots: Sequence[Shot] = (),
        prompts: pa.Table | None = None,
        masks: Iterable[pa.Table] = (),
    ) -> Committed:
        """Write the whole video, from `masks` in order of frame and object, and drop its checkpoints.

        The result goes to `StoreWriter.add`. Committing a video again, when the first result was lost on its
        way, gives that result. A failed video keeps its checkpoints, and costs too little to be written.
        """
        totals = _Totals()
        committed = Committed(totals.completed(record), list(shots), {})
        if record.status not in SEGMENTED:
            return committed
        earlier = read_committed(self.folder, committed.name("json"))
        if earlier is not None and _made_from(earlier.record) == _made_from(record):
            return earlier
        sizes = {
            "masks": write_table(self.folder, committed.name("masks"), "masks", map(totals.count, masks))
        }
        if prompts is not None and len(prompts):
            ids = pa.repeat(record.video_id, len(prompts))
            rows = prompts.select(PROMPTS.names[1:]).add_column(0, "video_id", ids)
            sizes["prompts"] = write_table(self.folder, committed.name("prompts"), "prompts", [rows])
        committed = Committed(
            totals.completed(record), list(shots), sizes, sorted(_shown(record, shots, prompts) - totals.seen)
        )
        self.folder.write(committed.name("json"), _COMMITTED_JSON.dump_json(committed))
        self.discard()
        return committed

    def _name(self, name: str = "") -> str:
        return f"{UNFINISHED}/{_key(self.video_id)}/{name}".rstrip("/")


def count_unfinished(folder: Folder, apart_from: Iterable[str]) -> int:
    """How many videos have a folder of checkpoints."""
    return len({entry.base_name for entry in folder.entries(UNFINISHED)} - set(map(_key, apart_from)))


def _shown(record: VideoRecord, shots: Sequence[Shot], prompts: pa.Table | None) -> set[tuple[int, int]]:
    """The shot and id of each object that a prompt shows."""
    starts = [shot.first_frame for shot in shots]
    rows = [] if prompts is None else prompts.select(["frame", "object_id", "inside", "absent"]).to_pylist()
    return {
        (bisect.bisect(starts, row["frame"]) - 1, row["object_id"])
        for row in rows
        if row["object_id"]
        and row["frame"] in record.span
        and not row["absent"]
        and row["inside"] is not False
    }


class _Totals:
    """What `videos` says of a video's masks."""

    def __init__(self) -> None:
        self.objects: set[tuple[int, int]] = set()
        self.seen: set[tuple[int, int]] = set()
        self.masks = self.visible = 0
        self.confidence = 0.0

    def count(self, rows: pa.Table) -> pa.Table:
        objects = list(zip(rows["shot"].to_pylist(), rows["object_id"].to_pylist(), strict=True))
        is_visible = rows["area"].to_numpy() > 0
        self.objects.update(objects)
        self.seen.update(itertools.compress(objects, is_visible))
        confidence = rows["confidence"].to_numpy()[is_visible]
        self.masks += len(rows)
        self.visible += len(confidence)
        self.confidence += float(confidence.sum(dtype=np.float64))
        return rows

    def completed(self, record: VideoRecord) -> VideoRecord:
        return replace(
            record,
            pixel_aspect=float(record.pixel_aspect),
            objects=len(self.objects),
            masks=self.masks,
            mean_confidence=self.confidence / self.visible if self.visible else None,
            finished_at=datetime.now(UTC),
        )


def _key(video_id: str) -> str:
    return hashlib.sha256(video_id.encode()).hexdigest()[:32]
