"""What a Ray worker does when its work has hung: it tells the driver why, and ends.

Code that is stuck in C cannot be interrupted, and Ray does not say why a worker has ended. So the worker
leaves a note in the cluster's key-value store, and an end with no note is a crash.
"""

import faulthandler
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ray.experimental import internal_kv

from maskshed.run.watchdog import Watchdog

_NAMESPACE = "maskshed-hangs"
_STANDARD_ERROR = 2


@dataclass(frozen=True)
class Watch:
    """It goes with one attempt at a work item, to every process that works for it."""

    stall_s: float
    key: bytes = field(default_factory=lambda: uuid.uuid4().hex.encode())

    @contextmanager
    def kept(self) -> Iterator[None]:
        """For a worker alone: a hang within the block ends the process."""
        self._postpone_end()
        try:
            with Watchdog(self.stall_s, self._end, self._postpone_end):
                yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    def take_note(self) -> str | None:
        """The cause, if a process has hung."""
        if (note := internal_kv._internal_kv_get(self.key, namespace=_NAMESPACE)) is None:
            return None
        internal_kv._internal_kv_del(self.key, namespace=_NAMESPACE)
        return note.decode()

    def _end(self, cause: str) -> None:
        internal_kv._internal_kv_put(self.key, cause, namespace=_NAMESPACE)
        faulthandler.dump_traceback(_STANDARD_ERROR)
        os._exit(1)

    def _postpone_end(self) -> None:
        """Code that hangs with Python's lock held stops the watchdog too. This timer needs no such lock."""
        faulthandler.dump_traceback_later(2 * self.stall_s, file=_STANDARD_ERROR, exit=True)


def keys_with_notes() -> set[bytes]:
    return set(internal_kv._internal_kv_list(b"", namespace=_NAMESPACE))
