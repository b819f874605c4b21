"""Prompts as they were given, before their video has been looked at."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from maskshed.prompts.mask_folders import MaskFolder, masks_in
from maskshed.video.moments import Moment
from maskshed.video.sources import Source
from maskshed_stages.core.records import Array, Box, Point


class Row(NamedTuple):
    origin: str
    """Where the user wrote it, for messages."""
    at: Moment | str | None
    """A string is the name of a mask file. None is the first frame of the range."""
    object_id: int | None = None
    mask: str | Array | None = None
    box: Box | None = None
    box_format: str = "xyxy"
    point: Point | None = None
    absent: bool = False
    label: str | None = None
    score: float | None = None
    detection: bool = False
    """A box that is to be matched to an object. Other boxes and points with no id are numbered."""


Given = Iterable[Row]
"""One video's prompts. It is small and picklable."""


class PromptSet(ABC):
    """The prompts of a run."""

    @abstractmethod
    def check_videos(self, sources: Iterable[Source]) -> None:
        """Raise `UsageError` if the prompts name videos that are not there. Call this before `of`."""

    @abstractmethod
    def of(self, source: Source) -> Given | None:
        """None for a video with no prompt."""


@dataclass(frozen=True)
class FolderRows:
    """The masks of one video in a folder, listed only when they are iterated."""

    folder: MaskFolder
    source: Source | None
    """None if the masks lie in the folder itself."""

    def __iter__(self) -> Iterator[Row]:
        source = self.source
        masks = (
            masks_in(self.folder.root) if source is None else self.folder.files(source.video_id, source.name)
        )
        return (Row(uri, name, mask=uri) for name, uri in masks.items())
