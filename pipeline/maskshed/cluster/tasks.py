"""What runs in Ray's workers.

A work item is one task. It reads its frames and sends each chunk through an observe task, a filter actor and
a finish task, which pass their results on by reference. A chunk is in one of those four places at a time, so
N chunks in flight use N CPUs at most. That is how actors, which reserve none, stay within `cpus`.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from maskshed.cluster.hangs import Watch
from maskshed.cluster.worker import prepare_worker
from maskshed.errors import UsageError
from maskshed.run import runner
from maskshed.run.chunks import size_of
from maskshed.run.job import Job
from maskshed.run.paths import SharedPaths
from maskshed.run.stages import Chunk, Finished, Observed, Stepped, Stepper
from maskshed.run.work_items import Advanced, Outcome, WorkItem
from maskshed_stages.core.method import Method

REPORT_S = 0.5


@contextmanager
def _at_work(watch: Watch, method: Method) -> Iterator[None]:
    """A node that has just joined gets its weights first, so that no download is taken for a hang."""
    prepare_worker()
    method.fetch()
    with watch.kept():
        yield


@ray.remote(num_cpus=1)
def observe(watch: Watch, chunk: Chunk, pictures: list[Any]) -> Observed:
    with _at_work(watch, chunk.pass_.method):
        return runner.observe(chunk, pictures)


@ray.remote(num_cpus=0, max_restarts=0)
class FilterActor:
    """Holds the beliefs of one pass after another. It also takes the driver's messages to the work item."""

    def __init__(self) -> None:
        prepare_worker()
        self._stepper = Stepper()
        self._cpus: int | None = None

    def allow(self, cpus: int | None) -> None:
        self._cpus = cpus

    def step(self, watch: Watch, chunk: Chunk, observed: Observed) -> tuple[Stepped, int | None]:
        with _at_work(watch, chunk.pass_.method):
            return runner.step(self._stepper, chunk, observed), self._cpus


@ray.remote(num_cpus=1)
def finish(
    watch: Watch, chunk: Chunk, pictures: list[Any], observed: Observed, stepped: tuple[Stepped, int | None]
) -> tuple[Finished, int | None]:
    with _at_work(watch, chunk.pass_.method):
        return runner.finish(chunk, pictures, observed, stepped[0]), stepped[1]


@dataclass(frozen=True, eq=False)
class FilterWorker:
    """A filter actor and its node. A work item reports the one that it uses, and the driver pools it."""

    actor: Any
    node_id: str


class _Spread:
    """A `Runner` on Ray."""

    def __init__(self, job: Job, watch: Watch, spare: FilterWorker | None, cpus: int) -> None:
        self._job, self._watch, self._spare, self._cpus = job, watch, spare, cpus
        self.filter_worker: FilterWorker | None = None

    def __call__(self, loads: Iterator[runner.Load]) -> Iterator[Finished]:
        flying: deque[ray.ObjectRef] = deque()
        for chunk, pictures in runner.prepared(loads):
            room = self._job.tuning.window_bytes // max(size_of(pictures), 1)
            flying.append(self._send(chunk, pictures))
            pictures.clear()
            while len(flying) >= max(min(self._cpus, room), 1):
                yield self._collect(flying.popleft())
        while flying:
            yield self._collect(flying.popleft())

    def _send(self, chunk: Chunk, pictures: list[Any]) -> ray.ObjectRef:
        self.filter_worker = self.filter_worker or self._filter_on_this_node()
        shared = ray.put(pictures)
        observed = observe.remote(self._watch, chunk, shared)
        stepped = self.filter_worker.actor.step.remote(self._watch, chunk, observed)
        return finish.remote(self._watch, chunk, shared, observed, stepped)

    def _collect(self, result: ray.ObjectRef) -> Finished:
        finished, cpus = ray.get(result)
        self._cpus = cpus or self._cpus
        return finished

    def _filter_on_this_node(self) -> FilterWorker:
        node_id = ray.get_runtime_context().get_node_id()
        if self._spare and self._spare.node_id == node_id:
            self._spare.actor.allow.remote(None)
            return self._spare
        here = NodeAffinitySchedulingStrategy(node_id, soft=False)
        return FilterWorker(FilterActor.options(scheduling_strategy=here).remote(), node_id)  # type: ignore[attr-defined]


@ray.remote(num_cpus=1, max_retries=0)
def carry_out(
    job: Job, paths: SharedPaths, item: WorkItem, watch: Watch, spare: FilterWorker | None, cpus: int
) -> Iterator[Advanced | FilterWorker | Outcome | str]:
    """Text is a warning for the user. The driver tries a work item again from its checkpoint, not Ray."""
    paths.check(ray.util.get_node_ip_address())
    spread, engaged, reported_at = _Spread(job, watch, spare, cpus), False, time.monotonic()
    with _at_work(watch, job.method), _warnings() as warnings:
        for report in item.run(job, spread):
            while not warnings.empty():
                yield warnings.get().getMessage()
            if spread.filter_worker and not engaged:
                engaged = True
                yield spread.filter_worker
            if isinstance(report, Outcome) or time.monotonic() - reported_at >= REPORT_S:
                reported_at = time.monotonic()
                yield report


@contextmanager
def _warnings() -> Iterator[SimpleQueue[logging.LogRecord]]:
    """Those that are logged within the block. Nobody reads a worker's own log."""
    records = SimpleQueue[logging.LogRecord]()
    log, handler = logging.getLogger("maskshed"), QueueHandler(records)
    log.addHandler(handler)
    try:
        yield records
    finally:
        log.removeHandler(handler)


@ray.remote(num_cpus=0, max_retries=0)
def check_node(job: Job, paths: SharedPaths) -> None:
    """The node sees the run's files, and has the method's extra and weights."""
    address = ray.util.get_node_ip_address()
    paths.check(address)
    try:
        job.method.check_installed()
        job.method.fetch()
    except ValueError as error:
        raise UsageError(f"on the node {address}, {error}") from None
