"""Telling whether a source's bytes have changed.

A fingerprint is `STAMP:DIGEST`. The stamp covers sizes and modification times, and spares reading a file that
was not touched. The digest covers the bytes, so a file that was copied, uploaded or touched is the same.
"""

import contextlib
import hashlib
from collections.abc import Iterator

from maskshed.errors import VideoError
from maskshed.io import files, heartbeat
from maskshed.video.frame_folder import frame_files

_BLOCK_BYTES = 1 << 20
_LENGTH = 24


def fingerprint(uri: str) -> str:
    """Like the other functions here, it raises `VideoError` for a source that cannot be read."""
    with _parts(uri) as parts:
        return f"{_stamp(parts)}:{_digests(parts)[0]}"


def stamp(uri: str) -> str:
    """The start of the fingerprint, for which nothing is read."""
    with _parts(uri) as parts:
        return _stamp(parts)


def confirmed(uri: str, stored: str, trust_stamp: bool = True) -> str | None:
    """The source's fingerprint as it lies now, if its bytes are those of `stored`, and else None.

    At another path, the same size and time say little: there, do not `trust_stamp`.
    """
    stored_stamp, _, stored_digest = stored.partition(":")
    with _parts(uri) as parts:
        now = _stamp(parts)
        if trust_stamp and now == stored_stamp:
            return stored
        digests = _digests(parts, with_tags=True)
        return f"{now}:{digests[0]}" if stored_digest in digests else None


def unchanged(uri: str, stored: str) -> bool:
    return confirmed(uri, stored) is not None


@contextlib.contextmanager
def _parts(uri: str) -> Iterator[dict[str, str]]:
    """The URIs of a source's files, by their names within it."""
    try:
        if files.is_folder(uri):
            names = frame_files(entry.name for entry in files.entries(uri) if not entry.is_folder)
            yield {name: files.child(uri, name) for name in sorted(names)}
        else:
            yield {"": uri}
    except OSError as error:
        raise VideoError(f"{files.public(uri)}: {files.cause(error)}") from None


def _stamp(parts: dict[str, str]) -> str:
    digest = hashlib.sha256()
    for name, uri in parts.items():
        heartbeat.beat()
        info = files.info(uri)
        digest.update(ascii((name, info.size, info.mtime_ns, files.entity_tag(uri))).encode())
    return digest.hexdigest()[:_LENGTH]


def _digests(parts: dict[str, str], with_tags: bool = False) -> list[str]:
    """That of the bytes. `with_tags` adds those that the first release would have stored for an object.

    It digested an object's entity tag in place of its bytes. That is the tag which the object has now or, if
    it was uploaded in one piece then, its MD5.
    """
    of_bytes, of_tags, of_md5s = digests = [hashlib.sha256() for _ in range(3)]
    for name, uri in parts.items():
        for digest in digests:
            digest.update(ascii(name).encode())
        md5 = hashlib.md5(usedforsecurity=False)
        with files.open_file(uri) as file:
            while block := file.read(_BLOCK_BYTES):
                heartbeat.beat()
                of_bytes.update(block)
                if with_tags:
                    md5.update(block)
        if with_tags:
            of_tags.update(files.entity_tag(uri) or b"")
            of_md5s.update(f'"{md5.hexdigest()}"'.encode())
    return [digest.hexdigest()[:_LENGTH] for digest in (digests if with_tags else [of_bytes])]
