import numpy as np
import pytest
from scipy import special, stats

from clips import moving_objects, overlap, texture
from maskshed_stages.core.evidence import (
    MaskPrompt,
)
from maskshed_stages.core.method import build_method
from maskshed_stages.core.records import Search
from maskshed_stages.core.rle import paint
from maskshed_stages.papers import pixel_map
from maskshed_stages.papers.gaussians import Gaussians, label_moments, mixture_labels


def layers_of(frames, search=None, prompts=(), **settings):
    method = build_method("pixel-map", settings)
    observer, running = method.observer(), method.start(search or Search())
    images = np.zeros(frames.shape[:3], int)
    for number, frame in enumerate(frames):
        picture = method.prepare(frame)
        observation = observer.observe(picture)
        beliefs = running.step(observation, () if number else prompts)
        for object_id, patch in zip(
            beliefs.object_ids, method.finish(picture, observation, beliefs), strict=True
        ):
            paint(images[number], patch, object_id)
    return images


def best_layer(image, mask):
    return max((overlap(image == layer, mask), layer) for layer in np.unique(image))


def test_gaussians_match_scipy():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(3, 3)) @ rng.normal(50, 9, (3, 200))).astype(np.float32)
    labels = rng.integers(0, 2, 200, np.int32)
    density = Gaussians.from_moments(label_moments(features, labels, 3), noise=2.0).log_density(features)
    for label in range(2):
        own = features[:, labels == label].astype(float)
        expected = stats.multivariate_normal(own.mean(axis=1), np.cov(own, bias=True) + 4 * np.eye(3))
        np.testing.assert_allclose(density[label], expected.logpdf(features.T), rtol=1e-4)
    assert np.isfinite(density[2]).all()


def test_the_mixture_finds_separate_clusters():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 900)
    features = (np.array([[0, 0, 9], [0, 9, 0]])[:, truth] + rng.normal(size=(2, 900))).astype(np.float32)
    assert len(set(zip(truth, mixture_labels(features, 3, np.full(2, 0.1)), strict=True))) == 3


def test_the_spatial_density_sums_to_one_and_ends():
    labels = np.zeros((40, 40), np.int32)
    labels[15:20, 15:25] = 1
    density = pixel_map.spatial_density(labels, 3, smoothing=2).reshape(3, 40, 40)
    np.testing.assert_allclose(density.sum(axis=(1, 2)), [1, 1, 0], atol=1e-4)
    assert np.flatnonzero(density[1].any(axis=1)).tolist() == list(range(9, 26))


def test_the_rule_is_the_weighted_sum_of_three_log_likelihoods():
    rng = np.random.default_rng(0)
    colour, flow = rng.normal(-5, 4, (2, 4, 50)).astype(np.float32)
    density = (rng.random((4, 50)) * [[1], [1], [0], [1]]).astype(np.float32)
    second, best = np.sort(flow[[0, 1, 3]], axis=0)[-2:]
    r1 = special.expit(pixel_map.MATCH_SLOPE * best)
    r2 = special.expit(pixel_map.MARGIN_SLOPE * (best - second - pixel_map.MARGIN_SHIFT))
    weight = pixel_map.flow_weight(flow, density)
    np.testing.assert_allclose(weight, r1 * r2, atol=1e-5)
    expected = special.softmax(special.xlogy(1, density) + weight * flow + (1 - weight) * colour, axis=0)
    np.testing.assert_allclose(pixel_map.posterior(density, colour, flow, weight), expected.T, atol=1e-5)


def test_layers_fill_every_frame_and_an_object_keeps_its_own():
    clip = moving_objects(frames=8)
    images = layers_of(clip.frames)
    assert set(np.unique(images)) == {1, 2, 3, 4, 5, 6}
    scores, layers = zip(*map(best_layer, images, clip.truth == 1), strict=True)
    assert min(scores[1:]) > 0.9  # The first frame is split by colour alone.
    assert len(set(layers)) == 1


@pytest.mark.parametrize(("cues", "separated"), [("colour", False), ("flow", True), ("both", True)])
def test_only_flow_separates_halves_that_look_alike(cues, separated):
    scene = texture(120, 80, grain=3)
    frames = np.stack([np.vstack([np.roll(scene[:40], 2 * t, axis=1), scene[40:]]) for t in range(5)])
    upper = np.indices((80, 120))[0] < 40
    assert (best_layer(layers_of(frames, layers=2, cues=cues)[-1], upper)[0] > 0.85) == separated


def test_a_prompted_object_stands_beside_the_layers():
    clip = moving_objects(frames=5)
    image = layers_of(clip.frames, Search(first_id=8), [MaskPrompt(7, clip.truth[0] == 1)], layers=2)[-1]
    assert set(np.unique(image)) == {7, 8, 9}
    assert overlap(image == 7, clip.truth[-1] == 1) > 0.8


def test_a_layer_below_the_least_area_is_dropped():
    clip = moving_objects(frames=4)
    assert len(set(np.unique(layers_of(clip.frames, Search(min_area=3000), layers=2)[-1])) - {0}) == 1
