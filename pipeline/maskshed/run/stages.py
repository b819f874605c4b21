"""The engine's stages on a chunk of frames, as workers run them. `observe` and `finish` are pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import pyarrow as pa

from maskshed.run import engine
from maskshed.run.clock import Clock
from maskshed.run.codec import Codec
from maskshed.run.engine import Memory, Pass, Segmented, Trace
from maskshed.run.passes import BackwardPass
from maskshed.store.rows import MaskRows
from maskshed_stages.core.evidence import Detection, Detections, Evidence, Takeover
from maskshed_stages.core.method import Observation
from maskshed_stages.core.records import Beliefs, Outline, Point, Survey

TRACES = Codec(Trace, Beliefs, Survey, Outline, Point, Detection, *get_args(Evidence))


@dataclass(frozen=True)
class RowFacts:
    """What a video's rows need that the engine does not know."""

    video_id: str
    labels: Mapping[int, str]


@dataclass(frozen=True)
class FrameInputs:
    """What is known of a frame beside its picture."""

    number: int
    time_s: float
    evidence: Sequence[Evidence] = ()
    leave_trace: bool = False
    forward: Trace | None = None


@dataclass(frozen=True)
class Chunk:
    pass_: Pass
    facts: RowFacts
    frames: list[FrameInputs]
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
    backward_passes: list[BackwardPass]
    """Those that the chunk's handovers ask for."""
    objects_left: int
    memory: Memory | None
    clock: Clock


def observe(chunk: Chunk, pictures: Sequence[Any]) -> Observed:
    """`pictures` are the chunk's, led by those that the first of them needs as context."""
    clock = Clock()
    with clock.timing("observe"):
        observer = engine.start_observer(chunk.pass_, pictures[: -len(chunk.frames)])
        observations = [observer.observe(picture) for picture in pictures[-len(chunk.frames) :]]
    return Observed(observations, clock)


class Stepper:
    """Holds the filter of one pass after another."""

    def step(self, chunk: Chunk, observed: Observed) -> Stepped:
        clock = Clock(observed.clock)
        with clock.timing("filter"):
            if chunk.begin:
                self._filter = engine.PassFilter(chunk.pass_, chunk.begin)
            elif chunk.frames[0].number != self._next:
                raise RuntimeError(f"frame {chunk.frames[0].number} came in place of {self._next}")
            self._next: int = chunk.frames[-1].number + (-1 if chunk.pass_.backward else 1)
            traces = [
                self._filter.step(observation, frame.evidence, frame.forward)
                for frame, observation in zip(chunk.frames, observed.observations, strict=True)
            ]
            memory = self._filter.save(chunk.save.present) if chunk.save else None
        return Stepped(traces, memory, clock)


def finish(chunk: Chunk, pictures: Sequence[Any], observed: Observed, stepped: Stepped) -> Finished:
    """A backward pass gives rows for the frames on which it has objects. They replace the forward ones."""
    clock, facts, frames = Clock(stepped.clock), chunk.facts, chunk.frames
    rows, traces, backward_passes = MaskRows(facts.video_id, 0, *chunk.pass_.frame_shape), {}, []
    for frame, picture, observation, trace in zip(
        frames, pictures[-len(frames) :], observed.observations, stepped.traces, strict=True
    ):
        with clock.timing("finish"):
            segmented = engine.finish(chunk.pass_, picture, observation, trace, frame.forward)
        with clock.timing("rows"):
            _add_rows(rows, facts, frame, trace, segmented)
            if frame.leave_trace and (segmented.patches or trace.evidence or trace.beliefs.survey):
                regions = observation.regions if chunk.pass_.method.regions_follow_flow else None
                traces[frame.number] = TRACES.encode(replace(trace, regions=regions))
                backward_passes += [
                    BackwardPass(frame.number - handover.reach, frame.number, frame.number)
                    for handover in trace.beliefs.handovers
                ]
    low, high = sorted((frames[0].number, frames[-1].number))
    objects_left = len(stepped.traces[-1].beliefs.object_ids)
    return Finished(
        range(low, high + 1), rows.table(), traces, backward_passes, objects_left, stepped.memory, clock
    )


def _add_rows(
    rows: MaskRows, facts: RowFacts, frame: FrameInputs, trace: Trace, segmented: Segmented
) -> None:
    labels = {**facts.labels, **trace.labels, **(frame.forward.labels if frame.forward else {})}
    prompted = {each.object_id for each in trace.evidence if not isinstance(each, Detections | Takeover)}
    for index, (object_id, patch) in enumerate(segmented.patches.items()):
        rows.add(
            frame.number,
            frame.time_s,
            object_id,
            patch,
            motion=segmented.beliefs.motion[index],
            confidence=segmented.beliefs.confidence[index],
            label=labels.get(object_id),
            prompted=object_id in prompted,
        )
