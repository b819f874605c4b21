"""Where a pass's chunks are worked on."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from maskshed.run.stages import Chunk, Finished, Stepper, finish, observe

Load = tuple[Chunk, list[Any]]
"""A chunk and its pictures."""
Runner = Callable[[Iterator[Load]], Iterator[Finished]]
"""Takes a pass's chunks through the stages, and gives the results in order. It may read ahead."""

_Value = TypeVar("_Value")


def run_here(loads: Iterator[Load]) -> Iterator[Finished]:
    """For videos so short that sending their frames elsewhere would cost more than it gains."""
    stepper = Stepper()
    for chunk, pictures in map(_as_if_sent, loads):
        observed = _as_if_sent(observe(chunk, pictures))
        yield finish(chunk, pictures, observed, _as_if_sent(stepper.step(chunk, observed)))


def _as_if_sent(value: _Value) -> _Value:
    """With read-only arrays, uncopied, as Ray delivers them: numba would compile again for writable ones."""
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[buffer.raw().toreadonly() for buffer in buffers])
