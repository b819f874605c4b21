"""Video files that were trimmed, joined, cut off or broken, and the cost of reading."""

import io
import itertools

import av
import numpy as np
import pytest

from clips import number_of, numbered_frames, write_video
from maskshed.errors import UsageError, VideoError
from maskshed.io import heartbeat, limits
from maskshed.video import packets, spool
from maskshed.video.moments import Moment, parse_moment
from maskshed.video.opening import index_video

FAST_START = {"movflags": "faststart"}


def numbers(video, *arguments, **options):
    return [number_of(frame) for frame in video.read(*arguments, **options)]


def remux(source, target, change=lambda packet: True, **options):
    """Copy the packets for which `change`, which may alter them, is true."""
    with av.open(source) as old, av.open(str(target), "w", container_options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux(video=0):
            if packet.size and change(packet):
                packet.stream = stream
                new.mux(packet)
    return target


@pytest.fixture
def decoded(monkeypatch):
    """Holds an item for each frame that was decoded."""
    seen, decode = [], packets.decode

    def counting(*arguments):
        for frame in decode(*arguments):
            seen.append(frame.pts)
            yield frame

    monkeypatch.setattr(packets, "decode", counting)
    return seen


@pytest.mark.parametrize("name", ["long.mp4", "long.h264"])
def test_one_keyframe_takes_linear_time_forwards_backwards_and_in_shots(tmp_path, decoded, monkeypatch, name):
    length = 3000
    video = index_video(write_video(tmp_path / name, numbered_frames(length, (48, 32)), gop=length))
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 100_000)
    for backward in (False, True):
        decoded.clear()
        assert numbers(video, backward=backward) == sorted(range(length), reverse=backward)
        assert len(decoded) == length
    decoded.clear()
    for start in range(0, length, 50):
        assert numbers(video, start + 20, start + 50) == list(range(start + 20, start + 50))
        assert numbers(video, start, start + 25, backward=True) == list(range(start, start + 25))[::-1]
    assert len(decoded) < 3.5 * length


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264", "a.avi", "a.flv"])
def test_a_range_is_decoded_from_its_keyframe(tmp_path, decoded, name):
    video = index_video(write_video(tmp_path / name, numbered_frames(300, (48, 32)), gop=10))
    decoded.clear()
    assert numbers(video, 253, 258) == [253, 254, 255, 256, 257]
    assert len(decoded) <= 18
    decoded.clear()
    assert numbers(video, backward=True) == list(range(300))[::-1]
    assert len(decoded) <= 1.5 * 300


def test_an_ordinary_file_is_indexed_without_decoding_it(tmp_path, decoded):
    video = index_video(write_video(tmp_path / "a.mp4", numbered_frames(50), gop=20))
    assert len(decoded) == 1
    assert video.keyframes.tolist() == [0, 20, 40]


def test_backward_reading_goes_in_several_sweeps_when_the_disk_is_short(tmp_path, monkeypatch):
    video = index_video(write_video(tmp_path / "a.mp4", numbered_frames(30)))
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 7 * 96 * 64 * 3)
    monkeypatch.setattr(spool, "_SHARE_OF_FREE_DISK", 0)
    assert numbers(video, 2, backward=True) == list(range(29, 1, -1))


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    def shift(packet):
        packet.pts, packet.dts = packet.pts - 13 * packet.duration, packet.dts - 13 * packet.duration
        return True

    whole = write_video(tmp_path / "whole.mp4", numbered_frames(40), gop=10)
    video = index_video(remux(whole, tmp_path / "trimmed.mp4", shift))
    assert numbers(video) == list(range(13, 40))
    assert numbers(video, 5, 12, backward=True) == list(range(24, 17, -1))
    assert (video.times_s[0], video.damage) == (0, None)


