"""What users are promised of `fast`, on generated scenes that it was not fitted on."""

import io

import cv2
import numpy as np
import pytest
from skimage import data

from clips import overlap
from maskshed import Tracker
from maskshed_stages.core.evidence import (
    Discovery,
)
from maskshed_stages.core.method import build_method
from maskshed_stages.core.records import Search
from maskshed_stages.features.observe import Still
from maskshed_stages.tracking.rules import Rules

RETIRE_AFTER = Rules(25).frames(Rules.hidden_s)
SIZE = 428, 240
SCENE = cv2.resize(data.rocket(), SIZE, interpolation=cv2.INTER_AREA)
SKINS = (
    cv2.resize(data.astronaut()[250:450, 50:250], (80, 80)),
    cv2.resize(data.chelsea()[50:250, 100:300], (80, 80)),
)


def frame_with(*discs, scene=SCENE):
    """Each disc is x, y, radius and skin, and gets the next id. Later ones lie in front."""
    frame, labels = scene.copy(), np.zeros(scene.shape[:2], np.uint8)
    ys, xs = np.indices(labels.shape)
    for label, (x, y, radius, skin) in enumerate(discs, 1):
        inside = np.hypot(xs - x, ys - y) < radius
        rows, columns = (
            ((along[inside] - at) * 39 / radius + 40).astype(int) for along, at in ((ys, y), (xs, x))
        )
        frame[inside], labels[inside] = SKINS[skin][rows, columns], label
    return frame, labels


def follow(shots, only=None):
    """The labels found from the first frame's mask, or from that of one object, beside the true ones."""
    tracker, results = Tracker(), []
    for t, (frame, truth) in enumerate(shots):
        results.append((tracker.step(frame, None if t else truth == only if only else truth), truth))
    return results


def discover(frames):
    tracker = Tracker()
    return [tracker.step(frame) for frame in frames], tracker


def test_two_objects_keep_their_ids_through_a_crossing():
    results = follow(frame_with((90 + 6 * t, 120, 26, 0), (330 - 6 * t, 124, 34, 1)) for t in range(42))
    assert (results[20][0] == 1).sum() < 100
    found, truth = results[-1]
    assert min(overlap(found == i, truth == i) for i in (1, 2)) > 0.85


def test_an_object_that_leaves_is_empty_and_is_found_again_on_the_other_side():
    places = [*range(340, 560, 8), *range(-60, 140, 8)]
    results = follow(frame_with((x, 120, 28, 0)) for x in places)
    assert not any(found.any() for found, truth in results[18:30])
    assert overlap(*(labels == 1 for labels in results[-1])) > 0.85


def test_an_object_that_leaves_does_not_jump_to_its_twin():
    results = follow((frame_with((340 + 8 * t, 70, 28, 0), (90 + t, 170, 28, 0)) for t in range(45)), only=1)
    assert not any(found[truth == 2].any() for found, truth in results)


def test_a_resting_object_does_not_swell_fade_or_flicker():
    random, (frame, truth) = np.random.default_rng(0), frame_with((200, 120, 30, 1))
    noisy = ((frame + random.normal(0, 2, frame.shape)).clip(0, 255).astype(np.uint8) for _ in range(250))
    (before, _), (last, _) = follow((frame, truth) for frame in noisy)[-2:]
    assert overlap(last == 1, truth == 1) > 0.9
    assert np.count_nonzero(last != before) < 0.2 * 2 * np.pi * 30


def test_a_tiny_fast_object_is_followed():
    found, truth = follow(frame_with((30 + 18 * t, 60 + 2 * t, 5, 0)) for t in range(20))[-1]
    assert overlap(found == 1, truth == 1) > 0.6


def test_boundaries_of_large_frames_are_finer_than_the_working_size():
    scene = cv2.resize(SCENE, (1920, 1080))
    found, truth = follow(frame_with((700 + 9 * t, 500, 200, 0), scene=scene) for t in range(5))[-1]
    mean_error_pixels = np.count_nonzero(found != truth) / (2 * np.pi * 200)
    assert mean_error_pixels < 1


def test_confidence_falls_when_the_object_is_hard_to_tell():
    def confidence(later):
        tracker, (frame, truth) = Tracker(), frame_with((200, 120, 30, 0))
        tracker.step(frame, truth)
        tracker.step(later)
        return tracker.confidence[1]

    camouflage = np.tile(cv2.resize(SKINS[0], (60, 60)), (4, 8, 1))[:, : SIZE[0]]
    clear, hard = (confidence(frame_with((209, 120, 30, 0), scene=scene)[0]) for scene in (SCENE, camouflage))
    assert clear > 0.8
    assert 1 - hard > 1.5 * (1 - clear)


