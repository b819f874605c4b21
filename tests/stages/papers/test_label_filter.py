import cv2
import numpy as np
import pytest
from scipy import ndimage

from clips import moving_objects
from maskshed_stages.core.evidence import (
    Hint,
    MaskPrompt,
)
from maskshed_stages.core.method import build_method
from maskshed_stages.core.records import CERTAIN, Beliefs, Point
from maskshed_stages.core.rle import paint
from maskshed_stages.papers.filter import best_labels, label_boxes
from maskshed_stages.papers.masks import paint_masks
from maskshed_stages.papers.sites import PixelSites


def pixel_sites(shape, frame_shape):
    return PixelSites(frame_shape, np.zeros((shape[0] * shape[1], 2), np.float32), True, shape)


def test_labels_and_boxes_match_numpy_and_scipy():
    belief = np.random.default_rng(0).random((5 * 7, 12)).astype(np.float32)
    labels = best_labels(belief).reshape(5, 7)
    np.testing.assert_array_equal(labels.ravel(), belief.argmax(axis=1))
    for box, found in zip(label_boxes(labels, 13), ndimage.find_objects(labels + 1, 13), strict=True):
        if found is None:
            assert box[2] == 0
        else:
            assert box.tolist() == [found[1].start, found[0].start, found[1].stop, found[0].stop]


@pytest.mark.parametrize("frame_shape", [(9, 12), (27, 36), (31, 44)])
def test_masks_are_the_labels_enlarged_bilinearly(frame_shape):
    labels = np.random.default_rng(0).integers(0, 4, (9, 12))
    layers = np.stack([labels == label for label in range(5)])
    probability = (layers[1:].reshape(4, -1) * CERTAIN).astype(np.uint8)
    beliefs = Beliefs(np.arange(4), probability, None, None, None, None)
    painted = np.zeros(frame_shape, int)
    for label, patch in enumerate(paint_masks(pixel_sites((9, 12), frame_shape), beliefs), start=1):
        paint(painted, patch, label)
    weights = np.stack([cv2.resize(layer.astype(np.float32), frame_shape[::-1]) for layer in layers])
    np.testing.assert_allclose(
        np.take_along_axis(weights, painted[None], 0)[0], weights.max(axis=0), atol=1e-4
    )


def test_a_mask_smaller_than_any_site_still_gets_one():
    mask = np.zeros((40, 40), bool)
    mask[13, 29] = True
    assert np.flatnonzero(pixel_sites((4, 4), (40, 40)).under_mask(mask)).tolist() == [6]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (Hint(1, box=(2, 0, 8, 1)), "..####.............."),
        (Hint(1, box=(10, -3, 25, 4)), "..........#####....."),
        (Hint(1, box=(16, 0, 18, 1)), "................##.."),
        (Hint(1, points=(Point(12.5, 0.5),)), "######....#####....."),
        (Hint(1, points=(Point(5.5, 0.5, inside=False),)), "###................."),
    ],
)
def test_boxes_and_points_mend_what_an_object_holds(prompt, expected):
    held, free = np.arange(20) < 6, np.arange(20) < 15
    sites = pixel_sites((1, 20), (1, 20)).prompted(prompt, held, free)
    assert "".join(".#"[site] for site in sites.astype(int)) == expected


def test_appearance_has_five_frames_of_history_and_motion_one():
    clip, method = moving_objects(frames=8), build_method("region-crf")
    observer, running = method.observer(), method.start()
    pixels = clip.truth[0].size
    for number, frame in enumerate(clip.frames):
        running.step(
            observer.observe(method.prepare(frame)), [] if number else [MaskPrompt(1, clip.truth[0] == 1)]
        )
        state = running.save()
        assert state["appearance"].sum() == 2 * pixels * min(number + 1, 5)
        assert state["motion"].sum() == (pixels if number else 0)
        assert ((state["belief"] > 0) & (state["belief"] < 1)).all() == (number > 0)
