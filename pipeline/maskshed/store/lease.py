"""One run writes to a store at a time, and says how far it has come."""

import contextlib
import json
import os
import socket
import time
import uuid
from dataclasses import dataclass, field

import filelock
import psutil

from maskshed.errors import MaskshedError
from maskshed.store.files import Folder, StoreError
from maskshed.store.layout import WORK

HEARTBEAT = f"{WORK}/heartbeat.json"
BEAT_S = 2.0
SILENCE_S = 20.0
"""A run on another machine that has not beaten for this long is dead."""
OUTAGE_S = 300.0
"""A run that has been silent for less than this may be waiting for the object store to answer again."""
SETTLE_S = 0.5
"""How long a claim on an object store must stand, since two runs may write theirs at once."""


@dataclass(frozen=True)
class Progress:
    videos_total: int | None = None
    """How many videos the run has to do, if that is known yet."""
    frames_done: int = 0
    running: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each video at work, its frames done and in all."""


@dataclass(frozen=True)
class Heartbeat:
    run: str
    host: str
    pid: int
    process_started: float
    started: float
    time: float
    progress: Progress
    finished: int
    """How many videos this run has finished."""
    unpublished: dict[str, tuple[str, str | None]]
    """The status and error of those that are not in the tables yet."""

    @classmethod
    def read(cls, folder: Folder) -> "Heartbeat | None":
        for _ in range(3):
            # An object that is replaced between the request for its size and that for its bytes comes cut.
            with contextlib.suppress(json.JSONDecodeError):
                fields = json.loads(folder.read(HEARTBEAT) or "null")
                return fields and cls(**fields | {"progress": Progress(**fields["progress"])})
        return None

    def is_alive(self) -> bool:
        if self.host != socket.gethostname():
            return time.time() - self.time < SILENCE_S
        try:
            process = psutil.Process(self.pid)
            same = abs(process.create_time() - self.process_started) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class Lease:
    """On a disk, a lock that the system drops when its process dies. On an object store, the heartbeat."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._run = uuid.uuid4().hex
        self._started = time.time()
        self._lock = filelock.FileLock(folder.path(f"{WORK}/lock"), blocking=False, thread_local=False)

    def acquire(self) -> None:
        if self._folder.is_local:
            try:
                with self._folder.explained("write to"):
                    self._lock.acquire()
            except StoreError as error:
                raise self._refusal() if isinstance(error.__cause__, filelock.Timeout) else error from None
            return
        holder = Heartbeat.read(self._folder)
        if holder is not None and self._still_runs(holder):
            raise self._refusal()
        self.beat(Progress(), 0, {})
        time.sleep(SETTLE_S)
        if not self._is_held():
            raise self._refusal()

    def check(self) -> None:
        """A run that was suspended for long may have lost the store to another."""
        if not self._is_held():
            raise StoreError(f"another run has taken over the store {self._folder.location}")

    def beat(self, progress: Progress, finished: int, unpublished: dict[str, tuple[str, str | None]]) -> None:
        process = socket.gethostname(), os.getpid(), psutil.Process().create_time()
        beat = Heartbeat(self._run, *process, self._started, time.time(), progress, finished, unpublished)
        self._folder.write(HEARTBEAT, json.dumps(beat, default=vars).encode())

    def release(self) -> None:
        try:
            if self._is_held():
                self._folder.remove(HEARTBEAT)
        finally:
            self._lock.release()

    def _is_held(self) -> bool:
        if self._folder.is_local:
            return self._lock.is_locked
        holder = Heartbeat.read(self._folder)
        return holder is not None and holder.run == self._run

    def _still_runs(self, holder: Heartbeat) -> bool:
        """Watches for the next beat, so that the two machines' clocks need not agree closely."""
        if holder.host == socket.gethostname():
            return holder.is_alive()
        deadline = time.monotonic() + (SILENCE_S if time.time() - holder.time < OUTAGE_S else 2 * BEAT_S)
        while time.monotonic() < deadline:
            time.sleep(BEAT_S / 4)
            latest = Heartbeat.read(self._folder)
            if latest != holder:
                return latest is not None
        return False

    def _refusal(self) -> MaskshedError:
        holder = Heartbeat.read(self._folder)
        who = f" (process {holder.pid} on {holder.host})" if holder else ""
        return StoreError(f"another run{who} is writing to the store {self._folder.location}")


def live_run(folder: Folder) -> Heartbeat | None:
    """The last heartbeat of the run that is writing to the store now, if one is."""
    beat = Heartbeat.read(folder)
    return beat if beat is not None and beat.is_alive() else None
