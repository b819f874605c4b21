import numpy as np
import pytest
from scipy import ndimage
from skimage import morphology, segmentation

from clips import moving_objects, texture
from maskshed_stages.papers.oversegmentation import (
    FLOW_CONTRAST,
    GRADIENT_STEPS,
    colour_and_speed,
    joint_gradient,
    oversegment,
)
from maskshed_stages.papers.settings import RegionCrfSettings
from maskshed_stages.papers.watershed import watershed

OVERSEGMENTERS = ["watershed", "grey-watershed", "normalized-cuts", "grid", "slic"]


def regions_of(rgb, name, flow=None):
    flow = np.zeros((*rgb.shape[:2], 2), np.float32) if flow is None else flow
    return oversegment(rgb, flow, RegionCrfSettings(oversegmenter=name))


def best_possible_error(regions, mask):
    inside, area = np.bincount(regions.ravel(), mask.ravel()), np.bincount(regions.ravel())
    return np.minimum(inside, area - inside).sum() / mask.sum()


@pytest.mark.parametrize("seed", range(5))
def test_the_watershed_equals_scikit_images(seed):
    landscape = np.random.default_rng(seed).permutation(23 * 31).reshape(23, 31).astype(np.uint16)
    np.testing.assert_array_equal(watershed(landscape) + 1, segmentation.watershed(landscape))


@pytest.mark.parametrize("seed", range(5))
def test_each_flat_minimum_gets_one_connected_basin(seed):
    landscape = np.random.default_rng(seed).integers(0, 4, (20, 25)).astype(np.uint16)
    minima, count = ndimage.label(morphology.local_minima(landscape, connectivity=1))
    basins = watershed(landscape)
    np.testing.assert_array_equal(basins[minima > 0] + 1, minima[minima > 0])
    assert [ndimage.label(basins == basin)[1] for basin in np.unique(basins)] == [1] * count


def test_a_plateau_between_two_basins_is_halved():
    assert watershed(np.array([[0, 5, 5, 5, 5, 1]], np.uint16)).tolist() == [[0, 0, 0, 1, 1, 1]]


def test_the_gradient_is_the_steepest_among_the_smoothed_planes():
    planes = texture(40, 30).astype(np.float32)
    smooth = ndimage.gaussian_filter(planes, (2, 2, 0), mode="nearest", truncate=3)
    expected = np.hypot(*np.gradient(smooth, axis=(0, 1))).max(axis=2) * GRADIENT_STEPS
    np.testing.assert_allclose(joint_gradient(planes, 2)[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1.01)


def test_hue_wraps_round_and_counts_for_nothing_in_grey():
    rgb = np.array([[[200, 0, 4], [200, 4, 0], [100, 101, 100], [101, 100, 101], [0, 200, 0]]], np.uint8)
    planes = colour_and_speed(rgb, np.full((1, 5, 2), (3, 4), np.float32))[0]
    assert np.abs(planes[0] - planes[1]).max() < 12
    assert np.abs(planes[2] - planes[3]).max() < 3
    assert np.abs(planes[0] - planes[4]).max() > 200
    np.testing.assert_allclose(planes[:, 3], 5 * FLOW_CONTRAST)


def test_motion_alone_makes_a_boundary():
    flow = np.zeros((30, 40, 2), np.float32)
    flow[:, 25:, 0] = 3
    regions = regions_of(np.full((30, 40, 3), 90, np.uint8), "watershed", flow)
    assert regions.max() == 1
    assert best_possible_error(regions, flow[..., 0] > 0) < 0.1


@pytest.mark.parametrize("name", OVERSEGMENTERS)
def test_regions_are_numbered_without_gaps_and_can_trace_an_object(name):
    clip = moving_objects(frames=1, size=(96, 72))
    regions = regions_of(clip.frames[0], name)
    assert regions.dtype == np.int32
    assert np.bincount(regions.ravel()).all()
    assert 20 < regions.max() < 400
    assert best_possible_error(regions, clip.truth[0] == 1) < (
        0.5 if name in ("grid", "grey-watershed") else 0.2
    )
    np.testing.assert_array_equal(regions, regions_of(clip.frames[0], name))


@pytest.mark.parametrize("name", OVERSEGMENTERS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (1, 90), (30, 40)])
def test_tiny_and_blank_frames_have_regions(name, shape):
    regions = regions_of(np.zeros((*shape, 3), np.uint8), name)
    assert regions.shape == shape
    assert np.bincount(regions.ravel()).all()


def test_the_grid_of_the_thesis_has_192_squares():
    assert np.bincount(regions_of(texture(160, 120), "grid").ravel()).tolist() == [100] * 192
