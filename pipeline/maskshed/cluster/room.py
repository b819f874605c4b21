"""What Ray needs of this machine. It is checked first, since Ray would abort or time out."""

import os
import shutil
import sys
import tempfile

import psutil

from maskshed.errors import MaskshedError

LONGEST_TEMPORARY_FOLDER = 25
"""Ray puts its sockets some 80 bytes below this folder, and a socket's path holds 107."""
LEAST_FREE_BYTES = 16 << 20
LEAST_ADDRESS_SPACE = 6 * 10**9
"""A run's processes were measured to reserve a little over 3 GB each, beside the object store."""


def temporary_folder() -> str:
    """The folder in which Ray's own is to be made."""
    folder = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    has_socket_files = sys.platform != "win32"
    if has_socket_files and len(os.fsencode(folder)) > LONGEST_TEMPORARY_FOLDER:
        folder = "/tmp"
    if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise MaskshedError(
            f"the temporary folder {folder} has less than {LEAST_FREE_BYTES >> 20} MB free: "
            "make room, or set TMPDIR to another"
        )
    return folder


def address_space() -> int | None:
    """The limit that `ulimit -v` sets, if there is one."""
    if not hasattr(psutil, "RLIMIT_AS"):  # macOS and Windows enforce none.
        return None
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
    return None if limit == psutil.RLIM_INFINITY else limit


def check_address_space() -> None:
    if (limit := address_space()) is not None and limit < LEAST_ADDRESS_SPACE:
        raise MaskshedError(
            f"address space is limited to {limit / 1e9:.1f} GB (ulimit -v), and Ray reserves far more than "
            f"it uses: allow {LEAST_ADDRESS_SPACE / 1e9:g} GB, or limit resident memory in its place"
        )


def object_store_bytes() -> int | None:
    """None leaves it to Ray. Every process maps the whole store, so it must fit in the address space."""
    limit = address_space()
    return None if limit is None else min(limit, psutil.virtual_memory().available) // 8
