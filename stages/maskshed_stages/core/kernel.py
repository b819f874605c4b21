"""How hot loops are compiled."""

import functools
import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING = "Compiling kernels for this machine. Later runs find them cached."


@functools.cache
def shared_folder() -> Path:
    """A temporary one that the user's processes share, unless somebody else has taken its name."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    folder = Path(tempfile.gettempdir(), f"maskshed-{user}")
    folder.mkdir(0o700, exist_ok=True)
    return folder if folder.lstat().st_uid == user else Path(tempfile.mkdtemp())


class OnCompiling(event.Listener):
    """Calls `action` whenever numba begins to compile one of our kernels that is not in its cache."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        event.register("numba:compile", self)

    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"].py_func.__module__.startswith("maskshed_stages"):
            self._action()

    def on_end(self, _: object) -> None:
        pass


OnCompiling(functools.cache(lambda: logging.getLogger("maskshed").warning(COMPILING)))


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        try:
            compiled.enable_caching()
        except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
            with suppress(RuntimeError, OSError):
                numba.config.CACHE_DIR = str(shared_folder() / "numba")  # type: ignore[attr-defined]
                compiled.enable_caching()
        return compiled

    return compile_lazily


kernel = _compiler()
"""Compiled once and cached on disk. Division follows NumPy, which spares a check in every loop."""

vector_kernel = _compiler(fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"})
"""The same, with sums reordered so that they vectorise. It must not be given NaN."""
