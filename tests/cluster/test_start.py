import socket
import subprocess
import sys

import pytest

from runs import launch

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
