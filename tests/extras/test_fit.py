import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import maskshed
from clips import moving_objects, overlap, save_mask, write_frames
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.fitting.learner import Learner
from maskshed.fitting.networks import load, new_network, to_onnx
from maskshed.fitting.samples import Sample
from maskshed_stages.segmenter.layout import cue_names, layout, plane_count
from maskshed_stages.segmenter.parameters import ROLES, Parameters, shipped

VERSION_1 = Path(__file__).parents[1] / "stages/segmenter/version_1.zip"


def loaded(parameters, role, cues):
    load(network := new_network(cues), cues, parameters.graphs[role], parameters.cues[role])
    return network


def some_cues(cues):
    return np.random.default_rng(0).normal(0, 0.5, (plane_count(cues), 16, 24)).astype(np.float32)


@pytest.mark.parametrize("role", ROLES)
def test_the_fitted_network_equals_the_one_that_runs(role):
    network, cues = loaded(shipped(), role, names := shipped().cues[role]), some_cues(names)
    graph = to_onnx(network, names)
    assert sys.prefix.encode() not in graph
    fitted = network(torch.from_numpy(cues)[None])[0].detach().numpy()
    for parameters in (shipped(), replace(shipped(), graphs=dict.fromkeys(ROLES, graph))):
        np.testing.assert_allclose(parameters.run(role, cues), fitted, rtol=1e-3, atol=1e-3)


def test_a_network_of_version_1_gives_the_same_masks_when_it_gets_further_cues():
    first, cues = Parameters.read(VERSION_1), some_cues(names := cue_names("seed", "accurate"))
    expected = first.run("seed", np.concatenate([cues[layout(names)[name]] for name in first.cues["seed"]]))
    found = loaded(first, "seed", names)(torch.from_numpy(cues)[None])[0].detach().numpy()
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-3, atol=1e-3)


def test_descent_learns_a_cue_that_gives_the_answer():
    torch.manual_seed(0)
    truths = np.random.default_rng(0).random((32, 1, 20, 20)) < 0.5
    learner = Learner(new_network(["tiles"]), ("tiles",), 3, 1e6, seed=0)
    learner.add(Sample.of(np.repeat(2.0 * truth - 1, 12, 0), truth.repeat(4, 0)) for truth in truths)
    first, _, last = (learner.descend(steps, 5e-3) for steps in (2, 80, 5))
    assert last < first / 4


@pytest.fixture
def labelled(tmp_path):
    (tmp_path / "videos").mkdir()
    for seed in range(3):
        clip = moving_objects(frames=8, objects=1 + seed % 2, seed=seed)
        clip.write(tmp_path / "videos" / f"clip{seed}.mp4")
        clip.write_masks(tmp_path / "truth" / f"clip{seed}")
    return tmp_path


def fit(folder, name, *options, videos="videos"):
    arguments = ["fit", folder / videos, "--truth", folder / "truth", "-o", folder / name, *options]
    small = ["--rounds", "2", "--scenes", "2", "--steps", "3", "--batch", "4", "--memory-gb", "0.05"]
    return CliRunner().invoke(build_app(), [*map(str, arguments), *small], catch_exceptions=False)


def test_a_seeded_fit_repeats_holds_clips_out_and_can_be_used(labelled, shared_ray):
    printed = fit(labelled, "mine.zip").stdout
    fit(labelled, "again.zip")
    assert (labelled / "mine.zip").read_bytes() == (labelled / "again.zip").read_bytes()
    mine = Parameters.read(labelled / "mine.zip")
    assert mine.about["fitted_on"] == ["clip1", "clip2"]
    assert mine.digest != shipped().digest
    name, fitted, before = printed.splitlines()[-2].split()
    assert name == "clip0"
    assert min(float(fitted), float(before)) > 80

    clip, video = moving_objects(frames=8), labelled / "videos" / "clip0.mp4"
    store = maskshed.segment(video, labelled / "store", mask=clip.truth[0], parameters=labelled / "mine.zip")
    assert mine.digest in store.sql("SELECT settings FROM videos")["settings"][0].as_py()
    assert overlap(store.labels("clip0.mp4", 7) == 1, clip.truth[7] == 1) > 0.8


def test_accurate_is_fitted_from_the_parameters_of_fast_and_each_method_takes_only_its_own(
    labelled, shared_ray
):
    (first := labelled / "fast.zip").write_bytes(shipped().to_bytes())
    printed = fit(labelled, "mine.zip", "--method", "accurate", "--parameters", first).stdout
    name, fitted = printed.splitlines()[-2].split()
    assert name == "clip0" and float(fitted) > 80
    assert Parameters.read(labelled / "mine.zip").about["started_from"] == shipped().digest
    with pytest.raises(UsageError, match="parameters of accurate; give those of `fit --method fast`"):
        maskshed.Tracker("fast", {"parameters": labelled / "mine.zip"})
    with pytest.raises(UsageError, match="parameters of fast; give those of `fit --method accurate`"):
        maskshed.Tracker("keyframe", {"parameters": first})
    with pytest.raises(UsageError, match="add --method accurate"):
        fit(labelled, "other.zip", "--parameters", labelled / "mine.zip")


def test_a_fit_from_version_1_draws_on_stills_and_on_foreground_masks(labelled, shared_ray):
    clip = moving_objects(frames=12, objects=2, seed=7)
    clip.write(labelled / "videos/lobby.mp4")
    for number, truth in enumerate(clip.truth):
        save_mask(labelled / f"foreground/lobby/{number:05d}.png", truth > 0)
    write_frames(labelled / "stills/images", clip.frames[:2])
    save_mask(labelled / "stills/masks/00001.png", clip.truth[1])
    more = "--foreground", labelled / "foreground", "--stills", labelled / "stills", "--parameters", VERSION_1
    fit(labelled, "mine.zip", *more, "--hold-out", "none")
    mine = Parameters.read(labelled / "mine.zip")
    assert (mine.about["fitted_on"], mine.about["stills"]) == (["clip0", "clip1", "clip2", "lobby"], 1)
    assert mine.cues == shipped().cues


def test_mistakes_are_refused_before_any_work(labelled):
    with pytest.raises(UsageError, match="only clip would be held out"):
        fit(labelled, "mine.zip", videos="videos/clip0.mp4")
    with pytest.raises(UsageError, match="given as input"):
        fit(labelled, "videos/clip1.mp4")
    with pytest.raises(UsageError, match="folder that exists"):
        fit(labelled, "nowhere/mine.zip")
