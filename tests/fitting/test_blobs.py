import numpy as np

from maskshed.fitting.blobs import MIXED, identify_blobs


def test_blobs_keep_their_ids_until_they_meet_and_are_then_unknown():
    labels = np.zeros((40, 120, 480), np.uint8)
    for t, mask in enumerate(labels):
        mask[20:60, 40 + 4 * t : 80 + 4 * t] = mask[20:60, 320 - 4 * t : 360 - 4 * t] = 1
        mask[90:, 420 + 4 * t : 460 + 4 * t] = 1
    foreground = labels > 0
    unsure = identify_blobs(labels)
    left, right, leaver = labels[0, 40, 60], labels[0, 40, 340], labels[0, 100, 440]
    assert np.array_equal(labels > 0, foreground) and len({left, right, leaver, MIXED}) == 4
    assert labels[20, 40, 140] == left and set(labels[35].ravel()) == {0, MIXED}
    assert unsure[35, [left, right, leaver]].tolist() == [True, True, False] and not unsure[20, left]
