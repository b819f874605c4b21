"""Where a pass's chunks are worked on, and the stages as every runner calls them: known to the watchdog."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from maskshed.run import stages
from maskshed.run.stages import Chunk, Finished, Observed, Stepped, Stepper
from maskshed.run.watchdog import working

Load = tuple[Chunk, list[Any]]
"""A chunk and its pictures."""
Runner = Callable[[Iterator[Load]], Iterator[Finished]]
"""Takes a pass's chunks through the stages, and gives the results in order. It may read ahead."""

_Value = TypeVar("_Value")


def prepared(loads: Iterator[Load]) -> Iterator[Load]:
    while True:
        with working("preparing its frames"):
            load = next(loads, None)
        if load is None:
            return
        yield load


def observe(chunk: Chunk, pictures: list[Any]) -> Observed:
    with working("its observe stage"):
        return stages.observe(chunk, pictures)


def step(stepper: Stepper, chunk: Chunk, observed: Observed) -> Stepped:
    with working("its filter"):
        return stepper.step(chunk, observed)


def finish(chunk: Chunk, pictures: list[Any], observed: Observed, stepped: Stepped) -> Finished:
    with working("its finish stage"):
        return stages.finish(chunk, pictures, observed, stepped)


def run_here(loads: Iterator[Load]) -> Iterator[Finished]:
    """For videos so short that sending their frames elsewhere would cost more than it gains."""
    stepper = Stepper()
    for chunk, pictures in map(as_if_sent, prepared(loads)):
        observed = as_if_sent(observe(chunk, pictures))
        yield finish(chunk, pictures, observed, as_if_sent(step(stepper, chunk, observed)))


def as_if_sent(value: _Value) -> _Value:
    """With read-only arrays, uncopied, as Ray delivers them: numba would compile again for writable ones."""
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[buffer.raw().toreadonly() for buffer in buffers])