def test_timestamps_in_file_order_do_not_shuffle_b_frames(tmp_path):
    def flatten(packet):
        packet.pts = packet.dts = packet.dts + 2 * packet.duration
        return True

    whole = write_video(tmp_path / "whole.mp4", numbered_frames(30), gop=10)
    video = index_video(remux(whole, tmp_path / "flat.mp4", flatten))
    assert numbers(video) == list(range(30))
    assert numbers(video, 14, 23) == list(range(14, 23))
    assert video.times_s == pytest.approx(np.arange(30) / 25)


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_a_recording_that_starts_between_keyframes_begins_where_it_decodes(tmp_path, codec):
    data = write_video(tmp_path / "whole.ts", numbered_frames(60), codec, gop=12).read_bytes()
    (tmp_path / "late.ts").write_bytes(data[len(data) // 188 // 3 * 188 :])
    video = index_video(tmp_path / "late.ts")
    expected = list(range(60 - video.frames, 60))
    assert 24 <= video.frames < 48
    assert (numbers(video, on_damage=pytest.fail), numbers(video, backward=True)) == (
        expected,
        expected[::-1],
    )


def test_joined_streams_keep_every_frame_at_the_first_size_on_one_clock(tmp_path):
    parts = [list(numbered_frames(20)), list(numbered_frames(40, (192, 128)))[20:]]
    data = [write_video(tmp_path / f"{at}.ts", part, gop=8).read_bytes() for at, part in enumerate(parts)]
    (tmp_path / "joined.ts").write_bytes(b"".join(data))
    video = index_video(tmp_path / "joined.ts")
    assert {frame.shape for frame in video.read()} == {(64, 96, 3)}
    assert numbers(video, backward=True) == list(range(40))[::-1]
    assert [numbers(video, at, at + 1)[0] for at in range(40)] == list(range(40))
    assert video.times_s == pytest.approx(np.arange(40) / 25)
    assert video.damage is None


@pytest.mark.parametrize(
    ("name", "filler"),
    [*itertools.product(["a.mp4", "a.mkv", "a.avi", "a.flv"], [b"", b"\0"]), ("a.ts", b"")],
)
def test_a_cut_off_file_keeps_its_readable_frames_and_says_where(tmp_path, name, filler):
    """A download that set aside its room ends in zeros."""
    options = FAST_START if name == "a.mp4" else None
    path = write_video(tmp_path / name, numbered_frames(100), gop=20, container_options=options)
    data = path.read_bytes()
    kept = len(data) * 3 // 5 | 1
    path.write_bytes(data[:kept] + filler * (len(data) - kept))
    video = index_video(path)
    assert 35 < video.frames < 70
    assert f"cut off after frame {video.frames - 1}" in video.damage
    assert numbers(video) == list(range(video.frames))
    assert np.array_equal(list(video.read(backward=True))[::-1], list(video.read()))


def test_a_broken_frame_in_mid_file_is_reported_and_shifts_nothing(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered_frames(40), gop=10, bframes=0)
    with av.open(path) as container:
        position = [packet.pos for packet in container.demux(video=0)][19]
    with path.open("r+b") as file:
        file.seek(position)
        file.write(b"\xff" * 8)
    video, damaged = index_video(path), []
    assert numbers(video, on_damage=damaged.append) == [*range(19), 18, *range(20, 40)]
    assert damaged == [19]
    assert numbers(video, 19, 21) == [18, 20]


def test_a_hole_in_a_transport_stream_is_damage(tmp_path):
    data = write_video(tmp_path / "a.ts", numbered_frames(120), gop=20).read_bytes()
    middle = len(data) // 188 // 2 * 188
    (tmp_path / "a.ts").write_bytes(data[:middle] + data[middle + 21 * 188 :])
    assert "broken near frame" in index_video(tmp_path / "a.ts").damage


@pytest.mark.parametrize("matrix", ["bt2020c", "YCgCo", "ICtCp"])
def test_rare_colour_matrices_and_metadata_that_is_not_utf8_are_read(tmp_path, matrix):
    path = write_video(
        tmp_path / "a.mp4", numbered_frames(3), options={"x264-params": f"colormatrix={matrix}"}
    )
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert numbers(index_video(path)) == [0, 1, 2]


def sound_only():
    with av.open(buffer := io.BytesIO(), "w", "matroska") as container:
        stream = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", lambda video: b"", "is empty"),
        ("a.mp4", lambda video: b"Dear all,\nthe video follows.\n" * 20, "not a video"),
        ("a.txt", lambda video: b"Dear all,\nthe video follows.\n" * 20, "not a video"),
        ("a.mp4", lambda video: video.read_bytes()[:3000], "no usable index"),
        ("a.mkv", lambda video: sound_only(), "no video stream"),
        ("a.mp4", lambda video: b"ffconcat version 1.0\nfile real.mp4\n", "playlist"),
        ("a.m3u8", lambda video: b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp4\n", "playlist"),
    ],
)
def test_what_is_not_a_video_fails_with_its_name_and_cause(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content(write_video(tmp_path / "real.mp4", numbered_frames(20))))
    with pytest.raises(VideoError, match=f"{name}: .*{cause}"):
        index_video(tmp_path / name)


def test_a_file_that_is_missing_or_goes_fails_by_name(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered_frames(2))
    video = index_video(path)
    path.unlink()
    for attempt in (lambda: index_video(path), lambda: next(video.read())):
        with pytest.raises(VideoError, match=r"a\.mp4: no such file"):
            attempt()


def test_frames_above_the_limit_are_refused_undecoded(tmp_path, decoded):
    wide = np.zeros((16, limits.MAX_SIDE + 16, 3), np.uint8)
    with pytest.raises(VideoError, match="16400 x 16 is above the limit"):
        index_video(write_video(tmp_path / "a.mkv", [wide], "ffv1"))
    assert not decoded


@pytest.mark.parametrize("name", ["100% [final] é='x'.MP4", "a%03d.mp4", "pipe:1.mp4", "a?b=c#d.mp4"])
def test_names_are_taken_literally(tmp_path, name):
    write_video(tmp_path / "plain.mp4", numbered_frames(2)).rename(tmp_path / name)
    assert numbers(index_video(tmp_path / name)) == [0, 1]


def test_reading_shows_signs_of_life(tmp_path, monkeypatch):
    path, beats = write_video(tmp_path / "a.mp4", numbered_frames(20)), []
    monkeypatch.setattr(heartbeat, "listener", lambda: beats.append(1))
    index_video(path)
    assert len(beats) >= 20


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("300", Moment(frame=300)),
        (" 12.0 ", Moment(frame=12)),
        ("12.5s", Moment(seconds=12.5)),
        ("12:00", Moment(seconds=720)),
        ("90:00", Moment(seconds=5400)),
        ("1:02:03.5", Moment(seconds=3723.5)),
    ],
)
def test_moments(text, moment):
    assert parse_moment(text) == moment


