"""Turning a pass's frames into chunks: pictures, prompts with their seeds, and requests for checkpoints."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

from maskshed.run.clock import Clock
from maskshed.run.runner import Load
from maskshed.run.stages import Chunk, Frame, Memory, Pass
from maskshed_stages.core.method import Method
from maskshed_stages.core.records import Array, Prompt


def lead_in(method: Method) -> int:
    """How many frames before its first a pass wants to see."""
    return max(method.context, method.seed_frames)


def cut_into_chunks(
    course: Pass,
    images: Iterable[tuple[int, Array]],
    first: int,
    memory: Memory,
    describe: Callable[[int], Frame],
    is_full: Callable[[int, int], bool],
    checkpoint_is_due: Callable[[], bool],
    clock: Clock,
) -> Iterator[Load]:
    """The chunks from frame `first` on. The `images` that come before it are the lead-in.

    `is_full` is asked with a chunk's frames and bytes so far.
    """
    method, present = course.method, set(memory.present)
    window = _Window(method, images, clock)
    begin: Memory | None = memory
    entries = window.from_frame(first)
    for entry in entries:
        pictures = list(window.behind)[max(len(window.behind) - method.context, 0) :]
        frames, size = [], 0
        for number, picture in itertools.chain([entry], entries):
            frame = describe(number)
            if frame.prompts:
                with clock.timing("seed"):
                    frame = replace(frame, prompts=_seeded(method, frame, picture, window, present))
            frames.append(frame)
            pictures.append(picture)
            size += size_of(picture) + size_of(frame.prompts)
            if is_full(len(frames), size):
                break
        save = Memory(present=tuple(present)) if checkpoint_is_due() else None
        yield Chunk(course, frames, begin, save), pictures
        begin = None


def size_of(value: Any) -> int:
    """The bytes of the arrays in a record."""
    if is_dataclass(value):
        return sum(size_of(getattr(value, field.name)) for field in fields(value))
    return sum(map(size_of, value)) if isinstance(value, list | tuple) else getattr(value, "nbytes", 0)


class _Window:
    """Prepares pictures, and keeps those just behind the present one. It reads ahead only when asked to."""

    def __init__(self, method: Method, images: Iterable[tuple[int, Array]], clock: Clock) -> None:
        self._method, self._clock = method, clock
        self._coming = itertools.starmap(self._prepare, images)
        self._ahead: deque[tuple[int, Any]] = deque()
        self.behind: deque[Any] = deque(maxlen=lead_in(method))

    def from_frame(self, first: int) -> Iterator[tuple[int, Any]]:
        begun = False
        while entry := self._ahead.popleft() if self._ahead else next(self._coming, None):
            if begun := begun or entry[0] == first:
                yield entry
            self.behind.append(entry[1])

    def neighbours(self) -> list[Any]:
        """The pictures that lead away from the present one, on the side that has more of them."""
        wanted = self._method.seed_frames
        self._ahead.extend(itertools.islice(self._coming, wanted - len(self._ahead)))
        return max([picture for _, picture in self._ahead], list(self.behind)[::-1][:wanted], key=len)

    def _prepare(self, number: int, image: Array) -> tuple[int, Any]:
        with self._clock.timing("prepare"):
            return number, self._method.prepare(image)


def _seeded(method: Method, frame: Frame, picture: Any, window: _Window, present: set[int]) -> list[Prompt]:
    """The frame's prompts, with estimated masks for the boxes and points that start objects."""
    others, starting = list[Prompt](), list[Prompt]()
    for prompt in frame.prompts:
        starts = prompt.object_id is not None and prompt.object_id not in present
        (starting if starts and prompt.mask is None and not prompt.absent else others).append(prompt)
        if prompt.object_id is not None:
            (present.discard if prompt.absent else present.add)(prompt.object_id)
    return others + (method.seed([picture, *window.neighbours()], starting) if starting else [])
