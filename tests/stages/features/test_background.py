"""The survey and the background model, with no networks."""

import cv2
import numpy as np
import pytest
from skimage import data

from maskshed_stages.core.records import Survey
from maskshed_stages.features.background import Background
from maskshed_stages.features.history import History
from maskshed_stages.features.observe import RegionObserver
from maskshed_stages.features.picture import CELL, prepare
from maskshed_stages.features.survey import _median, survey

WIDE = cv2.resize(data.coffee(), (640, 300), interpolation=cv2.INTER_AREA)
FPS = 5
THING = np.s_[100:160, 200:260]
THING_CELLS = np.s_[100 // CELL + 1 : 160 // CELL - 1, 200 // CELL + 1 : 260 // CELL - 1]


def view(x=0.0, y=0.0, gain=1.0, thing=False):
    frame = cv2.getRectSubPix(WIDE, (428, 240), (243.5 + x, 149.5 + y))
    if thing:
        frame[THING] = 20, 60, 220
    return cv2.convertScaleAbs(frame, alpha=gain)


def differences(frames, first, tracked=False):
    """For each frame, the share of each region that differs, or None if there is no model."""
    background, observer, history, changes = Background.of(first), RegionObserver(), None, []
    for frame in frames:
        observation = observer.measure(prepare(frame))
        history = history or History.begin(observation)
        history.advance(observation)
        if difference := background.compare(observation, history):
            held = np.zeros(observation.grid, bool)
            held[THING_CELLS] = tracked
            background.learn(difference, held, None)
        history.remember(observation)
        changes.append(difference and difference.changed)
    return changes


@pytest.fixture(scope="module")
def empty_scene():
    return survey((view(thing=t < 12) for t in range(45)), FPS)


def test_the_sorting_network_gives_the_median():
    for count in 3, 8, 25:
        images = np.random.default_rng(count).integers(0, 256, (count, 5, 7), np.uint8)
        np.testing.assert_array_equal(_median(list(images)), np.sort(images, axis=0)[count // 2])


def test_a_survey_sees_through_what_passes_so_that_it_differs_from_the_first_frame(empty_scene):
    (changed,) = differences([view(thing=True)], empty_scene)
    assert changed[THING_CELLS].min() > 0.9 and changed.sum() < 1.3 * 15 * 15


def test_a_survey_sees_behind_what_stays_for_most_of_the_shot():
    (changed,) = differences([view(thing=True)], survey((view(thing=t < 36) for t in range(45)), FPS))
    assert changed[THING_CELLS].min() > 0.9


def test_a_survey_of_a_moving_camera_says_so_and_reads_little():
    frames = (view(x=4 * t) for t in range(40))
    assert survey(frames, 25) == Survey(25, camera_moves=True) and len(list(frames)) > 15
    assert differences([view(x=4 * t) for t in range(30)], Survey(25, camera_moves=True)) == [None] * 30


def test_shaking_and_a_jump_of_exposure_are_no_difference():
    shakes = np.random.default_rng(0).uniform(-3, 3, (40, 2))
    frames = [view(x, y, gain=1 if t < 30 else 0.6) for t, (x, y) in enumerate(shakes)]
    assert max(changed[2:-2, 2:-2].mean() for changed in differences(frames, survey(frames, FPS))) < 0.03


def test_slow_uneven_light_is_followed(empty_scene):
    ramp = np.linspace(-0.4, 0.1, 428)[:, None]
    frames = ((view() * (1 + ramp * t / 150)).clip(0, 255).astype(np.uint8) for t in range(150))
    assert max(changed.mean() for changed in differences(frames, empty_scene)) < 0.01


def test_a_tracked_thing_is_never_swallowed_and_another_soon_is(empty_scene):
    frames = [view(thing=True)] * 30 * FPS
    assert differences(frames, empty_scene, tracked=True)[-1][THING_CELLS].min() > 0.9
    assert differences(frames[: 4 * FPS], empty_scene)[-1].max() < 0.2


def test_a_parked_thing_leaves_no_phantom():
    changes = differences([view()] * 4 * FPS, survey([view(thing=True)] * 20, FPS))
    assert changes[0][THING_CELLS].min() > 0.9 and changes[-1].max() < 0.2


def test_a_model_is_given_up_in_a_pan_and_begun_again_after_it(empty_scene):
    changes = differences([view(x=6 * min(t, 12)) for t in range(40)], empty_scene)
    assert changes[10] is None and changes[-1].max() < 0.2
