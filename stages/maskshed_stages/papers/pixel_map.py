"""`pixel-map`: Khan and Shah's rule. A pixel takes the class that best fits its place, colour and flow."""

from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.method import Filter
from maskshed_stages.core.records import Array, Search, State, Survey
from maskshed_stages.papers.filter import LabelFilter, best_labels
from maskshed_stages.papers.gaussians import Gaussians, label_moments, mixture_labels
from maskshed_stages.papers.mean_field import Inference
from maskshed_stages.papers.method import PixelMethod
from maskshed_stages.papers.picture import Picture
from maskshed_stages.papers.settings import PixelMapSettings
from maskshed_stages.papers.sites import PixelSites

COLOUR_NOISE = 3.0
"""In grey levels: the least deviation of a class's colour."""
FLOW_NOISE = 0.3
"""In working pixels: the least deviation of a class's flow."""
MATCH_SLOPE = 0.5
"""Of the sigmoid r1, equation 9."""
MARGIN_SLOPE, MARGIN_SHIFT = 1.0, 3.0
"""Of the sigmoid r2, equation 11. At a margin of 3, flow makes one class 20 times as likely as the next."""
SETTLED_SHARE = 0.002
"""A first frame is stable once the rule changes no more of its pixels than this."""
MAX_SETTLING = 30


@dataclass(frozen=True)
class ColouredPixels(PixelSites):
    yuv: Array
    """(3, S) uint8."""

    def features(self) -> tuple[Array, Array]:
        """Colour (3, S) and flow (2, S), as float32."""
        return self.yuv.astype(np.float32), self.flow.T.copy()


class PixelMapFilter(LabelFilter):
    """The classes are the prompted objects, and layers that fill the rest of the frame.

    A search reports the layers as objects. Without one they have negative ids, and make up the background.
    """

    def __init__(self, settings: PixelMapSettings, search: Search | None, state: State | None) -> None:
        super().__init__(settings, state)
        self._search = search or Search(first_id=-settings.layers)
        self._layer_ids = self._search.first_id + np.arange(settings.layers)
        self._ignored_sites: Array | None = None

    def model_sizes(self) -> tuple[int, int]:
        return 4 * 4, 3 * 3

    def infer(self, observation: ColouredPixels) -> Inference:
        labels, colour = best_labels(self.belief), self.appearance.sum(axis=1)
        return Inference(self._apply_rule(observation, labels, colour, self.motion), sweeps=1)

    def measure(self, observation: ColouredPixels, labels: Array) -> tuple[Array, Array]:
        count = len(self.motion)
        colour, flow = (label_moments(f, labels, count).reshape(count, -1) for f in observation.features())
        return colour, flow

    def advance(self, observation: ColouredPixels) -> None:
        flow_was_known = self.motion.any()
        super().advance(observation)
        if not flow_was_known:  # A pass's first frame has no flow, so its second is split afresh.
            self._split(observation)
        pixels = np.bincount(best_labels(self.belief), minlength=len(self.motion))
        too_small = pixels * observation.scale.prod() < (self._search.min_area or 1)
        for object_id in self.object_ids[(self._is_layer() & too_small)[1:]]:
            self.retire(object_id)

    def reported(self) -> Array:
        return self.object_ids >= 0

    def _is_layer(self) -> Array:
        """(L,) bool."""
        return np.append(False, np.isin(self.object_ids, self._layer_ids))

    def _ignored(self, observation: ColouredPixels) -> Array:
        """(S,) bool."""
        if self._search.ignore is None:
            return np.zeros(len(observation.flow), bool)
        if self._ignored_sites is None:
            self._ignored_sites = observation.under_mask(self._search.ignore)
        return self._ignored_sites

    def _apply_rule(self, observation: ColouredPixels, labels: Array, colour: Array, flow: Array) -> Array:
        """Equation 8, as an (S, L) belief, for classes with these earlier labels and these moments."""
        density = spatial_density(labels.reshape(observation.shape), len(colour), self.settings.smoothing)
        if (layers := self._is_layer()).any():
            ignored = self._ignored(observation)
            density[0] *= ignored
            density[np.ix_(layers, ignored)] = 0
        colours, flows = observation.features()
        colour_fit = Gaussians.from_moments(colour.reshape(-1, 4, 4), COLOUR_NOISE).log_density(colours)
        flow_fit = Gaussians.from_moments(flow.reshape(-1, 3, 3), FLOW_NOISE).log_density(flows)
        if self.settings.cues == "both" and flow.any():
            weight = flow_weight(flow_fit, density)
        else:
            weight = np.full(len(labels), self.settings.cues == "flow" and flow.any(), np.float32)
        return posterior(density, colour_fit, flow_fit, weight)

    def _split(self, observation: ColouredPixels) -> None:
        """Section 3.1: a mixture over the pixels of no prompted object, then the rule until it settles."""
        from scipy.optimize import linear_sum_assignment  # Slow to import, and only the filter needs it.

        layers = np.array([self.label_of(object_id) for object_id in self._layer_ids.tolist()])
        labels = best_labels(self.belief)
        free = ~self._ignored(observation) & (self._is_layer()[labels] | (labels == 0))
        if not free.any():
            return
        features = np.vstack(observation.features())
        noise = np.array([COLOUR_NOISE] * 3 + [FLOW_NOISE] * 2)
        cues = self.settings.cues if observation.has_flow else "colour"
        used = {"both": slice(0, 5), "colour": slice(0, 3), "flow": slice(3, 5)}[cues]
        components = mixture_labels(features[used].compress(free, axis=1), len(layers), noise[used])
        # Each component takes the id of the earlier layer that it overlaps most.
        overlaps = np.zeros((len(layers), len(self.motion)))
        np.add.at(overlaps, (components, labels[free]), 1)
        labels[free] = layers[linear_sum_assignment(overlaps[:, layers], maximize=True)[1]][components]
        for _ in range(MAX_SETTLING):
            colour, flow = self.measure(observation, labels)
            ruled = best_labels(self._apply_rule(observation, labels, colour, flow * observation.has_flow))
            moved = free & self._is_layer()[ruled] & (ruled != labels)
            labels[moved] = ruled[moved]
            if moved.mean() <= SETTLED_SHARE:
                break
        self.belief[free] = np.eye(len(self.motion))[labels[free]]


