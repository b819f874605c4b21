"""Local paths and object-store URLs behind one set of functions.

A URI is an absolute path, or `s3://[KEY:SECRET@]BUCKET/KEY[?OPTION=VALUE&...]` (or `gs://`). Keys are taken
literally, as the clouds' own command lines take them.
"""

import contextlib
import errno
import functools
import io
import os
import posixpath
import re
import stat
from collections.abc import Hashable
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from maskshed.errors import UsageError
from maskshed.io.buckets import RemoteFile, awaiting, open_bucket

Location = str | os.PathLike[str]

_RANGE_BYTES = 1 << 20
_SCHEMES = ("s3", "gs")
_URL = re.compile(
    r"(?P<scheme>[a-zA-Z][a-zA-Z0-9]+)://(?P<login>[^/:@]*(?::[^@]*)?@)?(?P<bucket>[^/?]*)"
    r"(?P<key>.*?)(?P<query>\?\w+=.*)?",
    re.DOTALL,
)
_LOGIN = re.compile(r"(?<=://)[^/:@\s]*:[^@\s]*@")
_SECRET_OPTION = re.compile(
    r"(?i)(?<=[?&])[\w-]*(?:key|secret|token|sig|credential|password)[\w-]*=[^&\s]*&?"
)


class Entry(NamedTuple):
    name: str
    is_folder: bool


def is_url(location: Location) -> bool:
    return _URL.fullmatch(os.fspath(location)) is not None


def public(text: Location) -> str:
    """A URI, or a message that holds one, without its credentials, and as text that a table can hold."""
    text = as_text(os.fspath(text))
    if "://" not in text:
        return text
    return _SECRET_OPTION.sub("", _LOGIN.sub("", text)).rstrip("?&")


def as_text(name: str) -> str:
    """A file's name need not be UTF-8. Each byte that is not is spelt out, as `\\xe9`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def check_name(name: str) -> None:
    """A name that is not text cannot be stored, so its file could not be found again."""
    if as_text(name) != name:
        raise OSError(errno.EILSEQ, f"the name {as_text(name)} is not UTF-8; rename it")


def absolute(location: Location) -> str:
    if url := _URL.fullmatch(os.fspath(location)):
        if url["scheme"] not in _SCHEMES:
            raise UsageError(f"{public(location)}: give a path, or an s3:// or gs:// URL")
        return _with_key(url, url["key"].rstrip("/"))
    if not os.fspath(location):
        raise UsageError("a path is empty; write . for the current folder")
    return os.path.abspath(os.path.expanduser(location))


def path_of(uri: str) -> str:
    """The part that names the file: a URL's `BUCKET/KEY`."""
    url = _URL.fullmatch(uri)
    return url["bucket"] + url["key"] if url else uri


def name_of(uri: str) -> str:
    return (posixpath if is_url(uri) else os.path).basename(path_of(uri))


def child(uri: str, relative: str) -> str:
    """The URI of a path taken from this folder, which may be absolute or go up."""
    if is_url(relative):
        return absolute(relative)
    if (url := _URL.fullmatch(uri)) and not os.path.isabs(relative):
        return _with_key(url, posixpath.normpath(f"{url['key']}/{relative}").rstrip("/"))
    return os.path.normpath(os.path.join(uri, os.path.expanduser(relative)))


def parent(uri: str) -> str:
    return child(uri, "..")


def locate(location: Location) -> tuple[fs.FileSystem, str]:
    """The file system of a path or URL, and the path within it.

    An object store's rides out a minute of outage, also in another process that it is sent to.
    """
    uri = absolute(location)
    if url := _URL.fullmatch(uri):
        login = quote(url["login"] or "", safe=":@%")
        return _bucket(f"{url['scheme']}://{login}{url['bucket']}{url['query'] or ''}"), path_of(uri)
    return fs.LocalFileSystem(), uri


def request(uri: str) -> contextlib.AbstractContextManager[None]:
    """Goes around a call to the file system of `uri`, which may have to wait for an object store."""
    return awaiting(public(uri)) if is_url(uri) else contextlib.nullcontext()


def info(uri: str) -> fs.FileInfo:
    check_name(path_of(uri))
    system, path = locate(uri)
    with request(uri):
        return system.get_file_info(path)


def is_folder(uri: str) -> bool:
    return info(uri).type == fs.FileType.Directory if is_url(uri) else os.path.isdir(uri)


def identity(uri: str) -> Hashable:
    """The same for every route to one file or folder: through links, or in another case."""
    if is_url(uri):
        return path_of(uri)
    try:
        status = os.stat(uri)
    except (OSError, ValueError):
        return uri
    # Some network drives give no file numbers, or repeat them.
    size = None if stat.S_ISDIR(status.st_mode) else status.st_size
    return (status.st_dev, status.st_ino, size) if status.st_ino else os.path.normcase(os.path.realpath(uri))


def entries(uri: str, hidden: bool = False) -> list[Entry]:
    """What a folder holds, in no order. Names that start with a dot are left out unless `hidden`."""
    if is_url(uri):
        system, path = locate(uri)
        with request(uri):
            listed = system.get_file_info(fs.FileSelector(path))
        found = [Entry(item.base_name, item.type == fs.FileType.Directory) for item in listed]
    else:
        with os.scandir(uri) as items:
            found = [Entry(item.name, item.is_dir()) for item in items]
    return [entry for entry in found if hidden or not entry.name.startswith(".")]


def open_file(uri: str) -> BinaryIO:
    """A seekable file. An object is fetched in ranges, as they are read."""
    if not is_url(uri):
        return open(uri, "rb")
    return io.BufferedReader(RemoteFile(*locate(uri), public(uri)), _RANGE_BYTES)


def entity_tag(uri: str) -> bytes | None:
    """The checksum that an object store keeps of an object."""
    if not is_url(uri):
        return None
    system, path = locate(uri)
    with request(uri), system.open_input_file(path) as file:
        metadata = file.metadata()
    return metadata.get("ETag") or metadata.get("crc32c")


def is_io_error(error: Exception) -> bool:
    """Whether bytes could not be had, which says nothing against them.

    Pillow raises `OSError` for broken bytes too, with no `errno`, and a broken offset makes a seek invalid.
    """
    return isinstance(error, FileNotFoundError) or getattr(error, "errno", None) not in (None, errno.EINVAL)


def cause(error: Exception) -> str:
    """Why a file could not be used, in one line with no credentials."""
    if isinstance(error, FileNotFoundError):
        return "no such file or folder"
    if isinstance(error, RecursionError):
        return "its brackets are nested too deeply"
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return public(text.splitlines()[0])


def _with_key(url: re.Match[str], key: str) -> str:
    return f"{url['scheme']}://{url['login'] or ''}{url['bucket']}{key}{url['query'] or ''}"


@functools.lru_cache(maxsize=64)
def _bucket(url: str) -> fs.FileSystem:
    try:
        with request(url):
            return open_bucket(url)
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{public(url)}: {cause(error)}") from None
