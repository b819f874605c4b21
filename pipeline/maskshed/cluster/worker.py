"""What a worker process needs before its first task."""

import functools
from collections.abc import Callable
from typing import Any

import ray

from maskshed.io.heap import keep_freed_blocks
from maskshed.run import compiling
from maskshed.run.threads import limit_threads
from maskshed.run.watchdog import waiting
from maskshed_stages.models.device import send_gpu_work_to

WORKERS_A_GPU = 4
"""Each holds its own copy of the networks."""


@functools.cache
def prepare_worker() -> None:
    """A task has one CPU, so each library gets one thread."""
    limit_threads()
    compiling.take_turns()
    send_gpu_work_to(_call_on_gpu)
    keep_freed_blocks()


@ray.remote(num_cpus=0, num_gpus=1 / WORKERS_A_GPU, max_calls=0)
def _use_gpu(function: Callable[..., Any], *arguments: Any) -> Any:
    """It needs no CPU, as its caller's idles meanwhile. Ray would end a GPU's worker after each call."""
    prepare_worker()
    return function(*arguments)


def _call_on_gpu(function: Callable[..., Any], *arguments: Any) -> Any:
    if ray.is_initialized() and ray.cluster_resources().get("GPU"):
        with waiting("its work on a GPU"):
            return ray.get(_use_gpu.remote(function, *arguments))
    return function(*arguments)
