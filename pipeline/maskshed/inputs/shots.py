"""Finding a video's cuts while it is read, so that nothing is decoded twice."""

import contextlib
from collections.abc import Generator, Iterator

from maskshed.inputs.frames import OnDamage, Video
from maskshed_stages.cuts import CONTEXT, mark_cuts
from maskshed_stages.records import Array


def read_shot(video: Video, start: int, stop: int, on_damage: OnDamage | None = None) -> Iterator[Array]:
    """The frames from `start` up to `stop`, or up to the first cut after `start`."""
    with contextlib.closing(_read_marked(video, start, stop, on_damage)) as marked:
        for number, frame, starts_shot in marked:
            if starts_shot and number > start:
                return
            yield frame


def find_cuts(video: Video) -> list[int]:
    """The first frame of every shot but the first."""
    return [number for number, _, starts_shot in _read_marked(video, 0, video.frames, None) if starts_shot]


def _read_marked(
    video: Video, start: int, stop: int, on_damage: OnDamage | None
) -> Generator[tuple[int, Array, bool], None, None]:
    """A few frames on either side are read too, so that the cuts do not depend on the range."""
    first = max(start + 1 - CONTEXT, 0)

    def report(number: int) -> None:
        if on_damage and start <= number < stop:
            on_damage(number)

    with contextlib.closing(video.read(first, stop + CONTEXT, on_damage=report)) as frames:
        for number, (frame, starts_shot) in zip(range(first, stop), mark_cuts(frames), strict=False):
            if number >= start:
                yield number, frame, starts_shot
