"""The source's pictures that go with chosen frames."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from maskshed.store.selection import ChosenVideo, Frame
from maskshed.video.opening import Video
from maskshed_stages.core.records import Array

JPEG_QUALITY = 95


def with_pictures(frames: Iterator[Frame], source: Video) -> Iterator[tuple[Frame, Array]]:
    """Seeks over a gap that holds a keyframe, and decodes through any other."""
    keyframes, position = source.keyframes, -1
    with contextlib.ExitStack() as reading:
        for frame in frames:
            if position < keyframes[keyframes.searchsorted(frame.number, side="right") - 1]:
                reading.close()
                pictures = reading.enter_context(contextlib.closing(source.read(frame.number)))  # type: ignore[type-var]
                position = frame.number
            for _ in range(frame.number - position):
                next(pictures)
            position = frame.number + 1
            yield frame, next(pictures)


def saving_jpegs(video: ChosenVideo, frames: Iterator[Frame], folder: Path) -> Iterator[Frame]:
    """The same frames. Each one's picture is saved in the folder as it passes."""
    source = video.source
    folder.mkdir(parents=True, exist_ok=True)
    for frame, picture in with_pictures(frames, source):
        Image.fromarray(picture).save(folder / f"{video.frame_name(frame.number)}.jpg", quality=JPEG_QUALITY)
        yield frame
