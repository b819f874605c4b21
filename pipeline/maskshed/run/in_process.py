"""The executor for work so small that starting Ray would take longer than the work itself.

It works on a thread of its own, so that the caller's can give up on a decoder that hangs. A decoder that
crashes takes the process with it, as any library's would, and leaves a note that sends the next run to Ray.
"""

import functools
import importlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

import threadpoolctl

from maskshed.run.executor import TICK_S
from maskshed.run.job import Job
from maskshed.run.runner import as_if_sent, run_here
from maskshed.run.schedule import Schedule, Ticket
from maskshed.run.threads import limited_threads
from maskshed.run.watchdog import HangError, Watchdog
from maskshed.run.work_items import Begin, Outcome
from maskshed.store.files import Folder
from maskshed.store.layout import WORK

CRASH_NOTE = f"{WORK}/in-process"
STOP_S = 5.0
"""How long a run that is interrupted waits for its chunk of frames."""

log = logging.getLogger("maskshed")


@dataclass(frozen=True)
class InProcessExecutor:
    store: Folder
    frames_below: float = math.inf
    """A longer video is indexed, and then left in the schedule."""
    tick_s: float = TICK_S

    def run(self, job: Job, schedule: Schedule, on_tick: Callable[[], None]) -> None:
        if self.store.exists(CRASH_NOTE):
            return log.warning("An earlier run crashed or was killed, so this one uses separate processes.")
        if job.method_name == "keyframe":
            importlib.import_module("torch")  # The method would load it too late for its threads' limit.
        job = as_if_sent(job)
        with self._noted(), limited_threads():
            while ticket := schedule.take():
                with _Worker(job.tuning.stall_s, on_tick, self.tick_s) as worker:
                    if not self._attempt(job, schedule, ticket, worker):
                        return schedule.put_back(ticket)

    def _attempt(self, job: Job, schedule: Schedule, ticket: Ticket, worker: "_Worker") -> bool:
        """Returns False for a video that is too long."""
        try:
            if isinstance(ticket.item, Begin):
                ticket.item = begin = worker.call(ticket.item.indexed, job)
                if len(begin.plan.span) >= self.frames_below:
                    return False
            reports = ticket.item.run(job, run_here)
            while not isinstance(report := worker.call(next, reports), Outcome):
                schedule.advanced(ticket, report)
                worker.tick()
        except _WorkError as error:
            schedule.broke(ticket, error.args[0])
        else:
            schedule.completed(ticket, report)
            worker.tick()
        return True

    @contextmanager
    def _noted(self) -> Iterator[None]:
        self.store.write(CRASH_NOTE, b"")
        try:
            yield
        finally:
            self.store.remove(CRASH_NOTE)


class _WorkError(Exception):
    """Holds an error of the work itself, as opposed to one of the caller's `on_tick`."""


class _Worker(threading.Thread):
    """Makes one call at a time, under a watchdog. If it hangs it is left behind: no thread can be killed."""

    def __init__(self, stall_s: float, on_tick: Callable[[], None], tick_s: float) -> None:
        super().__init__(name="maskshed-work", daemon=True)
        self._stall_s, self._on_tick, self._tick_s, self._ticked_at = stall_s, on_tick, tick_s, -math.inf
        self._calls = SimpleQueue[Callable[[], Any] | None]()
        self._answers = SimpleQueue[Any]()
        self._has_hung = False

    def __enter__(self) -> "_Worker":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._calls.put(None)
        self.join(0 if self._has_hung else STOP_S)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._calls.put(functools.partial(function, *arguments))
        while True:
            try:
                answer = self._answers.get(timeout=TICK_S)
            except Empty:
                self.tick()
                continue
            if isinstance(answer, BaseException):
                self._has_hung = isinstance(answer, HangError)
                raise _WorkError(answer) if isinstance(answer, Exception) else answer
            return answer

    def tick(self) -> None:
        if time.monotonic() - self._ticked_at >= self._tick_s:
            self._ticked_at = time.monotonic()
            self._on_tick()

    def run(self) -> None:
        threadpoolctl.threadpool_limits(1)  # For OpenMP, whose limit is this thread's own.
        with Watchdog(self._stall_s, lambda cause: self._answers.put(HangError(cause))):
            for call in iter(self._calls.get, None):
                try:
                    self._answers.put(call())
                except BaseException as error:
                    self._answers.put(error)
