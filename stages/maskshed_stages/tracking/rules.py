"""The times that govern a track's life. They are in seconds, so they hold at any frame rate."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Rules:
    fps: float

    confirm_s: ClassVar[float] = 0.16
    """A candidate is followed for at least this long before it gets an id."""
    trial_s: ClassVar[float] = 2.0
    """And for at most this long, if it is too slow to show that it travels."""
    settle_s: ClassVar[float] = 0.65
    """Until this age a discovered object leans on the foreground."""
    look_back_s: ClassVar[float] = 10.0
    """How far before it was noticed a discovered object is followed back."""
    hidden_s: ClassVar[float] = 1.8
    """A discovered object ends when it has been missed for this long."""
    leaving_s: ClassVar[float] = 0.3
    """Or for this long, if it was last seen at the frame's edge, or is being followed back."""
    undetected_s: ClassVar[float] = 0.48
    """A detected object lasts at least this long with no detection, as a detector flickers."""

    def frames(self, seconds: float) -> int:
        """At least three: at a low frame rate, fewer would be no evidence."""
        return max(round(seconds * self.fps), 3)
