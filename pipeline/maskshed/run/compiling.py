"""Has the processes of a machine compile each numba kernel once between them.

numba takes a lock of its own before it looks in its cache, and holds it until it has compiled and saved what
was missing. Extending that lock to the machine makes the others wait, and then find the kernel cached.
"""

import time
from contextlib import suppress

import filelock
from numba.core import event, registry

from maskshed.run.watchdog import waiting
from maskshed_stages.core.kernel import OnCompiling, shared_folder

_RECENT_S = 2.0


def is_under_way() -> bool:
    """Whether a worker on this machine has just begun to compile something."""
    with suppress(OSError):
        return time.time() - (shared_folder() / "compiling").stat().st_mtime < _RECENT_S
    return False


def take_turns() -> None:
    lock = filelock.FileLock(shared_folder() / "lock")

    class Turn(event.Listener):
        def on_start(self, _: object) -> None:
            with waiting("another worker's compiling"):
                lock.acquire()

        def on_end(self, _: object) -> None:
            lock.release()

    registry.cpu_target.target_context.refresh()  # Slow, and it needs no turn.
    event.register("numba:compiler_lock", Turn())
    OnCompiling((shared_folder() / "compiling").touch)
