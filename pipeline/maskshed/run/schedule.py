"""The driver's books: which order goes out next, and what follows from each report.

It holds only the videos that are at work, and its load follows the number of orders, not of frames.
"""

import functools
import itertools
import logging
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from maskshed.io.files import public
from maskshed.prompts.prompt_set import PromptSet
from maskshed.run.job import Job
from maskshed.run.orders import Advanced, Begin, Order, Outcome, Review, Seal
from maskshed.run.plan import Entry
from maskshed.run.review import KEEP_BOTH, Keep, Redo
from maskshed.run.routes import Routes
from maskshed.run.tally import Tally
from maskshed.store.lease import Progress
from maskshed.store.records import VideoRecord
from maskshed.store.work import Sealed
from maskshed.store.writer import StoreWriter
from maskshed.video.sources import Source

ATTEMPTS = 3
"""An order is given up when it has failed this often with no checkpoint in between."""
REVIEW_BATCH = 32
REFUSALS_NAMED = NOTES_SHOWN = 10

log = logging.getLogger("maskshed")


@dataclass(eq=False)
class Ticket:
    """An order, through all its attempts."""

    order: Order
    video: "_Video | None" = None
    failures: int = 0
    frames_done: int | None = None

    @property
    def is_void(self) -> bool:
        """Its video has failed elsewhere."""
        return self.video is not None and self.video.failed


@dataclass(eq=False)
class _Video:
    entry: Entry
    frames_total: int = 0
    frames_done: int = 0
    waiting: deque[Ticket] = field(default_factory=deque)
    running: int = 0
    seal: Seal | None = None
    failed: bool = False


