"""What the pipeline relies on, for every method."""

import io
import json
import pickle

import numpy as np
import pytest

from clips import moving_objects, overlap
from maskshed_stages.core.evidence import (
    Absence,
    Hint,
    MaskPrompt,
    hint_of,
)
from maskshed_stages.core.method import METHODS, build_method
from maskshed_stages.core.records import CERTAIN, Point, Search

CLIP = moving_objects(frames=8, objects=2)
NAMES = [
    pytest.param(name, marks=[pytest.mark.models] * (name in ("accurate", "keyframe"))) for name in METHODS
]


@pytest.fixture(params=NAMES)
def method(request):
    return build_method(request.param)


def observe(method, frames):
    observer = method.observer()
    pictures = [method.prepare(frame) for frame in frames]
    return [(picture, observer.observe(picture)) for picture in pictures]


def follow(method, frames, prompts, search=None):
    """Each frame's beliefs and its masks by id, checked against the contract. `prompts` are by frame."""
    running = method.start(search)
    results = []
    for number, (picture, observation) in enumerate(observe(method, frames)):
        beliefs = running.step(observation, prompts.get(number, ()))
        check_beliefs(beliefs, observation)
        masks = full_masks(method.finish(picture, observation, beliefs), frames[number].shape[:2])
        results.append((beliefs, dict(zip(beliefs.object_ids.tolist(), masks, strict=True))))
    return results


def check_beliefs(beliefs, observation):
    count = len(beliefs.object_ids)
    assert len(set(beliefs.object_ids)) == count
    assert beliefs.probability.dtype == np.uint8
    assert len(beliefs.probability) == count
    assert beliefs.probability.shape[1] > observation.regions.max()
    assert (beliefs.probability.sum(axis=0) <= CERTAIN + count / 2).all()
    assert beliefs.boxes.shape == (count, 4)
    assert beliefs.motion.shape == (count, 2)
    assert beliefs.confidence.shape == beliefs.since_prompt.shape == (count,)
    assert ((beliefs.confidence >= 0) & (beliefs.confidence <= 1)).all()


def full_masks(patches, shape):
    masks = np.zeros((len(patches), *shape), bool)
    for mask, patch in zip(masks, patches, strict=True):
        height, width = patch.mask.shape
        assert patch.mask.dtype == bool
        assert min(patch.x0, patch.y0) >= 0
        mask[patch.y0 : patch.y0 + height, patch.x0 : patch.x0 + width] = patch.mask
    assert (masks.sum(axis=0) <= 1).all()
    return masks


def mask_prompt(clip, frame, object_id, as_id=None):
    return MaskPrompt(as_id or object_id, mask=clip.truth[frame] == object_id)


def read_only(record):
    """A copy as Ray delivers it: its arrays are views of buffers that cannot be written."""
    buffers = []
    data = pickle.dumps(record, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytes(buffer.raw()) for buffer in buffers])


def assert_same_beliefs(ours, theirs):
    for name in ("object_ids", "probability", "boxes", "motion", "confidence", "since_prompt"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)


def test_two_masks_are_followed_under_their_own_ids(method):
    prompts = {0: [mask_prompt(CLIP, 0, 1, as_id=70_000), mask_prompt(CLIP, 0, 2, as_id=3)]}
    beliefs, masks = follow(method, CLIP.frames, prompts)[-1]
    assert overlap(masks[70_000], CLIP.truth[-1] == 1) > 0.7
    assert overlap(masks[3], CLIP.truth[-1] == 2) > 0.7
    assert method.always_returns or beliefs.since_prompt.tolist() == [7, 7]
    row = beliefs.object_ids.tolist().index(70_000)
    np.testing.assert_allclose(beliefs.boxes[row], CLIP.box(7), atol=10)
    np.testing.assert_allclose(beliefs.motion[row], np.subtract(CLIP.centre(7), CLIP.centre(6)), atol=1)


