import json

import pytest
from typer.testing import CliRunner

import maskshed
from maskshed.cli import build_app
from maskshed.errors import UsageError
from stores import squares, write_store


def write_truth(path, frames=(range(4), range(4)), ids=(1, 2), ending="1,-1,-1,-1"):
    """The boxes of `squares`."""
    lines = [f"{frame + 1},{ids[0]},{2 + 2 * frame},4,10,10,{ending}" for frame in frames[0]]
    lines += [f"{frame + 1},{ids[1]},20,30,20,10,{ending}" for frame in frames[1]]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize(
    ("video_id", "name"), [("a.mp4", "a.gt.txt"), ("a.mp4", "a.txt"), ("a/img1", "a/gt/gt.txt")]
)
def test_truth_is_found_by_its_name_as_a_file_or_in_a_folder(tmp_path, video_id, name):
    store = write_store(tmp_path / "store", {video_id: squares(), "b.mp4": squares()})
    for truth in write_truth(tmp_path / "truth" / name), tmp_path / "truth":
        result = maskshed.evaluate(store, truth)
        assert (result.hota, result.idf1, result.ghosts) == pytest.approx((100, 100, 0))
        assert result.unscored == {"b.mp4": "it has no true tracks"}
    with pytest.raises(UsageError, match="name it for one of the store's videos"):
        maskshed.evaluate(store, write_truth(tmp_path / "gt.txt"))


def test_ghosts_are_counted_only_where_the_ids_are_the_truths(tmp_path):
    store, frames = write_store(tmp_path / "store", {"a.mp4": squares()}), (range(4), range(2))
    arguments = ["evaluate", str(store), "--truth", str(write_truth(tmp_path / "gt.txt", frames))]
    result = json.loads(CliRunner().invoke(build_app(), [*arguments, "--json"]).stdout)
    assert (result["ghosts"], result["detection_accuracy"], result["idf1"]) == pytest.approx(
        (25, 75, 600 / 7)
    )
    assert CliRunner().invoke(build_app(), arguments).stdout.split()[-2:] == ["25.0", "%"]
    swapped = maskshed.evaluate(store, write_truth(tmp_path / "gt.txt", frames, ids=(2, 1)))
    assert (swapped.ghosts, swapped.hota) == (None, result["hota"])


def test_a_failed_video_scores_as_empty(tmp_path):
    store = write_store(tmp_path / "store", {"a.mp4": "broken"})
    (clip,) = maskshed.evaluate(store, write_truth(tmp_path / "gt.txt")).clips
    assert (clip.hota, clip.idf1, clip.missing_frames) == (0, 0, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1,2,4,10", "row 1 is not frame,id"),
        ("1,1,2,4,10,10\n0,1,2,4,10,10", "row 2 needs a frame from 1"),
        ("1,-1,2,4,10,10,0.9", "detections are no truth"),
        ("1,1,2,4,10,10\n1,1,2,4,10,10", "a second box"),
        ("", "no true box"),
    ],
)
def test_wrong_truth_is_refused_by_row(tmp_path, text, message):
    (tmp_path / "gt.txt").write_text(text)
    with pytest.raises(UsageError, match=message):
        maskshed.evaluate(write_store(tmp_path / "store", {"a.mp4": squares()}), tmp_path / "gt.txt")
