import io

import numpy as np
import pytest

from maskshed_stages.core.evidence import (
    Absence,
    Agreement,
    Detection,
    Detections,
    Discovery,
    Hint,
    Match,
    hint_of,
)
from maskshed_stages.core.records import Beliefs, Point, Survey
from maskshed_stages.tracking.manager import TrackManager


class Boxes:
    """A method and its filter, whose objects are boxes that move right by the observation."""

    def start(self, search=None, state=None, survey=None):
        self.boxes = {int(name): box for name, box in (state or {}).items()}
        return self

    def step(self, speed, prompts=()):
        self.boxes = {object_id: box + np.array([speed, 0] * 2) for object_id, box in self.boxes.items()}
        self.boxes |= {prompt.object_id: np.array(box_of(prompt), float) for prompt in prompts}
        boxes, count = np.reshape(list(self.boxes.values()), (-1, 4)), len(self.boxes)
        return Beliefs(
            np.array(list(self.boxes), int),
            None,
            boxes,
            np.tile([speed, 0], (count, 1)),
            np.ones(count),
            None,
        )

    def retire(self, object_id):
        del self.boxes[object_id]

    def save(self):
        return {str(object_id): box for object_id, box in self.boxes.items()}


def box_of(evidence):
    if isinstance(evidence, Discovery):
        return evidence.mask
    return (hint_of(evidence) and hint_of(evidence).box) or [np.nan] * 4


def seen(x, y=0, label=None, object_id=None, score=None):
    box = x, y, x + 20, y + 20
    return Hint(object_id, box, label=label) if object_id else Detections((Detection(box, label, score),))


def managed(fps=25, **options):
    return TrackManager(Boxes(), Survey(fps), **options)


def run(prompts, frames, speed=0, manager=None):
    """The live ids on each frame, and the prompts as they were named."""
    manager, live, named = manager or managed(), {}, {}
    for frame in frames:
        live[frame] = manager.step(speed, (400, 400), prompts.get(frame, ())).object_ids.tolist()
        named[frame] = manager.named
    return live, named


def ids(prompts):
    return [prompt.object_id for prompt in prompts if isinstance(prompt, Hint | Match)]


def test_detections_follow_their_objects_and_new_ones_get_new_ids():
    prompts = {0: [seen(0), seen(40)], 10: [seen(82), seen(300), seen(38)]}
    _, named = run(prompts, range(11), speed=4, manager=managed(first_id=5))
    assert (ids(named[0]), ids(named[10])) == ([5, 6], [6, 7, 5])


def test_labels_keep_objects_apart():
    manager = managed()
    prompts = {0: [seen(0, label="dog")], 1: [seen(0, label="cat"), seen(8, label="dog")]}
    assert ids(run(prompts, range(2), manager=manager)[1][1]) == [2, 1]
    assert manager.labels == {1: "dog", 2: "cat"}


def test_an_object_that_the_filter_lost_is_picked_up_nearby():
    assert ids(run({0: [seen(0)], 10: [seen(22)]}, range(11))[1][10]) == [1]
    assert ids(run({0: [seen(0)], 10: [seen(3)]}, range(11), speed=30)[1][10]) == [1]


@pytest.mark.parametrize(("every", "last_frame"), [(1, 41), (10, 49), (30, 89)])
def test_an_object_ends_when_detections_stop_confirming_it(every, last_frame):
    prompts = {frame: [seen(0), seen(0, 99)][: 1 + (frame <= 30)] for frame in range(0, 120, every)}
    live, _ = run(prompts, range(120))
    assert [frame for frame in live if 2 in live[frame]] == list(range(last_frame + 1))
    assert live[119] == [1]


def test_one_miss_is_forgiven_and_frames_without_detections_count():
    live, _ = run({frame: [seen(0)] for frame in (0, 10, 20, 40)}, range(100))
    assert [live[frame] for frame in (39, 65, 66)] == [[1], [1], []]


def test_one_round_of_detections_is_followed_to_the_end():
    assert run({0: [seen(0)]}, range(300))[0][299] == [1]


