"""`pixel-crf`: the thesis's baseline (section 5.4). The same field and filter, with a site for each pixel."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.method import Filter
from maskshed_stages.core.records import Array, Search, State, Survey
from maskshed_stages.papers import observables, potentials
from maskshed_stages.papers.filter import LabelFilter
from maskshed_stages.papers.mean_field import Inference, Rows
from maskshed_stages.papers.method import PixelMethod
from maskshed_stages.papers.picture import Picture
from maskshed_stages.papers.settings import PixelCrfSettings
from maskshed_stages.papers.sites import PixelSites

WINDOW = 5
"""A pixel's neighbours, in this frame and in the last, fill a square of this side."""
UNSEEN_SHARE = 0.1
"""A lookup table spreads this much probability evenly, so that no colour or motion is impossible."""


@dataclass(frozen=True)
class BinnedPixels(PixelSites):
    colour_bin: Array
    """(S,) uint16, joint over hue, saturation and value."""
    flow_bin: Array
    """(S,) uint16."""


class PixelCrfFilter(LabelFilter):
    def model_sizes(self) -> tuple[int, int]:
        return self.settings.bins**3, self.settings.bins**2

    def infer(self, observation: BinnedPixels) -> Inference:
        neighbours = window_neighbours(*observation.shape)
        # Two pixels' motion histograms have one bin each, so their distance is 0 or 1.
        own_bin = np.repeat(observation.flow_bin, np.diff(neighbours.starts))
        motion_distance = own_bin != observation.flow_bin.take(neighbours.columns)
        return potentials.minimise_energy(
            table_cost(self.appearance.sum(axis=1)).take(observation.colour_bin, axis=0),
            table_cost(self.motion).take(observation.flow_bin, axis=0),
            self._carried(observation),
            self.unseen_cost(),
            potentials.pairwise_coupling(neighbours, motion_distance.astype(np.float32), self.settings),
            self.settings,
        )

    def measure(self, observation: BinnedPixels, labels: Array) -> tuple[Array, Array]:
        colours, motions = self.model_sizes()
        return (
            self.histograms(labels, observation.colour_bin, colours),
            self.histograms(labels, observation.flow_bin, motions),
        )

    def _carried(self, observation: BinnedPixels) -> Array:
        """The mean of the last belief over the window that each pixel flows from."""
        height, width = observation.shape
        positions = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=2)
        sources = np.clip(np.rint(positions.reshape(-1, 2) + observation.flow), 0, (width - 1, height - 1))
        means = [cv2.blur(label.reshape(height, width), (WINDOW, WINDOW)) for label in self.belief.T]
        return np.stack(means, axis=2)[sources[:, 1].astype(int), sources[:, 0].astype(int)]


def table_cost(counts: Array) -> Array:
    """(bins, L) float32: the negative log-likelihood of each bin, from (L, bins) counts."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    even = np.where(counts.any(axis=1, keepdims=True), UNSEEN_SHARE, 1)
    return -np.log((1 - even) * shares + even / counts.shape[1]).T.astype(np.float32)


@functools.lru_cache(maxsize=1)
def window_neighbours(height: int, width: int) -> Rows:
    """The other pixels of each pixel's window. Their weights add up to 1, as a region's borders do."""
    numbers = np.arange(height * width, dtype=np.int32).reshape(height, width)
    padded = np.pad(numbers, WINDOW // 2, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (WINDOW, WINDOW)).reshape(numbers.size, -1)
    others = (windows >= 0) & (windows != numbers.reshape(-1, 1))
    starts = np.append(0, np.cumsum(others.sum(axis=1))).astype(np.int32)
    return Rows(starts, windows[others], np.full(starts[-1], 1 / (WINDOW**2 - 1), np.float32))


class PixelCrf(PixelMethod):
    settings_type = PixelCrfSettings

    def observe_pixels(self, picture: Picture, flow: Array, has_flow: bool) -> BinnedPixels:
        bins = self.settings.bins
        hue_saturation, value = observables.colour_bins(picture.rgb, bins)
        return BinnedPixels(
            frame_shape=picture.frame_shape,
            flow=flow.reshape(-1, 2),
            has_flow=has_flow,
            shape=flow.shape[:2],
            colour_bin=(hue_saturation * bins + value).astype(np.uint16),
            flow_bin=observables.flow_bins(flow, bins).astype(np.uint16),
        )

    def start(
        self, search: Search | None = None, state: State | None = None, survey: Survey | None = None
    ) -> Filter:
        return PixelCrfFilter(self.settings, state)
