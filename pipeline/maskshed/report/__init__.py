"""Static HTML for reviewing a store: a table of its videos, and a page for each."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from maskshed.errors import UsageError
from maskshed.exports.output import drafting, output_folder
from maskshed.report import media, pages
from maskshed.store.guard import Guard
from maskshed.store.tables import Tables

_ASSETS = ("maskshed-report.css", "table.js", "review.js")


@dataclass(frozen=True)
class Report:
    index: Path
    videos: int
    overlays: int


def write_report(
    store: str | os.PathLike[str] | Tables,
    output: str | os.PathLike[str],
    *,
    overlays: int = 20,
    thumbnails: int = 200,
    videos: Sequence[str] = (),
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """The least confident videos get `overlays` and `thumbnails`, and those named in `videos` get both too.

    `progress` is told how many pictures and overlays are done, and of how many.
    """
    store = Tables(store)
    if min(overlays, thumbnails) < 0:
        raise UsageError("--overlays and --thumbnails cannot be negative")
    asked = [store.video(video_id).video_id for video_id in videos]
    rows = {row["video_id"]: row for row in store.sql(pages.VIDEOS).to_pylist()}
    ranked = [video_id for video_id, row in rows.items() if row["frames"]]
    to_play = {*ranked[:overlays], *asked}
    to_show = {video_id: rows[video_id]["shown_frame"] for video_id in (*ranked[:thumbnails], *to_play)}

    folder = output_folder(output, overwrite, own_file=_ASSETS[0])
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__name__), autoescape=True, trim_blocks=True)
    templates.filters["colour"] = pages.css_colour

    def write(template: str, name: str, **values: Any) -> None:
        templates.get_template(template).stream(values).dump(str(drafts.folder / name), "utf-8")

    with drafting(folder, Guard(store)) as drafts:
        for asset in _ASSETS:
            (drafts.folder / asset).write_bytes(
                (resources.files(__name__) / "templates" / asset).read_bytes()
            )
        (drafts.folder / "videos").mkdir()
        made = media.render(store, drafts.folder / "videos", to_show, to_play, progress)
        for video_id, lanes, shots in pages.timelines(store):
            if video := rows.get(video_id):
                context = pages.context(store, folder, video, lanes, shots, made.get(video_id, media.Media()))
                write("video.html", f"videos/{media.page_name(video_id)}.html", **context)
        listed = [pages.table_row(row, made.get(video_id)) for video_id, row in rows.items()]
        write("index.html", "index.html", rows=listed, status=store.status())
    return Report(folder / "index.html", len(rows), sum(each.times_s is not None for each in made.values()))
