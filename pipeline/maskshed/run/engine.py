"""The frame engine: the one place where a method's stages are wired together.

    picture -> Seeder.seed -> start_observer(...).observe -> PassFilter.step -> finish -> patches

A run calls the four parts on chunks of frames, perhaps in different processes (`chunks.py`, `stages.py`).
`Engine` calls them one frame at a time, for `Tracker` and `preview`.
"""

import itertools
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maskshed_stages.core.method import Method, Observation, Observer
from maskshed_stages.core.records import Array, Beliefs, Keyframe, Patch, Prompt, Search, State
from maskshed_stages.tracking.association import Associator
from maskshed_stages.tracking.join import impose, join

HIDDEN_FRAMES = 8
"""A discovered object is followed back no further once it has been hidden for this long."""


@dataclass(frozen=True)
class Pass:
    """What holds for all the frames of one sweep through a shot."""

    method: Method
    search: Search | None = None
    first_id: int = 1
    """Objects that no prompt names are numbered from here."""
    backward: bool = False


@dataclass(frozen=True)
class Trace:
    """What the filter made of a frame. A forward pass leaves these for the backward one."""

    beliefs: Beliefs
    prompts: Sequence[Prompt]
    """The user's, with the ids that detections were given."""
    labels: dict[int, str]
    regions: Array | None = None
    """Only if the other pass's would differ."""


@dataclass(frozen=True)
class FollowedBack:
    """An object that the forward pass handed over to the backward one."""

    frames_left: int
    frames_hidden: int = 0


@dataclass(frozen=True)
class Memory:
    """All that a pass carries from one frame to the next."""

    filter: State | None = None
    followed_back: dict[int, FollowedBack] = field(default_factory=dict)
    present: tuple[int, ...] = ()
    """The objects that prompts have started, and have not since called absent."""


@dataclass(frozen=True)
class Segmented:
    """A frame's result."""

    beliefs: Beliefs
    patches: dict[int, Patch]
    """The mask of each object, in the order of `beliefs.object_ids`."""


def lead_in(method: Method) -> int:
    """How many frames before its first a pass wants to see."""
    return max(method.context, method.seed_frames)


class Seeder:
    """Gives a first mask to the boxes and points that start an object, or bring it back after `absent`."""

    def __init__(self, method: Method, present: Iterable[int] = ()) -> None:
        self._method = method
        self.present = set(present)
        self.behind: deque[Any] = deque(maxlen=lead_in(method))
        """The caller appends each picture when it is done with it."""

    def seed(
        self, picture: Any, prompts: Sequence[Prompt], ahead: Iterable[Any] = (), found: Collection[int] = ()
    ) -> list[Prompt]:
        """`ahead`, the pictures to come, is read only if need be. Objects in `found` need no start."""
        others, starting = list[Prompt](), list[Prompt]()
        for prompt in prompts:
            starts = prompt.object_id not in (None, *self.present, *found)
            (starting if starts and prompt.mask is None and not prompt.absent else others).append(prompt)
            if prompt.object_id is not None:
                (self.present.discard if prompt.absent else self.present.add)(prompt.object_id)
        if not starting:
            return others
        sides = (
            list(itertools.islice(side, self._method.seed_frames)) for side in (ahead, reversed(self.behind))
        )
        return others + self._method.seed([picture, *max(sides, key=len)], starting)


def context_of(method: Method, behind: Iterable[Any]) -> list[Any]:
    """Those of the earlier pictures on which the next observation depends."""
    return list(deque(behind, maxlen=method.context))


def start_observer(pass_: Pass, behind: Iterable[Any]) -> Observer:
    """An observer for the pictures that follow those `behind`."""
    observer = pass_.method.search_observer() if pass_.search else pass_.method.observer()
    for picture in context_of(pass_.method, behind):
        observer.prime(picture)
    return observer


class PassFilter:
    """A method's filter, with ids for detections and, going backwards, the objects that were handed over."""

    def __init__(self, pass_: Pass, memory: Memory) -> None:
        self.associator = Associator(pass_.method, pass_.search, pass_.first_id, memory.filter)
        self._followed_back = dict(memory.followed_back)

    def step(
        self, observation: Observation, prompts: Sequence[Prompt], forward: Trace | None = None
    ) -> Trace:
        """`forward` is what the forward pass left on this frame, if this pass goes backwards."""
        associator, prompts = self.associator, list(prompts)
        for handover in forward.beliefs.handovers if forward else ():
            assert handover.prompt.object_id is not None
            prompts.append(handover.prompt)
            if not isinstance(handover.prompt, Keyframe):
                self._followed_back[handover.prompt.object_id] = FollowedBack(handover.reach)
        beliefs = associator.step(observation, prompts)
        trace = Trace(beliefs, forward.prompts if forward else associator.named, associator.labels)
        self._retire_spent(beliefs)
        return trace

    def save(self, present: tuple[int, ...]) -> Memory:
        return Memory(self.associator.save(), dict(self._followed_back), present)

    def _retire_spent(self, beliefs: Beliefs) -> None:
        for object_id, box in zip(beliefs.object_ids.tolist(), beliefs.boxes, strict=True):
            if followed := self._followed_back.pop(object_id, None):
                hidden = followed.frames_hidden + 1 if np.isnan(box[0]) else 0
                if followed.frames_left > 0 and hidden < HIDDEN_FRAMES:
                    self._followed_back[object_id] = FollowedBack(followed.frames_left - 1, hidden)
                else:
                    self.associator.retire(object_id)


def finish(
    pass_: Pass, picture: Any, observation: Observation, trace: Trace, forward: Trace | None = None
) -> Segmented:
    """Full-size masks, with users' own imposed. A backward pass joins its beliefs with the `forward` ones."""
    beliefs = trace.beliefs
    if not len(beliefs.object_ids):
        return Segmented(beliefs, {})
    if pass_.backward:
        regions = (forward.regions, observation.regions) if forward and forward.regions is not None else ()
        beliefs = join(forward.beliefs if forward else None, beliefs, *regions)
    ids = beliefs.object_ids.tolist()
    patches = impose(ids, pass_.method.finish(picture, observation, beliefs), trace.prompts)
    return Segmented(beliefs, dict(zip(ids, patches, strict=True)))


class Engine:
    """A forward pass in this process, one frame at a time. It begins after the pictures `behind`."""

    def __init__(self, pass_: Pass, behind: Iterable[Any] = ()) -> None:
        self.pass_, self.seeder = pass_, Seeder(pass_.method)
        self.seeder.behind.extend(behind)
        self.filter = PassFilter(pass_, Memory())
        self._observer = start_observer(pass_, self.seeder.behind)
        self._prompted: set[int | None] = set()
        self._found: set[int] = set()
        """The live objects that no prompt has named. The caller sees them, and so may name one."""

    def step(self, picture: Any, prompts: Sequence[Prompt] = (), ahead: Iterable[Any] = ()) -> Segmented:
        """`ahead` are the pictures to come, if the caller has them."""
        seeded = self.seeder.seed(picture, prompts, ahead, self._found)
        observation = self._observer.observe(picture)
        segmented = finish(self.pass_, picture, observation, self.filter.step(observation, seeded))
        self.seeder.behind.append(picture)
        self._prompted.update(prompt.object_id for prompt in prompts)
        self._found = set(segmented.patches) - self._prompted
        return segmented
