"""Finding a video's cuts while it is read, so that nothing is decoded twice."""

import itertools
import threading
from collections.abc import Iterator
from typing import NamedTuple

from maskshed.video.frames import OnDamage, Video
from maskshed_stages.core.records import Array
from maskshed_stages.features.cuts import CONTEXT, mark_cuts


class Marked(NamedTuple):
    number: int
    pixels: Array
    starts_shot: bool
    damaged: bool


class _Paused(threading.local):
    """The reading that last stopped at a cut. Starting afresh there would decode the GOP before it again."""

    reading: tuple[Video, Marked, Iterator[Marked]] | None = None


_paused = _Paused()


def read_shot(video: Video, start: int, stop: int, on_damage: OnDamage | None = None) -> Iterator[Array]:
    """The frames from `start` up to `stop`, or up to the first cut after `start`."""
    head, rest = _resume(video, start) or ([], read_marked(video, start))
    for frame in itertools.islice(itertools.chain(head, rest), max(stop - start, 0)):
        if frame.starts_shot and frame.number > start:
            _paused.reading = video, frame, rest
            return
        if frame.damaged and on_damage:
            on_damage(frame.number)
        yield frame.pixels


def read_marked(video: Video, start: int = 0) -> Iterator[Marked]:
    """The frames from `start` on. Some earlier ones are read too, so that later cuts do not depend on it."""
    first, damaged = max(start + 1 - CONTEXT, 0), set[int]()
    for number, (pixels, starts_shot) in enumerate(
        mark_cuts(video.read(first, on_damage=damaged.add)), first
    ):
        if number >= start:
            yield Marked(number, pixels, starts_shot and number > start, number in damaged)


def _resume(video: Video, start: int) -> tuple[list[Marked], Iterator[Marked]] | None:
    reading, _paused.reading = _paused.reading, None
    return (
        ([reading[1]], reading[2]) if reading and reading[0] is video and reading[1].number == start else None
    )
