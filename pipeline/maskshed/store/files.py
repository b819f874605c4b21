"""Whole-or-nothing files in a folder, on a disk or in an object store."""

import contextlib
import errno
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from maskshed.errors import MaskshedError
from maskshed.io.buckets import RemoteFile
from maskshed.io.files import absolute, locate, public

Result = TypeVar("Result")

REQUESTS_AT_ONCE = 32
DRAFTS = "_work/drafts"
"""Where a local file is written before it takes its name."""


class StoreError(MaskshedError):
    """The store cannot be read or written. Trying again will not help until its cause is mended."""


@dataclass(frozen=True)
class Folder:
    """The root of a store. Names are relative to it. It can be sent to other processes."""

    filesystem: fs.FileSystem
    root: str
    location: str
    """The path or URL to show, without credentials."""
    uri: str = field(repr=False)

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Folder":
        uri = absolute(os.fspath(location))
        filesystem, root = locate(uri)
        return cls(filesystem, root.rstrip("/"), public(uri), uri)

    def __reduce__(self) -> tuple[Callable[[str], "Folder"], tuple[str]]:
        """It is made anew from its location, so that it shares that process's connections and retries."""
        return Folder.at, (self.uri,)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}" if name else self.root

    def entries(self, name: str = "") -> list[fs.FileInfo]:
        """What lies directly in a folder, by name. A missing folder is empty."""
        with self.explained("read"):
            found = self.filesystem.get_file_info(fs.FileSelector(self.path(name), allow_not_found=True))
        return sorted(found, key=lambda entry: entry.path)

    def exists(self, name: str) -> bool:
        return self.info(name).is_file

    def info(self, name: str) -> fs.FileInfo:
        with self.explained("read"):
            return self.filesystem.get_file_info(self.path(name))

    def has_anything(self) -> bool:
        return self.info("").type != fs.FileType.NotFound

    def open(self, name: str) -> pa.NativeFile:
        if self.is_local:
            return self.filesystem.open_input_file(self.path(name))
        return pa.PythonFile(RemoteFile(self.filesystem, self.path(name), self.location), mode="r")

    def read(self, name: str) -> bytes | None:
        with self.explained("read"), contextlib.suppress(FileNotFoundError), self.open(name) as file:
            return file.read()
        return None

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        with self.writing(name) as draft:
            draft.write_bytes(data)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Gives a local path to write to. Unless the block raises, that file then becomes `name` at once."""
        drafts = Path(self.path(DRAFTS) if self.is_local else tempfile.gettempdir())
        draft = drafts / f"maskshed-{uuid.uuid4().hex}"
        with self.explained("write to"):
            try:
                yield draft
                if self.is_local:
                    _rename_durably(draft, Path(self.path(name)))
                else:
                    # Ctrl-C would complete an upload as a short file, and does not reach a thread.
                    with ThreadPoolExecutor(1) as thread:
                        thread.submit(self._upload, draft, name).result()
            finally:
                draft.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        with self.explained("write to"), contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def copy(self, name: str, new_name: str) -> None:
        with self.explained("write to"):
            if self.is_local:
                Path(self.path(new_name)).parent.mkdir(parents=True, exist_ok=True)
            self.filesystem.copy_file(self.path(name), self.path(new_name))

    def remove_folder(self, name: str) -> None:
        if self.is_local or self.entries(name):
            with self.explained("write to"), contextlib.suppress(FileNotFoundError):
                self.filesystem.delete_dir(self.path(name))

    def map(self, action: Callable[[str], Result], names: Sequence[str]) -> Iterator[Result]:
        """The results in order. An object store is asked for several at once, as each takes a round trip."""
        if self.is_local:
            yield from map(action, names)
            return
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            for start in range(0, len(names), REQUESTS_AT_ONCE):
                yield from threads.map(action, names[start : start + REQUESTS_AT_ONCE])

    @contextlib.contextmanager
    def explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno not in (None, errno.EIO) else public(str(error))
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                cause = (
                    "the disk is full. What is stored is intact: make room and give the same command again"
                )
            raise StoreError(f"cannot {action} the store {self.location}: {cause}") from error

    def _upload(self, draft: Path, name: str) -> None:
        with pa.memory_map(str(draft)) as source:
            whole = source.read_buffer()
            with self.filesystem.open_output_stream(self.path(name), compression=None) as target:
                target.write(whole)


def _rename_durably(draft: Path, target: Path) -> None:
    _sync(draft)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(target)
    if os.name == "posix":
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