@pytest.mark.parametrize("text", ["12.5", "-1", "", "1:75", "soon", "1:2:3:4"])
def test_unclear_moments_are_refused(text):
    with pytest.raises(UsageError, match="neither a frame number"):
        parse_moment(text)


def test_a_time_means_the_frame_that_is_shown_then(tmp_path):
    times_ms = [5000, 5033, 5067, 5400, 5433]
    video = index_video(write_video(tmp_path / "a.mkv", numbered_frames(5), times_ms=times_ms, bframes=0))
    assert [video.frame_at(Moment(seconds=s)) for s in (0, 0.03, 0.07, 0.3, 0.4)] == [0, 1, 2, 2, 3]
    assert video.span(parse_moment("0.033s"), parse_moment("0.4s")) == range(1, 3)
    assert video.span(parse_moment(2), parse_moment("1:00")) == range(2, 5)
    with pytest.raises(VideoError, match="time 9s is past the last frame, 4"):
        video.frame_at(Moment(seconds=9))
    with pytest.raises(VideoError, match="no frames from frame 3 up to frame 3"):
        video.span(Moment(3), Moment(3))


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_levels_in_16_bit_grey_are_scaled_by_the_bits_that_they_use(tmp_path, bits):
    grey = np.array(list(numbered_frames(4)))[..., 0]
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=96, height=64, pix_fmt="gray16le")
        for levels in grey.astype(np.uint16) << bits - 8:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(levels, "gray16le")))
        container.mux(stream.encode())
    frames = np.array(list(index_video(tmp_path / "a.mkv").read()))
    assert np.abs(frames - grey[..., None].astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("name", "codec", "lost", "filler"),
    [
        ("a.avi", "mjpeg", 0, 0),
        ("a.avi", "mjpeg", 0, 7),
        ("a.avi", "mjpeg", 5, 0),
        ("a.mp4", "libx264", 0, 0),
    ],
)
def test_frames_after_one_that_does_not_decode_keep_their_numbers(tmp_path, name, codec, lost, filler):
    form = "yuvj420p" if codec == "mjpeg" else None
    path = write_video(tmp_path / name, numbered_frames(12), codec, gop=4, bframes=0, pix_fmt=form)
    with av.open(path) as container:
        packet = bytes(list(container.demux())[lost])
    path.write_bytes(path.read_bytes().replace(packet, bytes([filler]) * len(packet)))
    video, damaged = index_video(path), []
    numbers = [number_of(frame) for frame in video.read(on_damage=damaged.append)]
    assert f"near frame {lost} " in video.damage and damaged[0] == lost
    assert numbers[lost + 4 :] == list(range(lost + 4, 12))
