"""A frame at about 96 x 54 pixels, with the measures by which the ends of shots are found."""

import functools

import cv2
import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.features.flow import Flow

THUMBNAIL_PIXELS = 96 * 54
MOST_LIKENESS = 0.5
MOST_LIKENESS_IN_FAST_MOTION = 0.35
"""Fast motion defeats flow, so less is asked of two pictures in the same colours."""
SAME_COLOURS = 0.85
"""The share of two colour histograms that is common to both."""
GLARE = 240
"""A frame that is this bright all over shows a flash and no scene."""
NOISE_LEVEL = 3.0
_LAYOUT_NOISE = 20.0
_DETAIL_NOISE = 0.5


class Thumbnail:
    def __init__(self, frame: Array, previous: "Thumbnail | None") -> None:
        height, width = frame.shape[:2]
        scale = min((THUMBNAIL_PIXELS / (height * width)) ** 0.5, 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        # Sixteen samples a pixel, whatever the frame's size.
        doubled = cv2.resize(frame, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
        self.pixels = cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)
        self.change = self.distance(previous) if previous else 0.0
        self._levels = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        self.contrast = float(cv2.meanStdDev(self._levels)[1][0, 0])
        self.layout = cv2.resize(self.pixels, (16, 9), interpolation=cv2.INTER_AREA).astype(np.float64)
        """The colours of large patches, which motion changes slowly."""

    def distance(self, other: "Thumbnail") -> float:
        return cv2.norm(self.pixels, other.pixels, cv2.NORM_L1) / self.pixels.size

    @functools.cached_property
    def grey(self) -> Array:
        """With its brightness and contrast evened out."""
        return _evened(self._levels)

    @functools.cached_property
    def pattern(self) -> Array:
        """The layout as a unit vector, whatever its brightness and contrast. Blank ones are all the same."""
        centred = np.append(self.layout - self.layout.mean(), _LAYOUT_NOISE)
        return centred / np.linalg.norm(centred)

    @functools.cached_property
    def detail(self) -> Array:
        """The energy of the fine detail in each sixth of the picture."""
        fine = self._levels - cv2.blur(self._levels, (5, 5))
        return cv2.resize(fine**2, (3, 2), interpolation=cv2.INTER_AREA).ravel() + _DETAIL_NOISE

    @functools.cached_property
    def palette(self) -> Array:
        """The histogram of its colours, once brightness and contrast are evened out."""
        return _histogram(_evened(self.pixels.astype(np.float32)), bins=6)

    @functools.cached_property
    def colours(self) -> Array:
        return _histogram(self.pixels, bins=8)

    @property
    def is_glare(self) -> bool:
        return bool(np.percentile(self.pixels, 1) > GLARE)


def _evened(levels: Array) -> Array:
    return (128 + (levels - levels.mean()) * 48 / (levels.std() + NOISE_LEVEL)).clip(0, 255).astype(np.uint8)


def _histogram(pixels: Array, bins: int) -> Array:
    return cv2.calcHist([pixels], [0, 1, 2], None, [bins] * 3, [0, 256] * 3) * 3 / pixels.size


def are_alike(first: Thumbnail, second: Thumbnail, in_fast_motion: bool = False) -> bool:
    """Whether motion and a change of brightness can make one into the other. This is the dearest measure."""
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
