"""The three things that are done to a chunk of frames. `observe` and `finish` are pure functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from maskshed.run.clock import Clock
from maskshed.run.codec import Codec
from maskshed.store.rows import MaskRows
from maskshed_stages.core.method import Method, Observation
from maskshed_stages.core.records import (
    Array,
    Beliefs,
    Handover,
    Keyframe,
    Outline,
    Point,
    Prompt,
    Search,
    State,
)
from maskshed_stages.tracking.association import Associator, Detection
from maskshed_stages.tracking.join import impose, join

HIDDEN_FRAMES = 8
"""A discovered object is followed back no further once it has been hidden for this long."""


@dataclass(frozen=True)
class Pass:
    """What holds for all the frames of a pass."""

    method: Method
    backward: bool
    search: Search | None
    first_id: int
    labels: Mapping[int, str]
    video_id: str
    height: int
    width: int


@dataclass(frozen=True)
class Trace:
    """What the filter made of a frame. A forward pass leaves these for the backward one."""

    beliefs: Beliefs
    prompts: Sequence[Prompt]
    """The user's, with the ids that detections were given."""
    labels: dict[int, str]
    regions: Array | None = None
    """Only if the other pass's would differ."""


TRACES = Codec(Trace, Beliefs, Handover, Prompt, Detection, Point, Keyframe, Outline)


@dataclass(frozen=True)
class Frame:
    """What is known of a frame beside its picture."""

    number: int
    time_s: float
    prompts: Sequence[Prompt] = ()
    leave_trace: bool = False
    forward: Trace | None = None


@dataclass(frozen=True)
class Memory:
    """All that a pass carries from one frame to the next."""

    filter: State | None = None
    handed_over: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each object that is being followed back, the frames that it has left and has been hidden for."""
    present: tuple[int, ...] = ()
    """The objects that prompts have started."""


@dataclass(frozen=True)
class Chunk:
    course: Pass
    frames: list[Frame]
    begin: Memory | None
    """Set on the first chunk that a filter gets of a pass."""
    save: Memory | None
    """Asks for a checkpoint after this chunk: the filter adds its part to this."""


@dataclass(frozen=True)
class Observed:
    observations: list[Observation]
    clock: Clock


@dataclass(frozen=True)
class Stepped:
    traces: list[Trace]
    memory: Memory | None
    clock: Clock


@dataclass(frozen=True)
class Finished:
    numbers: range
    rows: pa.Table
    traces: dict[int, bytes]
    handovers: list[tuple[int, int]]
    """The frame and the reach of each."""
    objects_left: int
    memory: Memory | None
    clock: Clock


def observe(chunk: Chunk, pictures: Sequence[Any]) -> Observed:
    """`pictures` are the chunk's, led by those that the first of them needs as context."""
    clock, method = Clock(), chunk.course.method
    with clock.timing("observe"):
        observer = method.search_observer() if chunk.course.search else method.observer()
        for picture in pictures[: -len(chunk.frames)]:
            observer.prime(picture)
        observations = [observer.observe(picture) for picture in pictures[-len(chunk.frames) :]]
    return Observed(observations, clock)


class Stepper:
    """Holds the filter of one pass after another."""

    def step(self, chunk: Chunk, observed: Observed) -> Stepped:
        clock, course, memory = Clock(observed.clock), chunk.course, None
        with clock.timing("filter"):
            if chunk.begin:
                self._filter = Associator(course.method, course.search, course.first_id, chunk.begin.filter)
                self._handed_over = dict(chunk.begin.handed_over)
            elif chunk.frames[0].number != self._next:
                raise RuntimeError(f"frame {chunk.frames[0].number} came in place of {self._next}")
            self._next: int = chunk.frames[-1].number + (-1 if course.backward else 1)
            traces = list(map(self._step, chunk.frames, observed.observations))
            if chunk.save:
                memory = replace(chunk.save, filter=self._filter.save(), handed_over=dict(self._handed_over))
        return Stepped(traces, memory, clock)

    def _step(self, frame: Frame, observation: Observation) -> Trace:
        prompts = list(frame.prompts)
        for handover in frame.forward.beliefs.handovers if frame.forward else ():
            assert handover.prompt.object_id is not None
            prompts.append(handover.prompt)
            if not isinstance(handover.prompt, Keyframe):
                self._handed_over[handover.prompt.object_id] = handover.reach, 0
        beliefs = self._filter.step(observation, prompts)
        live = beliefs.object_ids.tolist()
        labels = {object_id: label for object_id in live if (label := self._filter.labels.get(object_id))}
        trace = Trace(beliefs, frame.forward.prompts if frame.forward else self._filter.named, labels)
        for object_id, box in zip(live, beliefs.boxes, strict=True):
            if object_id in self._handed_over:
                left, hidden = self._handed_over.pop(object_id)
                hidden = hidden + 1 if np.isnan(box[0]) else 0
                if left > 0 and hidden < HIDDEN_FRAMES:
                    self._handed_over[object_id] = left - 1, hidden
                else:
                    self._filter.retire(object_id)
        return trace


def finish(chunk: Chunk, pictures: Sequence[Any], observed: Observed, stepped: Stepped) -> Finished:
    """A backward pass gives rows for the frames on which it has objects. They replace the forward ones."""
    clock, course, frames = Clock(stepped.clock), chunk.course, chunk.frames
    rows, traces, handovers = MaskRows(course.video_id, 0, course.height, course.width), {}, []
    for frame, picture, observation, trace in zip(
        frames, pictures[-len(frames) :], observed.observations, stepped.traces, strict=True
    ):
        has_objects = len(trace.beliefs.object_ids) > 0
        if has_objects:
            _add_rows(rows, course, frame, picture, observation, trace, clock)
        if frame.leave_trace and (has_objects or trace.prompts):
            with clock.timing("rows"):
                regions = observation.regions if course.method.regions_follow_flow else None
                traces[frame.number] = TRACES.encode(replace(trace, regions=regions))
            handovers += [(frame.number, handover.reach) for handover in trace.beliefs.handovers]
    low, high = sorted((frames[0].number, frames[-1].number))
    objects_left = len(stepped.traces[-1].beliefs.object_ids)
    return Finished(
        range(low, high + 1), rows.table(), traces, handovers, objects_left, stepped.memory, clock
    )


def _add_rows(
    rows: MaskRows,
    course: Pass,
    frame: Frame,
    picture: Any,
    observation: Observation,
    trace: Trace,
    clock: Clock,
) -> None:
    beliefs, forward = trace.beliefs, frame.forward
    labels = {**course.labels, **trace.labels, **(forward.labels if forward else {})}
    with clock.timing("finish"):
        if course.backward:
            regions = (
                (forward.regions, observation.regions) if forward and forward.regions is not None else ()
            )
            beliefs = join(forward.beliefs if forward else None, beliefs, *regions)
        ids = beliefs.object_ids.tolist()
        patches = impose(ids, course.method.finish(picture, observation, beliefs), trace.prompts)
    with clock.timing("rows"):
        prompted = {prompt.object_id for prompt in trace.prompts}
        for index, object_id in enumerate(ids):
            rows.add(
                frame.number,
                frame.time_s,
                object_id,
                patches[index],
                motion=beliefs.motion[index],
                confidence=beliefs.confidence[index],
                label=labels.get(object_id),
                prompted=object_id in prompted,
            )
