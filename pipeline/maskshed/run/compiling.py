"""Has the processes of a machine compile each numba kernel once between them.

numba takes a lock of its own before it looks in its cache, and holds it until it has compiled and saved what
was missing. Extending that lock to the machine makes the others wait, and then find the kernel cached.
"""

import functools
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import filelock

_RECENT_S = 2.0


@functools.cache
def _folder() -> Path:
    """One that the user's processes share, unless somebody else has taken its name."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    folder = Path(tempfile.gettempdir(), f"maskshed-{user}")
    folder.mkdir(0o700, exist_ok=True)
    return folder if folder.lstat().st_uid == user else Path(tempfile.mkdtemp())


def is_under_way() -> bool:
    """Whether a worker on this machine has just begun to compile something."""
    with suppress(OSError):
        return time.time() - (_folder() / "compiling").stat().st_mtime < _RECENT_S
    return False


def take_turns() -> None:
    from numba.core import event, registry

    lock = filelock.FileLock(_folder() / "lock")

    class Turn(event.Listener):
        def on_start(self, _: object) -> None:
            lock.acquire()

        def on_end(self, _: object) -> None:
            lock.release()

    class Notice(event.Listener):
        def on_start(self, _: object) -> None:
            (_folder() / "compiling").touch()

        def on_end(self, _: object) -> None:
            pass

    registry.cpu_target.target_context.refresh()  # Slow, and it needs no turn.
    event.register("numba:compiler_lock", Turn())
    event.register("numba:compile", Notice())
