"""Object stores that ride out an outage: a request that fails is tried again for more than a minute."""

import contextlib
import contextvars
import errno
import io
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pyarrow import fs

from maskshed.io import heartbeat

S3_RETRIES = 12
"""The waits between them double from 50 ms, and come to 102 s. AWS's "standard" strategy would not do: its
waits are random, and all the threads of a process share about a hundred retries."""
GCS_RETRY_S = 75.0
BEAT_S = 1.0
SILENT_BEATS = 10
"""After this many, the user is told what the wait is for."""

_FIRST_WAIT_S = 0.05
_OVERFLOW = "Failed to flush response stream"
_Result = TypeVar("_Result")
_log = logging.getLogger("maskshed")


class _PatientS3(fs.S3FileSystem):
    """pyarrow's own class loses its retry strategy when it is sent to another process."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(**options, retry_strategy=fs.AwsDefaultS3RetryStrategy(S3_RETRIES))

    def __reduce__(self) -> tuple[Any, ...]:
        return _PatientS3, super().__reduce__()[1]


def open_bucket(url: str) -> fs.FileSystem:
    """The file system of `s3://BUCKET?OPTIONS` or `gs://BUCKET?OPTIONS`. It may be sent to workers."""
    if url.startswith("gs:") and "retry_limit_seconds=" not in url:
        url += f"{'&' if '?' in url else '?'}retry_limit_seconds={GCS_RETRY_S}"
    system = fs.FileSystem.from_uri(url)[0]
    # A URL cannot name a strategy, so the options that pyarrow found in it are given again with one.
    return _PatientS3(*system.__reduce__()[1]) if url.startswith("s3:") else system


@contextlib.contextmanager
def awaiting(name: str) -> Iterator[None]:
    """For a request, which ends by itself when its retries do: the wait is no hang, and is not silent.

    Its failure gets an `errno`, by which callers tell it from a decoder's complaint about the bytes.
    """
    answered = threading.Event()

    def wait() -> None:
        beats = 0
        while not answered.wait(BEAT_S):
            heartbeat.beat()
            if (beats := beats + 1) == SILENT_BEATS:
                _log.warning(
                    "%s does not answer; trying for up to two minutes. Are its address and login right?", name
                )

    thread = threading.Thread(target=contextvars.copy_context().run, args=[wait], daemon=True)
    thread.start()
    try:
        yield
    except OSError as error:
        if error.errno is None and not isinstance(error, FileNotFoundError):
            raise OSError(errno.EIO, str(error)) from None
        raise
    finally:
        answered.set()
        thread.join()


class RemoteFile(io.RawIOBase):
    """An object, each of whose reads is an awaited request."""

    def __init__(self, system: fs.FileSystem, path: str, name: str) -> None:
        self._name = name
        with awaiting(name):
            self._file = system.open_input_file(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """A broken file may point past its own end, where pyarrow would not go."""
        origin = (0, self._file.tell(), self._file.size())[whence]
        return self._file.seek(min(max(origin + offset, 0), self._file.size()))

    def readinto(self, buffer: Any) -> int:
        return self._fetch(lambda: self._file.readinto(buffer))

    def readall(self) -> bytes:
        return self._fetch(self._file.read)

    def _fetch(self, read: Callable[[], _Result]) -> _Result:
        """pyarrow does not retry a short range, as the text of the server's error overflows its buffer."""
        with awaiting(self._name):
            for retry in range(S3_RETRIES - 1):
                try:
                    return read()
                except OSError as error:
                    if _OVERFLOW not in str(error):
                        raise
                time.sleep(_FIRST_WAIT_S * 2**retry)
            return read()
