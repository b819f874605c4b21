"""What folders of frames and TIFF stacks have in common: frames that are images, with no clock."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from maskshed.video.frames import OnDamage, Video
from maskshed.video.images import BrokenImageError
from maskshed.video.levels import eight_bits, white_level
from maskshed.video.moments import Moment
from maskshed_stages.core.records import Array

NOMINAL_FPS = 24.0
"""Images carry no timing. This is the rate of DAVIS."""

_DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "F")

Images = Callable[[int], Image.Image]
"""Gives a frame's upright image by its number, or raises `BrokenImageError`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageSeries(Video):
    white: float
    """The value that stands for white in grey images deeper than 8 bits."""

    @abstractmethod
    def _images(self) -> contextlib.AbstractContextManager[Images]: ...

    def _place(self, moment: Moment) -> int:
        if moment.frame is None:
            raise self.error(f"a series of images has no clock: give a frame number, not {moment}")
        return moment.frame

    def _read(self, numbers: range, backward: bool, on_damage: OnDamage) -> Iterator[Array]:
        with self._images() as images:
            for number in reversed(numbers) if backward else numbers:
                yield self._pixels(_last_whole(images, number, on_damage))

    def _pixels(self, image: Image.Image) -> Array:
        if image.mode in _DEEP_MODES:
            image = Image.fromarray(eight_bits(np.asarray(image), self.white))
        if image.mode != "RGB":
            image = image.convert("RGBA" if image.has_transparency_data else "RGB").convert("RGB")
        if image.size != (self.width, self.height):
            image = image.resize((self.width, self.height), Image.Resampling.BILINEAR)
        return np.asarray(image)


def series_fields(images: Images, frames: int) -> dict[str, Any]:
    """The fields of an `ImageSeries` that its images decide."""
    first = images(0)
    width, height = first.size
    white = 65535.0
    if first.mode in _DEEP_MODES:
        white = white_level(lambda number: np.asarray(_last_whole(images, number, lambda _: None)), frames)
    times_s = np.arange(frames) / NOMINAL_FPS
    return {"width": width, "height": height, "fps": NOMINAL_FPS, "times_s": times_s, "white": white}


def _last_whole(images: Images, number: int, on_damage: OnDamage) -> Image.Image:
    """This frame's image or, if that is broken, the last before it that is not."""
    for shown in range(number, 0, -1):
        with contextlib.suppress(BrokenImageError):
            return images(shown)
        if shown == number:
            on_damage(number)
    return images(0)
