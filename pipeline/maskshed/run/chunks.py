"""Turning a pass's frames into chunks: pictures, prompts with their seeds, and requests for checkpoints."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

from maskshed.run.clock import Clock
from maskshed.run.engine import Memory, Pass, Seeder, context_of
from maskshed.run.runner import Load
from maskshed.run.stages import Chunk, FrameInputs, RowFacts
from maskshed_stages.core.method import Method
from maskshed_stages.core.records import Array, Survey


def cut_into_chunks(
    pass_: Pass,
    facts: RowFacts,
    images: Iterable[tuple[int, Array]],
    first: int,
    memory: Memory,
    survey: Callable[[], Survey],
    inputs_of: Callable[[int], FrameInputs],
    is_full: Callable[[int, int], bool],
    checkpoint_is_due: Callable[[], bool],
    clock: Clock,
) -> Iterator[Load]:
    """The chunks from frame `first` on. The `images` that come before it are the lead-in.

    `is_full` is asked with a chunk's frames and bytes so far.
    """
    seeder = Seeder(pass_.method, memory.present)
    window = _Window(pass_.method, images, seeder.behind, clock)
    begin: Memory | None = memory
    numbered = window.from_frame(first)
    for leading in numbered:
        if begin and not begin.filter:
            with clock.timing("survey"):
                begin = Memory(survey())
        pictures = context_of(pass_.method, seeder.behind)
        frames, size = [], 0
        for number, picture in itertools.chain([leading], numbered):
            frame = inputs_of(number)
            if frame.evidence:
                with clock.timing("seed"):
                    frame = replace(frame, evidence=seeder.seed(picture, frame.evidence, window.ahead()))
            frames.append(frame)
            pictures.append(picture)
            size += size_of(picture) + size_of(frame.evidence)
            if is_full(len(frames), size):
                break
        save = Memory(present=tuple(seeder.present)) if checkpoint_is_due() else None
        yield Chunk(pass_, facts, frames, begin, save), pictures
        begin = None


def size_of(value: Any) -> int:
    """The bytes of the arrays in a record."""
    if is_dataclass(value):
        return sum(size_of(getattr(value, field.name)) for field in fields(value))
    return sum(map(size_of, value)) if isinstance(value, list | tuple) else getattr(value, "nbytes", 0)


class _Window:
    """Prepares pictures, and puts each `behind` when the next is taken. It reads ahead only when asked to."""

    def __init__(
        self, method: Method, images: Iterable[tuple[int, Array]], behind: deque[Any], clock: Clock
    ) -> None:
        self._method, self._behind, self._clock = method, behind, clock
        self._coming = itertools.starmap(self._prepare, images)
        self._ahead: deque[tuple[int, Any]] = deque()

    def from_frame(self, first: int) -> Iterator[tuple[int, Any]]:
        begun = False
        while numbered := self._ahead.popleft() if self._ahead else next(self._coming, None):
            number, picture = numbered
            if begun := begun or number == first:
                yield numbered
            self._behind.append(picture)

    def ahead(self) -> Iterator[Any]:
        """The pictures after the present one. They are kept for their own turn."""
        yield from [picture for _, picture in self._ahead]
        for number, picture in self._coming:
            self._ahead.append((number, picture))
            yield picture

    def _prepare(self, number: int, image: Array) -> tuple[int, Any]:
        with self._clock.timing("prepare"):
            return number, self._method.prepare(image)
