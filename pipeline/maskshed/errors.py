"""Errors that a user can act on. Each message is one line that names the thing and the cause."""


class MaskshedError(Exception):
    """The run cannot go on. The command line prints the message and exits with 1."""


class UsageError(MaskshedError):
    """The arguments are wrong. The command line prints the message and exits with 2."""


class VideoError(MaskshedError):
    """One video, or its prompts, cannot be used. A run records it as failed and goes on."""
