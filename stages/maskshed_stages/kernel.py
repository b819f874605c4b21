"""How hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
            compiled.enable_caching()
        return compiled

    return compile_lazily


kernel = _compiler()
"""Compiled once and cached on disk. Division follows NumPy, which spares a check in every loop."""

vector_kernel = _compiler(fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"})
"""The same, with sums reordered so that they vectorise. It must not be given NaN."""
