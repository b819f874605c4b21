import numpy as np
import pytest

from maskshed_stages.features.motion import pull
from maskshed_stages.features.window import NEGLIGIBLE, Plane, Window

GRID = 20, 30


@pytest.mark.parametrize("seed", range(20))
def test_a_plane_behaves_as_the_whole_grid_that_it_stands_for(seed):
    random, grids = np.random.default_rng(seed), np.zeros((2, *GRID), np.float32)
    for grid in grids:
        y, x = random.integers(-3, GRID).clip(0)
        grid[y : y + 6, x : x + 7] = random.uniform(0.1, 1, grid[y : y + 6, x : x + 7].shape)
    plane, other = map(Plane.of, grids)
    flow, window = (
        random.uniform(-3, 3, (2, *GRID)).astype(np.float32),
        Window(*random.integers(10, size=2), 9, 15),
    )
    assert plane.values.size <= 42
    np.testing.assert_array_equal(plane.over(window), grids[0][window.crop])
    np.testing.assert_allclose(
        plane.carried(flow, 5).whole(GRID), pull(grids[0], flow, 0, 0), atol=NEGLIGIBLE
    )
    np.testing.assert_allclose(
        plane.towards(other, 0.25).whole(GRID), 0.75 * grids[0] + 0.25 * grids[1], atol=1e-6
    )
    assert plane.dot(grids[1]) == pytest.approx((grids[0] * grids[1]).sum(), abs=1e-4)
