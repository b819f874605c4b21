"""A folder of images as a video."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from natsort import natsorted, ns
from PIL import Image

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.video.frames import last_number
from maskshed.video.image_series import Images, ImageSeries, series_fields
from maskshed.video.images import is_image, read_image, stem
from maskshed.video.tiff_stack import is_stack, is_tiff

_DIGITS = re.compile(r"\d+")
_STRAY_SHARE = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameFolder(ImageSeries):
    names: tuple[str, ...]

    def frame_name(self, number: int) -> str:
        return stem(self.names[number])

    def frame_named(self, name: str) -> int:
        number = self._number_of(name)
        if number is None:
            raise self.error(
                f"no frame is named {name!r}; they run from {self.names[0]!r} to {self.names[-1]!r}"
            )
        return number

    @functools.cached_property
    def _number_of(self) -> Callable[[str], int | None]:
        return frame_numbers([stem(name) for name in self.names])

    def _images(self) -> contextlib.AbstractContextManager[Images]:
        return contextlib.nullcontext(functools.partial(_image, self.uri, self.names))


def _image(uri: str, names: Sequence[str], number: int) -> Image.Image:
    return read_image(files.child(uri, names[number]))


def frame_numbers(stems: Sequence[str]) -> Callable[[str], int | None]:
    """Finds a mask's frame by its name, or by the number in its name where no two frames share one."""
    by_name = {name: number for number, name in enumerate(stems)}
    by_number = {last_number(name): number for name, number in by_name.items()}
    if None in by_number or len(by_number) < len(by_name):
        by_number = {}
    return functools.partial(_look_up, by_name, by_number)


def _look_up(by_name: dict[str, int], by_number: dict[int | None, int], name: str) -> int | None:
    return by_name.get(name, by_number.get(last_number(name)))


def frame_files(names: Iterable[str]) -> list[str]:
    """The images that are frames, in no order. A cover or a thumbnail among a numbered series is not."""
    images = [name for name in names if is_image(name)]
    numbered = [name for name in images if _DIGITS.search(stem(name))]
    patterns = [_pattern(name) for name in numbered]
    if not patterns:
        return images
    usual, count = Counter(patterns).most_common(1)[0]
    if count < (1 - _STRAY_SHARE) * len(numbered):
        return numbered
    return [name for name, pattern in zip(numbered, patterns, strict=True) if pattern == usual]


def index_folder(uri: str) -> FrameFolder:
    listed = (entry.name for entry in files.entries(uri) if not entry.is_folder)
    names = natsorted(sorted(frame_files(listed)), key=stem, alg=ns.IGNORECASE)
    if not names:
        raise VideoError(f"{files.public(uri)}: the folder holds no frames")
    for name in names:
        files.check_name(name)
    if clash := _same_frame(names):
        raise VideoError(f"{files.public(uri)}: {clash} name the same frame; keep one series in the folder")
    if is_stack(files.child(uri, names[0])):
        raise VideoError(f"{files.public(uri)}: {names[0]} is a stack of frames; name each stack as a video")
    images = functools.partial(_image, uri, names)
    return FrameFolder(uri=uri, names=tuple(names), **series_fields(images, len(names)))


def stacks_among(folder: str, names: Iterable[str]) -> set[str]:
    """The TIFFs that are videos by themselves. Of a series of plain frames, only the first is opened."""
    series: dict[str, list[str]] = {}
    for name in filter(is_tiff, names):
        series.setdefault(_pattern(name), []).append(name)

    def may_be_stack(name: str) -> bool:
        try:
            return is_stack(files.child(folder, f"./{name}"))
        except VideoError:  # It fails with its cause when it is indexed, and is not passed over in silence.
            return True

    return {
        name for alike in series.values() if may_be_stack(alike[0]) for name in alike if may_be_stack(name)
    }


def _pattern(name: str) -> str:
    return _DIGITS.sub("#", stem(name)).lower()


def _same_frame(names: list[str]) -> str | None:
    """Two images of one frame, as when masks or a second camera's frames lie among them."""
    series = Counter(map(_pattern, names))
    seen: dict[object, str] = {}
    for name in names:
        in_series = series[_pattern(name)] > max(_STRAY_SHARE * len(names), 1)
        first = seen.setdefault(
            tuple(map(int, _DIGITS.findall(stem(name)))) if in_series else stem(name), name
        )
        if first != name:
            return f"{first} and {name}"
    return None
