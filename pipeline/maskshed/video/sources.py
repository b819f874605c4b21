"""Finding the videos that the inputs name, and giving each its id."""

import fnmatch
import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pyarrow.fs import FileType

from maskshed.errors import UsageError
from maskshed.io import files
from maskshed.store.layout import MARKER
from maskshed.video.frame_folder import frame_files, last_number
from maskshed.video.images import is_image, stem
from maskshed.video.moments import Moment

_EXTENSIONS = (
    ".264 .265 .3g2 .3gp .asf .av1 .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m1v .m2t .m2ts "
    ".m2v .m4v .mjpeg .mjpg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb .tod .ts .vob "
    ".webm .wmv .wtv .y4m"
)
VIDEO_EXTENSIONS = frozenset(_EXTENSIONS.split())
_PASSED_OVER = {"thumbnails", "thumbnail", "thumbs", "thmbnl", "@eadir", "__macosx", "$recycle.bin"}


@dataclass(frozen=True, slots=True)
class Source:
    video_id: str
    uri: str
    """It may hold credentials: store and show `files.public(uri)`."""
    name: str
    """What prompt, truth and export folders call it: the id, less its extension if that is unambiguous."""
    start: Moment | None = None
    end: Moment | None = None

    def __repr__(self) -> str:
        return f"Source({self.video_id!r}, {files.public(self.uri)!r})"


def short_name(video_id: str) -> str:
    """The id without its video extension."""
    name, extension = os.path.splitext(video_id)
    return name if extension.lower() in VIDEO_EXTENSIONS else video_id


def find_sources(
    inputs: Sequence[files.Location], exclude: Iterable[files.Location | None] = ()
) -> Iterable[Source]:
    """The videos in these files, folders, globs and URLs, apart from those in the excluded folders.

    A single input is listed as it is iterated, as its ids cannot clash. Several are listed and checked first.
    """
    excluded = frozenset(_identity(files.absolute(place)) for place in exclude if place is not None)
    listings = [_Listing(files.absolute(place), excluded) for place in inputs]
    if not listings:
        raise UsageError("give a video, a folder or a manifest")
    images = [
        listing.uri for listing in listings if is_image(files.name_of(listing.uri)) and not listing.is_glob
    ]
    if len(images) > 1:
        raise UsageError(
            f"to read images as one video, give their folder: {files.public(files.parent(images[0]))}"
        )
    for listing in listings:
        if len(listings) == 1 and not (listing.is_glob or listing.exists()):
            raise UsageError(f"{files.public(listing.uri)}: no such file or folder")
        if next(iter(listing), None) is None:
            raise UsageError(f"{files.public(listing.uri)}: found no videos or folders of frames")
    return listings[0] if len(listings) == 1 else _distinct(s for listing in listings for s in listing)


def _distinct(sources: Iterable[Source]) -> list[Source]:
    by_id: dict[str, Source] = {}
    for source in sources:
        first = by_id.setdefault(source.video_id, source)
        if first is not source and _identity(first.uri) != _identity(source.uri):
            raise UsageError(
                f"{files.public(first.uri)} and {files.public(source.uri)} would share the id "
                f"{source.video_id!r}; give the folder above both, or a manifest with a video_id column"
            )
    uses = Counter(map(short_name, by_id))
    return [s if uses[short_name(s.video_id)] == 1 else replace(s, name=s.video_id) for s in by_id.values()]


def _identity(uri: str) -> str:
    return files.path_of(uri) if files.is_url(uri) else os.path.realpath(uri)


def _is_video(name: str) -> bool:
    return short_name(name) != name


