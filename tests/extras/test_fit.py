import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import maskshed
from clips import moving_objects, overlap
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.fitting.learner import Learner, Module
from maskshed.fitting.networks import from_onnx, input_planes, to_onnx, with_descriptor_cues
from maskshed.fitting.samples import Samples
from maskshed_stages.segmenter.cues import GROUPS
from maskshed_stages.segmenter.parameters import ROLES, Parameters, shipped


@pytest.mark.parametrize("kind", ["fast", "accurate"])
@pytest.mark.parametrize("role", ROLES)
def test_the_fitted_network_equals_the_one_that_runs(role, kind):
    weights, module = from_onnx(shipped(kind).graphs[role]), Module(role, kind)
    written = Parameters(dict.fromkeys(ROLES, to_onnx(role, kind, weights)), {})
    module.weights.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
    cues = np.random.default_rng(0).normal(0, 0.5, (input_planes(role, kind), 16, 24)).astype(np.float32)
    padding = 0 if role == "refine" else 16
    padded = torch.nn.functional.pad(torch.from_numpy(cues)[None], (0, padding, 0, padding))
    fitted = module(padded)[0, :, :16, :24].detach().numpy()
    for parameters in (shipped(kind), written):
        np.testing.assert_allclose(parameters.run(role, cues), fitted, rtol=1e-3, atol=1e-3)


def test_a_network_of_fast_gives_the_same_when_it_is_made_one_of_accurate():
    widened = to_onnx("seed", "accurate", with_descriptor_cues(from_onnx(shipped().graphs["seed"])))
    cues = (
        np.random.default_rng(0).normal(0, 0.5, (input_planes("seed", "accurate"), 16, 16)).astype(np.float32)
    )
    expected = shipped().run("seed", np.delete(cues, GROUPS["descriptors"], axis=0))
    found = Parameters(dict.fromkeys(ROLES, widened), {}).run("seed", cues)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_descent_learns_a_cue_that_gives_the_answer():
    torch.manual_seed(0)
    truth = np.random.default_rng(0).random((32, 1, 20, 20)) < 0.5
    learner = Learner("refine", "fast", None, 8, 1e6)
    learner.add(Samples.of(np.repeat(2.0 * truth - 1, input_planes("refine", "fast"), 1), truth.repeat(4, 1)))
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


def test_mistakes_are_refused_before_any_work(labelled):
    with pytest.raises(UsageError, match="only clip would be held out"):
        fit(labelled, "mine.zip", videos="videos/clip0.mp4")
    with pytest.raises(UsageError, match="folder that exists"):
        fit(labelled, "nowhere/mine.zip")
