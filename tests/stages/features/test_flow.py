import numpy as np
import pytest

from clips import texture
from maskshed_stages.features.flow import Flow


def grey(width, height, seed=0):
    return np.ascontiguousarray(texture(width, height, seed)[..., 1])


@pytest.mark.parametrize("finest_scale", [0, 1])
def test_backward_flow_points_to_where_a_pixel_came_from(finest_scale):
    previous = grey(160, 120)
    flow = Flow(finest_scale).backward(np.roll(previous, (2, -3), axis=(0, 1)), previous)
    np.testing.assert_allclose(np.median(flow, axis=(0, 1)), (3, -2), atol=0.2)


@pytest.mark.parametrize("finest_scale", [0, 1, 2])
def test_any_size_works_and_earlier_calls_leave_no_trace(finest_scale):
    used = Flow(finest_scale)
    shapes = [(1, 1), (96, 128), (96, 128), (5, 5), (12, 40), (40, 12), (1, 900), (2000, 16), (96, 128)]
    for seed, (height, width) in enumerate(shapes):
        previous = grey(width, height, seed)
        current = np.roll(previous, seed, axis=1)
        flow = used.backward(current, previous)
        assert flow.shape == (height, width, 2)
        assert np.isfinite(flow).all()
        np.testing.assert_array_equal(flow, Flow(finest_scale).backward(current, previous))
