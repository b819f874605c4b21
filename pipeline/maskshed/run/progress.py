"""How far a run has come."""

import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from maskshed.errors import MaskshedError
from maskshed.run.clock import Clock


@dataclass
class RunProgress:
    videos_total: int | None = None
    """Unknown until the inputs have been listed."""
    videos: Counter[str] = field(default_factory=Counter)
    """How many have ended as `done`, `damaged`, `failed` or `skipped`, or were `unchanged` or `refused`."""
    frames_done: int = 0
    """By this run: frames that came from a checkpoint are left out."""
    frames_left: int | None = None
    """An estimate, since videos that have not begun have not been indexed."""
    running: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each video at work, its frames done and in all."""
    shots: int = 0
    objects: int = 0
    masks: int = 0
    cut_short: int = 0
    """How many prompted videos have more than one shot."""
    refusals: list[str] = field(default_factory=list)
    """The id and the cause, for the first few."""
    notes: list[str] = field(default_factory=list)
    """The first few prompted objects that have no masks, and the like, each with its video's id."""
    notes_total: int = 0
    clock: Clock = field(default_factory=Clock)
    """The CPU seconds of each stage, for the videos that are whole."""
    began: float = field(default_factory=time.monotonic)

    def count(self, sources: Iterable[object]) -> None:
        """In the background, so that work starts before a large collection has been listed."""

        def count() -> None:
            with suppress(MaskshedError):  # The run's own listing meets it too.
                self.videos_total = sum(1 for _ in sources)

        threading.Thread(target=count, daemon=True).start()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.began
