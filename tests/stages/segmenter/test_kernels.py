"""The kernels of `fast`, each against plain NumPy or SciPy."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.graph import MCP_Flexible

from maskshed_stages.features.motion import chain, displacement, fit_motion, motion_field, pull
from maskshed_stages.features.observe import LOOK, flow_sources, region_statistics
from maskshed_stages.features.picture import CELL, grid_shape
from maskshed_stages.features.regions import CHROMA_GAIN, COMPACTNESS, assign, oversegment, region_means
from maskshed_stages.features.window import Window
from maskshed_stages.segmenter import matching
from maskshed_stages.segmenter.cues import carry
from maskshed_stages.segmenter.hints import geodesic

ROWS, COLUMNS = 9, 12
PIXELS = ROWS * CELL, COLUMNS * CELL


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


def floats(random, *shape):
    return random.random(shape, np.float32)


def some_regions(random):
    return oversegment(random.integers(100, 140, (*PIXELS, 3), dtype=np.uint8))


def means(regions, image):
    return ndimage.mean(image.astype(float), regions, np.unique(regions))


def test_each_pixel_joins_the_nearest_of_its_nine_seeds(random):
    planes = random.integers(256, size=(3, *PIXELS), dtype=np.uint8)
    ys, xs = np.mgrid[:ROWS, :COLUMNS]
    seeds = np.dstack([255 * floats(random, ROWS, COLUMNS, 3), CELL * xs + 1.5, CELL * ys + 1.5]).astype("f")
    y, x = np.indices(PIXELS).reshape(2, -1, 1)
    pixels = np.hstack([planes.reshape(3, -1).T, x, y])
    gains = [1, CHROMA_GAIN, CHROMA_GAIN, COMPACTNESS, COMPACTNESS]
    distances = np.square((pixels[:, None] - seeds.reshape(-1, 5)) * gains).sum(2)
    distances[(abs(y // CELL - ys.ravel()) > 1) | (abs(x // CELL - xs.ravel()) > 1)] = np.inf
    chosen = distances[np.arange(len(pixels)), assign(planes, seeds, 1).ravel()]
    np.testing.assert_allclose(chosen, distances.min(1), rtol=1e-4)


def test_regions_keep_to_one_side_of_an_edge():
    y, x = np.indices(PIXELS)
    side = x + y // 2 > 30
    regions = oversegment(np.where(side[..., None], 200, [40, 128, 128]).astype(np.uint8))
    assert set(means(regions, side)) == {0, 1}


def test_region_statistics(random):
    regions, flow = some_regions(random), floats(random, *PIXELS, 2)
    colour = random.integers(256, size=(*PIXELS, 3), dtype=np.uint8)
    gradient, *errors = random.integers(256, size=(3, *PIXELS), dtype=np.uint8)
    found = region_statistics(regions, colour, gradient, flow, *errors).reshape(11, -1)
    images = [
        *colour.transpose(2, 0, 1),
        gradient,
        *flow.transpose(2, 0, 1),
        *errors,
        *np.indices(PIXELS)[::-1],
    ]
    np.testing.assert_allclose(found[:10, np.unique(regions)], [means(regions, i) for i in images], rtol=1e-4)
    np.testing.assert_array_equal(found[10], np.bincount(regions.ravel(), minlength=ROWS * COLUMNS))


def test_beliefs_are_carried_along_the_flow(random):
    before, regions, belief = some_regions(random), some_regions(random), floats(random, ROWS, COLUMNS)
    flow = 12 * floats(random, *PIXELS, 2) - 6
    sources = flow_sources(before, flow)
    places = np.indices(PIXELS) + flow.transpose(2, 0, 1)[::-1]
    np.testing.assert_array_equal(sources, ndimage.map_coordinates(before, places, order=0, mode="nearest"))
    whole, painted = carry(belief, regions, sources, 0, 0, ROWS, COLUMNS), belief.ravel()[sources]
    np.testing.assert_allclose(whole.ravel()[np.unique(regions)], means(regions, painted), rtol=1e-4)
    np.testing.assert_allclose(region_means(regions, painted), whole, atol=0.01)
    np.testing.assert_array_equal(carry(belief, regions, sources, 2, 3, 4, 5), whole[2:6, 3:8])


def test_pull_is_bilinear(random):
    plane, field = floats(random, ROWS, COLUMNS), 8 * floats(random, 2, 4, 5) - 4
    places = np.mgrid[2:6, 3:8] + field[::-1]
    expected = ndimage.map_coordinates(plane, places, order=1, mode="nearest")
    np.testing.assert_allclose(pull(plane, field, 2, 3), expected, atol=2e-3)


def test_a_motion_is_fitted_despite_a_quarter_of_outliers(random):
    motion = random.normal(0, [0.02, 0.02, 2], (2, 3))
    flow = motion_field(motion, 0, 0, 60, 100)
    flow[:, 10:40, 20:70] += 5
    fitted, _ = fit_motion(flow, np.ones((60, 100), np.float32), 0, 0)
    np.testing.assert_allclose(
        motion_field(fitted, 0, 0, 60, 100), motion_field(motion, 0, 0, 60, 100), atol=0.05
    )


def test_chained_motions_go_back_through_both(random):
    newer, older, place = random.normal(0, 0.1, (2, 3)), random.normal(0, 0.1, (2, 3)), random.random(2)
    between = place + displacement(newer, place)
    np.testing.assert_allclose(
        place + displacement(chain(newer, older), place), between + displacement(older, between)
    )


def test_match_window(random):
    look, memory = floats(random, 2, LOOK, ROWS, COLUMNS)
    belief, out = floats(random, ROWS, COLUMNS).round(), np.empty((3, 3, 4), np.float32)
    matching.match_window(look, memory, belief, np.ones((2, 3, 4), np.float32), 2, 3, 1, out)
    steps = np.array([[2, 1, 2], [1, 0, 1], [2, 1, 2]])
    for y, x in np.ndindex(3, 4):
        near = np.s_[y + 2 : y + 5, x + 3 : x + 6]
        distances = np.square(memory[:, *near] - look[:, y + 2, x + 3, None, None]).sum(0)
        distances += matching.STEP_COST * steps + matching.NEAR
        sides = [(distances + matching.FAR / 2 * (belief[near] != side)).min() for side in (1, 0)]
        vote = np.average(belief[near], weights=distances**-3)
        np.testing.assert_allclose(out[:, y, x], [*sides, vote], rtol=1e-4)


def test_match_bank(random):
    looks, places, bank = floats(random, LOOK, 50), floats(random, 2, 50), floats(random, 20, matching.ENTRY)
    out = np.empty((2, 50), np.float32)
    matching.match_bank(looks, places, bank, out)
    unlike = np.square(looks - bank[:, :LOOK, None]).sum(1)
    apart = matching.PLACE_COST * np.square(places - bank[:, LOOK:, None]).sum(1)
    np.testing.assert_allclose(out - matching.NEAR, [unlike.min(0), (unlike + apart).min(0)], rtol=1e-4)


def test_a_sampled_template_is_found_where_it_moved_to(random):
    look, weights = floats(random, LOOK, ROWS, COLUMNS), np.zeros((ROWS, COLUMNS), np.float32)
    weights[2:5, 3:6] = 1
    template = matching.sample_bank(look, weights, np.array([4.0, 3.0]), 2.0, 9, 0.5)
    np.testing.assert_array_equal(template[:, :LOOK], look[:, 2:5, 3:6].reshape(LOOK, -1).T)
    costs = matching.match_template(np.roll(look, (2, 5), (1, 2)), template, 2.0, 0, 0, ROWS, COLUMNS)
    assert np.unravel_index(costs.argmin(), costs.shape) == (5, 9)
    assert costs.min() == pytest.approx(0, abs=1e-5)


def test_geodesic_distances(random):
    class Paths(MCP_Flexible):
        def travel_cost(self, old_cost, new_cost, offset_length):
            return abs(new_cost - old_cost)

    look, sources = floats(random, 1, 5, 6) + 1, np.zeros((5, 6), bool)
    sources[2, 2] = True
    expected, _ = Paths(look[0].astype(float)).find_costs([(2, 2)])
    np.testing.assert_allclose(geodesic(look, sources), expected - expected[2, 2], atol=1e-5)


def test_a_window_holds_its_boxes_and_stays_on_the_grid(random):
    for _ in range(100):
        grid = grid_shape(*random.integers(1, 3000, 2))
        (x0, x1), (y0, y1) = (np.sort(random.integers(-20, side + 20, 2)) for side in grid[::-1])
        window = Window.around([(x0, y0, x1, y1)], 1, grid)
        covered = np.zeros(grid, bool)
        covered[window.crop] = True
        assert covered.sum() == window.height * window.width
        assert covered[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)].all()
