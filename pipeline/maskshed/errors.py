"""Errors that a user can act on. Each message is one line that names the thing and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class MaskshedError(Exception):
    """The run cannot go on. The command line prints the message and exits with 1."""


class UsageError(MaskshedError):
    """The arguments are wrong. The command line prints the message and exits with 2."""


class VideoError(MaskshedError):
    """One video, or its prompts, cannot be used. A run records it as failed and goes on."""


@contextmanager
def usage_errors() -> Iterator[None]:
    """For calls to the stages, which raise ValueError for what a user chose wrongly or has not installed."""
    try:
        yield
    except ValueError as error:
        raise UsageError(str(error)) from None
