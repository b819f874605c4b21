"""The parts of `keyframe` that need no model."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clips import overlap, texture
from maskshed_stages.core.records import Patch
from maskshed_stages.segmenter.refine import EVEN
from maskshed_stages.tracking.keyframes.outline import amended, outline
from maskshed_stages.tracking.keyframes.view import FINE_CELL, View
from maskshed_stages.tracking.keyframes.witness import MOST_CREDIT, Witness

SHAPE = 240, 320
GRID = SHAPE[0] // FINE_CELL, SHAPE[1] // FINE_CELL


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 319), st.integers(0, 239), st.integers(1, 320), st.integers(1, 240))
def test_a_view_lies_in_the_frame_and_holds_its_box(x, y, width, height):
    box = x, y, min(x + width, SHAPE[1]), min(y + height, SHAPE[0])
    x0, y0, x1, y1 = View.around(box, SHAPE).box
    assert 0 <= x0 <= box[0] and box[2] <= x1 <= SHAPE[1]
    assert 0 <= y0 <= box[1] and box[3] <= y1 <= SHAPE[0]


def asked_frames(budget, confidences):
    witness, asked = Witness(1, memories=np.ones((1, 1))), []
    for number, confidence in enumerate(confidences):
        witness.advance(np.zeros((2, *GRID), np.float32), budget, confidence)
        if witness.is_due(budget):
            witness.pay()
            asked.append(number)
    return np.array(asked)


@pytest.mark.parametrize("budget", [0.05, 0.25, 1])
def test_keyframes_keep_within_the_budget_and_gather_where_the_filter_doubts(budget):
    asked = asked_frames(budget, [0.99] * 300 + [0.3] * 300)
    assert len(asked) <= budget * 600 + 1
    sure, unsure = (asked < 300).sum(), (asked >= 300).sum()
    assert budget * 300 / 4 < sure < unsure / 2
    assert budget * 300 - 1 <= unsure <= budget * 300 + MOST_CREDIT


def test_memories_stay_few_and_keep_the_prompt_first():
    witness = Witness(1)
    for number in range(9):
        witness.memorise(np.full(2, number), afresh=number == 3)
    assert witness.memories[:, 0].tolist() == [3, 8, 7]


def kite():
    """A disc on a string, in front of a texture."""
    mask = np.zeros(SHAPE, np.uint8)
    cv2.circle(mask, (120, 80), 30, 1, -1)
    cv2.line(mask, (120, 80), (170, 190), 1, 2)
    return texture(*SHAPE[::-1])[..., 0] // 2 + 120 * mask, mask > 0


def test_an_outline_follows_a_thin_part_and_adds_it_to_what_the_regions_give():
    (luma, mask), witness = kite(), Witness(1)
    witness.keep(np.where(mask, 5.0, -5.0), luma)
    # The coarse flow is two pixels out.
    witness.advance(np.full((2, *GRID), -4 / FINE_CELL, np.float32), 0.25, 0.9)
    later, moved = (np.roll(image, 6, (0, 1)) for image in (luma, mask))
    unsure = np.full((170, 120), EVEN - 30, np.uint8)
    cv2.circle(unsure, (40, 40), 30, 255, -1)
    scores = amended(Patch(86, 46, unsure), [outline(witness, later, (96, 56, 156, 116))])
    found = np.zeros(SHAPE, bool)
    found[scores.y0 :, scores.x0 :][: scores.mask.shape[0], : scores.mask.shape[1]] = scores.mask >= EVEN
    assert overlap(found[125:], moved[125:]) > 0.8
    assert overlap(found, moved) > 0.95


def test_an_outline_says_next_to_nothing_of_a_frame_that_does_not_match():
    (luma, mask), witness = kite(), Witness(1)
    witness.keep(np.where(mask, 5.0, -5.0), luma)
    witness.advance(np.zeros((2, *GRID), np.float32), 0.25, 0.9)
    other = outline(witness, texture(*SHAPE[::-1], seed=1)[..., 0] // 2, (90, 50, 150, 110))
    assert np.abs(other.evidence).max() < 5 < outline(witness, luma, (90, 50, 150, 110)).evidence.max() / 20


def test_a_half_hidden_object_keeps_a_view_of_its_whole():
    witness, whole = Witness(1), np.full(SHAPE, -5.0)
    whole[100:140, 100:220] = 5
    witness.keep(whole, np.zeros(SHAPE, np.uint8))
    assert witness.widened((100, 100, 160, 140)) == (40, 100, 220, 140)