@dataclass(frozen=True)
class _Listing:
    uri: str
    excluded: frozenset[str]

    @property
    def is_glob(self) -> bool:
        return glob.has_magic(files.path_of(self.uri)) and not self.exists()

    def __iter__(self) -> Iterator[Source]:
        if not self.is_glob:
            if files.is_folder(self.uri):
                yield from self._walk(self.uri, "", ())
            else:
                name = files.as_text(files.name_of(self.uri))
                yield Source(name, self.uri, short_name(name))
            return
        root, patterns = self.uri, list[str]()
        while glob.has_magic(files.path_of(root)) and not (patterns and files.is_folder(root)):
            root, patterns = files.parent(root), [files.name_of(root), *patterns]
            if files.name_of(root) == patterns[0] == files.path_of(root):
                raise UsageError(f"{files.public(self.uri)}: a bucket's name cannot be a pattern")
        if files.is_folder(root):
            yield from self._walk(root, "", (), {tuple(patterns)})

    def exists(self) -> bool:
        try:
            return files.info(self.uri).type != FileType.NotFound
        except OSError as error:
            raise UsageError(f"{files.public(self.uri)}: {files.cause(error)}") from None

    def _walk(
        self, folder: str, prefix: str, above: tuple[str, ...], patterns: set[tuple[str, ...]] | None = None
    ) -> Iterator[Source]:
        """`patterns` are the ways in which a glob can still match below here; None takes everything."""
        identity = _identity(folder)
        if identity in above or (above and identity in self.excluded):
            return
        own_id = prefix.rstrip("/") or files.as_text(files.name_of(folder))
        try:
            entries = sorted(files.entries(folder))
        except OSError:
            yield Source(own_id, folder, own_id)  # It fails with its cause when it is indexed.
            return
        names = [entry.name for entry in entries if not entry.is_folder]
        if MARKER in names:
            return
        asked_for = not above and len(names) == len(entries)
        if _holds_frames(names, asked_for) and (patterns is None or _takes_frames(folder, names, patterns)):
            yield Source(own_id, folder, own_id)
        uses = Counter(short_name(name) for name in names if _is_video(name))
        folders = {entry.name for entry in entries if entry.is_folder}
        for name, is_folder in entries:
            rest = None if patterns is None else _after(name, patterns)
            matched = rest is None or () in rest
            video_id = prefix + files.as_text(name)
            if is_folder and name.lower() not in _PASSED_OVER and (matched or rest):
                below = None if matched else rest
                yield from self._walk(
                    files.child(folder, f"./{name}"), f"{video_id}/", (*above, identity), below
                )
            elif not is_folder and matched and _is_video(name):
                short = short_name(name)
                alone = uses[short] == 1 and not (short in folders and _is_frame_folder(folder, short))
                yield Source(
                    video_id, files.child(folder, f"./{name}"), short_name(video_id) if alone else video_id
                )


def _is_frame_folder(folder: str, name: str) -> bool:
    try:
        entries = files.entries(files.child(folder, f"./{name}"))
    except OSError:
        return False
    return _holds_frames([entry.name for entry in entries if not entry.is_folder], asked_for=False)


def _takes_frames(folder: str, names: list[str], patterns: set[tuple[str, ...]]) -> bool:
    """Whether a glob that ends in an image's extension matches this folder's frames."""
    for_images = {pattern for pattern in patterns if is_image(pattern[-1])}
    matched = [() in _after(name, for_images) for name in frame_files(names)]
    if any(matched) and not all(matched):
        raise UsageError(f"{files.public(folder)}: a pattern takes all of a folder's frames or none")
    return any(matched)


def _after(name: str, patterns: set[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """What is left of each pattern whose first part matches this name."""
    left = set()
    for pattern in patterns:
        if pattern[0] == "**":
            left |= {pattern} | (_after(name, {pattern[1:]}) if pattern[1:] else {()})
        elif fnmatch.fnmatchcase(name, pattern[0]):
            left.add(pattern[1:])
    return left


def _holds_frames(names: list[str], asked_for: bool) -> bool:
    """Images beside videos are their thumbnails or photographs, and so is a stray one in a tree."""
    if any(_is_video(name) and not name.lower().endswith(".gif") for name in names):
        return False
    frames = frame_files(names)
    if not frames or asked_for:
        return bool(frames)
    return stem(frames[0]).isdigit() or (len(frames) > 1 and last_number(stem(frames[0])) is not None)
