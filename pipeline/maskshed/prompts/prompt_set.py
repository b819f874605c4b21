"""The prompts of a run, from a folder, a table or options."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pyarrow.fs import FileType

from maskshed.errors import UsageError
from maskshed.io import files
from maskshed.prompts.geometry import BOX_FORMATS, parse_box, parse_point
from maskshed.prompts.mask_folders import MaskFolder
from maskshed.prompts.rows import FolderRows, Given, PromptSet, Row
from maskshed.prompts.tables import PromptTable
from maskshed.prompts.video_prompts import VideoPrompts, resolve
from maskshed.video.images import is_image
from maskshed.video.moments import parse_moment
from maskshed.video.sources import Source, short_name
from maskshed_stages.core.records import Array

__all__ = ["Given", "PromptSet", "VideoPrompts", "direct_prompts", "open_prompts", "resolve"]

_WITH_ID = re.compile(r"\s*([1-9]\d{0,8})\s*:(.*)", re.DOTALL)
_Shape = TypeVar("_Shape")


def open_prompts(
    prompts: files.Location | None = None,
    *,
    mask: files.Location | Array | None = None,
    boxes: Sequence[Any] = (),
    points: Sequence[Any] = (),
    at: str | int | None = None,
    box_format: str = "xyxy",
    min_score: float | None = None,
) -> PromptSet | None:
    """Check the form of the prompts. None if there are none."""
    rows = direct_prompts(mask, boxes, points, at, box_format)
    if prompts is not None and rows:
        raise UsageError("give either --prompts, or --mask, --box and --point")
    if at is not None and not rows:
        raise UsageError("--at places a --mask, --box or --point; give one of those")
    uri = None if prompts is None else _existing(prompts)
    if uri is not None and not files.is_folder(uri):
        if is_image(uri):
            raise UsageError(f"{files.public(uri)}: give a single mask with --mask")
        return PromptTable(uri, box_format, min_score)
    if min_score is not None:
        raise UsageError("--min-score applies to a table given with --prompts")
    if uri is not None:
        return _FolderPrompts(MaskFolder(uri))
    return _SamePrompts(rows) if rows else None


def direct_prompts(
    mask: Any,
    boxes: Sequence[Any],
    points: Sequence[Any],
    at: str | int | None = None,
    box_format: str = "xyxy",
) -> list[Row]:
    """The prompts of the options. A box or point in text may start with its object's id: `2:10,20`."""
    if box_format not in BOX_FORMATS:
        raise UsageError(f"there is no box format {box_format!r}; choose from {', '.join(BOX_FORMATS)}")
    moment, rows = None if at is None else parse_moment(at), []
    if mask is not None:
        rows.append(
            Row("--mask", moment, mask=_existing(mask) if isinstance(mask, str | os.PathLike) else mask)
        )
    for given in boxes:
        object_id, box = _parse("--box", given, lambda text: parse_box(text, box_format))
        rows.append(Row("--box", moment, object_id, box=box, box_format=box_format))
    for given in points:
        object_id, point = _parse("--point", given, parse_point)
        rows.append(Row("--point", moment, object_id, point=point))
    return rows


def _existing(location: files.Location) -> str:
    uri = files.absolute(location)
    try:
        if files.info(uri).type == FileType.NotFound:
            raise FileNotFoundError
    except OSError as error:
        raise UsageError(f"{files.public(uri)}: {files.cause(error)}") from None
    return uri


def _parse(option: str, given: Any, parse: Callable[[Any], _Shape]) -> tuple[int | None, _Shape]:
    with_id = _WITH_ID.fullmatch(given) if isinstance(given, str) else None
    try:
        return (int(with_id[1]), parse(with_id[2])) if with_id else (None, parse(given))
    except ValueError as error:
        raise UsageError(f"{option} {given}: {error}") from None


@dataclass(frozen=True)
class _SamePrompts(PromptSet):
    """Options apply to every video."""

    rows: list[Row]

    def check_videos(self, sources: Iterable[Source]) -> None:
        pass

    def of(self, source: Source) -> Given:
        return self.rows


class _FolderPrompts(PromptSet):
    """It may hold masks for more videos than are given. A single video's may lie in the folder itself."""

    def __init__(self, folder: MaskFolder) -> None:
        self._folder, self._flat = folder, False

    def check_videos(self, sources: Iterable[Source]) -> None:
        if any(self.of(source) for source in sources):
            return
        first, *others = itertools.islice(sources, 2)
        self._flat = not others and any(is_image(entry.name) for entry in files.entries(self._folder.root))
        if not self._flat:
            raise UsageError(
                f"{files.public(self._folder.root)}: it has masks for none of the videos; "
                f"those for {first.video_id!r} would be named like {first.name}/00000.png"
            )

    def of(self, source: Source) -> Given | None:
        if self._flat:
            return FolderRows(self._folder, None)
        found = self._folder.folder_of(source.video_id, short_name(source.video_id))
        return FolderRows(self._folder, source) if found else None
