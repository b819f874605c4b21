"""The order of a shot range's passes."""

from dataclasses import replace

import pytest

from maskshed.run.passes import BackwardPass, Phase, Place, first_pass, next_pass, with_backward_pass

STARTS = range(100, 200)


def forward(start):
    return Place(Phase.FORWARD, start, range(start, start))


def test_a_range_in_mid_video_first_seeks_a_cut():
    assert first_pass(STARTS, at_cut=True) == forward(100)
    seeking = first_pass(STARTS, at_cut=False)
    assert seeking.phase is Phase.SEEKING
    assert next_pass(replace(seeking, position=130), STARTS) == forward(130)
    assert next_pass(replace(seeking, position=200), STARTS).phase is Phase.DONE


@pytest.mark.parametrize(("end", "phase"), [(199, Phase.FORWARD), (200, Phase.DONE), (350, Phase.DONE)])
def test_only_a_shot_that_begins_in_the_range_is_done(end, phase):
    following = next_pass(replace(forward(130), position=end), STARTS)
    assert (following.phase, following.position) == (phase, end)


def test_backward_passes_come_latest_first_and_then_the_next_shot():
    early, late = BackwardPass(130, 135, 140), BackwardPass(150, 160, 160)
    place = with_backward_pass(with_backward_pass(forward(130), late), early)
    place = next_pass(replace(place, position=170), STARTS)
    assert place == Place(Phase.BACKWARD, 160, range(130, 170), (early, late))
    place = next_pass(replace(place, position=155), STARTS)
    assert place == Place(Phase.BACKWARD, 140, range(130, 170), (early,))
    assert next_pass(replace(place, position=129), STARTS) == forward(170)


def test_backward_passes_that_overlap_become_one_and_stay_in_their_shot():
    place = forward(130)
    for new in BackwardPass(110, 140, 140), BackwardPass(170, 180, 180), BackwardPass(140, 150, 155):
        place = with_backward_pass(place, new)
    assert place.backward_passes == (BackwardPass(130, 140, 155), BackwardPass(170, 180, 180))
