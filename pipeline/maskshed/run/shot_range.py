"""The shots that begin in a range of a video, one after another, each forwards and then backwards.

A forward pass finds its own shot's end, so a video that is one shot is decoded once. A range that starts in
mid-video reads up to its first cut and does nothing with those frames: they belong to the range before.
"""

import bisect
import itertools
import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace

from maskshed.run.chunks import cut_into_chunks
from maskshed.run.clock import Clock
from maskshed.run.engine import Memory, Pass, lead_in
from maskshed.run.job import Job
from maskshed.run.journal import Journal, LostWorkError
from maskshed.run.passes import BackwardPass, Phase, next_pass, with_backward_pass
from maskshed.run.plan import Plan
from maskshed.run.reader import Images, Reader
from maskshed.run.runner import Runner
from maskshed.run.stages import Finished, FrameInputs, RowFacts
from maskshed_stages.core.records import SURVEY_EVERY_S, Array, Survey

FIRST_CHUNK_FRAMES = 8
"""Until the method's pace is known."""


class ShotRange:
    def __init__(self, job: Job, plan: Plan, starts: range, runner: Runner) -> None:
        self._job, self._plan, self._starts, self._runner = job, plan, starts, runner
        self.journal = Journal(plan.work, starts, at_cut=starts.start == plan.span.start)
        self.saves = 0
        self._at = self.journal.checkpoint
        self._reader = Reader(job, plan.video, self._at)
        self._prompted = plan.prompts.frames if plan.prompts else []
        self._saved_at = time.monotonic()
        self._chunk_frames = min(FIRST_CHUNK_FRAMES, job.tuning.chunk_frames)

    def run(self) -> Iterator[None]:
        """Do what is left of the range. Yields whenever it has got further."""
        at = self._at
        passes = {Phase.SEEKING: self._seek, Phase.FORWARD: self._forward, Phase.BACKWARD: self._backward}
        while at.place.phase is not Phase.DONE:
            try:
                yield from passes[at.place.phase]()
            except LostWorkError:
                continue
            self.journal.close_piece()
            at.place, at.memory = next_pass(at.place, self._starts), Memory()

    @property
    def frames_done(self) -> int:
        """For showing progress. A frame that a backward pass may return to counts half in each."""
        place, shots = self._at.place, self._at.shots
        if place.phase is Phase.SEEKING:
            return 0
        forward = place.phase is Phase.FORWARD
        if self._job.method.always_returns or (self._prompted and not forward):
            top = place.position
        else:
            top = min(place.position, self._prompted[-1] if self._prompted else 0)
        done = shots[-1].stop - shots[0].start if shots else 0
        return done + forward * (place.position - place.shot.start) - max(top - place.shot.start, 0) // 2

    def _seek(self) -> Iterator[None]:
        stop = self._starts.stop
        yield from self._skip(self._starts.start - 1, stop, stop)
        self._move_to(self._reader.end)

    def _forward(self) -> Iterator[None]:
        at, start, stop = self._at, self._at.place.shot.start, self._plan.span.stop
        later = self._prompts_before(start)
        first = start if self._plan.search else self._prompted[later] if later < len(self._prompted) else stop
        first = max(first, at.place.position)
        wanted = max(start, first - lead_in(self._job.method)) if first < stop else stop
        images = yield from self._skip(start, wanted, stop)
        for finished in self._pass(images, first, self._forward_inputs):
            for backward_pass in finished.backward_passes:
                at.place = with_backward_pass(at.place, backward_pass)
            self._note(finished, finished.numbers.stop)
            yield
        shot = range(start, self._reader.end)
        inside = self._prompted[later : self._prompts_before(shot.stop)]
        if inside and inside[-1] > start:
            at.place = with_backward_pass(at.place, BackwardPass(start, inside[0], inside[-1]))
        at.shots.append(shot)
        self._move_to(shot.stop)

    def _skip(self, low: int, wanted: int, stop: int) -> Generator[None, None, Images]:
        """Read a shot that begins at `low` up to frame `wanted`. Returns its images from there on."""
        # The frames before those wanted are read only for a cut, which shows from the frame before it.
        begin = wanted if self._job.choices.one_shot else max(low, min(wanted, self._at.place.position - 1))
        images = self._reader.shot(begin, stop)
        for number, _ in itertools.islice(images, wanted - begin):
            self._move_to(max(self._at.place.position, number + 1))
            if self._checkpoint_is_due():
                self._save()
            yield
        return images

    def _backward(self) -> Iterator[None]:
        place, spent = self._at.place, False
        planned = place.backward_passes[-1]
        stop = min(place.shot.stop, place.position + 1 + lead_in(self._job.method))
        with closing(self._reader.backwards(planned.floor, stop)) as images:
            coming = itertools.takewhile(lambda _: not spent, images)
            for finished in self._pass(coming, place.position, self._backward_inputs):
                spent = finished.numbers.start <= planned.lowest_prompt and not finished.objects_left
                self._note(finished, finished.numbers.start - 1)
                yield

    def _pass(
        self, images: Iterator[tuple[int, Array]], first: int, inputs_of: Callable[[int], FrameInputs]
    ) -> Iterator[Finished]:
        plan, video, tuning = self._plan, self._plan.video, self._job.tuning
        backward = self._at.place.phase is Phase.BACKWARD
        labels = plan.prompts.labels if plan.prompts else {}
        return self._runner(
            cut_into_chunks(
                Pass(
                    self._job.method,
                    (video.height, video.width),
                    None if backward else plan.search,
                    plan.first_id,
                    backward,
                ),
                RowFacts(plan.record.video_id, labels),
                images,
                first,
                self._at.memory,
                lambda: self._survey(first, backward),
                inputs_of,
                lambda frames, size: frames >= self._chunk_frames or size >= tuning.chunk_bytes,
                self._checkpoint_is_due,
                self._at.clock,
            )
        )

    def _survey(self, first: int, backward: bool) -> Survey:
        """A forward pass looks ahead. A backward one takes the scene that the forward one last left."""
        fps, stop = float(self._plan.video.fps), self._plan.span.stop
        if not backward:
            with closing(self._reader.ahead(first, stop)) as images:
                return self._job.method.survey((image for _, image in images), fps)
        floor = max(first - math.ceil(SURVEY_EVERY_S * fps), self._at.place.shot.start)
        traces = filter(None, map(self.journal.trace, range(first, floor - 1, -1)))
        return next(filter(None, (trace.beliefs.survey for trace in traces)), Survey(fps))

    def _forward_inputs(self, number: int) -> FrameInputs:
        plan = self._plan
        may_return = bool(self._prompted) and number <= self._prompted[-1] != self._at.place.shot.start
        with self._at.clock.timing("read"):
            prompts = plan.prompts.at(number) if plan.prompts else []
        may_return = may_return or bool(plan.search) or self._job.method.always_returns
        return FrameInputs(number, plan.video.times_s[number], prompts, leave_trace=may_return)

    def _backward_inputs(self, number: int) -> FrameInputs:
        with self._at.clock.timing("read"):
            trace = self.journal.trace(number)
        time_s = self._plan.video.times_s[number]
        return FrameInputs(number, time_s, trace.evidence if trace else (), forward=trace)

    def _prompts_before(self, number: int) -> int:
        return bisect.bisect_left(self._prompted, number)

    def _move_to(self, position: int) -> None:
        self._at.place = replace(self._at.place, position=position)

    def _note(self, finished: Finished, position: int) -> None:
        self._move_to(position)
        self.journal.add(finished)
        self._at.clock.add(finished.clock)
        self._chunk_frames = self._frames_for_chunk(len(finished.numbers), finished.clock)
        if finished.memory:
            self._at.memory = finished.memory
            self._save()

    def _frames_for_chunk(self, frames: int, took: Clock) -> int:
        tuning = self._job.tuning
        affordable = int(frames * tuning.chunk_s / max(sum(took.values()), 1e-6))
        return min(max(affordable, FIRST_CHUNK_FRAMES // 2), tuning.chunk_frames)

    def _checkpoint_is_due(self) -> bool:
        now = time.monotonic()
        if due := now - self._saved_at >= self._job.tuning.checkpoint_s:
            self._saved_at = now
        return due

    def _save(self) -> None:
        with self._at.clock.timing("store"):
            self.journal.save()
        self.saves += 1
