"""Telling work that has hung from work that is slow.

Code says what it is doing with `watched`, `working` or `waiting`. That has no effect unless its thread has
a `Watchdog`, and what is done about a hang is up to whoever started that: only a worker may end itself.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from maskshed.io import heartbeat

PATIENCE = 30
"""Work that computes, or waits for its turn, may take this many times `stall_s`."""
BUSY_SHARE = 0.02
"""A process that uses less of a CPU than this is not computing."""
LOOKS = 20
"""In each `stall_s`."""


class HangError(Exception):
    """Work was given up for having hung."""


@dataclass
class Activity:
    """Something that a process is doing, and how long it has gone without a sign of life."""

    name: str
    stall_s: float
    computes: bool = False
    """Using the CPU is a sign of life, up to `PATIENCE`."""
    total_s: float = 0.0
    quiet_s: float = 0.0
    quiet_cpu_s: float = 0.0

    def beat(self) -> None:
        self.quiet_s = self.quiet_cpu_s = 0.0

    def hang_after(self, seconds: float, cpu_s: float) -> str | None:
        """Count more time, and the CPU time used in it. Returns what to tell the user, if this has hung."""
        self.total_s += seconds
        self.quiet_s += seconds
        self.quiet_cpu_s += cpu_s
        if self.computes and self.quiet_cpu_s >= BUSY_SHARE * self.stall_s:
            self.beat()
        if self.quiet_s >= self.stall_s:
            return f"{self.name} hung for {self.stall_s:g} s"
        if self.computes and self.total_s >= PATIENCE * self.stall_s:
            return f"{self.name} hung, busy for {PATIENCE * self.stall_s:g} s"
        return None


class Watchdog(threading.Thread):
    """Calls `on_hang` with the cause when the innermost activity of the thread that entered it has hung.

    It counts its own looks and not the clock, so a machine that has slept has not hung.
    """

    def __init__(
        self, stall_s: float, on_hang: Callable[[str], None], on_look: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(daemon=True)
        self.stall_s, self._on_hang, self._on_look = stall_s, on_hang, on_look
        self.activity: Activity | None = None
        self._over = threading.Event()

    def __enter__(self) -> None:
        self._token, heartbeat.listener = _watchdog.set(self), _beat
        self.start()

    def __exit__(self, *_: object) -> None:
        _watchdog.reset(self._token)
        self._over.set()
        self.join()

    def run(self) -> None:
        cpu_s, pause_s = time.process_time(), self.stall_s / LOOKS
        while not self._over.wait(pause_s):
            self._on_look()
            before, cpu_s = cpu_s, time.process_time()
            if (activity := self.activity) and (cause := activity.hang_after(pause_s, cpu_s - before)):
                return self._on_hang(cause)


_watchdog = ContextVar[Watchdog | None]("watchdog", default=None)


def _beat() -> None:
    if (watchdog := _watchdog.get()) and (activity := watchdog.activity):
        activity.beat()


def watched() -> AbstractContextManager[None]:
    """For reading. It has hung if it reads nothing for `stall_s`, however busy it is."""
    return _doing(lambda stall_s: Activity("reading it", stall_s))


def working(name: str) -> AbstractContextManager[None]:
    """For computing, which may be slow: it has hung if it stops using the CPU, or goes on far too long."""
    return _doing(lambda stall_s: Activity(name, stall_s, computes=True))


def waiting(name: str) -> AbstractContextManager[None]:
    """For waiting on another process, which may be slow."""
    return _doing(lambda stall_s: Activity(name, PATIENCE * stall_s))


@contextmanager
def _doing(activity_for: Callable[[float], Activity]) -> Iterator[None]:
    if (watchdog := _watchdog.get()) is None:
        yield
        return
    outer, watchdog.activity = watchdog.activity, activity_for(watchdog.stall_s)
    try:
        yield
    finally:
        watchdog.activity = outer
