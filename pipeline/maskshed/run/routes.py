"""One file has several ids: `a.mp4` below `tree/day1`, and `day1/a.mp4` below `tree`. It is stored once."""

import os
from collections.abc import Hashable, Iterable

from maskshed.io import files
from maskshed.video.sources import Source


class Routes:
    """The ids of stored videos by their files. An id that a manifest made up names a video of its own."""

    def __init__(self, stored: Iterable[tuple[str, str]]) -> None:
        """`stored` gives each video's id and source."""
        self._ids: dict[Hashable, str] = {}
        for video_id, source in stored:
            if is_route(video_id, source):
                self._ids.setdefault(files.identity(source), video_id)

    def stored_id(self, source: Source) -> str | None:
        return self._ids.get(files.identity(source.uri)) if is_route(source.video_id, source.uri) else None


def is_route(video_id: str, uri: str) -> bool:
    """Whether the id is the end of the path, as those are that no manifest gives."""
    return files.path_of(uri).replace(os.sep, "/").endswith(f"/{video_id}")
