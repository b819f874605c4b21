"""The groups of cues by name, and where they lie in the input of a network that declares some of them."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from maskshed_stages.features.background import BACKGROUND_CUES
from maskshed_stages.features.observe import TEXTURE

PLANES = {
    "inside": 1,
    "texture": TEXTURE + 3,
    "residual": 9,
    "shape": 7,
    "status": 8,
    "motion": 7,
    "colour": 3,
    "previous": 9,
    "older": 12,
    "anchor": 4,
    "running": 4,
    "foreground": 1,
    "descriptors": 16,
    "hint": 9,
    "background": BACKGROUND_CUES,
    "presence": 10,
    "tiles": 12,
}
"""A group never changes once a release has shipped it. New cues go in a new group."""
LATER_GROUPS = ("background", "presence")
"""Those that a parameters file of version 1 does not have."""
LIMIT = 3.0
"""Cues are clipped to this size."""


def cue_names(role: str, kind: str) -> tuple[str, ...]:
    """All the groups that a network can be fitted on."""
    if role == "refine":
        return ("tiles",)
    has = {"descriptors": kind == "accurate", "hint": role == "seed", "tiles": False}
    return tuple(name for name in PLANES if has.get(name, True))


@cache
def layout(names: tuple[str, ...]) -> dict[str, slice]:
    stops = accumulate(PLANES[name] for name in names)
    return {name: slice(stop - PLANES[name], stop) for name, stop in zip(names, stops, strict=True)}


def plane_count(names: Sequence[str]) -> int:
    return sum(PLANES[name] for name in names)
