"""What `segment` shows: progress and notices on standard error, then a summary on standard output."""

import logging
from collections import deque
from datetime import timedelta
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from maskshed.errors import UsageError
from maskshed.io.files import public
from maskshed.run.tally import Tally

LINE_S = 10.0
"""How often progress is printed where there is no terminal to redraw."""
PACE_SAMPLES = 120
_ENDS = {
    "done": "done",
    "damaged": "damaged",
    "unchanged": "already stored",
    "skipped": "skipped (no prompt)",
    "failed": "failed",
    "refused": "refused",
}

log = logging.getLogger("maskshed")


class RunDisplay(logging.Handler):
    def __init__(self, store: str) -> None:
        super().__init__()
        self.tally: Tally | None = None
        self._store = public(store)
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = Progress(
            SpinnerColumn(),
            BarColumn(20),
            TextColumn("{task.description}"),
            console=self._console,
            auto_refresh=False,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=None)
        self._pace: deque[tuple[float, int]] = deque(maxlen=PACE_SAMPLES)
        self._printed_at = 0.0

    def __enter__(self) -> "RunDisplay":
        log.addHandler(self)
        log.setLevel(logging.INFO)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._console.is_terminal:
            self._bar.stop()
        log.removeHandler(self)
        if isinstance(error, KeyboardInterrupt):
            self._console.print("Stopped. Give the same command again to go on.")
        elif self.tally and (error is None or (isinstance(error, UsageError) and self.tally.refusals)):
            print(self._summary(self.tally))

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(record.getMessage())

    def show(self, tally: Tally) -> None:
        self._bar.start()  # No sooner, as it would swallow the progress bars of a download.
        self.tally, now = tally, tally.elapsed_s
        if not tally.frames_done:
            self._pace.clear()
        self._pace.append((now, tally.frames_done))
        since, before = self._pace[0]
        pace = (tally.frames_done - before) / max(now - since, 1e-9)
        videos = "?" if tally.videos_total is None else f"{tally.videos_total:,}"
        line = f"{tally.videos.total():,}/{videos} videos, {tally.frames_done:,} frames"
        total = None if tally.frames_left is None else tally.frames_done + tally.frames_left
        if pace and tally.frames_left is not None:
            line += f", {pace:,.0f} frames/s, {timedelta(seconds=round(tally.frames_left / pace))} left"
        self._bar.update(self._task, description=line, completed=tally.frames_done, total=total, refresh=True)
        if (
            not self._console.is_terminal
            and pace
            and (not self._printed_at or now - self._printed_at >= LINE_S)
        ):
            self._printed_at = now
            self._console.print(line)

    def _summary(self, tally: Tally) -> str:
        ends = ", ".join(
            f"{tally.videos[end]:,} {words}" for end, words in _ENDS.items() if tally.videos[end]
        )
        lines = [f"{_count(tally.videos.total(), 'video')}: {ends}"]
        if tally.shots:
            lines.append(
                f"{_count(tally.masks, 'mask')} of {_count(tally.objects, 'object')} "
                f"in {_count(tally.shots, 'shot')}; {_count(tally.frames_done, 'frame')} "
                f"in {tally.elapsed_s:,.1f} s ({tally.frames_done / tally.elapsed_s:,.0f} frames/s)"
            )
        if tally.cut_short:
            lines.append(
                f"Cuts were found in {_count(tally.cut_short, 'prompted video')}. "
                "An object ends with its shot: prompt each shot, or give --one-shot."
            )
        lines += tally.notes
        if more := tally.notes_total - len(tally.notes):
            lines.append(f"and {more:,} more such, listed above")
        return "\n".join([*lines, f"Stored in {self._store}"])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
