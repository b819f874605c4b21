"""A store that the first release wrote opens whole. See format_1/README.md."""

import shutil
from pathlib import Path

import pytest

import maskshed
from clips import moving_objects

FILES = Path(__file__).with_name("format_1")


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
