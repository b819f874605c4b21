"""Telling a damaged table file from a whole one.

Parquet's page checksums leave out headers and the footer, and DuckDB does not verify them. So each file also
has, in its footer's metadata, the CRC-32 of all its other bytes and the modification time that it was given.
"""

import os
import re
import time
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from maskshed.store.files import Folder

KEY = "maskshed.checksum"
BLANK = "crc32=00000000 mtime_ns=" + "0" * 20
SMALL_BYTES = 8 << 20
"""A file up to this size is verified whole before it is read."""
MISSING, CUT, CORRUPT = "is missing", "is cut short", "is corrupt"

_VALUE = re.compile(rb"crc32=([0-9a-f]{8}) mtime_ns=(\d{20})")
_MAGIC = b"PAR1"
_BLOCK_BYTES = 8 << 20
_ATTEMPTS = 3
_whole: dict[tuple[str, str], tuple[int, int]] = {}
"""The size and time at which this process last found each file whole."""


def sign(path: Path) -> None:
    """Fill in the `BLANK` of a file that has just been written."""
    mtime_ns = time.time_ns() // 1000 * 1000
    with pa.OSFile(str(path)) as file:
        footer = _footer(file)
        at = file.size() - len(footer) + footer.rindex(BLANK.encode())
        value = f"crc32={_crc(file, at):08x} mtime_ns={mtime_ns:020}"
    with path.open("r+b") as target:
        target.seek(at)
        target.write(value.encode())
    os.utime(path, ns=(mtime_ns, mtime_ns))


def damage(folder: Folder, name: str, thorough: bool = False) -> str | None:
    """What is wrong with a file, or None. A failure to read it is no damage, and raises `StoreError`.

    Reading a large file whole would cost far more than most queries. So on a disk that is done only if
    `thorough`, or if something else has written to the file. An object store guards its own bytes.
    """
    with folder.explained("read"):
        # An object that is replaced while it is read comes cut or mixed.
        for _ in range(1 if folder.is_local else _ATTEMPTS):
            info = folder.info(name)
            if not info.is_file:
                return MISSING
            if not thorough and _whole.get((folder.location, name)) == (info.size, info.mtime_ns):
                return None
            with folder.open(name) as file:
                is_small = file.size() <= SMALL_BYTES
                source = pa.BufferReader(file.read_buffer()) if is_small else file
                found = _damage(source, info.mtime_ns, is_small, folder.is_local, thorough)
            if found is None:
                _whole[folder.location, name] = info.size, info.mtime_ns
                break
    return found


def _damage(file: pa.NativeFile, mtime_ns: int, is_small: bool, is_local: bool, thorough: bool) -> str | None:
    if not (footer := _footer(file)):
        return CUT
    try:
        signature = (pq.read_metadata(pa.BufferReader(_MAGIC + footer)).metadata or {}).get(KEY.encode())
        if signature is None and is_small:  # The first release wrote none. The file must at least decode.
            for _ in pq.ParquetFile(file, page_checksum_verification=True).iter_batches(use_threads=False):
                pass
    except (pa.ArrowException, OSError, ValueError):  # All of this is read from memory.
        return CORRUPT
    if signature is None:
        return None
    if not (value := _VALUE.fullmatch(signature)):
        return CORRUPT
    if is_small or (is_local and (thorough or mtime_ns != int(value[2]))):
        at = file.size() - len(footer) + footer.rindex(signature)
        return None if _crc(file, at) == int(value[1], 16) else CORRUPT
    return None


def _footer(file: pa.NativeFile) -> bytes:
    """The file's metadata and all that follows it. Empty if the file does not end as Parquet does."""
    size = file.size()
    end = file.read_at(8, size - 8) if size >= 8 else b""
    length = int.from_bytes(end[:4], "little") + 8
    return file.read_at(length, size - length) if end[4:] == _MAGIC and length <= size else b""


def _crc(file: pa.NativeFile, signature_at: int) -> int:
    crc = 0
    for start, stop in (0, signature_at), (signature_at + len(BLANK), file.size()):
        for at in range(start, stop, _BLOCK_BYTES):
            crc = zlib.crc32(file.read_at(min(_BLOCK_BYTES, stop - at), at), crc)
    return crc
