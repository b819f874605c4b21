"""Prompts, shots and discovery, through the passes."""

import numpy as np
import pytest

import maskshed
from clips import moving_objects, overlap, save_mask
from maskshed.run.job import Tuning
from runs import SIZE, contents, edited

pytestmark = pytest.mark.usefixtures("without_ray")
METHODS = ["fast", "region-crf"]


def overlaps(store, clip, object_id=1):
    labels = (store.labels("clip.mp4", frame) for frame in range(len(clip.truth)))
    return np.array(
        [overlap(a == object_id, b == object_id) for a, b in zip(labels, clip.truth, strict=True)]
    )


def column(store, name, where="true"):
    return store.sql(f"select {name} as c from masks where {where} order by frame, object_id")[
        "c"
    ].to_pylist()


def table(path, *rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


@pytest.mark.parametrize("method", METHODS)
def test_tracker_gives_the_stored_masks(tmp_path, method, without_survey):
    import av

    clip = moving_objects(20, objects=2)
    video = clip.write(tmp_path / "clip.mp4")
    store = maskshed.segment(video, tmp_path / "store", mask=clip.truth[0], method=method)
    tracker = maskshed.Tracker(method)
    with av.open(video) as container:
        for number, frame in enumerate(container.decode(video=0)):
            labels = tracker.step(frame.to_ndarray(format="rgb24"), clip.truth[0] if number == 0 else None)
            assert (labels == store.labels("clip.mp4", number)).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("at", [0, 9, 19])
def test_a_mask_on_any_frame_is_followed_both_ways(tmp_path, method, at):
    clip = moving_objects(20)
    video = clip.write(tmp_path / "clip.mp4")
    store = maskshed.segment(video, tmp_path / "store", mask=clip.truth[at], at=at, method=method)
    scores = overlaps(store, clip)
    assert scores[at] == 1 and scores.min() > 0.6
    assert column(store, "frame") == list(range(20))
    assert column(store, "frame", "prompted") == [at]
    moved = np.diff([clip.centre(frame)[0] for frame in range(20)])
    assert abs(np.mean(column(store, "motion_x", "motion_x is not null")) - moved.mean()) < 0.7


@pytest.mark.parametrize("method", METHODS)
def test_objects_prompted_on_different_frames_share_every_frame(tmp_path, method):
    clip = moving_objects(16, objects=2)
    video = clip.write(tmp_path / "clip.mp4")
    save_mask(tmp_path / "prompts/clip/00003.png", clip.truth[3] == 1)
    save_mask(tmp_path / "prompts/clip/00012.png", 2 * (clip.truth[12] == 2))
    store = maskshed.segment(video, tmp_path / "store", prompts=tmp_path / "prompts", method=method)
    assert column(store, "object_id") == [1, 2] * 16
    assert min(overlaps(store, clip, 1).min(), overlaps(store, clip, 2).min()) > 0.5
    assert column(store, "[frame, object_id]", "prompted") == [[3, 1], [12, 2]]
    assert sum(column(store, "area")) == sum((store.labels("clip.mp4", t) > 0).sum() for t in range(16))


def test_a_correction_reaches_the_frames_before_it(tmp_path):
    clip = moving_objects(24)
    video = clip.write(tmp_path / "clip.mp4")
    wrong = np.zeros_like(clip.truth[0])
    wrong[2:20, 100:130] = 1
    before = overlaps(maskshed.segment(video, tmp_path / "store", mask=wrong), clip)
    after = overlaps(maskshed.segment(video, tmp_path / "store", mask=clip.truth[12], at=12, add=True), clip)
    assert before[9:12].max() < 0.2 and after[9:12].min() > 0.6
    assert maskshed.open(tmp_path / "store").prompts()["frame"].to_pylist() == [0, 12]


def test_an_absent_object_keeps_an_empty_row(tmp_path):
    clip = moving_objects(10)
    rows = ("clip", 0, 7, "fox", *clip.box(0), ""), ("clip", 6, 7, "", "", "", "", "", "true")
    prompts = table(tmp_path / "p.csv", ("video", "frame", "object", "label", "x0,y0,x1,y1", "absent"), *rows)
    store = maskshed.segment(clip.write(tmp_path / "clip.mp4"), tmp_path / "store", prompts=prompts)
    assert column(store, "[object_id::text, label]") == [["7", "fox"]] * 10
    assert column(store, "area", "frame = 6") == [0] and column(store, "area", "frame = 1")[0] > 0


@pytest.mark.parametrize("at", [0, 7, 15])
def test_a_box_is_seeded_wherever_it_lies(tmp_path, at):
    clip = moving_objects(16)
    store = maskshed.segment(clip.write(tmp_path / "clip.mp4"), tmp_path / "store", box=clip.box(at), at=at)
    assert overlaps(store, clip).mean() > 0.7


def test_detections_become_tracks_on_every_frame(tmp_path):
    clip = moving_objects(30, objects=2)
    rows = [("clip", t, f"kind {k}", *clip.box(t, k)) for t in (5, 15, 25) for k in (1, 2)]
    prompts = table(tmp_path / "p.csv", ("video", "frame", "label", "x0,y0,x1,y1"), *rows)
    store = maskshed.segment(clip.write(tmp_path / "clip.mp4"), tmp_path / "store", prompts=prompts)
    assert column(store, "label") == ["kind 1", "kind 2"] * 30
    assert min(overlaps(store, clip, 1).mean(), overlaps(store, clip, 2).mean()) > 0.6


def test_a_range_keeps_the_video_s_frame_numbers(tmp_path):
    clip = moving_objects(20)
    video = clip.write(tmp_path / "clip.mp4")
    store = maskshed.segment(video, tmp_path / "store", mask=clip.truth[5], start="0.2s", end=12)
    assert column(store, "frame") == list(range(5, 12))
    assert column(store, "time_s")[0] == pytest.approx(0.2)
    assert store.shots(columns=["first_frame", "last_frame"]).to_pylist() == [
        {"first_frame": 5, "last_frame": 11}
    ]


def test_a_prompted_object_ends_with_its_shot(tmp_path):
    clip = edited([12, 14, 12])
    video = clip.write(tmp_path / "clip.mp4")
    store = maskshed.segment(video, tmp_path / "store", mask=clip.truth[20], at=20)
    assert store.shots()["first_frame"].to_pylist() == [0, 12, 26]
    assert store.shots()["end_s"].to_pylist() == pytest.approx([0.48, 1.04, 1.52])
    assert column(store, "[shot, frame]") == [[1, frame] for frame in range(12, 26)]

    whole = maskshed.segment(video, tmp_path / "whole", mask=clip.truth[20], at=20, one_shot=True)
    assert len(whole.shots()) == 1 and column(whole, "frame") == list(range(38))


@pytest.mark.parametrize("method", METHODS)
def test_rows_do_not_depend_on_chunks_or_shot_ranges(tmp_path, method):
    clip = edited([14, 40, 12, 22])
    video = clip.write(tmp_path / "clip.mp4", gop=6)
    clip.write_masks(tmp_path / "prompts/clip", [4, 14, 30, 45, 87])
    results = []
    for chunk_frames, range_frames in (32, 100), (1, 20), (5, 8):
        tuning = Tuning(chunk_frames=chunk_frames, range_frames=range_frames)
        store = tmp_path / f"store-{chunk_frames}"
        maskshed.segment(video, store, prompts=tmp_path / "prompts", method=method, tuning=tuning)
        results.append(contents(store))
    assert [shot["first_frame"] for shot in results[0][1]] == [0, 14, 54, 66]
    assert [row["frame"] for row in results[0][0]] == [*range(54), *range(66, 88)]
    assert results[0] == results[1] == results[2]


def test_many_shots_behind_one_keyframe_are_decoded_about_once(tmp_path, monkeypatch):
    from maskshed.video import packets

    clip, decode, decoded = edited([25] * 24, SIZE), packets.decode, []
    video = clip.write(tmp_path / "clip.mp4", gop=10_000)
    monkeypatch.setattr(packets, "decode", lambda *given: (decoded.append(1) or f for f in decode(*given)))
    store = maskshed.segment(video, tmp_path / "store", mask=clip.truth[0], method="region-crf")
    assert len(store.shots()) == 24
    assert len(decoded) < 2 * 600
