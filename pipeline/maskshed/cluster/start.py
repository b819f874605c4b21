"""The one place that starts Ray, or joins one.

Left to its defaults, a local Ray listens on every interface and asks cloud metadata addresses where it runs.
The Ray started here listens on loopback alone, wants a token, and contacts nothing.
"""

import functools
import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

import psutil
import ray
from ray._private import auto_init_hook, ray_constants
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node
from ray._private.utils import get_num_cpus

from maskshed.cluster import janitor as janitor_script
from maskshed.cluster import room
from maskshed.errors import MaskshedError, UsageError
from maskshed.io.files import public

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this makes the node's address loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
SYSTEM_CONFIG = {
    # With no dashboard, nothing would read these.
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
}
WORKERS_A_CPU = 2
"""A work item waits in one worker while its task runs in another. Ray would end them whenever they idle."""
_REACH_S = 10

_lock = threading.Lock()
_users = 0
_open = ExitStack()
"""The Ray that was started or joined here, for as long as it has users."""


@contextmanager
def connect(cpus: int | None = None, address: str | None = None) -> Iterator[bool]:
    """Have a Ray for the length of the block. Yields whether it was started for this block.

    A Ray that this process already uses is taken as it is. `address`, or else `RAY_ADDRESS` (which a Ray job
    sets), is joined and left running. Otherwise a private Ray with `cpus` CPUs is started. Blocks may
    overlap, in any threads: the last to finish leaves the cluster, or ends the private Ray.
    """
    global _users
    address = address or os.environ.get("RAY_ADDRESS")
    started = False
    with _lock:
        _forbid_a_default_ray()
        if not ray.is_initialized():
            _open.close()  # The caller may have shut Ray down under its users.
            room.check_address_space()
            started = address in (None, "", "local")
            _open.enter_context(_in_own_thread(_embedded(cpus) if started else _joined(str(address))))
        _users += 1
    try:
        yield started
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _open.close()


@functools.cache
def _forbid_a_default_ray() -> None:
    """With no Ray running, a Ray call would start a default one. From now on it raises an error."""
    mock.patch.object(auto_init_hook, "enable_auto_connect", False).start()


@contextmanager
def _in_own_thread(block: AbstractContextManager[None]) -> Iterator[None]:
    """Linux kills Ray's processes when the thread that started them ends, and a caller's may end too soon.

    Away from the main thread, Ray also leaves the program's signal handlers alone.
    """
    entered, left, over = Future[None](), Future[None](), threading.Event()

    def hold() -> None:
        try:
            with block:
                entered.set_result(None)
                over.wait()
            left.set_result(None)
        except BaseException as error:
            (left if entered.done() else entered).set_exception(error)

    thread = threading.Thread(target=hold, name="maskshed-ray", daemon=True)
    thread.start()
    try:
        entered.result()
        yield
    finally:
        over.set()
        thread.join()
    left.result()


def _init(**options: Any) -> None:
    logging.getLogger("ray").setLevel(logging.ERROR)  # It warns of the thread before it heeds its argument.
    # Ray would answer SIGTERM with a stack trace of its own.
    with mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


@contextmanager
def _one_line(failure: str) -> Iterator[None]:
    try:
        yield
    except MaskshedError:
        raise
    except Exception as error:  # Ray raises bare ones too.
        raise MaskshedError(f"{failure}: {' '.join(str(error).split())}") from error


@contextmanager
def confined() -> Iterator[None]:
    """Any Ray node started within the block keeps to loopback.

    This takes some of Ray's private names. `mock.patch` fails loudly if one is gone.
    """
    with ExitStack() as stack:
        stack.callback(reset_auth_token_state)
        stack.enter_context(mock.patch.dict(os.environ, ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32)))
        # Ray read these when it was imported.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        reset_auth_token_state()
        stack.enter_context(mock.patch.object(Node, "start_api_server"))  # This is what probes for a cloud.
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise UsageError(
            f"{public(address)}: give the head's HOST:PORT, or auto, from a machine of the cluster; "
            "from elsewhere, use `ray job submit`"
        )
    try:
        with _one_line(f"cannot join the Ray cluster at {address}"):
            host, _, port = address.rpartition(":")
            if port.isdigit():  # Ray would go on trying for minutes.
                socket.create_connection((host.strip("[]"), int(port)), _REACH_S).close()
            _init(address=address)
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(cpus: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        with _one_line("cannot start Ray"):
            cpus = cpus or _usable_cpus()
            folder = tempfile.mkdtemp(prefix="ray", dir=room.temporary_folder())
            stack.enter_context(confined())
            janitor = stack.enter_context(_Janitor(folder))
            stack.callback(ray.shutdown)
            stack.callback(janitor.take_note)
            _init(
                address="local",
                num_cpus=cpus,
                object_store_memory=room.object_store_bytes(),
                resources={"TPU": 0},  # Counting TPUs asks a metadata address.
                include_dashboard=False,
                _temp_dir=folder,
                _system_config=SYSTEM_CONFIG | {"num_workers_soft_limit": WORKERS_A_CPU * cpus + 1},
            )
        janitor.take_note()
        yield


def _usable_cpus() -> int:
    """Ray heeds a container's quota, but not the cores that `taskset` or a batch scheduler allows."""
    quota = max(int(get_num_cpus(override_docker_cpu_warning=True)), 1)
    return min(quota, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else quota


class _Janitor(subprocess.Popen[str]):
    def __init__(self, folder: str) -> None:
        command = [sys.executable, "-P", janitor_script.__file__, folder]
        quiet = subprocess.DEVNULL
        super().__init__(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, text=True, start_new_session=True
        )
        self._folder = folder

    def take_note(self) -> None:
        """Of the children of this process that were started for the folder."""
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.pid != self.pid and any(self._folder in word for word in child.cmdline()):
                    print(child.pid, file=self.stdin, flush=True)
