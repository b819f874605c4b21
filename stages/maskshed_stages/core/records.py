"""The records that pass between stages. Coordinates are pixels of the upright, full-size frame."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from maskshed_stages.core.evidence import Handover

Array = NDArray[Any]
Box = tuple[float, float, float, float]
"""x0, y0, x1, y1; the last two are exclusive."""
State = dict[str, Array]
"""All that a filter remembers, as plain arrays that `numpy.savez` writes without pickling."""

CERTAIN = 255
"""The value of `Beliefs.probability` that stands for 1."""
SURVEY_EVERY_S = 10.0


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    inside: bool = True
    """False says "not this"."""


@dataclass(frozen=True)
class Survey:
    """What is known of a shot before a pass over it begins."""

    fps: float = 25.0
    background: Array | None = None
    """The empty scene, in the method's own form, if the camera is fixed and has been watched."""
    camera_moves: bool = False


@dataclass(frozen=True)
class Search:
    """Asks a filter to find objects that no prompt names."""

    min_area: int | None = None
    """In pixels. None leaves it to the method."""
    ignore: Array | None = None
    """Boolean, of the frame's size: nothing is found where it is true."""
    first_id: int = 1
    """Found objects are numbered from here, above the ids that prompts use."""


@dataclass(frozen=True)
class Outline:
    """Evidence on an object that is finer than sites: a crop, in the method's own pixels and units."""

    object_id: int
    x0: int
    y0: int
    evidence: Array


@dataclass(frozen=True)
class Beliefs:
    """A filter's result for one frame: K live objects, hidden ones too, over the frame's S sites."""

    object_ids: Array
    """(K,) int64."""
    probability: Array
    """(K, S) uint8, up to `CERTAIN`. What a site's column leaves over is the background's."""
    boxes: Array
    """(K, 4) float32, rough; NaN for a hidden object."""
    motion: Array
    """(K, 2) float32: x and y moved since the pass's previous frame; NaN when unknown."""
    confidence: Array
    """(K,) float32 in [0, 1]: the expected overlap with the true one. Two empty ones count 1."""
    since_prompt: Array
    """(K,) int32: frames since the object's last prompt or keyframe; very many if it never was."""
    handovers: "tuple[Handover, ...]" = ()
    outlines: tuple[Outline, ...] = ()
    survey: Survey | None = None
    """The scene as it is by now, for a backward pass that starts here or within `SURVEY_EVERY_S` after."""
    renamed: dict[int, int] = field(default_factory=dict)
    """In a backward pass, the present id of each object that the forward pass knew by another."""


@dataclass(frozen=True)
class Patch:
    """One object's mask: a boolean crop whose top left corner lies at x0, y0. The crop may be empty."""

    x0: int
    y0: int
    mask: Array

    @classmethod
    def empty(cls) -> "Patch":
        return cls(0, 0, np.zeros((0, 0), bool))
