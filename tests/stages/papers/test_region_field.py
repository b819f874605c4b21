"""The region graph, the observables and the potentials, each against plain NumPy."""

import cv2
import numpy as np
import pytest
from scipy.sparse import csr_array

from clips import texture
from maskshed_stages.papers import observables, potentials, region_graph
from maskshed_stages.papers.pixel_crf import table_cost, window_neighbours
from maskshed_stages.papers.settings import CrfSettings
from maskshed_stages.papers.tally import multiply, tally

COUNT = 7


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def dense(rows, width):
    return csr_array((rows.values, rows.columns, rows.starts), (len(rows.starts) - 1, width)).toarray()


def count_pairs(rows, columns, shape):
    counts = np.zeros(shape)
    np.add.at(counts, (rows, columns), 1)
    return counts


def random_regions(rng):
    return (
        rng.permutation(np.arange(30) % COUNT)
        .reshape(5, 6)
        .repeat(3, axis=0)
        .repeat(2, axis=1)
        .astype(np.int32)
    )


def bhattacharyya(ones, others):
    ones, others = (np.sqrt(h / h.sum(axis=1, keepdims=True)) for h in (ones, others))
    return np.sqrt(np.maximum(1 - ones @ others.T, 0))


def test_tally_counts_pairs_and_multiplies(rng):
    rows, columns = rng.integers(1, 9, 60, np.int32), rng.integers(0, 5, 60, np.int32)
    counts, factor = tally(rows, columns, (11, 5)), rng.random((5, 3))
    np.testing.assert_array_equal(dense(counts, 5), count_pairs(rows, columns, (11, 5)))
    np.testing.assert_allclose(multiply(counts, factor), dense(counts, 5) @ factor, rtol=1e-5)


def test_spatial_weights_are_symmetric_shares_of_the_border(rng):
    regions = random_regions(rng)
    lengths = sum(count_pairs(r[:-1], r[1:], (COUNT, COUNT)) for r in (regions, regions.T)) * (
        1 - np.eye(COUNT)
    )
    shares = (lengths + lengths.T) / (lengths + lengths.T).sum(axis=1, keepdims=True)
    weights = dense(region_graph.spatial_neighbours(regions, COUNT), COUNT)
    np.testing.assert_allclose(weights, (shares + shares.T) / 2, rtol=1e-5)


def test_temporal_neighbours_lie_under_the_region_moved_back_by_its_mean_flow(rng):
    regions, previous = random_regions(rng), random_regions(rng)
    flow = (rng.normal(0, 4, (COUNT, 2))[regions] + rng.normal(0, 1, (*regions.shape, 2))).astype(np.float32)
    area, mean_flow = region_graph.area_and_mean_flow(regions, COUNT, flow)
    overlaps = dense(region_graph.temporal_neighbours(regions, area, mean_flow, previous), COUNT)
    for region in range(COUNT):
        y, x = np.nonzero(regions == region)
        np.testing.assert_allclose(mean_flow[region], flow[y, x].mean(axis=0), atol=1e-4)
        u, v = np.rint(mean_flow[region]).astype(int)
        under = previous[np.clip(y + v, 0, 14), np.clip(x + u, 0, 11)]
        np.testing.assert_allclose(overlaps[region], np.bincount(under, minlength=COUNT) / len(y), rtol=1e-5)


def test_appearance_is_hue_by_saturation_followed_by_value(rng):
    regions, rgb = random_regions(rng), texture(12, 15, rng.integers(99), grain=2)
    h, s, v = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL).transpose(2, 0, 1) / 256
    joint = (np.floor(h * 10 + 0.5) % 10 * 10 + np.floor(s * 10)).astype(int)
    joint[s * v * 256**2 < observables.LEAST_CHROMA * 255] = 0
    expected = [
        count_pairs(regions, joint, (COUNT, 100)),
        count_pairs(regions, (v * 10).astype(int), (COUNT, 10)),
    ]
    histograms = observables.appearance_histograms(regions, COUNT, rgb, 10)
    np.testing.assert_array_equal(dense(histograms, 110), np.hstack(expected))


def test_reds_share_a_bin_and_so_do_greys():
    rgb = np.array([[[200, 0, 4], [200, 4, 0], [100, 103, 100], [3, 0, 5]]], np.uint8)
    assert observables.colour_bins(rgb, 10)[0].tolist() == [9, 9, 0, 0]


def test_flow_bins_widen_with_speed_and_rest_has_one():
    speeds = np.array([-1e4, -8, -2, -0.6, -0.2, -0.03, 0, 0.03, 0.2, 0.6, 2, 8, 1e4], np.float32)
    expected = np.array([0, 1, 2, 3, 4, 5, 5, 5, 6, 7, 8, 9, 9])
    bins = observables.flow_bins(np.stack([speeds, speeds[::-1]], axis=1), 10)
    np.testing.assert_array_equal(bins, expected * 10 + expected[::-1])


def test_distances_are_bhattacharyyas(rng):
    regions = random_regions(rng)
    motion = observables.motion_histograms(
        regions, COUNT, rng.normal(0, 1, (15, 12, 2)).astype(np.float32), 4
    )
    histograms, models = dense(motion, 16), rng.integers(0, 50, (3, 16)).astype(float)
    np.testing.assert_allclose(
        potentials.model_distance(motion, models), bhattacharyya(histograms, models), atol=1e-4
    )
    assert (potentials.model_distance(motion, np.zeros((1, 16))) == 1).all()

    neighbours = region_graph.spatial_neighbours(regions, COUNT)
    distance = potentials.neighbour_distance(motion, 16, neighbours)
    coupling = potentials.pairwise_coupling(
        neighbours, distance, CrfSettings(spatial_weight=3, pairwise_motion_weight=2)
    )
    expected = dense(neighbours, COUNT) * (3 - 2 * bhattacharyya(histograms, histograms))
    np.testing.assert_allclose(dense(coupling, COUNT), expected, atol=1e-4)


@pytest.mark.parametrize(("temporal_weight", "label"), [(0, 0), (2, 1)])
def test_the_last_belief_outweighs_weak_evidence(temporal_weight, label):
    alone = region_graph.spatial_neighbours(np.zeros((2, 2), np.int32), 1)
    cost, carried = np.array([[0.2, 0.7]]), np.array([[0.1, 0.9]])
    settings = CrfSettings(temporal_weight=temporal_weight)
    assert (
        potentials.minimise_energy(cost, cost, carried, np.zeros(2), alone, settings).belief.argmax() == label
    )


def test_a_pixels_neighbours_fill_its_five_by_five_window():
    y, x = np.indices((6, 8)).reshape(2, -1)
    steps = np.maximum(abs(y[:, None] - y), abs(x[:, None] - x))
    np.testing.assert_allclose(dense(window_neighbours(6, 8), 48), ((steps > 0) & (steps <= 2)) / 24)


def test_lookup_tables_are_distributions_with_no_impossible_bin():
    chances = np.exp(-table_cost(np.array([[30.0, 10, 0, 0], [0, 0, 0, 0]])))
    np.testing.assert_allclose(chances.T, [[0.7, 0.25, 0.025, 0.025], [0.25] * 4], rtol=1e-5)
