"""A sign of life from reading, so that a watchdog can tell a long file from a decoder that hangs."""

from collections.abc import Callable

listener: Callable[[], None] | None = None
"""Called for each packet, image or block of bytes that this process reads, and, from another thread, while
it waits for an object store."""


def beat() -> None:
    if (listening := listener) is not None:
        listening()
