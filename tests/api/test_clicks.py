"""A true click, on the object or off it, costs no frame more than 10 points of overlap."""

import numpy as np
import pytest

import maskshed
from clips import moving_objects, overlap

CLIP = moving_objects(frames=30, size=(320, 180))
AT = 20


def overlaps(store):
    return np.array(
        [overlap(store.labels("a.mp4", t) == 1, truth == 1) for t, truth in enumerate(CLIP.truth)]
    )


@pytest.mark.parametrize("method", ["fast", "region-crf"])
@pytest.mark.parametrize("place", ["far", "beside", "on"])
def test_a_true_click_harms_no_frame(tmp_path, without_ray, method, place):
    (x, y), video, store = CLIP.centre(AT), CLIP.write(tmp_path / "a.mp4"), tmp_path / "store"
    click = {"far": "1:310,170,not", "beside": f"1:{x},{CLIP.box(AT)[3] + 8},not", "on": f"1:{x},{y}"}[place]
    before = overlaps(maskshed.segment(video, store, method=method, mask=CLIP.truth[5], at=5))
    after = overlaps(maskshed.segment(video, store, point=click, at=AT, add=True))
    assert before.min() > 0.6 and (before - after).max() < 0.1


def test_clicks_that_say_something_new_are_heeded():
    clip, tracker = moving_objects(frames=3, size=(320, 180), objects=2), maskshed.Tracker()
    tracker.step(clip.frames[0], clip.truth[0] > 0)
    x, y = map(int, clip.centre(1, 2))
    without = tracker.step(clip.frames[1], points={1: [(x, y, False)]})
    assert without[y, x] == 0 and without[clip.truth[1] == 1].mean() > 0.8
    x, y = map(int, clip.centre(2, 2))
    assert tracker.step(clip.frames[2], points={1: [(x, y)]})[y, x] == 1
