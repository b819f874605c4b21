import numpy as np
import pytest

from maskshed_stages.core.evidence import (
    Absence,
    Discovery,
    MaskPrompt,
)
from maskshed_stages.core.records import CERTAIN, Beliefs, Patch
from maskshed_stages.core.rle import paint
from maskshed_stages.tracking.join import impose, join


def beliefs(rows, since=5, confidence=0.8, motion=(1, 2)):
    count = len(rows)
    return Beliefs(
        np.array(list(rows), np.int64),
        np.array(list(rows.values()), np.uint8),
        np.zeros((count, 4), np.float32),
        np.tile(np.float32(motion), (count, 1)),
        np.full(count, confidence, np.float32),
        np.full(count, since, np.int32),
    )


@pytest.mark.parametrize(
    ("forward", "backward", "expected"),
    [
        ({"since": 2}, {"since": 9}, [True, True, False, False]),
        ({"since": 9}, {"since": 2}, [True, False, True, False]),
        ({"since": 4, "confidence": 0.2}, {"since": 6}, [True, False, True, False]),
        ({"since": 2**30}, {"since": 900, "confidence": 0}, [True, False, True, False]),
    ],
)
def test_the_nearer_and_surer_pass_wins(forward, backward, expected):
    joined = join(beliefs({1: [255, 255, 0, 0]}, **forward), beliefs({1: [255, 0, 255, 0]}, **backward))
    assert (joined.probability[0] > CERTAIN / 2).tolist() == expected
    assert joined.probability[0, [0, 3]].tolist() == [255, 0]
    assert joined.since_prompt[0] == min(forward["since"], backward["since"])


def test_a_pass_in_which_the_object_is_absent_wins_only_near_its_prompt():
    def shown(frame):
        joined = join(beliefs({1: [255] * 9}, since=frame), beliefs({1: [0] * 9}, since=30 - frame))
        return joined.probability.min() > CERTAIN / 2

    assert [frame for frame in range(31) if not shown(frame)] == [27, 28, 29, 30]


def test_an_object_of_one_pass_is_kept_with_its_motion_forwards_in_time():
    forward, backward = beliefs({3: [200, 0]}), beliefs({1: [0, 90]}, motion=(-4, 0))
    joined = join(forward, backward)
    assert joined.object_ids.tolist() == [1, 3]
    assert joined.probability.tolist() == [[0, 90], [200, 0]]
    assert joined.motion.tolist() == [[4, 0], [1, 2]]
    assert join(None, backward).motion.tolist() == [[4, 0]]
    assert join(beliefs({1: [0, 9]}, motion=(np.nan, np.nan)), backward).motion.tolist() == [[4, 0]]


def test_forward_beliefs_move_to_the_backward_sites():
    forward_regions, backward_regions = np.array([[0, 0, 0, 1]]), np.array([[2, 2, 0, 0]])
    joined = join(beliefs({1: [200, 100]}), beliefs({2: [0, 0, 0]}), forward_regions, backward_regions)
    assert joined.probability[0].tolist() == [150, 0, 200]


def test_no_site_is_given_away_twice():
    rng = np.random.default_rng(0)
    sides = [
        beliefs(dict(zip(ids, rng.dirichlet([0.3] * 4, 500).T * CERTAIN, strict=False)), since=since)
        for ids, since in (((1, 2, 3), 3), ((2, 3, 4), 4))
    ]
    assert join(*sides).probability.sum(axis=0).max() <= CERTAIN


def test_given_masks_are_exact_and_estimates_are_not():
    given = np.zeros((3, 4), bool)
    given[:2, 1:3] = True
    patches = [Patch(0, y, np.ones((1, 4), bool)) for y in range(3)]
    prompts = [MaskPrompt(1, mask=given), Discovery(2, ~given, 1, 0), Absence(3)]
    labels = np.zeros((3, 4), int)
    for object_id, patch in enumerate(impose([1, 2, 3], patches, prompts), 1):
        paint(labels, patch, object_id)
    assert labels.tolist() == [[0, 1, 1, 0], [2, 1, 1, 2], [0, 0, 0, 0]]


def test_a_body_that_the_passes_give_to_different_objects_goes_to_one_and_leaves_no_crumbs():
    joined = join(beliefs({2: [250, 250, 250, 0]}), beliefs({1: [255, 255, 255, 200]}))
    assert joined.probability.tolist() == [[0, 0, 0, 0], [250, 250, 250, 0]]
