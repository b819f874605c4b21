import itertools
from unittest import mock

import pytest

from maskshed.run.job import Choices, Job, Tuning
from maskshed.run.progress import RunProgress
from maskshed.run.schedule import ATTEMPTS, Schedule
from maskshed.run.work_items import Advanced, Begin, Commit, Continue, Outcome
from maskshed.store.writer import StoreWriter
from maskshed.video.sources import Source
from maskshed_stages.core.method import build_method


@pytest.fixture
def schedule_of(tmp_path):
    job = Job(Choices("region-crf"), build_method("region-crf"), True, False, False, Tuning())
    with StoreWriter(tmp_path) as writer:
        yield lambda names: Schedule(
            job, (Source(n, f"/{n}", n) for n in names), None, writer, RunProgress(3)
        )


def split(schedule, ticket, shot_ranges):
    further = tuple(Continue(mock.Mock(), range(start, start + 1)) for start in range(shot_ranges))
    schedule.completed(ticket, Outcome(further=further))


def test_work_starts_before_the_sources_end(schedule_of):
    schedule = schedule_of(map(str, itertools.count()))
    assert [schedule.take().item.queued.source.video_id for _ in range(3)] == ["0", "1", "2"]


def test_a_huge_video_keeps_one_cpu_until_the_others_have_theirs(schedule_of):
    schedule = schedule_of(["huge", "a", "b"])
    split(schedule, schedule.take(), 100)
    assert [type(schedule.take().item) for _ in range(5)] == [Continue, Begin, Begin, Continue, Continue]


def test_a_video_is_committed_after_its_last_shot_range(schedule_of):
    schedule = schedule_of(["a"])
    split(schedule, schedule.take(), 2)
    first, second = schedule.take(), schedule.take()
    schedule.completed(second, Outcome())
    assert schedule.take() is None
    schedule.completed(first, Outcome())
    assert isinstance(schedule.take().item, Commit)


def test_attempts_are_bounded_unless_they_get_further(schedule_of):
    schedule = schedule_of(["a"])
    for attempt in range(1, 10):
        ticket = schedule.take()
        schedule.advanced(ticket, Advanced(1000, attempt, 0, saved=True))
        schedule.lost(ticket, "its node was lost")
    for _ in range(ATTEMPTS - 1):
        schedule.lost(schedule.take(), "it crashed")
    assert schedule.take() is None and schedule.progress.videos == {"failed": 1}
