"""A sign of life from reading, so that a watchdog can tell a long file from a decoder that hangs."""

from collections.abc import Callable

listener: Callable[[], None] | None = None
"""Called for each packet, image or block of bytes that this process reads."""


def beat() -> None:
    if listener is not None:
        listener()
