"""Stored masks in other tools' formats. Each format is one module here, and one line in `FORMATS`."""

import contextlib
import os
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from maskshed.errors import UsageError, VideoError
from maskshed.exports.base import Exporter, Options
from maskshed.exports.output import drafting, output_folder
from maskshed.store.guard import Guard
from maskshed.store.selection import Frame, select
from maskshed.store.tables import Tables

FORMATS = {
    "davis": "maskshed.exports.davis:Davis",
    "coco": "maskshed.exports.coco:Coco",
    "ytvis": "maskshed.exports.ytvis:YouTubeVis",
    "mots": "maskshed.exports.mots:Mots",
    "overlay": "maskshed.exports.overlay:Overlay",
    "cutout": "maskshed.exports.cutout:Cutout",
}


@dataclass(frozen=True)
class Exported:
    folder: Path
    videos: int
    frames: int
    failures: dict[str, str]
    """Why each video that could not be exported was not. The others were."""


def export(
    store: str | os.PathLike[str] | Tables,
    output: str | os.PathLike[str],
    format: str,
    *,
    where: str | None = None,
    frames: bool = False,
    prores: bool = False,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Exported:
    """Write the rows of `masks` for which the SQL condition `where` holds. docs/exports.md has the formats.

    `frames` adds the pictures to `coco` and `ytvis`, and `prores` makes `cutout` write videos. `overwrite`
    allows an output folder that is not empty, but never harms a source, a prompt or a store.
    `progress` is told how many frames are done, and of how many.
    """
    if format not in FORMATS:
        raise UsageError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    kind: type[Exporter] = pkgutil.resolve_name(FORMATS[format])
    for option, given in (("frames", frames), ("prores", prores)):
        if given and option not in kind.takes:
            raise UsageError(f"the format {format} does not take --{option}")
    done = videos = 0
    failures = {}

    def counted(chosen: Iterator[Frame]) -> Iterator[Frame]:
        nonlocal done
        for frame in chosen:
            yield frame
            done += 1
            if progress:
                progress(done, selection.frames)

    store = Tables(store)
    with select(store.folder, where) as selection:
        if not selection.frames:
            raise UsageError(f"no rows match {where}" if where else "the store has no results to export")
        folder = output_folder(output, overwrite)
        with (
            drafting(folder, Guard(store)) as drafts,
            contextlib.closing(
                kind(Options(drafts.folder, selection.labels, frames, prores, where is None))
            ) as exporter,
        ):
            for video in (video for video in selection.videos if video.span):
                try:
                    exporter.write(replace(video, frames=counted(video.frames)))
                    videos += 1
                except VideoError as error:
                    failures[video.record.video_id] = str(error)
                drafts.deliver()
            exporter.finish()
    return Exported(folder, videos, done, failures)
