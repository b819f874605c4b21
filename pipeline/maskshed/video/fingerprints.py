"""Telling whether a source's bytes have changed.

A fingerprint is `STAMP:DIGEST`. The stamp covers sizes and modification times, and spares reading a file that
was not touched. The digest covers the bytes, so a file that was only copied or touched is still the same.
"""

import hashlib

from maskshed.errors import VideoError
from maskshed.io import files, heartbeat
from maskshed.video.frame_folder import frame_files

_BLOCK_BYTES = 1 << 20
_LENGTH = 24


def fingerprint(uri: str) -> str:
    try:
        parts = _parts(uri)
        return f"{_stamp(parts)}:{_digest(parts)}"
    except OSError as error:
        raise VideoError(f"{files.public(uri)}: {files.cause(error)}") from None


def unchanged(uri: str, stored: str, trust_stamp: bool = True) -> bool:
    """At another path, the same size and time say little: there, do not `trust_stamp`."""
    stamp, _, digest = stored.partition(":")
    try:
        parts = _parts(uri)
        return (trust_stamp and _stamp(parts) == stamp) or _digest(parts) == digest
    except OSError:
        return False


def _parts(uri: str) -> dict[str, str]:
    """The URIs of a source's files, by their names within it."""
    if not files.is_folder(uri):
        return {"": uri}
    names = frame_files(entry.name for entry in files.entries(uri) if not entry.is_folder)
    return {name: files.child(uri, name) for name in sorted(names)}


def _stamp(parts: dict[str, str]) -> str:
    stamp = hashlib.sha256()
    for name, uri in parts.items():
        heartbeat.beat()
        info = files.info(uri)
        stamp.update(ascii((name, info.size, info.mtime_ns, files.entity_tag(uri))).encode())
    return stamp.hexdigest()[:_LENGTH]


def _digest(parts: dict[str, str]) -> str:
    digest = hashlib.sha256()
    for name, uri in parts.items():
        digest.update(ascii(name).encode())
        if tag := files.entity_tag(uri):
            digest.update(tag)
            continue
        with files.open_file(uri) as file:
            while block := file.read(_BLOCK_BYTES):
                heartbeat.beat()
                digest.update(block)
    return digest.hexdigest()[:_LENGTH]
