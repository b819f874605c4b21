"""`keyframe` with no model: its parts, and its logic on the filter of `fast` with a fake SAM."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clips import moving_objects, overlap, texture
from maskshed_stages.core.evidence import Detection, Hint, Keyframe, MaskPrompt, Match
from maskshed_stages.core.method import build_method
from maskshed_stages.core.records import Patch, Point, Survey
from maskshed_stages.methods.keyframe import PicturingObserver
from maskshed_stages.models.sam_query import Answer
from maskshed_stages.segmenter.refine import EVEN
from maskshed_stages.tracking.keyframes.filter import KeyframeFilter
from maskshed_stages.tracking.keyframes.memory import MOST_CREDIT, SamMemory
from maskshed_stages.tracking.keyframes.outline import amended, outline
from maskshed_stages.tracking.keyframes.view import FINE_CELL, View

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
    memory, asked = SamMemory(1, memories=np.ones((1, 1))), []
    for number, confidence in enumerate(confidences):
        memory.advance(np.zeros((2, *GRID), np.float32), budget, confidence)
        if memory.is_due(budget):
            memory.pay()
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
    memory = SamMemory(1)
    for number in range(9):
        memory.memorise(np.full(2, number), afresh=number == 3)
    assert memory.memories[:, 0].tolist() == [3, 8, 7]


def kite():
    """A disc on a string, in front of a texture."""
    mask = np.zeros(SHAPE, np.uint8)
    cv2.circle(mask, (120, 80), 30, 1, -1)
    cv2.line(mask, (120, 80), (170, 190), 1, 2)
    return texture(*SHAPE[::-1])[..., 0] // 2 + 120 * mask, mask > 0


def test_an_outline_follows_a_thin_part_and_adds_it_to_what_the_regions_give():
    (luma, mask), memory = kite(), SamMemory(1)
    memory.keep(np.where(mask, 5.0, -5.0), luma)
    # The coarse flow is two pixels out.
    memory.advance(np.full((2, *GRID), -4 / FINE_CELL, np.float32), 0.25, 0.9)
    later, moved = (np.roll(image, 6, (0, 1)) for image in (luma, mask))
    unsure = np.full((170, 120), EVEN - 30, np.uint8)
    cv2.circle(unsure, (40, 40), 30, 255, -1)
    scores = amended(Patch(86, 46, unsure), [outline(memory, later, (96, 56, 156, 116))])
    found = np.zeros(SHAPE, bool)
    found[scores.y0 :, scores.x0 :][: scores.mask.shape[0], : scores.mask.shape[1]] = scores.mask >= EVEN
    assert overlap(found[125:], moved[125:]) > 0.8
    assert overlap(found, moved) > 0.95


def test_an_outline_says_next_to_nothing_of_a_frame_that_does_not_match():
    (luma, mask), memory = kite(), SamMemory(1)
    memory.keep(np.where(mask, 5.0, -5.0), luma)
    memory.advance(np.zeros((2, *GRID), np.float32), 0.25, 0.9)
    other = outline(memory, texture(*SHAPE[::-1], seed=1)[..., 0] // 2, (90, 50, 150, 110))
    assert np.abs(other.evidence).max() < 5 < outline(memory, luma, (90, 50, 150, 110)).evidence.max() / 20


def test_a_half_hidden_object_keeps_a_view_of_its_whole():
    memory, whole = SamMemory(1), np.full(SHAPE, -5.0)
    whole[100:140, 100:220] = 5
    memory.keep(whole, np.zeros(SHAPE, np.uint8))
    assert memory.widened((100, 100, 160, 140)) == (40, 100, 220, 140)


CLIP = moving_objects(frames=20, size=(240, 160))


class FakeSam(list):
    """Keeps its queries. By default it answers with whatever is red."""

    def __init__(self, answer=None):
        self.answer = answer

    def __call__(self, query):
        self.append(query)
        red = query.image[..., 0].astype(int) - query.image[..., 1] > 90
        logits = np.where(red, 9, -9).astype(np.float32)
        replaced = self.answer and not query.given
        return self.answer(logits) if replaced else Answer(logits, 0.95, True, np.zeros(1))


def filtered(sam, budget, evidence, frames=CLIP.frames, restart=False):
    """Each frame's beliefs, and the last mask. With `restart`, it is saved and loaded at each frame."""
    fast, state, results = build_method(), None, []
    observer, running = PicturingObserver(fast.observer()), KeyframeFilter(fast.start(), sam, budget, None)
    for number, frame in enumerate(frames):
        if restart:
            state = running.save()
            running = KeyframeFilter(fast.start(None, state, Survey()), sam, budget, state)
        observation = observer.observe(fast.prepare(frame))
        results.append(running.step(observation, evidence.get(number, ())))
    mask = cv2.resize(results[-1].probability[0][observation.regions], frame.shape[1::-1]) > 127
    return results, mask


FIRST_MASK = {0: [MaskPrompt(1, CLIP.truth[0] == 1)]}


def keyframes_of(results):
    return {
        t: [each]
        for t, beliefs in enumerate(results)
        for each in beliefs.handovers
        if isinstance(each, Keyframe)
    }


def test_sam_keeps_to_the_budget_and_a_backward_pass_takes_its_keyframes_without_asking():
    results, mask = filtered(sam := FakeSam(), 0.2, FIRST_MASK)
    assert 2 <= len(sam) <= 2 + 0.2 * 20 and overlap(mask, CLIP.truth[-1] == 1) > 0.85
    keyframes = keyframes_of(results)
    assert [each.reach for (each,) in keyframes.values()] == [0, *np.diff(list(keyframes))]
    last = max(keyframes)
    filtered(
        again := FakeSam(), 0.2, {last - t: each for t, each in keyframes.items()}, CLIP.frames[last::-1]
    )
    assert not again


def test_a_detector_on_every_frame_does_not_break_the_budget():
    boxes = {t: [Match(1, Detection(CLIP.box(t)))] for t in range(20)}
    _, mask = filtered(sam := FakeSam(), 0.1, boxes)
    assert len(sam) <= 2 + 0.1 * 20 and overlap(mask, CLIP.truth[-1] == 1) > 0.85


def test_a_sure_filter_keeps_an_object_that_sam_loses():
    sam = FakeSam(lambda logits: Answer(0 * logits - 9, 0.1, False, np.zeros(1)))
    _, mask = filtered(sam, 1, FIRST_MASK, CLIP.frames[:8])
    assert len(sam) > 2 and overlap(mask, CLIP.truth[7] == 1) > 0.85


def test_an_answer_that_ignores_a_click_is_not_taken():
    (x, y), sam = CLIP.centre(1), FakeSam(lambda logits: Answer(0 * logits + 9, 0.99, True, np.zeros(1)))
    click = {1: [Hint(1, CLIP.box(1), (Point(x, y + 40, False),))]}
    _, mask = filtered(sam, 0.25, FIRST_MASK | click, CLIP.frames[:2])
    assert overlap(mask, CLIP.truth[1] == 1) > 0.85


def test_saving_and_going_on_at_every_frame_asks_the_same():
    (unbroken, _), (broken, _) = (
        filtered(FakeSam(), 0.5, FIRST_MASK, CLIP.frames[:8], again) for again in (0, 1)
    )
    assert keyframes_of(unbroken).keys() == keyframes_of(broken).keys()
    np.testing.assert_array_equal(unbroken[-1].probability, broken[-1].probability)
