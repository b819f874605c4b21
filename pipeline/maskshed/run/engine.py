"""The frame engine: the one place where a method's stages are wired together.

    picture -> Seeder.seed -> start_observer(...).observe -> PassFilter.step -> finish -> patches

A run calls the four parts on chunks of frames, perhaps in different processes (`chunks.py`, `stages.py`).
`Engine` calls them one frame at a time, for `Tracker` and `preview`.
"""

import itertools
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from maskshed_stages.core.evidence import Absence, Evidence, Hint, MaskPrompt
from maskshed_stages.core.method import Method, Observation, Observer
from maskshed_stages.core.records import Array, Beliefs, Patch, Search, State, Survey
from maskshed_stages.tracking.join import impose, join
from maskshed_stages.tracking.manager import Origin, TrackManager


@dataclass(frozen=True)
class Pass:
    """What holds for all the frames of one sweep through a shot."""

    method: Method
    frame_shape: tuple[int, int]
    search: Search | None = None
    first_id: int = 1
    """Objects that no prompt names are numbered from here."""
    backward: bool = False


@dataclass(frozen=True)
class Trace:
    """What the filter made of a frame. A forward pass leaves these for the backward one."""

    beliefs: Beliefs
    evidence: Sequence[Evidence]
    """The user's, with the ids that detections were given."""
    labels: dict[int, str]
    regions: Array | None = None
    """Only if the other pass's would differ."""


@dataclass(frozen=True)
class Memory:
    """All that a pass carries from one frame to the next."""

    survey: Survey | None = None
    """What the pass began with. Once the filter has a state, that holds the background."""
    filter: State | None = None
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
        self,
        picture: Any,
        evidence: Sequence[Evidence],
        ahead: Iterable[Any] = (),
        found: Collection[int] = (),
    ) -> list[Evidence]:
        """`ahead`, the pictures to come, is read only if need be. Objects in `found` need no start."""
        others, starting = list[Evidence](), list[Hint]()
        for each in evidence:
            if isinstance(each, Hint) and each.shows_object and each.object_id not in (*self.present, *found):
                starting.append(each)
            else:
                others.append(each)
            if isinstance(each, Absence):
                self.present.discard(each.object_id)
            elif isinstance(each, MaskPrompt) or (isinstance(each, Hint) and each.shows_object):
                self.present.add(each.object_id)
        if not starting:
            return others
        sides = (
            list(itertools.islice(side, self._method.seed_frames)) for side in (ahead, reversed(self.behind))
        )
        return [*others, *self._method.seed([picture, *max(sides, key=len)], starting)]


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
    """A method's filter under the track manager. Going backwards, it also takes what was handed over."""

    def __init__(self, pass_: Pass, memory: Memory) -> None:
        survey, self._shape = memory.survey or Survey(), pass_.frame_shape
        self._survey = Survey(survey.fps)
        self.manager = TrackManager(
            pass_.method, survey, pass_.search, pass_.first_id, pass_.backward, memory.filter
        )

    def step(
        self, observation: Observation, evidence: Sequence[Evidence], forward: Trace | None = None
    ) -> Trace:
        """`forward` is what the forward pass left on this frame, if this pass goes backwards."""
        manager, handovers = self.manager, forward.beliefs.handovers if forward else ()
        beliefs = manager.step(observation, self._shape, [*evidence, *handovers])
        return Trace(beliefs, forward.evidence if forward else manager.named, manager.labels)

    def save(self, present: tuple[int, ...]) -> Memory:
        return Memory(self._survey, self.manager.save(), present)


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
    patches = impose(ids, pass_.method.finish(picture, observation, beliefs), trace.evidence)
    return Segmented(beliefs, dict(zip(ids, patches, strict=True)))


class Engine:
    """A forward pass in this process, one frame at a time. It begins after the pictures `behind`."""

    def __init__(self, pass_: Pass, survey: Survey, behind: Iterable[Any] = ()) -> None:
        self.pass_, self.seeder = pass_, Seeder(pass_.method)
        self.seeder.behind.extend(behind)
        self.filter = PassFilter(pass_, Memory(survey))
        self._observer = start_observer(pass_, self.seeder.behind)

    def step(self, picture: Any, evidence: Sequence[Evidence] = (), ahead: Iterable[Any] = ()) -> Segmented:
        """`ahead` are the pictures to come, if the caller has them."""
        found = [i for i, life in self.filter.manager.lives.items() if life.origin is not Origin.PROMPTED]
        seeded = self.seeder.seed(picture, evidence, ahead, found)
        observation = self._observer.observe(picture)
        segmented = finish(self.pass_, picture, observation, self.filter.step(observation, seeded))
        self.seeder.behind.append(picture)
        return segmented
