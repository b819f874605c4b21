"""Reversing a run of frames in bounded memory, through a temporary file when it is long."""

import math
import shutil
import tempfile
from collections.abc import Iterator

import numpy as np

from maskshed_stages.core.records import Array

_MEMORY_BYTES = 64 << 20
_SHARE_OF_FREE_DISK = 0.25


def spool_capacity(shape: tuple[int, ...]) -> int:
    """How many frames may be reversed at once."""
    room = _SHARE_OF_FREE_DISK * shutil.disk_usage(tempfile.gettempdir()).free
    return max(int(max(room, _MEMORY_BYTES) // math.prod(shape)), 1)


def reverse(frames: Iterator[Array], count: int, shape: tuple[int, ...]) -> Iterator[Array]:
    """The `count` uint8 frames, last first. Those needed first stay in memory."""
    size = math.prod(shape)
    on_disk = max(count - max(_MEMORY_BYTES // size, 1), 0)
    with tempfile.TemporaryFile(prefix="maskshed-") as file:
        for _ in range(on_disk):
            file.write(next(frames).data)
        held = list(frames)
        while held:
            yield held.pop()
        for position in reversed(range(on_disk)):
            frame = np.empty(shape, np.uint8)
            file.seek(position * size)
            file.readinto(frame.data)
            yield frame
