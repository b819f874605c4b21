"""A pool of Ray tasks on this machine, for fitting."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import ray
from ray.exceptions import RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from maskshed.cluster.worker import prepare_worker
from maskshed.errors import MaskshedError

Result = TypeVar("Result")


def _call(function: Callable[..., Result], *arguments: Any) -> Result:
    prepare_worker()
    return function(*arguments)


def scatter(
    function: Callable[..., Result], shared: tuple[Any, ...], each: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """Start `function(*shared, *arguments)` for each of `each`, now. The results come in that order.

    The tasks stay on this node, as they read its temporary files.
    """
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    task, stored = ray.remote(_call).options(scheduling_strategy=here), [ray.put(value) for value in shared]
    return _gather([task.remote(function, *stored, *arguments) for arguments in each])


def _gather(pending: list[Any]) -> Iterator[Any]:
    while pending:
        try:
            yield ray.get(pending.pop(0))
        except RayTaskError as error:
            if isinstance(error.cause, MaskshedError):
                raise error.cause from None
            raise
