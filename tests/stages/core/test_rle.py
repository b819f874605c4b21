import numpy as np
import pytest
from pycocotools import mask as coco

from maskshed_stages.core import rle
from maskshed_stages.core.records import Patch


def coco_rle(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()


@pytest.mark.parametrize("density", [0, 0.02, 0.5, 0.98, 1])
def test_any_patch_agrees_with_pycocotools(density):
    random = np.random.default_rng(0)
    for _ in range(200):
        height, width = random.choice([1, 2, 3, 9, 70], 2)
        (y0, y1), (x0, x1) = (np.sort(random.integers(-n, 2 * n, 2).clip(0, n)) for n in (height, width))
        patch = Patch(x0, y0, random.random((y1 - y0, x1 - x0)) < density)
        mask = np.zeros((height, width), bool)
        rle.paint(mask, patch, True)
        runs = rle.Runs.of(patch)
        assert runs.rle(height, width) == rle.encode(mask) == coco_rle(mask)
        assert np.array_equal(rle.decode(coco_rle(mask), height, width), mask)
        assert runs.area == mask.sum()
        if mask.any():
            y, x = np.nonzero(mask)
            assert runs.box == (x.min(), y.min(), x.max() + 1, y.max() + 1)
            assert runs.centroid == pytest.approx((x.mean() + 0.5, y.mean() + 0.5))


def test_long_runs_of_an_8k_frame():
    mask = np.zeros((4320, 7680), bool)
    mask[5:9, 7000] = mask[:, 7600:7602] = mask[-1, -1] = True
    assert rle.encode(mask) == coco_rle(mask)
    assert np.array_equal(rle.decode(coco_rle(mask), 4320, 7680), mask)
