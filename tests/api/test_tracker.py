import numpy as np
import pytest
from PIL import Image

import maskshed
from clips import moving_objects, overlap, save_mask
from maskshed.errors import UsageError
from maskshed.video.opening import index_video

CLIP = moving_objects(frames=12, objects=2)
FIRST = CLIP.truth[0]


def track(frames=CLIP.frames, prompts=None, **options):
    """The labels of every frame. `prompts` has the arguments of `step`, by frame."""
    tracker, prompts = maskshed.Tracker(**options), prompts or {}
    return np.array([tracker.step(frame, **prompts.get(number, {})) for number, frame in enumerate(frames)])


def ids(labels):
    return np.unique(labels[labels > 0]).tolist()


@pytest.mark.parametrize("method", ["fast", "region-crf"])
def test_its_labels_are_the_stored_masks(tmp_path, without_ray, without_survey, method):
    video, mask = CLIP.write(tmp_path / "a.mp4"), save_mask(tmp_path / "m.png", FIRST * 3)
    store = maskshed.segment(video, tmp_path / "store", mask=mask, method=method)
    labels = track(index_video(video).read(), {0: {"mask": mask}}, method=method)
    assert np.array_equal(labels, [store.labels("a.mp4", frame) for frame in range(len(labels))])
    assert np.array_equal(labels[0], FIRST * 3)
    assert overlap(labels[-1] == 6, CLIP.truth[-1] == 2) > 0.6


def test_a_mask_is_read_the_same_as_a_file_an_image_or_an_array(tmp_path):
    one = FIRST == 1
    ways = one, one * 255, one * 0.9, one[None], Image.fromarray(one), save_mask(tmp_path / "m.png", one)
    results = [track(CLIP.frames[:3], {0: {"mask": mask}}) for mask in ways]
    assert all(np.array_equal(result, results[0]) for result in results)
    assert ids(results[0]) == [1]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ({"boxes": {7: CLIP.box(4, 2)}}, 7),
        ({"boxes": CLIP.box(4, 2)}, 1),
        ({"boxes": np.array([CLIP.box(4, 2)])}, 1),
        ({"points": [CLIP.centre(4, 2), (3, 3, False)]}, 1),
        ({"points": {2: CLIP.centre(4, 2)}}, 2),
        ({"mask": CLIP.truth[4] == 2}, 1),
    ],
)
def test_a_prompt_on_a_later_frame_starts_its_object_and_ends_discovery(prompt, expected):
    labels = track(prompts={4: prompt})
    assert ids(labels[4:]) == [expected]
    assert overlap(labels[-1] == expected, CLIP.truth[-1] == 2) > 0.5


def test_a_prompt_constrains_only_its_own_object():
    labels = track(prompts={0: {"mask": FIRST}, 5: {"absent": [1]}, 8: {"mask": CLIP.truth[8] == 1}})
    assert (ids(labels[5]), ids(labels[8])) == ([2], [1, 2])
    assert np.array_equal(labels[8] == 1, CLIP.truth[8] == 1)
    assert not track(prompts={0: {"mask": FIRST}, 5: {"mask": 0 * FIRST}})[5].any()


def test_detections_keep_their_ids_and_labels():
    tracker = maskshed.Tracker()
    for number, frame in enumerate(CLIP.frames):
        order = {0: [1, 2], 5: [2, 1], 10: [2]}.get(number, [])
        labels = tracker.step(frame, boxes=[CLIP.box(number, k) for k in order], labels=["ball"] * len(order))
    assert tracker.labels == {1: "ball", 2: "ball"}
    assert all(overlap(labels == k, CLIP.truth[-1] == k) > 0.5 and tracker.confidence[k] > 0 for k in (1, 2))


def test_with_no_prompt_it_finds_what_moves():
    clip = moving_objects(frames=30, size=(240, 160), speed=3)
    assert overlap(track(clip.frames)[-1] > 0, clip.truth[-1] > 0) > 0.5
    assert not track(clip.frames, discover=False).any()
    assert not track([clip.frames[0]] * 15).any()


def test_frames_may_be_grey_reused_or_of_another_size():
    def reused():
        buffer = np.empty_like(CLIP.frames[0])
        for frame in CLIP.frames:
            buffer[:] = frame
            yield buffer

    first = {0: {"mask": FIRST}}
    assert np.array_equal(track(reused(), first), track(map(Image.fromarray, CLIP.frames), first))
    grey = CLIP.frames[..., :1]
    assert np.array_equal(track(grey[..., 0], first), track(grey.repeat(3, axis=3), first))
    doubled = [*CLIP.frames[:5], *CLIP.frames[5:].repeat(2, axis=1).repeat(2, axis=2)]
    assert np.array_equal(track(doubled, first), track(CLIP.frames, first))


def test_after_a_reset_it_is_as_new():
    tracker = maskshed.Tracker()
    tracker.step(CLIP.frames[5, :60], boxes=[(5, 5, 30, 30)])
    tracker.reset()
    labels = [tracker.step(frame, FIRST if number == 0 else None) for number, frame in enumerate(CLIP.frames)]
    assert np.array_equal(labels, track(prompts={0: {"mask": FIRST}}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frame": CLIP.frames[0] / 255}, "uint8 RGB array, not float64"),
        ({"frame": None}, "uint8 RGB array"),
        ({"mask": FIRST[:50]}, "it is 160 x 50, but the frames are 160 x 120"),
        ({"mask": 0 * FIRST}, "an empty mask alone"),
        ({"boxes": [(0.1, 0.1, 0.5, 0.5)]}, "fractions"),
        ({"boxes": {0: (5, 5, 30, 30)}}, "a whole number from 1"),
        ({"points": [(500, 5)]}, "outside the 160 x 120 frame"),
        ({"points": {1: [(5, 5, False)]}}, "alone marks no object"),
        ({"mask": FIRST, "absent": [1]}, "both shown and absent"),
    ],
)
def test_a_wrong_step_is_refused_and_changes_nothing(arguments, message):
    tracker = maskshed.Tracker()
    with pytest.raises(UsageError, match=message):
        tracker.step(**{"frame": CLIP.frames[0]} | arguments)
    assert np.array_equal(tracker.step(CLIP.frames[0], FIRST), FIRST)
