"""What video files and frame folders have in common: numbered, timed, upright frames."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from maskshed.errors import VideoError
from maskshed.io.files import public
from maskshed.video.moments import Moment
from maskshed_stages.core.records import Array

OnDamage = Callable[[int], None]
"""Told the number of a frame that does not decode."""

_TIME_SLACK = 0.25
"""A time that falls short of a frame by this part of a frame's length was rounded, and means that frame."""


def last_number(name: str) -> int | None:
    numbers = re.findall(r"\d+", name)
    return int(numbers[-1]) if numbers else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Video(ABC):
    """The index of a video. It holds no open file, and can be sent to other processes."""

    uri: str = field(repr=False)
    width: int
    height: int
    fps: float
    times_s: Array
    """(frames,) float64, rising: when a player shows each frame."""
    pixel_aspect: Fraction = Fraction(1)
    """An upright pixel's width over its height."""
    damage: str | None = None
    """Where the file is cut off or broken. The readable frames are indexed."""

    @property
    def frames(self) -> int:
        return len(self.times_s)

    @property
    def keyframes(self) -> Array:
        """The frames at which reading can start with nothing decoded in vain."""
        return np.arange(self.frames)

    def read(
        self,
        start: int = 0,
        stop: int | None = None,
        backward: bool = False,
        on_damage: OnDamage | None = None,
    ) -> Generator[Array, None, None]:
        """The frames from `start` up to `stop`, as (height, width, 3) uint8 RGB, last first if `backward`.

        A frame that does not decode is replaced by the one before it, as a player does.
        """
        numbers = range(self.frames)[max(start, 0) : None if stop is None else max(stop, 0)]
        if numbers:
            yield from self._read(numbers, backward, on_damage or (lambda number: None))

    @abstractmethod
    def _read(self, numbers: range, backward: bool, on_damage: OnDamage) -> Iterator[Array]: ...

    def frame_name(self, number: int) -> str:
        """What a frame's mask file is called, without its extension."""
        return f"{number:05d}"

    def frame_named(self, name: str) -> int:
        """The frame that a mask file of this name, without its extension, is for."""
        number = last_number(name)
        if number is None:
            raise self.error(f"{name!r} holds no frame number; name masks like 00000.png")
        if number >= self.frames:
            raise self.error(f"there is no frame {number}; the last is {self.frames - 1}")
        return number

    def frame_at(self, moment: Moment) -> int:
        number = self._place(moment)
        if number >= self.frames:
            raise self.error(
                f"{moment} is past the last frame, {self.frames - 1} (at {self.times_s[-1]:.2f}s)"
            )
        return number

    def span(self, start: Moment | None = None, end: Moment | None = None) -> range:
        """The frames from `start` up to `end`, which may lie past the video's own end."""
        first = 0 if start is None else self.frame_at(start)
        stop = self.frames if end is None else min(self._place(end), self.frames)
        if stop <= first:
            raise self.error(f"there are no frames from {start or 'the start'} up to {end}")
        return range(first, stop)

    def error(self, cause: str) -> VideoError:
        return VideoError(f"{public(self.uri)}: {cause}")

    def _place(self, moment: Moment) -> int:
        if moment.seconds is None:
            return moment.frame or 0
        shown = max(int(np.searchsorted(self.times_s, moment.seconds, side="right")) - 1, 0)
        until = self.times_s[shown + 1] if shown + 1 < self.frames else self.times_s[shown] + 1 / self.fps
        slack = _TIME_SLACK * min(until - self.times_s[shown], 1 / self.fps)
        return shown + bool(moment.seconds >= until - slack)
