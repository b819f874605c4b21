import io

import numpy as np
import pytest

from maskshed_stages.core.records import Beliefs, Prompt
from maskshed_stages.tracking.association import Associator


class Boxes:
    """A method and its filter, whose objects are boxes that move right by the observation."""

    def start(self, search=None, state=None):
        self.boxes = {int(name): box for name, box in (state or {}).items()}
        return self

    def step(self, speed, prompts=()):
        self.boxes = {object_id: box + np.array([speed, 0] * 2) for object_id, box in self.boxes.items()}
        self.boxes |= {prompt.object_id: np.array(prompt.box or [np.nan] * 4) for prompt in prompts}
        boxes, count = np.reshape(list(self.boxes.values()), (-1, 4)), len(self.boxes)
        return Beliefs(
            np.array(list(self.boxes), int), None, boxes, np.tile([speed, 0], (count, 1)), None, None
        )

    def retire(self, object_id):
        del self.boxes[object_id]

    def save(self):
        return {str(object_id): box for object_id, box in self.boxes.items()}


def seen(x, y=0, label=None, object_id=None):
    return Prompt(object_id, box=(x, y, x + 20, y + 20), label=label)


def run(prompts, frames, speed=0, associator=None):
    """The live ids on each frame, and the prompts as they were named."""
    associator, live, named = associator or Associator(Boxes()), {}, {}
    for frame in frames:
        live[frame] = associator.step(speed, prompts.get(frame, ())).object_ids.tolist()
        named[frame] = associator.named
    return live, named


def ids(prompts):
    return [prompt.object_id for prompt in prompts]


def test_detections_follow_their_objects_and_new_ones_get_new_ids():
    prompts = {0: [seen(0), seen(40)], 10: [seen(82), seen(300), seen(38)]}
    _, named = run(prompts, range(11), speed=4, associator=Associator(Boxes(), first_id=5))
    assert (ids(named[0]), ids(named[10])) == ([5, 6], [6, 7, 5])


def test_labels_keep_objects_apart():
    associator = Associator(Boxes())
    prompts = {0: [seen(0, label="dog")], 1: [seen(0, label="cat"), seen(8, label="dog")]}
    assert ids(run(prompts, range(2), associator=associator)[1][1]) == [2, 1]
    assert associator.labels == {1: "dog", 2: "cat"}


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
    live, named = run(prompts, range(99), associator=Associator(Boxes(), first_id=4))
    assert (ids(named[0]), ids(named[10]), ids(named[20]), live[98]) == ([3], [3], [4], [3])


def test_replayed_backwards_an_object_ends_before_its_first_detection():
    prompts = {frame: [seen(0), seen(0, 99)][: 1 + (frame >= 60)] for frame in range(0, 81, 10)}
    _, named = run(prompts, range(81))
    live, _ = run(named, range(80, -1, -1))
    assert (live[41], live[40]) == ([1, 2], [1])


def test_a_users_new_id_takes_over_a_detected_object_in_both_directions():
    prompts = {0: [seen(0, label="dog"), seen(99)], 5: [seen(2, object_id=1)], 8: [seen(3)]}
    live, named = run(prompts, range(9), associator=Associator(Boxes(), first_id=2))
    assert (live[4], live[8], named[5][0].label) == ([2, 3], [3, 1], "dog")
    backward = Associator(Boxes(), first_id=2)
    assert run(named, range(8, -1, -1), associator=backward)[0][0] == [1, 3]
    assert backward.step(0).ids_now == {2: 1}


def test_saving_and_going_on_at_any_frame_changes_nothing():
    rng = np.random.default_rng(0)
    prompts = {
        t: [seen(2 * t + rng.normal(), y, "é") for y in (0, 50, 99) if rng.random() < 0.4]
        for t in range(0, 90, 6)
    }
    expected, _ = run(prompts, range(90), speed=2)
    associator = Associator(Boxes())
    for frame in range(90):
        np.savez(file := io.BytesIO(), **associator.save())
        associator = Associator(Boxes(), state=dict(np.load(io.BytesIO(file.getvalue()))))
        assert run(prompts, [frame], 2, associator)[0][frame] == expected[frame]
    assert max(map(max, filter(None, expected.values()))) > 3
