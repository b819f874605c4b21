"""Where a run's work items are carried out: on Ray (`cluster/driver.py`) or here (`in_process.py`)."""

from collections.abc import Callable
from typing import Protocol

from maskshed.run.job import Job
from maskshed.run.schedule import Schedule

TICK_S = 0.5


class Executor(Protocol):
    """All executors give the same rows, so one may go on where another has stopped."""

    def run(self, job: Job, schedule: Schedule, on_tick: Callable[[], None]) -> None:
        """Take work items from the schedule, and tell it how each goes. Calls `on_tick` every `TICK_S`."""