def spatial_density(labels: Array, count: int, smoothing: float) -> Array:
    """Equation 6: each class's mask, blurred and normalised: (count, S) float32, 0 beyond 3 sigma."""
    reach = 2 * round(3 * smoothing) + 1
    density = np.empty((count, labels.size), np.float32)
    for label in range(count):
        mask = labels == label
        share = mask * np.float32(1 / (np.count_nonzero(mask) or 1))
        density[label] = cv2.GaussianBlur(share, (reach, reach), smoothing).ravel()
    return density


@kernel
def flow_weight(flow_fit: Array, density: Array) -> Array:
    """Equations 9 to 12: r1 * r2. A pixel's neighbouring classes are those whose density reaches it."""
    weight = np.empty(density.shape[1], np.float32)
    for pixel in range(len(weight)):
        best = second = -np.inf
        for label in range(len(density)):
            if density[label, pixel] > 0:
                second = max(second, min(best, flow_fit[label, pixel]))
                best = max(best, flow_fit[label, pixel])
        if second == -np.inf:  # With no rival, the weight decides nothing.
            weight[pixel] = 0
            continue
        match = 1 / (1 + np.exp(-MATCH_SLOPE * best))
        margin = 1 / (1 + np.exp(-MARGIN_SLOPE * (best - second - MARGIN_SHIFT)))
        weight[pixel] = match * margin
    return weight


@kernel
def posterior(density: Array, colour_fit: Array, flow_fit: Array, weight: Array) -> Array:
    """(S, L): the softmax of the weighted log-likelihoods. A pixel that no class reaches is background."""
    count, pixels = density.shape
    belief, score = np.zeros((pixels, count), np.float32), np.empty(count, np.float32)
    for pixel in range(pixels):
        best, total = np.float32(-np.inf), np.float32(0)
        for label in range(count):
            if density[label, pixel] > 0:
                colour, flow = colour_fit[label, pixel], flow_fit[label, pixel]
                score[label] = colour + weight[pixel] * (flow - colour)
                best = max(best, score[label])
        for label in range(count):
            if density[label, pixel] > 0:
                belief[pixel, label] = density[label, pixel] * np.exp(score[label] - best)
                total += belief[pixel, label]
        if total == 0:
            belief[pixel, 0] = total = np.float32(1)
        for label in range(count):
            belief[pixel, label] /= total
    return belief


class PixelMap(PixelMethod):
    settings_type = PixelMapSettings
    can_search = True

    def observe_pixels(self, picture: Picture, flow: Array, has_flow: bool) -> ColouredPixels:
        return ColouredPixels(
            frame_shape=picture.frame_shape,
            flow=flow.reshape(-1, 2),
            has_flow=has_flow,
            shape=flow.shape[:2],
            yuv=cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2YUV).reshape(-1, 3).T.copy(),
        )

    def start(
        self, search: Search | None = None, state: State | None = None, survey: Survey | None = None
    ) -> Filter:
        return PixelMapFilter(self.settings, search, state)
