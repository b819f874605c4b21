"""Which pass comes next in a shot range. All is pure: no frame is read here.

SEEKING -> FORWARD -> BACKWARD (none, one or several) -> FORWARD, for the next shot -> ... -> DONE
"""

from dataclasses import dataclass, replace
from enum import Enum


class Phase(Enum):
    SEEKING = "seeking"
    """Reading up to the range's first cut. The frames before it belong to the range before."""
    FORWARD = "forward"
    BACKWARD = "backward"
    DONE = "done"


@dataclass(frozen=True, order=True)
class BackwardPass:
    """It goes from `top` down to `lowest_prompt`, and on towards `floor` for as long as it has objects."""

    floor: int
    lowest_prompt: int
    top: int


@dataclass(frozen=True)
class Place:
    """How far a shot range has got."""

    phase: Phase
    position: int
    """The next frame of the pass at work. When all is done, the first frame after the last shot."""
    shot: range
    """The shot at work. It is empty until its forward pass has found its end."""
    backward_passes: tuple[BackwardPass, ...] = ()
    """Those that the shot still needs, in order of frames. The last is done first."""


def first_pass(starts: range, at_cut: bool) -> Place:
    """For the shots that begin in `starts`. `at_cut` says that one is known to begin on its first frame."""
    return Place(Phase.FORWARD if at_cut else Phase.SEEKING, starts.start, starts[:0])


def next_pass(ended: Place, starts: range) -> Place:
    """What follows the pass that has `ended`. One that went forwards has the shot's end as its position."""
    if ended.phase is Phase.BACKWARD:
        shot, waiting = ended.shot, ended.backward_passes[:-1]
    else:
        shot, waiting = range(ended.shot.start, ended.position), ended.backward_passes
    if waiting:
        return Place(Phase.BACKWARD, waiting[-1].top, shot, waiting)
    return Place(Phase.FORWARD if shot.stop in starts else Phase.DONE, shot.stop, range(shot.stop, shot.stop))


def with_backward_pass(place: Place, new: BackwardPass) -> Place:
    """Add a backward pass. It stays within the shot, and becomes one with those that it overlaps."""
    new = replace(new, floor=max(new.floor, place.shot.start))
    apart = [other for other in place.backward_passes if other.floor > new.top or other.top < new.floor]
    met = [new, *(other for other in place.backward_passes if other not in apart)]
    merged = BackwardPass(
        min(one.floor for one in met), min(one.lowest_prompt for one in met), max(one.top for one in met)
    )
    return replace(place, backward_passes=tuple(sorted([*apart, merged])))
