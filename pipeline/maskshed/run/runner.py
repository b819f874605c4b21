"""Where a pass's chunks are worked on."""

from collections.abc import Callable, Iterator
from typing import Any

from maskshed.run.stages import Chunk, Finished, Stepper, finish, observe

Load = tuple[Chunk, list[Any]]
"""A chunk and its pictures."""
Runner = Callable[[Iterator[Load]], Iterator[Finished]]
"""Takes a pass's chunks through the stages, and gives the results in order. It may read ahead."""


def run_here(loads: Iterator[Load]) -> Iterator[Finished]:
    """For videos so short that sending their frames elsewhere would cost more than it gains."""
    stepper = Stepper()
    for chunk, pictures in loads:
        observed = observe(chunk, pictures)
        yield finish(chunk, pictures, observed, stepper.step(chunk, observed))
