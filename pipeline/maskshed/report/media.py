"""The pictures and overlays of a report. These alone need the sources."""

import hashlib
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from maskshed.errors import VideoError
from maskshed.exports.drawing import draw_masks
from maskshed.exports.overlay import write_overlay
from maskshed.store.selection import ChosenVideo, select
from maskshed.store.sql import quoted
from maskshed.store.tables import Tables

PICTURE_SIDE = 960


@dataclass
class Media:
    """What was made for one video."""

    picture: bool = False
    times_s: list[float] | None = None
    """If there is an overlay: the source's time of each of its frames."""
    origin_s: float = 0.0
    """The source's time at the overlay's start."""
    error: str | None = None


def page_name(video_id: str) -> str:
    """The stem of a video's files, safe in any path and URL."""
    return hashlib.sha256(video_id.encode()).hexdigest()[:16]


def render(
    store: Tables,
    folder: Path,
    pictures: Mapping[str, int],
    overlays: Collection[str],
    progress: Callable[[int, int], None] | None,
) -> dict[str, Media]:
    """`pictures` gives the frame to show for each video."""
    made: dict[str, Media] = defaultdict(Media)
    done = itertools.count(1)

    def for_each(ids: Collection[str], where: str, make: Callable[[ChosenVideo, Path, Media], None]) -> None:
        if not ids:
            return
        with select(store.folder, f"video_id IN ({', '.join(map(quoted, ids))}) AND {where}") as selection:
            for video in selection.videos:
                if (video_id := video.record.video_id) in ids:
                    try:
                        make(video, folder / page_name(video_id), made[video_id])
                    except VideoError as error:
                        made[video_id].error = str(error)
                    if progress:
                        progress(next(done), len(pictures) + len(overlays))

    def picture(video: ChosenVideo, stem: Path, media: Media) -> None:
        ((number, masks),) = video.on([pictures[video.record.video_id]])
        (pixels,) = video.source.read(number, number + 1)
        image = Image.fromarray(draw_masks(pixels, masks or ()))
        scale = min(PICTURE_SIDE / max(image.size), 1)
        image = image.resize((math.ceil(scale * image.width), math.ceil(scale * image.height)))
        image.save(stem.with_suffix(".jpg"), quality=80)
        media.picture = True

    def overlay(video: ChosenVideo, stem: Path, media: Media) -> None:
        span = video.record.span
        media.origin_s = write_overlay(video, span, stem.with_suffix(".mp4"))
        media.times_s = video.source.times_s[span.start : span.stop].round(4).tolist()

    frames = ", ".join(f"({quoted(video_id)}, {frame})" for video_id, frame in pictures.items())
    for_each(pictures, f"(video_id, frame) IN (VALUES {frames})", picture)
    for_each(overlays, "true", overlay)
    return made
