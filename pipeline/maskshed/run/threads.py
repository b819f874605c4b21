"""One thread for each library. Threads split sums differently, so more of them would give other rows."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import cv2
import pyarrow as pa
import scipy.linalg  # noqa: F401  numba would load its BLAS later, when the limits are set already.
import threadpoolctl

_lock = threading.Lock()
_users = 0
_limits = ExitStack()


def limit_threads() -> ExitStack:
    """For the libraries that are loaded by now. Closing the result puts their settings back."""
    undo = ExitStack()
    undo.callback(cv2.setNumThreads, cv2.getNumThreads())
    cv2.setNumThreads(0)
    undo.callback(pa.set_cpu_count, pa.cpu_count())
    pa.set_cpu_count(1)
    if torch := sys.modules.get("torch"):
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
    # threadpoolctl heeds only the thread that last set OpenBLAS's limit, unless it is told to let go.
    let_go = threadpoolctl.OpenBLASController.clear_controlling_thread
    let_go(force=True)
    undo.callback(threadpoolctl.threadpool_limits(1).restore_original_limits)
    undo.callback(let_go, force=True)
    return undo


@contextmanager
def limited_threads() -> Iterator[None]:
    """For a process that is the caller's. Blocks may overlap: the last to finish puts the settings back.

    OpenMP keeps a setting for each thread, so they are changed from a spare one, and the caller's own stay.
    """
    global _users
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # A thread takes PyTorch's setting at its first use, and keeps it.
    with _lock, ThreadPoolExecutor(1) as spare:
        if not _users:
            _limits.push(spare.submit(limit_threads).result())
        _users += 1
    try:
        yield
    finally:
        with _lock, ThreadPoolExecutor(1) as spare:
            _users -= 1
            if not _users:
                spare.submit(_limits.close).result()
