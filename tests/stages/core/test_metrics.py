import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt, gaussian_filter

from maskshed_stages.core.metrics import boundary_f, jaccard


def plain_f(found, truth):
    """The definition, on the whole frame."""

    def boundary(mask):
        padded = np.pad(mask, ((0, 1), (0, 1)), mode="edge")
        return (mask != padded[:-1, 1:]) | (mask != padded[1:, :-1]) | (mask != padded[1:, 1:])

    ours, theirs = boundary(found), boundary(truth)
    radius = np.ceil(0.008 * np.linalg.norm(truth.shape))
    precision = (distance_transform_edt(~theirs)[ours] <= radius).mean()
    recall = (distance_transform_edt(~ours)[theirs] <= radius).mean()
    return 2 * precision * recall / (precision + recall) if precision + recall else 0


@pytest.mark.parametrize("seed", range(10))
def test_f_equals_its_definition(seed):
    noise = gaussian_filter(np.random.default_rng(seed).random((2, 150, 260)), (0, 20, 20))
    found, truth = (field > np.quantile(field, 0.93) for field in (noise[0] + noise[1] / 4, noise[0]))
    assert boundary_f(found, truth) == pytest.approx(plain_f(found, truth))


def test_obvious_cases():
    empty = np.zeros((20, 20), bool)
    left, both = empty.copy(), empty.copy()
    left[5:10, 5:10] = both[5:10, 5:15] = True
    assert jaccard(left, both) == 0.5
    for score in (jaccard, boundary_f):
        assert score(empty, empty) == score(left, left) == score(~empty, ~empty) == 1
        assert score(empty, left) == score(left, empty) == 0
