"""A run's books: which work item goes out next, and what follows from each report.

It holds only the videos that are at work, and its load follows the number of work items, not of frames.
"""

import functools
import itertools
import logging
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from maskshed.errors import MaskshedError, VideoError
from maskshed.io.files import public
from maskshed.prompts.prompt_set import PromptSet
from maskshed.run.compare import KEEP_BOTH, Keep, Redo
from maskshed.run.job import Job
from maskshed.run.plan import QueuedVideo
from maskshed.run.progress import RunProgress
from maskshed.run.routes import Routes
from maskshed.run.watchdog import HangError
from maskshed.run.work_items import Advanced, Begin, Commit, Compare, Outcome, WorkItem
from maskshed.store.lease import Progress
from maskshed.store.records import VideoRecord
from maskshed.store.work import Committed
from maskshed.store.writer import StoreWriter
from maskshed.video.sources import Source

ATTEMPTS = 3
"""A work item is given up when it has failed this often with no checkpoint in between."""
COMPARED_AT_ONCE = 32
REFUSALS_NAMED = NOTES_SHOWN = 10

log = logging.getLogger("maskshed")


@dataclass(eq=False)
class Ticket:
    """A work item, through all its attempts."""

    item: WorkItem
    video: "_Video | None" = None
    failures: int = 0
    frames_done: int | None = None

    @property
    def is_void(self) -> bool:
        """Its video has failed elsewhere."""
        return self.video is not None and self.video.failed


@dataclass(eq=False)
class _Video:
    queued: QueuedVideo
    frames_total: int = 0
    frames_done: int = 0
    waiting: deque[Ticket] = field(default_factory=deque)
    running: int = 0
    commit: Commit | None = None
    failed: bool = False


class CrashError(Exception):
    """The process or the node that worked on a video is gone."""


def cause_of(error: BaseException) -> str:
    """One line for the user."""
    if isinstance(error, HangError | CrashError):
        return str(error)
    if isinstance(error, MemoryError):
        return "the node ran out of memory"
    return f"{type(error).__name__}: {public(str(error)).partition(chr(10))[0]}"


