"""What a worker process needs before its first task."""

import ctypes
import functools
import sys

import cv2
import pyarrow as pa
import threadpoolctl

from maskshed.run import compiling

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 256 << 20
_LARGEST_HEAP_BLOCK = 32 << 20


@functools.cache
def prepare_worker() -> None:
    """A task has one CPU, so each library gets one thread."""
    cv2.setNumThreads(0)
    pa.set_cpu_count(1)
    threadpoolctl.threadpool_limits(1)
    compiling.take_turns()
    if mallopt := sys.platform == "linux" and getattr(ctypes.CDLL(None), "mallopt", None):
        # glibc gives large blocks back at once, so each new frame would fault its pages in again.
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
