"""A folder of images as a video."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from natsort import natsorted, ns
from PIL import Image

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.video.frames import OnDamage, Video
from maskshed.video.images import BrokenImageError, is_image, read_image, stem
from maskshed.video.moments import Moment
from maskshed_stages.core.records import Array

NOMINAL_FPS = 24.0
"""Images carry no timing. This is the rate of DAVIS."""

_DIGITS = re.compile(r"\d+")
_DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "F")
_STRAY_SHARE = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameFolder(Video):
    names: tuple[str, ...]
    white: float
    """The value that stands for white in grey images deeper than 8 bits."""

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

    def _place(self, moment: Moment) -> int:
        if moment.frame is None:
            raise self.error(f"a folder of frames has no clock: give a frame number, not {moment}")
        return moment.frame

    def _read(self, numbers: range, backward: bool, on_damage: OnDamage) -> Iterator[Array]:
        for number in reversed(numbers) if backward else numbers:
            yield self._frame(number, on_damage)

    def _frame(self, number: int, on_damage: OnDamage) -> Array:
        for shown in range(number, 0, -1):
            with contextlib.suppress(BrokenImageError):
                return self._pixels(shown)
            if shown == number:
                on_damage(number)
        return self._pixels(0)

    def _pixels(self, number: int) -> Array:
        image = read_image(files.child(self.uri, self.names[number]))
        if image.mode in _DEEP_MODES:
            levels = np.nan_to_num(np.asarray(image, np.float32)) * (255 / self.white)
            image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
        if image.mode != "RGB":
            image = image.convert("RGBA" if image.has_transparency_data else "RGB").convert("RGB")
        if image.size != (self.width, self.height):
            image = image.resize((self.width, self.height), Image.Resampling.BILINEAR)
        return np.asarray(image)


def last_number(name: str) -> int | None:
    numbers = _DIGITS.findall(name)
    return int(numbers[-1]) if numbers else None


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
    first = read_image(files.child(uri, names[0]))
    return FrameFolder(
        uri=uri,
        width=first.width,
        height=first.height,
        fps=NOMINAL_FPS,
        times_s=np.arange(len(names)) / NOMINAL_FPS,
        names=tuple(names),
        white=_white(uri, names) if first.mode in _DEEP_MODES else 65535,
    )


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


def _white(uri: str, names: list[str]) -> float:
    """Cameras put 10, 12 or 14 bits into 16: take the fewest that hold the first, middle and last image."""
    sample = (read_image(files.child(uri, names[at])) for at in (0, len(names) // 2, -1))
    brightest = max(float(np.nanmax(np.asarray(image))) for image in sample)
    return 2.0 ** np.ceil(np.log2(max(brightest, 1) + 1)) - 1
