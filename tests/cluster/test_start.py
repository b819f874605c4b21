import os
import shutil
import socket
import subprocess
import sys

import pytest

from clips import moving_objects, save_mask
from maskshed.cluster import room
from maskshed.cluster.start import ENVIRONMENT
from maskshed.errors import MaskshedError
from runs import SIZE, contents, launch

STARTS_TWICE = """
import os, psutil, ray
from maskshed.cluster.start import connect
before = dict(os.environ)
for _ in range(2):
    with connect(1) as started:
        assert started and ray.get(ray.remote(lambda: 7).remote()) == 7
        assert os.environ["RAY_AUTH_MODE"] == "token"
        processes = psutil.Process().children(recursive=True)
        folder = ray._private.worker._global_node.temp_dir
        assert not any("dashboard.py" in " ".join(process.cmdline()) for process in processes)
    assert not any(p.is_running() and p.status() != "zombie" for p in psutil.wait_procs(processes, 1)[1])
    assert not os.path.exists(folder) and not ray.is_initialized()
    assert {name for name in os.environ if "RAY_AUTH" in name} <= set(before)
"""


def test_a_private_ray_has_no_cloud_probe_and_leaves_nothing():
    done = subprocess.run([sys.executable, "-c", STARTS_TWICE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("scheme", "cause"), [("", "refused"), ("ray://", "ray job submit")])
def test_an_address_that_cannot_be_joined_gets_one_line(tmp_path, scheme, cause):
    (tmp_path / "a.mp4").touch()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"{scheme}127.0.0.1:{deaf.getsockname()[1]}"
        run = launch("segment", tmp_path / "a.mp4", "-o", tmp_path / "store", "--address", address)
        errors = run.communicate()[1]
    assert run.returncode and cause in errors and errors.count("\n") == 1


# Whatever maskshed does, this process cannot start a default Ray: its environment keeps any node to loopback,
# the step that probes for a cloud is gone for good, and `ray.init` refuses all but maskshed's own call.
GUARDED = """
import ray
from ray._private.node import Node
Node.start_api_server = lambda *_, **__: None
init, refused = ray.init, []

def guarded_init(**options):
    if options.get("address") != "local" or options.get("resources") != {"TPU": 0}:
        refused.append(options)
        raise RuntimeError("a default Ray was asked for")
    return init(**options)

ray.init = guarded_init
"""
OVERLAPPING = """
import sys, threading
from contextlib import suppress
import maskshed

first_is_in, second_is_in = threading.Event(), threading.Event()

def segment(store, on_progress):
    options = {"mask": f"{sys.argv[1]}/mask.png", "method": "region-crf", "on_progress": on_progress}
    maskshed.segment(f"{sys.argv[1]}/clips", f"{sys.argv[1]}/{store}", cpus=1, **options)

# The thread that started Ray ends while the other call is still at work.
first = threading.Thread(target=segment, args=("first", lambda _: (first_is_in.set(), second_is_in.wait(60))))
first.start()
first_is_in.wait(60)
segment("second", lambda _: (second_is_in.set(), first.join()))
assert not ray.is_initialized()
with suppress(Exception):
    ray.put(0)
assert not refused and not ray.is_initialized()
"""


def test_overlapping_calls_share_one_ray_and_none_starts_a_default_one(tmp_path):
    clip = moving_objects(4, SIZE)
    clip.write(tmp_path / "clips/a.mp4"), clip.write(tmp_path / "clips/b.mp4")
    save_mask(tmp_path / "mask.png", clip.truth[0])
    environment = os.environ | {name: value for name, value in ENVIRONMENT.items() if "AUTH" not in name}
    run = launch(tmp_path, code=GUARDED + OVERLAPPING, env=environment)
    errors = run.communicate()[1]
    assert run.returncode == 0 and "Traceback" not in errors, errors
    assert len(contents(tmp_path / "first")[0]) == 8
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


ANOTHER_PYTHON = """
import sys, tempfile, os, ray
from ray.cluster_utils import Cluster
from maskshed.cluster.start import confined, connect
from maskshed.errors import MaskshedError

with tempfile.TemporaryDirectory(dir="/tmp") as os.environ["RAY_TMPDIR"], confined():
    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=0, resources={"TPU": 0}, include_dashboard=False)
        ray._private.utils.compute_version_info = lambda: (ray.__version__, "3.99.0")
        with connect(address=cluster.address):
            pass
    except MaskshedError as error:
        print(error)
    finally:
        cluster.shutdown()
"""


def test_a_cluster_with_another_python_gets_one_line():
    output, errors = launch(code=ANOTHER_PYTHON).communicate()
    assert output.startswith("cannot join") and "Python: 3.99.0" in output and not errors, errors
    assert output.count("\n") == 1


CAPPED = """
import resource, maskshed.cli
resource.setrlimit(resource.RLIMIT_AS, (%d, resource.RLIM_INFINITY))
maskshed.cli.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_too_little_address_space_gets_one_line_and_the_amount_that_it_names_will_do(tmp_path):
    clip = moving_objects(4, SIZE)
    mask = save_mask(tmp_path / "mask.png", clip.truth[0])
    videos = [clip.write(tmp_path / name) for name in ("a.mp4", "b.mp4")]
    arguments = "segment", *videos, "--mask", mask, "-o", tmp_path / "store", "--cpus", 1
    run = launch(*arguments, code=CAPPED % (3 * 10**9))
    errors = run.communicate()[1]
    assert run.returncode == 1 and "allow 6 GB" in errors and errors.count("\n") == 1
    run = launch(*arguments, code=CAPPED % (6 * 10**9))
    errors = run.communicate()[1]
    assert run.returncode == 0, errors


def test_a_full_temporary_folder_is_named(monkeypatch):
    nearly_full = shutil.disk_usage(".")._replace(free=9000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(MaskshedError, match=r"temporary folder .* make room"):
        room.temporary_folder()


@pytest.mark.parametrize(("platform", "kept"), [("win32", True), ("linux", False)])
def test_a_long_temporary_path_is_kept_where_ray_has_no_socket_files(tmp_path, monkeypatch, platform, kept):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setattr(sys, "platform", platform)
    assert room.temporary_folder() == (str(tmp_path) if kept else "/tmp")
