import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import maskshed
from clips import moving_objects
from maskshed.api.preview import preview
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.prompts.prompt_set import direct_prompts
from maskshed.video.opening import index_video
from maskshed_stages.core.method import build_method
from maskshed_stages.core.rle import paint

CLIP = moving_objects(frames=16)


@pytest.fixture
def video(tmp_path):
    return CLIP.write(tmp_path / "a.mp4")


def run(*arguments):
    return CliRunner().invoke(build_app(), ["preview", *map(str, arguments)], catch_exceptions=False).stdout


def test_it_shows_the_mask_that_a_run_stores(video, tmp_path, without_ray):
    store = maskshed.segment(video, tmp_path / "store", point=CLIP.centre(0))
    shown = preview(index_video(video), 0, direct_prompts(None, [], [CLIP.centre(0)]), build_method())
    paint(labels := np.zeros((120, 160), int), shown.patches[1], 1)
    assert labels.any()
    assert np.array_equal(labels, store.labels("a.mp4", 0))


def test_it_draws_a_grid_and_tints_the_object(video, tmp_path):
    box = ",".join(map(str, CLIP.box(15)))
    assert "frame 15 of 16, at 0.60s, 160 x 120" in run(
        video, "--at", "0.6s", "-o", tmp_path / "new/grid.png"
    )
    assert "object 1: " in run(
        video, "--at", 15, "--box", box, "--point", "3,3,not", "-o", tmp_path / "box.png"
    )
    grid, tinted = (np.array(Image.open(tmp_path / name), int) for name in ("new/grid.png", "box.png"))
    assert grid.shape == (480, 640, 3)
    assert grid[:, 4 * 20].mean() > grid[:, 4 * 20 + 3].mean() + 40
    assert (grid != tinted).any(axis=2)[::4, ::4][CLIP.truth[15] == 1].mean() > 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--at", "16"], "frame 16 is past the last frame, 15"),
        (["--point", "200,5"], "outside the 160 x 120 frame"),
        (["--method", "best"], "there is no method 'best'"),
        (["-o", "a.mp4"], r"name a \.png"),
        (["-o", "a.mp4/look.png"], r"look\.png: "),
    ],
)
def test_mistakes_get_one_line(video, monkeypatch, arguments, message):
    monkeypatch.chdir(video.parent)
    with pytest.raises(UsageError, match=message):
        run(video, "-o", "look.png", *arguments)
