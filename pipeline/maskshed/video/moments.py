"""A place in a video as users give it: a frame number or a time."""

import math
import re
from dataclasses import dataclass

from maskshed.errors import UsageError

_FRAME = re.compile(r"(\d{1,15})(?:\.0*)?")
_SECONDS = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*s", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:\.\d+)?)")


@dataclass(frozen=True)
class Moment:
    """One of the two fields is set."""

    frame: int | None = None
    seconds: float | None = None

    def __str__(self) -> str:
        return f"frame {self.frame}" if self.seconds is None else f"time {self.seconds:g}s"


def parse_moment(value: str | int | Moment) -> Moment:
    """Read `300` (a frame), `12.5s`, `12:00` (minutes and seconds) or `1:12:00.5`."""
    if isinstance(value, Moment):
        return value
    text = str(value).strip()
    if frame := _FRAME.fullmatch(text):
        return Moment(frame=int(frame[1]))
    seconds = math.inf
    if plain := _SECONDS.fullmatch(text):
        seconds = float(plain[1])
    elif clock := _CLOCK.fullmatch(text):
        seconds = 3600 * float(clock[1] or 0) + 60 * float(clock[2]) + float(clock[3])
    if math.isinf(seconds):
        raise UsageError(f"{text!r} is neither a frame number (300) nor a time (12.5s, 12:00)")
    return Moment(seconds=seconds)