def test_a_box_starts_an_object(method):
    masks = follow(method, CLIP.frames, {1: [Hint(1, box=CLIP.box(1))]})[-1][1]
    assert overlap(masks[1], CLIP.truth[-1] == 1) > 0.5


def test_a_point_starts_an_object_that_stays_on_its_target(method):
    mask = follow(method, CLIP.frames, {1: [Hint(1, points=(Point(*CLIP.centre(1)),))]})[-1][1][1]
    assert mask.any()
    assert (CLIP.truth[-1][mask] == 1).mean() > 0.6


def test_seeding_keeps_the_prompts_in_order(method):
    prompts = [Hint(4, box=CLIP.box(0)), Hint(2, points=(Point(*CLIP.centre(0, 2)),))]
    seeded = method.seed([method.prepare(frame) for frame in CLIP.frames[: method.seed_frames + 1]], prompts)
    assert list(map(hint_of, seeded)) == prompts


def test_an_object_joins_later_and_absent_hides_only_the_one_it_names(method):
    prompts = {1: [mask_prompt(CLIP, 1, 1)], 3: [mask_prompt(CLIP, 3, 2)], 6: [Absence(1)]}
    results = follow(method, CLIP.frames, prompts)
    assert [sorted(masks) for _, masks in results[:4]] == [[], [1], [1], [1, 2]]
    beliefs, masks = results[6]
    assert not masks[1].any()
    assert np.isnan(beliefs.boxes[beliefs.object_ids == 1]).all()
    assert overlap(masks[2], CLIP.truth[6] == 2) > 0.7


def test_an_object_that_was_only_ever_absent_is_not_invented(method):
    results = follow(method, CLIP.frames[:4], {0: [Absence(5), mask_prompt(CLIP, 0, 1)]})
    assert not any(masks[5].any() for _, masks in results if 5 in masks)
    assert overlap(results[-1][1][1], CLIP.truth[3] == 1) > 0.7


def test_a_mask_corrects_an_object(method):
    prompts = {0: [mask_prompt(CLIP, 0, 1)], 4: [mask_prompt(CLIP, 4, 2, as_id=1)]}
    beliefs, masks = follow(method, CLIP.frames, prompts)[-1]
    assert overlap(masks[1], CLIP.truth[-1] == 2) > 0.7
    assert method.always_returns or beliefs.since_prompt.tolist() == [3]


def test_a_retired_object_leaves_and_the_other_goes_on(method):
    running = method.start()
    for number, (picture, observation) in enumerate(observe(method, CLIP.frames)):
        beliefs = running.step(observation, [] if number else [mask_prompt(CLIP, 0, k) for k in (1, 2)])
        if number == 3:
            running.retire(1)
        masks = full_masks(method.finish(picture, observation, beliefs), CLIP.truth[0].shape)
    assert beliefs.object_ids.tolist() == [2]
    assert overlap(masks[0], CLIP.truth[-1] == 2) > 0.7


@pytest.mark.parametrize("searching", [False, True])
def test_saving_and_going_on_at_every_frame_changes_nothing(method, searching):
    search = Search(first_id=10) if searching and method.can_search else None
    prompts = {1: [mask_prompt(CLIP, 1, 1)], 3: [Hint(2, box=CLIP.box(3, 2))], 5: [Absence(1)]}
    unbroken, resumed = method.start(search), method.start(search)
    for number, (_, observation) in enumerate(observe(method, CLIP.frames)):
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **resumed.save())
        resumed = method.start(search, read_only(dict(np.load(io.BytesIO(file.getvalue())))))
        given = prompts.get(number, ())
        assert_same_beliefs(resumed.step(observation, given), unbroken.step(observation, given))


def test_a_snapshot_does_not_change_as_the_filter_goes_on(method):
    observations = [observation for _, observation in observe(method, CLIP.frames[:3])]
    running = method.start()
    running.step(observations[0], [mask_prompt(CLIP, 0, 1)])
    snapshot = running.save()
    expected = [running.step(observation) for observation in observations[1:]]
    assert_same_beliefs(method.start(state=snapshot).step(observations[1]), expected[0])


