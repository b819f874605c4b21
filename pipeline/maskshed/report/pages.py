"""What a report's pages say."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from maskshed.exports.drawing import colour_of
from maskshed.report.media import Media, page_name
from maskshed.store.sql import Connection, session, stream
from maskshed.store.tables import Tables

Row = dict[str, Any]

LANES = 30
"""A page has a timeline for this many objects, the least confident."""
STEPS = 300
"""A timeline's resolution."""

VIDEOS = """
    SELECT videos.* EXCLUDE (frame_names, settings), lowest, coalesce(weakest, first_frame) AS shown_frame
    FROM videos LEFT JOIN (
        SELECT video_id, min(confidence) AS lowest, arg_min(frame, (confidence, frame)) AS weakest
        FROM masks WHERE area > 0 GROUP BY video_id
    ) USING (video_id)
    ORDER BY list_position(['failed', 'damaged', 'done', 'skipped'], status), mean_confidence NULLS LAST,
        video_id
"""
_TIMELINES = f"""
    WITH steps AS (
        SELECT video_id, shot, object_id, min(label) AS label, min(time_s) AS time_s, avg(area) AS area,
            min({{confidence: confidence, frame: frame}}) FILTER (area > 0) AS weakest
        FROM masks JOIN videos USING (video_id)
        GROUP BY video_id, shot, object_id, (frame::BIGINT - first_frame) * {STEPS} // frames
    ), lanes AS (
        SELECT video_id, shot, object_id, min(label) AS label, min(weakest) AS weakest,
            list([time_s, area, weakest.confidence] ORDER BY time_s) AS steps
        FROM steps GROUP BY video_id, shot, object_id HAVING max(area) > 0
        QUALIFY row_number() OVER (PARTITION BY video_id ORDER BY min(weakest), shot, object_id) <= {LANES}
    )
    SELECT video_id, coalesce(all_lanes, []), coalesce(all_shots, [])
    FROM videos
    LEFT JOIN (SELECT video_id, list(lanes ORDER BY shot, object_id) AS all_lanes FROM lanes GROUP BY 1)
        USING (video_id)
    LEFT JOIN (SELECT video_id, list(shots ORDER BY shot) AS all_shots FROM shots GROUP BY 1) USING (video_id)
"""


def timelines(store: Tables) -> Iterator[tuple[Any, ...]]:
    """Each video's id, its objects' lanes, and its shots."""

    def query(db: Connection) -> Iterator[tuple[Any, ...]]:
        return stream(db.sql(_TIMELINES), batch_rows=64)

    with session(store.folder, query, _TIMELINES) as rows:
        yield from rows


def table_row(video: Row, media: Media | None) -> Row:
    shown = {name: video[name] for name in ("video_id", "status", "error", "frames", "objects")}
    rounded = {name: video[name] and round(video[name], 3) for name in ("mean_confidence", "lowest")}
    return shown | rounded | {"page": page_name(video["video_id"]), "picture": bool(media and media.picture)}


def context(store: Tables, folder: Path, video: Row, lanes: list[Row], shots: list[Row], media: Media) -> Row:
    location = store.folder.location
    start_s, end_s = (shots[0]["start_s"], shots[-1]["end_s"]) if shots else (0.0, 0.0)
    for lane in lanes:
        lane["area_path"], lane["confidence_path"] = _paths(
            lane.pop("steps"), (end_s - start_s) / min(video["frames"] or 1, STEPS)
        )
    weakest = min(
        lanes, key=lambda lane: (lane["weakest"]["confidence"], lane["weakest"]["frame"]), default=None
    )
    return {
        "video": video,
        "page": page_name(video["video_id"]),
        "media": media,
        "shots": shots,
        "lanes": lanes,
        "weakest": weakest,
        "start_s": start_s,
        "length_s": max(end_s - start_s, 1e-3),
        "correction": shlex.join(["maskshed", "segment", video["source"], "-o", location, "--add"]),
        "rendering": shlex.join(
            ["maskshed", "report", location, "-o", str(folder.absolute()), f"--video={video['video_id']}"]
        ),
    }


def css_colour(object_id: int) -> str:
    return "#" + bytes(colour_of(object_id)).hex()


def _paths(steps: list[list[Any]], step_s: float) -> tuple[str, str]:
    """SVG paths, 100 high over the source's time, of the area against its largest and of the confidence."""
    largest = max(area for _, area, _ in steps)
    areas = " ".join(f"{time_s:.3f},{100 - 90 * area / largest:.0f}" for time_s, area, _ in steps)
    line, pen = [], "M"
    for time_s, _, confidence in steps:
        if confidence is not None:
            line.append(f"{pen}{time_s:.3f},{100 - 96 * confidence:.0f}" + "h0" * (pen == "M"))
        pen = "M" if confidence is None else "L"
    return f"M{steps[0][0]:.3f},100 {areas} h{step_s:.3f} V100 Z", "".join(line)
