"""A real cluster on this machine: a head with no CPUs, and two nodes that have one each."""

import json
import socket
from pathlib import Path

import pytest
import yaml

import maskshed
from clips import moving_objects
from runs import contents, launch, local_orders

ON_A_CLUSTER = """
import json, os, sys, tempfile, threading, time
from pathlib import Path
import psutil, ray
from ray.cluster_utils import Cluster
import maskshed
from maskshed.cluster.start import confined
from maskshed.errors import UsageError
from maskshed.run.job import Tuning

folder, seen = Path(sys.argv[1]), {}

def titles(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    return {" ".join(child.cmdline()).strip() for child in raylet.children()}

def remove_the_busy_node():
    while not list(folder.glob("store/_work/unfinished/*/*.forward")):
        time.sleep(0.02)
    seen["head"] = sorted(titles(cluster.head_node))
    busy = next(node for node in cluster.worker_nodes if "ray::carry_out" in titles(node))
    cluster.remove_node(busy, allow_graceful=False)
    seen["removed"] = True

with tempfile.TemporaryDirectory(dir="/tmp") as os.environ["RAY_TMPDIR"], confined():
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 400}
    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=0, resources={"TPU": 0}, include_dashboard=False, _system_config=quick)
        for _ in range(2):
            cluster.add_node(num_cpus=1, resources={"TPU": 0})
        options = {"prompts": folder / "prompts", "tuning": Tuning(chunk_frames=8, checkpoint_s=0.1)}
        os.chdir(folder)
        try:
            # This path leads elsewhere for the nodes, which started in another folder.
            maskshed.segment("/proc/self/cwd/clip.mp4", folder / "other", address=cluster.address, **options)
        except UsageError as error:
            seen["unseen"] = str(error)
        threading.Thread(target=remove_the_busy_node, daemon=True).start()
        os.environ["RAY_ADDRESS"] = cluster.address
        maskshed.segment(folder / "clip.mp4", folder / "store", **options)
        seen["left running"] = not ray.is_initialized() and cluster.remaining_processes_alive()
    finally:
        cluster.shutdown()
print(json.dumps(seen))
"""


def test_a_node_is_removed_in_mid_run_and_an_unseen_path_is_named(tmp_path):
    clip = moving_objects(200)
    video = clip.write(tmp_path / "clip.mp4", gop=30)
    prompts = clip.write_masks(tmp_path / "prompts/clip", [0]).parent
    output, errors = launch(tmp_path, code=ON_A_CLUSTER).communicate()
    assert output, errors
    seen = json.loads(output.splitlines()[-1])
    assert "cannot see /proc/self/cwd/clip.mp4" in seen["unseen"]
    assert seen["removed"] and seen["left running"]
    assert not {"ray::carry_out", "ray::FilterActor", "ray::FilterActor.step"} & set(seen["head"])
    with local_orders():
        maskshed.segment(video, tmp_path / "local", prompts=prompts)
    assert contents(tmp_path / "store") == contents(tmp_path / "local")


def test_cluster_yaml_is_valid_and_safe(monkeypatch):
    from ray.autoscaler._private.util import prepare_config, validate_config

    for name in "connect", "connect_ex":
        monkeypatch.setattr(socket.socket, name, lambda *_: pytest.fail("validation went online"))
    root = Path(__file__).parents[2]
    config = prepare_config(yaml.safe_load((root / "cluster.yaml").read_text()))
    validate_config(config)
    head, worker = (config["available_node_types"][name] for name in ("head", "worker"))
    assert config["auth_mode"] == "token"
    assert head["resources"]["CPU"] == 0 and "InstanceMarketOptions" not in head["node_config"]
    assert head["node_config"]["SecurityGroupIds"] and worker["node_config"]["SecurityGroupIds"]
    assert worker["min_workers"] == 0 < worker["max_workers"]
    commands = " ".join(" ".join(value) for name, value in config.items() if name.endswith("_commands"))
    assert "0.0.0.0" not in commands and "ray-wheels" not in commands
    assert all((root / path).exists() for path in config["file_mounts"].values())
