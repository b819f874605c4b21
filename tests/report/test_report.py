import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import maskshed
from clips import moving_objects, numbered_frames, write_frames, write_video
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.report import write_report
from maskshed.report.media import page_name
from stores import squares, write_store


def test_overlays_go_to_the_least_confident_and_those_asked_for(tmp_path):
    source = str(write_video(tmp_path / "a.mp4", numbered_frames(4, (64, 48))))
    for name, confidence in (("sure", 0.9), ("asked", 0.8), ("<weak>", 0.2)):
        write_store(
            tmp_path / "store", {name: squares()}, source=source, confidence=lambda *_, c=confidence: c
        )
    write_store(tmp_path / "store", {"empty": 0 * squares(), "bad": "broken"}, source=source, discovered=True)
    for _ in range(2):
        command = f"report {tmp_path}/store -o {tmp_path}/out --overlays 1 --video asked"
        assert "Videos: 5. With an overlay: 2." in CliRunner().invoke(build_app(), command).stdout
    pages = tmp_path / "out/videos"
    assert {path.stem for path in pages.glob("*.mp4")} == {page_name("asked"), page_name("<weak>")}
    assert (len(list(pages.glob("*.html"))), len(list(pages.glob("*.jpg")))) == (5, 4)
    assert not any("<weak>" in path.read_text() for path in tmp_path.rglob("*.html"))


def test_a_missing_source_is_named_on_its_page(tmp_path):
    report = write_report(write_store(tmp_path / "store", {"a": squares()}), tmp_path / "out")
    assert "/videos/a: no such file" in (report.index.parent / f"videos/{page_name('a')}.html").read_text()


def test_an_empty_store_and_a_folder_in_use(tmp_path):
    store = write_store(tmp_path / "store", {})
    assert write_report(store, tmp_path / "out").videos == 0
    with pytest.raises(UsageError, match="already holds"):
        write_report(store, tmp_path)


def test_the_command_on_a_page_corrects_that_video(tmp_path, without_ray):
    clip = moving_objects(6)
    clip.write(tmp_path / "videos/day one/<b>\"x'&.mp4")
    store = maskshed.segment(tmp_path / "videos", tmp_path / "store", box=clip.box(0), method="region-crf")
    write_report(store, tmp_path / "out", overlays=0)
    (page,) = (tmp_path / "out/videos").glob("*.html")
    command = json.loads(re.search(r'application/json">(.*?)</script>', page.read_text(), re.S)[1])["command"]
    box = ",".join(map(str, clip.box(4)))
    result = CliRunner().invoke(build_app(), f"{command.removeprefix('maskshed ')} --at 4 --box 1:{box}")
    assert result.exit_code == 0
    assert store.masks(where="prompted")["frame"].to_pylist() == [0, 4]
    assert store.videos()["video_id"].to_pylist() == ["day one/<b>\"x'&.mp4"]


@pytest.mark.parametrize("size", [(2, 2), (1, 300), (300, 1), (2, 3000), (3000, 2), (16_384, 2), (3, 16_384)])
def test_very_thin_clips_get_a_picture_and_an_overlay(tmp_path, size):
    labels = np.ones((2, *size[::-1]), np.uint8)
    source = write_frames(tmp_path / "a", np.stack([labels] * 3, axis=3))
    report = write_report(
        write_store(tmp_path / "store", {"a": labels}, source=str(source)), tmp_path / "out"
    )
    assert report.overlays == len(list(tmp_path.glob("out/videos/*.jpg"))) == 1
