import numpy as np
import pytest

from maskshed_stages.features.window import Plane, Window
from maskshed_stages.segmenter.prediction import Prediction, compete
from maskshed_stages.segmenter.track import Prompting, _centroid

WINDOW = Window(0, 0, 8, 16)


@pytest.mark.parametrize("shape", [(1, 1), (5, 2), (2, 5), (3, 3)])
def test_the_centroid_of_any_narrow_belief_is_its_middle(shape):
    centre = _centroid(Plane(np.ones(shape, np.float32), top=10, left=20))
    np.testing.assert_allclose(centre, (20 + (shape[1] - 1) / 2, 10 + (shape[0] - 1) / 2))


@pytest.mark.parametrize(("prompted", "missed"), [((0, 5, 10), 2), ((0, 5), 0), ((0, 7, 10), 0)])
def test_only_an_even_pace_of_prompts_can_be_missed(prompted, missed):
    prompting = Prompting()
    for frame in range(22):
        prompting.advance(frame in prompted, others_prompted=frame % 5 == 0)
    assert prompting.missed == missed


@pytest.mark.parametrize(
    ("odds", "shown", "kept"),
    [((3, -3), False, 1), ((-2, -3), False, 0), ((-2, -3), True, 1), ((3, 3), False, 2)],
)
def test_unlikely_parts_are_taken_out_but_a_shown_object_keeps_its_best(odds, shown, kept):
    outputs = np.full((4, 8, 16), -6, np.float32)
    outputs[0, 2:5, 2:5] = outputs[0, 2:5, 10:13] = 5
    outputs[3, :, :8], outputs[3, :, 8:] = odds
    prediction = Prediction.of(outputs, WINDOW, np.zeros((8, 16), np.float32), shown)
    assert [prediction.logits[3, x] > 0 for x in (3, 11)] == [kept > 0, kept > 1]


def test_a_contested_region_goes_mostly_to_one_track_and_is_not_given_away_twice():
    claims = [Prediction(WINDOW, np.full((8, 16), level, np.float32), 1, 0) for level in (6, 5)]
    first, second = (belief.peak for belief in compete(claims, np.ones((8, 16), np.float32)))
    assert first > 0.85 and 0.99 < first + second <= 1
