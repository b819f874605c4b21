"""The one place that starts Ray, or joins one.

Left to its defaults, a local Ray listens on every interface and asks cloud metadata addresses where it runs.
The Ray started here listens on loopback alone, wants a token, and contacts nothing.
"""

import logging
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import psutil
import ray
from ray._private import ray_constants
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node

from maskshed.errors import MaskshedError

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this makes the node's address loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
LONGEST_TEMPORARY_FOLDER = 25
"""Ray puts its sockets some 80 bytes below this folder, and a socket's path holds 107."""


@contextmanager
def connect(cpus: int | None = None, address: str | None = None) -> Iterator[bool]:
    """Have a Ray for the length of the block. Yields whether it was started here.

    A Ray that this process already uses is taken as it is. `address`, or else `RAY_ADDRESS` (which a Ray job
    sets), is joined and left running. Otherwise a private Ray with `cpus` CPUs is started, and then ended.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    if ray.is_initialized():
        yield False
    elif address and address != "local":
        with _joined(address):
            yield False
    else:
        with _embedded(cpus):
            yield True


@contextmanager
def confined() -> Iterator[None]:
    """Any Ray node started within the block keeps to loopback.

    The private names that this needs are all here, and `mock.patch` fails loudly if one is gone.
    """
    with ExitStack() as stack:
        stack.callback(reset_auth_token_state)
        stack.enter_context(mock.patch.dict(os.environ, ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32)))
        # Ray read these when it was imported.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        reset_auth_token_state()
        # The API server is what probes for a cloud. The two monitors would only cost time.
        for process in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(mock.patch.object(Node, process, lambda *_, **__: None))
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise MaskshedError(f"cannot join the Ray cluster at {address}: {error}".splitlines()[0]) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(cpus: int | None) -> Iterator[None]:
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="ray", dir=parent if len(parent) <= LONGEST_TEMPORARY_FOLDER else "/tmp")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.enter_context(confined())
        stack.callback(_shut_down, folder)
        ray.init(
            address="local",
            num_cpus=cpus,
            resources={"TPU": 0},  # Counting TPUs asks a metadata address.
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=folder,
        )
        yield


def _shut_down(folder: str) -> None:
    """End the processes that were started for `folder`, and their workers, which Ray lets linger."""
    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in argument for argument in child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    # There is nothing to save, and a graceful end takes over a second.
    kill_all = Node.kill_all_processes
    with mock.patch.object(Node, "kill_all_processes", lambda node, **_: kill_all(node, check_alive=False)):
        ray.shutdown()
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
