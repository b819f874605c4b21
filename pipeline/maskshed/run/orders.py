"""The work that the driver hands out, and what it reports. An order's last report is its outcome."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from maskshed.errors import VideoError
from maskshed.run.assemble import seal
from maskshed.run.clock import Clock
from maskshed.run.job import Job
from maskshed.run.journal import LostWorkError
from maskshed.run.plan import Entry, Plan, identity, make_plan
from maskshed.run.review import Keep, Redo, RefusalError, review
from maskshed.run.runner import Runner, run_here
from maskshed.run.shot_range import ShotRange
from maskshed.run.watchdog import watched
from maskshed.store.work import Sealed


@dataclass(frozen=True)
class Advanced:
    frames_total: int
    """The video's."""
    frames_done: int
    """This order's, with those that a checkpoint gave it."""
    frames_resumed: int
    saved: bool
    """It has written a checkpoint, so it is not failing in the same place again and again."""


@dataclass(frozen=True)
class Outcome:
    advanced: Advanced | None = None
    sealed: Sealed | None = None
    """The video, if it is whole."""
    further: tuple["Continue", ...] = ()
    """The rest of a video whose first shot is done."""
    verdicts: tuple[Keep | Redo | str, ...] = ()
    """For each reviewed video, whether to do it again, or why it is refused."""
    clock: Clock = field(default_factory=Clock)
    notes: tuple[str, ...] = ()
    """What the summary should say of a video that is whole."""


Reports = Iterator[Advanced | Outcome]


@dataclass(frozen=True)
class Review:
    """Compare some stored videos with what this run would make of them."""

    entries: tuple[Entry, ...]

    def run(self, job: Job, runner: Runner) -> Reports:
        verdicts: list[Keep | Redo | str] = []
        for entry in self.entries:
            try:
                with watched(job.tuning.stall_s):
                    verdicts.append(review(job, entry))
            except (RefusalError, VideoError) as error:
                verdicts.append(str(error))
        yield Outcome(verdicts=tuple(verdicts))


@dataclass(frozen=True)
class Begin:
    """Scan a video and do its first shot, or all of it if it is short."""

    entry: Entry
    one_of_several: bool
    """So others can keep the CPUs busy."""

    def run(self, job: Job, runner: Runner) -> Reports:
        clock, tuning = Clock(), job.tuning
        with clock.timing("scan"), watched(tuning.stall_s):
            plan = make_plan(job, self.entry)
        plan.work.begin(identity(plan.record))
        short = len(plan.span) < 2 * tuning.stretch_frames
        if (short and self.one_of_several) or len(plan.span) <= 2 * tuning.chunk_frames:
            runner = run_here
        stretch = ShotRange(job, plan, plan.span if short else plan.span[:1], runner)
        stretch.journal.checkpoint.clock.add(clock)
        advanced = yield from _follow(stretch, plan)
        if rest := plan.split(stretch.journal.checkpoint.place.position, tuning.stretch_frames):
            stretch.journal.save()
            yield Outcome(advanced, further=tuple(Continue(plan, starts) for starts in rest))
        else:
            yield _sealing(job, plan, [stretch], advanced)


@dataclass(frozen=True)
class Continue:
    """Do the shots that begin in a range."""

    plan: Plan
    starts: range

    def run(self, job: Job, runner: Runner) -> Reports:
        stretch = ShotRange(job, self.plan, self.starts, runner)
        advanced = yield from _follow(stretch, self.plan)
        stretch.journal.save()
        yield Outcome(advanced)


@dataclass(frozen=True)
class Seal:
    """Put together a video that was done in several stretches."""

    plan: Plan
    stretches: tuple[range, ...]

    def run(self, job: Job, runner: Runner) -> Reports:
        ranges = self.plan.span[:1], *self.stretches
        yield _sealing(job, self.plan, [ShotRange(job, self.plan, starts, runner) for starts in ranges], None)


Order = Review | Begin | Continue | Seal


def _follow(stretch: ShotRange, plan: Plan) -> Generator[Advanced, None, Advanced]:
    resumed = stretch.frames_done

    def report() -> Advanced:
        return Advanced(len(plan.span), stretch.frames_done, resumed, stretch.saves > 0)

    yield report()
    for _ in stretch.run():
        yield report()
    return report()


def _sealing(job: Job, plan: Plan, shot_ranges: list[ShotRange], advanced: Advanced | None) -> Outcome:
    clock, journals, sealed = Clock(), [shot_range.journal for shot_range in shot_ranges], None
    while sealed is None:
        with watched(job.tuning.stall_s):
            plan.check_source()
        try:
            with clock.timing("store"):
                sealed = seal(plan, journals)
        except LostWorkError:
            for shot_range in shot_ranges:
                list(shot_range.run())
    for journal in journals:
        clock.add(journal.checkpoint.clock)
    unseen = (
        f"object {object_id} has no mask{f' in shot {shot}' * (len(sealed.shots) > 1)}, "
        "so it is not in tracks; give it a box or a mask"
        for shot, object_id in sealed.unseen
    )
    return Outcome(advanced, sealed, clock=clock, notes=(*plan.notes, *unseen))
