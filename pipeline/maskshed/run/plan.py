"""From a source and its prompts to what the passes need, and whether a stored video is to be done again."""

import json
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
import pyarrow as pa

from maskshed.io.files import public
from maskshed.prompts.prompt_set import Given, VideoPrompts, resolve
from maskshed.run.job import Job
from maskshed.store.records import Status, VideoRecord
from maskshed.store.work import VideoWork
from maskshed.video.fingerprints import fingerprint, unchanged
from maskshed.video.frame_folder import FrameFolder
from maskshed.video.opening import Video, index_video
from maskshed.video.sources import Source
from maskshed_stages.core.records import Search

MOST_STRETCHES = 256
KEYFRAME_MARGIN = 16
"""Finding a cut takes some frames before it, so a stretch starts this far past a keyframe."""

_VERSION = version("maskshed")


class RefusalError(Exception):
    """A video is stored, and not as this run would store it."""


@dataclass(frozen=True)
class Entry:
    """A video as the driver knows it, before anything has been read."""

    source: Source
    given: Given | None
    stored: VideoRecord | None
    """Its row, if the store holds results for it."""
    work: VideoWork
    earlier: pa.Table | None = None
    """The stored prompts, if the given ones add to them."""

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

    def split(self, start: int, least: int) -> list[range]:
        """The frames from `start` on, cut where seeking is cheap into ranges of at least `least`."""
        stop, edges = self.span.stop, [start]
        least = max(least, (stop - start) // MOST_STRETCHES)
        places = np.append(self.video.keyframes + KEYFRAME_MARGIN, stop)
        while edges[-1] < stop:
            edge = int(places[places >= min(edges[-1] + least, stop)].min())
            edges.append(edge if edge + least // 2 <= stop else stop)
        return list(map(range, edges, edges[1:]))


def make_plan(job: Job, entry: Entry) -> Plan:
    """Index a video and check its prompts. Raises `VideoError`."""
    video, span, prompts = _scan(entry)
    record = replace(
        entry.record(job, "done"),
        frames=len(span),
        first_frame=span.start,
        width=video.width,
        height=video.height,
        fps=video.fps,
        pixel_aspect=float(video.pixel_aspect),
        frame_names=list(map(video.frame_name, range(video.frames)))
        if isinstance(video, FrameFolder)
        else None,
        source_fingerprint=fingerprint(video.uri),
        prompts_fingerprint=prompts.digest if prompts else None,
    )
    first_id, choices = prompts.next_id if prompts else 1, job.choices
    search = Search(choices.min_area, choices.ignore.over(video), first_id) if record.discovered else None
    return Plan(video, span, prompts, search, first_id, record, entry.work)


def identity(record: VideoRecord) -> str:
    """Checkpoints are used only by a run in which all this is the same."""
    made_of = record.source_fingerprint, record.prompts_fingerprint, record.method, record.settings
    return json.dumps([_VERSION, *made_of, record.discovered])


def needs_redoing(job: Job, entry: Entry) -> bool:
    """Whether a stored video is to be done again. Raises `RefusalError` if that takes the user's word."""
    stored, wanted = entry.stored, entry.record(job, "done")
    assert stored is not None
    differences = _other_settings(stored, wanted)
    if not unchanged(entry.source.uri, stored.source_fingerprint or "", trust_stamp=not entry.has_moved):
        fingerprint(entry.source.uri)  # A file that cannot be read fails here, with its cause.
        if entry.has_moved:
            raise RefusalError(
                f"its id is taken by {stored.source}; use another store, or a manifest's video_id"
            )
        differences.append("the source's bytes have changed")
    if not differences:
        prompts = _scan(entry)[2] if entry.given else None
        if (prompts.digest if prompts else None) == stored.prompts_fingerprint:
            return False
        if job.add:
            return True
        differences.append("it is stored with other prompts, which --add adds to")
    if not job.overwrite:
        raise RefusalError(f"{'; '.join(differences)}; --overwrite replaces it")
    return True


def _scan(entry: Entry) -> tuple[Video, range, VideoPrompts | None]:
    video = index_video(entry.source.uri)
    span = video.span(entry.source.start, entry.source.end)
    return video, span, None if entry.given is None else resolve(entry.given, video, span, entry.earlier)


def _other_settings(stored: VideoRecord, wanted: VideoRecord) -> list[str]:
    if stored.method != wanted.method:
        return [f"it is stored with method {stored.method}"]
    old, new = (json.loads(r.settings or "{}") | {"discover": r.discovered} for r in (stored, wanted))
    names = sorted(name for name in old | new if old.get(name) != new.get(name))
    changes = ", ".join(f"{name} was {json.dumps(old.get(name))}" for name in names)
    return [f"it is stored with other settings ({changes})"] if names else []
