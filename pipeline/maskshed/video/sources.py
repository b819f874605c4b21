"""Finding the videos that the inputs name, and giving each its id."""

import fnmatch
import glob
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pyarrow.fs import FileType

from maskshed.errors import UsageError
from maskshed.io import files
from maskshed.io.written import MARKER, NOTE, read_written
from maskshed.video.frame_folder import frame_files, stacks_among
from maskshed.video.frames import last_number
from maskshed.video.images import is_image, stem
from maskshed.video.moments import Moment
from maskshed.video.tiff_stack import TIFF_EXTENSIONS, is_tiff

_EXTENSIONS = (
    ".264 .265 .3g2 .3gp .asf .av1 .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m1v .m2t .m2ts "
    ".m2v .m4v .mjpeg .mjpg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb .tod .ts .vob "
    ".webm .wmv .wtv .y4m"
)
VIDEO_EXTENSIONS = frozenset([*_EXTENSIONS.split(), *TIFF_EXTENSIONS])
_PASSED_OVER = {"thumbnails", "thumbnail", "thumbs", "thmbnl", "@eadir", "__macosx", "$recycle.bin"}
_Patterns = set[tuple[str, ...]]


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
    excluded = frozenset(files.identity(files.absolute(place)) for place in exclude if place is not None)
    listings = [_Listing(files.absolute(place), excluded) for place in inputs]
    if not listings:
        raise UsageError("give a video, a folder or a manifest")
    images = [listing.uri for listing in listings if listing.is_one_image]
    if len(images) > 1:
        raise UsageError(
            f"to read images as one video, give their folder: {files.public(files.parent(images[0]))}"
        )
    for position, listing in enumerate(listings):
        if len(listings) == 1 and not (listing.is_glob or listing.exists()):
            raise UsageError(f"{files.public(listing.uri)}: no such file or folder")
        if listing.is_empty:
            listings[position] = replace(listing, wants_output=True)
            if listings[position].is_empty:
                raise UsageError(f"{files.public(listing.uri)}: found no videos or folders of frames")
    return listings[0] if len(listings) == 1 else _distinct(s for listing in listings for s in listing)


def _distinct(sources: Iterable[Source]) -> list[Source]:
    by_id: dict[str, Source] = {}
    for source in _once_each(sources):
        if (first := by_id.setdefault(source.video_id, source)) is not source:
            raise UsageError(
                f"{files.public(first.uri)} and {files.public(source.uri)} would share the id "
                f"{source.video_id!r}; give the folder above both, or a manifest with a video_id column"
            )
    uses = Counter(map(short_name, by_id))
    return [s if uses[short_name(s.video_id)] == 1 else replace(s, name=s.video_id) for s in by_id.values()]


def _once_each(sources: Iterable[Source]) -> Iterator[Source]:
    """A file that several routes lead to is one video, named by the first."""
    seen = set()
    for source in sources:
        if (identity := files.identity(source.uri)) not in seen:
            seen.add(identity)
            yield source


def _links_last(root: str, sources: Iterator[Source]) -> Iterator[Source]:
    """So that a video is named for where it lies, and not for a link such as `latest`."""
    linked, real_root = [], os.path.realpath(root)
    for source in sources:
        if files.is_url(root) or os.path.realpath(source.uri) == os.path.normpath(
            os.path.join(real_root, os.path.relpath(source.uri, root))
        ):
            yield source
        else:
            linked.append(source)
    yield from linked


def is_video(name: str) -> bool:
    """By its name. A TIFF may be one too, but has to be opened."""
    return short_name(name) != name and not is_tiff(name)


@dataclass(frozen=True)
class _Listing:
    uri: str
    excluded: frozenset[Hashable]
    wants_output: bool = False
    """The folder holds nothing but an export or a report, so that is what was asked for."""

    @property
    def is_empty(self) -> bool:
        return next(iter(self), None) is None

    @property
    def is_one_image(self) -> bool:
        name = files.name_of(self.uri)
        return is_image(name) and not self.is_glob and not stacks_among(files.parent(self.uri), [name])

    @property
    def is_glob(self) -> bool:
        return glob.has_magic(files.path_of(self.uri)) and not self.exists()

    def __iter__(self) -> Iterator[Source]:
        if not self.is_glob:
            if files.is_folder(self.uri):
                yield from self._below(self.uri, None)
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
            yield from self._below(root, {tuple(patterns)})

    def exists(self) -> bool:
        try:
            return files.info(self.uri).type != FileType.NotFound
        except OSError as error:
            raise UsageError(f"{files.public(self.uri)}: {files.cause(error)}") from None

    def _below(self, root: str, patterns: _Patterns | None) -> Iterator[Source]:
        return _once_each(_links_last(root, self._walk(root, "", (), patterns, frozenset())))

    def _walk(
        self,
        folder: str,
        prefix: str,
        above: tuple[Hashable, ...],
        patterns: _Patterns | None,
        written: frozenset[str],
    ) -> Iterator[Source]:
        """`patterns` are the ways in which a glob can still match below here; None takes everything.

        `written` are the videos and folders of images that exports and reports above have left.
        """
        identity = files.identity(folder)
        if identity in above or (above and identity in self.excluded):
            return
        own_id = prefix.rstrip("/") or files.as_text(files.name_of(folder))
        try:
            listed = files.entries(folder, hidden=True)
            if (NOTE, False) in listed and (above or not self.wants_output):
                written |= read_written(folder)
        except (OSError, ValueError):
            yield Source(own_id, folder, own_id)  # It fails with its cause when it is indexed.
            return
        entries = sorted(entry for entry in listed if not entry.name.startswith("."))
        names = [entry.name for entry in entries if not entry.is_folder]
        if MARKER in names:
            return
        if written:
            names = [name for name in names if files.child(folder, f"./{name}") not in written]
        stacks = stacks_among(folder, names)
        asked_for = not above and not any(entry.is_folder for entry in entries)
        if (
            folder not in written
            and _holds_frames(names, asked_for)
            and not (stacks and stacks.intersection(frame_files(names)))
            and (patterns is None or _takes_frames(folder, names, patterns))
        ):
            yield Source(own_id, folder, own_id)
        videos = {*filter(is_video, names), *stacks}
        uses = Counter(map(short_name, videos))
        folders = {entry.name for entry in entries if entry.is_folder}
        for name, is_folder in entries:
            rest = None if patterns is None else _after(name, patterns)
            matched = rest is None or () in rest
            video_id = prefix + files.as_text(name)
            if is_folder and name.lower() not in _PASSED_OVER and (matched or rest):
                below = files.child(folder, f"./{name}")
                yield from self._walk(
                    below, f"{video_id}/", (*above, identity), None if matched else rest, written
                )
            elif matched and name in videos:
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


def _takes_frames(folder: str, names: list[str], patterns: _Patterns) -> bool:
    """Whether a glob that ends in an image's extension matches this folder's frames."""
    for_images = {pattern for pattern in patterns if is_image(pattern[-1])}
    matched = [() in _after(name, for_images) for name in frame_files(names)]
    if any(matched) and not all(matched):
        raise UsageError(f"{files.public(folder)}: a pattern takes all of a folder's frames or none")
    return any(matched)


def _after(name: str, patterns: _Patterns) -> _Patterns:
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
    if any(is_video(name) and not name.lower().endswith(".gif") for name in names):
        return False
    frames = frame_files(names)
    if not frames or asked_for:
        return bool(frames)
    return stem(frames[0]).isdigit() or (len(frames) > 1 and last_number(stem(frames[0])) is not None)
