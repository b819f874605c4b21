"""Stores written from known masks, with no Ray and no method."""

from itertools import pairwise

import numpy as np

from maskshed.store.records import Shot, VideoRecord
from maskshed.store.rows import MaskRows
from maskshed.store.writer import StoreWriter
from maskshed_stages.core.records import Patch

FPS = 25


def squares(frames=4, step=2):
    """Labels in which object 1 moves right by `step` pixels a frame, and object 2 stands still."""
    labels = np.zeros((frames, 48, 64), np.uint8)
    for frame, image in enumerate(labels):
        image[4:14, 2 + step * frame : 12 + step * frame] = 1
        image[30:40, 20:40] = 2
    return labels


def commit(
    writer, video_id, labels, *, cuts=(), names=None, confidence=None, times=None, prompts=None, **record
):
    """Each object has a row on each frame of its shot. Without `discovered`, the first is prompted."""
    frames, height, width = labels.shape
    first = record.get("first_frame", 0)
    times = np.arange(first + frames + 1) / FPS if times is None else times
    edges = [first, *cuts, first + frames]
    shots, tables = [], []
    for shot, (start, stop) in enumerate(pairwise(edges)):
        shots.append(Shot(shot, start, stop - 1, times[start], times[stop]))
        rows = MaskRows(video_id, shot, height, width)
        ids = np.setdiff1d(labels[start - first : stop - first], [0]).tolist()
        for frame in range(start, stop):
            for object_id in ids:
                rows.add(
                    frame,
                    times[frame],
                    object_id,
                    Patch(0, 0, labels[frame - first] == object_id),
                    confidence=confidence(frame, object_id) if confidence else 0.9,
                    label=(names or {}).get(object_id),
                    prompted=frame == start and not record.get("discovered"),
                )
        tables.append(rows.table())
    defaults = {"source": f"/videos/{video_id}", "status": "done", "method": "fast", "settings": "{}"}
    video = VideoRecord(video_id, frames=frames, width=width, height=height, fps=FPS, **defaults | record)
    return writer.work(video_id).commit(video, shots, prompts, tables)


def write_store(location, videos, **options):
    """`videos` maps ids to (T, H, W) labels, or to the cause of their failure."""
    with StoreWriter(location) as writer:
        for video_id, labels in videos.items():
            if isinstance(labels, str):
                writer.add(writer.work(video_id).commit(VideoRecord(video_id, video_id, "failed", labels)))
            else:
                writer.add(commit(writer, video_id, labels, **options))
    return location
