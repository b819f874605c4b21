"""The driver's hold on a store during a run."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import TracebackType

from maskshed.errors import UsageError
from maskshed.store.damage import repair
from maskshed.store.files import DRAFTS, Folder, StoreError
from maskshed.store.layout import WORK, is_store, mark_as_store
from maskshed.store.lease import BEAT_S, Lease, Progress
from maskshed.store.publisher import FILE_BYTES, FILE_VIDEOS, Publisher
from maskshed.store.records import VideoRecord
from maskshed.store.work import Committed, VideoWork

WAIT_S_PER_MB = 1.5
"""Publishing writes whole files again, so the more it last wrote, the longer it waits."""
BEATS_AT_ONCE = 64
"""A beat that meets an outage waits ever longer between its tries. The next ones do not wait for it, so that
the run is heard again as soon as the object store answers."""
_LITTER = {"lost+found", "Thumbs.db", "desktop.ini", WORK}


class StoreWriter:
    """A context manager that creates the store if need be, holds its lease and publishes finished videos.

    Each video is added or moved at most once in a run.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.folder = Folder.at(location)
        self._lease = Lease(self.folder)
        self._progress = Progress()
        self._added = 0
        self._waiting: list[Committed] = []
        self._moved: list[tuple[str, tuple[str, str]]] = []
        self._published_at = time.monotonic()
        self._closing = threading.Event()
        self._failure: Exception | None = None

    def __enter__(self) -> "StoreWriter":
        is_new = not is_store(self.folder)
        if is_new:
            self._refuse_other_contents()
        with contextlib.ExitStack() as stack:
            self._lease.acquire()
            stack.callback(self._lease.release)
            if self.folder.is_local:
                self.folder.remove_folder(DRAFTS)
                with self.folder.explained("write to"):
                    Path(self.folder.path(DRAFTS)).mkdir()
            if is_new:
                mark_as_store(self.folder)
            self._beat()
            beating = threading.Event()
            beats = ThreadPoolExecutor(1 if self.folder.is_local else BEATS_AT_ONCE)
            stack.callback(beats.shutdown, cancel_futures=True)
            stack.callback(self._repeat(lambda: beats.submit(self._noting_failure, self._beat), beating).join)
            stack.callback(beating.set)
            repair(self.folder)
            self._publisher = Publisher(self.folder)
            self._publishing = self._repeat(self._publish_if_due, self._closing)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._cleanup, contextlib.suppress(StoreError) if error else contextlib.nullcontext():
            self._closing.set()
            self._publishing.join()
            self._raise_failure()
            self._publish()

    def stored(self, video_id: str) -> VideoRecord | None:
        """The video's row when this run began."""
        return self._publisher.stored(video_id)

    def sources(self) -> Iterator[tuple[str, str]]:
        return self._publisher.sources()

    def work(self, video_id: str) -> VideoWork:
        return VideoWork(self.folder, video_id)

    def add(self, video: Committed) -> None:
        """Publish it soon, in place of any stored rows. A failure never replaces stored results."""
        self._raise_failure()
        self._waiting.append(video)
        self._added += 1

    def move(self, video_id: str, source: str, fingerprint: str) -> None:
        """Record soon that a stored video's source now lies here, and has this fingerprint."""
        self._moved.append((video_id, (source, fingerprint)))

    def report(self, progress: Progress) -> None:
        """What `maskshed status` shows."""
        self._raise_failure()
        self._progress = progress

    def _refuse_other_contents(self) -> None:
        if self.folder.exists(""):
            raise UsageError(f"{self.folder.location} is a file, and a store is a folder")
        names = [entry.base_name for entry in self.folder.entries()]
        if others := [name for name in names if name not in _LITTER and not name.startswith(".")]:
            raise UsageError(
                f"{self.folder.location} is not a store, and holds {others[0]}: name a new or empty folder"
            )

    def _repeat(self, action: Callable[[], object], stop: threading.Event) -> threading.Thread:
        def loop() -> None:
            while not stop.wait(BEAT_S) and self._failure is None:
                self._noting_failure(action)

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        return thread

    def _noting_failure(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self._failure = error

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _beat(self) -> None:
        self._lease.check()
        waiting = {v.record.video_id: (str(v.record.status), v.record.error) for v in self._waiting[:]}
        self._lease.beat(self._progress, self._added, waiting)

    def _publish_if_due(self) -> None:
        size = sum(sum(video.sizes.values()) for video in self._waiting[:])
        waited_s = time.monotonic() - self._published_at
        is_plenty = size >= FILE_BYTES / 2 or len(self._waiting) >= FILE_VIDEOS / 2
        if is_plenty or waited_s >= WAIT_S_PER_MB * self._publisher.last_bytes / 1e6:
            self._publish()

    def _publish(self) -> None:
        if moved := self._moved[:]:
            self._lease.check()
            self._publisher.relocate(dict(moved))
            del self._moved[: len(moved)]
        if videos := self._waiting[:]:
            self._lease.check()
            self._publisher.publish(videos)
            del self._waiting[: len(videos)]
            self._published_at = time.monotonic()
