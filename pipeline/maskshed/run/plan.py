"""From a source and its prompts to what the passes need."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
import pyarrow as pa
from natsort import natsorted

from maskshed.io.files import public
from maskshed.prompts.corrections import PromptLayers
from maskshed.prompts.rows import Given
from maskshed.prompts.video_prompts import VideoPrompts, checked_rows, in_effect, objects_outside
from maskshed.run.job import Job
from maskshed.store.records import SEGMENTED, Status, VideoRecord
from maskshed.store.work import VideoWork
from maskshed.video.fingerprints import fingerprint, stamp, unchanged
from maskshed.video.frame_folder import FrameFolder
from maskshed.video.opening import Video, index_video
from maskshed.video.sources import Source
from maskshed_stages.core.records import Search
from maskshed_stages.features.cuts import CONTEXT

MOST_RANGES = 256

_VERSION = version("maskshed")
_REPLACED = "it changed while it was being segmented; give the same command again"


@dataclass(frozen=True)
class QueuedVideo:
    """A video as the driver knows it, before anything has been read."""

    source: Source
    given: Given | None
    stored: VideoRecord | None
    """Its row, if the store holds results for it or has lost them."""
    work: VideoWork
    earlier: PromptLayers | None = None
    """The stored prompts, if they carry over."""

    @property
    def is_lost(self) -> bool:
        return self.stored is not None and self.stored.status not in SEGMENTED

    @property
    def has_moved(self) -> bool:
        return self.stored is not None and self.stored.source != public(self.source.uri)

    def record(self, job: Job, status: Status, error: str | None = None) -> VideoRecord:
        return VideoRecord(
            self.source.video_id,
            public(self.source.uri),
            status,
            error,
            method=job.method_name,
            settings=job.settings(self.source),
            discovered=job.discover or bool(job.add and self.stored and self.stored.discovered),
        )


@dataclass(frozen=True)
class Plan:
    video: Video
    span: range
    prompts: VideoPrompts | None
    search: Search | None
    first_id: int
    """Objects that no prompt names are numbered from here."""
    record: VideoRecord
    work: VideoWork
    stored_prompts: pa.Table
    """With the corrections that have no effect in this run."""
    notes: tuple[str, ...]
    """What the user should know of how the prompts were taken."""

    def check_source(self) -> None:
        """Raises `VideoError`, and drops the checkpoints, if the frames may have come from two files."""
        if not unchanged(self.video.uri, self.record.source_fingerprint or ""):
            self.work.discard()
            raise self.video.error(_REPLACED)

    def split(self, start: int, least: int) -> list[range]:
        """The frames from `start` on, cut where seeking is cheap into ranges of at least `least`."""
        stop, edges = self.span.stop, [start]
        least = max(least, (stop - start) // MOST_RANGES)
        # Finding a cut takes the frames before it, so a range starts that far past a keyframe.
        places = np.append(self.video.keyframes + CONTEXT, stop)
        while edges[-1] < stop:
            edge = int(places[places >= min(edges[-1] + least, stop)].min())
            edges.append(edge if edge + least // 2 <= stop else stop)
        return list(map(range, edges, edges[1:]))


def make_plan(job: Job, queued: QueuedVideo) -> Plan:
    """Index a video and check its prompts. Raises `VideoError`."""
    before = stamp(queued.source.uri)
    video = index_video(queued.source.uri)
    span = video.span(queued.source.start, queued.source.end)
    layers = layered_prompts(job, queued, video)
    prompts = in_effect(layers.rows, video, span)
    if not (source_fingerprint := fingerprint(video.uri)).startswith(before):
        raise video.error(_REPLACED)
    record = replace(
        queued.record(job, "done"),
        frames=len(span),
        first_frame=span.start,
        width=video.width,
        height=video.height,
        fps=video.fps,
        pixel_aspect=float(video.pixel_aspect),
        frame_names=list(map(video.frame_name, range(video.frames)))
        if isinstance(video, FrameFolder)
        else None,
        source_fingerprint=source_fingerprint,
        prompts_fingerprint=layers.fingerprint,
    )
    first_id, choices = prompts.next_id if prompts else 1, job.choices
    search = Search(choices.min_area, choices.ignore.over(video), first_id) if record.discovered else None
    notes = tuple(_notes(job, queued, video, span, layers))
    return Plan(video, span, prompts, search, first_id, record, queued.work, layers.table, notes)


def layered_prompts(job: Job, queued: QueuedVideo, video: Video | None) -> PromptLayers:
    """The prompts that this run would store. `video` is needed if any are given."""
    earlier = queued.earlier if job.add else None
    rows = earlier.rows if earlier else []
    if queued.given is not None:
        assert video is not None
        rows = checked_rows(queued.given, video, video.span(queued.source.start, queued.source.end), rows)
    return earlier.corrected(rows) if earlier else (queued.earlier or PromptLayers()).rebased(rows)


def identity(record: VideoRecord) -> str:
    """Checkpoints are used only by a run in which all this is the same."""
    made_of = record.source_fingerprint, record.prompts_fingerprint, record.method, record.settings
    return json.dumps([_VERSION, *made_of, record.discovered])


def _notes(job: Job, queued: QueuedVideo, video: Video, span: range, layers: PromptLayers) -> Iterator[str]:
    shown = [row for row in layers.rows if row.object_id and row.shows_object]
    inside = {row.object_id for row in shown if row.frame in span}
    prompted = objects_outside(queued.given or (), video, span).union(row.object_id or 0 for row in shown)
    for name in natsorted(prompted - inside):
        what = f"object {name}" if isinstance(name, int) else f"the object of {name}"
        yield f"{what} is left out, as no prompt shows it in frames {span.start} to {span.stop - 1}"
    if layers.corrections and not job.add:
        yield "its corrections were kept; --afresh drops them"
