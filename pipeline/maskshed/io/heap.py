"""A setting of the C allocator, for processes that are maskshed's own."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 256 << 20
_LARGEST_HEAP_BLOCK = 32 << 20


def keep_freed_blocks() -> None:
    """glibc gives large blocks back at once, so each new frame would fault its pages in again."""
    if mallopt := sys.platform == "linux" and getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