class Schedule:
    def __init__(
        self,
        job: Job,
        sources: Iterable[Source],
        prompts: PromptSet | None,
        writer: StoreWriter,
        progress: RunProgress,
    ) -> None:
        self._job, self._prompts, self._writer, self.progress = job, prompts, writer, progress
        sources = iter(sources)
        first = list(itertools.islice(sources, 2))
        self.is_collection = len(first) > 1
        self._coming = self._first_items(itertools.chain(first, sources))
        self._next: deque[Ticket] = deque()
        self._claimed: set[str] = set()
        self._videos: list[_Video] = []
        self._frames_indexed = self._videos_indexed = 0

    @property
    def has_work(self) -> bool:
        return bool(self._videos) or self._has_next()

    def take(self) -> Ticket | None:
        """Each video that has begun gets one CPU, then new videos do, and only then does any get more."""
        video = min((video for video in self._videos if video.waiting), key=lambda v: v.running, default=None)
        if (video is None or video.running) and self._has_next():
            ticket = self._next.popleft()
            if ticket.video is None:
                return ticket
            video = ticket.video
            video.waiting.append(ticket)
            self._videos.append(video)
        if video is None:
            return None
        video.running += 1
        return video.waiting.popleft()

    def put_back(self, ticket: Ticket) -> None:
        """It is the next that its video hands out."""
        assert ticket.video is not None
        ticket.video.running -= 1
        ticket.video.waiting.appendleft(ticket)

    def advanced(self, ticket: Ticket, report: Advanced) -> None:
        video = ticket.video
        assert video is not None
        if not video.frames_total:
            video.frames_total = report.frames_total
            self._frames_indexed += report.frames_total
            self._videos_indexed += 1
        if ticket.frames_done is None:
            ticket.frames_done = report.frames_resumed
            video.frames_done += report.frames_resumed
        gained = max(report.frames_done - ticket.frames_done, 0)
        ticket.frames_done += gained
        video.frames_done += gained
        self.progress.frames_done += gained
        if report.saved and gained:
            ticket.failures = 0

    def completed(self, ticket: Ticket, outcome: Outcome) -> None:
        if isinstance(ticket.item, Compare):
            return self._decide(zip(ticket.item.videos, outcome.decisions, strict=True))
        video = ticket.video
        assert video is not None
        video.running -= 1
        if outcome.advanced:
            self.advanced(ticket, outcome.advanced)
        if outcome.committed:
            self.progress.clock.add(outcome.clock)
            self._videos.remove(video)
            self._publish(outcome.committed)
            for note in outcome.notes:
                self._note(f"{video.queued.source.video_id}: {note}")
        elif outcome.further:
            video.waiting.extend(Ticket(item, video) for item in outcome.further)
            video.commit = Commit(outcome.further[0].plan, tuple(item.starts for item in outcome.further))
        elif video.commit and not video.running and not video.waiting:
            video.waiting.append(Ticket(video.commit, video))

    def broke(self, ticket: Ticket, error: BaseException) -> None:
        """An attempt ended in an error. Raises it, if no other video would fare better."""
        if isinstance(error, VideoError):
            self._fail(ticket, str(error))
        elif isinstance(error, MaskshedError):
            raise error from None
        else:
            log.debug("%s", public("".join(traceback.format_exception(error))))
            self.lost(ticket, cause_of(error), weight=2 if isinstance(error, HangError) else 1)

    def lost(self, ticket: Ticket, cause: str, weight: int = 1) -> None:
        """An attempt broke down in a way that another may not. It counts as `weight` attempts."""
        ticket.failures += weight
        if isinstance(ticket.item, Compare):
            videos = ticket.item.videos
            if ticket.failures < ATTEMPTS:
                self._next.extend(Ticket(Compare((queued,)), failures=ticket.failures) for queued in videos)
            else:
                self._decide((queued, cause) for queued in videos)
            return
        assert ticket.video is not None
        source = public(ticket.video.queued.source.uri)
        if ticket.failures >= ATTEMPTS:
            return self._fail(ticket, f"{cause}, each time it was tried")
        log.info("%s: %s; going on from its last checkpoint", source, cause)
        self.put_back(ticket)

    def _fail(self, ticket: Ticket, error: str) -> None:
        video = ticket.video
        assert video is not None
        video.failed = True
        if (source := public(video.queued.source.uri)) not in error:
            error = f"{source}: {error}"
        self._videos.remove(video)
        self._publish(video.queued.work.commit(video.queued.record(self._job, "failed", error)))

    def take_stock(self) -> None:
        """Bring the progress, and what `maskshed status` sees, up to date."""
        progress = self.progress
        indexed = [video for video in self._videos if video.frames_total]
        progress.running = {v.queued.source.video_id: (v.frames_done, v.frames_total) for v in indexed}
        total = progress.videos_total
        if self._videos_indexed and total is not None:
            unknown = total - progress.videos.total() - len(indexed)
            progress.frames_left = unknown * self._frames_indexed // self._videos_indexed + sum(
                video.frames_total - video.frames_done for video in indexed
            )
        to_do = total and total - progress.videos["unchanged"] - progress.videos["refused"]
        self._writer.report(Progress(to_do, progress.frames_done, progress.running))

    def _has_next(self) -> bool:
        if not self._next:
            self._next.extend(itertools.islice(self._coming, 1))
        return bool(self._next)

    def _first_items(self, sources: Iterable[Source]) -> Iterator[Ticket]:
        stored: list[QueuedVideo] = []
        for source in sources:
            given = self._prompts.of(source) if self._prompts else None
            source, record = self._as_stored(source)
            queued = QueuedVideo(
                source, given, record if record and record.file else None, self._writer.work(source.video_id)
            )
            if given is None and (not self._job.discover or (self._job.add and queued.stored)):
                if queued.stored and not queued.is_lost:
                    self.progress.videos["unchanged"] += 1
                elif not record or self._claim(queued):
                    self._publish(
                        queued.work.commit(queued.record(self._job, "skipped", "no prompt names it"))
                    )
            elif queued.stored is None:
                if not record or self._claim(queued):
                    yield self._begin(queued)
            else:
                stored.append(queued)
                if len(stored) == COMPARED_AT_ONCE:
                    yield Ticket(Compare(tuple(stored)))
                    stored = []
        if stored:
            yield Ticket(Compare(tuple(stored)))

    def _as_stored(self, source: Source) -> tuple[Source, VideoRecord | None]:
        """With its row, and under that row's id if an earlier run reached the file by another route."""
        record = self._writer.stored(source.video_id)
        if not (record and record.source == public(source.uri)) and (other := self._routes.stored_id(source)):
            return replace(source, video_id=other), self._writer.stored(other)
        return source, record

    @functools.cached_property
    def _routes(self) -> Routes:
        return Routes(self._writer.sources())

    def _claim(self, queued: QueuedVideo) -> bool:
        """Two inputs may lead to one stored row, by its id and by its file. Only the first may replace it."""
        if queued.source.video_id in self._claimed:
            self._decide(
                [(queued, f"{public(queued.source.uri)} shares this id with another input. {KEEP_BOTH}")]
            )
            return False
        self._claimed.add(queued.source.video_id)
        return True

    def _note(self, note: str) -> None:
        log.warning("%s", note)
        self.progress.notes_total += 1
        if len(self.progress.notes) < NOTES_SHOWN:
            self.progress.notes.append(note)

    def _begin(self, queued: QueuedVideo) -> Ticket:
        return Ticket(Begin(queued, self.is_collection), _Video(queued))

    def _decide(self, decisions: Iterable[tuple[QueuedVideo, Keep | Redo | str]]) -> None:
        for queued, decision in decisions:
            if isinstance(decision, str):
                self.progress.videos["refused"] += 1
                if len(self.progress.refusals) < REFUSALS_NAMED:
                    self.progress.refusals.append(f"{queued.source.video_id}: {decision}")
            elif isinstance(decision, Redo):
                if self._claim(queued):
                    self._next.append(self._begin(replace(queued, earlier=decision.earlier)))
            else:
                assert queued.stored is not None
                self.progress.videos["unchanged"] += 1
                if queued.has_moved or decision.source_fingerprint != queued.stored.source_fingerprint:
                    self._writer.move(
                        queued.source.video_id, public(queued.source.uri), decision.source_fingerprint
                    )

    def _publish(self, committed: Committed) -> None:
        record, progress = committed.record, self.progress
        self._writer.add(committed)
        progress.videos[record.status] += 1
        progress.shots += len(committed.shots)
        progress.objects += record.objects
        progress.masks += record.masks
        progress.cut_short += len(committed.shots) > 1 and record.prompts_fingerprint is not None
        if record.status == "failed":
            log.warning("failed: %s", record.error)
        elif record.status == "damaged":
            log.warning("damaged: %s: %s", record.source, record.error)
