"""Has the processes of a machine compile each numba kernel once between them.

numba takes a lock of its own before it looks in its cache, and holds it until it has compiled and saved what
was missing. Extending that lock to the machine makes the others wait, and then find the kernel cached.
"""

import getpass
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import filelock

_RECENT_S = 2.0


def _path(kind: str) -> Path:
    return Path(tempfile.gettempdir(), f"maskshed-{getpass.getuser()}.{kind}")


def is_under_way() -> bool:
    """Whether a worker on this machine has just begun to compile something."""
    with suppress(OSError):
        return time.time() - _path("compiled").stat().st_mtime < _RECENT_S
    return False


def take_turns() -> None:
    from numba.core import event, registry

    lock = filelock.FileLock(_path("lock"))

    class Turn(event.Listener):
        def on_start(self, _: object) -> None:
            lock.acquire()

        def on_end(self, _: object) -> None:
            lock.release()

    class Notice(event.Listener):
        def on_start(self, _: object) -> None:
            _path("compiled").touch()

        def on_end(self, _: object) -> None:
            pass

    registry.cpu_target.target_context.refresh()  # Slow, and it needs no turn.
    event.register("numba:compiler_lock", Turn())
    event.register("numba:compile", Notice())