def test_a_found_object_keeps_its_id_through_a_long_rest_and_retires_when_gone():
    places = [*range(-30, 200, 6), *[200] * 150, *range(200, 470, 6), *[470] * 8]
    shots = [frame_with((x, 130, 28, 0)) for x in places]
    found, tracker = discover(frame for frame, _ in shots)
    assert set(np.unique(found)) == {0, 1}
    assert min(overlap(found[t] == 1, shots[t][1] == 1) for t in (30, 185, 205)) > 0.8
    assert not tracker.confidence


def owners(found, shots, label):
    """The ids that have had any real part of a true object."""
    counts = (np.bincount(ids[truth == label]) for ids, (_, truth) in zip(found, shots, strict=True))
    return {int(i) for count in counts for i in np.flatnonzero(count > 100) if i}


def test_a_found_object_that_leaves_retires_at_once_and_takes_nothing_of_another():
    shots = [frame_with((300 + 7 * t, 60, 24, 1), (60 + 2 * t, 160, 50, 1)) for t in range(60)]
    found, tracker = discover(frame for frame, _ in shots)
    (leaver,), (stayer,) = (owners(found, shots, label) for label in (1, 2))
    assert leaver != stayer
    assert not np.any(np.array(found[24:]) == leaver)
    assert list(tracker.confidence) == [stayer]


@pytest.mark.parametrize("entry", [range(460, 300, -7), range(-30, 130, 7)], ids=["same side", "other side"])
def test_a_look_alike_that_enters_after_a_found_object_has_left_gets_a_new_id(entry):
    found, _ = discover(frame_with((x, 120, 28, 0))[0] for x in [*range(300, 520, 7), *entry])
    assert (found[12].max(), found[-1].max()) == (1, 2)


def test_a_found_object_that_vanishes_does_not_come_back_far_away_and_retires():
    first = [frame_with((300 + 4 * t, 120, 28, 0)) for t in range(22)]
    second = [frame_with((x, 120, 28, 0)) for x in range(-30, -30 + 3 * (RETIRE_AFTER + 2), 3)]
    found, tracker = discover(frame for frame, _ in first + second)
    assert owners(found[22:], second, 1) == set(tracker.confidence) == {2}


def test_a_found_object_keeps_its_id_when_it_waits_half_out_of_the_frame_and_turns_back():
    places = [*range(300, 428, 6), *[428] * 50, *range(428, 340, -6)]
    shots = [frame_with((x, 120, 30, 0)) for x in places]
    found, _ = discover(frame for frame, _ in shots)
    assert overlap(found[-1] == 1, shots[-1][1] == 1) > 0.8


def test_a_resting_found_object_keeps_its_id_when_the_camera_swings_it_half_out_of_the_frame():
    wide = cv2.resize(SCENE, (560, 240))
    places, lefts = [*range(20, 150, 6), *[150] * 85], [0] * 60 + [*range(0, 132, 6), *range(132, -6, -6)]
    shots = [frame_with((x - 10, 120, 30, 0), scene=wide) for x in places]
    found, _ = discover(frame[:, left : left + 428] for (frame, _), left in zip(shots, lefts, strict=False))
    assert overlap(found[-1] == 1, shots[-1][1][:, :428] == 1) > 0.8


def test_a_found_object_keeps_its_id_behind_a_pillar():
    frames = [frame_with((x, 120, 24, 0))[0] for x in range(40, 360, 5)]
    for frame in frames:
        frame[:, 180:260] = SCENE[:, 180:260]
    found, _ = discover(frames)
    assert not found[36].any()
    assert overlap(found[-1] == 1, frame_with((355, 120, 24, 0))[1] == 1) > 0.8


def test_an_object_that_is_followed_back_is_not_sought_elsewhere_once_it_has_left():
    method, shots = build_method(), [frame_with((x, 120, 28, 0)) for x in range(360, 480, 8)]
    shots += [frame_with((100 + 3 * t, 120, 28, 0)) for t in range(8)]
    observer, running, visible = method.observer(), method.start(), []
    for t, (frame, truth) in enumerate(shots):
        prompts = [] if t else [Discovery(1, truth == 1, 0.75, 60)]
        beliefs = running.step(observer.observe(method.prepare(frame)), prompts)
        visible.append(beliefs.probability.any())
    assert all(visible[:10])
    assert not any(visible[14:])


