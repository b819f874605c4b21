"""What every observation has: sites, which are regions or single pixels, and where prompts fall on them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from maskshed_stages.core.evidence import MaskPrompt, Seed, TrackEvidence, hint_of
from maskshed_stages.core.records import Array, Box, Point

LEAST_BOX_FILL = 0.25
"""An object that fills less of its box than this was lost, and starts again from the whole box."""


@dataclass(frozen=True)
class Sites(ABC):
    seed_reach: ClassVar[int] = 0
    """A point seeds the sites within this many working pixels."""

    frame_shape: tuple[int, int]
    flow: Array
    """(S, 2) float32: each site's mean backward flow, in working pixels."""
    has_flow: bool
    """False on a pass's first frame, which has no motion evidence."""

    @property
    @abstractmethod
    def regions(self) -> Array:
        """The site of each working pixel."""

    @property
    @abstractmethod
    def area(self) -> Array:
        """(S,), in working pixels."""

    @property
    def scale(self) -> Array:
        """The frame's pixels for each working pixel, in x and y."""
        return np.divide(self.frame_shape, self.regions.shape)[::-1]

    def under_mask(self, mask: Array) -> Array:
        """The sites that lie mostly under a mask of any size; for a mask too small for that, the best one."""
        cover = cv2.resize(mask.astype(np.float32), self.regions.shape[::-1], interpolation=cv2.INTER_AREA)
        share = np.bincount(self.regions.ravel(), cover.ravel()) / self.area
        return (share > 0.5) | ((share == share.max()) & (share > 0))

    def under_box(self, box: Box) -> Array:
        x0, y0 = (max(int(np.floor(edge)), 0) for edge in box[:2])
        x1, y1 = (max(int(np.ceil(edge)), 0) for edge in box[2:])
        mask = np.zeros(self.frame_shape, bool)
        mask[y0:y1, x0:x1] = True
        return self.under_mask(mask)

    def under_point(self, point: Point) -> Array:
        """The thesis's seed region (section 5.3)."""
        height, width = self.regions.shape
        x, y = np.clip((point.x, point.y) / self.scale, 0, (width - 1, height - 1)).astype(int)
        reach = self.seed_reach
        chosen = np.zeros(len(self.flow), bool)
        chosen[self.regions[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]] = True
        return chosen

    def prompted(self, evidence: TrackEvidence, held: Array, free: Array) -> Array:
        """An object's sites after a prompt, given those that it `held` and those `free` of other objects."""
        if isinstance(evidence, MaskPrompt | Seed):
            return self.under_mask(evidence.mask)
        if not (prompt := hint_of(evidence)):
            return np.zeros_like(held)
        if prompt.box is not None:
            boxed = self.under_box(prompt.box)
            boxed = boxed & free if (boxed & free).any() else boxed
            held = held & boxed
            if self.area[held].sum() < LEAST_BOX_FILL * self.area[boxed].sum():
                held = boxed
        for point in prompt.points:
            held = held | self.under_point(point) if point.inside else held & ~self.under_point(point)
        return held


@dataclass(frozen=True)
class PixelSites(Sites):
    """A site for each working pixel, in reading order."""

    seed_reach = 2  # One pixel is too little to learn a model from.

    shape: tuple[int, int]

    @property
    def regions(self) -> Array:
        return np.arange(len(self.flow), dtype=np.int32).reshape(self.shape)

    @property
    def area(self) -> Array:
        return np.ones(len(self.flow), np.float32)
