"""Where a network's work is done: in this process, unless whoever runs the stages has a GPU elsewhere."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

_call: Callable[..., Any] = operator.call


def on_gpu(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a pure, picklable function that uses a GPU if it sees one."""
    return _call(function, *arguments)


def send_gpu_work_to(call: Callable[..., Any]) -> None:
    global _call
    _call = call
