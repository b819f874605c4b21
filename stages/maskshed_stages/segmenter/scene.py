"""What all tracks share on one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.features.background import Difference
from maskshed_stages.features.history import History
from maskshed_stages.features.observe import Observation


@dataclass(frozen=True)
class Scene:
    observation: Observation
    history: History
    difference: Difference | None
    """From the empty scene, under a fixed camera."""
    foreground: Array | None = None
    """The belief that each region is some object, in a pass that searches."""

    @property
    def grid(self) -> tuple[int, ...]:
        return self.observation.grid

    @cached_property
    def reach(self) -> int:
        """No cell has flowed further than this."""
        return int(np.abs(self.observation.flow).max()) + 2

    @cached_property
    def residual_levels(self) -> tuple[float, float]:
        """The median and the 99th percentile of the residual motion."""
        values = np.sort(self.history.residual[2, ::2, ::2], axis=None)
        return values[len(values) // 2], values[len(values) * 99 // 100]