def test_the_state_does_not_grow_with_time(method):
    clip = moving_objects(frames=60, size=(64, 48), speed=1)
    running, sizes = method.start(), []
    for number, (_, observation) in enumerate(observe(method, clip.frames)):
        running.step(observation, [] if number else [mask_prompt(clip, 0, 1)])
        sizes.append(sum(array.nbytes for array in running.save().values()))
    assert max(sizes[45:]) < 1.2 * max(sizes[:45])


def test_chunks_of_one_frame_and_read_only_arrays_change_nothing(method):
    prompts = {0: [mask_prompt(CLIP, 0, 1)]}
    expected = follow(method, CLIP.frames[:5], prompts)
    method = pickle.loads(pickle.dumps(method))
    pictures = [read_only(method.prepare(read_only(frame))) for frame in CLIP.frames[:5]]
    running = method.start()
    for number, picture in enumerate(pictures):
        observer = method.observer()
        for earlier in pictures[max(number - method.context, 0) : number]:
            observer.prime(earlier)
        observation = read_only(observer.observe(picture))
        beliefs = read_only(running.step(observation, read_only(prompts.get(number, ()))))
        assert_same_beliefs(beliefs, expected[number][0])
        (mask,) = full_masks(method.finish(picture, observation, beliefs), CLIP.truth[0].shape)
        np.testing.assert_array_equal(mask, expected[number][1][1])


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (9, 7), (1, 300), (300, 2), (17, 2001)])
def test_tiny_and_narrow_frames_work(method, shape):
    frames = np.random.default_rng(0).integers(0, 256, (3, *shape, 3), np.uint8)
    prompts = {
        0: [MaskPrompt(1, mask=np.ones(shape, bool))],
        1: [Hint(2, box=(0, 0, 1, 1))],
        2: [Hint(3, points=(Point(shape[1] - 0.5, shape[0] - 0.5),))],
    }
    results = follow(method, frames, prompts)
    assert results[0][1][1].mean() > 0.9
    assert sorted(results[2][1]) == [1, 2, 3]
    if method.can_search:
        assert len(follow(method, frames, {}, Search())) == 3


def test_blank_frames_work(method):
    results = follow(method, np.zeros_like(CLIP.frames[:3]), {0: [mask_prompt(CLIP, 0, 1)]})
    assert list(results[-1][1]) == [1]


def test_large_frames_are_worked_on_at_a_bounded_size(method):
    clip = moving_objects(frames=2, size=(320, 180))
    frames, truth = (array.repeat(8, axis=1).repeat(8, axis=2) for array in (clip.frames, clip.truth))
    assert observe(method, frames[:1])[0][1].regions.size <= 854 * 480
    masks = follow(method, frames, {0: [MaskPrompt(1, mask=truth[0] == 1)]})[-1][1]
    assert overlap(masks[1], truth[-1] == 1) > 0.8


def test_a_search_numbers_its_objects_from_the_first_id_and_keeps_out_of_what_is_ignored(method):
    if not method.can_search:
        assert follow(method, CLIP.frames[:2], {})[-1][1] == {}
        return
    clip = moving_objects(frames=16, objects=2)
    ignore = np.zeros(clip.truth[0].shape, bool)
    ignore[60:] = True
    masks = follow(method, clip.frames, {}, Search(ignore=ignore, first_id=40))[-1][1]
    assert min(masks) >= 40
    assert not any(mask[64:].any() for mask in masks.values())
    assert np.any(list(masks.values()), axis=0)[clip.truth[-1] == 1].mean() > 0.7


@pytest.mark.parametrize("name", NAMES)
def test_settings_are_json_and_an_unknown_one_is_refused_in_one_line(name):
    described = build_method(name).describe()
    assert json.loads(json.dumps(described)) == described
    with pytest.raises(ValueError, match=r"\A[^\n]*'no_such_thing'[^\n]*\Z"):
        build_method(name, {"no_such_thing": 1})
