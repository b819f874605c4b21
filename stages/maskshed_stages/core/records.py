"""The records that pass between stages. Coordinates are pixels of the upright, full-size frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Box = tuple[float, float, float, float]
"""x0, y0, x1, y1; the last two are exclusive."""
State = dict[str, Array]
"""All that a filter remembers, as plain arrays that `numpy.savez` writes without pickling."""

CERTAIN = 255
"""The value of `Beliefs.probability` that stands for 1."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    inside: bool = True
    """False says "not this"."""


@dataclass(frozen=True)
class Prompt:
    """What is known of one object on one frame: a mask, a box, points, or that it is absent.

    A box and points may come together. Either may come with an estimated mask.
    """

    object_id: int | None
    """None for a detection. A filter is only given prompts with an id."""
    mask: Array | None = None
    """Boolean, over the whole frame. A user's has the frame's size; an estimate may be coarser."""
    box: Box | None = None
    points: tuple[Point, ...] = ()
    absent: bool = False
    label: str | None = None
    estimated: bool = False
    """The mask is a method's own guess, so it is not stored as given."""


@dataclass(frozen=True)
class Keyframe(Prompt):
    """A mask that a forward pass had from a large network. The backward pass takes it as a user's."""

    confidence: float = 1.0
    gap: int = 0
    """Frames back to the object's keyframe before this, or 0 if this is its first."""
    memory: Array | None = None
    """With the first, what the network needs to follow the object further back."""


@dataclass(frozen=True)
class Handover:
    """A forward pass asks that an object be followed backwards from this frame."""

    prompt: Prompt
    reach: int
    """How many frames back, at most."""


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
    """(K,) float32 in [0, 1]: the expected overlap of the mask with the true one."""
    since_prompt: Array
    """(K,) int32: frames since the object's last prompt or keyframe; very many if it never was."""
    handovers: tuple[Handover, ...] = ()
    outlines: tuple[Outline, ...] = ()


@dataclass(frozen=True)
class Patch:
    """One object's mask: a boolean crop whose top left corner lies at x0, y0. The crop may be empty."""

    x0: int
    y0: int
    mask: Array

    @classmethod
    def empty(cls) -> "Patch":
        return cls(0, 0, np.zeros((0, 0), bool))
