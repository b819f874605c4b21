"""The work that a schedule hands out, and what it reports. A work item's last report is its outcome."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

from maskshed.errors import VideoError
from maskshed.run.assemble import commit
from maskshed.run.clock import Clock
from maskshed.run.compare import Keep, Redo, RefusalError, compare
from maskshed.run.job import Job
from maskshed.run.journal import LostWorkError
from maskshed.run.plan import Plan, QueuedVideo, identity, make_plan
from maskshed.run.runner import Runner, run_here
from maskshed.run.shot_range import ShotRange
from maskshed.run.watchdog import watched
from maskshed.store.work import Committed


@dataclass(frozen=True)
class Advanced:
    frames_total: int
    """The video's."""
    frames_done: int
    """This work item's, with those that a checkpoint gave it."""
    frames_resumed: int
    saved: bool
    """It has written a checkpoint, so it is not failing in the same place again and again."""


@dataclass(frozen=True)
class Outcome:
    advanced: Advanced | None = None
    committed: Committed | None = None
    """The video, if it is whole."""
    further: tuple["Continue", ...] = ()
    """The rest of a video whose first shot is done."""
    decisions: tuple[Keep | Redo | str, ...] = ()
    """For each compared video, whether to do it again, or why it is refused."""
    clock: Clock = field(default_factory=Clock)
    notes: tuple[str, ...] = ()
    """What the summary should say of a video that is whole."""


Reports = Iterator[Advanced | Outcome]


@dataclass(frozen=True)
class Compare:
    """Compare some stored videos with what this run would make of them."""

    videos: tuple[QueuedVideo, ...]

    def run(self, job: Job, runner: Runner) -> Reports:
        decisions: list[Keep | Redo | str] = []
        for queued in self.videos:
            try:
                with watched():
                    decisions.append(compare(job, queued))
            except (RefusalError, VideoError) as error:
                decisions.append(str(error))
        yield Outcome(decisions=tuple(decisions))


@dataclass(frozen=True)
class Begin:
    """Scan a video and do its first shot, or all of it if it is short."""

    queued: QueuedVideo
    one_of_several: bool
    """So others can keep the CPUs busy."""
    plan: Plan | None = None
    clock: Clock = field(default_factory=Clock)

    def indexed(self, job: Job) -> "Begin":
        """With its plan, by which an executor can tell how long the video is."""
        clock = Clock(self.clock)
        with clock.timing("scan"), watched():
            return replace(self, plan=self.plan or make_plan(job, self.queued), clock=clock)

    def run(self, job: Job, runner: Runner) -> Reports:
        indexed, tuning = self.indexed(job), job.tuning
        plan = indexed.plan
        assert plan is not None
        plan.work.begin(identity(plan.record))
        short = len(plan.span) < tuning.short_frames
        if (short and self.one_of_several) or len(plan.span) <= 2 * tuning.chunk_frames:
            runner = run_here
        shot_range = ShotRange(job, plan, plan.span if short else plan.span[:1], runner)
        shot_range.journal.checkpoint.clock.add(indexed.clock)
        advanced = yield from _follow(shot_range, plan)
        if rest := plan.split(shot_range.journal.checkpoint.place.position, tuning.range_frames):
            shot_range.journal.save()
            yield Outcome(advanced, further=tuple(Continue(plan, starts) for starts in rest))
        else:
            yield _commit(plan, [shot_range], advanced)


@dataclass(frozen=True)
class Continue:
    """Do the shots that begin in a range."""

    plan: Plan
    starts: range

    def run(self, job: Job, runner: Runner) -> Reports:
        shot_range = ShotRange(job, self.plan, self.starts, runner)
        advanced = yield from _follow(shot_range, self.plan)
        shot_range.journal.save()
        yield Outcome(advanced)


@dataclass(frozen=True)
class Commit:
    """Put together a video that was done in several shot ranges."""

    plan: Plan
    shot_ranges: tuple[range, ...]

    def run(self, job: Job, runner: Runner) -> Reports:
        ranges = self.plan.span[:1], *self.shot_ranges
        yield _commit(self.plan, [ShotRange(job, self.plan, starts, runner) for starts in ranges], None)


WorkItem = Compare | Begin | Continue | Commit


def _follow(shot_range: ShotRange, plan: Plan) -> Generator[Advanced, None, Advanced]:
    resumed = shot_range.frames_done

    def report() -> Advanced:
        return Advanced(len(plan.span), shot_range.frames_done, resumed, shot_range.saves > 0)

    yield report()
    for _ in shot_range.run():
        yield report()
    return report()


def _commit(plan: Plan, shot_ranges: list[ShotRange], advanced: Advanced | None) -> Outcome:
    clock, journals, committed = Clock(), [shot_range.journal for shot_range in shot_ranges], None
    while committed is None:
        with watched():
            plan.check_source()
        try:
            with clock.timing("store"):
                committed = commit(plan, journals)
        except LostWorkError:
            for shot_range in shot_ranges:
                list(shot_range.run())
    for journal in journals:
        clock.add(journal.checkpoint.clock)
    unseen = (
        f"object {object_id} has no mask{f' in shot {shot}' * (len(committed.shots) > 1)}, "
        "so it is not in tracks; give it a box or a mask"
        for shot, object_id in committed.unseen
    )
    return Outcome(advanced, committed, clock=clock, notes=(*plan.notes, *unseen))
