"""The shots that begin in a range of a video, one after another, each forwards and then backwards.

A forward pass finds its own shot's end, so a video that is one shot is decoded once. A stretch that starts in
mid-video reads up to its first cut and does nothing with those frames: they belong to the stretch before.
"""

import bisect
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import closing

from maskshed.run.chunks import cut_into_chunks, lead_in
from maskshed.run.clock import Clock
from maskshed.run.job import Job
from maskshed.run.journal import Journal
from maskshed.run.plan import Plan
from maskshed.run.reader import Reader
from maskshed.run.runner import Runner
from maskshed.run.stages import Finished, Frame, Memory, Pass
from maskshed_stages.core.records import Array

FIRST_CHUNK_FRAMES = 8
"""Until the method's pace is known."""


class Stretch:
    def __init__(self, job: Job, plan: Plan, starts: range, runner: Runner) -> None:
        self._job, self._plan, self._starts, self._runner = job, plan, starts, runner
        self.journal = Journal(plan.work, starts, at_cut=starts.start == plan.span.start)
        self.saves = 0
        self._at = self.journal.checkpoint
        self._reader = Reader(job, plan.video, self._at)
        self._prompted = plan.prompts.frames if plan.prompts else []
        self._saved_at = time.monotonic()
        self._chunk_frames = min(FIRST_CHUNK_FRAMES, job.tuning.chunk_frames)
        self._frames_in_shots = sum(stop - start for start, stop in self._at.shots)

    def run(self) -> Iterator[None]:
        """Yields whenever it has got further."""
        at = self._at
        while at.start is None or at.start < self._starts.stop:
            if at.stop is None:
                yield from self._forward()
            while at.returns:
                yield from self._backward()
            assert at.stop is not None
            if at.start is not None:
                at.shots.append((at.start, at.stop))
                self._frames_in_shots += at.stop - at.start
            at.start, at.position, at.stop = at.stop, at.stop, None

    @property
    def frames_done(self) -> int:
        """For showing progress. A frame that a backward pass may return to counts half in each."""
        at = self._at
        if at.start is None:
            return 0
        if self._job.method.always_returns:
            to_return = at.position - at.start
        elif at.stop is None:
            to_return = min(at.position, self._prompted[-1] if self._prompted else 0) - at.start
        else:
            to_return = at.position - at.start if self._prompted else 0
        return self._frames_in_shots + (at.stop or at.position) - at.start - max(to_return, 0) // 2

    def _forward(self) -> Iterator[None]:
        at, plan = self._at, self._plan
        if at.start is None:
            low, stop, first = self._starts.start - 1, self._starts.stop, self._starts.stop
        else:
            later = self._prompts_before(at.start)
            low, stop = at.start, plan.span.stop
            first = low if plan.search else self._prompted[later] if later < len(self._prompted) else stop
        first = max(first, at.position)
        wanted = max(low, first - lead_in(self._job.method)) if first < stop else stop
        # The frames before those wanted are read only for a cut, which shows from the frame before it.
        begin = wanted if self._job.choices.one_shot else max(low, min(wanted, at.position - 1))
        images = self._reader.shot(begin, stop)
        for number, _ in itertools.islice(images, wanted - begin):
            at.position = max(at.position, number + 1)
            if self._checkpoint_is_due():
                self._save()
            yield
        for finished in self._pass(images, first, self._forward_frame):
            for number, reach in finished.handovers:
                self._plan_return(max(low, number - reach), number, number)
            at.position = finished.numbers.stop
            self._note(finished)
            yield
        end = self._reader.end
        inside = self._prompted[self._prompts_before(low) : self._prompts_before(end)]
        if at.start is not None and inside and inside[-1] > low:
            self._plan_return(low, inside[0], inside[-1])
        self._end_pass()
        at.stop = end

    def _backward(self) -> Iterator[None]:
        at, spent = self._at, False
        assert at.stop is not None
        floor, lowest_prompt, _ = at.returns[-1]
        stop = min(at.stop, at.position + 1 + lead_in(self._job.method))
        with closing(self._reader.backwards(floor, stop)) as images:
            coming = itertools.takewhile(lambda _: not spent, images)
            for finished in self._pass(coming, at.position, self._backward_frame):
                at.position = finished.numbers.start - 1
                spent = at.position < lowest_prompt and not finished.objects_left
                self._note(finished)
                yield
        at.returns = at.returns[:-1]
        self._end_pass()

    def _pass(
        self, images: Iterator[tuple[int, Array]], first: int, describe: Callable[[int], Frame]
    ) -> Iterator[Finished]:
        plan, video, tuning = self._plan, self._plan.video, self._job.tuning
        backward = self._at.stop is not None
        course = Pass(
            self._job.method,
            backward,
            None if backward else plan.search,
            plan.first_id,
            plan.prompts.labels if plan.prompts else {},
            plan.record.video_id,
            video.height,
            video.width,
        )
        return self._runner(
            cut_into_chunks(
                course,
                images,
                first,
                self._at.memory,
                describe,
                lambda frames, size: frames >= self._chunk_frames or size >= tuning.chunk_bytes,
                self._checkpoint_is_due,
                self._at.clock,
            )
        )

    def _forward_frame(self, number: int) -> Frame:
        plan = self._plan
        may_return = bool(self._prompted) and number <= self._prompted[-1] != self._at.start
        with self._at.clock.timing("read"):
            prompts = plan.prompts.at(number) if plan.prompts else []
        may_return = may_return or bool(plan.search) or self._job.method.always_returns
        return Frame(number, plan.video.times_s[number], prompts, leave_trace=may_return)

    def _backward_frame(self, number: int) -> Frame:
        with self._at.clock.timing("read"):
            trace = self.journal.trace(number)
        return Frame(number, self._plan.video.times_s[number], trace.prompts if trace else (), forward=trace)

    def _prompts_before(self, number: int) -> int:
        return bisect.bisect_left(self._prompted, number)

    def _plan_return(self, floor: int, lowest_prompt: int, top: int) -> None:
        """Add a backward pass, as one with those that it overlaps."""
        met = [other for other in self._at.returns if other[0] <= top and floor <= other[2]]
        floors, prompts, tops = zip((floor, lowest_prompt, top), *met, strict=True)
        apart = [other for other in self._at.returns if other not in met]
        self._at.returns = tuple(sorted([*apart, (min(floors), min(prompts), max(tops))]))

    def _note(self, finished: Finished) -> None:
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

    def _end_pass(self) -> None:
        self.journal.close_piece()
        self._at.memory = Memory()
        if self._at.returns:
            self._at.position = self._at.returns[-1][2]

    def _checkpoint_is_due(self) -> bool:
        now = time.monotonic()
        if due := now - self._saved_at >= self._job.tuning.checkpoint_s:
            self._saved_at = now
        return due

    def _save(self) -> None:
        with self._at.clock.timing("store"):
            self.journal.save()
        self.saves += 1
