"""Finding the cuts between shots.

A false cut loses a prompted object, so a cut has to pass three tests, each dearer than the last:

1. the picture changes much more than it does between the frames nearby;
2. optical flow cannot explain the change, nor can a change of brightness;
3. the old picture does not come back within a few frames, as it does after a flash.
"""

import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from maskshed_stages.flow import Flow
from maskshed_stages.records import Array

CONTEXT = 5
"""Whether frame t starts a shot depends on frames t - CONTEXT to t + CONTEXT - 1 alone."""

THUMBNAIL_PIXELS = 96 * 54
LEAST_CHANGE = 8.0
"""In mean levels of 255."""
LEAST_JUMP = 1.6
"""The change, over the median of those nearby."""
MOST_LIKENESS = 0.5
"""The likeness of two pictures that a cut lies between."""
NOISE_LEVEL = 3.0
"""Texture fainter than this says nothing of likeness."""


class _Thumbnail:
    def __init__(self, frame: Array, previous: "_Thumbnail | None") -> None:
        height, width = frame.shape[:2]
        scale = min((THUMBNAIL_PIXELS / (height * width)) ** 0.5, 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        # Sixteen samples a pixel, whatever the frame's size.
        doubled = cv2.resize(frame, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
        self.pixels = cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)
        self.change = (
            cv2.norm(self.pixels, previous.pixels, cv2.NORM_L1) / self.pixels.size if previous else 0.0
        )

    @functools.cached_property
    def grey(self) -> Array:
        """With its brightness and contrast evened out."""
        grey = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        return (128 + (grey - grey.mean()) * 48 / (grey.std() + NOISE_LEVEL)).clip(0, 255).astype(np.uint8)


def mark_cuts(frames: Iterable[Array]) -> Iterator[tuple[Array, bool]]:
    """Each RGB frame, and whether it starts a new shot. It reads `CONTEXT` - 1 frames ahead."""
    before: deque[_Thumbnail] = deque(maxlen=CONTEXT)
    coming: deque[tuple[Array, _Thumbnail]] = deque()
    last = None
    for frame in itertools.chain(frames, [None] * (CONTEXT - 1)):
        if frame is not None:
            last = _Thumbnail(frame, last)
            coming.append((frame, last))
        if len(coming) == CONTEXT or (frame is None and coming):
            is_cut = bool(before) and _is_cut(list(before), [thumbnail for _, thumbnail in coming])
            current, thumbnail = coming.popleft()
            before.append(thumbnail)
            yield current, is_cut


def _is_cut(before: Sequence[_Thumbnail], after: Sequence[_Thumbnail]) -> bool:
    change = after[0].change
    if change < LEAST_CHANGE:
        return False
    nearby = [thumbnail.change for thumbnail in (*before[1:], *after[1:])]
    if nearby and change < LEAST_JUMP * float(np.median(nearby)):
        return False
    across = [(before[-1], later) for later in after] + [(earlier, after[0]) for earlier in before[:-1]]
    return all(likeness(*pair) < MOST_LIKENESS for pair in across)


def likeness(first: _Thumbnail, second: _Thumbnail) -> float:
    """The correlation of two pictures' detail, once flow has laid one over the other."""
    flow = Flow(finest_scale=1, variational_iterations=0).backward(second.grey, first.grey)
    height, width = second.grey.shape
    flow += np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=2)
    moved = cv2.remap(first.grey, flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    one, other = (image.astype(np.float32) - cv2.blur(image, (7, 7)) for image in (moved, second.grey))
    return float((2 * (one * other).mean() + 1) / ((one**2).mean() + (other**2).mean() + 1))
