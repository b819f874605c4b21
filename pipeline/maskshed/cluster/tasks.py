"""What runs in Ray's workers.

An order is one task. It reads its frames and sends each chunk through an observe task, a filter actor and a
finish task, which pass their results on by reference. A chunk is in one of those four places at a time, so an
order with N chunks in flight uses N CPUs at most. That is how actors, which reserve none, stay within `cpus`.
"""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from maskshed.cluster.worker import prepare_worker
from maskshed.errors import UsageError
from maskshed.run import stages
from maskshed.run.chunks import size_of
from maskshed.run.job import Job
from maskshed.run.orders import Advanced, Order, Outcome
from maskshed.run.paths import SharedPaths
from maskshed.run.runner import Load
from maskshed.run.stages import Chunk, Finished, Observed, Stepped

REPORT_S = 0.5


@ray.remote(num_cpus=1)
def observe(chunk: Chunk, pictures: list[Any]) -> Observed:
    prepare_worker()
    return stages.observe(chunk, pictures)


@ray.remote(num_cpus=0, max_restarts=0)
class FilterActor:
    """Holds the beliefs of one pass after another. It also takes the driver's messages to the order."""

    def __init__(self) -> None:
        prepare_worker()
        self._stepper = stages.Stepper()
        self._cpus: int | None = None

    def allow(self, cpus: int | None) -> None:
        self._cpus = cpus

    def step(self, chunk: Chunk, observed: Observed) -> tuple[Stepped, int | None]:
        return self._stepper.step(chunk, observed), self._cpus


@ray.remote(num_cpus=1)
def finish(
    chunk: Chunk, pictures: list[Any], observed: Observed, stepped: tuple[Stepped, int | None]
) -> tuple[Finished, int | None]:
    prepare_worker()
    return stages.finish(chunk, pictures, observed, stepped[0]), stepped[1]


@dataclass(frozen=True, eq=False)
class Lane:
    """A filter actor and its node. An order reports it when it starts to use it, and the driver pools it."""

    actor: Any
    node_id: str


class _Spread:
    """A `Runner` on Ray."""

    def __init__(self, job: Job, spare: Lane | None, cpus: int) -> None:
        self._job, self._spare, self._cpus = job, spare, cpus
        self.lane: Lane | None = None

    def __call__(self, loads: Iterator[Load]) -> Iterator[Finished]:
        flying: deque[ray.ObjectRef] = deque()
        for chunk, pictures in loads:
            room = self._job.tuning.window_bytes // max(size_of(pictures), 1)
            flying.append(self._send(chunk, pictures))
            pictures.clear()
            while len(flying) >= max(min(self._cpus, room), 1):
                yield self._collect(flying.popleft())
        while flying:
            yield self._collect(flying.popleft())

    def _send(self, chunk: Chunk, pictures: list[Any]) -> ray.ObjectRef:
        self.lane = self.lane or self._lane_on_this_node()
        shared = ray.put(pictures)
        observed = observe.remote(chunk, shared)
        return finish.remote(chunk, shared, observed, self.lane.actor.step.remote(chunk, observed))

    def _collect(self, result: ray.ObjectRef) -> Finished:
        finished, cpus = ray.get(result)
        self._cpus = cpus or self._cpus
        return finished

    def _lane_on_this_node(self) -> Lane:
        node_id = ray.get_runtime_context().get_node_id()
        if self._spare and self._spare.node_id == node_id:
            self._spare.actor.allow.remote(None)
            return self._spare
        here = NodeAffinitySchedulingStrategy(node_id, soft=False)
        return Lane(FilterActor.options(scheduling_strategy=here).remote(), node_id)  # type: ignore[attr-defined]


@ray.remote(num_cpus=1, max_retries=0)
def carry_out(
    job: Job, paths: SharedPaths, order: Order, spare: Lane | None, cpus: int
) -> Iterator[Advanced | Lane | Outcome]:
    """The driver tries an order again, from its checkpoint, so Ray need not."""
    prepare_worker()
    paths.check(ray.util.get_node_ip_address())
    runner, engaged, reported_at = _Spread(job, spare, cpus), False, time.monotonic()
    for report in order.run(job, runner):
        if runner.lane and not engaged:
            engaged = True
            yield runner.lane
        if isinstance(report, Outcome) or time.monotonic() - reported_at >= REPORT_S:
            reported_at = time.monotonic()
            yield report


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
