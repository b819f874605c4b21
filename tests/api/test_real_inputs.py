"""The kinds of input that people bring, from `segment` to the exports."""

import os
import shutil
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import maskshed
from clips import moving_objects, overlap, save_mask, write_frames, write_video
from maskshed.exports import FORMATS

CLIP = moving_objects(frames=8, size=(97, 65))
FRAMES, TRUTH = CLIP.frames, CLIP.truth
ODD_NAME = "100% [é] a='b\".MP4"


def grown(path):
    parts = FRAMES[:4], FRAMES[4:].repeat(2, axis=1).repeat(2, axis=2)
    path.write_bytes(b"".join(write_video(path, part, pix_fmt="yuv444p").read_bytes() for part in parts))


WRITERS = {
    "phone.mov": lambda path: write_video(
        path, np.rot90(FRAMES[:, :, ::-1], -1, (1, 2)), rotation=90, mirror=True
    ),
    "wide.mkv": lambda path: CLIP.write(path, pixel_aspect=Fraction(4, 3)),
    "uneven.mkv": lambda path: CLIP.write(path, times_ms=[900, 940, 1100, 1120, 1300, 1340, 1380, 1900]),
    "ten-bit.mp4": lambda path: CLIP.write(path, pix_fmt="yuv444p10le", sound=True),
    "raw.h264": CLIP.write,
    "grown.ts": grown,
    ODD_NAME: lambda path: CLIP.write(path, container_format="mp4"),
    "stills": lambda path: write_frames(path, FRAMES, "f{}.png", first=5),
}


@pytest.fixture
def store(tmp_path, without_ray):
    (videos := tmp_path / "videos").mkdir()
    for name, write in WRITERS.items():
        write(videos / name)
        save_mask(
            tmp_path / "first" / name.split(".")[0] / ("f8.png" if name == "stills" else "00003.png"),
            TRUTH[3],
        )
    (videos / "empty.mp4").touch()
    save_mask(tmp_path / "first/empty/00000.png", TRUTH[0])
    return maskshed.segment(videos, videos / "store", prompts=tmp_path / "first")


def test_every_kind_is_segmented_upright_and_exported(store, tmp_path):
    rows = {row["video_id"]: row for row in store.videos().to_pylist()}
    assert "the file is empty" in rows.pop("empty.mp4")["error"]
    assert {
        name: (r["status"], r["frames"], r["width"], r["height"]) for name, r in rows.items()
    } == dict.fromkeys(WRITERS, ("done", 8, 97, 65))
    for name in FORMATS:
        maskshed.export(store, tmp_path / name, name)
    for video_id in WRITERS:
        name = video_id.split(".")[0]
        masks = [
            np.array(Image.open(path))
            for path in sorted((tmp_path / "davis" / name).iterdir(), key=number_in)
        ]
        assert np.array_equal(masks[3], TRUTH[3])
        assert min(overlap(mask > 0, true > 0) for mask, true in zip(masks, TRUTH, strict=True)) > 0.5, (
            video_id
        )
        with av.open(tmp_path / "overlay" / f"{name}.mp4") as overlay:
            shown = list(overlay.decode(video=0))
            assert overlay.streams.video[0].sample_aspect_ratio in (
                rows[video_id]["pixel_aspect"],
                Fraction(4, 3),
                0,
            )
        times_s = np.array(store.masks(video_id)["time_s"])
        assert [frame.time - shown[0].time for frame in shown] == pytest.approx(
            times_s - times_s[0], abs=2e-3
        )
        assert (
            np.abs(shown[5].to_ndarray(format="rgb24")[40:64, :96] - FRAMES[5, 40:64, :96].astype(int)).mean()
            < 12
        )


def number_in(path):
    return int(path.stem.lstrip("f"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take no such name")
def test_a_name_that_is_not_utf8_fails_its_video_alone(tmp_path, without_ray):
    frames, odd = moving_objects(2).frames, os.fsdecode(b"caf\xe9")
    write_video(tmp_path / "in/plain.mp4", frames)
    shutil.copy(tmp_path / "in/plain.mp4", tmp_path / f"in/{odd}.mp4")
    write_frames(tmp_path / f"in/{odd}", frames)
    write_frames(tmp_path / "in/frames", frames, odd + "{}.png")
    for _ in range(2):
        store = maskshed.segment(tmp_path / "in", tmp_path / "store", box=(9, 9, 50, 50), method="region-crf")
    errors = {row["video_id"]: row["error"] for row in store.videos().to_pylist()}
    assert errors.pop("plain.mp4") is None
    assert sorted(errors) == ["caf\\xe9", "caf\\xe9.mp4", "frames"]
    assert all("is not UTF-8; rename it" in error for error in errors.values())
