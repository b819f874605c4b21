"""Recognising fades and dissolves, from the thumbnails before a frame and a few after it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskshed_stages.features.thumbnail import Thumbnail, are_alike

SPANS = (8, 12, 20, 32, 48, 64)
"""The lengths, in frames, at which a dissolve is looked for."""
LEAST_CONTRAST = 2.0
"""A frame whose levels vary less is blank."""
FADED = 0.7
"""A frame is part of a fade if it has less than this share of the contrast nearby."""
DIMMED = 0.2
"""With less than this share of the other's contrast, one end of a span is a fade, or lights that are out."""
CUT_STEP, CUT_SHARE = 1.5, 0.4
"""A span holds a cut if one step is this many times the third largest, and this share of the whole change."""
LEAST_UNLIKENESS = 0.15
MOST_RESIDUAL = 0.35
"""What a blend of a span's ends leaves unexplained between them, over the difference of the ends."""
_QUARTERS = np.array([0.25, 0.5, 0.75])


class Evidence(NamedTuple):
    """What tells a dissolve from motion and from changing light, for one span. Each is a logarithm."""

    unlikeness: float
    """Between the layouts of the ends."""
    new_colours: float
    """The share of the ends' palettes that they do not have in common."""
    detail_error: float
    """Mixing two scenes weakens their detail by a known law, however they move. How far it is from that."""
    middle_detail: float
    """The strength of the detail half-way, over its mean at the ends."""
    colour_error: float
    """How far the mean colour strays from a straight line."""
    frames: float


WEIGHTS = Evidence(3.38, 5.85, -15.54, -7.57, -1.44, 2.18)
"""From a logistic regression of dissolves between DAVIS clips against footage with none, some of it relit."""
LEAST_SCORE = 7.0
"""One above the highest score of that footage."""


def ends_fade(before: Sequence[Thumbnail], after: Sequence[Thumbnail]) -> bool:
    """Whether `after` starts with another scene than the one that faded out, or than a long blank."""
    old, new, strongest = before[-1], after[0], max(each.contrast for each in after)
    if new.contrast < LEAST_CONTRAST or strongest < LEAST_CONTRAST / FADED:
        return False
    was_blank = old.contrast < LEAST_CONTRAST
    fades_in = new.contrast < FADED * strongest
    if not (was_blank or fades_in):
        return False
    seen = [each for each in before if each.contrast >= LEAST_CONTRAST][-len(after) :]
    if not seen:
        return len(before) >= max(SPANS)
    faded_out = seen[-1].contrast < FADED * max(each.contrast for each in seen)
    if not ((fades_in or faded_out) if was_blank else faded_out):
        return False
    if _unlikeness(seen[-1], new) < LEAST_UNLIKENESS:
        return False
    pairs = [(seen[-1], later) for later in after[::2]] + [(earlier, new) for earlier in seen[-3::-2]]
    return not any(are_alike(first, second) for first, second in pairs)


def ends_dissolve(before: Sequence[Thumbnail], after: Sequence[Thumbnail]) -> bool:
    """Whether the first of `after` lies in the last quarter of a span over which one scene became another."""
    thumbnails = [*before, *after]
    for frames in SPANS:
        last = len(before) + min(frames // 4, len(after) - 1)
        if last >= frames and _is_dissolve(thumbnails[last - frames : last + 1]):
            return True
    return False


def _is_dissolve(span: list[Thumbnail]) -> bool:
    frames = len(span) - 1
    old, *between, new = span[:: frames // 4]
    evidence = _evidence(old, between, new, frames)
    if evidence is None or np.dot(evidence, WEIGHTS) < LEAST_SCORE:
        return False
    *steps, largest = sorted(each.change for each in span[1:])
    holds_cut = largest > max(CUT_STEP * steps[-2], CUT_SHARE * old.distance(new))
    return not holds_cut and not are_alike(old, new)


def _unlikeness(old: Thumbnail, new: Thumbnail) -> float:
    return 1 - float(old.pattern @ new.pattern)


def _evidence(old: Thumbnail, between: list[Thumbnail], new: Thumbnail, frames: int) -> Evidence | None:
    """`between` are at the span's quarters. None if the cheapest measures already rule out a dissolve."""
    unlikeness = _unlikeness(old, new)
    weaker, stronger = sorted([old.contrast, new.contrast])
    if unlikeness < LEAST_UNLIKENESS or weaker < max(LEAST_CONTRAST, DIMMED * stronger):
        return None
    change = (new.layout - old.layout).reshape(-1, 3)
    residuals = np.reshape([each.layout - old.layout for each in between], (3, -1, 3))
    residuals -= _QUARTERS[:, None, None] * change
    energy = float((change**2).mean()) + 1
    if (residuals**2).mean() > MOST_RESIDUAL * energy:
        return None
    mixed = np.outer((1 - _QUARTERS) ** 2, old.detail) + np.outer(_QUARTERS**2, new.detail)
    return Evidence(
        math.log(unlikeness),
        math.log(1.01 - np.minimum(old.palette, new.palette).sum()),
        np.abs(np.log([each.detail for each in between] / mixed)).mean(),
        np.log(2 * between[1].detail ** 0.5 / (old.detail**0.5 + new.detail**0.5)).mean(),
        math.log(((residuals.mean(axis=1) ** 2).sum() + 1) / (3 * energy)),
        math.log(frames),
    )