def test_a_prompted_object_that_leaves_takes_no_part_of_a_look_alike_that_enters():
    shots = [frame_with((350 + 7 * t, 120, 24, 0), (720 - 7 * t, 130, 24, 0)) for t in range(70)]
    tracker, ghosts = Tracker(), 0
    for t, (frame, truth) in enumerate(shots):
        boxes = {i: box_of(truth == i) for i in (1, 2) if t % 5 == 0 and (truth == i).sum() > 300}
        found = tracker.step(frame, boxes=boxes)
        ghosts += (found == 1).any() and not (truth == 1).any()
    assert ghosts <= 1 and overlap(found == 2, truth == 2) > 0.85
    assert tracker.confidence[1] > 0.5


def box_of(mask):
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return x, y, x + width, y + height


def test_an_object_that_a_pole_cuts_in_two_keeps_both_parts_and_has_no_specks():
    shots = [frame_with((120 + 4 * t, 120, 36, 1)) for t in range(21)]
    for frame, truth in shots:
        frame[:, 192:208], truth[:, 192:208] = 40, 0
    results = follow(shots)
    found, truth = results[-1]
    assert min(overlap(found[:, side] == 1, truth[:, side] == 1) for side in np.s_[:200, 200:]) > 0.8
    assert max(np.abs(np.subtract(box_of(f == 1), box_of(t == 1))).max() for f, t in results[16:]) <= 3


def test_a_parked_object_is_found_when_it_goes_and_leaves_no_phantom():
    shots = [frame_with((x, 120, 28, 0)) for x in [*[120] * 10, *range(120, 470, 6), *[470] * 20]]
    found, tracker = discover(frame for frame, _ in shots)
    assert overlap(found[45] > 0, shots[45][1] == 1) > 0.8
    assert not found[-1].any() and not tracker.confidence


def test_a_box_gets_a_confidence_of_its_own():
    def confidence(scene):
        tracker = Tracker()
        tracker.step(frame_with((200, 120, 30, 0), scene=scene)[0], boxes={1: (170, 90, 230, 150)})
        return tracker.confidence[1]

    camouflage = np.tile(cv2.resize(SKINS[0], (60, 60)), (4, 8, 1))[:, : SIZE[0]]
    assert confidence(SCENE) > max(0.8, confidence(camouflage))


NOTHING = {
    "blank": lambda t, random: np.full_like(SCENE, 100 + t),
    "pan": lambda t, random: SCENE[t : t - 60, 3 * t : 3 * t - 128],
    "noise": lambda t, random: (SCENE + random.normal(0, 10, SCENE.shape)).clip(0, 255).astype(np.uint8),
    "exposure": lambda t, random: cv2.convertScaleAbs(SCENE, alpha=1 - t / 100 + (t > 15) / 2),
    "clock": lambda t, random: cv2.putText(
        SCENE.copy(), f"08:15:{t:02}", (10, 24), 0, 0.7, (255, 255, 255), 2
    ),
}


@pytest.mark.parametrize("kind", NOTHING)
def test_nothing_is_found_where_nothing_moves(kind):
    random = np.random.default_rng(0)
    assert not np.any(discover(NOTHING[kind](t, random) for t in range(30))[0])


@pytest.mark.parametrize(
    ("search", "found"),
    [(Search(), 2), (Search(min_area=1500), 1), (Search(ignore=np.indices(SIZE[::-1])[0] > 120), 1)],
)
def test_a_search_leaves_out_what_is_small_or_ignored(search, found):
    method = build_method()
    observer, running = method.search_observer(), method.start(search)
    for t in range(16):
        frame, _ = frame_with((80 + 5 * t, 60, 30, 0), (340 - 5 * t, 180, 15, 1))
        beliefs = running.step(observer.observe(method.prepare(frame)))
    assert len(beliefs.object_ids) == found


def test_a_search_goes_on_exactly_from_any_saved_state_and_puts_off_still_frames():
    method, places = build_method(), [60] * 3 + list(range(60, 130, 7)) + [130] * 3
    observer = method.search_observer()
    observations = [observer.observe(method.prepare(frame_with((x, 120, 30, 0))[0])) for x in places]
    assert [isinstance(seen, Still) for seen in observations[:5]] == [False, True, True, True, False]
    unbroken, broken = method.start(Search()), method.start(Search())
    for seen in observations:
        expected, found = unbroken.step(seen), broken.step(seen)
        np.testing.assert_array_equal(found.probability, expected.probability)
        np.testing.assert_array_equal(found.confidence, expected.confidence)
        np.savez(saved := io.BytesIO(), **broken.save())
        broken = method.start(Search(), dict(np.load(io.BytesIO(saved.getvalue()))))
    assert len(expected.object_ids) == 1
