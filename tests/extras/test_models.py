"""`accurate` and `keyframe` with their real weights. They also take the tests of every method's contract."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from skimage import data

import maskshed
from clips import moving_objects, overlap
from maskshed.run.job import Tuning
from maskshed.run.threads import limited_threads
from maskshed_stages.core.method import build_method
from maskshed_stages.models import sam
from maskshed_stages.models.mobilenet import feature_maps
from maskshed_stages.models.weights import FILES
from runs import contents, launch, local_orders

CLIP = moving_objects(frames=20, size=(240, 160))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return CLIP.write(tmp_path_factory.mktemp("videos") / "clip.mp4")


@pytest.fixture
def asked():
    """SAM's queries in this process."""
    with mock.patch.object(sam, "ask", wraps=sam.ask) as ask:
        yield ask


def overlaps(store, object_id=1):
    return [
        overlap(store.labels("clip.mp4", t) == object_id, truth == 1) for t, truth in enumerate(CLIP.truth)
    ]


def test_our_graph_of_mobilenet_responds_to_a_cat_and_not_to_a_wall():
    image = np.full((320, 900, 3), 150, np.uint8)
    image[10:310, :451] = data.chelsea()
    *maps, norms = feature_maps(build_method("accurate").backbone, image)
    assert [planes.shape for planes in maps] == [(24, 80, 225), (40, 40, 113), (192, 20, 57), (160, 10, 29)]
    assert norms[0, 2:8, 2:12].mean() > 3 * norms[0, 2:8, 19:27].mean()


@pytest.mark.parametrize("method", ["accurate", "keyframe"])
def test_a_click_in_the_middle_gives_the_same_good_masks_on_ray_and_in_chunks(
    method, video, tmp_path, shared_ray
):
    options = {"method": method, "point": CLIP.centre(9), "at": 9}
    store = maskshed.segment(
        video, tmp_path / "ray", tuning=Tuning(chunk_frames=4, checkpoint_s=0), **options
    )
    assert min(overlaps(store)) > 0.9
    assert store.sql("select frame from masks where prompted")["frame"].to_pylist() == [9]
    with local_orders():
        maskshed.segment(video, tmp_path / "here", **options)
    assert contents(tmp_path / "ray") == contents(tmp_path / "here")


@pytest.mark.parametrize("method", ["accurate", "keyframe"])
def test_with_no_prompt_the_object_is_found_and_followed_back(method, video, tmp_path, without_ray):
    store = maskshed.segment(video, tmp_path, method=method)
    assert store.sql("select distinct object_id from masks")["object_id"].to_pylist() == [1]
    assert min(overlaps(store)) > 0.85


def test_sam_keeps_to_the_budget_and_the_backward_pass_does_not_ask_again(
    video, tmp_path, asked, without_ray
):
    store = maskshed.segment(video, tmp_path, method="keyframe", settings={"budget": 0.2}, mask=CLIP.truth[0])
    assert 2 <= asked.call_count <= 2 + 0.2 * 20
    assert min(overlaps(store)) > 0.9
    settings = json.loads(store.sql("select settings from videos")["settings"][0].as_py())
    assert settings["budget"] == 0.2 and len(settings["revision"]) == 40 and settings["basis"]
    method = build_method("keyframe", {"budget": 0.2})
    first_release = {"budget": 0.2, "model": settings["model"], "parameters": "fe133d6fc01bf841"}
    assert method.continues(settings) and method.continues(first_release)
    assert not any(method.continues(settings | {name: "other"}) for name in settings)


def test_a_run_in_the_process_holds_pytorch_to_one_thread_and_then_lets_go(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)

    def in_a_new_thread(function):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function).result()

    def caller():
        with limited_threads():
            assert (torch.get_num_threads(), in_a_new_thread(torch.get_num_threads)) == (3, 1)
        assert (torch.get_num_threads(), in_a_new_thread(torch.get_num_threads)) == (3, 3)

    in_a_new_thread(caller)


def test_weights_come_from_a_folder_and_an_unreachable_hub_says_how_to_make_one(video, tmp_path):
    cached = build_method("accurate").backbone.fetch()
    (own := tmp_path / "models" / "mobilenetv3_large_100.ra_in1k").mkdir(parents=True)
    for name in FILES:
        shutil.copy(cached / name, own)
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    command = (
        "preview",
        video,
        "--box",
        ",".join(map(str, CLIP.box(0))),
        "--method",
        "accurate",
        "-o",
        "a.png",
    )
    errors = (refused := launch(*command, env=offline, cwd=tmp_path)).communicate()[1]
    assert refused.returncode == 2 and "hf download" in errors and "--weights" in errors
    output, errors = launch(*command, "--weights", "models", env=offline, cwd=tmp_path).communicate()
    assert "object 1" in output, errors
