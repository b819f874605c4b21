"""What a pass remembers of the scene, whatever objects are in it."""

from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.features.motion import chain, chain_flow, motion_field, pull
from maskshed_stages.features.observe import Observation

REMEMBER_EVERY = 6
"""Beside the previous frame, two older ones are kept: up to this many frames back, and up to twice that."""
RESIDUAL_RATE = 0.25


@dataclass
class History:
    previous: Array
    """The previous frame's look."""
    older: Array
    """(2, LOOK, rows, columns): the looks of the two older frames, the newer first."""
    trails: Array
    """(2, 2, rows, columns): each cell's displacement back to those frames, by chained flow."""
    cameras: Array
    """(2, 2, 3): the camera's motion back to those frames."""
    residual: Array
    """(4, rows, columns): running means, carried by the flow, of the flow against the camera's (x, y and
    length) and of the error that the camera's motion leaves."""
    unbroken: Array
    """How surely each cell shows what it flowed from, and not something uncovered or new to the frame."""
    frames: int = 0

    @classmethod
    def begin(cls, observation: Observation) -> "History":
        grid = observation.look.shape[1:]
        trails, residual = np.zeros((2, 2, *grid), np.float32), np.zeros((4, *grid), np.float32)
        return cls(
            observation.look,
            np.stack([observation.look] * 2),
            trails,
            np.zeros((2, 2, 3)),
            residual,
            np.ones(grid, np.float32),
        )

    def advance(self, observation: Observation) -> None:
        """Bring the trails and running means to a new frame."""
        if self.frames == 0:
            return
        for slot in range(2):
            self.cameras[slot] = chain(observation.camera, self.cameras[slot])
            self.trails[slot] = chain_flow(observation.flow, self.trails[slot])
        own = observation.flow - motion_field(observation.camera, 0, 0, *observation.flow.shape[1:])
        rows, columns = own.shape[1:]
        across = np.abs(
            observation.flow[0] + np.linspace(0.5, columns - 0.5, columns, dtype=np.float32) - columns / 2
        )
        down = np.abs(
            observation.flow[1].T + np.linspace(0.5, rows - 0.5, rows, dtype=np.float32) - rows / 2
        ).T
        self.unbroken = np.clip(1.5 - observation.texture[0] / 2, 0, 1) * (
            (across < columns / 2) & (down < rows / 2)
        )
        rate = max(RESIDUAL_RATE, 1 / self.frames)
        for plane, now in enumerate(
            (own[0], own[1], length(own), observation.texture[1] - observation.texture[0])
        ):
            self.residual[plane] = (1 - rate) * pull(
                self.residual[plane], observation.flow, 0, 0
            ) + rate * now

    @property
    def keeps_this_frame(self) -> bool:
        return self.frames % REMEMBER_EVERY == 0

    def remember(self, observation: Observation) -> None:
        if self.keeps_this_frame:
            _push(self.older, observation.look)
            _push(self.trails, 0)
            _push(self.cameras, 0)
        self.previous = observation.look
        self.frames += 1


def _push(slots: Array, newest: Array | float) -> None:
    slots[1] = slots[0]
    slots[0] = newest


def length(field: Array) -> Array:
    return np.sqrt(field[0] * field[0] + field[1] * field[1])
