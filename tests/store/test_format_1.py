"""A store that the first release wrote opens whole. See format_1/README.md."""

import shutil
from pathlib import Path

import pytest

import maskshed
from clips import moving_objects
from maskshed.errors import UsageError
from maskshed_stages.methods.fitted import Fast
from runs import contents

FILES = Path(__file__).with_name("format_1")
BOXES = [(17, 6, 38, 27), (58, 38, 79, 59)]


@pytest.fixture
def released(tmp_path):
    """A copy, with `store` and `videos` in it."""
    return shutil.copytree(FILES, tmp_path / "released")


def test_it_opens_whole(released):
    store = maskshed.open(released / "store")
    videos = store.videos(columns=["source", "status", "frames", "discovered", "objects", "masks"])
    assert [tuple(row.values()) for row in videos.to_pylist()] == [
        ("/videos/broken.mp4", "failed", 0, True, 0, 0),
        ("/videos/discovered.mp4", "done", 24, True, 1, 24),
        ("/videos/prompted.mp4", "done", 12, False, 2, 24),
    ]
    status = store.status()
    assert (status.frames, status.objects, status.masks) == (36, 3, 48)
    assert [(problem.video_id, problem.status) for problem in status.problems] == [("broken.mp4", "failed")]
    assert store.shots()["last_frame"].to_pylist() == [23, 11]
    assert store.tracks()["frames_visible"].to_pylist() == [24, 12, 12]
    assert store.prompts(columns=["frame", "object_id", "x0"]).to_pydict() == {
        "frame": [0, 0, 8],
        "object_id": [1, 2, 1],
        "x0": [17, 58, None],
    }
    for video_id, frames, pixels in ("discovered.mp4", 24, 26943), ("prompted.mp4", 12, 8729):
        assert sum(store.masks(video_id)["area"].to_pylist()) == pixels
        assert sum((store.labels(video_id, frame) > 0).sum() for frame in range(frames)) == pixels
    corrected = moving_objects(12, (96, 64), objects=2).truth[8] == 1
    assert ((store.labels("prompted.mp4", 8) == 1) == corrected).all()
    assert maskshed.export(store, released / "davis", "davis").frames == 36


def test_its_commands_find_their_videos_done(released, without_ray):
    before = contents(released / "store")
    maskshed.segment(released / "videos/prompted.mp4", released / "store", box=BOXES)
    maskshed.segment(released / "videos/discovered.mp4", released / "store", overwrite=True)
    assert contents(released / "store") == before


def test_it_takes_corrections_and_keeps_the_one_that_it_has(released, without_ray):
    video, store = released / "videos/prompted.mp4", released / "store"
    maskshed.segment(video, store, box="2:57,37,79,59", add=True)
    corrected = contents(store)
    maskshed.segment(video, store, box=BOXES)
    assert contents(store) == corrected
    prompts = maskshed.segment(video, store, box=[(16, 6, 38, 27), BOXES[1]], overwrite=True).prompts()
    assert prompts.select(["frame", "x0"]).to_pydict() == {"frame": [0, 0, 8], "x0": [16, 57, None]}


def test_the_method_says_whether_its_videos_are_done(released, without_ray, monkeypatch):
    video, store = released / "videos/prompted.mp4", released / "store"
    monkeypatch.setattr(Fast, "describe", lambda _: {"parameters": "newer", "revision": "abc"})
    monkeypatch.setattr(Fast, "continues", lambda *_: False)
    with pytest.raises(UsageError, match="parameters was"):
        maskshed.segment(video, store, box=BOXES)
    monkeypatch.setattr(Fast, "continues", lambda _, stored: stored.keys() <= {"parameters", "revision"})
    assert "newer" not in maskshed.segment(video, store, box=BOXES).video("prompted.mp4").settings
    for frame in 3, 4:
        maskshed.segment(video, store, point="1:5,60,not", at=frame, add=True)
    assert maskshed.open(store).prompts()["frame"].to_pylist() == [0, 0, 3, 4, 8]
