"""A store's table as a Ray Dataset."""

import atexit
import contextlib
from collections.abc import Sequence

import ray
import ray.data
from pyarrow import fs

from maskshed.cluster.start import connect


def read_dataset(
    paths: list[str], filesystem: fs.FileSystem, columns: Sequence[str] | None
) -> ray.data.Dataset:
    """A dataset is lazy, so the Ray that it uses is kept until this process ends."""
    stack = contextlib.ExitStack()
    stack.enter_context(connect())
    atexit.register(stack.close)
    dataset = ray.data.read_parquet(paths, filesystem=filesystem, partitioning=None)
    return dataset if columns is None else dataset.select_columns(list(columns))