class Schedule:
    def __init__(
        self,
        job: Job,
        sources: Iterable[Source],
        prompts: PromptSet | None,
        writer: StoreWriter,
        tally: Tally,
    ) -> None:
        self._job, self._prompts, self._writer, self.tally = job, prompts, writer, tally
        sources = iter(sources)
        first = list(itertools.islice(sources, 2))
        self._several = len(first) > 1
        self._coming = self._first_orders(itertools.chain(first, sources))
        self._next: deque[Ticket] = deque()
        self._claimed: set[str] = set()
        self._videos: list[_Video] = []
        self._frames_indexed = self._videos_indexed = 0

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
        self.tally.frames_done += gained
        if report.saved and gained:
            ticket.failures = 0

    def completed(self, ticket: Ticket, outcome: Outcome) -> None:
        if isinstance(ticket.order, Review):
            return self._judge(zip(ticket.order.entries, outcome.verdicts, strict=True))
        video = ticket.video
        assert video is not None
        video.running -= 1
        if outcome.advanced:
            self.advanced(ticket, outcome.advanced)
        if outcome.sealed:
            self.tally.clock.add(outcome.clock)
            self._videos.remove(video)
            self._publish(outcome.sealed)
            for note in outcome.notes:
                self._note(f"{video.entry.source.video_id}: {note}")
        elif outcome.further:
            video.waiting.extend(Ticket(order, video) for order in outcome.further)
            video.seal = Seal(outcome.further[0].plan, tuple(order.starts for order in outcome.further))
        elif video.seal and not video.running and not video.waiting:
            video.waiting.append(Ticket(video.seal, video))

    def lost(self, ticket: Ticket, cause: str, weight: int = 1) -> None:
        """An attempt broke down in a way that another may not. It counts as `weight` attempts."""
        ticket.failures += weight
        if isinstance(ticket.order, Review):
            entries = ticket.order.entries
            if ticket.failures < ATTEMPTS:
                self._next.extend(Ticket(Review((entry,)), failures=ticket.failures) for entry in entries)
            else:
                self._judge((entry, cause) for entry in entries)
            return
        assert ticket.video is not None
        source = public(ticket.video.entry.source.uri)
        if ticket.failures >= ATTEMPTS:
            return self.failed(ticket, f"{cause}, each time it was tried")
        log.info("%s: %s; going on from its last checkpoint", source, cause)
        ticket.video.running -= 1
        ticket.video.waiting.appendleft(ticket)

    def failed(self, ticket: Ticket, error: str) -> None:
        video = ticket.video
        assert video is not None
        video.failed = True
        if (source := public(video.entry.source.uri)) not in error:
            error = f"{source}: {error}"
        self._videos.remove(video)
        self._publish(video.entry.work.seal(video.entry.record(self._job, "failed", error)))

    def take_stock(self) -> None:
        """Bring the tally, and what `maskshed status` sees, up to date."""
        tally = self.tally
        indexed = [video for video in self._videos if video.frames_total]
        tally.running = {v.entry.source.video_id: (v.frames_done, v.frames_total) for v in indexed}
        total = tally.videos_total
        if self._videos_indexed and total is not None:
            unknown = total - tally.videos.total() - len(indexed)
            tally.frames_left = unknown * self._frames_indexed // self._videos_indexed + sum(
                video.frames_total - video.frames_done for video in indexed
            )
        to_do = total and total - tally.videos["unchanged"] - tally.videos["refused"]
        self._writer.report(Progress(to_do, tally.frames_done, tally.running))

    def _has_next(self) -> bool:
        if not self._next:
            self._next.extend(itertools.islice(self._coming, 1))
        return bool(self._next)

    def _first_orders(self, sources: Iterable[Source]) -> Iterator[Ticket]:
        stored: list[Entry] = []
        for source in sources:
            given = self._prompts.of(source) if self._prompts else None
            source, record = self._as_stored(source)
            entry = Entry(
                source, given, record if record and record.file else None, self._writer.work(source.video_id)
            )
            if given is None and (not self._job.discover or (self._job.add and entry.stored)):
                if entry.stored and not entry.is_lost:
                    self.tally.videos["unchanged"] += 1
                elif not record or self._claim(entry):
                    self._publish(entry.work.seal(entry.record(self._job, "skipped", "no prompt names it")))
            elif entry.stored is None:
                if not record or self._claim(entry):
                    yield self._begin(entry)
            else:
                stored.append(entry)
                if len(stored) == REVIEW_BATCH:
                    yield Ticket(Review(tuple(stored)))
                    stored = []
        if stored:
            yield Ticket(Review(tuple(stored)))

    def _as_stored(self, source: Source) -> tuple[Source, VideoRecord | None]:
        """With its row, and under that row's id if an earlier run reached the file by another route."""
        record = self._writer.stored(source.video_id)
        if not (record and record.source == public(source.uri)) and (other := self._routes.stored_id(source)):
            return replace(source, video_id=other), self._writer.stored(other)
        return source, record

    @functools.cached_property
    def _routes(self) -> Routes:
        return Routes(self._writer.sources())

    def _claim(self, entry: Entry) -> bool:
        """Two inputs may lead to one stored row, by its id and by its file. Only the first may replace it."""
        if entry.source.video_id in self._claimed:
            self._judge(
                [(entry, f"{public(entry.source.uri)} shares this id with another input. {KEEP_BOTH}")]
            )
            return False
        self._claimed.add(entry.source.video_id)
        return True

    def _note(self, note: str) -> None:
        log.warning("%s", note)
        self.tally.notes_total += 1
        if len(self.tally.notes) < NOTES_SHOWN:
            self.tally.notes.append(note)

    def _begin(self, entry: Entry) -> Ticket:
        return Ticket(Begin(entry, self._several), _Video(entry))

    def _judge(self, verdicts: Iterable[tuple[Entry, Keep | Redo | str]]) -> None:
        for entry, verdict in verdicts:
            if isinstance(verdict, str):
                self.tally.videos["refused"] += 1
                if len(self.tally.refusals) < REFUSALS_NAMED:
                    self.tally.refusals.append(f"{entry.source.video_id}: {verdict}")
            elif isinstance(verdict, Redo):
                if self._claim(entry):
                    self._next.append(self._begin(replace(entry, earlier=verdict.earlier)))
            else:
                assert entry.stored is not None
                self.tally.videos["unchanged"] += 1
                if entry.has_moved or verdict.source_fingerprint != entry.stored.source_fingerprint:
                    self._writer.move(
                        entry.source.video_id, public(entry.source.uri), verdict.source_fingerprint
                    )

    def _publish(self, sealed: Sealed) -> None:
        record, tally = sealed.record, self.tally
        self._writer.add(sealed)
        tally.videos[record.status] += 1
        tally.shots += len(sealed.shots)
        tally.objects += record.objects
        tally.masks += record.masks
        tally.cut_short += len(sealed.shots) > 1 and record.prompts_fingerprint is not None
        if record.status == "failed":
            log.warning("failed: %s", record.error)
        elif record.status == "damaged":
            log.warning("damaged: %s: %s", record.source, record.error)
