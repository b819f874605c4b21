"""What `segment` shows: progress and notices on standard error, then a summary on standard output."""

import logging
from collections import deque
from datetime import timedelta
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from maskshed.errors import UsageError
from maskshed.io.files import public
from maskshed.run.progress import RunProgress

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
        self.progress: RunProgress | None = None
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
        elif self.progress and (error is None or (isinstance(error, UsageError) and self.progress.refusals)):
            print(self._summary(self.progress))

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(record.getMessage())

    def show(self, progress: RunProgress) -> None:
        self._bar.start()  # No sooner, as it would swallow the progress bars of a download.
        self.progress, now = progress, progress.elapsed_s
        if not progress.frames_done:
            self._pace.clear()
        self._pace.append((now, progress.frames_done))
        since, before = self._pace[0]
        pace = (progress.frames_done - before) / max(now - since, 1e-9)
        videos = "?" if progress.videos_total is None else f"{progress.videos_total:,}"
        line = f"{progress.videos.total():,}/{videos} videos, {progress.frames_done:,} frames"
        total = None if progress.frames_left is None else progress.frames_done + progress.frames_left
        if pace and progress.frames_left is not None:
            line += f", {pace:,.0f} frames/s, {timedelta(seconds=round(progress.frames_left / pace))} left"
        self._bar.update(
            self._task, description=line, completed=progress.frames_done, total=total, refresh=True
        )
        if (
            not self._console.is_terminal
            and pace
            and (not self._printed_at or now - self._printed_at >= LINE_S)
        ):
            self._printed_at = now
            self._console.print(line)

    def _summary(self, progress: RunProgress) -> str:
        ends = ", ".join(
            f"{progress.videos[end]:,} {words}" for end, words in _ENDS.items() if progress.videos[end]
        )
        lines = [f"{_count(progress.videos.total(), 'video')}: {ends}"]
        if progress.shots:
            lines.append(
                f"{_count(progress.masks, 'mask')} of {_count(progress.objects, 'object')} "
                f"in {_count(progress.shots, 'shot')}; {_count(progress.frames_done, 'frame')} "
                f"in {progress.elapsed_s:,.1f} s ({progress.frames_done / progress.elapsed_s:,.0f} frames/s)"
            )
        if progress.cut_short:
            lines.append(
                f"Cuts were found in {_count(progress.cut_short, 'prompted video')}. "
                "An object ends with its shot: prompt each shot, or give --one-shot."
            )
        lines += progress.notes
        if more := progress.notes_total - len(progress.notes):
            lines.append(f"and {more:,} more such, listed above")
        return "\n".join([*lines, f"Stored in {self._store}"])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
