"""Counts for each region, kept sparse: the one loop behind borders, overlaps and histograms."""

import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array
from maskshed_stages.papers.mean_field import Rows


def tally(rows: Array, columns: Array, shape: tuple[int, int]) -> Rows:
    """How often each pair of row and column occurs, as float32. The arguments are int32 and flat."""
    return Rows(*_tally(rows, columns, *shape))


def row_of_entries(matrix: Rows) -> Array:
    return np.repeat(np.arange(len(matrix.starts) - 1), np.diff(matrix.starts))


def multiply(matrix: Rows, dense: Array) -> Array:
    """The (S, L) float32 product with a (columns, L) array."""
    return _multiply(matrix.starts, matrix.columns, matrix.values, np.ascontiguousarray(dense, np.float32))


@kernel
def _tally(rows: Array, columns: Array, row_count: int, column_count: int) -> tuple[Array, Array, Array]:
    ends = np.zeros(row_count + 1, np.int32)
    for row in rows:
        ends[row + 1] += 1
    ends = np.cumsum(ends).astype(np.int32)
    by_row = np.empty(len(rows), np.int32)
    for index in range(len(rows)):
        by_row[ends[rows[index]]] = columns[index]
        ends[rows[index]] += 1

    starts = np.zeros(row_count + 1, np.int32)
    entry_of = np.full(column_count, -1, np.int32)
    found, counts = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    entries = 0
    for row in range(row_count):
        for column in by_row[ends[row - 1] if row else 0 : ends[row]]:
            if entry_of[column] < starts[row]:
                entry_of[column], found[entries], counts[entries] = entries, column, 0
                entries += 1
            counts[entry_of[column]] += 1
        starts[row + 1] = entries
    return starts, found[:entries].copy(), counts[:entries].astype(np.float32)


@kernel
def _multiply(starts: Array, columns: Array, values: Array, dense: Array) -> Array:
    product = np.zeros((len(starts) - 1, dense.shape[1]), np.float32)
    for row in range(len(product)):
        for entry in range(starts[row], starts[row + 1]):
            for label in range(dense.shape[1]):
                product[row, label] += values[entry] * dense[columns[entry], label]
    return product
