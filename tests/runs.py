"""Ways to run `segment` in tests, and to compare what it stored."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from unittest import mock

import numpy as np
import psutil

import maskshed
from clips import moving_objects
from maskshed.run.in_process import InProcessExecutor

SIZE = 96, 64


@contextmanager
def local_orders():
    """`segment` does all its work in this process, and reports progress after each step.

    No process dies here, so waiting for the disk would only take time.
    """

    def executors(job, schedule, store, *_):
        return [InProcessExecutor(store, tick_s=0)]

    with mock.patch("maskshed.api.segmenting._executors", executors), mock.patch("os.fsync"):
        yield


def edited(lengths, size=SIZE):
    """Shots of these lengths, each with another scene, as one clip."""
    shots = [moving_objects(length, size, seed=10 * number) for number, length in enumerate(lengths)]
    for number, shot in enumerate(shots):
        shot.frames[:] = np.roll(shot.frames, number, axis=-1) // (1 + number % 2)
    return type(shots[0])(
        *(np.concatenate([getattr(s, name) for s in shots]) for name in ("frames", "truth"))
    )


def contents(store):
    """The rows that no way of running may change."""
    store = maskshed.open(store)
    masks = store.sql("select * from masks order by video_id, frame, object_id").to_pylist()
    return masks, store.sql("select * from shots order by video_id, shot").to_pylist()


def launch(*arguments, code=None, **options):
    """Start `maskshed ARGUMENTS`, or Python `code`, as the leader of a process group of its own."""
    command = [sys.executable, *(("-c", code) if code else ("-m", "maskshed")), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, **pipes, text=True, start_new_session=True, **options)


def descendants(pid=None, title=""):
    """The living processes below this one whose title starts so."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(title) and is_alive(process):
                found.append(process)
    return found


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
