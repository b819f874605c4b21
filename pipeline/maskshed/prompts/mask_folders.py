"""Folders of masks in DAVIS's layout, `VIDEO/00000.png`, for prompts and for truth."""

import unicodedata
from collections.abc import Iterator

from maskshed.errors import UsageError, VideoError
from maskshed.io import files
from maskshed.video.images import is_image, stem
from maskshed.video.sources import short_name


class MaskFolder:
    def __init__(self, root: files.Location) -> None:
        self.root = files.absolute(root)
        if not files.is_folder(self.root):
            raise UsageError(f"{files.public(self.root)}: no such folder")

    def names(self) -> list[str]:
        """The folders below the root that hold masks."""
        return list(self._names(""))

    def folder_of(self, video_id: str, name: str) -> str | None:
        """A video's folder, named by its id or its name, with its accents composed or not."""
        spellings = (
            unicodedata.normalize(form, text) for text in (video_id, name) for form in ("NFC", "NFD")
        )
        candidates = (
            files.child(self.root, f"./{text}") for text in dict.fromkeys([video_id, name, *spellings])
        )
        return next(filter(files.is_folder, candidates), None)

    def files(self, video_id: str, name: str) -> dict[str, str]:
        """The URIs of a video's masks, by their file names without the extension."""
        if folder := self.folder_of(video_id, name):
            return masks_in(folder)
        if name != short_name(video_id) and self.folder_of(short_name(video_id), short_name(video_id)):
            raise VideoError(
                f"{files.public(self.root)}: several videos go by {short_name(video_id)!r}; "
                f"name this one's folder {video_id!r}"
            )
        return {}

    def _names(self, prefix: str) -> Iterator[str]:
        entries = sorted(files.entries(files.child(self.root, f"./{prefix}")))
        if prefix and any(is_image(entry.name) for entry in entries):
            yield prefix.rstrip("/")
        for entry in entries:
            if entry.is_folder:
                yield from self._names(f"{prefix}{entry.name}/")


def masks_in(folder: str) -> dict[str, str]:
    try:
        names = sorted(entry.name for entry in files.entries(folder) if is_image(entry.name))
    except OSError as error:
        raise VideoError(f"{files.public(folder)}: {files.cause(error)}") from None
    by_stem: dict[str, str] = {}
    for name in names:
        if by_stem.setdefault(stem(name), name) != name:
            raise VideoError(
                f"{files.public(folder)}: {by_stem[stem(name)]} and {name} are for the same frame"
            )
    return {key: files.child(folder, f"./{name}") for key, name in by_stem.items()}
