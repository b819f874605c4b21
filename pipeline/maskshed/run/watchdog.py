"""Ends a worker process whose reading has hung. A decoder that is stuck in C cannot be interrupted."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from maskshed.io import heartbeat


@contextmanager
def watched(stall_s: float) -> Iterator[None]:
    """The kernel ends this process if the block reads nothing for `stall_s`."""
    heartbeat.listener = lambda: _set_alarm(stall_s)
    _set_alarm(stall_s)
    try:
        yield
    finally:
        heartbeat.listener = None
        _set_alarm(0)


def _set_alarm(seconds: float) -> None:
    if hasattr(signal, "setitimer"):  # Windows has none.
        signal.setitimer(signal.ITIMER_REAL, seconds)
