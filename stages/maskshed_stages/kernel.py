"""How hot loops are compiled."""

import numba

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
"""Compiled once and cached on disk. Division follows NumPy, which spares a check in every loop."""

vector_kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"}
)
"""The same, with sums reordered so that they vectorise. It must not be given NaN."""