def test_a_users_object_takes_detections_but_never_ends():
    prompts = {0: [seen(0, object_id=3), seen(1)], 10: [seen(2)], 20: [seen(200)], 30: [seen(200)]}
    live, named = run(prompts, range(99), manager=managed(first_id=4))
    assert (ids(named[0]), ids(named[10]), ids(named[20]), live[98]) == ([3], [3], [4], [3])


def test_replayed_backwards_an_object_ends_before_its_first_detection():
    prompts = {frame: [seen(0), seen(0, 99)][: 1 + (frame >= 60)] for frame in range(0, 81, 10)}
    _, named = run(prompts, range(81))
    live, _ = run(named, range(80, -1, -1), manager=managed(backward=True))
    assert (live[41], live[40]) == ([1, 2], [1])


def test_a_users_new_id_takes_over_a_detected_object_in_both_directions():
    prompts = {0: [seen(0, label="dog"), seen(99)], 5: [seen(2, object_id=1)], 8: [seen(3)]}
    live, named = run(prompts, range(9), manager=(forward := managed(first_id=2)))
    assert (live[4], live[8], forward.labels[1]) == ([2, 3], [3, 1], "dog")
    backward = managed(first_id=2, backward=True)
    assert run(named, range(8, -1, -1), manager=backward)[0][0] == [1, 3]
    assert backward.step(0, (400, 400)).renamed == {2: 1}


def test_saving_and_going_on_at_any_frame_changes_nothing():
    rng = np.random.default_rng(0)
    prompts = {
        t: [seen(2 * t + rng.normal(), y, "é") for y in (0, 50, 99) if rng.random() < 0.4]
        for t in range(0, 90, 6)
    }
    expected, _ = run(prompts, range(90), speed=2)
    manager = managed()
    for frame in range(90):
        np.savez(file := io.BytesIO(), **manager.save())
        manager = managed(state=dict(np.load(io.BytesIO(file.getvalue()))))
        assert run(prompts, [frame], 2, manager)[0][frame] == expected[frame]
    assert max(map(max, filter(None, expected.values()))) > 3


def test_a_detector_that_finds_nothing_ends_an_object_sooner_than_its_silence():
    prompts = {0: [seen(0)], 10: [seen(0)], 20: [Detections()], 30: [Detections()]}
    live, _ = run(prompts, range(40))
    assert (live[29], live[30]) == ([1], [])


def test_a_track_keeps_the_score_of_its_best_detection():
    run(
        {t: [seen(0, score=score)] for t, score in enumerate([0.4, 0.9, 0.6])},
        range(3),
        manager=(manager := managed()),
    )
    assert manager.lives[1].score == 0.9


def test_not_this_and_a_click_that_agreed_start_no_object():
    outside, inside = (Hint(1, points=(Point(5, 5, inside),)) for inside in (False, True))
    live, named = run({0: [outside], 1: [inside, Agreement(1)]}, range(2))
    assert live == {0: [], 1: []} and named[0] == [outside]


def test_a_pass_that_has_the_object_takes_a_click_that_the_other_agreed_with():
    manager = TrackManager(method := Boxes(), Survey(), backward=True)
    run({0: [seen(0, object_id=1)], 1: [seen(50, object_id=1), Agreement(1)]}, range(2), manager=manager)
    assert method.boxes[1][0] == 50


@pytest.mark.parametrize(("x", "fps", "frames"), [(200, 25, 45), (200, 10, 18), (0, 25, 8), (380, 50, 15)])
def test_a_discovered_object_is_awaited_for_seconds_and_hardly_at_all_at_the_edge(x, fps, frames):
    manager = TrackManager(method := Boxes(), Survey(fps))
    method.boxes[1] = np.array([x, 100, x + 20, 120])
    run({}, [0], manager=manager)
    method.boxes[1] = np.full(4, np.nan)
    live, _ = run({}, range(99), manager=manager)
    assert sum(map(len, live.values())) == frames


def test_an_object_is_retraced_as_far_as_its_reach_and_a_users_is_awaited_for_good():
    prompts = {0: [seen(0, object_id=1), Discovery(2, (50, 50, 70, 70), 1, reach=5)], 1: [Absence(1)]}
    live, _ = run(prompts, range(300), manager=managed(first_id=2, backward=True))
    assert (live[5], live[6], live[299]) == ([1, 2], [1], [1])
