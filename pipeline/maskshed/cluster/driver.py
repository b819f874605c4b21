"""The executor on Ray. Its driver hands out work items, shares out the CPUs, and hears the reports."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError, RayTaskError, WorkerCrashedError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from maskshed.cluster.hangs import Watch, keys_with_notes
from maskshed.cluster.start import connect
from maskshed.cluster.tasks import FilterWorker, carry_out, check_node
from maskshed.errors import MaskshedError
from maskshed.io import files
from maskshed.run import compiling
from maskshed.run.executor import TICK_S
from maskshed.run.job import Job
from maskshed.run.paths import SharedPaths
from maskshed.run.schedule import CrashError, Schedule, Ticket, cause_of
from maskshed.run.watchdog import HangError
from maskshed.run.work_items import Advanced, Begin, Continue, Outcome
from maskshed_stages.core.kernel import COMPILING

CENSUS_S = 5.0
IDLE_FILTER_S = 30.0
"""An idle actor would keep an autoscaler from giving its node back."""
OVERBOOKING = 1.5
"""A cluster is given more work than it has CPUs, since waiting tasks make an autoscaler add nodes."""

log = logging.getLogger("maskshed")


@dataclass
class _Attempt:
    ticket: Ticket
    watch: Watch
    filter_worker: FilterWorker | None
    cpus: int = 1
    engaged: bool = False
    """It uses its filter worker, and so can use more CPUs than one."""


@dataclass(frozen=True)
class RayExecutor:
    paths: SharedPaths
    cpus: int | None
    address: str | None

    def run(self, job: Job, schedule: Schedule, on_tick: Callable[[], None]) -> None:
        with connect(self.cpus, self.address):
            _Driver(job, self.paths, schedule, self.cpus).run(on_tick)


class _Driver:
    def __init__(self, job: Job, paths: SharedPaths, schedule: Schedule, cpus: int | None) -> None:
        self._schedule, self._limit, self._stall_s = schedule, cpus, job.tuning.stall_s
        self._attempts: dict[ray.ObjectRefGenerator, _Attempt] = {}
        self._idle_filters: dict[FilterWorker, float] = {}
        """With the time of each one's last use, the latest last."""
        self._shared = ray.put(job), ray.put(paths)
        self._cpus, self._counted_at = 0, -CENSUS_S
        self._said: set[str] = set()

    def run(self, on_tick: Callable[[], None]) -> None:
        self._check_nodes()
        ticked_at = -TICK_S
        try:
            while self._hand_out():
                self._listen()
                if time.monotonic() - ticked_at >= TICK_S:
                    ticked_at = time.monotonic()
                    if compiling.is_under_way():
                        self._say_once(COMPILING)
                    self._end_hangs()
                    self._end_filters(IDLE_FILTER_S)
                    on_tick()
        finally:
            for reports in list(self._attempts):
                self._abandon(reports)
            self._end_filters(idle_s=0)

    def _end_filters(self, idle_s: float) -> None:
        for filter_worker, used_at in list(self._idle_filters.items()):
            if time.monotonic() - used_at >= idle_s:
                del self._idle_filters[filter_worker]
                ray.kill(filter_worker.actor)

    def _check_nodes(self) -> None:
        """For the nodes that join later, every work item checks the paths, and every task fetches weights."""
        here = ray.get_runtime_context().get_node_id()
        checks = [
            check_node.options(scheduling_strategy=_on(node["NodeID"])).remote(*self._shared)
            for node in ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] != here
        ]
        try:
            if ray.wait(checks, num_returns=len(checks), timeout=CENSUS_S)[1]:
                log.info("Waiting for the nodes to start, and to fetch any weights that they lack.")
            ray.get(checks)
        except RayTaskError as error:
            if isinstance(error.cause, MaskshedError):
                raise error.cause from None
            cause = cause_of(_without_ray(error))
            raise MaskshedError(f"a node of the cluster cannot run maskshed: {cause}") from None
        except RayError:
            log.debug("A node was lost while it was checked.")

    def _hand_out(self) -> bool:
        """Returns whether any work is left."""
        self._count_cpus()
        new: list[_Attempt] = []
        while len(self._attempts) + len(new) < self._cpus and (ticket := self._schedule.take()):
            # An attempt that failed may have met a dead actor, and the next in the pool may be dead too.
            pooled = self._idle_filters and isinstance(ticket.item, Begin | Continue) and not ticket.failures
            filter_worker = self._idle_filters.popitem()[0] if pooled else None
            new.append(_Attempt(ticket, Watch(self._stall_s), filter_worker))
        spare = max(self._cpus - len(self._attempts) - len(new), 0)
        sharing = [attempt for attempt in self._attempts.values() if attempt.engaged] + new
        for rank, attempt in enumerate(sharing):
            cpus = 1 + (spare + rank) // len(sharing)
            if attempt.engaged and attempt.filter_worker and cpus != attempt.cpus:
                attempt.filter_worker.actor.allow.remote(cpus)
            attempt.cpus = cpus
        for attempt in new:
            place = _on(attempt.filter_worker.node_id) if attempt.filter_worker else "SPREAD"
            arguments = (
                *self._shared,
                attempt.ticket.item,
                attempt.watch,
                attempt.filter_worker,
                attempt.cpus,
            )
            self._attempts[carry_out.options(scheduling_strategy=place).remote(*arguments)] = attempt
        return bool(self._attempts)

    def _count_cpus(self) -> None:
        if time.monotonic() - self._counted_at >= CENSUS_S:
            self._counted_at = time.monotonic()
            nodes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
            if not any(nodes):
                self._say_once("Waiting for the cluster to have a node with CPUs.")
            alone = len(nodes) == 1 and nodes[0] >= 1
            cpus = int(nodes[0]) if alone else int(sum(nodes) * OVERBOOKING) + 1
            self._cpus = min(cpus, self._limit or cpus)

    def _listen(self) -> None:
        waiting: list[Any] = list(self._attempts)
        if ray.wait(waiting, timeout=TICK_S)[0]:
            for reports in ray.wait(waiting, num_returns=len(waiting), timeout=0)[0]:
                if reports in self._attempts:
                    self._hear(reports)

    def _hear(self, reports: Any) -> None:
        attempt = self._attempts[reports]
        try:
            report = ray.get(next(reports))
        except RayError as error:
            return self._recover(reports, error)
        match report:
            case str():
                self._say_once(report)
            case Advanced():
                self._schedule.advanced(attempt.ticket, report)
            case FilterWorker():
                if attempt.filter_worker and attempt.filter_worker.node_id != report.node_id:
                    ray.kill(attempt.filter_worker.actor)
                attempt.filter_worker, attempt.engaged = report, True
            case Outcome():
                del self._attempts[reports]
                if attempt.filter_worker:
                    self._idle_filters[attempt.filter_worker] = time.monotonic()
                self._schedule.completed(attempt.ticket, report)

    def _end_hangs(self) -> None:
        """Ray would try a stage that has hung several times more."""
        hung = keys_with_notes()
        for reports, attempt in list(self._attempts.items()):
            if attempt.watch.key in hung and reports in self._attempts:
                self._recover(reports, WorkerCrashedError())

    def _recover(self, reports: Any, error: RayError) -> None:
        attempt = self._attempts[reports]
        self._abandon(reports)
        cause, hang = _without_ray(error), attempt.watch.take_note()
        log.debug("%s", files.public(str(error)))
        self._schedule.broke(attempt.ticket, HangError(hang) if hang else cause)
        for void in [others for others, other in self._attempts.items() if other.ticket.is_void]:
            self._abandon(void)

    def _abandon(self, reports: Any) -> None:
        """Its actor goes too, as steps of the broken pass may still be on their way to it."""
        attempt = self._attempts.pop(reports)
        ray.cancel(reports, force=True)
        if attempt.filter_worker:
            ray.kill(attempt.filter_worker.actor)

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning(message)


def _on(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=True)


def _without_ray(error: BaseException) -> BaseException:
    """The error that a task raised, or else what Ray's own means to the user."""
    match error:
        case RayTaskError():
            return _without_ray(error.cause)
        case OutOfMemoryError():
            return MemoryError()
        case WorkerCrashedError():
            return CrashError("the process that worked on it crashed or was killed")
        case RayActorError():
            return CrashError("its filter's process crashed or was killed")
        case RayError():
            return CrashError(f"the node that worked on it was lost ({type(error).__name__})")
    return error
