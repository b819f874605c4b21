"""Every kind of video file gives its frames by number, upright, in any range and either direction."""

import pickle
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clips import number_of, numbered_frames, write_video
from maskshed.video.opening import index_video

FRAMES = 40
OPEN_H264 = {"x264-params": "open-gop=1"}
OPEN_HEVC = {"x265-params": "log-level=none:pools=none:open-gop=1:keyint=8:min-keyint=8:scenecut=0"}
UNEVEN_MS = np.cumsum([0, *np.random.default_rng(0).choice([20, 40, 130], FRAMES - 1)]).tolist()
FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}

KINDS = {
    "h264.mp4": {},
    "no-b-frames.mp4": {"bframes": 0},
    "one-keyframe.mp4": {"gop": 250},
    "open-gop.mp4": {"options": OPEN_H264},
    "open-gop.mkv": {"options": OPEN_H264},
    "open-gop.ts": {"options": OPEN_H264},
    "intra-refresh.mp4": {"bframes": 0, "options": {"x264-params": "intra-refresh=1"}},
    "fragmented.mp4": {"container_options": FRAGMENTS},
    "with-sound.mov": {"sound": True},
    "with-sound.ts": {"sound": True},
    "h264.flv": {},
    "h264.avi": {},
    "no-timestamps.h264": {},
    "no-timestamps-open-gop.h264": {"options": OPEN_H264},
    "interlaced.m2ts": {"options": {"x264-params": "tff=1"}},
    "open-gop-hevc.mp4": {"codec": "libx265", "options": OPEN_HEVC},
    "open-gop-hevc.ts": {"codec": "libx265", "options": OPEN_HEVC},
    "no-timestamps.hevc": {"codec": "libx265", "options": OPEN_HEVC},
    "ten-bit.mkv": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "variable-rate.mkv": {"times_ms": UNEVEN_MS},
    "variable-rate.mp4": {"times_ms": UNEVEN_MS},
    "full-range.mp4": {"pix_fmt": "yuvj420p"},
    "odd-size.mp4": {"size": (97, 65)},
    "odd-size.webm": {"codec": "libvpx-vp9", "size": (97, 65), "pix_fmt": "yuv420p"},
    "vp8.webm": {"codec": "libvpx"},
    "av1.mp4": {"codec": "libsvtav1", "options": {"preset": "12", "b": "0", "crf": "20"}},
    "mpeg4.mp4": {"codec": "mpeg4", "bframes": 0},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "mpeg2.ts": {"codec": "mpeg2video"},
    "mpeg1.mpg": {"codec": "mpeg1video"},
    "no-container.m2v": {"codec": "mpeg2video"},
    "windows.wmv": {"codec": "wmv2", "bframes": 0},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p", "bframes": 0},
    "prores.mov": {"codec": "prores", "pix_fmt": "yuv422p10le"},
    "grey.mkv": {"codec": "ffv1", "pix_fmt": "gray"},
    "raw.avi": {"codec": "rawvideo", "pix_fmt": "bgr24"},
    "raw.y4m": {"codec": "rawvideo"},
    "animation.gif": {"codec": "gif", "pix_fmt": "rgb8"},
}


@pytest.fixture(scope="module", params=KINDS)
def sample(request, tmp_path_factory):
    """The index as another process would get it, and the frames as PyAV decodes them from the start."""
    options = {"gop": 8} | KINDS[request.param]
    frames = numbered_frames(FRAMES, options.pop("size", (96, 64)))
    path = write_video(tmp_path_factory.mktemp("video") / request.param, frames, **options)
    with av.open(path) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return pickle.loads(pickle.dumps(index_video(path))), expected, options


def test_each_frame_has_its_number_and_time(sample):
    video, expected, options = sample
    assert (video.frames, video.height, video.width) == (FRAMES, *expected[0].shape[:2])
    assert video.damage is None
    assert [number_of(frame) for frame in video.read()] == list(range(FRAMES))
    times_s = np.array(options.get("times_ms", 40 * np.arange(FRAMES))) / 1000
    assert video.times_s - video.times_s[0] == pytest.approx(times_s, abs=1e-3)
    assert video.times_s[0] == pytest.approx(0, abs=0.025 if options.get("sound") else 0)


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(st.integers(0, FRAMES - 1), st.integers(1, FRAMES), st.booleans())
def test_any_range_in_either_direction_equals_a_sequential_read(sample, start, length, backward):
    video, expected, _ = sample
    frames = list(video.read(start, start + length, backward, on_damage=pytest.fail))
    assert np.array_equal(frames[::-1] if backward else frames, expected[start : start + length])


def test_every_frame_can_be_read_alone(sample):
    video, expected, _ = sample
    for number, pixels in enumerate(expected):
        assert np.array_equal(next(video.read(number, on_damage=pytest.fail)), pixels), number


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("extension", ["mov", "mkv"])
def test_rotated_and_mirrored_videos_come_upright(tmp_path, extension, rotation, mirror):
    upright = list(numbered_frames(3))
    stored = [np.rot90(frame[:, ::-1] if mirror else frame, -rotation // 90) for frame in upright]
    path = tmp_path / f"phone.{extension}"
    video = index_video(
        write_video(path, stored, rotation=rotation, mirror=mirror, pixel_aspect=Fraction(4, 3))
    )
    assert (video.width, video.height) == (96, 64)
    assert video.pixel_aspect == (Fraction(3, 4) if rotation % 180 else Fraction(4, 3))
    assert np.abs(np.array(list(video.read()), int) - upright).mean() < 5
