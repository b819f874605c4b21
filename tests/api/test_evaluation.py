import json

import numpy as np
import pytest
from typer.testing import CliRunner

import maskshed
from clips import save_mask
from maskshed.cli import build_app
from maskshed.errors import UsageError, VideoError
from maskshed_stages.core.metrics import boundary_f, jaccard
from stores import squares, write_store


def score(tmp_path, found, truth, **options):
    for frame, labels in enumerate(truth):
        save_mask(tmp_path / f"truth/a/{frame:05d}.png", labels)
    return maskshed.evaluate(write_store(tmp_path / "store", {"a.mp4": found}, **options), tmp_path / "truth")


def test_known_overlaps_and_confidence(tmp_path):
    found, truth = squares(6), squares(6)
    found[0] = found[5] = np.flip(truth[0])
    found[2, 30:40, 30:40] = 0
    result = score(
        tmp_path, found, truth, confidence=lambda frame, id_: 0.6 if (frame, id_) == (2, 2) else 0.9
    )
    (clip,) = result.clips
    assert [each.j for each in clip.objects] == [100, 87.5]
    assert (clip.frames, clip.matching, result.j) == (4, "id", 93.75)
    assert 90 < result.f < 100
    assert result.pixel_error == pytest.approx(100 * 100 / (4 * 48 * 64))
    assert result.confidence_correlation == pytest.approx(1)


def test_scores_within_boxes_equal_those_of_whole_frames(tmp_path):
    """Small boxes that overlap, touch, lie just within reach or lie apart, some on the frame's edge."""
    random = np.random.default_rng(0)
    found, truth = np.zeros((2, 150, 200, 300), np.uint8)
    for frame in range(150):
        corner = random.choice([0, 100, 188]), random.choice([0, 100, 288])
        for labels in found, truth:
            (y, x), (height, width) = corner + random.integers(10, size=2), random.integers(1, 6, size=2)
            labels[frame, y : y + height, x : x + width] = 1
    pairs = list(zip(found[1:-1] > 0, truth[1:-1] > 0, strict=True))
    result = score(tmp_path, found, truth)
    for figure, metric in (result.j, jaccard), (result.f, boundary_f):
        assert 0 < figure == pytest.approx(100 * np.mean([metric(*pair) for pair in pairs]))


def test_prompted_frames_are_not_scored(tmp_path):
    assert score(tmp_path, squares(6), squares(6), cuts=[3]).clips[0].frames == 3


def test_missing_frames_score_as_empty(tmp_path):
    (clip,) = score(tmp_path, squares(3), squares(6)).clips
    assert (clip.j, clip.f, clip.missing_frames) == (50, 50, 2)


def test_swapped_ids_are_wrong_when_prompted_and_matched_when_discovered(tmp_path):
    swapped = np.array([0, 2, 1], np.uint8)[squares(5)]
    assert score(tmp_path / "1", swapped, squares(5)).j == 0
    swapped[:, 44:, 60:] = 7
    (clip,) = score(tmp_path / "2", swapped, squares(5), discovered=True).clips
    assert (clip.j_and_f, clip.matching, clip.found_objects) == (100, "best", 3)


def test_one_found_object_serves_one_true_object(tmp_path):
    assert score(tmp_path, (squares(5) == 2).astype(np.uint8), squares(5), discovered=True).j == 50


def test_found_objects_are_merged_against_a_single_true_one(tmp_path):
    (clip,) = score(tmp_path, squares(5), squares(5) > 0, discovered=True).clips
    assert (clip.j_and_f, clip.matching, clip.pixel_error) == (100, "merged", 0)


def test_void_is_background_after_a_prompt_and_left_out_without_one(tmp_path):
    """As in DAVIS's reference scorer."""
    truth = squares(5)
    truth[:, 30:40, 35:50] = 255
    prompted = score(tmp_path / "1", squares(5), truth)
    assert (prompted.j, prompted.pixel_error, prompted.foreground_f) == (87.5, 0, 100)
    assert prompted.f < 100
    assert score(tmp_path / "2", squares(5), truth, discovered=True).j_and_f == 100


def test_the_foreground_pools_its_pixels_over_every_frame(tmp_path):
    found, truth = squares(4), (squares(4) > 0).astype(np.uint8)
    truth[:, 0] = 255
    truth[3][truth[3] == 1] = 0  # Nothing but void is left on it.
    found[0][found[0] == 2] = 0
    result = score(tmp_path, found, truth, discovered=True)
    assert result.foreground_f == pytest.approx(100 * 2 * 700 / (1000 + 900))


def test_the_correlation_includes_empty_masks(tmp_path):
    found, truth = squares(6), squares(6)
    found[2:4][found[2:4] == 2] = 0
    truth[3][truth[3] == 2] = 0
    result = score(
        tmp_path, found, truth, confidence=lambda frame, id_: 0.1 if (frame, id_) == (2, 2) else 0.9
    )
    assert result.confidence_correlation == pytest.approx(1)


def test_a_failed_video_scores_as_empty(tmp_path):
    assert score(tmp_path, "broken", squares(5)).j == 0


def test_frame_folders_match_by_name(tmp_path):
    names = [f"img{number}" for number in (1, 2, 5, 11)]
    for name, labels in zip(names, squares(), strict=True):
        save_mask(tmp_path / f"truth/a/{name}.png", labels)
    save_mask(tmp_path / "truth/other/0.png", labels)
    write_store(tmp_path / "store", {"a": squares()}, frame_names=names)
    arguments = ["evaluate", str(tmp_path / "store"), "--truth", str(tmp_path / "truth")]
    result = json.loads(CliRunner().invoke(build_app(), [*arguments, "--json"]).stdout)
    assert (result["j_and_f"], result["unscored"]) == (100, {"other": "it is not in the store"})
    assert CliRunner().invoke(build_app(), arguments).stdout.splitlines()[-1].split()[:2] == ["mean", "100.0"]


def test_truth_that_does_not_fit(tmp_path):
    with pytest.raises(VideoError, match=r"00000.png: it is 32 x 48"):
        score(tmp_path, squares(), squares()[..., :32])
    with pytest.raises(UsageError, match="nothing can be scored"):
        maskshed.evaluate(tmp_path / "store", tmp_path / "truth/a")
