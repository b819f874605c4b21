import cv2
import numpy as np
import pytest

from clips import moving_objects, texture, write_video
from maskshed.io import heartbeat
from maskshed.video.opening import index_video
from maskshed.video.shots import read_shot
from maskshed_stages.features.cuts import CONTEXT, NEARBY, mark_cuts


def shot(seed, frames=16, **options):
    return moving_objects(frames, seed=10 * seed, **options).frames


def cuts(*parts):
    frames = np.concatenate(parts).clip(0, 255).astype(np.uint8)
    marked = list(mark_cuts(frames))
    assert np.array_equal([frame for frame, _ in marked], frames)
    return [number for number, (_, starts_shot) in enumerate(marked) if starts_shot]


@pytest.mark.parametrize(
    "look",
    [lambda x: x, lambda x: x // 3, lambda x: x[..., :1].repeat(3, 3), lambda x: x[:, ::3, ::3]],
    ids=["colour", "dark", "grey", "tiny"],
)
def test_cuts_are_found_between_scenes_of_the_same_colours(look):
    parts = shot(1, 2), shot(2, pan=1), shot(3, 8), shot(4, pan=-1), shot(5, 1)
    assert cuts(*map(look, parts)) == [2, 18, 26, 42]


def test_a_long_black_gap_lies_between_two_cuts():
    assert cuts(shot(1), 0 * shot(1, 10), shot(2)) == [16, 26]


@pytest.mark.parametrize("length", [1, 2, 5])
@pytest.mark.parametrize(("gain", "offset"), [(0, 255), (2.5, 80), (0, 0)])
def test_a_flash_or_a_dropout_is_no_cut(length, gain, offset):
    frames = shot(1, 24, pan=3).astype(float)
    frames[9 : 9 + length] = frames[9 : 9 + length] * gain + offset
    assert cuts(frames) == []


def test_changes_of_light_are_no_cuts():
    frames = shot(1, 24, pan=1)
    assert cuts(frames[:12], frames[12:] * 0.3) == []
    assert cuts(frames * np.abs(np.linspace(-1, 1, 24))[:, None, None, None]) == []
    assert cuts(0 * frames[:1] + 255, frames) == []


def scenes(frames):
    """Two, in other colours."""
    return shot(1, frames, pan=0.5), shot(2, frames, pan=-0.5)[..., [1, 2, 0]]


def ramp(frames, start, length):
    """From 0 before `start` to 1 after `length` frames."""
    return ((np.arange(frames) - start + 1) / (length + 1)).clip(0, 1)[:, None, None, None]


@pytest.mark.parametrize("length", [6, 15, 30, 60])
def test_a_dissolve_ends_a_shot_once(length):
    (old, new), share = scenes(length + 40), ramp(length + 40, 15, length)
    (cut,) = cuts(old * (1 - share) + new * share)
    assert 0.3 < share[cut].item() < 1


@pytest.mark.parametrize(("length", "hold", "level"), [(3, 0, 0), (30, 0, 0), (8, 5, 255), (8, 70, 0)])
def test_a_fade_ends_a_shot_where_the_next_scene_appears(length, hold, level):
    dark = 10 + length + hold
    frames = dark + length + 10
    (old, new), going, coming = scenes(frames), 1 - ramp(frames, 10, length), ramp(frames, dark, length)
    (cut,) = cuts(old * going + new * coming + level * (1 - going - coming))
    assert dark <= cut and coming[cut].item() < 0.3


def test_slow_changes_of_light_are_no_cuts():
    frames, share = shot(1, 70, pan=1).astype(float), ramp(70, 15, 30)
    lamp = np.linspace(0.2, 2, 160)[:, None] * [1.3, 1, 0.5]
    for lit in frames * 0.03, frames * 3, frames * lamp, 0 * frames:
        assert cuts(frames * (1 - share) + lit * share) == []
        assert cuts(lit * (1 - share) + frames * share) == []


def test_a_transition_depends_on_a_window_of_frames_alone():
    (old, new), share = scenes(160), ramp(160, 80, 50)
    frames = old * (1 - share) + new * share
    (cut,) = cuts(frames)
    assert cuts(frames[cut - CONTEXT : cut + NEARBY]) == [CONTEXT]
    assert CONTEXT not in cuts(frames[cut + 10 - CONTEXT :])


def test_fast_jerky_or_repeated_motion_is_no_cut():
    scene = texture(1200, 120)
    lefts = np.cumsum([0] * 8 + [35] + [0] * 8 + [5, 15, 40, 70, 70, 40, 15, 5] + [0, 0, 30] * 6)
    assert cuts([scene[:, left : left + 160] for left in lefts]) == []


def test_noise_a_passing_object_and_blur_are_no_cuts():
    frames = shot(1, 20)
    assert cuts(frames + np.random.default_rng(0).normal(0, 25, frames.shape)) == []
    assert cuts(frames[:10], [cv2.blur(frame, (5, 5)) for frame in frames[10:]]) == []
    frames[10:, :, :50] = texture(50, 120, seed=9)
    assert cuts(frames) == []


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (300, 2)])
def test_any_size_of_frame_is_taken(size):
    assert cuts(np.zeros((9, *size, 3)), np.full((9, *size, 3), 200)) in ([], [9])


def test_the_cuts_do_not_depend_on_the_range_that_is_read(tmp_path):
    frames = np.concatenate([shot(1, 10), shot(2, 20), shot(3, 9)])
    frames[18:22] //= 8
    video = index_video(write_video(tmp_path / "a.mp4", frames, gop=10))
    for start in range(video.frames):
        stop = next(end for end in (10, 30, 39) if end > start)
        assert np.array_equal(list(read_shot(video, start, 39)), list(video.read(start, stop)))
    assert len(list(read_shot(video, 12, 20))) == 8


def test_shot_after_shot_decodes_each_frame_once(tmp_path, monkeypatch):
    video = index_video(
        write_video(tmp_path / "a.mp4", np.concatenate([shot(seed, 10) for seed in range(5)]))
    )
    packets = []
    monkeypatch.setattr(heartbeat, "listener", lambda: packets.append(1))
    assert [len(list(read_shot(video, start, 50))) for start in range(0, 50, 10)] == [10] * 5
    assert len(packets) <= 51
