"""Finding the cuts between shots.

A false cut loses a prompted object, so a cut has to pass three tests, each dearer than the last:

1. the picture changes much more than it does between the frames nearby;
2. it does not change back within a few frames, as it does after a flash;
3. optical flow cannot explain the change, nor can a change of brightness.
"""

import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.features.flow import Flow

CONTEXT = 7
"""Whether frame t starts a shot depends on frames t - CONTEXT to t + CONTEXT - 1 alone."""

THUMBNAIL_PIXELS = 96 * 54
LEAST_CHANGE = 4.0
"""In mean levels of 255."""
LEAST_JUMP = 1.3
"""The change, over the second largest nearby. Repeated frames would drag down a mean or a median."""
CLEAR_JUMP = 3.0
"""Below this, the frames nearby are in fast motion."""
RETURN = 0.65
"""A picture has come back when it differs from the old one by less than this share of the change."""
MOST_LIKENESS = 0.5
MOST_LIKENESS_IN_FAST_MOTION = 0.35
"""Fast motion defeats flow, so less is asked of two pictures in the same colours."""
SAME_COLOURS = 0.85
"""The share of two colour histograms that is common to both."""
GLARE = 240
"""A frame that is this bright all over shows a flash and no scene."""
NOISE_LEVEL = 3.0


class _Thumbnail:
    def __init__(self, frame: Array, previous: "_Thumbnail | None") -> None:
        height, width = frame.shape[:2]
        scale = min((THUMBNAIL_PIXELS / (height * width)) ** 0.5, 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        # Sixteen samples a pixel, whatever the frame's size.
        doubled = cv2.resize(frame, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
        self.pixels = cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)
        self.change = self.distance(previous) if previous else 0.0

    def distance(self, other: "_Thumbnail") -> float:
        return cv2.norm(self.pixels, other.pixels, cv2.NORM_L1) / self.pixels.size

    @functools.cached_property
    def grey(self) -> Array:
        """With its brightness and contrast evened out."""
        grey = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        return (128 + (grey - grey.mean()) * 48 / (grey.std() + NOISE_LEVEL)).clip(0, 255).astype(np.uint8)

    @functools.cached_property
    def colours(self) -> Array:
        return cv2.calcHist([self.pixels], [0, 1, 2], None, [8] * 3, [0, 256] * 3) * 3 / self.pixels.size

    @property
    def is_glare(self) -> bool:
        return bool(np.percentile(self.pixels, 1) > GLARE)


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
    old, new = before[-1], after[0]
    nearby = sorted([0, 0, *(thumbnail.change for thumbnail in (*before[1:], *after[1:]))])
    if new.change < max(LEAST_CHANGE, LEAST_JUMP * nearby[-2]) or old.is_glare or new.is_glare:
        return False
    across = [(old, later) for later in after] + [(earlier, new) for earlier in before[:-1]]
    if any(first.distance(second) < RETURN * new.change for first, second in across):
        return False
    in_fast_motion = new.change < CLEAR_JUMP * nearby[-2]
    return not any(_are_alike(first, second, in_fast_motion) for first, second in across)


def _are_alike(first: _Thumbnail, second: _Thumbnail, in_fast_motion: bool) -> bool:
    lenient = in_fast_motion and np.minimum(first.colours, second.colours).sum() > SAME_COLOURS
    return _likeness(first.grey, second.grey) > (MOST_LIKENESS_IN_FAST_MOTION if lenient else MOST_LIKENESS)


def _likeness(first: Array, second: Array) -> float:
    """The correlation of two pictures' detail, once a shift and then flow have laid one over the other."""
    height, width = second.shape
    grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=2).astype(np.float32)

    def moved(image: Array, flow: Array) -> Array:
        return cv2.remap(image, grid + flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    spectra = np.fft.rfft2(first - 128.0) * np.fft.rfft2(second - 128.0).conj()
    peak = np.fft.irfft2(spectra / (np.abs(spectra) + 1), second.shape).argmax()
    size = np.array([width, height])
    shift = (np.array([peak % width, peak // width]) + size // 2) % size - size // 2
    first = moved(first, shift.astype(np.float32))
    first = moved(first, Flow(finest_scale=1, variational_iterations=0).backward(second, first))
    one, other = (image.astype(np.float32) - cv2.blur(image, (7, 7)) for image in (first, second))
    return float((2 * (one * other).mean() + 1) / ((one**2).mean() + (other**2).mean() + 1))
