"""Prompts are added to videos as they are stored: under their ids, with their ranges, method and settings."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from maskshed.errors import UsageError
from maskshed.io.files import Location, identity, public
from maskshed.run.job import Choices
from maskshed.run.routes import is_route
from maskshed.store.files import Folder
from maskshed.store.layout import is_store
from maskshed.store.tables import Tables
from maskshed.video.moments import parse_moment
from maskshed.video.sources import Source


def as_stored(store: Location, sources: Iterable[Source], choices: Choices) -> tuple[list[Source], Choices]:
    """Fill in what the user left out. The choices are those of the first video that is stored."""
    by_source: dict[Hashable, list[dict[str, Any]]] = defaultdict(list)
    by_id: dict[str, list[dict[str, Any]]] = {}
    if is_store(Folder.at(store)):
        segmented = "FROM videos WHERE file IS NOT NULL AND settings IS NOT NULL ORDER BY video_id"
        for row in Tables(store).sql(f"SELECT video_id, source, method, settings {segmented}").to_pylist():
            by_source[identity(row["source"])].append(row)
            by_id[row["video_id"]] = [row]
    found, inherited = [], None
    for source in sources:
        rows = by_source.get(identity(source.uri)) or by_id.get(source.video_id, [])  # It may have moved.
        rows = [row for row in rows if row["video_id"] == source.video_id] or rows
        if source.video_id not in by_id and not is_route(source.video_id, source.uri):
            rows = []  # A manifest gives the file a new id, so it is a new video.
        if len(rows) > 1:
            ids = ", ".join(row["video_id"] for row in rows)
            raise UsageError(f"{public(source.uri)} is stored as {ids}; name one with a manifest's video_id")
        if rows:
            settings = json.loads(rows[0]["settings"])
            start, end = (
                parse_moment(settings[end]) if end in settings else None for end in ("start", "end")
            )
            video_id = rows[0]["video_id"]
            source = replace(source, video_id=video_id, start=source.start or start, end=source.end or end)
            inherited = inherited or choices.completed_by(rows[0]["method"], rows[0]["settings"])
        found.append(source)
    return found, inherited or choices
